/*
 * UPDATE and DELETE through the coordinator.
 *
 * The source plan reads rows without locking them, and each is then changed by its ctid. The
 * statement's snapshot stays open on the worker, so a ctid cannot come to mean another row. A row
 * that is no longer there has been changed by someone else: as core does, we lock its latest
 * version, run the source plan again for that row alone, and go by the result.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "arrays.h"
#include "compat.h"
#include "lock.h"
#include "scan.h"
#include "ship.h"
#include "turn.h"
#include "write_state.h"

/* With more rows than this, the worker should plan for their number. */
#define MAX_PREPARED_ROWS 10

typedef struct RowId
{
	ItemPointerData tid;
	uint16 padding;
	int shard;
} RowId;

/* The assigned columns, and the generated ones that only the coordinator can compute. */
List *
sw_change_columns(const SwWrite *write, const List *assigned)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, sw_ship_written_columns(write->relation))
	{
		if (list_member_int(assigned, lfirst_int(cell)) ||
			TupleDescAttr(RelationGetDescr(write->relation), lfirst_int(cell) - 1)->attgenerated)
			columns = lappend_int(columns, lfirst_int(cell));
	}

	/* Setting a generated column to DEFAULT assigns nothing, but is an update all the same. */
	return columns != NIL ? columns : sw_ship_written_columns(write->relation);
}

static List *
assigned_columns(const SwWrite *write)
{
	return linitial(write->plan.core->updateColnosLists);
}

static bool
is_users_volatile_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId && func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool
calls_users_volatile_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return check_functions_in_node(node, is_users_volatile_function, NULL) ||
		   expression_tree_walker(node, calls_users_volatile_function, NULL);
}

void
sw_change_begin(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	PlanState *self = &write->node.ss.ps;
	Plan *source = outerPlan(self->plan);
	List *marks = NIL;
	ListCell *cell;

	if (core->operation == CMD_UPDATE)
		write->columns = sw_change_columns(write, assigned_columns(write));

	/* Such a function could read the table, and must not see the rows after its own as changed. */
	if (calls_users_volatile_function((Node *) core->returningLists, NULL))
		write->pace = SW_PACE_EACH_ROW;
	write->tid_column = ExecFindJunkAttributeInTlist(source->targetlist, "ctid");
	write->old_row_column = ExecFindJunkAttributeInTlist(source->targetlist, SW_OLD_ROW_COLUMN);
	write->source_row = ExecInitExtraTupleSlot(self->state, ExecGetResultType(outerPlanState(self)),
											   &TTSOpsMinimalTuple);
	foreach(cell, core->rowMarks)
	{
		const PlanRowMark *mark = lfirst(cell);

		if (!mark->isParent && sw_compat_range_is_unpruned(self->state, mark->rti))
			marks =
				lappend(marks, ExecBuildAuxRowMark(ExecFindRowMark(self->state, mark->rti, false),
												   source->targetlist));
	}
	sw_compat_init_recheck(&write->recheck, self->state, source, marks, core->epqParam,
						   core->resultRelations);
	if (core->rowMarks != NIL)
	{
		HASHCTL control = {
			.keysize = sizeof(RowId), .entrysize = sizeof(RowId), .hcxt = CurrentMemoryContext};

		write->seen =
			hash_create("shardwright rows", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
}

SwPendingRow *
sw_change_pend_update(SwWrite *write, int shard, ItemPointer tid)
{
	sw_write_check_row(write, write->new_row, CMD_UPDATE);
	if (sw_write_shard_of(write, write->new_row) != shard)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot move a row of distributed table \"%s\" to another shard",
					RelationGetRelationName(write->relation)),
			 errhint("To change its distribution column, delete the row and insert it again.")));

	SwPendingRow *pending = sw_write_pend(write, shard, write->new_row);

	pending->tid = *tid;
	return pending;
}

static void
read_old_row(SwWrite *write, TupleTableSlot *source)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(write->node.ss.ps.state));
	bool isnull;

	ExecStoreHeapTupleDatum(slot_getattr(source, write->old_row_column, &isnull), write->old_row);
	write->old_row->tts_tid =
		*(ItemPointer) DatumGetPointer(slot_getattr(source, write->tid_column, &isnull));
	MemoryContextSwitchTo(caller);
}

