/*
 * Recognises subqueries that run for each outer row, and sets the clauses that hold them apart from
 * the grouping above, so that workers can run those clauses as written.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "correlated.h"
#include "deparse.h"

#define FROM_INDEX 1
#define GROUP_INDEX 2

typedef struct Separation
{
	Query *inner;
	int group_index; /* of the range that stands for the grouping expressions, or 0 */
	bool failed;
} Separation;

static bool
has_correlated_link(Node *node, void *context)
{
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, SubLink) && contain_vars_of_level(((SubLink *) node)->subselect, 1) &&
		sw_deparse_has_distributed_table((Query *) ((SubLink *) node)->subselect))
		return true;
	return expression_tree_walker(node, has_correlated_link, NULL);
}

/* The planner makes a join of EXISTS or NOT EXISTS, when that stands alone. */
static bool
filters_per_row(Node *condition)
{
	ListCell *cell;

	if (is_andclause(condition))
	{
		foreach(cell, ((BoolExpr *) condition)->args)
		{
			if (filters_per_row(lfirst(cell)))
				return true;
		}
		return false;
	}

	Node *test = is_notclause(condition) ? (Node *) get_notclausearg(condition) : condition;

	if (test != NULL && IsA(test, SubLink) && ((SubLink *) test)->subLinkType == EXISTS_SUBLINK)
		return false;
	return has_correlated_link(condition, NULL);
}

bool
sw_correlated_runs_per_row(Query *query)
{
	return filters_per_row(query->jointree->quals) ||
		   has_correlated_link((Node *) query->targetList, NULL);
}

static Node *
read_through_subquery(Node *node, Separation *state)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink))
	{
		state->failed = true;
		return node;
	}
	if (!IsA(node, Var) || ((Var *) node)->varlevelsup > 0)
		return expression_tree_mutator(node, read_through_subquery, state);

	Var *var = copyObject((Var *) node);

	if (var->varno == state->group_index)
	{
		ChangeVarNodes((Node *) var, state->group_index, GROUP_INDEX, 0);
		return (Node *) var;
	}
	state->failed |= var->varattno <= 0;

	TargetEntry *output = tlist_member((Expr *) var, state->inner->targetList);

	if (output == NULL)
		output = sw_deparse_add_output(state->inner, (Expr *) var, false);
	return (Node *) makeVarFromTargetEntry(FROM_INDEX, output);
}

static void
drop_upper_clauses(Query *query)
{
	query->targetList = query->groupClause = query->groupingSets = query->windowClause = NIL;
	query->distinctClause = query->sortClause = NIL;
	query->havingQual = query->limitCount = query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_COUNT;
	query->hasAggs = query->hasWindowFuncs = query->hasTargetSRFs = false;
	query->hasDistinctOn = query->groupDistinct = false;
}

/* Takes it out of the inner query, in which its place must stay filled. */
static RangeTblEntry *
take_group_range(Separation *state)
{
	ListCell *cell;

	foreach(cell, state->inner->rtable)
	{
		RangeTblEntry *range = lfirst(cell);

		if (sw_compat_group_exprs(range) == NIL)
			continue;
		state->group_index = foreach_current_index(cell) + 1;
		lfirst(cell) = sw_deparse_make_unused_range();
		return range;
	}
	return NULL;
}

Query *
sw_correlated_separate_from(Query *query)
{
	if (query->commandType != CMD_SELECT || !query->hasSubLinks || query->hasModifyingCTE ||
		!filters_per_row(query->jointree->quals))
		return NULL;

	Separation state = {.inner = copyObject(query)};
	RangeTblEntry *groups = take_group_range(&state);
	Query *outer = makeNode(Query);
	ListCell *cell;

	drop_upper_clauses(state.inner);
	*outer = *query;
	outer->rtable = outer->cteList = NIL;
	outer->jointree = makeFromExpr(NIL, NULL);
	outer->hasSubLinks = outer->hasRecursive = false;
	outer = query_tree_mutator(outer, read_through_subquery, &state, 0);
	foreach(cell, groups != NULL ? sw_compat_group_exprs(groups) : NIL)
		lfirst(cell) = read_through_subquery(lfirst(cell), &state);
	outer->jointree->fromlist = list_make1(sw_deparse_add_subquery(outer, state.inner));
	if (groups != NULL)
		outer->rtable = lappend(outer->rtable, groups);
	return state.failed ? NULL : outer;
}
