/*
 * Neighbouring frozen entries are replaced by one segment with the same row numbers, so indexes,
 * marks and running transactions are not affected. One WAL record makes the switch: it stores the
 * new entry, and notes in the metapage that the others in its range no longer count.
 */
#include "storage/compact.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/builder.h"
#include "storage/entry.h"
#include "storage/reader.h"

/* A segment is rewritten when one row in this many is dead. */
#define DEAD_RATIO 20

/* Fewer loose rows than this are smaller as they are. */
#define MIN_MERGED_ROWS 16

/* One entry, or a run of them. */
typedef struct Stretch
{
	SwcRow first;
	SwcRow end;
	int entries;
	int segments;
	uint32 rows;
	uint32 dead;
	uint64 size;
	bool is_frozen;
} Stretch;

static SwcVerdict
remove_merged_entry(SwcDirectory *directory, void *item, void *argument)
{
	const SwcEntry *entry = item;

	return entry->first == directory->meta.merged_first && TransactionIdIsValid(entry->xmin)
			   ? SWC_KEEP
			   : SWC_REMOVE;
}

static SwcVerdict
remove_unindexed_mark(SwcDirectory *directory, void *item, void *argument)
{
	return ((SwcMark *) item)->unindexed ? SWC_REMOVE : SWC_KEEP;
}

void
swc_compact_resume(Relation rel)
{
	SwcMeta meta = swc_directory_meta(rel);
	SwcDirectory directory;

	if (meta.merged_end == 0)
		return;
	/* The first entry hides the others, so it goes last if it is to go. */
	swc_tree_revise(rel, SWC_ENTRIES, meta.merged_first + 1, meta.merged_end, remove_merged_entry,
					NULL);
	swc_tree_revise(rel, SWC_ENTRIES, meta.merged_first, meta.merged_first + 1, remove_merged_entry,
					NULL);
	swc_tree_revise(rel, SWC_MARKS, swc_mark_key(meta.merged_first), swc_mark_key(meta.merged_end),
					remove_unindexed_mark, NULL);
	swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
	directory.meta.merged_first = directory.meta.merged_end = 0;
	swc_directory_save(&directory);
	swc_directory_unlock(&directory);
}

/* SnapshotAny sees all rows but those with a frozen removal. */
static SwcBuilder *
gather_rows(Relation rel, const Stretch *stretch)
{
	TupleDesc desc = RelationGetDescr(rel);
	SwcReader *reader = swc_reader_create(rel, desc, SnapshotAny);
	SwcBuilder *builder = swc_builder_create(desc, CurrentMemoryContext);
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);

	reader->position = stretch->first;
	reader->end = stretch->end;
	while (swc_reader_next(reader))
	{
		vacuum_delay_point(false);
		for (int i = 0; i < reader->batch.count; i++)
		{
			if (!reader->batch.visible[i])
				continue;
			swc_reader_values(reader, i, NULL, values, nulls);
			swc_builder_add(builder, swc_batch_row(&reader->batch, i) - stretch->first, values,
							nulls);
		}
	}
	swc_reader_free(reader);
	if (builder->rows != stretch->rows - stretch->dead)
		elog(ERROR, "found %d rows to merge in \"%s\", but counted %u", builder->rows,
			 RelationGetRelationName(rel), stretch->rows - stretch->dead);
	return builder;
}

static void
merge_stretch(Relation rel, const Stretch *stretch)
{
	SwcBuilder *builder = gather_rows(rel, stretch);
	SwcEntryBuffer buffer;
	SwcDirectory directory;

	buffer.entry = (SwcEntry){.first = stretch->first, .span = stretch->end - stretch->first};
	if (builder->rows == 0)
		swc_entry_seal(&buffer.entry, SWC_ENTRY_RESERVATION, 0);
	else
	{
		buffer.entry.xmin = FrozenTransactionId;
		swc_builder_write(builder, rel, &buffer);
	}
	swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
	directory.meta.merged_first = stretch->first;
	directory.meta.merged_end = stretch->end;
	swc_tree_put(&directory, SWC_ENTRIES, &buffer.entry, sizeof(SwcEntry) + buffer.entry.size);
	swc_directory_unlock(&directory);
	swc_compact_resume(rel);
}

static bool
has_many_dead(const Stretch *stretch)
{
	return stretch->dead > 0 && stretch->dead >= stretch->rows / DEAD_RATIO;
}

