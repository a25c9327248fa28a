/*
 * Lasting views of workers, all taken at one instant.
 *
 * Where the transaction has not written, a view pins a connection of its own in a REPEATABLE READ
 * transaction, which keeps streaming and parallel plans. Where it has, the view must see those
 * writes and so is an anchor on the main connection (anchor.c).
 *
 * In a REPEATABLE READ transaction the main connections are the view. A statement then needs an
 * anchor only to hide later writes, so that is deferred until one is about to be made.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog.h"
#include "decision.h"
#include "point.h"
#include "snapshot.h"

/* Further views of the node become anchors, so that cursors cannot use up its connections. */
#define MOST_PINS_PER_NODE 2

/* For a node that the statement may never need. */
#define OPTIONAL_TIMEOUT_MS 2000

typedef struct View
{
	SwToken token; /* 0 once it is not wanted */
	SwPool *pool;
	SwConnection *pin;
	uint64 anchor; /* 0 if there is none */
	int anchor_level;
	bool missed;
} View;

/* One node's part in taking a view. */
typedef struct Taking
{
	SwPool *pool;
	bool optional;
	bool missed;
	bool pins;
	SwConnection *connection;
	View *view;
} Taking;

static List *views = NIL;

static View *
find_view(SwToken token, const SwPool *pool)
{
	ListCell *cell;

	foreach(cell, views)
	{
		View *view = lfirst(cell);

		if (view->token == token && view->pool == pool)
			return view;
	}
	return NULL;
}

static View *
add_view(SwToken token, SwPool *pool)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	View *view = palloc0(sizeof(View));

	view->token = token;
	view->pool = pool;
	views = lappend(views, view);
	MemoryContextSwitchTo(caller);
	return view;
}

static int
count_pins(const SwPool *pool)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, views)
		count += ((View *) lfirst(cell))->pool == pool && ((View *) lfirst(cell))->pin != NULL;
	return count;
}

static bool
has_written(const SwPool *pool)
{
	return pool->main != NULL && pool->main->intent == SW_INTENT_WRITE;
}

static bool
can_spare_connection(SwPool *pool)
{
	return count_pins(pool) + sw_pool_count_cursors(pool) < MOST_PINS_PER_NODE;
}

/* Not on a main connection, where its rows would spill, unless an anchor's would do so too. */
bool
sw_view_can_be_command(const List *node_ids)
{
	ListCell *cell;

	foreach(cell, node_ids)
	{
		SwPool *pool = sw_pool_of(lfirst_int(cell));

		if (pool->main != NULL ? !has_written(pool) : !can_spare_connection(pool))
			return false;
	}
	return true;
}

/* Nobody waits for the answer. */
static void
end_reading(SwConnection *connection)
{
	sw_cancel_abandoned(connection);
	sw_pipeline_drain(connection, SW_NO_DEADLINE);
	if (connection->error != NULL && connection->pg != NULL)
	{
		sw_error_clear(&connection->error);
		connection->guard = SW_GUARD_NONE;
	}
	sw_transaction_send_end(connection, "COMMIT");
}

/* Closing an anchor is not worth a message of its own, so it waits for the next to be declared. */
void
sw_view_release_unused(void)
{
	ListCell *cell;

	foreach(cell, views)
	{
		View *view = lfirst(cell);

		if (sw_snapshot_token_is_live(view->token))
			continue;
		view->token = 0;
		if (view->pin != NULL)
			end_reading(view->pin);
		if (view->anchor == 0)
		{
			views = foreach_delete_current(views, cell);
			pfree(view);
		}
	}
}

static void
declare_anchor(View *view, SwConnection *connection)
{
	static uint64 last_anchor = 0;
	ListCell *cell;

	foreach(cell, views)
	{
		View *old = lfirst(cell);

		if (old->token == 0 && old->anchor != 0 && old->pool == view->pool)
		{
			sw_anchor_send_close(connection, old->anchor);
			old->anchor = 0;
		}
	}
	view->anchor = ++last_anchor;
	view->anchor_level = GetCurrentTransactionNestLevel();
	sw_anchor_send_declare(connection, view->anchor);
}

