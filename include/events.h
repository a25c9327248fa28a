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

/*
 * For a row that goes to another leaf: a delete, an insert, and then an update to the keys that
 * reference it. "arrived" is the new row in the form of its new leaf. Either's events may be NULL.
 */
extern void sw_events_add_move(SwEvents *from, TupleTableSlot *old_row, TupleTableSlot *new_row,
							   SwEvents *to, TupleTableSlot *arrived);

/* In place of sw_events_add: to the transition tables of a MERGE, such a row is not updated. */
extern void sw_events_add_merged_move(SwEvents *root, TupleTableSlot *old_row,
									  TupleTableSlot *new_row);
extern void sw_events_end(SwEvents *events);

/* relay_install.c: both advance the command counter. Installing keeps relays that are current. */
extern void sw_relay_install(Oid relid);
extern void sw_relay_remove(Oid relid);

/* Call before dropping a trigger: waiting events would be lost with it, or go to another. */
extern void sw_relay_require_no_events(Oid relid);

/* spool.c, for a set trigger. Rows come in their order, and last until the next call. */
extern void sw_events_init(void);
extern bool sw_events_next(SwEventRows *rows, TupleTableSlot **old_row, TupleTableSlot **new_row);

/* The deferrable constraints whose events have yet to fire. */
extern List *sw_events_pending_constraints(void);

#endif
