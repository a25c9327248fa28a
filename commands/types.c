/*
 * Which types can be on workers, and how the user's own are created there.
 *
 * A worker's copy has no default, and of a domain's checks only those that ship and that every
 * stored value has passed. The coordinator checks all of them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_range.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "shape.h"
#include "ship.h"

static void *
copy_row(int cache, Oid id)
{
	HeapTuple row = SearchSysCacheCopy1(cache, ObjectIdGetDatum(id));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for type %u", id);
	return GETSTRUCT(row);
}

/* Of Form_pg_attribute. */
static List *
fields_of(Oid type)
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
	Form_pg_type form = copy_row(TYPEOID, type);

	return (SwRemoteName){get_namespace_name(form->typnamespace), NameStr(form->typname)};
}

List *
sw_types_components(Oid type)
{
	Form_pg_type form = copy_row(TYPEOID, type);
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

	List *fields = fields_of(type);

	foreach(cell, fields)
		components =
			list_append_unique_oid(components, ((Form_pg_attribute) lfirst(cell))->atttypid);
	return components;
}

static bool
has_only_shared_collations(Form_pg_type form)
{
	List *fields = form->typtype == TYPTYPE_COMPOSITE ? fields_of(form->oid) : NIL;
	ListCell *cell;

	foreach(cell, fields)
	{
		if (((Form_pg_attribute) lfirst(cell))->attcollation >= FirstNormalObjectId)
			return false;
	}
	return form->typcollation < FirstNormalObjectId &&
		   get_range_collation(form->oid) < FirstNormalObjectId;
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
	if (form->typtype == TYPTYPE_RANGE && !is_plain_range(copy_row(RANGETYPE, form->oid)))
		return "has its own canonical function or operator class";
	return has_only_shared_collations(form) ? NULL : "uses a collation that is not built in";
}

static const char *
enum_problem(Form_pg_type form)
{
	return form->typtype == TYPTYPE_ENUM ? "hashes OIDs, which differ between nodes" : NULL;
}

static const char *
find_problem(Oid type, const char *(*problem_of)(Form_pg_type form))
{
	const char *problem = problem_of(copy_row(TYPEOID, type));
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

static void
append_type(StringInfo sql, Oid type, int32 typmod, Oid collation)
{
	appendStringInfoString(sql, format_type_with_typemod(type, typmod));
	if (collation != get_typcollation(type))
		appendStringInfo(sql, " COLLATE %s", generate_collation_name(collation));
}

static void
append_enum(StringInfo sql, Oid type)
{
	Relation labels = table_open(EnumRelationId, AccessShareLock);
	Relation index = index_open(EnumTypIdSortOrderIndexId, AccessShareLock);
	const char *separator = "";
	ScanKeyData condition;
	HeapTuple row;

	ScanKeyInit(&condition, Anum_pg_enum_enumtypid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(type));

	SysScanDesc scan = systable_beginscan_ordered(labels, index, NULL, 1, &condition);

	appendStringInfoString(sql, "ENUM (");
	while (HeapTupleIsValid(row = systable_getnext_ordered(scan, ForwardScanDirection)))
	{
		appendStringInfo(sql, "%s%s", separator,
						 quote_literal_cstr(NameStr(((Form_pg_enum) GETSTRUCT(row))->enumlabel)));
		separator = ", ";
	}
	appendStringInfoChar(sql, ')');
	systable_endscan_ordered(scan);
	index_close(index, AccessShareLock);
	table_close(labels, AccessShareLock);
}

static void
append_domain(StringInfo sql, Form_pg_type form)
{
	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyData condition;
	HeapTuple row;

	append_type(sql, form->typbasetype, form->typtypmod, form->typcollation);
	if (form->typnotnull)
		appendStringInfoString(sql, " NOT NULL");
	ScanKeyInit(&condition, Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(form->oid));

	SysScanDesc scan =
		systable_beginscan(constraints, ConstraintTypidIndexId, true, NULL, 1, &condition);

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(row);
		bool isnull;

		if (constraint->contype != CONSTRAINT_CHECK || !constraint->convalidated)
			continue;

		Node *expression = stringToNode(TextDatumGetCString(
			heap_getattr(row, Anum_pg_constraint_conbin, RelationGetDescr(constraints), &isnull)));

		if (sw_ship_stored_refusal(expression) == NULL)
			appendStringInfo(sql, " CONSTRAINT %s CHECK (%s)",
							 quote_identifier(NameStr(constraint->conname)),
							 deparse_expression(expression, NIL, false, false));
	}
	systable_endscan(scan);
	table_close(constraints, AccessShareLock);
}

static void
append_composite(StringInfo sql, Oid type)
{
	List *fields = fields_of(type);
	ListCell *cell;

	appendStringInfoChar(sql, '(');
	foreach(cell, fields)
	{
		Form_pg_attribute field = lfirst(cell);

		appendStringInfo(sql, "%s%s ", foreach_current_index(cell) > 0 ? ", " : "",
						 quote_identifier(NameStr(field->attname)));
		append_type(sql, field->atttypid, field->atttypmod, field->attcollation);
	}
	appendStringInfoChar(sql, ')');
}

/* The difference function is left out: it only tunes GiST indexes. */
static void
append_range(StringInfo sql, Form_pg_range range, int node_id)
{
	SwRemoteName multirange = sw_types_name(range->rngmultitypid);

	appendStringInfo(sql, "RANGE (subtype = %s, multirange_type_name = %s",
					 format_type_be(range->rngsubtype),
					 sw_catalog_quoted_name(node_id, &multirange));
	if (OidIsValid(range->rngcollation))
		appendStringInfo(sql, ", collation = %s", generate_collation_name(range->rngcollation));
	appendStringInfoChar(sql, ')');
}

void
sw_types_create(List *scripts, Oid type)
{
	Form_pg_type form = copy_row(TYPEOID, type);
	SwRemoteName name = sw_types_name(type);
	SwPrintState printing;
	ListCell *cell;

	sw_ship_print_begin(&printing);
	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		appendStringInfo(&script->sql, "CREATE %s %s AS ",
						 form->typtype == TYPTYPE_DOMAIN ? "DOMAIN" : "TYPE",
						 sw_catalog_quoted_name(script->node_id, &name));
		if (form->typtype == TYPTYPE_ENUM)
			append_enum(&script->sql, type);
		else if (form->typtype == TYPTYPE_DOMAIN)
			append_domain(&script->sql, form);
		else if (form->typtype == TYPTYPE_COMPOSITE)
			append_composite(&script->sql, type);
		else
			append_range(&script->sql, copy_row(RANGETYPE, type), script->node_id);
		appendStringInfoString(&script->sql, ";\n");
	}
	sw_ship_print_end(&printing);
}
