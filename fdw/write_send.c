/*
 * Locks, updates and deletes rows by their ctids, in one statement for each shard.
 *
 * The statement's snapshot stays open on the worker, or else the row is locked, so a ctid cannot
 * come to mean another row. A row moves to another shard by being deleted and then inserted.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "port/pg_bitutils.h"
#include "utils/rel.h"

#include "arrays.h"
#include "lock.h"
#include "scan.h"
#include "ship.h"
#include "turn.h"
#include "write_state.h"

/* The changed columns, and the generated ones that only the coordinator can compute. */
static List *
updated_columns(const SwWrite *write)
{
	List *written = sw_ship_written_columns(write->relation);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, written)
	{
		if (bms_is_member(lfirst_int(cell), write->changed) ||
			TupleDescAttr(RelationGetDescr(write->relation), lfirst_int(cell) - 1)->attgenerated)
			columns = lappend_int(columns, lfirst_int(cell));
	}

	/* Setting a generated column to DEFAULT assigns nothing, but is an update all the same. */
	return columns != NIL ? columns : written;
}

/*
 * The sub-select hides the number of rows, for which the worker would rather read the whole shard.
 * After waiting for another writer, it rechecks the row's new version. Not every release repeats a
 * test that it used to find the row, so the ctid is also tested by a function.
 */
static void
append_join(StringInfo sql, const SwWrite *write, List *columns)
{
	ListCell *cell;

	appendStringInfoString(sql,
						   "(SELECT pg_catalog.unnest((SELECT $1)) id, "
						   "pg_catalog.generate_series(0, (SELECT pg_catalog.cardinality($1) - "
						   "1)) n");
	foreach(cell, columns)
	{
		appendStringInfoString(sql, ", ");
		sw_array_append_unnest(sql, sw_write_column_type(write, lfirst_int(cell)),
							   foreach_current_index(cell) + 1);
		appendStringInfo(sql, " c%d", lfirst_int(cell));
	}
	appendStringInfoString(sql, ") u WHERE t.ctid = u.id AND pg_catalog.tideq(t.ctid, u.id)");
}

/* Without columns it deletes. */
static char *
change_sql(const SwWrite *write, const SwParcel *parcel, List *columns)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, columns != NIL ? "UPDATE %s t SET" : "DELETE FROM %s t",
					 sw_write_remote_name(write, parcel));
	foreach(cell, columns)
		appendStringInfo(&sql, "%s %s = u.c%d", foreach_current_index(cell) > 0 ? "," : "",
						 sw_write_column_name(write, lfirst_int(cell)), lfirst_int(cell));
	appendStringInfoString(&sql, columns != NIL ? " FROM " : " USING ");
	append_join(&sql, write, columns);
	appendStringInfoString(&sql, " RETURNING u.n");
	if (columns != NIL && sw_versions_wants_new(write))
		appendStringInfoString(&sql, ", t.ctid");
	return sql.data;
}

static char *
lock_sql(const SwWrite *write, const SwParcel *parcel, LockTupleMode mode)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT u.n FROM %s t, ", sw_write_remote_name(write, parcel));
	append_join(&sql, write, NIL);
	appendStringInfo(&sql, " FOR %s OF t", sw_lock_strength_sql(mode));
	return sql.data;
}

static void
start_parcel(SwWrite *write, SwParcel *parcel, SwIntent intent, const char *sql, List *columns)
{
	SwCommand command = {
		.sql = sql,
		.flags = list_length(parcel->rows) <= SW_MAX_PREPARED_ROWS ? SW_COMMAND_PREPARE : 0};
	SwArray tids;
	ListCell *cell;

	sw_params_init(&command.params, 1 + list_length(columns));
	sw_array_init(&tids, TIDOID);
	foreach(cell, parcel->rows)
		sw_array_add(&tids, PointerGetDatum(&((SwPendingRow *) lfirst(cell))->tid), false);
	sw_array_bind(&tids, &command.params, 0);
	if (columns != NIL)
		sw_write_bind_columns(write, parcel->rows, columns, &command.params, 1);
	sw_write_start(write, parcel, intent, &command);
}

static void
take_turn(SwWrite *write, List *rows)
{
	SwShardSet shards = write->source_ended ? 0 : SW_EVERY_SHARD;
	ListCell *cell;

	foreach(cell, rows)
		shards |=
			sw_shard_bit(write->table->shards[((const SwPendingRow *) lfirst(cell))->shard].index);
	if (rows != NIL && pg_popcount64(shards) > 1 && write->plan.core->operation != CMD_INSERT)
		sw_turn_take(write->node.ss.ps.state, write->table->family, shards);
}

