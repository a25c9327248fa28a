/*
 * INSERT, with or without ON CONFLICT.
 *
 * A batch is one statement a worker, and a plain insert that outgrows one batch goes on by COPY.
 * Without ON CONFLICT the coordinator knows each row as it will be stored, so workers return
 * nothing.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "arrays.h"
#include "deparse.h"
#include "ship.h"
#include "write.h"
#include "write_state.h"

void
sw_insert_begin(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	PlanState *self = &write->node.ss.ps;

	write->columns = sw_ship_written_columns(write->relation);
	write->conflict_values = ExecInitExprList(write->plan.conflict_values, self);
	if (!write->plan.resolves_conflicts)
		return;
	write->conflict_where = ExecInitQual((List *) core->onConflictWhere, self);
	write->conflict_set = ExecBuildUpdateProjection(core->onConflictSet, true, core->onConflictCols,
													RelationGetDescr(write->relation),
													self->ps_ExprContext, write->new_row, self);
}

void
sw_insert_add(SwWrite *write, TupleTableSlot *source)
{
	TupleTableSlot *row = write->new_row;

	sw_stream_borrow(row, source);
	sw_write_check_row(write, row, CMD_INSERT);
	if (write->loader != NULL)
		sw_load_row(write->loader, row);
	else
		(void) sw_write_pend(write, sw_write_shard_of(write, row), row);
	if (write->plan.conflict_sql == NULL)
		sw_write_complete_row(write, NULL, row, source);
}

static bool
needs_stored_rows(const SwWrite *write)
{
	return write->plan.conflict_sql != NULL &&
		   (write->plan.resolves_conflicts || write->returning != NULL ||
			write->target->ri_WithCheckOptions != NIL);
}

static void
append_source(const SwWrite *write, StringInfo sql, int row_count)
{
	int first = list_length(write->conflict_values);
	const char *separator = " (";
	ListCell *cell;

	if (write->columns == NIL)
	{
		appendStringInfo(sql, " SELECT FROM pg_catalog.generate_series(1, %d)", row_count);
		return;
	}
	foreach(cell, write->columns)
	{
		appendStringInfoString(sql, separator);
		appendStringInfoString(sql, sw_write_column_name(write, lfirst_int(cell)));
		separator = ", ";
	}
	separator = row_count == 1 ? ") VALUES (" : ") SELECT ";
	foreach(cell, write->columns)
	{
		int index = first + foreach_current_index(cell);

		appendStringInfoString(sql, separator);
		if (row_count == 1)
			appendStringInfo(sql, "$%d", index + 1);
		else
			sw_array_append_unnest(sql, sw_write_column_type(write, lfirst_int(cell)), index);
		separator = ", ";
	}
	if (row_count == 1)
		appendStringInfoChar(sql, ')');
}

static char *
make_sql(SwWrite *write, const SwParcel *parcel, int row_count)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s AS " SW_TABLE_ALIAS "0",
					 sw_write_remote_name(write, parcel));
	append_source(write, &sql, row_count);
	if (write->plan.conflict_sql != NULL)
		appendStringInfoString(&sql, write->plan.conflict_sql);
	if (needs_stored_rows(write))
	{
		appendStringInfoString(&sql, " RETURNING ");
		sw_stored_row_append(&sql, write->relation, write->plan.resolves_conflicts);
	}

	/* The new version of a row that conflicted still carries the lock that was taken on it. */
	if (write->plan.resolves_conflicts)
		appendStringInfoString(&sql, ", xmax <> '0'::pg_catalog.xid");
	return sql.data;
}

static void
bind_conflict_values(SwWrite *write, SwParams *params)
{
	ListCell *cell;

	sw_params_init(params, list_length(write->conflict_values) + list_length(write->columns));
	foreach(cell, write->conflict_values)
	{
		ExprState *value = lfirst(cell);
		bool isnull;
		Datum datum = ExecEvalExpr(value, write->node.ss.ps.ps_ExprContext, &isnull);

		sw_params_set(params, foreach_current_index(cell), exprType((Node *) value->expr), datum,
					  isnull);
	}
}

