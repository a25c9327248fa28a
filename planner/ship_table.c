/*
 * What follows from the shipping rules for a table's columns and checks, and for types.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog.h"
#include "hierarchy.h"
#include "root.h"
#include "ship.h"

typedef bool (*TypeTest)(Form_pg_type type);

static bool any_part(Oid type_id, TypeTest test);

static bool
any_field(Oid type_id, TypeTest test)
{
	TupleDesc fields = lookup_rowtype_tupdesc(type_id, -1);
	bool found = false;

	for (int i = 0; i < fields->natts && !found; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);

		found = !field->attisdropped && any_part(field->atttypid, test);
	}
	ReleaseTupleDesc(fields);
	return found;
}

/* Does the test hold for the type or for any type that it is made of? */
static bool
any_part(Oid type_id, TypeTest test)
{
	HeapTuple row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type_id));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for type %u", type_id);

	Form_pg_type type = (Form_pg_type) GETSTRUCT(row);
	bool found;

	if (test(type))
		found = true;
	else if (type->typtype == TYPTYPE_DOMAIN)
		found = any_part(type->typbasetype, test);
	else if (type->typtype == TYPTYPE_COMPOSITE)
		found = any_field(type_id, test);
	else if (type->typtype == TYPTYPE_RANGE)
		found = any_part(get_range_subtype(type_id), test);
	else if (type->typtype == TYPTYPE_MULTIRANGE)
		found = any_part(get_multirange_range(type_id), test);
	else
		found = IsTrueArrayType(type) && any_part(type->typelem, test);
	ReleaseSysCache(row);
	return found;
}

static bool
lacks_binary_form(Form_pg_type type)
{
	/* The first three cannot receive the empty value that they send; xml rewrites its prolog. */
	if (type->oid == INT2VECTOROID || type->oid == OIDVECTOROID || type->oid == TSQUERYOID ||
		type->oid == XMLOID)
		return true;
	return !OidIsValid(type->typsend) || !OidIsValid(type->typreceive) ||
		   (type->typtype == TYPTYPE_PSEUDO && type->oid != VOIDOID);
}

static bool
names_object(Form_pg_type type)
{
	switch (type->oid)
	{
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case REGNAMESPACEOID:
		case REGOPERATOROID:
		case REGOPEROID:
		case REGPROCEDUREOID:
		case REGPROCOID:
		case REGROLEOID:
		case REGTYPEOID:
			return true;
		default:
			return false;
	}
}

bool
sw_ship_type_is_binary(Oid type)
{
	return !any_part(type, lacks_binary_form);
}

bool
sw_ship_type_names_objects(Oid type)
{
	return any_part(type, names_object);
}

bool
sw_ship_is_type_name(const char *name)
{
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
							   ObjectIdGetDatum(get_namespace_oid("public", true)));

	return OidIsValid(type) && sw_catalog_on_workers(TypeRelationId, type);
}

static bool
is_xml(Form_pg_type type)
{
	return type->oid == XMLOID;
}

bool
sw_ship_type_holds_xml(Oid type)
{
	return any_part(type, is_xml);
}

static bool
is_domain(Form_pg_type type)
{
	return type->typtype == TYPTYPE_DOMAIN;
}

bool
sw_ship_type_holds_domain(Oid type)
{
	return any_part(type, is_domain);
}

/* Not by way of the type cache, which runs the checks' constant parts as it loads them. */
static bool
has_unshipped_check(Form_pg_type type)
{
	if (!is_domain(type))
		return false;

	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyData condition;
	bool found = false;
	HeapTuple row;

	ScanKeyInit(&condition, Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(type->oid));

	SysScanDesc scan =
		systable_beginscan(constraints, ConstraintTypidIndexId, true, NULL, 1, &condition);

	while (!found && HeapTupleIsValid(row = systable_getnext(scan)))
	{
		bool isnull;
		Datum check =
			heap_getattr(row, Anum_pg_constraint_conbin, RelationGetDescr(constraints), &isnull);

		found = !isnull && sw_ship_stored_refusal(stringToNode(TextDatumGetCString(check))) != NULL;
	}
	systable_endscan(scan);
	table_close(constraints, AccessShareLock);
	return found;
}

