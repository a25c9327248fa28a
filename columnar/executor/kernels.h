/*
 * The families of kernels. Each function gives the expression its kernel if it has one for it.
 */
#ifndef SWC_KERNELS_H
#define SWC_KERNELS_H

#include "executor/expr.h"

#include "catalog/pg_type.h"

#include "codec/chunk.h"

extern bool swc_compile_arithmetic(SwcExpr *expr);
extern bool swc_compile_comparison(SwcExpr *expr);
extern bool swc_compile_logic(SwcExpr *expr);
extern bool swc_compile_pattern(SwcExpr *expr);
extern bool swc_compile_time(SwcExpr *expr);

extern void swc_compile_arguments(SwcExpr *expr, List *arguments);

/* Brings two scaled vectors to one scale. Returns false if a value might overflow. */
extern bool swc_align_scales(SwcVector **a, SwcVector **b, int count);

/* Applies a test to each string of the mask's rows, but only once to equal ones. */
typedef bool (*SwcStringTest)(const char *bytes, size_t size, const void *argument);
extern SwcVector *swc_test_strings(const SwcVector *strings, const uint8 *mask, int count,
								   SwcStringTest test, const void *argument);

/* Whether a segment's chunk headers show that the condition is true for none of its rows. */
typedef struct SwcChunkHeaders
{
	const SwcChunkHeader *by_attnum;
	int columns;
} SwcChunkHeaders;

extern bool swc_condition_excludes(SwcEvaluator *evaluator, SwcExpr *condition,
								   SwcChunkHeaders chunks);
extern bool swc_comparison_excludes(SwcEvaluator *evaluator, SwcExpr *condition,
									SwcChunkHeaders chunks);

/* The header of the column that the expression is, or NULL. */
extern const SwcChunkHeader *swc_chunk_of(const SwcExpr *expr, SwcChunkHeaders chunks);

/* The caller sets every value to 0 or 1. */
static inline SwcVector *
swc_truth_vector(int count, uint8 *nulls)
{
	SwcVector *vector = swc_vector_make(count);

	vector->nulls = nulls;
	vector->is_bounded = true;
	vector->max = 1;
	return vector;
}

static inline bool
swc_is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static inline bool
swc_is_built_in(Oid object)
{
	return object < FirstUnpinnedObjectId;
}

#endif
