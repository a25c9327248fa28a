/*
 * The workers' part in ANALYZE: they analyze their own tables, and send a sample of the rows.
 *
 * The table's first shard stands for all of them, so that each worker gets one script and one query
 * however many shards it holds. As on one server, the sample is of pages and then of their rows.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "commands/vacuum.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "codec.h"
#include "root.h"
#include "statistics.h"

/* A random sample may fall short of its expected size, so ask for more. */
#define OVERSAMPLING 1.1
#define FEWEST_ROWS 300
#define LOWEST_SHARD_TARGET 2
#define GUESSED_ROWS_PER_PAGE 100

/* Beyond this, the sample contradicts the workers' own row count, and is believed instead. */
#define COUNT_TOLERANCE 0.2

typedef struct Extent
{
	double rows;
	double pages;
	double toast_bytes;
} Extent;

typedef struct Reservoir
{
	HeapTuple *rows;
	int count;
	int capacity;
	double bytes;
	double offered;
} Reservoir;

static char *
quoted_name(const SwTable *table, int node_id)
{
	return sw_catalog_quoted_name(node_id, &table->remote);
}

static char *
print_set_targets(const SwTable *table, int node_id, int target)
{
	Relation relation = RelationIdGetRelation(table->relid);
	const char *separator = "";
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "ALTER TABLE ONLY %s", quoted_name(table, node_id));
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (column->attisdropped || column->attgenerated == 'v')
			continue;
		appendStringInfo(&sql, "%s ALTER %s SET STATISTICS %d", separator,
						 quote_identifier(NameStr(column->attname)), target);
		separator = ",";
	}
	RelationClose(relation);
	return sql.data;
}

/*
 * ANALYZE of a parent also analyzes each shard, and a full sample of each would multiply the work.
 * So the shards share twice the statistics target, while the parent's columns have all of it. A
 * table that an open cursor reads cannot be altered, and gets full samples. A shard that is locked
 * is left to the autovacuum that has locked it.
 */
static char *
print_analyze(const SwTable *table, int node_id)
{
	int target = default_statistics_target;
	int shard_target = 2 * target * list_length(table->node_ids) / table->shard_count;
	char *set = "SET LOCAL default_statistics_target = ";
	char *analyze = psprintf("ANALYZE (SKIP_LOCKED) %s", quoted_name(table, node_id));
	char *script = psprintf("%s%d; %s", set, target, analyze);

	shard_target = Max(shard_target, LOWEST_SHARD_TARGET);
	if (table->key == InvalidAttrNumber || shard_target >= target)
		return script;
	return psprintf(
		"DO %s", quote_literal_cstr(
					 psprintf("BEGIN %s%d; %s; %s; %s; EXCEPTION WHEN object_in_use THEN %s; END",
							  set, shard_target, print_set_targets(table, node_id, target), analyze,
							  print_set_targets(table, node_id, -1), script)));
}

void
sw_sample_analyze_workers(const SwTable *table)
{
	List *node_ids = table->node_ids;
	List *scripts = NIL;
	ListCell *cell;

	if (XactReadOnly)
		return;
	if (table->kind == SW_TABLE_REFERENCE)
	{
		foreach(cell, sw_catalog_nodes())
			node_ids = lappend_int(node_ids, ((const SwNode *) lfirst(cell))->id);
	}
	foreach(cell, node_ids)
		scripts = lappend(scripts, print_analyze(table, lfirst_int(cell)));
	sw_remote_run_scripts(node_ids, scripts);
}

/* Sends each worker its table's name between the two pieces of a query. */
static SwRequest **
ask_workers(const SwTable *table, const char *before, bool as_literal, const char *after, int flags)
{
	SwRequest **requests = palloc(list_length(table->node_ids) * sizeof(SwRequest *));
	ListCell *cell;

	foreach(cell, table->node_ids)
	{
		const char *name = quoted_name(table, lfirst_int(cell));
		SwCommand command = {
			.sql = psprintf("%s%s%s", before, as_literal ? quote_literal_cstr(name) : name, after),
			.flags = flags};

		requests[foreach_current_index(cell)] =
			sw_remote_start(lfirst_int(cell), NULL, SW_INTENT_READ, &command);
	}
	return requests;
}

static Extent
measure(const SwTable *table)
{
	SwRequest **requests = ask_workers(
		table,
		"SELECT reltuples::float8, coalesce(heap / pg_catalog.current_setting('block_size')::int, 0), "
		"coalesce(toast, 0) FROM pg_catalog.pg_class parent, LATERAL ("
		"SELECT sum(pg_catalog.pg_relation_size(oid)) AS heap, "
		"sum(pg_catalog.pg_relation_size(reltoastrelid)) AS toast "
		"FROM pg_catalog.pg_class WHERE oid = ANY (parent.oid || ARRAY("
		"SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = parent.oid))) shards "
		"WHERE oid = ",
		true, "::regclass", SW_COMMAND_TEXT);
	Extent extent = {0};

	for (int i = 0; i < list_length(table->node_ids); i++)
	{
		for (const SwRow *row; (row = sw_request_next(requests[i])) != NULL;)
		{
			double rows = strtod(row->values[0], NULL);
			double pages = strtod(row->values[1], NULL);

			extent.rows += rows > 0 ? rows : pages * GUESSED_ROWS_PER_PAGE;
			extent.pages += pages;
			extent.toast_bytes += strtod(row->values[2], NULL);
		}
		(void) sw_request_finish(requests[i]);
	}
	return extent;
}

