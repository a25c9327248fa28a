/*
 * The ways in which workers can take part in a join, offered to the planner as paths.
 *
 * Best, they join their own rows. Failing that, the coordinator can feed them the smaller side, or
 * only its keys: they then return the rows that have a match, and it does the join itself.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/hashjoin.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/selfuncs.h"

#include "fragment.h"
#include "prune.h"
#include "ship.h"

/* An array holds a length with each element. */
#define ELEMENT_OVERHEAD 4

/* About what PostgreSQL charges a hash join for a narrow row that goes to a batch file. */
#define ROW_SPILL_COST 0.015

/* A column may be unique if the estimate of its distinct values is this share of the rows. */
#define UNIQUE_SHARE 0.8

static set_join_pathlist_hook_type next_hook = NULL;

/* The fdw_private of a stand-in. */
static uint32 stand_in_mark;

RelOptInfo *
sw_join_stand_in(const RelOptInfo *rel)
{
	RelOptInfo *copy = makeNode(RelOptInfo);

	*copy = *rel;
	copy->pathlist = copy->partial_pathlist = copy->ppilist = NIL;
	copy->consider_parallel = false;
	copy->fdw_private = &stand_in_mark;
	return copy;
}

static bool
can_feed(const Node *column)
{
	if (!IsA(column, Var) || ((const Var *) column)->varattno <= 0)
		return false;

	return sw_ship_fits_array(column);
}

/* The join's equalities with a plain column of the source, which *keys receives. */
static List *
matching_conditions(const SwJoinCase *join, const RelOptInfo *source, const RelOptInfo *thinned,
					List **keys)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, join->restrictions)
	{
		RestrictInfo *condition = lfirst(cell);

		if (!OidIsValid(condition->hashjoinoperator) ||
			(IS_OUTER_JOIN(join->type) && RINFO_IS_PUSHED_DOWN(condition, join->rel->relids)))
			continue;

		bool left = bms_is_subset(condition->left_relids, source->relids);
		Node *key = sw_prune_strip_relabelling(left ? get_leftop(condition->clause)
													: get_rightop(condition->clause));

		if (can_feed(key) && bms_is_member(((Var *) key)->varno, source->relids) &&
			bms_is_subset(left ? condition->right_relids : condition->left_relids, thinned->relids))
		{
			conditions = lappend(conditions, condition);
			*keys = lappend(*keys, key);
		}
	}
	return conditions;
}

static Var *
find_unique_key(PlannerInfo *root, List *keys, double rows)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (sw_select_equal_means_identical(lfirst(cell)) &&
			estimate_num_groups(root, list_make1(lfirst(cell)), rows, NULL, NULL) >=
				rows * UNIQUE_SHARE)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * Each worker hashes the whole feed, which takes several times the room of its arrays. If that does
 * not fit in memory, it writes out and reads back the fed rows twice, to find the distinct ones and
 * to join them, and its own rows once.
 */
static Cost
cost_of_feeding(double rows, int width, const SwFragment *partner)
{
	double row_size = HJTUPLE_OVERHEAD + MAXALIGN(SizeofMinimalTupleHeader) + MAXALIGN(width);
	double copies = rows * list_length(partner->spread.table->node_ids);
	double spilled =
		rows * row_size > (double) get_hash_memory_limit() ? 2 * copies + partner->rows : 0;

	return copies * SW_ROW_TRANSFER_COST / 2 + spilled * ROW_SPILL_COST;
}

