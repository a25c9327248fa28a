/*
 * Statements on the schemas, extensions, types, collations and functions that workers have.
 *
 * As with tables, the object's shape is noted, PostgreSQL runs the statement, and workers get the
 * difference.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "ddl.h"
#include "import.h"
#include "system_rows.h"

PG_FUNCTION_INFO_V1(sw_create_distributed_function);

/* Of a statement that names an object as ALTER .. RENAME does. The OID may be invalid. */
ObjectAddress
sw_alter_find_object(ObjectType kind, const RangeVar *relation, Node *name)
{
	Oid relid = relation != NULL ? RangeVarGetRelid(relation, NoLock, true) : InvalidOid;

	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		return (ObjectAddress){TypeRelationId, get_rel_type_id(relid), 0};
	switch (relation == NULL ? kind : OBJECT_TABLE)
	{
		case OBJECT_TYPE:
		case OBJECT_DOMAIN:
		case OBJECT_DOMCONSTRAINT:
			return (ObjectAddress){
				TypeRelationId,
				LookupTypeNameOid(NULL, makeTypeNameFromNameList(castNode(List, name)), true), 0};
		case OBJECT_SCHEMA:
			return (ObjectAddress){NamespaceRelationId, get_namespace_oid(strVal(name), true), 0};
		case OBJECT_EXTENSION:
		case OBJECT_FUNCTION:
		case OBJECT_ROUTINE:
		case OBJECT_AGGREGATE:
		case OBJECT_COLLATION:
		case OBJECT_OPERATOR:
		case OBJECT_OPCLASS:
		{
			Relation unused;

			return get_object_address(kind, name, &unused, AccessShareLock, true);
		}
		default:
			return InvalidObjectAddress;
	}
}

void
sw_alter_watch_named(ObjectType kind, const RangeVar *relation, Node *name)
{
	ObjectAddress object = sw_alter_find_object(kind, relation, name);

	if (OidIsValid(object.objectId))
		sw_change_watch_object(object.classId, object.objectId);
}

void
sw_alter_object(SwUtility *utility)
{
	Node *statement = utility->planned->utilityStmt;

	if (IsA(statement, AlterDomainStmt))
		sw_alter_watch_named(OBJECT_DOMAIN, NULL,
							 (Node *) ((AlterDomainStmt *) statement)->typeName);
	else if (IsA(statement, AlterExtensionStmt))
		sw_alter_watch_named(OBJECT_EXTENSION, NULL,
							 (Node *) makeString(((AlterExtensionStmt *) statement)->extname));
	else
		sw_alter_watch_named(castNode(AlterFunctionStmt, statement)->objtype, NULL,
							 (Node *) ((AlterFunctionStmt *) statement)->func);
	sw_utility_run(utility);
}

static char *
print_enum_change(const AlterEnumStmt *statement)
{
	char *label = quote_literal_cstr(statement->newVal);

	if (statement->oldVal != NULL)
		return psprintf("RENAME VALUE %s TO %s", quote_literal_cstr(statement->oldVal), label);
	if (statement->newValNeighbor == NULL)
		return psprintf("ADD VALUE IF NOT EXISTS %s", label);
	return psprintf("ADD VALUE IF NOT EXISTS %s %s %s", label,
					statement->newValIsAfter ? "AFTER" : "BEFORE",
					quote_literal_cstr(statement->newValNeighbor));
}

void
sw_alter_enum(SwUtility *utility)
{
	AlterEnumStmt *statement = castNode(AlterEnumStmt, utility->planned->utilityStmt);
	Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(statement->typeName));
	ListCell *cell;

	sw_utility_run(utility);
	sw_lock_worker_object(TypeRelationId, type);
	if (!sw_catalog_on_workers(TypeRelationId, type))
		return;

	/* Rows that are being moved hold labels as text, so a renaming waits for all moves. */
	sw_lock_nodes(statement->oldVal != NULL ? ExclusiveLock : ShareLock);

	List *scripts = sw_scripts_for(sw_catalog_nodes());
	SwRemoteName name = sw_types_name(type);

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		appendStringInfo(&script->sql, "ALTER TYPE %s %s;\n",
						 sw_catalog_quoted_name(script->node_id, &name),
						 print_enum_change(statement));
	}
	sw_scripts_run(scripts);
	if (statement->oldVal != NULL)
		sw_manifest_refresh((ObjectAddress){TypeRelationId, type, 0});

	/* Statements that workers have prepared hold labels as text. */
	sw_catalog_changed(InvalidOid);
}

static void
require_voucher(Oid function)
{
	if (!has_privs_of_role(GetUserId(), sw_catalog_owner()))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to put function %s on the workers",
							   format_procedure(function)),
						errdetail("Only a superuser or the owner of extension \"%s\" may choose "
								  "what code runs there.",
								  SW_EXTENSION_NAME)));
}

Datum
sw_create_distributed_function(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("function_name must not be null")));

	Oid function = PG_GETARG_OID(0);

	PreventCommandIfReadOnly("create_distributed_function()");
	require_voucher(function);
	sw_lock_nodes(ShareLock);
	LockDatabaseObject(ProcedureRelationId, function, 0, AccessShareLock);
	if (get_func_name(function) == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("function with OID %u does not exist", function)));
	if (get_func_prokind(function) != PROKIND_FUNCTION &&
		!OidIsValid(sw_catalog_extension_of(ProcedureRelationId, function)))
	{
		ereport(NOTICE, (errmsg("%s stays on the coordinator", format_procedure(function)),
						 errdetail("Workers run no procedure or aggregate of a user's.")));
		PG_RETURN_VOID();
	}

	List *scripts = sw_scripts_for(sw_catalog_nodes());

	sw_objects_vouch(scripts, function);
	sw_scripts_run(scripts);
	PG_RETURN_VOID();
}

