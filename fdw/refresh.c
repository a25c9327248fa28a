/*
 * Keeps statistics fresh, which autovacuum does not do for partitioned tables.
 *
 * Writes are counted in PostgreSQL's own counters for the table. When enough has changed, a
 * background worker analyzes it, and gives way to other sessions just as autovacuum would. A load
 * that dwarfs a table does not wait for that: it ends with a small sample of its own.
 */
#include "postgres.h"

#include <math.h>

#include "access/multixact.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/vacuum.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "postmaster/bgworker.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "background.h"
#include "compat.h"
#include "remote.h"
#include "statistics.h"

/* Each shard costs a little to analyze, however few rows it has. */
#define SMALLEST_LOAD(table) Max(1000, 30 * (table)->shard_count)
#define LOAD_STATISTICS_TARGET 10
#define SMALLEST_LARGE_MOVE 100000

/* A table that keeps changing waits for autovacuum_naptime, unless half of it has changed. */
static const char *const due_tables_sql =
	"SELECT c.oid FROM shardwright.layout l JOIN pg_class c ON c.oid = l.relid, "
	"pg_stat_get_mod_since_analyze(c.oid) changes, greatest(c.reltuples, 0) size "
	"WHERE l.kind = 'd' "
	"AND changes > current_setting('autovacuum_analyze_threshold')::int + "
	"current_setting('autovacuum_analyze_scale_factor')::float8 * size "
	"AND (changes >= size / 2 OR coalesce(pg_stat_get_last_analyze_time(c.oid), '-infinity') < "
	"now() - current_setting('autovacuum_naptime')::interval) ORDER BY 1";

PGDLLEXPORT void sw_refresh_main(Datum database);

static ExecutorFinish_hook_type next_finish_hook = NULL;

static bool
is_enabled_for(Oid relid)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	bool isnull;
	ListCell *cell;

	if (row == NULL || !AutoVacuumingActive())
		return false;

	Datum stored = SysCacheGetAttr(RELOID, row, Anum_pg_class_reloptions, &isnull);
	List *options = isnull ? NIL : untransformRelOptions(stored);

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);
		bool enabled;

		if (strcmp(option->defname, "autovacuum_enabled") == 0 &&
			parse_bool(defGetString(option), &enabled))
			return enabled;
	}
	return true;
}

/* Returns the level at which to undo it. */
static int
set_target(int target)
{
	int nest_level = NewGUCNestLevel();

	(void) set_config_option("default_statistics_target", psprintf("%d", target), PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return nest_level;
}

/* Waiting for a partition with its root locked could make a session the victim of a deadlock. */
static bool
lock_without_waiting(Oid relid)
{
	ListCell *cell;

	if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
		return false;

	List *members = find_all_inheritors(relid, NoLock, NULL);

	for_each_from(cell, members, 1)
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_FOREIGN_TABLE &&
			!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return false;
	}
	return true;
}

/* A failure, such as a worker that is down, goes to the log and spares the transaction. */
static void
try_to_gather(Oid relid, int target)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		int nest_level = set_target(target);

		PushActiveSnapshot(GetTransactionSnapshot());
		if (lock_without_waiting(relid) && sw_catalog_table(relid) != NULL)
			sw_statistics_gather(relid);
		PopActiveSnapshot();
		AtEOXact_GUC(true, nest_level);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);

		ErrorData *error = CopyErrorData();

		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		ereport(LOG, (errcode(error->sqlerrcode), errmsg("could not analyze table \"%s\": %s",
														 get_rel_name(relid), error->message)));
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
}

static void
count_changes(Relation relation, CmdType command, uint64 rows)
{
	if (command == CMD_INSERT)
	{
		pgstat_count_heap_insert(relation, (PgStat_Counter) rows);
		return;
	}
	for (uint64 i = 0; i < rows; i++)
	{
		if (command == CMD_DELETE)
			pgstat_count_heap_delete(relation);
		else
			sw_compat_count_update(relation);
	}
}

static bool
has_key_statistics(const SwTable *table)
{
	return SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(table->relid),
								 Int16GetDatum(table->key), BoolGetDatum(false));
}

