/*
 * The values that a transaction has taken or released in a global index, until they are written.
 *
 * Only the net change of each value is written, so order does not matter. Every flush takes the
 * whole log, since a nested statement may change a row that its caller has just written. If it does
 * so in a subtransaction that is then rolled back, the caller's part must be written again. Hence
 * the log is kept in segments, by subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "unique.h"

/* From here on COPY pays for its extra round trip. */
#define MANY_VALUES 2000

typedef struct Segment
{
	int level;		   /* of the subtransaction that it goes with; 0 once that has aborted */
	int written_level; /* of the one that has written it, or 0 */
	bool releases;
	CommandId announced; /* the last command that has asked for a flush */
	Tuplestorestate *entries;
} Segment;

/* An entry is a row of the hidden table, with +1 or -1 in the place of the hash. */
struct SwUniqueLog
{
	SwUnique *unique;
	EState *estate;
	TupleDesc entry_type;
	List *segments;
};

static List *logs = NIL;

SwUniqueLog *
sw_unique_log_of(Oid index_id)
{
	ListCell *cell;

	foreach(cell, logs)
	{
		if (((SwUniqueLog *) lfirst(cell))->unique->index_id == index_id)
			return lfirst(cell);
	}

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	SwUniqueLog *log = palloc0(sizeof(SwUniqueLog));

	log->unique = sw_unique_describe(index_id);
	log->estate = CreateExecutorState();
	log->entry_type = CreateTemplateTupleDesc(log->unique->width + 1);
	for (int i = 0; i <= log->unique->width; i++)
		TupleDescInitEntry(log->entry_type, (AttrNumber) (i + 1), NULL, log->unique->types[i], -1,
						   0);
	logs = lappend(logs, log);
	MemoryContextSwitchTo(caller);
	return log;
}

static bool
is_pending(const Segment *segment)
{
	return segment->level > 0 && segment->written_level == 0;
}

static TupleTableSlot *
make_entry_slot(const SwUniqueLog *log)
{
	return MakeSingleTupleTableSlot(log->entry_type, &TTSOpsMinimalTuple);
}

static void
absorb(const SwUniqueLog *log, Segment *segment, Segment *other)
{
	TupleTableSlot *entry = make_entry_slot(log);

	tuplestore_rescan(other->entries);
	while (tuplestore_gettupleslot(other->entries, true, false, entry))
		tuplestore_puttupleslot(segment->entries, entry);
	ExecDropSingleTupleTableSlot(entry);
	segment->releases |= other->releases;
	other->level = 0;
}

/* Frees what will not be needed again, and leaves one pending segment a level. */
static void
tidy(SwUniqueLog *log)
{
	Segment *previous = NULL;
	ListCell *cell;

	foreach(cell, log->segments)
	{
		Segment *segment = lfirst(cell);

		if (is_pending(segment) && previous != NULL && previous->level == segment->level)
			absorb(log, previous, segment);
		if (is_pending(segment))
			previous = segment;
		else if (segment->level == 0 || segment->written_level <= segment->level)
		{
			tuplestore_end(segment->entries);
			pfree(segment);
			log->segments = foreach_delete_current(log->segments, cell);
		}
	}
}

static Segment *
current_segment(SwUniqueLog *log)
{
	int level = GetCurrentTransactionNestLevel();
	Segment *segment = log->segments != NIL ? llast(log->segments) : NULL;

	if (likely(segment != NULL && segment->level == level && is_pending(segment)))
		return segment;
	tidy(log);

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ResourceOwner owner = CurrentResourceOwner;

	segment = palloc(sizeof(Segment));
	CurrentResourceOwner = TopTransactionResourceOwner;
	*segment = (Segment){.level = level,
						 .announced = InvalidCommandId,
						 .entries = tuplestore_begin_heap(false, false, work_mem)};
	CurrentResourceOwner = owner;
	log->segments = lappend(log->segments, segment);
	MemoryContextSwitchTo(caller);
	return segment;
}

void
sw_unique_log_value(SwUniqueLog *log, Datum *values, bool *nulls, bool takes)
{
	Segment *segment = current_segment(log);

	values[log->unique->width] = Int32GetDatum(takes ? 1 : -1);
	nulls[log->unique->width] = false;
	segment->releases |= !takes;
	tuplestore_putvalues(segment->entries, log->entry_type, values, nulls);
}