static bool
is_range_with_unshipped_check(Form_pg_type type)
{
	return type->typtype == TYPTYPE_RANGE && any_part(type->oid, has_unshipped_check);
}

/* The codec gets round the checks of a bare domain, and of one within a binary array or row. */
bool
sw_ship_type_input_runs_user_code(Oid type)
{
	return any_part(getBaseType(type), sw_ship_type_is_binary(type) ? is_range_with_unshipped_check
																	: has_unshipped_check);
}

static bool
is_vouched(Oid function, void *context)
{
	return sw_catalog_is_vouched(function);
}

static bool
calls_vouched_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return check_functions_in_node(node, is_vouched, NULL) ||
		   expression_tree_walker(node, calls_vouched_function, NULL);
}

/* A function can be vouched for after workers have got the table without what calls it. */
const char *
sw_ship_stored_refusal(Node *expression)
{
	const char *refusal = sw_ship_index_refusal(expression);

	return refusal == NULL && calls_vouched_function(expression, NULL)
			   ? "it calls a function that is not built in"
			   : refusal;
}

bool
sw_ship_worker_generates(Relation relation, AttrNumber attnum)
{
	char generated = TupleDescAttr(RelationGetDescr(relation), attnum - 1)->attgenerated;

	if (generated != ATTRIBUTE_GENERATED_STORED)
		return generated != '\0';
	return sw_ship_stored_refusal(build_column_default(relation, attnum)) == NULL;
}

List *
sw_ship_written_columns(Relation relation)
{
	TupleDesc columns = RelationGetDescr(relation);
	List *written = NIL;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (!column->attisdropped && !sw_ship_worker_generates(relation, column->attnum))
			written = lappend_int(written, column->attnum);
	}
	return written;
}

/* A worker keeps it, and would not be running a function on which the user lacks EXECUTE. */
static bool
runs_for_anyone(Node *expression)
{
	return sw_ship_stored_refusal(expression) == NULL && sw_ship_refusal(expression) == NULL;
}

static bool
enforces_own(Relation relation)
{
	TupleDesc columns = RelationGetDescr(relation);

	if (columns->constr == NULL)
		return true;

	for (int i = 0; i < columns->constr->num_check; i++)
	{
		if (!runs_for_anyone(stringToNode(columns->constr->check[i].ccbin)))
			return false;
	}
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attgenerated &&
			!runs_for_anyone(build_column_default(relation, column->attnum)))
			return false;
	}
	return true;
}

/* A leaf has all of its root's checks, and mostly no others. */
static bool
enforces_in_leaves(Relation root)
{
	List *leaves = sw_hierarchy_leaves(RelationGetRelid(root), NoLock);
	bool enforces = true;
	ListCell *cell;

	foreach(cell, leaves)
	{
		if (!enforces || sw_root_class_of(lfirst_oid(cell))->relchecks <= root->rd_rel->relchecks)
			continue;

		Relation leaf = table_open(lfirst_oid(cell), AccessShareLock);

		enforces = enforces_own(leaf);
		table_close(leaf, NoLock);
	}
	return enforces;
}

bool
sw_ship_worker_enforces_all(Relation relation)
{
	Oid relid = RelationGetRelid(relation);

	/* A worker cannot tell which values of a failing row the user may be shown. */
	if (RelationGetDescr(relation)->constr != NULL && !sw_catalog_may_read_all(relid))
		return false;
	return enforces_own(relation) &&
		   (!sw_hierarchy_is_partitioned(relid) || enforces_in_leaves(relation));
}

bool
sw_ship_fits_array(const Node *value)
{
	Oid type = getBaseType(exprType(value));

	return OidIsValid(get_array_type(type)) && sw_catalog_on_workers(TypeRelationId, type) &&
		   sw_ship_type_is_binary(type) && !sw_ship_type_names_objects(type) &&
		   sw_catalog_on_workers(CollationRelationId, exprCollation(value));
}
