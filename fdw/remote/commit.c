/*
 * Committing on every node or on none.
 *
 * If one node has written or locked rows, it simply commits. Otherwise the workers prepare, the
 * coordinator's own commit makes a decision row durable, and the workers are told. Without that
 * row, recovery rolls them back. Once anything has committed, nothing here may raise an error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/timeout.h"

#include "deadlock.h"
#include "decision.h"
#include "point.h"
#include "snapshot.h"

/* How long a worker has to answer when we can no longer be interrupted. */
#define OUTCOME_TIMEOUT_MS 5000
#define CANCEL_TIMEOUT_MS 1000
#define ROLLBACK_TIMEOUT_MS 500

typedef struct Participant
{
	SwConnection *connection; /* NULL once it has ended its prepared transaction */
	char gid[SW_GID_SIZE];
} Participant;

static Participant *participants = NULL;
static int participant_count = 0; /* of those that have been sent PREPARE TRANSACTION */
static const SwPool *committed_on = NULL;

/*
 * A worker must not keep a sequence's value that a crash here would issue again. The record that
 * covers it may be any backend's, so flush all.
 */
static void
flush_sequences(void)
{
	XLogRecPtr end = GetXLogInsertRecPtr();

	/* At the start of a page, that points past a header which has not been written. */
	if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD)
		end -= SizeOfXLogLongPHD;
	else if (end % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		end -= SizeOfXLogShortPHD;
	XLogFlush(end);
}

static void
begin_one_phase(const SwPool *pool)
{
	flush_sequences();
	sw_point_pass(SW_POINT_BEFORE_ONE_PHASE);
	sw_gate_before_commit_on(sw_node_bit(pool->node_id));
	CHECK_FOR_INTERRUPTS();
	HOLD_CANCEL_INTERRUPTS();
}

/* A cancellation is passed on, and then the worker's answer decides what the client is told. */
static void
await_outcome(SwConnection *connection)
{
	while (connection->step_count > 0 && !QueryCancelPending && !sw_stall_is_victim())
	{
		if (!sw_pipeline_advance(connection))
			sw_pipeline_await(connection, SW_NO_DEADLINE);
	}
	if (connection->step_count > 0 &&
		!sw_cancel_and_drain(connection, sw_deadline_in(CANCEL_TIMEOUT_MS)))
		sw_connection_give_up(connection);
}

/* Cancellation has been held off. After a commit it stays so until the transaction ends. */
static void
conclude_one_phase(const SwPool *pool, const ErrorData *error)
{
	if (error == NULL)
	{
		committed_on = pool;
		return;
	}
	if (error->sqlerrcode == ERRCODE_CONNECTION_FAILURE)
	{
		QueryCancelPending = false;
		sw_error_outcome_unknown(pool, error);
	}
	RESUME_CANCEL_INTERRUPTS();
	CHECK_FOR_INTERRUPTS();
	sw_stall_raise_if_victim();
}

/* Runs a write that is the whole transaction, with no BEGIN, and waits for it. */
void
sw_commit_alone(SwRequest *request, const SwRoute *route, const SwCommand *command)
{
	MemoryContext memory = CurrentMemoryContext;

	begin_one_phase(request->pool);
	sw_request_send(request, route, command);
	PG_TRY();
	{
		await_outcome(route->connection);
	}
	PG_CATCH();
	{
		/* We could not keep the rows. The worker commits regardless. */
		MemoryContextSwitchTo(memory);

		ErrorData *cause = CopyErrorData();

		FlushErrorState();
		sw_error_outcome_unknown(request->pool, cause);
	}
	PG_END_TRY();
	conclude_one_phase(request->pool, request->error);
}

static void
commit_one_phase(SwConnection *connection)
{
	begin_one_phase(connection->pool);
	sw_transaction_send_end(connection, "COMMIT");
	await_outcome(connection);
	conclude_one_phase(connection->pool, connection->error);
	sw_transaction_check(connection);
}

