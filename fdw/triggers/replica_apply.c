/*
 * Applies a log of a master's changes to all its replicas at once.
 *
 * Replicas have the master's unique indexes, so order matters when an update changes a column of
 * one: then the changes are replayed as they were made. Otherwise each row's net change is enough,
 * and they go in sets. Every command must change exactly as many rows as the master did.
 */
#include "postgres.h"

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
	MemoryContext row_memory;
	List *unconfirmed;
} Applier;

static TupleTableSlot *
fetch(const Applier *applier, ItemPointerData place, TupleTableSlot *slot)
{
	CHECK_FOR_INTERRUPTS();
	if (!table_tuple_fetch_row_version(applier->shape.relation, &place, SnapshotAny, slot))
		elog(ERROR, "could not fetch a changed row of table \"%s\"",
			 RelationGetRelationName(applier->shape.relation));
	return slot;
}

static void
report_divergence(const Applier *applier, int node_id, uint64 expected, uint64 found)
{
	const SwNode *node = sw_catalog_node(node_id);

	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("the replica of table \"%s\" on %s:%d differs from its master",
					RelationGetRelationName(applier->shape.relation), node->host, node->port),
			 errdetail("A change matched " UINT64_FORMAT " of its rows, not " UINT64_FORMAT ".",
					   found, expected),
			 errhint("Check whether the table was changed on the worker directly.")));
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
			report_divergence(applier, command->node_id, command->rows, rows);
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
add_parameter(SwCommand *command, const StringInfoData *value, bool binary)
{
	SwParams *params = &command->params;

	if (params->count == 0)
	{
		sw_params_init(params, 2);
		params->count = 0;
	}
	params->types[params->count] = InvalidOid;
	params->values[params->count] = value->data;
	params->lengths[params->count] = value->len;
	params->formats[params->count] = binary;
	params->count++;
}

static void
add_row_parameter(Applier *applier, SwCommand *command, ItemPointerData place, TupleTableSlot *slot)
{
	StringInfoData row;

	initStringInfo(&row);
	sw_replica_write_row(&applier->shape, fetch(applier, place, slot), &row);
	add_parameter(command, &row, applier->shape.binary);
}

