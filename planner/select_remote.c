/*
 * Makes the remote query for a fragment's SELECT: its SQL in each form, its values and its pruning.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "deparse.h"
#include "fragment.h"
#include "key_list.h"
#include "lookup_query.h"
#include "parameterize.h"
#include "prune.h"

/* The user's table, unless an outer join has left the row out. */
static Expr *
make_tableoid(const Query *query, const Var *var)
{
	NullTest *present = makeNode(NullTest);
	CaseWhen *branch = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	present->arg = (Expr *) var;
	present->nulltesttype = IS_NOT_NULL;
	branch->expr = (Expr *) present;
	branch->result = (Expr *) makeConst(
		OIDOID, -1, InvalidOid, sizeof(Oid),
		ObjectIdGetDatum(rt_fetch(var->varno, query->rtable)->relid), false, true);
	choice->casetype = OIDOID;
	choice->args = list_make1(branch);
	choice->defresult = (Expr *) makeNullConst(OIDOID, -1, InvalidOid);
	return (Expr *) choice;
}

/* Whole rows and system columns cannot be computed with on a worker, but they can be fetched. */
static Expr *
make_special_column(const Query *query, Var *var)
{
	if (var->varattno == TableOidAttributeNumber)
		return make_tableoid(query, var);
	if (var->varattno != InvalidAttrNumber)
		return (Expr *) var;

	/* Standing alone, it would print with a cast to a type of the coordinator's. */
	CoalesceExpr *row = makeNode(CoalesceExpr);

	row->coalescetype = var->vartype;
	row->args = list_make1(var);
	return (Expr *) row;
}

static bool
is_special_column(Node *output)
{
	return IsA(output, Var) && ((Var *) output)->varattno <= 0;
}

static bool
has_sample(Query *query)
{
	List *tables = sw_deparse_tables(query);
	ListCell *cell;

	foreach(cell, tables)
	{
		if (lfirst_node(RangeTblEntry, cell)->tablesample != NULL)
			return true;
	}
	return false;
}

static Query *
make_shipped_query(PlannerInfo *root, const SwSelect *select, SwRemoteQuery *remote,
				   List **distinct)
{
	Query *query = sw_select_make_query(root, select, distinct);
	List *outputs = NIL;
	const char *refusal;
	ListCell *cell;

	for (int i = 0; i < list_length(select->outputs); i++)
	{
		TargetEntry *entry = list_nth(query->targetList, i);

		outputs = lappend(outputs, entry->expr);
		if (is_special_column((Node *) entry->expr))
			entry->expr = NULL;
	}
	query = (Query *) sw_parameterize((Node *) query, &remote->values, &refusal);
	if (refusal != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot send this query to the workers: %s", refusal)));
	foreach(cell, outputs)
	{
		TargetEntry *entry = list_nth(query->targetList, foreach_current_index(cell));

		if (entry->expr == NULL)
			entry->expr = make_special_column(query, lfirst(cell));
		if (remote->command == CMD_SELECT)
			entry->expr = sw_deparse_output(entry->expr);
	}
	if (remote->flags & SW_QUERY_SIGNALS)
		sw_deparse_add_signal(query);
	return query;
}

void
sw_select_build_query(PlannerInfo *root, const SwSelect *select, SwRemoteQuery *remote)
{
	Query *query = make_shipped_query(root, select, remote, NULL);
	ListCell *cell;

	if (select->from->feeds != NIL)
	{
		SwRemoteQuery again = {.command = remote->command, .flags = remote->flags};

		remote->distinct_sql =
			sw_deparse_cached(make_shipped_query(root, select, &again, &remote->distinct_columns));
	}
	if (has_sample(query))
		remote->flags |= SW_QUERY_SAMPLES;
	remote->sql = sw_deparse_cached(query);
	remote->key_list = sw_key_list_find(query);
	remote->param_count = list_length(remote->values);
	remote->pruning = sw_prune_for_plan(select->from->spread.pruning, &remote->values);

	/* Those from a subquery that is sent as written have yet to be simplified. */
	foreach(cell, remote->values)
	{
		if (!IsA(lfirst(cell), Param))
			lfirst(cell) = eval_const_expressions(root, lfirst(cell));
	}
	sw_lookup_query_add(query, remote);
}
