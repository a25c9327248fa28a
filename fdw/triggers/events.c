/*
 * Turns a write's rows into events in core's queue.
 *
 * Statement triggers and their transition tables are core's alone. For a row trigger we judge WHEN,
 * put the row in the spool and queue an event of the trigger's relay.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/rel.h"

#include "compat.h"
#include "spool.h"

/* An AFTER ROW trigger, for one command. */
typedef struct Listener
{
	const Trigger *trigger;
	const SwSetTrigger *set;
	bool each_row; /* has an event */
	bool fires_last;
	Trigger *relay;
	ExprState *condition;
	SwEventRows *rows; /* NULL until there is one */
	Bitmapset *name;
} Listener;

typedef struct Command
{
	CmdType type;
	TransitionCaptureState *transitions;
	List *listeners;
} Command;

struct SwEvents
{
	EState *estate;
	ResultRelInfo *target;
	List *commands;
	ResultRelInfo *without_triggers; /* for filling transition tables */
	SwRelayQueue *queue;
	List *leaves; /* the SwEvents of those that a write to a root has met */
};

static ExprState *
prepare_condition(const SwEvents *events, const Trigger *trigger)
{
	if (trigger->tgqual == NULL)
		return NULL;

	Node *condition = stringToNode(trigger->tgqual);

	condition =
		sw_compat_expand_virtual(condition, events->target->ri_RelationDesc, PRS2_OLD_VARNO);
	condition =
		sw_compat_expand_virtual(condition, events->target->ri_RelationDesc, PRS2_NEW_VARNO);
	ChangeVarNodes(condition, PRS2_OLD_VARNO, INNER_VAR, 0);
	ChangeVarNodes(condition, PRS2_NEW_VARNO, OUTER_VAR, 0);
	return ExecPrepareQual(make_ands_implicit((Expr *) condition), events->estate);
}

static List *
find_listeners(const SwEvents *events, CmdType command, const Bitmapset *assigned)
{
	Relation relation = events->target->ri_RelationDesc;
	const TriggerDesc *triggers = events->target->ri_TrigDesc;
	Bitmapset *changed = assigned != NULL ? sw_trigger_changed_by(relation, assigned) : NULL;
	bool follows_row_trigger = false;
	List *listeners = NIL;

	for (int i = 0; i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (!TRIGGER_FOR_ROW(trigger->tgtype) || !TRIGGER_FOR_AFTER(trigger->tgtype) ||
			!sw_trigger_applies(relation, trigger, command, assigned))
			continue;

		Listener *listener = palloc(sizeof(Listener));

		*listener = (Listener){.trigger = trigger, .set = sw_trigger_set_methods(trigger)};
		if (listener->set == NULL && RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE)
			elog(ERROR, "nothing enforces the foreign key of trigger \"%s\"", trigger->tgname);
		listener->each_row = listener->set == NULL ||
							 (listener->set->takes_turns != NULL &&
							  listener->set->takes_turns(relation, trigger, command, changed));
		listener->fires_last = !listener->each_row && follows_row_trigger;
		listener->condition = prepare_condition(events, trigger);
		follows_row_trigger |= listener->set == NULL;
		listeners = lappend(listeners, listener);
	}
	return listeners;
}

/* NULL if the write can fire no trigger. */
static SwEvents *
make_events(EState *estate, ResultRelInfo *target, const List *commands, const Bitmapset *assigned)
{
	bool fires = false;
	ListCell *cell;

	foreach(cell, commands)
		fires |= sw_trigger_any_own_applies(target->ri_RelationDesc, lfirst_int(cell), assigned);
	if (!fires || target->ri_TrigDesc == NULL)
		return NULL;

	SwEvents *events = palloc(sizeof(SwEvents));

	*events = (SwEvents){.estate = estate, .target = target};
	foreach(cell, commands)
	{
		Command *command = palloc0(sizeof(Command));

		command->type = lfirst_int(cell);
		command->listeners = find_listeners(events, command->type, assigned);
		events->commands = lappend(events->commands, command);
	}
	return events;
}

static void
fire_before_statement(const SwEvents *events, CmdType command)
{
	if (command == CMD_INSERT)
		ExecBSInsertTriggers(events->estate, events->target);
	else if (command == CMD_UPDATE)
		ExecBSUpdateTriggers(events->estate, events->target);
	else
		ExecBSDeleteTriggers(events->estate, events->target);
}

