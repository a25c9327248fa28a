/*
 * Putting on every worker the schemas, extensions, types, collations and functions needed there.
 *
 * All that a check or a generated column could use is provided with it, so whether it ships never
 * changes afterwards. An object stays on the workers until it is dropped here.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "commands.h"
#include "compat.h"
#include "shape.h"
#include "system_rows.h"

typedef struct Provision
{
	List *scripts;
	bool new_worker; /* it gets what the catalog lists, and not what the catalog lacks */
	ObjectAddresses *seen;
	Oid vouched;	   /* a function that may go */
	bool trusts_owner; /* so may any immutable one that a superuser owns */
} Provision;

static void provide(Provision *provision, Oid class_id, Oid object_id);

static void
provide_dependencies(Provision *provision, Oid class_id, Oid object_id)
{
	List *dependencies = sw_system_dependencies(class_id, object_id, false);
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
	List *dependents = sw_system_dependencies(class_id, object_id, true);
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
create(Provision *provision, Oid class_id, Oid object_id)
{
	sw_object_create(provision->scripts, sw_object_shape_of(class_id, object_id));
}

void
sw_objects_check_schema_name(const char *name)
{
	/* The hidden tables of global indexes are there, and no user's. */
	if (strcmp(name, SW_PARTITION_SCHEMA) == 0)
		return;
	if (strcmp(name, SW_SCHEMA) == 0 ||
		strncmp(name, SW_SHARD_SCHEMA_PREFIX, strlen(SW_SHARD_SCHEMA_PREFIX)) == 0)
		ereport(ERROR, (errcode(ERRCODE_RESERVED_NAME),
						errmsg("schema name \"%s\" is reserved on workers", name),
						errhint("Use another schema.")));
}

static void
provide_schema(Provision *provision, Oid schema_id)
{
	if (IsCatalogNamespace(schema_id))
		return;
	if (isAnyTempNamespace(schema_id))
		sw_refuse("workers cannot have a temporary object", "Create it in another schema.");
	sw_objects_check_schema_name(get_namespace_name(schema_id));
	if (claim(provision, NamespaceRelationId, schema_id))
		create(provision, NamespaceRelationId, schema_id);
}

static void
provide_for_type(Provision *provision, Oid type)
{
	List *components = sw_types_components(type);
	List *collations = sw_types_collations(type);
	ListCell *cell;

	foreach(cell, components)
		provide(provision, TypeRelationId, lfirst_oid(cell));
	foreach(cell, collations)
		provide(provision, CollationRelationId, lfirst_oid(cell));
	provide(provision, NamespaceRelationId, get_namespace_oid(sw_types_name(type).schema, false));
	if (get_typtype(type) == TYPTYPE_RANGE)
		provide(provision, NamespaceRelationId,
				get_namespace_oid(sw_types_name(get_range_multirange(type)).schema, false));
	provide_for_constraints(provision, TypeRelationId, type);
}

static void
provide_type(Provision *provision, Oid type)
{
	char kind = get_typtype(type);

	if (sw_types_refusal(type) != NULL)
		return;

	/* An array or a multirange comes with what it is made of. */
	if (kind == TYPTYPE_BASE || kind == TYPTYPE_MULTIRANGE)
		provide(provision, TypeRelationId, linitial_oid(sw_types_components(type)));
	else if (claim(provision, TypeRelationId, type))
	{
		provide_for_type(provision, type);
		sw_types_create(provision->scripts, type);
	}
}

/* Its types, and whatever its defaults and a body in standard SQL use. */
static void
provide_for_function(Provision *provision, Oid function)
{
	List *needs = sw_system_dependencies(ProcedureRelationId, function, false);
	ListCell *cell;

	provide_dependencies(provision, ProcedureRelationId, function);
	foreach(cell, needs)
	{
		Form_pg_depend need = lfirst(cell);
		ObjectAddress needed = {need->refclassid, need->refobjid, 0};

		if (need->deptype == DEPENDENCY_NORMAL && needed.objectId >= FirstNormalObjectId &&
			!sw_catalog_on_workers(needed.classId, needed.objectId))
			sw_refuse(psprintf("workers cannot have function %s, which needs %s",
							   format_procedure(function), getObjectDescription(&needed, false)),
					  "Call create_distributed_function() for the functions that it uses, and "
					  "keep tables out of it.");
	}
}

static bool
may_run_on_workers(const Provision *provision, Oid function)
{
	Form_pg_proc form = sw_system_form(PROCOID, function);

	return provision->new_worker || function == provision->vouched ||
		   (provision->trusts_owner && form->provolatile == PROVOLATILE_IMMUTABLE &&
			superuser_arg(form->proowner));
}

static void
provide_own(Provision *provision, Oid class_id, Oid object_id)
{
	if (class_id == NamespaceRelationId)
		provide_schema(provision, object_id);
	else if (class_id == TypeRelationId)
		provide_type(provision, object_id);
	else if (class_id == ProcedureRelationId)
	{
		if (!may_run_on_workers(provision, object_id) || !claim(provision, class_id, object_id))
			return;
		provide_for_function(provision, object_id);
		create(provision, class_id, object_id);
	}
	else if (class_id == CollationRelationId ||
			 (class_id == ExtensionRelationId &&
			  strcmp(get_extension_name(object_id), SW_EXTENSION_NAME) != 0))
	{
		if (!claim(provision, class_id, object_id))
			return;
		provide_dependencies(provision, class_id, object_id);
		create(provision, class_id, object_id);
	}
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
	if (!OidIsValid(extension) || class_id == NamespaceRelationId)
		provide_own(provision, class_id, object_id);
}

void
sw_objects_provide(List *scripts, Oid relid)
{
	Provision provision = {scripts, false, new_object_addresses()};
	Relation relation = table_open(relid, NoLock);
	List *index_ids = RelationGetIndexList(relation);
	bool is_distributed = sw_catalog_distributed_table(relid) != NULL;
	ListCell *cell;

	/* Shards cannot do without the functions of indexes and of a partition key. */
	provision.trusts_owner = is_distributed;
	provide(&provision, NamespaceRelationId, RelationGetNamespace(relation));
	provide_dependencies(&provision, RelationRelationId, relid);
	foreach(cell, index_ids)
		provide_dependencies(&provision, RelationRelationId, lfirst_oid(cell));
	provision.trusts_owner = false;
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		if (TupleDescAttr(RelationGetDescr(relation), i)->attgenerated != '\0')
			provide_dependencies(&provision, AttrDefaultRelationId,
								 GetAttrDefaultOid(relid, (AttrNumber) (i + 1)));
	}
	if (is_distributed)
		provide_for_constraints(&provision, RelationRelationId, relid);
	table_close(relation, NoLock);
}

