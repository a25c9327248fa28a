/*
 * Visibility follows heap's rules. There are no hint bits: a segment has one inserter, and VACUUM
 * freezes everything that it can. XIDs are looked up under the directory's lock, so VACUUM cannot
 * have dropped their status in the meantime.
 */
#include "storage/entry.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "codec/chunk.h"
#include "storage/page.h"

SwcXidState
swc_xid_state(TransactionId xid)
{
	if (!TransactionIdIsNormal(xid))
		return TransactionIdIsValid(xid) ? SWC_COMMITTED : SWC_ABORTED;
	if (TransactionIdIsCurrentTransactionId(xid))
		return SWC_OWN;
	/* In this order, since a transaction is marked committed before it stops running. */
	if (TransactionIdIsInProgress(xid))
		return SWC_RUNNING;
	return TransactionIdDidCommit(xid) ? SWC_COMMITTED : SWC_ABORTED;
}

void
swc_entry_seal(SwcEntry *entry, SwcEntryKind kind, size_t size)
{
	entry->kind = kind;
	entry->size = size;
	entry->crc = swc_checksum(swc_entry_payload(entry), size);
}

static bool
is_valid_segment(const SwcEntry *entry)
{
	const SwcSegmentHeader *header = swc_entry_payload(entry);

	return entry->size >= sizeof(*header) && header->rows >= 1 &&
		   header->rows <= Min(entry->span, SWC_SEGMENT_ROWS) &&
		   header->columns <= MaxHeapAttributeNumber &&
		   entry->size - sizeof(*header) ==
			   (header->extents > 0 ? header->extents * sizeof(SwcExtent) : header->stream_size);
}

void
swc_entry_check(Relation rel, const SwcEntry *entry)
{
	bool valid = entry->kind == SWC_ENTRY_RESERVATION && entry->size == 0;

	if (entry->kind == SWC_ENTRY_ROW)
		valid = entry->span == 1 && entry->size >= SizeofHeapTupleHeader;
	else if (entry->kind == SWC_ENTRY_SEGMENT)
		valid = is_valid_segment(entry);
	if (!valid || entry->crc != swc_checksum(swc_entry_payload(entry), entry->size))
		swc_damaged(rel, "The entry for row " UINT64_FORMAT " is invalid.", entry->first);
}

SwcEntry *
swc_entry_copy(Relation rel, const SwcEntry *entry)
{
	size_t size = sizeof(SwcEntry) + entry->size;

	swc_entry_check(rel, entry);
	return memcpy(palloc(size), entry, size);
}

uint32
swc_entry_rows(const SwcEntry *entry)
{
	if (entry->kind == SWC_ENTRY_SEGMENT)
		return ((const SwcSegmentHeader *) swc_entry_payload(entry))->rows;
	return entry->kind == SWC_ENTRY_ROW;
}

void
swc_entry_deform(const SwcEntry *entry, TupleDesc desc, Datum *values, bool *nulls)
{
	HeapTupleData tuple = {.t_len = entry->size, .t_data = swc_entry_payload(entry)};

	heap_deform_tuple(&tuple, desc, values, nulls);
}

SwcEntry *
swc_entry_floor(SwcDirectory *directory, SwcRow row)
{
	const SwcMeta *meta = &directory->meta;
	SwcCursor cursor;
	SwcEntry *entry;

	if (!swc_cursor_open_at_floor(&cursor, directory, SWC_ENTRIES, row))
		return NULL;
	entry = swc_entry_copy(directory->rel, swc_cursor_next(&cursor, PG_UINT64_MAX));
	swc_cursor_close(&cursor);
	if (entry->first <= meta->merged_first || entry->first >= meta->merged_end)
		return entry;
	pfree(entry);
	return swc_entry_floor(directory, meta->merged_first);
}

SwcEntry *
swc_entry_find(SwcDirectory *directory, SwcRow row)
{
	SwcEntry *entry = row < directory->meta.next_row ? swc_entry_floor(directory, row) : NULL;

	if (entry == NULL || row < swc_entry_end(entry))
		return entry;
	pfree(entry);
	return NULL;
}

void
swc_entry_seek(SwcCursor *cursor, SwcDirectory *directory, SwcRow row)
{
	SwcEntry *entry = swc_entry_find(directory, row);

	swc_cursor_open(cursor, directory, SWC_ENTRIES, entry != NULL ? entry->first : row);
	if (entry != NULL)
		pfree(entry);
}

List *
swc_marks_of(SwcDirectory *directory, SwcRow row)
{
	List *marks = NIL;
	SwcCursor cursor;
	const SwcMark *mark;

	swc_cursor_open(&cursor, directory, SWC_MARKS, swc_mark_key(row));
	while ((mark = swc_cursor_next(&cursor, swc_mark_key(row + 1))) != NULL)
		marks = lappend(marks, memcpy(palloc(sizeof(SwcMark)), mark, sizeof(SwcMark)));
	swc_cursor_close(&cursor);
	return marks;
}

