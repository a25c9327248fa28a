/*
 * Aggregates that join the workers' parts of an array_agg or a JSON aggregate, in linear time.
 */
#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "compat.h"

PG_FUNCTION_INFO_V1(sw_concatenate_add_array);
PG_FUNCTION_INFO_V1(sw_concatenate_finish_array);
PG_FUNCTION_INFO_V1(sw_concatenate_add_json);
PG_FUNCTION_INFO_V1(sw_concatenate_finish_json);

static MemoryContext
group_memory(FunctionCallInfo fcinfo)
{
	MemoryContext memory;

	if (!AggCheckCallContext(fcinfo, &memory))
		elog(ERROR, "aggregate support function called in non-aggregate context");
	return memory;
}

static void *
state_of(FunctionCallInfo fcinfo)
{
	return PG_ARGISNULL(0) ? NULL : PG_GETARG_POINTER(0);
}

static Datum
return_state(FunctionCallInfo fcinfo, void *state)
{
	fcinfo->isnull = state == NULL;
	PG_RETURN_POINTER(state);
}

/* Takes a part apart into what array_agg was given, and collects that in the same way again. */
Datum
sw_concatenate_add_array(PG_FUNCTION_ARGS)
{
	MemoryContext memory = group_memory(fcinfo);
	ArrayBuildStateAny *state = state_of(fcinfo);
	ArrayType *part = PG_ARGISNULL(1) ? NULL : PG_GETARG_ARRAYTYPE_P(1);

	if (part == NULL || ARR_NDIM(part) == 0)
		return return_state(fcinfo, state);

	bool of_arrays = ARR_NDIM(part) > 1;
	Oid type = of_arrays ? get_fn_expr_argtype(fcinfo->flinfo, 1) : ARR_ELEMTYPE(part);

	if (state == NULL)
	{
		state = MemoryContextAllocZero(memory, sizeof(ArrayBuildStateAny));
		if (of_arrays)
			state->arraystate = initArrayResultArr(type, InvalidOid, memory, false);
		else
			state->scalarstate = initArrayResult(type, memory, false);
	}
	if (of_arrays != (state->arraystate != NULL))
		ereport(ERROR, (errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
						errmsg("cannot accumulate arrays of different dimensionality")));

	ArrayIterator items = array_create_iterator(part, ARR_NDIM(part) - 1, NULL);
	Datum item;
	bool isnull;

	while (array_iterate(items, &item, &isnull))
		(void) accumArrayResultAny(state, item, isnull, type, memory);
	return return_state(fcinfo, state);
}

Datum
sw_concatenate_finish_array(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	return makeArrayResultAny(state_of(fcinfo), CurrentMemoryContext, false);
}

static bool
starts_with(const char *data, int length, const char *prefix)
{
	return (size_t) length >= strlen(prefix) && memcmp(data, prefix, strlen(prefix)) == 0;
}

/* The state is always a whole array or object. No part is empty, since it would then be null. */
Datum
sw_concatenate_add_json(PG_FUNCTION_ARGS)
{
	MemoryContext memory = group_memory(fcinfo);
	StringInfo state = state_of(fcinfo);

	if (PG_ARGISNULL(1))
		return return_state(fcinfo, state);

	text *part = PG_GETARG_TEXT_PP(1);
	const char *data = VARDATA_ANY(part);
	int length = (int) VARSIZE_ANY_EXHDR(part);
	int bracket = starts_with(data, length, "{ ") ? 2 : 1;
	int skipped = state != NULL ? bracket : 0;

	if (length < 2 * bracket || (state != NULL && state->len < bracket))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("part of a JSON aggregate is too short")));
	if (state == NULL)
	{
		state = MemoryContextAllocZero(memory, sizeof(StringInfoData));
		state->maxlen = length + 1;
		state->data = MemoryContextAlloc(memory, state->maxlen);
	}
	else
	{
		bool breaks_line = PG_GETARG_BOOL(2) && !starts_with(data, length, "[null");

		state->len -= bracket;
		appendStringInfoString(state, breaks_line ? ", \n " : ", ");
	}
	appendBinaryStringInfo(state, data + skipped, length - skipped);
	return return_state(fcinfo, state);
}

Datum
sw_concatenate_finish_json(PG_FUNCTION_ARGS)
{
	const StringInfoData *state = state_of(fcinfo);

	PG_RETURN_TEXT_P(cstring_to_text_with_len(state->data, state->len));
}
