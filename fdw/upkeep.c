/*
 * The wrapper's callbacks for TRUNCATE and ANALYZE.
 *
 * Neither command is allowed on a single partition, so each call is part of one for a whole table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/partition.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "remote.h"
#include "upkeep.h"

/* A random sample may fall short of its expected size, so ask for more. */
#define OVERSAMPLING 1.2

static const SwTable *
table_of(Relation partition)
{
	return sw_catalog_table(get_partition_parent(RelationGetRelid(partition), true));
}

static const SwShard *
shard_of(Relation partition)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(RelationGetRelid(partition)));
	bool isnull;
	Datum stored = SysCacheGetAttr(RELOID, row, Anum_pg_class_relpartbound, &isnull);
	PartitionBoundSpec *bound = stringToNode(TextDatumGetCString(stored));

	return &table_of(partition)->shards[bound->remainder];
}

/* Called once for each worker. */
static void
truncate_shards(List *partitions, DropBehavior behavior, bool restart_sequences)
{
	int node_id = shard_of(linitial(partitions))->node_id;
	List *done = NIL;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, partitions)
	{
		const SwTable *table = table_of(lfirst(cell));

		if (list_member_oid(done, table->relid))
			continue;
		appendStringInfo(&sql, "%s%s", done == NIL ? "TRUNCATE " : ", ",
						 sw_catalog_quoted_name(node_id, &table->remote));
		done = lappend_oid(done, table->relid);
	}
	sw_remote_run_scripts(list_make1_int(node_id), list_make1(sql.data));
}

static SwRequest *
start_query(const SwShard *shard, const char *sql)
{
	SwCommand command = {.sql = sql, .flags = SW_COMMAND_TEXT};

	return sw_remote_start(shard->node_id, NULL, SW_INTENT_READ, &command);
}

/* Of the shard's row in the worker's pg_class. */
static double
read_class_number(const SwShard *shard, const char *expression)
{
	SwRequest *request = start_query(
		shard,
		psprintf("SELECT %s FROM pg_catalog.pg_class WHERE oid = %s::regclass", expression,
				 quote_literal_cstr(sw_catalog_quoted_name(shard->node_id, &shard->remote))));
	const SwRow *row = sw_request_next(request);
	double number = row != NULL ? strtod(row->values[0], NULL) : 0;

	sw_request_finish(request);
	return number;
}

static char *
print_sample_query(Relation partition, const SwShard *shard, double fraction, int limit)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < RelationGetNumberOfAttributes(partition); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(partition), i);

		appendStringInfo(&sql, "%s%s", i > 0 ? ", " : "",
						 column->attisdropped ? "NULL"
											  : quote_identifier(NameStr(column->attname)));
	}
	return psprintf("SELECT %s FROM %s TABLESAMPLE BERNOULLI (%g) ORDER BY random() LIMIT %d",
					sql.data, sw_catalog_quoted_name(shard->node_id, &shard->remote),
					100 * Min(fraction, 1), limit);
}

static int
sample_shard(Relation partition, int level, HeapTuple *rows, int wanted, double *live, double *dead)
{
	const SwShard *shard = shard_of(partition);
	AttInMetadata *input = TupleDescGetAttInMetadata(RelationGetDescr(partition));
	double estimate = read_class_number(shard, "reltuples");
	SwRequest *request =
		start_query(shard, print_sample_query(partition, shard,
											  OVERSAMPLING * wanted / Max(estimate, 1), wanted));
	const SwRow *row;
	int count = 0;

	while (count < wanted && (row = sw_request_next(request)) != NULL)
		rows[count++] = BuildTupleFromCStrings(input, unconstify(char **, row->values));
	sw_request_finish(request);
	*live = Max(estimate, count);
	*dead = 0;
	return count;
}

/* A worker's autovacuum never analyzes its parent table, from which it plans joins. */
static void
analyze_on_workers(const SwTable *table)
{
	List *scripts = NIL;
	ListCell *cell;

	foreach(cell, table->node_ids)
		scripts = lappend(scripts, psprintf("ANALYZE %s", sw_catalog_quoted_name(lfirst_int(cell),
																				 &table->remote)));
	sw_remote_run_scripts(table->node_ids, scripts);
}

static bool
analyze_shard(Relation partition, AcquireSampleRowsFunc *sample, BlockNumber *pages)
{
	const SwShard *shard = shard_of(partition);

	/* Partitions are visited in the order of their OIDs, which is that of their shards. */
	if (shard->index == 0 && !XactReadOnly)
		analyze_on_workers(table_of(partition));
	*sample = sample_shard;
	*pages = (BlockNumber) read_class_number(
		shard, "pg_relation_size(oid) / current_setting('block_size')::int");
	return true;
}

void
sw_upkeep_set_callbacks(FdwRoutine *routine)
{
	routine->ExecForeignTruncate = truncate_shards;
	routine->AnalyzeForeignTable = analyze_shard;
}
