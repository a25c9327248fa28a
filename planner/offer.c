/*
 * Keeps, with each of the planner's relations, what it can be on the workers.
 *
 * A join can be done around the rows of either side, and the choice decides what can be pushed down
 * next. So a relation keeps the cheapest fragment for each way in which its rows can be spread.
 */
#include "postgres.h"

#include "optimizer/pathnode.h"
#include "utils/memutils.h"

#include "fragment.h"

#define OFFER_MAGIC 0x53577266
#define MAX_FRAGMENTS 4

/* Other wrappers and extensions use fdw_private too. */
typedef struct Offer
{
	uint32 magic;
	List *fragments;
	List *last_joins;
	SwSelect *select; /* of a relation above the joins */
} Offer;

static Offer *
offer_of(const RelOptInfo *rel)
{
	Offer *offer = rel->fdw_private;

	if (offer == NULL || (rel->fdwroutine != NULL && rel->fdwroutine != sw_collapse_routine()))
		return NULL;
	return offer->magic == OFFER_MAGIC ? offer : NULL;
}

/* NULL if the place is taken. */
static Offer *
open_offer(RelOptInfo *rel)
{
	if (rel->fdw_private == NULL &&
		(rel->fdwroutine == NULL || rel->fdwroutine == sw_collapse_routine()))
	{
		Offer *offer = palloc0(sizeof(Offer));

		offer->magic = OFFER_MAGIC;
		rel->fdw_private = offer;
	}
	return offer_of(rel);
}

static bool
is_spread_alike(const SwSpread *left, const SwSpread *right)
{
	if (left->table == NULL || right->table == NULL)
		return left->table == right->table;
	if (left->table->colocation_id != right->table->colocation_id)
		return false;
	if (left->keys == NIL || right->keys == NIL)
		return left->keys == right->keys;
	return sw_spread_has_key(left->keys, linitial(right->keys));
}

/* One that needs no feed is always kept, and always first. */
bool
sw_offer_add_fragment(RelOptInfo *rel, SwFragment *fragment)
{
	Offer *offer = open_offer(rel);
	ListCell *cell;

	if (offer == NULL)
		return false;
	if (fragment->feeds == NIL)
	{
		offer->fragments = list_make1(fragment);
		return true;
	}
	foreach(cell, offer->fragments)
	{
		const SwFragment *rival = lfirst(cell);

		if (rival->feeds == NIL)
			return false;
		if (!is_spread_alike(&rival->spread, &fragment->spread))
			continue;
		if (rival->cost + rival->feed_cost <= fragment->cost + fragment->feed_cost)
			return false;
		lfirst(cell) = fragment;
		return true;
	}
	if (list_length(offer->fragments) < MAX_FRAGMENTS)
		offer->fragments = lappend(offer->fragments, fragment);
	return true;
}

List *
sw_offer_fragments(PlannerInfo *root, RelOptInfo *rel)
{
	if (IS_DUMMY_REL(rel))
		return NIL;
	if (rel->fdw_private == NULL && rel->reloptkind == RELOPT_BASEREL)
	{
		/* The genetic optimizer works in memory that a base relation outlives. */
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(rel));
		SwFragment *fragment = sw_fragment_make(root, rel);

		if (fragment != NULL)
			(void) sw_offer_add_fragment(rel, fragment);
		MemoryContextSwitchTo(caller);
	}

	const Offer *offer = offer_of(rel);

	return offer != NULL ? offer->fragments : NIL;
}

void
sw_offer_add_last_join(const SwJoinCase *join)
{
	Offer *offer = open_offer(join->rel);

	if (offer == NULL)
		return;

	SwJoinCase *copy = palloc(sizeof(SwJoinCase));

	*copy = *join;
	copy->special = copyObject(join->special);
	offer->last_joins = lappend(offer->last_joins, copy);
}

List *
sw_offer_last_joins(const RelOptInfo *rel)
{
	const Offer *offer = offer_of(rel);

	return offer != NULL ? offer->last_joins : NIL;
}

const SwSelect *
sw_offer_select(const RelOptInfo *rel)
{
	const Offer *offer = offer_of(rel);

	return offer != NULL ? offer->select : NULL;
}

void
sw_offer_add_select(RelOptInfo *rel, SwSelect *select)
{
	Offer *offer = open_offer(rel);

	if (offer != NULL &&
		(offer->select == NULL || select->cost + select->from->feed_cost <
									  offer->select->cost + offer->select->from->feed_cost))
		offer->select = select;
}

List *
sw_offer_selects(PlannerInfo *root, RelOptInfo *rel)
{
	const SwSelect *finished = sw_offer_select(rel);
	List *selects = NIL;
	ListCell *cell;

	if (finished != NULL)
	{
		SwSelect *copy = palloc(sizeof(SwSelect));

		*copy = *finished;
		copy->outputs = NIL;
		return list_make1(copy);
	}
	if (!bms_is_empty(rel->lateral_relids))
		return NIL;

	List *fragments = sw_offer_fragments(root, rel);

	foreach(cell, fragments)
	{
		if (((SwFragment *) lfirst(cell))->spread.table != NULL)
			selects = lappend(selects, sw_select_make(lfirst(cell)));
	}
	return selects;
}
