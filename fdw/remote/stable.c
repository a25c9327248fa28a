/*
 * Learns which of the users' stable functions query workers.
 *
 * Such a query runs under its caller's snapshot, so the caller needs views of all workers from its
 * start. Taking them for every stable function would send purely local statements to the workers,
 * and a function's source does not tell. So the first one caught at it is remembered for all
 * sessions.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "gate.h"
#include "snapshot.h"

#define KNOWN_SLOTS 8192
#define RECENT_CALLS 64

static object_access_hook_type next_access;
static pg_atomic_uint64 *known; /* by hash: a function that loses its slot is learnt again */

static Oid recent_calls[RECENT_CALLS];
static uint64 call_count = 0;

static void
create_known(void)
{
	for (int i = 0; i < KNOWN_SLOTS; i++)
		pg_atomic_init_u64(&known[i], 0);
}

/* The executor announces each function as it sets up a call to it. */
static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int part, void *arg)
{
	if (next_access != NULL)
		next_access(access, class_id, object_id, part, arg);
	if (access != OAT_FUNCTION_EXECUTE)
		return;
	if (object_id == F_PG_NOTIFY)
		sw_activity_note_notify();
	else if (object_id >= FirstNormalObjectId && func_volatile(object_id) == PROVOLATILE_STABLE)
		recent_calls[call_count++ % RECENT_CALLS] = object_id;
}

void
sw_stable_init(void)
{
	static const SwSharedPart part = {"shardwright functions", KNOWN_SLOTS * sizeof(*known), 0,
									  (void **) &known, create_known};

	sw_shared_add(&part);
	next_access = object_access_hook;
	object_access_hook = on_object_access;
}

uint64
sw_stable_call_count(void)
{
	return call_count;
}

List *
sw_stable_calls_since(uint64 count)
{
	List *functions = NIL;

	if (call_count - count > RECENT_CALLS)
		count = call_count - RECENT_CALLS;
	for (; count < call_count; count++)
		functions = list_append_unique_oid(functions, recent_calls[count % RECENT_CALLS]);
	return functions;
}

static uint64
key_of(Oid function)
{
	return (uint64) MyDatabaseId << 32 | function;
}

static pg_atomic_uint64 *
slot_of(Oid function)
{
	return &known[(murmurhash32(MyDatabaseId) + function) % KNOWN_SLOTS];
}

bool
sw_stable_reach_workers(const List *functions)
{
	ListCell *cell;

	foreach(cell, functions)
	{
		if (pg_atomic_read_u64(slot_of(lfirst_oid(cell))) == key_of(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* One of them has queried a worker. Unless that is explained already, all are suspects. */
void
sw_stable_learn(const List *functions)
{
	ListCell *cell;

	if (sw_stable_reach_workers(functions))
		return;
	foreach(cell, functions)
		pg_atomic_write_u64(slot_of(lfirst_oid(cell)), key_of(lfirst_oid(cell)));
}