void
sw_objects_provide_for(List *scripts, Oid class_id, Oid object_id)
{
	Provision provision = {scripts, false, new_object_addresses()};

	if (class_id == TypeRelationId)
		provide_for_type(&provision, object_id);
	else if (class_id == ProcedureRelationId)
		provide_for_function(&provision, object_id);
	else
		provide_dependencies(&provision, class_id, object_id);
}

void
sw_objects_provide_one(List *scripts, Oid class_id, Oid object_id)
{
	Provision provision = {scripts, false, new_object_addresses()};

	provide(&provision, class_id, object_id);
}

void
sw_objects_vouch(List *scripts, Oid function)
{
	Provision provision = {scripts, false, new_object_addresses(), .vouched = function};

	provide(&provision, ProcedureRelationId, function);
}

/* None needs one of a later class, except through what provide() follows. */
static const Oid object_classes[] = {NamespaceRelationId, ExtensionRelationId, CollationRelationId,
									 TypeRelationId, ProcedureRelationId};

void
sw_objects_provide_all(List *scripts, ObjectAddresses *present)
{
	Provision provision = {scripts, true, present};
	ListCell *cell;

	/* A function's body may call one that comes later. */
	foreach(cell, scripts)
		appendStringInfoString(&((SwScript *) lfirst(cell))->sql,
							   "SET LOCAL check_function_bodies = off;\n");
	for (size_t i = 0; i < lengthof(object_classes); i++)
	{
		List *object_ids = sw_store_objects(object_classes[i]);

		foreach(cell, object_ids)
			provide(&provision, object_classes[i], lfirst_oid(cell));
	}
}

/* Together they may depend on each other in any order. The server's own tables may use them. */
static void
drop_together(List *scripts, Oid class_id, const List *object_ids)
{
	ListCell *cell;
	ListCell *object;

	foreach(cell, object_ids != NIL ? scripts : NIL)
	{
		SwScript *script = lfirst(cell);
		StringInfoData sql;

		initStringInfo(&sql);
		foreach(object, object_ids)
		{
			const SwObjectShape *shape = sw_object_shape_of(class_id, lfirst_oid(object));

			appendStringInfo(
				&sql, "%s%s%s", sql.len == 0 ? psprintf("DROP %s IF EXISTS ", shape->kind) : ", ",
				sw_catalog_quoted_name(script->node_id, &shape->name), shape->arguments);
		}
		sw_scripts_add_guarded(script, sql.data,
							   "dependent_objects_still_exist OR insufficient_privilege", "NULL");
	}
}

void
sw_objects_drop_all(List *scripts)
{
	for (int i = (int) lengthof(object_classes) - 1; i >= 0; i--)
	{
		Oid class_id = object_classes[i];
		List *object_ids = sw_store_objects(class_id);

		if (class_id == ProcedureRelationId || class_id == TypeRelationId)
		{
			drop_together(scripts, class_id, object_ids);
			continue;
		}

		/* An extension is newer than those that it requires. */
		for (int j = list_length(object_ids) - 1; j >= 0; j--)
			sw_object_drop(scripts, sw_object_shape_of(class_id, list_nth_oid(object_ids, j)));
	}
}
