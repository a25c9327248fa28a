/*
 * Shows a MERGE as the join that it is, so that it can be routed like any other statement.
 *
 * A source row without a match is inserted by whichever worker reads it. So it must be read by one
 * worker only, and by the one that its key belongs to.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "merge.h"
#include "modify.h"
#include "parameterize.h"
#include "prune.h"

/* Integers of all widths hash alike, and a cast among them keeps the value or fails. */
static Node *
without_harmless_casts(Node *node)
{
	node = sw_prune_strip_relabelling(node);
	if (node == NULL || !IsA(node, FuncExpr))
		return node;
	switch (((FuncExpr *) node)->funcid)
	{
		case F_INT2_INT4:
		case F_INT2_INT8:
		case F_INT4_INT2:
		case F_INT4_INT8:
		case F_INT8_INT2:
		case F_INT8_INT4:
			return without_harmless_casts(linitial(((FuncExpr *) node)->args));
		default:
			return node;
	}
}

static bool
is_same_value(Query *merge, Node *left, Node *right)
{
	left = without_harmless_casts(left);
	right = without_harmless_casts(right);

	SwColumn column = sw_pin_column_of(merge, left);
	SwColumn other = sw_pin_column_of(merge, right);

	return column.range != NULL ? column.range == other.range && column.attnum == other.attnum
								: equal(left, right);
}

static bool
inserts_only_key(Query *merge, const SwTable *table, Node *key)
{
	ListCell *cell;

	foreach(cell, merge->mergeActionList)
	{
		const MergeAction *action = lfirst(cell);
		const TargetEntry *inserted = get_tle_by_resno(action->targetList, table->key);

		if (action->commandType == CMD_INSERT &&
			(inserted == NULL || !is_same_value(merge, (Node *) inserted->expr, key)))
			return false;
	}
	return true;
}

/* No join makes its columns NULL, and it means the same with a subquery in a table's place. */
static bool
is_plain_subquery(const Query *query)
{
	const List *from = query->jointree->fromlist;

	return query->setOperations == NULL && query->groupingSets == NIL &&
		   query->constraintDeps == NIL &&
		   (from == NIL || (list_length(from) == 1 && IsA(linitial(from), RangeTblRef)));
}

/* Follows an expression into subqueries, to a value, which it returns, or to a table's column. */
static Node *
trace(Query *query, Node *expr, SwColumn *column)
{
	*column = (SwColumn){0};
	if (sw_parameterize_is_value(expr))
		return expr;

	Var *var = (Var *) sw_prune_strip_relabelling(expr);

	if (!IsA(var, Var) || var->varlevelsup != 0 || var->varattno <= 0)
		return NULL;

	RangeTblEntry *range = rt_fetch(var->varno, query->rtable);

	if (range->rtekind == RTE_RELATION)
		*column = (SwColumn){range, var->varattno};
	else if (range->rtekind == RTE_VALUES && list_length(range->values_lists) == 1)
		return trace(query, list_nth(linitial(range->values_lists), var->varattno - 1), column);
	else if (sw_compat_group_exprs(range) != NIL)
		return trace(query, list_nth(sw_compat_group_exprs(range), var->varattno - 1), column);
	else if (range->rtekind == RTE_SUBQUERY && is_plain_subquery(range->subquery))
		return trace(range->subquery,
					 (Node *) get_tle_by_resno(range->subquery->targetList, var->varattno)->expr,
					 column);
	return NULL;
}

static bool
is_key(SwColumn column)
{
	const SwTable *table =
		column.range != NULL ? sw_catalog_distributed_table(column.range->relid) : NULL;

	return table != NULL && table->key == column.attnum && column.range->tablesample == NULL;
}

