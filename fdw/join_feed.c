/*
 * Reads the side of a join that goes to the workers into arrays.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "join_feed.h"

/* A message to a worker must stay under a gigabyte. */
#define MAX_FED_MEGABYTES 900

/* Workers may scan their side again for each portion, so a modest misestimate makes only one. */
#define HASH_TABLES_A_PORTION 8
#define MAX_PORTION_BYTES ((Size) 512 * 1024 * 1024)

/* Returns how many bytes the arrays hold. Stops early once that is more than the room. */
static Size
read_child(PlanState *child, SwArray *arrays, Size room)
{
	TupleDesc shape = ExecGetResultType(child);
	MemoryContext row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright feed", ALLOCSET_DEFAULT_SIZES);
	Size size = 0;

	for (int i = 0; i < shape->natts; i++)
		sw_array_init(&arrays[i], TupleDescAttr(shape, i)->atttypid);
	while (size <= room)
	{
		MemoryContext caller = MemoryContextSwitchTo(child->state->es_query_cxt);
		TupleTableSlot *row = ExecProcNode(child);

		MemoryContextSwitchTo(caller);
		if (TupIsNull(row))
			break;
		MemoryContextSwitchTo(row_memory);
		slot_getallattrs(row);
		size = 0;
		for (int i = 0; i < shape->natts; i++)
		{
			sw_array_add(&arrays[i], row->tts_values[i], row->tts_isnull[i]);
			size += arrays[i].data.len;
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_memory);
	}
	return size;
}

SwArray *
sw_join_feed_read(CustomScanState *scan, bool *more)
{
	Size room = (Size) MAX_FED_MEGABYTES * 1024 * 1024;
	int columns = 0;
	ListCell *cell;

	foreach(cell, scan->custom_ps)
		columns += ExecGetResultType(lfirst(cell))->natts;

	SwArray *arrays = palloc(columns * sizeof(SwArray));

	if (more != NULL)
	{
		room = Min(get_hash_memory_limit(), MAX_PORTION_BYTES / HASH_TABLES_A_PORTION) *
			   HASH_TABLES_A_PORTION;
		*more = read_child(linitial(scan->custom_ps), arrays, room) > room;
		return arrays;
	}
	columns = 0;
	foreach(cell, scan->custom_ps)
	{
		Size size = read_child(lfirst(cell), arrays + columns, room);

		if (size > room)
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("the side of a join that goes to the workers is larger than %d MB",
							MAX_FED_MEGABYTES),
					 errdetail("The planner expected it to be small."),
					 errhint("Run ANALYZE on the tables of the query.")));
		room -= size;
		columns += ExecGetResultType(lfirst(cell))->natts;
	}
	return arrays;
}

bool
sw_join_feed_is_distinct(const SwArray *arrays, const List *columns)
{
	for (int i = 0; i < list_length(columns); i++)
	{
		if (sw_array_may_repeat(&arrays[list_nth_int(columns, i)]))
			return false;
	}
	return columns != NIL;
}

int
sw_join_feed_column_of(const Expr *value)
{
	const Param *param = (const Param *) value;

	return IsA(value, Param) && param->paramid < 0 ? -param->paramid - 1 : -1;
}