static void
prepare_all(const List *connections)
{
	const char *prefix = sw_decision_prefix();
	ListCell *cell;

	participants =
		MemoryContextAlloc(TopTransactionContext, list_length(connections) * sizeof(Participant));
	foreach(cell, connections)
	{
		Participant *participant = &participants[participant_count];
		char sql[SW_GID_SIZE + 32];

		participant->connection = lfirst(cell);
		sw_decision_name(participant->gid, prefix, participant->connection->pool->node_id);
		snprintf(sql, sizeof(sql), "PREPARE TRANSACTION '%s'", participant->gid);
		sw_transit_record(participant->connection->pool, participant->gid);
		participant_count++;
		sw_transaction_send_end(participant->connection, sql);
	}
}

static SwNodeSet
unconfirmed_nodes(void)
{
	SwNodeSet nodes = 0;

	for (int i = 0; i < participant_count; i++)
	{
		if (participants[i].connection != NULL)
			nodes |= sw_node_bit(participants[i].connection->pool->node_id);
	}
	return nodes;
}

static void
commit_first_phase(const List *connections, bool local)
{
	ListCell *cell;

	sw_point_pass(SW_POINT_BEFORE_PREPARE);
	prepare_all(connections);
	sw_decision_record(unconfirmed_nodes());
	foreach(cell, connections)
	{
		sw_pipeline_drain(lfirst(cell), SW_NO_DEADLINE);
		sw_transaction_check(lfirst(cell));
	}
	sw_point_pass(SW_POINT_AFTER_PREPARE);
	sw_gate_enter_commit(unconfirmed_nodes() | (local ? SW_COORDINATOR_BIT : 0));

	/* Otherwise the local commit shows nothing, and readers of one node need not wait for it. */
	if (local)
		sw_gate_decide();
}

static void
settle(SwConnection *connection)
{
	sw_cancel_abandoned(connection);
	sw_pipeline_drain(connection, SW_NO_DEADLINE);
}

/* Returns the connections that have written or locked rows, and lets go of the others. */
static List *
end_readers(void)
{
	List *holders = NIL;
	ListCell *cell;

	foreach(cell, sw_transaction_pools())
	{
		SwPool *pool = lfirst(cell);
		SwConnection *connection = pool->main;
		dlist_iter iter;

		dlist_foreach(iter, &pool->connections)
			sw_cancel_abandoned(dlist_container(SwConnection, in_pool, iter.cur));
		if (connection == NULL)
			continue;
		settle(connection);

		/* A serializable reader can still fail, and then what it has read must not be trusted. */
		if (connection->intent != SW_INTENT_READ || IsolationIsSerializable())
		{
			sw_transaction_check(connection);
			holders = lappend(holders, connection);
		}
		else
			sw_transaction_send_end(connection, "COMMIT");
	}
	return holders;
}

static bool
any_wrote(const List *connections)
{
	ListCell *cell;

	foreach(cell, connections)
	{
		if (((SwConnection *) lfirst(cell))->intent == SW_INTENT_WRITE)
			return true;
	}
	return false;
}

static void
release_locks(const List *connections)
{
	ListCell *cell;

	foreach(cell, connections)
		sw_transaction_send_end(lfirst(cell), "COMMIT");
	foreach(cell, connections)
	{
		settle(lfirst(cell));
		sw_transaction_check(lfirst(cell));
	}
}

static void
before_local_commit(void)
{
	sw_snapshot_end_level(1, true);
	sw_view_release_unused();

	List *holders = end_readers();

	if (holders == NIL)
	{
		if (committed_on == NULL && TransactionIdIsValid(GetTopTransactionIdIfAny()))
			sw_gate_before_commit_on(SW_COORDINATOR_BIT);
		return;
	}

	bool local = sw_activity_local_commit_matters();

	if (!local && !any_wrote(holders))
		release_locks(holders);
	else if (!local && list_length(holders) == 1)
		commit_one_phase(linitial(holders));
	else
		commit_first_phase(holders, local);
}

/* PostgreSQL stops the statement's timer before it commits, but a worker may hang in between. */
void
sw_commit_before_local(void)
{
	bool timed = StatementTimeout > 0 && sw_transaction_pools() != NIL && committed_on == NULL &&
				 MyBackendType == B_BACKEND && ActivePortal == NULL &&
				 !get_timeout_active(STATEMENT_TIMEOUT);

	if (timed)
		enable_timeout_after(STATEMENT_TIMEOUT, StatementTimeout);
	before_local_commit();
	if (!timed)
		return;
	disable_timeout(STATEMENT_TIMEOUT, true);
	CHECK_FOR_INTERRUPTS();
}

