/*
 * Puts Lookahead nodes in a finished plan.
 *
 * A node that runs a subplan for each row is split in two: below, the node as it was, returning the
 * columns in use; above, a Lookahead with the subplan and whatever must be evaluated after it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "catalog.h"
#include "lookahead_plan.h"
#include "lookup_search.h"
#include "planner.h"

/* Has the node below return each column or aggregate, and reads it from the scan tuple instead. */
static Node *
read_from_below(Node *node, List **returned)
{
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var) && !IsA(node, Aggref) && !IsA(node, GroupingFunc))
		return expression_tree_mutator(node, read_from_below, returned);
	foreach(cell, *returned)
	{
		if (equal(lfirst_node(TargetEntry, cell)->expr, node))
			return (Node *) makeVarFromTargetEntry(INDEX_VAR, lfirst(cell));
	}
	*returned =
		lappend(*returned, makeTargetEntry((Expr *) node, (AttrNumber) (list_length(*returned) + 1),
										   NULL, false));
	return (Node *) makeVarFromTargetEntry(INDEX_VAR, llast(*returned));
}

static CustomScan *
make_lookahead(Plan *below, const SwLookupSearch *lookups)
{
	CustomScan *above = makeNode(CustomScan);
	ListCell *cell;

	above->scan.plan = *below;
	above->scan.plan.type = T_CustomScan;
	above->scan.plan.lefttree = below;
	above->scan.plan.righttree = NULL;
	above->scan.plan.targetlist = above->scan.plan.qual = NIL;
	below->initPlan = NIL;
	foreach(cell, below->targetlist)
	{
		TargetEntry *column = flatCopyTargetEntry(lfirst(cell));

		column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
		column->resjunk = false;
		above->custom_scan_tlist = lappend(above->custom_scan_tlist, column);
	}
	above->custom_exprs = lookups->args;
	above->custom_private = lookups->targets;
	above->methods = GetCustomScanMethods(SW_LOOKAHEAD_NODE_NAME, false);
	return above;
}

/* Moves the target list and the given conditions to a Lookahead above the node. */
static Plan *
split(Plan *plan, List *conditions, SwLookupSearch *lookups)
{
	List *returned = NIL;
	List *targetlist = (List *) read_from_below((Node *) plan->targetlist, &returned);

	conditions = (List *) read_from_below((Node *) conditions, &returned);
	lookups->args = (List *) read_from_below((Node *) lookups->args, &returned);
	plan->targetlist = returned;

	Plan *above = (Plan *) make_lookahead(plan, lookups);

	above->targetlist = targetlist;
	above->qual = conditions;
	return above;
}

/* Conditions before the first are the node's own business. Returns the topmost node. */
static Plan *
split_at_lookups(const SwLookupSearch *none, Plan *plan, int first)
{
	SwLookupSearch lookups = *none;

	for (int i = first; i < list_length(plan->qual); i++)
	{
		(void) sw_lookup_search_expression(list_nth(plan->qual, i), &lookups);
		if (lookups.targets == NIL)
			continue;

		List *later = list_copy_tail(plan->qual, i);

		plan->qual = list_truncate(list_copy(plan->qual), i);
		return split_at_lookups(none, split(plan, later, &lookups), 1);
	}
	(void) sw_lookup_search_expression((Node *) plan->targetlist, &lookups);
	return lookups.targets != NIL ? split(plan, NIL, &lookups) : plan;
}

static void
put_above_outer_child(Plan *parent, const SwLookupSearch *lookups)
{
	CustomScan *above = make_lookahead(outerPlan(parent), lookups);
	ListCell *cell;

	foreach(cell, outerPlan(parent)->targetlist)
	{
		TargetEntry *column = flatCopyTargetEntry(lfirst(cell));

		column->expr = (Expr *) makeVarFromTargetEntry(INDEX_VAR, column);
		above->scan.plan.targetlist = lappend(above->scan.plan.targetlist, column);
	}
	outerPlan(parent) = (Plan *) above;
}

static void
look_ahead_of_loop(PlannedStmt *statement, NestLoop *loop)
{
	SwLookupSearch lookups = {statement};
	List *param_ids = NIL;
	List *args = NIL;
	ListCell *cell;

	foreach(cell, loop->nestParams)
	{
		Var *column = copyObject(lfirst_node(NestLoopParam, cell)->paramval);

		column->varno = INDEX_VAR;
		param_ids = lappend_int(param_ids, lfirst_node(NestLoopParam, cell)->paramno);
		args = lappend(args, column);
	}
	sw_lookup_search_plan(&lookups, innerPlan(loop), param_ids, args);
	if (lookups.targets != NIL)
		put_above_outer_child(&loop->join.plan, &lookups);
}

static List *
bounds_of(const Limit *limit)
{
	if (limit->limitCount == NULL)
		return NIL;
	return limit->limitOffset != NULL ? list_make2(limit->limitCount, limit->limitOffset)
									  : list_make1(limit->limitCount);
}

