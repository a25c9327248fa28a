/*
 * A transfer's record and schemas, and cleaning up after it.
 *
 * The record is committed together with the first schemas, and deleted after the last. Its job
 * holds a lock on it. Whoever else can get that lock may clean up, and recovery sees that somebody
 * does.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "background.h"
#include "keys.h"
#include "point.h"
#include "progress.h"
#include "remote.h"
#include "transfer.h"

#define RETRY_MS 500

/* Dropping a trigger locks a table that is in use. */
#define BRIEF_WAIT_MS "100"
#define BRIEFLY "SET LOCAL lock_timeout = " BRIEF_WAIT_MS "; "

typedef struct Cleaning
{
	int id;
	int node_id;
	bool done;
} Cleaning;

PGDLLEXPORT void sw_transfer_cleaner_main(Datum database);

static int own_id = 0;

static LOCKTAG
tag_of(int id)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, sw_catalog_relid("transfer"), id, 0);
	return tag;
}

static bool
claim(int id, bool for_session)
{
	LOCKTAG tag = tag_of(id);

	return LockAcquire(&tag, ExclusiveLock, for_session, true) != LOCKACQUIRE_NOT_AVAIL;
}

/* Or being cleaned up. */
bool
sw_transfer_is_running(int id)
{
	LOCKTAG tag = tag_of(id);

	return LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL ||
		   !LockRelease(&tag, ShareLock, false);
}

static char *
schema_of(int id)
{
	return psprintf(SW_TRANSFER_SCHEMA_PREFIX "%d", id);
}

List *
sw_transfer_scripts(const SwTransfer *transfer)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, transfer->node_ids)
		nodes = lappend(nodes, unconstify(SwNode *, sw_catalog_node(lfirst_int(cell))));
	return sw_scripts_for(nodes);
}

SwScript *
sw_transfer_script(List *scripts, int node_id)
{
	ListCell *cell;

	foreach(cell, scripts)
	{
		if (((SwScript *) lfirst(cell))->node_id == node_id)
			return lfirst(cell);
	}
	elog(ERROR, "node %d takes no part in the transfer", node_id);
}

SwTransfer *
sw_transfer_begin(const List *node_ids)
{
	SwTransfer *transfer = palloc0(sizeof(SwTransfer));
	ListCell *cell;

	transfer->id = linitial_int(sw_store_run(
		"INSERT INTO shardwright.transfer (node_ids) VALUES ($1) RETURNING transfer_id", "l",
		node_ids));
	transfer->schema = schema_of(transfer->id);
	transfer->memory = CurrentMemoryContext;
	transfer->node_ids = list_copy(node_ids);
	if (!claim(transfer->id, true))
		elog(ERROR, "transfer %d is taken", transfer->id);
	own_id = transfer->id;

	List *scripts = sw_transfer_scripts(transfer);

	foreach(cell, scripts)
	{
		StringInfo sql = &((SwScript *) lfirst(cell))->sql;

		appendStringInfo(
			sql, "CREATE SCHEMA %s;\nCREATE UNLOGGED TABLE %s.intact USING heap AS SELECT;\n",
			transfer->schema, transfer->schema);
		sw_capture_add_log(transfer, sql);
	}
	sw_scripts_run(scripts);
	return transfer;
}

char *
sw_transfer_add_schema(SwTransfer *transfer, SwScript *script)
{
	char *schema = psprintf("%s_%d", transfer->schema, ++transfer->schemas_made);

	if (script != NULL)
		appendStringInfo(&script->sql, "CREATE SCHEMA %s;\n", schema);
	return schema;
}

