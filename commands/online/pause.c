/*
 * Locks busy tables for a moment, and never keeps others waiting for long.
 *
 * It waits outside the queue while a long transaction is in the way, and gives up an attempt that
 * is not over soon. Transactions take several tables in any order, so a busy server would defeat
 * each attempt. Those that have been in the way are therefore asked to rest when they end, until
 * the pause is over.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timeout.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "convert.h"
#include "remote.h"
#include "shared.h"
#include "transfer.h"

#define WINDOW_MS 400	  /* to get all locks */
#define HOLDING_WAIT_MS 5 /* for one more, while holding others */
#define WORKER_WAIT_MS 100
#define GLANCE_MS 100
#define LONGEST_REST_MS 600
#define REST_STEP_MS 2

/* Ends a pause that a hung worker would make endless. */
#define LONGEST_PAUSE_MS 30000

typedef struct Attempt
{
	SwPause *pause;
	TimestampTz deadline;
	Oid awaited;
	bool locked;
	void (*work)(void *argument);
	void *argument;
} Attempt;

/* By backend number: until when it is to rest after a transaction, or 0. */
static pg_atomic_uint64 *rests;
static Bitmapset *asked = NULL;

static TimeoutId timer = MAX_TIMEOUTS;
static volatile sig_atomic_t timed_out = false;

static int
backend_of(VirtualTransactionId transaction)
{
	LOCKTAG tag;

	SET_LOCKTAG_VIRTUALTRANSACTION(tag, transaction);
	return (int) tag.locktag_field1;
}

static TimestampTz
from_now(int milliseconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

static void
rest_if_asked(ResourceReleasePhase phase, bool committed, bool top, void *argument)
{
	if (phase != RESOURCE_RELEASE_AFTER_LOCKS || !top || MyBackendType != B_BACKEND ||
		CurrentResourceOwner != TopTransactionResourceOwner)
		return;

	pg_atomic_uint64 *rest = &rests[backend_of((VirtualTransactionId){SW_COMPAT_OWN_VIRTUAL_ID})];

	if (likely(pg_atomic_read_u64(rest) == 0))
		return;

	TimestampTz limit = from_now(LONGEST_REST_MS);

	pgstat_report_wait_start(PG_WAIT_EXTENSION);
	while (GetCurrentTimestamp() < Min(limit, (TimestampTz) pg_atomic_read_u64(rest)))
		pg_usleep(REST_STEP_MS * 1000L);
	pgstat_report_wait_end();
	pg_atomic_write_u64(rest, 0);
}

static void
create_rests(void)
{
	for (int i = 0; i <= MaxBackends; i++)
		pg_atomic_init_u64(&rests[i], 0);
}

void
sw_pause_init(void)
{
	static const SwSharedPart part = {"shardwright rests", sizeof(pg_atomic_uint64),
									  sizeof(pg_atomic_uint64), (void **) &rests, create_rests};

	sw_shared_add(&part);
	RegisterResourceReleaseCallback(rest_if_asked, NULL);
}

static void
ask_to_rest(const List *transactions, TimestampTz until)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	ListCell *cell;

	foreach(cell, transactions)
	{
		int backend = backend_of(*(VirtualTransactionId *) lfirst(cell));

		/* A prepared transaction has no backend. */
		if (backend < 0 || backend > MaxBackends)
			continue;
		pg_atomic_write_u64(&rests[backend], until);
		asked = bms_add_member(asked, backend);
	}
	MemoryContextSwitchTo(caller);
}

static void
let_all_go_on(void)
{
	for (int backend = -1; (backend = bms_next_member(asked, backend)) >= 0;)
		pg_atomic_write_u64(&rests[backend], 0);
	bms_free(asked);
	asked = NULL;
}

