/*
 * The coordinator's half of a split aggregation.
 *
 * An Agg node combines the workers' results, and a Combine node above it presents those as the
 * query's own aggregates.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "grouping.h"

static Plan *
make_combine_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
				  List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = tlist;
	plan->custom_scan_tlist = add_to_flat_tlist(NIL, linitial(path->custom_private));
	plan->scan.plan.qual = lsecond(path->custom_private);
	plan->custom_plans = children;
	plan->flags = path->flags;
	plan->methods = GetCustomScanMethods(SW_COMBINE_NODE_NAME, false);
	return &plan->scan.plan;
}

static const CustomPathMethods combine_methods = {.CustomName = SW_COMBINE_NODE_NAME,
												  .PlanCustomPath = make_combine_plan};

static double
count_groups(PlannerInfo *root, List *groups, double rows)
{
	return groups != NIL
			   ? estimate_num_groups(root, sw_select_expressions(groups), rows, NULL, NULL)
			   : 1;
}

static const GroupingSetsPath *
find_grouping_sets(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		if (IsA(lfirst(cell), GroupingSetsPath))
			return lfirst(cell);
	}
	return NULL;
}

SwGrouping
sw_grouping_make(PlannerInfo *root, RelOptInfo *rel, PathTarget *target, List *clauses,
				 List *having, double input_rows)
{
	SwInputs inputs = {.groups = sw_select_orderings(root, clauses)};

	(void) sw_select_collect_inputs((Node *) target->exprs, &inputs);
	(void) sw_select_collect_inputs((Node *) having, &inputs);
	return (SwGrouping){.root = root,
						.rel = rel,
						.target = target,
						.clauses = clauses,
						.having = having,
						.sets = find_grouping_sets(rel),
						.inputs = inputs.found,
						.groups = count_groups(root, inputs.groups, input_rows),
						.rows = ((Path *) linitial(rel->pathlist))->rows};
}

double
sw_grouping_partial_rows(PlannerInfo *root, const SwSelect *select)
{
	const SwFragment *from = select->from;

	return Min(from->rows, count_groups(root, select->groups, from->rows) *
							   list_length(from->spread.table->node_ids));
}

static const char *
split_inputs(SwGrouping *grouping, SwSplit *split)
{
	ListCell *cell;

	grouping->combined = create_empty_pathtarget();
	foreach(cell, grouping->inputs)
	{
		Expr *input = lfirst(cell);
		Expr *expr = IsA(input, Aggref) ? sw_split_aggregate(split, (Aggref *) input) : input;

		if (expr == NULL)
			return psprintf("aggregate %s cannot be split",
							get_func_name(((Aggref *) input)->aggfnoid));
		add_column_to_pathtarget(grouping->combined, expr, 0);
	}
	set_pathtarget_cost_width(grouping->root, grouping->combined);
	return NULL;
}

const char *
sw_grouping_split(SwGrouping *grouping, SwSplit *split)
{
	const char *refusal = split_inputs(grouping, split);

	if (refusal != NULL || split->extra_groups == NIL || split->regroups)
		return refusal;
	*split = (SwSplit){.spread = split->spread, .regroups = true};
	return split_inputs(grouping, split);
}

PathTarget *
sw_grouping_input(const SwGrouping *grouping, List *columns)
{
	PathTarget *target = create_empty_pathtarget();
	ListCell *cell;

	foreach(cell, grouping->clauses)
	{
		SortGroupClause *clause = lfirst(cell);

		add_column_to_pathtarget(
			target,
			(Expr *) sw_compat_before_grouping(
				grouping->root, get_sortgroupclause_expr(clause, grouping->root->processed_tlist)),
			clause->tleSortGroupRef);
	}
	add_new_columns_to_pathtarget(target, columns);
	return set_pathtarget_cost_width(grouping->root, target);
}

static Path *
make_sets_path(const SwGrouping *grouping, Path *input, const AggClauseCosts *costs)
{
	PlannerInfo *root = grouping->root;
	const GroupingSetsPath *model = grouping->sets;

	if (model->aggstrategy != AGG_HASHED && root->group_pathkeys != NIL)
		input = (Path *) create_sort_path(root, grouping->rel, input, root->group_pathkeys, -1);

	GroupingSetsPath *path = makeNode(GroupingSetsPath);

	*path = *model;
	path->subpath = input;
	path->qual = NIL;
	path->path.pathtarget = grouping->combined;
	path->path.pathkeys = NIL;
	path->path.parallel_safe = false;
	path->path.startup_cost = path->path.total_cost =
		input->total_cost + input->rows * costs->transCost.per_tuple * list_length(model->rollups);
	return &path->path;
}

static Path *
make_agg_path(const SwGrouping *grouping, const SwSplit *split, Path *input)
{
	PlannerInfo *root = grouping->root;
	List *clauses = grouping->clauses;
	AggStrategy strategy = AGG_SORTED;
	AggClauseCosts costs = {.transCost.per_tuple = split->combiners * cpu_operator_cost};

	if (grouping->sets != NULL)
		return make_sets_path(grouping, input, &costs);
	if (clauses == NIL)
		strategy = AGG_PLAIN;
	else if (grouping_is_hashable(clauses) && !split->needs_sort)
		strategy = AGG_HASHED;
	else if (!grouping_is_sortable(clauses))
		return NULL;

	List *pathkeys = strategy == AGG_SORTED
						 ? make_pathkeys_for_sortclauses(root, clauses, root->processed_tlist)
						 : NIL;

	if (pathkeys != NIL)
		input = (Path *) create_sort_path(root, grouping->rel, input, pathkeys, -1);
	return (Path *) create_agg_path(root, grouping->rel, input, grouping->combined, strategy,
									AGGSPLIT_SIMPLE, clauses, NIL, &costs, grouping->groups);
}

Path *
sw_grouping_combine(const SwGrouping *grouping, const SwSplit *split, Path *input)
{
	Path *agg = make_agg_path(grouping, split, input);

	if (agg == NULL)
		return NULL;

	CustomPath *path = makeNode(CustomPath);

	path->path.pathtype = T_CustomScan;
	path->path.parent = grouping->rel;
	path->path.pathtarget = grouping->target;
	path->path.rows = grouping->rows;
	path->path.startup_cost = agg->startup_cost;
	path->path.total_cost = agg->total_cost;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(agg);
	path->custom_private = list_make2(grouping->inputs, grouping->having);
	path->methods = &combine_methods;
	return &path->path;
}
