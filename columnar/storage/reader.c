/*
 * A batch's entries and marks are read under one hold of the directory's lock, so they agree even
 * if VACUUM rewrites those rows a moment later. The old pages then stay until our snapshot ends.
 * The position is a row number, which means the same before and after such a rewrite.
 */
#include "storage/reader.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "storage/entry.h"
#include "storage/writer.h"

#define LOOSE_BATCH_ROWS 1024

/*
 * The batches of a larger table take their memory from one block that is kept. Otherwise malloc()
 * would hand it back to the kernel each time, and page faults would cost more than the scan.
 */
#define SMALL_TABLE_PAGES 16
#define KEPT_BLOCK_SIZE ((size_t) 16 * 1024 * 1024)

/* What the directory says of a batch. */
typedef struct Listing
{
	List *entries;
	SwcRow first;
	SwcRow end;
	int mark_count;
	struct MarkedRow *marks;
} Listing;

typedef struct MarkedRow
{
	SwcRow row;
	bool is_gone;
	bool is_outdated;
} MarkedRow;

SwcReader *
swc_reader_create(Relation rel, TupleDesc desc, Snapshot snapshot)
{
	SwcReader *reader = palloc0(sizeof(SwcReader));
	BlockNumber pages = RelationGetNumberOfBlocks(rel);

	reader->rel = rel;
	reader->desc = desc;
	reader->snapshot = snapshot;
	reader->decimals = palloc(sizeof(SwcDecimalBuffer) * desc->natts);
	if (pages <= SMALL_TABLE_PAGES)
		reader->context =
			AllocSetContextCreate(CurrentMemoryContext, "columnar batch", ALLOCSET_DEFAULT_SIZES);
	else
		reader->context = GenerationContextCreate(CurrentMemoryContext, "columnar batch", 0,
												  KEPT_BLOCK_SIZE, KEPT_BLOCK_SIZE);
	if (!RelationUsesLocalBuffers(rel) && pages > NBuffers / 4 * 3)
		reader->strategy = GetAccessStrategy(BAS_BULKREAD);
	swc_reader_rewind(reader);
	return reader;
}

void
swc_reader_free(SwcReader *reader)
{
	FreeAccessStrategy(reader->strategy);
	MemoryContextDelete(reader->context);
	pfree(reader->decimals);
	pfree(reader);
}

static void
forget_batch(SwcReader *reader)
{
	reader->batch = (SwcBatch){0};
	MemoryContextReset(reader->context);
}

void
swc_reader_rewind(SwcReader *reader)
{
	forget_batch(reader);
	reader->position = 0;
	reader->end = swc_directory_meta(reader->rel).next_row;
}

/* Takes one entry of any kind, or a run of loose rows. Only visible ones are copied. */
static void
list_entries(SwcReader *reader, SwcDirectory *directory, SwcRow from, SwcRow until,
			 Listing *listing)
{
	SwcCursor cursor;
	const SwcEntry *entry;

	swc_entry_seek(&cursor, directory, from);
	for (int count = 0; count < LOOSE_BATCH_ROWS && (entry = swc_cursor_next(&cursor, until));
		 count++)
	{
		if (count > 0 && entry->kind != SWC_ENTRY_ROW)
			break;
		if (count == 0)
			listing->first = entry->first;
		listing->end = swc_entry_end(entry);
		if (swc_sees_entry(reader->rel, entry, reader->snapshot))
			listing->entries = lappend(listing->entries, swc_entry_copy(reader->rel, entry));
		if (entry->kind != SWC_ENTRY_ROW)
			break;
	}
	swc_cursor_close(&cursor);
}

