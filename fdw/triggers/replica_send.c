/*
 * Sends a master's changes to its replicas, a row or a set at a time.
 *
 * Every command must change exactly as many rows as the master did. Its answer is not awaited until
 * something depends on it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "replica.h"

/* Without a key, each set costs a scan of the replica. */
#define KEYED_SET_BYTES (1024 * 1024)
#define KEYLESS_SET_BYTES (8 * 1024 * 1024)

#define MAX_UNCONFIRMED_COMMANDS 512

typedef struct Unconfirmed
{
	SwRequest *request;
	int node_id;
	uint64 rows;
} Unconfirmed;

static TupleTableSlot *
fetch(const SwApplier *applier, ItemPointerData place, TupleTableSlot *slot)
{
	return sw_changes_fetch(applier->shape.relation, place, slot);
}

void
sw_replica_confirm(SwApplier *applier)
{
	ListCell *cell;

	foreach(cell, applier->unconfirmed)
	{
		const Unconfirmed *command = lfirst(cell);
		uint64 rows = sw_request_finish(command->request);

		if (rows != command->rows)
			sw_replica_report_divergence(&applier->shape, command->node_id, command->rows, rows);
	}
	list_free_deep(applier->unconfirmed);
	applier->unconfirmed = NIL;
}

static void
send_write(SwApplier *applier, int node_id, const SwCommand *command, uint64 rows)
{
	MemoryContext caller = MemoryContextSwitchTo(applier->memory);
	Unconfirmed *sent = palloc(sizeof(Unconfirmed));

	*sent = (Unconfirmed){sw_remote_start(node_id, NULL, SW_INTENT_WRITE, command), node_id, rows};
	applier->unconfirmed = lappend(applier->unconfirmed, sent);
	if (list_length(applier->unconfirmed) >= MAX_UNCONFIRMED_COMMANDS)
		sw_replica_confirm(applier);
	MemoryContextSwitchTo(caller);
}

static void
add_row_parameter(SwApplier *applier, SwCommand *command, ItemPointerData place,
				  TupleTableSlot *slot)
{
	StringInfoData row;

	initStringInfo(&row);
	sw_replica_write_row(&applier->shape, fetch(applier, place, slot), &row);
	sw_replica_add_parameter(command, row.data, row.len, applier->shape.binary);
}

static SwCommand
row_command(SwApplier *applier, const SwChange *change)
{
	SwCommand command = {.flags = SW_COMMAND_PREPARE};

	if (ItemPointerIsValid(&change->old_row))
		add_row_parameter(applier, &command, change->old_row, applier->old_row);
	if (ItemPointerIsValid(&change->new_row))
		add_row_parameter(applier, &command, change->new_row, applier->new_row);
	return command;
}

