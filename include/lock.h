/*
 * Locks a row of a distributed table that an earlier scan has read.
 */
#ifndef SW_LOCK_H
#define SW_LOCK_H

#include "foreign/fdwapi.h"

#include "catalog.h"

typedef struct SwRowLock
{
	Relation relation;
	const SwShard *shard;
	ItemPointerData tid;
	LockTupleMode mode;
	LockWaitPolicy wait;
} SwRowLock;

typedef enum SwLockOutcome
{
	SW_ROW_LOCKED,
	SW_ROW_GONE,		/* it has been deleted, by whichever transaction, or is to be skipped */
	SW_ROW_SELF_UPDATED /* since it was read, by this transaction */
} SwLockOutcome;

/*
 * Fills the slot with the row's latest version, whose ctid differs if another transaction has
 * updated the row. The scan's snapshot must still be open.
 */
extern SwLockOutcome sw_lock_latest_version(const SwRowLock *lock, TupleTableSlot *slot);

/* What follows FOR in SQL. */
extern const char *sw_lock_strength_sql(LockTupleMode mode);

/* For FOR UPDATE and its kin, which core's LockRows node carries out through the wrapper. */
extern void sw_lock_set_callbacks(FdwRoutine *routine);
extern void sw_lock_prepare_scan(ScanState *scan);

/* Announces a row that LockRows is certain to come to, after those announced before. */
extern void sw_lock_expect(ExecRowMark *mark, Datum row_id);

/* No fewer than the rows that LockRows has returned. */
extern int64 sw_lock_count_taken(const ExecRowMark *mark);

#endif
