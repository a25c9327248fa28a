/*
 * This backend's connections to each worker.
 *
 * A connection is the transaction's main one, or pinned by a snapshot, or free. A free one may
 * still owe answers. A lost connection stays in its pool, without a socket, for as long as it is in
 * use.
 */
#include "postgres.h"

#include <poll.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "background.h"
#include "catalog.h"
#include "compat.h"
#include "connection.h"

#define FREE_CONNECTIONS_KEPT 2
#define INITIAL_STEPS 16

/* No worker restarts faster than this, so a busy connection is spared the check. */
#define TRUSTED_IDLE_MICROSECONDS 1000

MemoryContext sw_remote_memory;

static List *pools = NIL;
static uint64 option_changes = 0;

/*
 * A hash of 0 only says that the backend has fallen behind, as it does after any large DDL. Then
 * the addresses are compared when they are next used.
 */
static void
on_options_change(Datum arg, int cache_id, uint32 hash)
{
	ListCell *cell;

	option_changes++;
	foreach(cell, pools)
		((SwPool *) lfirst(cell))->to_close |= hash != 0;
}

void
sw_pool_init(void)
{
	sw_remote_memory =
		AllocSetContextCreate(TopMemoryContext, "shardwright remote", ALLOCSET_DEFAULT_SIZES);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_options_change, 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, on_options_change, 0);
}

static void
refresh_address(SwPool *pool)
{
	SwAddress *address = sw_address_of_node(pool->node_id);
	dlist_iter iter;

	if (pool->address != NULL)
	{
		if (!sw_address_equal(address, pool->address))
		{
			dlist_foreach(iter, &pool->connections)
				dlist_container(SwConnection, in_pool, iter.cur)->stale = true;
		}
		MemoryContextDelete(pool->address->memory);
	}
	MemoryContextSetParent(address->memory, sw_remote_memory);
	pool->address = address;
}

static SwPool *
find_pool(int node_id)
{
	ListCell *cell;

	foreach(cell, pools)
	{
		if (((SwPool *) lfirst(cell))->node_id == node_id)
			return lfirst(cell);
	}

	MemoryContext caller = MemoryContextSwitchTo(sw_remote_memory);
	SwPool *pool = palloc0(sizeof(SwPool));

	pool->node_id = node_id;
	dlist_init(&pool->connections);
	pools = lappend(pools, pool);
	MemoryContextSwitchTo(caller);
	return pool;
}

static void
note_removed_nodes(void)
{
	List *nodes = sw_catalog_nodes();
	Bitmapset *ids = NULL;
	ListCell *cell;

	foreach(cell, nodes)
		ids = bms_add_member(ids, ((const SwNode *) lfirst(cell))->id);
	foreach(cell, pools)
		((SwPool *) lfirst(cell))->to_close |=
			!bms_is_member(((SwPool *) lfirst(cell))->node_id, ids);
	bms_free(ids);
}

SwPool *
sw_pool_of(int node_id)
{
	SwPool *pool = find_pool(node_id);
	uint64 changes = option_changes;
	uint64 generation = sw_catalog_generation();

	if (likely(pool->option_changes == changes && pool->generation == generation))
		return pool;

	/* A standby cannot see the primary's commits pass through the gate. */
	if (RecoveryInProgress())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot reach workers from a standby of the coordinator"),
						errhint("Connect to the primary coordinator.")));
	refresh_address(pool);
	pool->to_close = false;
	note_removed_nodes();
	pool->option_changes = changes;
	pool->generation = generation;
	return pool;
}

static void
close_socket(SwConnection *connection)
{
	if (connection->waits != NULL)
		FreeWaitEventSet(connection->waits);
	if (connection->pg != NULL)
	{
		sw_disconnect(connection->pg);
		sw_directory_remove(connection->pool->node_id, connection->pid);
	}
	connection->waits = NULL;
	connection->pg = NULL;
}

/* Fails all that is in flight. Takes over the error. */
void
sw_connection_lose(SwConnection *connection, ErrorData *error)
{
	close_socket(connection);
	sw_pipeline_fail(connection, error);
	sw_error_clear(&connection->error);
	connection->error = error;
}

void
sw_connection_give_up(SwConnection *connection)
{
	sw_connection_lose(connection, sw_error_of_loss(connection->pool->address->label,
													"It did not answer in time."));
}

static void
destroy(SwConnection *connection)
{
	if (connection->step_count > 0)
		sw_connection_lose(connection, sw_error_of_loss(connection->pool->address->label,
														"The coordinator closed it."));
	close_socket(connection);
	sw_error_clear(&connection->error);
	dlist_delete(&connection->in_pool);
	MemoryContextDelete(connection->memory);
}

