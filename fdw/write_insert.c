/*
 * INSERT, with the ON CONFLICT clauses that workers run alone, and the inserts of other commands.
 *
 * A batch is one statement a worker. Without ON CONFLICT the coordinator knows each row as it will
 * be stored, so workers need return nothing.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "arrays.h"
#include "deparse.h"
#include "write.h"
#include "write_state.h"

static bool
has_view_checks(const SwWrite *write)
{
	ListCell *cell;

	foreach(cell, write->target->ri_WithCheckOptions)
	{
		if (lfirst_node(WithCheckOption, cell)->kind == WCO_VIEW_CHECK)
			return true;
	}
	return false;
}

/* A unique index objects to a row before a view does. */
static void
begin_insert(SwWrite *write)
{
	write->completes_early = write->plan.conflict_sql == NULL && !has_view_checks(write);
	if (write->plan.shares_table)
		sw_versions_track(write);
}

static void
add_insert(SwWrite *write, TupleTableSlot *source)
{
	ResetExprContext(write->node.ss.ps.ps_ExprContext);
	sw_stream_borrow(write->new_row, source);
	if (!sw_write_check(write, CMD_INSERT))
		return;
	if (write->loader != NULL)
		sw_load_row(write->loader, write->new_row);
	else
		sw_write_keep(write, sw_flow_add(write), CMD_INSERT);
	write->prepared = list_length(write->batch);
	if (write->completes_early)
		sw_write_complete(write, CMD_INSERT, NULL, write->new_row, NULL);
}

const SwWriteMethods sw_insert_methods = {.begin = begin_insert, .add = add_insert};

bool
sw_insert_has_one_row(const SwWrite *write)
{
	const Plan *source = outerPlan(write->node.ss.ps.plan);

	return IsA(source, Result) && source->lefttree == NULL;
}

bool
sw_insert_is_listed(const SwWrite *write)
{
	return sw_insert_has_one_row(write) || IsA(outerPlan(write->node.ss.ps.plan), ValuesScan);
}

bool
sw_insert_worker_updates(const SwWrite *write)
{
	return write->plan.core->onConflictAction == ONCONFLICT_UPDATE &&
		   !write->plan.resolves_conflicts;
}

/* Must the rows that a worker inserts be told from those that it updates? */
static bool
needs_outcomes(const SwWrite *write)
{
	return sw_insert_worker_updates(write) && sw_events_need_rows(write->events);
}

static bool
needs_stored_rows(const SwWrite *write, const char *conflict_sql)
{
	return sw_versions_wants_new(write) ||
		   (conflict_sql != NULL &&
			(write->returned != NULL || write->target->ri_WithCheckOptions != NIL ||
			 sw_events_need_rows(write->events)));
}

static void
append_source(const SwWrite *write, StringInfo sql, int row_count, int first)
{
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
make_sql(SwWrite *write, const SwParcel *parcel, int row_count, const char *conflict_sql)
{
	StringInfoData sql;

	/* The clause may name a root's constraint, which its leaves have under other names. */
	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s AS " SW_TABLE_ALIAS "0",
					 conflict_sql != NULL && write->table->is_root
						 ? sw_catalog_quoted_name(parcel->node_id, &write->table->remote)
						 : sw_write_remote_name(write, parcel));
	append_source(write, &sql, row_count,
				  conflict_sql != NULL ? list_length(write->conflict_values) : 0);
	if (conflict_sql != NULL)
		appendStringInfoString(&sql, conflict_sql);
	if (needs_stored_rows(write, conflict_sql))
	{
		appendStringInfoString(&sql, " RETURNING ");
		sw_stored_row_append(&sql, write->relation, sw_versions_wants_new(write));
	}
	sw_guards_append(write, parcel, needs_stored_rows(write, conflict_sql), &sql);

	/* It is read as the last column. */
	if (needs_outcomes(write))
		appendStringInfoString(&sql, ", " SW_ROW_CONFLICTED);
	return sql.data;
}

static void
bind_conflict_values(SwWrite *write, const List *values, SwParams *params)
{
	ListCell *cell;

	sw_params_init(params, list_length(values) + list_length(write->columns));
	foreach(cell, values)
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
	int first = params->count - list_length(write->columns);
	ListCell *cell;

	foreach(cell, write->columns)
	{
		int index = lfirst_int(cell) - 1;

		sw_params_set(params, first + foreach_current_index(cell),
					  sw_write_column_type(write, index + 1), row ? row->tts_values[index] : 0,
					  row == NULL || row->tts_isnull[index]);
	}
}

static void
start_parcel(SwWrite *write, SwParcel *parcel, const char *conflict_sql, int flags)
{
	const List *values = conflict_sql != NULL ? write->conflict_values : NIL;
	SwCommand command = {.sql = make_sql(write, parcel, list_length(parcel->rows), conflict_sql),
						 .flags = flags};

	bind_conflict_values(write, values, &command.params);
	if (list_length(parcel->rows) == 1)
		bind_row(write, sw_write_read_back(write, linitial(parcel->rows)), &command.params);
	else
		sw_write_bind_columns(write, parcel->rows, write->columns, &command.params,
							  list_length(values));
	sw_write_start(write, parcel, SW_INTENT_WRITE, &command);
	sw_guards_watch(write, parcel);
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
	if (write->methods != &sw_insert_methods || write->events != NULL || !write->source_ended ||
		write->has_sent || !sw_insert_is_listed(write) ||
		write->node.ss.ps.state->es_plannedstmt->subplans != NIL ||
		!sw_write_can_return(write->returned != NULL))
		return false;
	return write->completes_early ||
		   (write->target->ri_WithCheckOptions == NIL && returns_only_columns(write->plan.core));
}

