/*
 * Recognises queries that return only a few rows.
 *
 * Their results are read at once rather than streamed, which saves a savepoint inside a transaction
 * and a separate commit outside one. A wrong yes would cost memory, never a wrong result.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "parameterize.h"
#include "planner.h"
#include "prune.h"
#include "remote_query.h"

/* The columns that the condition makes equal to one value each. */
static Bitmapset *
fixed_columns(Node *condition)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, make_ands_implicit((Expr *) condition))
	{
		OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) || list_length(test->args) != 2 ||
			get_oprrest(test->opno) != F_EQSEL)
			continue;
		for (int side = 0; side < 2; side++)
		{
			Var *column = (Var *) sw_prune_strip_relabelling(list_nth(test->args, side));

			if (IsA(column, Var) && column->varattno > 0 &&
				sw_parameterize_is_value(list_nth(test->args, 1 - side)))
				columns = bms_add_member(columns, column->varattno);
		}
	}
	return columns;
}

static bool
is_unique_within(Oid index_id, const Bitmapset *columns)
{
	HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index_id));

	if (!HeapTupleIsValid(row))
		return false;

	Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
	bool unique = index->indisunique && heap_attisnull(row, Anum_pg_index_indpred, NULL);

	for (int i = 0; unique && i < index->indnkeyatts; i++)
		unique = bms_is_member(index->indkey.values[i], columns);
	ReleaseSysCache(row);
	return unique;
}

static bool
finds_one_row(const Query *query)
{
	List *from = query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return false;

	const RangeTblEntry *range = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);

	if (range->rtekind != RTE_RELATION)
		return false;

	Bitmapset *columns = fixed_columns(query->jointree->quals);
	Relation relation = table_open(range->relid, NoLock);
	List *indexes = RelationGetIndexList(relation);
	bool found = false;

	for (int i = 0; !found && i < list_length(indexes); i++)
		found = is_unique_within(list_nth_oid(indexes, i), columns);
	table_close(relation, NoLock);
	return found;
}

bool
sw_bound_returns_few_rows(const Query *query)
{
	if (query->limitOption != LIMIT_OPTION_WITH_TIES && sw_remote_query_is_few(query->limitCount))
		return true;
	if (query->hasTargetSRFs || query->groupingSets != NIL ||
		(query->commandType != CMD_SELECT && query->returningList == NIL))
		return false;
	return (query->hasAggs && query->groupClause == NIL) || finds_one_row(query);
}
