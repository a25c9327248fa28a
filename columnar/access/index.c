/*
 * Building indexes, and answering them. A row number is never used again, so an index entry that
 * outlives its row does no harm, and VACUUM needs no interlock with index scans.
 */
#include "access/access.h"

#include "access/sysattr.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/snapmgr.h"

#include "access/chain.h"
#include "access/slot.h"
#include "storage/entry.h"

/* Computes an index's values from the columns that it needs. */
typedef struct KeyMaker
{
	IndexInfo *info;
	EState *estate;
	ExprState *predicate;
	TupleTableSlot *slot;
	bool *wanted;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
} KeyMaker;

static IndexFetchTableData *
fetch_begin(Relation rel)
{
	IndexFetchTableData *fetch = palloc0(sizeof(IndexFetchTableData));

	fetch->rel = rel;
	return fetch;
}

static void
fetch_reset(IndexFetchTableData *fetch)
{
}

static void
fetch_end(IndexFetchTableData *fetch)
{
	pfree(fetch);
}

static bool
is_dead_to_all(Relation rel, SwcRow row)
{
	SnapshotData snapshot = {0};

	InitNonVacuumableSnapshot(snapshot, GlobalVisTestFor(rel));
	return !swc_fetch(rel, row, &snapshot, NULL) || swc_chain_is_spent(rel, row);
}

static bool
fetch_row(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
		  bool *call_again, bool *all_dead)
{
	SwcRow indexed = swc_row_from_tid(tid);
	SwcRow row = swc_chain_resolve(fetch->rel, indexed, snapshot);
	bool found = row < SWC_ROW_LIMIT && swc_fetch(fetch->rel, row, snapshot, slot);

	*call_again = false;
	if (found)
		swc_row_to_tid(row, tid);
	if (all_dead != NULL)
		*all_dead = !found && is_dead_to_all(fetch->rel, indexed);
	return found;
}

/* Returns the horizon for standbys. For what VACUUM has frozen, it has logged one itself. */
static TransactionId
find_deletable(Relation rel, TM_IndexDeleteOp *operation)
{
	TransactionId horizon = InvalidTransactionId;
	int count = 0;

	for (int i = 0; i < operation->ndeltids; i++)
	{
		TM_IndexStatus *status = &operation->status[operation->deltids[i].id];
		SwcRow row = swc_row_from_tid(&operation->deltids[i].tid);
		SwcMark removal;

		if (!status->knowndeletable && (status->promising || !operation->bottomup))
			status->knowndeletable = is_dead_to_all(rel, row);
		if (status->knowndeletable)
			count = i + 1;
		if (status->knowndeletable && swc_removal_of(rel, row, &removal) == SWC_COMMITTED &&
			TransactionIdIsNormal(removal.xid) && TransactionIdFollows(removal.xid, horizon))
			horizon = removal.xid;
	}
	/* The index takes any TID that is left to mean that it has something to delete. */
	operation->ndeltids = count;
	return horizon;
}

static void
start_keys(KeyMaker *maker, Relation rel, IndexInfo *info)
{
	int natts = RelationGetDescr(rel)->natts;
	Bitmapset *used = NULL;

	pull_varattnos((Node *) info->ii_Expressions, 1, &used);
	pull_varattnos((Node *) info->ii_Predicate, 1, &used);
	maker->wanted = palloc(natts);
	for (int i = 0; i < natts; i++)
		maker->wanted[i] = bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, used) ||
						   bms_is_member(-FirstLowInvalidHeapAttributeNumber, used);
	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
	{
		if (info->ii_IndexAttrNumbers[i] > 0)
			maker->wanted[info->ii_IndexAttrNumbers[i] - 1] = true;
	}
	maker->info = info;
	maker->estate = CreateExecutorState();
	maker->slot = table_slot_create(rel, NULL);
	maker->predicate = ExecPrepareQual(info->ii_Predicate, maker->estate);
	GetPerTupleExprContext(maker->estate)->ecxt_scantuple = maker->slot;
}

/* Returns false if a partial index leaves the row out. */
static bool
make_key(KeyMaker *maker, SwcReader *reader, int index)
{
	CHECK_FOR_INTERRUPTS();
	ResetPerTupleExprContext(maker->estate);
	swc_scan_store(reader, index, maker->wanted, maker->slot);
	if (!ExecQual(maker->predicate, GetPerTupleExprContext(maker->estate)))
		return false;
	FormIndexDatum(maker->info, maker->slot, maker->estate, maker->values, maker->nulls);
	return true;
}

