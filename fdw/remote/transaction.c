/*
 * Remote transactions and savepoints, which follow the client's.
 *
 * Both are lazy: BEGIN, SAVEPOINT and RELEASE travel ahead of the next command that needs them, so
 * a subtransaction that does nothing on a worker costs nothing there. Rollbacks are sent at once,
 * because they release locks.
 *
 * All requests in flight on a connection belong to one nesting level, so an abort stops all of them
 * or none.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "gate.h"
#include "snapshot.h"

/* How long a worker has to stop and roll back. After that its connection is closed. */
#define ABORT_TIMEOUT_MS 500
/* Closing the connection dooms the transaction, so a savepoint deserves more patience. */
#define SUBABORT_TIMEOUT_MS 3000

static List *used_pools = NIL;

void
sw_transaction_use(SwPool *pool)
{
	if (list_member_ptr(used_pools, pool))
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	used_pools = lappend(used_pools, pool);
	MemoryContextSwitchTo(caller);
}

List *
sw_transaction_pools(void)
{
	return used_pools;
}

/* The statement has failed, so the coming abort must stop its requests, whatever their level. */
void
sw_transaction_doom(const SwSnapshot *snapshot)
{
	ListCell *cell;
	dlist_iter iter;

	foreach(cell, used_pools)
	{
		dlist_foreach(iter, &((SwPool *) lfirst(cell))->connections)
		{
			SwConnection *connection = dlist_container(SwConnection, in_pool, iter.cur);

			if (connection->last_snapshot == snapshot && connection->last_cancellable)
				connection->last_level = GetCurrentTransactionNestLevel();
		}
	}
}

/* Raises the error that the remote transaction has failed with, if any. */
void
sw_transaction_check(SwConnection *connection)
{
	if (unlikely(connection->error != NULL))
		sw_error_raise(connection->error, connection->pool->node_id, NULL, NULL);
}

/* Waits for those earlier requests that the new one cannot queue behind. */
void
sw_transaction_make_way(const SwRoute *route)
{
	SwConnection *connection = route->connection;

	if (connection->step_count > 0)
	{
		if (connection->copy == SW_COPY_IN && !connection->last_abandoned)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot query worker %s while it receives COPY data",
								   connection->pool->address->label)));
		sw_cancel_abandoned(connection);
		if (connection->last_runs_alone || connection->last_level != route->level)
			sw_pipeline_drain(connection, SW_NO_DEADLINE);
	}
	sw_transaction_check(connection);
}

static void
send_numbered(SwConnection *connection, const char *command, uint64 number)
{
	char sql[64];

	snprintf(sql, sizeof(sql), "%s" UINT64_FORMAT, command, number);
	sw_pipeline_control(connection, sql);
}

static void
send_begin(SwConnection *connection)
{
	const char *import = sw_export_import_command(connection->pool->node_id);

	if (connection->pinned || XactIsoLevel == XACT_REPEATABLE_READ)
		sw_pipeline_control(connection, "BEGIN ISOLATION LEVEL REPEATABLE READ");
	else if (IsolationIsSerializable())
		sw_pipeline_control(connection, "BEGIN ISOLATION LEVEL SERIALIZABLE");
	else
		sw_pipeline_control(connection, "BEGIN");
	if (import != NULL)
		sw_pipeline_control(connection, import);
	connection->in_transaction = true;
	connection->intent = SW_INTENT_READ;
	if (!connection->pinned)
		connection->pool->main = connection;
}

/*
 * It must follow BEGIN: its failure then also stops the commands that are queued behind this
 * one.
 */
static void
send_claim(SwConnection *connection)
{
	const char *check = sw_claim_check(connection->pool->node_id, connection->pool->address);

	if (check == NULL)
		return;
	sw_pipeline_control(connection, check)->kind = SW_STEP_CLAIM;
	connection->claimed = true;
}

static SwSavepoint *
innermost_savepoint(const SwConnection *connection)
{
	return connection->savepoints == NIL ? NULL : llast(connection->savepoints);
}

static int
savepoint_level(const SwConnection *connection)
{
	return connection->savepoints == NIL ? 1 : innermost_savepoint(connection)->level;
}

