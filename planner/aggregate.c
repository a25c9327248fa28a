/*
 * Offers grouping to the workers.
 *
 * When no group spans two shards, they do all of it. Otherwise each aggregates its own rows, an Agg
 * node combines their results, and a Combine node presents those as the query's own aggregates.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "fragment.h"
#include "parameterize.h"
#include "prune.h"
#include "split.h"

typedef struct Grouping
{
	PlannerInfo *root;
	RelOptInfo *rel;
	SwSelect *select;
	PathTarget *target;
	List *clauses;
	List *having;
	List *inputs; /* what the target and HAVING are computed from */
	double groups;
	double rows; /* that pass HAVING */
} Grouping;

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

static List *
expressions_of(List *orderings)
{
	List *expressions = NIL;
	ListCell *cell;

	foreach(cell, orderings)
		expressions = lappend(expressions, ((const SwOrdering *) lfirst(cell))->expr);
	return expressions;
}

static double
count_groups(PlannerInfo *root, const SwSelect *select)
{
	if (select->groups == NIL)
		return 1;
	return estimate_num_groups(root, expressions_of(select->groups), select->from->rows, NULL,
							   NULL);
}

static bool
groups_stay_in_shards(const SwSelect *select)
{
	const SwSpread *spread = &select->from->spread;
	ListCell *cell;

	foreach(cell, select->groups)
	{
		const SwOrdering *group = lfirst(cell);

		if (sw_split_is_key(spread, (Node *) group->expr, group->clause))
			return true;
	}
	return sw_prune_singles(spread->pruning) != NIL;
}

/*
 * Other columns of a table can be used when its primary key is grouped by. The worker may not see
 * that, so it groups by them too, which makes the same groups.
 */
static const char *
group_by_dependent_columns(Grouping *grouping)
{
	SwSelect *select = grouping->select;
	List *grouped = expressions_of(select->groups);
	ListCell *cell;

	foreach(cell, grouping->inputs)
	{
		if (!IsA(lfirst(cell), Var) || list_member(grouped, lfirst(cell)))
			continue;

		SwOrdering *group = palloc(sizeof(SwOrdering));

		*group = (SwOrdering){lfirst(cell), sw_select_grouping_clause(exprType(lfirst(cell)))};
		if (group->clause == NULL)
			return "it returns a column that cannot be grouped by";
		select->groups = lappend(select->groups, group);
	}
	return sw_select_orderings_refusal(select->groups);
}

static const char *
add_whole_path(Grouping *grouping)
{
	SwSelect *select = grouping->select;
	RelOptInfo *rel = grouping->rel;
	ListCell *cell;

	foreach(cell, grouping->having)
	{
		/* Once its parameters are known, a worker may move part of HAVING in beside the policies.
		 */
		const char *refusal = grouping->root->qual_security_level > 0
								  ? "it is not leakproof"
								  : sw_parameterize_refusal(lfirst(cell));

		if (refusal == NULL)
			select->having = lappend(select->having, lfirst(cell));
		else
		{
			select->local_conditions = lappend(select->local_conditions, lfirst(cell));
			sw_fragment_remark(select->from, "filter", refusal);
		}
	}

	const char *refusal = sw_select_add_outputs(select, (Node *) grouping->target->exprs);

	if (refusal != NULL)
		return refusal;
	if (select->groups == NIL && select->having == NIL && select->outputs == NIL)
		return "it has nothing to compute";
	select->rows = grouping->rows;
	sw_offer_add_select(rel, select);
	sw_upper_add_path(rel, select, sw_select_path(rel, select, grouping->target, NIL));
	return NULL;
}

/* For each input, what the Agg node computes in its place. */
static const char *
split_inputs(const Grouping *grouping, SwSplit *split, PathTarget *combined)
{
	ListCell *cell;

	combined->exprs = NIL;
	foreach(cell, grouping->inputs)
	{
		Expr *input = lfirst(cell);
		Expr *expr = IsA(input, Aggref) ? sw_split_aggregate(split, (Aggref *) input) : input;

		if (expr == NULL)
			return psprintf("aggregate %s cannot be split",
							get_func_name(((Aggref *) input)->aggfnoid));
		combined->exprs = lappend(combined->exprs, expr);
	}
	return sw_select_orderings_refusal(split->extra_groups);
}

