/*
 * Reads the tasks' rows: as they arrive, or merged if each worker sends them sorted.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"

#include "stream.h"

void
sw_stream_borrow(TupleTableSlot *slot, TupleTableSlot *source)
{
	int count = slot->tts_tupleDescriptor->natts;

	slot_getsomeattrs(source, count);
	ExecClearTuple(slot);
	memcpy(slot->tts_values, source->tts_values, count * sizeof(Datum));
	memcpy(slot->tts_isnull, source->tts_isnull, count * sizeof(bool));
	slot->tts_tid = source->tts_tid;
	ExecStoreVirtualTuple(slot);
}

void
sw_stream_init(SwStream *stream, SwDispatch *dispatch, TupleDesc shape)
{
	ListCell *cell;

	stream->dispatch = dispatch;
	sw_decoder_init(&stream->decoder, shape, dispatch->query.columns);

	/* Two statements would deadlock if they locked the same rows in different orders. */
	stream->in_turn = list_member_int(dispatch->query.columns, SelfItemPointerAttributeNumber);
	if (dispatch->query.merge_keys == NIL)
		return;
	stream->keys = palloc0(list_length(dispatch->query.merge_keys) * sizeof(SortSupportData));
	foreach(cell, dispatch->query.merge_keys)
	{
		const SwMergeKey *key = lfirst(cell);
		SortSupport support = &stream->keys[foreach_current_index(cell)];

		support->ssup_cxt = CurrentMemoryContext;
		support->ssup_collation = key->collation;
		support->ssup_nulls_first = key->nulls_first;
		support->ssup_attno = key->column;
		PrepareSortSupportFromOrderingOp(key->sort_operator, support);
	}
}

static bool
read_task(SwStream *stream, int task, TupleTableSlot *slot)
{
	SwDispatch *dispatch = stream->dispatch;
	const SwRow *row = sw_request_next(dispatch->requests[task]);

	if (row == NULL)
	{
		uint64 count = sw_dispatch_finish(dispatch, task);

		/* The count is lost if a savepoint was rolled back just after the part's last row. */
		if (sw_dispatch_fetch_more(dispatch, stream->part_rows))
		{
			stream->part_rows = 0;
			return read_task(stream, task, slot);
		}
		stream->tag_count += count;
		stream->open_tasks--;
		return false;
	}
	if (unlikely(dispatch->tasks[task].traffic != NULL))
		sw_traffic_count(dispatch->tasks[task].traffic, row);
	stream->part_rows++;
	sw_decoder_store(&stream->decoder, row, slot);
	return true;
}

static bool
read_head(SwStream *stream, int task)
{
	SwHead *head = &stream->heads[task];

	MemoryContextReset(head->memory);

	MemoryContext caller = MemoryContextSwitchTo(head->memory);
	bool found = read_task(stream, task, head->slot);

	MemoryContextSwitchTo(caller);
	return found;
}

int
sw_stream_compare(const SwStream *stream, TupleTableSlot *left, TupleTableSlot *right)
{
	for (int i = 0; i < list_length(stream->dispatch->query.merge_keys); i++)
	{
		int column = stream->keys[i].ssup_attno - 1;
		int order = ApplySortComparator(left->tts_values[column], left->tts_isnull[column],
										right->tts_values[column], right->tts_isnull[column],
										&stream->keys[i]);

		if (order != 0)
			return order;
	}
	return 0;
}

/* The heap puts its greatest element first, so the order is reversed. */
static int
compare_heads(Datum left, Datum right, void *arg)
{
	const SwStream *stream = arg;

	return sw_stream_compare(stream, stream->heads[DatumGetInt32(right)].slot,
							 stream->heads[DatumGetInt32(left)].slot);
}

static void
prepare_merging(SwStream *stream, TupleDesc shape)
{
	const SwDispatch *dispatch = stream->dispatch;
	EState *estate = dispatch->owner->state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	int nodes = list_length(dispatch->spread->node_ids);

	stream->heads = palloc(nodes * sizeof(SwHead));
	for (int i = 0; i < nodes; i++)
	{
		stream->heads[i].slot = ExecInitExtraTupleSlot(estate, shape, &TTSOpsVirtual);
		stream->heads[i].memory =
			AllocSetContextCreate(CurrentMemoryContext, "shardwright merge", ALLOCSET_SMALL_SIZES);
	}
	MemoryContextSwitchTo(caller);
}

static void
start_merge(SwStream *stream, TupleDesc shape)
{
	SwDispatch *dispatch = stream->dispatch;

	if (stream->heads == NULL)
		prepare_merging(stream, shape);

	MemoryContext caller = MemoryContextSwitchTo(dispatch->memory);

	stream->heap = binaryheap_allocate(dispatch->task_count, compare_heads, stream);
	MemoryContextSwitchTo(caller);
	for (int task = 0; task < dispatch->task_count; task++)
	{
		if (read_head(stream, task))
			binaryheap_add(stream->heap, Int32GetDatum(task));
	}
}

static bool
next_merged(SwStream *stream, TupleTableSlot *slot)
{
	if (stream->heap == NULL)
		start_merge(stream, slot->tts_tupleDescriptor);
	else if (!binaryheap_empty(stream->heap))
	{
		Datum task = binaryheap_first(stream->heap);

		if (read_head(stream, DatumGetInt32(task)))
			binaryheap_replace_first(stream->heap, task);
		else
			(void) binaryheap_remove_first(stream->heap);
	}
	if (binaryheap_empty(stream->heap))
		return false;
	sw_stream_borrow(slot, stream->heads[DatumGetInt32(binaryheap_first(stream->heap))].slot);
	return true;
}

void
sw_stream_start(SwStream *stream)
{
	sw_dispatch_start(stream->dispatch);
	stream->open_tasks = stream->dispatch->task_count;
	stream->part_rows = 0;
	stream->heap = NULL;
}

static bool
next_of_run(SwStream *stream, TupleTableSlot *slot)
{
	SwDispatch *dispatch = stream->dispatch;

	if (dispatch->requests == NULL)
		sw_stream_start(stream);
	if (dispatch->task_count == 1)
		return stream->open_tasks > 0 && read_task(stream, 0, slot);
	if (dispatch->query.merge_keys != NIL)
		return next_merged(stream, slot);
	while (stream->open_tasks > 0)
	{
		int task = stream->in_turn ? dispatch->task_count - stream->open_tasks
								   : sw_request_wait_any(dispatch->requests, dispatch->task_count);

		if (read_task(stream, task, slot))
			return true;
	}
	return false;
}

/* A merge lends the memory of the head that came first. */
void
sw_stream_spare_last_row(SwStream *stream)
{
	if (stream->dispatch->requests == NULL || stream->heap == NULL ||
		binaryheap_empty(stream->heap))
		return;
	stream->heads[DatumGetInt32(binaryheap_first(stream->heap))].memory = AllocSetContextCreate(
		stream->dispatch->owner->state->es_query_cxt, "shardwright merge", ALLOCSET_SMALL_SIZES);
}

bool
sw_stream_next(SwStream *stream, TupleTableSlot *slot)
{
	while (!next_of_run(stream, slot))
	{
		if (!stream->dispatch->more_to_feed)
			return false;
		sw_dispatch_stop(stream->dispatch);
	}
	return true;
}
