/*
 * Passes a relay's events on to the trigger that it stands for, with their rows.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/rel.h"

#include "condition.h"
#include "spool.h"

/* What a relay's function keeps between its calls. */
typedef struct Route
{
	Trigger *trigger;
	const SwSetTrigger *set;
	FmgrInfo function;
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;
} Route;

PG_FUNCTION_INFO_V1(sw_relay_fire);

/* The slot's descriptor is a copy, because nobody would release a pin. */
static TupleTableSlot *
make_slot(Relation relation)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(
		CreateTupleDescCopyConstr(RelationGetDescr(relation)), &TTSOpsHeapTuple);

	slot->tts_tableOid = RelationGetRelid(relation);
	return slot;
}

/* Its trigger is NULL if that has been dropped since the statement began. */
static Route *
make_route(const TriggerData *event, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);
	TriggerDesc *triggers = CopyTriggerDesc(event->tg_relation->trigdesc);
	Route *route = palloc0(sizeof(Route));

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (triggers->triggers[i].tgoid == atooid(event->tg_trigger->tgargs[0]))
			route->trigger = &triggers->triggers[i];
	}
	if (route->trigger != NULL)
	{
		route->set = sw_trigger_set_methods(route->trigger);
		fmgr_info(route->trigger->tgfoid, &route->function);
	}
	route->old_row = make_slot(event->tg_relation);
	route->new_row = make_slot(event->tg_relation);
	MemoryContextSwitchTo(caller);
	return route;
}

static void
fill_transition_tables(const Route *route, SwEventRows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(route->function.fn_mcxt);
	bool fires;

	if (route->trigger->tgoldtable != NULL)
		rows->old_table = tuplestore_begin_heap(false, false, work_mem);
	if (route->trigger->tgnewtable != NULL)
		rows->new_table = tuplestore_begin_heap(false, false, work_mem);
	MemoryContextSwitchTo(caller);
	while (sw_spool_read(rows, &fires))
	{
		if (rows->old_table != NULL)
			tuplestore_puttupleslot(rows->old_table, rows->old_row);
		if (rows->new_table != NULL)
			tuplestore_puttupleslot(rows->new_table, rows->new_row);
	}
	sw_spool_rewind(rows);
}

static void
call_trigger(Route *route, TriggerData *event)
{
	LOCAL_FCINFO(call, 0);
	PgStat_FunctionCallUsage usage;

	InitFunctionCallInfoData(*call, &route->function, 0, InvalidOid, (Node *) event, NULL);
	pgstat_init_function_usage(call, &usage);
	(void) FunctionCallInvoke(call);
	pgstat_end_function_usage(&usage, true);
	if (call->isnull)
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("trigger function %u returned null value", route->function.fn_oid)));
}

static void
fire_for_next_row(Route *route, Relation relation, SwEventRows *rows)
{
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	if (rows->position == 0 &&
		(route->trigger->tgoldtable != NULL || route->trigger->tgnewtable != NULL))
		fill_transition_tables(route, rows);
	rows->end = rows->count;
	if (!sw_events_next(rows, &old_row, &new_row))
		elog(ERROR, "trigger \"%s\" has more events than rows", route->trigger->tgname);

	TriggerData event = {.type = T_TriggerData,
						 .tg_event = TRIGGER_EVENT_ROW | (old_row == NULL	? TRIGGER_EVENT_INSERT
														  : new_row == NULL ? TRIGGER_EVENT_DELETE
																			: TRIGGER_EVENT_UPDATE),
						 .tg_relation = relation,
						 .tg_trigger = route->trigger,
						 .tg_trigslot = old_row != NULL ? old_row : new_row,
						 .tg_newslot = old_row != NULL ? new_row : NULL,
						 .tg_oldtable = rows->old_table,
						 .tg_newtable = rows->new_table,
						 .tg_updatedcols = rows->updated_columns};

	event.tg_trigtuple = ExecFetchSlotHeapTuple(event.tg_trigslot, false, NULL);
	if (event.tg_newslot != NULL)
		event.tg_newtuple = ExecFetchSlotHeapTuple(event.tg_newslot, false, NULL);
	call_trigger(route, &event);
}

static void
fire_set(const Route *route, Relation relation, SwEventRows *rows)
{
	bool all = !rows->each_row || rows->count == 1;

	rows->end = rows->count;
	if (!all && rows->fired == 0)
	{
		all = route->set->needs_all_at_once(relation, route->trigger, rows->command, rows);
		sw_spool_rewind(rows);
	}
	if (rows->position == rows->count)
		return;
	if (!all)
		rows->end = rows->position + 1;
	route->set->fire(relation, route->trigger, rows->command, rows);
}

static void
finish(SwEventRows *rows)
{
	if (rows->old_table != NULL)
		tuplestore_end(rows->old_table);
	if (rows->new_table != NULL)
		tuplestore_end(rows->new_table);
	sw_spool_release(rows);
}

Datum
sw_relay_fire(PG_FUNCTION_ARGS)
{
	const TriggerData *event = sw_condition_read_event(fcinfo);

	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = make_route(event, fcinfo->flinfo->fn_mcxt);

	Route *route = fcinfo->flinfo->fn_extra;
	SwEventRows *rows = sw_spool_find(event->tg_updatedcols);

	if (route->trigger == NULL)
		PG_RETURN_POINTER(NULL);
	rows->old_row = route->old_row;
	rows->new_row = route->new_row;
	if (route->set != NULL)
		fire_set(route, event->tg_relation, rows);
	else
		fire_for_next_row(route, event->tg_relation, rows);
	rows->fired++;
	if (sw_spool_has_fired(rows))
		finish(rows);
	PG_RETURN_POINTER(NULL);
}
