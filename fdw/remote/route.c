/*
 * The one entry point for remote work: chooses the connection and the transaction for a command.
 */
#include "postgres.h"

#include "access/xact.h"

#include "background.h"
#include "deadlock.h"
#include "decision.h"
#include "point.h"

SwSnapshot *
sw_snapshot_of(EState *estate)
{
	return (SwSnapshot *) estate;
}

void
sw_snapshot_expect(SwSnapshot *snapshot, int node_id, SwIntent intent, bool later)
{
}

void
sw_snapshot_sent(SwSnapshot *snapshot)
{
}

void
sw_remote_init(void)
{
	sw_gate_init();
	sw_point_init();
	sw_decision_init();
	sw_directory_init();
	sw_launcher_init();
	sw_stall_init();
	sw_pool_init();
	sw_transaction_init();
	sw_activity_init();
}

const char *
sw_remote_worker_sql(void)
{
	return "CREATE OR REPLACE FUNCTION shardwright.snapshot_taken() RETURNS boolean "
		   "LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 AS $$BEGIN RAISE INFO ''; RETURN true; END$$;"
		   "CREATE OR REPLACE FUNCTION shardwright.open_query() RETURNS refcursor "
		   "LANGUAGE plpgsql STABLE AS $$DECLARE rows refcursor := 'query'; BEGIN "
		   "OPEN rows NO SCROLL FOR EXECUTE pg_catalog.current_setting('shardwright.query'); "
		   "RETURN rows; END$$";
}

/* Rows of a stream could fail to be kept after the worker has committed. */
static bool
may_commit_alone(const SwCommand *command)
{
	return (command->flags & (SW_COMMAND_SOLE | SW_COMMAND_STREAM | SW_COMMAND_SCRIPT |
							  SW_COMMAND_COPY)) == SW_COMMAND_SOLE &&
		   sw_transaction_pools() == NIL && !IsolationUsesXactSnapshot() &&
		   sw_activity_statement_is_transaction();
}

SwRequest *
sw_remote_start(int node_id, SwSnapshot *snapshot, SwIntent intent, const SwCommand *command)
{
	SwPool *pool = sw_pool_of(node_id);
	bool alone = intent == SW_INTENT_WRITE && may_commit_alone(command);

	sw_transaction_use(pool);
	sw_gate_before_snapshot_on(sw_node_bit(node_id));

	ErrorData *error = sw_recovery_settle(pool, SW_NO_DEADLINE);

	if (error != NULL)
		sw_error_raise_and_free(error);

	SwRoute route = {.connection = pool->main != NULL ? pool->main : sw_pool_take(pool),
					 .level = GetCurrentTransactionNestLevel()};
	SwRequest *request = sw_request_create(pool, command->flags);

	if (alone)
	{
		sw_commit_alone(request, &route, command);
		return request;
	}
	route.transaction =
		pool->main != NULL || intent != SW_INTENT_READ || IsolationUsesXactSnapshot();
	route.guarded = route.transaction && intent == SW_INTENT_READ &&
					(snapshot != NULL || (command->flags & SW_COMMAND_STREAM));
	sw_request_send(request, &route, command);
	if (route.transaction)
		route.connection->intent = Max(route.connection->intent, intent);
	return request;
}
