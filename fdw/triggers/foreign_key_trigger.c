/*
 * The end of a foreign key that is a distributed table. PostgreSQL's triggers stay there, as set
 * triggers.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/rel.h"

#include "events.h"
#include "foreign_key_beside.h"

static bool
claims(const Trigger *trigger)
{
	return trigger->tgisinternal && RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE;
}

static SwKeyEnd
end_of(const Trigger *trigger)
{
	return RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK ? SW_END_PARENT : SW_END_CHILD;
}

static Bitmapset *
columns_read(const Trigger *trigger)
{
	const SwForeignKey *key = sw_foreign_key_of(trigger->tgconstraint);
	Bitmapset *columns = NULL;

	for (int i = 0; i < key->count; i++)
		columns = bms_add_member(columns, key->columns[end_of(trigger)][i]);
	return columns;
}

static bool
needs_rows(Relation relation, const Trigger *trigger, CmdType command, const Bitmapset *changed)
{
	return command != CMD_UPDATE || bms_overlap(columns_read(trigger), changed);
}

static bool
needs_row(Relation relation, const Trigger *trigger, TupleTableSlot *old_row,
		  TupleTableSlot *new_row)
{
	return sw_foreign_key_concerns(sw_foreign_key_of(trigger->tgconstraint), end_of(trigger),
								   old_row, new_row);
}

/* Does an update of these columns fire any key's trigger for that end? */
static bool
update_reaches(Relation relation, SwKeyEnd end, const Bitmapset *changed)
{
	for (int i = 0; i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = sw_trigger_copy(relation, i);

		if (claims(trigger) && end_of(trigger) == end &&
			needs_rows(relation, trigger, CMD_UPDATE, changed))
			return true;
	}
	return false;
}

/* An action can mend the very row that is to be checked. One that changes partitions always is. */
static bool
takes_turns(Relation relation, const Trigger *trigger, CmdType command, const Bitmapset *changed)
{
	Oid relid = RelationGetRelid(relation);

	if (end_of(trigger) == SW_END_PARENT && sw_foreign_key_order_matters(relid, command))
		return true;
	return changed != NULL && command != CMD_DELETE && sw_foreign_key_updates_itself(relid) &&
		   update_reaches(relation, SW_END_PARENT, changed) &&
		   (relation->rd_rel->relispartition || update_reaches(relation, SW_END_CHILD, changed));
}

static bool
rides(const Trigger *trigger, CmdType command, const Bitmapset *changed, bool one_row)
{
	return !trigger->tgdeferrable && sw_foreign_key_can_ride(trigger, command, changed, one_row);
}

static bool
next_event(void *rows, TupleTableSlot **old_row, TupleTableSlot **new_row)
{
	return sw_events_next(rows, old_row, new_row);
}

/* Rows come in no order that a unique index has accepted, so a child could be passed on twice. */
static bool
needs_all_at_once(Relation relation, const Trigger *trigger, CmdType command, SwEventRows *rows)
{
	SwForeignKey key = *sw_foreign_key_of(trigger->tgconstraint);

	return command == CMD_UPDATE && end_of(trigger) == SW_END_PARENT &&
		   key.on_update == FKCONSTR_ACTION_CASCADE &&
		   sw_foreign_key_may_chain(&key, next_event, rows);
}

static void
fire(Relation relation, const Trigger *trigger, CmdType command, SwEventRows *rows)
{
	sw_foreign_key_enforce(trigger->tgconstraint, end_of(trigger), command, next_event, rows);
}

void
sw_foreign_key_init(void)
{
	static const SwSetTrigger methods = {.claims = claims,
										 .needs_rows = needs_rows,
										 .needs_row = needs_row,
										 .takes_turns = takes_turns,
										 .needs_all_at_once = needs_all_at_once,
										 .rides = rides,
										 .columns_read = columns_read,
										 .fire = fire};

	sw_foreign_key_cache_init();
	sw_foreign_key_query_init();
	sw_foreign_key_twin_init();
	sw_trigger_register(&methods);
}
