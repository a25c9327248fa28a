/*
 * Puts Lookahead nodes in a finished plan.
 *
 * A node that runs a subplan for each row is split in two: below, the node as it was, returning the
 * columns in use; above, a Lookahead with the subplan and whatever must be evaluated after it. Only
 * a subplan that runs for every row qualifies, since a test before it may be there to guard it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "lookahead_plan.h"

typedef struct Lookups
{
	PlannedStmt *statement;
	List *args;	   /* for custom_exprs */
	List *targets; /* for custom_private */
} Lookups;

/* The addresses of a plan's children. Parallel workers run no remote scans. */
static List *
children_of(Plan *plan)
{
	List *children = NIL;
	List *listed = NIL;
	ListCell *cell;

	if (IsA(plan, Gather) || IsA(plan, GatherMerge))
		return NIL;
	if (plan->lefttree != NULL)
		children = lappend(children, &plan->lefttree);
	if (plan->righttree != NULL)
		children = lappend(children, &plan->righttree);
	if (IsA(plan, SubqueryScan))
		children = lappend(children, &((SubqueryScan *) plan)->subplan);
	else if (IsA(plan, Append))
		listed = ((Append *) plan)->appendplans;
	else if (IsA(plan, MergeAppend))
		listed = ((MergeAppend *) plan)->mergeplans;
	else if (IsA(plan, CustomScan))
		listed = ((CustomScan *) plan)->custom_plans;
	foreach(cell, listed)
		children = lappend(children, &lfirst(cell));
	return children;
}

/* The slots of the scans whose values follow from the given parameters and those set further out.
 */
static List *
claim_scans(PlannedStmt *statement, Plan *plan, const Bitmapset *given, const Bitmapset *outer)
{
	List *children = children_of(plan);
	List *slots = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, children)
		slots = list_concat(slots, claim_scans(statement, *(Plan **) lfirst(cell), given, outer));
	if (!sw_remote_query_is_plan(plan))
		return slots;

	SwRemoteQuery query;
	Bitmapset *read = NULL;

	sw_remote_query_read((CustomScan *) plan, &query);
	(void) sw_remote_query_find_params((Node *) query.values, &read);
	if (query.lookup_sql.pieces == NIL || query.lookup_slot >= 0 || !bms_overlap(read, given) ||
		!bms_is_subset(read, bms_union(given, outer)))
		return slots;
	sw_remote_query_set_lookup_slot((CustomScan *) plan, list_length(statement->paramExecTypes));
	statement->paramExecTypes = lappend_oid(statement->paramExecTypes, InvalidOid);
	return lappend_int(slots, list_length(statement->paramExecTypes) - 1);
}

static void
add_lookup(Lookups *lookups, Plan *plan, List *param_ids, List *args)
{
	Bitmapset *given = NULL;
	ListCell *cell;

	foreach(cell, param_ids)
		given = bms_add_member(given, lfirst_int(cell));

	List *slots = claim_scans(lookups->statement, plan, given, plan->extParam);

	if (slots == NIL)
		return;
	lookups->args = lappend(lookups->args, args);
	lookups->targets = lappend(lookups->targets, list_make2(param_ids, slots));
}

static bool
is_plain_argument(Node *node)
{
	return IsA(node, Var) || IsA(node, Aggref) || IsA(node, Param) || IsA(node, Const);
}

static bool
find_lookups(Node *node, Lookups *lookups)
{
	ListCell *cell;

	if (node == NULL || IsA(node, CaseExpr) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		IsA(node, RowCompareExpr) || is_andclause(node) || is_orclause(node))
		return false;
	if (IsA(node, CoalesceExpr))
		return find_lookups(linitial(((CoalesceExpr *) node)->args), lookups);
	if (!IsA(node, SubPlan))
		return expression_tree_walker(node, find_lookups, lookups);

	SubPlan *subplan = (SubPlan *) node;

	foreach(cell, subplan->args)
	{
		if (!is_plain_argument(lfirst(cell)))
			return false;
	}
	add_lookup(lookups, list_nth(lookups->statement->subplans, subplan->plan_id - 1),
			   subplan->parParam, subplan->args);
	return false;
}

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
make_lookahead(Plan *below, const Lookups *lookups)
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
split(Plan *plan, List *conditions, Lookups *lookups)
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
split_at_lookups(PlannedStmt *statement, Plan *plan, int first)
{
	Lookups lookups = {statement};

	for (int i = first; i < list_length(plan->qual); i++)
	{
		(void) find_lookups(list_nth(plan->qual, i), &lookups);
		if (lookups.targets == NIL)
			continue;

		List *later = list_copy_tail(plan->qual, i);

		plan->qual = list_truncate(list_copy(plan->qual), i);
		return split_at_lookups(statement, split(plan, later, &lookups), 1);
	}
	(void) find_lookups((Node *) plan->targetlist, &lookups);
	return lookups.targets != NIL ? split(plan, NIL, &lookups) : plan;
}

static void
look_ahead_of_loop(PlannedStmt *statement, NestLoop *loop)
{
	Lookups lookups = {statement};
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
	add_lookup(&lookups, innerPlan(loop), param_ids, args);
	if (lookups.targets == NIL)
		return;

	CustomScan *above = make_lookahead(outerPlan(loop), &lookups);

	foreach(cell, above->custom_scan_tlist)
	{
		TargetEntry *column = flatCopyTargetEntry(lfirst(cell));

		column->expr = (Expr *) makeVarFromTargetEntry(INDEX_VAR, column);
		above->scan.plan.targetlist = lappend(above->scan.plan.targetlist, column);
	}
	outerPlan(loop) = (Plan *) above;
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
visit(PlannedStmt *statement, Plan **place, bool marked)
{
	Plan *plan = *place;
	List *children = children_of(plan);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, children)
		visit(statement, lfirst(cell),
			  (IsA(plan, MergeJoin) && lfirst(cell) == &plan->righttree) ||
				  (marked && IsA(plan, Result)));
	if (IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams != NIL)
		look_ahead_of_loop(statement, (NestLoop *) plan);
	if (!marked && statement->subplans != NIL && can_split(plan))
		*place = split_at_lookups(statement, plan, 0);
}

void
sw_lookahead_plan_add(PlannedStmt *statement)
{
	ListCell *cell;

	if (statement->paramExecTypes == NIL)
		return;
	foreach(cell, statement->subplans)
	{
		if (lfirst(cell) != NULL)
			visit(statement, (Plan **) &lfirst(cell), false);
	}
	visit(statement, &statement->planTree, false);
}
