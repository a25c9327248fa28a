/*
 * Each locker has a mark of its own, so there are no multixacts. A mark's slot is used again once
 * its transaction has aborted or, for a lock, ended. At most one mark of a row is a removal that
 * has not aborted, since removals conflict with each other.
 */
#include "access/claim.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "storage/entry.h"

/* What the marks of one version mean for a claim. */
typedef struct Survey
{
	const SwcMark *removal; /* unless it has aborted */
	SwcXidState removal_state;
	TransactionId blocker;
	int own_mode; /* the strongest that we hold, or -1 */
} Survey;

static bool
modes_conflict(LockTupleMode a, LockTupleMode b)
{
	return Max(a, b) == LockTupleExclusive ||
		   (Max(a, b) == LockTupleNoKeyExclusive && Min(a, b) != LockTupleKeyShare);
}

static Survey
survey_marks(SwcDirectory *directory, SwcRow row, LockTupleMode mode)
{
	Survey survey = {.own_mode = -1};
	List *marks = swc_marks_of(directory, row);
	ListCell *cell;

	foreach(cell, marks)
	{
		const SwcMark *mark = lfirst(cell);
		SwcXidState state = swc_xid_state(mark->xid);

		if (mark->kind != SWC_MARK_LOCKED && state != SWC_ABORTED)
		{
			survey.removal = mark;
			survey.removal_state = state;
		}
		if (state == SWC_OWN)
			survey.own_mode = Max(survey.own_mode, mark->mode);
		else if (state == SWC_RUNNING && modes_conflict(mark->mode, mode))
			survey.blocker = mark->xid;
	}
	return survey;
}

static bool
is_replaceable(const SwcMark *old, const SwcMark *new)
{
	SwcXidState state;

	if (old->kind == SWC_MARK_LOCKED && old->xid == new->xid && old->mode <= new->mode)
		return true;
	state = swc_xid_state(old->xid);
	return state == SWC_ABORTED || (state == SWC_COMMITTED && old->kind == SWC_MARK_LOCKED);
}

static void
put_mark(SwcDirectory *directory, SwcRow row, SwcMark mark)
{
	List *marks = swc_marks_of(directory, row);
	ListCell *cell;

	mark.key = swc_mark_key(row);
	foreach(cell, marks)
	{
		const SwcMark *old = lfirst(cell);

		if (old->key != mark.key || is_replaceable(old, &mark))
			break;
		mark.key++;
	}
	if (swc_mark_row(&mark) != row)
		elog(ERROR, "too many locks on one columnar row");
	swc_tree_put(directory, SWC_MARKS, &mark, sizeof(mark));
}

static TM_Result
result_of_removal(const SwcMark *removal)
{
	return removal->kind == SWC_MARK_DELETED ? TM_Deleted : TM_Updated;
}

static void
describe_failure(SwcClaim *claim, const SwcMark *removal, TM_Result result, TM_FailureData *failure)
{
	swc_row_to_tid(claim->row, &failure->ctid);
	failure->xmax = removal != NULL ? removal->xid : InvalidTransactionId;
	failure->cmax = result == TM_SelfModified && removal ? removal->cid : InvalidCommandId;
	claim->obstacle = removal != NULL ? removal->kind : SWC_MARK_LOCKED;
	if (claim->obstacle == SWC_MARK_UPDATED)
		swc_row_to_tid(removal->successor, &failure->ctid);
	else if (claim->obstacle == SWC_MARK_MOVED)
		ItemPointerSetMovedPartitions(&failure->ctid);
}

/*
 * A key share lock passes an update that left the key alone, but then has to hold for the later
 * versions too. Lists those that we have not locked yet.
 */
static TM_Result
check_versions(SwcDirectory *directory, const SwcClaim *claim, Survey survey, List **unlocked,
			   TransactionId *blocker)
{
	for (;;)
	{
		const SwcMark *removal = survey.removal;

		if (removal != NULL && survey.removal_state == SWC_COMMITTED &&
			modes_conflict(removal->mode, claim->mode))
			return result_of_removal(removal);
		if (TransactionIdIsValid(*blocker = survey.blocker))
			return TM_BeingModified;
		if (removal == NULL || removal->kind != SWC_MARK_UPDATED)
			return TM_Ok;
		survey = survey_marks(directory, removal->successor, claim->mode);
		if (survey.own_mode < (int) claim->mode)
			*unlocked = lappend(*unlocked, (void *) removal);
	}
}

static bool
may_claim_entry(const SwcEntry *entry, CommandId cid)
{
	SwcXidState state = swc_xid_state(entry->xmin);

	return state == SWC_COMMITTED || (state == SWC_OWN && entry->cmin < cid);
}

static void
leave_marks(SwcDirectory *directory, const SwcClaim *claim, TransactionId xid, int own_mode,
			List *updates)
{
	SwcMark mark = {.xid = xid, .cid = claim->cid, .kind = claim->kind, .mode = claim->mode};
	ItemPointerData tid;
	ListCell *cell;

	swc_row_to_tid(claim->row, &tid);
	if (claim->kind != SWC_MARK_LOCKED)
		CheckForSerializableConflictIn(claim->rel, &tid, ItemPointerGetBlockNumber(&tid));
	if (claim->kind != SWC_MARK_LOCKED || own_mode < (int) claim->mode)
		put_mark(directory, claim->row, mark);
	foreach(cell, updates)
		put_mark(directory, ((SwcMark *) lfirst(cell))->successor, mark);
}

