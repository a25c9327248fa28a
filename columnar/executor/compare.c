/*
 * Comparisons and IN lists. Comparing with a constant becomes a test for a range of integers, which
 * serves both the kernel and the skipping of chunks. For integers, times and scaled numerics the
 * range is found by bisection with the types' own comparison function, so it is right for any pair
 * of types and any constant.
 */
#include "executor/kernels.h"

#include "access/nbtree.h"
#include "catalog/pg_collation.h"
#include "datatype/timestamp.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "storage/order.h"

/* PostgreSQL's hash table is faster for longer lists. */
#define MAX_LIST_LENGTH 32

typedef struct Comparison
{
	SwcExpr *left;
	SwcExpr *right; /* the constant, if there is one */
	bool is_list;
	StrategyNumber strategy;
	bool is_negated;
	SwcOrder order;
	Oid right_type; /* of a list's elements */
	FmgrInfo compare;
} Comparison;

typedef struct Constants
{
	int count;
	Datum *values;
} Constants;

/* Empty if low is greater than high. */
typedef struct Range
{
	int128 low;
	int128 high;
} Range;

/* Returns false for a null among them, or too many. */
static bool
get_constants(SwcEvaluator *evaluator, const Comparison *comparison, Constants *constants)
{
	bool isnull;
	Datum value = swc_expr_constant(evaluator, comparison->right, &isnull);
	ArrayType *array;
	int16 length;
	bool by_value;
	char alignment;

	if (isnull || !comparison->is_list)
	{
		*constants = (Constants){.count = 1, .values = &comparison->right->value};
		return !isnull;
	}
	array = DatumGetArrayTypeP(value);
	if (ARR_HASNULL(array) || ARR_NDIM(array) != 1 || ARR_DIMS(array)[0] > MAX_LIST_LENGTH)
		return false;
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &constants->values,
					  NULL, &constants->count);
	return true;
}

static int
compare_with(Comparison *comparison, int64 value, int scale, Datum constant)
{
	SwcDecimalBuffer buffer;
	Datum datum = (Datum) value;

	if (comparison->order == SWC_ORDER_DECIMAL)
		datum = swc_decimal_datum(value, scale, &buffer);
	/* Between minus infinity and the first date lie integers that would overflow as timestamps. */
	else if (comparison->left->type == DATEOID && value < -POSTGRES_EPOCH_JDATE)
		datum = DateADTGetDatum(DATEVAL_NOBEGIN);
	return DatumGetInt32(FunctionCall2(&comparison->compare, datum, constant));
}

