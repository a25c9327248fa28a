/*
 * Locking, deleting and updating a row: each leaves a mark on it.
 */
#ifndef SWC_CLAIM_H
#define SWC_CLAIM_H

#include "storage/format.h"

typedef struct SwcClaim
{
	Relation rel;
	SwcRow row;
	CommandId cid;
	SwcMarkKind kind; /* an update locks first, and calls swc_claim_link() later */
	LockTupleMode mode;
	LockWaitPolicy wait_policy;
	Snapshot crosscheck;
	bool is_change; /* a delete or an update, and not just a lock */

	/* Set by swc_claim(). */
	bool was_locked;	  /* by this transaction, before */
	SwcMarkKind obstacle; /* the kind of the mark that made it fail */
} SwcClaim;

/* Gives the results that heap gives. */
extern TM_Result swc_claim(SwcClaim *claim, TM_FailureData *failure);

/* Turns the lock into an update. The locks of others, which allowed it, pass to the successor. */
extern void swc_claim_link(const SwcClaim *claim, SwcRow successor);

#endif