static void
write_row(Applier *applier, const SwChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(applier->row_memory);
	CmdType kind = sw_changes_kind(change);
	SwCommand command = {.flags = SW_COMMAND_PREPARE};
	ListCell *cell;

	if (kind != CMD_INSERT)
		add_row_parameter(applier, &command, change->old_row, applier->old_row);
	if (kind != CMD_DELETE)
		add_row_parameter(applier, &command, change->new_row, applier->new_row);
	foreach(cell, applier->node_ids)
	{
		command.sql = sw_replica_write_sql(&applier->shape, lfirst_int(cell), kind, SW_MATCH_ROW,
										   applier->old_row);
		send_write(applier, lfirst_int(cell), &command, 1);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(applier->row_memory);
}

static void
insert_rows(Applier *applier, const SwChange *changes, int64 count)
{
	SwLoader *loader = NULL;
	int64 rows = 0;

	for (int64 i = 0; i < count; i++)
		rows += changes[i].rows;
	if (rows > FEW_ROWS)
		loader = sw_load_begin_replicas(applier->shape.relation, applier->node_ids);
	for (int64 i = 0; i < count; i++)
	{
		SwChange change = changes[i];

		for (int row = 0; row < changes[i].rows; row++, change.new_row.ip_posid++)
		{
			if (loader != NULL)
				sw_load_row(loader, fetch(applier, change.new_row, applier->new_row));
			else
				write_row(applier, &change);
		}
	}
	if (loader != NULL)
		sw_load_finish(loader);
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

/* This and write_keyless_set return how many of the changes they took. */
static int
write_keyed_set(Applier *applier, const SwChange *changes, int64 count)
{
	CmdType kind = sw_changes_kind(changes);
	SwCommand command = {0};
	SwRowArray rows = {0};
	ListCell *cell;
	int taken = collect_set(applier, changes, count, kind == CMD_DELETE ? &rows : NULL,
							kind == CMD_UPDATE ? &rows : NULL);

	add_parameter(&command, &rows.data, applier->shape.binary);
	confirm(applier);
	foreach(cell, applier->node_ids)
	{
		command.sql =
			sw_replica_write_sql(&applier->shape, lfirst_int(cell), kind, SW_MATCH_KEYS, NULL);
		send_write(applier, lfirst_int(cell), &command, taken);
	}
	return taken;
}

static SwRequest *
start_locating(const Applier *applier, int node_id, const SwRowArray *rows, bool wait)
{
	SwCommand command = {.sql = sw_replica_locate_sql(&applier->shape, node_id, wait),
						 .flags = SW_COMMAND_TEXT};

	add_parameter(&command, &rows->data, applier->shape.binary);
	return sw_remote_start(node_id, NULL, SW_INTENT_WRITE, &command);
}

static int
read_places(SwRequest *request, char **places, int count)
{
	const SwRow *row;
	int found = 0;

	while ((row = sw_request_next(request)) != NULL)
	{
		long position = strtol(row->values[0], NULL, 10);

		if (row->values[1] != NULL && position >= 0 && position < count)
		{
			places[position] = pstrdup(row->values[1]);
			found++;
		}
	}
	sw_request_finish(request);
	return found;
}

/* The ctid of each of the rows on one replica. */
static char **
finish_locating(const Applier *applier, int node_id, SwRequest *request, const SwRowArray *rows)
{
	char **places = palloc0(rows->count * sizeof(char *));
	int found = read_places(request, places, rows->count);

	if (found != rows->count)
		found = read_places(start_locating(applier, node_id, rows, true), places, rows->count);
	if (found != rows->count)
		report_divergence(applier, node_id, rows->count, found);
	return places;
}

static void
update_places_in_order(Applier *applier, int node_id, char **places, const SwChange *changes,
					   int count)
{
	char *sql = sw_replica_write_sql(&applier->shape, node_id, CMD_UPDATE, SW_MATCH_PLACE, NULL);
	MemoryContext caller = MemoryContextSwitchTo(applier->row_memory);

	for (int i = 0; i < count; i++)
	{
		SwCommand command = {.sql = sql, .flags = SW_COMMAND_PREPARE};

		add_parameter(&command,
					  &(StringInfoData){.data = places[i], .len = (int) strlen(places[i])}, false);
		add_row_parameter(applier, &command, changes[i].new_row, applier->new_row);
		send_write(applier, node_id, &command, 1);
		MemoryContextReset(applier->row_memory);
	}
	MemoryContextSwitchTo(caller);
}

/* Without new rows, deletes. */
static void
write_places(Applier *applier, int node_id, char **places, int count, const SwRowArray *new_rows)
{
	SwCommand command = {.sql = sw_replica_write_sql(&applier->shape, node_id,
													 new_rows != NULL ? CMD_UPDATE : CMD_DELETE,
													 SW_MATCH_PLACES, NULL)};
	StringInfoData array;

	initStringInfo(&array);
	for (int i = 0; i < count; i++)
		appendStringInfo(&array, "%c\"%s\"", i == 0 ? '{' : ',', places[i]);
	appendStringInfoChar(&array, '}');
	add_parameter(&command, &array, false);
	if (new_rows != NULL)
		add_parameter(&command, &new_rows->data, applier->shape.binary);
	send_write(applier, node_id, &command, count);
}

static int
write_keyless_set(Applier *applier, const SwChange *changes, int64 count)
{
	bool updates = sw_changes_kind(changes) == CMD_UPDATE;
	SwRowArray old_rows;
	SwRowArray storage;
	SwRowArray *new_rows = updates && !applier->in_order ? &storage : NULL;
	int taken = collect_set(applier, changes, count, &old_rows, new_rows);
	List *requests = NIL;
	ListCell *cell;

	foreach(cell, applier->node_ids)
		requests = lappend(requests, start_locating(applier, lfirst_int(cell), &old_rows, false));
	foreach(cell, applier->node_ids)
	{
		int node_id = lfirst_int(cell);
		char **places = finish_locating(applier, node_id,
										list_nth(requests, foreach_current_index(cell)), &old_rows);

		if (updates && applier->in_order)
			update_places_in_order(applier, node_id, places, changes, taken);
		else
			write_places(applier, node_id, places, taken, new_rows);
	}
	return taken;
}

static bool
goes_row_by_row(const Applier *applier, CmdType kind, int64 count)
{
	if (count <= (applier->shape.search != NIL ? FEW_ROWS : 1))
		return true;

	/* A row cannot be located before the update that makes it. */
	return kind == CMD_UPDATE && applier->in_order && (applier->shape.keyed || applier->may_chain);
}

/* The changes are all of one kind. */
static void
apply_run(Applier *applier, const SwChange *changes, int64 count)
{
	CmdType kind = sw_changes_kind(changes);

	if (kind == CMD_INSERT)
	{
		insert_rows(applier, changes, count);
		return;
	}
	if (kind == CMD_UPDATE && applier->shape.written == NIL)
		return;
	if (goes_row_by_row(applier, kind, count))
	{
		for (int64 i = 0; i < count; i++)
			write_row(applier, &changes[i]);
		return;
	}

	MemoryContext set_memory = AllocSetContextCreate(applier->memory, "shardwright replicated set",
													 ALLOCSET_DEFAULT_SIZES);

	MemoryContextSwitchTo(set_memory);
	for (int64 done = 0; done < count; MemoryContextReset(set_memory))
		done += applier->shape.keyed ? write_keyed_set(applier, changes + done, count - done)
									 : write_keyless_set(applier, changes + done, count - done);
	MemoryContextSwitchTo(applier->memory);
	MemoryContextDelete(set_memory);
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
	if (log->truncated)
		truncate_replicas(applier);
	if (!log->only_insertions)
	{
		sw_replica_study_indexes(&applier->shape);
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

void
sw_replica_apply(Relation relation, SwChangeLog *log)
{
	Applier applier = {.memory = CurrentMemoryContext};
	List *nodes = sw_catalog_nodes();
	ListCell *cell;

	if (nodes == NIL)
		return;
	foreach(cell, nodes)
		applier.node_ids = lappend_int(applier.node_ids, ((const SwNode *) lfirst(cell))->id);
	sw_replica_describe(&applier.shape, relation);
	applier.row_memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright replicated row",
											   ALLOCSET_DEFAULT_SIZES);
	applier.old_row = table_slot_create(relation, NULL);
	applier.new_row = table_slot_create(relation, NULL);
	apply_log(&applier, log);
	ExecDropSingleTupleTableSlot(applier.old_row);
	ExecDropSingleTupleTableSlot(applier.new_row);
}
