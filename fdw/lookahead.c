/*
 * The plan node that reads rows early, so that their lookups or locks go to the workers together.
 *
 * Batches start small, since a LIMIT may want few rows, and shrink if their answers do not fit.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/extensible.h"

#include "lock.h"
#include "lookup.h"
#include "plan_node.h"
#include "remote.h"
#include "scan.h"

#define FIRST_BATCH_ROWS 16
#define MAX_BATCH_ROWS 1024
#define GROWTH 4

typedef struct Lookahead
{
	CustomScanState node;
	List *args; /* for each lookup, the ExprStates of its guard and its parameters */
	TupleTableSlot *stored;
	MemoryContext memory; /* of the batch */
	List *batch;
	int next_row;
	int batch_rows;
	int max_batch_rows;
	bool input_ended;
} Lookahead;

static void
begin_lookahead(CustomScanState *node, EState *estate, int eflags)
{
	Lookahead *ahead = (Lookahead *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	ListCell *cell;

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
	foreach(cell, plan->custom_exprs)
		ahead->args = lappend(ahead->args, ExecInitExprList(lfirst(cell), &node->ss.ps));
	ahead->stored = ExecInitExtraTupleSlot(estate, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
										   &TTSOpsMinimalTuple);
	ahead->memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright lookahead",
										  ALLOCSET_DEFAULT_SIZES);
	ahead->batch_rows = FIRST_BATCH_ROWS;
	ahead->max_batch_rows = MAX_BATCH_ROWS;
}

static TupleTableSlot *
read_back(Lookahead *ahead, int row)
{
	sw_stream_borrow(ahead->node.ss.ss_ScanTupleSlot,
					 ExecStoreMinimalTuple(list_nth(ahead->batch, row), ahead->stored, false));
	return ahead->node.ss.ss_ScanTupleSlot;
}

static void
read_batch(Lookahead *ahead)
{
	MemoryContextReset(ahead->memory);
	ahead->batch = NIL;
	ahead->next_row = 0;
	while (!ahead->input_ended && list_length(ahead->batch) < ahead->batch_rows &&
		   (ahead->batch == NIL ||
			MemoryContextMemAllocated(ahead->memory, false) < (Size) work_mem * 1024))
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(ahead));
		MemoryContext caller = MemoryContextSwitchTo(ahead->memory);

		ahead->input_ended = TupIsNull(row);
		if (!ahead->input_ended)
			ahead->batch = lappend(ahead->batch, ExecCopySlotMinimalTuple(row));
		MemoryContextSwitchTo(caller);
	}
}

/*
 * Sets the parameters for each row as the subplan or loop will, and lets the scans note their
 * values.
 */
static bool
look_up(Lookahead *ahead, List *args, List *param_ids, List *slots)
{
	ExprContext *context = ahead->node.ss.ps.ps_ExprContext;
	ParamExecData *params = ahead->node.ss.ps.state->es_param_exec_vals;
	bool fits = true;
	ListCell *cell;

	for (int row = 0; row < list_length(ahead->batch); row++)
	{
		bool isnull;

		ResetExprContext(context);
		context->ecxt_scantuple = read_back(ahead, row);
		if (!DatumGetBool(ExecEvalExprSwitchContext(linitial(args), context, &isnull)))
			continue;
		for_each_from(cell, args, 1)
		{
			ParamExecData *param =
				&params[list_nth_int(param_ids, foreach_current_index(cell) - 1)];

			param->value = ExecEvalExprSwitchContext(lfirst(cell), context, &param->isnull);
		}
		foreach(cell, slots)
			sw_lookup_want((SwLookups *) DatumGetPointer(params[lfirst_int(cell)].value));
	}
	foreach(cell, slots)
		fits &= sw_lookup_fetch((SwLookups *) DatumGetPointer(params[lfirst_int(cell)].value));
	return fits;
}

