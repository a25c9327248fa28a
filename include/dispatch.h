/*
 * Sends a plan's remote query: works out its values, chooses its shards and starts a task for each
 * worker that holds one.
 */
#ifndef SW_DISPATCH_H
#define SW_DISPATCH_H

#include "catalog.h"
#include "explain.h"
#include "lock_cursor.h"
#include "remote.h"
#include "remote_query.h"
#include "turn.h"

#define SW_SEVERAL_SHARDS (-1)

/* A plan made for a long list's actual values can hash them, and a generic plan cannot. */
#define SW_LONG_ARRAY_BYTES 1024

typedef struct SwTask
{
	int node_id;
	int shard; /* the index of its one shard, or SW_SEVERAL_SHARDS */
	int shard_count;
	SwShardSet shards;
	SwTraffic *traffic; /* NULL unless the statement is being measured */
} SwTask;

typedef struct SwValue
{
	Expr *expr;
	ExprState *state; /* NULL for a constant */
	bool varies;	  /* it depends on another part of the plan, so it is unknown until a fetch */
	bool known;
	bool isnull;
	Datum datum;
} SwValue;

typedef struct SwDispatch
{
	SwRemoteQuery query;
	PlanState *owner;
	const SwTable **tables; /* in the order of query.sql.relids */
	const SwTable *spread;	/* the first that is distributed */
	SwValue *values;
	Bitmapset *param_ids; /* of the plan parameters that the values read */
	bool running;		  /* values that vary can be evaluated */
	bool blind;			  /* none can but constants: the plan is being explained without them */
	SwSnapshot *snapshot;
	List *traffic;

	MemoryContext memory; /* of one run: holds what follows */
	SwShardSet shards;
	Bitmapset *chosen; /* the shards that pruning left, if it left some and not all */
	const SwTemplate *sql;
	bool more_to_feed; /* another run must follow, for the next portion of the fed rows */
	int task_count;
	SwTask *tasks;
	SwRequest **requests; /* by task; NULL once finished */
	SwLockCursor *cursor; /* if the one task's rows are fetched in parts */
} SwDispatch;

extern void sw_dispatch_init(SwDispatch *dispatch, PlanState *owner, int eflags);
extern void sw_dispatch_start(SwDispatch *dispatch);

/* Would a start before the first fetch send the same commands? */
extern bool sw_dispatch_can_start_early(const SwDispatch *dispatch);

/* For a task whose rows have all been read. Returns the count in its command tag. */
extern uint64 sw_dispatch_finish(SwDispatch *dispatch, int task);

/* After that, with the number of rows read. True if the task has a new request, for more rows. */
extern bool sw_dispatch_fetch_more(SwDispatch *dispatch, uint64 count);

/* Ends the run, read or not. Another may follow. */
extern void sw_dispatch_stop(SwDispatch *dispatch);

/*
 * The steps of a start, for a caller that sends the query in another form. The first is a
 * SwPruneValue.
 */
extern bool sw_dispatch_value(int position, Datum *datum, bool *isnull, void *dispatch);
extern void sw_dispatch_choose_tasks(SwDispatch *dispatch);

/* task_sql.c */
extern char *sw_dispatch_sql(const SwDispatch *dispatch, const SwTemplate *template,
							 const SwTask *task);
extern int sw_dispatch_shard_flags(const SwDispatch *dispatch, const SwTask *task);
extern int sw_dispatch_count_distributed(const SwDispatch *dispatch); /* of its tables */
extern bool sw_dispatch_repeats_join(const SwDispatch *dispatch);

/* task_union.c: an edit, if there is one, is given the SQL for each shard in turn. */
typedef char *(*SwBranchEdit)(char *sql, int shard, int branch, void *arg);

extern bool sw_task_union_is_possible(const SwDispatch *dispatch);
extern char *sw_task_union_sql(const SwDispatch *dispatch, const SwTemplate *template,
							   const SwTask *task, SwBranchEdit edit, void *edit_arg);

/* task_keys.c: the first returns NULL unless the parameters hold a long list of keys. */
typedef struct SwTaskKeys SwTaskKeys;

extern SwTaskKeys *sw_task_keys_sort(const SwDispatch *dispatch, const SwParams *params);
extern void sw_task_keys_narrow(const SwTaskKeys *keys, const SwTask *task, SwCommand *command);

extern int sw_dispatch_count_shards(SwDispatch *dispatch); /* for EXPLAIN: chooses the tasks */
extern void sw_dispatch_explain(SwDispatch *dispatch, ExplainState *explain);

#endif
