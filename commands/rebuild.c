/*
 * REINDEX and CLUSTER.
 *
 * PostgreSQL runs the statement first, for its checks and for the tables that are here. Within a
 * transaction it does so on the stripped table, and workers follow in that transaction. The forms
 * that commit as they go pass over foreign partitions, and workers follow afterwards.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "commands/cluster.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "ddl.h"
#include "hierarchy.h"
#include "holding.h"

typedef enum Task
{
	TASK_REINDEX,
	TASK_REINDEX_CONCURRENTLY,
	TASK_CLUSTER
} Task;

/* What is to be done for one table. */
typedef struct Job
{
	Task task;
	Oid relid;
	const char *index; /* quoted; NULL for all of them */
} Job;

static char *
print_job(const Job *job, const SwHolding *holding, const SwRemoteName *store)
{
	const char *concurrently = job->task == TASK_REINDEX_CONCURRENTLY ? "CONCURRENTLY " : "";

	if (job->task == TASK_CLUSTER)
		return psprintf("CLUSTER %s USING %s", sw_holding_name(holding, store), job->index);
	if (job->index == NULL)
		return psprintf("REINDEX TABLE %s%s", concurrently, sw_holding_name(holding, store));
	return psprintf("REINDEX INDEX %s%s.%s", concurrently, sw_holding_schema(holding, store),
					job->index);
}

static void
run_job(const Job *job)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	List *holdings = sw_holding_list(scripts, sw_catalog_table(job->relid));
	ListCell *cell;
	ListCell *store;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		if (job->task != TASK_REINDEX_CONCURRENTLY)
			sw_holding_lock_parent(holding);
		foreach(store, holding->stores)
		{
			if (job->task == TASK_REINDEX_CONCURRENTLY)
				sw_holding_add_errand(holding, print_job(job, holding, lfirst(store)));
			else
				appendStringInfo(holding->sql, "%s;\n", print_job(job, holding, lfirst(store)));
		}
	}
	sw_scripts_run(scripts);
	sw_scripts_run_errands(scripts);
}

/* A concurrent REINDEX that failed leaves a twin, which the coordinator knows nothing of. */
static void
drop_twins(const SwTable *table)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	List *holdings = sw_holding_list(scripts, table);
	ListCell *cell;
	ListCell *store;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		foreach(store, holding->stores)
		{
			char *block = psprintf(
				"DECLARE twin regclass; BEGIN FOR twin IN SELECT indexrelid FROM pg_catalog.pg_index "
				"WHERE indrelid = %s::regclass AND NOT indisvalid "
				"AND indexrelid::regclass::text ~ '_cc(new|old)[0-9]*\"?$' "
				"LOOP EXECUTE 'DROP INDEX ' || twin; END LOOP; END",
				quote_literal_cstr(sw_holding_name(holding, lfirst(store))));

			sw_holding_add_errand(holding, psprintf("DO %s", quote_literal_cstr(block)));
		}
	}
	sw_scripts_run_errands(scripts);
}

/* Without an index it does them all. The table is locked. */
static void
reach_workers(Task task, Oid relid, Oid index_id)
{
	const SwTable *table = sw_catalog_table(relid);
	Job job = {task, relid};

	if (table == NULL || table->is_root)
		return;
	if (OidIsValid(index_id))
	{
		const SwPart *index = sw_shape_find(sw_shape_of(relid)->indexes, index_id);

		if (index == NULL)
			return;
		job.index = index->name;
	}
	if (task == TASK_REINDEX_CONCURRENTLY)
		drop_twins(table);
	run_job(&job);
}

/* PostgreSQL marks the indexes only of ordinary tables. */
static void
mark_clustered(void *argument)
{
	Oid index_id = *(Oid *) argument;
	Oid relid = IndexGetRelation(index_id, false);

	(void) sw_change_watch_only(relid, true);

	Relation relation = table_open(relid, NoLock);

	mark_index_clustered(relation, index_id, true);
	table_close(relation, NoLock);
}