SwPause *
sw_pause_create(const List *relids, LOCKMODE mode)
{
	SwPause *pause = palloc(sizeof(SwPause));

	*pause = (SwPause){.relids = list_copy(relids),
					   .mode = mode,
					   .began = GetCurrentTimestamp(),
					   .memory = CurrentMemoryContext};
	return pause;
}

void
sw_pause_add_placement_lock(SwPause *pause, bool rows_leave_coordinator)
{
	pause->relids = lappend_oid(pause->relids, sw_catalog_relid(SW_PLACEMENT_LOCK));
	pause->placement_mode = rows_leave_coordinator ? ExclusiveLock : ShareRowExclusiveLock;
}

static LOCKMODE
mode_for(const SwPause *pause, Oid relid)
{
	return relid == sw_catalog_relid(SW_PLACEMENT_LOCK) ? pause->placement_mode : pause->mode;
}

static List *
add_holders(List *transactions, LOCKTAG tag, LOCKMODE mode)
{
	int count;
	VirtualTransactionId *holders = GetLockConflicts(&tag, mode, &count);

	for (int i = 0; i < count; i++)
		transactions =
			lappend(transactions, memcpy(palloc(sizeof(*holders)), &holders[i], sizeof(*holders)));
	pfree(holders);
	return transactions;
}

static List *
list_obstacles(const SwPause *pause, const List *relids)
{
	MemoryContext caller = MemoryContextSwitchTo(pause->memory);
	List *transactions = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
		transactions = add_holders(transactions, tag, mode_for(pause, lfirst_oid(cell)));
	}
	foreach(cell, pause->needs)
	{
		const SwLockNeed *need = lfirst(cell);

		transactions = add_holders(transactions, need->tag, need->mode);
	}
	MemoryContextSwitchTo(caller);
	return transactions;
}

static void
set_milliseconds(const char *setting, long milliseconds)
{
	set_config_option(setting, psprintf("%ld", Max(milliseconds, 1)), PGC_SUSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
}

/* A real wait, so that a transaction which waits for the job's own locks is found out. */
static void
await_obstacles(void *argument)
{
	SwPause *pause = argument;
	int nest_level = NewGUCNestLevel();

	set_milliseconds("lock_timeout", GLANCE_MS);
	set_milliseconds("deadlock_timeout", GLANCE_MS / 2);
	while (pause->awaited != NIL)
	{
		(void) VirtualXactLock(*(VirtualTransactionId *) linitial(pause->awaited), true);
		CHECK_FOR_INTERRUPTS();
		pfree(linitial(pause->awaited));
		pause->awaited = list_delete_first(pause->awaited);
	}
	AtEOXact_GUC(true, nest_level);
}

/* Failing the job instead would throw all of its work away. */
static void
forgive(const SwPause *pause, ErrorData *error)
{
	bool ended = false;
	ListCell *cell;

	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		return;
	if (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
		ReThrowError(error);
	foreach(cell, pause->relids)
		ended |= sw_convert_fail_waiting_readers(lfirst_oid(cell));
	foreach(cell, pause->needs)
		ended |= sw_convert_fail_waiting_holders(((const SwLockNeed *) lfirst(cell))->tag);
	if (!ended)
		ReThrowError(error);
}

static void
check_patience(const SwPause *pause)
{
	if (sw_job_patience() > 0 &&
		TimestampDifferenceExceeds(pause->began, GetCurrentTimestamp(), sw_job_patience()))
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("canceling statement due to lock timeout"),
						errdetail("Other transactions have been using the tables all the while.")));
}

bool
sw_pause_is_near(SwPause *pause)
{
	if (pause->awaited == NIL)
	{
		pause->awaited = list_obstacles(pause, pause->insists ? NIL : pause->relids);
		pause->awaited_since = GetCurrentTimestamp();
	}

	ErrorData *error = sw_attempt(await_obstacles, pause);

	if (error == NULL)
		return !TimestampDifferenceExceeds(pause->awaited_since, GetCurrentTimestamp(), WINDOW_MS);
	forgive(pause, error);
	let_all_go_on();
	check_patience(pause);

	/* Or a client would start its next long transaction before we have our turn. */
	ask_to_rest(pause->awaited, from_now(LONGEST_REST_MS));
	return false;
}

