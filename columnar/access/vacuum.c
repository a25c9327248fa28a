/*
 * VACUUM freezes the directory, takes dead rows out of the indexes, merges entries and sweeps up
 * pages, in that order. It can be cut off anywhere. Every run freezes all that it may, since that
 * reads no column, and only frozen entries can be merged.
 */
#include "access/access.h"

#include "access/multixact.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "storage/compact.h"
#include "storage/entry.h"
#include "storage/sweep.h"

/* Row numbers are listed this many at a time, and then the memory is checked. */
#define LISTING_STEP ((SwcRow) 16 * SWC_SEGMENT_ROWS)

typedef struct Range
{
	SwcRow first;
	SwcRow end;
} Range;

typedef struct Vacuum
{
	Relation rel;
	BufferAccessStrategy strategy;
	TransactionId oldest_xmin;
	int index_count;
	Relation *indexes;
	IndexBulkDeleteResult **index_results;
	Range *dead;
	size_t dead_count;
	size_t dead_capacity;
	double removed;
} Vacuum;

static bool
freeze(SwcDirectory *directory, const Vacuum *vacuum, TransactionId *xid)
{
	if (!TransactionIdPrecedes(*xid, vacuum->oldest_xmin))
		return false;
	if (TransactionIdFollows(*xid, directory->conflict))
		directory->conflict = *xid;
	*xid = FrozenTransactionId;
	return true;
}

static SwcVerdict
freeze_entry(SwcDirectory *directory, void *item, void *argument)
{
	SwcEntry *entry = item;
	SwcXidState state;

	if (!TransactionIdIsNormal(entry->xmin))
		return SWC_KEEP;
	state = swc_xid_state(entry->xmin);
	if (state == SWC_ABORTED)
		entry->xmin = InvalidTransactionId;
	else if (state != SWC_COMMITTED || !freeze(directory, argument, &entry->xmin))
		return SWC_KEEP;
	return SWC_CHANGED;
}

static SwcVerdict
freeze_mark(SwcDirectory *directory, void *item, void *argument)
{
	SwcMark *mark = item;
	SwcXidState state;

	if (!TransactionIdIsNormal(mark->xid))
		return SWC_KEEP;
	state = swc_xid_state(mark->xid);
	if (state == SWC_ABORTED || (state == SWC_COMMITTED && mark->kind == SWC_MARK_LOCKED))
		return SWC_REMOVE;
	return state == SWC_COMMITTED && freeze(directory, argument, &mark->xid) ? SWC_CHANGED
																			 : SWC_KEEP;
}

static void
add_dead(Vacuum *vacuum, SwcRow first, SwcRow end)
{
	if (vacuum->dead_count > 0 && vacuum->dead[vacuum->dead_count - 1].end == first)
	{
		vacuum->dead[vacuum->dead_count - 1].end = end;
		return;
	}
	if (vacuum->dead_count == vacuum->dead_capacity)
		vacuum->dead = repalloc_huge(vacuum->dead, sizeof(Range) * (vacuum->dead_capacity *= 2));
	vacuum->dead[vacuum->dead_count++] = (Range){first, end};
}

static SwcVerdict
list_dead_entry(SwcDirectory *directory, void *item, void *argument)
{
	const SwcEntry *entry = item;

	if (!TransactionIdIsValid(entry->xmin))
		add_dead(argument, entry->first, swc_entry_end(entry));
	return SWC_KEEP;
}

static bool
awaits_unindexing(const SwcMark *mark)
{
	return mark->xid == FrozenTransactionId && !mark->unindexed;
}

static SwcVerdict
list_dead_mark(SwcDirectory *directory, void *item, void *argument)
{
	if (awaits_unindexing(item))
		add_dead(argument, swc_mark_row(item), swc_mark_row(item) + 1);
	return SWC_KEEP;
}

static int
compare_ranges(const void *a, const void *b)
{
	const Range *left = a;
	const Range *right = b;

	return left->end <= right->first ? -1 : left->first >= right->end;
}

static bool
is_listed(const Vacuum *vacuum, SwcRow row)
{
	Range key = {row, row + 1};

	return bsearch(&key, vacuum->dead, vacuum->dead_count, sizeof(Range), compare_ranges) != NULL;
}

static bool
is_tid_listed(ItemPointer tid, void *argument)
{
	return is_listed(argument, swc_row_from_tid(tid));
}

static SwcVerdict
remove_listed_entry(SwcDirectory *directory, void *item, void *argument)
{
	const SwcEntry *entry = item;

	if (TransactionIdIsValid(entry->xmin) || !is_listed(argument, entry->first))
		return SWC_KEEP;
	((Vacuum *) argument)->removed += swc_entry_rows(entry);
	return SWC_REMOVE;
}

static SwcVerdict
flag_listed_mark(SwcDirectory *directory, void *item, void *argument)
{
	if (!awaits_unindexing(item))
		return SWC_KEEP;
	((SwcMark *) item)->unindexed = true;
	((Vacuum *) argument)->removed += 1;
	return SWC_CHANGED;
}