/* Without a row, the parameters are NULL. */
static void
bind_row(const SwWrite *write, const TupleTableSlot *row, SwParams *params)
{
	ListCell *cell;

	foreach(cell, write->columns)
	{
		int index = lfirst_int(cell) - 1;

		sw_params_set(params, list_length(write->conflict_values) + foreach_current_index(cell),
					  sw_write_column_type(write, index + 1), row ? row->tts_values[index] : 0,
					  row == NULL || row->tts_isnull[index]);
	}
}

static void
send_parcel(SwWrite *write, SwParcel *parcel, int flags)
{
	SwCommand command = {.sql = make_sql(write, parcel, list_length(parcel->rows)), .flags = flags};

	bind_conflict_values(write, &command.params);
	if (list_length(parcel->rows) == 1)
		bind_row(write, sw_write_read_back(write, linitial(parcel->rows)), &command.params);
	else
		sw_write_bind_columns(write, parcel->rows, write->columns, &command.params,
							  list_length(write->conflict_values));
	sw_write_send(write, parcel, &command);
}

static bool
returns_only_columns(const ModifyTable *core)
{
	ListCell *cell;

	foreach(cell, core->returningLists != NIL ? (List *) linitial(core->returningLists) : NIL)
	{
		if (!IsA(lfirst_node(TargetEntry, cell)->expr, Var))
			return false;
	}
	return true;
}

/* Is this batch all that the statement asks of any worker, with nothing left that can fail? */
static bool
is_sole_batch(const SwWrite *write)
{
	const Plan *source = outerPlan(write->node.ss.ps.plan);

	if (!write->source_ended || write->has_sent || source->lefttree != NULL ||
		(!IsA(source, Result) && !IsA(source, ValuesScan)) ||
		write->node.ss.ps.state->es_plannedstmt->subplans != NIL ||
		!sw_write_can_return(write->returning != NULL))
		return false;
	return !needs_stored_rows(write) ||
		   (!write->plan.resolves_conflicts && write->target->ri_WithCheckOptions == NIL &&
			returns_only_columns(write->plan.core));
}

/*
 * Row security comes first. Some minor releases then check the row against the views that it is
 * reached through. Other releases have no name for that kind of check, so it is known by being none
 * of the kinds for new rows.
 */
static void
check_conflicting_row(SwWrite *write)
{
	EState *estate = write->node.ss.ps.state;
	ListCell *cell;

	ExecWithCheckOptions(WCO_RLS_CONFLICT_CHECK, write->target, write->old_row, estate);
	foreach(cell, write->target->ri_WithCheckOptions)
	{
		WCOKind kind = lfirst_node(WithCheckOption, cell)->kind;

		if (kind != WCO_RLS_CONFLICT_CHECK && kind != WCO_RLS_INSERT_CHECK &&
			kind != WCO_RLS_UPDATE_CHECK && kind != WCO_VIEW_CHECK)
		{
			ExecWithCheckOptions(kind, write->target, write->old_row, estate);
			return;
		}
	}
}

/* write->old_row holds the locked row that the proposed one met. NULL if it stays as it is. */
static SwPendingRow *
resolve_conflict(SwWrite *write, const SwPendingRow *proposed)
{
	ExprContext *context = write->node.ss.ps.ps_ExprContext;

	check_conflicting_row(write);
	context->ecxt_scantuple = write->old_row;
	context->ecxt_innertuple = sw_write_read_back(write, proposed);
	if (!ExecQual(write->conflict_where, context))
		return NULL;
	ExecMaterializeSlot(ExecProject(write->conflict_set));

	SwPendingRow *update = sw_change_pend_update(write, proposed->shard, &write->old_row->tts_tid);

	sw_write_complete_row(write, write->old_row, write->new_row, NULL);
	return update;
}

