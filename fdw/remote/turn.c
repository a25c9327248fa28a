/*
 * Lets statements that change the same shards start one after another.
 *
 * On one server, two such statements meet the rows in the same order, and the second waits for the
 * first. Here each could win on a different worker, and they would deadlock. So a statement waits
 * until the earlier ones have all their rows, and after that it waits for row locks as usual.
 *
 * A turn is not a lock. Its holder may be stuck behind something that need not concern the others,
 * so it is respected only for a time. Nothing but the number of deadlocks depends on it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/condition_variable.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "connection.h"
#include "shared.h"
#include "turn.h"

#define TURNS_NAME "shardwright turns"
#define PATIENCE_MS 1000

/* For a transaction that has rows on workers, which the holder may be waiting for. */
#define SHORT_PATIENCE_MS 100

typedef struct Place
{
	dlist_node in_queue;
	ConditionVariable changed;
	Oid database;
	Oid relid;
	SwShardSet shards;
	TimestampTz started_at; /* 0 while it waits */
} Place;

typedef struct Turns
{
	LWLock *lock;
	dlist_head queue;
	Place places[FLEXIBLE_ARRAY_MEMBER];
} Turns;

static Turns *turns;
static Place *mine = NULL;		   /* while in the queue */
static const EState *user = NULL;  /* of that place */
static List *tables_changed = NIL; /* under a turn, in this transaction */

static void
create_turns(void)
{
	turns->lock = &GetNamedLWLockTranche(TURNS_NAME)->lock;
	dlist_init(&turns->queue);
	for (int i = 0; i < MaxBackends; i++)
		ConditionVariableInit(&turns->places[i].changed);
}

static void
leave_queue(void *estate)
{
	Place *place = mine;

	if (place == NULL || estate != user)
		return;
	LWLockAcquire(turns->lock, LW_EXCLUSIVE);
	dlist_delete(&place->in_queue);
	mine = NULL;
	LWLockRelease(turns->lock);
	ConditionVariableBroadcast(&place->changed);
}

/* A failed statement's memory can stay until the client ends the transaction. */
static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	leave_queue(unconstify(EState *, user));
	tables_changed = NIL;
}

void
sw_turn_init(void)
{
	static const SwSharedPart part = {TURNS_NAME, offsetof(Turns, places), sizeof(Place),
									  (void **) &turns, create_turns};

	sw_shared_add(&part);
	RegisterXactCallback(on_transaction_event, NULL);
}

static void
join_queue(EState *estate, Oid relid, SwShardSet shards)
{
	MemoryContextCallback *on_end =
		MemoryContextAlloc(estate->es_query_cxt, sizeof(MemoryContextCallback));

	*on_end = (MemoryContextCallback){.func = leave_queue, .arg = estate};
	MemoryContextRegisterResetCallback(estate->es_query_cxt, on_end);
	user = estate;
	LWLockAcquire(turns->lock, LW_EXCLUSIVE);
	mine = &turns->places[sw_shared_backend_index()];
	mine->database = MyDatabaseId;
	mine->relid = relid;
	mine->shards = shards;
	mine->started_at = 0;
	dlist_push_tail(&turns->queue, &mine->in_queue);
	LWLockRelease(turns->lock);
}

static long
time_left(const Place *place, TimestampTz now, int patience_ms)
{
	if (place->started_at == 0)
		return patience_ms;
	return TimestampDifferenceMilliseconds(
		now, TimestampTzPlusMilliseconds(place->started_at, patience_ms));
}

/*
 * The nearest one ahead, so that a departure wakes few, and how long to sleep for it. The patience
 * is for each holder, so a long queue that moves keeps its order.
 */
static Place *
find_blocker(bool may_block_holder, long *sleep_ms)
{
	TimestampTz now = GetCurrentTimestamp();
	Place *nearest = NULL;
	dlist_iter iter;

	*sleep_ms = PATIENCE_MS;
	dlist_foreach(iter, &turns->queue)
	{
		Place *place = dlist_container(Place, in_queue, iter.cur);

		if (place == mine)
			break;
		if (place->database != MyDatabaseId || place->relid != mine->relid ||
			(place->shards & mine->shards) == 0)
			continue;

		long left = time_left(place, now, may_block_holder ? SHORT_PATIENCE_MS : PATIENCE_MS);

		if (left == 0 && may_block_holder)
			return NULL;
		if (left == 0)
			continue;
		nearest = place;
		*sleep_ms = Min(*sleep_ms, left);
	}
	return nearest;
}

static void
await_turn(bool may_block_holder, TimestampTz deadline)
{
	for (;;)
	{
		long sleep_ms;

		LWLockAcquire(turns->lock, LW_EXCLUSIVE);

		Place *blocker =
			sw_deadline_passed(deadline) ? NULL : find_blocker(may_block_holder, &sleep_ms);

		if (blocker == NULL)
			mine->started_at = GetCurrentTimestamp();
		LWLockRelease(turns->lock);
		if (blocker == NULL)
			break;

		long slice_ms = sw_deadline_slice(deadline);

		ConditionVariableTimedSleep(&blocker->changed, Min(sleep_ms, slice_ms), PG_WAIT_EXTENSION);
	}
	ConditionVariableCancelSleep();
}

static bool
has_rows_on_workers(void)
{
	ListCell *cell;

	foreach(cell, sw_transaction_pools())
	{
		const SwConnection *connection = ((SwPool *) lfirst(cell))->main;

		if (connection != NULL && connection->intent != SW_INTENT_READ)
			return true;
	}
	return false;
}

void
sw_turn_take(EState *estate, Oid relid, SwShardSet shards)
{
	/* The statements ahead are then all but certain to be waiting for this transaction. */
	if (mine != NULL || list_member_oid(tables_changed, relid))
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	tables_changed = lappend_oid(tables_changed, relid);
	MemoryContextSwitchTo(caller);
	join_queue(estate, relid, shards);
	await_turn(has_rows_on_workers(),
			   LockTimeout > 0 ? sw_deadline_in(LockTimeout) : SW_NO_DEADLINE);
}
