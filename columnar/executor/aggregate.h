/*
 * One aggregate, for all groups.
 */
#ifndef SWC_AGGREGATE_H
#define SWC_AGGREGATE_H

#include "executor/expr.h"

typedef struct SwcAggregate SwcAggregate;

/* The rows of a batch that take part. */
typedef struct SwcSelection
{
	const uint8 *mask;
	int count;
	const int *rows;
	const int *groups; /* of each of those rows; NULL without GROUP BY */
	int group_count;
	const int *tallies; /* if not NULL, the number of rows in each group */
} SwcSelection;

/* The states live in that context's memory for one tuple. */
extern SwcAggregate *swc_aggregate_create(Aggref *source, ExprContext *states);

/* After that memory has been reset. */
extern void swc_aggregate_reset(SwcAggregate *aggregate);

extern void swc_aggregate_add(SwcAggregate *aggregate, SwcEvaluator *evaluator,
							  const SwcSelection *selection);

/* Called once for a group. The result is in the scratch context's memory for one tuple. */
extern Datum swc_aggregate_result(SwcAggregate *aggregate, int group, ExprContext *scratch,
								  bool *isnull);

#endif
