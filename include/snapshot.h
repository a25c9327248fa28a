/*
 * How a statement keeps one view of the workers. Private to fdw/remote/.
 */
#ifndef SW_SNAPSHOT_H
#define SW_SNAPSHOT_H

#include "executor/execdesc.h"

#include "connection.h"
#include "function.h"

/* Statements that share a local snapshot, such as those of a stable function, share a token. */
typedef uint32 SwToken;

/* Copies of a snapshot keep this field, which only dirty snapshots use and new ones have at 0. */
#define SW_TOKEN_OF(snapshot) ((snapshot)->speculativeToken)

struct SwSnapshot
{
	dlist_node in_live;
	bool live;
	MemoryContextCallback on_reset;
	EState *estate;
	SwToken token; /* 0 unless it has views */
	int level;	   /* it dies when this nesting level aborts */

	uint64 writes_before;
	List *nodes;	  /* ids of those expected */
	List *nodes_read; /* ids of those expected with SW_INTENT_READ */
	bool later;		  /* its commands cannot all be sent at once */
	bool cursor;
	bool started_early; /* a cursor that sent its commands as it opened, in place of views */
	void (*start)(void *arg);
	void *start_arg;
	bool covers_functions; /* it has had views of all nodes from its start */
	bool has_late_views;   /* it got them only when a function needed them */
	bool read_otherwise;   /* it, or a function of its, reads under an earlier view */
	bool outdated;		   /* something was committed between the two */
	bool reads_to_end;	   /* no read will be abandoned unless the statement fails */
	List *volley;		   /* the commands held back until sw_snapshot_sent */
	uint32 volley_hash;	   /* of a read that was sent as a volley, or 0 */
	TimestampTz volley_sent;
	List *stable_calls; /* users' functions that may run queries under its snapshot */
};

/* snapshot.c */
extern SwSnapshot *sw_snapshot_find(const EState *estate);
extern bool sw_snapshot_token_is_live(SwToken token);
extern void sw_snapshot_retire_level(int level, bool committed);

/* snapshot_plan.c */
extern bool sw_plan_is_one_node(const QueryDesc *query);
extern bool sw_plan_uses_local_table(const QueryDesc *query);

/* snapshot_hooks.c */
extern void sw_snapshot_init(void);
extern void sw_snapshot_before_write(int node_id);
extern void sw_snapshot_end_level(int level, bool committed);
extern void sw_snapshot_before_call(SwReach reach);

/* hold.c */
extern void sw_hold_take(Snapshot snapshot, bool unused);
extern bool sw_hold_covers(Snapshot snapshot);
extern bool sw_hold_has_token(SwToken token);
extern void sw_hold_end(SwToken token);
extern void sw_hold_end_level(int level);
extern void sw_hold_sweep(void);

/* stable.c */
extern void sw_stable_init(void);
extern uint64 sw_stable_call_count(void);
extern List *sw_stable_calls_since(uint64 count);
extern SwReach sw_stable_reach(const List *functions);
extern bool sw_stable_names_workers(const List *relids);
extern void sw_stable_reset(void);
extern void sw_stable_learn(const List *functions);

/* view_take.c */
typedef struct SwViewRequest
{
	SwToken token; /* 0 for the view of a REPEATABLE READ transaction */
	int level;
	const List *needed; /* node ids */
	bool others_too;	/* those of the other nodes that can be reached */
	bool at_once;		/* even a single node's snapshot must be taken before we return */
	Snapshot local;		/* to be refreshed at the same instant, or NULL */
} SwViewRequest;

extern void sw_view_overwrite_local(Snapshot snapshot, Snapshot later);
extern void sw_view_take(const SwViewRequest *request);

/* view.c */
typedef struct SwView
{
	SwToken token; /* 0 once it is not wanted */
	SwPool *pool;
	SwConnection *pin;
	uint64 anchor; /* 0 if there is none */
	int anchor_level;
	bool missed;
} SwView;

extern SwView *sw_view_find(SwToken token, const SwPool *pool);
extern SwView *sw_view_add(SwToken token, SwPool *pool);
extern void sw_view_declare_anchor(SwView *view, SwConnection *connection);
extern bool sw_view_can_pin(SwPool *pool);
extern bool sw_view_can_be_command(const List *node_ids);
extern void sw_view_defer(SwToken token, const List *node_ids);
extern void sw_view_defer_all(SwToken token);
extern void sw_view_before_write(SwPool *pool);
extern void sw_view_before_ddl(const SwPool *pool);
extern bool sw_view_route(SwToken token, SwPool *pool, SwRoute *route);
extern void sw_view_missed(SwPool *pool);
extern void sw_view_release_unused(void);
extern void sw_view_end_level(int level, bool committed);
extern void sw_view_forget_all(void);

/* anchor.c */
extern void sw_anchor_send_declare(SwConnection *connection, uint64 anchor);
extern void sw_anchor_send_close(SwConnection *connection, uint64 anchor);
extern const SwCommand *sw_anchor_send_open(SwConnection *connection, uint64 anchor,
											const SwCommand *command);
extern const char *sw_anchor_worker_sql(void);

/* isolation.c */
extern void sw_isolation_begin_statement(Snapshot snapshot);
extern void sw_isolation_note_import(bool covers_workers);
extern bool sw_isolation_has_view(void); /* takes it, if the transaction is to have one */
extern void sw_isolation_use_coordinator(void);
extern void sw_isolation_use_worker(SwPool *pool);
extern void sw_isolation_reset(void);

/* export.c */
extern void sw_export_init(void);
extern void sw_export_import(const char *name);
extern const char *sw_export_import_command(int node_id); /* to follow BEGIN, or NULL */

/* volley.c */
extern void sw_volley_add(SwSnapshot *snapshot, SwRequest *request, SwIntent intent,
						  const SwCommand *command);
extern void sw_volley_end(const SwSnapshot *snapshot);

/* route.c */
extern uint64 sw_route_writes(void); /* how many this backend has started */
extern void sw_route_settle(SwPool *pool);
extern SwRoute sw_route_choose(SwPool *pool, const SwSnapshot *snapshot, SwIntent intent,
							   int flags);
extern void sw_route_send(SwRequest *request, const SwSnapshot *snapshot, SwIntent intent,
						  const SwCommand *command);

#endif
