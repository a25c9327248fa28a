/*
 * The one entry point for remote work: chooses the connection and the transaction for a command.
 */
#include "postgres.h"

#include "access/xact.h"

#include "background.h"
#include "deadlock.h"
#include "decision.h"
#include "exact_text.h"
#include "point.h"
#include "snapshot.h"
#include "turn.h"

static uint64 writes = 0;

void
sw_remote_init(void)
{
	sw_gate_init();
	sw_point_init();
	sw_decision_init();
	sw_directory_init();
	sw_launcher_init();
	sw_stall_init();
	sw_turn_init();
	sw_pool_init();
	sw_transaction_init();
	sw_activity_init();
	sw_snapshot_init();
	sw_stable_init();
}

/* A notice is the one thing that a server sends at once, in the middle of a statement. */
const char *
sw_remote_worker_sql(void)
{
	return psprintf("CREATE OR REPLACE FUNCTION shardwright.snapshot_taken() RETURNS boolean "
					"LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 "
					"AS $$BEGIN RAISE INFO ''; RETURN true; END$$;\n"
					"CREATE OR REPLACE FUNCTION shardwright.reject_key(oid, text) RETURNS boolean "
					"LANGUAGE plpgsql AS $$BEGIN "
					"RAISE foreign_key_violation USING MESSAGE = $2, HINT = $1; END$$;\n%s;\n%s",
					sw_exact_text_worker_sql(), sw_anchor_worker_sql());
}

uint64
sw_route_writes(void)
{
	return writes;
}

/* Completes the commits that are in doubt on the node. */
void
sw_route_settle(SwPool *pool)
{
	ErrorData *error = sw_recovery_settle(pool, SW_NO_DEADLINE);

	if (unlikely(error != NULL))
		sw_error_raise_and_free(error);
}

/* A new snapshot must include all that has been seen to commit on another node. */
static void
await_decided_commits(SwPool *pool)
{
	if (pool->main != NULL && IsolationUsesXactSnapshot())
		return;
	sw_gate_before_snapshot_on(sw_node_bit(pool->node_id));
	sw_route_settle(pool);
}

SwRoute
sw_route_choose(SwPool *pool, const SwSnapshot *snapshot, SwIntent intent, int flags)
{
	bool reads = intent == SW_INTENT_READ;
	bool may_be_abandoned =
		reads && (flags & SW_COMMAND_STREAM) && (snapshot == NULL || !snapshot->reads_to_end);
	bool may_be_unwanted = snapshot != NULL && snapshot->started_early;
	bool transaction = pool->main != NULL || !reads || IsolationUsesXactSnapshot();

	return (SwRoute){.connection = pool->main != NULL ? pool->main : sw_pool_take(pool),
					 .level = reads && snapshot != NULL ? snapshot->level
														: GetCurrentTransactionNestLevel(),
					 .snapshot = snapshot,
					 .transaction = transaction,
					 .guarded = transaction && (may_be_abandoned || may_be_unwanted)};
}

void
sw_route_send(SwRequest *request, const SwSnapshot *snapshot, SwIntent intent,
			  const SwCommand *command)
{
	SwPool *pool = request->pool;

	await_decided_commits(pool);
	if (intent == SW_INTENT_WRITE && IsolationUsesXactSnapshot())
		sw_view_before_write(pool);

	SwRoute route = sw_route_choose(pool, snapshot, intent, command->flags);

	sw_request_send(request, &route, command);
	if (route.transaction)
		route.connection->intent = Max(route.connection->intent, intent);
}

static bool
may_commit_alone(SwIntent intent, int flags)
{
	return intent == SW_INTENT_WRITE &&
		   (flags & (SW_COMMAND_SOLE | SW_COMMAND_SCRIPT | SW_COMMAND_COPY)) == SW_COMMAND_SOLE &&
		   sw_transaction_pools() == NIL && !IsolationUsesXactSnapshot() &&
		   sw_activity_statement_is_transaction();
}

static bool
joins_volley(const SwSnapshot *snapshot, SwIntent intent, int flags)
{
	return snapshot != NULL && (list_length(snapshot->nodes) > 1 || snapshot->started_early) &&
		   !IsolationUsesXactSnapshot() &&
		   (intent != SW_INTENT_WRITE || (flags & SW_COMMAND_SIGNALS));
}

/* A worker cannot lock rows under an anchor's snapshot, so nothing could hide the later writes. */
static void
check_locking_cursor(const SwSnapshot *snapshot, const SwPool *pool)
{
	if (snapshot->cursor && pool->last_write > snapshot->writes_before)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot start a cursor that locks rows after later writes on worker %s",
						pool->address->label),
				 errhint("Fetch the cursor's first row before you write.")));
}

SwRequest *
sw_remote_start(int node_id, SwSnapshot *snapshot, SwIntent intent, const SwCommand *command)
{
	SwPool *pool = sw_pool_of(node_id);
	bool alone = may_commit_alone(intent, command->flags);
	SwRoute route = {.snapshot = snapshot, .level = snapshot != NULL ? snapshot->level : 1};

	if (IsolationUsesXactSnapshot())
		sw_isolation_use_worker(pool);
	sw_transaction_use(pool);
	if (intent == SW_INTENT_WRITE)
	{
		sw_snapshot_before_write(node_id);
		if (command->flags & SW_COMMAND_SCRIPT)
		{
			sw_view_before_ddl(pool);
			sw_pool_spill_cursors(pool);
		}
		pool->last_write = ++writes;
	}
	else if (intent == SW_INTENT_LOCK && snapshot != NULL)
		check_locking_cursor(snapshot, pool);

	SwRequest *request = sw_request_create(pool, command->flags);

	if (alone)
	{
		await_decided_commits(pool);
		route.connection = sw_pool_take(pool);
		sw_commit_alone(request, &route, command);
	}
	else if (intent == SW_INTENT_READ && snapshot != NULL && snapshot->token != 0 &&
			 sw_view_route(snapshot->token, pool, &route))
		sw_request_send(request, &route, command);
	else if (joins_volley(snapshot, intent, command->flags))
		sw_volley_add(snapshot, request, intent, command);
	else
		sw_route_send(request, snapshot, intent, command);
	return request;
}

SwRequest *
sw_remote_start_aside(int node_id, const SwCommand *command)
{
	SwPool *pool = sw_pool_of(node_id);

	sw_transaction_use(pool);
	sw_gate_before_snapshot_on(sw_node_bit(node_id));
	sw_route_settle(pool);

	SwRoute route = {.connection = sw_pool_take(pool), .level = GetCurrentTransactionNestLevel()};
	SwRequest *request = sw_request_create(pool, command->flags);

	sw_request_send(request, &route, command);
	return request;
}

SwRequest *
sw_remote_start_apart(int node_id, const char *sql)
{
	return sw_remote_start_aside(node_id, &(SwCommand){.sql = sql, .flags = SW_COMMAND_SCRIPT});
}

bool
sw_remote_statement_is_transaction(void)
{
	return sw_activity_statement_is_transaction();
}

bool
sw_remote_has_open_writes(void)
{
	ListCell *cell;

	foreach(cell, sw_transaction_pools())
	{
		if (sw_transaction_has_written(lfirst(cell)))
			return true;
	}
	return false;
}
