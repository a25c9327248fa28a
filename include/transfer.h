/*
 * The mechanism behind moving shards and changing layouts online. Private to commands/online/.
 *
 * A transfer fills new tables from a snapshot of the old ones, while triggers log what changes
 * after it. It replays the log until little is left, and the rest in a short pause, which ends with
 * the one commit that switches over. All that it makes on a worker is in schemas named after it,
 * and so are the old tables after the switch. Cleaning up is therefore the same after success,
 * failure or a crash: drop those schemas.
 */
#ifndef SW_TRANSFER_H
#define SW_TRANSFER_H

#include "utils/guc.h"
#include "utils/timestamp.h"

#include "convert.h"
#include "online.h"

#define SW_TRANSFER_SCHEMA_PREFIX SW_SHARD_SCHEMA_PREFIX "transfer_"

/* Follows the name of a hidden table until it is in use. It has the transfer's id. */
#define SW_VALUES_SUFFIX "t%d"

/* The node of a tap on a table of the coordinator's. */
#define SW_TAP_HERE 0

/* Does each worker hold a parent, and under it each shard in a schema of its own? */
static inline bool
sw_has_shard_schemas(const SwTable *table)
{
	return table->key != InvalidAttrNumber && !table->is_root;
}

/* job.c: a background worker that acts for the caller, and can commit as it goes. */

/* Starts it at the exported function "entry", and waits. Its messages become the caller's. */
extern void sw_job_run(const char *entry, const char *command, const void *argument, Size size);
extern void sw_job_main(Datum segment, void (*work)(void *argument));
extern void sw_job_check_caller(const char *command);
extern int sw_job_patience(void); /* the caller's lock_timeout */

/* A transaction, with the caller's rights. Both leave the memory context as they found it. */
extern void sw_job_begin(void);
extern void sw_job_commit(void);

/* Runs it in a transaction and a memory context of its own. */
extern void sw_job_step(void (*work)(void *argument), void *argument);

/* Until sw_job_unlock, or an error. */
extern void sw_job_lock(const List *relids, LOCKMODE mode);
extern void sw_job_unlock(const List *relids, LOCKMODE mode);

/* pause.c: locking tables without making others queue for long. */

/* A further lock that the work in a pause takes. Its holders are awaited as the tables' are. */
typedef struct SwLockNeed
{
	LOCKTAG tag;
	LOCKMODE mode;
} SwLockNeed;

typedef struct SwPause
{
	List *relids;
	LOCKMODE mode;
	bool insists; /* it queues for as long as it takes */
	List *needs;  /* SwLockNeeds */
	LOCKMODE placement_mode;

	TimestampTz began;
	List *awaited; /* the transactions in the way */
	TimestampTz awaited_since;
	MemoryContext memory;
} SwPause;

extern void sw_pause_init(void);
extern SwPause *sw_pause_create(const List *relids, LOCKMODE mode);

/* Also awaits the callers of stable functions that would miss rows which change their place. */
extern void sw_pause_add_placement_lock(SwPause *pause, bool rows_leave_coordinator);

/* Waits a moment, outside the queue. True if the transactions in the way are short ones. */
extern bool sw_pause_is_near(SwPause *pause);

/*
 * Locks the tables and does the work. False, with all undone, if a lock here or on a worker took
 * too long. After true, commit at once and call sw_pause_end.
 */
extern bool sw_pause_try(SwPause *pause, void (*work)(void *argument), void *argument);
extern void sw_pause_end(void);

/* Within that work: gives the pause up if this part of it takes longer. */
extern void sw_pause_limit(int milliseconds, void (*work)(void *argument), void *argument);
extern void sw_pause_give_up(void);

/* New tables that follow old ones. */
typedef struct SwSink
{
	SwTable *layout;		  /* under the names that it has during the transfer */
	List *columns;			  /* quoted names of those that are written */
	List *attributes;		  /* the Form_pg_attribute of each */
	List *row_key;			  /* quoted names, of an index that finds a row; NIL if there is none */
	struct SwBatch **batches; /* by shard, during a replay */

	/* Optional: the shard for a tap's row, or -1. It may put another row in its place. */
	int (*route)(const struct SwSink *sink, const char **image);
	void *router;
	SwTransform *transform; /* for the mover, if it does */
} SwSink;

/* An old table whose changes are logged. */
typedef struct SwTap
{
	Oid relid;
	int node_id;
	char *name; /* on that worker */
	List *sinks;
	char *printing; /* a query for the text of row $1, if its columns need another order or casts */
} SwTap;

typedef struct SwTransfer
{
	int id;
	char *schema;
	MemoryContext memory;
	bool blocks_writes;
	List *node_ids;
	List *taps; /* the log refers to their positions */
	int schemas_made;

	SwInstant instant; /* from which the newest taps have been logged */
} SwTransfer;

/* transfer.c */

/* Within a transaction of the job. It lives in the current memory context. */
extern SwTransfer *sw_transfer_begin(const List *node_ids);
extern List *sw_transfer_scripts(const SwTransfer *transfer);
extern SwScript *sw_transfer_script(List *scripts, int node_id);

