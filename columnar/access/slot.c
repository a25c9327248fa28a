/*
 * A virtual slot that can put off decoding, which many fetches never need, and that looks up its
 * system columns in the directory.
 */
#include "access/slot.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "storage/cache.h"
#include "storage/entry.h"
#include "storage/writer.h"

typedef struct ColumnarSlot
{
	VirtualTupleTableSlot base;
	Oid relid;			   /* the executor may put a parent's in tts_tableOid */
	MemoryContext context; /* of the entry and of the values taken from it */
	SwcEntry *entry;
	int index;			/* of the row in the entry */
	SwcSlotFiller fill; /* if not NULL, where the values come from instead */
	void *source;
} ColumnarSlot;

static void
slot_noop(TupleTableSlot *slot)
{
}

static void
slot_release(TupleTableSlot *slot)
{
	if (((ColumnarSlot *) slot)->context != NULL)
		MemoryContextDelete(((ColumnarSlot *) slot)->context);
}

static void
slot_clear(TupleTableSlot *slot)
{
	ColumnarSlot *self = (ColumnarSlot *) slot;

	TTSOpsVirtual.clear(slot);
	if (self->entry != NULL)
		MemoryContextReset(self->context);
	self->entry = NULL;
	self->fill = NULL;
}

static void
decode_value(ColumnarSlot *self, Relation rel, AttrNumber attnum)
{
	TupleTableSlot *slot = &self->base.base;
	TupleDesc desc = slot->tts_tupleDescriptor;
	Form_pg_attribute attribute = TupleDescAttr(desc, attnum - 1);
	const SwcSegmentHeader *header = swc_entry_payload(self->entry);
	bool *isnull = &slot->tts_isnull[attnum - 1];
	SwcDecimalBuffer buffer;
	Datum value = 0;

	if (attribute->attisdropped)
		*isnull = true;
	else if (attnum > header->columns)
		value = getmissingattr(desc, attnum, isnull);
	else
		value = swc_vector_get(swc_cache_column(rel, self->entry, desc, attnum), self->index,
							   isnull, &buffer);
	slot->tts_values[attnum - 1] =
		*isnull ? 0 : datumCopy(value, attribute->attbyval, attribute->attlen);
}

static void
slot_decode(TupleTableSlot *slot, int natts)
{
	ColumnarSlot *self = (ColumnarSlot *) slot;
	MemoryContext caller;
	Relation rel;

	if (self->fill != NULL)
	{
		self->fill(self->source, slot, natts);
		slot->tts_nvalid = natts;
		return;
	}
	if (self->entry == NULL)
		elog(ERROR, "columnar slot has no row");
	rel = RelationIdGetRelation(self->relid);
	caller = MemoryContextSwitchTo(self->context);
	for (; slot->tts_nvalid < natts; slot->tts_nvalid++)
		decode_value(self, rel, slot->tts_nvalid + 1);
	MemoryContextSwitchTo(caller);
	RelationClose(rel);
}

/* As on heap, xmax is the last transaction to remove or lock the row, whatever became of it. */
static Datum
slot_system_column(TupleTableSlot *slot, int attnum, bool *isnull)
{
	SwcRow row = swc_row_from_tid(&slot->tts_tid);
	Oid relid = ((ColumnarSlot *) slot)->relid;
	SwcMark last = {0};
	SwcEntry header = {0};
	SwcDirectory directory;
	SwcEntry *entry;
	Relation rel;
	List *marks;
	ListCell *cell;

	if (row >= SWC_ROW_LIMIT || !OidIsValid(relid))
		return TTSOpsVirtual.getsysattr(slot, attnum, isnull);
	rel = RelationIdGetRelation(relid);
	swc_directory_lock(&directory, rel, BUFFER_LOCK_SHARE);
	entry = swc_entry_find(&directory, row);
	marks = attnum == MaxTransactionIdAttributeNumber ? swc_marks_of(&directory, row) : NIL;
	swc_directory_unlock(&directory);
	RelationClose(rel);

	if (entry != NULL)
	{
		header = *entry;
		pfree(entry);
	}
	foreach(cell, marks)
	{
		if (last.kind <= SWC_MARK_LOCKED)
			last = *(SwcMark *) lfirst(cell);
	}
	list_free_deep(marks);
	*isnull = false;
	if (attnum == MinTransactionIdAttributeNumber)
		return TransactionIdGetDatum(header.xmin);
	if (attnum == MaxTransactionIdAttributeNumber)
		return TransactionIdGetDatum(last.xid);
	return CommandIdGetDatum(header.cmin);
}

bool
swc_slot_is_own_insertion(TupleTableSlot *slot)
{
	const SwcEntry *entry = ((ColumnarSlot *) slot)->entry;
	bool isnull;

	if (entry != NULL)
		return TransactionIdIsCurrentTransactionId(entry->xmin);
	return TransactionIdIsCurrentTransactionId(
		DatumGetTransactionId(slot_system_column(slot, MinTransactionIdAttributeNumber, &isnull)));
}

static void
slot_materialize(TupleTableSlot *slot)
{
	slot_getallattrs(slot);
	TTSOpsVirtual.materialize(slot);
}

static void
slot_copy(TupleTableSlot *to, TupleTableSlot *from)
{
	slot_clear(to);
	TTSOpsVirtual.copyslot(to, from);
	if (from->tts_ops == &swc_slot_ops)
	{
		((ColumnarSlot *) to)->relid = ((ColumnarSlot *) from)->relid;
		to->tts_tid = from->tts_tid;
	}
}

