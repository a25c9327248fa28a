/*
 * Lasting views of workers. view_take.c takes them, all at one instant.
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
#include "utils/memutils.h"

#include "catalog.h"
#include "snapshot.h"

/* Further views of the node become anchors, so that cursors cannot use up its connections. */
#define MOST_PINS_PER_NODE 2

static List *views = NIL;

SwView *
sw_view_find(SwToken token, const SwPool *pool)
{
	ListCell *cell;

	foreach(cell, views)
	{
		SwView *view = lfirst(cell);

		if (view->token == token && view->pool == pool)
			return view;
	}
	return NULL;
}

SwView *
sw_view_add(SwToken token, SwPool *pool)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	SwView *view = palloc0(sizeof(SwView));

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
		count += ((SwView *) lfirst(cell))->pool == pool && ((SwView *) lfirst(cell))->pin != NULL;
	return count;
}

bool
sw_view_can_pin(SwPool *pool)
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

		if (pool->main != NULL ? !sw_transaction_has_written(pool) : !sw_view_can_pin(pool))
			return false;
	}
	return true;
}

/* Closing an anchor is not worth a message of its own, so it waits for the next to be declared. */
void
sw_view_release_unused(void)
{
	ListCell *cell;

	foreach(cell, views)
	{
		SwView *view = lfirst(cell);

		if (sw_snapshot_token_is_live(view->token))
			continue;
		view->token = 0;
		if (view->pin != NULL)
			sw_transaction_end_reading(view->pin);
		if (view->anchor == 0)
		{
			views = foreach_delete_current(views, cell);
			pfree(view);
		}
	}
}

void
sw_view_declare_anchor(SwView *view, SwConnection *connection)
{
	static uint64 last_anchor = 0;
	ListCell *cell;

	foreach(cell, views)
	{
		SwView *old = lfirst(cell);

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

void
sw_view_defer(SwToken token, const List *node_ids)
{
	ListCell *cell;

	foreach(cell, node_ids)
	{
		SwPool *pool = sw_pool_of(lfirst_int(cell));

		if (sw_view_find(token, pool) == NULL)
			sw_view_add(token, pool);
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
		SwView *view = lfirst(cell);

		if (view->pool != pool || view->anchor != 0 || !sw_snapshot_token_is_live(view->token))
			continue;

		SwConnection *connection = pool->main != NULL ? pool->main : sw_pool_take(pool);

		sw_transaction_begin_flight(connection, GetCurrentTransactionNestLevel());
		sw_view_declare_anchor(view, connection);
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
		SwConnection *pin = ((SwView *) lfirst(cell))->pin;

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
	const SwView *view = sw_view_find(token, pool);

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
	sw_probe_close(sw_probe_open_node(pool->node_id, 0));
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
		SwView *view = lfirst(cell);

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
