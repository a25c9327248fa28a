/*
 * Printed SQL does not say which collation an operator compares by. A worker works it out from the
 * operands, and two things can mislead it:
 *
 * A parameter's collation is printed as an explicit one, which may clash with the COLLATE that the
 * user gave another operand. And a condition on a UNION ALL keeps the union's collation when it is
 * moved to a branch whose column has the default.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "nodes/nodeFuncs.h"

#include "collate.h"

Node *
sw_collate_with(Node *node, Oid collation)
{
	CollateExpr *collate = makeNode(CollateExpr);

	collate->arg = (Expr *) node;
	collate->collOid = collation;
	collate->location = -1;
	return (Node *) collate;
}

static bool
brings(Node *node, Oid *collation)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, Const) || IsA(node, Param) || IsA(node, SubLink) ||
		IsA(node, CollateExpr))
		return exprCollation(node) == *collation;
	return expression_tree_walker(node, brings, collation);
}

static void
restate(ListCell *operand, Oid collation, bool is_brought)
{
	Oid own = exprCollation(lfirst(operand));

	if (OidIsValid(collation) && OidIsValid(own) && !IsA(lfirst(operand), NamedArgExpr) &&
		(!is_brought || (own != collation && own != DEFAULT_COLLATION_OID)))
		lfirst(operand) = sw_collate_with(lfirst(operand), collation);
}

static bool
is_brought_by(List *operands, Oid collation)
{
	return !OidIsValid(collation) || collation == DEFAULT_COLLATION_OID ||
		   brings((Node *) operands, &collation);
}

static void
restate_rows(const RowCompareExpr *test)
{
	ListCell *left;
	ListCell *right;
	ListCell *collation;

	forthree(left, test->largs, right, test->rargs, collation, test->inputcollids)
	{
		bool is_brought =
			is_brought_by(list_make2(lfirst(left), lfirst(right)), lfirst_oid(collation));

		restate(left, lfirst_oid(collation), is_brought);
		restate(right, lfirst_oid(collation), is_brought);
	}
}

static List *
operands_of(Node *node)
{
	if (IsA(node, FuncExpr))
		return ((FuncExpr *) node)->args;
	if (IsA(node, MinMaxExpr))
		return ((MinMaxExpr *) node)->args;
	if (IsA(node, ScalarArrayOpExpr))
		return ((ScalarArrayOpExpr *) node)->args;
	return IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr)
			   ? ((OpExpr *) node)->args
			   : NIL;
}

Node *
sw_collate_restate(Node *node)
{
	Oid collation = exprInputCollation(node);
	List *operands = operands_of(node);
	bool is_brought = is_brought_by(operands, collation);
	ListCell *cell;

	if (IsA(node, RowCompareExpr))
		restate_rows((RowCompareExpr *) node);
	foreach(cell, operands)
		restate(cell, collation, is_brought);
	return node;
}
