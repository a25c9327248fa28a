/*
 * Keeps the rows of pending AFTER triggers, in chunks: up to work_mem of them in memory for the
 * whole transaction, and the rest in one temporary file.
 *
 * Rows follow savepoints as core's events do. They go with the subtransaction that made them, and
 * those that fired in a subtransaction which is rolled back fire again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "spool.h"

#define CHUNK_BYTES (64 * 1024)

typedef struct Chunk
{
	char *data; /* NULL if it is in the file */
	off_t offset;
	int length;
} Chunk;

/* Followed by the two tuples. All three are aligned. */
typedef struct Record
{
	uint32 old_length;
	uint32 new_length : 31;
	uint32 fires : 1;
} Record;

typedef struct Spool
{
	MemoryContext memory;
	HTAB *by_id;
	dlist_head all;
	uint64 last_id;
	Size bytes_in_memory;
	File file;
	off_t file_end;
	int64 chunks_in_file;
} Spool;

static Spool *spool = NULL;

static void
create_spool(void)
{
	MemoryContext memory = AllocSetContextCreate(TopTransactionContext, "shardwright trigger rows",
												 ALLOCSET_DEFAULT_SIZES);
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(SwEventRows), .hcxt = memory};
	Spool *fresh = MemoryContextAlloc(memory, sizeof(Spool));

	*fresh = (Spool){.memory = memory, .file = -1};
	fresh->by_id =
		hash_create("shardwright trigger rows", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	dlist_init(&fresh->all);
	spool = fresh;
}

SwEventRows *
sw_spool_create(const Trigger *trigger, CmdType command, bool each_row,
				const Bitmapset *updated_columns)
{
	if (spool == NULL)
		create_spool();

	MemoryContext caller = MemoryContextSwitchTo(spool->memory);
	uint64 id = ++spool->last_id;
	SwEventRows *rows = hash_search(spool->by_id, &id, HASH_ENTER, NULL);

	*rows = (SwEventRows){.id = id,
						  .command = command,
						  .deferrable = trigger->tgdeferrable ? trigger->tgconstraint : InvalidOid,
						  .each_row = each_row,
						  .made_in = GetCurrentSubTransactionId()};
	dlist_push_tail(&spool->all, &rows->in_transaction);
	rows->updated_columns = bms_copy(updated_columns);
	initStringInfo(&rows->filling);
	MemoryContextSwitchTo(caller);
	return rows;
}

Bitmapset *
sw_spool_name(const SwEventRows *rows)
{
	Bitmapset *name = NULL;

	for (int bit = 0; (rows->id >> bit) != 0; bit++)
	{
		if ((rows->id >> bit) & 1)
			name = bms_add_member(name, bit);
	}
	return name;
}

SwEventRows *
sw_spool_find(const Bitmapset *name)
{
	uint64 id = 0;

	for (int bit = -1; (bit = bms_next_member(name, bit)) >= 0 && bit < 64;)
		id |= UINT64CONST(1) << bit;

	SwEventRows *rows = spool != NULL ? hash_search(spool->by_id, &id, HASH_FIND, NULL) : NULL;

	if (rows == NULL)
		elog(ERROR, "the rows of a trigger event are gone");
	if (rows->read_in == InvalidSubTransactionId)
		rows->read_in = GetCurrentSubTransactionId();
	return rows;
}

static void
open_file(void)
{
	ResourceOwner caller = CurrentResourceOwner;

	PrepareTempTablespaces();
	CurrentResourceOwner = TopTransactionResourceOwner;
	spool->file = OpenTemporaryFile(false);
	CurrentResourceOwner = caller;
}

static off_t
write_to_file(StringInfo data)
{
	off_t offset = spool->chunks_in_file > 0 ? spool->file_end : 0;

	if (spool->file < 0)
		open_file();
	if (FileWrite(spool->file, data->data, data->len, offset, WAIT_EVENT_BUFFILE_WRITE) !=
		data->len)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not write to file \"%s\": %m", FilePathName(spool->file))));
	spool->file_end = offset + data->len;
	spool->chunks_in_file++;
	return offset;
}

static void
end_chunk(SwEventRows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->memory);
	Chunk *chunk = palloc0(sizeof(Chunk));

	chunk->length = rows->filling.len;
	if (spool->bytes_in_memory + chunk->length > (Size) work_mem * 1024)
		chunk->offset = write_to_file(&rows->filling);
	else
	{
		chunk->data = memcpy(palloc(chunk->length), rows->filling.data, chunk->length);
		spool->bytes_in_memory += chunk->length;
	}
	rows->chunks = lappend(rows->chunks, chunk);
	resetStringInfo(&rows->filling);
	MemoryContextSwitchTo(caller);
}

static void
append_aligned(StringInfo out, const void *data, uint32 length)
{
	static const char padding[MAXIMUM_ALIGNOF] = {0};

	appendBinaryStringInfoNT(out, data, (int) length);
	appendBinaryStringInfoNT(out, padding, (int) (MAXALIGN(length) - length));
}

void
sw_spool_add(SwEventRows *rows, HeapTuple old_row, HeapTuple new_row, bool fires)
{
	Record record = {.old_length = old_row != NULL ? old_row->t_len : 0,
					 .new_length = new_row != NULL ? new_row->t_len : 0,
					 .fires = fires};

	append_aligned(&rows->filling, &record, sizeof(record));
	if (old_row != NULL)
		append_aligned(&rows->filling, old_row->t_data, old_row->t_len);
	if (new_row != NULL)
		append_aligned(&rows->filling, new_row->t_data, new_row->t_len);
	rows->count += fires;
	if (rows->filling.len >= CHUNK_BYTES)
		end_chunk(rows);
}