static void
send_savepoint(SwConnection *connection, int level)
{
	MemoryContext caller = MemoryContextSwitchTo(connection->memory);
	SwSavepoint *savepoint = palloc(sizeof(SwSavepoint));

	*savepoint = (SwSavepoint){.level = level,
							   .number = ++connection->savepoints_made,
							   .intent_before = connection->intent};
	connection->savepoints = lappend(connection->savepoints, savepoint);
	MemoryContextSwitchTo(caller);
	send_numbered(connection, "SAVEPOINT s", savepoint->number);
}

/* Releasing it will release all that are inside it, too. */
static void
retire_savepoint(SwConnection *connection)
{
	SwSavepoint *savepoint = innermost_savepoint(connection);

	connection->savepoint_to_release = savepoint->number;
	connection->savepoints = list_delete_last(connection->savepoints);
	pfree(savepoint);
}

/* Sends what must precede a command. One guard serves any number of reads in a row. */
void
sw_transaction_send_prelude(const SwRoute *route, int command_flags)
{
	SwConnection *connection = route->connection;
	int level = GetCurrentTransactionNestLevel();
	bool needs_settings = sw_settings_differ(connection, command_flags);
	bool needs_savepoint =
		route->transaction && !connection->pinned && savepoint_level(connection) < level;

	sw_pipeline_enter(connection);
	if (connection->guard == SW_GUARD_DIRTY)
	{
		sw_pipeline_control(connection, "ROLLBACK TO guard");
		connection->guard = SW_GUARD_CLEAN;
	}
	if (connection->savepoint_to_release != 0)
	{
		send_numbered(connection, "RELEASE s", connection->savepoint_to_release);
		connection->savepoint_to_release = 0;
		connection->guard = SW_GUARD_NONE;
	}
	if (connection->guard != SW_GUARD_NONE &&
		(!route->guarded || connection->guard == SW_GUARD_KEPT || needs_settings ||
		 needs_savepoint))
	{
		sw_pipeline_control(connection, "RELEASE guard");
		connection->guard = SW_GUARD_NONE;
	}
	if (route->transaction && !connection->in_transaction)
		send_begin(connection);
	if (needs_savepoint)
		send_savepoint(connection, level);
	if (unlikely(!connection->claimed))
		send_claim(connection);
	if (needs_settings)
		sw_settings_send(connection, command_flags);
	if (route->guarded && connection->guard == SW_GUARD_NONE)
	{
		sw_pipeline_control(connection, "SAVEPOINT guard");
		connection->guard = SW_GUARD_CLEAN;
	}
}

/* Sends the statement that ends the remote transaction, and frees the connection. */
void
sw_transaction_send_end(SwConnection *connection, const char *sql)
{
	if (connection->guard == SW_GUARD_DIRTY)
		sw_pipeline_send_now(connection, psprintf("ROLLBACK TO guard; %s", sql));
	else
		sw_pipeline_send_now(connection, sql);
	list_free_deep(connection->savepoints);
	connection->savepoints = NIL;
	connection->savepoint_to_release = 0;
	connection->guard = SW_GUARD_NONE;
	connection->in_transaction = false;
	connection->pinned = false;
	if (connection->pool->main == connection)
		connection->pool->main = NULL;
}

bool
sw_transaction_has_written(const SwPool *pool)
{
	return pool->main != NULL && pool->main->intent == SW_INTENT_WRITE;
}

/* Nobody waits for the answer. */
void
sw_transaction_end_reading(SwConnection *connection)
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

/* For statements of our own, which the caller follows with a Sync. */
void
sw_transaction_begin_flight(SwConnection *connection, int level)
{
	SwRoute route = {.connection = connection, .level = level, .transaction = true};

	sw_transaction_make_way(&route);
	sw_transaction_send_prelude(&route, 0);
	connection->last_level = level;
	connection->last_cancellable = false;
}

/* Leaves nothing in flight, and forgets any error unless the connection is lost. */
static void
stop_requests(SwConnection *connection, TimestampTz deadline)
{
	sw_pipeline_detach(connection, NULL);
	if (in_error_recursion_trouble() || !sw_cancel_and_drain(connection, deadline))
		sw_connection_give_up(connection);
}

static void
forgive(SwConnection *connection)
{
	if (connection->pg != NULL)
		sw_error_clear(&connection->error);
}

static void
for_each_connection(void (*action)(SwConnection *))
{
	ListCell *cell;
	dlist_iter iter;

	foreach(cell, used_pools)
	{
		dlist_foreach(iter, &((SwPool *) lfirst(cell))->connections)
			action(dlist_container(SwConnection, in_pool, iter.cur));
	}
}