static void
end_keys(KeyMaker *maker)
{
	ExecDropSingleTupleTableSlot(maker->slot);
	FreeExecutorState(maker->estate);
	maker->info->ii_ExpressionsState = NIL;
	maker->info->ii_PredicateState = NULL;
}

/*
 * An ordinary build keeps writers out, and indexes every row that anybody may still see. Those
 * that were removed are left out of the check for duplicates.
 */
static double
build_scan(Relation rel, Relation index, IndexInfo *info, bool allow_sync, bool any_visible,
		   bool progress, BlockNumber first_block, BlockNumber block_count,
		   IndexBuildCallback callback, void *state, TableScanDesc scan)
{
	SnapshotData not_dead = {0};
	SwcReader *reader;
	KeyMaker maker;
	double rows = 0;

	if (scan == NULL && info->ii_Concurrent)
	{
		scan = table_beginscan(rel, RegisterSnapshot(GetTransactionSnapshot()), 0, NULL);
		scan->rs_flags |= SO_TEMP_SNAPSHOT;
	}
	else if (scan == NULL)
		scan = table_beginscan(rel, SnapshotAny, 0, NULL);
	reader = ((SwcScan *) scan)->reader;
	if (scan->rs_snapshot == SnapshotAny)
	{
		InitNonVacuumableSnapshot(not_dead, GlobalVisTestFor(rel));
		reader->snapshot = &not_dead;
		reader->wants_outdated = true;
	}
	reader->position = (SwcRow) first_block * SWC_ROWS_PER_BLOCK;
	reader->end = Min(reader->end, reader->position + (SwcRow) block_count * SWC_ROWS_PER_BLOCK);

	start_keys(&maker, rel, info);
	while (swc_reader_next(reader))
	{
		for (int i = 0; i < reader->batch.count; i++)
		{
			bool is_alive = !reader->wants_outdated || !reader->batch.outdated[i];

			if (!reader->batch.visible[i])
				continue;
			rows += is_alive;
			/* The new index's columns may differ along a chain, so we must not use it yet. */
			if (reader->batch.loose != NIL && swc_chain_continues(list_nth(reader->batch.loose, i)))
				info->ii_BrokenHotChain = true;
			if (make_key(&maker, reader, i))
				callback(index, &maker.slot->tts_tid, maker.values, maker.nulls, is_alive, state);
		}
	}
	end_keys(&maker);
	table_endscan(scan);
	return rows;
}

/* The next of the index's TIDs, which come sorted, as a row number. */
static SwcRow
next_indexed_row(ValidateIndexState *state)
{
	ItemPointerData tid;
	Datum value;
	bool isnull;

	if (!tuplesort_getdatum(state->tuplesort, true, false, &value, &isnull, NULL))
		return SWC_ROW_LIMIT;
	itemptr_decode(&tid, DatumGetInt64(value));
	return swc_row_from_tid(&tid);
}

/* The second pass of a concurrent build adds the rows that the index lacks. */
static void
validate_scan(Relation rel, Relation index, IndexInfo *info, Snapshot snapshot,
			  ValidateIndexState *state)
{
	SwcReader *reader = swc_reader_create(rel, RelationGetDescr(rel), snapshot);
	SwcRow indexed = next_indexed_row(state);
	KeyMaker maker;

	start_keys(&maker, rel, info);
	while (swc_reader_next(reader))
	{
		for (int i = 0; i < reader->batch.count; i++)
		{
			SwcRow row = swc_batch_row(&reader->batch, i);

			if (!reader->batch.visible[i])
				continue;
			state->htups += 1;
			while (indexed < row)
				indexed = next_indexed_row(state);
			if (indexed == row || !make_key(&maker, reader, i))
				continue;
			index_insert(index, maker.values, maker.nulls, &maker.slot->tts_tid, rel,
						 info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
			state->tups_inserted += 1;
		}
	}
	end_keys(&maker);
	swc_reader_free(reader);
}

void
swc_set_index_callbacks(TableAmRoutine *routine)
{
	routine->index_fetch_begin = fetch_begin;
	routine->index_fetch_reset = fetch_reset;
	routine->index_fetch_end = fetch_end;
	routine->index_fetch_tuple = fetch_row;
	routine->index_delete_tuples = find_deletable;
	routine->index_build_range_scan = build_scan;
	routine->index_validate_scan = validate_scan;
}