void
sw_replica_send_row(SwApplier *applier, const SwChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(applier->row_memory);
	SwCommand command = row_command(applier, change);
	ListCell *cell;

	foreach(cell, applier->node_ids)
	{
		command.sql = sw_replica_write_sql(&applier->shape, lfirst_int(cell),
										   sw_changes_kind(change), SW_MATCH_ROW, NULL);
		send_write(applier, lfirst_int(cell), &command, 1);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(applier->row_memory);
}

/* Puts the old or new rows of as many changes as fit into the arrays that are given. */
static int
collect_set(SwApplier *applier, const SwChange *changes, int64 count, SwRowArray *old_rows,
			SwRowArray *new_rows)
{
	const SwReplicaShape *shape = &applier->shape;
	int limit = shape->keyed ? KEYED_SET_BYTES : KEYLESS_SET_BYTES;
	SwRowArray *arrays[] = {old_rows, new_rows};
	int bytes = 0;
	int taken = 0;

	for (int side = 0; side < lengthof(arrays); side++)
	{
		if (arrays[side] != NULL)
			sw_replica_begin_array(shape, arrays[side]);
	}

	MemoryContext caller = MemoryContextSwitchTo(applier->row_memory);

	for (; taken < count && bytes < limit; taken++)
	{
		if (old_rows != NULL)
			sw_replica_add_row(shape, old_rows,
							   fetch(applier, changes[taken].old_row, applier->old_row));
		if (new_rows != NULL)
			sw_replica_add_row(shape, new_rows,
							   fetch(applier, changes[taken].new_row, applier->new_row));
		bytes = Max(old_rows != NULL ? old_rows->data.len : 0,
					new_rows != NULL ? new_rows->data.len : 0);
		MemoryContextReset(applier->row_memory);
	}
	MemoryContextSwitchTo(caller);
	for (int side = 0; side < lengthof(arrays); side++)
	{
		if (arrays[side] != NULL)
			sw_replica_end_array(shape, arrays[side]);
	}
	return taken;
}

/* This and the two functions for tables without a key return how many changes they took. */
static int
write_keyed_set(SwApplier *applier, const SwChange *changes, int64 count)
{
	CmdType kind = sw_changes_kind(changes);
	SwCommand command = {0};
	SwRowArray rows = {0};
	ListCell *cell;
	int taken = collect_set(applier, changes, count, kind == CMD_DELETE ? &rows : NULL,
							kind == CMD_UPDATE ? &rows : NULL);

	sw_replica_add_parameter(&command, rows.data.data, rows.data.len, applier->shape.binary);
	sw_replica_confirm(applier);
	foreach(cell, applier->node_ids)
	{
		command.sql =
			sw_replica_write_sql(&applier->shape, lfirst_int(cell), kind, SW_MATCH_KEYS, NULL);
		send_write(applier, lfirst_int(cell), &command, taken);
	}
	return taken;
}

static void
update_places_in_order(SwApplier *applier, const SwPlaces *places, const SwChange *changes)
{
	char *sql =
		sw_replica_write_sql(&applier->shape, places->node_id, CMD_UPDATE, SW_MATCH_PLACE, NULL);
	MemoryContext caller = MemoryContextSwitchTo(applier->row_memory);

	for (int i = 0; i < places->count; i++)
	{
		SwCommand command = {.sql = sql, .flags = SW_COMMAND_PREPARE};

		sw_replica_add_parameter(&command, places->ctids[i], 0, false);
		add_row_parameter(applier, &command, changes[i].new_row, applier->new_row);
		send_write(applier, places->node_id, &command, 1);
		MemoryContextReset(applier->row_memory);
	}
	MemoryContextSwitchTo(caller);
}

/* Without new rows, deletes. */
static void
write_places(SwApplier *applier, const SwPlaces *places, const SwRowArray *new_rows)
{
	SwCommand command = {.sql = sw_replica_write_sql(&applier->shape, places->node_id,
													 new_rows != NULL ? CMD_UPDATE : CMD_DELETE,
													 SW_MATCH_PLACES, NULL)};

	sw_replica_add_places(&command, places);
	if (new_rows != NULL)
		sw_replica_add_parameter(&command, new_rows->data.data, new_rows->data.len,
								 applier->shape.binary);
	send_write(applier, places->node_id, &command, places->count);
}

static int
write_keyless_set(SwApplier *applier, const List *node_ids, const SwChange *changes, int64 count)
{
	bool updates = sw_changes_kind(changes) == CMD_UPDATE;
	SwRowArray old_rows;
	SwRowArray storage;
	SwRowArray *new_rows = updates && !applier->in_order ? &storage : NULL;
	int taken = collect_set(applier, changes, count, &old_rows, new_rows);
	ListCell *cell;

	sw_replica_confirm(applier);

	List *located = sw_replica_locate(&applier->shape, node_ids, &old_rows);

	foreach(cell, located)
	{
		if (updates && applier->in_order)
			update_places_in_order(applier, lfirst(cell), changes);
		else
			write_places(applier, lfirst(cell), new_rows);
	}
	return taken;
}

/* One command finds and changes the row. If it finds none that is free, the longer way says why. */
static int
write_keyless_row(SwApplier *applier, const SwChange *change)
{
	SwCommand command = row_command(applier, change);
	List *requests = NIL;
	List *missed = NIL;
	ListCell *cell;

	sw_replica_confirm(applier);
	sw_replica_begin_search(&applier->shape);
	foreach(cell, applier->node_ids)
	{
		command.sql = sw_replica_write_sql(&applier->shape, lfirst_int(cell),
										   sw_changes_kind(change), SW_MATCH_ROW, applier->old_row);
		requests =
			lappend(requests, sw_remote_start(lfirst_int(cell), NULL, SW_INTENT_WRITE, &command));
	}
	foreach(cell, applier->node_ids)
	{
		if (sw_request_finish(list_nth(requests, foreach_current_index(cell))) == 0)
			missed = lappend_int(missed, lfirst_int(cell));
	}
	sw_replica_end_search(&applier->shape);
	return missed == NIL ? 1 : write_keyless_set(applier, missed, change, 1);
}

static bool
goes_row_by_row(const SwApplier *applier, CmdType kind, int64 count)
{
	if (count <= (applier->shape.search != NIL ? SW_REPLICA_FEW_ROWS : 1))
		return true;

	/* A row cannot be located before the update that makes it. */
	return kind == CMD_UPDATE && applier->in_order && (applier->shape.keyed || applier->may_chain);
}

int
sw_replica_send_some(SwApplier *applier, const SwChange *changes, int64 count)
{
	bool one = goes_row_by_row(applier, sw_changes_kind(changes), count);

	if (!applier->shape.keyed)
		return one ? write_keyless_row(applier, changes)
				   : write_keyless_set(applier, applier->node_ids, changes, count);
	if (!one)
		return write_keyed_set(applier, changes, count);
	sw_replica_send_row(applier, changes);
	return 1;
}

void
sw_replica_truncate(SwApplier *applier)
{
	ListCell *cell;

	foreach(cell, applier->node_ids)
	{
		char *name = sw_catalog_quoted_name(lfirst_int(cell), &applier->shape.table->remote);

		send_write(applier, lfirst_int(cell), &(SwCommand){.sql = psprintf("TRUNCATE %s", name)},
				   0);
	}
}
