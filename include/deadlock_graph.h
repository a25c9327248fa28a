/*
 * Finds deadlocks among lock waits that were read from several nodes at different moments. Needs no
 * backend.
 */
#ifndef SW_DEADLOCK_GRAPH_H
#define SW_DEADLOCK_GRAPH_H

#define SW_COORDINATOR_NODE 0

/* Who waits or holds: a process, or a coordinator's backend together with its worker sessions. */
typedef uint64 SwParty;

static inline SwParty
sw_party_of(int node_id, int pid)
{
	return (uint64) node_id << 32 | (uint32) pid;
}

static inline int
sw_party_pid(SwParty party)
{
	return (int) (uint32) party;
}

/* One process waits for a lock that another holds, or is ahead of it in the queue for. */
typedef struct SwWait
{
	int node_id;
	int waiter_pid;
	int holder_pid; /* 0 for a prepared transaction */
	int64 began;	/* by the node's clock: only tells one wait from the next */
	SwParty waiter;
	SwParty holder;
	bool queued; /* the holder only has an earlier turn at the same row */

	/* If the waiter is a backend that waits for workers, and so can be the victim. */
	uint64 stall; /* names that wait, or 0 */
	bool due;
	int64 transaction_start;

	/* By the reader's clock, it has lasted at least from the one moment to the other. */
	uint64 since;
	uint64 until;
} SwWait;

/* Leaves out of one node's waits the cycles that it breaks by itself. Returns the new count. */
extern int sw_graph_drop_local_cycles(SwWait *waits, int count);

/* Sorts a node's new reading and sets since and until, given the one that it replaces. */
extern void sw_graph_date(SwWait *waits, int count, const SwWait *earlier, int earlier_count,
						  uint64 asked_at, uint64 answered_at);

/*
 * Copies to "cycle", which has room for "count", waits that form a cycle and that all existed at
 * one moment. The first is the victim's. Returns how many, or 0.
 */
extern int sw_graph_find_deadlock(const SwWait *waits, int count, SwWait *cycle);

#endif
