/*
 * Sending to a connection, and matching what comes back with what was sent.
 *
 * The connection's ring has one step for each thing that libpq has been given, in order. Anything
 * may be sent to a lost connection: the step fails when it is awaited. Scripts and COPY need the
 * simple protocol, so they leave pipeline mode and are alone in the ring.
 */
#include "postgres.h"

#include <poll.h>

#include "miscadmin.h"
#include "storage/pmsignal.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "connection.h"
#include "deadlock.h"

/* How late a stall is noticed, or a signal that just misses poll(). */
#define POLL_SLICE_MS 50

static int64 round_trips = 0;
static bool sending = false; /* nothing has been awaited since the last send */

PG_FUNCTION_INFO_V1(sw_round_trips);

Datum
sw_round_trips(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(round_trips);
}

SwStep *
sw_pipeline_step(SwConnection *connection, int position)
{
	return &connection
				->steps[(connection->first_step + position) & (connection->step_capacity - 1)];
}

static void
lose(SwConnection *connection)
{
	sw_connection_lose(connection, sw_error_of_loss(connection->pool->address->label,
													PQerrorMessage(connection->pg)));
}

static void
grow_ring(SwConnection *connection)
{
	SwStep *steps =
		MemoryContextAlloc(connection->memory, sizeof(SwStep) * 2 * connection->step_capacity);

	for (int i = 0; i < connection->step_count; i++)
		steps[i] = *sw_pipeline_step(connection, i);
	pfree(connection->steps);
	connection->steps = steps;
	connection->step_capacity *= 2;
	connection->first_step = 0;
}

/* Records a libpq call, given what it returned. The step is valid until the next push. */
SwStep *
sw_pipeline_push(SwConnection *connection, SwStepKind kind, int sent)
{
	if (!sent && connection->pg != NULL)
		lose(connection);
	if (connection->step_count == connection->step_capacity)
		grow_ring(connection);

	SwStep *step = sw_pipeline_step(connection, connection->step_count++);

	*step = (SwStep){.kind = kind};
	if (!sending)
		round_trips++;
	sending = true;
	return step;
}

void
sw_pipeline_enter(SwConnection *connection)
{
	if (connection->pg != NULL && !PQenterPipelineMode(connection->pg))
		lose(connection);
}

SwStep *
sw_pipeline_control(SwConnection *connection, const char *sql)
{
	return sw_pipeline_push(connection, SW_STEP_CONTROL,
							PQsendQueryParams(connection->pg, sql, 0, NULL, NULL, NULL, NULL, 0));
}

SwStep *
sw_pipeline_sync(SwConnection *connection)
{
	return sw_pipeline_push(connection, SW_STEP_SYNC, PQpipelineSync(connection->pg));
}

/* The connection must owe no answers. */
SwStep *
sw_pipeline_simple(SwConnection *connection, const char *sql)
{
	connection->last_runs_alone = true;
	return sw_pipeline_push(connection, SW_STEP_CONTROL,
							PQexitPipelineMode(connection->pg) && PQsendQuery(connection->pg, sql));
}

/* Sends one statement, as one message unless it must queue behind others. */
void
sw_pipeline_send_now(SwConnection *connection, const char *sql)
{
	connection->last_cancellable = false;
	connection->last_abandoned = false;
	if (connection->step_count == 0)
		sw_pipeline_simple(connection, sql);
	else
	{
		sw_pipeline_control(connection, sql);
		sw_pipeline_sync(connection);
	}
}

static void
pop_step(SwConnection *connection)
{
	const SwStep *step = sw_pipeline_step(connection, 0);

	if (step->ends_request && step->request != NULL)
	{
		step->request->connection = NULL;
		step->request->signalled = true;
	}
	connection->first_step = (connection->first_step + 1) & (connection->step_capacity - 1);
	connection->step_begun = false;
	if (--connection->step_count > 0)
		return;
	connection->last_runs_alone = false;
	connection->last_for_cursor = false;
	connection->ending = false;
	connection->last_abandoned = false;
	if (!connection->in_transaction)
		connection->settings_uncommitted = false;
}

static void
fail_request(SwRequest *request, const ErrorData *error)
{
	if (request != NULL && request->error == NULL)
		request->error = sw_error_copy(error);
}

