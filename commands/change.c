/*
 * The one mechanism of DDL: note each table's shape, let PostgreSQL run its command, and have the
 * workers follow.
 *
 * A statement names some of its tables, and those are watched before it runs. What a cascade
 * reaches is found through the object access hook, which is called before each object goes,
 * dependents first. So the first call that concerns a table still finds it whole.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "catalog/pg_user_mapping.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "ddl.h"
#include "hierarchy.h"
#include "shape.h"
#include "system_rows.h"

/* One utility statement. Its lists are in TopTransactionContext. */
typedef struct Change
{
	struct Change *outer;
	List *watched;		/* of SwTableWatch */
	List *objects;		/* the SwObjectShapes of other things that workers have */
	List *object_drops; /* scripts, to run after those for the tables */
	List *doomed;		/* tables that have lost a shard, and may not outlive that */
	bool names_tables;	/* it is a DROP TABLE */
	bool uninstalling;	/* our catalog is being dropped, and cannot be read */
} Change;

static Change *current = NULL;
static object_access_hook_type next_access_hook = NULL;

static bool
is_watched(Oid relid)
{
	ListCell *cell;

	for (const Change *change = current; change != NULL; change = change->outer)
	{
		foreach(cell, change->watched)
		{
			if (((const SwTableWatch *) lfirst(cell))->before->table->relid == relid)
				return true;
		}
	}
	return false;
}

SwTableWatch *
sw_change_watch_only(Oid relid, bool strip)
{
	if (is_watched(relid) || sw_catalog_table(relid) == NULL)
		return NULL;
	sw_lock_nodes(ShareLock);

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	SwTableWatch *watch = sw_follow_begin(relid);
	const SwTable *table = watch->before->table;

	current->watched = lappend(current->watched, watch);
	MemoryContextSwitchTo(caller);
	watch->stripped = strip && table->kind == SW_TABLE_DISTRIBUTED && !table->is_root;
	if (watch->stripped)
		sw_tree_strip(relid);
	return watch;
}

List *
sw_change_watch(Oid relid, bool strip)
{
	List *members =
		sw_catalog_table(relid) != NULL
			? sw_hierarchy_members(relid, strip ? AccessExclusiveLock : ShareRowExclusiveLock)
			: NIL;
	List *watches = NIL;
	ListCell *cell;

	foreach(cell, members)
	{
		SwTableWatch *watch = sw_change_watch_only(lfirst_oid(cell), strip);

		if (watch != NULL)
			watches = lappend(watches, watch);
	}
	return watches;
}

static void
require_change(Oid class_id, Oid object_id)
{
	ObjectAddress object = {class_id, object_id, 0};

	if (current == NULL)
		sw_refuse(psprintf("this command cannot change %s", getObjectDescription(&object, false)),
				  "Workers have a copy of it. Use ALTER or DROP.");
}

void
sw_change_watch_object(Oid class_id, Oid object_id)
{
	ListCell *cell;

	/* This waits for a transaction that is putting it on the workers, and makes one wait. */
	sw_lock_worker_object(class_id, object_id);
	if (!sw_store_has_object(class_id, object_id))
		return;
	require_change(class_id, object_id);
	foreach(cell, current->objects)
	{
		const SwObjectShape *known = lfirst(cell);

		if (known->class_id == class_id && known->id == object_id)
			return;
	}
	sw_lock_nodes(ShareLock);

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	current->objects = lappend(current->objects, sw_object_shape_of(class_id, object_id));
	MemoryContextSwitchTo(caller);
}

static void
doom(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	current->doomed = list_append_unique_oid(current->doomed, relid);
	MemoryContextSwitchTo(caller);
}

static void
check_doomed(Oid relid)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		sw_refuse(psprintf("cannot drop a shard of table \"%s\"", get_rel_name(relid)),
				  "Drop the table itself.");
}

static void
on_type_part_drop(Oid type)
{
	if (sw_store_has_object(TypeRelationId, type))
		sw_change_watch_object(TypeRelationId, type);
}

/* Without our catalog, nothing could decide the commit of the drops on the workers. */
static void
begin_uninstalling(void)
{
	if (sw_catalog_nodes() != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot drop extension \"%s\" while it has workers", SW_EXTENSION_NAME),
				 errhint("Drop the distributed tables, then call citus_remove_node() for "
						 "each worker.")));
	current->uninstalling = true;
}

static void
on_table_part_drop(Oid relid)
{
	if (is_watched(relid) || sw_catalog_is_partial(relid))
		return;
	if (current != NULL && !creating_extension &&
		get_rel_namespace(relid) == get_namespace_oid(SW_SCHEMA, true) &&
		OidIsValid(getExtensionOfObject(RelationRelationId, relid)))
		begin_uninstalling();
	else if (sw_catalog_table(relid) != NULL)
	{
		require_change(RelationRelationId, relid);
		LockRelationOid(relid, AccessExclusiveLock);
		(void) sw_change_watch_only(relid, false);
	}
}

