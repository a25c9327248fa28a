/*
 * Logs of changed rows, one a table, which follow the transaction's savepoints.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "changes.h"

/* Where the changes of a subtransaction start. */
typedef struct Savepoint
{
	SubTransactionId subtransaction;
	int64 count;
} Savepoint;

typedef struct Version
{
	ItemPointerData place;
	SwChange *origin; /* the change that stands for this row */
} Version;

static List *logs = NIL;

static SwChangeLog *
find_log(Oid relid)
{
	ListCell *cell;

	foreach(cell, logs)
	{
		if (((SwChangeLog *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	}
	return NULL;
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (likely(logs == NIL))
		return;
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		elog(ERROR, "changes to table \"%s\" were not passed on",
			 get_rel_name(((SwChangeLog *) linitial(logs))->relid));
	logs = NIL;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
						void *arg)
{
	ListCell *cell;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach(cell, logs)
	{
		SwChangeLog *log = lfirst(cell);

		/* Whatever began after a subtransaction that is still open is part of it. */
		while (log->savepoints != NIL &&
			   ((Savepoint *) llast(log->savepoints))->subtransaction >= ended)
		{
			log->count = ((Savepoint *) llast(log->savepoints))->count;
			log->savepoints = list_delete_last(log->savepoints);
		}
		if (log->savepoints == NIL)
		{
			logs = foreach_delete_current(logs, cell);
			MemoryContextDelete(log->memory);
		}
	}
}

void
sw_changes_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

static SwChangeLog *
begin_log(Oid relid)
{
	MemoryContext memory =
		AllocSetContextCreate(TopTransactionContext, "shardwright changes", ALLOCSET_SMALL_SIZES);
	SwChangeLog *log = MemoryContextAllocZero(memory, sizeof(SwChangeLog));

	log->relid = relid;
	log->memory = memory;
	log->only_insertions = true;
	log->first_command = GetCurrentCommandId(false);
	log->capacity = 8;
	log->changes = MemoryContextAlloc(memory, log->capacity * sizeof(SwChange));

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	logs = lappend(logs, log);
	MemoryContextSwitchTo(caller);
	return log;
}

/* Returns true if the next change is the first since another subtransaction's. */
static bool
note_subtransaction(SwChangeLog *log)
{
	SubTransactionId current = GetCurrentSubTransactionId();

	if (log->savepoints != NIL && ((Savepoint *) llast(log->savepoints))->subtransaction == current)
		return false;

	MemoryContext caller = MemoryContextSwitchTo(log->memory);
	Savepoint *savepoint = palloc(sizeof(Savepoint));

	*savepoint = (Savepoint){current, log->count};
	log->savepoints = lappend(log->savepoints, savepoint);
	MemoryContextSwitchTo(caller);
	return true;
}

/* This keeps the log of a bulk load small. */
static bool
extend_last_insertion(SwChangeLog *log, const ItemPointerData *row)
{
	SwChange *last = &log->changes[log->count - 1];

	if (ItemPointerIsValid(&last->old_row) ||
		ItemPointerGetBlockNumber(&last->new_row) != ItemPointerGetBlockNumber(row) ||
		last->new_row.ip_posid + last->rows != row->ip_posid)
		return false;
	last->rows++;
	return true;
}

static void
append_change(SwChangeLog *log, ItemPointerData old_row, ItemPointerData new_row)
{
	if (log->count == log->capacity)
	{
		log->changes = repalloc_huge(log->changes, 2 * log->capacity * sizeof(SwChange));
		log->capacity *= 2;
	}
	log->changes[log->count++] = (SwChange){old_row, new_row, 1};
}

bool
sw_changes_add(Oid relid, ItemPointerData old_row, ItemPointerData new_row)
{
	SwChangeLog *log = find_log(relid);
	bool begins = log == NULL;
	bool has_old = ItemPointerIsValid(&old_row);

	if (begins)
		log = begin_log(relid);

	bool stands_alone = note_subtransaction(log) || log->count == 0;

	if (!has_old && !ItemPointerIsValid(&new_row))
	{
		/* Core does not truncate a table that has trigger events pending. */
		if (!begins)
			elog(ERROR, "table \"%s\" was truncated with changes pending", get_rel_name(relid));
		log->truncated = true;
	}
	else if (has_old || stands_alone || !extend_last_insertion(log, &new_row))
		append_change(log, old_row, new_row);
	log->inserted_rows += !has_old;
	log->only_insertions &= !has_old;
	log->may_chain |= GetCurrentCommandId(false) != log->first_command;
	return begins;
}

bool
sw_changes_exist(Oid relid)
{
	return find_log(relid) != NULL;
}

SwChangeLog *
sw_changes_peek_insertions(Oid relid, int64 rows)
{
	SwChangeLog *log = find_log(relid);

	if (log == NULL || log->inserted_rows < rows || !log->only_insertions || log->truncated ||
		((Savepoint *) linitial(log->savepoints))->subtransaction != GetCurrentSubTransactionId())
		return NULL;
	return log;
}

void
sw_changes_empty(SwChangeLog *log)
{
	log->count = log->inserted_rows = 0;
	while (list_length(log->savepoints) > 1)
	{
		pfree(llast(log->savepoints));
		log->savepoints = list_delete_last(log->savepoints);
	}
}

SwChangeLog *
sw_changes_take(Oid relid)
{
	SwChangeLog *log = find_log(relid);

	if (log == NULL)
		return NULL;
	logs = list_delete_ptr(logs, log);
	MemoryContextSetParent(log->memory, CurrentMemoryContext);
	return log;
}

TupleTableSlot *
sw_changes_fetch(Relation relation, ItemPointerData place, TupleTableSlot *slot)
{
	CHECK_FOR_INTERRUPTS();
	if (!ItemPointerIsValid(&place))
		return NULL;
	if (!table_tuple_fetch_row_version(relation, &place, SnapshotAny, slot))
		elog(ERROR, "could not fetch a changed row of table \"%s\"",
			 RelationGetRelationName(relation));
	return slot;
}

CmdType
sw_changes_kind(const SwChange *change)
{
	if (!ItemPointerIsValid(&change->old_row))
		return ItemPointerIsValid(&change->new_row) ? CMD_INSERT : CMD_NOTHING;
	return ItemPointerIsValid(&change->new_row) ? CMD_UPDATE : CMD_DELETE;
}

static void
replace_changes(SwChangeLog *log, SwChange *changes, int64 count)
{
	pfree(log->changes);
	log->changes = changes;
	log->count = log->capacity = count;
}

void
sw_changes_expand(SwChangeLog *log)
{
	int64 count = 0;

	for (int64 i = 0; i < log->count; i++)
		count += log->changes[i].rows;
	if (count == log->count)
		return;

	SwChange *expanded = MemoryContextAllocHuge(log->memory, count * sizeof(SwChange));
	SwChange *next = expanded;

	for (int64 i = 0; i < log->count; i++)
	{
		for (int row = 0; row < log->changes[i].rows; row++, next++)
		{
			*next = log->changes[i];
			next->new_row.ip_posid += row;
			next->rows = 1;
		}
	}
	replace_changes(log, expanded, count);
}

/* Folds the later changes of a row into its first one. */
static void
join_chains(SwChangeLog *log)
{
	HASHCTL control = {
		.keysize = sizeof(ItemPointerData), .entrysize = sizeof(Version), .hcxt = log->memory};
	HTAB *versions = hash_create("shardwright row versions", 64, &control,
								 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	for (int64 i = 0; i < log->count; i++)
	{
		SwChange *change = &log->changes[i];
		Version *earlier = hash_search(versions, &change->old_row, HASH_FIND, NULL);

		CHECK_FOR_INTERRUPTS();
		if (earlier != NULL)
		{
			earlier->origin->new_row = change->new_row;
			ItemPointerSetInvalid(&change->old_row);
			ItemPointerSetInvalid(&change->new_row);
			change = earlier->origin;
		}
		if (ItemPointerIsValid(&change->new_row))
			((Version *) hash_search(versions, &change->new_row, HASH_ENTER, NULL))->origin =
				change;
	}
	hash_destroy(versions);
}

void
sw_changes_condense(SwChangeLog *log)
{
	static const CmdType order[] = {CMD_DELETE, CMD_UPDATE, CMD_INSERT};
	SwChange *sorted = MemoryContextAllocHuge(log->memory, log->count * sizeof(SwChange));
	int64 count = 0;

	if (log->may_chain)
		join_chains(log);
	for (int kind = 0; kind < lengthof(order); kind++)
	{
		for (int64 i = 0; i < log->count; i++)
		{
			if (sw_changes_kind(&log->changes[i]) == order[kind])
				sorted[count++] = log->changes[i];
		}
	}
	replace_changes(log, sorted, count);
	log->may_chain = false;
}
