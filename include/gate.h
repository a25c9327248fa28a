/*
 * The gate that orders commits and snapshots across nodes. Private to fdw/remote/.
 */
#ifndef SW_GATE_H
#define SW_GATE_H

#include "access/transam.h"

/* A bit for each node. Workers may share one, which only ever causes needless waiting. */
typedef uint64 SwNodeSet;

#define SW_COORDINATOR_BIT ((SwNodeSet) 1)

static inline SwNodeSet
sw_node_bit(int node_id)
{
	return (SwNodeSet) 2 << (node_id % 63);
}

extern void sw_gate_init(void);

/* A commit on several nodes: enter, decide before any effect can be seen, narrow, leave. */
extern void sw_gate_enter_commit(SwNodeSet nodes);
extern void sw_gate_decide(void);
extern void sw_gate_narrow(SwNodeSet unconfirmed);
extern void sw_gate_leave_in_doubt(void);

/* Snapshots on several nodes. Each attempt may keep commits waiting for longer than the last. */
extern void sw_gate_enter_snapshot(SwNodeSet nodes, int attempt);

/* Does nothing outside the gate. False if a commit gave up waiting, so the snapshots are void. */
extern bool sw_gate_leave(void);

extern void sw_gate_before_commit_on(SwNodeSet node);
extern void sw_gate_before_snapshot_on(SwNodeSet node);
extern bool sw_gate_is_committing(TransactionId xid);

/*
 * A node is in doubt if it may hold a prepared transaction that has committed elsewhere. All are
 * when the server starts. The epoch advances with each new doubt.
 */
extern uint64 sw_gate_doubt_epoch(void);
extern bool sw_gate_in_doubt(int node_id);
extern void sw_gate_settled(int node_id, uint64 epoch_before_looking);

#endif
