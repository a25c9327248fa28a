/*
 * Arithmetic and casts. For integers and scaled numerics, the bounds of the operands show whether
 * any result can overflow, so the loops check nothing. They ignore the mask, which is cheaper.
 */
#include "executor/kernels.h"

#include <math.h>

#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

SWC_VECTORIZED static void
apply(char sign, const int64 *restrict a, const int64 *restrict b, int count,
	  int64 *restrict result)
{
	if (sign == '+')
		for (int i = 0; i < count; i++)
			result[i] = a[i] + b[i];
	else if (sign == '-')
		for (int i = 0; i < count; i++)
			result[i] = a[i] - b[i];
	else if (sign == '*')
		for (int i = 0; i < count; i++)
			result[i] = a[i] * b[i];
	else if (sign == '/')
		for (int i = 0; i < count; i++)
			result[i] = a[i] / b[i];
	else
		for (int i = 0; i < count; i++)
			result[i] = a[i] % b[i];
}

static int128
apply_wide(char sign, int128 a, int128 b)
{
	return sign == '+' ? a + b : sign == '-' ? a - b : sign == '*' ? a * b : a / b;
}

/* Returns NULL if a result might be further from zero than the limit allows. */
static SwcVector *
combine(char sign, const SwcVector *a, const SwcVector *b, int count, int64 limit)
{
	int128 low;
	int128 high;
	SwcVector *result;

	if ((sign == '/' || sign == '%') && b->min <= 0)
		return NULL;
	if (sign == '%')
	{
		low = a->min < 0 ? 1 - b->max : 0;
		high = b->max - 1;
	}
	else
	{
		low = high = apply_wide(sign, a->min, b->min);
		for (int corner = 1; corner < 4; corner++)
		{
			int128 value =
				apply_wide(sign, corner & 1 ? a->max : a->min, corner & 2 ? b->max : b->min);

			low = Min(low, value);
			high = Max(high, value);
		}
	}
	if (low < -limit - 1 || high > limit)
		return NULL;
	result = swc_vector_make(count);
	apply(sign, a->values, b->values, count, result->values);
	result->nulls = swc_either_null(a, b, count);
	result->is_bounded = true;
	result->min = low;
	result->max = high;
	return result;
}

bool
swc_align_scales(SwcVector **a, SwcVector **b, int count)
{
	SwcVector **coarser = (*a)->scale < (*b)->scale ? a : b;
	int scale = Max((*a)->scale, (*b)->scale);
	int power = scale - (*coarser)->scale;

	if ((*coarser)->scale == SWC_NO_SCALE || power > SWC_MAX_POWER)
		return false;
	if (power == 0)
		return true;
	*coarser = combine('*', *coarser, swc_vector_repeat(swc_power_of_ten[power], false, count),
					   count, PG_INT64_MAX);
	if (*coarser != NULL)
		(*coarser)->scale = scale;
	return *coarser != NULL;
}

/* A sum has the greater of the operands' scales, and a product their sum. */
static SwcVector *
combine_decimals(char sign, SwcVector *a, SwcVector *b, int count)
{
	SwcVector *result;

	if (a->scale == SWC_NO_SCALE || b->scale == SWC_NO_SCALE ||
		(sign == '*' ? a->scale + b->scale > SWC_MAX_SCALE : !swc_align_scales(&a, &b, count)))
		return NULL;
	result = combine(sign, a, b, count, PG_INT64_MAX);
	if (result != NULL)
		result->scale = sign == '*' ? a->scale + b->scale : a->scale;
	return result;
}

/* Declines for an infinite result, and for a zero that might be an underflow. */
static SwcVector *
combine_floats(char sign, const SwcVector *a, const SwcVector *b, int count)
{
	SwcVector *result = swc_vector_make(count);
	bool is_doubtful = false;

	for (int i = 0; i < count; i++)
	{
		double x = DatumGetFloat8(a->values[i]);
		double y = DatumGetFloat8(b->values[i]);
		double z = sign == '+' ? x + y : sign == '-' ? x - y : x * y;

		is_doubtful |= isinf(z) || (sign == '*' && z == 0 && x != 0 && y != 0);
		result->values[i] = (int64) Float8GetDatum(z);
	}
	result->nulls = swc_either_null(a, b, count);
	swc_vector_find_bounds(result, count);
	return is_doubtful ? NULL : result;
}

static SwcVector *
operator_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	char sign = *(char *) expr->detail;
	SwcVector *a = swc_expr_evaluate(evaluator, linitial(expr->arguments), mask);
	SwcVector *b = a != NULL ? swc_expr_evaluate(evaluator, lsecond(expr->arguments), mask) : NULL;

	if (b == NULL)
		return NULL;
	if (expr->type == NUMERICOID)
		return combine_decimals(sign, a, b, evaluator->count);
	if (expr->type == FLOAT8OID)
		return combine_floats(sign, a, b, evaluator->count);
	return combine(sign, a, b, evaluator->count, PG_INT64_MAX >> (64 - 8 * expr->length));
}

/* An integer is already a wider integer, and a numeric of scale 0. */
static SwcVector *
widening_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	SwcVector *operand = swc_expr_evaluate(evaluator, linitial(expr->arguments), mask);
	SwcVector *result;

	if (operand == NULL || expr->type != NUMERICOID)
		return operand;
	result = memcpy(palloc(sizeof(SwcVector)), operand, sizeof(SwcVector));
	result->scale = 0;
	return result;
}

static const char *
operator_of_function(Oid function)
{
	return function == F_NUMERIC_ADD   ? "+"
		   : function == F_NUMERIC_SUB ? "-"
		   : function == F_NUMERIC_MUL ? "*"
									   : NULL;
}

static const char *
supported_operator(const OpExpr *call)
{
	const char *name;
	Oid left;
	Oid right;

	if (!swc_is_built_in(call->opno) || strlen(name = get_opname(call->opno)) != 1)
		return NULL;
	op_input_types(call->opno, &left, &right);
	if (swc_is_integer_type(left) && swc_is_integer_type(right))
		return strchr("+-*/%", *name) ? name : NULL;
	if (left == right && (left == NUMERICOID || left == FLOAT8OID))
		return strchr("+-*", *name) ? name : NULL;
	return NULL;
}

static bool
is_widening(Oid function)
{
	return function == F_INT4_INT2 || function == F_INT8_INT2 || function == F_INT8_INT4 ||
		   function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8;
}

bool
swc_compile_arithmetic(SwcExpr *expr)
{
	List *arguments = NIL;

	if (IsA(expr->source, OpExpr))
	{
		expr->detail = (void *) supported_operator((OpExpr *) expr->source);
		arguments = ((OpExpr *) expr->source)->args;
	}
	else if (IsA(expr->source, FuncExpr))
	{
		FuncExpr *call = (FuncExpr *) expr->source;

		expr->detail = (void *) operator_of_function(call->funcid);
		expr->kernel = is_widening(call->funcid) ? widening_kernel : NULL;
		arguments = call->args;
	}
	if (expr->detail != NULL)
		expr->kernel = operator_kernel;
	if (expr->kernel != NULL)
		swc_compile_arguments(expr, arguments);
	return expr->kernel != NULL;
}
