/*
 * The triggers that replicate a reference table, and what keeps them in place.
 *
 * AFTER triggers do not fire in the order of the changes once a trigger or function writes the same
 * table. Their WHEN conditions do run in that order, straight after each change. So it is the
 * condition that logs a change, and it is true only for the one that begins a log. That one event
 * sends the whole log when its statement ends, in the subtransaction that began it.
 *
 * The triggers are internal, so pg_dump leaves them out, and fire under any replication role.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog.h"
#include "changes.h"
#include "condition.h"
#include "replica.h"
#include "replicate.h"
#include "system_rows.h"

/* A statement that inserts this many rows sends them without waiting for its end. */
#define EARLY_ROWS 1000

PG_FUNCTION_INFO_V1(sw_replicate_capture);
PG_FUNCTION_INFO_V1(sw_replicate_fire);

static ProcessUtility_hook_type next_process_utility = NULL;

Datum
sw_replicate_capture(PG_FUNCTION_ARGS)
{
	SwConditionCall call = sw_condition_read_call(fcinfo);
	bool begins = sw_changes_add(call.relid, call.old_row, call.new_row);
	SwChangeLog *bulk = sw_changes_peek_insertions(call.relid, EARLY_ROWS);

	if (bulk != NULL)
		sw_replica_load_early(bulk);
	PG_RETURN_BOOL(begins);
}

Datum
sw_replicate_fire(PG_FUNCTION_ARGS)
{
	const TriggerData *event = sw_condition_read_event(fcinfo);
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright replication",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	SwChangeLog *log = sw_changes_take(RelationGetRelid(event->tg_relation));

	if (log != NULL)
		sw_replica_apply(event->tg_relation, log);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	PG_RETURN_POINTER(NULL);
}

bool
sw_replicate_is_pending(Oid relid)
{
	return sw_changes_exist(relid);
}

static Oid
trigger_function(void)
{
	return sw_catalog_own_function("replicate_changes");
}

static void
create_trigger(Oid relid, int16 event, bool has_old, bool has_new)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	Node *condition = sw_condition_make("capture_change", relid, has_old, has_new, NIL);

	statement->trigname = "shardwright_replicate";
	statement->row = has_old || has_new;
	statement->timing = TRIGGER_TYPE_AFTER;
	statement->events = event;
	CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
						  trigger_function(), InvalidOid, condition, true, false,
						  TRIGGER_FIRES_ALWAYS);
	CommandCounterIncrement();
}

void
sw_replicate_install(Oid relid)
{
	create_trigger(relid, TRIGGER_TYPE_INSERT, false, true);
	create_trigger(relid, TRIGGER_TYPE_UPDATE, true, true);
	create_trigger(relid, TRIGGER_TYPE_DELETE, true, false);
	create_trigger(relid, TRIGGER_TYPE_TRUNCATE, false, false);
}

static Form_pg_trigger
trigger_at(const ListCell *cell)
{
	return (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));
}

/* Copies of rows of pg_trigger: either ours, or the table's other internal triggers. */
static List *
internal_triggers(Oid relid, bool ours)
{
	Oid function = trigger_function();
	List *triggers = sw_system_triggers_of(relid);
	List *found = NIL;
	ListCell *cell;

	foreach(cell, triggers)
	{
		if (trigger_at(cell)->tgisinternal && (trigger_at(cell)->tgfoid == function) == ours)
			found = lappend(found, lfirst(cell));
	}
	return found;
}

void
sw_replicate_uninstall(Oid relid)
{
	List *triggers = internal_triggers(relid, true);
	ListCell *cell;

	foreach(cell, triggers)
	{
		ObjectAddress trigger = {TriggerRelationId, trigger_at(cell)->oid, 0};

		performDeletion(&trigger, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	CommandCounterIncrement();
}

static void
enable_again(Oid relid)
{
	List *triggers = internal_triggers(relid, true);
	ListCell *cell;

	foreach(cell, triggers)
	{
		if (trigger_at(cell)->tgenabled == TRIGGER_FIRES_ALWAYS)
			continue;
		trigger_at(cell)->tgenabled = TRIGGER_FIRES_ALWAYS;
		sw_system_store_trigger(lfirst(cell));
	}
	CommandCounterIncrement();
}

/* It takes no lock, as the user may have no right to one. */
static Oid
reference_table_named(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	const SwTable *table = sw_catalog_table(relid);

	return table != NULL && table->kind == SW_TABLE_REFERENCE ? relid : InvalidOid;
}

static void
refuse_drop(const List *qualified_name)
{
	List *table_name = list_truncate(list_copy(qualified_name), list_length(qualified_name) - 1);
	Oid relid = reference_table_named(makeRangeVarFromNameList(table_name));
	List *triggers = OidIsValid(relid) ? internal_triggers(relid, true) : NIL;
	const char *name = strVal(llast(qualified_name));
	ListCell *cell;

	foreach(cell, triggers)
	{
		if (strcmp(NameStr(trigger_at(cell)->tgname), name) == 0)
			ereport(ERROR,
					(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					 errmsg("cannot drop trigger \"%s\" because reference table \"%s\" requires it",
							name, get_rel_name(relid))));
	}
}

bool
sw_replicate_switches_triggers(const Node *node)
{
	ListCell *cell;

	if (!IsA(node, AlterTableStmt))
		return false;
	foreach(cell, ((const AlterTableStmt *) node)->cmds)
	{
		AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

		if (type == AT_EnableTrigAll || type == AT_DisableTrigAll || type == AT_EnableTrig ||
			type == AT_DisableTrig || type == AT_EnableReplicaTrig)
			return true;
	}
	return false;
}

/* Only a superuser may say ALL of a table with internal triggers, and ours should not count. */
static PlannedStmt *
spare_our_triggers(PlannedStmt *original, const RangeVar *name)
{
	Oid relid = reference_table_named(name);
	ListCell *cell;

	if (!OidIsValid(relid) || internal_triggers(relid, false) != NIL)
		return original;

	PlannedStmt *planned = copyObject(original);

	foreach(cell, castNode(AlterTableStmt, planned->utilityStmt)->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);

		if (command->subtype == AT_EnableTrigAll)
			command->subtype = AT_EnableTrigUser;
		else if (command->subtype == AT_DisableTrigAll)
			command->subtype = AT_DisableTrigUser;
	}
	return planned;
}

static void
guard_triggers(PlannedStmt *planned, const char *query_string, bool read_only_tree,
			   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
			   DestReceiver *destination, QueryCompletion *completion)
{
	Node *statement = planned->utilityStmt;
	RangeVar *switched = NULL;

	if (IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_TRIGGER)
		refuse_drop(linitial(((DropStmt *) statement)->objects));
	if (sw_replicate_switches_triggers(statement))
	{
		switched = copyObject(((AlterTableStmt *) statement)->relation);
		planned = spare_our_triggers(planned, switched);
	}
	next_process_utility(planned, query_string, read_only_tree, context, params, environment,
						 destination, completion);

	Oid relid = switched != NULL ? reference_table_named(switched) : InvalidOid;

	if (OidIsValid(relid))
		enable_again(relid);
}

void
sw_replicate_init(void)
{
	sw_changes_init();
	sw_replica_locate_init();
	next_process_utility =
		ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = guard_triggers;
}
