/*
 * Runs an online command in a background worker, since a function cannot commit.
 *
 * The worker joins its caller's lock group. So the locks that the caller holds are not in its way,
 * and the deadlock detector knows that the caller waits for it. It does not outlive the caller's
 * statement.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "libpq/pqmq.h"
#include "libpq/libpq.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "background.h"
#include "progress.h"
#include "remote.h"
#include "transfer.h"

#define WORKER_NAME "shardwright mover"
#define QUEUE_BYTES 16384
#define SLOT_TRIES 100
#define SLOT_PAUSE_MS 100

/* The types of message: the first two are those of the client protocol. */
#define MESSAGE_ERROR 'E'
#define MESSAGE_NOTICE 'N'
#define MESSAGE_DONE 'X'

/* The queue and then the argument follow it in the segment. */
typedef struct Order
{
	Oid database;
	Oid user;
	PGPROC *caller;
	int caller_pid;
	int lock_timeout;
	NameData command;
} Order;

typedef struct Launch
{
	dsm_segment *segment;
	shm_mq_handle *queue;
	BackgroundWorkerHandle *worker;
} Launch;

#define QUEUE_OF(order) ((char *) (order) + MAXALIGN(sizeof(Order)))
#define ARGUMENT_OF(order) (QUEUE_OF(order) + QUEUE_BYTES)

static const Order *own_order;

/* The job commits apart from its caller, so it could neither see nor wait for such work. */
void
sw_job_check_caller(const char *command)
{
	PreventCommandIfReadOnly(command);
	PreventCommandIfParallelMode(command);
	if (sw_remote_is_in_use() || TransactionIdIsValid(GetTopTransactionIdIfAny()) ||
		IsolationUsesXactSnapshot())
		ereport(
			ERROR,
			(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			 errmsg("%s cannot run in a transaction that has written or keeps a snapshot", command),
			 errhint("Call it in a transaction of its own, at READ COMMITTED.")));
}

static BackgroundWorkerHandle *
start_worker(const char *entry, dsm_segment *segment)
{
	Datum argument = UInt32GetDatum(dsm_segment_handle(segment));
	BackgroundWorkerHandle *handle;

	for (int tries = 0; !sw_background_launch(WORKER_NAME, entry, argument, MyProcPid, &handle);
		 tries++)
	{
		if (tries == SLOT_TRIES)
			ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
							errmsg("could not start a background worker to move the rows"),
							errhint("Raise max_worker_processes.")));
		pg_usleep(SLOT_PAUSE_MS * 1000L);
		CHECK_FOR_INTERRUPTS();
	}
	return handle;
}

static void
stop_worker(int code, Datum argument)
{
	const Launch *launch = (Launch *) DatumGetPointer(argument);

	HOLD_INTERRUPTS();
	TerminateBackgroundWorker(launch->worker);
	shm_mq_detach(launch->queue);
	(void) WaitForBackgroundWorkerShutdown(launch->worker);
	RESUME_INTERRUPTS();
}

/* Passes notices on until the worker has gone. Returns its error, or NULL if it has finished. */
static ErrorData *
listen_to(const Launch *launch)
{
	ErrorData *failure = NULL;
	bool done = false;
	Size length;
	void *data;

	while (shm_mq_receive(launch->queue, &length, &data, false) == SHM_MQ_SUCCESS)
	{
		StringInfoData message = {.data = data, .len = (int) length};
		int type = pq_getmsgbyte(&message);
		ErrorData *report = palloc(sizeof(ErrorData));

		done = done || type == MESSAGE_DONE;
		if (type != MESSAGE_ERROR && type != MESSAGE_NOTICE)
			continue;
		pq_parse_errornotice(&message, report);
		if (type == MESSAGE_NOTICE)
			ThrowErrorData(report);
		else if (failure == NULL)
			failure = report;
	}
	if (!done && failure == NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("the background worker that was moving the rows has exited")));
	return done ? NULL : failure;
}