static IndexVacuumInfo
index_info(const Vacuum *vacuum, int index, double rows)
{
	return (IndexVacuumInfo){.index = vacuum->indexes[index],
							 .estimated_count = true,
							 .message_level = DEBUG2,
							 .num_heap_tuples = rows,
							 .strategy = vacuum->strategy,
							 SINCE_16(.heaprel = vacuum->rel)};
}

static void
unindex_listed(Vacuum *vacuum, SwcRow first, SwcRow end)
{
	if (vacuum->dead_count == 0)
		return;
	qsort(vacuum->dead, vacuum->dead_count, sizeof(Range), compare_ranges);
	for (int i = 0; i < vacuum->index_count; i++)
	{
		IndexVacuumInfo info = index_info(vacuum, i, vacuum->rel->rd_rel->reltuples);

		vacuum->index_results[i] =
			index_bulk_delete(&info, vacuum->index_results[i], is_tid_listed, vacuum);
	}
	swc_tree_revise(vacuum->rel, SWC_ENTRIES, first, end, remove_listed_entry, vacuum);
	swc_tree_revise(vacuum->rel, SWC_MARKS, swc_mark_key(first), swc_mark_key(end),
					flag_listed_mark, vacuum);
	vacuum->dead_count = 0;
}

static void
unindex_dead_rows(Vacuum *vacuum)
{
	SwcRow limit = swc_directory_meta(vacuum->rel).next_row;
	SwcRow unindexed = 0;

	vacuum->dead_capacity = 1024;
	vacuum->dead = palloc(sizeof(Range) * vacuum->dead_capacity);
	for (SwcRow first = 0; first < limit; first += LISTING_STEP)
	{
		SwcRow end = first + LISTING_STEP;

		swc_tree_revise(vacuum->rel, SWC_ENTRIES, first, end, list_dead_entry, vacuum);
		swc_tree_revise(vacuum->rel, SWC_MARKS, swc_mark_key(first), swc_mark_key(end),
						list_dead_mark, vacuum);
		if (end >= limit || vacuum->dead_count * sizeof(Range) / 1024 >= maintenance_work_mem / 2)
		{
			unindex_listed(vacuum, unindexed, end);
			unindexed = end;
		}
	}
	pfree(vacuum->dead);
}

static void
clean_up_indexes(Vacuum *vacuum, double rows)
{
	for (int i = 0; i < vacuum->index_count; i++)
	{
		IndexVacuumInfo info = index_info(vacuum, i, rows);
		IndexBulkDeleteResult *result = index_vacuum_cleanup(&info, vacuum->index_results[i]);

		if (result != NULL && !result->estimated_count)
			vac_update_relstats(vacuum->indexes[i], result->num_pages, result->num_index_tuples, 0,
								0, false, InvalidTransactionId, InvalidMultiXactId, NULL, NULL,
								false);
	}
}

static void
vacuum_table(Relation rel, VacuumParams *params, BufferAccessStrategy strategy)
{
	TimestampTz start = GetCurrentTimestamp();
	Vacuum vacuum = {
		.rel = rel, .strategy = strategy, .oldest_xmin = GetOldestNonRemovableTransactionId(rel)};
	bool cleans_indexes = params->index_cleanup != VACOPTVALUE_DISABLED;
	SwcCensus census;

	vac_open_indexes(rel, RowExclusiveLock, &vacuum.index_count, &vacuum.indexes);
	vacuum.index_results = palloc0(sizeof(IndexBulkDeleteResult *) * vacuum.index_count);

	swc_compact_resume(rel);
	swc_tree_revise(rel, SWC_ENTRIES, 0, SWC_ROW_LIMIT, freeze_entry, &vacuum);
	swc_tree_revise(rel, SWC_MARKS, 0, swc_mark_key(SWC_ROW_LIMIT), freeze_mark, &vacuum);
	if (cleans_indexes)
		unindex_dead_rows(&vacuum);
	census = swc_compact(rel, cleans_indexes);
	if (cleans_indexes)
		clean_up_indexes(&vacuum, census.live);
	vac_close_indexes(vacuum.index_count, vacuum.indexes, NoLock);
	swc_sweep(rel, vacuum.oldest_xmin, params->truncate != VACOPTVALUE_DISABLED, strategy);

	vac_update_relstats(rel, RelationGetNumberOfBlocks(rel), census.live, 0, 0,
						vacuum.index_count > 0, vacuum.oldest_xmin, GetOldestMultiXactId(), NULL,
						NULL, false);
	pgstat_report_vacuum(RelationGetRelid(rel), false, census.live, census.recently_dead, start);
	ereport(
		params->options & VACOPT_VERBOSE ? INFO : DEBUG2,
		errmsg("vacuumed columnar table \"%s\"", RelationGetRelationName(rel)),
		errdetail(
			"Rows: %.0f removed, %.0f remain, %.0f are dead but not yet removable. Segments written: %d.",
			vacuum.removed, census.live, census.recently_dead, census.merges));
}

void
swc_set_vacuum_callbacks(TableAmRoutine *routine)
{
	routine->relation_vacuum = vacuum_table;
}
