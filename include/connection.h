/*
 * Connections to workers, and what is in flight on them. Private to fdw/remote/.
 *
 * Nothing below request.c raises a worker's error: it is stored, because the same code serves
 * commit's second phase and abort, where an error would be fatal. There, interrupts are held and
 * every wait has a deadline.
 */
#ifndef SW_CONNECTION_H
#define SW_CONNECTION_H

#include "libpq-fe.h"

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "storage/latch.h"
#include "utils/hsearch.h"
#include "utils/tuplestore.h"

#include "remote.h"

#define SW_NO_DEADLINE 0

/* libpq's arguments for one server, in a memory context of their own. */
typedef struct SwAddress
{
	MemoryContext memory;
	const char **keywords;
	const char **values;
	char *label; /* host:port */
	int timeout_ms;
	int64 claim; /* of a node */
} SwAddress;

struct SwProbe
{
	SwAddress *address;
	PGconn *pg; /* NULL once closed */
	PGresult *result;
	int timeout_ms; /* for each query, or 0 */
	MemoryContextCallback on_reset;
};

typedef struct SwPool
{
	int node_id;
	SwAddress *address;
	uint64 option_changes; /* as of the address */
	uint64 generation;	   /* likewise, of the catalog */
	bool to_close;		   /* its server may have changed or gone since */
	dlist_head connections;
	struct SwConnection *main; /* has this transaction's remote transaction, if there is one */
	uint64 last_write;		   /* its number, by sw_route_writes() */
	uint64 settled_epoch;	   /* the gate's doubt epoch when this node last had none */
	bool view_missed;		   /* unreachable when a REPEATABLE READ transaction took its view */
} SwPool;

typedef enum SwStepKind
{
	SW_STEP_CONTROL,	/* BEGIN, SAVEPOINT and the like */
	SW_STEP_DEALLOCATE, /* control whose failure leaks a statement */
	SW_STEP_CLAIM,		/* the check that the worker is ours */
	SW_STEP_PARSE,
	SW_STEP_COMMAND, /* the one whose rows are the request's */
	SW_STEP_SYNC
} SwStepKind;

/* One thing sent and not yet answered. */
typedef struct SwStep
{
	SwStepKind kind;
	bool ends_request;
	bool streams;
	bool contained;		/* its failure does not harm the remote transaction */
	uint64 statement;	/* of a Parse */
	SwRequest *request; /* NULL if nobody wants the answer */
} SwStep;

/* A guard is an innermost savepoint that contains the failure or cancellation of a read. */
typedef enum SwGuard
{
	SW_GUARD_NONE,
	SW_GUARD_CLEAN,
	SW_GUARD_KEPT, /* holds a write: to be released before anything else runs */
	SW_GUARD_DIRTY /* to be rolled back before anything else runs */
} SwGuard;

typedef struct SwSavepoint
{
	int level; /* the local nesting level whose abort returns to it */
	uint64 number;
	SwIntent intent_before;
} SwSavepoint;

typedef enum SwCopyState
{
	SW_COPY_NONE,
	SW_COPY_IN,
	SW_COPY_OUT
} SwCopyState;

typedef struct SwConnection
{
	dlist_node in_pool;
	MemoryContext memory;
	SwPool *pool;
	PGconn *pg; /* NULL once lost */
	WaitEventSet *waits;
	int pid;
	bool stale;	  /* to be closed when it is next free */
	bool claimed; /* the check of the claim has been sent, and has not failed */
	bool pinned;
	TimestampTz used_at;

	SwStep *steps; /* a ring, whose capacity is a power of two */
	int step_capacity;
	int first_step;
	int step_count;
	bool step_begun;
	SwCopyState copy;
	size_t copy_backlog;

	/* Of the newest request. */
	int last_level;
	const SwSnapshot *last_snapshot; /* may have been freed */
	bool last_runs_alone;
	bool last_cancellable;
	bool last_abandoned;
	bool last_for_cursor; /* its rows may be wanted only after other statements have run */
	bool ending;		  /* it ends a transaction, and must not be cancelled */

	ErrorData *error; /* the first that was not contained, until it is rolled back */

	bool in_transaction;
	SwIntent intent;
	SwGuard guard;
	List *savepoints; /* of SwSavepoint, outermost first */
	uint64 savepoints_made;
	uint64 savepoint_to_release; /* or 0 */

	uint64 settings_version;
	bool plans_together; /* as last set on the worker */
	int wide_scans;		 /* sent so far, up to the one that warms the worker */
	bool settings_uncommitted;

	HTAB *statements;
	dlist_head statements_by_use;
	size_t statement_bytes;
	uint64 statements_made;
	uint64 statements_generation;
} SwConnection;

