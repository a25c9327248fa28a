/*
 * Turns parts of a statement into parameters.
 *
 * Some must be: the client's own parameters, and values that only the coordinator can work out,
 * such as now(). Others should be: with the literals of equality tests and assignments taken out,
 * statements of one shape share one prepared statement. Other literals stay, because the worker's
 * planner needs them for estimates and for matching indexes.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "collate.h"
#include "deparse.h"
#include "parameterize.h"
#include "ship.h"

/* Past this many values, literals stay and repeats are not looked for, to keep time linear. */
#define MANY_VALUES 200
#define MAX_PARAMETERS 65535

typedef enum Place
{
	PLACE_OTHER,
	PLACE_FILTER,	  /* in WHERE or ON, under nothing but AND, OR and NOT */
	PLACE_ASSIGNMENT, /* in SET, under nothing but operators and casts */
	PLACE_BRANCH	  /* where CASE, COALESCE, AND or OR may keep it from being evaluated */
} Place;

typedef struct Context
{
	List *values;
	const char *refusal;
	Place place;
	List *guards;	/* in a branch: true whenever it is reached, or NIL if that is not known */
	bool assigning; /* the target entries at hand are those of an UPDATE */
} Context;

static Node *mutate(Node *node, Context *context);

static bool
can_travel(Oid type)
{
	return get_typtype(type) != TYPTYPE_PSEUDO && sw_catalog_on_workers(TypeRelationId, type);
}

/* Evaluating it when the statement would not have is harmless. */
static bool
cannot_fail(Node *node)
{
	return IsA(node, Const) || IsA(node, Param) || IsA(node, SQLValueFunction) ||
		   (IsA(node, FuncExpr) && ((FuncExpr *) node)->args == NIL &&
			((FuncExpr *) node)->funcid < FirstGenbkiObjectId);
}

static bool
is_cast(Node *node)
{
	return IsA(node, FuncExpr) && (((FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CAST ||
								   ((FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST);
}

static bool
is_arithmetic(Node *node)
{
	return IsA(node, OpExpr) && ((OpExpr *) node)->opno < FirstGenbkiObjectId &&
		   op_volatile(((OpExpr *) node)->opno) == PROVOLATILE_IMMUTABLE;
}

/* A constant, perhaps cast or computed from others, or a list of them such as IN makes. */
static bool
is_literal(Node *node)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, RelabelType))
		return is_literal((Node *) ((RelabelType *) node)->arg);
	if (IsA(node, ArrayCoerceExpr))
		return is_literal((Node *) ((ArrayCoerceExpr *) node)->arg);
	if (is_cast(node))
		return is_literal(linitial(((FuncExpr *) node)->args));
	if (is_arithmetic(node))
		return IsA(llast(((OpExpr *) node)->args), Const) &&
			   is_literal(linitial(((OpExpr *) node)->args));
	if (!IsA(node, ArrayExpr))
		return IsA(node, Const);
	foreach(cell, ((ArrayExpr *) node)->elements)
	{
		if (!is_literal(lfirst(cell)) && !IsA(lfirst(cell), Param))
			return false;
	}
	return true;
}

int
sw_parameterize_position(List **values, Node *value)
{
	for (int i = 0; i < Min(list_length(*values), MANY_VALUES); i++)
	{
		if (equal(list_nth(*values, i), value))
			return i;
	}
	*values = lappend(*values, value);
	return list_length(*values) - 1;
}

static void
check(Node *node, Context *context)
{
	if (context->refusal == NULL)
		context->refusal = sw_ship_node_refusal(node);
}

static Node *
make_parameter(Node *value, Context *context)
{
	Param *param = makeNode(Param);
	Node *result = (Node *) param;
	Oid collation = exprCollation(value);

	param->paramkind = PARAM_EXTERN;
	param->paramid = sw_parameterize_position(&context->values, value) + 1;
	param->paramtype = exprType(value);
	param->paramtypmod = -1;
	param->paramcollid = collation;
	param->location = -1;
	if (param->paramid > MAX_PARAMETERS)
		context->refusal = "it needs too many parameters";

	/* Only the OIDs of built-in types mean the same to a worker. */
	if (param->paramtype >= FirstGenbkiObjectId)
		result = (Node *) makeRelabelType((Expr *) param, param->paramtype, -1, collation,
										  COERCE_EXPLICIT_CAST);
	if (OidIsValid(collation) && collation != get_typcollation(param->paramtype))
	{
		result = sw_collate_with(result, collation);
		check(result, context);
	}
	return result;
}

static Node *
mutate_at(Node *node, Place place, Context *context)
{
	Place outer = context->place;

	context->place = outer == PLACE_BRANCH ? PLACE_BRANCH : place;

	Node *result = mutate(node, context);

	context->place = outer;
	return result;
}

static Node *
mutate_operand(Node *node, Place place, Context *context)
{
	if (context->place != PLACE_BRANCH && list_length(context->values) < MANY_VALUES &&
		is_literal(node) && sw_parameterize_is_value(node) && can_travel(exprType(node)))
		return make_parameter(node, context);
	return mutate_at(node, place, context);
}

static Node *
same(Node *node, void *context)
{
	return node;
}

/* Copies a node and its lists, but not the expressions in them. */
static Node *
copy_top(Node *node)
{
	return expression_tree_mutator(node, same, NULL);
}

static List *
mutate_operands(List *args, Place place, Context *context)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, args)
		result = lappend(result, mutate_operand(lfirst(cell), place, context));
	return result;
}

