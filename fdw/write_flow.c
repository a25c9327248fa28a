/*
 * Takes the source's rows through their steps a batch at a time, and keeps that from showing to
 * the functions which run meanwhile.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "copy.h"
#include "hierarchy.h"
#include "write.h"
#include "write_state.h"

#define MEGABYTE ((Size) 1024 * 1024)
#define BATCH_BYTES (2 * MEGABYTE)
#define HELD_BATCH_BYTES (64 * MEGABYTE)

/* Only within one statement can a worker tell that DO UPDATE meets a row twice. */
#define UPSERT_MEGABYTES 512

static dlist_head running_writes = DLIST_STATIC_INIT(running_writes);

SwPendingRow *
sw_flow_add(SwWrite *write)
{
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);
	SwPendingRow *row = palloc(sizeof(SwPendingRow));

	*row = (SwPendingRow){.command = CMD_NOTHING};
	write->batch = lappend(write->batch, row);
	MemoryContextSwitchTo(caller);
	return row;
}

static void
send_prepared_rows(SwWrite *write)
{
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);
	List *rows = NIL;

	if (write->loader != NULL)
	{
		(void) sw_load_finish(write->loader);
		write->loader = NULL;
	}
	for (int i = write->sent; i < write->prepared; i++)
		rows = lappend(rows, list_nth(write->batch, i));
	sw_send_rows(write, rows);
	write->sent = write->prepared;
	MemoryContextSwitchTo(caller);
}

bool
sw_flow_write_alone(SwWrite *write, SwPendingRow *row)
{
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);

	sw_send_rows(write, list_make1(row));
	MemoryContextSwitchTo(caller);
	if (row->written)
		sw_write_complete_pending(write, row);
	return row->written || row->command == CMD_NOTHING;
}

static void
finish_prepared_rows(SwWrite *write)
{
	send_prepared_rows(write);
	write->completing = true;
	while (!write->completes_early && write->completed < write->sent)
	{
		SwPendingRow *row = list_nth(write->batch, write->completed++);

		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(write->node.ss.ps.state);
		if (row->written)
			sw_write_complete_pending(write, row);
		else if ((row->command != CMD_NOTHING || row->repeated) && write->methods->redo != NULL)
			write->methods->redo(write, row);
	}
	write->completing = false;
}

static void
lock_and_prepare(SwWrite *write)
{
	int64 writes_before_lock = write->locked_by_scan ? 0 : write->function_writes;
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);

	if (!write->locked_by_scan)
		write->methods->lock(write, write->batch);
	MemoryContextSwitchTo(caller);
	for (int i = 0; i < list_length(write->batch); i++)
	{
		SwPendingRow *row = list_nth(write->batch, i);

		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(write->node.ss.ps.state);

		/* A lock keeps out other transactions, but not the triggers of the rows before. */
		if (!row->locked || write->function_writes > writes_before_lock ||
			!write->methods->prepare(write, row))
		{
			finish_prepared_rows(write);
			write->methods->redo(write, row);
			write->sent = write->completed = i + 1;
		}
		write->prepared = i + 1;
		if (write->pace == SW_PACE_EACH_ROW)
			finish_prepared_rows(write);
	}
}

/* The rest of a plain insert goes by COPY. */
static void
start_loading(SwWrite *write)
{
	write->loader = sw_load_begin(write->relation);
	write->has_sent = true;
	for (int i = 0; i < write->prepared; i++)
	{
		const SwPendingRow *row = list_nth(write->batch, i);

		if (row->command != CMD_NOTHING)
			sw_load_row(write->loader, sw_write_read_back(write, row));
	}
}

static void
flush(SwWrite *write)
{
	if (write->locks_first)
		lock_and_prepare(write);
	if (write->completes_early && !write->source_ended && write->pace == SW_PACE_BATCHES &&
		write->guards == NIL && !sw_versions_wants_new(write))
		start_loading(write);
	else
		finish_prepared_rows(write);
	write->batch = NIL;
	write->prepared = write->sent = write->completed = 0;
	MemoryContextReset(write->batch_memory);
}

static bool
batch_is_full(const SwWrite *write)
{
	Size size = MemoryContextMemAllocated(write->batch_memory, false);

	if (write->row_by_row || write->pace == SW_PACE_EACH_ROW)
		return true;
	if (write->plan.core->onConflictAction != ONCONFLICT_UPDATE || write->plan.resolves_conflicts)
		return size > (write->pace == SW_PACE_HOLD ? HELD_BATCH_BYTES : BATCH_BYTES);
	if (size > UPSERT_MEGABYTES * MEGABYTE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("ON CONFLICT DO UPDATE on a distributed table is limited to %d MB of "
						"rows",
						UPSERT_MEGABYTES),
				 errhint("Split the input among several statements.")));
	return false;
}

