/*
 * Returns the rows that pass the filter, one at a time or as whole batches. A column is decoded
 * only when something reads it.
 */
#include "executor/scan_node.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/predicate.h"

#include "access/slot.h"
#include "executor/filter.h"

typedef struct ScanNode
{
	CustomScanState base;
	SwcReader *reader;
	bool is_exhausted;
	pg_atomic_uint64 *shared_position;
	SwcEvaluator evaluator;
	SwcFilter filter;
	int read_count;
	int *read_columns; /* the indexes of those that any expression reads, ascending */

	/* The batch, when it is returned row by row. */
	int *rows;
	int selected;
	int next;

	/* When it is offered whole. */
	SwcOffer *offer;
	List *targets;
	SwcVector **target_vectors;
} ScanNode;

static SwcVector *
table_column(void *source, AttrNumber attnum)
{
	return swc_reader_column(((ScanNode *) source)->reader, attnum);
}

static void
list_read_columns(ScanNode *node, const CustomScan *plan, int natts)
{
	Bitmapset *used = NULL;

	pull_varattnos(
		(Node *) list_make3(plan->scan.plan.targetlist, plan->scan.plan.qual, plan->custom_exprs),
		plan->scan.scanrelid, &used);
	node->read_columns = palloc(sizeof(int) * natts);
	for (int attnum = 1; attnum <= natts; attnum++)
	{
		if (bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used) ||
			bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used))
			node->read_columns[node->read_count++] = attnum - 1;
	}
}

/* As on heap, a row's columns are made only as far as somebody asks for them. */
static void
fill_slot(void *source, TupleTableSlot *slot, int natts)
{
	ScanNode *node = source;

	swc_reader_some_values(node->reader, node->rows[node->next - 1], node->read_columns,
						   node->read_count, natts, slot->tts_values, slot->tts_isnull);
}

/* All was compiled for a virtual slot. */
static void
use_table_slot(ScanState *state)
{
	ExecInitScanTupleSlot(state->ps.state, state, RelationGetDescr(state->ss_currentRelation),
						  &swc_slot_ops);
	ExecAssignScanProjectionInfo(state);
	state->ps.qual = ExecInitQual(state->ps.plan->qual, &state->ps);
}

static void
begin_scan(CustomScanState *state, EState *estate, int flags)
{
	ScanNode *node = (ScanNode *) state;
	CustomScan *plan = (CustomScan *) state->ss.ps.plan;
	TupleDesc desc = RelationGetDescr(state->ss.ss_currentRelation);

	use_table_slot(&state->ss);
	swc_evaluator_init(&node->evaluator, &state->ss.ps, desc);
	node->evaluator.column = table_column;
	node->evaluator.source = node;
	swc_filter_init(&node->filter, &node->evaluator);
	list_read_columns(node, plan, desc->natts);
	ExecClearTuple(ExecStoreAllNullTuple(state->ss.ss_ScanTupleSlot));
}

static void
open_reader(ScanNode *node)
{
	Relation rel = node->base.ss.ss_currentRelation;
	EState *estate = node->base.ss.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	PredicateLockRelation(rel, estate->es_snapshot);
	pgstat_count_heap_scan(rel);
	node->reader = swc_reader_create(rel, RelationGetDescr(rel), estate->es_snapshot);
	node->reader->shared_position = node->shared_position;
	MemoryContextSwitchTo(caller);
}

static void
select_rows(ScanNode *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->reader->context);
	const SwcBatch *batch = &node->reader->batch;

	node->selected = swc_filter_batch(&node->filter, node->reader);
	if (node->selected > 0 && node->offer == NULL)
	{
		node->rows = palloc(sizeof(int) * batch->count);
		swc_mask_rows(batch->visible, batch->count, node->rows);
	}
	MemoryContextSwitchTo(caller);
}

static void
close_reader(ScanNode *node)
{
	if (node->reader != NULL)
		swc_reader_free(node->reader);
	node->reader = NULL;
}

static bool
next_batch(ScanNode *node)
{
	node->next = node->selected = 0;
	if (node->is_exhausted)
		return false;
	if (node->reader == NULL)
		open_reader(node);
	while (node->selected == 0 && swc_reader_next(node->reader))
		select_rows(node);
	/* Now, so that the scan of the next partition can have the memory. */
	if ((node->is_exhausted = node->selected == 0))
		close_reader(node);
	return !node->is_exhausted;
}

/* For a cursor that turns back. The batch ends where the last one began, so it can turn again. */
static bool
previous_batch(ScanNode *node)
{
	SwcReader *reader;
	SwcRow end;

	if (node->is_exhausted)
		open_reader(node);
	else if (node->selected == 0)
		return false;
	reader = node->reader;
	end = node->is_exhausted ? reader->end : swc_batch_row(&reader->batch, node->rows[0]);
	node->is_exhausted = false;
	node->next = node->selected = 0;
	for (SwcRow start = end; node->selected == 0 && swc_reader_previous(reader, start);
		 start = reader->batch.first)
	{
		int count = swc_batch_search(&reader->batch, end);

		memset(reader->batch.visible + count, 0, reader->batch.count - count);
		select_rows(node);
	}
	reader->position = end;
	node->next = node->selected;
	return node->selected > 0;
}