struct SwRequest
{
	dlist_node in_owner;
	dlist_node in_spilled;
	SwPool *pool;
	SwConnection *connection; /* NULL once the whole answer is in */
	bool held;				  /* until sw_snapshot_sent */
	int flags;
	bool signalled;
	ErrorData *error;
	SwErrorFilter filter;
	void *filter_arg;
	uint64 processed;

	/* Rows come from these in turn. */
	PGresult *result;
	int next_row;
	char *copy_data; /* libpq's */
	int copy_length;
	Tuplestorestate *spill;
	int64 spilled_rows;

	TupleTableSlot *spill_slot;
	SwRow row;
	int row_capacity;
};

/* How a request is sent. */
typedef struct SwRoute
{
	SwConnection *connection;
	int level; /* the request dies when this local nesting level aborts */
	const SwSnapshot *snapshot;
	bool transaction; /* needs a remote transaction */
	bool guarded;
	uint64 anchor; /* whose snapshot the command runs under, or 0 */
} SwRoute;

extern MemoryContext sw_remote_memory;

/* connect.c */
extern SwAddress *sw_address_make(const List *options);
extern SwAddress *sw_address_of_node(int node_id);
extern bool sw_address_equal(const SwAddress *left, const SwAddress *right);
extern PGconn *sw_connect(const SwAddress *address, TimestampTz deadline, ErrorData **error);
extern bool sw_connect_reserve(void);
extern void sw_disconnect(PGconn *pg);
extern TimestampTz sw_deadline_in(int milliseconds);
extern bool sw_deadline_passed(TimestampTz deadline);
extern long sw_deadline_slice(TimestampTz deadline);
extern void sw_check_client(void);

/* claim.c: the statement that a new connection must run first, or NULL for a node being added. */
extern char *sw_claim_check(int node_id, const SwAddress *address);

/* Replaces that statement's error if it means that the worker is not ours, and says whether. */
extern bool sw_claim_explain(ErrorData **error, const SwAddress *address);

/* SQL that does not wait, and is true if the worker is ours or an open transaction decides that. */
extern char *sw_claim_condition(const SwAddress *address);

/* connect_all.c */
extern PGconn **sw_connect_all(const List *pools);

/* error.c: errors live in sw_remote_memory, and FreeErrorData frees them. */
extern ErrorData *sw_error_make(int sqlstate, const char *message, const char *detail,
								const char *hint);
extern ErrorData *sw_error_of_result(const PGresult *result, const char *label);
extern ErrorData *sw_error_of_loss(const char *label, const char *reason);
extern ErrorData *sw_error_copy(const ErrorData *error);
extern void sw_error_clear(ErrorData **error);
extern void sw_error_raise(const ErrorData *error, int node_id, SwErrorFilter filter, void *arg);
extern void sw_error_raise_and_free(ErrorData *error);
extern void sw_error_outcome_unknown(const SwPool *pool, const ErrorData *cause);

/* pool.c */
extern void sw_pool_init(void);
extern SwPool *sw_pool_of(int node_id);
extern SwConnection *sw_pool_try_take(SwPool *pool, const SwConnection *except,
									  TimestampTz deadline, ErrorData **error);
extern void sw_pool_connect_all(const List *wanted);
extern SwConnection *sw_pool_take(SwPool *pool);
extern int sw_pool_count_cursors(SwPool *pool);
extern void sw_pool_spill_cursors(SwPool *pool);
extern void sw_pool_trim(SwPool *pool);
extern void sw_pool_close_all(void);
extern void sw_pool_close_if_options_changed(void);
extern void sw_connection_give_up(SwConnection *connection);
extern void sw_connection_lose(SwConnection *connection, ErrorData *error);

