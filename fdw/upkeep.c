/*
 * The wrapper's callbacks for TRUNCATE and ANALYZE.
 *
 * Neither command is allowed on a single partition, so each call is part of one for a whole table.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "remote.h"
#include "statistics.h"
#include "unique.h"
#include "upkeep.h"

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
		sw_statistics_forget_size(table->relid);
		if (node_id == table->shards[0].node_id)
			sw_unique_truncate(table->relid);
	}
	sw_remote_run_scripts(list_make1_int(node_id), list_make1(sql.data));
}

static bool
analyze_shard(Relation partition, AcquireSampleRowsFunc *sample, BlockNumber *pages)
{
	/*
	 * PostgreSQL has not yet become a table's owner, so it wants the partition's own statistics,
	 * which no policy would guard. That happens if the table was distributed while ANALYZE waited.
	 */
	if (!InSecurityRestrictedOperation())
		return false;
	if (shard_of(partition)->index == 0)
		sw_sample_prepare(table_of(partition), sample, pages);
	else
		*pages = 0;
	return true;
}

void
sw_upkeep_set_callbacks(FdwRoutine *routine)
{
	routine->ExecForeignTruncate = truncate_shards;
	routine->AnalyzeForeignTable = analyze_shard;
}
