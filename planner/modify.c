/*
 * Prepares writes to distributed tables for PostgreSQL's planner, and converts its plans.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "compat.h"
#include "deparse.h"
#include "fragment.h"
#include "global_index.h"
#include "modify.h"
#include "parameterize.h"
#include "set_trigger.h"
#include "ship.h"

#define CONFLICT_CLAUSE_START " ON CONFLICT"

/* Where the plan's private list has what. */
enum
{
	FIELD_CORE,
	FIELD_RUNS_QUERIES,
	FIELD_RETURNING_RUNS_QUERIES,
	FIELD_SHARES_TABLE,
	FIELD_CONFLICT_SQL,
	FIELD_CONFLICT_VALUES,
	FIELD_RESOLVES_CONFLICTS
};

static create_upper_paths_hook_type next_upper_hook = NULL;

/* One in C that does so is dealt with when it happens, so that uuid generators cost nothing. */
static bool
may_run_queries(Oid function, void *context)
{
	if (function < FirstNormalObjectId || func_volatile(function) != PROVOLATILE_VOLATILE)
		return false;

	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid language = ((Form_pg_proc) GETSTRUCT(row))->prolang;

	ReleaseSysCache(row);
	return language != ClanguageId && language != INTERNALlanguageId;
}

static bool
runs_queries(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, runs_queries, NULL, 0);
	return check_functions_in_node(node, may_run_queries, NULL) ||
		   expression_tree_walker(node, runs_queries, NULL);
}

/* An INSERT of nothing but the given ON CONFLICT clause, with the query's range table indexes. */
static Query *
make_conflict_query(const Query *query, OnConflictExpr *conflict)
{
	Query *insert = makeNode(Query);
	ListCell *cell;

	insert->commandType = CMD_INSERT;
	insert->resultRelation = query->resultRelation;
	insert->onConflict = conflict;
	insert->jointree = makeFromExpr(NIL, NULL);
	foreach(cell, query->rtable)
	{
		int index = foreach_current_index(cell) + 1;
		RangeTblEntry *range = makeNode(RangeTblEntry);

		range->rtekind = RTE_RESULT;
		range->eref = makeAlias("unused", NIL);
		if (index == query->resultRelation || index == conflict->exclRelIndex)
			*range = *lfirst_node(RangeTblEntry, cell);
		range->securityQuals = NIL;
		insert->rtable = lappend(insert->rtable, range);
	}
	return insert;
}

static bool
uses_old_row(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return sw_compat_is_old_expression(node) || expression_tree_walker(node, uses_old_row, NULL);
}

/* Should they not ride after all, each updated row is checked as if its key had changed. */
static bool
keys_ride(const Query *query, Relation relation, const Bitmapset *assigned)
{
	const List *from = query->jointree->fromlist;
	bool is_listed =
		from == NIL ||
		(list_length(from) == 1 && IsA(linitial(from), RangeTblRef) &&
		 rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable)->rtekind == RTE_VALUES);

	return is_listed && query->canSetTag && query->cteList == NIL &&
		   sw_trigger_all_ride(relation, CMD_INSERT, NULL, from == NIL) &&
		   sw_trigger_all_ride(relation, CMD_UPDATE, assigned, from == NIL);
}

/* A worker can tell that it meets a row twice only if it gets all rows in one statement. */
static bool
worker_can_resolve(const Query *query, Relation relation, bool sends_in_parts)
{
	const OnConflictExpr *conflict = query->onConflict;
	Bitmapset *assigned = sw_trigger_assigned_by(query);

	if (conflict->action == ONCONFLICT_NOTHING)
		return true;

	/* Through a root, it cannot tell whether it inserted a row or updated one. */
	if (sw_catalog_table(RelationGetRelid(relation))->is_root &&
		sw_trigger_any_applies(relation, CMD_INSERT, NULL))
		return false;
	return !sends_in_parts && query->withCheckOptions == NIL && !query->hasSubLinks &&
		   !bms_is_member(sw_catalog_table(RelationGetRelid(relation))->key, assigned) &&
		   (!sw_trigger_any_applies(relation, CMD_UPDATE, assigned) ||
			keys_ride(query, relation, assigned)) &&
		   !sw_index_any_is_global(relation) &&
		   !sw_trigger_any_applies_before_row(relation, CMD_INSERT, NULL) &&
		   !uses_old_row((Node *) query->returningList, NULL) &&
		   sw_ship_worker_enforces_all(relation);
}

