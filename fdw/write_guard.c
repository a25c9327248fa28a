/*
 * Lets an INSERT of listed values carry the checks of its foreign keys to the workers.
 */
#include "postgres.h"

#include "commands/trigger.h"

#include "foreign_key_beside.h"
#include "write.h"
#include "write_state.h"

typedef struct Guard
{
	const SwKeyBeside *beside;
	SwGuarded guarded;
} Guard;

/* Nothing else in the statement can add a parent, and its rows are few. */
static bool
may_carry_checks(const SwWrite *write)
{
	return sw_insert_is_listed(write) && !write->table->is_root &&
		   write->methods == &sw_insert_methods && !write->plan.runs_queries &&
		   !write->node.ss.ps.state->es_plannedstmt->hasModifyingCTE;
}

/* CMD_NOTHING if the write cannot fire it. A key's trigger is for one command. */
static CmdType
command_that_fires(const SwWrite *write, const Trigger *trigger)
{
	ListCell *cell;

	foreach(cell, write->commands)
	{
		if (sw_trigger_applies(write->relation, trigger, lfirst_int(cell), write->assigned))
			return lfirst_int(cell);
	}
	return CMD_NOTHING;
}

static bool
has_users_trigger(const SwWrite *write, const TriggerDesc *triggers)
{
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		if (!triggers->triggers[i].tgisinternal &&
			command_that_fires(write, &triggers->triggers[i]) != CMD_NOTHING)
			return true;
	}
	return false;
}

static void
add_guard(SwWrite *write, Trigger *trigger, CmdType command)
{
	Guard *guard = palloc(sizeof(Guard));

	*guard = (Guard){sw_foreign_key_beside(trigger->tgconstraint),
					 command == CMD_UPDATE			   ? SW_GUARD_UPSERT_UPDATE
					 : sw_insert_worker_updates(write) ? SW_GUARD_UPSERT_INSERT
													   : SW_GUARD_INSERT};
	write->guards = lappend(write->guards, guard);
	trigger->tgenabled = TRIGGER_DISABLED;
	sw_write_before_access(trigger->tgconstrrelid, NULL);
}

/* Takes over the checks that are deferred, or those that are not. True if it takes them all. */
static bool
take_over(SwWrite *write, TriggerDesc *triggers, bool deferred)
{
	bool all = true;

	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];
		CmdType command = command_that_fires(write, trigger);

		if (command == CMD_NOTHING || trigger->tginitdeferred != deferred)
			continue;
		if ((!trigger->tgdeferrable || sw_remote_statement_is_transaction()) &&
			sw_foreign_key_can_ride(trigger, command,
									command == CMD_UPDATE
										? sw_trigger_changed_by(write->relation, write->assigned)
										: NULL,
									sw_insert_has_one_row(write)))
			add_guard(write, trigger, command);
		else
			all = false;
	}
	return all;
}

/* A deferred key must not fail before an immediate one has had its say. */
bool
sw_guards_take_over(SwWrite *write)
{
	TriggerDesc *triggers = write->target->ri_TrigDesc; /* the statement's own copy */

	return triggers != NULL && may_carry_checks(write) && !has_users_trigger(write, triggers) &&
		   take_over(write, triggers, false) && take_over(write, triggers, true);
}

void
sw_guards_append(const SwWrite *write, const SwParcel *parcel, bool returns, StringInfo sql)
{
	ListCell *cell;

	foreach(cell, write->guards)
	{
		const Guard *guard = lfirst(cell);

		appendStringInfoString(sql,
							   returns || foreach_current_index(cell) > 0 ? ", " : " RETURNING ");
		sw_foreign_key_append_guard(sql, guard->beside, guard->guarded, parcel->node_id,
									parcel->shard);
	}
}

void
sw_guards_watch(const SwWrite *write, const SwParcel *parcel)
{
	if (write->guards != NIL)
		sw_foreign_key_watch(parcel->request, SW_END_CHILD);
}
