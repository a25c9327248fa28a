/*
 * Points calls of pg_table_size() and its kin at a function that also measures shards. Otherwise
 * psql's \dt+ and every monitoring tool would show a distributed table as empty.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "catalog.h"
#include "planner.h"

bool
sw_sizes_is_measure(Oid function)
{
	return function == F_PG_RELATION_SIZE_REGCLASS ||
		   function == F_PG_RELATION_SIZE_REGCLASS_TEXT || function == F_PG_TABLE_SIZE ||
		   function == F_PG_INDEXES_SIZE || function == F_PG_TOTAL_RELATION_SIZE;
}

static bool
redirect(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, redirect, NULL, 0);
	if (IsA(node, FuncExpr) && sw_sizes_is_measure(((FuncExpr *) node)->funcid))
	{
		FuncExpr *call = (FuncExpr *) node;

		call->args = lcons(makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
									 ObjectIdGetDatum(call->funcid), false, true),
						   call->args);
		if (call->funcid != F_PG_RELATION_SIZE_REGCLASS_TEXT)
			call->args = lappend(call->args, makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
													   CStringGetTextDatum(""), false, false));
		call->funcid = sw_catalog_own_function("size_with_shards");
	}
	return expression_tree_walker(node, redirect, NULL);
}

void
sw_sizes_redirect(Query *query)
{
	(void) redirect((Node *) query, NULL);
}
