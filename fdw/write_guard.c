/*
 * Lets an INSERT of listed values carry the checks of its foreign keys to the workers.
 */
#include "postgres.h"

#include "commands/trigger.h"

#include "foreign_key.h"
#include "write_state.h"

/* Nothing else in the statement can add a parent, and its rows are few. */
static bool
may_carry_checks(const SwWrite *write)
{
	const Plan *source = outerPlan(write->node.ss.ps.plan);
	bool is_listed = (IsA(source, Result) && source->lefttree == NULL) || IsA(source, ValuesScan);

	return is_listed && !write->table->is_root && write->methods == &sw_insert_methods &&
		   !write->plan.runs_queries && write->plan.core->onConflictAction != ONCONFLICT_UPDATE &&
		   !write->node.ss.ps.state->es_plannedstmt->hasModifyingCTE;
}

static bool
has_users_trigger(const SwWrite *write, const TriggerDesc *triggers)
{
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		if (!triggers->triggers[i].tgisinternal &&
			sw_trigger_applies(write->relation, &triggers->triggers[i], CMD_INSERT, NULL))
			return true;
	}
	return false;
}

bool
sw_guards_take_over(SwWrite *write)
{
	TriggerDesc *triggers = write->target->ri_TrigDesc; /* the statement's own copy */
	bool all = true;

	if (triggers == NULL || !may_carry_checks(write) || has_users_trigger(write, triggers))
		return false;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (!sw_trigger_applies(write->relation, trigger, CMD_INSERT, NULL))
			continue;

		SwKeyGuard *guard = sw_foreign_key_guard(trigger);

		all = all && guard != NULL;
		if (guard == NULL)
			continue;
		write->guards = lappend(write->guards, guard);
		trigger->tgenabled = TRIGGER_DISABLED;
	}
	return all;
}

void
sw_guards_append(const SwWrite *write, const SwParcel *parcel, bool returns, StringInfo sql)
{
	ListCell *cell;

	foreach(cell, write->guards)
	{
		appendStringInfoString(sql,
							   returns || foreach_current_index(cell) > 0 ? ", " : " RETURNING ");
		sw_foreign_key_append_guard(sql, lfirst(cell), parcel->node_id, parcel->shard);
	}
}

void
sw_guards_watch(const SwWrite *write, const SwParcel *parcel)
{
	if (write->guards != NIL)
		sw_request_filter_errors(parcel->request, sw_foreign_key_translate_error, NULL);
}
