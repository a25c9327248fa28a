/*
 * Distributed schemas: every table in one is a table without a key, in the schema's own group.
 *
 * PostgreSQL creates or moves a table as it always does, and it is converted when the statement
 * ends. Whoever puts a table into a schema holds a lock on the schema, so locking that exclusively
 * settles which tables it has.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "convert.h"
#include "hierarchy.h"

/* What a statement and its subcommands have created, in the transaction's memory. */
typedef struct Creations
{
	List *schemas;
	List *relations;
} Creations;

static bool new_schemas_are_distributed = false;
static Creations *creations = NULL;
static object_access_hook_type next_access_hook = NULL;

PG_FUNCTION_INFO_V1(sw_schema_distribute);
PG_FUNCTION_INFO_V1(sw_schema_undistribute);

static SwTenant
tenant_of(Oid schema_id)
{
	return sw_store_tenant(get_namespace_name(schema_id));
}

void
sw_tenant_refuse(Oid relid, const char *action)
{
	if (tenant_of(get_rel_namespace(relid)).colocation_id != 0)
		sw_refuse(
			psprintf("cannot %s table \"%s\" of a distributed schema", action, get_rel_name(relid)),
			"Move the table to another schema, or call citus_schema_undistribute().");
}

static bool
takes_shards(int node_id)
{
	ListCell *cell;

	foreach(cell, sw_catalog_open_nodes())
	{
		if (((const SwNode *) lfirst(cell))->id == node_id)
			return true;
	}
	return false;
}

/* A schema without tables does not keep its worker from being removed. */
static SwPlacement
placement_of(Oid schema_id)
{
	if (sw_catalog_nodes() == NIL)
		sw_nodes_add_local();

	SwPlacement placement = sw_colocation_join(tenant_of(schema_id).colocation_id);

	if (placement.node_ids != NIL)
		return placement;
	if (!takes_shards(tenant_of(schema_id).node_id))
		sw_lock_group_creation(InvalidOid);
	if (!takes_shards(tenant_of(schema_id).node_id))
		sw_store_place_tenant(placement.colocation_id);
	placement.node_ids = list_make1_int(tenant_of(schema_id).node_id);
	return placement;
}

/* Partitions follow their roots. With no schema, the tables become local. */
static void
convert(const List *relids, Oid schema_id, const char *command)
{
	SwConversion target = {.local = !OidIsValid(schema_id), .kind = SW_TABLE_DISTRIBUTED};
	List *conversions = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		target.relid = lfirst_oid(cell);
		if (get_rel_relispartition(target.relid) ||
			(target.local && sw_catalog_table(target.relid) == NULL))
			continue;
		if (!target.local && target.placement.node_ids == NIL)
			target.placement = placement_of(schema_id);
		conversions = lappend(conversions, memcpy(palloc(sizeof(target)), &target, sizeof(target)));
	}
	if (conversions != NIL)
		sw_convert_tables(conversions, command);
}

static int
group_of(Oid relid)
{
	const SwTable *table = sw_catalog_distributed_table(relid);

	return table != NULL ? table->colocation_id : 0;
}

static void
check_partition(Oid relid, int colocation_id)
{
	if (group_of(relid) != colocation_id)
		sw_refuse(psprintf("partition \"%s\" cannot be in a distributed schema without its parent",
						   get_rel_name(relid)),
				  "Put the partitioned table in that schema first.");
}

/* Makes a table that this transaction has created or moved what its schema calls for. */
static void
settle(Oid relid, const char *command)
{
	char relkind = get_rel_relkind(relid);

	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE)
		return;

	Oid schema_id = get_rel_namespace(relid);
	int wanted = tenant_of(schema_id).colocation_id;
	int group = group_of(relid);

	if (group == wanted || (wanted == 0 && !sw_store_group_is_tenant(group)) ||
		schema_id == get_namespace_oid(SW_PARTITION_SCHEMA, false))
		return;
	sw_colocation_lock_nodes(wanted != 0);
	PushActiveSnapshot(GetTransactionSnapshot());
	convert(list_make1_oid(relid), wanted != 0 ? schema_id : InvalidOid, command);
	PopActiveSnapshot();
	if (wanted != 0)
		check_partition(relid, wanted);
}