/* Ends every step with this error. */
void
sw_pipeline_fail(SwConnection *connection, const ErrorData *error)
{
	connection->copy = SW_COPY_NONE;
	while (connection->step_count > 0)
	{
		fail_request(sw_pipeline_step(connection, 0)->request, error);
		pop_step(connection);
	}
}

/* The answer to this request, or with NULL to any, will be thrown away. */
void
sw_pipeline_detach(SwConnection *connection, const SwRequest *request)
{
	for (int i = 0; i < connection->step_count; i++)
	{
		SwStep *step = sw_pipeline_step(connection, i);

		if (step->request == NULL || (request != NULL && step->request != request))
			continue;
		if (i == connection->step_count - 1)
			connection->last_abandoned = true;
		step->request->connection = NULL;
		step->request = NULL;
	}
}

static void
undo_step(SwConnection *connection, const SwStep *step)
{
	if (step->kind == SW_STEP_PARSE)
		sw_statement_forget(connection, step->statement);
	else if (step->kind == SW_STEP_DEALLOCATE)
		connection->stale = true;
	else if (step->kind == SW_STEP_CLAIM)
		connection->claimed = false;
}

static void
take_error(SwConnection *connection, const SwStep *step, const PGresult *result)
{
	ErrorData *error = sw_error_of_result(result, connection->pool->address->label);

	if (error->sqlerrcode == ERRCODE_CONNECTION_FAILURE ||
		(step->kind == SW_STEP_CLAIM && sw_claim_explain(&error, connection->pool->address)))
	{
		sw_connection_lose(connection, error);
		return;
	}
	undo_step(connection, step);
	sw_settings_rolled_back(connection);

	/* After the first error, the worker only says that the transaction is aborted. */
	fail_request(step->request, connection->error != NULL ? connection->error : error);
	if (step->contained && connection->guard == SW_GUARD_CLEAN)
		connection->guard = SW_GUARD_DIRTY;
	if (!step->contained && connection->error == NULL)
		connection->error = error;
	else
		FreeErrorData(error);
}

static void
take_rows(const SwStep *step, PGresult *result)
{
	if (step->kind != SW_STEP_COMMAND || step->request == NULL)
	{
		PQclear(result);
		return;
	}

	/* With rows in chunks, the tag may come with the last chunk rather than after it. */
	if (*PQcmdStatus(result) != '\0')
		step->request->processed = strtou64(PQcmdTuples(result), NULL, 10);
	sw_rows_add_result(step->request, result);
}

static void
take_result(SwConnection *connection, const SwStep *step, PGresult *result)
{
	switch (PQresultStatus(result))
	{
		case PGRES_PIPELINE_SYNC:
			pop_step(connection);
			break;
		case PGRES_PIPELINE_ABORTED:
			undo_step(connection, step);
			break;
		case PGRES_COPY_IN:
			connection->copy = SW_COPY_IN;
			connection->copy_backlog = 0;
			break;
		case PGRES_COPY_OUT:
			connection->copy = SW_COPY_OUT;
			break;
		case PGRES_FATAL_ERROR:
		case PGRES_BAD_RESPONSE:
			take_error(connection, step, result);
			break;
		default:
			take_rows(step, result);
			return;
	}
	PQclear(result);
}

static bool
advance_copy_out(SwConnection *connection, const SwStep *step)
{
	char *data;
	int length = PQgetCopyData(connection->pg, &data, true);

	if (length == -1)
		connection->copy = SW_COPY_NONE;
	else if (length < 0)
		lose(connection);
	else if (length > 0 && step->request != NULL)
		sw_rows_add_copy_data(step->request, data, length);
	else if (length > 0)
		PQfreemem(data);
	return length != 0;
}

/* Deals with one thing that has been received. Returns false if there is none. */
bool
sw_pipeline_advance(SwConnection *connection)
{
	if (connection->step_count == 0 || connection->copy == SW_COPY_IN)
		return false;
	if (unlikely(connection->pg == NULL))
	{
		sw_pipeline_fail(connection, connection->error);
		return true;
	}

	const SwStep *step = sw_pipeline_step(connection, 0);

	if (connection->copy == SW_COPY_OUT)
		return advance_copy_out(connection, step);

	/* libpq accepts this only between reaching the command and parsing its first row. */
	if (step->streams && !connection->step_begun)
		sw_set_streaming_mode(connection->pg);
	connection->step_begun = true;
	if (PQisBusy(connection->pg))
		return false;

	PGresult *result = PQgetResult(connection->pg);

	if (result != NULL)
		take_result(connection, step, result);
	else if (PQstatus(connection->pg) == CONNECTION_BAD)
		lose(connection);
	else if (step->kind != SW_STEP_SYNC)
		pop_step(connection);
	return true;
}

