/*
 * Recognises queries that return only a few rows.
 *
 * Their results are read at once rather than streamed, which saves a savepoint inside a transaction
 * and a separate commit outside one.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "parameterize.h"
#include "planner.h"
#include "prune.h"
#include "remote_query.h"

/* Does the condition make the index's column equal to one value, as the index understands that? */
static bool
fixes_column(Node *condition, Relation index, int position)
{
	const OpExpr *test = (OpExpr *) condition;

	if (!IsA(test, OpExpr) || list_length(test->args) != 2)
		return false;
	for (int side = 0; side < 2; side++)
	{
		Var *column = (Var *) sw_prune_strip_relabelling(list_nth(test->args, side));

		if (IsA(column, Var) && column->varattno > 0 &&
			column->varattno == index->rd_index->indkey.values[position] &&
			sw_parameterize_is_value(list_nth(test->args, 1 - side)))
			return test->inputcollid == index->rd_indcollation[position] &&
				   get_op_opfamily_strategy(test->opno, index->rd_opfamily[position]) ==
					   BTEqualStrategyNumber;
	}
	return false;
}

static bool
is_unique_under(Oid index_id, const List *conditions)
{
	Relation index = index_open(index_id, AccessShareLock);
	Form_pg_index form = index->rd_index;
	bool unique = form->indisunique && form->indisvalid && form->indimmediate &&
				  !form->indisexclusion &&
				  heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);

	for (int i = 0; unique && i < form->indnkeyatts; i++)
	{
		unique = false;
		for (int j = 0; !unique && j < list_length(conditions); j++)
			unique = fixes_column(list_nth(conditions, j), index, i);
	}
	index_close(index, AccessShareLock);
	return unique;
}

bool
sw_bound_finds_one_row(const Query *query)
{
	List *from = query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return false;

	const RangeTblEntry *range = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);

	if (range->rtekind != RTE_RELATION)
		return false;

	List *conditions = make_ands_implicit((Expr *) query->jointree->quals);
	Relation relation = table_open(range->relid, NoLock);
	List *indexes = RelationGetIndexList(relation);
	bool found = false;

	for (int i = 0; !found && i < list_length(indexes); i++)
		found = is_unique_under(list_nth_oid(indexes, i), conditions);
	table_close(relation, NoLock);
	return found;
}

int
sw_bound_most_rows(const Query *query)
{
	if (!query->hasTargetSRFs && query->groupingSets == NIL &&
		(query->commandType == CMD_SELECT || query->returningList != NIL) &&
		((query->hasAggs && query->groupClause == NIL) || sw_bound_finds_one_row(query)))
		return 1;
	return query->limitOption == LIMIT_OPTION_WITH_TIES
			   ? SW_MANY_ROWS
			   : sw_remote_query_most_rows(query->limitCount);
}
