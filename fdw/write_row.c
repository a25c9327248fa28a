/*
 * What the write node does to each row, with core's own code and against the user's table, so that
 * errors are PostgreSQL's to the letter.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "utils/datum.h"
#include "utils/rel.h"

#include "compat.h"
#include "moves.h"
#include "write_state.h"

int
sw_write_shard_of(const SwWrite *write, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(write->node.ss.ps.state));
	AttrNumber column = write->table->key;
	bool isnull = true;
	Datum key = column != InvalidAttrNumber ? slot_getattr(row, column, &isnull) : 0;
	int shard = write->routed != NULL ? sw_routed_shard_of(write->routed, row, key, isnull)
									  : sw_catalog_shard_of_key(write->table, key, isnull);

	MemoryContextSwitchTo(caller);
	return shard;
}

LockTupleMode
sw_write_lock_mode(SwWrite *write, CmdType command)
{
	return command == CMD_UPDATE ? ExecUpdateLockMode(write->node.ss.ps.state, write->target)
								 : LockTupleExclusive;
}

static void
set_old_row(SwWrite *write, const HeapTupleData *tuple)
{
	write->old_tuple = *tuple;
	write->old_tuple.t_tableOid = RelationGetRelid(write->relation);
	ExecForceStoreHeapTuple(&write->old_tuple, write->old_row, false);
}

void
sw_write_read_old_row(SwWrite *write, TupleTableSlot *source)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(write->node.ss.ps.state));
	bool isnull;
	HeapTupleHeader row =
		DatumGetHeapTupleHeader(slot_getattr(source, write->old_row_column, &isnull));

	set_old_row(write,
				&(HeapTupleData){.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row});
	MemoryContextSwitchTo(caller);
}

TupleTableSlot *
sw_write_load(SwWrite *write, const SwPendingRow *row)
{
	if (row->source == NULL)
		return NULL;

	TupleTableSlot *source = ExecStoreMinimalTuple(row->source, write->source_row, false);

	if (row->old_row != NULL)
		set_old_row(write, row->old_row);
	else if (ItemPointerIsValid(&row->tid))
		sw_write_read_old_row(write, source);
	return source;
}

bool
sw_write_keeps_value(const SwWrite *write, int attnum)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(write->relation), attnum - 1);
	bool was_null;
	bool is_null;
	Datum old = slot_getattr(write->old_row, attnum, &was_null);
	Datum new = slot_getattr(write->new_row, attnum, &is_null);

	return was_null || is_null ? was_null == is_null
							   : datumIsEqual(old, new, column->attbyval, column->attlen);
}

/* Only the columns that may differ are sent. */
static void
note_changed_columns(SwWrite *write)
{
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(write->relation); attnum++)
	{
		if (!sw_write_keeps_value(write, attnum))
			write->changed = bms_add_member(write->changed, attnum);
	}
}

static bool
fire_before_row(SwWrite *write, CmdType command)
{
	EState *estate = write->node.ss.ps.state;
	const TriggerDesc *triggers = write->target->ri_TrigDesc;

	if (command == CMD_INSERT)
		return !triggers->trig_insert_before_row ||
			   ExecBRInsertTriggers(estate, write->target, write->new_row);
	if (command == CMD_DELETE)
		return !triggers->trig_delete_before_row ||
			   sw_compat_before_row_delete(estate, write->target, &write->old_tuple);
	if (!triggers->trig_update_before_row)
		return true;
	if (!sw_compat_before_row_update(estate, write->target, &write->old_tuple, write->new_row))
		return false;
	note_changed_columns(write);
	return true;
}

static bool
check_in_leaf(SwWrite *write, CmdType command)
{
	if (!sw_routed_check(write->routed, command != CMD_INSERT ? write->old_row : NULL,
						 command != CMD_DELETE ? write->new_row : NULL,
						 write->plan.core->operation != CMD_INSERT))
		return false;
	if (command == CMD_UPDATE && write->events != NULL)
		note_changed_columns(write);
	return true;
}