void
sw_transfer_check_nodes(const SwTransfer *transfer, const char *preamble)
{
	SwCommand command = {.sql = psprintf("%sSELECT FROM %s.intact", preamble, transfer->schema),
						 .flags = SW_COMMAND_SCRIPT};
	List *requests = NIL;
	ListCell *node;
	ListCell *cell;

	foreach(node, transfer->node_ids)
		requests =
			lappend(requests, sw_remote_start(lfirst_int(node), NULL, SW_INTENT_WRITE, &command));
	forboth(node, transfer->node_ids, cell, requests)
	{
		const SwNode *worker = sw_catalog_node(lfirst_int(node));

		if (sw_request_finish(lfirst(cell)) == 0)
			ereport(ERROR, (errcode(ERRCODE_CONNECTION_FAILURE),
							errmsg("worker %s:%d has crashed while rows were being moved",
								   worker->host, worker->port),
							errhint("Nothing is lost. Run the command again.")));
	}
}

void
sw_transfer_retire(SwTransfer *transfer, SwScript *script, const SwShard *shard)
{
	char *own_schema = psprintf(SW_SHARD_SCHEMA_PREFIX INT64_FORMAT, shard->id);

	if (strcmp(shard->remote.schema, own_schema) == 0)
		appendStringInfo(&script->sql, "ALTER SCHEMA %s RENAME TO %s;\n", own_schema,
						 sw_transfer_add_schema(transfer, NULL));
	else
	{
		char *schema = sw_transfer_add_schema(transfer, script);

		appendStringInfo(&script->sql, "ALTER TABLE %s SET SCHEMA %s;\n",
						 sw_catalog_quoted_name(script->node_id, &shard->remote), schema);
	}
}

/* Outside the transaction. Returns the first column. */
static List *
ask(int node_id, const char *sql)
{
	SwRequest *request = sw_remote_start_apart(node_id, sql);
	List *values = NIL;

	for (const SwRow *row; (row = sw_request_next(request)) != NULL;)
		values = lappend(values, pstrdup(row->values[0]));
	sw_request_finish(request);
	return values;
}

static void
run_each(int node_id, const char *listing)
{
	List *statements = ask(node_id, listing);
	ListCell *cell;

	foreach(cell, statements)
		(void) ask(node_id, lfirst(cell));
}

/* The lock waits for a switch that has yet to end there, and could still rename the schemas. */
static void
clean_node(void *argument)
{
	const Cleaning *cleaning = argument;
	char *schema = schema_of(cleaning->id);
	int node_id = cleaning->node_id;

	if (ask(node_id,
			psprintf("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = '%s'", schema)) == NIL)
		return;
	(void) ask(node_id, psprintf("SET LOCAL lock_timeout = 2000; LOCK %s.intact; %s", schema,
								 sw_capture_print_stop(schema)));
	run_each(node_id, psprintf("SELECT 'DROP SCHEMA ' || pg_catalog.string_agg(nspname, ', ') || "
							   "' CASCADE' FROM pg_catalog.pg_namespace "
							   "WHERE nspname ~ '^%s_[0-9]+$' GROUP BY oid::int8 / 256",
							   schema));
	sw_point_pass(SW_POINT_IN_CLEANUP);
	run_each(
		node_id,
		psprintf("SELECT pg_catalog.format('" BRIEFLY "DROP TRIGGER %%I ON %%s', tgname, "
				 "tgrelid::pg_catalog.regclass) FROM pg_catalog.pg_trigger WHERE tgname = '%s'",
				 schema));
	(void) ask(node_id, psprintf(BRIEFLY "DROP SCHEMA %s CASCADE", schema));
}

