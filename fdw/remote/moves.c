/*
 * To a worker, a row that has moved away is deleted, and a statement that meets it passes it over.
 *
 * A statement whose rows go through the coordinator notices that. It fails, as core does for a row
 * that changed partitions, if some transaction that moved rows of the table has committed since it
 * began. A write that workers run alone would not notice. So it holds a lock that keeps movers from
 * starting, and if one is already under way, it goes through the coordinator after all.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "storage/lock.h"
#include "utils/memutils.h"

#include "catalog.h"
#include "moves.h"
#include "planner.h"
#include "shared.h"

/* Tables may share one, which only ever causes a needless error. */
#define COUNTER_COUNT 1024

/* The subobject of a table that stands for the places of its rows. */
#define PLACES_LOCK 1

typedef struct Commits
{
	pg_atomic_uint64 begun;
	pg_atomic_uint64 ended;
} Commits;

static Commits *counters;
static List *moved_tables = NIL; /* by this transaction */
static bool committing = false;

static ExecutorStart_hook_type next_start;
static ExecutorEnd_hook_type next_end;

static Commits *
commits_of(Oid relid)
{
	return &counters[hash_combine(murmurhash32(MyDatabaseId), murmurhash32(relid)) % COUNTER_COUNT];
}

static LOCKTAG
places_of(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, PLACES_LOCK);
	return tag;
}

void
sw_moves_begin(Oid relid)
{
	LOCKTAG places = places_of(relid);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	moved_tables = list_append_unique_oid(moved_tables, relid);
	MemoryContextSwitchTo(caller);
	(void) LockAcquire(&places, RowExclusiveLock, false, false);
}

uint64
sw_moves_mark(Oid relid)
{
	uint64 mark = pg_atomic_read_u64(&commits_of(relid)->ended);

	pg_memory_barrier();
	return mark;
}

void
sw_moves_check(Oid relid, uint64 mark)
{
	pg_memory_barrier();
	if (pg_atomic_read_u64(&commits_of(relid)->begun) != mark)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("tuple to be locked was already moved to another shard due to "
							   "concurrent update")));
}

/* Being registered later, this is called before the callback that commits on the workers. */
static void
on_transaction_event(XactEvent event, void *arg)
{
	bool begins = event == XACT_EVENT_PRE_COMMIT;
	ListCell *cell;

	foreach(cell, begins || committing ? moved_tables : NIL)
	{
		Commits *commits = commits_of(lfirst_oid(cell));

		pg_atomic_fetch_add_u64(begins ? &commits->begun : &commits->ended, 1);
	}
	committing = begins;
	if (!begins)
		moved_tables = NIL;
}

static LOCKTAG
places_of_target(const Query *query)
{
	return places_of(
		sw_catalog_table(rt_fetch(query->resultRelation, query->rtable)->relid)->family);
}

/* A standby could not take the lock, and can only explain the write. */
static const Query *
exposed_query(const QueryDesc *statement)
{
	return XactReadOnly ? NULL : sw_whole_exposed_query(statement->plannedstmt);
}

static void
on_executor_start(QueryDesc *statement, int flags)
{
	const Query *query = exposed_query(statement);

	if (query != NULL)
	{
		LOCKTAG places = places_of_target(query);

		if (LockAcquire(&places, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
			statement->plannedstmt = planner(copyObjectImpl(query), statement->sourceText,
											 SW_PLAN_NOT_WHOLE, statement->params);
	}
	next_start(statement, flags);
}

static void
on_executor_end(QueryDesc *statement)
{
	const Query *query = exposed_query(statement);

	next_end(statement);
	if (query != NULL)
	{
		LOCKTAG places = places_of_target(query);

		(void) LockRelease(&places, ShareLock, false);
	}
}

static void
create_counters(void)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
	{
		pg_atomic_init_u64(&counters[i].begun, 0);
		pg_atomic_init_u64(&counters[i].ended, 0);
	}
}

void
sw_moves_init(void)
{
	static const SwSharedPart part = {"shardwright moves", COUNTER_COUNT * sizeof(Commits), 0,
									  (void **) &counters, create_counters};

	sw_shared_add(&part);
	RegisterXactCallback(on_transaction_event, NULL);
	next_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
	next_end = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = on_executor_end;
}