static void
on_relation_drop(Oid relid, int column)
{
	char relkind = get_rel_relkind(relid);
	Oid parent = sw_tree_parent(relid);

	if (OidIsValid(parent))
	{
		on_table_part_drop(parent);
		doom(parent);
	}
	else if (column == 0 && sw_catalog_is_partial(relid))
		sw_store_remove_partial_import(relid);
	else if (relkind == RELKIND_COMPOSITE_TYPE && column != 0)
		on_type_part_drop(get_rel_type_id(relid));
	else if (relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE)
		on_table_part_drop(relid);

	/* REINDEX CONCURRENTLY drops an index for which it has made a twin. */
	else if ((relkind == RELKIND_INDEX && current != NULL) || relkind == RELKIND_PARTITIONED_INDEX)
		on_table_part_drop(IndexGetRelation(relid, false));
}

static void
on_constraint_drop(Oid constraint_id)
{
	Form_pg_constraint constraint = sw_system_constraint(constraint_id);

	if (constraint == NULL)
		return;
	if (OidIsValid(constraint->contypid))
		on_type_part_drop(constraint->contypid);
	else if (constraint->contype != CONSTRAINT_FOREIGN)
		on_table_part_drop(constraint->conrelid);
}

static void
on_worker_object_drop(Oid class_id, Oid object_id)
{
	if (!sw_store_has_object(class_id, object_id))
		return;
	require_change(class_id, object_id);
	sw_lock_nodes(ShareLock);

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (current->object_drops == NIL)
		current->object_drops = sw_scripts_for(sw_catalog_nodes());
	sw_object_drop(current->object_drops, sw_object_shape_of(class_id, object_id));
	MemoryContextSwitchTo(caller);
	sw_store_remove_object(class_id, object_id);
}

static void
on_drop(Oid class_id, Oid object_id, int column)
{
	switch (class_id)
	{
		case RelationRelationId:
			on_relation_drop(object_id, column);
			break;
		case ConstraintRelationId:
			on_constraint_drop(object_id);
			break;
		case AttrDefaultRelationId:
			on_table_part_drop(GetAttrDefaultColumnAddress(object_id).objectId);
			break;
		case TypeRelationId:
		case NamespaceRelationId:
		case ExtensionRelationId:
		case CollationRelationId:
		case ProcedureRelationId:
			on_worker_object_drop(class_id, object_id);
			break;
		case ForeignServerRelationId:
		case UserMappingRelationId:
			sw_server_check_drop(class_id, object_id);
			break;
		default:
			break;
	}
}

static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, class_id, object_id, column, argument);
	if (access == OAT_DROP && !sw_tree_is_changing() &&
		!(current != NULL && current->uninstalling) && sw_catalog_installed())
		on_drop(class_id, object_id, column);

	/* Until the next command, only a function that is being replaced can be found, as it was. */
	else if (access == OAT_POST_CREATE && class_id == ProcedureRelationId &&
			 SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(object_id)) && sw_catalog_installed())
		sw_change_watch_object(class_id, object_id);
}

void
sw_change_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}

static void
finish(const Change *change)
{
	ListCell *cell;

	if (change->uninstalling ||
		(change->watched == NIL && change->objects == NIL && change->object_drops == NIL))
		return;
	CommandCounterIncrement();
	foreach(cell, change->doomed)
		check_doomed(lfirst_oid(cell));
	sw_follow_finish(change->watched, change->names_tables);
	foreach(cell, change->objects)
	{
		const SwObjectShape *before = lfirst(cell);

		if (before->class_id != TypeRelationId ||
			SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(before->id)))
			sw_alter_follow_object(sw_scripts_for(sw_catalog_nodes()), before);
	}
	sw_scripts_run(change->object_drops);
}

void
sw_change_call(void (*work)(void *argument), void *argument)
{
	Change change = {.outer = current};

	current = &change;
	PG_TRY();
	{
		work(argument);
		finish(&change);
	}
	PG_FINALLY();
	{
		current = change.outer;
	}
	PG_END_TRY();
}

typedef struct Run
{
	void (*run)(SwUtility *utility);
	SwUtility *utility;
} Run;

static void
run_statement(void *argument)
{
	const Run *call = argument;
	const Node *statement = call->utility->planned->utilityStmt;

	current->names_tables =
		IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_TABLE;
	call->run(call->utility);
}

void
sw_change_run(SwUtility *utility, void (*run)(SwUtility *utility))
{
	sw_change_call(run_statement, &(Run){run, utility});
}
