/*
 * Masks, and the kernels that narrow them: AND, OR, NOT, IS NULL and CASE. An operand is evaluated
 * only for the rows where PostgreSQL would get to it.
 */
#include "executor/kernels.h"

SWC_VECTORIZED static int
count_rows(const uint8 *mask, int count)
{
	int total = 0;

	for (int i = 0; i < count; i++)
		total += mask[i];
	return total;
}

int
swc_mask_count(const uint8 *mask, int count)
{
	return count_rows(mask, count);
}

SWC_VECTORIZED static void
select_equal(const uint8 *mask, const SwcVector *truth, int64 value, int count, uint8 *result)
{
	const int64 *values = truth->values;
	const uint8 *nulls = truth->nulls;

	for (int i = 0; i < count; i++)
		result[i] = mask[i] & (values[i] == value);
	for (int i = 0; nulls != NULL && i < count; i++)
		result[i] &= !nulls[i];
}

int
swc_mask_where(const uint8 *mask, const SwcVector *truth, int count, uint8 *result)
{
	select_equal(mask, truth, true, count, result);
	return count_rows(result, count);
}

int
swc_mask_rows(const uint8 *mask, int count, int *rows)
{
	int selected = 0;

	for (int row = 0; row < count; row++)
	{
		rows[selected] = row;
		selected += mask[row];
	}
	return selected;
}

uint8 *
swc_either_null(const SwcVector *a, const SwcVector *b, int count)
{
	const uint8 *left = a->nulls;
	const uint8 *right = b->nulls;
	uint8 *nulls;

	if (left == NULL || right == NULL)
		return left != NULL ? a->nulls : b->nulls;
	nulls = palloc(count);
	for (int i = 0; i < count; i++)
		nulls[i] = left[i] | right[i];
	return nulls;
}

/* Takes "gone", a part of the mask, out of it. Returns whether any row is left. */
static bool
remove_rows(uint8 *restrict mask, const uint8 *restrict gone, int count)
{
	for (int i = 0; i < count; i++)
		mask[i] ^= gone[i];
	return memchr(mask, 1, count) != NULL;
}

static SwcVector *
and_or_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	int count = evaluator->count;
	int64 decisive = ((BoolExpr *) expr->source)->boolop == OR_EXPR;
	uint8 *open = memcpy(palloc(count), mask, count);
	uint8 *decided = palloc(count);
	SwcVector *result = swc_truth_vector(count, NULL);
	ListCell *cell;

	foreach(cell, expr->arguments)
	{
		SwcVector *operand = swc_expr_evaluate(evaluator, lfirst(cell), open);

		if (operand == NULL)
			return NULL;
		result->nulls = swc_either_null(result, operand, count);
		select_equal(open, operand, decisive, count, decided);
		if (!remove_rows(open, decided, count))
			break;
	}
	for (int i = 0; i < count; i++)
		result->values[i] = decisive ^ open[i];
	if (result->nulls != NULL)
	{
		for (int i = 0; i < count; i++)
			open[i] &= result->nulls[i];
		result->nulls = open;
	}
	return result;
}

static SwcVector *
not_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	SwcVector *operand = swc_expr_evaluate(evaluator, linitial(expr->arguments), mask);
	SwcVector *result;

	if (operand == NULL)
		return NULL;
	result = swc_truth_vector(evaluator->count, operand->nulls);
	for (int i = 0; i < evaluator->count; i++)
		result->values[i] = !operand->values[i];
	return result;
}

static SwcVector *
null_test_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	SwcVector *operand = swc_expr_evaluate(evaluator, linitial(expr->arguments), mask);
	bool negated = ((NullTest *) expr->source)->nulltesttype == IS_NOT_NULL;
	SwcVector *result;

	if (operand == NULL)
		return NULL;
	result = swc_truth_vector(evaluator->count, NULL);
	for (int i = 0; i < evaluator->count; i++)
		result->values[i] = swc_vector_is_null(operand, i) != negated;
	return result;
}

