/*
 * Scans that return whole rows: sequential, by TID range, and the samples of ANALYZE and
 * TABLESAMPLE. Queries mostly use executor/ instead, which knows the columns that they need.
 */
#include "access/access.h"

#include "access/tsmapi.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "access/slot.h"
#include "storage/writer.h"

/* ANALYZE samples this many rows, and as many blocks, for each unit of the statistics target. */
#define ROWS_PER_TARGET 300

/* About the most that a heap row takes, its large values being elsewhere. */
#define SAMPLED_ROW_BYTES (BLCKSZ / 4)

typedef struct ParallelScan
{
	ParallelBlockTableScanDescData base;
	pg_atomic_uint64 position;
} ParallelScan;

static void
restart(SwcScan *scan)
{
	swc_reader_rewind(scan->reader);
	scan->first = 0;
	scan->limit = scan->reader->end;
	scan->is_started = false;
	scan->block = InvalidBlockNumber;
	if (scan->base.rs_flags & SO_TYPE_SEQSCAN)
		pgstat_count_heap_scan(scan->base.rs_rd);
}

/* ANALYZE keeps its sample in memory, large values and all, so it gets fewer of wide rows. */
static double
share_to_sample(SwcScan *scan)
{
	SwcBatch *batch = &scan->reader->batch;
	double wanted = (double) ROWS_PER_TARGET * default_statistics_target;
	double room = Max(wanted * SAMPLED_ROW_BYTES, maintenance_work_mem * 1024.0);
	double rows = 0;
	double bytes = 0;

	while (swc_reader_next(scan->reader))
	{
		vacuum_delay_point(true);
		rows += batch->count;
		bytes += batch->segment != NULL ? batch->segment->header->raw_size : 0;
	}
	if (bytes * wanted <= room * rows)
		return 1;
	return room / (bytes * Min(1, wanted / Max(scan->block_count, 1)));
}

static TableScanDesc
scan_begin(Relation rel, Snapshot snapshot, int key_count, struct ScanKeyData *keys,
		   ParallelTableScanDesc parallel, uint32 flags)
{
	SwcScan *scan = palloc0(sizeof(SwcScan));

	if (key_count != 0)
		elog(ERROR, "columnar scans take no scan keys");
	RelationIncrementReferenceCount(rel);
	scan->base.rs_rd = rel;
	scan->base.rs_snapshot = snapshot;
	scan->base.rs_flags = flags;
	scan->base.rs_parallel = parallel;
	if (flags & (SO_TYPE_SEQSCAN | SO_TYPE_SAMPLESCAN | SO_TYPE_TIDRANGESCAN))
		PredicateLockRelation(rel, snapshot);

	/* ANALYZE brings no snapshot, and counts what is committed or its transaction's own. */
	scan->reader =
		swc_reader_create(rel, RelationGetDescr(rel), snapshot ? snapshot : SnapshotSelf);
	if (flags & SO_TYPE_ANALYZE)
	{
		scan->reader->wants_outdated = true;
		scan->block_count = RelationGetNumberOfBlocks(rel);
		scan->sampled_share = share_to_sample(scan);
	}
	if (parallel != NULL)
		scan->reader->shared_position = &((ParallelScan *) parallel)->position;
	restart(scan);
	return &scan->base;
}

static void
scan_rescan(TableScanDesc base, struct ScanKeyData *keys, bool set_options, bool allow_strategy,
			bool allow_sync, bool allow_pagemode)
{
	restart((SwcScan *) base);
}

static void
scan_end(TableScanDesc base)
{
	swc_reader_free(((SwcScan *) base)->reader);
	RelationDecrementReferenceCount(base->rs_rd);
	if (base->rs_flags & SO_TEMP_SNAPSHOT)
		UnregisterSnapshot(base->rs_snapshot);
	pfree(base);
}

void
swc_scan_store(SwcReader *reader, int index, const bool *wanted, TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	reader->desc = slot->tts_tupleDescriptor;
	swc_reader_values(reader, index, wanted, slot->tts_values, slot->tts_isnull);
	ExecStoreVirtualTuple(slot);
	swc_slot_identify(slot, reader->rel, swc_batch_row(&reader->batch, index));
}

