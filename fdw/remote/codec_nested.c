/*
 * Receives arrays and rows that hold values of a domain, without checking those again.
 *
 * PostgreSQL's own functions would run the domain's checks, and so its owner's code, as whoever
 * reads the table. On one server, reading runs none.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "codec.h"

/* array_recv keeps its element's receive function between calls, so it can be given another. */
static Datum
receive_array(StringInfo message, Oid element)
{
	ArrayMetaState state = {.element_type = element,
							.typioparam = element,
							.proc = {.fn_addr = sw_codec_receive_nested, .fn_strict = true}};
	FmgrInfo function;

	get_typlenbyvalalign(element, &state.typlen, &state.typbyval, &state.typalign);
	fmgr_info(F_ARRAY_RECV, &function);
	function.fn_extra = &state;
	return ReceiveFunctionCall(&function, message, element, -1);
}

static Datum
receive_field(StringInfo message, Oid type, bool *isnull)
{
	(void) pq_getmsgint(message, sizeof(Oid)); /* the type, as the worker numbers it */

	int length = (int) pq_getmsgint(message, sizeof(int32));
	StringInfoData field;

	*isnull = length == -1;
	if (*isnull)
		return (Datum) 0;
	initStringInfo(&field);
	appendBinaryStringInfo(&field, pq_getmsgbytes(message, length), length);

	Datum value = DirectFunctionCall3(sw_codec_receive_nested, PointerGetDatum(&field),
									  ObjectIdGetDatum(type), Int32GetDatum(-1));

	pq_getmsgend(&field);
	return value;
}

/* Too few or too many fields show as a message of the wrong length. */
static Datum
receive_row(StringInfo message, Oid type)
{
	TupleDesc fields = lookup_rowtype_tupdesc(type, -1);
	Datum *values = palloc0(fields->natts * sizeof(Datum));
	bool *nulls = palloc(fields->natts * sizeof(bool));

	(void) pq_getmsgint(message, sizeof(int32));
	for (int i = 0; i < fields->natts; i++)
	{
		nulls[i] = true;
		if (!TupleDescAttr(fields, i)->attisdropped)
			values[i] = receive_field(message, TupleDescAttr(fields, i)->atttypid, &nulls[i]);
	}

	/* A copy, because array_recv frees its elements. */
	Datum row = heap_copy_tuple_as_datum(heap_form_tuple(fields, values, nulls), fields);

	ReleaseTupleDesc(fields);
	return row;
}

Datum
sw_codec_receive_nested(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	Oid type = getBaseType(PG_GETARG_OID(1));
	Oid function;
	Oid io_param;

	check_stack_depth();
	getTypeBinaryInputInfo(type, &function, &io_param);
	if (function == F_ARRAY_RECV)
		return receive_array(message, io_param);
	if (function == F_RECORD_RECV)
		return receive_row(message, type);
	return OidReceiveFunctionCall(function, message, io_param, -1);
}
