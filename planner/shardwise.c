/*
 * Finds queries that each worker can run as written, to give the results for its own keys.
 *
 * Fragments cover joins and grouping. This covers what the planner would keep on the coordinator:
 * windows, DISTINCT ON, set operations and correlated subqueries. Such a query is fenced in with
 * OFFSET 0, so that the planner leaves it in one piece, and is then offered as one relation.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "correlated.h"
#include "deparse.h"
#include "fragment.h"
#include "parameterize.h"
#include "pin.h"
#include "prune.h"
#include "ship.h"

typedef struct Shardwise
{
	const SwTable *table; /* one of the co-location group */
	Bitmapset *keys;	  /* the outputs that say which shard a row is in */
	Node *pruning;
} Shardwise;

static bool analyze(Query *query, Shardwise *result);

/* Finds outer references, row locks, and picks that replicas could each make differently. */
static bool
is_not_self_contained(Node *node, int *depth)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup >= *depth;
	if (IsA(node, RangeTblEntry))
		return (int) ((RangeTblEntry *) node)->ctelevelsup >= *depth;
	if ((IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup >= *depth) ||
		(IsA(node, GroupingFunc) && (int) ((GroupingFunc *) node)->agglevelsup >= *depth))
		return true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, is_not_self_contained, depth);

	Query *query = (Query *) node;
	int inner = *depth + 1;

	if (query->rowMarks != NIL ||
		(sw_pin_picks_rows(query) && !sw_deparse_has_distributed_table(query)))
		return true;
	return query_tree_walker(query, is_not_self_contained, &inner, QTW_EXAMINE_RTES_BEFORE);
}

/* The indexes of the ranges that no outer join can leave out of a row. */
static List *
solid_ranges(Node *node)
{
	List *indexes = NIL;
	ListCell *cell;

	if (IsA(node, RangeTblRef))
		return list_make1_int(((RangeTblRef *) node)->rtindex);
	if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			indexes = list_concat(indexes, solid_ranges(lfirst(cell)));
		return indexes;
	}

	JoinExpr *join = castNode(JoinExpr, node);

	if (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT)
		indexes = solid_ranges(join->larg);
	if (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT)
		indexes = list_concat(indexes, solid_ranges(join->rarg));
	return indexes;
}

/* Is the query shardwise by this column of its own, which vouches for the tables in "inside"? */
static bool
follows_column(Query *query, SwColumn column, List *inside, Shardwise *result)
{
	TargetEntry absent = {.xpr.type = T_TargetEntry};
	bool passes = sw_pin_filters_through(query, &absent);
	ListCell *cell;

	result->keys = NULL;
	foreach(cell, query->targetList)
	{
		TargetEntry *output = lfirst(cell);
		SwColumn shown = sw_pin_column_of(query, (Node *) output->expr);

		if (shown.range != column.range || shown.attnum != column.attnum ||
			exprType((Node *) output->expr) != result->table->key_type ||
			exprCollation((Node *) output->expr) != result->table->key_collation)
			continue;
		passes |= sw_pin_filters_through(query, output);
		if (!output->resjunk)
			result->keys = bms_add_member(result->keys, output->resno);
	}
	return passes && sw_pin_to_anchor(query, list_difference_ptr(sw_deparse_tables(query), inside),
									  column, result->table);
}

static bool
follows_range(Query *query, int index, Shardwise *result)
{
	RangeTblEntry *range = rt_fetch(index, query->rtable);
	const SwTable *table =
		range->rtekind == RTE_RELATION ? sw_catalog_distributed_table(range->relid) : NULL;

	if (table != NULL && table->key != InvalidAttrNumber)
	{
		result->table = table;
		result->pruning = sw_prune_by_conditions(
			table, index, make_ands_implicit((Expr *) query->jointree->quals));
		return follows_column(query, (SwColumn){range, table->key}, NIL, result);
	}
	if (range->rtekind != RTE_SUBQUERY || range->lateral ||
		contain_vars_of_level((Node *) range->subquery, 1) || !analyze(range->subquery, result))
		return false;

	const Bitmapset *keys = result->keys;

	for (int key = -1; (key = bms_next_member(keys, key)) >= 0;)
	{
		if (follows_column(query, (SwColumn){range, (AttrNumber) key},
						   sw_deparse_tables(range->subquery), result))
			return true;
	}
	return false;
}

/* Equal rows must be in the same shard, so one output has to be the key in every branch. */
static bool
analyze_set_operation(Query *query, Shardwise *result)
{
	const SetOperationStmt *top = castNode(SetOperationStmt, query->setOperations);
	ListCell *cell;

	*result = (Shardwise){0};
	foreach(cell, query->rtable)
	{
		RangeTblEntry *range = lfirst(cell);
		Shardwise branch;

		if (range->rtekind != RTE_SUBQUERY)
			continue;
		if (!analyze(range->subquery, &branch) ||
			(result->table != NULL && result->table->colocation_id != branch.table->colocation_id))
			return false;
		result->keys =
			result->table != NULL ? bms_intersect(result->keys, branch.keys) : branch.keys;
		result->table = branch.table;
	}

	int key = bms_next_member(result->keys, -1);

	result->keys = key > 0 ? bms_make_singleton(key) : NULL;
	return key > 0 && list_nth_oid(top->colTypes, key - 1) == result->table->key_type &&
		   query->cteList == NIL &&
		   sw_pin_filters_through(query, get_tle_by_resno(query->targetList, (AttrNumber) key));
}

static bool
analyze(Query *query, Shardwise *result)
{
	check_stack_depth();
	if (query->setOperations != NULL)
		return analyze_set_operation(query, result);

	List *candidates = solid_ranges((Node *) query->jointree);
	ListCell *cell;

	foreach(cell, candidates)
	{
		if (follows_range(query, lfirst_int(cell), result))
			return true;
	}
	return false;
}