static void
run_creation(SwUtility *utility)
{
	Creations *outer = creations;
	Creations own = {0};
	ListCell *cell;

	creations = &own;
	PG_TRY();
	{
		sw_utility_dispatch(utility);
	}
	PG_FINALLY();
	{
		creations = outer;
	}
	PG_END_TRY();
	if (own.schemas == NIL && own.relations == NIL)
		return;
	CommandCounterIncrement();
	foreach(cell, own.schemas)
	{
		if (get_namespace_name(lfirst_oid(cell)) != NULL && !isAnyTempNamespace(lfirst_oid(cell)))
			sw_store_add_tenant(get_namespace_name(lfirst_oid(cell)));
	}
	foreach(cell, own.relations)
		settle(lfirst_oid(cell), "CREATE TABLE");
}

static void
run_move(SwUtility *utility, const AlterObjectSchemaStmt *statement)
{
	sw_utility_dispatch(utility);
	CommandCounterIncrement();
	settle(get_relname_relid(statement->relation->relname,
							 get_namespace_oid(statement->newschema, true)),
		   "ALTER TABLE");
}

/* A partition is what its root is, so one that leaves may be in the wrong schema for that. */
static void
run_detach(SwUtility *utility, const RangeVar *partition)
{
	Oid relid = RangeVarGetRelid(partition, NoLock, true);
	bool was_partition = get_rel_relispartition(relid);

	sw_utility_dispatch(utility);
	CommandCounterIncrement();
	if (was_partition && !get_rel_relispartition(relid))
		settle(relid, "ALTER TABLE");
}

/* A root can leave its partitions behind in a distributed schema, and a dump attaches them anew. */
static void
run_attach(SwUtility *utility, const RangeVar *parent_name, const RangeVar *partition)
{
	Oid parent = RangeVarGetRelid(parent_name, NoLock, true);
	Oid relid = RangeVarGetRelid(partition, NoLock, true);

	if (sw_hierarchy_is_partitioned(parent) && sw_catalog_table(parent) == NULL &&
		group_of(relid) != 0 && sw_store_group_is_tenant(group_of(relid)))
	{
		sw_colocation_lock_nodes(false);
		(void) sw_convert_lock(relid, "ALTER TABLE");
		convert(list_make1_oid(relid), InvalidOid, "ALTER TABLE");
	}
	sw_utility_dispatch(utility);
}

/* The partition that the statement attaches or detaches, as "action" says. */
static const RangeVar *
partition_of(const Node *statement, AlterTableType action)
{
	if (!IsA(statement, AlterTableStmt))
		return NULL;

	const AlterTableCmd *command = linitial(((const AlterTableStmt *) statement)->cmds);

	return command->subtype == action ? castNode(PartitionCmd, command->def)->name : NULL;
}

static void
run_schema_rename(SwUtility *utility, const RenameStmt *statement)
{
	Oid schema = get_namespace_oid(statement->subname, false);
	ListCell *cell;

	LockDatabaseObject(NamespaceRelationId, schema, 0, AccessShareLock);

	SwTenant tenant = sw_store_tenant(statement->subname);

	if (tenant.colocation_id != 0 && sw_owns_schema(schema, GetUserId()))
	{
		List *relids = sw_store_group_tables(tenant.colocation_id);

		/* A move of the schema holds its tables, and ends by writing the same row. */
		sw_lock_nodes(ShareLock);
		foreach(cell, relids)
			LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
		sw_store_rename_tenant(tenant.colocation_id, statement->newname);
	}
	sw_utility_dispatch(utility);
}

static bool
may_create_tables(const Node *statement)
{
	return IsA(statement, CreateStmt) || IsA(statement, CreateTableAsStmt) ||
		   IsA(statement, CreateSchemaStmt) || IsA(statement, ExplainStmt);
}

void
sw_tenant_utility(SwUtility *utility)
{
	Node *statement = utility->planned->utilityStmt;

	if (may_create_tables(statement) &&
		(creations == NULL || utility->context != PROCESS_UTILITY_SUBCOMMAND))
		run_creation(utility);
	else if (IsA(statement, AlterObjectSchemaStmt) &&
			 ((AlterObjectSchemaStmt *) statement)->relation != NULL)
		run_move(utility, (AlterObjectSchemaStmt *) statement);
	else if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_SCHEMA)
		run_schema_rename(utility, (RenameStmt *) statement);
	else if (partition_of(statement, AT_AttachPartition) != NULL)
		run_attach(utility, ((AlterTableStmt *) statement)->relation,
				   partition_of(statement, AT_AttachPartition));
	else if (partition_of(statement, AT_DetachPartition) != NULL)
		run_detach(utility, partition_of(statement, AT_DetachPartition));
	else
		sw_utility_dispatch(utility);
}

