/*
 * Prepares writes to distributed tables for PostgreSQL's planner, and converts its plans.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog.h"
#include "compat.h"
#include "deparse.h"
#include "modify.h"
#include "parameterize.h"
#include "ship.h"

#define CONFLICT_CLAUSE_START " ON CONFLICT"

static bool
assigns(List *assignments, AttrNumber attnum)
{
	const TargetEntry *entry = get_tle_by_resno(assignments, attnum);

	return entry != NULL && !entry->resjunk;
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

static bool
worker_can_resolve(const Query *query, Relation relation, const SwTable *table)
{
	const OnConflictExpr *conflict = query->onConflict;

	if (conflict->action == ONCONFLICT_NOTHING)
		return true;
	return query->withCheckOptions == NIL && !query->hasSubLinks &&
		   !assigns(conflict->onConflictSet, table->key) &&
		   !uses_old_row((Node *) query->returningList, NULL) &&
		   sw_ship_worker_enforces_all(relation);
}

/* An update that changes nothing, which locks the conflicting row and lets RETURNING show it. */
static void
make_action_a_lookup(OnConflictExpr *conflict, const Query *query, Relation relation)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation),
											 linitial_int(sw_ship_written_columns(relation)) - 1);
	Var *var = makeVar(query->resultRelation, column->attnum, column->atttypid, column->atttypmod,
					   column->attcollation, 0);

	conflict->onConflictSet =
		list_make1(makeTargetEntry((Expr *) var, column->attnum, NULL, false));
	conflict->onConflictWhere = NULL;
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
prepare_conflict(const Query *query, Relation relation, const SwTable *table)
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
	if (worker_can_resolve(query, relation, table))
		shipped = sw_parameterize((Node *) make_conflict_query(query, conflict), &values, &refusal);

	bool resolves = shipped == NULL || refusal != NULL;

	if (resolves && conflict->action == ONCONFLICT_UPDATE)
	{
		values = NIL;
		make_action_a_lookup(conflict, query, relation);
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
	List *prepared =
		prepare_conflict(query, relation, sw_catalog_table(RelationGetRelid(relation)));

	return lsecond(prepared) == NIL && !boolVal(lthird(prepared)) ? strVal(linitial(prepared))
																  : NULL;
}

List *
sw_modify_prepare(Query *query)
{
	RangeTblEntry *target = rt_fetch(query->resultRelation, query->rtable);
	const SwTable *table = sw_catalog_distributed_table(target->relid);

	if (table == NULL)
		return NIL;
	if (query->commandType == CMD_MERGE)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot run MERGE into distributed table \"%s\"",
							   get_rel_name(target->relid)),
						errhint("Use INSERT with ON CONFLICT, UPDATE and DELETE instead.")));
	if (query->commandType != CMD_INSERT)
	{
		Var *old = makeWholeRowVar(target, query->resultRelation, 0, false);

		query->targetList =
			lappend(query->targetList,
					makeTargetEntry((Expr *) old, (AttrNumber) (list_length(query->targetList) + 1),
									SW_OLD_ROW_COLUMN, true));
	}
	if (query->onConflict == NULL)
		return NIL;

	Relation relation = table_open(target->relid, NoLock);
	List *prepared = prepare_conflict(query, relation, table);

	table_close(relation, NoLock);
	return prepared;
}

Plan *
sw_modify_finish(Plan *plan, PlannedStmt *statement, List *prepared)
{
	/* Workers run this INSERT alone. */
	if (statement->commandType == CMD_INSERT && sw_remote_query_is_plan(plan))
		plan->targetlist = NIL;
	if (!IsA(plan, ModifyTable))
		return plan;

	ModifyTable *core = (ModifyTable *) plan;

	if (sw_catalog_distributed_table(
			rt_fetch(linitial_int(core->resultRelations), statement->rtable)->relid) == NULL)
		return plan;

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
	write->custom_private = lcons(core, prepared);
	write->methods = GetCustomScanMethods(SW_WRITE_NODE_NAME, false);
	return &write->scan.plan;
}

void
sw_modify_read(const CustomScan *plan, SwModifyPlan *modify)
{
	List *fields = plan->custom_private;

	*modify = (SwModifyPlan){.core = linitial(fields)};
	if (modify->core->onConflictAction == ONCONFLICT_NONE)
		return;
	modify->conflict_sql = strVal(lsecond(fields));
	modify->conflict_values = lthird(fields);
	modify->resolves_conflicts = boolVal(lfourth(fields));
}