/* Once the planner has been at it, a condition is a list. */
static Node *
as_one_condition(Node *condition)
{
	return condition != NULL && IsA(condition, List)
			   ? (Node *) make_ands_explicit((List *) condition)
			   : condition;
}

static List *
prepare_conflict(const Query *query, Relation relation, bool sends_in_parts)
{
	OnConflictExpr *conflict = makeNode(OnConflictExpr);
	const char *refusal = NULL;
	List *values = NIL;
	Node *shipped = NULL;
	ListCell *cell;

	*conflict = *query->onConflict;
	conflict->exclRelTlist = NIL;
	conflict->arbiterWhere = as_one_condition(conflict->arbiterWhere);
	conflict->onConflictWhere = as_one_condition(conflict->onConflictWhere);
	if (worker_can_resolve(query, relation, sends_in_parts))
		shipped = sw_parameterize((Node *) make_conflict_query(query, conflict), &values, &refusal);

	bool resolves = shipped == NULL || refusal != NULL;

	if (resolves && conflict->action == ONCONFLICT_UPDATE)
	{
		values = NIL;
		conflict->action = ONCONFLICT_NOTHING;
		conflict->onConflictSet = NIL;
		conflict->onConflictWhere = NULL;
		shipped = sw_parameterize((Node *) make_conflict_query(query, conflict), &values, &refusal);
	}
	if (refusal != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("workers cannot infer this conflict target: %s", refusal),
						errhint("Name the constraint with ON CONFLICT ON CONSTRAINT.")));
	foreach(cell, values)
		lfirst(cell) = expression_planner(lfirst(cell));

	char *tail = strVal(llast(sw_deparse_cached((Query *) shipped).pieces));

	return list_make3(makeString(strstr(tail, CONFLICT_CLAUSE_START)), values,
					  makeBoolean(resolves));
}

const char *
sw_modify_plain_conflict_sql(const Query *query, Relation relation)
{
	List *prepared = prepare_conflict(query, relation, false);

	return lsecond(prepared) == NIL && !boolVal(lthird(prepared)) ? strVal(linitial(prepared))
																  : NULL;
}

static RangeTblEntry *
target_of(const Query *query)
{
	return rt_fetch(query->resultRelation, query->rtable);
}

/* In the order in which PostgreSQL's planner finishes them. */
static List *
distributed_writes(Query *top)
{
	List *queries = NIL;
	List *writes = NIL;
	ListCell *cell;

	foreach(cell, top->cteList)
		queries = lappend(queries, lfirst_node(CommonTableExpr, cell)->ctequery);
	queries = lappend(queries, top);
	foreach(cell, queries)
	{
		const Query *query = lfirst(cell);

		if (query->resultRelation > 0 && sw_catalog_distributed_table(target_of(query)->relid))
			writes = lappend(writes, lfirst(cell));
	}
	return writes;
}

static bool
shares_table(const Query *query, const List *writes)
{
	ListCell *cell;

	foreach(cell, writes)
	{
		if (lfirst(cell) != query && target_of(lfirst(cell))->relid == target_of(query)->relid)
			return true;
	}
	return false;
}

static List *
prepare_write(Query *query, bool queries, bool shared)
{
	RangeTblEntry *target = target_of(query);
	List *fields =
		list_make3(makeBoolean(queries),
				   makeBoolean(queries && runs_queries((Node *) query->returningList, NULL)),
				   makeBoolean(shared));

	if (query->commandType != CMD_INSERT)
	{
		Var *old = makeWholeRowVar(target, query->resultRelation, 0, false);

		query->targetList =
			lappend(query->targetList,
					makeTargetEntry((Expr *) old, (AttrNumber) (list_length(query->targetList) + 1),
									SW_OLD_ROW_COLUMN, true));
	}
	if (query->onConflict == NULL)
		return fields;

	Relation relation = table_open(target->relid, NoLock);

	fields = list_concat(fields, prepare_conflict(query, relation, queries || shared));
	table_close(relation, NoLock);
	return fields;
}

