/*
 * The one way to a worker.
 *
 * A request is one command sent to one node. Starting it does not wait for an answer, so start all
 * of a statement's requests and then read them. A transaction's requests to one node run in the
 * order in which they were started, and each sees the writes of those before it. Requests may be
 * read in any order: rows that stand in the way go to a tuplestore. Every wait can be interrupted.
 *
 * A worker's error is raised, with its fields, by whichever call meets it. A request belongs to the
 * memory context that was current when it started: if that goes away first, it is abandoned.
 *
 * A worker's session has the database's encoding, standard_conforming_strings, the search_path
 * "<the node's public_schema>, public", and the client's values of the settings that shape input
 * and output (TimeZone, DateStyle, IntervalStyle, extra_float_digits and so on).
 */
#ifndef SW_REMOTE_H
#define SW_REMOTE_H

#include "nodes/execnodes.h"

/*
 * A stable function's views are taken before its tables are locked, so its caller locks this table
 * of the catalog. RowShareLock keeps the coordinator's rows from leaving it in between, and
 * RowExclusiveLock also keeps each shard in its place.
 */
#define SW_PLACEMENT_LOCK "cluster"

#define SW_MAX_WORKERS 128

typedef enum SwIntent
{
	SW_INTENT_READ,
	SW_INTENT_LOCK, /* takes row locks, which must last until the transaction ends */
	SW_INTENT_WRITE
} SwIntent;

typedef enum SwCommandFlag
{
	/* Worth keeping prepared. Its text and parameter types identify it. */
	SW_COMMAND_PREPARE = 1 << 0,
	/* Results in text, not binary. */
	SW_COMMAND_TEXT = 1 << 1,
	/* Any number of statements, with no parameters. Only the last one's rows are kept, in text. */
	SW_COMMAND_SCRIPT = 1 << 2,
	/* May return more rows than fit in memory. */
	SW_COMMAND_STREAM = 1 << 3,
	/* COPY FROM STDIN or TO STDOUT, with no parameters. */
	SW_COMMAND_COPY = 1 << 4,

	/*
	 * The client's statement sends nothing else, writes nothing locally, and has nothing left to do
	 * that can fail. If the statement is also the whole transaction, the worker commits at once.
	 */
	SW_COMMAND_SOLE = 1 << 5,
	/* The command calls shardwright.snapshot_taken() before it can wait for a row lock. */
	SW_COMMAND_SIGNALS = 1 << 6,

	/* It scans several shards, which the worker may join and group one at a time, or must not. */
	SW_COMMAND_SHARDS_APART = 1 << 7,
	SW_COMMAND_SHARDS_TOGETHER = 1 << 8
} SwCommandFlag;

/* OFFSET is evaluated once, before anything else, whatever the plan. */
#define SW_SIGNALLING_OFFSET "OFFSET (SELECT 0 WHERE shardwright.snapshot_taken())"

/* The arrays are libpq's. A type is 0 unless it is built in, so the SQL must then give it. */
typedef struct SwParams
{
	int count;
	Oid *types;
	const char **values;
	int *lengths;
	int *formats;
	Oid *local_types; /* the coordinator's; a read with a snapshot must give them */
} SwParams;

/* Needs to last only while sw_remote_start runs. */
typedef struct SwCommand
{
	const char *sql;
	int flags;
	SwParams params;

	/* For a write to one node: statements that follow it, and succeed or fail with it. */
	List *sequels;
} SwCommand;

/* Lasts until the next call for its request. Each value is followed by a zero byte. */
typedef struct SwRow
{
	int count;
	const char **values; /* NULL for SQL NULL */
	int *lengths;
} SwRow;

typedef struct SwRequest SwRequest;

/*
 * The view that one statement has of the workers: what they had committed at one instant, with the
 * transaction's earlier writes and without its later ones. It lasts as long as the executor state.
 *
 * While the executor starts, each remote plan node says what it will send. "later" means that it
 * may send the command at any time, or more than once, or that rows it has read must stay on the
 * worker for a write that follows. Otherwise, if no other plan node expects the same worker, its
 * commands to all workers are started one straight after another, and then sw_snapshot_sent is
 * called. In either case, call it before you read any request that was started with the snapshot.
 */
typedef struct SwSnapshot SwSnapshot;

extern SwSnapshot *sw_snapshot_of(EState *estate);
extern void sw_snapshot_expect(SwSnapshot *snapshot, int node_id, SwIntent intent, bool later);
extern void sw_snapshot_sent(SwSnapshot *snapshot);

