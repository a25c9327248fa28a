/*
 * Builds and evaluates prunings.
 *
 * A value is hashed with the function for its own type from the key's operator family, whose
 * members agree on equal values. A comparison from outside that family prunes nothing.
 */
#include "postgres.h"

#include "access/hash.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "parameterize.h"
#include "prune.h"

Node *
sw_prune_strip_relabelling(Node *node)
{
	while (node != NULL && IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

bool
sw_prune_is_key_equality(const SwTable *table, Oid operator_id, Oid collation)
{
	if (table->key == InvalidAttrNumber || !op_in_opfamily(operator_id, table->key_family))
		return false;

	/* Under any deterministic collation, equal strings are the same bytes. */
	return collation == table->key_collation ||
		   (OidIsValid(collation) && get_collation_isdeterministic(collation));
}

Node *
sw_prune_by_value(const SwTable *table, Oid operator_id, int argument, Node *value)
{
	Oid types[2];

	op_input_types(operator_id, &types[0], &types[1]);

	Oid hash =
		get_opfamily_proc(table->key_family, types[argument], types[argument], HASHEXTENDED_PROC);

	if (!OidIsValid(hash))
		return NULL;
	return (Node *) makeFuncExpr(hash, INT8OID, list_make1(value), InvalidOid, table->key_collation,
								 COERCE_EXPLICIT_CALL);
}

static bool
is_key(const SwTable *table, Index varno, Node *node)
{
	Var *var = (Var *) sw_prune_strip_relabelling(node);

	return IsA(var, Var) && (Index) var->varno == varno && var->varlevelsup == 0 &&
		   var->varattno == table->key;
}

static Node *
prune_by_operator(const SwTable *table, Index varno, const OpExpr *test)
{
	if (list_length(test->args) != 2)
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		Node *value = list_nth(test->args, 1 - side);

		if (is_key(table, varno, list_nth(test->args, side)) &&
			sw_prune_is_key_equality(table, test->opno, test->inputcollid) &&
			sw_parameterize_is_value(value))
			return sw_prune_by_value(table, test->opno, 1 - side, value);
	}
	return NULL;
}

static Node *
prune_by_array(const SwTable *table, Index varno, const ScalarArrayOpExpr *test)
{
	if (!test->useOr || !is_key(table, varno, linitial(test->args)) ||
		!sw_prune_is_key_equality(table, test->opno, test->inputcollid) ||
		!sw_parameterize_is_value(lsecond(test->args)))
		return NULL;

	FuncExpr *pruning = (FuncExpr *) sw_prune_by_value(table, test->opno, 1, lsecond(test->args));

	if (pruning != NULL)
		pruning->funcvariadic = true;
	return (Node *) pruning;
}

/* A scan of a foreign partition is a scan of its parent under this test. */
static Node *
prune_by_partition_test(const SwTable *table, Index varno, const FuncExpr *test)
{
	if (test->funcid != F_SATISFIES_HASH_PARTITION || list_length(test->args) != 4 ||
		!is_key(table, varno, lfourth(test->args)))
		return NULL;

	Const *args[3];

	for (int i = 0; i < 3; i++)
	{
		args[i] = list_nth(test->args, i);
		if (!IsA(args[i], Const) || args[i]->constisnull)
			return NULL;
	}

	int remainder = DatumGetInt32(args[2]->constvalue);

	if (DatumGetObjectId(args[0]->constvalue) != table->relid ||
		DatumGetInt32(args[1]->constvalue) != table->shard_count || remainder < 0 ||
		remainder >= table->shard_count)
		return NULL;
	return (Node *) makeInteger(remainder);
}

static Node *
prune_by_condition(const SwTable *table, Index varno, Node *condition)
{
	if (IsA(condition, OpExpr))
		return prune_by_operator(table, varno, (OpExpr *) condition);
	if (IsA(condition, ScalarArrayOpExpr))
		return prune_by_array(table, varno, (ScalarArrayOpExpr *) condition);
	if (IsA(condition, FuncExpr))
		return prune_by_partition_test(table, varno, (FuncExpr *) condition);
	if (is_andclause(condition))
		return sw_prune_by_conditions(table, varno, ((BoolExpr *) condition)->args);
	if (IsA(condition, NullTest))
	{
		NullTest *test = (NullTest *) condition;

		return test->nulltesttype == IS_NULL && !test->argisrow &&
					   is_key(table, varno, (Node *) test->arg)
				   ? (Node *) makeInteger(sw_catalog_shard_of_key(table, 0, true))
				   : NULL;
	}
	if (!is_orclause(condition))
		return NULL;

	List *branches = NIL;
	ListCell *cell;

	foreach(cell, ((BoolExpr *) condition)->args)
	{
		Node *branch = prune_by_condition(table, varno, lfirst(cell));

		if (branch == NULL)
			return NULL;
		branches = lappend(branches, branch);
	}
	return (Node *) make_orclause(branches);
}

static bool
computes(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Var) && !IsA(node, Const) && !IsA(node, Param) && !IsA(node, RelabelType) &&
		!IsA(node, ArrayExpr) && !IsA(node, List))
		return true;
	return expression_tree_walker(node, computes, NULL);
}