/* Afterwards the current row is the one before "next". */
static inline bool
step(ScanNode *node)
{
	if (unlikely(ScanDirectionIsBackward(node->base.ss.ps.state->es_direction)))
		return (node->next > 1 && --node->next) || previous_batch(node);
	return (node->next < node->selected || next_batch(node)) && ++node->next;
}

static TupleTableSlot *
next_row(ScanState *state)
{
	ScanNode *node = (ScanNode *) state;
	TupleTableSlot *slot = state->ss_ScanTupleSlot;

	for (;; node->filter.rows_removed++)
	{
		int row;

		ExecClearTuple(slot);
		if (!step(node))
			return slot;
		row = node->rows[node->next - 1];
		swc_slot_store_lazily(slot, fill_slot, node);
		if (!node->filter.has_deferred || swc_filter_row(&node->filter, slot, true))
		{
			swc_slot_identify(slot, state->ss_currentRelation,
							  swc_batch_row(&node->reader->batch, row));
			return slot;
		}
		CHECK_FOR_INTERRUPTS();
	}
}

static bool
recheck_row(ScanState *state, TupleTableSlot *slot)
{
	return swc_filter_row(&((ScanNode *) state)->filter, slot, false);
}

static SwcVector *
target_column(void *source, AttrNumber attnum)
{
	ScanNode *node = source;
	SwcVector **vector = &node->target_vectors[attnum - 1];

	if (*vector == NULL)
		*vector = swc_expr_evaluate(&node->evaluator, list_nth(node->targets, attnum - 1),
									node->reader->batch.visible);
	return *vector;
}

static TupleTableSlot *
offer_batch(ScanNode *node)
{
	PlanState *state = &node->base.ss.ps;

	if (!next_batch(node))
		return NULL;
	memset(node->target_vectors, 0, sizeof(SwcVector *) * list_length(node->targets));
	*node->offer = (SwcOffer){.count = node->reader->batch.count,
							  .mask = node->reader->batch.visible,
							  .selected = node->selected,
							  .context = node->reader->context,
							  .column = target_column,
							  .source = node};
	if (state->instrument != NULL)
		state->instrument->tuplecount += node->selected - 1;
	return ExecStoreAllNullTuple(state->ps_ResultTupleSlot);
}

static TupleTableSlot *
execute_scan(CustomScanState *state)
{
	ScanNode *node = (ScanNode *) state;

	return node->offer != NULL ? offer_batch(node) : ExecScan(&state->ss, next_row, recheck_row);
}

static void
end_scan(CustomScanState *state)
{
	ExecClearTuple(state->ss.ss_ScanTupleSlot);
	close_reader((ScanNode *) state);
}

static void
restart_scan(CustomScanState *state)
{
	ScanNode *node = (ScanNode *) state;

	end_scan(state);
	node->is_exhausted = false;
	node->next = node->selected = 0;
	node->evaluator.generation++;
	if (node->filter.top != NULL)
		swc_top_reset(node->filter.top);
	ExecScanReScan(&state->ss);
}

static Size
estimate_shared(CustomScanState *state, ParallelContext *context)
{
	return sizeof(pg_atomic_uint64);
}

static void
attach_shared(CustomScanState *state, shm_toc *toc, void *shared)
{
	((ScanNode *) state)->shared_position = shared;
}

static void
initialize_shared(CustomScanState *state, ParallelContext *context, void *shared)
{
	pg_atomic_init_u64(shared, 0);
	attach_shared(state, NULL, shared);
}

static void
explain_scan(CustomScanState *state, List *ancestors, ExplainState *explain)
{
	swc_filter_explain(&((ScanNode *) state)->filter, ancestors, explain);
}

static const CustomExecMethods exec_methods = {.CustomName = "Columnar Scan",
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = execute_scan,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = restart_scan,
											   .EstimateDSMCustomScan = estimate_shared,
											   .InitializeDSMCustomScan = initialize_shared,
											   .ReInitializeDSMCustomScan = initialize_shared,
											   .InitializeWorkerCustomScan = attach_shared,
											   .ExplainCustomScan = explain_scan};

static Node *
create_state(CustomScan *plan)
{
	ScanNode *node = (ScanNode *) newNode(sizeof(ScanNode), T_CustomScanState);

	node->base.methods = &exec_methods;
	return (Node *) node;
}

const CustomScanMethods swc_scan_methods = {.CustomName = "Columnar Scan",
											.CreateCustomScanState = create_state};

void
swc_scan_request_batches(PlanState *state, SwcOffer *offer)
{
	ScanNode *node = (ScanNode *) state;
	ListCell *cell;

	if (IsA(state, AppendState))
	{
		for (int i = 0; i < ((AppendState *) state)->as_nplans; i++)
			swc_scan_request_batches(((AppendState *) state)->appendplans[i], offer);
	}
	/* Rechecking one row for a concurrent update goes through ExecScan(). */
	if (!IsA(state, CustomScanState) || node->base.methods != &exec_methods ||
		state->plan->qual != NIL || state->state->es_epq_active != NULL ||
		!swc_expr_is_batchable((Node *) state->plan->targetlist))
		return;
	node->offer = offer;
	node->evaluator.may_raise = true;
	foreach(cell, state->plan->targetlist)
		node->targets =
			lappend(node->targets, swc_expr_compile(lfirst_node(TargetEntry, cell)->expr));
	node->target_vectors = palloc(sizeof(SwcVector *) * list_length(node->targets));
}
