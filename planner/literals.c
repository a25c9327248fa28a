/*
 * Takes literals out of a query before it is printed, and prints them into the text afterwards.
 *
 * A mark is a parameter whose number is above any real one's. Workers get the same literals as
 * before, and so make the same estimates.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "literals.h"
#include "placeholder.h"

#define FIRST_MARK 100000
#define MOST_LITERALS 64

/* NULL unless values of the type now print in a way that any worker reads. */
static const char *
type_name_of(Oid type)
{
	bool iso = DateStyle == USE_ISO_DATES;

	switch (type)
	{
		case INT4OID:
			return "integer";
		case INT8OID:
			return "bigint";
		case NUMERICOID:
			return "numeric";
		case TEXTOID:
			return "text";
		case DATEOID:
			return iso ? "date" : NULL;
		case TIMESTAMPOID:
			return iso ? "timestamp without time zone" : NULL;
		case TIMESTAMPTZOID:
			return iso ? "timestamp with time zone" : NULL;
		default:
			return NULL;
	}
}

static bool
is_plain_literal(const Node *node)
{
	const Const *value = (const Const *) node;

	return IsA(node, Const) && !value->constisnull && value->consttypmod == -1 &&
		   type_name_of(value->consttype) != NULL &&
		   value->constcollid == (value->consttype == TEXTOID ? DEFAULT_COLLATION_OID : InvalidOid);
}

/* Only the operands of operators are taken. Elsewhere a literal can be part of the syntax. */
static bool
passes_literals(const Node *node)
{
	return IsA(node, List) || IsA(node, OpExpr) || IsA(node, BoolExpr) || IsA(node, FromExpr) ||
		   (IsA(node, FuncExpr) && ((const FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST &&
			list_length(((const FuncExpr *) node)->args) == 1);
}

static bool
has_literal(Node *node, void *context)
{
	return node != NULL &&
		   (is_plain_literal(node) ||
			(passes_literals(node) && expression_tree_walker(node, has_literal, NULL)));
}

static Node *
mark_literals(Node *node, List **literals)
{
	if (node == NULL || list_length(*literals) == MOST_LITERALS)
		return node;
	if (!is_plain_literal(node))
		return passes_literals(node) ? expression_tree_mutator(node, mark_literals, literals)
									 : node;

	Param *mark = makeNode(Param);

	mark->paramkind = PARAM_EXTERN;
	mark->paramid = FIRST_MARK + list_length(*literals);
	mark->paramtype = exprType(node);
	mark->paramtypmod = -1;
	mark->paramcollid = exprCollation(node);
	mark->location = -1;
	*literals = lappend(*literals, node);
	return (Node *) mark;
}

Query *
sw_literals_take_out(Query *query, List **literals)
{
	*literals = NIL;
	if (!has_literal((Node *) query->jointree, NULL) && query->limitOffset == NULL)
		return query;

	Query *copy = makeNode(Query);

	*copy = *query;
	copy->jointree = (FromExpr *) mark_literals((Node *) query->jointree, literals);
	copy->limitOffset = mark_literals(query->limitOffset, literals);
	return copy;
}

static void
append_literal(StringInfo sql, const Const *value)
{
	Oid output;
	bool varlena;

	getTypeOutputInfo(value->consttype, &output, &varlena);

	char *text = OidOutputFunctionCall(output, value->constvalue);

	if (value->consttype == INT4OID && text[0] != '-')
		appendStringInfoString(sql, text);
	else
		appendStringInfo(sql, "%s::%s", quote_literal_cstr(text), type_name_of(value->consttype));
}

void
sw_literals_put_back(SwTemplate *template, const List *literals)
{
	ListCell *cell;

	foreach(cell, literals != NIL ? template->pieces : NIL)
	{
		char *rest = strVal(lfirst(cell));
		StringInfoData sql;

		initStringInfo(&sql);
		for (const char *found; (found = sw_placeholder_find(rest)) != NULL;)
		{
			char *end;
			int mark = (int) strtol(found + 1, &end, 10) - FIRST_MARK;

			appendBinaryStringInfo(&sql, rest, (int) ((mark < 0 ? end : found) - rest));
			if (mark >= 0)
				append_literal(&sql, list_nth(literals, mark));
			rest = end;
		}
		appendStringInfoString(&sql, rest);
		lfirst(cell) = makeString(sql.data);
	}
}