List *
sw_modify_prepare(Query *query)
{
	if (query->resultRelation == 0 && !query->hasModifyingCTE)
		return NIL;

	List *writes = distributed_writes(query);
	bool queries = writes != NIL && runs_queries((Node *) query, NULL);
	List *prepared = NIL;
	ListCell *cell;

	foreach(cell, writes)
		prepared = lappend(
			prepared, prepare_write(lfirst(cell), queries, shares_table(lfirst(cell), writes)));
	return prepared;
}

static bool
writes_distributed_table(const Plan *plan, const PlannedStmt *statement)
{
	return plan != NULL && IsA(plan, ModifyTable) &&
		   sw_catalog_distributed_table(
			   rt_fetch(linitial_int(((const ModifyTable *) plan)->resultRelations),
						statement->rtable)
				   ->relid) != NULL;
}

static Plan *
make_write(ModifyTable *core, List *fields)
{
	CustomScan *write = makeNode(CustomScan);
	ListCell *cell;

	write->scan.plan = core->plan;
	write->scan.plan.type = T_CustomScan;
	write->scan.plan.targetlist = NIL;
	write->custom_scan_tlist = core->plan.targetlist;
	write->custom_relids = bms_make_singleton((int) core->nominalRelation);
	foreach(cell, core->plan.targetlist)
	{
		TargetEntry *returned = flatCopyTargetEntry(lfirst(cell));

		returned->expr = (Expr *) makeVarFromTargetEntry(INDEX_VAR, returned);
		write->scan.plan.targetlist = lappend(write->scan.plan.targetlist, returned);
	}
	core->plan = (Plan){.type = T_ModifyTable};
	write->custom_private = lcons(core, fields);
	write->methods = GetCustomScanMethods(SW_WRITE_NODE_NAME, false);
	return &write->scan.plan;
}

void
sw_modify_finish(PlannedStmt *statement, List *prepared)
{
	int next = 0;
	ListCell *cell;

	/* Workers run this INSERT alone. */
	if (statement->commandType == CMD_INSERT && sw_remote_query_is_plan(statement->planTree))
		statement->planTree->targetlist = NIL;
	foreach(cell, statement->subplans)
	{
		if (writes_distributed_table(lfirst(cell), statement))
			lfirst(cell) = make_write(lfirst(cell), list_nth(prepared, next++));
	}
	if (writes_distributed_table(statement->planTree, statement))
		statement->planTree = make_write((ModifyTable *) statement->planTree, llast(prepared));
}

/* The planner refuses a MERGE into what looks like a foreign table, and by now it need not. */
static void
uncover_merge_target(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
					 RelOptInfo *output, void *extra)
{
	if (next_upper_hook != NULL)
		next_upper_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_FINAL || root->parse->commandType != CMD_MERGE)
		return;

	RelOptInfo *target = root->simple_rel_array[root->parse->resultRelation];

	if (target != NULL && target->fdwroutine == sw_collapse_routine())
		target->fdwroutine = NULL;
}

void
sw_modify_init(void)
{
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = uncover_merge_target;
}

void
sw_modify_read(const CustomScan *plan, SwModifyPlan *modify)
{
	List *fields = plan->custom_private;

	*modify = (SwModifyPlan){.core = list_nth(fields, FIELD_CORE),
							 .runs_queries = boolVal(list_nth(fields, FIELD_RUNS_QUERIES)),
							 .returning_runs_queries =
								 boolVal(list_nth(fields, FIELD_RETURNING_RUNS_QUERIES)),
							 .shares_table = boolVal(list_nth(fields, FIELD_SHARES_TABLE))};
	if (modify->core->onConflictAction == ONCONFLICT_NONE)
		return;
	modify->conflict_sql = strVal(list_nth(fields, FIELD_CONFLICT_SQL));
	modify->conflict_values = list_nth(fields, FIELD_CONFLICT_VALUES);
	modify->resolves_conflicts = boolVal(list_nth(fields, FIELD_RESOLVES_CONFLICTS));
}
