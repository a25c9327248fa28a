/*
 * Applies a log of a master's changes to all its replicas at once.
 *
 * Replicas have the master's unique indexes, so order matters when an update changes a column of
 * one: then the changes are replayed as they were made. Otherwise each row's net change is enough,
 * and they go in sets. Every command must change exactly as many rows as the master did.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "load.h"
#include "replica.h"

/* Up to this many rows are cheaper with a prepared command each, all in one flight. */
#define FEW_ROWS 16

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

typedef struct Applier
{
	SwReplicaShape shape;
	List *node_ids;
	bool in_order;
	bool may_chain;
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	MemoryContext memory; /* of the requests */
	MemoryContext set_memory;
	MemoryContext row_memory;
	List *unconfirmed;
} Applier;

static TupleTableSlot *
fetch_from(Relation relation, ItemPointerData place, TupleTableSlot *slot)
{
	CHECK_FOR_INTERRUPTS();
	if (!table_tuple_fetch_row_version(relation, &place, SnapshotAny, slot))
		elog(ERROR, "could not fetch a changed row of table \"%s\"",
			 RelationGetRelationName(relation));
	return slot;
}

static TupleTableSlot *
fetch(const Applier *applier, ItemPointerData place, TupleTableSlot *slot)
{
	return fetch_from(applier->shape.relation, place, slot);
}

static void
confirm(Applier *applier)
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
send_write(Applier *applier, int node_id, const SwCommand *command, uint64 rows)
{
	MemoryContext caller = MemoryContextSwitchTo(applier->memory);
	Unconfirmed *sent = palloc(sizeof(Unconfirmed));

	*sent = (Unconfirmed){sw_remote_start(node_id, NULL, SW_INTENT_WRITE, command), node_id, rows};
	applier->unconfirmed = lappend(applier->unconfirmed, sent);
	if (list_length(applier->unconfirmed) >= MAX_UNCONFIRMED_COMMANDS)
		confirm(applier);
	MemoryContextSwitchTo(caller);
}

static void
add_row_parameter(Applier *applier, SwCommand *command, ItemPointerData place, TupleTableSlot *slot)
{
	StringInfoData row;

	initStringInfo(&row);
	sw_replica_write_row(&applier->shape, fetch(applier, place, slot), &row);
	sw_replica_add_parameter(command, row.data, row.len, applier->shape.binary);
}

static SwCommand
row_command(Applier *applier, const SwChange *change)
{
	SwCommand command = {.flags = SW_COMMAND_PREPARE};

	if (ItemPointerIsValid(&change->old_row))
		add_row_parameter(applier, &command, change->old_row, applier->old_row);
	if (ItemPointerIsValid(&change->new_row))
		add_row_parameter(applier, &command, change->new_row, applier->new_row);
	return command;
}

/* Inserts a row, or changes one that has a key. */
static void
write_row(Applier *applier, const SwChange *change)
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

static void
load_rows(SwLoader *loader, Relation relation, const SwChange *changes, int64 count)
{
	TupleTableSlot *slot = table_slot_create(relation, NULL);

	for (int64 i = 0; i < count; i++)
	{
		ItemPointerData place = changes[i].new_row;

		for (int row = 0; row < changes[i].rows; row++, place.ip_posid++)
			sw_load_row(loader, fetch_from(relation, place, slot));
	}
	ExecDropSingleTupleTableSlot(slot);
}

static void
insert_rows(Applier *applier, const SwChange *changes, int64 count)
{
	int64 rows = 0;

	for (int64 i = 0; i < count; i++)
		rows += changes[i].rows;
	if (rows > FEW_ROWS)
	{
		SwLoader *loader = sw_load_begin_replicas(applier->shape.relation, applier->node_ids);

		load_rows(loader, applier->shape.relation, changes, count);
		sw_load_finish(loader);
		return;
	}
	for (int64 i = 0; i < count; i++)
	{
		SwChange change = changes[i];

		for (int row = 0; row < changes[i].rows; row++, change.new_row.ip_posid++)
			write_row(applier, &change);
	}
}

