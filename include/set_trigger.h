/*
 * Which triggers a write to a distributed table fires, and triggers of ours that take a statement's
 * rows as one set.
 *
 * A set trigger is an AFTER .. FOR EACH ROW row of pg_trigger on the table, whose function is never
 * called there. It is enabled, deferred and dropped like any other. It fires once for each kind of
 * change that a statement made, in the place of its first row. If a row trigger sorts before it by
 * name, it fires after them all. One that takes turns fires for each row instead, in its place.
 */
#ifndef SW_SET_TRIGGER_H
#define SW_SET_TRIGGER_H

#include "executor/tuptable.h"
#include "nodes/parsenodes.h"
#include "utils/relcache.h"
#include "utils/reltrigger.h"

typedef struct SwEventRows SwEventRows; /* see events.h */

typedef struct SwSetTrigger
{
	bool (*claims)(const Trigger *trigger);

	/*
	 * May such a write concern the trigger? If none does, the write can bypass the coordinator.
	 * Plans keep the answer until the table's relcache entry is invalidated. "changed" has the
	 * plain attribute numbers of all that an UPDATE can change, by BEFORE triggers and generation
	 * too.
	 */
	bool (*needs_rows)(Relation relation, const Trigger *trigger, CmdType command,
					   const Bitmapset *changed);

	/* Optional: does this row concern it? An insert has no old row, a delete no new one. */
	bool (*needs_row)(Relation relation, const Trigger *trigger, TupleTableSlot *old_row,
					  TupleTableSlot *new_row);

	/*
	 * Optional, together. The second may read the rows before the first turn, and has that turn
	 * take them all. "changed" is NULL if the write updates nothing.
	 */
	bool (*takes_turns)(Relation relation, const Trigger *trigger, CmdType command,
						const Bitmapset *changed);
	bool (*needs_all_at_once)(Relation relation, const Trigger *trigger, CmdType command,
							  SwEventRows *rows);

	/* Optional: can the worker that runs the write do the trigger's work too, as things are now? */
	bool (*rides)(const Trigger *trigger, CmdType command, const Bitmapset *changed, bool one_row);

	/* Optional: the only columns of the rows that it reads, besides the distribution column. */
	Bitmapset *(*columns_read)(const Trigger *trigger);

	/* There is at least one row, and all are on the workers. One that moved counts as updated. */
	void (*fire)(Relation relation, const Trigger *trigger, CmdType command, SwEventRows *rows);
} SwSetTrigger;

/* At start-up. */
extern void sw_trigger_register(const SwSetTrigger *methods);

/* NULL for an ordinary trigger. */
extern const SwSetTrigger *sw_trigger_set_methods(const Trigger *trigger);

/*
 * Can such a write fire the trigger, whatever its WHEN says? "assigned" has the plain attribute
 * numbers that an UPDATE sets.
 */
extern bool sw_trigger_applies(Relation relation, const Trigger *trigger, CmdType command,
							   const Bitmapset *assigned);
extern bool sw_trigger_any_own_applies(Relation relation, CmdType command,
									   const Bitmapset *assigned);

/* Does every trigger that applies ride with the write? Not for a root. */
extern bool sw_trigger_all_ride(Relation relation, CmdType command, const Bitmapset *assigned,
								bool one_row);

/* Those of all triggers that apply, or NULL if one needs whole rows. Not for a root. */
extern Bitmapset *sw_trigger_columns_read(Relation relation, CmdType command,
										  const Bitmapset *assigned);

/* For a root these count the row triggers of all its leaves too. */
extern bool sw_trigger_any_applies(Relation relation, CmdType command, const Bitmapset *assigned);
extern bool sw_trigger_any_applies_before_row(Relation relation, CmdType command,
											  const Bitmapset *assigned);

/* The trigger that this one relays (see events.h), or InvalidOid. */
#define SW_RELAY_NAME "shardwright_relay"
extern Oid sw_trigger_relayed_by(const Trigger *trigger);

/* Any look at the catalogs may free relation->trigdesc, so a loop must take each trigger so. */
extern const Trigger *sw_trigger_copy(Relation relation, int position);

/* What needs_rows gets as "changed". */
extern Bitmapset *sw_trigger_changed_by(Relation relation, const Bitmapset *assigned);

/* The columns that a statement's updates set. The second converts from core's offset numbers. */
extern Bitmapset *sw_trigger_assigned_by(const Query *query);
extern Bitmapset *sw_trigger_plain_columns(const Bitmapset *offset);

#endif