/* Tries a test of ON as the one that finds target rows by their key, on its given side. */
static bool
join_by(Query *merge, const OpExpr *test, int side, JoinExpr *tree, SwMergeJoin *join)
{
	RangeTblEntry *target = rt_fetch(merge->resultRelation, merge->rtable);
	const SwTable *table = sw_catalog_table(target->relid);
	SwColumn compared = sw_pin_column_of(merge, list_nth(test->args, side));
	Node *key = list_nth(test->args, 1 - side);
	SwColumn origin;

	if (compared.range != target || compared.attnum != table->key ||
		test->inputcollid != table->key_collation ||
		!sw_prune_is_key_equality(table, test->opno, test->inputcollid) ||
		!inserts_only_key(merge, table, key))
		return false;

	Node *value = trace(merge, key, &origin);

	if (value != NULL)
	{
		OpExpr *with_value = copyObject(unconstify(OpExpr *, test));

		lfirst(list_nth_cell(with_value->args, 1 - side)) = value;
		tree->quals = make_and_qual(tree->quals, (Node *) with_value);
		return true;
	}
	if (!is_key(origin) || origin.range == target || !IsA(tree->larg, RangeTblRef))
		return false;
	join->origin = origin.range;
	join->key = sw_pin_column_of(merge, key);
	return true;
}

static bool
join_by_any(Query *merge, Node *condition, JoinExpr *tree, SwMergeJoin *join)
{
	const OpExpr *test = (const OpExpr *) condition;
	ListCell *cell;

	foreach(cell, is_andclause(condition) ? ((BoolExpr *) condition)->args : NIL)
	{
		if (join_by_any(merge, lfirst(cell), tree, join))
			return true;
	}
	return is_opclause(condition) && list_length(test->args) == 2 &&
		   (join_by(merge, test, 0, tree, join) || join_by(merge, test, 1, tree, join));
}

static JoinExpr *
make_join_tree(const Query *merge)
{
	JoinExpr *tree = makeNode(JoinExpr);
	RangeTblRef *target = makeNode(RangeTblRef);
	ListCell *cell;

	target->rtindex = merge->resultRelation;
	tree->jointype = JOIN_INNER;
	tree->larg = linitial(merge->jointree->fromlist);
	tree->rarg = (Node *) target;
	tree->quals = sw_compat_merge_on(merge);
	foreach(cell, merge->mergeActionList)
	{
		const MergeAction *action = lfirst(cell);

		if (sw_compat_match_kind(action) == SW_NOT_MATCHED_BY_SOURCE)
			return NULL;
		if (action->commandType == CMD_INSERT)
			tree->jointype = JOIN_LEFT;
	}

	/* The condition of a view would not be printed. */
	return merge->jointree->quals == NULL || merge->jointree->quals == tree->quals ? tree : NULL;
}

bool
sw_merge_as_join(Query *merge, SwMergeJoin *join)
{
	JoinExpr *tree = make_join_tree(merge);

	if (tree == NULL)
		return false;
	*join = (SwMergeJoin){.query = makeNode(Query)};
	*join->query = *merge;
	join->query->jointree = makeFromExpr(list_make1(tree), NULL);
	if (sw_catalog_table(rt_fetch(merge->resultRelation, merge->rtable)->relid)->shard_count == 1)
		return true;
	return join_by_any(merge, tree->quals, tree, join);
}

/* MERGE has no WHERE, and its ON is not tested until a match is found, which can take long. */
void
sw_merge_add_signal(SwTemplate *sql, int position)
{
	ListCell *gap;

	foreach(gap, sql->gaps)
	{
		ListCell *before = list_nth_cell(sql->pieces, foreach_current_index(gap));
		ListCell *after = lnext(sql->pieces, before);

		if (lfirst_int(gap) != position)
			continue;
		lfirst(before) = makeString(psprintf("%s(SELECT * FROM ", strVal(lfirst(before))));
		lfirst(after) = makeString(
			psprintf(" WHERE (SELECT shardwright.snapshot_taken()))%s", strVal(lfirst(after))));
	}
}