static void
clean_here(void *argument)
{
	int id = ((const Cleaning *) argument)->id;
	int nest_level = NewGUCNestLevel();

	set_config_option("lock_timeout", BRIEF_WAIT_MS, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	sw_local_untap(id);
	AtEOXact_GUC(true, nest_level);
	PushActiveSnapshot(GetLatestSnapshot());
	sw_local_empty_log(id, GetActiveSnapshot());
	PopActiveSnapshot();
}

static void
drop_hidden_tables(void *argument)
{
	List *relids = sw_store_run(
		"SELECT oid FROM pg_class WHERE relnamespace = '" SW_PARTITION_SCHEMA "'::regnamespace "
		"AND relkind = 'p' AND relname ~ $1",
		"s", psprintf("^unique[0-9]+" SW_VALUES_SUFFIX "$", ((const Cleaning *) argument)->id));
	ListCell *cell;

	foreach(cell, relids)
		sw_keys_drop_values(lfirst_oid(cell));
}

/* Only the first failure goes to the log, since a worker can be down for long. */
static void
try_to(void (*clean)(void *argument), Cleaning *cleaning)
{
	static bool reported = false;
	ErrorData *error = sw_attempt(clean, cleaning);

	if (error == NULL)
		return;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (!reported)
		ereport(LOG_SERVER_ONLY,
				(errcode(error->sqlerrcode),
				 errmsg("could not yet clean up after moving rows: %s", error->message)));
	reported = true;
	cleaning->done = false;
}

static void
clean_up(void *argument)
{
	Cleaning *cleaning = argument;
	ListCell *cell;

	cleaning->done = true;
	if (!claim(cleaning->id, false))
		return;

	List *node_ids = sw_store_run("SELECT node_id FROM shardwright.transfer, shardwright.node "
								  "WHERE transfer_id = $1 AND node_id = ANY (node_ids) "
								  "AND database_id = $2",
								  "io", cleaning->id, MyDatabaseId);

	foreach(cell, node_ids)
	{
		cleaning->node_id = lfirst_int(cell);
		try_to(clean_node, cleaning);
	}
	try_to(drop_hidden_tables, cleaning);

	/* Last, since it keeps its lock. */
	try_to(clean_here, cleaning);
	if (cleaning->done)
		sw_store_run("DELETE FROM shardwright.transfer WHERE transfer_id = $1", "i", cleaning->id);
}

void
sw_transfer_clean_up_own(void)
{
	Cleaning cleaning = {own_id};

	if (own_id == 0)
		return;
	own_id = 0;
	sw_progress_phase(InvalidOid, SW_PHASE_CLEANING);
	sw_job_step(clean_up, &cleaning);
}

void
sw_transfer_end(SwTransfer *transfer)
{
	sw_transfer_clean_up_own();
	sw_job_begin();

	LOCKTAG tag = tag_of(transfer->id);

	LockRelease(&tag, ExclusiveLock, true);
	sw_job_commit();
}

static List *
list_transfers(void)
{
	return sw_store_run("SELECT transfer_id FROM shardwright.transfer ORDER BY 1", "");
}

/* Cleaning up can wait for a worker or drop large files, so recovery does not do it itself. */
void
sw_transfer_cleaner_main(Datum database)
{
	bool done = false;

	sw_background_connect(DatumGetObjectId(database), false);
	MemoryContextSwitchTo(TopMemoryContext);
	while (!done)
	{
		ListCell *cell;

		sw_background_make_way();
		sw_job_begin();
		MemoryContextSwitchTo(CurTransactionContext);

		List *ids = sw_catalog_installed() ? list_transfers() : NIL;

		done = true;
		foreach(cell, ids)
		{
			Cleaning cleaning = {lfirst_int(cell)};

			clean_up(&cleaning);
			done = done && cleaning.done;
		}
		MemoryContextSwitchTo(TopMemoryContext);
		sw_job_commit();
		if (!done)
			(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, RETRY_MS,
							 PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
}

static bool
watch_transfers(void)
{
	static BackgroundWorkerHandle *cleaner = NULL;
	List *ids = list_transfers();
	bool abandoned = false;
	ListCell *cell;
	pid_t pid;

	if (cleaner != NULL && GetBackgroundWorkerPid(cleaner, &pid) != BGWH_STOPPED)
		return true;
	foreach(cell, ids)
		abandoned = abandoned || !sw_transfer_is_running(lfirst_int(cell));
	if (abandoned)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		if (cleaner != NULL)
			pfree(cleaner);
		cleaner = NULL;
		(void) sw_background_launch("shardwright cleaner", "sw_transfer_cleaner_main",
									ObjectIdGetDatum(MyDatabaseId), 0, &cleaner);
		MemoryContextSwitchTo(caller);
	}
	return ids != NIL;
}

void
sw_online_init(void)
{
	sw_pause_init();
	sw_background_add_duty(watch_transfers);
}