bool
sw_prune_cannot_fail(Node *condition)
{
	return !expression_tree_walker(condition, computes, NULL);
}

Node *
sw_prune_by_conditions(const SwTable *table, Index varno, List *conditions)
{
	Node *pruning = NULL;
	bool guarded = false;
	ListCell *cell;

	if (table->shard_count == 1)
		return (Node *) makeInteger(0);
	foreach(cell, conditions)
	{
		if (!guarded || sw_prune_cannot_fail(lfirst(cell)))
			pruning = sw_prune_intersect(pruning, prune_by_condition(table, varno, lfirst(cell)));
		guarded = guarded || sw_parameterize_is_guard(lfirst(cell));
	}
	return pruning;
}

Node *
sw_prune_intersect(Node *left, Node *right)
{
	if (left == NULL || right == NULL || equal(left, right))
		return left != NULL ? left : right;
	return (Node *) make_andclause(list_make2(left, right));
}

List *
sw_prune_singles(Node *pruning)
{
	if (is_andclause(pruning))
		return list_concat(sw_prune_singles(linitial(((BoolExpr *) pruning)->args)),
						   sw_prune_singles(lsecond(((BoolExpr *) pruning)->args)));
	if (pruning == NULL || is_orclause(pruning) ||
		(IsA(pruning, FuncExpr) && ((FuncExpr *) pruning)->funcvariadic))
		return NIL;
	return list_make1(pruning);
}

Node *
sw_prune_for_plan(Node *pruning, List **values)
{
	if (pruning == NULL || IsA(pruning, Integer))
		return pruning;
	if (IsA(pruning, FuncExpr))
	{
		FuncExpr *copy = makeNode(FuncExpr);

		*copy = *(FuncExpr *) pruning;
		copy->args =
			list_make1(makeInteger(sw_parameterize_position(values, linitial(copy->args))));
		return (Node *) copy;
	}

	List *args = NIL;
	ListCell *cell;

	foreach(cell, ((BoolExpr *) pruning)->args)
		args = lappend(args, sw_prune_for_plan(lfirst(cell), values));
	return (Node *) makeBoolExpr(((BoolExpr *) pruning)->boolop, args, -1);
}

int
sw_prune_shard_of(const FuncExpr *pruning, const SwTable *table, Datum value)
{
	if (pruning->funcid == table->key_hash.fn_oid)
		return sw_catalog_shard_of_key(table, value, false);

	Datum hash = OidFunctionCall2Coll(pruning->funcid, pruning->inputcollid, value,
									  UInt64GetDatum(HASH_PARTITION_SEED));

	return sw_catalog_shard_of_hash(table, DatumGetUInt64(hash));
}

static Bitmapset *
shards_of_array(const FuncExpr *pruning, const SwTable *table, Datum array)
{
	ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	Bitmapset *shards = NULL;
	Datum element;
	bool isnull;

	while (array_iterate(elements, &element, &isnull))
	{
		if (!isnull)
			shards = bms_add_member(shards, sw_prune_shard_of(pruning, table, element));
	}
	array_free_iterator(elements);
	return shards;
}

static bool
evaluate_value(const FuncExpr *pruning, const SwTable *table, SwPruneValue get, void *arg,
			   Bitmapset **shards)
{
	Datum value;
	bool isnull;

	if (!get(intVal(linitial(pruning->args)), &value, &isnull, arg))
		return false;
	if (isnull)
		*shards = NULL;
	else if (pruning->funcvariadic)
		*shards = shards_of_array(pruning, table, value);
	else
		*shards = bms_make_singleton(sw_prune_shard_of(pruning, table, value));
	return true;
}

bool
sw_prune_evaluate(Node *pruning, const SwTable *table, SwPruneValue get, void *arg,
				  Bitmapset **shards)
{
	if (pruning == NULL)
		return false;
	if (IsA(pruning, FuncExpr))
		return evaluate_value((FuncExpr *) pruning, table, get, arg, shards);
	if (IsA(pruning, Integer))
	{
		*shards = bms_make_singleton(intVal(pruning));
		return true;
	}

	bool is_union = is_orclause(pruning);
	bool narrowed = false;
	ListCell *cell;

	foreach(cell, ((BoolExpr *) pruning)->args)
	{
		Bitmapset *part;

		if (!sw_prune_evaluate(lfirst(cell), table, get, arg, &part))
		{
			if (is_union)
				return false;
			continue;
		}
		if (!narrowed)
			*shards = part;
		else
			*shards = is_union ? bms_join(*shards, part) : bms_int_members(*shards, part);
		narrowed = true;
	}
	return narrowed;
}