/* The first branch fills all rows. Returns false if a later one's numerics have another scale. */
static bool
take_branch(SwcVector **result, const SwcVector *branch, const uint8 *taken, int count)
{
	bool is_first = *result == NULL;
	int64 *values;
	uint8 *nulls;

	if (branch == NULL ||
		(!is_first && (*result)->scale != branch->scale && !swc_vector_is_all_null(branch, count)))
		return false;
	if (is_first)
	{
		*result = swc_vector_make(count);
		(*result)->nulls = palloc0(count);
		(*result)->scale = branch->scale;
		memcpy((*result)->values, branch->values, sizeof(int64) * count);
	}
	values = (*result)->values;
	nulls = (*result)->nulls;
	for (int i = 0; i < count; i++)
	{
		bool takes = is_first | taken[i];

		values[i] = takes ? branch->values[i] : values[i];
		nulls[i] = takes ? swc_vector_is_null(branch, i) : nulls[i];
	}
	return true;
}

/* The arguments are conditions and results in turn, and the default last. */
static SwcVector *
case_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	int count = evaluator->count;
	uint8 *open = memcpy(palloc(count), mask, count);
	uint8 *taken = palloc(count);
	SwcVector *result = NULL;
	bool has_open = true;

	for (int i = 0; has_open && i + 1 < list_length(expr->arguments); i += 2)
	{
		SwcVector *truth = swc_expr_evaluate(evaluator, list_nth(expr->arguments, i), open);

		if (truth == NULL)
			return NULL;
		if (swc_mask_where(open, truth, count, taken) == 0)
			continue;
		if (!take_branch(&result,
						 swc_expr_evaluate(evaluator, list_nth(expr->arguments, i + 1), taken),
						 taken, count))
			return NULL;
		has_open = remove_rows(open, taken, count);
	}
	if (has_open &&
		!take_branch(&result, swc_expr_evaluate(evaluator, llast(expr->arguments), open), open,
					 count))
		return NULL;
	if (expr->by_value || result->scale != SWC_NO_SCALE)
		swc_vector_find_bounds(result, count);
	return result;
}

bool
swc_compile_logic(SwcExpr *expr)
{
	Expr *source = expr->source;
	ListCell *cell;

	if (IsA(source, BoolExpr))
	{
		expr->kernel = ((BoolExpr *) source)->boolop == NOT_EXPR ? not_kernel : and_or_kernel;
		swc_compile_arguments(expr, ((BoolExpr *) source)->args);
	}
	else if (IsA(source, NullTest) && !((NullTest *) source)->argisrow)
	{
		expr->kernel = null_test_kernel;
		swc_compile_arguments(expr, list_make1(((NullTest *) source)->arg));
	}
	else if (IsA(source, CaseExpr) && ((CaseExpr *) source)->arg == NULL)
	{
		expr->kernel = case_kernel;
		foreach(cell, ((CaseExpr *) source)->args)
			swc_compile_arguments(expr, list_make2(lfirst_node(CaseWhen, cell)->expr,
												   lfirst_node(CaseWhen, cell)->result));
		swc_compile_arguments(expr, list_make1(((CaseExpr *) source)->defresult));
	}
	return expr->kernel != NULL;
}

const SwcChunkHeader *
swc_chunk_of(const SwcExpr *expr, SwcChunkHeaders chunks)
{
	if (!IsA(expr->source, Var) || linitial_int(expr->columns) > chunks.columns)
		return NULL;
	return &chunks.by_attnum[linitial_int(expr->columns)];
}

bool
swc_condition_excludes(SwcEvaluator *evaluator, SwcExpr *condition, SwcChunkHeaders chunks)
{
	const SwcChunkHeader *chunk;
	ListCell *cell;
	bool isnull;

	/* A test of a parameter may guard the constants that follow it. */
	if (swc_expr_is_constant(condition))
		return !DatumGetBool(swc_expr_constant(evaluator, condition, &isnull));
	if (condition->kernel == and_or_kernel)
	{
		bool needs_one = ((BoolExpr *) condition->source)->boolop == AND_EXPR;

		foreach(cell, condition->arguments)
		{
			if (swc_condition_excludes(evaluator, lfirst(cell), chunks) == needs_one)
				return needs_one;
		}
		return !needs_one;
	}
	if (condition->kernel != null_test_kernel)
		return swc_comparison_excludes(evaluator, condition, chunks);
	if ((chunk = swc_chunk_of(linitial(condition->arguments), chunks)) == NULL)
		return false;
	return ((NullTest *) condition->source)->nulltesttype == IS_NULL
			   ? !chunk->has_nulls
			   : chunk->encoding == SWC_ALL_NULL;
}