/* Moves to the first row from that number on, visible or not. */
static bool
seek_forward(SwcScan *scan, SwcRow row)
{
	SwcReader *reader = scan->reader;
	SwcBatch *batch = &reader->batch;

	if (batch->count > 0 && row >= batch->first &&
		(scan->index = swc_batch_search(batch, row)) < batch->count)
		return true;
	for (reader->position = row; swc_reader_next(reader);)
	{
		if ((scan->index = swc_batch_search(batch, row)) < batch->count)
			return true;
	}
	return false;
}

static bool
step_forward(SwcScan *scan)
{
	SwcReader *reader = scan->reader;

	if (scan->is_started && ++scan->index < reader->batch.count)
		return true;
	if (reader->shared_position == NULL)
		return seek_forward(scan, scan->is_started ? reader->batch.end : scan->first);
	scan->index = 0;
	return swc_reader_next(reader);
}

/* A batch that was entered in the middle hides its earlier rows, so it is read again. */
static bool
step_backward(SwcScan *scan)
{
	SwcReader *reader = scan->reader;
	SwcBatch *batch = &reader->batch;
	SwcRow before = scan->is_started ? scan->row : reader->end;

	if (scan->is_started && scan->index > batch->start)
	{
		scan->index--;
		return true;
	}
	for (SwcRow start = before; swc_reader_previous(reader, start); start = batch->first)
	{
		if ((scan->index = swc_batch_search(batch, before) - 1) >= 0)
			return true;
	}
	return false;
}

/* A dirty snapshot reports on the row that it was last asked about. */
static bool
is_visible(SwcScan *scan)
{
	SwcReader *reader = scan->reader;

	return reader->batch.visible[scan->index] &&
		   (reader->snapshot->snapshot_type != SNAPSHOT_DIRTY ||
			swc_fetch(reader->rel, scan->row, reader->snapshot, NULL));
}

/* As on heap, a scan that has run off either end starts over. */
static bool
scan_next(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
	SwcScan *scan = (SwcScan *) base;

	ExecClearTuple(slot);
	while (ScanDirectionIsBackward(direction) ? step_backward(scan) : step_forward(scan))
	{
		scan->is_started = true;
		scan->row = swc_batch_row(&scan->reader->batch, scan->index);
		if (scan->row < scan->first || scan->row >= scan->reader->end)
			break;
		if (is_visible(scan))
		{
			swc_scan_store(scan->reader, scan->index, NULL, slot);
			pgstat_count_heap_getnext(base->rs_rd);
			return true;
		}
	}
	scan->is_started = false;
	scan->reader->batch.count = 0;
	return false;
}

/* The first row whose TID is not less than the block and offset given. */
static SwcRow
row_at_or_after(ItemPointer tid, uint32 extra_offset)
{
	int64 offset = (int64) ItemPointerGetOffsetNumberNoCheck(tid) + extra_offset - 1;

	return (SwcRow) ItemPointerGetBlockNumberNoCheck(tid) * SWC_ROWS_PER_BLOCK +
		   Min(Max(offset, 0), SWC_ROWS_PER_BLOCK);
}

static void
scan_set_range(TableScanDesc base, ItemPointer min, ItemPointer max)
{
	SwcScan *scan = (SwcScan *) base;

	scan->first = row_at_or_after(min, 0);
	scan->reader->end = Min(scan->limit, row_at_or_after(max, 1));
}

static bool
is_tid_valid(TableScanDesc base, ItemPointer tid)
{
	return swc_row_from_tid(tid) < SWC_ROW_LIMIT;
}

static Size
parallel_estimate(Relation rel)
{
	return sizeof(ParallelScan);
}

static Size
parallel_initialize(Relation rel, ParallelTableScanDesc parallel)
{
	swc_writer_flush(rel);
	table_block_parallelscan_initialize(rel, parallel);
	pg_atomic_init_u64(&((ParallelScan *) parallel)->position, 0);
	return sizeof(ParallelScan);
}

static void
parallel_reinitialize(Relation rel, ParallelTableScanDesc parallel)
{
	pg_atomic_write_u64(&((ParallelScan *) parallel)->position, 0);
}

