/*
 * Calls transition functions by the rules of CREATE AGGREGATE: a strict one skips null inputs, and
 * without an initial value its first input becomes the state.
 */
#include "executor/transition.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

bool
swc_transition_is_supported(const Aggref *aggregate)
{
	ListCell *cell;

	if (aggregate->aggfnoid >= FirstUnpinnedObjectId || aggregate->aggkind != AGGKIND_NORMAL)
		return false;
	if (aggregate->aggtranstype != INTERNALOID)
		return true;
	/* That leaves out those that collect their inputs, whose order and memory matter. */
	foreach(cell, aggregate->aggargtypes)
	{
		if (TypeCategory(lfirst_oid(cell)) != TYPCATEGORY_NUMERIC &&
			lfirst_oid(cell) != INTERVALOID)
			return false;
	}
	return !type_is_array(get_func_rettype(aggregate->aggfnoid)) &&
		   !IsPolymorphicType(get_func_rettype(aggregate->aggfnoid));
}

static FunctionCallInfo
prepare_call(Oid function, int count, Oid collation, Expr *expression, AggState *host)
{
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(count));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expression, info);
	InitFunctionCallInfoData(*call, info, count, collation, (Node *) host, NULL);
	return call;
}

static Datum
parse_initial_value(Datum string, Oid type)
{
	Oid function;
	Oid parameter;

	getTypeInputInfo(type, &function, &parameter);
	return OidInputFunctionCall(function, TextDatumGetCString(string), parameter, -1);
}

void
swc_transition_init(SwcTransition *transition, Aggref *aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	Form_pg_aggregate form;
	Oid types[FUNC_MAX_ARGS];
	int count = get_aggregate_argtypes(aggregate, types);
	Expr *expression;
	Datum initial;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	*transition = (SwcTransition){
		.function = form->aggtransfn, .sort_operator = form->aggsortop, .host = makeNode(AggState)};
	build_aggregate_transfn_expr(types, count, 0, aggregate->aggvariadic, aggregate->aggtranstype,
								 aggregate->inputcollid, form->aggtransfn, InvalidOid, &expression,
								 NULL);
	transition->call = prepare_call(form->aggtransfn, count + 1, aggregate->inputcollid, expression,
									transition->host);
	if (aggregate->aggtranstype == INTERNALOID)
		transition->serialize =
			prepare_call(form->aggserialfn, 1, InvalidOid, NULL, transition->host);
	get_typlenbyval(aggregate->aggtranstype, &transition->length, &transition->by_value);
	initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &isnull);
	if ((transition->has_initial = !isnull))
		transition->initial = parse_initial_value(initial, aggregate->aggtranstype);
	ReleaseSysCache(tuple);
}

void
swc_transition_use(SwcTransition *transition, ExprContext *context)
{
	transition->host->curaggcontext = context;
}

static Datum
keep(const SwcTransition *transition, Datum value)
{
	MemoryContext caller;

	if (transition->by_value)
		return value;
	caller = MemoryContextSwitchTo(transition->host->curaggcontext->ecxt_per_tuple_memory);
	value = datumCopy(value, false, transition->length);
	MemoryContextSwitchTo(caller);
	return value;
}

static inline void
initialize(const SwcTransition *transition, SwcState *state)
{
	if (unlikely(!state->is_initialized))
		*state =
			(SwcState){.value = transition->has_initial ? keep(transition, transition->initial) : 0,
					   .is_initialized = true,
					   .isnull = !transition->has_initial};
}

void
swc_transition_advance(SwcTransition *transition, SwcState *state)
{
	FunctionCallInfo call = transition->call;
	Datum result;

	initialize(transition, state);
	if (call->flinfo->fn_strict)
	{
		for (int i = 1; i < call->nargs; i++)
		{
			if (call->args[i].isnull)
				return;
		}
		if (state->isnull)
		{
			if (!state->has_input)
				*state = (SwcState){.value = keep(transition, call->args[1].value),
									.is_initialized = true,
									.has_input = true};
			return;
		}
	}
	call->args[0] = (NullableDatum){.value = state->value, .isnull = state->isnull};
	call->isnull = false;
	result = FunctionCallInvoke(call);
	if (!transition->by_value && result != state->value)
	{
		result = call->isnull ? 0 : keep(transition, result);
		if (!state->isnull)
			pfree(DatumGetPointer(state->value));
	}
	state->value = result;
	state->isnull = call->isnull;
	state->has_input = true;
}

Datum
swc_transition_result(SwcTransition *transition, SwcState *state, bool *isnull)
{
	FunctionCallInfo call = transition->serialize;

	initialize(transition, state);
	if ((*isnull = state->isnull) || call == NULL)
		return state->value;
	call->args[0] = (NullableDatum){.value = state->value};
	return FunctionCallInvoke(call);
}
