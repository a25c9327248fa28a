/*
 * For a scan under ORDER BY and LIMIT: rules out the rows that enough others come before.
 */
#ifndef SWC_TOP_H
#define SWC_TOP_H

#include "executor/expr.h"

typedef struct SwcTop SwcTop;

/* What the planner passes on: the first sort key, which is a column, and the rows wanted. */
extern List *swc_top_describe(Expr *column, const SortGroupClause *order, int count);

extern SwcTop *swc_top_create(const List *description);
extern void swc_top_reset(SwcTop *top);
extern int swc_top_count(const SwcTop *top);

/* What a row must meet to matter, given those so far. NULL until there are enough. */
extern SwcExpr *swc_top_condition(const SwcTop *top);

/* Takes note of rows that the scan has accepted. */
extern void swc_top_add(SwcTop *top, SwcEvaluator *evaluator, const uint8 *mask);

#endif
