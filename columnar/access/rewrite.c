/*
 * A table's file as a whole: creating, truncating and copying it, and VACUUM FULL and CLUSTER.
 */
#include "access/access.h"

#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "access/chain.h"
#include "storage/entry.h"
#include "storage/writer.h"

typedef struct Rewrite
{
	Relation from;
	Relation to;
	TransactionId oldest_xmin;
	MemoryContext row_context;
	double copied;
	double recently_dead;
} Rewrite;

/* Files are made, truncated and copied as heap's are. An empty one is an empty table. */
static void
set_new_file(Relation rel, const RelFileLocator *locator, char persistence,
			 TransactionId *frozen_xid, MultiXactId *min_multi)
{
	swc_writer_flush(rel);
	GetHeapamTableAmRoutine()->relation_set_new_filelocator(rel, locator, persistence, frozen_xid,
															min_multi);
}

static void
truncate_in_place(Relation rel)
{
	swc_writer_flush(rel);
	GetHeapamTableAmRoutine()->relation_nontransactional_truncate(rel);
}

static void
copy_file(Relation rel, const RelFileLocator *locator)
{
	swc_writer_flush(rel);
	GetHeapamTableAmRoutine()->relation_copy_data(rel, locator);
}

/* Finds who inserted and removed a row. Returns false if nobody can see it any more. */
static bool
look_up_history(Rewrite *rewrite, SwcRow row, SwcInsertion *insertion, SwcMark *removal)
{
	SwcDirectory directory;
	SwcEntry *entry;

	swc_directory_lock(&directory, rewrite->from, BUFFER_LOCK_SHARE);
	entry = swc_entry_find(&directory, row);
	swc_directory_unlock(&directory);
	if (entry == NULL)
		elog(ERROR, "row " UINT64_FORMAT " vanished during a rewrite", row);
	if (TransactionIdPrecedes(entry->xmin, rewrite->oldest_xmin))
		*insertion = (SwcInsertion){.xmin = FrozenTransactionId};
	else
		*insertion = (SwcInsertion){.xmin = entry->xmin, .cmin = entry->cmin};
	return swc_removal_of(rewrite->from, row, removal) == SWC_ABORTED ||
		   !TransactionIdPrecedes(removal->xid, rewrite->oldest_xmin);
}

/* Older snapshots go on seeing what they saw. None can be in the middle of following an update. */
static void
copy_row(Rewrite *rewrite, SwcRow row, Datum *values, bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(rewrite->row_context);
	SwcInsertion insertion;
	SwcMark removal;

	CHECK_FOR_INTERRUPTS();
	if (look_up_history(rewrite, row, &insertion, &removal))
	{
		insertion.coming = rewrite->copied == 0 ? SWC_MANY_ROWS : 0;
		removal.key = swc_mark_key(swc_writer_insert(rewrite->to, &insertion, values, nulls));
		rewrite->copied += 1;
		if (removal.kind != 0)
		{
			SwcDirectory directory;

			if (removal.kind == SWC_MARK_UPDATED)
				removal.kind = SWC_MARK_MOVED;
			removal.mode = LockTupleExclusive;
			swc_directory_lock(&directory, rewrite->to, BUFFER_LOCK_EXCLUSIVE);
			swc_tree_put(&directory, SWC_MARKS, &removal, sizeof(removal));
			swc_directory_unlock(&directory);
			rewrite->recently_dead += 1;
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(rewrite->row_context);
}

static void
copy_slot(Rewrite *rewrite, TupleTableSlot *slot)
{
	slot_getallattrs(slot);
	copy_row(rewrite, swc_row_from_tid(&slot->tts_tid), slot->tts_values, slot->tts_isnull);
}

static void
copy_sorted(Rewrite *rewrite, TableScanDesc scan, Relation index, TupleTableSlot *slot)
{
	TupleDesc desc = RelationGetDescr(rewrite->from);
	Tuplesortstate *sort =
		tuplesort_begin_cluster(desc, index, maintenance_work_mem, NULL, TUPLESORT_NONE);
	HeapTuple tuple;

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		tuple = ExecCopySlotHeapTuple(slot);
		tuplesort_putheaptuple(sort, tuple);
		heap_freetuple(tuple);
	}
	tuplesort_performsort(sort);
	while ((tuple = tuplesort_getheaptuple(sort, true)) != NULL)
	{
		heap_deform_tuple(tuple, desc, slot->tts_values, slot->tts_isnull);
		copy_row(rewrite, swc_row_from_tid(&tuple->t_self), slot->tts_values, slot->tts_isnull);
	}
	tuplesort_end(sort);
}

/* The index may have lost the versions that only this transaction's older snapshots see. */
static void
copy_spent_versions(Rewrite *rewrite, SwcReader *reader, TupleTableSlot *slot)
{
	while (swc_reader_next(reader))
	{
		for (int i = 0; i < list_length(reader->batch.loose); i++)
		{
			if (!swc_chain_is_spent(rewrite->from, swc_batch_row(&reader->batch, i)))
				continue;
			swc_scan_store(reader, i, NULL, slot);
			copy_slot(rewrite, slot);
		}
	}
}

static void
copy_by_index(Rewrite *rewrite, TableScanDesc all, Relation index, TupleTableSlot *slot)
{
	IndexScanDesc scan = index_beginscan(rewrite->from, index, SnapshotAny, NULL, 0, 0);

	index_rescan(scan, NULL, 0, NULL, 0);
	while (index_getnext_slot(scan, ForwardScanDirection, slot))
	{
		if (!swc_chain_is_spent(rewrite->from, swc_row_from_tid(&slot->tts_tid)))
			copy_slot(rewrite, slot);
	}
	index_endscan(scan);
	copy_spent_versions(rewrite, ((SwcScan *) all)->reader, slot);
}

/* Sorts whenever it can, since fetching rows in a random order decodes their chunks again. */
static void
copy_for_cluster(Relation from, Relation to, Relation index, bool use_sort,
				 TransactionId oldest_xmin, TransactionId *frozen_xid, MultiXactId *min_multi,
				 double *rows, double *removed, double *recently_dead)
{
	Rewrite rewrite = {.from = from, .to = to, .oldest_xmin = oldest_xmin};
	TupleTableSlot *slot = table_slot_create(from, NULL);
	TableScanDesc scan = table_beginscan(from, SnapshotAny, 0, NULL);

	rewrite.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "columnar rewrite", ALLOCSET_DEFAULT_SIZES);
	if (index == NULL)
	{
		while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
			copy_slot(&rewrite, slot);
	}
	else if (index->rd_rel->relam == BTREE_AM_OID)
		copy_sorted(&rewrite, scan, index, slot);
	else
		copy_by_index(&rewrite, scan, index, slot);
	swc_writer_flush(to);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	MemoryContextDelete(rewrite.row_context);
	*rows = rewrite.copied;
	*recently_dead = rewrite.recently_dead;
}

void
swc_set_rewrite_callbacks(TableAmRoutine *routine)
{
	routine->relation_set_new_filelocator = set_new_file;
	routine->relation_nontransactional_truncate = truncate_in_place;
	routine->relation_copy_data = copy_file;
	routine->relation_copy_for_cluster = copy_for_cluster;
}
