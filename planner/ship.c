/*
 * Decides what may run on a worker.
 *
 * Only the kinds of node listed here ship. ship_function.c judges their functions.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "compat.h"
#include "global_index.h"
#include "ship.h"

bool (*sw_ship_replica_is_stale)(Oid relid) = NULL;

static const char *
operator_refusal(Oid operator_id, List *args, bool stored)
{
	if (!OidIsValid(operator_id))
		return NULL;
	if (!sw_catalog_on_workers(OperatorRelationId, operator_id))
		return psprintf("operator %s is not on the workers", get_opname(operator_id));
	return sw_ship_function_refusal(get_opcode(operator_id), args, stored);
}

static const char *
type_refusal(Oid type)
{
	if (sw_catalog_on_workers(TypeRelationId, type))
		return NULL;
	return psprintf("type %s is not on the workers", format_type_be(type));
}

static const char *
collation_refusal(Oid collation)
{
	if (sw_catalog_on_workers(CollationRelationId, collation))
		return NULL;
	return psprintf("collation %s is not on the workers", get_collation_name(collation));
}

static const char *
constant_refusal(Const *constant)
{
	Oid type = constant->consttype;

	if (constant->constisnull || sw_ship_is_builtin_search_config((Node *) constant))
		return type_refusal(type);
	if (type == MONEYOID || type == MONEYARRAYOID || type == RECORDOID || type == RECORDARRAYOID ||
		sw_ship_type_names_objects(type))
		return psprintf("a constant of type %s has no portable text", format_type_be(type));
	return type_refusal(type);
}

static const char *
variable_refusal(const Var *var)
{
	if (var->varattno == InvalidAttrNumber)
		return "it uses a whole row";
	return var->varattno < 0 ? "it uses a system column" : NULL;
}

static const char *
parameter_refusal(const Param *param)
{
	if (param->paramkind == PARAM_SUBLINK)
		return NULL;
	if (param->paramkind == PARAM_MULTIEXPR)
		return "it assigns several columns from one subquery";
	if (get_typtype(param->paramtype) == TYPTYPE_PSEUDO)
		return "a parameter has a pseudo-type";
	return type_refusal(param->paramtype);
}

/* Input functions that are only stable can read the clock, as in 'now'::text::date. */
static const char *
text_cast_refusal(CoerceViaIO *cast, bool stored)
{
	Oid source = exprType((Node *) cast->arg);
	Oid input;
	Oid io_param;

	if (!sw_ship_type_prints_alike(source) && !type_is_enum(source))
		return psprintf("it prints a value of type %s", format_type_be(source));
	if (type_is_enum(cast->resulttype))
		return NULL;
	getTypeInputInfo(cast->resulttype, &input, &io_param);
	return sw_ship_function_refusal(input, NIL, stored);
}

static const char *
row_comparison_refusal(const RowCompareExpr *comparison, bool stored)
{
	const char *refusal = NULL;
	ListCell *cell;

	foreach(cell, comparison->opnos)
	{
		if (refusal == NULL)
			refusal = operator_refusal(lfirst_oid(cell), NIL, stored);
	}
	return refusal;
}

/* A worker would look only in the shard of the null key, but a row of nulls hashes elsewhere. */
static const char *
null_test_refusal(const NullTest *test)
{
	return test->argisrow && test->nulltesttype == IS_NULL && !IsA(test->arg, RowExpr)
			   ? "it tests a composite value for null"
			   : NULL;
}

static const char *
ordering_refusal(List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);

		if (!sw_catalog_on_workers(OperatorRelationId, clause->eqop) ||
			!sw_catalog_on_workers(OperatorRelationId, clause->sortop))
			return "it sorts or groups by an operator that is not on the workers";
	}
	return NULL;
}

static bool
relies_on_global_key(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->constraintDeps)
	{
		Oid index_id = get_constraint_index(lfirst_oid(cell));

		if (OidIsValid(index_id) && sw_index_id_is_global(index_id))
			return true;
	}
	return false;
}

static const char *
query_refusal(const Query *query)
{
	if (query->hasModifyingCTE)
		return "it has a data-modifying WITH query";
	if (query->withCheckOptions != NIL)
		return "it checks new rows against a policy or a view";
	if (relies_on_global_key(query))
		return "it groups by a primary key that workers do not enforce";

	const char *refusal = ordering_refusal(query->sortClause);

	if (refusal == NULL)
		refusal = ordering_refusal(query->groupClause);
	return refusal != NULL ? refusal : ordering_refusal(query->distinctClause);
}