bool
sw_write_check(SwWrite *write, CmdType command)
{
	EState *estate = write->node.ss.ps.state;
	const TupleConstr *constraints = RelationGetDescr(write->relation)->constr;
	TupleTableSlot *row = write->new_row;

	if (write->routed != NULL)
		return check_in_leaf(write, command);
	if (write->events != NULL && !fire_before_row(write, command))
		return false;
	if (command == CMD_DELETE)
		return true;
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(write->target, estate, row, command);
	if (write->target->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(command == CMD_INSERT ? WCO_RLS_INSERT_CHECK : WCO_RLS_UPDATE_CHECK,
							 write->target, row, estate);
	if (constraints != NULL)
		ExecConstraints(write->target, row, estate);
	return true;
}

/* Makes a row that has passed its checks ready to be sent. */
void
sw_write_keep(SwWrite *write, SwPendingRow *row, CmdType command)
{
	row->command = command;
	if (command != CMD_INSERT)
		sw_versions_set(write, row->shard, row->tid, SW_VERSION_REPLACED);
	if (command == CMD_DELETE)
		return;

	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);

	row->new_row = ExecCopySlotMinimalTuple(write->new_row);
	MemoryContextSwitchTo(caller);
	row->new_shard = sw_write_shard_of(write, write->new_row);
	if (command == CMD_UPDATE && row->new_shard != row->shard)
		sw_moves_begin(write->table->family);
}

static void
add_events(SwWrite *write, CmdType command, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	SwRouted *routed = write->routed;

	if (routed != NULL && command == CMD_UPDATE && write->plan.core->operation == CMD_MERGE &&
		sw_routed_leaf_of(routed, old_row) != sw_routed_leaf_of(routed, new_row))
		sw_events_add_merged_move(write->events, old_row, new_row);
	else
		sw_events_add(write->events, command, old_row, new_row);
	if (routed != NULL)
		sw_routed_add_events(routed, old_row, new_row);
}

/* For a row that is written, or certain to be. An insert has no old row, a delete no new one. */
void
sw_write_complete(SwWrite *write, CmdType command, TupleTableSlot *old_row, TupleTableSlot *new_row,
				  TupleTableSlot *source)
{
	EState *estate = write->node.ss.ps.state;
	ExprContext *context = write->node.ss.ps.ps_ExprContext;

	if (write->plan.core->canSetTag)
		estate->es_processed++;
	if (write->events != NULL)
		add_events(write, command, old_row, new_row);
	if (new_row != NULL && write->target->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_VIEW_CHECK, write->target, new_row, estate);
	if (write->returned == NULL)
		return;

	context->ecxt_scantuple = new_row != NULL ? new_row : old_row;
	context->ecxt_outertuple = source;
	sw_compat_set_returned_rows(write->returning[command], old_row, new_row,
								ExecGetAllNullSlot(estate, write->target));
	tuplestore_puttupleslot(write->returned, ExecProject(write->returning[command]));
}

void
sw_write_complete_pending(SwWrite *write, const SwPendingRow *row)
{
	if (write->returned == NULL && write->events == NULL &&
		write->target->ri_WithCheckOptions == NIL)
	{
		sw_write_complete(write, row->command, NULL, NULL, NULL);
		return;
	}

	TupleTableSlot *source = sw_write_load(write, row);

	/* A function in RETURNING can have rows sent, which uses the slot that they are read into. */
	if (row->command != CMD_DELETE)
		sw_stream_borrow(write->new_row, sw_write_read_back(write, row));
	sw_write_complete(write, row->command,
					  row->command != CMD_INSERT && ItemPointerIsValid(&row->tid) ? write->old_row
																				  : NULL,
					  row->command != CMD_DELETE ? write->new_row : NULL, source);
}

void
sw_write_report_own_change(CmdType command)
{
	ereport(ERROR, (errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
					errmsg("tuple to be %s was already modified by an operation triggered by the "
						   "current command",
						   command == CMD_UPDATE   ? "updated"
						   : command == CMD_DELETE ? "deleted"
												   : "updated or deleted"),
					errhint("Consider using an AFTER trigger instead of a BEFORE trigger to "
							"propagate changes to other rows.")));
}
