/*
 * Finds the remote scans that run for each row of a plan node, and the rows that reach them.
 *
 * A test before a subplan may be there to guard it, so a lookup is made only for rows that pass.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "lookup_search.h"
#include "remote_query.h"

/* Parallel workers run no remote scans. */
List *
sw_lookup_search_children(Plan *plan)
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

/* The slots of the scans whose values follow from the given parameters and outer ones. */
static List *
claim_scans(PlannedStmt *statement, Plan *plan, const Bitmapset *given, const Bitmapset *outer)
{
	List *children = sw_lookup_search_children(plan);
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

void
sw_lookup_search_plan(SwLookupSearch *lookups, Plan *plan, List *param_ids, List *args)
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
has_unrepeatable_subplan(Node *node, SwLookupSearch *lookups)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) && (lookups->is_volatile || ((SubPlan *) node)->useHashTable))
		return true;
	return expression_tree_walker(node, has_unrepeatable_subplan, lookups);
}

/* Returns false if the test cannot be made a second time. */
static bool
add_guard(SwLookupSearch *lookups, Expr *test, BoolTestType outcome)
{
	BooleanTest *guard = makeNode(BooleanTest);

	*guard = (BooleanTest){guard->xpr, test, outcome, -1};
	lookups->guards = lappend(lookups->guards, guard);
	return !contain_volatile_functions((Node *) test) &&
		   !has_unrepeatable_subplan((Node *) test, lookups);
}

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
find_in_chain(Node *chain, List *args, SwLookupSearch *lookups)
{
	ListCell *cell;

	foreach(cell, args)
	{
		Expr *arg = lfirst(cell);

		(void) sw_lookup_search_expression((Node *) arg, lookups);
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
find_in_case(const CaseExpr *choice, SwLookupSearch *lookups)
{
	ListCell *cell;

	(void) sw_lookup_search_expression((Node *) choice->arg, lookups);
	foreach(cell, choice->args)
	{
		const CaseWhen *branch = lfirst(cell);
		Expr *test = test_of_branch(choice, branch);

		(void) sw_lookup_search_expression((Node *) branch->expr, lookups);
		if (!add_guard(lookups, test, IS_TRUE))
			return;
		(void) sw_lookup_search_expression((Node *) branch->result, lookups);
		lookups->guards = list_delete_last(lookups->guards);
		(void) add_guard(lookups, test, IS_NOT_TRUE);
	}
	(void) sw_lookup_search_expression((Node *) choice->defresult, lookups);
}

/* Returns false unless the node is one that may skip some of its arguments. */
static bool
find_under_guards(Node *node, SwLookupSearch *lookups)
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

bool
sw_lookup_search_expression(Node *node, SwLookupSearch *lookups)
{
	ListCell *cell;

	check_stack_depth();
	if (node == NULL || IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, RowCompareExpr) ||
		find_under_guards(node, lookups))
		return false;
	if (!IsA(node, SubPlan))
		return expression_tree_walker(node, sw_lookup_search_expression, lookups);

	SubPlan *subplan = (SubPlan *) node;

	foreach(cell, subplan->args)
	{
		if (!is_plain_argument(lfirst(cell)))
			return false;
	}
	sw_lookup_search_plan(lookups, list_nth(lookups->statement->subplans, subplan->plan_id - 1),
						  subplan->parParam, subplan->args);
	return false;
}