static void
roll_back(SwConnection *connection)
{
	if (connection->ending)
		return;
	if (connection->step_count > 0)
		stop_requests(connection, sw_deadline_in(ABORT_TIMEOUT_MS));
	if (connection->pg != NULL && PQtransactionStatus(connection->pg) == PQTRANS_IDLE &&
		!connection->in_transaction && !connection->pinned)
	{
		forgive(connection);
		return;
	}
	forgive(connection);
	sw_settings_rolled_back(connection);
	connection->guard = SW_GUARD_NONE;
	sw_transaction_send_end(connection, "ROLLBACK");
}

static void
await_rollback(SwConnection *connection)
{
	if (!sw_pipeline_drain(connection, sw_deadline_in(ABORT_TIMEOUT_MS)))
		sw_connection_give_up(connection);
}

static void
roll_back_to_savepoint(SwConnection *connection)
{
	int level = GetCurrentTransactionNestLevel();
	char sql[64];

	if (connection->step_count > 0 && connection->last_level >= level)
		stop_requests(connection, sw_deadline_in(SUBABORT_TIMEOUT_MS));
	if (savepoint_level(connection) < level)
		return;

	const SwSavepoint *savepoint = innermost_savepoint(connection);

	snprintf(sql, sizeof(sql), "ROLLBACK TO s" UINT64_FORMAT, savepoint->number);
	connection->intent = savepoint->intent_before;
	connection->guard = SW_GUARD_NONE;
	retire_savepoint(connection);
	forgive(connection);
	sw_settings_rolled_back(connection);

	/* Behind an outer cursor's rows it cannot be waited for: they would have to spill. */
	bool behind_cursor = connection->step_count > 0;

	sw_pipeline_send_now(connection, sql);
	if (!behind_cursor && !sw_pipeline_drain(connection, sw_deadline_in(SUBABORT_TIMEOUT_MS)))
		sw_connection_give_up(connection);
}

/* The savepoint passes to the parent, unless that has its own. */
static void
merge_into_parent(SwConnection *connection)
{
	int level = GetCurrentTransactionNestLevel();
	int count = list_length(connection->savepoints);

	connection->last_level = Min(connection->last_level, level - 1);
	if (savepoint_level(connection) < level)
		return;

	int below =
		count > 1 ? ((SwSavepoint *) list_nth(connection->savepoints, count - 2))->level : 1;

	if (below == level - 1)
		retire_savepoint(connection);
	else
		innermost_savepoint(connection)->level = level - 1;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	int level = GetCurrentTransactionNestLevel();
	bool committed = event == SUBXACT_EVENT_COMMIT_SUB;

	if (!committed && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	if (!committed)
		sw_gate_leave();
	for_each_connection(committed ? merge_into_parent : roll_back_to_savepoint);
	sw_snapshot_end_level(level, committed);
	sw_view_end_level(level, committed);
}

static void
forget_transaction(void)
{
	ListCell *cell;

	sw_snapshot_end_level(1, false);
	sw_view_forget_all();
	sw_rows_discard_spills();
	foreach(cell, used_pools)
	{
		SwPool *pool = lfirst(cell);

		pool->view_missed = false;
		sw_pool_trim(pool);
	}
	used_pools = NIL;
	sw_pool_close_if_options_changed();
	sw_isolation_reset();
	sw_activity_reset();
	sw_stable_reset();
}

static void
refuse_prepare(SwConnection *connection)
{
	if (connection->in_transaction && connection->intent != SW_INTENT_READ)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot PREPARE a transaction that has written or locked rows on "
							   "workers"),
						errhint("Use COMMIT, which is atomic across all nodes.")));
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_PREPARE:
			for_each_connection(refuse_prepare);
			sw_commit_before_local();
			break;
		case XACT_EVENT_PRE_COMMIT:
			sw_commit_before_local();
			break;
		case XACT_EVENT_PREPARE:
		case XACT_EVENT_COMMIT:
			sw_commit_after_local();
			forget_transaction();
			break;
		case XACT_EVENT_ABORT:
			sw_gate_leave();
			sw_commit_abort();
			for_each_connection(roll_back);
			for_each_connection(await_rollback);
			forget_transaction();
			break;
		default:
			break;
	}
}

void
sw_transaction_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
