/*
 * Making and dropping relays.
 *
 * A relay exists only while its table has partitions, so DDL, which runs without those, never meets
 * one. It is internal, so pg_dump leaves it out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog.h"
#include "events.h"
#include "system_rows.h"

/* The deferrable relays that this transaction has dropped, newest first, and their triggers. */
static List *former_relays = NIL;
static List *formerly_relayed = NIL;

static void
forget_former_relays(void *arg)
{
	former_relays = formerly_relayed = NIL;
}

static void
remember(const Trigger *relay)
{
	static MemoryContextCallback at_end = {.func = forget_former_relays};
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (former_relays == NIL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	former_relays = lcons_oid(relay->tgoid, former_relays);
	formerly_relayed = lcons_oid(sw_trigger_relayed_by(relay), formerly_relayed);
	MemoryContextSwitchTo(caller);
}

/* PostgreSQL keeps what SET CONSTRAINTS has said by the trigger's OID. */
static void
restore_identity(Oid relay_id, Oid relayed)
{
	ListCell *former;
	ListCell *cell;

	forboth(former, former_relays, cell, formerly_relayed)
	{
		if (lfirst_oid(cell) != relayed)
			continue;

		HeapTuple row = sw_system_trigger(relay_id);

		((Form_pg_trigger) GETSTRUCT(row))->oid = lfirst_oid(former);
		sw_system_store_trigger(row);
		(void) changeDependenciesOf(TriggerRelationId, relay_id, lfirst_oid(former));
		return;
	}
}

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
	restore_identity(relay.objectId, trigger->tgoid);
}

void
sw_relay_require_no_events(Oid relid)
{
	Relation relation = table_open(relid, ShareRowExclusiveLock);

	CheckTableNotInUse(relation, "ALTER TABLE");
	table_close(relation, NoLock);
}

static void
drop_relay(const Trigger *relay)
{
	if (relay->tgdeferrable)
		remember(relay);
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

		if (!OidIsValid(sw_trigger_relayed_by(trigger)) || has_partner(triggers, trigger))
			continue;
		sw_relay_require_no_events(relid);
		drop_relay(trigger);
		CommandCounterIncrement();
	}
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_AFTER(trigger->tgtype) &&
			!OidIsValid(sw_trigger_relayed_by(trigger)) && !has_partner(triggers, trigger))
			create_relay(relid, trigger);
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
