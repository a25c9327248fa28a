/*
 * Waiting rows are written when their segment is full, when another command writes to the table,
 * when this process needs to read them, before parallel workers start, before the table's file is
 * replaced or dropped, and before commit. Writing them is not transactional: they carry the XID of
 * their inserter, whichever subtransaction writes them.
 */
#include "storage/writer.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "executor/executor.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "storage/builder.h"
#include "storage/entry.h"
#include "storage/page.h"

/* A command's rows up to this many are stored as they are. VACUUM makes segments of them. */
#define LOOSE_ROWS 64

#define MIN_RESERVATION 1024

/* The memory of all writers is added up after this many more bytes. */
#define ACCOUNTING_STEP ((size_t) 256 * 1024)

int swc_write_buffer_kb = 64 * 1024;

typedef struct Writer
{
	Oid relid;
	RelFileLocator locator;
	SubTransactionId subtransaction;
	TransactionId xmin;
	CommandId cmin;
	int64 streak; /* the command's rows since somebody last had to read them */
	SwcBuilder *builder;
	SwcRow first;
	uint32 reserved;
} Writer;

static HTAB *writers = NULL;
static size_t unaccounted = 0;
static bool is_committing = false;
static ExecutorStart_hook_type previous_executor_start;
static object_access_hook_type previous_object_access;

static Writer *
find_writer(Oid relid)
{
	return writers == NULL ? NULL : hash_search(writers, &relid, HASH_FIND, NULL);
}

static void
put_writers_entry(SwcDirectory *directory, const Writer *writer, SwcEntry *entry, uint32 span)
{
	entry->first = writer->first;
	entry->span = span;
	entry->xmin = writer->xmin;
	entry->cmin = writer->cmin;
	entry->token = 0;
	swc_tree_put(directory, SWC_ENTRIES, entry, sizeof(SwcEntry) + entry->size);
}

static void
discard_rows(Writer *writer)
{
	if (writer->builder != NULL)
		swc_builder_free(writer->builder);
	writer->builder = NULL;
}

static void
flush(Writer *writer, Relation rel)
{
	SwcEntryBuffer buffer;
	SwcDirectory directory;

	if (writer == NULL || writer->builder == NULL)
		return;
	if (!RelFileLocatorEquals(writer->locator, RelationLocator(rel)))
		elog(ERROR, "columnar table \"%s\" lost its file before its new rows were written",
			 RelationGetRelationName(rel));
	swc_builder_write(writer->builder, rel, &buffer);
	swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
	if (directory.meta.next_row == writer->first + writer->reserved)
		directory.meta.next_row = writer->first + writer->builder->rows;
	put_writers_entry(&directory, writer, &buffer.entry, writer->builder->rows);
	discard_rows(writer);
	swc_directory_unlock(&directory);
}

/* Whoever inserted the rows has locked the table until they are committed or discarded. */
static void
open_and_flush(Writer *writer)
{
	Relation rel;

	if (writer == NULL || writer->builder == NULL)
		return;
	rel = relation_open(writer->relid, NoLock);
	flush(writer, rel);
	relation_close(rel, NoLock);
}

static List *
waiting_writers(void)
{
	List *waiting = NIL;
	HASH_SEQ_STATUS status;
	Writer *writer;

	if (writers == NULL)
		return NIL;
	hash_seq_init(&status, writers);
	while ((writer = hash_seq_search(&status)) != NULL)
	{
		if (writer->builder != NULL)
			waiting = lappend(waiting, writer);
	}
	return waiting;
}

static void
flush_all(void)
{
	List *waiting = waiting_writers();
	ListCell *cell;

	foreach(cell, waiting)
		open_and_flush(lfirst(cell));
	list_free(waiting);
}

/* Writes the largest segments first, so that the others go on growing. */
static void
limit_memory(void)
{
	unaccounted = 0;
	for (;;)
	{
		List *waiting = waiting_writers();
		Writer *largest = NULL;
		size_t total = 0;
		ListCell *cell;

		foreach(cell, waiting)
		{
			Writer *writer = lfirst(cell);

			total += MemoryContextMemAllocated(writer->builder->context, false);
			if (largest == NULL || writer->builder->size > largest->builder->size)
				largest = writer;
		}
		list_free(waiting);
		if (total <= (size_t) swc_write_buffer_kb * 1024)
			return;
		open_and_flush(largest);
	}
}

