/*
 * Putting on every worker the schemas, extensions and types that tables need there.
 *
 * All that a check, an index or a generated column could use is provided with it, so whether it
 * ships never changes afterwards. An object stays on the workers until it is dropped here.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "commands.h"
#include "compat.h"
#include "shape.h"

typedef struct Provision
{
	List *scripts;
	bool new_worker; /* it gets what the catalog lists, and not what the catalog lacks */
	ObjectAddresses *seen;
} Provision;

static void provide(Provision *provision, Oid class_id, Oid object_id);

/* What the object depends on, or with "dependents" what depends on it, as Form_pg_depend. */
static List *
dependencies_of(Oid class_id, Oid object_id, bool dependents)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	ScanKeyData conditions[2];
	List *found = NIL;
	HeapTuple row;

	ScanKeyInit(&conditions[0], dependents ? Anum_pg_depend_refclassid : Anum_pg_depend_classid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(class_id));
	ScanKeyInit(&conditions[1], dependents ? Anum_pg_depend_refobjid : Anum_pg_depend_objid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object_id));

	SysScanDesc scan = systable_beginscan(
		dependencies, dependents ? DependReferenceIndexId : DependDependerIndexId, true, NULL, 2,
		conditions);

	while (HeapTupleIsValid(row = systable_getnext(scan)))
		found = lappend(found, GETSTRUCT(heap_copytuple(row)));
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return found;
}

static void
provide_dependencies(Provision *provision, Oid class_id, Oid object_id)
{
	List *dependencies = dependencies_of(class_id, object_id, false);
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->deptype == DEPENDENCY_NORMAL)
			provide(provision, dependency->refclassid, dependency->refobjid);
	}
}

static void
provide_for_constraints(Provision *provision, Oid class_id, Oid object_id)
{
	List *dependents = dependencies_of(class_id, object_id, true);
	ListCell *cell;

	foreach(cell, dependents)
	{
		Form_pg_depend dependent = lfirst(cell);

		if (dependent->classid == ConstraintRelationId && dependent->deptype == DEPENDENCY_AUTO)
			provide_dependencies(provision, ConstraintRelationId, dependent->objid);
	}
}

/* Whether to create the object now. If so, no other transaction will, and it cannot be dropped. */
static bool
claim(Provision *provision, Oid class_id, Oid object_id)
{
	if (provision->new_worker)
		return sw_store_has_object(class_id, object_id);
	if (sw_store_has_object(class_id, object_id))
		return false;
	LockDatabaseObject(class_id, object_id, 0, AccessShareLock);
	sw_lock_worker_object(class_id, object_id);
	if (sw_store_has_object(class_id, object_id))
		return false;
	sw_store_add_object(class_id, object_id);
	return true;
}

static void
provide_schema(Provision *provision, Oid schema_id)
{
	char *name = get_namespace_name(schema_id);
	ListCell *cell;

	if (IsCatalogNamespace(schema_id))
		return;
	if (strcmp(name, SW_SCHEMA) == 0 ||
		strncmp(name, SW_SHARD_SCHEMA_PREFIX, strlen(SW_SHARD_SCHEMA_PREFIX)) == 0)
		ereport(ERROR, (errcode(ERRCODE_RESERVED_NAME),
						errmsg("schema name \"%s\" is reserved on workers", name),
						errhint("Use another schema.")));
	if (!claim(provision, NamespaceRelationId, schema_id) || strcmp(name, "public") == 0)
		return;
	foreach(cell, provision->scripts)
		appendStringInfo(&((SwScript *) lfirst(cell))->sql, "CREATE SCHEMA IF NOT EXISTS %s;\n",
						 quote_identifier(name));
}

static Oid
schema_of_extension(Oid extension)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	HeapTuple row = get_catalog_object_by_oid(extensions, Anum_pg_extension_oid, extension);

	table_close(extensions, AccessShareLock);
	return ((Form_pg_extension) GETSTRUCT(row))->extnamespace;
}

static void
provide_extension(Provision *provision, Oid extension)
{
	char *name = get_extension_name(extension);
	ListCell *cell;

	if (strcmp(name, SW_EXTENSION_NAME) == 0 || !claim(provision, ExtensionRelationId, extension))
		return;
	provide_dependencies(provision, ExtensionRelationId, extension);

	char *home = get_namespace_name(schema_of_extension(extension));

	foreach(cell, provision->scripts)
	{
		SwScript *script = lfirst(cell);
		const char *schema = sw_catalog_schema_on(script->node_id, home);

		appendStringInfo(&script->sql, "CREATE EXTENSION IF NOT EXISTS %s SCHEMA %s;\n",
						 quote_identifier(name), quote_identifier(schema));
	}
}

