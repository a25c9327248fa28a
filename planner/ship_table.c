/*
 * What follows from the shipping rules for a table's columns and checks, and for types.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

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

bool
sw_ship_worker_enforces_all(Relation relation)
{
	TupleDesc columns = RelationGetDescr(relation);

	if (columns->constr == NULL)
		return true;
	for (int i = 0; i < columns->constr->num_check; i++)
	{
		if (sw_ship_stored_refusal(stringToNode(columns->constr->check[i].ccbin)) != NULL)
			return false;
	}
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attgenerated && !sw_ship_worker_generates(relation, column->attnum))
			return false;
	}
	return true;
}