static Node *
mutate_query(Query *query, Context *context)
{
	Context inner = {.values = context->values,
					 .place = context->place == PLACE_BRANCH ? PLACE_BRANCH : PLACE_OTHER,
					 .guards = context->guards,
					 .assigning = query->commandType == CMD_UPDATE};
	ListCell *cell;

	foreach(cell, query->rtable)
		check(lfirst(cell), &inner);

	Query *copy = query_tree_mutator(query, mutate, &inner, 0);

	context->values = inner.values;
	context->refusal = inner.refusal;
	return (Node *) copy;
}

/* The copy, if the node is one that tells where its children stand; else NULL. */
static Node *
mutate_clause(Node *node, Context *context)
{
	if (IsA(node, Query))
		return mutate_query((Query *) node, context);
	if (IsA(node, FromExpr))
		return (Node *) makeFromExpr(
			(List *) mutate((Node *) ((FromExpr *) node)->fromlist, context),
			mutate_at(((FromExpr *) node)->quals, PLACE_FILTER, context));
	if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) copy_top(node);

		join->larg = mutate(join->larg, context);
		join->rarg = mutate(join->rarg, context);
		join->quals = mutate_at(join->quals, PLACE_FILTER, context);
		return (Node *) join;
	}
	if (IsA(node, TargetEntry) && context->assigning && ((TargetEntry *) node)->expr != NULL)
	{
		TargetEntry *entry = flatCopyTargetEntry((TargetEntry *) node);

		entry->expr = (Expr *) mutate_operand((Node *) entry->expr, PLACE_ASSIGNMENT, context);
		return (Node *) entry;
	}
	return NULL;
}

/* The copy, if the node is an operator whose literals should be parameters; else NULL. */
static Node *
mutate_operator(Node *node, Context *context)
{
	if (IsA(node, OpExpr) &&
		(context->place == PLACE_ASSIGNMENT ||
		 (context->place == PLACE_FILTER && get_oprrest(((OpExpr *) node)->opno) == F_EQSEL)))
	{
		OpExpr *copy = (OpExpr *) copy_top(node);

		copy->args = mutate_operands(
			copy->args, context->place == PLACE_FILTER ? PLACE_OTHER : PLACE_ASSIGNMENT, context);
		return (Node *) copy;
	}
	if (IsA(node, ScalarArrayOpExpr) && context->place == PLACE_FILTER)
	{
		ScalarArrayOpExpr *copy = (ScalarArrayOpExpr *) copy_top(node);

		copy->args = mutate_operands(copy->args, PLACE_OTHER, context);
		return (Node *) copy;
	}
	return NULL;
}