static bool
is_worth_merging(const Stretch *stretch)
{
	return has_many_dead(stretch) ||
		   (stretch->entries > 1 && (stretch->segments > 0 || stretch->rows >= MIN_MERGED_ROWS));
}

static bool
is_finished(const Stretch *entry)
{
	return !has_many_dead(entry) &&
		   (entry->rows >= SWC_SEGMENT_ROWS / 4 * 3 || entry->size >= SWC_SEGMENT_BYTES / 4 * 3);
}

static bool
fits(const Stretch *stretch, const Stretch *next)
{
	return stretch->rows - stretch->dead + next->rows - next->dead <= SWC_SEGMENT_ROWS &&
		   stretch->size + next->size <= SWC_SEGMENT_BYTES &&
		   next->end - stretch->first <= PG_INT32_MAX;
}

static void
join(Stretch *stretch, const Stretch *next)
{
	if (stretch->entries == 0)
		stretch->first = next->first;
	stretch->end = next->end;
	stretch->entries += next->entries;
	stretch->segments += next->segments;
	stretch->rows += next->rows;
	stretch->dead += next->dead;
	stretch->size += next->size;
}

static void
count_rows(SwcDirectory *directory, Stretch *entry, SwcCensus *census)
{
	SwcCursor cursor;
	const SwcMark *mark;

	census->live += entry->rows;
	swc_cursor_open(&cursor, directory, SWC_MARKS, swc_mark_key(entry->first));
	while ((mark = swc_cursor_next(&cursor, swc_mark_key(entry->end))) != NULL)
	{
		if (mark->kind == SWC_MARK_LOCKED || swc_xid_state(mark->xid) != SWC_COMMITTED)
			continue;
		census->live -= 1;
		if (mark->unindexed)
			entry->dead++;
		else
			census->recently_dead += 1;
	}
	swc_cursor_close(&cursor);
}

/* Describes the first entry from that row on. Returns false if there is none. */
static bool
survey_entry(Relation rel, SwcRow row, SwcRow end, Stretch *stretch, SwcCensus *census)
{
	SwcDirectory directory;
	SwcCursor cursor;
	const SwcEntry *entry;

	*stretch = (Stretch){0};
	swc_directory_lock(&directory, rel, BUFFER_LOCK_SHARE);
	swc_cursor_open(&cursor, &directory, SWC_ENTRIES, row);
	if ((entry = swc_cursor_next(&cursor, end)) != NULL)
	{
		swc_entry_check(rel, entry);
		*stretch = (Stretch){.first = entry->first,
							 .end = swc_entry_end(entry),
							 .entries = 1,
							 .segments = entry->kind == SWC_ENTRY_SEGMENT,
							 .rows = swc_entry_rows(entry),
							 .is_frozen = entry->xmin == FrozenTransactionId && entry->size > 0};
		stretch->size = stretch->segments > 0
							? ((SwcSegmentHeader *) swc_entry_payload(entry))->raw_size
							: entry->size + sizeof(int64) * RelationGetDescr(rel)->natts;
		if (swc_xid_state(entry->xmin) == SWC_COMMITTED)
			count_rows(&directory, stretch, census);
	}
	swc_cursor_close(&cursor);
	swc_directory_unlock(&directory);
	return stretch->entries > 0;
}

static void
close_stretch(Relation rel, Stretch *stretch, SwcCensus *census)
{
	if (is_worth_merging(stretch))
	{
		MemoryContext scratch =
			AllocSetContextCreate(CurrentMemoryContext, "columnar merge", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		merge_stretch(rel, stretch);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
		census->merges++;
	}
	*stretch = (Stretch){0};
}

SwcCensus
swc_compact(Relation rel, bool merge)
{
	SwcRow end = swc_directory_meta(rel).next_row;
	SwcCensus census = {0};
	Stretch stretch = {0};
	Stretch next = {0};

	/* A reservation's end can still move, so the search goes on from its start. */
	for (SwcRow row = 0; survey_entry(rel, row, end, &next, &census); row = next.first + 1)
	{
		bool joins = merge && next.is_frozen && !is_finished(&next);

		vacuum_delay_point(false);
		if (!joins || !fits(&stretch, &next))
			close_stretch(rel, &stretch, &census);
		if (joins)
			join(&stretch, &next);
	}
	close_stretch(rel, &stretch, &census);
	return census;
}