static void
provide_type(Provision *provision, Oid type)
{
	char kind = get_typtype(type);
	bool implied = kind == TYPTYPE_BASE || kind == TYPTYPE_MULTIRANGE;
	ListCell *cell;

	if (sw_types_refusal(type) != NULL || !(implied || claim(provision, TypeRelationId, type)))
		return;

	List *components = sw_types_components(type);

	foreach(cell, components)
		provide(provision, TypeRelationId, lfirst_oid(cell));
	if (implied)
		return;
	provide(provision, NamespaceRelationId, get_namespace_oid(sw_types_name(type).schema, false));
	if (kind == TYPTYPE_RANGE)
		provide(provision, NamespaceRelationId,
				get_namespace_oid(sw_types_name(get_range_multirange(type)).schema, false));
	provide_for_constraints(provision, TypeRelationId, type);
	sw_types_create(provision->scripts, type);
}

static void
provide(Provision *provision, Oid class_id, Oid object_id)
{
	ObjectAddress object = {class_id, object_id, 0};

	check_stack_depth();
	if (class_id == RelationRelationId || object_address_present(&object, provision->seen) ||
		(object_id < FirstNormalObjectId && class_id != NamespaceRelationId))
		return;
	add_exact_object_address(&object, provision->seen);

	Oid extension = sw_catalog_extension_of(class_id, object_id);

	if (OidIsValid(extension))
		provide(provision, ExtensionRelationId, extension);
	if (class_id == NamespaceRelationId)
		provide_schema(provision, object_id);
	else if (class_id == ExtensionRelationId)
		provide_extension(provision, object_id);
	else if (class_id == TypeRelationId && !OidIsValid(extension))
		provide_type(provision, object_id);
}

void
sw_objects_provide(List *scripts, Oid relid)
{
	Provision provision = {scripts, false, new_object_addresses()};
	Relation relation = table_open(relid, NoLock);
	List *index_ids = RelationGetIndexList(relation);
	ListCell *cell;

	/* The table's own dependencies are its schema and its columns' types and collations. */
	provide(&provision, NamespaceRelationId, RelationGetNamespace(relation));
	provide_dependencies(&provision, RelationRelationId, relid);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		if (TupleDescAttr(RelationGetDescr(relation), i)->attgenerated != '\0')
			provide_dependencies(&provision, AttrDefaultRelationId,
								 GetAttrDefaultOid(relid, (AttrNumber) (i + 1)));
	}
	foreach(cell, index_ids)
		provide_dependencies(&provision, RelationRelationId, lfirst_oid(cell));
	if (sw_catalog_distributed_table(relid) != NULL)
		provide_for_constraints(&provision, RelationRelationId, relid);
	table_close(relation, NoLock);
}

static const Oid object_classes[] = {NamespaceRelationId, ExtensionRelationId, TypeRelationId};

void
sw_objects_provide_all(List *scripts)
{
	Provision provision = {scripts, true, new_object_addresses()};
	ListCell *cell;

	for (size_t i = 0; i < lengthof(object_classes); i++)
	{
		List *object_ids = sw_store_objects(object_classes[i]);

		foreach(cell, object_ids)
			provide(&provision, object_classes[i], lfirst_oid(cell));
	}
}

/* A schema or an extension may have been there before we were, and be in use by others. */
static void
drop_if_unused(List *scripts, const char *kind, const char *name)
{
	ListCell *cell;

	foreach(cell, scripts)
		sw_scripts_add_guarded(lfirst(cell),
							   psprintf("DROP %s IF EXISTS %s", kind, quote_identifier(name)),
							   "dependent_objects_still_exist OR insufficient_privilege", "NULL");
}

static void
drop_types(List *scripts, const List *types)
{
	ListCell *cell;
	ListCell *type;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		foreach(type, types)
		{
			SwRemoteName name = sw_types_name(lfirst_oid(type));

			appendStringInfo(&script->sql, "%s%s%s",
							 foreach_current_index(type) == 0 ? "DROP TYPE IF EXISTS " : ", ",
							 sw_catalog_quoted_name(script->node_id, &name),
							 lnext(types, type) == NULL ? ";\n" : "");
		}
	}
}

void
sw_objects_drop(List *scripts, Oid class_id, Oid object_id)
{
	if (class_id == TypeRelationId)
		drop_types(scripts, list_make1_oid(object_id));
	else if (class_id == ExtensionRelationId)
		drop_if_unused(scripts, "EXTENSION", get_extension_name(object_id));
	else if (strcmp(get_namespace_name(object_id), "public") != 0)
		drop_if_unused(scripts, "SCHEMA", get_namespace_name(object_id));
}

void
sw_objects_drop_all(List *scripts)
{
	List *extensions = sw_store_objects(ExtensionRelationId);
	List *schemas = sw_store_objects(NamespaceRelationId);
	ListCell *cell;

	drop_types(scripts, sw_store_objects(TypeRelationId));

	/* An extension is newer than those that it requires. */
	for (int i = list_length(extensions) - 1; i >= 0; i--)
		sw_objects_drop(scripts, ExtensionRelationId, list_nth_oid(extensions, i));
	foreach(cell, schemas)
		sw_objects_drop(scripts, NamespaceRelationId, lfirst_oid(cell));
}