static Node *
is_undecided(const BoolExpr *connective, Expr *operand)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = operand;
	test->booltesttype = connective->boolop == AND_EXPR ? IS_NOT_FALSE : IS_NOT_TRUE;
	test->location = -1;
	return (Node *) test;
}

/* As in "$1 = '' OR day = $1::date", an operand without columns can spare those after it. */
static Node *
mutate_connective(const BoolExpr *connective, Context *context)
{
	Place place = context->place;
	List *outer_guards = context->guards;
	List *args = NIL;
	ListCell *cell;

	foreach(cell, connective->args)
	{
		args = lappend(args, mutate_at(lfirst(cell), place, context));
		if (!sw_parameterize_is_guard(lfirst(cell)))
			continue;
		if (place != PLACE_BRANCH || context->guards != NIL)
			context->guards =
				lappend(list_copy(context->guards), is_undecided(connective, lfirst(cell)));
		place = PLACE_BRANCH;
	}
	context->guards = outer_guards;
	return (Node *) makeBoolExpr(connective->boolop, args, connective->location);
}

static Place
place_below(Node *node, Place place)
{
	if (place == PLACE_BRANCH || IsA(node, CaseExpr) || IsA(node, CoalesceExpr))
		return PLACE_BRANCH;
	if (IsA(node, List) || (place == PLACE_ASSIGNMENT && is_cast(node)))
		return place;
	return PLACE_OTHER;
}

static Node *
mutate_children(Node *node, Context *context)
{
	if (IsA(node, BoolExpr))
		return mutate_connective((BoolExpr *) node, context);

	Node *copy = mutate_clause(node, context);

	if (copy == NULL)
		copy = mutate_operator(node, context);
	if (copy != NULL)
		return copy;

	Place outer = context->place;
	List *guards = context->guards;

	if (IsA(node, CaseExpr) || IsA(node, CoalesceExpr))
		context->guards = NIL;
	context->place = place_below(node, outer);
	copy = expression_tree_mutator(node, mutate, context);
	context->place = outer;
	context->guards = guards;

	if (IsA(copy, RangeTblFunction) && !IsA(((RangeTblFunction *) copy)->funcexpr, FuncExpr))
		context->refusal = "a function in FROM runs on the coordinator";

	/* The planner writes COLLATE as a relabelling, which would print as nothing. */
	if (IsA(node, RelabelType) && OidIsValid(exprCollation(node)) &&
		exprCollation(node) != exprCollation((Node *) ((RelabelType *) node)->arg))
	{
		copy = sw_collate_with(copy, exprCollation(node));
		check(copy, context);
	}
	return copy;
}

static Node *
mutate(Node *node, Context *context)
{
	if (node == NULL || context->refusal != NULL)
		return node;
	check_stack_depth();

	int values_before = list_length(context->values);

	check(node, context);
	if (context->refusal == NULL)
	{
		if (IsA(node, Param) && ((Param *) node)->paramkind != PARAM_SUBLINK)
			return make_parameter(node, context);

		Node *copy = mutate_children(node, context);

		if (context->refusal == NULL)
			return sw_collate_restate(copy);
	}
	if (!sw_parameterize_is_value(node) || !can_travel(exprType(node)))
		return node;
	if (context->place == PLACE_BRANCH && !cannot_fail(node))
	{
		if (context->guards == NIL)
			return node;
		node = (Node *) sw_deparse_only_when(make_ands_explicit(context->guards), (Expr *) node);
	}
	context->refusal = NULL;
	context->values = list_truncate(context->values, values_before);
	return make_parameter(node, context);
}

Node *
sw_parameterize(Node *node, List **values, const char **refusal)
{
	Context context = {.values = *values, .place = PLACE_OTHER};
	Node *result = mutate(node, &context);

	*values = context.values;
	*refusal = context.refusal;
	return result;
}

const char *
sw_parameterize_refusal(Node *node)
{
	List *values = NIL;
	const char *refusal;

	(void) sw_parameterize(node, &values, &refusal);
	return refusal;
}
