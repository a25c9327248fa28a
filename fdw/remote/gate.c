/*
 * Orders commits and snapshots, so that no reader sees part of a transaction or an effect without
 * its cause.
 *
 * Commits on several nodes and takers of snapshots on several nodes queue in one list. Each waits
 * for the earlier members of the other class that share a node with it, so neither class starves.
 * A taker may be stuck behind a hung worker or a table lock, so commits wait for it only until it
 * expires. They then void its snapshots, and it tries again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/condition_variable.h"
#include "storage/lwlock.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "gate.h"
#include "shared.h"

#define GATE_NAME "shardwright gate"
#define FIRST_PATIENCE_MS 100
#define MOST_DOUBLINGS 10
#define SETTLED_SLOTS 1024

typedef enum Role
{
	ROLE_TAKER = 1 << 0,
	ROLE_UNDECIDED = 1 << 1,
	ROLE_DECIDED = 1 << 2
} Role;

typedef struct Member
{
	dlist_node in_queue;
	ConditionVariable changed;
	Role role;
	uint64 ticket;
	Oid database;
	SwNodeSet nodes;
	TransactionId xid;	 /* of a commit */
	TimestampTz expires; /* of a taker, whose nodes are emptied when that is acted on */
} Member;

typedef struct Settled
{
	Oid database;
	int node_id;
} Settled;

typedef struct Gate
{
	LWLock *lock;

	/* Changed under the lock, and read without it to skip an empty gate. */
	pg_atomic_uint32 takers;
	pg_atomic_uint32 decided;
	pg_atomic_uint64 doubt_epoch;

	uint64 tickets;
	dlist_head queue;				/* by ticket */
	Settled settled[SETTLED_SLOTS]; /* by hash: a node that loses its slot is looked at again */
	Member members[FLEXIBLE_ARRAY_MEMBER];
} Gate;

static Gate *gate;
static Member *me = NULL; /* while in the queue */

static void
create_gate(void)
{
	gate->lock = &GetNamedLWLockTranche(GATE_NAME)->lock;
	pg_atomic_init_u32(&gate->takers, 0);
	pg_atomic_init_u32(&gate->decided, 0);
	pg_atomic_init_u64(&gate->doubt_epoch, 1);
	dlist_init(&gate->queue);
	for (int i = 0; i < MaxBackends; i++)
		ConditionVariableInit(&gate->members[i].changed);
}

void
sw_gate_init(void)
{
	static const SwSharedPart part = {GATE_NAME, offsetof(Gate, members), sizeof(Member),
									  (void **) &gate, create_gate};

	sw_shared_add(&part);
}

/* Returns how long it may be waited for, or -1 for ever. Voids a taker whose time is up. */
static long
patience_for(Member *member)
{
	if (member->role != ROLE_TAKER)
		return -1;

	long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), member->expires);

	if (left == 0)
		member->nodes = 0;
	return left;
}

/* With no ticket yet, takes all who are now in the queue to be earlier. */
static Member *
find_blocker(int roles, SwNodeSet nodes, uint64 *ticket, long *patience)
{
	Member *found = NULL;
	dlist_iter iter;

	LWLockAcquire(gate->lock, roles == ROLE_TAKER ? LW_EXCLUSIVE : LW_SHARED);
	if (*ticket == 0)
		*ticket = gate->tickets + 1;
	dlist_foreach(iter, &gate->queue)
	{
		Member *member = dlist_container(Member, in_queue, iter.cur);

		if (member->ticket >= *ticket)
			break;
		if ((member->role & roles) && (member->nodes & nodes) && member->database == MyDatabaseId &&
			(*patience = patience_for(member)) != 0)
		{
			found = member;
			break;
		}
	}
	LWLockRelease(gate->lock);
	return found;
}

static void
wait_for_earlier(int roles, SwNodeSet nodes, uint64 ticket)
{
	Member *blocker;
	long patience;

	while ((blocker = find_blocker(roles, nodes, &ticket, &patience)) != NULL)
		ConditionVariableTimedSleep(&blocker->changed, patience, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
}

static void
join_queue(Role role, SwNodeSet nodes, TimestampTz expires)
{
	Assert(me == NULL);
	LWLockAcquire(gate->lock, LW_EXCLUSIVE);
	me = &gate->members[sw_shared_backend_index()];
	me->role = role;
	me->ticket = ++gate->tickets;
	me->database = MyDatabaseId;
	me->nodes = nodes;
	me->xid = role == ROLE_TAKER ? InvalidTransactionId : GetTopTransactionIdIfAny();
	me->expires = expires;
	dlist_push_tail(&gate->queue, &me->in_queue);
	if (role == ROLE_TAKER)
		pg_atomic_fetch_add_u32(&gate->takers, 1);
	LWLockRelease(gate->lock);
}

void
sw_gate_enter_commit(SwNodeSet nodes)
{
	join_queue(ROLE_UNDECIDED, nodes, 0);
	if (pg_atomic_read_u32(&gate->takers) > 0)
		wait_for_earlier(ROLE_TAKER, nodes, me->ticket);
}

void
sw_gate_enter_snapshot(SwNodeSet nodes, int attempt)
{
	int64 patience = (int64) FIRST_PATIENCE_MS << Min(attempt, MOST_DOUBLINGS);

	join_queue(ROLE_TAKER, nodes, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), patience));
	wait_for_earlier(ROLE_UNDECIDED | ROLE_DECIDED, nodes, me->ticket);
}