static void
begin_flight(SwConnection *connection, int level)
{
	SwRoute route = {.connection = connection, .level = level, .transaction = true};

	sw_transaction_make_way(&route);
	sw_transaction_send_prelude(&route, 0);
	connection->last_level = level;
	connection->last_cancellable = false;
}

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
		end_reading(pool->main);
	if (has_written(pool))
		taking->optional = false;
	else
		taking->pins = request->token != 0 && can_spare_connection(pool);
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

static void
send_taking(Taking *taking, const SwViewRequest *request)
{
	SwConnection *connection = taking->connection;

	if (request->token != 0)
		taking->view = add_view(request->token, taking->pool);
	if (taking->pins)
	{
		taking->view->pin = connection;
		connection->pinned = true;
	}
	begin_flight(connection, request->level);
	if (request->token == 0 || taking->pins)
		sw_pipeline_control(connection, "SELECT");
	else
		declare_anchor(taking->view, connection);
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
		end_reading(connection);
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
		if (request->token == 0 || find_view(request->token, pool) == NULL)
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
			add_view(request->token, takings[i].pool)->missed = true;
	}
	pfree(takings);
}

void
sw_view_defer(SwToken token, const List *node_ids)
{
	ListCell *cell;

	foreach(cell, node_ids)
	{
		SwPool *pool = sw_pool_of(lfirst_int(cell));

		if (find_view(token, pool) == NULL)
			add_view(token, pool);
	}
}

void
sw_view_defer_all(SwToken token)
{
	ListCell *cell;

	foreach(cell, sw_catalog_nodes())
	{
		const SwNode *node = lfirst(cell);

		if (!node->inherited)
			sw_view_defer(token, list_make1_int(node->id));
	}
}

void
sw_view_before_write(SwPool *pool)
{
	ListCell *cell;

	foreach(cell, views)
	{
		View *view = lfirst(cell);

		if (view->pool != pool || view->anchor != 0 || !sw_snapshot_token_is_live(view->token))
			continue;

		SwConnection *connection = pool->main != NULL ? pool->main : sw_pool_take(pool);

		begin_flight(connection, GetCurrentTransactionNestLevel());
		declare_anchor(view, connection);
		sw_pipeline_sync(connection);
	}
}

/* Rolling back to the guard drops the locks of a pin's reads, and keeps its snapshot. */
void
sw_view_before_ddl(const SwPool *pool)
{
	ListCell *cell;

	foreach(cell, views)
	{
		SwConnection *pin = ((View *) lfirst(cell))->pin;

		if (pin == NULL || pin->pool != pool || pin->step_count > 0 ||
			(pin->guard != SW_GUARD_CLEAN && pin->guard != SW_GUARD_DIRTY))
			continue;
		sw_pipeline_send_now(pin, "ROLLBACK TO guard");
		pin->guard = SW_GUARD_CLEAN;
	}
}

/* Returns false if the read is to go by the usual route. */
bool
sw_view_route(SwToken token, SwPool *pool, SwRoute *route)
{
	const View *view = find_view(token, pool);

	if (view != NULL && view->missed)
		sw_view_missed(pool);
	if (view == NULL || (view->pin == NULL && view->anchor == 0))
		return false;
	route->connection = view->pin != NULL ? view->pin : pool->main;
	route->anchor = view->anchor;
	route->transaction = true;
	route->guarded = true;
	return true;
}

/* Raises the reason why a node of which no view was taken cannot be used. */
void
sw_view_missed(SwPool *pool)
{
	ErrorData *error;

	if (sw_pool_try_take(pool, NULL, SW_NO_DEADLINE, &error) == NULL)
		sw_error_raise_and_free(error);
	ereport(ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("worker %s did not answer when the snapshot was taken", pool->address->label),
			 errhint("Retry the transaction.")));
}

/* A rollback closes the anchors declared since its savepoint, with the writes that they hid. */
void
sw_view_end_level(int level, bool committed)
{
	ListCell *cell;

	foreach(cell, views)
	{
		View *view = lfirst(cell);

		if (view->anchor == 0 || view->anchor_level < level)
			continue;
		if (committed)
			view->anchor_level = level - 1;
		else
		{
			view->anchor = 0;
			if (!IsolationUsesXactSnapshot())
				view->token = 0;
		}
	}
	if (!committed)
		sw_view_release_unused();
}

void
sw_view_forget_all(void)
{
	views = NIL;
}
