/*
 * Calls of our functions by internal triggers and their WHEN conditions, which no user can imitate.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"

#include "catalog.h"
#include "condition.h"

/* The parser never gives a call of our functions this form. */
#define TRUSTED_CALL COERCE_SQL_SYNTAX

static Node *
place_of(int varno, bool exists)
{
	if (!exists)
		return (Node *) makeNullConst(TIDOID, -1, InvalidOid);
	return (Node *) makeVar(varno, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
}

Node *
sw_condition_oid(Oid value)
{
	return (Node *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(value), false,
							  true);
}

Node *
sw_condition_make(const char *function, Oid relid, bool has_old, bool has_new, List *rest)
{
	List *arguments = list_make3(sw_condition_oid(relid), place_of(PRS2_OLD_VARNO, has_old),
								 place_of(PRS2_NEW_VARNO, has_new));

	return (Node *) makeFuncExpr(sw_catalog_own_function(function), BOOLOID,
								 list_concat(arguments, rest), InvalidOid, InvalidOid,
								 TRUSTED_CALL);
}

static void
refuse_caller(void)
{
	ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
					errmsg("only an internal trigger can call this function")));
}

static ItemPointerData
place_argument(FunctionCallInfo fcinfo, int position)
{
	ItemPointerData none;

	ItemPointerSetInvalid(&none);
	return PG_ARGISNULL(position) ? none : *(ItemPointer) PG_GETARG_POINTER(position);
}

SwConditionCall
sw_condition_read_call(FunctionCallInfo fcinfo)
{
	const Node *call = fcinfo->flinfo->fn_expr;

	if (call == NULL || !IsA(call, FuncExpr) || ((FuncExpr *) call)->funcformat != TRUSTED_CALL)
		refuse_caller();
	return (SwConditionCall){PG_GETARG_OID(0), place_argument(fcinfo, 1),
							 place_argument(fcinfo, 2)};
}

const TriggerData *
sw_condition_read_event(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_TRIGGER(fcinfo) || !((TriggerData *) fcinfo->context)->tg_trigger->tgisinternal)
		refuse_caller();
	return (TriggerData *) fcinfo->context;
}
