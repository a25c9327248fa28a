/*
 * The ways in which built-in aggregates split.
 *
 * Workers have no way to return an aggregate's inner state, so each is rebuilt from ordinary
 * aggregates, in the arithmetic of its own final function: exact types give the very same digits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/placeholder.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "deparse.h"
#include "prune.h"
#include "split.h"

/* Applied to its own results, each of these gives what it would have for all the rows. */
static const char *const repeatable_names[] = {
	"any_value", "bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "every", "max", "min"};

bool
sw_split_is_key(const SwSpread *spread, Node *expr, const SortGroupClause *clause)
{
	return sw_spread_has_key(spread->group_keys, expr) &&
		   sw_prune_is_key_equality(spread->table, clause->eqop, exprCollation(expr));
}

static Expr *
cast(Expr *expr, Oid type)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) expr, exprType((Node *) expr), type, -1,
										  COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

static Expr *
call(Oid function, Expr *left, Expr *right)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), list_make2(left, right),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Aggref *
make_aggregate(Oid function, Expr *arg)
{
	Aggref *aggregate = makeNode(Aggref);

	aggregate->aggfnoid = function;
	aggregate->aggtype = get_func_rettype(function);
	aggregate->aggtranstype =
		GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggtranstype, ObjectIdGetDatum(function));
	aggregate->aggargtypes = list_make1_oid(exprType((Node *) arg));
	aggregate->args = list_make1(makeTargetEntry(arg, 1, NULL, false));
	aggregate->aggkind = AGGKIND_NORMAL;
	aggregate->location = -1;
	return aggregate;
}

static Aggref *
make_sum(Expr *arg)
{
	Oid type = getBaseType(exprType((Node *) arg));

	return make_aggregate(
		LookupFuncName(list_make2(makeString("pg_catalog"), makeString("sum")), 1, &type, false),
		arg);
}

/* Has the workers compute the aggregate, over the rows that the original one takes. */
static Expr *
on_workers(SwSplit *split, const Aggref *aggregate, const Aggref *original)
{
	Aggref *partial = copyObject(unconstify(Aggref *, aggregate));

	partial->aggfilter = original->aggfilter;
	partial->aggno = partial->aggtransno = -1;

	/* Only columns and placeholders can come out of the nullable side of an outer join. */
	Expr *column =
		split->nullable != NULL
			? (Expr *) make_placeholder_expr(split->root, (Expr *) partial, split->nullable)
			: (Expr *) partial;

	split->partials = list_append_unique(split->partials, column);
	return column;
}

static Expr *
on_coordinator(SwSplit *split, Aggref *aggregate)
{
	aggregate->aggno = aggregate->aggtransno = split->combiners++;
	sw_compat_forget_presorting(aggregate);
	return (Expr *) aggregate;
}

static Expr *
add_up(SwSplit *split, const Aggref *aggregate, const Aggref *original)
{
	return on_coordinator(split, make_sum(on_workers(split, aggregate, original)));
}

static Expr *
argument_of(const Aggref *aggregate)
{
	return linitial_node(TargetEntry, aggregate->args)->expr;
}

static Expr *
split_count(SwSplit *split, const Aggref *count)
{
	CoalesceExpr *total = makeNode(CoalesceExpr);

	total->coalescetype = INT8OID;
	total->args = list_make2(cast(add_up(split, count, count), INT8OID),
							 makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0),
									   false, FLOAT8PASSBYVAL));
	total->location = -1;
	return (Expr *) total;
}

/* Without rows the sum is NULL, so nothing is divided by a count of zero. */
static Expr *
split_average(SwSplit *split, const Aggref *average)
{
	Expr *arg = argument_of(average);
	Aggref *sum = make_sum(average->aggtype == FLOAT8OID ? cast(arg, FLOAT8OID) : arg);
	Expr *total = cast(add_up(split, sum, average), average->aggtype);
	Expr *count = add_up(split, make_aggregate(F_COUNT_ANY, arg), average);

	if (average->aggtype == NUMERICOID)
		return call(F_NUMERIC_DIV, total, count);
	return call(average->aggtype == FLOAT8OID ? F_FLOAT8DIV : F_INTERVAL_DIV, total,
				cast(count, FLOAT8OID));
}