/* Is the executor that is starting a cursor's? */
extern bool sw_snapshot_is_cursor(void);

/*
 * The statement's only remote node can be started, by this call, before its first row is wanted. A
 * cursor's view is then the snapshot of that command.
 */
extern void sw_snapshot_offer_start(SwSnapshot *snapshot, void (*start)(void *), void *arg);

/* Does a statement that is running use this snapshot too? Ask before the executor starts. */
extern bool sw_snapshot_is_shared(Snapshot snapshot);

/* For the top node of the running query: how many more rows this fetch takes, or PG_UINT64_MAX. */
extern uint64 sw_snapshot_rows_wanted(const EState *estate);

/* Is this the executor that is running, and has it been asked for all of its rows? */
extern bool sw_snapshot_runs_to_end(const EState *estate);

/* Will the statement's stable functions read under views that were taken before it wrote? */
extern bool sw_snapshot_covers_functions(const EState *estate);

extern void sw_remote_init(void);

/*
 * A script that a new worker must run, once it has the schema "shardwright". It can be run
 * again.
 */
extern const char *sw_remote_worker_sql(void);

/* The transaction adds or removes the node, so recovery may not find it in the catalog. */
extern void sw_remote_mark_transit(int node_id);

/* Without a snapshot, the command sees what the transaction's isolation level gives it there. */
extern SwRequest *sw_remote_start(int node_id, SwSnapshot *snapshot, SwIntent intent,
								  const SwCommand *command);

/* Starts one statement outside the transaction, such as VACUUM. It cannot be rolled back. */
extern SwRequest *sw_remote_start_apart(int node_id, const char *sql);

/* The same for any command. It sees all that has been committed, and none of our writes. */
extern SwRequest *sw_remote_start_aside(int node_id, const SwCommand *command);

/* Is the running statement certain to be all of its transaction? */
extern bool sw_remote_statement_is_transaction(void);

/* Set at start-up: true if it has put a worker's error about the table into the user's terms. */
extern bool (*sw_remote_translate_error)(ErrorData *error, Oid relid);

/* Has this transaction written on a worker, other than by a command that committed at once? */
extern bool sw_remote_has_open_writes(void);

/* Does it have a transaction on a worker, or a statement that is still to read from one? */
extern bool sw_remote_is_in_use(void);

/* NULL after the last row. */
extern const SwRow *sw_request_next(SwRequest *request);

/* The position of a request for which sw_request_next will not wait. NULL entries are skipped. */
extern int sw_request_wait_any(SwRequest **requests, int count);

/* Waits for the end, frees the request and returns the number of rows in its command tag. */
extern uint64 sw_request_finish(SwRequest *request);

/*
 * Frees a read whose other rows are not wanted. With SW_COMMAND_STREAM, it is stopped, and
 * nothing that it meets later harms the transaction.
 */
extern void sw_request_abandon(SwRequest *request);

/*
 * COPY FROM STDIN. Sending waits only while the worker is far behind. The node can take no other
 * request until the data has ended; sw_request_finish then waits for the outcome.
 */
extern void sw_request_copy_send(SwRequest *request, const char *data, int length);
extern void sw_request_copy_end(SwRequest *request);

/* COPY TO STDOUT gives each row of data to sw_request_next as one value. */

/*
 * Lets the caller amend a worker's error, such as the line number of a COPY, before it is
 * raised. Only an error with a filter keeps the worker's context.
 */
typedef void (*SwErrorFilter)(ErrorData *error, void *arg);
extern void sw_request_filter_errors(SwRequest *request, SwErrorFilter filter, void *arg);

/*
 * Runs a script on each of the nodes at once, as part of the transaction. NULL scripts are
 * skipped.
 */
extern void sw_remote_run_scripts(const List *node_ids, const List *scripts);

/*
 * A connection outside the transaction and the pool, to a server that need not be a node yet.
 * The options are DefElems with libpq's keywords. It closes with the current memory context.
 * A query gives a List of rows, each an array of strings. Errors are raised. Connecting and each
 * query fail after timeout_ms, unless that is 0.
 */
typedef struct SwProbe SwProbe;

extern SwProbe *sw_probe_open(const List *options, int timeout_ms);
extern SwProbe *sw_probe_open_node(int node_id, int timeout_ms);
extern List *sw_probe_query(SwProbe *probe, const char *sql);
extern char *sw_probe_summary(const SwProbe *probe); /* the last query's one value, or its tag */
extern void sw_probe_close(SwProbe *probe);

#endif
