/*
 * The statement triggers and AFTER ROW triggers of a write to a distributed table.
 *
 * Core's queue decides when an event fires, but it finds rows by ctid in a heap. So each AFTER ROW
 * trigger has a relay: an internal trigger of the same constraint, whose events have no rows. Those
 * wait in a spool, and the relay's function passes them to the trigger that it stands for.
 */
#ifndef SW_EVENTS_H
#define SW_EVENTS_H

#include "nodes/execnodes.h"

#include "set_trigger.h"

/* events.c */
typedef struct SwEvents SwEvents;

/* While the executor starts: a stable trigger function needs views that are taken then. */
extern void sw_events_announce(Relation relation);

/*
 * Fires the BEFORE STATEMENT triggers of each command, in the list's order. Call this and the rest
 * from the statement itself, never from one nested in it. NULL if the write can fire no trigger.
 */
extern SwEvents *sw_events_begin(EState *estate, ResultRelInfo *target, const List *commands,
								 const Bitmapset *assigned);
extern bool sw_events_need_rows(const SwEvents *events);

/* For a row that is written, or certain to be. An insert has no old row, a delete no new one. */
extern void sw_events_add(SwEvents *events, CmdType command, TupleTableSlot *old_row,
						  TupleTableSlot *new_row);

/*
 * The row triggers of a leaf that a write to a root has met. They join the root's events, which are
 * made if need be, and end with them. NULL if none can fire.
 */
extern SwEvents *sw_events_begin_leaf(SwEvents **root, EState *estate, ResultRelInfo *target,
									  const List *commands, const Bitmapset *assigned);

/* For a row that goes to another leaf: a delete, but an update to the keys that reference it. */
extern void sw_events_add_departure(SwEvents *events, TupleTableSlot *old_row,
									TupleTableSlot *new_row);
extern void sw_events_end(SwEvents *events);

/* relay.c: both advance the command counter. Installing keeps the relays that are up to date. */
extern void sw_relay_install(Oid relid);
extern void sw_relay_remove(Oid relid);

/* spool.c, for a set trigger. Rows come in their order, and last until the next call. */
extern void sw_events_init(void);
extern bool sw_events_next(SwEventRows *rows, TupleTableSlot **old_row, TupleTableSlot **new_row);
extern void sw_events_rewind(SwEventRows *rows);
extern int64 sw_events_count(const SwEventRows *rows);

#endif
