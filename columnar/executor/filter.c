/*
 * A scan that returns rows may be stopped early, so it must not raise an error for a row ahead.
 * It runs only kernels on the batch, which neither fail nor leak, and checks the other conditions
 * row by row in their order.
 */
#include "executor/filter.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/ruleutils.h"

#include "executor/kernels.h"

typedef struct SwcCondition
{
	SwcExpr *expr;
	ExprState *state;
	bool is_deferred; /* in this batch */
} SwcCondition;

void
swc_filter_init(SwcFilter *filter, SwcEvaluator *evaluator)
{
	const CustomScan *plan = (CustomScan *) evaluator->parent->plan;
	ListCell *cell;

	*filter =
		(SwcFilter){.evaluator = evaluator,
					.conditions = palloc(sizeof(SwcCondition) * list_length(plan->custom_exprs))};
	foreach(cell, plan->custom_exprs)
		filter->conditions[filter->condition_count++] =
			(SwcCondition){.expr = swc_expr_compile(lfirst(cell)),
						   .state = ExecInitQual(list_make1(lfirst(cell)), evaluator->parent)};
	if (plan->custom_private != NIL)
		filter->top = swc_top_create(plan->custom_private);
}

static bool
can_skip(SwcFilter *filter, const SwcSegment *segment)
{
	SwcChunkHeaders chunks = {segment->chunks, segment->header->columns};
	SwcExpr *top = filter->top != NULL ? swc_top_condition(filter->top) : NULL;
	bool skips = top != NULL && swc_condition_excludes(filter->evaluator, top, chunks);

	for (int i = 0; !skips && i < filter->condition_count; i++)
		skips = swc_condition_excludes(filter->evaluator, filter->conditions[i].expr, chunks);
	filter->segments_skipped += skips;
	filter->segments_read += !skips;
	return skips;
}

static int
keep_top_rows(SwcFilter *filter, SwcBatch *batch, int selected)
{
	SwcExpr *top = filter->top != NULL ? swc_top_condition(filter->top) : NULL;
	SwcVector *truth =
		top != NULL ? swc_expr_evaluate(filter->evaluator, top, batch->visible) : NULL;

	return truth != NULL ? swc_mask_where(batch->visible, truth, batch->count, batch->visible)
						 : selected;
}

int
swc_filter_batch(SwcFilter *filter, SwcReader *reader)
{
	Relation rel = reader->rel;
	SwcBatch *batch = &reader->batch;
	int visible = swc_mask_count(batch->visible, batch->count);
	int selected = visible;

	if (visible == 0 || (batch->segment != NULL && can_skip(filter, batch->segment)))
		return 0;
	if (pgstat_should_count_relation(rel))
		TuplesReturned(rel->pgstat_info) += visible;
	filter->evaluator->count = batch->count;
	filter->has_deferred = false;
	selected = keep_top_rows(filter, batch, selected);
	for (int i = 0; i < filter->condition_count && selected > 0; i++)
	{
		SwcCondition *condition = &filter->conditions[i];
		SwcVector *truth = swc_expr_evaluate(filter->evaluator, condition->expr, batch->visible);

		condition->is_deferred = truth == NULL;
		filter->has_deferred |= condition->is_deferred;
		if (truth != NULL)
			selected = swc_mask_where(batch->visible, truth, batch->count, batch->visible);
	}
	if (filter->top != NULL && selected > 0 && !filter->has_deferred)
	{
		swc_top_add(filter->top, filter->evaluator, batch->visible);
		selected = keep_top_rows(filter, batch, selected);
	}
	filter->rows_removed += visible - selected;
	return selected;
}

bool
swc_filter_row(SwcFilter *filter, TupleTableSlot *slot, bool only_deferred)
{
	ExprContext *context = filter->evaluator->parent->ps_ExprContext;

	context->ecxt_scantuple = slot;
	for (int i = 0; i < filter->condition_count; i++)
	{
		if ((filter->conditions[i].is_deferred || !only_deferred) &&
			!ExecQualAndReset(filter->conditions[i].state, context))
			return false;
	}
	return true;
}

void
swc_filter_explain(const SwcFilter *filter, List *ancestors, ExplainState *explain)
{
	Plan *plan = filter->evaluator->parent->plan;
	List *conditions = ((CustomScan *) plan)->custom_exprs;

	if (conditions == NIL && filter->top == NULL)
		return;
	if (filter->top != NULL)
		ExplainPropertyInteger("Rows Wanted", NULL, swc_top_count(filter->top), explain);
	if (conditions != NIL)
		ExplainPropertyText(
			"Batch Filter",
			deparse_expression((Node *) make_ands_explicit(conditions),
							   set_deparse_context_plan(explain->deparse_cxt, plan, ancestors),
							   explain->verbose, false),
			explain);
	/* These count this process's share alone. */
	if (explain->analyze && !plan->parallel_aware)
	{
		ExplainPropertyInteger("Rows Removed by Batch Filter", NULL, filter->rows_removed, explain);
		ExplainPropertyInteger("Segments Read", NULL, filter->segments_read, explain);
		ExplainPropertyInteger("Segments Skipped", NULL, filter->segments_skipped, explain);
	}
}
