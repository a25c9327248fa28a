/*
 * Returns each group once, with its aggregates' states for the node above to finalize. When memory
 * is full, the rows of further groups are set aside for later passes. Rows from children that offer
 * no batches, such as heap partitions, are gathered into batches here.
 */
#include "executor/aggregate_node.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "executor/aggregate.h"
#include "executor/groups.h"
#include "executor/overflow.h"

#define GATHERED_ROWS 1024
#define GATHERED_BYTES ((size_t) 1024 * 1024)

/* Keeps group numbers far from overflow, however much memory there is. */
#define MAX_GROUPS (1 << 28)

typedef struct AggregateNode
{
	CustomScanState base;
	PlanState *child;
	SwcEvaluator evaluator;
	SwcOffer offer;
	List *keys;
	List *aggregates;
	List *sources; /* for each output, its index among the keys or, from -1 down, the aggregates */

	ExprContext *memory; /* of the groups and their states */
	SwcGroups groups;
	int group_count;
	int next_group;
	bool has_read_child;
	SwcOverflow *overflow; /* NULL until it is needed */

	MemoryContext gathering;
	SwcVector **gathered;
	int gathered_count;
} AggregateNode;

static void
forget_groups(AggregateNode *node)
{
	ListCell *cell;

	ReScanExprContext(node->memory);
	swc_groups_init(&node->groups, node->keys, node->memory->ecxt_per_tuple_memory);
	foreach(cell, node->aggregates)
		swc_aggregate_reset(lfirst(cell));
	node->group_count = node->next_group = 0;
}

/* Aggregates with one transition number, such as sum(x) and avg(x), have the same state. */
static int
add_aggregate(AggregateNode *node, Aggref *aggregate, List **numbers)
{
	ListCell *cell;

	foreach(cell, *numbers)
	{
		if (lfirst_int(cell) == aggregate->aggtransno)
			return foreach_current_index(cell);
	}
	/* The kernels do not check the privileges on functions, but this does. */
	foreach(cell, aggregate->args)
		ExecInitExpr(lfirst_node(TargetEntry, cell)->expr, NULL);
	ExecInitExpr(aggregate->aggfilter, NULL);
	*numbers = lappend_int(*numbers, aggregate->aggtransno);
	node->aggregates = lappend(node->aggregates, swc_aggregate_create(aggregate, node->memory));
	return list_length(*numbers) - 1;
}

static void
begin_aggregation(CustomScanState *state, EState *estate, int flags)
{
	AggregateNode *node = (AggregateNode *) state;
	CustomScan *plan = (CustomScan *) state->ss.ps.plan;
	List *numbers = NIL;
	ListCell *cell;

	node->child = ExecInitNode(linitial(plan->custom_plans), estate, flags);
	state->custom_ps = list_make1(node->child);
	swc_scan_request_batches(node->child, &node->offer);
	swc_evaluator_init(&node->evaluator, &state->ss.ps, ExecGetResultType(node->child));
	node->evaluator.may_raise = true;
	node->memory = CreateWorkExprContext(estate);
	node->gathering =
		AllocSetContextCreate(CurrentMemoryContext, "columnar gathering", ALLOCSET_DEFAULT_SIZES);
	foreach(cell, plan->custom_private)
	{
		if (IsA(lfirst(cell), Aggref))
			node->sources =
				lappend_int(node->sources, -1 - add_aggregate(node, lfirst(cell), &numbers));
		else
		{
			node->sources = lappend_int(node->sources, list_length(node->keys));
			node->keys = lappend(node->keys, swc_expr_compile(lfirst(cell)));
		}
	}
}

/* Leaves in the selection the rows that have a group. */
static void
set_aside(AggregateNode *node, const SwcOffer *offer, SwcSelection *selection, int *rows,
		  int *groups)
{
	uint8 *mask = memcpy(palloc(offer->count), offer->mask, offer->count);
	int *absent = palloc(sizeof(int) * selection->count);
	uint32 *hashes = palloc(sizeof(uint32) * selection->count);
	int absent_count = 0;
	int count = 0;

	for (int i = 0; i < selection->count; i++)
	{
		int row = rows[i];
		int group = groups[i];

		absent[absent_count] = rows[count] = row;
		hashes[absent_count] = groups[count] = group;
		mask[row] = group >= 0;
		count += group >= 0;
		absent_count += group < 0;
	}
	selection->mask = mask;
	selection->count = count;
	if (absent_count == 0)
		return;
	if (node->overflow == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->base.ss.ps.state->es_query_cxt);

		node->overflow = swc_overflow_create(ExecGetResultType(node->child));
		MemoryContextSwitchTo(caller);
	}
	swc_overflow_add(node->overflow, offer, absent, hashes, absent_count);
}