static void
list_marks(SwcReader *reader, SwcDirectory *directory, Listing *listing)
{
	size_t capacity = 64;
	SwcCursor cursor;
	const SwcMark *mark;

	listing->marks = palloc(sizeof(MarkedRow) * capacity);
	swc_cursor_open(&cursor, directory, SWC_MARKS, swc_mark_key(listing->first));
	while ((mark = swc_cursor_next(&cursor, swc_mark_key(listing->end))) != NULL)
	{
		if (mark->kind == SWC_MARK_LOCKED)
			continue;
		if (listing->mark_count == capacity)
			listing->marks = repalloc(listing->marks, sizeof(MarkedRow) * (capacity *= 2));
		listing->marks[listing->mark_count++] =
			(MarkedRow){.row = swc_mark_row(mark),
						.is_gone = swc_sees_removal(reader->rel, mark, reader->snapshot),
						.is_outdated = reader->wants_outdated && !mark->unindexed &&
									   swc_xid_state(mark->xid) != SWC_ABORTED};
	}
	swc_cursor_close(&cursor);
}

/* The listing's end is 0 if nothing is stored in that range. */
static Listing
list_batch(SwcReader *reader, SwcRow from, SwcRow until)
{
	for (;;)
	{
		Listing listing = {0};
		SwcDirectory directory;
		SwcEntry *entry;

		CHECK_FOR_INTERRUPTS();
		swc_directory_lock(&directory, reader->rel, BUFFER_LOCK_SHARE);
		list_entries(reader, &directory, from, until, &listing);
		if (listing.entries != NIL)
			list_marks(reader, &directory, &listing);
		swc_directory_unlock(&directory);

		entry = listing.entries != NIL ? linitial(listing.entries) : NULL;
		if (entry == NULL || entry->kind != SWC_ENTRY_RESERVATION)
			return listing;
		if (swc_writer_redeem(reader->rel, entry))
			continue;
		/* Other snapshots see what is in progress, but cannot count on finding all of it. */
		if (reader->snapshot->snapshot_type == SNAPSHOT_MVCC ||
			reader->snapshot->snapshot_type == SNAPSHOT_SELF)
			swc_writer_report_unwritten(reader->rel, entry);
		listing.entries = NIL;
		return listing;
	}
}

static void
open_rows(SwcReader *reader, List *entries)
{
	SwcBatch *batch = &reader->batch;
	SwcEntry *entry = linitial(entries);
	ListCell *cell;

	if (entry->kind == SWC_ENTRY_SEGMENT)
	{
		batch->segment = swc_segment_open(reader->rel, entry, reader->strategy);
		batch->map = swc_segment_row_map(reader->rel, batch->segment, entry, reader->strategy);
		batch->count = batch->segment->header->rows;
		return;
	}
	batch->loose = entries;
	batch->count = list_length(entries);
	batch->map = palloc(sizeof(int64) * batch->count);
	foreach(cell, entries)
		batch->map[foreach_current_index(cell)] = ((SwcEntry *) lfirst(cell))->first - batch->first;
}

static void
open_batch(SwcReader *reader, const Listing *listing, SwcRow from)
{
	SwcBatch *batch = &reader->batch;

	*batch = (SwcBatch){.first = listing->first, .end = listing->end};
	if (listing->entries == NIL)
		return;
	open_rows(reader, listing->entries);
	batch->columns = palloc0(sizeof(SwcVector *) * reader->desc->natts);
	batch->visible = palloc0(batch->count);
	if (reader->wants_outdated)
		batch->outdated = palloc0(batch->count);
	batch->start = swc_batch_search(batch, from);
	memset(batch->visible + batch->start, 1,
		   Max(swc_batch_search(batch, reader->end) - batch->start, 0));
	for (int i = 0; i < listing->mark_count; i++)
	{
		const MarkedRow *mark = &listing->marks[i];
		int index = swc_batch_search(batch, mark->row);

		if (index == batch->count || swc_batch_row(batch, index) != mark->row)
			continue;
		batch->visible[index] &= !mark->is_gone;
		if (mark->is_outdated)
			batch->outdated[index] = 1;
	}
}