static SwConnection *
adopt(SwPool *pool, PGconn *pg)
{
	MemoryContext memory =
		AllocSetContextCreate(sw_remote_memory, "shardwright connection", ALLOCSET_SMALL_SIZES);
	SwConnection *connection = MemoryContextAllocZero(memory, sizeof(SwConnection));

	connection->memory = memory;
	connection->pool = pool;
	connection->pg = pg;
	connection->pid = PQbackendPID(pg);
	connection->step_capacity = INITIAL_STEPS;
	connection->steps = MemoryContextAlloc(memory, INITIAL_STEPS * sizeof(SwStep));
	connection->waits = sw_create_session_wait_set(3);
	AddWaitEventToSet(connection->waits, WL_SOCKET_READABLE, PQsocket(pg), NULL, NULL);
	AddWaitEventToSet(connection->waits, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(connection->waits, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	PQsetNoticeReceiver(pg, sw_pipeline_on_notice, connection);
	dlist_push_tail(&pool->connections, &connection->in_pool);
	sw_directory_add(pool->node_id, connection->pid);
	return connection;
}

/* Tries to give each of these pools, which have none, a first connection. */
void
sw_pool_connect_all(const List *wanted)
{
	PGconn **connections = sw_connect_all(wanted);

	for (int i = 0; i < list_length(wanted); i++)
	{
		if (connections[i] != NULL)
			(void) adopt(list_nth(wanted, i), connections[i]);
	}
}

static bool
is_free(const SwConnection *connection)
{
	return !connection->pinned && connection != connection->pool->main;
}

/* To use it for anything else, all the rows that a cursor has yet to fetch would have to spill. */
static bool
serves_cursor(SwConnection *connection)
{
	if (!connection->last_for_cursor || connection->last_abandoned || !is_free(connection))
		return false;
	while (sw_pipeline_advance(connection))
		continue;
	return connection->step_count > 0;
}

int
sw_pool_count_cursors(SwPool *pool)
{
	dlist_iter iter;
	int count = 0;

	dlist_foreach(iter, &pool->connections)
		count += serves_cursor(dlist_container(SwConnection, in_pool, iter.cur));
	return count;
}

/* Ends their queries, and so frees the tables that those have locked. */
void
sw_pool_spill_cursors(SwPool *pool)
{
	dlist_iter iter;

	dlist_foreach(iter, &pool->connections)
	{
		SwConnection *connection = dlist_container(SwConnection, in_pool, iter.cur);

		if (serves_cursor(connection))
			sw_pipeline_drain(connection, SW_NO_DEADLINE);
	}
}

/* A worker says nothing to an idle connection except goodbye. */
static bool
is_sound(SwConnection *connection)
{
	if (connection->pg == NULL || connection->stale || connection->error != NULL)
		return false;

	TimestampTz now = GetCurrentTimestamp();
	bool recent = now - connection->used_at < TRUSTED_IDLE_MICROSECONDS;
	struct pollfd socket = {.fd = PQsocket(connection->pg), .events = POLLIN};

	connection->used_at = now;
	return recent || poll(&socket, 1, 0) <= 0;
}

/*
 * A free connection that owes no answers. With "except", only one that needs no waiting for is
 * considered. Returns NULL and an error if none can be had.
 */
SwConnection *
sw_pool_try_take(SwPool *pool, const SwConnection *except, TimestampTz deadline, ErrorData **error)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &pool->connections)
	{
		SwConnection *connection = dlist_container(SwConnection, in_pool, iter.cur);

		if (!is_free(connection) || connection == except || serves_cursor(connection) ||
			connection->pg == NULL)
			continue;
		if (connection->step_count > 0)
		{
			if (except != NULL && connection->last_runs_alone)
				continue;
			sw_cancel_abandoned(connection);
			if (!sw_pipeline_drain(connection, deadline))
				continue;
		}
		if (is_sound(connection))
			return connection;

		/* Not destroyed, because a caller may be walking this list too. */
		sw_connection_lose(connection, sw_error_of_loss(pool->address->label, "It was idle."));
	}

	PGconn *pg = sw_connect(pool->address, deadline, error);

	return pg != NULL ? adopt(pool, pg) : NULL;
}

SwConnection *
sw_pool_take(SwPool *pool)
{
	ErrorData *error;
	SwConnection *connection = sw_pool_try_take(pool, NULL, SW_NO_DEADLINE, &error);

	if (connection == NULL)
		sw_error_raise_and_free(error);
	return connection;
}

/* Between transactions, frees the connections that are broken, out of date or too many. */
void
sw_pool_trim(SwPool *pool)
{
	dlist_mutable_iter iter;
	int kept = 0;

	dlist_foreach_modify(iter, &pool->connections)
	{
		SwConnection *connection = dlist_container(SwConnection, in_pool, iter.cur);

		if (connection->pg == NULL || connection->stale || ++kept > FREE_CONNECTIONS_KEPT)
			destroy(connection);
	}
}

static void
close_pool(SwPool *pool)
{
	while (!dlist_is_empty(&pool->connections))
		destroy(dlist_head_element(SwConnection, in_pool, &pool->connections));
}

/* Only between transactions. */
void
sw_pool_close_all(void)
{
	ListCell *cell;

	foreach(cell, pools)
		close_pool(lfirst(cell));
}

/* Nothing else would close the connections to a node that has been removed. */
void
sw_pool_close_if_options_changed(void)
{
	ListCell *cell;

	foreach(cell, pools)
	{
		if (unlikely(((SwPool *) lfirst(cell))->to_close))
			close_pool(lfirst(cell));
	}
}
