/*
 * Joins two fragments when each worker can do its share alone.
 *
 * That holds when rows that match are in the same shard, or when one side is on every worker and
 * its unmatched rows are not wanted, since each worker would return them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "fragment.h"
#include "parameterize.h"
#include "prune.h"

static const char *
sort_conditions(SwFragment *join, List *restrictions)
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
			sw_fragment_remark(join, "filter", refusal);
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
	if (join->join_type != JOIN_FULL && list_intersection(sw_prune_singles(outer->pruning),
														  sw_prune_singles(inner->pruning)) != NIL)
		return true;
	foreach(cell, partners_of_keys(join, outer))
	{
		if (sw_spread_has_key(inner->keys, lfirst(cell)))
			return true;
	}
	return false;
}

/* Planned for one shard, it may hold rows that any other worker would produce as well. */
static bool
needs_its_shard(const SwFragment *side)
{
	return side->spread.table->shard_count > 1 && sw_prune_singles(side->spread.pruning) != NIL;
}

static const char *
spread_two_distributed(SwFragment *join)
{
	const SwSpread *inner = &join->inner->spread;
	SwSpread *spread = &join->spread;

	if (!is_colocated(join))
		return "its tables are not co-located and joined on their keys";
	if (join->join_type == JOIN_FULL &&
		(needs_its_shard(join->outer) || needs_its_shard(join->inner)))
		return "each worker would return the same unmatched rows";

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
		return "each worker would return the same unmatched rows";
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
	join->feed_cost = join->outer->feed_cost + join->inner->feed_cost;
}

SwFragment *
sw_join_make(PlannerInfo *root, RelOptInfo *rel, JoinType type, SwFragment *outer,
			 SwFragment *inner, List *restrictions, const char **refusal)
{
	SwFragment *join = palloc0(sizeof(SwFragment));

	join->kind = SW_FRAGMENT_JOIN;
	join->rel = rel;
	join->join_type = type;
	join->outer = outer;
	join->inner = inner;
	*refusal = shape_refusal(root, join);
	if (*refusal == NULL)
		*refusal = sort_conditions(join, restrictions);
	if (*refusal == NULL)
		*refusal = find_spread(join);
	if (*refusal != NULL)
		return NULL;

	join->local_conditions = list_concat(
		list_concat_copy(outer->local_conditions, inner->local_conditions), join->local_conditions);
	join->feeds = list_concat_copy(outer->feeds, inner->feeds);
	estimate(join);
	return join;
}