/* The type, and every type that is made of it. */
static List *
types_holding(Oid type)
{
	List *types = list_make1_oid(type);
	ListCell *cell;
	ListCell *dependent;

	foreach(cell, types)
	{
		List *dependents = sw_system_dependencies(TypeRelationId, lfirst_oid(cell), true);

		foreach(dependent, dependents)
		{
			Form_pg_depend use = lfirst(dependent);

			if (use->classid == TypeRelationId)
				types = list_append_unique_oid(types, use->objid);
			else if (use->classid == RelationRelationId &&
					 get_rel_relkind(use->objid) == RELKIND_COMPOSITE_TYPE)
				types = list_append_unique_oid(types, get_rel_type_id(use->objid));
		}
	}
	return types;
}

/* For a type that has changed, or holds one that has. */
static void
check_type(Oid type, bool fields_changed)
{
	List *dependents = sw_system_dependencies(TypeRelationId, type, true);
	bool is_used = sw_store_has_object(TypeRelationId, type);
	ListCell *cell;

	foreach(cell, dependents)
	{
		Form_pg_depend use = lfirst(cell);
		const SwTable *table =
			use->classid == RelationRelationId ? sw_catalog_table(use->objid) : NULL;

		/* A key's hash covers all of its fields, so rows would be in the wrong shards. */
		if (table != NULL && fields_changed && use->objsubid > 0 && table->key == use->objsubid)
			sw_refuse(
				psprintf("cannot change the fields of the distribution column of table \"%s\"",
						 get_rel_name(table->relid)),
				"Choose another column with alter_distributed_table() first.");
		is_used = is_used || table != NULL;
	}

	const char *refusal = is_used ? sw_types_refusal(type) : NULL;

	if (refusal != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("workers cannot follow this change to type %s", format_type_be(type)),
				 errdetail_internal("%s", refusal), errhint("Make a new type instead.")));
}

static bool
has_fields_of(const SwTypeShape *type, const SwTypeShape *other)
{
	ListCell *cell;

	foreach(cell, other->fields)
	{
		if (sw_shape_find(type->fields, ((const SwPart *) lfirst(cell))->id) == NULL)
			return false;
	}
	return true;
}

/* The sharded tables of a schema, locked, since their statements name it. */
static List *
lock_tables_in(Oid schema)
{
	List *members = sw_system_dependencies(NamespaceRelationId, schema, true);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, members)
	{
		Form_pg_depend member = lfirst(cell);

		if (member->classid != RelationRelationId ||
			(get_rel_relkind(member->objid) != RELKIND_RELATION &&
			 get_rel_relkind(member->objid) != RELKIND_PARTITIONED_TABLE) ||
			sw_catalog_table(member->objid) == NULL)
			continue;
		LockRelationOid(member->objid, AccessExclusiveLock);
		if (sw_catalog_table(member->objid) != NULL && get_rel_namespace(member->objid) == schema)
			relids = lappend_oid(relids, member->objid);
	}
	return relids;
}

static void
follow_schema(List *scripts, const SwObjectShape *before, const SwObjectShape *after)
{
	List *relids = lock_tables_in(after->id);
	ListCell *cell;

	if (strcmp(before->name.name, "public") == 0 || strcmp(after->name.name, "public") == 0)
		sw_refuse("cannot rename a schema that workers have to or from \"public\"",
				  "Create the new schema, and move the objects there with SET SCHEMA.");
	sw_objects_check_schema_name(after->name.name);

	/* An imported table can be in this schema on only one of the two sides. */
	List *moved = sw_store_run("SELECT relid::oid FROM shardwright.layout "
							   "WHERE remote_schema = $1 ORDER BY 1",
							   "s", before->name.name);

	foreach(cell, moved)
	{
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
		sw_store_rename_table(sw_catalog_table(lfirst_oid(cell)),
							  &(SwRemoteName){after->name.name, get_rel_name(lfirst_oid(cell))});
	}
	relids = list_concat_unique_oid(relids, moved);
	foreach(cell, relids)
		sw_diff_manifest(scripts, sw_shape_of(lfirst_oid(cell)));
}

void
sw_alter_follow_object(List *scripts, const SwObjectShape *before)
{
	const SwObjectShape *after = sw_object_shape_of(before->class_id, before->id);
	bool renamed = strcmp(before->identity, after->identity) != 0;
	ListCell *cell;

	if (after->class_id == ProcedureRelationId &&
		(renamed || strcmp(before->definition, after->definition) != 0))
		require_voucher(after->id);
	if (renamed)
		sw_store_rename_object(after->class_id, after->id, before->identity);
	sw_objects_provide_for(scripts, after->class_id, after->id);
	if (after->type != NULL)
	{
		List *types = types_holding(after->id);
		bool loses_field = !has_fields_of(after->type, before->type);

		foreach(cell, types)
			check_type(lfirst_oid(cell), loses_field || !has_fields_of(before->type, after->type));
		if (loses_field)
			sw_import_protect_fields(scripts, after->id);

		/* A new check ships only now that what it uses has been provided. */
		after = sw_object_shape_of(before->class_id, before->id);
	}
	sw_object_alter(scripts, before, after);
	if (after->class_id == NamespaceRelationId)
		follow_schema(scripts, before, after);
	sw_scripts_run(scripts);

	/* Statements that workers have prepared hold names, and the types of their results. */
	sw_catalog_changed(InvalidOid);
	if (after->type != NULL)
		sw_validate_domain(before->type, after->type);
}