static bool
same_bytes(const SwUniqueLog *log, Datum values[2][INDEX_MAX_KEYS + 1],
		   bool nulls[2][INDEX_MAX_KEYS + 1])
{
	for (int i = 0; i < log->unique->width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(log->entry_type, i);

		if (nulls[0][i] != nulls[1][i] ||
			(!nulls[0][i] &&
			 !datum_image_eq(values[0][i], values[1][i], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

bool
sw_unique_log_row(SwUniqueLog *log, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	Datum values[2][INDEX_MAX_KEYS + 1];
	bool nulls[2][INDEX_MAX_KEYS + 1];

	ResetPerTupleExprContext(log->estate);

	bool releases =
		old_row != NULL && sw_unique_read(log->unique, log->estate, old_row, values[0], nulls[0]);
	bool takes =
		new_row != NULL && sw_unique_read(log->unique, log->estate, new_row, values[1], nulls[1]);

	if (releases == takes && (!takes || same_bytes(log, values, nulls)))
		return false;
	if (releases)
		sw_unique_log_value(log, values[0], nulls[0], false);
	if (takes)
		sw_unique_log_value(log, values[1], nulls[1], true);

	Segment *segment = current_segment(log);
	CommandId announced = segment->announced;

	segment->announced = GetCurrentCommandId(false);
	return announced != segment->announced;
}

static void
write_entry(SwUniqueWriter *writer, const SwUnique *unique, TupleTableSlot *entry, int64 change)
{
	Datum values[INDEX_MAX_KEYS + 1];
	bool nulls[INDEX_MAX_KEYS + 1];

	slot_getallattrs(entry);
	memcpy(values, entry->tts_values, unique->width * sizeof(Datum));
	memcpy(nulls, entry->tts_isnull, unique->width * sizeof(bool));

	/* Taking it twice is enough to fail. */
	for (int64 i = 0; i < Min(change < 0 ? -change : change, 2); i++)
		sw_unique_write(writer, values, nulls, change > 0);
}

static int32
change_of(const SwUnique *unique, TupleTableSlot *entry)
{
	slot_getallattrs(entry);
	return DatumGetInt32(entry->tts_values[unique->width]);
}

static bool
same_value(const SwUnique *unique, SortSupport orders, TupleTableSlot *left, TupleTableSlot *right)
{
	slot_getallattrs(left);
	slot_getallattrs(right);
	for (int i = 0; i < unique->width; i++)
	{
		if (ApplySortComparator(left->tts_values[i], left->tts_isnull[i], right->tts_values[i],
								right->tts_isnull[i], &orders[i]) != 0)
			return false;
	}
	return true;
}

static void
write_net_changes(const SwUniqueLog *log, Tuplesortstate *sorted, SwUniqueWriter *writer)
{
	const SwUnique *unique = log->unique;
	SortSupport orders = palloc0(unique->width * sizeof(SortSupportData));
	TupleTableSlot *entry = make_entry_slot(log);
	TupleTableSlot *value = make_entry_slot(log);
	int64 change = 0;

	for (int i = 0; i < unique->width; i++)
	{
		orders[i].ssup_cxt = CurrentMemoryContext;
		orders[i].ssup_collation = unique->collations[i];
		PrepareSortSupportFromOrderingOp(unique->less[i], &orders[i]);
	}
	tuplesort_performsort(sorted);
	while (tuplesort_gettupleslot(sorted, true, false, entry, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		if (change != 0 && !same_value(unique, orders, value, entry))
		{
			write_entry(writer, unique, value, change);
			change = 0;
		}
		change += change_of(unique, entry);
		ExecCopySlot(value, entry);
	}
	if (change != 0)
		write_entry(writer, unique, value, change);
	tuplesort_end(sorted);
}

static Tuplesortstate *
begin_sort(const SwUniqueLog *log)
{
	AttrNumber columns[INDEX_MAX_KEYS];
	bool nulls_first[INDEX_MAX_KEYS] = {0};

	for (int i = 0; i < log->unique->width; i++)
		columns[i] = (AttrNumber) (i + 1);
	return tuplesort_begin_heap(log->entry_type, log->unique->width, columns, log->unique->less,
								log->unique->collations, nulls_first, work_mem, NULL,
								TUPLESORT_NONE);
}

static void
write_segments(const SwUniqueLog *log, const List *segments, int64 count, bool releases)
{
	SwUniqueWriter *writer = sw_unique_begin_writing(log->unique, count >= MANY_VALUES);
	Tuplesortstate *sorted = releases && count > 1 ? begin_sort(log) : NULL;
	TupleTableSlot *entry = make_entry_slot(log);
	ListCell *cell;

	foreach(cell, segments)
	{
		Segment *segment = lfirst(cell);

		segment->written_level = GetCurrentTransactionNestLevel();
		tuplestore_rescan(segment->entries);
		while (tuplestore_gettupleslot(segment->entries, true, false, entry))
		{
			CHECK_FOR_INTERRUPTS();
			if (sorted != NULL)
				tuplesort_puttupleslot(sorted, entry);
			else
				write_entry(writer, log->unique, entry, change_of(log->unique, entry));
		}
	}
	if (sorted != NULL)
		write_net_changes(log, sorted, writer);
	sw_unique_end_writing(writer);
}

static void
flush(SwUniqueLog *log)
{
	List *pending = NIL;
	bool releases = false;
	int64 count = 0;
	ListCell *cell;

	foreach(cell, log->segments)
	{
		Segment *segment = lfirst(cell);

		if (!is_pending(segment))
			continue;
		pending = lappend(pending, segment);
		count += tuplestore_tuple_count(segment->entries);
		releases |= segment->releases;
	}
	if (pending != NIL)
		write_segments(log, pending, count, releases);
	tidy(log);
}

void
sw_unique_flush(Oid index_id)
{
	ListCell *cell;

	foreach(cell, logs)
	{
		SwUniqueLog *log = lfirst(cell);

		if (log->unique->index_id != index_id || log->segments == NIL)
			continue;

		MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright unique log",
													 ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(memory);

		flush(log);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(memory);
	}
}

static void
end_level(Segment *segment, int level, bool committed)
{
	if (segment->level >= level)
		segment->level = committed ? level - 1 : 0;
	if (segment->written_level >= level)
		segment->written_level = committed ? level - 1 : 0;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *arg)
{
	ListCell *log;
	ListCell *segment;

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach(log, logs)
	{
		foreach(segment, ((SwUniqueLog *) lfirst(log))->segments)
			end_level(lfirst(segment), GetCurrentTransactionNestLevel(),
					  event == SUBXACT_EVENT_COMMIT_SUB);
	}
}

static void
close_log(SwUniqueLog *log)
{
	tidy(log);
	if (log->segments != NIL)
		elog(ERROR, "changes to unique index %u have not been written", log->unique->index_id);
	FreeExecutorState(log->estate);
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	List *ending = logs;
	ListCell *cell;

	logs = NIL;
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		return;
	foreach(cell, ending)
		close_log(lfirst(cell));
}

void
sw_unique_log_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
