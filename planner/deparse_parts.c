/*
 * Builds parts of queries for the deparser.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "catalog.h"
#include "deparse.h"
#include "exact_text.h"
#include "ship.h"

Query *
sw_deparse_make_select(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->jointree = makeFromExpr(NIL, NULL);
	return query;
}

RangeTblEntry *
sw_deparse_make_unused_range(void)
{
	RangeTblEntry *range = makeNode(RangeTblEntry);

	range->rtekind = RTE_RESULT;
	range->eref = makeAlias("unused", NIL);
	return range;
}

TargetEntry *
sw_deparse_add_output(Query *query, Expr *expr, bool junk)
{
	TargetEntry *entry =
		makeTargetEntry(expr, (AttrNumber) (list_length(query->targetList) + 1), NULL, junk);

	query->targetList = lappend(query->targetList, entry);
	return entry;
}

RangeTblRef *
sw_deparse_add_subquery(Query *query, Query *subquery)
{
	RangeTblEntry *range = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);
	ListCell *cell;

	range->rtekind = RTE_SUBQUERY;
	range->subquery = subquery;
	range->eref = makeAlias("s", NIL);
	foreach(cell, subquery->targetList)
	{
		TargetEntry *output = lfirst(cell);

		if (output->resjunk)
			continue;
		output->resname = psprintf("c%d", output->resno);
		range->eref->colnames = lappend(range->eref->colnames, makeString(output->resname));
	}
	range->inFromCl = true;
	query->rtable = lappend(query->rtable, range);
	reference->rtindex = list_length(query->rtable);
	return reference;
}

Expr *
sw_deparse_only_when(Expr *condition, Expr *value)
{
	CaseWhen *branch = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	branch->expr = condition;
	branch->result = value;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(branch);
	choice->defresult =
		(Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) value), choice->casecollid);
	return (Expr *) choice;
}

Expr *
sw_deparse_output(Expr *expr)
{
	if (sw_ship_type_is_binary(exprType((Node *) expr)))
		return expr;

	Oid function = sw_exact_text_function(exprType((Node *) expr));

	if (OidIsValid(function))
		return (Expr *) makeFuncExpr(function, TEXTOID, list_make1(expr), DEFAULT_COLLATION_OID,
									 InvalidOid, COERCE_EXPLICIT_CALL);

	CoerceViaIO *cast = makeNode(CoerceViaIO);

	cast->arg = expr;
	cast->resulttype = TEXTOID;
	cast->resultcollid = DEFAULT_COLLATION_OID;
	cast->coerceformat = COERCE_EXPLICIT_CAST;
	cast->location = -1;
	return (Expr *) cast;
}

/* A subquery in WHERE runs before the first row is read, and the planner never runs it early. */
void
sw_deparse_add_signal(Query *query)
{
	Oid function = sw_catalog_own_function("snapshot_taken");
	Expr *call =
		(Expr *) makeFuncExpr(function, BOOLOID, NIL, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	Query *select = sw_deparse_make_select();
	SubLink *link = makeNode(SubLink);

	select->targetList = list_make1(makeTargetEntry(call, 1, "snapshot_taken", false));
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) select;
	query->jointree->quals = make_and_qual((Node *) link, query->jointree->quals);
	query->hasSubLinks = true;
}