bool
swc_reader_next(SwcReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	pg_atomic_uint64 *shared = reader->shared_position;

	do
	{
		uint64 from = shared != NULL ? pg_atomic_read_u64(shared) : reader->position;
		Listing listing = {0};

		forget_batch(reader);
		if (from < reader->end)
			listing = list_batch(reader, from, reader->end);
		if (listing.end == 0)
			break;
		/* The batch is ours unless another process has taken rows from here meanwhile. */
		if (shared != NULL && !pg_atomic_compare_exchange_u64(shared, &from, listing.end))
			continue;
		reader->position = listing.end;
		open_batch(reader, &listing, from);
	} while (reader->batch.count == 0);
	MemoryContextSwitchTo(caller);
	return reader->batch.count > 0;
}

bool
swc_reader_previous(SwcReader *reader, SwcRow row)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);

	do
	{
		SwcDirectory directory;
		SwcEntry *entry;
		Listing listing;

		forget_batch(reader);
		swc_directory_lock(&directory, reader->rel, BUFFER_LOCK_SHARE);
		entry = row > 0 ? swc_entry_floor(&directory, row - 1) : NULL;
		swc_directory_unlock(&directory);
		if (entry == NULL)
			break;
		row = entry->first;
		listing = list_batch(reader, row, row + 1);
		open_batch(reader, &listing, 0);
	} while (reader->batch.count == 0);
	MemoryContextSwitchTo(caller);
	return reader->batch.count > 0;
}

/* Deforming gives all columns at once. They are refined one by one, when somebody asks. */
static void
deform_loose_rows(SwcReader *reader)
{
	SwcBatch *batch = &reader->batch;
	int natts = reader->desc->natts;
	Datum *values = palloc(sizeof(Datum) * natts);
	bool *nulls = palloc(sizeof(bool) * natts);

	for (int i = 0; i < natts; i++)
		batch->columns[i] = swc_vector_make(batch->count);
	for (int row = 0; row < batch->count; row++)
	{
		swc_entry_deform(list_nth(batch->loose, row), reader->desc, values, nulls);
		for (int i = 0; i < natts; i++)
		{
			SwcVector *column = batch->columns[i];

			column->values[row] = nulls[i] ? 0 : (int64) values[i];
			if (nulls[i] && column->nulls == NULL)
				column->nulls = palloc0(batch->count);
			if (nulls[i])
				column->nulls[row] = 1;
		}
	}
}

SwcVector *
swc_reader_column(SwcReader *reader, AttrNumber attnum)
{
	SwcBatch *batch = &reader->batch;

	if (unlikely(batch->columns[attnum - 1] == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->context);

		if (batch->segment == NULL)
			deform_loose_rows(reader);
		else
			batch->columns[attnum - 1] = swc_segment_column(reader->rel, batch->segment,
															reader->desc, attnum, reader->strategy);
		MemoryContextSwitchTo(caller);
	}
	return batch->columns[attnum - 1];
}

static pg_attribute_always_inline void
get_value(SwcReader *reader, int index, int column, Datum *values, bool *nulls)
{
	const SwcVector *vector = reader->batch.columns[column];

	if (unlikely(vector == NULL))
		vector = swc_reader_column(reader, column + 1);
	values[column] = swc_vector_get(vector, index, &nulls[column], &reader->decimals[column]);
}

void
swc_reader_values(SwcReader *reader, int index, const bool *wanted, Datum *values, bool *nulls)
{
	for (int i = 0; i < reader->desc->natts; i++)
	{
		if (wanted == NULL || wanted[i])
			get_value(reader, index, i, values, nulls);
		else
			nulls[i] = true;
	}
}

void
swc_reader_some_values(SwcReader *reader, int index, const int *columns, int count, int natts,
					   Datum *values, bool *nulls)
{
	for (int i = 0; i < count && columns[i] < natts; i++)
		get_value(reader, index, columns[i], values, nulls);
}
