/*
 * Offers a join to the workers when each of them can do its share alone.
 *
 * That holds when rows that match are in the same shard, or when one side is on every worker and
 * its unmatched rows are not wanted, since each worker would return them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "fragment.h"
#include "parameterize.h"
#include "prune.h"

static set_join_pathlist_hook_type next_hook = NULL;

static const char *
sort_conditions(PlannerInfo *root, SwFragment *join, List *restrictions)
{
	ListCell *cell;

	foreach(cell, restrictions)
	{
		RestrictInfo *condition = lfirst(cell);
		Node *clause = (Node *) condition->clause;
		bool is_filter =
			IS_OUTER_JOIN(join->join_type) && RINFO_IS_PUSHED_DOWN(condition, join->rel->relids);
		const char *refusal = condition->security_level > 0 && contain_leaked_vars(clause)
								  ? "its condition is not leakproof"
								  : sw_parameterize_refusal(clause);

		if (is_filter && join->join_type == JOIN_ANTI &&
			bms_overlap(condition->clause_relids, join->inner->rel->relids))
			return "it filters on the side that has no match";
		if (refusal != NULL && !is_filter && join->join_type != JOIN_INNER)
			return refusal;
		if (refusal != NULL)
		{
			join->local_conditions = lappend(join->local_conditions, condition);
			sw_fragment_remark(root, join, "filter", refusal);
		}
		else if (is_filter)
			join->conditions = lappend(join->conditions, clause);
		else
			join->join_conditions = lappend(join->join_conditions, clause);
	}
	return NULL;
}

/* The columns that the join's conditions make equal to a key of the given side. */
static List *
partners_of_keys(const SwFragment *join, const SwSpread *side)
{
	List *partners = NIL;
	ListCell *cell;

	foreach(cell, join->join_conditions)
	{
		OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) || list_length(test->args) != 2 ||
			!sw_prune_is_key_equality(side->table, test->opno, test->inputcollid))
			continue;
		for (int i = 0; i < 2; i++)
		{
			Node *other = sw_prune_strip_relabelling(list_nth(test->args, 1 - i));

			if (IsA(other, Var) && sw_spread_has_key(side->keys, list_nth(test->args, i)))
				partners = lappend(partners, other);
		}
	}
	return partners;
}

static bool
is_colocated(const SwFragment *join)
{
	const SwSpread *outer = &join->outer->spread;
	const SwSpread *inner = &join->inner->spread;
	ListCell *cell;

	if (outer->table->colocation_id != inner->table->colocation_id)
		return false;

	/* Equal to one value, the two keys are equal, and the planner drops the test between them. */
	if (list_intersection(sw_prune_singles(outer->pruning), sw_prune_singles(inner->pruning)) !=
		NIL)
		return true;
	foreach(cell, partners_of_keys(join, outer))
	{
		if (sw_spread_has_key(inner->keys, lfirst(cell)))
			return true;
	}
	return false;
}

static const char *
spread_two_distributed(SwFragment *join)
{
	const SwSpread *inner = &join->inner->spread;
	SwSpread *spread = &join->spread;

	if (!is_colocated(join))
		return "its tables are not co-located and joined on their keys";

	*spread = join->outer->spread;
	if (join->join_type != JOIN_SEMI && join->join_type != JOIN_ANTI)
		spread->keys = list_concat_copy(spread->keys, inner->keys);
	if (join->join_type == JOIN_INNER)
		spread->group_keys = list_concat_copy(spread->group_keys, inner->group_keys);
	if (join->join_type == JOIN_INNER || join->join_type == JOIN_SEMI)
		spread->pruning = sw_prune_intersect(spread->pruning, inner->pruning);
	if (join->join_type == JOIN_FULL)
	{
		spread->group_keys = NIL;
		spread->pruning = NULL;
	}
	return NULL;
}

static const char *
spread_one_distributed(SwFragment *join, const SwFragment *distributed)
{
	SwSpread *spread = &join->spread;

	*spread = distributed->spread;
	if (join->join_type == JOIN_INNER)
	{
		List *partners = partners_of_keys(join, spread);

		spread->keys = list_concat_copy(spread->keys, partners);
		spread->group_keys = list_concat_copy(spread->group_keys, partners);
		return NULL;
	}
	if (distributed == join->outer && join->join_type != JOIN_FULL)
		return NULL;

	/* One worker alone can return the replicated side's rows, whatever shard they match. */
	List *singles = sw_prune_singles(spread->pruning);

	if (singles == NIL)
		return "each worker would return the same rows of a reference table";
	*spread = (SwSpread){.table = spread->table, .pruning = linitial(singles)};
	return NULL;
}