void
sw_job_run(const char *entry, const char *command, const void *argument, Size size)
{
	Launch launch = {dsm_create(MAXALIGN(sizeof(Order)) + QUEUE_BYTES + size, 0)};
	Order *order = dsm_segment_address(launch.segment);
	shm_mq *queue = shm_mq_create(QUEUE_OF(order), QUEUE_BYTES);
	ErrorData *volatile failure = NULL;

	*order = (Order){MyDatabaseId, GetUserId(), MyProc, MyProcPid, LockTimeout};
	namestrcpy(&order->command, command);
	memcpy(ARGUMENT_OF(order), argument, size);
	shm_mq_set_receiver(queue, MyProc);
	BecomeLockGroupLeader();
	launch.worker = start_worker(entry, launch.segment);
	launch.queue = shm_mq_attach(queue, launch.segment, launch.worker);
	PG_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(&launch));
	{
		failure = listen_to(&launch);
		(void) WaitForBackgroundWorkerShutdown(launch.worker);
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(&launch));
	dsm_detach(launch.segment);

	/* A lock that we already hold would not tell us. */
	AcceptInvalidationMessages();
	if (failure == NULL)
		return;
	failure->elevel = ERROR;
	ThrowErrorData(failure);
}

static void
connect_for(dsm_segment *segment)
{
	shm_mq *queue = (shm_mq *) QUEUE_OF(own_order);

	shm_mq_set_sender(queue, MyProc);
	pq_redirect_to_shm_mq(segment, shm_mq_attach(queue, segment, NULL));
	if (!BecomeLockGroupMember(own_order->caller, own_order->caller_pid))
		proc_exit(0);
	sw_background_connect(own_order->database, true);
	(void) SetClientEncoding(GetDatabaseEncoding());
	SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	sw_capture_pin_settings(GUC_ACTION_SET);
	SetUserIdAndSecContext(own_order->user, 0);
	pgstat_report_activity(STATE_RUNNING, NameStr(own_order->command));
}

void
sw_job_main(Datum segment_handle, void (*work)(void *argument))
{
	dsm_segment *segment = dsm_attach(DatumGetUInt32(segment_handle));
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, WORKER_NAME, ALLOCSET_DEFAULT_SIZES);

	if (segment == NULL)
		return;
	own_order = dsm_segment_address(segment);
	connect_for(segment);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		sw_progress_run(NameStr(own_order->command), work, ARGUMENT_OF(own_order));
		pq_putmessage(MESSAGE_DONE, NULL, 0);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		sw_pause_end();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(TopMemoryContext);
		FlushErrorState();
		MemoryContextReset(memory);
		RESUME_INTERRUPTS();
		sw_transfer_clean_up_own();
	}
	PG_END_TRY();
}

int
sw_job_patience(void)
{
	return own_order->lock_timeout;
}

/* The session is a superuser's, so code that runs on the way must not be able to reset its role. */
void
sw_job_begin(void)
{
	MemoryContext caller = CurrentMemoryContext;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SetUserIdAndSecContext(GetUserId(),
						   SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(caller);
}

void
sw_job_commit(void)
{
	MemoryContext caller = CurrentMemoryContext;

	PopActiveSnapshot();
	SetUserIdAndSecContext(GetUserId(), 0);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

void
sw_job_step(void (*work)(void *argument), void *argument)
{
	sw_job_begin();

	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);

	work(argument);
	MemoryContextSwitchTo(caller);
	sw_job_commit();
}

void
sw_job_lock(const List *relids, LOCKMODE mode)
{
	ListCell *cell;

	foreach(cell, relids)
		LockRelationIdForSession(&(LockRelId){lfirst_oid(cell), MyDatabaseId}, mode);
	AcceptInvalidationMessages();
}

void
sw_job_unlock(const List *relids, LOCKMODE mode)
{
	ListCell *cell;

	foreach(cell, relids)
		UnlockRelationIdForSession(&(LockRelId){lfirst_oid(cell), MyDatabaseId}, mode);
}