/* How many more rows the statement is certain to lock, if there are so many. */
static int
count_certain_locks(Lookahead *ahead, const List *args, const ExecRowMark *mark)
{
	double wanted = 0;
	ListCell *cell;

	/* A caller that stops early, such as SELECT INTO, must leave the other rows unlocked. */
	if (!sw_snapshot_runs_to_end(ahead->node.ss.ps.state))
		return 0;
	if (list_length(args) == 1)
		return MAX_BATCH_ROWS;
	for_each_from(cell, args, 1)
	{
		bool isnull;
		Datum rows =
			ExecEvalExprSwitchContext(lfirst(cell), ahead->node.ss.ps.ps_ExprContext, &isnull);

		if (isnull && foreach_current_index(cell) == 1)
			return MAX_BATCH_ROWS;
		wanted += isnull ? 0 : (double) DatumGetInt64(rows);
	}
	return (int) Min(Max(wanted - (double) sw_lock_count_taken(mark), 0), MAX_BATCH_ROWS);
}

static void
read_batch_to_lock(Lookahead *ahead, const List *args, Index table)
{
	ExprContext *context = ahead->node.ss.ps.ps_ExprContext;
	ExecRowMark *mark = ExecFindRowMark(ahead->node.ss.ps.state, table, false);
	int certain = count_certain_locks(ahead, args, mark);
	bool isnull;

	ahead->batch_rows = Max(certain, 1);
	read_batch(ahead);
	for (int row = 0; certain > 1 && row < list_length(ahead->batch); row++)
	{
		context->ecxt_scantuple = read_back(ahead, row);
		sw_lock_expect(mark, ExecEvalExprSwitchContext(linitial(args), context, &isnull));
	}
}

static void
start_batch(Lookahead *ahead)
{
	List *targets = ((CustomScan *) ahead->node.ss.ps.plan)->custom_private;
	ListCell *args;
	ListCell *target;

	if (IsA(linitial(targets), Integer))
	{
		read_batch_to_lock(ahead, linitial(ahead->args), intVal(linitial(targets)));
		return;
	}
	read_batch(ahead);
	forboth(args, ahead->args, target, targets)
	{
		if (!look_up(ahead, lfirst(args), linitial(lfirst(target)), lsecond(lfirst(target))))
			ahead->max_batch_rows = Max(list_length(ahead->batch) / GROWTH, 1);
	}
	ahead->batch_rows = Min(ahead->batch_rows * GROWTH, ahead->max_batch_rows);
}

static TupleTableSlot *
next_row(ScanState *node)
{
	Lookahead *ahead = (Lookahead *) node;

	if (ahead->next_row == list_length(ahead->batch))
		start_batch(ahead);
	return ahead->batch != NIL ? read_back(ahead, ahead->next_row++) : NULL;
}

static TupleTableSlot *
run_lookahead(CustomScanState *node)
{
	return sw_plan_node_run(&node->ss, next_row);
}

static void
restart_lookahead(CustomScanState *node)
{
	Lookahead *ahead = (Lookahead *) node;

	ahead->batch = NIL;
	ahead->next_row = 0;
	ahead->input_ended = false;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_lookahead(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {.CustomName = SW_LOOKAHEAD_NODE_NAME,
											   .BeginCustomScan = begin_lookahead,
											   .ExecCustomScan = run_lookahead,
											   .EndCustomScan = end_lookahead,
											   .ReScanCustomScan = restart_lookahead};

static Node *
create_lookahead(CustomScan *plan)
{
	Lookahead *ahead = (Lookahead *) newNode(sizeof(Lookahead), T_CustomScanState);

	ahead->node.methods = &exec_methods;
	return (Node *) ahead;
}

static const CustomScanMethods plan_methods = {.CustomName = SW_LOOKAHEAD_NODE_NAME,
											   .CreateCustomScanState = create_lookahead};

void
sw_lookahead_init(void)
{
	RegisterCustomScanMethods(&plan_methods);
}
