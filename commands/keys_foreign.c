/*
 * Giving each end of a foreign key the triggers that its kind needs, and validating a key.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "commands.h"
#include "compat.h"
#include "condition.h"
#include "events.h"
#include "foreign_key.h"
#include "keys.h"
#include "system_rows.h"

static Form_pg_trigger
form_of(HeapTuple trigger)
{
	return (Form_pg_trigger) GETSTRUCT(trigger);
}

static void
set_silent(HeapTuple trigger, bool silent)
{
	if (heap_attisnull(trigger, Anum_pg_trigger_tgqual, NULL) != silent)
		return;

	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	int column = Anum_pg_trigger_tgqual;
	Datum condition = CStringGetTextDatum(nodeToString(makeBoolConst(false, false)));
	bool isnull = !silent;

	sw_system_store_trigger(heap_modify_tuple_by_cols(trigger, RelationGetDescr(catalog), 1,
													  &column, &condition, &isnull));
	table_close(catalog, RowExclusiveLock);
}

/* Its name begins with the original's, so that it fires in the same order. */
static void
create_twin(Form_pg_trigger original)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	Node *condition =
		sw_condition_make("note_key_row", original->tgrelid, !TRIGGER_FOR_INSERT(original->tgtype),
						  !TRIGGER_FOR_DELETE(original->tgtype),
						  list_make1(sw_condition_oid(original->tgconstraint)));

	statement->trigname = NameStr(original->tgname);
	statement->row = true;
	statement->timing = TRIGGER_TYPE_AFTER;
	statement->events = (int16) (original->tgtype & TRIGGER_TYPE_EVENT_MASK);
	statement->deferrable = original->tgdeferrable;
	statement->initdeferred = original->tginitdeferred;
	CreateTriggerFiringOn(statement, NULL, original->tgrelid, InvalidOid, original->tgconstraint,
						  InvalidOid, sw_catalog_own_function("enforce_key"), InvalidOid, condition,
						  true, false, original->tgenabled);
}