static bool
is_shardwise(Query *query, Shardwise *result)
{
	int depth = 0;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		if (!sw_ship_type_is_binary(exprType((Node *) lfirst_node(TargetEntry, cell)->expr)))
			return false;
	}
	return query->commandType == CMD_SELECT && !is_not_self_contained((Node *) query, &depth) &&
		   analyze(query, result) && sw_parameterize_refusal((Node *) query) == NULL;
}

bool
sw_shardwise_spread(Query *subquery, Index varno, SwSpread *spread)
{
	Shardwise found;

	if ((subquery->sortClause != NIL && !subquery->hasDistinctOn) ||
		!is_shardwise(subquery, &found))
		return false;
	*spread = (SwSpread){.table = found.table, .pruning = found.pruning};
	for (int key = -1; (key = bms_next_member(found.keys, key)) >= 0;)
		spread->keys = lappend(
			spread->keys, makeVarFromTargetEntry((int) varno, get_tle_by_resno(subquery->targetList,
																			   (AttrNumber) key)));
	spread->group_keys = spread->keys;
	return true;
}

static bool
needs_fence(const Query *query)
{
	return query->hasWindowFuncs || query->hasDistinctOn || query->setOperations != NULL ||
		   query->hasSubLinks;
}

/* Returns false, and changes nothing, unless the query is shardwise. */
static bool
fence_in(Query *query)
{
	Shardwise found;

	if (query->limitOffset != NULL || !is_shardwise(query, &found))
		return false;
	query->limitOffset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
											Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	if (!query->hasDistinctOn)
		query->sortClause = NIL;
	return true;
}

static bool
collects_in_order(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, collects_in_order, NULL);

	const Aggref *aggregate = (Aggref *) node;

	return aggregate->aggorder == NIL && aggregate->aggdistinct == NIL &&
		   (aggregate->aggfnoid >= FirstGenbkiObjectId ||
			strstr(get_func_name(aggregate->aggfnoid), "agg") != NULL);
}

/* One server passes on the order of a sorted subquery that stands alone, and users rely on that. */
static bool
shows_input_order(Query *query)
{
	List *from = query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return false;
	if (query->hasAggs)
		return collects_in_order((Node *) query->targetList, NULL);
	return query->sortClause == NIL || query->hasWindowFuncs || query->hasDistinctOn;
}

static bool
shows_subquery_order(Query *query)
{
	if (!shows_input_order(query))
		return false;

	return rt_fetch(linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex, query->rtable)
			   ->rtekind != RTE_RELATION;
}

/* Workers can run its FROM and WHERE clauses as written, even if they cannot run the rest. */
static bool
fence_from_clause(Query *query)
{
	Query *outer = sw_correlated_separate_from(query);

	if (outer == NULL || !fence_in(linitial_node(RangeTblEntry, outer->rtable)->subquery))
		return false;
	*query = *outer;
	return true;
}

static void
fence_subqueries(Query *query)
{
	ListCell *cell;

	check_stack_depth();
	if (query->rowMarks != NIL ||
		(query->commandType != CMD_SELECT && query->commandType != CMD_INSERT) ||
		(!shows_subquery_order(query) && fence_from_clause(query)))
		return;
	foreach(cell, query->rtable)
	{
		RangeTblEntry *range = lfirst(cell);

		if (range->rtekind != RTE_SUBQUERY)
			continue;

		bool may_fence = !range->lateral && !range->security_barrier &&
						 query->setOperations == NULL && needs_fence(range->subquery);

		if (may_fence && range->subquery->sortClause != NIL && shows_input_order(query))
			range->subquery = sw_shardwise_prepare(range->subquery);
		else if (!may_fence || !fence_in(range->subquery))
			fence_subqueries(range->subquery);
	}
	foreach(cell, query->cteList)
		fence_subqueries((Query *) lfirst_node(CommonTableExpr, cell)->ctequery);
}

/* A query that only sorts and limits the rows of the given one, which keeps its other clauses. */
static Query *
move_order_outside(Query *inner)
{
	Query *outer = sw_deparse_make_select();
	ListCell *cell;

	foreach(cell, inner->targetList)
	{
		TargetEntry *output = flatCopyTargetEntry(lfirst(cell));

		output->expr = (Expr *) makeVarFromTargetEntry(1, output);
		outer->targetList = lappend(outer->targetList, output);
		lfirst_node(TargetEntry, cell)->resjunk = false;
	}
	outer->jointree->fromlist = list_make1(sw_deparse_add_subquery(outer, inner));
	outer->sortClause = copyObject(inner->sortClause);
	outer->limitCount = inner->limitCount;
	outer->limitOffset = inner->limitOffset;
	outer->limitOption = inner->limitOption;
	outer->canSetTag = inner->canSetTag;
	outer->queryId = inner->queryId;
	outer->hasRowSecurity = inner->hasRowSecurity;
	outer->stmt_location = inner->stmt_location;
	outer->stmt_len = inner->stmt_len;
	inner->limitCount = inner->limitOffset = NULL;
	inner->limitOption = LIMIT_OPTION_COUNT;
	return outer;
}

static bool
is_plain_limit(Node *limit)
{
	return limit == NULL || sw_parameterize_is_value(limit);
}

Query *
sw_shardwise_prepare(Query *query)
{
	if (query->commandType == CMD_SELECT && needs_fence(query) && !query->hasTargetSRFs &&
		is_plain_limit(query->limitCount) && is_plain_limit(query->limitOffset))
	{
		Query *inner = copyObject(query);
		Query *outer = move_order_outside(inner);

		if (fence_in(inner))
			return outer;
	}
	fence_subqueries(query);
	return query;
}
