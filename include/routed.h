/*
 * A write to a root, as far as it concerns the leaves.
 *
 * The write keeps its rows in the root's form, and workers know their columns by name. What each
 * leaf has for itself is its shards, row triggers, generated columns and constraints.
 */
#ifndef SW_ROUTED_H
#define SW_ROUTED_H

#include "catalog.h"
#include "events.h"

typedef struct SwRouted SwRouted;

/*
 * "events" are the root's, from sw_events_begin. They take in those of each leaf that is met, and
 * are made then if need be. "assigned" has the root's attribute numbers.
 */
extern SwRouted *sw_routed_begin(EState *estate, ResultRelInfo *root, const List *commands,
								 const Bitmapset *assigned, SwEvents **events);

/* The root, with the shards of the leaves that have been met after its own. */
extern const SwTable *sw_routed_table(const SwRouted *routed);
extern int sw_routed_shard_of(SwRouted *routed, TupleTableSlot *row, Datum key, bool isnull);
extern Oid sw_routed_leaf_of(SwRouted *routed, TupleTableSlot *row);

/*
 * Runs BEFORE ROW triggers, generation and checks, and leaves the outcome in the new row, which is
 * virtual. False if a trigger drops the row. An insert has no old row, a delete no new one.
 */
extern bool sw_routed_check(SwRouted *routed, TupleTableSlot *old_row, TupleTableSlot *new_row,
							bool may_move);

/* Adds a written row to the events of its leaves. */
extern void sw_routed_add_events(SwRouted *routed, TupleTableSlot *old_row,
								 TupleTableSlot *new_row);

#endif