/* The given columns of a relation as a feed, or NULL if they cannot be one or are too large. */
static SwFragment *
make_feed(const SwJoinCase *join, RelOptInfo *rel, List *columns, const SwFragment *partner)
{
	PlannerInfo *root = join->root;
	List *keys = NIL;
	Path *source = rel->cheapest_total_path;
	PathTarget *target = create_empty_pathtarget();
	ListCell *cell;

	if (columns == NIL || source->param_info != NULL || source->rows > partner->sent_rows)
		return NULL;
	foreach(cell, columns)
	{
		if (!can_feed(lfirst(cell)))
			return NULL;
		add_new_column_to_pathtarget(target, lfirst(cell));
	}
	set_pathtarget_cost_width(root, target);
	if (source->rows * (target->width + ELEMENT_OVERHEAD * list_length(columns)) >
		(double) get_hash_memory_limit())
		return NULL;

	SwFragment *feed = palloc0(sizeof(SwFragment));

	feed->kind = SW_FRAGMENT_FEED;
	feed->rel = rel;
	feed->feed = (Path *) create_projection_path(root, rel, source, target);
	(void) matching_conditions(join, rel, partner->rel, &keys);
	feed->feed_key = find_unique_key(root, keys, source->rows);
	feed->feeds = list_make1(feed);
	feed->rows = source->rows;
	feed->feed_cost = source->total_cost + cost_of_feeding(source->rows, target->width, partner);
	return feed;
}

static const char *
add_remote_join(const SwJoinCase *join, SwFragment *outer, SwFragment *inner)
{
	RelOptInfo *rel = join->rel;
	const char *refusal;
	SwFragment *joined =
		sw_join_make(join->root, rel, join->type, outer, inner, join->restrictions, &refusal);

	if (joined == NULL)
		return refusal;

	SwSelect *select = sw_select_make(joined);

	refusal = sw_select_add_outputs(select, (Node *) rel->reltarget->exprs);
	if (refusal == NULL && sw_offer_add_fragment(rel, joined) && joined->spread.table != NULL)
	{
		Path *path = sw_select_path(rel, select, rel->reltarget, NIL);

		path->rows = rel->rows;
		add_path(rel, path);
	}
	return refusal;
}

static void
add_remote_joins(const SwJoinCase *join, List *outers, List *inners)
{
	ListCell *outer;
	ListCell *inner;

	foreach(outer, outers)
	{
		SwFragment *side = lfirst(outer);

		foreach(inner, inners)
		{
			const char *refusal = add_remote_join(join, side, lfirst(inner));

			if (refusal == NULL)
				continue;
			sw_fragment_remark(side, "join", refusal);
			sw_fragment_remark(lfirst(inner), "join", refusal);
		}

		/* An inner join is also tried with its sides swapped. */
		SwFragment *feed = side->spread.table != NULL && join->restrictions != NIL
							   ? make_feed(join, join->inner, join->inner->reltarget->exprs, side)
							   : NULL;

		if (feed != NULL)
			(void) add_remote_join(join, side, feed);
	}
}

/* Does it give the same rows when it is planned and run a second time? */
static bool
is_repeatable(PlannerInfo *root, const RelOptInfo *rel)
{
	for (int index = -1; (index = bms_next_member(rel->relids, index)) >= 0;)
	{
		const RangeTblEntry *range = planner_rt_fetch(index, root);
		const RelOptInfo *base = root->simple_rel_array[index];

		if (base == NULL)
			continue;
		if (range->rtekind == RTE_SUBQUERY || range->tablesample != NULL ||
			range->rtekind == RTE_TABLEFUNC || range->self_reference ||
			(base->fdwroutine != NULL && base->fdwroutine != sw_collapse_routine()) ||
			contain_volatile_functions((Node *) range->functions) ||
			contain_volatile_functions((Node *) range->values_lists) ||
			contain_volatile_functions((Node *) base->baserestrictinfo) ||
			contain_volatile_functions((Node *) base->joininfo))
			return false;
	}
	return true;
}

