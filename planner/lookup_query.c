/*
 * Makes the form of a remote query that takes many sets of values at once:
 *
 *   SELECT q.*, v.n FROM (SELECT unnest($1), .., generate_series(..) n) v, LATERAL (query) q
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "deparse.h"
#include "lookup_query.h"
#include "ship.h"

#define VALUES_INDEX 1

typedef struct Substitution
{
	List *varying; /* the ids of the parameters, in the order of their columns */
	Index depth;
	bool failed;
} Substitution;

static Node *
substitute(Node *node, Substitution *state)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
	{
		const Param *param = (Param *) node;

		for (int i = 0; i < list_length(state->varying); i++)
		{
			if (list_nth_int(state->varying, i) == param->paramid)
				return (Node *) makeVar(VALUES_INDEX, (AttrNumber) (i + 1), param->paramtype, -1,
										param->paramcollid, state->depth);
		}
	}
	if (IsA(node, Query))
	{
		state->depth++;
		node = (Node *) query_tree_mutator((Query *) node, substitute, state, 0);
		state->depth--;
		return node;
	}

	Node *copy = expression_tree_mutator(node, substitute, state);

	/* An aggregate of nothing but outer columns would belong to the outer query. */
	if (IsA(node, Aggref) && !contain_var_clause(node) && !equal(node, copy))
		state->failed = true;
	return copy;
}

static Expr *
make_array_param(int id, const Node *value)
{
	Param *array = makeNode(Param);

	array->paramkind = PARAM_EXTERN;
	array->paramid = id;
	array->paramtype = get_array_type(getBaseType(exprType(value)));
	array->paramtypmod = -1;
	if (array->paramtype < FirstGenbkiObjectId)
		return (Expr *) array;
	return (Expr *) makeRelabelType((Expr *) array, array->paramtype, -1, InvalidOid,
									COERCE_EXPLICIT_CAST);
}

static Expr *
call(Oid function, Oid type, List *args)
{
	return (Expr *) makeFuncExpr(function, type, args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Query *
make_values(List *varying, List *values)
{
	Query *query = sw_deparse_make_select();
	Expr *array = NULL;
	ListCell *cell;

	foreach(cell, varying)
	{
		Node *value = list_nth(values, lfirst_int(cell) - 1);

		array = make_array_param(lfirst_int(cell), value);
		(void) sw_deparse_add_output(
			query, call(F_UNNEST_ANYARRAY, exprType(value), list_make1(array)), false);
	}

	Const *one = makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(1), false, true);

	(void) sw_deparse_add_output(
		query,
		call(F_GENERATE_SERIES_INT4_INT4, INT4OID,
			 list_make2(one, call(F_CARDINALITY, INT4OID, list_make1(array)))),
		false);
	return query;
}

/* NIL unless every value that varies is a parameter that fits in an array. */
static List *
find_varying(const SwRemoteQuery *remote)
{
	List *varying = NIL;
	ListCell *cell;

	foreach(cell, remote->values)
	{
		Node *value = lfirst(cell);
		Bitmapset *ids = NULL;

		if (IsA(value, Param) && ((Param *) value)->paramid < 0)
			return NIL;
		(void) sw_remote_query_find_params(value, &ids);
		if (ids == NULL)
			continue;
		if (foreach_current_index(cell) >= remote->param_count || !sw_ship_fits_array(value))
			return NIL;
		varying = lappend_int(varying, foreach_current_index(cell) + 1);
	}
	return varying;
}

void
sw_lookup_query_add(Query *query, SwRemoteQuery *remote)
{
	Substitution state = {.varying = find_varying(remote)};
	ListCell *cell;

	if (state.varying == NIL || remote->command != CMD_SELECT ||
		(remote->flags & SW_QUERY_SAMPLES) ||
		list_member_int(remote->columns, SelfItemPointerAttributeNumber))
		return;

	Query *values = make_values(state.varying, remote->values);
	Query *lateral = (Query *) substitute((Node *) query, &state);
	Query *batch = sw_deparse_make_select();

	if (state.failed)
		return;
	batch->jointree->fromlist = list_make1(sw_deparse_add_subquery(batch, values));
	batch->jointree->fromlist =
		lappend(batch->jointree->fromlist, sw_deparse_add_subquery(batch, lateral));
	llast_node(RangeTblEntry, batch->rtable)->lateral = true;
	foreach(cell, lateral->targetList)
	{
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			(void) sw_deparse_add_output(
				batch, (Expr *) makeVarFromTargetEntry(VALUES_INDEX + 1, lfirst(cell)), false);
	}
	(void) sw_deparse_add_output(
		batch, (Expr *) makeVarFromTargetEntry(VALUES_INDEX, llast(values->targetList)), false);
	remote->lookup_sql = sw_deparse_cached(batch);
}