static void
on_timeout(void)
{
	timed_out = QueryCancelPending = InterruptPending = true;
}

static void
start_timer(int milliseconds)
{
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, on_timeout);
	enable_timeout_after(timer, milliseconds);
}

/* Returns whether it had run out. */
static bool
stop_timer(void)
{
	if (timer != MAX_TIMEOUTS)
		disable_timeout(timer, false);
	if (!timed_out)
		return false;
	timed_out = QueryCancelPending = false;
	return true;
}

void
sw_pause_give_up(void)
{
	ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("could not pause the tables")));
}

void
sw_pause_limit(int milliseconds, void (*work)(void *argument), void *argument)
{
	start_timer(milliseconds);

	ErrorData *error = sw_attempt(work, argument);
	bool late = stop_timer();

	if (error != NULL && late && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		sw_pause_give_up();
	if (error != NULL)
		ReThrowError(error);
	start_timer(LONGEST_PAUSE_MS);
}

static void
take_locks(Attempt *attempt)
{
	const SwPause *pause = attempt->pause;
	ListCell *cell;

	foreach(cell, pause->relids)
	{
		long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), attempt->deadline);

		attempt->awaited = lfirst_oid(cell);
		set_milliseconds("lock_timeout",
						 foreach_current_index(cell) == 0 ? left : Min(left, HOLDING_WAIT_MS));
		LockRelationOid(attempt->awaited, mode_for(pause, attempt->awaited));

		/* The timeout may have come just as the lock did. */
		CHECK_FOR_INTERRUPTS();
	}
	attempt->locked = true;
}

static void
lock_and_work(void *argument)
{
	Attempt *attempt = argument;
	int nest_level = NewGUCNestLevel();

	set_milliseconds("deadlock_timeout", GLANCE_MS / 2);
	take_locks(attempt);
	AtEOXact_GUC(true, nest_level);
	nest_level = NewGUCNestLevel();
	set_milliseconds("lock_timeout", WORKER_WAIT_MS);
	start_timer(LONGEST_PAUSE_MS);
	attempt->work(attempt->argument);
	AtEOXact_GUC(true, nest_level);
}

static int
window_of(const SwPause *pause)
{
	if (!pause->insists)
		return WINDOW_MS;
	return sw_job_patience() > 0 ? sw_job_patience() : INT_MAX;
}

/* Starts again with the table that it could not get, whose users may be waiting for the others. */
bool
sw_pause_try(SwPause *pause, void (*work)(void *argument), void *argument)
{
	Attempt attempt = {pause, from_now(window_of(pause)), .work = work, .argument = argument};
	ErrorData *error;

	while ((error = sw_attempt(lock_and_work, &attempt)) != NULL)
	{
		(void) stop_timer();
		forgive(pause, error);
		if (attempt.locked || GetCurrentTimestamp() >= attempt.deadline)
			break;

		List *obstacles = list_obstacles(pause, pause->relids);
		MemoryContext caller = MemoryContextSwitchTo(pause->memory);

		ask_to_rest(obstacles, from_now(LONGEST_REST_MS));
		list_free_deep(obstacles);
		pause->relids = lcons_oid(attempt.awaited, list_delete_oid(pause->relids, attempt.awaited));
		MemoryContextSwitchTo(caller);
	}
	if (error == NULL)
		return true;
	let_all_go_on();
	check_patience(pause);

	/* Those who have waited get at least as long to run. */
	(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WINDOW_MS, PG_WAIT_EXTENSION);
	CHECK_FOR_INTERRUPTS();
	return false;
}

void
sw_pause_end(void)
{
	(void) stop_timer();
	let_all_go_on();
}