/* Compares the forms in which the values travel, since equal values can be stored differently. */
static bool
has_same_values(SwDecoder *decoder, const TupleTableSlot *proposed, const TupleTableSlot *stored)
{
	StringInfoData left;
	StringInfoData right;

	initStringInfo(&left);
	initStringInfo(&right);
	for (int i = 1; i < decoder->count; i++)
	{
		int index = decoder->attnums[i] - 1;

		if (proposed->tts_isnull[index] != stored->tts_isnull[index])
			return false;
		if (stored->tts_isnull[index])
			continue;
		sw_codec_encode(&decoder->codecs[i], proposed->tts_values[index], &left);
		sw_codec_encode(&decoder->codecs[i], stored->tts_values[index], &right);
		if (left.len != right.len)
			return false;
	}
	return memcmp(left.data, right.data, left.len) == 0;
}

/* A worker returns rows in the order given, but leaves out those that conflict. */
static SwPendingRow *
find_proposal(SwWrite *write, SwDecoder *decoder, const SwParcel *parcel, int *position,
			  const TupleTableSlot *stored)
{
	while (*position < list_length(parcel->rows))
	{
		SwPendingRow *row = list_nth(parcel->rows, (*position)++);

		if (sw_insert_worker_updates(write) || *position == list_length(parcel->rows) ||
			has_same_values(decoder, sw_write_read_back(write, row), stored))
			return row;
	}
	elog(ERROR, "a worker returned a row of \"%s\" that it was not given",
		 RelationGetRelationName(write->relation));
}

static void
read_stored_rows(SwWrite *write, const SwParcel *parcel)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright row", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *stored =
		MakeSingleTupleTableSlot(RelationGetDescr(write->relation), &TTSOpsVirtual);
	SwDecoder decoder;
	int position = 0;

	sw_stored_row_decoder(&decoder, write->relation);
	for (const SwRow *answer; (answer = sw_request_next(parcel->request)) != NULL;)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		sw_decoder_store(&decoder, answer, stored);

		SwPendingRow *row = find_proposal(write, &decoder, parcel, &position, stored);

		MemoryContextSwitchTo(caller);
		row->written = true;
		if (sw_insert_worker_updates(write))
			row->new_row = ExecCopySlotMinimalTuple(stored);
		if (needs_outcomes(write) && answer->values[answer->count - 1][0] != 0)
			row->command = CMD_UPDATE;
		if (sw_versions_wants_new(write))
			sw_versions_set(write, row->new_shard, stored->tts_tid, SW_VERSION_MADE);
		MemoryContextReset(memory);
	}
	ExecDropSingleTupleTableSlot(stored);
	MemoryContextDelete(memory);
}

void
sw_insert_send(SwWrite *write, List *rows, const char *conflict_sql)
{
	if (rows == NIL)
		return;

	/* Through its parent, a shard's rows have no system columns. */
	bool by_shard =
		needs_outcomes(write) || (sw_insert_worker_updates(write) && write->guards != NIL);
	List *parcels = sw_write_parcel_up(write, rows, by_shard ? SW_BY_NEW_SHARD : SW_BY_NEW_NODE);
	bool sole = list_length(parcels) == 1 && is_sole_batch(write);
	ListCell *cell;

	foreach(cell, parcels)
		start_parcel(write, lfirst(cell), conflict_sql,
					 SW_COMMAND_PREPARE | (sole ? SW_COMMAND_SOLE : 0));
	foreach(cell, parcels)
	{
		SwParcel *parcel = lfirst(cell);

		if (needs_stored_rows(write, conflict_sql))
		{
			read_stored_rows(write, parcel);
			(void) sw_write_await(parcel);
			continue;
		}

		/* Either all are written, or only their number matters. */
		for (uint64 count = sw_write_await(parcel); count > 0; count--)
			((SwPendingRow *) list_nth(parcel->rows, (int) count - 1))->written = true;
	}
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
	bool one_row = sw_insert_has_one_row(write);
	SwParcel parcel = {.node_id = explained->node_id, .shard = planned_shard(write, source)};

	if (one_row || parcel.shard != SW_SEVERAL_SHARDS)
		explained->task_count = explained->shard_count = 1;
	if (parcel.shard != SW_SEVERAL_SHARDS)
		parcel.node_id = explained->node_id = write->table->shards[parcel.shard].node_id;
	explained->sql = make_sql(write, &parcel, one_row ? 1 : 2, write->plan.conflict_sql);
	if (write->plan.resolves_conflicts)
		explained->remarks = list_make1(makeString("DO UPDATE: a worker cannot run it alone"));
	if (write->plan.resolves_conflicts || write->conflict_values != NIL)
		return;

	SwParams *params = palloc(sizeof(SwParams));

	bind_conflict_values(write, NIL, params);
	if (one_row)
		bind_row(write, NULL, params);
	else
		sw_write_bind_columns(write, NIL, write->columns, params, 0);
	explained->params = params;
}