static void
note_creation(Oid class_id, Oid object_id)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (class_id == RelationRelationId)
		creations->relations = lappend_oid(creations->relations, object_id);
	else if (class_id == NamespaceRelationId && new_schemas_are_distributed && !creating_extension)
		creations->schemas = lappend_oid(creations->schemas, object_id);
	MemoryContextSwitchTo(caller);
}

static void
forget(SwTenant tenant)
{
	if (tenant.colocation_id == 0)
		return;
	sw_store_remove_tenant(tenant.colocation_id);
	sw_colocation_leave(tenant.colocation_id);
}

static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, class_id, object_id, column, argument);
	if (access == OAT_POST_CREATE && creations != NULL && column == 0 &&
		!((const ObjectAccessPostCreate *) argument)->is_internal)
		note_creation(class_id, object_id);
	else if (access == OAT_DROP && class_id == NamespaceRelationId)
		forget(tenant_of(object_id));
}

void
sw_tenant_init(void)
{
	DefineCustomBoolVariable("citus.enable_schema_based_sharding",
							 "Makes each new schema a distributed schema.", NULL,
							 &new_schemas_are_distributed, false, PGC_USERSET, 0, NULL, NULL, NULL);
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}

static char *
name_own_schema(Oid schema_id)
{
	char *name = get_namespace_name(schema_id);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_SCHEMA),
						errmsg("schema with OID %u does not exist", schema_id)));
	if (!sw_owns_schema(schema_id, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_SCHEMA, name);
	return name;
}

/* Returns the schema's tables. */
static List *
lock_schema(Oid schema_id, bool distributes, const char *function)
{
	ListCell *cell;

	PreventCommandIfReadOnly(function);
	name_own_schema(schema_id);
	sw_colocation_lock_nodes(distributes);
	LockDatabaseObject(NamespaceRelationId, schema_id, 0, AccessExclusiveLock);
	name_own_schema(schema_id);

	List *relids =
		sw_store_run("SELECT c.oid FROM pg_depend d JOIN pg_class c ON c.oid = d.objid "
					 "WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = $1 "
					 "AND d.classid = 'pg_class'::regclass AND c.relkind IN ('r', 'p') ORDER BY 1",
					 "o", schema_id);

	sw_convert_lock_together(relids, distributes ? SW_TO_SHARDS : SW_TO_COORDINATOR);
	foreach(cell, relids)
	{
		sw_convert_lock(lfirst_oid(cell), function);
		if (get_rel_namespace(lfirst_oid(cell)) != schema_id)
			relids = foreach_delete_current(relids, cell);
	}
	return relids;
}

static void
check_schema_is_ordinary(Oid schema_id)
{
	char *name = name_own_schema(schema_id);

	if (schema_id < FirstNormalObjectId || strcmp(name, "public") == 0 ||
		isAnyTempNamespace(schema_id) ||
		OidIsValid(getExtensionOfObject(NamespaceRelationId, schema_id)))
		sw_refuse(psprintf("cannot distribute schema \"%s\"", name),
				  "Distribute a schema that you have created.");
}

Datum
sw_schema_distribute(PG_FUNCTION_ARGS)
{
	const char *function = "citus_schema_distribute()";
	Oid schema_id = PG_GETARG_OID(0);
	ListCell *cell;

	check_schema_is_ordinary(schema_id);

	List *relids = lock_schema(schema_id, true, function);
	char *name = get_namespace_name(schema_id);

	if (tenant_of(schema_id).colocation_id != 0)
	{
		ereport(NOTICE, (errmsg("schema \"%s\" is already distributed", name)));
		PG_RETURN_VOID();
	}
	sw_store_add_tenant(name);
	convert(relids, schema_id, function);
	foreach(cell, relids)
		check_partition(lfirst_oid(cell), tenant_of(schema_id).colocation_id);
	PG_RETURN_VOID();
}

Datum
sw_schema_undistribute(PG_FUNCTION_ARGS)
{
	const char *function = "citus_schema_undistribute()";
	Oid schema_id = PG_GETARG_OID(0);
	List *relids = lock_schema(schema_id, false, function);
	SwTenant tenant = tenant_of(schema_id);

	if (tenant.colocation_id == 0)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("schema \"%s\" is not distributed", get_namespace_name(schema_id))));
	convert(relids, InvalidOid, function);
	forget(tenant);
	PG_RETURN_VOID();
}