static char *
print_select_list(TupleDesc columns, SwCodec *codecs)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		bool absent = column->attisdropped || column->attgenerated == 'v';

		sw_codec_init(&codecs[i], absent ? TEXTOID : column->atttypid);
		appendStringInfo(&sql, "%s%s%s", i > 0 ? ", " : "",
						 absent ? "NULL" : quote_identifier(NameStr(column->attname)),
						 codecs[i].form == SW_WIRE_TEXT ? "::text" : "");
	}
	return sql.data;
}

/* BERNOULLI reads every page, but passes over a row without looking at it. */
static char *
print_sampling(double page_share, double row_share)
{
	if (page_share == 1)
		return psprintf(" TABLESAMPLE BERNOULLI (%g)", 100 * row_share);
	return psprintf(" TABLESAMPLE SYSTEM (%g) WHERE random() < %g", 100 * page_share, row_share);
}

static HeapTuple
decode_row(TupleDesc columns, SwCodec *codecs, const SwRow *row, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	for (int i = 0; i < columns->natts; i++)
	{
		nulls[i] = row->values[i] == NULL;
		if (!nulls[i])
			values[i] = sw_codec_decode(&codecs[i], row->values[i], row->lengths[i]);
	}
	MemoryContextSwitchTo(caller);

	HeapTuple tuple = heap_form_tuple(columns, values, nulls);

	MemoryContextReset(scratch);
	return tuple;
}

static double
memory_limit(void)
{
	return maintenance_work_mem * 1024.0;
}

static void
evict_any(Reservoir *reservoir)
{
	int victim = (int) pg_prng_uint64_range(&pg_global_prng_state, 0, reservoir->count - 1);

	reservoir->bytes -= reservoir->rows[victim]->t_len;
	heap_freetuple(reservoir->rows[victim]);
	reservoir->rows[victim] = reservoir->rows[--reservoir->count];
}

/* Keeps an even sample of the rows offered. Values arrive expanded, so wide ones shrink it. */
static void
offer(Reservoir *reservoir, HeapTuple row)
{
	if (pg_prng_double(&pg_global_prng_state) * ++reservoir->offered >= reservoir->capacity)
	{
		heap_freetuple(row);
		return;
	}
	if (reservoir->count == reservoir->capacity)
		evict_any(reservoir);
	reservoir->rows[reservoir->count++] = row;
	reservoir->bytes += row->t_len;
	while (reservoir->bytes > memory_limit() && reservoir->count > 1)
	{
		evict_any(reservoir);
		reservoir->capacity = reservoir->count;
	}
}

static void
receive(SwRequest **requests, int count, TupleDesc columns, SwCodec *codecs, Reservoir *reservoir)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright sample", ALLOCSET_DEFAULT_SIZES);

	for (int open = count; open > 0;)
	{
		int ready = sw_request_wait_any(requests, count);
		const SwRow *row = sw_request_next(requests[ready]);

		CHECK_FOR_INTERRUPTS();
		if (row != NULL)
		{
			offer(reservoir, decode_row(columns, codecs, row, scratch));
			continue;
		}
		(void) sw_request_finish(requests[ready]);
		requests[ready] = NULL;
		open--;
	}
	MemoryContextDelete(scratch);
}

static int
sample_table(Relation shard, int level, HeapTuple *rows, int wanted, double *live, double *dead)
{
	const SwTable *table = sw_catalog_table(get_partition_parent(RelationGetRelid(shard), true));
	TupleDesc columns = RelationGetDescr(shard);
	SwCodec *codecs = palloc(columns->natts * sizeof(SwCodec));
	Reservoir reservoir = {.rows = rows, .capacity = wanted};

	sw_sample_analyze_workers(table);

	Extent extent = measure(table);
	double affordable = memory_limit() * extent.rows / Max(extent.toast_bytes, 1);
	double asked = OVERSAMPLING * Max(Min(wanted, affordable), FEWEST_ROWS);
	double page_share = Min(asked / Max(extent.pages, 1), 1);
	double row_share = Min(asked / Max(extent.rows * page_share, 1), 1);
	SwRequest **requests =
		ask_workers(table, psprintf("SELECT %s FROM ", print_select_list(columns, codecs)), false,
					print_sampling(page_share, row_share), SW_COMMAND_STREAM);

	receive(requests, list_length(table->node_ids), columns, codecs, &reservoir);

	double implied = rint(reservoir.offered / (page_share * row_share));
	bool sampled_all = page_share * row_share == 1;

	*live = sampled_all || fabs(implied - extent.rows) > COUNT_TOLERANCE * extent.rows
				? implied
				: extent.rows;
	*dead = 0;
	ereport(level, (errmsg("\"%s\": %d rows in sample from %d workers, %.0f estimated total rows",
						   get_rel_name(table->relid), reservoir.count,
						   list_length(table->node_ids), *live)));
	return reservoir.count;
}

/* The page count only divides the sample among partitions, and the other shards report none. */
void
sw_sample_prepare(const SwTable *table, AcquireSampleRowsFunc *sample, BlockNumber *pages)
{
	List *ancestors = table->family != table->relid ? get_partition_ancestors(table->relid) : NIL;
	ListCell *cell;

	/* The sample may be for any of them. */
	sw_statistics_expect(table->relid);
	foreach(cell, ancestors)
		sw_statistics_expect(lfirst_oid(cell));
	*sample = sample_table;
	*pages = 1 + (BlockNumber) (Max(sw_root_class_of(table->relid)->reltuples, 0) /
								GUESSED_ROWS_PER_PAGE);
}
