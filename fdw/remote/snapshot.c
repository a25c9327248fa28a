/*
 * What each statement has said that it will send to workers.
 *
 * A SwSnapshot is live until its executor state is freed or its nesting level aborts, whichever
 * comes first: a failed statement's memory can stay until the client ends the transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"

#include "snapshot.h"

static dlist_head live = DLIST_STATIC_INIT(live);

SwSnapshot *
sw_snapshot_find(const EState *estate)
{
	dlist_iter iter;

	dlist_foreach(iter, &live)
	{
		SwSnapshot *snapshot = dlist_container(SwSnapshot, in_live, iter.cur);

		if (snapshot->estate == estate)
			return snapshot;
	}
	return NULL;
}

static void
retire(void *arg)
{
	SwSnapshot *snapshot = arg;

	sw_volley_end(snapshot);
	if (snapshot->live)
		dlist_delete(&snapshot->in_live);
	snapshot->live = false;
}

SwSnapshot *
sw_snapshot_of(EState *estate)
{
	SwSnapshot *snapshot = sw_snapshot_find(estate);

	if (snapshot != NULL)
		return snapshot;
	snapshot = MemoryContextAllocZero(estate->es_query_cxt, sizeof(SwSnapshot));
	snapshot->estate = estate;
	snapshot->writes_before = sw_route_writes();
	snapshot->level = GetCurrentTransactionNestLevel();
	snapshot->on_reset = (MemoryContextCallback){.func = retire, .arg = snapshot};
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &snapshot->on_reset);
	dlist_push_head(&live, &snapshot->in_live);
	snapshot->live = true;
	return snapshot;
}

void
sw_snapshot_expect(SwSnapshot *snapshot, int node_id, SwIntent intent, bool later)
{
	MemoryContext caller = MemoryContextSwitchTo(snapshot->estate->es_query_cxt);

	if (list_member_int(snapshot->nodes, node_id))
		later = true;
	else
		snapshot->nodes = lappend_int(snapshot->nodes, node_id);
	if (intent == SW_INTENT_READ)
		snapshot->nodes_read = list_append_unique_int(snapshot->nodes_read, node_id);
	snapshot->later |= later;
	MemoryContextSwitchTo(caller);
}

void
sw_snapshot_offer_start(SwSnapshot *snapshot, void (*start)(void *), void *arg)
{
	snapshot->start = start;
	snapshot->start_arg = arg;
}

bool
sw_remote_is_in_use(void)
{
	dlist_iter iter;
	ListCell *cell;

	dlist_foreach(iter, &live)
	{
		if (dlist_container(SwSnapshot, in_live, iter.cur)->nodes != NIL)
			return true;
	}
	foreach(cell, sw_transaction_pools())
	{
		if (((const SwPool *) lfirst(cell))->main != NULL)
			return true;
	}
	return false;
}

bool
sw_snapshot_token_is_live(SwToken token)
{
	dlist_iter iter;

	dlist_foreach(iter, &live)
	{
		if (dlist_container(SwSnapshot, in_live, iter.cur)->token == token)
			return token != 0;
	}
	return sw_hold_has_token(token);
}

void
sw_snapshot_retire_level(int level, bool committed)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &live)
	{
		SwSnapshot *snapshot = dlist_container(SwSnapshot, in_live, iter.cur);

		if (snapshot->level >= level && committed && level > 1)
			snapshot->level = level - 1;
		else if (snapshot->level >= level)
			retire(snapshot);
	}
}

bool
sw_snapshot_covers_functions(const EState *estate)
{
	const SwSnapshot *snapshot = sw_snapshot_find(estate);

	return snapshot != NULL && snapshot->covers_functions;
}

/* Other statements can run between a cursor's start and its first row. */
bool
sw_snapshot_is_cursor(void)
{
	return ActivePortal != NULL && ActivePortal->status == PORTAL_DEFINED &&
		   ActivePortal->name[0] != '\0';
}
