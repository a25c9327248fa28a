/*
 * Which types can be on workers, and what they are made of.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_range.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "shape.h"
#include "ship.h"
#include "system_rows.h"

List *
sw_types_fields(Oid type)
{
	TupleDesc descriptor = lookup_rowtype_tupdesc_copy(type, -1);
	List *fields = NIL;

	for (int i = 0; i < descriptor->natts; i++)
	{
		if (!TupleDescAttr(descriptor, i)->attisdropped)
			fields = lappend(fields, TupleDescAttr(descriptor, i));
	}
	return fields;
}

SwRemoteName
sw_types_name(Oid type)
{
	Form_pg_type form = sw_system_form(TYPEOID, type);

	return (SwRemoteName){get_namespace_name(form->typnamespace), NameStr(form->typname)};
}

List *
sw_types_components(Oid type)
{
	Form_pg_type form = sw_system_form(TYPEOID, type);
	List *components = NIL;
	ListCell *cell;

	check_stack_depth();
	if (form->typtype == TYPTYPE_DOMAIN)
		return list_make1_oid(form->typbasetype);
	if (form->typtype == TYPTYPE_RANGE)
		return list_make1_oid(get_range_subtype(type));
	if (form->typtype == TYPTYPE_MULTIRANGE)
		return list_make1_oid(get_multirange_range(type));
	if (form->typtype != TYPTYPE_COMPOSITE)
		return IsTrueArrayType(form) ? list_make1_oid(form->typelem) : NIL;

	List *fields = sw_types_fields(type);

	foreach(cell, fields)
		components =
			list_append_unique_oid(components, ((Form_pg_attribute) lfirst(cell))->atttypid);
	return components;
}

List *
sw_types_collations(Oid type)
{
	List *fields = get_typtype(type) == TYPTYPE_COMPOSITE ? sw_types_fields(type) : NIL;
	List *collations = list_make2_oid(get_typcollation(type), get_range_collation(type));
	ListCell *cell;

	foreach(cell, fields)
		collations = lappend_oid(collations, ((Form_pg_attribute) lfirst(cell))->attcollation);
	return collations;
}

static bool
is_plain_range(Form_pg_range range)
{
	return !OidIsValid(range->rngcanonical) &&
		   range->rngsubopc == GetDefaultOpClass(range->rngsubtype, BTREE_AM_OID);
}

/* What is wrong with the type itself, whatever it is made of. */
static const char *
own_problem(Form_pg_type form)
{
	if (form->oid == ACLITEMOID || form->oid == PG_NODE_TREEOID ||
		sw_ship_type_names_objects(form->oid))
		return "refers to objects of the coordinator by their OIDs";
	if (sw_ship_type_input_runs_user_code(form->oid))
		return "cannot be read without running the checks of a domain within it";
	if (form->oid < FirstGenbkiObjectId || IsTrueArrayType(form) ||
		OidIsValid(sw_catalog_extension_of(TypeRelationId, form->oid)))
		return NULL;
	if (form->oid < FirstNormalObjectId)
		return "belongs to the system catalogs";
	if (isAnyTempNamespace(form->typnamespace))
		return "is temporary";
	if (form->typnamespace == get_namespace_oid("public", true) &&
		SearchSysCacheExists2(TYPENAMENSP, NameGetDatum(&form->typname),
							  ObjectIdGetDatum(PG_CATALOG_NAMESPACE)))
		return "is in schema public and has the name of a built-in type";
	if (form->typtype == TYPTYPE_BASE)
		return "is a base type that belongs to no extension";
	if (form->typtype == TYPTYPE_COMPOSITE &&
		get_rel_relkind(form->typrelid) != RELKIND_COMPOSITE_TYPE)
		return "is the row type of a table or view";
	if (form->typtype == TYPTYPE_RANGE && !is_plain_range(sw_system_form(RANGETYPE, form->oid)))
		return "has its own canonical function or operator class";
	return NULL;
}

static const char *
enum_problem(Form_pg_type form)
{
	return form->typtype == TYPTYPE_ENUM ? "hashes OIDs, which differ between nodes" : NULL;
}

static const char *
find_problem(Oid type, const char *(*problem_of)(Form_pg_type form))
{
	const char *problem = problem_of(sw_system_form(TYPEOID, type));
	List *components = sw_types_components(type);
	ListCell *cell;

	if (problem != NULL)
		return psprintf("Type %s %s.", format_type_be(type), problem);
	foreach(cell, components)
	{
		if (problem == NULL)
			problem = find_problem(lfirst_oid(cell), problem_of);
	}
	return problem;
}

const char *
sw_types_refusal(Oid type)
{
	return find_problem(type, own_problem);
}

const char *
sw_types_key_refusal(Oid type)
{
	const char *refusal = find_problem(type, enum_problem);

	if (refusal == NULL &&
		!OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC)->hash_extended_proc))
		return psprintf("Type %s has no hash function.", format_type_be(type));
	return refusal != NULL ? refusal : sw_types_refusal(type);
}
