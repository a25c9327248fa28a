/*
 * Ends the prepared transactions that their own backends could not.
 *
 * The background worker does this for every node. A backend does it too, before it reads from a
 * node that is in doubt, so that reading never depends on the background worker. Any number of
 * processes may do it at once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "background.h"
#include "catalog.h"
#include "decision.h"
#include "point.h"

#define NODE_TIMEOUT_MS 2000
#define BUSY_PAUSE_MICROSECONDS 5000

/* A physical copy of this coordinator that has taken the worker over uses the same names. */
#define LIST_PREPARED                                                                              \
	"SELECT gid FROM pg_catalog.pg_prepared_xacts "                                                \
	"WHERE database = pg_catalog.current_database() AND %s"

/* Returns the error, or NULL and the first column. */
static ErrorData *
ask(SwConnection *connection, const char *sql, TimestampTz deadline, List **values)
{
	SwRequest *request = sw_request_ask(connection, sql, deadline);
	ErrorData *error = request->error;
	const SwRow *row;

	request->error = NULL;
	while (error == NULL && (row = sw_rows_next(request)) != NULL)
		*values = lappend(*values, pstrdup(row->values[0]));
	sw_request_abandon(request);
	return error;
}

static ErrorData *
end_prepared(SwConnection *connection, const char *gid, SwVerdict verdict, TimestampTz deadline)
{
	const char *command = verdict == SW_VERDICT_COMMIT ? "COMMIT" : "ROLLBACK";
	char *sql = psprintf("%s PREPARED %s", command, quote_literal_cstr(gid));
	List *no_rows = NIL;
	ErrorData *error;

	/* "Busy" means that another process is ending it, and "does not exist" that it has. */
	while ((error = ask(connection, sql, deadline, &no_rows)) != NULL &&
		   error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE &&
		   !sw_deadline_passed(deadline))
	{
		FreeErrorData(error);
		pg_usleep(BUSY_PAUSE_MICROSECONDS);
	}
	if (error == NULL)
		ereport(LOG_SERVER_ONLY,
				(errmsg("recovery ran %s on worker %s", sql, connection->pool->address->label),
				 errhidestmt(true)));
	else if (error->sqlerrcode == ERRCODE_UNDEFINED_OBJECT)
		sw_error_clear(&error);
	return error;
}

/* Adds the names of the transactions that are still their own backends' business to "pending". */
static ErrorData *
resolve(SwPool *pool, TimestampTz deadline, List **pending)
{
	uint64 epoch = sw_gate_doubt_epoch();
	char *prefix = sw_decision_prefix();
	ErrorData *error = NULL;
	List *gids = NIL;
	ListCell *cell;

	sw_transaction_use(pool);

	SwConnection *connection = sw_pool_try_take(pool, NULL, deadline, &error);

	if (connection != NULL)
		error = ask(connection, psprintf(LIST_PREPARED, sw_claim_condition(pool->address)),
					deadline, &gids);
	if (error != NULL)
		return error;
	if (gids != NIL)
		sw_point_pass(SW_POINT_RECOVERY_LISTED);
	foreach(cell, gids)
	{
		SwTransactionName *name = palloc(sizeof(SwTransactionName));

		if (!sw_decision_parse(lfirst(cell), prefix, name))
			continue;

		SwVerdict verdict = sw_decision_verdict(*name);

		if (verdict == SW_VERDICT_PENDING)
			*pending = lappend(*pending, name);
		else if ((error = end_prepared(connection, lfirst(cell), verdict, deadline)) != NULL)
			return error;
		else
			sw_point_pass(SW_POINT_RECOVERY_ENDED_ONE);
	}
	sw_gate_settled(pool->node_id, epoch);
	return NULL;
}

ErrorData *
sw_recovery_settle(SwPool *pool, TimestampTz deadline)
{
	uint64 epoch = sw_gate_doubt_epoch();
	ErrorData *error = NULL;
	List *pending = NIL;

	if (likely(pool->settled_epoch == epoch))
		return NULL;
	if (sw_gate_in_doubt(pool->node_id))
		error = resolve(pool, deadline, &pending);
	if (error == NULL)
		pool->settled_epoch = epoch;
	return error;
}

static void
resolve_transit(const char *gid)
{
	SwTransactionName name;

	(void) sw_decision_parse(gid, sw_decision_prefix(), &name);

	SwVerdict verdict = sw_decision_verdict(name);
	List *options = sw_transit_options(gid);

	if (verdict == SW_VERDICT_PENDING || options == NIL)
		return;

	SwProbe *probe = sw_probe_open(options, NODE_TIMEOUT_MS);
	char *literal = quote_literal_cstr(gid);
	bool is_prepared =
		sw_probe_query(probe, psprintf("SELECT FROM pg_prepared_xacts WHERE gid = %s", literal)) !=
		NIL;

	if (is_prepared)
		(void) sw_probe_query(probe, psprintf("%s PREPARED %s",
											  verdict == SW_VERDICT_COMMIT ? "COMMIT" : "ROLLBACK",
											  literal));
	sw_probe_close(probe);
	sw_transit_forget(gid, is_prepared || verdict == SW_VERDICT_COMMIT);
}

/*
 * Does a node's work, or with a name that of a worker in transit. One node's trouble must not keep
 * the others waiting, nor fill the log.
 */
static bool
recover_node(int node_id, const char *transit, List **pending)
{
	static SwNodeSet reported = 0;
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile bool recovered = false;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		ErrorData *error = NULL;

		if (transit != NULL)
			resolve_transit(transit);
		else
			error = resolve(sw_pool_of(node_id), sw_deadline_in(NODE_TIMEOUT_MS), pending);
		if (error != NULL)
			sw_error_raise_and_free(error);
		ReleaseCurrentSubTransaction();
		reported &= ~sw_node_bit(node_id);
		recovered = true;
	}
	PG_CATCH();
	{
		if (!(reported & sw_node_bit(node_id)))
			EmitErrorReport();
		reported |= sw_node_bit(node_id);
		MemoryContextSwitchTo(memory);
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	return recovered;
}

/* A decision in the snapshot was prepared everywhere before any node was asked what it holds. */
bool
sw_recovery_run(void)
{
	Snapshot decisions = RegisterSnapshot(GetTransactionSnapshot());
	SwNodeSet failed = 0;
	List *pending = NIL;
	ListCell *cell;

	AcceptInvalidationMessages();
	foreach(cell, sw_catalog_nodes())
	{
		int node_id = ((const SwNode *) lfirst(cell))->id;

		sw_background_make_way();
		if (!recover_node(node_id, NULL, &pending))
			failed |= sw_node_bit(node_id);
	}
	foreach(cell, sw_transit_list())
	{
		int node_id = sw_decision_node(lfirst(cell));

		sw_background_make_way();
		if (!recover_node(node_id, lfirst(cell), &pending) ||
			sw_transit_options(lfirst(cell)) != NIL)
			failed |= sw_node_bit(node_id);
	}
	sw_point_pass(SW_POINT_RECOVERY_BEFORE_TRIM);
	sw_decision_trim(decisions, ~failed, pending);
	UnregisterSnapshot(decisions);
	return failed == 0 && pending == NIL;
}