static Expr *
call_own(const char *name, Oid result, List *args)
{
	return (Expr *) makeFuncExpr(sw_catalog_own_function(name), result, args, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

/* A sum of squares would lose a float's precision, so each worker's own deviations are merged. */
static Expr *
split_float_variance(SwSplit *split, const Aggref *variance)
{
	Expr *arg = cast(argument_of(variance), FLOAT8OID);
	Aggref *deviations = make_aggregate(F_REGR_SXX, arg);
	Oid final = GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggfinalfn,
								ObjectIdGetDatum(variance->aggfnoid));

	deviations->args = lappend(deviations->args, makeTargetEntry(arg, 2, NULL, false));
	deviations->aggargtypes = list_make2_oid(FLOAT8OID, FLOAT8OID);

	Expr *moments =
		call_own("moments", FLOAT8ARRAYOID,
				 list_make3(on_workers(split, make_aggregate(F_COUNT_ANY, arg), variance),
							on_workers(split, make_sum(arg), variance),
							on_workers(split, deviations, variance)));
	Oid merge = sw_catalog_own_function("merge_moments");

	return (Expr *) makeFuncExpr(final, FLOAT8OID,
								 list_make1(on_coordinator(split, make_aggregate(merge, moments))),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Expr *
split_variance(SwSplit *split, const Aggref *variance, const char *name)
{
	if (variance->aggtype == FLOAT8OID)
		return split_float_variance(split, variance);

	Expr *arg = cast(argument_of(variance), NUMERICOID);

	return call_own("variance_from_sums", NUMERICOID,
					list_make5(add_up(split, make_aggregate(F_COUNT_ANY, arg), variance),
							   add_up(split, make_sum(arg), variance),
							   add_up(split, make_sum(call(F_NUMERIC_MUL, arg, arg)), variance),
							   makeBoolConst(strstr(name, "_pop") == NULL, false),
							   makeBoolConst(strncmp(name, "stddev", 6) == 0, false)));
}

/* The first argument becomes the workers' result. A delimiter after it stays. */
static Expr *
split_repeatable(SwSplit *split, const Aggref *aggregate)
{
	Aggref *again = copyObject(unconstify(Aggref *, aggregate));

	linitial_node(TargetEntry, again->args)->expr = on_workers(split, aggregate, aggregate);
	linitial_oid(again->aggargtypes) = aggregate->aggtype;
	again->aggfilter = NULL;
	again->aggdistinct = NIL;
	return on_coordinator(split, again);
}

static Expr *
split_array(SwSplit *split, const Aggref *aggregate)
{
	Aggref *whole = make_aggregate(sw_catalog_own_function("concatenate"),
								   on_workers(split, aggregate, aggregate));

	whole->aggtype = aggregate->aggtype;
	whole->aggcollid = whole->inputcollid = aggregate->aggcollid;
	return on_coordinator(split, whole);
}

static Expr *
split_json(SwSplit *split, const Aggref *aggregate, const char *name)
{
	bool is_json = aggregate->aggtype == JSONOID;
	bool is_object = strstr(name, "object") != NULL;

	/* json_agg starts a new line for each array. */
	bool breaks_lines = is_json && !is_object &&
						OidIsValid(get_base_element_type(linitial_oid(aggregate->aggargtypes)));
	Aggref *whole = make_aggregate(sw_catalog_own_function("concatenate_json"),
								   cast(on_workers(split, aggregate, aggregate), TEXTOID));

	whole->args = lappend(
		whole->args, makeTargetEntry((Expr *) makeBoolConst(breaks_lines, false), 2, NULL, false));
	whole->aggargtypes = list_make2_oid(TEXTOID, BOOLOID);
	return cast(on_coordinator(split, whole), aggregate->aggtype);
}

static bool
is_json_aggregate(Oid function)
{
	return function == F_JSON_AGG || function == F_JSONB_AGG || function == F_JSON_OBJECT_AGG ||
		   function == F_JSONB_OBJECT_AGG;
}

bool
sw_split_collects_values(const Aggref *aggregate)
{
	return aggregate->aggfnoid == F_ARRAY_AGG_ANYNONARRAY ||
		   aggregate->aggfnoid == F_ARRAY_AGG_ANYARRAY || is_json_aggregate(aggregate->aggfnoid);
}

static bool
is_repeatable(const char *name)
{
	for (size_t i = 0; i < lengthof(repeatable_names); i++)
	{
		if (strcmp(name, repeatable_names[i]) == 0)
			return true;
	}
	return false;
}

/* Such as an extension's min or max: it is declared to give the first value in some order. */
static bool
picks_by_order(const Aggref *aggregate)
{
	return OidIsValid(GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggsortop,
									  ObjectIdGetDatum(aggregate->aggfnoid))) &&
		   aggregate->aggtype == exprType((Node *) argument_of(aggregate));
}

static void
add_extra_group(SwSplit *split, Expr *expr, SortGroupClause *clause)
{
	SwOrdering *group = palloc(sizeof(SwOrdering));

	*group = (SwOrdering){expr, clause};
	split->extra_groups = lappend(split->extra_groups, group);
}

/* Workers drop their own duplicates by grouping, and the coordinator runs the aggregate itself. */
static Expr *
split_distinct(SwSplit *split, const Aggref *original)
{
	Aggref *aggregate = copyObject(unconstify(Aggref *, original));
	ListCell *cell;

	if (aggregate->aggfilter != NULL)
	{
		add_extra_group(split, aggregate->aggfilter, sw_select_grouping_clause(BOOLOID));
		foreach(cell, aggregate->args)
		{
			TargetEntry *arg = lfirst(cell);

			/* It might fail on the rows that FILTER turns away. */
			arg->expr = sw_deparse_only_when(aggregate->aggfilter, arg->expr);
		}
	}
	foreach(cell, aggregate->aggdistinct)
		add_extra_group(split, (Expr *) get_sortgroupclause_expr(lfirst(cell), aggregate->args),
						lfirst(cell));
	split->needs_sort = true;
	return on_coordinator(split, aggregate);
}

Expr *
sw_split_aggregate(SwSplit *split, const Aggref *aggregate)
{
	bool builtin = aggregate->aggfnoid < FirstGenbkiObjectId;
	const char *name = builtin ? get_func_name(aggregate->aggfnoid) : "";

	/* No two workers have the same key, unless they also group by something else. */
	if (aggregate->aggdistinct != NIL && !split->regroups && strcmp(name, "count") == 0 &&
		sw_split_is_key(split->spread, (Node *) argument_of(aggregate),
						linitial(aggregate->aggdistinct)))
	{
		split->counts_keys = true;
		return split_count(split, aggregate);
	}
	if (aggregate->aggdistinct != NIL)
		return split_distinct(split, aggregate);
	if (aggregate->aggorder != NIL || aggregate->aggkind != AGGKIND_NORMAL)
		return NULL;
	if (strcmp(name, "count") == 0)
		return split_count(split, aggregate);
	if (strcmp(name, "sum") == 0)
		return cast(add_up(split, aggregate, aggregate), aggregate->aggtype);
	if (strcmp(name, "avg") == 0)
		return split_average(split, aggregate);
	if (strncmp(name, "var", 3) == 0 || strncmp(name, "stddev", 6) == 0)
		return split_variance(split, aggregate, name);
	if (is_json_aggregate(aggregate->aggfnoid))
		return split_json(split, aggregate, name);
	if (sw_split_collects_values(aggregate) &&
		get_array_type(get_element_type(aggregate->aggtype)) == aggregate->aggtype)
		return split_array(split, aggregate);
	if (strcmp(name, "string_agg") == 0 &&
		IsA(lsecond_node(TargetEntry, aggregate->args)->expr, Const))
		return split_repeatable(split, aggregate);
	return is_repeatable(name) || picks_by_order(aggregate) ? split_repeatable(split, aggregate)
															: NULL;
}