static HeapTuple
slot_copy_heap_tuple(TupleTableSlot *slot)
{
	const SwcEntry *entry = ((ColumnarSlot *) slot)->entry;
	HeapTuple tuple;

	slot_getallattrs(slot);
	tuple = TTSOpsVirtual.copy_heap_tuple(slot);
	/* Triggers read the system columns of a fetched row from here. */
	if (entry != NULL)
	{
		tuple->t_data->t_infomask &= ~HEAP_XACT_MASK;
		tuple->t_data->t_ctid = slot->tts_tid;
		HeapTupleHeaderSetXmin(tuple->t_data, entry->xmin);
		HeapTupleHeaderSetXmax(tuple->t_data, InvalidTransactionId);
		HeapTupleHeaderSetCmin(tuple->t_data, entry->cmin);
	}
	tuple->t_self = slot->tts_tid;
	tuple->t_tableOid = slot->tts_tableOid;
	return tuple;
}

static MinimalTuple
slot_copy_minimal_tuple(TupleTableSlot *slot SINCE_18(, Size extra))
{
	slot_getallattrs(slot);
	return TTSOpsVirtual.copy_minimal_tuple(slot SINCE_18(, extra));
}

const TupleTableSlotOps swc_slot_ops = {
	.base_slot_size = sizeof(ColumnarSlot),
	.init = slot_noop,
	.release = slot_release,
	.clear = slot_clear,
	.getsomeattrs = slot_decode,
	.getsysattr = slot_system_column,
	.materialize = slot_materialize,
	.copyslot = slot_copy,
	.copy_heap_tuple = slot_copy_heap_tuple,
	.copy_minimal_tuple = slot_copy_minimal_tuple,
	SINCE_17(.is_current_xact_tuple = swc_slot_is_own_insertion)};

void
swc_slot_identify(TupleTableSlot *slot, Relation rel, SwcRow row)
{
	swc_row_to_tid(row, &slot->tts_tid);
	slot->tts_tableOid = RelationGetRelid(rel);
	if (slot->tts_ops == &swc_slot_ops)
		((ColumnarSlot *) slot)->relid = RelationGetRelid(rel);
}

void
swc_slot_store_lazily(TupleTableSlot *slot, SwcSlotFiller fill, void *source)
{
	((ColumnarSlot *) slot)->fill = fill;
	((ColumnarSlot *) slot)->source = source;
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
}

static void
store_row(TupleTableSlot *slot, const SwcEntry *entry, int index)
{
	ColumnarSlot *self = (ColumnarSlot *) slot;
	size_t size = sizeof(SwcEntry) + entry->size;

	if (slot->tts_ops != &swc_slot_ops)
		elog(ERROR, "cannot fetch a columnar row into a slot of another kind");
	ExecClearTuple(slot);
	/* Somebody else's row in memory: the caller only wants to know whom to wait for. */
	if (entry->kind == SWC_ENTRY_RESERVATION)
	{
		ExecStoreAllNullTuple(slot);
		return;
	}
	if (self->context == NULL)
		self->context =
			AllocSetContextCreate(slot->tts_mcxt, "columnar slot", ALLOCSET_SMALL_SIZES);
	self->entry = memcpy(MemoryContextAlloc(self->context, size), entry, size);
	self->index = index;
	ExecStoreVirtualTuple(slot);
	if (entry->kind == SWC_ENTRY_ROW)
		swc_entry_deform(self->entry, slot->tts_tupleDescriptor, slot->tts_values,
						 slot->tts_isnull);
	else
		slot->tts_nvalid = 0;
}

static SwcEntry *
find_visible_entry(Relation rel, SwcRow row, Snapshot snapshot)
{
	SwcDirectory directory;
	SwcEntry *entry;

	swc_directory_lock(&directory, rel, BUFFER_LOCK_SHARE);
	entry = swc_entry_find(&directory, row);
	if (swc_sees_row(&directory, entry, row, snapshot))
	{
		ItemPointerData tid;

		swc_row_to_tid(row, &tid);
		PredicateLockTID(rel, &tid, snapshot, entry->xmin);
	}
	else if (entry != NULL)
	{
		pfree(entry);
		entry = NULL;
	}
	swc_directory_unlock(&directory);
	return entry;
}

bool
swc_fetch(Relation rel, SwcRow row, Snapshot snapshot, TupleTableSlot *slot)
{
	SwcEntry *entry = find_visible_entry(rel, row, snapshot);
	int index = 0;

	if (entry == NULL)
		return false;
	if (entry->kind == SWC_ENTRY_SEGMENT)
		index = swc_cache_row_index(rel, entry, row);
	else if (entry->kind == SWC_ENTRY_RESERVATION && slot != NULL)
	{
		if (swc_writer_redeem(rel, entry))
		{
			pfree(entry);
			return swc_fetch(rel, row, snapshot, slot);
		}
		if (snapshot->snapshot_type == SNAPSHOT_MVCC || snapshot->snapshot_type == SNAPSHOT_SELF)
			swc_writer_report_unwritten(rel, entry);
		if (snapshot->snapshot_type == SNAPSHOT_ANY)
			index = -1;
	}
	if (index >= 0 && slot != NULL)
	{
		store_row(slot, entry, index);
		swc_slot_identify(slot, rel, row);
	}
	pfree(entry);
	return index >= 0;
}
