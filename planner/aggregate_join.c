/*
 * Aggregates below a join that the coordinator does.
 *
 * When a query's aggregates read only one side of its last join, workers can group that side by the
 * columns that the rest of the query uses. The rows of such a group would all have met the same
 * rows in the join, so one row with their partial aggregates can stand for them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "grouping.h"

/* Grouping is not worth trying unless it leaves at most this share of the rows. */
#define MAX_SHARE_OF_ROWS 0.75

/* An outer join's unmatched rows reach no partial aggregate, so they must count for nothing. */
static bool
ignores_unmatched_rows(const Aggref *aggregate)
{
	Node *arg =
		aggregate->args != NIL ? (Node *) linitial_node(TargetEntry, aggregate->args)->expr : NULL;

	return contain_var_clause(arg) && !contain_nonstrict_functions(arg);
}

/* These overflow only past 131,072 digits, and show no value even then. */
static bool
function_can_fail(Oid function, void *context)
{
	return !get_func_leakproof(function) && function != F_NUMERIC_ADD &&
		   function != F_NUMERIC_SUB && function != F_NUMERIC_MUL && function != F_NUMERIC_INT4 &&
		   function != F_NUMERIC_INT8;
}

/* Arguments are computed for rows that the join drops too. One server never sees those. */
static bool
can_fail(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, ArrayExpr) || IsA(node, SubscriptingRef) || IsA(node, MinMaxExpr))
		return contain_var_clause(node);
	return (!IsA(node, Aggref) && contain_var_clause(node) &&
			check_functions_in_node(node, function_can_fail, NULL)) ||
		   expression_tree_walker(node, can_fail, NULL);
}

static bool
aggregates_fit(const SwGrouping *grouping, const SwJoinCase *join)
{
	ListCell *cell;

	foreach(cell, grouping->inputs)
	{
		Aggref *aggregate = lfirst(cell);

		if (IsA(aggregate, Aggref) &&
			(aggregate->aggdistinct != NIL || sw_split_collects_values(aggregate) ||
			 can_fail((Node *) aggregate, NULL) ||
			 bms_overlap(pull_varnos(grouping->root, (Node *) aggregate), join->outer->relids) ||
			 (join->type == JOIN_LEFT && !ignores_unmatched_rows(aggregate))))
			return false;
	}
	return true;
}

/* Groups the select by those of the columns that are its own. False if one cannot be grouped by. */
static bool
group_by_own_columns(SwSelect *select, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		Var *column = lfirst(cell);
		SwOrdering *group = palloc(sizeof(SwOrdering));

		if (!bms_is_member(column->varno, select->from->rel->relids))
			continue;
		*group = (SwOrdering){(Expr *) column, sw_select_grouping_clause(column->vartype)};
		if (group->clause == NULL || !sw_select_equal_means_identical(column))
			return false;
		select->groups = lappend(select->groups, group);
	}
	return select->groups != NIL && sw_select_orderings_refusal(select->groups) == NULL;
}

/* The inner relation's own form of each column that is used above it. */
static List *
used_columns(const RelOptInfo *inner, List *users)
{
	List *used = pull_var_clause((Node *) users, 0);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, inner->reltarget->exprs)
	{
		if (sw_spread_has_key(used, lfirst(cell)))
			columns = lappend(columns, lfirst(cell));
	}
	return columns;
}

static PathTarget *
make_target(PlannerInfo *root, List *columns, List *partials)
{
	PathTarget *target = create_empty_pathtarget();

	add_new_columns_to_pathtarget(target, list_concat_copy(columns, partials));
	return set_pathtarget_cost_width(root, target);
}

/* The join's inner side, grouped; or NULL. */
static RelOptInfo *
group_inner_side(const SwJoinCase *join, SwSelect *select, List *above, List *partials)
{
	List *users = list_concat(get_actual_clauses(join->restrictions), above);
	List *columns = used_columns(join->inner, users);

	if (select->local_conditions != NIL || !group_by_own_columns(select, columns))
		return NULL;
	select->aggregates = select->partial = true;
	select->rows = sw_grouping_partial_rows(join->root, select);
	select->cost += select->from->rows * cpu_operator_cost;

	RelOptInfo *grouped = sw_join_stand_in(join->inner);

	grouped->reltarget = make_target(join->root, columns, partials);
	grouped->rows = select->rows;
	if (select->rows > select->from->rows * MAX_SHARE_OF_ROWS ||
		sw_select_add_outputs(select, (Node *) grouped->reltarget->exprs) != NULL)
		return NULL;
	grouped->pathlist = list_make1(sw_select_path(grouped, select, grouped->reltarget, NIL));
	set_cheapest(grouped);
	return grouped;
}

/* The columns that the query uses outside its aggregates. */
static List *
ungrouped_columns(const SwGrouping *grouping)
{
	List *users = sw_select_expressions(sw_select_orderings(grouping->root, grouping->clauses));
	ListCell *cell;

	foreach(cell, grouping->inputs)
	{
		if (!IsA(lfirst(cell), Aggref))
			users = lappend(users, lfirst(cell));
	}
	return pull_var_clause((Node *) users, 0);
}

static void
add_path_for(SwGrouping *grouping, const SwJoinCase *join, SwSelect *select)
{
	SwSplit split = {.root = join->root,
					 .nullable = join->type == JOIN_LEFT ? join->inner->relids : NULL,
					 .spread = &select->from->spread,
					 .regroups = true};
	List *above = ungrouped_columns(grouping);

	if (sw_grouping_split(grouping, &split) != NULL)
		return;

	RelOptInfo *inner = group_inner_side(join, select, above, split.partials);

	if (inner == NULL)
		return;

	RelOptInfo *joined = sw_join_stand_in(join->rel);

	joined->reltarget = make_target(join->root, above, split.partials);
	joined->rows = clamp_row_est(joined->rows * inner->rows / join->inner->rows);
	add_paths_to_joinrel(join->root, joined, join->outer, inner, join->type, join->special,
						 join->restrictions);
	add_paths_to_joinrel(join->root, joined, inner, join->outer,
						 join->type == JOIN_LEFT ? JOIN_RIGHT : JOIN_INNER, join->special,
						 join->restrictions);
	set_cheapest(joined);

	Path *input =
		(Path *) create_projection_path(join->root, joined, joined->cheapest_total_path,
										sw_grouping_input(grouping, joined->reltarget->exprs));
	Path *path = sw_grouping_combine(grouping, &split, input);

	if (path != NULL)
		add_path(grouping->rel, path);
}

static bool
has_plain_conditions(const SwJoinCase *join)
{
	ListCell *cell;

	foreach(cell, join->restrictions)
	{
		RestrictInfo *condition = lfirst(cell);

		if (condition->pseudoconstant || contain_volatile_functions((Node *) condition))
			return false;
	}
	return true;
}

void
sw_aggregate_join_add_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped, List *having)
{
	List *joins = sw_offer_last_joins(input);
	ListCell *cell;

	if (joins == NIL || root->placeholder_list != NIL || root->hasLateralRTEs ||
		contain_volatile_functions((Node *) input->reltarget->exprs))
		return;

	SwGrouping grouping = sw_grouping_make(root, grouped, grouped->reltarget,
										   root->parse->groupClause, having, input->rows);

	foreach(cell, joins)
	{
		const SwJoinCase *join = lfirst(cell);
		List *selects = aggregates_fit(&grouping, join) && has_plain_conditions(join)
							? sw_offer_selects(root, join->inner)
							: NIL;

		for (int i = 0; i < list_length(selects); i++)
			add_path_for(&grouping, join, list_nth(selects, i));
	}
}
