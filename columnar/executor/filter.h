/*
 * A scan's conditions: skips segments by their chunk headers, and filters batches.
 */
#ifndef SWC_FILTER_H
#define SWC_FILTER_H

#include "executor/top.h"
#include "storage/reader.h"

typedef struct SwcFilter
{
	SwcEvaluator *evaluator;
	int condition_count;
	struct SwcCondition *conditions;
	SwcTop *top;	   /* NULL unless only the first rows in some order are wanted */
	bool has_deferred; /* this batch's rows have yet to pass swc_filter_row() */

	int64 segments_read;
	int64 segments_skipped;
	int64 rows_removed;
} SwcFilter;

/* Takes the conditions from the plan of the evaluator's parent. */
extern void swc_filter_init(SwcFilter *filter, SwcEvaluator *evaluator);

/* Narrows the visible rows of the reader's batch to those that pass, and returns their number. */
extern int swc_filter_batch(SwcFilter *filter, SwcReader *reader);

extern bool swc_filter_row(SwcFilter *filter, TupleTableSlot *slot, bool only_deferred);
extern void swc_filter_explain(const SwcFilter *filter, List *ancestors, ExplainState *explain);

#endif
