/*
 * Puts Lookahead nodes in a finished plan.
 *
 * A node that runs a subplan for each row is split in two: below, the node as it was, returning the
 * columns in use; above, a Lookahead with the subplan and whatever must be evaluated after it. A
 * test before the subplan may be there to guard it, so the Lookahead makes that test as well.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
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
#include "planner.h"

typedef struct Lookups
{
	PlannedStmt *statement;
	bool is_volatile; /* some function in the statement is */
	List *guards;	  /* what holds for the rows that reach the expression being searched */
	List *args;		  /* for custom_exprs */
	List *targets;	  /* for custom_private */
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
	lookups->args = lappend(lookups->args,
							lcons(make_ands_explicit(list_copy(lookups->guards)), list_copy(args)));
	lookups->targets = lappend(lookups->targets, list_make2(param_ids, slots));
}

static bool
is_plain_argument(Node *node)
{
	return IsA(node, Var) || IsA(node, Aggref) || IsA(node, Param) || IsA(node, Const);
}

/* Two copies of a hashed subplan would share one plan, and only one would see its values change. */
static bool
has_unrepeatable_subplan(Node *node, Lookups *lookups)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) && (lookups->is_volatile || ((SubPlan *) node)->useHashTable))
		return true;
	return expression_tree_walker(node, has_unrepeatable_subplan, lookups);
}

/* Returns false if the test cannot be made a second time. */
static bool
add_guard(Lookups *lookups, Expr *test, BoolTestType outcome)
{
	BooleanTest *guard = makeNode(BooleanTest);

	*guard = (BooleanTest){guard->xpr, test, outcome, -1};
	lookups->guards = lappend(lookups->guards, guard);
	return !contain_volatile_functions((Node *) test) &&
		   !has_unrepeatable_subplan((Node *) test, lookups);
}

static bool find_lookups(Node *node, Lookups *lookups);

static Expr *
make_null_test(Expr *value)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = IS_NULL;
	return (Expr *) test;
}

/* In AND, OR and COALESCE, an argument is reached if those before it left the result open. */
static void
find_in_chain(Node *chain, List *args, Lookups *lookups)
{
	ListCell *cell;

	foreach(cell, args)
	{
		Expr *arg = lfirst(cell);

		(void) find_lookups((Node *) arg, lookups);
		if (IsA(chain, CoalesceExpr)
				? !add_guard(lookups, make_null_test(arg), IS_TRUE)
				: !add_guard(lookups, arg, is_orclause(chain) ? IS_NOT_TRUE : IS_NOT_FALSE))
			return;
	}
}

/* A branch's test, in a form that stands alone even if it compares with the value after CASE. */
static Expr *
test_of_branch(const CaseExpr *choice, const CaseWhen *branch)
{
	if (choice->arg == NULL)
		return branch->expr;

	CaseExpr *test = makeNode(CaseExpr);
	CaseWhen *match = makeNode(CaseWhen);

	match->expr = branch->expr;
	match->result = (Expr *) makeBoolConst(true, false);
	test->casetype = BOOLOID;
	test->arg = choice->arg;
	test->args = list_make1(match);
	test->defresult = (Expr *) makeBoolConst(false, false);
	return (Expr *) test;
}

static void
find_in_case(const CaseExpr *choice, Lookups *lookups)
{
	ListCell *cell;

	(void) find_lookups((Node *) choice->arg, lookups);
	foreach(cell, choice->args)
	{
		const CaseWhen *branch = lfirst(cell);
		Expr *test = test_of_branch(choice, branch);

		(void) find_lookups((Node *) branch->expr, lookups);
		if (!add_guard(lookups, test, IS_TRUE))
			return;
		(void) find_lookups((Node *) branch->result, lookups);
		lookups->guards = list_delete_last(lookups->guards);
		(void) add_guard(lookups, test, IS_NOT_TRUE);
	}
	(void) find_lookups((Node *) choice->defresult, lookups);
}

/* Returns false unless the node is one that may skip some of its arguments. */
static bool
find_under_guards(Node *node, Lookups *lookups)
{
	int outer_guards = list_length(lookups->guards);

	if (IsA(node, CaseExpr))
		find_in_case((CaseExpr *) node, lookups);
	else if (IsA(node, CoalesceExpr))
		find_in_chain(node, ((CoalesceExpr *) node)->args, lookups);
	else if (is_andclause(node) || is_orclause(node))
		find_in_chain(node, ((BoolExpr *) node)->args, lookups);
	else
		return false;
	lookups->guards = list_truncate(lookups->guards, outer_guards);
	return true;
}

static bool
find_lookups(Node *node, Lookups *lookups)
{
	ListCell *cell;

	check_stack_depth();
	if (node == NULL || IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, RowCompareExpr) ||
		find_under_guards(node, lookups))
		return false;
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
split_at_lookups(const Lookups *none, Plan *plan, int first)
{
	Lookups lookups = *none;

	for (int i = first; i < list_length(plan->qual); i++)
	{
		(void) find_lookups(list_nth(plan->qual, i), &lookups);
		if (lookups.targets == NIL)
			continue;

		List *later = list_copy_tail(plan->qual, i);

		plan->qual = list_truncate(list_copy(plan->qual), i);
		return split_at_lookups(none, split(plan, later, &lookups), 1);
	}
	(void) find_lookups((Node *) plan->targetlist, &lookups);
	return lookups.targets != NIL ? split(plan, NIL, &lookups) : plan;
}

static void
put_above_outer_child(Plan *parent, const Lookups *lookups)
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
	Lookups lookups = {.args = list_make1(lcons(makeVarFromTargetEntry(INDEX_VAR, id), bounds)),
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
visit(const Lookups *none, Plan **place, bool marked)
{
	Plan *plan = *place;
	List *children = children_of(plan);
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
	Lookups none = {statement, is_volatile};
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
	List *children = children_of(plan);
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