static Path *
make_partial_path(const Grouping *grouping, const SwSplit *split, const char **refusal)
{
	PlannerInfo *root = grouping->root;
	SwSelect *select = grouping->select;
	PathTarget *target = create_empty_pathtarget();
	ListCell *cell;

	foreach(cell, grouping->clauses)
	{
		SortGroupClause *clause = lfirst(cell);

		add_column_to_pathtarget(target,
								 (Expr *) get_sortgroupclause_expr(clause, root->processed_tlist),
								 clause->tleSortGroupRef);
	}
	select->groups = list_concat(select->groups, split->extra_groups);
	add_new_columns_to_pathtarget(target, expressions_of(select->groups));
	add_new_columns_to_pathtarget(target, split->partials);
	*refusal = sw_select_add_outputs(select, (Node *) target->exprs);
	select->rows = Min(select->from->rows, count_groups(root, select) *
											   list_length(select->from->spread.table->node_ids));
	return sw_select_path(grouping->rel, select, set_pathtarget_cost_width(root, target), NIL);
}

static Path *
make_agg_path(const Grouping *grouping, const SwSplit *split, Path *input, PathTarget *combined)
{
	PlannerInfo *root = grouping->root;
	List *clauses = grouping->clauses;
	AggStrategy strategy = AGG_SORTED;
	AggClauseCosts costs = {.transCost.per_tuple = split->combiners * cpu_operator_cost};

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
	return (Path *) create_agg_path(root, grouping->rel, input,
									set_pathtarget_cost_width(root, combined), strategy,
									AGGSPLIT_SIMPLE, clauses, NIL, &costs, grouping->groups);
}

static Path *
make_combine_path(const Grouping *grouping, Path *agg)
{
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

static const char *
add_split_path(Grouping *grouping)
{
	SwSplit split = {.spread = &grouping->select->from->spread};
	PathTarget *combined = create_empty_pathtarget();
	const char *refusal = split_inputs(grouping, &split, combined);

	if (refusal == NULL && split.extra_groups != NIL)
	{
		split = (SwSplit){.spread = split.spread, .regroups = true};
		refusal = split_inputs(grouping, &split, combined);
	}
	if (refusal != NULL)
		return refusal;

	Path *partial = make_partial_path(grouping, &split, &refusal);

	if (refusal != NULL)
		return refusal;
	if (grouping->select->groups == NIL && split.partials == NIL)
		return "it has nothing to compute";

	Path *agg = make_agg_path(grouping, &split, partial, combined);

	if (agg == NULL)
		return "its groups can be neither sorted nor hashed";
	sw_upper_add_path(grouping->rel, grouping->select, make_combine_path(grouping, agg));
	return NULL;
}

static const char *
add_paths(Grouping *grouping)
{
	SwSelect *select = grouping->select;

	if (select->local_conditions != NIL)
		return "a filter must come before it";

	select->aggregates = true;
	select->groups = sw_select_orderings(grouping->root, grouping->clauses);
	select->cost += select->from->rows * cpu_operator_cost;
	grouping->groups = count_groups(grouping->root, select);

	SwInputs inputs = {.groups = select->groups};

	(void) sw_select_collect_inputs((Node *) grouping->target->exprs, &inputs);
	(void) sw_select_collect_inputs((Node *) grouping->having, &inputs);
	grouping->inputs = inputs.found;

	bool whole = groups_stay_in_shards(select);
	const char *refusal = group_by_dependent_columns(grouping);

	if (refusal != NULL)
		return refusal;
	return whole ? add_whole_path(grouping) : add_split_path(grouping);
}

void
sw_aggregate_add_paths(PlannerInfo *root, SwSelect *select, RelOptInfo *grouped, PathTarget *target,
					   List *clauses, List *having)
{
	Grouping grouping = {.root = root,
						 .rel = grouped,
						 .select = select,
						 .target = target,
						 .clauses = clauses,
						 .having = having,
						 .rows = ((Path *) linitial(grouped->pathlist))->rows};
	const char *refusal = add_paths(&grouping);

	if (refusal != NULL)
		sw_fragment_remark(select->from, "grouping", refusal);
}