/* The only notices that workers are asked for are those of shardwright.snapshot_taken(). */
void
sw_pipeline_on_notice(void *connection, const PGresult *notice)
{
	if (((SwConnection *) connection)->step_count == 0)
		return;

	SwRequest *request = sw_pipeline_step(connection, 0)->request;

	if (request != NULL)
		request->signalled = true;
}

static void
receive(SwConnection *connection)
{
	sw_stall_end();
	if (!PQconsumeInput(connection->pg))
		lose(connection);
}

static void
note_silence(TimestampTz deadline)
{
	if (deadline != SW_NO_DEADLINE)
		return;
	sw_check_client();
	sw_stall_continue();
}

/* Sleeps until something may have happened. Returns false if the deadline has passed instead. */
bool
sw_pipeline_await(SwConnection *connection, TimestampTz deadline)
{
	WaitEvent event;

	CHECK_FOR_INTERRUPTS();
	if (connection->pg == NULL)
		return true;

	int unsent = PQflush(connection->pg);

	if (unsent < 0)
	{
		lose(connection);
		return true;
	}
	sending = false;
	if (unsent)
		ModifyWaitEvent(connection->waits, 0, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE, NULL);

	long slice = sw_deadline_slice(deadline);
	int count = WaitEventSetWait(connection->waits, Min(slice, POLL_SLICE_MS), &event, 1,
								 PG_WAIT_EXTENSION);

	if (unsent)
		ModifyWaitEvent(connection->waits, 0, WL_SOCKET_READABLE, NULL);
	if (count > 0 && !(event.events & WL_LATCH_SET))
		receive(connection);
	else
	{
		if (count > 0)
			ResetLatch(MyLatch);
		note_silence(deadline);
	}
	return !sw_deadline_passed(deadline);
}

/* Each connection must have been advanced as far as it goes. poll() needs no set to be built. */
void
sw_pipeline_await_any(SwConnection **connections, int count, TimestampTz deadline)
{
	if (count == 1)
	{
		sw_pipeline_await(connections[0], deadline);
		return;
	}
	CHECK_FOR_INTERRUPTS();

	struct pollfd *sockets = palloc(count * sizeof(struct pollfd));
	long slice = sw_deadline_slice(deadline);

	for (int i = 0; i < count; i++)
	{
		PGconn *pg = connections[i]->pg;

		sockets[i] = (struct pollfd){.fd = PQsocket(pg), .events = POLLIN};
		if (pg != NULL && PQflush(pg) != 0)
			sockets[i].events |= POLLOUT;
	}
	sending = false;
	pgstat_report_wait_start(PG_WAIT_EXTENSION);

	int ready = poll(sockets, count, (int) Min(slice, POLL_SLICE_MS));

	pgstat_report_wait_end();
	if (ready == 0 && !PostmasterIsAlive())
		ereport(FATAL, (errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the postmaster has exited")));
	if (ready <= 0)
		note_silence(deadline);
	for (int i = 0; ready > 0 && i < count; i++)
	{
		if (sockets[i].revents != 0 && connections[i]->pg != NULL)
			receive(connections[i]);
	}
	pfree(sockets);
}

/* Waits until all is sent. It receives meanwhile, or both ends could block on full buffers. */
bool
sw_pipeline_flush(SwConnection *connection, TimestampTz deadline)
{
	while (connection->pg != NULL && PQflush(connection->pg) != 0)
	{
		if (!sw_pipeline_await(connection, deadline))
			return false;
	}
	return true;
}

/* Waits for every answer. Returns false if the deadline passed first. */
bool
sw_pipeline_drain(SwConnection *connection, TimestampTz deadline)
{
	for (bool in_time = true;;)
	{
		while (sw_pipeline_advance(connection))
			continue;
		if (connection->step_count == 0)
			return true;
		if (!in_time)
			return false;
		if (connection->copy != SW_COPY_IN)
			in_time = sw_pipeline_await(connection, deadline);
		else if (PQputCopyEnd(connection->pg, "the coordinator gave up") == 1)
			connection->copy = SW_COPY_NONE;
		else
			lose(connection);
	}
}