/* Returns TM_BeingModified if there is somebody to wait for. */
static TM_Result
try_claim(SwcClaim *claim, TransactionId *blocker, TM_FailureData *failure)
{
	TransactionId xid = GetCurrentTransactionId();
	SwcDirectory directory;
	SwcEntry *entry;
	Survey survey;
	List *updates = NIL;
	TM_Result result;

	swc_directory_lock(&directory, claim->rel, BUFFER_LOCK_EXCLUSIVE);
	entry = swc_entry_find(&directory, claim->row);
	survey = survey_marks(&directory, claim->row, claim->mode);
	claim->was_locked = survey.own_mode >= 0;
	if (entry == NULL || !may_claim_entry(entry, claim->cid))
		result = TM_Invisible;
	else if (survey.removal != NULL && survey.removal_state == SWC_OWN)
		result = survey.removal->cid >= claim->cid ? TM_SelfModified : TM_Invisible;
	else
		result = check_versions(&directory, claim, survey, &updates, blocker);
	if (result == TM_Ok && claim->crosscheck != InvalidSnapshot &&
		!swc_sees_row(&directory, entry, claim->row, claim->crosscheck))
		result = TM_Updated;

	if (result == TM_Ok)
		leave_marks(&directory, claim, xid, survey.own_mode, updates);
	else
		describe_failure(claim, survey.removal, result, failure);
	swc_directory_unlock(&directory);
	return result;
}

static bool
give_up(const SwcClaim *claim)
{
	if (claim->wait_policy == LockWaitError)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not obtain lock on row in relation \"%s\"",
					   RelationGetRelationName(claim->rel)));
	return false;
}

static const LOCKMODE queue_modes[] = {[LockTupleKeyShare] = AccessShareLock,
									   [LockTupleShare] = RowShareLock,
									   [LockTupleNoKeyExclusive] = ExclusiveLock,
									   [LockTupleExclusive] = AccessExclusiveLock};

/*
 * Waiters queue for the tuple's lock, so that they get the row in turn. One that already holds
 * the row must not, since those ahead of it may be waiting for it.
 */
static bool
wait_for(const SwcClaim *claim, ItemPointer tid, TransactionId blocker, bool *is_queued)
{
	if (claim->wait_policy != LockWaitBlock)
		return ConditionalXactLockTableWait(blocker, false) || give_up(claim);
	if (!*is_queued && !claim->was_locked)
	{
		LockTuple(claim->rel, tid, queue_modes[claim->mode]);
		*is_queued = true;
	}
	XactLockTableWait(blocker, claim->rel, tid,
					  claim->kind != SWC_MARK_LOCKED ? XLTW_Delete
					  : claim->is_change			 ? XLTW_Update
													 : XLTW_Lock);
	return true;
}

TM_Result
swc_claim(SwcClaim *claim, TM_FailureData *failure)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "columnar claim", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TransactionId blocker = InvalidTransactionId;
	bool is_queued = false;
	ItemPointerData tid;
	TM_Result result;

	swc_row_to_tid(claim->row, &tid);
	while ((result = try_claim(claim, &blocker, failure)) == TM_BeingModified)
	{
		CHECK_FOR_INTERRUPTS();
		if (!wait_for(claim, &tid, blocker, &is_queued))
		{
			result = claim->is_change ? TM_BeingModified : TM_WouldBlock;
			break;
		}
	}
	if (is_queued)
		UnlockTuple(claim->rel, &tid, queue_modes[claim->mode]);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return result;
}

void
swc_claim_link(const SwcClaim *claim, SwcRow successor)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "columnar claim", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	SwcMark update = {.successor = successor,
					  .xid = GetCurrentTransactionId(),
					  .cid = claim->cid,
					  .kind = SWC_MARK_UPDATED,
					  .mode = claim->mode};
	SwcDirectory directory;
	ItemPointerData tid;
	List *marks;
	ListCell *cell;

	swc_row_to_tid(claim->row, &tid);
	swc_directory_lock(&directory, claim->rel, BUFFER_LOCK_EXCLUSIVE);
	CheckForSerializableConflictIn(claim->rel, &tid, ItemPointerGetBlockNumber(&tid));
	marks = swc_marks_of(&directory, claim->row);
	foreach(cell, marks)
	{
		SwcMark lock = *(SwcMark *) lfirst(cell);
		SwcXidState state = swc_xid_state(lock.xid);

		if (state == SWC_OWN)
			update.mode = Max(update.mode, lock.mode);
		/* Ours passes on as heap's does, which upserts rely on when they test xmax. */
		lock.mode = LockTupleKeyShare;
		if (state == SWC_RUNNING || (state == SWC_OWN && claim->was_locked))
			put_mark(&directory, successor, lock);
	}
	put_mark(&directory, claim->row, update);
	swc_directory_unlock(&directory);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