static const char *
range_refusal(const RangeTblEntry *range)
{
	if (range->securityQuals != NIL || range->security_barrier)
		return "it reads through row security or a security barrier";
	if (range->rtekind == RTE_NAMEDTUPLESTORE || range->rtekind == RTE_TABLEFUNC)
		return "it reads rows that only the coordinator has";
	if (range->rtekind == RTE_VALUES && range->coltypes == NIL)
		return "VALUES cannot be written without a column";

	/* A view that has been expanded stays in the range table, for its privileges alone. */
	if (range->rtekind != RTE_RELATION || range->relkind == RELKIND_VIEW)
		return NULL;
	if (sw_catalog_distributed_table(range->relid) != NULL)
		return NULL;
	if (sw_catalog_table(range->relid) == NULL)
		return psprintf("table %s is local", get_rel_name(range->relid));
	if (range->tablesample != NULL)
		return "each replica would give another sample";
	return sw_ship_replica_is_stale(range->relid) ? "a reference table is being changed" : NULL;
}

static const char *
expression_refusal(Node *node, bool stored)
{
	/* The planner folds COLLATE into these. */
	if ((IsA(node, Const) || IsA(node, Param) || IsA(node, RelabelType)) &&
		!sw_catalog_on_workers(CollationRelationId, exprCollation(node)))
		return collation_refusal(exprCollation(node));

	switch (nodeTag(node))
	{
		case T_Var:
			return variable_refusal((Var *) node);
		case T_Const:
			return constant_refusal((Const *) node);
		case T_Param:
			return parameter_refusal((Param *) node);
		case T_FuncExpr:
			if (((FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CALL &&
				sw_catalog_is_vouched(((FuncExpr *) node)->funcid))
				return "it uses a cast that is not on the workers";
			return sw_ship_function_refusal(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args,
											stored);
		case T_Aggref:
			return sw_ship_function_refusal(((Aggref *) node)->aggfnoid, ((Aggref *) node)->args,
											stored);
		case T_WindowFunc:
			return sw_ship_function_refusal(((WindowFunc *) node)->winfnoid,
											((WindowFunc *) node)->args, stored);
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return operator_refusal(((OpExpr *) node)->opno, ((OpExpr *) node)->args, stored);
		case T_ScalarArrayOpExpr:
			return operator_refusal(((ScalarArrayOpExpr *) node)->opno,
									((ScalarArrayOpExpr *) node)->args, stored);
		case T_RowCompareExpr:
			return row_comparison_refusal((RowCompareExpr *) node, stored);
		case T_CoerceViaIO:
			return text_cast_refusal((CoerceViaIO *) node, stored);
		case T_CollateExpr:
			return collation_refusal(((CollateExpr *) node)->collOid);
		case T_NullTest:
			return stored ? NULL : null_test_refusal((NullTest *) node);
		case T_SubscriptingRef:
			return ((SubscriptingRef *) node)->refassgnexpr != NULL
					   ? "it assigns to a part of a column"
					   : NULL;
		case T_RelabelType:
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_RowExpr:
			return type_refusal(exprType(node));
		case T_CoerceToDomain:
			return "it checks a domain";
		case T_SQLValueFunction:
			return "it reads the state of the session";
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceToDomainValue:
		case T_FieldSelect:
		case T_GroupingFunc:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_SubLink:
			return NULL;
		case T_SubPlan:
		case T_AlternativeSubPlan:
			return "it runs a subquery on the coordinator";
		default:
			return "it has a kind of expression that only the coordinator runs";
	}
}

static const char *
node_refusal(Node *node, bool stored)
{
	switch (nodeTag(node))
	{
		case T_Query:
			return query_refusal((Query *) node);
		case T_RangeTblEntry:
			return range_refusal((RangeTblEntry *) node);
		case T_SortGroupClause:
			return ordering_refusal(list_make1(node));
		case T_TableSampleClause:
			return ((TableSampleClause *) node)->tsmhandler < FirstGenbkiObjectId
					   ? NULL
					   : "its sampling method is not built in";
		case T_CTECycleClause:
		case T_CTESearchClause:
			return "SEARCH and CYCLE have been expanded, and would print twice";
		case T_CaseWhen:
		case T_CommonTableExpr:
		case T_FromExpr:
		case T_InferenceElem:
		case T_JoinExpr:
		case T_List:
		case T_MergeAction:
		case T_OnConflictExpr:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_SetOperationStmt:
		case T_TargetEntry:
		case T_WindowClause:
			return NULL;
		default:
			return expression_refusal(node, stored);
	}
}

typedef struct Search
{
	bool stored;
	const char *refusal;
} Search;

static bool
find_refusal(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	search->refusal = node_refusal(node, search->stored);
	if (search->refusal != NULL)
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_refusal, search, QTW_EXAMINE_RTES_BEFORE);
	return !IsA(node, RangeTblEntry) && expression_tree_walker(node, find_refusal, search);
}

const char *
sw_ship_node_refusal(Node *node)
{
	return node_refusal(node, false);
}

const char *
sw_ship_refusal(Node *node)
{
	Search search = {.stored = false};

	return find_refusal(node, &search) ? search.refusal : NULL;
}

const char *
sw_ship_index_refusal(Node *expression)
{
	Search search = {.stored = true};

	return find_refusal(expression, &search) ? search.refusal : NULL;
}