/* A stand-in for one side, with only the rows that match a key of the other; or NULL. */
static RelOptInfo *
thin_out(const SwJoinCase *join, SwFragment *fragment, RelOptInfo *source)
{
	List *keys = NIL;
	List *conditions = matching_conditions(join, source, fragment->rel, &keys);
	SwFragment *feed = make_feed(join, source, keys, fragment);

	if (feed == NULL || join->rel->rows * 2 > fragment->sent_rows ||
		!is_repeatable(join->root, source))
		return NULL;

	RelOptInfo *thinned = sw_join_stand_in(fragment->rel);
	const char *refusal;

	thinned->rows = Min(thinned->rows, Max(join->rel->rows, source->rows));

	SwFragment *semi =
		sw_join_make(join->root, thinned, JOIN_SEMI, fragment, feed, conditions, &refusal);

	if (semi == NULL)
		return NULL;

	SwSelect *select = sw_select_make(semi);

	if (IS_JOIN_REL(thinned) &&
		sw_select_add_outputs(select, (Node *) thinned->reltarget->exprs) != NULL)
		return NULL;
	thinned->pathlist = list_make1(sw_select_path(thinned, select, thinned->reltarget, NIL));
	set_cheapest(thinned);
	return thinned;
}

/* In a nested loop, the feed's scans of the outer tables would be taken for outer references. */
static void
add_joins_to_thinned_inner(const SwJoinCase *join, RelOptInfo *thinned)
{
	RelOptInfo *trial = sw_join_stand_in(join->rel);
	ListCell *cell;

	add_paths_to_joinrel(join->root, trial, join->outer, thinned, join->type, join->special,
						 join->restrictions);
	foreach(cell, trial->pathlist)
	{
		Path *path = lfirst(cell);

		path->parent = join->rel;
		if (!IsA(path, NestPath))
			add_path(join->rel, path);
	}
}

static void
add_local_joins(const SwJoinCase *join, List *fragments, bool thins_inner)
{
	ListCell *cell;

	foreach(cell, fragments)
	{
		SwFragment *fragment = lfirst(cell);

		if (fragment->spread.table == NULL || fragment->kind == SW_FRAGMENT_SUBQUERY)
			continue;

		RelOptInfo *thinned = thin_out(join, fragment, thins_inner ? join->outer : join->inner);

		if (thinned != NULL && thins_inner)
			add_joins_to_thinned_inner(join, thinned);
		else if (thinned != NULL)
			add_paths_to_joinrel(join->root, join->rel, thinned, join->inner, join->type,
								 join->special, join->restrictions);
	}
}

static bool
is_planned_on_workers(PlannerInfo *root, RelOptInfo *rel)
{
	List *fragments = sw_offer_fragments(root, rel);

	return fragments != NIL && ((SwFragment *) linitial(fragments))->feeds == NIL;
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	if (next_hook != NULL)
		next_hook(root, rel, outer, inner, type, extra);

	if (outer->fdw_private == &stand_in_mark || inner->fdw_private == &stand_in_mark)
		return;

	/* Each of the other types is also tried as one of these, with its sides swapped. */
	if (!sw_catalog_installed() || is_planned_on_workers(root, rel) ||
		(type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_FULL && type != JOIN_SEMI &&
		 type != JOIN_ANTI))
		return;

	SwJoinCase join = {root, rel, outer, inner, type, extra->sjinfo, extra->restrictlist};
	List *outers = sw_offer_fragments(root, outer);
	List *inners = sw_offer_fragments(root, inner);

	/* Rechecking a changed row runs the joins again, on the coordinator, with that one row. */
	if (root->rowMarks == NIL)
		add_remote_joins(&join, outers, inners);
	if (type == JOIN_FULL || is_planned_on_workers(root, rel))
		return;
	if (root->parse->hasAggs && (type == JOIN_INNER || type == JOIN_LEFT) && inners != NIL &&
		bms_is_subset(root->all_baserels, rel->relids))
		sw_offer_add_last_join(&join);
	add_local_joins(&join, inners, true);
	if (type == JOIN_INNER || type == JOIN_SEMI)
		add_local_joins(&join, outers, false);
}

void
sw_join_init(void)
{
	next_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
}