static SwcRow
analyze_boundary(const SwcScan *scan, BlockNumber block)
{
	return (uint128) scan->limit * block / Max(scan->block_count, 1);
}

/* ANALYZE picks blocks of the file. Each stands for an equal share of the row numbers. */
static bool
analyze_next_block(TableScanDesc base, ANALYZE_BLOCK_PARAMETERS)
{
	SwcScan *scan = (SwcScan *) base;

	if ((scan->block = AnalyzeBlock()) == InvalidBlockNumber)
		return false;
	scan->row = analyze_boundary(scan, scan->block);
	return true;
}

static bool
analyze_next_row(TableScanDesc base, TransactionId oldest_xmin, double *live, double *dead,
				 TupleTableSlot *slot)
{
	SwcScan *scan = (SwcScan *) base;
	SwcBatch *batch = &scan->reader->batch;
	SwcRow end = analyze_boundary(scan, scan->block + 1);

	ExecClearTuple(slot);
	while (scan->row < end && seek_forward(scan, scan->row) &&
		   swc_batch_row(batch, scan->index) < end)
	{
		scan->row = swc_batch_row(batch, scan->index) + 1;
		if (batch->visible[scan->index])
		{
			*live += 1;
			if (pg_prng_double(&pg_global_prng_state) >= scan->sampled_share)
				continue;
			swc_scan_store(scan->reader, scan->index, NULL, slot);
			return true;
		}
		*dead += batch->outdated[scan->index];
	}
	return false;
}

/* TABLESAMPLE's blocks are those of the TIDs. */
static bool
sample_next_block(TableScanDesc base, SampleScanState *state)
{
	SwcScan *scan = (SwcScan *) base;
	BlockNumber count = (scan->limit + SWC_ROWS_PER_BLOCK - 1) / SWC_ROWS_PER_BLOCK;

	if (count == 0)
		return false;
	if (state->tsmroutine->NextSampleBlock != NULL)
		scan->block = state->tsmroutine->NextSampleBlock(state, count);
	else if (++scan->block == count)
		scan->block = InvalidBlockNumber;
	return scan->block != InvalidBlockNumber;
}

static bool
sample_next_row(TableScanDesc base, SampleScanState *state, TupleTableSlot *slot)
{
	SwcScan *scan = (SwcScan *) base;
	SwcBatch *batch = &scan->reader->batch;
	OffsetNumber offset;

	ExecClearTuple(slot);
	while ((offset = state->tsmroutine->NextSampleTuple(state, scan->block, SWC_ROWS_PER_BLOCK)))
	{
		SwcRow row = (SwcRow) scan->block * SWC_ROWS_PER_BLOCK + offset - FirstOffsetNumber;

		CHECK_FOR_INTERRUPTS();
		/* Sampling methods may go backwards. */
		if (row < scan->row)
			batch->count = 0;
		if (batch->count > 0 && row < batch->first)
			continue;
		scan->row = row;
		if (seek_forward(scan, row) && swc_batch_row(batch, scan->index) == row &&
			batch->visible[scan->index])
		{
			swc_scan_store(scan->reader, scan->index, NULL, slot);
			pgstat_count_heap_getnext(base->rs_rd);
			return true;
		}
	}
	return false;
}

void
swc_set_scan_callbacks(TableAmRoutine *routine)
{
	routine->scan_begin = scan_begin;
	routine->scan_end = scan_end;
	routine->scan_rescan = scan_rescan;
	routine->scan_getnextslot = scan_next;
	routine->scan_set_tidrange = scan_set_range;
	routine->scan_getnextslot_tidrange = scan_next;
	routine->tuple_tid_valid = is_tid_valid;
	routine->parallelscan_estimate = parallel_estimate;
	routine->parallelscan_initialize = parallel_initialize;
	routine->parallelscan_reinitialize = parallel_reinitialize;
	routine->scan_analyze_next_block = analyze_next_block;
	routine->scan_analyze_next_tuple = analyze_next_row;
	routine->scan_sample_next_block = sample_next_block;
	routine->scan_sample_next_tuple = sample_next_row;
}
