/*
 * A request's life: sending it along its route, reading its answer, and freeing it.
 *
 * A memory context's callbacks cannot be withdrawn, so each context has one callback for all of its
 * requests, and the requests themselves live elsewhere.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "snapshot.h"

#define COPY_BACKLOG_BYTES ((size_t) 1024 * 1024)

typedef struct Owner
{
	MemoryContextCallback on_reset;
	dlist_head requests;
} Owner;

static void
destroy(SwRequest *request)
{
	if (request->connection != NULL)
		sw_pipeline_detach(request->connection, request);
	dlist_delete(&request->in_owner);
	sw_rows_discard(request);
	sw_error_clear(&request->error);
	if (request->row.values != NULL)
		pfree(request->row.values);
	pfree(request);
}

static void
destroy_owned(void *arg)
{
	Owner *owner = arg;

	while (!dlist_is_empty(&owner->requests))
		destroy(dlist_head_element(SwRequest, in_owner, &owner->requests));
}

static Owner *
current_owner(void)
{
	for (MemoryContextCallback *callback = CurrentMemoryContext->reset_cbs; callback != NULL;
		 callback = callback->next)
	{
		if (callback->func == destroy_owned)
			return callback->arg;
	}

	Owner *owner = palloc(sizeof(Owner));

	owner->on_reset = (MemoryContextCallback){.func = destroy_owned, .arg = owner};
	dlist_init(&owner->requests);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &owner->on_reset);
	return owner;
}

SwRequest *
sw_request_create(SwPool *pool, int flags)
{
	Owner *owner = current_owner();
	SwRequest *request = MemoryContextAllocZero(sw_remote_memory, sizeof(SwRequest));

	request->pool = pool;
	request->flags = flags;
	dlist_push_tail(&owner->requests, &request->in_owner);
	return request;
}

/* The prelude cannot share a flight with the simple protocol. */
static void
send_simple(SwConnection *connection, const SwCommand *command)
{
	if (connection->step_count > 0)
	{
		if (sw_pipeline_step(connection, connection->step_count - 1)->kind != SW_STEP_SYNC)
			sw_pipeline_sync(connection);
		sw_pipeline_drain(connection, SW_NO_DEADLINE);
		sw_transaction_check(connection);
	}
	sw_pipeline_simple(connection, command->sql)->kind = SW_STEP_COMMAND;
}

static void
send_sequels(SwConnection *connection, const List *sequels)
{
	ListCell *cell;

	foreach(cell, sequels)
		sw_statement_send(connection, &(SwCommand){lfirst(cell), SW_COMMAND_PREPARE})->kind =
			SW_STEP_CONTROL;
}

/* Ties the newest steps to the request. */
static void
claim_steps(SwRequest *request, const SwRoute *route, int count, int contained_count)
{
	SwConnection *connection = route->connection;

	for (int i = 0; i < Min(count, connection->step_count); i++)
	{
		SwStep *step = sw_pipeline_step(connection, connection->step_count - 1 - i);

		step->request = request;
		step->ends_request = i == 0;
		step->contained = i < contained_count;
	}
	request->connection = connection;
}

void
sw_request_send(SwRequest *request, const SwRoute *route, const SwCommand *command)
{
	SwConnection *connection = route->connection;
	bool streams = (command->flags & SW_COMMAND_STREAM) != 0;
	bool harmless = route->guarded || !route->transaction;

	sw_transaction_make_way(route);

	int before = connection->step_count;

	sw_transaction_send_prelude(route, command->flags);
	if (command->flags & (SW_COMMAND_SCRIPT | SW_COMMAND_COPY))
	{
		send_simple(connection, command);
		claim_steps(request, route, 1, harmless ? 1 : 0);
	}
	else
	{
		if (route->anchor != 0)
			command = sw_anchor_send_open(connection, route->anchor, command);

		int after_prelude = route->transaction ? connection->step_count : before;

		/* Tells us that the guard is in place, while the command still runs. */
		if (route->guarded && after_prelude > before)
			PQsendFlushRequest(connection->pg);
		sw_statement_send(connection, command)->streams = streams;
		send_sequels(connection, command->sequels);
		sw_pipeline_sync(connection);
		claim_steps(request, route, Max(connection->step_count - before, 1),
					harmless ? connection->step_count - after_prelude : 0);
		connection->last_runs_alone = streams || harmless;
	}
	connection->last_level = route->level;
	connection->last_cancellable = harmless;
	connection->last_abandoned = false;
	connection->last_snapshot = route->snapshot;
	connection->last_for_cursor = route->snapshot != NULL && route->snapshot->started_early;

	/* A caller that holds off cancellation watches for it itself, as it waits for the answer. */
	if (QueryCancelHoldoffCount == 0)
		sw_pipeline_flush(connection, SW_NO_DEADLINE);
}

/* Runs a script on a free connection, outside the transaction. Its error is not raised. */
SwRequest *
sw_request_ask(SwConnection *connection, const char *sql, TimestampTz deadline)
{
	SwRequest *request = sw_request_create(connection->pool, SW_COMMAND_SCRIPT);

	sw_pipeline_simple(connection, sql)->kind = SW_STEP_COMMAND;
	claim_steps(request, &(SwRoute){.connection = connection}, 1, 1);
	if (!sw_pipeline_drain(connection, deadline))
		sw_connection_give_up(connection);
	return request;
}

