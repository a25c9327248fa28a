/*
 * What the parts of the write node share. Private to fdw/write*.c.
 *
 * A row of the source plan becomes a pending row of the batch. It is locked, if user code must not
 * run for it twice; prepared, by BEFORE triggers and checks; sent; and completed, by AFTER events
 * and RETURNING. Sending runs no user code, so a function that needs the rows before its own can
 * have them sent at any time.
 */
#ifndef SW_WRITE_STATE_H
#define SW_WRITE_STATE_H

#include "lib/ilist.h"
#include "utils/tuplestore.h"

#include "events.h"
#include "load.h"
#include "modify.h"
#include "routed.h"
#include "stream.h"

/* A WHEN clause of MERGE, DO UPDATE, or all that an UPDATE or DELETE does. */
typedef struct SwAction
{
	CmdType command;
	ExprState *condition;
	ProjectionInfo *projection; /* into write->new_row */
} SwAction;

typedef struct SwPendingRow
{
	const SwAction *action;
	MinimalTuple source; /* what the source plan returned */

	/* The row that it replaces or deletes. */
	int shard;
	ItemPointerData tid;
	HeapTuple old_row; /* NULL if the source has it */
	bool locked;	   /* that very version, or for an upsert the lack of one */

	/* Once it is prepared. */
	CmdType command; /* CMD_NOTHING if there is nothing to send */
	bool repeated;	 /* an earlier row of the statement has the same old row, unless it misses it */
	int new_shard;
	MinimalTuple new_row;

	struct SwParcel *parcel;
	bool written;
} SwPendingRow;

/* The rows of a batch that go in one statement. */
typedef struct SwParcel
{
	int node_id;
	int shard; /* or SW_SEVERAL_SHARDS */
	List *rows;
	SwRequest *request;
	SwTraffic *traffic;
} SwParcel;

typedef enum SwGrouping
{
	SW_BY_OLD_SHARD,
	SW_BY_NEW_SHARD,
	SW_BY_NEW_NODE
} SwGrouping;

typedef enum SwPace
{
	SW_PACE_BATCHES,
	SW_PACE_EACH_ROW, /* a function reads the table, and must see each row before it */
	SW_PACE_HOLD	  /* a function reads the table, and must see none of them */
} SwPace;

/* The row versions that a statement has replaced or made, for all of its writes to one table. */
typedef struct SwVersions
{
	HTAB *known;
	bool has_upsert; /* so those that it makes are needed too */
} SwVersions;

typedef enum SwVersionKind
{
	SW_VERSION_UNKNOWN,
	SW_VERSION_REPLACED,
	SW_VERSION_MADE
} SwVersionKind;

typedef struct SwWrite SwWrite;

/* What differs among INSERT, an upsert that the coordinator resolves, and the other commands. */
typedef struct SwWriteMethods
{
	void (*begin)(SwWrite *write);
	void (*add)(SwWrite *write, TupleTableSlot *source);

	/* If write->locks_first. "prepare" returns false for a row that must be redone instead. */
	void (*lock)(SwWrite *write, List *rows);
	bool (*prepare)(SwWrite *write, SwPendingRow *row);

	/* Takes a row all the way by itself, after all before it, because the table has changed. */
	void (*redo)(SwWrite *write, SwPendingRow *row);
} SwWriteMethods;

struct SwWrite
{
	CustomScanState node;
	SwModifyPlan plan;
	const SwWriteMethods *methods;
	ResultRelInfo *target;
	Relation relation;
	const SwTable *table;
	SwRouted *routed; /* for a root, whose "table" then grows by the shards of its leaves */

	List *commands; /* that it can carry out, in the order of their BEFORE STATEMENT triggers */
	Bitmapset *assigned;
	Bitmapset *changed; /* those, and what BEFORE triggers have changed so far */
	SwEvents *events;
	SwVersions *versions; /* NULL if no row can be met twice */
	bool locks_first;
	bool locked_by_scan;
	bool row_by_row;
	bool completes_early; /* each row is certain to be written */

	TupleTableSlot *new_row;
	TupleTableSlot *old_row;
	HeapTupleData old_tuple;	/* the same */
	TupleTableSlot *stored_row; /* for reading a pending row back */
	TupleTableSlot *source_row;

	/* write_flow.c. The counts are of rows at the start of the batch. */
	MemoryContext batch_memory;
	List *batch;
	int prepared;
	int sent;
	int completed;
	SwPace pace;
	bool reading;
	bool completing;
	bool source_ended;
	bool has_sent;
	int64 function_writes; /* to the table, by functions that the statement has called */
	bool refused_access;
	int sent_before_function;
	SubTransactionId function_subtransaction;
	SubTransactionId subtransaction;
	dlist_node running;

	ProjectionInfo *returning[CMD_DELETE + 1]; /* by command */
	Tuplestorestate *returned;
	TupleTableSlot *returned_row;
	List *traffic;