void
sw_events_announce(Relation relation)
{
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &relation->trigdesc->triggers[i];

		if (!trigger->tgisinternal)
			InvokeFunctionExecuteHook(trigger->tgfoid);
	}
}

SwEvents *
sw_events_begin(EState *estate, ResultRelInfo *target, const List *commands,
				const Bitmapset *assigned)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	SwEvents *events = make_events(estate, target, commands, assigned);
	ListCell *cell;

	if (events != NULL)
	{
		events->without_triggers = makeNode(ResultRelInfo);
		events->without_triggers->ri_RelationDesc = target->ri_RelationDesc;
		foreach(cell, events->commands)
		{
			Command *command = lfirst(cell);

			command->transitions = MakeTransitionCaptureState(
				target->ri_TrigDesc, RelationGetRelid(target->ri_RelationDesc), command->type);
		}
		foreach(cell, commands)
			fire_before_statement(events, lfirst_int(cell));
	}
	MemoryContextSwitchTo(caller);
	return events;
}

SwEvents *
sw_events_begin_leaf(SwEvents **root, EState *estate, ResultRelInfo *target, const List *commands,
					 const Bitmapset *assigned)
{
	SwEvents *events = make_events(estate, target, commands, assigned);

	if (events == NULL)
		return NULL;
	if (*root == NULL)
		*root = palloc0(sizeof(SwEvents));
	(*root)->leaves = lappend((*root)->leaves, events);
	return events;
}

bool
sw_events_need_rows(const SwEvents *events)
{
	ListCell *cell;

	foreach(cell, events != NULL ? events->commands : NIL)
	{
		const Command *command = lfirst(cell);

		if (command->listeners != NIL || command->transitions != NULL)
			return true;
	}
	foreach(cell, events != NULL ? events->leaves : NIL)
	{
		if (sw_events_need_rows(lfirst(cell)))
			return true;
	}
	return false;
}

/* A deferred event can outlast the table from which a value was read. */
static HeapTuple
flat_tuple(const SwEvents *events, TupleTableSlot *row)
{
	if (row == NULL)
		return NULL;

	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(events->estate));
	HeapTuple tuple = ExecCopySlotHeapTuple(row);

	if (HeapTupleHasExternal(tuple))
		tuple = toast_flatten_tuple(tuple, row->tts_tupleDescriptor);
	MemoryContextSwitchTo(caller);
	return tuple;
}

static void
add_transition(const SwEvents *events, const Command *command, TupleTableSlot *old_row,
			   TupleTableSlot *new_row)
{
	if (command->type == CMD_INSERT)
		ExecARInsertTriggers(events->estate, events->without_triggers, new_row, NIL,
							 command->transitions);
	else if (command->type == CMD_UPDATE)
		ExecARUpdateTriggers(events->estate, events->without_triggers, NULL, NULL, NULL,
							 flat_tuple(events, old_row), new_row, NIL, command->transitions,
							 false);
	else
		ExecARDeleteTriggers(events->estate, events->without_triggers, NULL,
							 flat_tuple(events, old_row), command->transitions, false);
}

static bool
concerns(const SwEvents *events, const Listener *listener, TupleTableSlot *old_row,
		 TupleTableSlot *new_row)
{
	ExprContext *context = GetPerTupleExprContext(events->estate);
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	context->ecxt_innertuple = old_row;
	context->ecxt_outertuple = new_row;

	bool concerned = ExecQual(listener->condition, context) &&
					 (listener->set == NULL || listener->set->needs_row == NULL ||
					  listener->set->needs_row(events->target->ri_RelationDesc, listener->trigger,
											   old_row, new_row));

	MemoryContextSwitchTo(caller);
	return concerned;
}

static void
start_listening(SwEvents *events, Listener *listener, CmdType command)
{
	MemoryContext caller = MemoryContextSwitchTo(events->estate->es_query_cxt);

	if (events->queue == NULL)
		events->queue = sw_relay_queue_begin(events->target->ri_RelationDesc);
	listener->relay = sw_relay_find(events->target, listener->trigger);
	listener->rows = sw_spool_create(
		listener->trigger, command, listener->each_row,
		command == CMD_UPDATE ? ExecGetAllUpdatedCols(events->target, events->estate) : NULL);
	listener->name = sw_spool_name(listener->rows);
	MemoryContextSwitchTo(caller);
}

