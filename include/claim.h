/*
 * The claim by which a worker is known to be this coordinator's still.
 */
#ifndef SW_CLAIM_H
#define SW_CLAIM_H

#include "catalog.h"

/*
 * The SQL that makes the claim, in the worker's schema "shardwright". Call it before the node is
 * first used: this transaction's connections to it are then let through.
 */
extern char *sw_claim_stake(const SwNode *node);

/* Asks the worker. False if it has been taken over. */
extern bool sw_claim_holds(const SwNode *node);

#endif