/* The least of the values whose comparison with the constant gives "sign" or more. */
static int128
bisect(Comparison *comparison, Range values, int scale, Datum constant, int sign)
{
	int128 low = values.low;
	int128 high = values.high + 1;

	if (compare_with(comparison, values.low, scale, constant) >= sign)
		return low;
	if (compare_with(comparison, values.high, scale, constant) < sign)
		return high;
	while (low < high)
	{
		int128 middle = low + (high - low) / 2;

		if (compare_with(comparison, middle, scale, constant) < sign)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
is_string_order(SwcOrder order)
{
	return order == SWC_ORDER_PREFIX || order == SWC_ORDER_PADDED_PREFIX;
}

static int64
order_of_constant(const Comparison *comparison, Datum constant)
{
	Pointer pointer = DatumGetPointer(constant);

	if (!is_string_order(comparison->order))
		return swc_order_of_value(swc_order_of_type(comparison->right_type), constant);
	if (comparison->right_type == UUIDOID)
		return swc_order_of_bytes(comparison->order, pointer, UUID_LEN);
	return swc_order_of_bytes(comparison->order, VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer));
}

/* Those of the values that pass, before any negation. Of prefixes, those that may. */
static Range
passing_range(Comparison *comparison, Range values, int scale, Datum constant)
{
	StrategyNumber strategy = comparison->strategy;
	Range equal;

	if (comparison->order == SWC_ORDER_INTEGER || comparison->order == SWC_ORDER_DECIMAL)
		equal = (Range){bisect(comparison, values, scale, constant, 0),
						bisect(comparison, values, scale, constant, 1) - 1};
	else
		equal.low = equal.high = order_of_constant(comparison, constant);
	if (is_string_order(comparison->order) && strategy != BTEqualStrategyNumber)
		strategy = strategy < BTEqualStrategyNumber ? BTLessEqualStrategyNumber
													: BTGreaterEqualStrategyNumber;
	if (strategy >= BTEqualStrategyNumber)
		values.low =
			Max(values.low, strategy == BTGreaterStrategyNumber ? equal.high + 1 : equal.low);
	if (strategy <= BTEqualStrategyNumber)
		values.high =
			Min(values.high, strategy == BTLessStrategyNumber ? equal.low - 1 : equal.high);
	return values;
}

SWC_VECTORIZED static void
test_range(const int64 *restrict values, int count, int64 low, int64 high, bool is_first,
		   int64 *restrict result)
{
	if (is_first)
	{
		for (int i = 0; i < count; i++)
			result[i] = (values[i] >= low) & (values[i] <= high);
	}
	else
	{
		for (int i = 0; i < count; i++)
			result[i] |= (values[i] >= low) & (values[i] <= high);
	}
}

static SwcVector *
negate_if(bool is_negated, SwcVector *truth, int count)
{
	int64 *values = truth->values;

	for (int i = 0; is_negated && i < count; i++)
		values[i] ^= 1;
	return truth;
}

static SwcVector *
order_floats(const SwcVector *floats, SwcOrder order, int count)
{
	SwcVector *keys = swc_vector_make(count);

	for (int i = 0; i < count; i++)
		keys->values[i] = swc_order_of_value(order, (Datum) floats->values[i]);
	keys->nulls = floats->nulls;
	keys->min = PG_INT64_MIN;
	keys->max = PG_INT64_MAX;
	return keys;
}

static SwcVector *
test_numbers(Comparison *comparison, const SwcVector *left, Constants constants, int count)
{
	SwcVector *result = swc_truth_vector(count, left->nulls);

	if (comparison->order == SWC_ORDER_FLOAT4 || comparison->order == SWC_ORDER_FLOAT8)
		left = order_floats(left, comparison->order, count);
	else if (comparison->order == SWC_ORDER_DECIMAL && left->scale == SWC_NO_SCALE)
		return NULL;
	for (int i = 0; i < constants.count; i++)
	{
		Range range = passing_range(comparison, (Range){left->min, left->max}, left->scale,
									constants.values[i]);

		if (range.low > range.high)
			range = (Range){1, 0};
		test_range(left->values, count, range.low, range.high, i == 0, result->values);
	}
	return result;
}

typedef struct Strings
{
	Constants constants;
	bool is_padded;
} Strings;

static bool
is_among(const char *bytes, size_t size, const void *argument)
{
	const Strings *strings = argument;

	if (strings->is_padded)
		size = swc_unpadded_size(bytes, size);
	for (int i = 0; i < strings->constants.count; i++)
	{
		Pointer constant = DatumGetPointer(strings->constants.values[i]);
		size_t length = VARSIZE_ANY_EXHDR(constant);

		if (strings->is_padded)
			length = swc_unpadded_size(VARDATA_ANY(constant), length);
		if (length == size && memcmp(bytes, VARDATA_ANY(constant), size) == 0)
			return true;
	}
	return false;
}

static SwcVector *
compare_with_constants(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	Comparison *comparison = expr->detail;
	Strings strings = {.is_padded = comparison->order == SWC_ORDER_PADDED_PREFIX};
	bool is_string = is_string_order(comparison->order);
	SwcVector *left;
	SwcVector *result;

	if ((is_string &&
		 (comparison->strategy != BTEqualStrategyNumber || comparison->left->length != -1)) ||
		!get_constants(evaluator, comparison, &strings.constants) ||
		(left = swc_expr_evaluate(evaluator, comparison->left, mask)) == NULL)
		return NULL;
	result = is_string ? swc_test_strings(left, mask, evaluator->count, is_among, &strings)
					   : test_numbers(comparison, left, strings.constants, evaluator->count);
	return result == NULL ? NULL : negate_if(comparison->is_negated, result, evaluator->count);
}

SWC_VECTORIZED static void
test_pairs(const int64 *restrict left, const int64 *restrict right, int count,
		   StrategyNumber strategy, int64 *restrict result)
{
	int64 if_less = strategy < BTEqualStrategyNumber;
	int64 if_greater = strategy > BTEqualStrategyNumber;
	int64 if_equal = strategy != BTLessStrategyNumber && strategy != BTGreaterStrategyNumber;

	for (int i = 0; i < count; i++)
		result[i] = left[i] < right[i] ? if_less : left[i] > right[i] ? if_greater : if_equal;
}

static SwcVector *
compare_vectors(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	Comparison *comparison = expr->detail;
	int count = evaluator->count;
	SwcVector *left = swc_expr_evaluate(evaluator, comparison->left, mask);
	SwcVector *right = left != NULL ? swc_expr_evaluate(evaluator, comparison->right, mask) : NULL;
	SwcVector *result;

	if (right == NULL ||
		(comparison->order == SWC_ORDER_DECIMAL && !swc_align_scales(&left, &right, count)))
		return NULL;
	result = swc_truth_vector(count, swc_either_null(left, right, count));
	test_pairs(left->values, right->values, count, comparison->strategy, result->values);
	return negate_if(comparison->is_negated, result, count);
}

bool
swc_comparison_excludes(SwcEvaluator *evaluator, SwcExpr *condition, SwcChunkHeaders chunks)
{
	Comparison *comparison = condition->detail;
	const SwcChunkHeader *chunk;
	Constants constants;

	if (condition->kernel != compare_with_constants ||
		(chunk = swc_chunk_of(comparison->left, chunks)) == NULL ||
		!get_constants(evaluator, comparison, &constants))
		return false;
	if (chunk->encoding == SWC_ALL_NULL)
		return true;
	if (chunk->order != comparison->order || comparison->is_negated || chunk->scale > SWC_MAX_POWER)
		return false;
	for (int i = 0; i < constants.count; i++)
	{
		Range range = passing_range(comparison, (Range){chunk->min, chunk->max}, chunk->scale,
									constants.values[i]);

		if (range.low <= range.high)
			return false;
	}
	return true;
}

/* Whether comparing bytes or integers gives the operator's order. */
static bool
keeps_order(const Comparison *comparison, Oid left_type, Oid collation)
{
	/* A local time in the gap of a change to summer time is later than some that follow it. */
	if (left_type == TIMESTAMPOID && comparison->right_type == TIMESTAMPTZOID)
		return false;
	if (!is_string_order(comparison->order))
		return comparison->order != SWC_ORDER_NONE;
	if (left_type != comparison->right_type)
		return false;
	if (comparison->strategy == BTEqualStrategyNumber)
		return !OidIsValid(collation) || get_collation_isdeterministic(collation);
	return !OidIsValid(collation) ||
		   (collation == C_COLLATION_OID && comparison->order == SWC_ORDER_PREFIX);
}

static bool
describe_operator(Comparison *comparison, Oid opno, Oid collation)
{
	Oid left_type;
	Oid family;

	if (!OidIsValid(opno) || !swc_is_built_in(opno))
		return false;
	op_input_types(opno, &left_type, &comparison->right_type);
	if ((comparison->order = swc_order_of_type(left_type)) == SWC_ORDER_NONE)
		return false;
	family = lookup_type_cache(left_type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	comparison->strategy = get_op_opfamily_strategy(opno, family);
	if (comparison->strategy == InvalidStrategy)
	{
		comparison->strategy = get_op_opfamily_strategy(get_negator(opno), family);
		comparison->is_negated = true;
		if (comparison->strategy != BTEqualStrategyNumber)
			return false;
	}
	if (!keeps_order(comparison, left_type, collation))
		return false;
	fmgr_info(get_opfamily_proc(family, left_type, comparison->right_type, BTORDER_PROC),
			  &comparison->compare);
	return true;
}

static SwcKernel
choose_kernel(const Comparison *comparison)
{
	Oid left = comparison->left->type;
	Oid right = comparison->right->type;

	if (swc_expr_is_constant(comparison->right))
		return compare_with_constants;
	if (!comparison->is_list &&
		(comparison->order == SWC_ORDER_INTEGER || comparison->order == SWC_ORDER_DECIMAL) &&
		(left == right || (swc_is_integer_type(left) && swc_is_integer_type(right))))
		return compare_vectors;
	return NULL;
}

bool
swc_compile_comparison(SwcExpr *expr)
{
	Comparison *comparison = palloc0(sizeof(Comparison));
	List *arguments;

	if (IsA(expr->source, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *list = (ScalarArrayOpExpr *) expr->source;

		/* Negating the whole turns = ANY into <> ALL. */
		if (!describe_operator(comparison, list->opno, list->inputcollid) ||
			list->useOr == comparison->is_negated)
			return false;
		comparison->is_list = true;
		arguments = list->args;
	}
	else if (IsA(expr->source, OpExpr) && list_length(((OpExpr *) expr->source)->args) == 2)
	{
		OpExpr *call = (OpExpr *) expr->source;
		bool swaps = !contain_var_clause(linitial(call->args));

		if (!describe_operator(comparison, swaps ? get_commutator(call->opno) : call->opno,
							   call->inputcollid))
			return false;
		arguments = swaps ? list_make2(lsecond(call->args), linitial(call->args)) : call->args;
	}
	else
		return false;
	comparison->left = swc_expr_compile(linitial(arguments));
	comparison->right = swc_expr_compile(lsecond(arguments));
	expr->detail = comparison;
	expr->kernel = choose_kernel(comparison);
	return true;
}