static const Command *
find_command(const SwEvents *events, CmdType type)
{
	ListCell *cell;

	foreach(cell, events->commands)
	{
		if (((const Command *) lfirst(cell))->type == type)
			return lfirst(cell);
	}
	elog(ERROR, "a write did not announce command %d", type);
}

static void
tell_listeners(SwEvents *events, CmdType type, const List *listeners, TupleTableSlot *old_row,
			   TupleTableSlot *new_row)
{
	HeapTuple old_tuple = NULL;
	HeapTuple new_tuple = NULL;
	ListCell *cell;

	foreach(cell, listeners)
	{
		Listener *listener = lfirst(cell);
		bool fires = concerns(events, listener, old_row, new_row);

		if (!fires && listener->trigger->tgoldtable == NULL &&
			listener->trigger->tgnewtable == NULL)
			continue;
		if (old_tuple == NULL && new_tuple == NULL)
		{
			old_tuple = flat_tuple(events, old_row);
			new_tuple = flat_tuple(events, new_row);
		}
		if (listener->rows == NULL)
			start_listening(events, listener, type);
		sw_spool_add(listener->rows, old_tuple, new_tuple, fires);
		if (listener->each_row ? fires : listener->rows->count == 1 && !listener->fires_last)
			sw_relay_queue_add(events->queue, listener->relay, listener->name);
	}
}

void
sw_events_add(SwEvents *events, CmdType type, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	/* Those of a root without triggers only gather its leaves'. */
	if (events->commands == NIL)
		return;

	const Command *command = find_command(events, type);

	if (command->transitions != NULL)
		add_transition(events, command, old_row, new_row);
	tell_listeners(events, type, command->listeners, old_row, new_row);
}

/* Those that act on the rows which reference a root's row, or all the others. */
static List *
listeners_for(const SwEvents *events, CmdType type, bool references_to_root)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(events->estate));
	List *chosen = NIL;
	ListCell *cell;

	foreach(cell, find_command(events, type)->listeners)
	{
		const Trigger *trigger = ((const Listener *) lfirst(cell))->trigger;

		if ((trigger->tgisclone && RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK) ==
			references_to_root)
			chosen = lappend(chosen, lfirst(cell));
	}
	MemoryContextSwitchTo(caller);
	return chosen;
}

void
sw_events_add_move(SwEvents *from, TupleTableSlot *old_row, TupleTableSlot *new_row, SwEvents *to,
				   TupleTableSlot *arrived)
{
	if (from != NULL)
		tell_listeners(from, CMD_DELETE, listeners_for(from, CMD_DELETE, false), old_row, NULL);
	if (to != NULL)
		sw_events_add(to, CMD_INSERT, NULL, arrived);
	if (from != NULL)
		tell_listeners(from, CMD_UPDATE, listeners_for(from, CMD_UPDATE, true), old_row, new_row);
}

void
sw_events_add_merged_move(SwEvents *root, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	ListCell *cell;

	foreach(cell, root->commands)
	{
		const Command *command = lfirst(cell);

		if (command->type != CMD_UPDATE && command->transitions != NULL)
			add_transition(root, command, old_row, new_row);
	}
}

static void
end_listening(SwEvents *events, const Command *command)
{
	ListCell *cell;

	foreach(cell, command->listeners)
	{
		const Listener *listener = lfirst(cell);

		if (listener->rows == NULL)
			continue;
		if (listener->fires_last)
			sw_relay_queue_add(events->queue, listener->relay, listener->name);
		sw_spool_close(listener->rows);
	}
}

static void
queue_after_statement(const SwEvents *events, const Command *command)
{
	if (command->type == CMD_INSERT)
		ExecASInsertTriggers(events->estate, events->target, command->transitions);
	else if (command->type == CMD_UPDATE)
		ExecASUpdateTriggers(events->estate, events->target, command->transitions);
	else
		ExecASDeleteTriggers(events->estate, events->target, command->transitions);
}

static void
end_row_events(SwEvents *events)
{
	ListCell *cell;

	foreach(cell, events->commands)
		end_listening(events, lfirst(cell));
	if (events->queue != NULL)
		sw_relay_queue_end(events->queue);
}

void
sw_events_end(SwEvents *events)
{
	ListCell *cell;

	if (events == NULL)
		return;
	foreach(cell, events->leaves)
		end_row_events(lfirst(cell));
	end_row_events(events);
	for (int i = list_length(events->commands) - 1; i >= 0; i--)
		queue_after_statement(events, list_nth(events->commands, i));
}
