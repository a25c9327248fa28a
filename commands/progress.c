/*
 * The progress of long conversions, in shared memory.
 *
 * PostgreSQL's own progress slots cannot serve: their commands are a fixed list, and an index build
 * on the coordinator would take ours over.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "progress.h"
#include "shared.h"

#define PART_NAME "shardwright progress"
#define REPORT_COLUMNS 7
#define ROWS_BETWEEN_REPORTS 1024

typedef struct Report
{
	int pid; /* 0 while nothing runs */
	Oid database;
	Oid user;
	NameData command;
	TimestampTz started_at;
	Oid relid;
	SwPhase phase;
	uint64 rows;
	uint64 bytes;
} Report;

typedef struct Board
{
	LWLock *lock;
	Report reports[FLEXIBLE_ARRAY_MEMBER];
} Board;

static const char *const phase_names[] = {[SW_PHASE_NONE] = "starting",
										  [SW_PHASE_CREATING] = "creating tables",
										  [SW_PHASE_MOVING] = "moving rows",
										  [SW_PHASE_INDEXING] = "building indexes",
										  [SW_PHASE_ANALYZING] = "analyzing",
										  [SW_PHASE_WAITING] = "waiting for readers",
										  [SW_PHASE_SWAPPING] = "swapping tables",
										  [SW_PHASE_CATCHING_UP] = "catching up",
										  [SW_PHASE_AWAITING_PAUSE] = "waiting for transactions",
										  [SW_PHASE_CLEANING] = "cleaning up"};

static Board *board;
static Report own;
static uint64 published_rows;

PG_FUNCTION_INFO_V1(sw_progress_reports);

static void
create_board(void)
{
	board->lock = &GetNamedLWLockTranche(PART_NAME)->lock;
}

void
sw_progress_init(void)
{
	static const SwSharedPart part = {PART_NAME, offsetof(Board, reports), sizeof(Report),
									  (void **) &board, create_board};

	sw_shared_add(&part);
}

static void
publish(void)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	board->reports[sw_shared_backend_index()] = own;
	LWLockRelease(board->lock);
	published_rows = own.rows;
}

/* An error may leave locks held, so this takes none. */
static void
withdraw(int code, Datum arg)
{
	own.pid = 0;
	board->reports[sw_shared_backend_index()].pid = 0;
}

void
sw_progress_run(const char *command, void (*work)(void *argument), void *argument)
{
	if (own.pid != 0)
	{
		work(argument);
		return;
	}
	own = (Report){.pid = MyProcPid,
				   .database = MyDatabaseId,
				   .user = MyBackendType == B_BG_WORKER ? GetUserId() : GetSessionUserId(),
				   .started_at = GetCurrentTimestamp()};
	namestrcpy(&own.command, command);
	own.command.data[strcspn(own.command.data, "(")] = '\0';
	PG_ENSURE_ERROR_CLEANUP(withdraw, 0);
	{
		work(argument);
	}
	PG_END_ENSURE_ERROR_CLEANUP(withdraw, 0);
	withdraw(0, 0);
}

void
sw_progress_phase(Oid relid, SwPhase phase)
{
	if (own.pid == 0)
		return;
	own.relid = relid;
	own.phase = phase;
	publish();
}

void
sw_progress_count(uint64 rows, uint64 bytes)
{
	if (own.pid == 0)
		return;
	own.rows += rows;
	own.bytes += bytes;
	if (own.rows < ROWS_BETWEEN_REPORTS || own.rows - published_rows >= ROWS_BETWEEN_REPORTS)
		publish();
}

/* As in PostgreSQL's progress views, others see only that a process is at work. */
static void
add_report(ReturnSetInfo *result, const Report *report)
{
	bool visible = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
				   has_privs_of_role(GetUserId(), report->user);
	Datum values[REPORT_COLUMNS] = {Int32GetDatum(report->pid),
									CStringGetTextDatum(NameStr(report->command)),
									TimestampTzGetDatum(report->started_at),
									ObjectIdGetDatum(report->relid),
									CStringGetTextDatum(phase_names[report->phase]),
									Int64GetDatum((int64) report->rows),
									Int64GetDatum((int64) report->bytes)};
	bool nulls[REPORT_COLUMNS] = {false};

	for (int i = 1; i < REPORT_COLUMNS; i++)
		nulls[i] = !visible;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
sw_progress_reports(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < MaxBackends; i++)
	{
		LWLockAcquire(board->lock, LW_SHARED);

		Report report = board->reports[i];

		LWLockRelease(board->lock);
		if (report.pid != 0 && report.database == MyDatabaseId)
			add_report((ReturnSetInfo *) fcinfo->resultinfo, &report);
	}
	return (Datum) 0;
}