/* As PostgreSQL does, it passes over what the user may not maintain. */
static void
cluster_leaf(Oid relid, Oid index_id)
{
	if (sw_catalog_table(relid) == NULL || sw_catalog_table(relid)->is_root ||
		!sw_may_maintain(relid, GetUserId()))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	sw_change_call(mark_clustered, &index_id);
	PopActiveSnapshot();
	reach_workers(TASK_CLUSTER, relid, index_id);
}

/* Each table gets a transaction of its own. "targets" are tables or indexes. */
static void
reach_workers_in_turn(Task task, const List *targets)
{
	static const LOCKMODE locks[] = {[TASK_REINDEX] = ShareLock,
									 [TASK_REINDEX_CONCURRENTLY] = ShareUpdateExclusiveLock,
									 [TASK_CLUSTER] = AccessExclusiveLock};
	MemoryContext caller = MemoryContextSwitchTo(PortalContext);
	List *lasting = list_copy(targets);
	ListCell *cell;

	MemoryContextSwitchTo(caller);
	foreach(cell, lasting)
	{
		Oid relid = sw_alter_table_of(lfirst_oid(cell));

		if (sw_catalog_table(relid) == NULL)
			continue;
		sw_concurrent_next_transaction();
		if (task == TASK_CLUSTER)
			sw_lock_nodes(ShareLock);
		LockRelationOid(relid, locks[task]);
		if (task == TASK_CLUSTER)
			cluster_leaf(relid, lfirst_oid(cell));
		else
			reach_workers(task, relid, relid != lfirst_oid(cell) ? lfirst_oid(cell) : InvalidOid);
	}
}

/* The table or index, and those of its partitions. */
static List *
family_of(Oid relid)
{
	if (sw_alter_table_of(relid) == relid)
		return sw_hierarchy_members(relid, NoLock);
	return find_all_inheritors(relid, NoLock, NULL);
}

/* NULL for a local table, and if PostgreSQL is going to refuse the user. */
static const SwTable *
lock_target(const RangeVar *name, LOCKMODE lock)
{
	Oid relid = sw_alter_table_of(RangeVarGetRelid(name, NoLock, true));

	sw_refuse_shard(relid);
	if (sw_catalog_table(relid) == NULL || !sw_may_maintain(relid, GetUserId()))
		return NULL;
	sw_lock_nodes(ShareLock);
	LockRelationOid(relid, sw_hierarchy_is_partitioned(relid) ? AccessShareLock : lock);
	return sw_catalog_table(relid);
}

static void
run_stripped(SwUtility *utility)
{
	Node *statement = utility->planned->utilityStmt;
	const RangeVar *name = IsA(statement, ClusterStmt) ? ((ClusterStmt *) statement)->relation
													   : ((ReindexStmt *) statement)->relation;

	(void) sw_change_watch(sw_alter_table_of(RangeVarGetRelid(name, NoLock, false)), true);
	sw_utility_run(utility);
}

static void
reindex_many(SwUtility *utility, Task task)
{
	const ReindexStmt *statement = castNode(ReindexStmt, utility->planned->utilityStmt);
	ListCell *cell;

	sw_utility_run(utility);
	if (statement->kind == REINDEX_OBJECT_SYSTEM)
		return;

	List *relids =
		list_concat(sw_store_tables(SW_TABLE_DISTRIBUTED), sw_store_tables(SW_TABLE_REFERENCE));

	foreach(cell, relids)
	{
		if (statement->kind == REINDEX_OBJECT_SCHEMA &&
			get_rel_namespace(lfirst_oid(cell)) != get_namespace_oid(statement->name, true))
			relids = foreach_delete_current(relids, cell);
	}
	reach_workers_in_turn(task, relids);
}