	/* Inserting */
	List *columns; /* the attributes that an insert gives to workers */
	SwLoader *loader;
	List *conflict_values;
	SwAction on_conflict;
	List *arbiters;
	bool values_unlogged; /* prepared updates take values that a claim would not find taken */
	List *guards;

	/* UPDATE, DELETE and MERGE */
	List *actions[SW_MATCH_KINDS];
	ExprState *join_condition;
	AttrNumber tid_column;
	AttrNumber old_row_column;
	EPQState recheck;
	uint64 moves_before;
};

extern const SwWriteMethods sw_insert_methods;
extern const SwWriteMethods sw_conflict_methods;
extern const SwWriteMethods sw_change_methods;

/* write_flow.c */
extern void sw_flow_init(void);
extern void sw_flow_run(SwWrite *write);
extern SwPendingRow *sw_flow_add(SwWrite *write);
extern bool sw_flow_write_alone(SwWrite *write, SwPendingRow *row); /* false if it missed */

/* write_row.c. The rows are in write->old_row and write->new_row. */
extern int sw_write_shard_of(const SwWrite *write, TupleTableSlot *row);
extern LockTupleMode sw_write_lock_mode(SwWrite *write, CmdType command);
extern void sw_write_read_old_row(SwWrite *write, TupleTableSlot *source);
extern TupleTableSlot *sw_write_load(SwWrite *write, const SwPendingRow *row); /* the source */
extern bool sw_write_keeps_value(const SwWrite *write, int attnum);			   /* to the byte */
extern bool sw_write_check(SwWrite *write, CmdType command); /* false if a trigger drops the row */
extern void sw_write_keep(SwWrite *write, SwPendingRow *row, CmdType command);
extern void sw_write_complete(SwWrite *write, CmdType command, TupleTableSlot *old_row,
							  TupleTableSlot *new_row, TupleTableSlot *source);
extern void sw_write_complete_pending(SwWrite *write, const SwPendingRow *row);
extern void sw_write_report_own_change(CmdType command);

/* write_versions.c */
extern void sw_versions_track(SwWrite *write);
extern SwVersionKind sw_versions_find(const SwWrite *write, int shard, ItemPointerData tid);
extern void sw_versions_set(SwWrite *write, int shard, ItemPointerData tid, SwVersionKind kind);
extern bool sw_versions_wants_new(const SwWrite *write);

/* write_batch.c */
#define SW_MAX_PREPARED_ROWS 10 /* with more rows than this, the worker should plan afresh */

extern TupleTableSlot *sw_write_read_back(SwWrite *write, const SwPendingRow *pending);
extern List *sw_write_parcel_up(const SwWrite *write, List *rows, SwGrouping grouping);
extern char *sw_write_remote_name(const SwWrite *write, const SwParcel *parcel);
extern const char *sw_write_column_name(const SwWrite *write, int attnum);
extern Oid sw_write_column_type(const SwWrite *write, int attnum);
extern void sw_write_bind_columns(SwWrite *write, List *rows, List *columns, SwParams *params,
								  int first);
extern void sw_write_start(SwWrite *write, SwParcel *parcel, SwIntent intent,
						   const SwCommand *command);
extern SwPendingRow *sw_write_row_at(const SwParcel *parcel, const SwRow *answer, int column);
extern uint64 sw_write_await(SwParcel *parcel);

/* write_send.c: each marks the rows that were still as they had been read. */
extern void sw_send_locks(SwWrite *write, List *rows);
extern void sw_send_rows(SwWrite *write, List *rows);
extern void sw_send_explain(SwWrite *write, SwExplained *explained);

/* write_insert.c */
extern bool sw_insert_has_one_row(const SwWrite *write);
extern bool sw_insert_is_listed(const SwWrite *write);		/* by VALUES */
extern bool sw_insert_worker_updates(const SwWrite *write); /* on a conflict */
extern void sw_insert_send(SwWrite *write, List *rows, const char *conflict_sql);
extern void sw_insert_explain(SwWrite *write, SwExplained *explained);

/* write_guard.c. The first is true if it has left no trigger to fire. */
extern bool sw_guards_take_over(SwWrite *write);
extern void sw_guards_append(const SwWrite *write, const SwParcel *parcel, bool returns,
							 StringInfo sql);
extern void sw_guards_watch(const SwWrite *write, const SwParcel *parcel);

/* write_claim.c: sends rows under the statement's ON CONFLICT clause, if it has one. */
extern void sw_claim_and_insert(SwWrite *write, List *rows);

/* write_arbiter.c: gives each proposed row the locked row that it conflicts with, if any. */
extern void sw_arbiter_begin(SwWrite *write);
extern void sw_arbiter_find_conflicts(SwWrite *write, List *rows);

/* Do the old and new rows differ in a global arbiter? */
extern bool sw_arbiter_update_takes_value(const SwWrite *write);

#endif