/* Puts the old or new rows of as many changes as fit into the arrays that are given. */
static int
collect_set(Applier *applier, const SwChange *changes, int64 count, SwRowArray *old_rows,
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
write_keyed_set(Applier *applier, const SwChange *changes, int64 count)
{
	CmdType kind = sw_changes_kind(changes);
	SwCommand command = {0};
	SwRowArray rows = {0};
	ListCell *cell;
	int taken = collect_set(applier, changes, count, kind == CMD_DELETE ? &rows : NULL,
							kind == CMD_UPDATE ? &rows : NULL);

	sw_replica_add_parameter(&command, rows.data.data, rows.data.len, applier->shape.binary);
	confirm(applier);
	foreach(cell, applier->node_ids)
	{
		command.sql =
			sw_replica_write_sql(&applier->shape, lfirst_int(cell), kind, SW_MATCH_KEYS, NULL);
		send_write(applier, lfirst_int(cell), &command, taken);
	}
	return taken;
}

static void
update_places_in_order(Applier *applier, const SwPlaces *places, const SwChange *changes)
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
write_places(Applier *applier, const SwPlaces *places, const SwRowArray *new_rows)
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
write_keyless_set(Applier *applier, const List *node_ids, const SwChange *changes, int64 count)
{
	bool updates = sw_changes_kind(changes) == CMD_UPDATE;
	SwRowArray old_rows;
	SwRowArray storage;
	SwRowArray *new_rows = updates && !applier->in_order ? &storage : NULL;
	int taken = collect_set(applier, changes, count, &old_rows, new_rows);
	ListCell *cell;

	confirm(applier);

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
write_keyless_row(Applier *applier, const SwChange *change)
{
	SwCommand command = row_command(applier, change);
	List *requests = NIL;
	List *missed = NIL;
	ListCell *cell;

	confirm(applier);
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
goes_row_by_row(const Applier *applier, CmdType kind, int64 count)
{
	if (count <= (applier->shape.search != NIL ? FEW_ROWS : 1))
		return true;

	/* A row cannot be located before the update that makes it. */
	return kind == CMD_UPDATE && applier->in_order && (applier->shape.keyed || applier->may_chain);
}

/* Takes one or more of the updates or deletions. */
static int
write_some(Applier *applier, const SwChange *changes, int64 count)
{
	bool one = goes_row_by_row(applier, sw_changes_kind(changes), count);

	if (!applier->shape.keyed)
		return one ? write_keyless_row(applier, changes)
				   : write_keyless_set(applier, applier->node_ids, changes, count);
	if (!one)
		return write_keyed_set(applier, changes, count);
	write_row(applier, changes);
	return 1;
}

/* The changes are all of one kind. */
static void
apply_run(Applier *applier, const SwChange *changes, int64 count)
{
	CmdType kind = sw_changes_kind(changes);

	if (kind == CMD_INSERT)
		insert_rows(applier, changes, count);
	else if (kind == CMD_DELETE || applier->shape.written != NIL)
	{
		MemoryContextSwitchTo(applier->set_memory);
		for (int64 done = 0; done < count; MemoryContextReset(applier->set_memory))
			done += write_some(applier, changes + done, count - done);
		MemoryContextSwitchTo(applier->memory);
	}
}

static bool
changes_conflict_column(Applier *applier, const SwChange *update)
{
	TupleTableSlot *before = fetch(applier, update->old_row, applier->old_row);
	TupleTableSlot *after = fetch(applier, update->new_row, applier->new_row);

	for (int attnum = -1; (attnum = bms_next_member(applier->shape.conflict, attnum)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(before->tts_tupleDescriptor, attnum - 1);
		bool was_null;
		bool is_null;
		Datum was = slot_getattr(before, attnum, &was_null);
		Datum is = slot_getattr(after, attnum, &is_null);

		if (was_null != is_null ||
			(!is_null && !datumIsEqual(was, is, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

static bool
needs_order(Applier *applier, const SwChangeLog *log)
{
	for (int64 i = 0; applier->shape.conflict != NULL && i < log->count; i++)
	{
		if (sw_changes_kind(&log->changes[i]) == CMD_UPDATE &&
			changes_conflict_column(applier, &log->changes[i]))
			return true;
	}
	return false;
}

static void
truncate_replicas(Applier *applier)
{
	ListCell *cell;

	foreach(cell, applier->node_ids)
	{
		char *name = sw_catalog_quoted_name(lfirst_int(cell), &applier->shape.table->remote);

		send_write(applier, lfirst_int(cell), &(SwCommand){.sql = psprintf("TRUNCATE %s", name)},
				   0);
	}
}

static void
apply_log(Applier *applier, SwChangeLog *log)
{
	if (!applier->shape.keyed)
		sw_replica_note_write(&applier->shape);
	if (log->truncated)
		truncate_replicas(applier);
	if (!log->only_insertions)
	{
		sw_changes_expand(log);
		applier->in_order = needs_order(applier, log);
		if (!applier->in_order)
			sw_changes_condense(log);
		applier->may_chain = log->may_chain;
	}
	for (int64 start = 0, end = 0; start < log->count; start = end)
	{
		while (end < log->count &&
			   sw_changes_kind(&log->changes[end]) == sw_changes_kind(&log->changes[start]))
			end++;
		apply_run(applier, &log->changes[start], end - start);
	}
	confirm(applier);
}

static List *
all_node_ids(void)
{
	List *node_ids = NIL;
	ListCell *cell;

	foreach(cell, sw_catalog_nodes())
		node_ids = lappend_int(node_ids, ((const SwNode *) lfirst(cell))->id);
	return node_ids;
}

/* The replicas then store a bulk load while the master does. */
void
sw_replica_load_early(SwChangeLog *log)
{
	if (sw_catalog_nodes() == NIL)
		return;

	Relation relation = table_open(log->relid, NoLock);
	MemoryContext caller = MemoryContextSwitchTo(log->memory);

	if (log->loader == NULL)
		log->loader = sw_load_begin_replicas(relation, all_node_ids());
	MemoryContextSwitchTo(caller);
	load_rows(log->loader, relation, log->changes, log->count);
	sw_changes_empty(log);
	table_close(relation, NoLock);
}

void
sw_replica_apply(Relation relation, SwChangeLog *log)
{
	Applier applier = {.memory = CurrentMemoryContext, .node_ids = all_node_ids()};

	if (applier.node_ids == NIL)
		return;
	if (log->loader != NULL)
		sw_load_finish(log->loader);
	sw_replica_describe(&applier.shape, relation);
	applier.set_memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright replicated set",
											   ALLOCSET_DEFAULT_SIZES);
	applier.row_memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright replicated row",
											   ALLOCSET_DEFAULT_SIZES);
	applier.old_row = table_slot_create(relation, NULL);
	applier.new_row = table_slot_create(relation, NULL);
	apply_log(&applier, log);
	ExecDropSingleTupleTableSlot(applier.old_row);
	ExecDropSingleTupleTableSlot(applier.new_row);
}
