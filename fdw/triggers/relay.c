/*
 * Relays: making them, and passing their events on with the rows.
 *
 * A relay exists only while its table has partitions, so DDL, which runs without those, never meets
 * one. It is internal, so pg_dump leaves it out.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/rel.h"

#include "catalog.h"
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

static TriggerDesc *
copy_triggers(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	TriggerDesc *triggers = CopyTriggerDesc(relation->trigdesc);

	table_close(relation, NoLock);
	return triggers;
}

/* Sharing the constraint is what makes SET CONSTRAINTS reach the relay. */
static void
create_relay(Oid relid, const Trigger *trigger)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	Oid constraint = trigger->tgdeferrable ? trigger->tgconstraint : InvalidOid;
	ObjectAddress relayed = {TriggerRelationId, trigger->tgoid, 0};

	statement->trigname = SW_RELAY_NAME;
	statement->args = list_make1(makeString(psprintf("%u", trigger->tgoid)));
	statement->row = true;
	statement->timing = TRIGGER_TYPE_AFTER;
	statement->events = TRIGGER_TYPE_UPDATE;
	statement->deferrable = trigger->tgdeferrable;
	statement->initdeferred = trigger->tginitdeferred;

	ObjectAddress relay =
		CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, constraint, InvalidOid,
							  sw_catalog_own_function("relay_event"), InvalidOid, NULL, true, false,
							  TRIGGER_FIRES_ALWAYS);

	if (!OidIsValid(constraint))
		recordDependencyOn(&relay, &relayed, DEPENDENCY_INTERNAL);
	CommandCounterIncrement();
}

static void
require_no_events(Oid relid)
{
	Relation relation = table_open(relid, ShareRowExclusiveLock);

	CheckTableNotInUse(relation, "ALTER TABLE");
	table_close(relation, NoLock);
}

static void
drop_relay(const Trigger *relay)
{
	deleteDependencyRecordsFor(TriggerRelationId, relay->tgoid, false);
	RemoveTriggerById(relay->tgoid);
}

static bool
has_partner(const TriggerDesc *triggers, const Trigger *trigger)
{
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		const Trigger *other = &triggers->triggers[i];

		if ((sw_trigger_relayed_by(other) == trigger->tgoid ||
			 sw_trigger_relayed_by(trigger) == other->tgoid) &&
			other->tgdeferrable == trigger->tgdeferrable &&
			other->tginitdeferred == trigger->tginitdeferred)
			return true;
	}
	return false;
}

void
sw_relay_install(Oid relid)
{
	CommandCounterIncrement();

	const TriggerDesc *triggers = copy_triggers(relid);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (!TRIGGER_FOR_ROW(trigger->tgtype) || !TRIGGER_FOR_AFTER(trigger->tgtype) ||
			has_partner(triggers, trigger))
			continue;
		if (!OidIsValid(sw_trigger_relayed_by(trigger)))
			create_relay(relid, trigger);
		else
		{
			require_no_events(relid);
			drop_relay(trigger);
		}
	}
	CommandCounterIncrement();
}

void
sw_relay_remove(Oid relid)
{
	CommandCounterIncrement();

	const TriggerDesc *triggers = copy_triggers(relid);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (OidIsValid(sw_trigger_relayed_by(&triggers->triggers[i])))
			drop_relay(&triggers->triggers[i]);
	}
	CommandCounterIncrement();
}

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
	sw_events_rewind(rows);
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
	const TriggerData *event = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !event->tg_trigger->tgisinternal)
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("only a distributed table's own triggers can call this function")));
	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = make_route(event, fcinfo->flinfo->fn_mcxt);

	Route *route = fcinfo->flinfo->fn_extra;
	SwEventRows *rows = sw_spool_find(event->tg_updatedcols);

	if (route->trigger == NULL)
		PG_RETURN_POINTER(NULL);
	rows->old_row = route->old_row;
	rows->new_row = route->new_row;
	if (route->set != NULL)
		route->set->fire(event->tg_relation, route->trigger, rows->command, rows);
	else
		fire_for_next_row(route, event->tg_relation, rows);
	if (route->set != NULL || rows->position == rows->count)
		finish(rows);
	PG_RETURN_POINTER(NULL);
}