void
sw_rebuild_reindex(SwUtility *utility)
{
	const ReindexStmt *statement = castNode(ReindexStmt, utility->planned->utilityStmt);
	bool concurrently = sw_maintenance_has_option(statement->params, "concurrently");
	Task task = concurrently ? TASK_REINDEX_CONCURRENTLY : TASK_REINDEX;

	if (statement->relation == NULL)
	{
		reindex_many(utility, task);
		return;
	}

	const SwTable *table = lock_target(statement->relation, concurrently ? ShareUpdateExclusiveLock
																		 : AccessExclusiveLock);
	Oid target = RangeVarGetRelid(statement->relation, NoLock, true);

	if (table == NULL)
		sw_utility_run(utility);
	else if (concurrently || table->is_root)
	{
		if (table->kind == SW_TABLE_DISTRIBUTED && !table->is_root && target != table->relid &&
			!get_index_isvalid(target))
			sw_refuse(
				psprintf("cannot rebuild invalid index \"%s\" concurrently", get_rel_name(target)),
				"Drop it and create it again, or leave out CONCURRENTLY.");
		sw_utility_run(utility);

		/* A master copy's index has a new OID. */
		reach_workers_in_turn(task,
							  family_of(RangeVarGetRelid(statement->relation, NoLock, false)));
	}
	else
	{
		sw_change_run(utility, run_stripped);
		reach_workers(task, table->relid, target != table->relid ? target : InvalidOid);
	}
}

/* Of one table, or with InvalidOid of all. */
static List *
clustering_indexes(Oid relid)
{
	Relation indexes = table_open(IndexRelationId, AccessShareLock);
	ScanKeyData condition;
	List *index_ids = NIL;
	HeapTuple row;

	ScanKeyInit(&condition, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));

	SysScanDesc scan = systable_beginscan(indexes, IndexIndrelidIndexId, true, NULL,
										  OidIsValid(relid) ? 1 : 0, &condition);

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		if (((Form_pg_index) GETSTRUCT(row))->indisclustered)
			index_ids = lappend_oid(index_ids, ((Form_pg_index) GETSTRUCT(row))->indexrelid);
	}
	systable_endscan(scan);
	table_close(indexes, AccessShareLock);
	return index_ids;
}

static void
cluster_one(SwUtility *utility)
{
	const ClusterStmt *statement = castNode(ClusterStmt, utility->planned->utilityStmt);
	const SwTable *table = lock_target(statement->relation, AccessExclusiveLock);

	if (table == NULL)
		sw_utility_run(utility);
	else if (table->is_root)
	{
		Oid schema = get_rel_namespace(table->relid);

		sw_utility_run(utility);
		reach_workers_in_turn(TASK_CLUSTER,
							  family_of(get_relname_relid(statement->indexname, schema)));
	}
	else
	{
		sw_change_run(utility, run_stripped);
		reach_workers(TASK_CLUSTER, table->relid, linitial_oid(clustering_indexes(table->relid)));
	}
}

/* PostgreSQL would take a parent whose index is marked for a table with storage. */
static void
cluster_all(SwUtility *utility)
{
	PreventInTransactionBlock(utility->context == PROCESS_UTILITY_TOPLEVEL, "CLUSTER");

	ClusterStmt *statement = castNode(ClusterStmt, sw_utility_edit(utility));
	MemoryContext caller = MemoryContextSwitchTo(PortalContext);
	List *index_ids = clustering_indexes(InvalidOid);
	ListCell *cell;

	MemoryContextSwitchTo(caller);
	foreach(cell, index_ids)
	{
		sw_concurrent_next_transaction();

		Oid relid = IndexGetRelation(lfirst_oid(cell), true);

		if (!OidIsValid(relid) || !sw_may_maintain(relid, GetUserId()) ||
			isOtherTempNamespace(get_rel_namespace(relid)))
			continue;
		LockRelationOid(relid, AccessExclusiveLock);
		if (clustering_indexes(relid) == NIL)
			continue;
		PushActiveSnapshot(GetTransactionSnapshot());
		statement->relation =
			makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
		cluster_one(utility);
		statement->relation = NULL;
	}
	sw_concurrent_next_transaction();
}

void
sw_rebuild_cluster(SwUtility *utility)
{
	if (castNode(ClusterStmt, utility->planned->utilityStmt)->relation != NULL)
		cluster_one(utility);
	else
		cluster_all(utility);
}