static void
assign_groups(AggregateNode *node, const SwcOffer *offer, SwcSelection *selection, int *rows)
{
	SwcVector **keys = palloc(sizeof(SwcVector *) * list_length(node->keys));
	int *groups = palloc(sizeof(int) * selection->count);
	int count;
	ListCell *cell;

	foreach(cell, node->keys)
		keys[foreach_current_index(cell)] =
			swc_expr_evaluate(&node->evaluator, lfirst(cell), selection->mask);
	swc_groups_assign(&node->groups, keys, rows, selection->count, groups);
	if (node->groups.is_closed)
		set_aside(node, offer, selection, rows, groups);
	count = selection->count;
	selection->groups = groups;
	selection->group_count = node->groups.count;
	if (selection->group_count <= count / 4 && list_length(node->aggregates) > 1)
	{
		int *tallies = palloc0(sizeof(int) * selection->group_count);

		for (int i = 0; i < count; i++)
			tallies[groups[i]]++;
		selection->tallies = tallies;
	}
}

static bool
is_full(const AggregateNode *node)
{
	return node->keys != NIL && (node->group_count >= MAX_GROUPS ||
								 MemoryContextMemAllocated(node->memory->ecxt_per_tuple_memory,
														   true) > get_hash_memory_limit());
}

static void
take_batch(AggregateNode *node, const SwcOffer *offer)
{
	MemoryContext caller = MemoryContextSwitchTo(offer->context);
	int *rows = palloc(sizeof(int) * offer->count);
	SwcSelection selection = {
		.mask = offer->mask, .count = offer->selected, .rows = rows, .group_count = 1};
	ListCell *cell;

	node->evaluator.count = offer->count;
	node->evaluator.column = offer->column;
	node->evaluator.source = offer->source;
	swc_mask_rows(offer->mask, offer->count, rows);
	if (node->keys != NIL)
		assign_groups(node, offer, &selection, rows);
	node->group_count = selection.group_count;
	foreach(cell, selection.count > 0 ? node->aggregates : NIL)
		swc_aggregate_add(lfirst(cell), &node->evaluator, &selection);
	node->groups.is_closed = node->groups.is_closed || is_full(node);
	MemoryContextSwitchTo(caller);
}

static SwcVector *
gathered_column(void *source, AttrNumber attnum)
{
	return ((AggregateNode *) source)->gathered[attnum - 1];
}

static void
take_gathered(AggregateNode *node)
{
	int count = node->gathered_count;

	if (count == 0)
		return;
	take_batch(node,
			   &(SwcOffer){.count = count,
						   .mask = memset(MemoryContextAlloc(node->gathering, count), 1, count),
						   .selected = count,
						   .context = node->gathering,
						   .column = gathered_column,
						   .source = node});
	MemoryContextReset(node->gathering);
	node->gathered_count = 0;
}

static void
gather_row(AggregateNode *node, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(node->gathering);
	TupleDesc desc = slot->tts_tupleDescriptor;
	int row = node->gathered_count++;

	slot_getallattrs(slot);
	if (row == 0)
		node->gathered = palloc(sizeof(SwcVector *) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (row == 0)
		{
			node->gathered[i] = swc_vector_make(GATHERED_ROWS);
			node->gathered[i]->nulls = palloc(GATHERED_ROWS);
		}
		node->gathered[i]->nulls[row] = slot->tts_isnull[i];
		node->gathered[i]->values[row] =
			slot->tts_isnull[i]
				? 0
				: swc_copy_datum(slot->tts_values[i], attribute->attbyval, attribute->attlen);
	}
	MemoryContextSwitchTo(caller);
}

static void
read_child(AggregateNode *node)
{
	while (!node->has_read_child)
	{
		TupleTableSlot *slot;

		node->offer.count = 0;
		slot = ExecProcNode(node->child);
		node->has_read_child = TupIsNull(slot);
		if (!node->has_read_child && node->offer.count == 0)
		{
			gather_row(node, slot);
			if (node->gathered_count < GATHERED_ROWS &&
				MemoryContextMemAllocated(node->gathering, false) < GATHERED_BYTES)
				continue;
		}
		take_gathered(node);
		if (node->offer.count > 0)
			take_batch(node, &node->offer);
	}
}