static const char *
find_spread(SwFragment *join)
{
	bool outer_spread = join->outer->spread.table != NULL;
	bool inner_spread = join->inner->spread.table != NULL;

	if (outer_spread && inner_spread)
		return spread_two_distributed(join);
	if (outer_spread || inner_spread)
		return spread_one_distributed(join, outer_spread ? join->outer : join->inner);
	return NULL;
}

/* Conditions in WHERE cannot be moved to the ON of a full join, nor above it. */
static bool
has_where(const SwFragment *fragment)
{
	if (fragment->conditions != NIL)
		return true;
	if (fragment->kind != SW_FRAGMENT_JOIN)
		return false;
	if (fragment->join_type == JOIN_SEMI || fragment->join_type == JOIN_ANTI)
		return true;
	return has_where(fragment->outer) ||
		   (fragment->join_type == JOIN_INNER && has_where(fragment->inner));
}

static const char *
shape_refusal(PlannerInfo *root, const SwFragment *join)
{
	const SwFragment *outer = join->outer;
	const SwFragment *inner = join->inner;
	ListCell *cell;

	/* Rechecking a changed row runs the joins again with that one row. */
	if (root->rowMarks != NIL)
		return "the statement locks or changes rows";
	if (!bms_is_empty(outer->rel->lateral_relids) || !bms_is_empty(inner->rel->lateral_relids))
		return "it is lateral";
	if ((join->join_type != JOIN_INNER && inner->local_conditions != NIL) ||
		(join->join_type == JOIN_FULL &&
		 (outer->local_conditions != NIL || has_where(outer) || has_where(inner))))
		return "a filter must come before it";
	if (root->qual_security_level > 0 &&
		(outer->local_conditions != NIL || inner->local_conditions != NIL))
		return "a filter must come before it";
	foreach(cell, root->placeholder_list)
	{
		if (bms_is_subset(lfirst_node(PlaceHolderInfo, cell)->ph_eval_at, join->rel->relids))
			return "an expression must be computed below it";
	}
	if ((join->join_type == JOIN_SEMI || join->join_type == JOIN_ANTI) &&
		bms_overlap(pull_varnos(root, (Node *) join->rel->reltarget->exprs), inner->rel->relids))
		return "it returns columns of the side that is only tested";
	return NULL;
}

/*
 * Estimates of a join's size are often far too high. Charging for no more rows than its inputs
 * would send keeps those from bringing both inputs to the coordinator.
 */
static void
estimate(SwFragment *join)
{
	double input_rows = join->outer->sent_rows + join->inner->sent_rows;

	join->rows = join->rel->rows;
	join->sent_rows = Min(join->rows, input_rows);
	join->cost = join->outer->cost + join->inner->cost + join->sent_rows * cpu_operator_cost;
}

static const char *
plan_join(PlannerInfo *root, SwFragment *join, List *restrictions)
{
	const char *refusal = shape_refusal(root, join);

	if (refusal == NULL)
		refusal = sort_conditions(root, join, restrictions);
	if (refusal == NULL)
		refusal = find_spread(join);
	if (refusal != NULL)
		return refusal;

	join->local_conditions =
		list_concat(list_concat_copy(join->outer->local_conditions, join->inner->local_conditions),
					join->local_conditions);
	estimate(join);

	SwSelect *select = sw_select_make(join);

	refusal = sw_select_add_outputs(select, (Node *) join->rel->reltarget->exprs);
	if (refusal != NULL)
		return refusal;
	sw_fragment_offer(join->rel, join);
	if (join->spread.table != NULL)
	{
		Path *path = sw_select_path(join->rel, select, join->rel->reltarget, NIL);

		path->rows = join->rel->rows;
		add_path(join->rel, path);
	}
	return NULL;
}

static void
add_join_path(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer_rel, RelOptInfo *inner_rel,
			  JoinType type, JoinPathExtraData *extra)
{
	if (next_hook != NULL)
		next_hook(root, rel, outer_rel, inner_rel, type, extra);

	/* Each of the other types is also tried as one of these, with its sides swapped. */
	if (!sw_catalog_installed() || rel->fdw_private != NULL ||
		(type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_FULL && type != JOIN_SEMI &&
		 type != JOIN_ANTI))
		return;

	SwFragment *outer = sw_fragment_of(root, outer_rel);
	SwFragment *inner = outer != NULL ? sw_fragment_of(root, inner_rel) : NULL;

	if (inner == NULL)
		return;

	SwFragment *join = palloc0(sizeof(SwFragment));

	join->kind = SW_FRAGMENT_JOIN;
	join->rel = rel;
	join->join_type = type;
	join->outer = outer;
	join->inner = inner;

	const char *refusal = plan_join(root, join, extra->restrictlist);

	if (refusal != NULL)
	{
		sw_fragment_remark(root, outer, "join", refusal);
		sw_fragment_remark(root, inner, "join", refusal);
	}
}

void
sw_join_init(void)
{
	next_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_path;
}