/* An emptied table keeps its columns' statistics, as on one server, and lacks only a size. */
static void
refresh_after_load(Relation relation, const SwTable *table, uint64 rows)
{
	Oid relid = RelationGetRelid(relation);

	if (relation->rd_rel->reltuples > 0 || !has_key_statistics(table))
		try_to_gather(relid, Min(default_statistics_target, LOAD_STATISTICS_TARGET));
	else if (ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
	{
		sw_compat_set_row_count(relation, (double) rows);
		CommandCounterIncrement();
	}
}

/*
 * An upsert's rows may all have been there before, so a load must have twice as many as the table.
 *
 * Once a worker has committed by itself, nothing may fail any more. Under SERIALIZABLE the sample
 * would count as a read of the whole table.
 */
void
sw_refresh_after_write(Oid relid, CmdType command, uint64 rows)
{
	const SwTable *table = rows > 0 ? sw_catalog_table(relid) : NULL;

	if (table == NULL)
		return;

	Relation relation = table_open(relid, NoLock);
	bool is_load = command == CMD_INSERT && rows >= (uint64) SMALLEST_LOAD(table) &&
				   (double) rows >= 2 * relation->rd_rel->reltuples;

	if (table->kind == SW_TABLE_DISTRIBUTED)
		count_changes(relation, command, rows);
	if (is_load && sw_remote_has_open_writes() && !IsolationIsSerializable() &&
		is_enabled_for(relid))
		refresh_after_load(relation, table, rows);
	table_close(relation, NoLock);
}

/* Whether the table has been analyzed at about this size. */
static bool
has_statistics(Relation relation, const SwTable *table, uint64 rows)
{
	return fabs(relation->rd_rel->reltuples - (double) rows) <=
			   autovacuum_anl_scale * (double) rows &&
		   has_key_statistics(table);
}

/*
 * Writers are waiting, so a large table gets no more than it needs now, and the rest in the
 * background. The coordinator's sample is cheapest while the rows are still here.
 */
void
sw_refresh_after_move(const SwTable *table, uint64 rows, bool from_here)
{
	bool defers = table->kind == SW_TABLE_DISTRIBUTED && rows >= SMALLEST_LARGE_MOVE &&
				  is_enabled_for(table->relid);
	Relation relation = table_open(table->relid, NoLock);
	bool samples_here = from_here && !(defers && has_statistics(relation, table, rows));

	table_close(relation, NoLock);
	if (samples_here)
		sw_statistics_gather_here(table->relid);
	if (!defers)
	{
		sw_sample_analyze_workers(table);
		return;
	}

	int nest_level = set_target(Min(default_statistics_target, LOAD_STATISTICS_TARGET));

	sw_sample_analyze_workers(table);
	AtEOXact_GUC(true, nest_level);
	relation = table_open(table->relid, NoLock);
	if (pgstat_should_count_relation(relation))
		sw_compat_changed_rows(relation) += (PgStat_Counter) rows;
	table_close(relation, NoLock);
}

/* A statement that ships whole has no result relation, but its target is still the first lock. */
static void
finish_executor(QueryDesc *query)
{
	ListCell *cell;

	if (next_finish_hook != NULL)
		next_finish_hook(query);
	else
		standard_ExecutorFinish(query);
	if (query->operation == CMD_SELECT)
		return;
	foreach(cell, query->plannedstmt->rtable)
	{
		const RangeTblEntry *range = lfirst(cell);

		if (range->rtekind == RTE_RELATION && range->rellockmode == RowExclusiveLock &&
			range->relkind != RELKIND_VIEW)
		{
			sw_refresh_after_write(range->relid, query->operation, query->estate->es_processed);
			return;
		}
	}
}

static List *
query_due_tables(MemoryContext caller)
{
	List *relids = NIL;

	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (SPI_execute(due_tables_sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the tables to analyze");
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Oid relid = DatumGetObjectId(
			SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull));

		if (is_enabled_for(relid))
		{
			MemoryContext own = MemoryContextSwitchTo(caller);

			relids = lappend_oid(relids, relid);
			MemoryContextSwitchTo(own);
		}
	}
	SPI_finish();
	PopActiveSnapshot();
	return relids;
}

static List *
list_due_tables(void)
{
	MemoryContext caller = CurrentMemoryContext;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();

	List *relids = AutoVacuumingActive() && sw_catalog_installed() ? query_due_tables(caller) : NIL;

	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return relids;
}

/* If the same tables are due as last time, analyzing them may have failed, so that waits longer. */
void
sw_refresh_launch(void)
{
	static BackgroundWorkerHandle *handle = NULL;
	static List *last_due = NIL;
	static TimestampTz last_launch = 0;
	pid_t pid;

	if (handle != NULL && GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED)
		return;

	List *due = list_due_tables();
	TimestampTz now = GetCurrentTimestamp();

	if (equal(due, last_due) && now < last_launch + autovacuum_naptime * USECS_PER_SEC)
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (handle != NULL)
		pfree(handle);
	handle = NULL;
	list_free(last_due);
	last_due = due != NIL && sw_background_launch("shardwright analyze", "sw_refresh_main",
												  ObjectIdGetDatum(MyDatabaseId), 0, &handle)
				   ? list_copy(due)
				   : NIL;
	last_launch = now;
	MemoryContextSwitchTo(caller);
}

/* A session that waits for our lock then cancels us, and DROP DATABASE ends us. */
static void
pass_for_autovacuum(void)
{
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	MyProc->statusFlags |= PROC_IS_AUTOVACUUM;
	ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
	LWLockRelease(ProcArrayLock);
}

void
sw_refresh_main(Datum database)
{
	ListCell *cell;

	sw_background_connect(DatumGetObjectId(database), false);
	pass_for_autovacuum();

	List *relids = list_due_tables();

	foreach(cell, relids)
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		try_to_gather(lfirst_oid(cell), default_statistics_target);
		CommitTransactionCommand();
	}
}

void
sw_refresh_init(void)
{
	next_finish_hook = ExecutorFinish_hook;
	ExecutorFinish_hook = finish_executor;
}