/* Workers return rows in the order given, so reading each in its turn keeps the source's order. */
static List *
read_stored_rows(SwWrite *write)
{
	EState *estate = write->node.ss.ps.state;
	List *updates = NIL;
	SwDecoder decoder;
	ListCell *cell;

	sw_stored_row_decoder(&decoder, write->relation);
	foreach(cell, write->batch)
	{
		const SwPendingRow *proposed = lfirst(cell);
		const SwRow *row = sw_request_next(proposed->parcel->request);

		if (row == NULL)
			continue;
		ResetPerTupleExprContext(estate);

		MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
		bool conflicted = write->plan.resolves_conflicts && row->values[row->count - 1][0] != 0;

		sw_decoder_store(&decoder, row, write->old_row);
		MemoryContextSwitchTo(caller);

		SwPendingRow *update = conflicted ? resolve_conflict(write, proposed) : NULL;

		if (update != NULL)
			updates = lappend(updates, update);
		if (!conflicted)
			sw_write_complete_row(write, NULL, write->old_row, NULL);
	}
	return updates;
}

static void
send_batch(SwWrite *write)
{
	List *parcels = sw_write_parcel_up(write, write->batch, write->plan.resolves_conflicts);
	bool sole = list_length(parcels) == 1 && is_sole_batch(write);
	ListCell *cell;

	foreach(cell, parcels)
		send_parcel(write, lfirst(cell), SW_COMMAND_PREPARE | (sole ? SW_COMMAND_SOLE : 0));

	List *updates = needs_stored_rows(write) ? read_stored_rows(write) : NIL;

	foreach(cell, parcels)
	{
		uint64 count = sw_write_await(lfirst(cell));

		if (write->plan.conflict_sql != NULL && !needs_stored_rows(write) &&
			write->plan.core->canSetTag)
			write->node.ss.ps.state->es_processed += count;
	}
	if (updates != NIL)
		sw_change_send(write, updates, sw_change_columns(write, write->plan.core->onConflictCols));
}

static void
start_loading(SwWrite *write)
{
	MemoryContext caller = MemoryContextSwitchTo(write->node.ss.ps.state->es_query_cxt);
	ListCell *cell;

	write->loader = sw_load_begin(write->relation);
	MemoryContextSwitchTo(caller);
	write->has_sent = true;
	foreach(cell, write->batch)
		sw_load_row(write->loader, sw_write_read_back(write, lfirst(cell)));
}

void
sw_insert_flush(SwWrite *write)
{
	if (write->loader != NULL)
	{
		(void) sw_load_finish(write->loader);
		write->loader = NULL;
	}
	else if (!write->source_ended && write->pace == SW_PACE_BATCHES &&
			 write->plan.conflict_sql == NULL)
		start_loading(write);
	else
		send_batch(write);
}

/* The shard of a one-row insert whose key is a constant; else SW_SEVERAL_SHARDS. */
static int
planned_shard(const SwWrite *write, const Plan *source)
{
	if (write->table->key == InvalidAttrNumber)
		return 0;

	Const *key =
		(Const *) list_nth_node(TargetEntry, source->targetlist, write->table->key - 1)->expr;

	return IsA(key, Const)
			   ? sw_catalog_shard_of_key(write->table, key->constvalue, key->constisnull)
			   : SW_SEVERAL_SHARDS;
}

void
sw_insert_explain(SwWrite *write, SwExplained *explained)
{
	const Plan *source = outerPlan(write->node.ss.ps.plan);
	bool one_row = IsA(source, Result) && source->lefttree == NULL;
	SwParcel parcel = {.node_id = explained->node_id, .shard = planned_shard(write, source)};

	if (one_row || parcel.shard != SW_SEVERAL_SHARDS)
		explained->task_count = explained->shard_count = 1;
	if (parcel.shard != SW_SEVERAL_SHARDS)
		parcel.node_id = explained->node_id = write->table->shards[parcel.shard].node_id;
	explained->sql = make_sql(write, &parcel, one_row ? 1 : 2);
	if (write->plan.resolves_conflicts)
		explained->remarks = list_make1(makeString("DO UPDATE: a worker cannot run it alone"));
	if (write->plan.resolves_conflicts || write->conflict_values != NIL)
		return;

	SwParams *params = palloc(sizeof(SwParams));

	bind_conflict_values(write, params);
	if (one_row)
		bind_row(write, NULL, params);
	else
		sw_write_bind_columns(write, NIL, write->columns, params, 0);
	explained->params = params;
}