static void
drop_twin(Form_pg_trigger twin)
{
	ObjectAddress object = {TriggerRelationId, twin->oid, 0};

	sw_relay_require_no_events(twin->tgrelid);
	deleteDependencyRecordsFor(TriggerRelationId, twin->oid, false);
	CommandCounterIncrement();
	performDeletion(&object, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

static void
copy_timing(Form_pg_trigger original, HeapTuple twin)
{
	Form_pg_trigger form = form_of(twin);

	if (form->tgdeferrable == original->tgdeferrable &&
		form->tginitdeferred == original->tginitdeferred && form->tgenabled == original->tgenabled)
		return;
	form->tgdeferrable = original->tgdeferrable;
	form->tginitdeferred = original->tginitdeferred;
	form->tgenabled = original->tgenabled;
	sw_system_store_trigger(twin);
}

/* Removes it from the list. */
static HeapTuple
take_twin(List **twins, Form_pg_trigger original)
{
	ListCell *cell;

	foreach(cell, *twins)
	{
		HeapTuple twin = lfirst(cell);

		if (form_of(twin)->tgrelid == original->tgrelid &&
			form_of(twin)->tgtype == original->tgtype)
		{
			*twins = foreach_delete_current(*twins, cell);
			return twin;
		}
	}
	return NULL;
}

static void
sync_original(HeapTuple trigger, bool reaches_workers, List **twins)
{
	Form_pg_trigger original = form_of(trigger);
	Oid relid = original->tgrelid;
	bool has_twin = reaches_workers && sw_catalog_distributed_table(relid) == NULL &&
					get_rel_relkind(relid) == RELKIND_RELATION;
	HeapTuple twin = has_twin ? take_twin(twins, original) : NULL;

	if (twin != NULL)
		copy_timing(original, twin);
	else if (has_twin)
		create_twin(original);
	set_silent(trigger, has_twin && !(RI_FKey_trigger_type(original->tgfoid) == RI_TRIGGER_PK &&
									  get_rel_relispartition(relid)));
}

static List *
triggers_of(Oid constraint_id, bool twins)
{
	List *all = sw_system_rows(TriggerRelationId, TriggerConstraintIndexId,
							   Anum_pg_trigger_tgconstraint, constraint_id, NULL);
	Oid twin_function = sw_catalog_own_function("enforce_key");
	List *chosen = NIL;
	ListCell *cell;

	foreach(cell, all)
	{
		Oid function = form_of(lfirst(cell))->tgfoid;

		if (twins ? function == twin_function : RI_FKey_trigger_type(function) != RI_TRIGGER_NONE)
			chosen = lappend(chosen, lfirst(cell));
	}
	return chosen;
}

/* Without the lock, two transactions that each convert one end would both judge by half. */
static bool
reaches_workers(Form_pg_constraint constraint)
{
	LockRelationOid(constraint->conrelid, AccessShareLock);
	LockRelationOid(constraint->confrelid, AccessShareLock);
	return sw_catalog_distributed_table(constraint->conrelid) != NULL ||
		   sw_catalog_distributed_table(constraint->confrelid) != NULL;
}

void
sw_keys_sync_foreign(Oid constraint_id)
{
	Form_pg_constraint constraint = sw_system_constraint(constraint_id);

	if (constraint == NULL)
		return;

	bool remote = reaches_workers(constraint);
	List *originals = triggers_of(constraint_id, false);
	List *twins = triggers_of(constraint_id, true);
	Oid ends[] = {constraint->conrelid, constraint->confrelid};
	ListCell *cell;

	if (remote && sw_constraint_has_period(constraint))
		sw_refuse(psprintf("foreign key \"%s\" cannot have PERIOD and a distributed table",
						   NameStr(constraint->conname)),
				  "Keep both tables local, or make them reference tables.");
	foreach(cell, originals)
		sync_original(lfirst(cell), remote, &twins);
	foreach(cell, twins)
		drop_twin(form_of(lfirst(cell)));
	CommandCounterIncrement();
	for (size_t i = 0; i < lengthof(ends); i++)
	{
		if (sw_catalog_distributed_table(ends[i]) != NULL)
			sw_relay_install(ends[i]);
	}
}

/* Skips the rows that a trigger would not have been fired for. */
typedef struct Children
{
	SwForeignKey key;
	SwKeyScan *scan;
} Children;

static bool
next_child(void *argument, TupleTableSlot **old_row, TupleTableSlot **new_row)
{
	Children *children = argument;

	*old_row = NULL;
	do
		*new_row = sw_key_scan_next(children->scan);
	while (*new_row != NULL &&
		   !sw_foreign_key_concerns(&children->key, SW_END_CHILD, NULL, *new_row));
	return *new_row != NULL;
}

static void
check_as_if_inserted(Oid constraint_id, Relation child)
{
	Children children = {.key = *sw_foreign_key_of(constraint_id)};
	Bitmapset *columns = NULL;

	for (int i = 0; i < children.key.count; i++)
		columns = bms_add_member(columns, children.key.columns[SW_END_CHILD][i]);
	children.scan = sw_key_scan_begin(child, columns);
	sw_foreign_key_enforce(constraint_id, SW_END_CHILD, CMD_INSERT, next_child, &children);
	sw_key_scan_end(children.scan);
}

/* PostgreSQL's join needs a user who may read both ends, and the workers' latest rows. */
static void
validate(Form_pg_constraint constraint, Relation child, Relation parent)
{
	Trigger trigger = {.tgname = NameStr(constraint->conname),
					   .tgisinternal = true,
					   .tgconstrrelid = constraint->confrelid,
					   .tgconstrindid = constraint->conindid,
					   .tgconstraint = constraint->oid};

	if (child->rd_rel->relkind == RELKIND_RELATION && RelationGetNumberOfBlocks(child) == 0)
		return;
	if (IsolationUsesXactSnapshot() && sw_catalog_distributed_table(constraint->conrelid) != NULL)
		sw_keys_require_all_rows(constraint->conrelid,
								 psprintf("validate foreign key \"%s\"", trigger.tgname));
	else if (IsolationUsesXactSnapshot() || !RI_Initial_Check(&trigger, child, parent))
		check_as_if_inserted(constraint->oid, child);
}

/*
 * A partitioned child is checked through its leaves, whose keys refer to the whole parent. The keys
 * that refer to one partition of that need not hold by themselves.
 */
static bool
stands_alone(Form_pg_constraint constraint)
{
	const SwTable *child = sw_catalog_distributed_table(constraint->conrelid);

	if (child != NULL ? child->is_root : get_rel_relkind(constraint->conrelid) != RELKIND_RELATION)
		return false;
	for (Form_pg_constraint above = constraint; OidIsValid(above->conparentid);)
	{
		above = sw_system_constraint(above->conparentid);
		if (above->confrelid != constraint->confrelid)
			return false;
	}
	return true;
}

void
sw_keys_validate_foreign(Oid constraint_id)
{
	Form_pg_constraint constraint = sw_system_constraint(constraint_id);

	if (constraint == NULL || !constraint->convalidated || !stands_alone(constraint))
		return;

	Relation child = table_open(constraint->conrelid, AccessShareLock);
	Relation parent = table_open(constraint->confrelid, RowShareLock);

	validate(constraint, child, parent);
	table_close(parent, NoLock);
	table_close(child, NoLock);
}