static Writer *
writer_for(Relation rel, const SwcInsertion *insertion)
{
	Writer *writer = find_writer(RelationGetRelid(rel));

	if (writer != NULL && writer->xmin == insertion->xmin && writer->cmin == insertion->cmin &&
		writer->subtransaction == GetCurrentSubTransactionId() &&
		RelFileLocatorEquals(writer->locator, RelationLocator(rel)))
		return writer;
	flush(writer, rel);
	if (writers == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(Oid), .entrysize = sizeof(Writer), .hcxt = TopTransactionContext};

		writers =
			hash_create("columnar writers", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	writer = hash_search(writers, &RelationGetRelid(rel), HASH_ENTER, NULL);
	*writer = (Writer){.relid = RelationGetRelid(rel),
					   .locator = RelationLocator(rel),
					   .subtransaction = GetCurrentSubTransactionId(),
					   .xmin = insertion->xmin,
					   .cmin = insertion->cmin};
	return writer;
}

/*
 * Starts a reservation, or extends it if it is the last. They grow with the command, so that those
 * which cannot be handed back waste few numbers. Returns false if it could not be extended.
 */
static bool
reserve(Writer *writer, Relation rel, bool extend)
{
	uint32 span = Min(Max(4 * writer->streak, MIN_RESERVATION), SWC_SEGMENT_ROWS);
	SwcDirectory directory;
	SwcEntry entry = {0};
	bool possible;

	swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
	possible = !extend || directory.meta.next_row == writer->first + writer->reserved;
	if (possible)
	{
		if (extend)
			swc_directory_take_numbers(&directory, span - writer->reserved);
		else
			writer->first = swc_directory_take_numbers(&directory, span);
		swc_entry_seal(&entry, SWC_ENTRY_RESERVATION, 0);
		put_writers_entry(&directory, writer, &entry, span);
		writer->reserved = span;
	}
	swc_directory_unlock(&directory);
	return possible;
}

static SwcRow
insert_waiting(Writer *writer, Relation rel, Datum *values, bool *nulls)
{
	SwcBuilder *builder = writer->builder;
	SwcRow row;
	size_t size;

	if (builder != NULL && builder->rows == writer->reserved && !reserve(writer, rel, true))
		flush(writer, rel);
	if (writer->builder == NULL)
	{
		reserve(writer, rel, false);
		builder = swc_builder_create(RelationGetDescr(rel), TopTransactionContext);
		writer->builder = builder;
	}
	row = writer->first + builder->rows;
	size = builder->size;
	swc_builder_add(builder, builder->rows, values, nulls);
	unaccounted += builder->size - size;
	if (builder->rows == SWC_SEGMENT_ROWS || builder->size >= SWC_SEGMENT_BYTES)
		flush(writer, rel);
	if (unaccounted >= ACCOUNTING_STEP)
		limit_memory();
	return row;
}

/* To check one, other sessions need the values of rows that are not committed yet. */
static bool
has_exclusion_constraint(Relation rel)
{
	List *indexes = RelationGetIndexList(rel);
	bool found = false;
	ListCell *cell;

	foreach(cell, indexes)
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for index %u", lfirst_oid(cell));
		found |= ((Form_pg_index) GETSTRUCT(tuple))->indisexclusion;
		ReleaseSysCache(tuple);
	}
	list_free(indexes);
	return found;
}

SwcRow
swc_writer_insert(Relation rel, const SwcInsertion *insertion, Datum *values, bool *nulls)
{
	Writer *writer;

	if (insertion->token != 0 || is_committing)
		return swc_loose_insert(rel, insertion, values, nulls);
	writer = writer_for(rel, insertion);
	writer->streak++;
	if (writer->builder == NULL &&
		(writer->streak + insertion->coming <= LOOSE_ROWS || has_exclusion_constraint(rel)))
		return swc_loose_insert(rel, insertion, values, nulls);
	return insert_waiting(writer, rel, values, nulls);
}

void
swc_writer_flush(Relation rel)
{
	flush(find_writer(RelationGetRelid(rel)), rel);
}

bool
swc_writer_redeem(Relation rel, const SwcEntry *reservation)
{
	Writer *writer = find_writer(RelationGetRelid(rel));

	if (writer == NULL || writer->builder == NULL || writer->first != reservation->first)
		return false;
	flush(writer, rel);
	/* A trigger that reads after every row would otherwise make a segment of each. */
	writer->streak = 0;
	return true;
}

void
swc_writer_report_unwritten(Relation rel, const SwcEntry *reservation)
{
	swc_damaged(rel, "The rows from " UINT64_FORMAT " on have not been written.",
				reservation->first);
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		flush_all();
		/* Another extension's callback may still insert. */
		is_committing = true;
	}
	else if (event != XACT_EVENT_PARALLEL_PRE_COMMIT)
	{
		writers = NULL;
		is_committing = false;
	}
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction,
						SubTransactionId parent, void *argument)
{
	HASH_SEQ_STATUS status;
	Writer *writer;

	if (event != SUBXACT_EVENT_ABORT_SUB || writers == NULL)
		return;
	hash_seq_init(&status, writers);
	while ((writer = hash_seq_search(&status)) != NULL)
	{
		/* Those that started later are its children. */
		if (writer->subtransaction >= subtransaction)
			discard_rows(writer);
	}
}

static void
at_executor_start(QueryDesc *query, int flags)
{
	if (query->plannedstmt->parallelModeNeeded)
		flush_all();
	(previous_executor_start ? previous_executor_start : standard_ExecutorStart)(query, flags);
}

/*
 * A drop may be rolled back to a savepoint, and the rows with it be needed again. An internal table
 * is made to swap files with another, which REFRESH does without reading that one.
 */
static void
at_object_access(ObjectAccessType access, Oid class, Oid object, int part, void *argument)
{
	if (access == OAT_DROP && class == RelationRelationId && part == 0)
		open_and_flush(find_writer(object));
	else if (access == OAT_POST_CREATE && class == RelationRelationId && argument != NULL &&
			 ((ObjectAccessPostCreate *) argument)->is_internal)
		flush_all();
	if (previous_object_access != NULL)
		previous_object_access(access, class, object, part, argument);
}

void
swc_writer_install_hooks(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
	previous_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = at_executor_start;
	previous_object_access = object_access_hook;
	object_access_hook = at_object_access;
}