SwcXidState
swc_removal_of(Relation rel, SwcRow row, SwcMark *removal)
{
	SwcXidState state = SWC_ABORTED;
	SwcDirectory directory;
	SwcCursor cursor;
	const SwcMark *mark;

	*removal = (SwcMark){0};
	swc_directory_lock(&directory, rel, BUFFER_LOCK_SHARE);
	swc_cursor_open(&cursor, &directory, SWC_MARKS, swc_mark_key(row));
	while (state == SWC_ABORTED && (mark = swc_cursor_next(&cursor, swc_mark_key(row + 1))) != NULL)
	{
		if (mark->kind != SWC_MARK_LOCKED && (state = swc_xid_state(mark->xid)) != SWC_ABORTED)
			*removal = *mark;
	}
	swc_cursor_close(&cursor);
	swc_directory_unlock(&directory);
	return state;
}

static bool
mvcc_sees(Relation rel, TransactionId xid, CommandId cid, Snapshot snapshot)
{
	if (TransactionIdIsCurrentTransactionId(xid))
		return cid < snapshot->curcid;
	if (!XidInMVCCSnapshot(xid, snapshot))
		return TransactionIdDidCommit(xid);
	if (IsolationIsSerializable() && CheckForSerializableConflictOutNeeded(rel, snapshot) &&
		TransactionIdFollowsOrEquals(xid, TransactionXmin) && swc_xid_state(xid) != SWC_ABORTED)
		CheckForSerializableConflictOut(rel, SubTransGetTopmostTransaction(xid), snapshot);
	return false;
}

static void unsupported_snapshot(Relation rel) __attribute__((noreturn));

static void
unsupported_snapshot(Relation rel)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("columnar table \"%s\" cannot be read during logical decoding",
				   RelationGetRelationName(rel)));
}

bool
swc_sees_entry(Relation rel, const SwcEntry *entry, Snapshot snapshot)
{
	SwcXidState state;

	if (!TransactionIdIsNormal(entry->xmin))
		return TransactionIdIsValid(entry->xmin);
	if (snapshot->snapshot_type == SNAPSHOT_MVCC)
		return mvcc_sees(rel, entry->xmin, entry->cmin, snapshot);
	state = swc_xid_state(entry->xmin);
	switch (snapshot->snapshot_type)
	{
		case SNAPSHOT_SELF:
			return state == SWC_OWN || state == SWC_COMMITTED;
		case SNAPSHOT_DIRTY:
			if (state == SWC_RUNNING)
			{
				snapshot->xmin = entry->xmin;
				snapshot->speculativeToken = entry->token;
			}
			return state != SWC_ABORTED;
		/* Even for "any", since an aborted row may not suit the table's columns any more. */
		case SNAPSHOT_ANY:
		case SNAPSHOT_NON_VACUUMABLE:
			return state != SWC_ABORTED;
		default:
			unsupported_snapshot(rel);
	}
}

bool
swc_sees_removal(Relation rel, const SwcMark *mark, Snapshot snapshot)
{
	SwcXidState state;

	if (mark->kind == SWC_MARK_LOCKED)
		return false;
	if (!TransactionIdIsNormal(mark->xid))
		return TransactionIdIsValid(mark->xid);
	if (snapshot->snapshot_type == SNAPSHOT_MVCC)
		return mvcc_sees(rel, mark->xid, mark->cid, snapshot);
	state = swc_xid_state(mark->xid);
	switch (snapshot->snapshot_type)
	{
		case SNAPSHOT_DIRTY:
			if (state == SWC_RUNNING)
				snapshot->xmax = mark->xid;
			return state == SWC_OWN || state == SWC_COMMITTED;
		case SNAPSHOT_SELF:
			return state == SWC_OWN || state == SWC_COMMITTED;
		case SNAPSHOT_ANY:
			return false;
		case SNAPSHOT_NON_VACUUMABLE:
			return state == SWC_COMMITTED &&
				   GlobalVisTestIsRemovableXid(snapshot->vistest, mark->xid);
		default:
			unsupported_snapshot(rel);
	}
}

bool
swc_sees_row(SwcDirectory *directory, const SwcEntry *entry, SwcRow row, Snapshot snapshot)
{
	SwcCursor cursor;
	const SwcMark *mark;
	bool visible = true;

	if (snapshot->snapshot_type == SNAPSHOT_DIRTY)
	{
		snapshot->xmin = snapshot->xmax = InvalidTransactionId;
		snapshot->speculativeToken = 0;
	}
	if (entry == NULL || !swc_sees_entry(directory->rel, entry, snapshot))
		return false;
	swc_cursor_open(&cursor, directory, SWC_MARKS, swc_mark_key(row));
	while (visible && (mark = swc_cursor_next(&cursor, swc_mark_key(row + 1))) != NULL)
		visible = !swc_sees_removal(directory->rel, mark, snapshot);
	swc_cursor_close(&cursor);
	return visible;
}