/* Returns the number of connections that have yet to answer, and lists them. */
static int
collect_answers(SwConnection **waiting)
{
	int count = 0;

	for (int i = 0; i < participant_count; i++)
	{
		SwConnection *connection = participants[i].connection;

		if (connection == NULL)
			continue;
		while (sw_pipeline_advance(connection))
			continue;
		if (connection->step_count > 0)
			waiting[count++] = connection;
		else if (connection->error == NULL)
		{
			sw_transit_confirm(connection->pool->node_id, participants[i].gid);
			participants[i].connection = NULL;
		}
	}
	return count;
}

static void
send_verdict(const Participant *participant, const char *command)
{
	char sql[SW_GID_SIZE + 32];

	snprintf(sql, sizeof(sql), "%s PREPARED '%s'", command, participant->gid);
	sw_pipeline_send_now(participant->connection, sql);
}

static void
send_commits(void)
{
	for (int i = 0; i < participant_count; i++)
	{
		if (i < 2 && sw_point_fails(i == 0 ? SW_POINT_AFTER_DECISION : SW_POINT_BETWEEN_COMMITS))
		{
			while (i < participant_count)
				sw_connection_give_up(participants[i++].connection);
			return;
		}
		send_verdict(&participants[i], "COMMIT");
	}
}

static void
warn_unconfirmed(SwConnection *connection)
{
	if (connection->error == NULL)
		sw_connection_give_up(connection);
	ereport(
		WARNING,
		(errcode(ERRCODE_CONNECTION_FAILURE),
		 errmsg("worker %s has not confirmed the commit", connection->pool->address->label),
		 errdetail_internal("%s", connection->error->detail != NULL ? connection->error->detail
																	: connection->error->message),
		 errhint(
			 "The transaction is committed. It will be completed on that worker before anything is read there.")));
}

static void
commit_second_phase(void)
{
	SwConnection **waiting = palloc(participant_count * sizeof(SwConnection *));
	int count;

	sw_gate_decide();
	send_commits();

	TimestampTz deadline = sw_deadline_in(OUTCOME_TIMEOUT_MS);

	while ((count = collect_answers(waiting)) > 0 && !sw_deadline_passed(deadline))
	{
		sw_gate_narrow(unconfirmed_nodes());
		sw_pipeline_await_any(waiting, count, deadline);
	}
	if (unconfirmed_nodes() == 0)
		sw_gate_leave();
	else
	{
		sw_gate_narrow(unconfirmed_nodes());
		sw_gate_leave_in_doubt();
	}
	for (int i = 0; i < participant_count; i++)
	{
		if (participants[i].connection != NULL)
			warn_unconfirmed(participants[i].connection);
	}
	participant_count = 0;
}

/* A cancellation has come too late, unless it can still stop the procedure that is committing. */
static void
forget_late_cancellation(void)
{
	if (ActivePortal != NULL || !QueryCancelPending)
		return;
	QueryCancelPending = false;
	(void) get_timeout_indicator(STATEMENT_TIMEOUT, true);
}

void
sw_commit_after_local(void)
{
	if (participant_count == 0 && committed_on == NULL)
		return;
	if (participant_count > 0)
		commit_second_phase();
	forget_late_cancellation();

	/* An error resets the count, even if it is caught. */
	if (committed_on != NULL && QueryCancelHoldoffCount > 0)
		RESUME_CANCEL_INTERRUPTS();
	committed_on = NULL;
}

/* The abort goes on to wait for the answers. What cannot be rolled back now is left to recovery. */
static void
roll_back_prepared(void)
{
	for (int i = 0; i < participant_count; i++)
	{
		SwConnection *connection = participants[i].connection;

		connection->settings_version = 0;
		if (!sw_cancel_and_drain(connection, sw_deadline_in(ROLLBACK_TIMEOUT_MS)))
			sw_connection_give_up(connection);
		else if (connection->error == NULL)
		{
			send_verdict(&participants[i], "ROLLBACK");
			connection->ending = true;
		}
	}
	participant_count = 0;
}

void
sw_commit_abort(void)
{
	if (participant_count > 0)
		roll_back_prepared();
	if (committed_on != NULL)
		ereport(WARNING, (errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
						  errmsg("the transaction had already committed on worker %s",
								 committed_on->address->label)));
	committed_on = NULL;
}
