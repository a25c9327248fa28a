/*
 * WHEN conditions that call our functions, in a way that no user can imitate.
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

bool
sw_condition_is_trusted(FunctionCallInfo fcinfo)
{
	const Node *call = fcinfo->flinfo->fn_expr;

	return call != NULL && IsA(call, FuncExpr) && ((FuncExpr *) call)->funcformat == TRUSTED_CALL;
}