/* pipeline.c */
extern SwStep *sw_pipeline_push(SwConnection *connection, SwStepKind kind, int sent);
extern void sw_pipeline_enter(SwConnection *connection);
extern SwStep *sw_pipeline_control(SwConnection *connection, const char *sql);
extern SwStep *sw_pipeline_sync(SwConnection *connection);
extern SwStep *sw_pipeline_simple(SwConnection *connection, const char *sql);
extern void sw_pipeline_send_now(SwConnection *connection, const char *sql);
extern SwStep *sw_pipeline_step(SwConnection *connection, int position);
extern bool sw_pipeline_flush(SwConnection *connection, TimestampTz deadline);
extern bool sw_pipeline_advance(SwConnection *connection);
extern bool sw_pipeline_await(SwConnection *connection, TimestampTz deadline);
extern void sw_pipeline_await_any(SwConnection **connections, int count, TimestampTz deadline);
extern bool sw_pipeline_drain(SwConnection *connection, TimestampTz deadline);
extern void sw_pipeline_detach(SwConnection *connection, const SwRequest *request);
extern void sw_pipeline_fail(SwConnection *connection, const ErrorData *error);
extern void sw_pipeline_on_notice(void *connection, const PGresult *notice);

/* probe.c */
extern SwProbe *sw_probe_open_at(SwAddress *address, int timeout_ms);

/* A List of rows, each an array of strings. */
extern List *sw_probe_rows(const PGresult *result);

/* cancel.c */
extern bool sw_cancel_and_drain(SwConnection *connection, TimestampTz deadline);
extern void sw_cancel_abandoned(SwConnection *connection);

/* statement.c */
extern SwStep *sw_statement_send(SwConnection *connection, const SwCommand *command);
extern void sw_statement_forget(SwConnection *connection, uint64 number);

/* settings.c */
extern bool sw_settings_differ(const SwConnection *connection, int command_flags);
extern void sw_settings_send(SwConnection *connection, int command_flags);
extern void sw_settings_rolled_back(SwConnection *connection);

/* rows.c */
extern void sw_rows_add_result(SwRequest *request, PGresult *result);
extern void sw_rows_add_copy_data(SwRequest *request, char *data, int length);
extern bool sw_rows_available(const SwRequest *request);
extern const SwRow *sw_rows_next(SwRequest *request);
extern void sw_rows_discard(SwRequest *request);
extern void sw_rows_discard_spills(void);

/* request.c */
extern SwRequest *sw_request_create(SwPool *pool, int flags);
extern void sw_request_send(SwRequest *request, const SwRoute *route, const SwCommand *command);
extern void sw_request_await_answer(SwRequest *request); /* its first row, its end or an error */
extern void sw_request_check(SwRequest *request);
extern SwRequest *sw_request_ask(SwConnection *connection, const char *sql, TimestampTz deadline);

/* transaction.c */
extern void sw_transaction_init(void);
extern void sw_transaction_use(SwPool *pool);
extern List *sw_transaction_pools(void);
extern void sw_transaction_doom(const SwSnapshot *snapshot);
extern void sw_transaction_check(SwConnection *connection);
extern void sw_transaction_make_way(const SwRoute *route);
extern void sw_transaction_send_prelude(const SwRoute *route, int command_flags);
extern void sw_transaction_send_end(SwConnection *connection, const char *sql);
extern void sw_transaction_begin_flight(SwConnection *connection, int level);
extern void sw_transaction_end_reading(SwConnection *connection);
extern bool sw_transaction_has_written(const SwPool *pool);

/* commit.c */
extern void sw_commit_alone(SwRequest *request, const SwRoute *route, const SwCommand *command);
extern void sw_commit_before_local(void);
extern void sw_commit_after_local(void);
extern void sw_commit_abort(void);

/* activity.c */
extern void sw_activity_init(void);
extern void sw_activity_reset(void);
extern void sw_activity_note_notify(void);
extern bool sw_activity_statement_is_transaction(void);
extern bool sw_activity_local_commit_matters(void);

#endif