/* Returns a new name, and has the script, if any, create it. */
extern char *sw_transfer_add_schema(SwTransfer *transfer, SwScript *script);

/* Errors if a node has lost its unlogged tables since the transfer began. */
extern void sw_transfer_check_nodes(const SwTransfer *transfer, const char *preamble);

/* Takes a table with rows out of use, for the clean-up to drop. It must have been detached. */
extern void sw_transfer_retire(SwTransfer *transfer, SwScript *script, const SwShard *shard);

extern bool sw_transfer_is_running(int id);

/* Drops what ended transfers have left, as far as that can be done now. */
extern void sw_transfer_end(SwTransfer *transfer);
extern void sw_transfer_clean_up_own(void);

/* capture.c */

/* The settings that shape a value's text, each as "name = value" between the two words. */
extern char *sw_capture_print_settings(const char *opening, const char *closing);
extern void sw_capture_pin_settings(GucAction action);
extern void sw_capture_add_log(const SwTransfer *transfer, StringInfo sql);
extern char *sw_capture_print_stop(const char *schema);
extern char *sw_capture_print_drain(const char *schema, const char *condition);

/* The column after its prefix, made text if its own output would not be exact. */
extern char *sw_capture_print_value(const char *prefix, Form_pg_attribute column);

extern void sw_capture_lock_taps(const List *taps, List *scripts);
extern void sw_capture_vacuum(void *transfer);

/* Outside a transaction. Starts logging, sets the transfer's instant, and runs "copy" in one. */
extern void sw_capture_and_copy(SwTransfer *transfer, const List *relids, const List *taps,
								void (*copy)(void *argument), void *argument);

/* A row's text, and how many more of it there now are. */
typedef void (*SwChangeTaker)(void *argument, int tap, int64 surplus, const char *image);

/* Takes the committed changes out of the logs. */
extern void sw_capture_drain(const SwTransfer *transfer, SwChangeTaker take, void *argument);

/* local.c: the same for tables of the coordinator. */
extern void sw_local_tap(const SwTransfer *transfer, Oid relid, int tap);
extern void sw_local_drain(const SwTransfer *transfer, SwChangeTaker take, void *argument);
extern void sw_local_untap(int transfer_id);
extern void sw_local_empty_log(int transfer_id, Snapshot snapshot);

/* replay.c */
extern SwSink *sw_sink_create(SwTable *layout, bool has_no_nulls);
extern char *sw_sink_print_columns(const SwSink *sink); /* as COPY and INSERT take them */
extern char *sw_sink_print_source(const SwSink *sink, const char *table); /* for COPY TO */
extern void sw_sink_finish(const SwTransfer *transfer, const SwSink *sink, List *scripts);
extern uint64 sw_replay(const SwTransfer *transfer); /* returns the number of changes */

/* route.c: sinks with several shards. */
extern SwSink *sw_sink_for_rows(SwTable *layout);
extern SwSink *sw_sink_for_values(SwTable *values, Oid index_id);

/* switch.c */
typedef struct SwSwitch
{
	SwTransfer *transfer;
	List *relids;
	void *argument;

	/* In the transaction that switches: first, while others go on; last, in the pause. */
	void (*prepare)(void *argument);
	void (*swap)(void *argument);

	/* Optional, just before the pause. False ends the attempts. */
	bool (*is_complete)(void *argument);

	List *needs; /* the SwLockNeeds of "swap" */
} SwSwitch;

/* Outside a transaction. False if "is_complete" said so. */
extern bool sw_switch_run(const SwSwitch *plan);

/* shards.c: an administrator may move any table. */
extern void sw_shards_check_owner(const List *relids);

/* graft.c: the SQL and the catalog's changes for one table's moving shards. */
typedef struct SwPiece
{
	Oid relid;
	const SwShardMove *move;
	SwTap *tap; /* NULL for a root */
} SwPiece;

extern SwTap *sw_graft_stage(SwTransfer *transfer, const SwShardMove *move, const SwTable *table,
							 List *scripts);
extern void sw_graft_attach(const SwTransfer *transfer, const List *pieces);
extern void sw_graft_swap(SwTransfer *transfer, const List *pieces);

/* layout.c: the same for a table that changes its layout, or one of its partitions. */
typedef struct SwMember
{
	SwConversion *conversion;
	SwShape *shape;	 /* of the new tables */
	List *sinks;	 /* NIL for a root; else its own, then those of hidden tables */
	List *index_ids; /* of those */
	bool has_rows;
} SwMember;

/* Records the new layouts to get their shapes, so the caller must roll that back. */
extern void sw_relayout_describe(SwTransfer *transfer, const List *members);
extern void sw_relayout_create(const SwTransfer *transfer, const List *members, List *scripts);
extern void sw_relayout_lock(const SwTransfer *transfer, const List *members);
extern void sw_relayout_swap(SwTransfer *transfer, const List *members);

#endif