static void
refuse_access(SwWrite *write)
{
	write->refused_access = true;
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("function cannot use distributed table \"%s\" at this point of a write "
						   "to it",
						   RelationGetRelationName(write->relation)),
					errdetail("The function would not see the rows that it would on one server."),
					errhint("Compute the rows into a temporary table first.")));
}

static void
write_all(SwWrite *write)
{
	PlanState *self = &write->node.ss.ps;

	while (!write->source_ended)
	{
		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(self->state);
		write->reading = true;

		TupleTableSlot *source = ExecProcNode(outerPlanState(self));

		write->source_ended = TupIsNull(source);
		if (!write->source_ended)
			write->methods->add(write, source);
		if (!write->locks_first)
			write->prepared = list_length(write->batch);
		write->reading = false;
		if (write->source_ended || batch_is_full(write))
			flush(write);

		/* The function may have caught the refusal. */
		if (write->refused_access)
			refuse_access(write);
	}
}

/* A BEFORE STATEMENT trigger that uses the table says nothing about the functions for each row. */
static void
begin_events(SwWrite *write)
{
	if (!sw_guards_take_over(write))
		write->events = sw_events_begin(write->node.ss.ps.state, write->target, write->commands,
										write->assigned);
	write->pace = SW_PACE_BATCHES;
}

void
sw_flow_run(SwWrite *write)
{
	write->subtransaction = GetCurrentSubTransactionId();
	dlist_push_head(&running_writes, &write->running);
	PG_TRY();
	{
		begin_events(write);
		write_all(write);
	}
	PG_FINALLY();
	{
		dlist_delete(&write->running);
	}
	PG_END_TRY();
	sw_events_end(write->events);
}

static void
show_earlier_rows(SwWrite *write)
{
	bool in_subtransaction = write->subtransaction != GetCurrentSubTransactionId();
	bool too_few = write->reading && write->locks_first && write->batch != NIL;
	bool too_many = write->completing && write->completed < write->sent;

	/* The loader could not send its rows again. */
	if (too_few || too_many || (in_subtransaction && write->loader != NULL))
		refuse_access(write);
	if (write->sent == write->prepared && write->loader == NULL)
		return;
	write->sent_before_function = write->sent;
	write->function_subtransaction = GetCurrentSubTransactionId();
	send_prepared_rows(write);
}

/* For a stable function that nobody expected to reach workers, so that it has no view of them. */
static void
hide_own_rows(SwWrite *write)
{
	if (write->has_sent)
		refuse_access(write);
	write->pace = SW_PACE_HOLD;
}

static bool
writes_table(const PlannedStmt *statement, Oid relid)
{
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *range = lfirst(cell);

		if (range->relid == relid && range->rellockmode == RowExclusiveLock)
			return true;
	}
	return false;
}

static void
before_access(Oid relid, EState *estate, bool deletes)
{
	dlist_iter each;

	sw_copy_before_access(relid);
	dlist_foreach(each, &running_writes)
	{
		SwWrite *write = dlist_container(SwWrite, running, each.cur);

		if (!sw_hierarchy_overlap(write->table, relid))
			continue;
		if (estate == NULL || estate->es_snapshot->curcid > write->node.ss.ps.state->es_output_cid)
		{
			write->pace = SW_PACE_EACH_ROW;
			show_earlier_rows(write);
		}
		else if (!sw_snapshot_covers_functions(write->node.ss.ps.state))
			hide_own_rows(write);
		write->function_writes +=
			deletes || (estate != NULL && writes_table(estate->es_plannedstmt, relid));
	}
}

void
sw_write_before_access(Oid relid, EState *estate)
{
	before_access(relid, estate, false);
}

void
sw_write_before_cascade(Oid relid)
{
	before_access(relid, NULL, true);
}

/* Rows that were sent for a function are lost with its subtransaction, and must be sent again. */
static void
on_subtransaction_event(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
						void *arg)
{
	dlist_iter each;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach(each, &running_writes)
	{
		SwWrite *write = dlist_container(SwWrite, running, each.cur);

		if (write->function_subtransaction < ended)
			continue;
		write->sent = write->sent_before_function;
		write->function_subtransaction = InvalidSubTransactionId;
	}
}

void
sw_flow_init(void)
{
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