void
sw_request_check(SwRequest *request)
{
	if (unlikely(request->held))
		elog(ERROR, "a request was read before sw_snapshot_sent");
	if (unlikely(request->error != NULL))
		sw_error_raise(request->error, request->pool->node_id, request->filter,
					   request->filter_arg);
}

void
sw_request_filter_errors(SwRequest *request, SwErrorFilter filter, void *arg)
{
	request->filter = filter;
	request->filter_arg = arg;
}

static void
make_progress(SwConnection *connection)
{
	if (!sw_pipeline_advance(connection))
		sw_pipeline_await(connection, SW_NO_DEADLINE);
}

/* A script's rows count only once it is known that no statement follows. */
static bool
is_readable(const SwRequest *request)
{
	return request->connection == NULL || request->error != NULL ||
		   (!(request->flags & SW_COMMAND_SCRIPT) && sw_rows_available(request));
}

/* Lets go of the last row, so that the next can take its place rather than spill. */
static void
release_row(SwRequest *request)
{
	if (!sw_rows_available(request))
		sw_rows_next(request);
}

void
sw_request_await_answer(SwRequest *request)
{
	while (!is_readable(request))
		make_progress(request->connection);
}

const SwRow *
sw_request_next(SwRequest *request)
{
	release_row(request);
	sw_request_await_answer(request);

	/* An error comes after the rows that preceded it, which may be all that the reader wants. */
	if (!sw_rows_available(request))
		sw_request_check(request);
	return sw_rows_next(request);
}

/* Advancing one request's connection can make an earlier one readable, hence the two passes. */
static int
find_readable(SwRequest **requests, int count)
{
	static unsigned int turn = 0;

	for (int i = 0; i < count; i++)
	{
		if (requests[i] == NULL)
			continue;
		release_row(requests[i]);
		while (!is_readable(requests[i]) && sw_pipeline_advance(requests[i]->connection))
			continue;
	}
	turn++;
	for (int i = 0; i < count; i++)
	{
		int position = (int) ((turn + i) % count);

		if (requests[position] != NULL && is_readable(requests[position]))
			return position;
	}
	return -1;
}

int
sw_request_wait_any(SwRequest **requests, int count)
{
	int position;

	while ((position = find_readable(requests, count)) < 0)
	{
		SwConnection **connections = palloc(count * sizeof(SwConnection *));
		int waiting = 0;

		for (int i = 0; i < count; i++)
		{
			if (requests[i] != NULL)
				connections[waiting++] = requests[i]->connection;
		}
		if (waiting == 0)
			elog(ERROR, "there is no request to wait for");
		sw_pipeline_await_any(connections, waiting, SW_NO_DEADLINE);
		pfree(connections);
	}
	return position;
}

uint64
sw_request_finish(SwRequest *request)
{
	while (request->connection != NULL && request->error == NULL)
	{
		if (request->connection->copy == SW_COPY_IN)
			elog(ERROR, "COPY to a worker has not ended");
		sw_rows_discard(request);
		make_progress(request->connection);
	}
	sw_request_check(request);

	uint64 processed = request->processed;

	destroy(request);
	return processed;
}

void
sw_request_abandon(SwRequest *request)
{
	SwConnection *connection = request->connection;

	destroy(request);
	if (connection != NULL)
		sw_cancel_abandoned(connection);
}

static SwConnection *
await_copy_in(SwRequest *request)
{
	while (request->connection != NULL && request->connection->copy != SW_COPY_IN)
		make_progress(request->connection);
	sw_request_check(request);
	if (request->connection == NULL)
		elog(ERROR, "the worker expects no COPY data");
	return request->connection;
}

static void
check_copy_call(SwRequest *request, SwConnection *connection, int outcome)
{
	if (outcome != 1)
		sw_connection_lose(connection, sw_error_of_loss(request->pool->address->label,
														PQerrorMessage(connection->pg)));
	sw_request_check(request);
}

void
sw_request_copy_send(SwRequest *request, const char *data, int length)
{
	SwConnection *connection = await_copy_in(request);

	check_copy_call(request, connection, PQputCopyData(connection->pg, data, length));
	connection->copy_backlog += length;
	if (connection->copy_backlog < COPY_BACKLOG_BYTES)
		return;
	sw_pipeline_flush(connection, SW_NO_DEADLINE);
	connection->copy_backlog = 0;
	sw_request_check(request);
}

void
sw_request_copy_end(SwRequest *request)
{
	SwConnection *connection = await_copy_in(request);

	check_copy_call(request, connection, PQputCopyEnd(connection->pg, NULL));
	connection->copy = SW_COPY_NONE;
	sw_pipeline_flush(connection, SW_NO_DEADLINE);
}

void
sw_remote_run_scripts(const List *node_ids, const List *scripts)
{
	List *requests = NIL;
	ListCell *node;
	ListCell *cell;

	forboth(node, node_ids, cell, scripts)
	{
		SwCommand command = {.sql = lfirst(cell), .flags = SW_COMMAND_SCRIPT};

		if (command.sql != NULL)
			requests = lappend(requests,
							   sw_remote_start(lfirst_int(node), NULL, SW_INTENT_WRITE, &command));
	}
	foreach(cell, requests)
		sw_request_finish(lfirst(cell));
	list_free(requests);
}
