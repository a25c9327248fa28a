/*
 * Decides what may run on a worker.
 *
 * Only the kinds of node listed here ship. A function must be on the workers, open to everyone, and
 * immutable or vetted: a vetted one reads nothing but the settings that worker sessions mirror.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "compat.h"
#include "global_index.h"
#include "ship.h"

bool (*sw_ship_replica_is_stale)(Oid relid) = NULL;

static const char *const vetted_names[] = {"array_to_json",
										   "array_to_string",
										   "anytextcat",
										   "concat",
										   "concat_ws",
										   "date",
										   "date_add",
										   "date_part",
										   "date_subtract",
										   "date_trunc",
										   "extract",
										   "format",
										   "json_agg",
										   "json_build_array",
										   "json_build_object",
										   "json_object_agg",
										   "jsonb_agg",
										   "jsonb_build_array",
										   "jsonb_build_object",
										   "jsonb_object_agg",
										   "make_timestamptz",
										   "overlaps",
										   "textanycat",
										   "time",
										   "timestamp",
										   "timestamptz",
										   "timestamptz_mi_interval",
										   "timestamptz_pl_interval",
										   "to_char",
										   "to_date",
										   "to_json",
										   "to_jsonb",
										   "to_number",
										   "to_timestamp"};

/* Comparisons between two kinds of time, such as date_lt_timestamptz. */
static bool
compares_times(Form_pg_proc function)
{
	if (function->pronargs != 2 || function->prorettype != BOOLOID)
		return false;
	for (int i = 0; i < 2; i++)
	{
		Oid type = function->proargtypes.values[i];

		if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
			return false;
	}
	return true;
}

/* A type of the user's may have a cast to json, or an output function, that workers lack. */
static bool
prints_alike(Oid type)
{
	return type < FirstGenbkiObjectId && type != RECORDOID && type != RECORDARRAYOID &&
		   type != ACLITEMOID && type != ACLITEMARRAYOID && !sw_ship_type_names_objects(type);
}

static bool
is_vetted(Form_pg_proc function, List *args)
{
	ListCell *cell;

	if (function->provolatile != PROVOLATILE_STABLE)
		return false;
	if (function->oid >= FirstGenbkiObjectId)
		return sw_ship_vet_trigram_function(function->oid, NameStr(function->proname));
	foreach(cell, args)
	{
		Node *arg = lfirst(cell);

		if (!prints_alike(
				exprType(IsA(arg, TargetEntry) ? (Node *) ((TargetEntry *) arg)->expr : arg)))
			return false;
	}
	for (size_t i = 0; i < lengthof(vetted_names); i++)
	{
		if (strcmp(NameStr(function->proname), vetted_names[i]) == 0)
			return true;
	}
	return compares_times(function);
}

/* A built-in text search configuration prints as a name that every worker knows. */
static bool
is_builtin_search_config(Node *node)
{
	return IsA(node, Const) && ((Const *) node)->consttype == REGCONFIGOID &&
		   DatumGetObjectId(((Const *) node)->constvalue) < FirstNormalObjectId;
}

/* An OID of the coordinator's means something else to a worker. */
static bool
takes_object(Form_pg_proc function, List *args)
{
	for (int i = 0; i < function->pronargs; i++)
	{
		Oid type = function->proargtypes.values[i];

		if ((type == REGCONFIGOID || type == REGDICTIONARYOID || type == REGCLASSOID) &&
			(i >= list_length(args) || !is_builtin_search_config(list_nth(args, i))))
			return true;
	}
	return function->oid == F_SATISFIES_HASH_PARTITION;
}

static const char *
function_refusal(Oid function_id, List *args, bool stored)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function_id));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for function %u", function_id);

	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(row);
	const char *problem = NULL;

	if (!sw_catalog_on_workers(ProcedureRelationId, function_id))
		problem = "is not on the workers";
	else if (function->provolatile != PROVOLATILE_IMMUTABLE &&
			 (stored || !is_vetted(function, args)))
		problem = "is not immutable";
	else if (takes_object(function, args))
		problem = "refers to an object of the coordinator";
	else if (!stored && !heap_attisnull(row, Anum_pg_proc_proacl, NULL))
		problem = "has privileges of its own";
	else if (!stored && function->pronamespace != PG_CATALOG_NAMESPACE && list_length(args) == 1 &&
			 sw_ship_is_type_name(NameStr(function->proname)))
		problem = "has the name of a type";

	const char *refusal =
		problem ? psprintf("function %s %s", NameStr(function->proname), problem) : NULL;

	ReleaseSysCache(row);
	return refusal;
}

static const char *
operator_refusal(Oid operator_id, List *args, bool stored)
{
	if (!OidIsValid(operator_id))
		return NULL;
	if (!sw_catalog_on_workers(OperatorRelationId, operator_id))
		return psprintf("operator %s is not on the workers", get_opname(operator_id));
	return function_refusal(get_opcode(operator_id), args, stored);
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

	if (constant->constisnull || is_builtin_search_config((Node *) constant))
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

	if (!prints_alike(source) && !type_is_enum(source))
		return psprintf("it prints a value of type %s", format_type_be(source));
	if (type_is_enum(cast->resulttype))
		return NULL;
	getTypeInputInfo(cast->resulttype, &input, &io_param);
	return function_refusal(input, NIL, stored);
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
			return function_refusal(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args, stored);
		case T_Aggref:
			return function_refusal(((Aggref *) node)->aggfnoid, ((Aggref *) node)->args, stored);
		case T_WindowFunc:
			return function_refusal(((WindowFunc *) node)->winfnoid, ((WindowFunc *) node)->args,
									stored);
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
