/*
 * Keeps xml whole when it travels as text.
 *
 * Its output function rewrites the declaration and drops a leading newline, each time. Given one
 * more newline in front, it drops just that. A worker cannot make such a value, so it casts to
 * text, which changes no byte, and takes arrays and rows apart to get at the xml in them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog.h"
#include "exact_text.h"
#include "ship.h"

#define FUNCTION_NAME "exact_text"

static Datum
shield_array(ArrayType *array)
{
	Oid type = ARR_ELEMTYPE(array);
	const TypeCacheEntry *element = lookup_type_cache(type, 0);
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(array, type, element->typlen, element->typbyval, element->typalign, &values,
					  &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			values[i] = sw_exact_text_shield(values[i], type);
	}
	return PointerGetDatum(construct_md_array(values, nulls, ARR_NDIM(array), ARR_DIMS(array),
											  ARR_LBOUND(array), type, element->typlen,
											  element->typbyval, element->typalign));
}

static Datum
shield_row(HeapTupleHeader header)
{
	TupleDesc fields =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	HeapTupleData row = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(fields->natts * sizeof(Datum));
	bool *nulls = palloc(fields->natts * sizeof(bool));

	heap_deform_tuple(&row, fields, values, nulls);
	for (int i = 0; i < fields->natts; i++)
	{
		if (!nulls[i] && !TupleDescAttr(fields, i)->attisdropped)
			values[i] = sw_exact_text_shield(values[i], TupleDescAttr(fields, i)->atttypid);
	}

	HeapTuple shielded = heap_form_tuple(fields, values, nulls);

	ReleaseTupleDesc(fields);
	return PointerGetDatum(shielded->t_data);
}

Datum
sw_exact_text_shield(Datum value, Oid type)
{
	if (!sw_ship_type_holds_xml(type))
		return value;
	check_stack_depth();
	type = getBaseType(type);
	if (type == XMLOID)
		return DirectFunctionCall2(textcat, CStringGetTextDatum("\n"), value);
	if (type_is_array(type))
		return shield_array(DatumGetArrayTypeP(value));
	return type_is_rowtype(type) ? shield_row(DatumGetHeapTupleHeader(value)) : value;
}

static bool
shield_constants(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, shield_constants, NULL, 0);
	if (!IsA(node, Const))
		return expression_tree_walker(node, shield_constants, NULL);

	Const *constant = (Const *) node;

	if (!constant->constisnull && !constant->constbyval)
		constant->constvalue = sw_exact_text_shield(constant->constvalue, constant->consttype);
	return false;
}

void
sw_exact_text_shield_constants(Node *node)
{
	(void) shield_constants(node, NULL);
}

Oid
sw_exact_text_function(Oid type)
{
	return sw_ship_type_holds_xml(type) && getBaseType(type) != XMLOID
			   ? sw_catalog_own_function(FUNCTION_NAME)
			   : InvalidOid;
}

char *
sw_exact_text_print(const char *column, Oid type)
{
	if (OidIsValid(sw_exact_text_function(type)))
		return psprintf(SW_SCHEMA "." FUNCTION_NAME "(%s)", column);
	return psprintf("%s::pg_catalog.text", column);
}

char *
sw_exact_text_worker_sql(void)
{
	Datum function = ObjectIdGetDatum(sw_catalog_own_function(FUNCTION_NAME));

	return TextDatumGetCString(DirectFunctionCall1(pg_get_functiondef, function));
}
