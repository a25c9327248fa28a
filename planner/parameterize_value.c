/*
 * Recognises the expressions that the coordinator can work out without a row.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "parameterize.h"

/* *open_cases counts the enclosing nodes that give a CaseTestExpr its value. */
static bool
needs_row(Node *node, int *open_cases)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Param:
			return ((Param *) node)->paramkind != PARAM_EXTERN &&
				   ((Param *) node)->paramkind != PARAM_EXEC;
		case T_CaseTestExpr:
			return *open_cases == 0;
		case T_CaseExpr:
		case T_ArrayCoerceExpr:
		{
			int inner = *open_cases + 1;
			Node *arg = IsA(node, CaseExpr) ? (Node *) ((CaseExpr *) node)->arg
											: (Node *) ((ArrayCoerceExpr *) node)->arg;

			if (IsA(node, CaseExpr) && arg == NULL)
				inner--;
			return needs_row(arg, open_cases) || expression_tree_walker(node, needs_row, &inner);
		}
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_Const:
		case T_DistinctExpr:
		case T_FieldSelect:
		case T_FuncExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RelabelType:
		case T_RowExpr:
		case T_ScalarArrayOpExpr:
		case T_SQLValueFunction:
		case T_SubscriptingRef:
			return expression_tree_walker(node, needs_row, open_cases);
		default:
			return true;
	}
}

bool
sw_parameterize_is_value(Node *node)
{
	int open_cases = 0;

	if (IsA(node, Const))
		return true;
	return !IsA(node, List) && !IsA(node, NamedArgExpr) && !needs_row(node, &open_cases) &&
		   !expression_returns_set(node) && !contain_volatile_functions(node);
}

bool
sw_parameterize_is_guard(Node *condition)
{
	return !IsA(condition, Const) && sw_parameterize_is_value(condition);
}