static void
free_if_set(char **memory)
{
	if (*memory != NULL)
		pfree(*memory);
	*memory = NULL;
}

static void
discard(SwEventRows *rows)
{
	ListCell *cell;

	foreach(cell, rows->chunks)
	{
		Chunk *chunk = lfirst(cell);

		if (chunk->data != NULL)
			spool->bytes_in_memory -= chunk->length;
		else
			spool->chunks_in_file--;
		free_if_set(&chunk->data);
	}
	list_free_deep(rows->chunks);
	bms_free(rows->updated_columns);
	free_if_set(&rows->filling.data);
	free_if_set(&rows->loaded);
	dlist_delete(&rows->in_transaction);
	(void) hash_search(spool->by_id, &rows->id, HASH_REMOVE, NULL);
}

void
sw_spool_close(SwEventRows *rows)
{
	if (rows->count == 0)
	{
		discard(rows);
		return;
	}
	if (rows->filling.len > 0)
		end_chunk(rows);
	free_if_set(&rows->filling.data);
}

static void
load_next_chunk(SwEventRows *rows)
{
	const Chunk *chunk = list_nth(rows->chunks, rows->next_chunk++);

	free_if_set(&rows->loaded);
	if (chunk->data == NULL)
	{
		rows->loaded = MemoryContextAlloc(spool->memory, chunk->length);
		if (FileRead(spool->file, rows->loaded, chunk->length, chunk->offset,
					 WAIT_EVENT_BUFFILE_READ) != chunk->length)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read file \"%s\": %m", FilePathName(spool->file))));
	}
	rows->reading = (StringInfoData){.data = chunk->data != NULL ? chunk->data : rows->loaded,
									 .len = chunk->length};
}

static void *
take_aligned(StringInfo in, uint32 length)
{
	char *start = in->data + in->cursor;

	in->cursor += (int) MAXALIGN(length);
	return start;
}

static void
take_tuple(StringInfo in, uint32 length, HeapTuple tuple, TupleTableSlot *slot)
{
	*tuple = (HeapTupleData){
		.t_len = length, .t_tableOid = slot->tts_tableOid, .t_data = take_aligned(in, length)};
	if (length > 0)
		ExecStoreHeapTuple(tuple, slot, false);
	else
		ExecClearTuple(slot);
}

bool
sw_spool_read(SwEventRows *rows, bool *fires)
{
	CHECK_FOR_INTERRUPTS();
	if (rows->reading.cursor == rows->reading.len)
	{
		if (rows->next_chunk == list_length(rows->chunks))
			return false;
		load_next_chunk(rows);
	}

	const Record *record = take_aligned(&rows->reading, sizeof(Record));

	take_tuple(&rows->reading, record->old_length, &rows->tuples[0], rows->old_row);
	take_tuple(&rows->reading, record->new_length, &rows->tuples[1], rows->new_row);
	*fires = record->fires;
	rows->position += record->fires;
	return true;
}

bool
sw_events_next(SwEventRows *rows, TupleTableSlot **old_row, TupleTableSlot **new_row)
{
	for (bool fires = false; !fires;)
	{
		if (rows->position == rows->end || !sw_spool_read(rows, &fires))
			return false;
	}
	*old_row = rows->command != CMD_INSERT ? rows->old_row : NULL;
	*new_row = rows->command != CMD_DELETE ? rows->new_row : NULL;
	return true;
}

void
sw_spool_rewind(SwEventRows *rows)
{
	free_if_set(&rows->loaded);
	rows->reading = (StringInfoData){0};
	rows->next_chunk = 0;
	rows->position = 0;
}

bool
sw_spool_has_fired(const SwEventRows *rows)
{
	return rows->fired == (rows->each_row ? rows->count : 1);
}

List *
sw_events_pending_constraints(void)
{
	List *constraints = NIL;
	dlist_iter each;

	if (spool == NULL)
		return NIL;
	dlist_foreach(each, &spool->all)
	{
		const SwEventRows *rows = dlist_container(SwEventRows, in_transaction, each.cur);

		if (OidIsValid(rows->deferrable) && !sw_spool_has_fired(rows))
			constraints = list_append_unique_oid(constraints, rows->deferrable);
	}
	return constraints;
}

void
sw_spool_release(SwEventRows *rows)
{
	if (OidIsValid(rows->deferrable) && IsSubTransaction() &&
		rows->made_in < GetCurrentSubTransactionId())
		free_if_set(&rows->loaded);
	else
		discard(rows);
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
						void *arg)
{
	dlist_mutable_iter each;

	if (spool == NULL || event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach_modify(each, &spool->all)
	{
		SwEventRows *rows = dlist_container(SwEventRows, in_transaction, each.cur);

		/* Whatever began after a subtransaction that is still open is part of it. */
		if (rows->made_in >= ended)
			discard(rows);
		else if (rows->read_in >= ended)
		{
			sw_spool_rewind(rows);
			rows->fired = 0;
			rows->read_in = InvalidSubTransactionId;
		}
	}
}

/* No trigger fires after any of these events. An abort closes the file by itself. */
static void
on_transaction_event(XactEvent event, void *arg)
{
	if (spool != NULL && spool->file >= 0 && event != XACT_EVENT_ABORT)
		FileClose(spool->file);
	spool = NULL;
}

void
sw_events_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