static void
lock_rows(SwWrite *write, List *rows, CmdType command)
{
	List *parcels = sw_write_parcel_up(write, rows, SW_BY_OLD_SHARD);
	LockTupleMode mode = sw_write_lock_mode(write, command);
	ListCell *cell;

	foreach(cell, parcels)
		start_parcel(write, lfirst(cell), SW_INTENT_LOCK, lock_sql(write, lfirst(cell), mode), NIL);
	foreach(cell, parcels)
	{
		SwParcel *parcel = lfirst(cell);

		for (const SwRow *answer; (answer = sw_request_next(parcel->request)) != NULL;)
			sw_write_row_at(parcel, answer, 0)->locked = true;
		(void) sw_write_await(parcel);
	}
}

void
sw_send_locks(SwWrite *write, List *rows)
{
	List *updates = NIL;
	List *deletes = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		SwPendingRow *row = lfirst(cell);

		row->locked = row->action->command == CMD_INSERT;
		if (row->action->command == CMD_UPDATE)
			updates = lappend(updates, row);
		else if (row->action->command == CMD_DELETE)
			deletes = lappend(deletes, row);
	}
	take_turn(write, list_concat_copy(updates, deletes));
	if (updates != NIL)
		lock_rows(write, updates, CMD_UPDATE);
	if (deletes != NIL)
		lock_rows(write, deletes, CMD_DELETE);
}

static List *
start_changes(SwWrite *write, List *rows, List *columns)
{
	List *parcels = rows != NIL ? sw_write_parcel_up(write, rows, SW_BY_OLD_SHARD) : NIL;
	ListCell *cell;

	foreach(cell, parcels)
		start_parcel(write, lfirst(cell), SW_INTENT_WRITE, change_sql(write, lfirst(cell), columns),
					 columns);
	return parcels;
}

static void
await_changes(SwWrite *write, SwParcel *parcel)
{
	SwCodec tid;

	sw_codec_init(&tid, TIDOID);
	for (const SwRow *answer; (answer = sw_request_next(parcel->request)) != NULL;)
	{
		sw_write_row_at(parcel, answer, 0)->written = true;
		if (answer->count > 1)
			sw_versions_set(write, parcel->shard,
							*(ItemPointer) DatumGetPointer(
								sw_codec_decode(&tid, answer->values[1], answer->lengths[1])),
							SW_VERSION_MADE);
	}
	(void) sw_write_await(parcel);
}

/* Returns the rows that have left their shards for others. */
static List *
send_changes(SwWrite *write, List *leaving, List *staying)
{
	List *moved = NIL;
	ListCell *cell;

	take_turn(write, list_concat_copy(leaving, staying));

	List *parcels = start_changes(write, leaving, NIL);

	if (staying != NIL)
		parcels = list_concat(parcels, start_changes(write, staying, updated_columns(write)));
	foreach(cell, parcels)
		await_changes(write, lfirst(cell));
	foreach(cell, leaving)
	{
		SwPendingRow *row = lfirst(cell);

		if (row->written && row->command == CMD_UPDATE)
			moved = lappend(moved, row);
	}
	return moved;
}

/* In this order, no row meets one that an earlier row of the batch has taken out of its way. */
void
sw_send_rows(SwWrite *write, List *rows)
{
	List *leaving = NIL;
	List *staying = NIL;
	List *inserted = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		SwPendingRow *row = lfirst(cell);

		row->written = false;
		if (row->command == CMD_INSERT)
			inserted = lappend(inserted, row);
		else if (row->command == CMD_UPDATE && row->new_shard == row->shard)
			staying = lappend(staying, row);
		else if (row->command != CMD_NOTHING)
			leaving = lappend(leaving, row);
	}
	if (leaving != NIL || staying != NIL)
		sw_insert_send(write, send_changes(write, leaving, staying), NULL);
	sw_claim_and_insert(write, inserted);
}

void
sw_send_explain(SwWrite *write, SwExplained *explained)
{
	SwParcel parcel = {.node_id = explained->node_id, .shard = 0};
	int scanned = sw_scan_count_shards(outerPlanState(write), &parcel.node_id, &parcel.shard);

	if (scanned > 0)
		explained->shard_count = scanned;
	explained->task_count = explained->shard_count;
	explained->node_id = parcel.node_id;
	explained->sql =
		change_sql(write, &parcel,
				   list_member_int(write->commands, CMD_UPDATE) ? updated_columns(write) : NIL);
	explained->remarks =
		list_make1(makeString("new rows: a worker cannot run the statement alone"));
}