/* With a second table to lock, a row's fate there would decide whether this one is locked. */
static void
look_ahead_of_locks(PlannedStmt *statement)
{
	const Limit *limit = IsA(statement->planTree, Limit) ? (Limit *) statement->planTree : NULL;
	LockRows *locking = (LockRows *) (limit != NULL ? outerPlan(limit) : statement->planTree);
	List *bounds = limit != NULL ? bounds_of(limit) : NIL;
	const PlanRowMark *locked = NULL;
	ListCell *cell;

	if (!IsA(locking, LockRows) || contain_mutable_functions((Node *) bounds))
		return;
	foreach(cell, locking->rowMarks)
	{
		if (!RowMarkRequiresRowShareLock(lfirst_node(PlanRowMark, cell)->markType))
			continue;
		if (locked != NULL)
			return;
		locked = lfirst(cell);
	}
	if (locked == NULL ||
		sw_catalog_distributed_table(rt_fetch(locked->rti, statement->rtable)->relid) == NULL)
		return;

	TargetEntry *id = sw_collapse_row_id(outerPlan(locking)->targetlist, locked);
	SwLookupSearch lookups = {.args =
								  list_make1(lcons(makeVarFromTargetEntry(INDEX_VAR, id), bounds)),
							  .targets = list_make1(makeInteger((int) locked->rti))};

	put_above_outer_child(&locking->plan, &lookups);
}

static bool
can_split(Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			/* An inner join's two lists of conditions mean the same. */
			if (((Join *) plan)->jointype == JOIN_INNER && !IsA(plan, MergeJoin) &&
				plan->qual == NIL && contain_subplans((Node *) ((Join *) plan)->joinqual))
			{
				plan->qual = ((Join *) plan)->joinqual;
				((Join *) plan)->joinqual = NIL;
				((Join *) plan)->inner_unique = false;
			}
			return true;
		case T_Agg:
		case T_BitmapHeapScan:
		case T_CteScan:
		case T_FunctionScan:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_Result:
		case T_SeqScan:
		case T_SubqueryScan:
		case T_ValuesScan:
		case T_WorkTableScan:
			return true;
		default:
			return sw_remote_query_is_plan(plan) ||
				   (IsA(plan, CustomScan) &&
					strcmp(((CustomScan *) plan)->methods->CustomName, SW_COMBINE_NODE_NAME) == 0);
	}
}

/* A merge join marks and restores positions in its inner side, which a Lookahead cannot. */
static void
visit(const SwLookupSearch *none, Plan **place, bool marked)
{
	Plan *plan = *place;
	List *children = sw_lookup_search_children(plan);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, children)
		visit(none, lfirst(cell),
			  (IsA(plan, MergeJoin) && lfirst(cell) == &plan->righttree) ||
				  (marked && IsA(plan, Result)));
	if (IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams != NIL)
		look_ahead_of_loop(none->statement, (NestLoop *) plan);
	if (!marked && none->statement->subplans != NIL && can_split(plan))
		*place = split_at_lookups(none, plan, 0);
}

void
sw_lookahead_plan_add(PlannedStmt *statement, bool is_volatile)
{
	SwLookupSearch none = {statement, is_volatile};
	ListCell *cell;

	if (statement->paramExecTypes == NIL)
		return;
	foreach(cell, statement->subplans)
	{
		if (lfirst(cell) != NULL)
			visit(&none, (Plan **) &lfirst(cell), false);
	}
	visit(&none, &statement->planTree, false);
	if (!is_volatile && !statement->hasModifyingCTE)
		look_ahead_of_locks(statement);
}

/* WHERE CURRENT OF looks for the row in a scan of a table that is near the top of the plan. */
static bool
has_current_row(Plan *plan)
{
	List *children = sw_lookup_search_children(plan);
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, SeqScan) || IsA(plan, SampleScan) || IsA(plan, IndexScan) ||
		IsA(plan, IndexOnlyScan) || IsA(plan, BitmapHeapScan))
		return true;
	if (!IsA(plan, Append) && !IsA(plan, Result) && !IsA(plan, Limit) && !IsA(plan, SubqueryScan))
		return false;
	foreach(cell, children)
	{
		if (has_current_row(*(Plan **) lfirst(cell)))
			return true;
	}
	return false;
}

/* A Lookahead cannot go backwards, so it must not take that from a plan which can. */
void
sw_lookahead_plan_add_to_cursor(PlannedStmt *statement, bool is_volatile)
{
	if (is_volatile || statement->rowMarks != NIL || has_current_row(statement->planTree) ||
		(!IsA(statement->planTree, Material) && !IsA(statement->planTree, Sort) &&
		 ExecSupportsBackwardScan(statement->planTree)))
		return;
	sw_lookahead_plan_add(statement, false);
}
