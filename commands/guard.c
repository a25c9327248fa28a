/*
 * The checks before a plan runs, and 40001 for readers whose snapshot predates a conversion.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "backup.h"
#include "commands.h"
#include "foreign_key_beside.h"
#include "remote.h"
#include "tree.h"

static ExecutorStart_hook_type next_start_hook = NULL;

static void
report_conversion(Oid relid)
{
	ereport(ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to concurrent distribution of table \"%s\"",
					get_rel_name(relid)),
			 errhint("Retry the transaction.")));
}

/* To a snapshot older than the table's conversion, the shards and replicas look empty. */
static void
check_snapshot(Oid relid, Snapshot snapshot)
{
	Oid parent = sw_tree_parent(relid);

	if (OidIsValid(parent))
		relid = parent;
	if (sw_catalog_predates_layout(relid, snapshot))
		report_conversion(relid);
}

/* Rows that have come home are frozen, so an older snapshot would see newer changes. */
static void
check_refill(Oid relid, Snapshot snapshot)
{
	if (sw_catalog_predates_refill(relid, snapshot))
		report_conversion(relid);
}

void
sw_guard_copy(const CopyStmt *statement)
{
	if (!IsolationUsesXactSnapshot() || statement->relation == NULL || statement->is_from)
		return;

	Oid relid = RangeVarGetRelid(statement->relation, AccessShareLock, false);

	check_refill(relid, GetActiveSnapshot());
	if (sw_catalog_distributed_table(relid) != NULL)
		check_snapshot(relid, GetActiveSnapshot());
}

/* A reference table is read from its replicas only beside a distributed table. */
static void
check_plan(const PlannedStmt *plan, Snapshot snapshot)
{
	bool reaches_workers = false;
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *range = lfirst(cell);

		if (range->rtekind != RTE_RELATION)
			continue;
		if (range->relkind != RELKIND_RELATION)
			reaches_workers = reaches_workers || sw_catalog_table(range->relid) != NULL ||
							  OidIsValid(sw_tree_parent(range->relid));
		else if (IsolationUsesXactSnapshot())
			check_refill(range->relid, snapshot);
	}
	if (!reaches_workers)
		return;
	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *range = lfirst(cell);

		if (range->rtekind == RTE_RELATION)
			check_snapshot(range->relid, snapshot);
	}
}

/* At READ COMMITTED, only a stable function's query can have views older than its locks. */
static void
start_executor(QueryDesc *query, int flags)
{
	sw_upgrade_check_plan(query->plannedstmt);
	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
		sw_protect_check_plan(query->plannedstmt);
	sw_foreign_key_replan_unless_riding(query);
	if (query->snapshot != NULL && IsMVCCSnapshot(query->snapshot) &&
		(IsolationUsesXactSnapshot() || sw_snapshot_is_shared(query->snapshot)))
		check_plan(query->plannedstmt, query->snapshot);
	(next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
}

void
sw_guard_init(void)
{
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
