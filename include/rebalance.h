/*
 * Which workers take shards, and the rebalancer that evens them out.
 */
#ifndef SW_REBALANCE_H
#define SW_REBALANCE_H

#include "storage/lockdefs.h"

#include "catalog.h"

/* rebalance.c */
extern void sw_rebalance_init(void);

/* nodes.c: an error if there is none. */
extern const SwNode *sw_nodes_at(const char *host, int port);

/* membership.c: an error if all workers are draining. */
extern void sw_membership_require_open_node(void);

/* locks.c */
extern void sw_unlock_nodes(LOCKMODE mode);
extern bool sw_lock_rebalancer(bool wait, bool for_session); /* whether it got the lock */

#endif
