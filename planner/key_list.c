/*
 * Proves that a shard's rows cannot tell an array parameter from the part of it that hashes there.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "key_list.h"
#include "prune.h"

typedef struct Search
{
	const Query *level;
	FuncExpr *pruning;
	Bitmapset *used_otherwise; /* positions of parameters */
} Search;

static int
position_of(const FuncExpr *pruning)
{
	return intVal(linitial(pruning->args));
}

static FuncExpr *
as_key_test(const Query *query, const ScalarArrayOpExpr *test)
{
	Var *column = (Var *) sw_prune_strip_relabelling(linitial(test->args));
	Param *array = (Param *) sw_prune_strip_relabelling(lsecond(test->args));

	if (!test->useOr || !IsA(column, Var) || column->varlevelsup > 0 || !IsA(array, Param) ||
		array->paramkind != PARAM_EXTERN)
		return NULL;

	const RangeTblEntry *range = rt_fetch(column->varno, query->rtable);
	const SwTable *table =
		range->rtekind == RTE_RELATION ? sw_catalog_distributed_table(range->relid) : NULL;

	if (table == NULL || column->varattno != table->key ||
		!sw_prune_is_key_equality(table, test->opno, test->inputcollid))
		return NULL;
	return (FuncExpr *) sw_prune_by_value(table, test->opno, 1,
										  (Node *) makeInteger(array->paramid - 1));
}

static bool
search_node(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		const Query *outer = search->level;

		search->level = (Query *) node;
		(void) query_tree_walker((Query *) node, search_node, search, 0);
		search->level = outer;
		return false;
	}
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		search->used_otherwise =
			bms_add_member(search->used_otherwise, ((Param *) node)->paramid - 1);

	FuncExpr *pruning = IsA(node, ScalarArrayOpExpr)
							? as_key_test(search->level, (ScalarArrayOpExpr *) node)
							: NULL;

	if (pruning == NULL || (search->pruning != NULL && !equal(pruning, search->pruning)))
		return expression_tree_walker(node, search_node, search);
	search->pruning = pruning;
	return false;
}

FuncExpr *
sw_key_list_find(Query *shipped)
{
	Search search = {0};

	(void) search_node((Node *) shipped, &search);
	if (search.pruning == NULL || bms_is_member(position_of(search.pruning), search.used_otherwise))
		return NULL;
	return search.pruning;
}
