/*
 * A backend's side of deadlock detection: it announces that it is stalled, starts the detector once
 * that has lasted for deadlock_timeout, and fails if it is chosen as the victim.
 *
 * The victim raises the error itself, and only within the stall that the detector saw, so no signal
 * can strike a later statement. A wait that ends within its first sleep touches no shared memory.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "background.h"
#include "deadlock.h"
#include "shared.h"

#define STALLS_NAME "shardwright stalls"
#define DETAIL_SIZE 512

/* How long a detector has to start, and how often a stalled backend looks for one. */
#define SUMMONS_MS 200

typedef struct Slot
{
	Oid database;
	SwStall stall; /* its number is 0 if there is none */
	bool victim;
	char detail[DETAIL_SIZE];
	TimestampTz detector_until; /* this process is the detector, or has just asked for one */
} Slot;

typedef struct Stalls
{
	LWLock *lock;
	uint64 count;
	Slot slots[FLEXIBLE_ARRAY_MEMBER];
} Stalls;

static Stalls *stalls;
static Slot *mine = NULL;
static bool stalled = false;
static TimestampTz next_summons;

/* The detector's choice, once this backend has acted on it. */
static bool victim = false;
static char victim_detail[DETAIL_SIZE];

static void
create_stalls(void)
{
	stalls->lock = &GetNamedLWLockTranche(STALLS_NAME)->lock;
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	sw_stall_end();
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		victim = false;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	sw_stall_end();
}

void
sw_stall_init(void)
{
	static const SwSharedPart part = {STALLS_NAME, offsetof(Stalls, slots), sizeof(Slot),
									  (void **) &stalls, create_stalls};

	sw_shared_add(&part);
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

static void
vacate_slot(int code, Datum arg)
{
	LWLockAcquire(stalls->lock, LW_EXCLUSIVE);
	memset(mine, 0, sizeof(Slot));
	LWLockRelease(stalls->lock);
}

static void
lock_own_slot(void)
{
	if (mine == NULL)
	{
		mine = &stalls->slots[sw_shared_backend_index()];
		on_shmem_exit(vacate_slot, 0);
	}
	LWLockAcquire(stalls->lock, LW_EXCLUSIVE);
	mine->database = MyDatabaseId;
}

static bool
detector_lasts_until(TimestampTz moment)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		if (stalls->slots[i].database == MyDatabaseId && stalls->slots[i].detector_until >= moment)
			return true;
	}
	return false;
}

/* Takes it on to the second moment, unless another process has to at least the first. */
static bool
take_on_detection(TimestampTz from, TimestampTz until)
{
	lock_own_slot();

	bool vacant = !detector_lasts_until(from);

	if (vacant)
		mine->detector_until = until;
	LWLockRelease(stalls->lock);
	return vacant;
}

bool
sw_stall_claim_detector(void)
{
	return take_on_detection(DT_NOEND, DT_NOEND);
}

static void
summon_detector(TimestampTz now)
{
	static bool reported = false;

	next_summons = TimestampTzPlusMilliseconds(now, SUMMONS_MS);
	if (!take_on_detection(now, next_summons) ||
		sw_background_launch("shardwright deadlock detector", "sw_deadlock_main",
							 ObjectIdGetDatum(MyDatabaseId), 0, NULL) ||
		reported)
		return;
	reported = true;
	ereport(LOG, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				  errmsg("no background worker is free to look for deadlocks across workers"),
				  errhint("Raise max_worker_processes.")));
}

static void
begin_stall(TimestampTz now)
{
	next_summons = TimestampTzPlusMilliseconds(now, DeadlockTimeout);
	lock_own_slot();
	mine->stall = (SwStall){.number = ++stalls->count,
							.pid = MyProcPid,
							.timeout_ms = DeadlockTimeout,
							.due_at = next_summons,
							.transaction_start = GetCurrentTransactionStartTimestamp(),
							.transaction_id = GetTopFullTransactionIdIfAny()};
	mine->victim = false;
	LWLockRelease(stalls->lock);
	stalled = true;
}

void
sw_stall_continue(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!stalled)
		begin_stall(now);
	if (now < mine->stall.due_at)
		return;
	LWLockAcquire(stalls->lock, LW_SHARED);
	victim = mine->victim;
	if (victim)
		strlcpy(victim_detail, mine->detail, DETAIL_SIZE);
	LWLockRelease(stalls->lock);
	if (INTERRUPTS_CAN_BE_PROCESSED())
		sw_stall_raise_if_victim();
	if (now >= next_summons)
		summon_detector(now);
}

void
sw_stall_end(void)
{
	if (likely(!stalled))
		return;
	stalled = false;
	lock_own_slot();
	mine->stall.number = 0;
	LWLockRelease(stalls->lock);
}

bool
sw_stall_is_victim(void)
{
	return victim;
}

void
sw_stall_raise_if_victim(void)
{
	if (!victim)
		return;
	victim = false;
	sw_stall_end();
	pgstat_report_deadlock();
	ereport(ERROR, (errcode(ERRCODE_T_R_DEADLOCK_DETECTED), errmsg("deadlock detected"),
					errdetail_internal("%s", victim_detail)));
}

List *
sw_stall_list(void)
{
	List *found = NIL;

	LWLockAcquire(stalls->lock, LW_SHARED);
	for (int i = 0; i < MaxBackends; i++)
	{
		const Slot *slot = &stalls->slots[i];

		if (slot->database == MyDatabaseId && slot->stall.number != 0 && !slot->victim)
			found = lappend(found, memcpy(palloc(sizeof(SwStall)), &slot->stall, sizeof(SwStall)));
	}
	LWLockRelease(stalls->lock);
	return found;
}

bool
sw_stall_choose_victim(uint64 number, const char *detail)
{
	bool found = false;

	LWLockAcquire(stalls->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MaxBackends && !found; i++)
	{
		Slot *slot = &stalls->slots[i];

		found = slot->stall.number == number;
		if (!found)
			continue;
		slot->victim = true;
		strlcpy(slot->detail, detail,
				pg_mbcliplen(detail, (int) strlen(detail), DETAIL_SIZE - 1) + 1);
	}
	LWLockRelease(stalls->lock);
	return found;
}