void
sw_gate_decide(void)
{
	if (me->role == ROLE_DECIDED)
		return;
	LWLockAcquire(gate->lock, LW_EXCLUSIVE);
	me->role = ROLE_DECIDED;
	pg_atomic_fetch_add_u32(&gate->decided, 1);
	LWLockRelease(gate->lock);
}

void
sw_gate_narrow(SwNodeSet unconfirmed)
{
	if (me->nodes == unconfirmed)
		return;
	LWLockAcquire(gate->lock, LW_EXCLUSIVE);
	me->nodes = unconfirmed;
	LWLockRelease(gate->lock);
	ConditionVariableBroadcast(&me->changed);
}

static void
raise_doubt(SwNodeSet nodes)
{
	for (int i = 0; i < SETTLED_SLOTS; i++)
	{
		Settled *settled = &gate->settled[i];

		if (settled->database == MyDatabaseId && (sw_node_bit(settled->node_id) & nodes))
			settled->database = InvalidOid;
	}
	pg_atomic_fetch_add_u64(&gate->doubt_epoch, 1);
}

/* Doubt and departure are one step: whoever finds us gone must find the doubt. */
static bool
leave(bool in_doubt)
{
	Member *member = me;

	LWLockAcquire(gate->lock, LW_EXCLUSIVE);

	bool intact = member->nodes != 0;

	if (in_doubt)
		raise_doubt(member->nodes);
	dlist_delete(&member->in_queue);
	if (member->role == ROLE_TAKER)
		pg_atomic_fetch_sub_u32(&gate->takers, 1);
	else if (member->role == ROLE_DECIDED)
		pg_atomic_fetch_sub_u32(&gate->decided, 1);
	me = NULL;
	LWLockRelease(gate->lock);
	ConditionVariableBroadcast(&member->changed);
	return intact;
}

bool
sw_gate_leave(void)
{
	return me == NULL || leave(false);
}

void
sw_gate_leave_in_doubt(void)
{
	leave(true);
}

void
sw_gate_before_commit_on(SwNodeSet node)
{
	pg_memory_barrier();
	if (pg_atomic_read_u32(&gate->takers) > 0)
		wait_for_earlier(ROLE_TAKER, node, 0);
}

void
sw_gate_before_snapshot_on(SwNodeSet node)
{
	pg_read_barrier();
	if (pg_atomic_read_u32(&gate->decided) > 0)
		wait_for_earlier(ROLE_DECIDED, node, 0);
}

bool
sw_gate_is_committing(TransactionId xid)
{
	bool found = false;
	dlist_iter iter;

	LWLockAcquire(gate->lock, LW_SHARED);
	dlist_foreach(iter, &gate->queue)
		found |= dlist_container(Member, in_queue, iter.cur)->xid == xid;
	LWLockRelease(gate->lock);
	return found;
}

uint64
sw_gate_doubt_epoch(void)
{
	pg_read_barrier();
	return pg_atomic_read_u64(&gate->doubt_epoch);
}

static Settled *
slot_of(int node_id)
{
	return &gate->settled[(murmurhash32(MyDatabaseId) + node_id) % SETTLED_SLOTS];
}

bool
sw_gate_in_doubt(int node_id)
{
	const Settled *slot = slot_of(node_id);

	LWLockAcquire(gate->lock, LW_SHARED);

	bool settled = slot->database == MyDatabaseId && slot->node_id == node_id;

	LWLockRelease(gate->lock);
	return !settled;
}

void
sw_gate_settled(int node_id, uint64 epoch_before_looking)
{
	LWLockAcquire(gate->lock, LW_EXCLUSIVE);
	if (pg_atomic_read_u64(&gate->doubt_epoch) == epoch_before_looking)
		*slot_of(node_id) = (Settled){MyDatabaseId, node_id};
	LWLockRelease(gate->lock);
}