/* The source row starts with the new values. write->old_row must have been read from it. */
static SwPendingRow *
pend_change(SwWrite *write, int shard, TupleTableSlot *source)
{
	SwPendingRow *pending;
	ListCell *cell;

	if (write->plan.core->operation == CMD_DELETE)
	{
		pending = sw_write_pend(write, shard, NULL);
		pending->tid = write->old_row->tts_tid;
	}
	else
	{
		sw_stream_borrow(write->new_row, write->old_row);
		foreach(cell, assigned_columns(write))
		{
			int index = lfirst_int(cell) - 1;

			write->new_row->tts_values[index] = slot_getattr(
				source, foreach_current_index(cell) + 1, &write->new_row->tts_isnull[index]);
		}
		pending = sw_change_pend_update(write, shard, &write->old_row->tts_tid);
	}

	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);

	pending->source = ExecCopySlotMinimalTuple(source);
	MemoryContextSwitchTo(caller);
	return pending;
}

void
sw_change_add(SwWrite *write, TupleTableSlot *source)
{
	bool seen = false;

	read_old_row(write, source);

	RowId id = {.tid = write->old_row->tts_tid, .shard = sw_write_shard_of(write, write->old_row)};

	if (write->seen != NULL)
		(void) hash_search(write->seen, &id, HASH_ENTER, &seen);
	if (!seen)
		(void) pend_change(write, id.shard, source);
}

/*
 * After waiting for another writer, a worker rechecks the row's new version. Not every release
 * repeats a test that it used to find the row, so the ctid is also tested by a function.
 */
static char *
make_sql(const SwWrite *write, const SwParcel *parcel, List *columns)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, columns != NIL ? "UPDATE %s t SET" : "DELETE FROM %s t",
					 sw_write_remote_name(write, parcel));
	foreach(cell, columns)
		appendStringInfo(&sql, "%s %s = u.c%d", foreach_current_index(cell) > 0 ? "," : "",
						 sw_write_column_name(write, lfirst_int(cell)), lfirst_int(cell));
	appendStringInfo(&sql,
					 " %s (SELECT pg_catalog.unnest($1) id, pg_catalog.generate_series(0, "
					 "pg_catalog.cardinality($1) - 1) n",
					 columns != NIL ? "FROM" : "USING");
	foreach(cell, columns)
	{
		appendStringInfoString(&sql, ", ");
		sw_array_append_unnest(&sql, sw_write_column_type(write, lfirst_int(cell)),
							   foreach_current_index(cell) + 1);
		appendStringInfo(&sql, " c%d", lfirst_int(cell));
	}
	appendStringInfoString(
		&sql, ") u WHERE t.ctid = u.id AND pg_catalog.tideq(t.ctid, u.id) RETURNING u.n");
	return sql.data;
}

static void
bind_rows(SwWrite *write, List *rows, List *columns, SwParams *params)
{
	SwArray tids;
	ListCell *cell;

	sw_params_init(params, 1 + list_length(columns));
	sw_array_init(&tids, TIDOID);
	foreach(cell, rows)
		sw_array_add(&tids, PointerGetDatum(&((SwPendingRow *) lfirst(cell))->tid), false);
	sw_array_bind(&tids, params, 0);
	if (columns != NIL)
		sw_write_bind_columns(write, rows, columns, params, 1);
}

void
sw_change_send(SwWrite *write, List *rows, List *columns)
{
	List *parcels = sw_write_parcel_up(write, rows, true);
	SwCodec position;
	ListCell *cell;

	foreach(cell, parcels)
	{
		SwParcel *parcel = lfirst(cell);
		SwCommand command = {
			.sql = make_sql(write, parcel, columns),
			.flags = list_length(parcel->rows) <= MAX_PREPARED_ROWS ? SW_COMMAND_PREPARE : 0};

		bind_rows(write, parcel->rows, columns, &command.params);
		sw_write_send(write, parcel, &command);
	}
	sw_codec_init(&position, INT4OID);
	foreach(cell, parcels)
	{
		SwParcel *parcel = lfirst(cell);

		for (const SwRow *row; (row = sw_request_next(parcel->request)) != NULL;)
		{
			int index = DatumGetInt32(sw_codec_decode(&position, row->values[0], row->lengths[0]));

			((SwPendingRow *) list_nth(parcel->rows, index))->written = true;
		}
		(void) sw_write_await(parcel);
	}
}

