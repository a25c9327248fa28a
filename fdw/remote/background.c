/*
 * A database's background worker, which runs recovery and has stale statistics refreshed.
 *
 * It stays while backends have connections to workers or recovery has work left. If it has to leave
 * sooner, for whatever reason, it asks the launcher for a successor.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "background.h"
#include "catalog.h"
#include "connection.h"
#include "decision.h"
#include "statistics.h"

#define RECOVERY_INTERVAL_MS 2000
#define TICK_MS 200
#define MOST_DUTIES 4

/* A PREPARE TRANSACTION can reach its worker after the session that sent it has gone. */
#define CLEAN_PASSES_BEFORE_EXIT 5

PGDLLEXPORT void sw_background_main(Datum database);

static int passes_left = CLEAN_PASSES_BEFORE_EXIT;
static bool (*duties[MOST_DUTIES])(void);
static int duty_count = 0;

void
sw_background_add_duty(bool (*duty)(void))
{
	Assert(duty_count < MOST_DUTIES);
	duties[duty_count++] = duty;
}

/* Returns whether all are done. */
static bool
run_duties(void)
{
	bool done = true;

	for (int i = 0; i < duty_count; i++)
	{
		StartTransactionCommand();
		if (sw_catalog_installed() && duties[i]())
			done = false;
		CommitTransactionCommand();
	}
	return done;
}

/* Each such command locks the database, and then gives its sessions five seconds. */
void
sw_background_make_way(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		proc_exit(0);
	LockRelease(&tag, RowExclusiveLock, true);
}

static void
ask_for_successor(int code, Datum arg)
{
	if (passes_left > 0)
		sw_launcher_request();
}

static void
recover(void)
{
	int before = passes_left;

	passes_left = CLEAN_PASSES_BEFORE_EXIT;
	StartTransactionCommand();

	bool idle = sw_directory_sessions() == NIL;
	bool nothing_to_do = sw_catalog_nodes() == NIL
							 ? !sw_catalog_installed() || sw_transit_list() == NIL
							 : ((const SwNode *) linitial(sw_catalog_nodes()))->inherited;
	bool clean = nothing_to_do || sw_recovery_run();

	CommitTransactionCommand();
	clean = (nothing_to_do || run_duties()) && clean;
	if (!idle)
		return;

	/* They would keep a worker's database from being dropped. */
	sw_pool_close_all();
	if (clean)
		passes_left = nothing_to_do || sw_launcher_is_crowded() ? 0 : before - 1;
}

static void
recover_or_log(MemoryContext memory)
{
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		recover();
		MemoryContextSwitchTo(memory);
		sw_refresh_launch();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(memory);
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextReset(memory);
}

/* PostgreSQL releases them only when a transaction aborts, and would keep them for ever. */
static void
release_session_locks(int code, Datum arg)
{
	LockReleaseSession(DEFAULT_LOCKMETHOD);
}

void
sw_background_connect(Oid database, bool as_session)
{
	if (!as_session)
		sw_directory_keep_out();
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	on_shmem_exit(release_session_locks, 0);

	/* The database's owner can set these. */
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("search_path", "", PGC_SUSET, PGC_S_OVERRIDE);
}

static void
sleep_one_tick(void)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, TICK_MS,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

void
sw_background_main(Datum database)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "shardwright recovery", ALLOCSET_DEFAULT_SIZES);

	sw_background_connect(DatumGetObjectId(database), false);
	on_shmem_exit(ask_for_successor, 0);
	do
	{
		recover_or_log(memory);

		TimestampTz next_pass = sw_deadline_in(RECOVERY_INTERVAL_MS);

		while (passes_left > 0 && !sw_deadline_passed(next_pass))
		{
			sw_background_make_way();
			sleep_one_tick();
		}
	} while (passes_left > 0 && !sw_launcher_is_crowded());
	proc_exit(0);
}
