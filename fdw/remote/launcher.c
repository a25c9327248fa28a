/*
 * Starts a background worker for each database that asks for one.
 *
 * After a restart nobody knows which databases have the extension, so each gets one visit. Only a
 * few background workers run at once. When more are wanted, they take turns.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "background.h"
#include "catalog.h"
#include "shared.h"

#define LAUNCHER_NAME "shardwright launcher"
#define MOST_RUNNING 3
#define MOST_REQUESTS 256
#define TICK_MS 250
#define RESTART_SECONDS 2

typedef struct Requests
{
	LWLock *lock;
	pg_atomic_uint32 crowded;
	bool overflowed;
	int count;
	Oid databases[MOST_REQUESTS];
} Requests;

typedef struct Running
{
	Oid database;
	BackgroundWorkerHandle *handle; /* NULL if the place is free */
} Running;

PGDLLEXPORT void sw_launcher_main(Datum arg);

static Requests *requests;
static Running running[MOST_RUNNING];
static List *waiting = NIL; /* of databases, in order of arrival */

static void
create_requests(void)
{
	requests->lock = &GetNamedLWLockTranche(LAUNCHER_NAME)->lock;
	pg_atomic_init_u32(&requests->crowded, false);
}

static BackgroundWorker
describe(const char *name, const char *function, int restart_seconds)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = restart_seconds};

	strlcpy(worker.bgw_name, name, BGW_MAXLEN);
	strlcpy(worker.bgw_library_name, SW_EXTENSION_NAME, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

void
sw_launcher_init(void)
{
	static const SwSharedPart part = {LAUNCHER_NAME, sizeof(Requests), 0, (void **) &requests,
									  create_requests};
	BackgroundWorker launcher = describe(LAUNCHER_NAME, "sw_launcher_main", RESTART_SECONDS);

	sw_shared_add(&part);
	RegisterBackgroundWorker(&launcher);
}

void
sw_launcher_request(void)
{
	int position = 0;

	LWLockAcquire(requests->lock, LW_EXCLUSIVE);
	while (position < requests->count && requests->databases[position] != MyDatabaseId)
		position++;
	if (position == MOST_REQUESTS)
		requests->overflowed = true;
	else if (position == requests->count)
		requests->databases[requests->count++] = MyDatabaseId;
	LWLockRelease(requests->lock);
}

bool
sw_launcher_is_crowded(void)
{
	return pg_atomic_read_u32(&requests->crowded);
}

static List *
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *databases = NIL;
	HeapTuple row;

	StartTransactionCommand();

	Relation relation = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(relation, 0, NULL);

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
		MemoryContext transaction = MemoryContextSwitchTo(caller);

		if (database->datallowconn && !database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(relation, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return databases;
}

static void
wait_list_all(void)
{
	list_free(waiting);
	waiting = list_databases();
}

static void
collect_requests(void)
{
	LWLockAcquire(requests->lock, LW_EXCLUSIVE);

	bool overflowed = requests->overflowed;

	for (int i = 0; i < requests->count; i++)
		waiting = list_append_unique_oid(waiting, requests->databases[i]);
	requests->count = 0;
	requests->overflowed = false;
	LWLockRelease(requests->lock);
	if (overflowed)
		wait_list_all();
}

static void
forget_stopped(void)
{
	for (int i = 0; i < MOST_RUNNING; i++)
	{
		pid_t pid;

		if (running[i].handle != NULL &&
			GetBackgroundWorkerPid(running[i].handle, &pid) == BGWH_STOPPED)
		{
			pfree(running[i].handle);
			running[i] = (Running){InvalidOid, NULL};
		}
	}
}

/* InvalidOid finds a free place. */
static Running *
place_of(Oid database)
{
	for (int i = 0; i < MOST_RUNNING; i++)
	{
		if (running[i].database == database)
			return &running[i];
	}
	return NULL;
}

bool
sw_background_launch(const char *name, const char *function, Datum argument, int notify_pid,
					 BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = describe(name, function, BGW_NEVER_RESTART);

	worker.bgw_main_arg = argument;
	worker.bgw_notify_pid = notify_pid;
	return RegisterDynamicBackgroundWorker(&worker, handle);
}

/* Returns false if there is no room. */
static bool
launch(Oid database)
{
	Running *place = place_of(InvalidOid);

	if (place == NULL)
		return false;

	List *databases = list_databases();
	bool exists = list_member_oid(databases, database);

	list_free(databases);
	if (!exists)
		return true;
	if (!sw_background_launch("shardwright recovery", "sw_background_main",
							  ObjectIdGetDatum(database), 0, &place->handle))
		return false;
	place->database = database;
	return true;
}

/* A request stays while its database's worker runs, because that may be about to exit. */
static void
launch_waiting(void)
{
	bool crowded = false;
	ListCell *cell;

	foreach(cell, waiting)
	{
		if (place_of(lfirst_oid(cell)) != NULL)
			continue;
		crowded = !launch(lfirst_oid(cell));
		if (crowded)
			break;
		waiting = foreach_delete_current(waiting, cell);
	}
	pg_atomic_write_u32(&requests->crowded, crowded);
}

void
sw_launcher_main(Datum arg)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);
	wait_list_all();
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		collect_requests();
		forget_stopped();
		launch_waiting();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 sw_launcher_is_crowded() ? TICK_MS / 10 : TICK_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