/* A worker does not say who changed a row, so a function that wrote to the table gets the blame. */
static void
report_own_change(const SwPendingRow *missed)
{
	ereport(ERROR, (errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
					errmsg("tuple to be %s was already modified by an operation triggered by the "
						   "current command",
						   missed->row != NULL ? "updated" : "deleted"),
					errhint("Consider using an AFTER trigger instead of a BEFORE trigger to "
							"propagate changes to other rows.")));
}

/* What was written instead of a row that had changed, or NULL if it no longer qualifies. */
static SwPendingRow *
change_latest_version(SwWrite *write, const SwPendingRow *missed)
{
	Index target = write->target->ri_RangeTableIndex;
	TupleTableSlot *latest = EvalPlanQualSlot(&write->recheck, write->relation, target);

	SwRowLock lock = {.relation = write->relation,
					  .shard = missed->shard,
					  .tid = missed->tid,
					  .strength =
						  missed->row != NULL ? ROW_MARK_NOKEYEXCLUSIVE : ROW_MARK_EXCLUSIVE,
					  .wait = LockWaitBlock};

	if (write->function_wrote)
		report_own_change(missed);
	if (!sw_lock_latest_version(&lock, latest))
		return NULL;
	latest->tts_tableOid = RelationGetRelid(write->relation);
	EvalPlanQualSetSlot(&write->recheck,
						ExecStoreMinimalTuple(missed->source, write->source_row, false));

	/* The recheck's executor state is made in the current context, and outlasts the batch. */
	MemoryContext caller = MemoryContextSwitchTo(write->node.ss.ps.state->es_query_cxt);
	TupleTableSlot *source = EvalPlanQual(&write->recheck, write->relation, target, latest);

	MemoryContextSwitchTo(caller);
	if (TupIsNull(source))
		return NULL;
	read_old_row(write, source);

	SwPendingRow *pending = pend_change(write, missed->shard, source);

	sw_change_send(write, list_make1(pending), write->columns);
	if (!pending->written)
		elog(ERROR, "a locked row of \"%s\" is gone", RelationGetRelationName(write->relation));
	return pending;
}

static void
take_turn(SwWrite *write)
{
	SwShardSet shards = write->source_ended ? 0 : SW_EVERY_SHARD;
	ListCell *cell;

	foreach(cell, write->batch)
		shards |= sw_shard_bit(((const SwPendingRow *) lfirst(cell))->shard);
	if (pg_popcount64(shards) > 1)
		sw_turn_take(write->node.ss.ps.state, write->table->relid, shards);
}

void
sw_change_flush(SwWrite *write)
{
	ListCell *cell;

	take_turn(write);
	sw_change_send(write, write->batch, write->columns);
	foreach(cell, write->batch)
	{
		const SwPendingRow *row = lfirst(cell);

		ResetPerTupleExprContext(write->node.ss.ps.state);
		if (!row->written && (row = change_latest_version(write, row)) == NULL)
			continue;
		ExecStoreMinimalTuple(row->source, write->source_row, false);
		if (write->returning != NULL)
			read_old_row(write, write->source_row);
		sw_write_complete_row(write, write->old_row,
							  row->row != NULL ? sw_write_read_back(write, row) : NULL,
							  write->source_row);
	}
}

void
sw_change_explain(SwWrite *write, SwExplained *explained)
{
	SwParcel parcel = {.node_id = explained->node_id, .shard = 0};
	int scanned = sw_scan_count_shards(outerPlanState(write), &parcel.node_id, &parcel.shard);

	if (scanned > 0)
		explained->shard_count = scanned;
	explained->task_count = explained->shard_count;
	explained->node_id = parcel.node_id;
	explained->sql = make_sql(write, &parcel, write->columns);
	explained->remarks =
		list_make1(makeString("new rows: a worker cannot run the statement alone"));
}
