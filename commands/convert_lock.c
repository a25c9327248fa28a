/*
 * The lock for the swap at the end of a conversion.
 *
 * A transaction that has read the table and now waits to write it is in a deadlock with the swap.
 * PostgreSQL would fail whoever comes last, which is the conversion with all of its work done, and
 * on a busy table every time. So the waiter is given the error instead.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "convert.h"

/* A lock group goes by its leader's id. */
static bool
waits_for_us(int pid)
{
	int own = MyProc->lockGroupLeader != NULL ? MyProc->lockGroupLeader->pid : MyProcPid;
	ArrayType *blockers =
		DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(pid)));
	int count = ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers));

	for (int i = 0; i < count; i++)
	{
		if (((const int32 *) ARR_DATA_PTR(blockers))[i] == own)
			return true;
	}
	return false;
}

static bool
same_tag(const LOCKTAG *left, const LOCKTAG *right)
{
	return memcmp(left, right, sizeof(LOCKTAG)) == 0;
}

/* A process that is taken out of its queue raises 40P01. Only this lock lets it leave or join. */
static void
end_wait(const LockInstanceData *wait)
{
	PGPROC *process = BackendPidGetProc(wait->pid);
	uint32 hash = LockTagHashCode(&wait->locktag);

	if (process == NULL)
		return;
	LWLockAcquire(LockHashPartitionLock(hash), LW_EXCLUSIVE);

	const LOCK *awaited = *(LOCK *volatile *) &process->waitLock;

	if (awaited != NULL && same_tag(&awaited->tag, &wait->locktag) && process->pid == wait->pid &&
		process->waitLock == awaited && process->waitStatus == PROC_WAIT_STATUS_WAITING)
	{
		RemoveFromWaitQueue(process, hash);
		SetLatch(&process->procLatch);
	}
	LWLockRelease(LockHashPartitionLock(hash));
}

bool
sw_convert_fail_waiting_holders(LOCKTAG held)
{
	const LockData *locks = GetLockStatusData();
	List *holders = NIL;
	bool found = false;

	for (int i = 0; i < locks->nelements; i++)
	{
		if (locks->locks[i].holdMask != 0 && same_tag(&locks->locks[i].locktag, &held))
			holders = lappend_int(holders, locks->locks[i].leaderPid);
	}
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->waitLockMode != NoLock && list_member_int(holders, lock->leaderPid) &&
			waits_for_us(lock->leaderPid))
		{
			end_wait(lock);
			found = true;
		}
	}
	return found;
}

bool
sw_convert_fail_waiting_readers(Oid relid)
{
	LOCKTAG table;

	SET_LOCKTAG_RELATION(table, MyDatabaseId, relid);
	return sw_convert_fail_waiting_holders(table);
}

static void
take_lock(void *relid)
{
	LockRelationOid(*(Oid *) relid, AccessExclusiveLock);
}

void
sw_convert_exclude_readers(Oid relid)
{
	if (ConditionalLockRelationOid(relid, AccessExclusiveLock))
		return;
	(void) sw_convert_fail_waiting_readers(relid);

	/* Another may have begun to wait just before we did. */
	for (ErrorData *error; (error = sw_attempt(take_lock, &relid)) != NULL;)
	{
		if (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED ||
			!sw_convert_fail_waiting_readers(relid))
			ReThrowError(error);
	}
}
