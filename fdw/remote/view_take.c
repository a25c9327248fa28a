/*
 * Takes views of several nodes inside the gate, so that all show the same instant.
 *
 * If a commit gave up waiting for us, they are dropped and taken again. A node that is not known to
 * be needed may be missed, which is an error only if it is used.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog.h"
#include "decision.h"
#include "point.h"
#include "snapshot.h"

/* For a node that the statement may never need. */
#define OPTIONAL_TIMEOUT_MS 2000

/* One node's part in taking a view. */
typedef struct Taking
{
	SwPool *pool;
	bool optional;
	bool missed;
	bool pins;
	SwConnection *connection;
	SwView *view;
} Taking;

static void
fail(Taking *taking, ErrorData *error)
{
	if (!taking->optional)
		sw_error_raise_and_free(error);
	FreeErrorData(error);
	taking->missed = true;
}

static TimestampTz
deadline_of(const Taking *taking)
{
	return taking->optional ? sw_deadline_in(OPTIONAL_TIMEOUT_MS) : SW_NO_DEADLINE;
}

static void
settle(Taking *taking)
{
	ErrorData *error =
		taking->missed ? NULL : sw_recovery_settle(taking->pool, deadline_of(taking));

	if (error != NULL)
		fail(taking, error);
}

/* Does all that can take long, which is better done outside the gate. */
static void
get_ready(Taking *taking, const SwViewRequest *request)
{
	SwPool *pool = taking->pool;
	ErrorData *error;

	/* Left by an attempt that came to nothing. */
	if (request->token == 0 && pool->main != NULL)
		sw_transaction_end_reading(pool->main);
	if (sw_transaction_has_written(pool))
		taking->optional = false;
	else
		taking->pins = request->token != 0 && sw_view_can_pin(pool);
	settle(taking);
	if (taking->missed)
		return;
	if (!taking->pins && pool->main != NULL)
	{
		taking->optional = false;
		taking->connection = pool->main;
		sw_transaction_make_way(&(SwRoute){.connection = pool->main, .level = request->level});
	}
	else if ((taking->connection = sw_pool_try_take(pool, NULL, deadline_of(taking), &error)) ==
			 NULL)
		fail(taking, error);
}

/* Parsing a query takes the transaction's snapshot, so it need not be planned or run. */
static void
send_snapshot(SwConnection *connection)
{
	sw_pipeline_push(connection, SW_STEP_CONTROL,
					 PQsendPrepare(connection->pg, "", "SELECT", 0, NULL));
}

static void
send_taking(Taking *taking, const SwViewRequest *request)
{
	SwConnection *connection = taking->connection;

	if (request->token != 0)
		taking->view = sw_view_add(request->token, taking->pool);
	if (taking->pins)
	{
		taking->view->pin = connection;
		connection->pinned = true;
	}
	sw_transaction_begin_flight(connection, request->level);
	if (request->token == 0 || taking->pins)
		send_snapshot(connection);
	else
		sw_view_declare_anchor(taking->view, connection);
	sw_pipeline_sync(connection);
}

static void
await_taking(Taking *taking, TimestampTz optional_deadline)
{
	SwConnection *connection = taking->connection;

	if (!sw_pipeline_drain(connection, taking->optional ? optional_deadline : SW_NO_DEADLINE))
		sw_connection_give_up(connection);
	if (connection->error == NULL)
		return;
	fail(taking, sw_error_copy(connection->error));
	if (taking->view != NULL)
		taking->view->token = 0;
	else
		sw_transaction_end_reading(connection);
}

static TransactionId *
copy_xids(TransactionId *old, int old_count, const TransactionId *xids, int count)
{
	if (count > old_count)
		old = MemoryContextAlloc(TopTransactionContext, count * sizeof(TransactionId));
	if (count > 0)
		memcpy(old, xids, count * sizeof(TransactionId));
	return old;
}

/*
 * Moves a snapshot that has not been used yet on to a later one, in place, because scans already
 * point to it. Its xmin is what it is registered by, and an early one is still true.
 */
void
sw_view_overwrite_local(Snapshot snapshot, Snapshot later)
{
	if (snapshot == later)
		return;
	Assert(snapshot->copied);
	snapshot->xip = copy_xids(snapshot->xip, (int) snapshot->xcnt, later->xip, (int) later->xcnt);
	snapshot->xcnt = later->xcnt;
	snapshot->subxip = copy_xids(snapshot->subxip, snapshot->suboverflowed ? 0 : snapshot->subxcnt,
								 later->subxip, later->subxcnt);
	snapshot->subxcnt = later->subxcnt;
	snapshot->suboverflowed = later->suboverflowed;
	snapshot->xmax = later->xmax;
}

static bool
attempt(Taking *takings, int count, const SwViewRequest *request, int number)
{
	SwNodeSet nodes = request->local != NULL ? SW_COORDINATOR_BIT : 0;
	bool gated = count > 1 || request->local != NULL;

	for (int i = 0; i < count; i++)
	{
		if (!takings[i].missed)
			get_ready(&takings[i], request);
		if (!takings[i].missed)
			nodes |= sw_node_bit(takings[i].pool->node_id);
	}
	if (gated && nodes != 0)
		sw_gate_enter_snapshot(nodes, number);
	else
		sw_gate_before_snapshot_on(nodes);
	for (int i = 0; i < count; i++)
	{
		settle(&takings[i]);
		if (!takings[i].missed)
			send_taking(&takings[i], request);
		if (gated && i == 0)
			sw_point_pass(SW_POINT_BETWEEN_SNAPSHOTS);
	}
	if (request->local != NULL)
		sw_view_overwrite_local(request->local, GetLatestSnapshot());

	TimestampTz deadline = sw_deadline_in(OPTIONAL_TIMEOUT_MS);

	for (int i = 0; i < count && (gated || request->at_once); i++)
	{
		if (!takings[i].missed)
			await_taking(&takings[i], deadline);
	}
	return sw_gate_leave();
}

/* Lists the nodes of which the token has no view yet, and returns their number. */
static int
list_takings(const SwViewRequest *request, Taking *takings)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, sw_catalog_nodes())
	{
		const SwNode *node = lfirst(cell);
		bool needed = list_member_int(request->needed, node->id);

		if (!needed && (!request->others_too || node->inherited))
			continue;

		SwPool *pool = sw_pool_of(node->id);

		sw_transaction_use(pool);
		if (request->token == 0 || sw_view_find(request->token, pool) == NULL)
			takings[count++] = (Taking){.pool = pool, .optional = !needed};
	}
	return count;
}

void
sw_view_take(const SwViewRequest *request)
{
	if (request->others_too && request->token != 0)
		LockRelationOid(sw_catalog_relid(SW_PLACEMENT_LOCK), RowExclusiveLock);

	Taking *takings = palloc(list_length(sw_catalog_nodes()) * sizeof(Taking));
	int count = list_takings(request, takings);

	for (int number = 0; count > 0 && !attempt(takings, count, request, number); number++)
	{
		for (int i = 0; i < count; i++)
		{
			if (takings[i].view != NULL)
				takings[i].view->token = 0;
			takings[i].view = NULL;
		}
		sw_view_release_unused();
	}
	for (int i = 0; i < count; i++)
	{
		if (request->token == 0)
			takings[i].pool->view_missed = takings[i].missed;
		else if (takings[i].missed)
			sw_view_add(request->token, takings[i].pool)->missed = true;
	}
	pfree(takings);
}
