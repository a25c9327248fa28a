/*
 * Evaluates expressions on batches of rows.
 *
 * A kernel does one operation for a whole batch and never raises an error: if it cannot show that
 * none would arise, it declines. Then, and for all that has no kernel, PostgreSQL evaluates the
 * expression row by row. So results and errors are PostgreSQL's own.
 */
#ifndef SWC_EXPR_H
#define SWC_EXPR_H

#include "compat.h"

#include "nodes/execnodes.h"

#include "storage/vector.h"

typedef struct SwcExpr SwcExpr;

/* Vectors are made in CurrentMemoryContext, which the caller resets between batches. */
typedef struct SwcEvaluator
{
	PlanState *parent;
	ExprContext *context;
	TupleTableSlot *slot;
	SwcDecimalBuffer *decimals;
	SwcVector *(*column)(void *source, AttrNumber attnum);
	void *source;
	int count;		   /* of the batch's rows */
	bool may_raise;	   /* if not, an expression that needs PostgreSQL declines */
	uint64 generation; /* changes when parameters may have */
} SwcEvaluator;

/* A mask has 1 for each row that matters, and has one at least. Returns NULL to decline. */
typedef SwcVector *(*SwcKernel)(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask);

/* Rows with equal codes give equal results. Null rows have the last code. */
typedef struct SwcCodes
{
	const int64 *codes;
	int64 base; /* to subtract from each */
	const uint8 *nulls;
	int count;
} SwcCodes;

struct SwcExpr
{
	Expr *source;
	Oid type; /* never a domain */
	int16 length;
	bool by_value;
	List *columns; /* the attribute numbers that it reads */

	SwcKernel kernel;
	List *arguments;
	void *detail; /* the kernel's own */

	/* For functions of time, which change only at the ends of hours, days and the like. */
	bool (*find_codes)(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask, SwcCodes *codes);

	ExprState *state;
	uint64 generation; /* of the value, if it reads no column */
	Datum value;
	bool isnull;
};

extern void swc_evaluator_init(SwcEvaluator *evaluator, PlanState *parent, TupleDesc desc);

/* Whether it is free of volatile functions, subqueries, whole rows and system columns. */
extern bool swc_expr_is_batchable(Node *node);

extern SwcExpr *swc_expr_compile(Expr *source);
extern SwcVector *swc_expr_evaluate(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask);

/* For an expression that reads no column. Evaluated on first use. */
extern Datum swc_expr_constant(SwcEvaluator *evaluator, SwcExpr *expr, bool *isnull);

/* Sets "result" to the rows of the mask where the vector is true, and returns their number. */
extern int swc_mask_where(const uint8 *mask, const SwcVector *truth, int count, uint8 *result);
extern int swc_mask_count(const uint8 *mask, int count);

/* Lists the rows of the mask. */
extern int swc_mask_rows(const uint8 *mask, int count, int *rows);

/* Returns false unless the vector has codes, or is of integers, and they are fewer than "limit". */
extern bool swc_vector_codes(const SwcVector *vector, bool by_value, int limit, SwcCodes *codes);

static inline int
swc_code_of(const SwcCodes *codes, int row)
{
	return codes->nulls != NULL && codes->nulls[row] ? codes->count - 1
													 : codes->codes[row] - codes->base;
}

/* The nulls of a strict function's result. */
extern uint8 *swc_either_null(const SwcVector *a, const SwcVector *b, int count);

static inline bool
swc_expr_is_constant(const SwcExpr *expr)
{
	return expr->columns == NIL;
}

#endif