/* Returns false when no rows are left. */
static bool
fill_groups(AggregateNode *node)
{
	SwcOffer batch;

	forget_groups(node);
	if (!node->has_read_child)
	{
		read_child(node);
		return true;
	}
	if (node->overflow == NULL || !swc_overflow_next_part(node->overflow))
		return false;
	while (swc_overflow_read(node->overflow, &batch))
	{
		CHECK_FOR_INTERRUPTS();
		take_batch(node, &batch);
	}
	return true;
}

static TupleTableSlot *
next_group(ScanState *state)
{
	AggregateNode *node = (AggregateNode *) state;
	TupleTableSlot *slot = ExecClearTuple(state->ss_ScanTupleSlot);
	ExprContext *scratch = node->evaluator.context;
	int *first_uses;
	MemoryContext caller;
	ListCell *cell;

	ResetExprContext(scratch);
	while (node->next_group == node->group_count)
	{
		if (!fill_groups(node))
			return slot;
	}
	caller = MemoryContextSwitchTo(scratch->ecxt_per_tuple_memory);
	first_uses = palloc0(sizeof(int) * list_length(node->aggregates));
	foreach(cell, node->sources)
	{
		int i = foreach_current_index(cell);
		int source = lfirst_int(cell);

		if (source >= 0)
			slot->tts_values[i] =
				swc_groups_key(&node->groups, node->next_group, source, &slot->tts_isnull[i]);
		else if (first_uses[-1 - source] == 0)
		{
			slot->tts_values[i] =
				swc_aggregate_result(list_nth(node->aggregates, -1 - source), node->next_group,
									 scratch, &slot->tts_isnull[i]);
			first_uses[-1 - source] = i + 1;
		}
		else
		{
			slot->tts_values[i] = slot->tts_values[first_uses[-1 - source] - 1];
			slot->tts_isnull[i] = slot->tts_isnull[first_uses[-1 - source] - 1];
		}
	}
	MemoryContextSwitchTo(caller);
	node->next_group++;
	return ExecStoreVirtualTuple(slot);
}

/* Not ExecScan(), which would take us for a join when a row is rechecked. */
static TupleTableSlot *
execute_aggregation(CustomScanState *state)
{
	TupleTableSlot *slot = next_group(&state->ss);
	ProjectionInfo *projection = state->ss.ps.ps_ProjInfo;

	if (TupIsNull(slot) || projection == NULL)
		return slot;
	ResetExprContext(projection->pi_exprContext);
	projection->pi_exprContext->ecxt_scantuple = slot;
	return ExecProject(projection);
}

static void
drop_overflow(AggregateNode *node)
{
	if (node->overflow != NULL)
		swc_overflow_free(node->overflow);
	node->overflow = NULL;
}

static void
end_aggregation(CustomScanState *state)
{
	drop_overflow((AggregateNode *) state);
	ExecEndNode(((AggregateNode *) state)->child);
}

static void
restart_aggregation(CustomScanState *state)
{
	AggregateNode *node = (AggregateNode *) state;

	drop_overflow(node);
	node->has_read_child = false;
	node->group_count = node->next_group = node->gathered_count = 0;
	node->evaluator.generation++;
	MemoryContextReset(node->gathering);
	if (state->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(node->child, state->ss.ps.chgParam);
	if (node->child->chgParam == NULL)
		ExecReScan(node->child);
}

static const CustomExecMethods exec_methods = {.CustomName = "Columnar Aggregate",
											   .BeginCustomScan = begin_aggregation,
											   .ExecCustomScan = execute_aggregation,
											   .EndCustomScan = end_aggregation,
											   .ReScanCustomScan = restart_aggregation};

static Node *
create_state(CustomScan *plan)
{
	AggregateNode *node = (AggregateNode *) newNode(sizeof(AggregateNode), T_CustomScanState);

	node->base.methods = &exec_methods;
	return (Node *) node;
}

const CustomScanMethods swc_aggregate_methods = {.CustomName = "Columnar Aggregate",
												 .CreateCustomScanState = create_state};
