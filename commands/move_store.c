/*
 * Writes the mover's rows into new storage on the coordinator.
 *
 * They are frozen, so a statement whose snapshot is older than its lock finds them too.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/memutils.h"

#include "move.h"

#define BATCH_ROWS 1000
#define BATCH_BYTES (128 * 1024)
#define INSERT_OPTIONS (TABLE_INSERT_SKIP_FSM | TABLE_INSERT_FROZEN)

struct SwStorer
{
	Relation storage;
	BulkInsertState bulk;
	MemoryContext memory;
	MemoryContext batch_memory;
	TupleTableSlot *slots[BATCH_ROWS]; /* made when first needed */
	int rows;
	Size bytes;
};

SwStorer *
sw_storer_begin(Relation storage)
{
	SwStorer *storer = palloc0(sizeof(SwStorer));

	storer->storage = storage;
	storer->bulk = GetBulkInsertState();
	storer->memory = CurrentMemoryContext;
	storer->batch_memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright stored rows",
												 ALLOCSET_DEFAULT_SIZES);
	return storer;
}

TupleTableSlot *
sw_storer_begin_row(SwStorer *storer)
{
	TupleTableSlot **slot = &storer->slots[storer->rows];

	if (*slot == NULL)
	{
		MemoryContextSwitchTo(storer->memory);
		*slot = table_slot_create(storer->storage, NULL);
	}
	MemoryContextSwitchTo(storer->batch_memory);
	return *slot;
}

static void
store_batch(SwStorer *storer)
{
	MemoryContextSwitchTo(storer->batch_memory);
	if (storer->rows > 0)
		table_multi_insert(storer->storage, storer->slots, storer->rows, GetCurrentCommandId(true),
						   INSERT_OPTIONS, storer->bulk);
	for (int i = 0; i < storer->rows; i++)
		ExecClearTuple(storer->slots[i]);
	MemoryContextReset(storer->batch_memory);
	storer->rows = 0;
	storer->bytes = 0;
}

void
sw_storer_end_row(SwStorer *storer, int bytes)
{
	storer->bytes += bytes;
	if (++storer->rows == BATCH_ROWS || storer->bytes >= BATCH_BYTES)
		store_batch(storer);
	MemoryContextSwitchTo(storer->memory);
}

void
sw_storer_finish(SwStorer *storer)
{
	store_batch(storer);
	MemoryContextSwitchTo(storer->memory);
	for (int i = 0; i < BATCH_ROWS && storer->slots[i] != NULL; i++)
		ExecDropSingleTupleTableSlot(storer->slots[i]);
	FreeBulkInsertState(storer->bulk);
	table_finish_bulk_insert(storer->storage, INSERT_OPTIONS);
	CommandCounterIncrement();
}
