/*
 * Offers grouping to the workers.
 *
 * When no group spans two shards, they do all of it. Otherwise each aggregates its own rows, and
 * the coordinator combines their results.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "grouping.h"
#include "parameterize.h"
#include "prune.h"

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
group_by_dependent_columns(SwGrouping *grouping, SwSelect *select)
{
	List *grouped = sw_select_expressions(select->groups);
	List *parts =
		pull_var_clause((Node *) grouped, PVC_RECURSE_PLACEHOLDERS | PVC_RECURSE_AGGREGATES);
	ListCell *cell;

	foreach(cell, grouping->inputs)
	{
		if (!IsA(lfirst(cell), Var) || list_member(grouped, lfirst(cell)))
			continue;

		/* For a window or a sort above, the planner also asks for these, and then ignores them. */
		if (list_member(parts, lfirst(cell)))
			return "it returns a part of a grouping expression";

		SwOrdering *group = palloc(sizeof(SwOrdering));

		*group = (SwOrdering){lfirst(cell), sw_select_grouping_clause(exprType(lfirst(cell)))};
		if (group->clause == NULL)
			return "it returns a column that cannot be grouped by";
		select->groups = lappend(select->groups, group);
	}
	return sw_select_orderings_refusal(select->groups);
}

static const char *
add_whole_path(SwGrouping *grouping, SwSelect *select)
{
	RelOptInfo *rel = grouping->rel;
	ListCell *cell;

	foreach(cell, grouping->having)
	{
		/* Knowing its parameters, a worker may move part of HAVING in beside the policies. */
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

static const char *
add_split_path(SwGrouping *grouping, SwSelect *select)
{
	SwSplit split = {.spread = &select->from->spread, .regroups = grouping->sets != NULL};
	const char *refusal = sw_grouping_split(grouping, &split);

	if (refusal != NULL)
		return refusal;
	select->partial = !split.counts_keys;
	select->groups = list_concat(select->groups, split.extra_groups);
	if (select->groups == NIL && split.partials == NIL)
		return "it has nothing to compute";

	PathTarget *target = sw_grouping_input(
		grouping, list_concat(sw_select_expressions(select->groups), split.partials));

	refusal = sw_select_orderings_refusal(select->groups);
	if (refusal == NULL)
		refusal = sw_select_add_outputs(select, (Node *) target->exprs);
	if (refusal != NULL)
		return refusal;
	select->rows = sw_grouping_partial_rows(grouping->root, select);

	Path *path =
		sw_grouping_combine(grouping, &split, sw_select_path(grouping->rel, select, target, NIL));

	if (path == NULL)
		return "its groups can be neither sorted nor hashed";
	sw_upper_add_path(grouping->rel, select, path);
	return NULL;
}

/* Workers group by all of the expressions at once, and the coordinator forms the sets from that. */
static const char *
add_sets_path(SwGrouping *grouping, SwSelect *select)
{
	List *grouped = sw_select_expressions(select->groups);
	ListCell *cell;

	/* Expressions are found again by their form, which must tell each one from the others. */
	if (grouping->sets == NULL ||
		list_length(list_concat_unique(NIL, grouped)) != list_length(grouped))
		return "its grouping sets repeat an expression";
	foreach(cell, grouping->inputs)
	{
		if (IsA(lfirst(cell), Var) && !list_member(grouped, lfirst(cell)))
			return "it returns a column that is in no grouping set";
	}
	foreach(cell, select->groups)
	{
		SwOrdering *group = lfirst(cell);

		if (!contain_var_clause((Node *) group->expr))
			return "a grouping set holds a constant";
		group->expr = (Expr *) sw_compat_before_grouping(grouping->root, (Node *) group->expr);
	}

	const char *refusal = sw_select_orderings_refusal(select->groups);

	return refusal != NULL ? refusal : add_split_path(grouping, select);
}

static const char *
add_paths(SwGrouping *grouping, SwSelect *select)
{
	if (select->local_conditions != NIL)
		return "a filter must come before it";

	select->aggregates = true;
	select->groups = sw_select_orderings(grouping->root, grouping->clauses);
	select->cost += select->from->rows * cpu_operator_cost;

	if (grouping->clauses == grouping->root->parse->groupClause &&
		grouping->root->parse->groupingSets != NIL)
		return add_sets_path(grouping, select);

	bool whole = groups_stay_in_shards(select);
	const char *refusal = group_by_dependent_columns(grouping, select);

	if (refusal != NULL)
		return refusal;
	return whole ? add_whole_path(grouping, select) : add_split_path(grouping, select);
}

void
sw_aggregate_add_paths(PlannerInfo *root, SwSelect *select, RelOptInfo *grouped, PathTarget *target,
					   List *clauses, List *having)
{
	SwGrouping grouping =
		sw_grouping_make(root, grouped, target, clauses, having, select->from->rows);
	const char *refusal = add_paths(&grouping, select);

	if (refusal != NULL)
		sw_fragment_remark(select->from, "grouping", refusal);
}
