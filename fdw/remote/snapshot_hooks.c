/*
 * Follows statements through the executor, and decides which need lasting views of the workers.
 *
 * Most do not. A single command has its worker's own snapshot, and commands that are sent to
 * several workers at once take theirs inside the gate (volley.c). Views (view.c) serve the rest:
 * plans that ask a worker twice or read local tables too, the queries of stable functions, and
 * cursors that cannot send their commands as they open.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "optimizer/planner.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "snapshot.h"

/* An executor that is running, and so may be calling functions. */
typedef struct Frame
{
	const struct Frame *outer;
	QueryDesc *query;
	int level;
	uint64 count; /* of the rows that it has been asked for; 0 for all */
} Frame;

static planner_hook_type next_planner;
static ExecutorStart_hook_type next_start;
static ExecutorRun_hook_type next_run;
static ExecutorFinish_hook_type next_finish;
static ExecutorEnd_hook_type next_end;

static const Frame *running = NULL;

/* The executor that is starting, which may call functions to choose its shards. */
typedef struct Starting
{
	const QueryDesc *query;
	bool unused; /* nothing has been read under its snapshot */
} Starting;

static Starting starting;

void
sw_snapshot_end_level(int level, bool committed)
{
	if (!committed || level == 1)
	{
		sw_hold_end_level(level);
		starting.query = NULL;
	}
	sw_snapshot_retire_level(level, committed);
}

/* The outermost running statement whose snapshot this is. */
static const Frame *
find_sharer(Snapshot snapshot)
{
	const Frame *found = NULL;

	for (const Frame *frame = running; frame != NULL; frame = frame->outer)
	{
		Snapshot other = frame->query->snapshot;

		if (other != NULL && SW_TOKEN_OF(other) == SW_TOKEN_OF(snapshot) &&
			other->curcid == snapshot->curcid)
			found = frame;
	}
	return found;
}

bool
sw_snapshot_is_shared(Snapshot snapshot)
{
	return SW_TOKEN_OF(snapshot) != 0 &&
		   (find_sharer(snapshot) != NULL || sw_hold_covers(snapshot));
}

static void
renew_token(Snapshot snapshot)
{
	static SwToken last_token = 0;

	SW_TOKEN_OF(snapshot) = ++last_token != 0 ? last_token : ++last_token;
}

/* A stable function is about to read tables. Its expression as a whole has this reach. */
void
sw_snapshot_before_call(SwReach reach)
{
	Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : NULL;

	if (snapshot == NULL || snapshot->snapshot_type != SNAPSHOT_MVCC || IsParallelWorker() ||
		sw_snapshot_is_shared(snapshot))
		return;

	bool starts = starting.query != NULL && starting.query->snapshot == snapshot;
	bool unused = starts ? starting.unused : SW_TOKEN_OF(snapshot) == 0;

	if (reach != SW_REACH_WORKERS &&
		!(starts && sw_stable_names_workers(starting.query->plannedstmt->relationOids)))
		return;
	renew_token(snapshot);
	sw_hold_take(snapshot, unused);
}

/* Nobody knows where a function's next query will go, so this takes a view of every node. */
static SwToken
share_views(const Frame *sharer, const List *needed)
{
	SwSnapshot *outer = sw_snapshot_of(sharer->query->estate);

	outer->level = Min(outer->level, sharer->level);
	outer->token = SW_TOKEN_OF(sharer->query->snapshot);
	if (IsolationUsesXactSnapshot())
		sw_view_defer(outer->token, needed);
	else
		sw_view_take(&(SwViewRequest){.token = outer->token,
									  .level = GetCurrentTransactionNestLevel(),
									  .needed = needed,
									  .others_too = true,
									  .at_once = true});
	return outer->token;
}

/* What a volatile function writes must be hidden from the stable ones that its caller runs next. */
void
sw_snapshot_before_write(int node_id)
{
	sw_hold_sweep();
	for (const Frame *frame = running; frame != NULL; frame = frame->outer)
	{
		const SwSnapshot *snapshot = sw_snapshot_find(frame->query->estate);

		if (snapshot != NULL && snapshot->stable_calls != NIL &&
			(frame->query->operation == CMD_SELECT ||
			 frame->query->snapshot->curcid < GetCurrentCommandId(false)))
			share_views(frame, list_make1_int(node_id));
	}
}

static bool
can_start_early(const SwSnapshot *snapshot)
{
	return snapshot->start != NULL && snapshot->stable_calls == NIL &&
		   !IsolationUsesXactSnapshot() && sw_view_can_be_command(snapshot->nodes_read);
}

static void
take_views(SwSnapshot *snapshot, const QueryDesc *query, bool unused)
{
	SwReach reach = sw_stable_reach(snapshot->stable_calls);
	bool for_functions = reach == SW_REACH_WORKERS;

	snapshot->covers_functions = for_functions;
	if (snapshot->nodes_read == NIL && !for_functions)
		return;

	bool local = reach != SW_REACH_NOTHING ||
				 (!sw_plan_is_one_node(query) && sw_plan_uses_local_table(query));

	if (!snapshot->later && !local && !snapshot->cursor)
		return;
	if (!snapshot->later && !local && can_start_early(snapshot))
	{
		snapshot->started_early = true;
		snapshot->start(snapshot->start_arg);
		return;
	}
	snapshot->token = SW_TOKEN_OF(query->snapshot);
	if (IsolationUsesXactSnapshot() && for_functions)
		sw_view_defer_all(snapshot->token);
	else if (IsolationUsesXactSnapshot())
		sw_view_defer(snapshot->token, snapshot->nodes_read);
	else
		sw_view_take(&(SwViewRequest){
			.token = snapshot->token,
			.level = snapshot->level,
			.needed = snapshot->nodes_read,
			.others_too = for_functions,
			.at_once = snapshot->cursor || for_functions,
			.local = local && unused && !IsInParallelMode() ? query->snapshot : NULL});
}

/*
 * A stable function that nobody expected to reach workers gets its views of them late. That is as
 * good as on time unless something has been committed meanwhile, and the statement also reads other
 * data.
 */
static void
check_late_views(const Frame *sharer, const QueryDesc *query, bool reads_workers)
{
	SwSnapshot *outer = sw_snapshot_find(sharer->query->estate);

	if (outer == NULL || outer->covers_functions || outer->stable_calls == NIL ||
		IsolationUsesXactSnapshot() || IsInParallelMode())
		return;
	outer->read_otherwise = outer->read_otherwise || outer->nodes != NIL ||
							sw_plan_uses_local_table(query) ||
							sw_plan_uses_local_table(sharer->query);
	if (reads_workers && !outer->has_late_views)
	{
		Snapshot now = GetLatestSnapshot();

		outer->has_late_views = true;
		outer->outdated = now->xmax != query->snapshot->xmax || now->xcnt != query->snapshot->xcnt;
	}
	if (outer->read_otherwise && outer->outdated)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not give a stable function its caller's view of the workers"),
						errdetail("The function was not known to read a distributed table."),
						errhint("It is known now. Run the statement again.")));
}

static void
note_stable_calls(EState *estate, uint64 calls_before)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	sw_snapshot_of(estate)->stable_calls = sw_stable_calls_since(calls_before);
	MemoryContextSwitchTo(caller);
}

/* What the planner reads only serves its estimates, so the snapshot still counts as unused. */
static PlannedStmt *
on_planner(Query *query, const char *text, int options, ParamListInfo params)
{
	Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : NULL;
	bool unused = snapshot != NULL && SW_TOKEN_OF(snapshot) == 0;
	PlannedStmt *plan = next_planner(query, text, options, params);

	if (unused && unlikely(SW_TOKEN_OF(snapshot) != 0))
	{
		sw_hold_end(SW_TOKEN_OF(snapshot));
		SW_TOKEN_OF(snapshot) = 0;
		sw_view_release_unused();
	}
	return plan;
}

/* A hold that was taken while the statement started passes to it. */
static void
use_held_views(const QueryDesc *query, bool held_before)
{
	SwSnapshot *snapshot = sw_snapshot_of(query->estate);

	snapshot->token = SW_TOKEN_OF(query->snapshot);
	snapshot->covers_functions = true;
	if (!held_before)
		sw_hold_end(snapshot->token);
}

/* For a stable function's query. It has no SwSnapshot if it uses no worker. */
static void
use_shared_views(SwSnapshot *snapshot, const QueryDesc *query, const Frame *sharer)
{
	bool reads_workers = snapshot != NULL && snapshot->nodes_read != NIL;

	if (reads_workers)
	{
		snapshot->token = share_views(sharer, snapshot->nodes_read);
		sw_stable_learn(sw_snapshot_of(sharer->query->estate)->stable_calls);
	}
	check_late_views(sharer, query, reads_workers);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	if (query->snapshot == NULL || query->snapshot->snapshot_type != SNAPSHOT_MVCC ||
		IsParallelWorker())
	{
		next_start(query, flags);
		return;
	}
	if (IsolationUsesXactSnapshot())
		sw_isolation_begin_statement(query->snapshot);

	uint64 stable_calls_before = sw_stable_call_count();
	bool unused = SW_TOKEN_OF(query->snapshot) == 0;
	const Frame *sharer = unused ? NULL : find_sharer(query->snapshot);
	bool held_before = sw_hold_covers(query->snapshot);
	Starting outer = starting;

	if (sharer == NULL && !held_before)
		renew_token(query->snapshot);
	starting = (Starting){query, unused};
	next_start(query, flags);
	starting = outer;

	bool held = sw_hold_covers(query->snapshot);

	if (held)
		use_held_views(query, held_before);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	if (IsolationIsSerializable() && sw_plan_uses_local_table(query))
		sw_isolation_use_coordinator();
	if (sw_stable_call_count() != stable_calls_before)
		note_stable_calls(query->estate, stable_calls_before);

	SwSnapshot *snapshot = sw_snapshot_find(query->estate);

	if (snapshot != NULL)
		snapshot->cursor = sw_snapshot_is_cursor();
	if (!held && sharer != NULL)
		use_shared_views(snapshot, query, sharer);
	else if (!held && snapshot != NULL)
		take_views(snapshot, query, unused);
}

static void
on_executor_run(QueryDesc *query, ScanDirection direction, uint64 count SW_EXECUTOR_RUN_PARAMETERS)
{
	SwSnapshot *snapshot = sw_snapshot_find(query->estate);
	Frame frame = {running, query, GetCurrentTransactionNestLevel(), count};

	if (snapshot != NULL)
		snapshot->reads_to_end = count == 0 && snapshot->token == 0 &&
								 list_length(snapshot->nodes) == 1 && sw_plan_is_one_node(query);
	running = &frame;
	PG_TRY();
	{
		next_run(query, direction, count SW_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_CATCH();
	{
		running = frame.outer;
		if (snapshot != NULL)
			sw_transaction_doom(snapshot);
		PG_RE_THROW();
	}
	PG_END_TRY();
	running = frame.outer;
}

bool
sw_snapshot_runs_to_end(const EState *estate)
{
	return running != NULL && running->query->estate == estate && running->count == 0;
}

uint64
sw_snapshot_rows_wanted(const EState *estate)
{
	Assert(running != NULL && running->query->estate == estate);
	return running->count == 0 ? PG_UINT64_MAX : running->count - estate->es_processed;
}

/* Unread WITH queries and AFTER triggers run now, and their stable functions share the views. */
static void
on_executor_finish(QueryDesc *query)
{
	Frame frame = {running, query, GetCurrentTransactionNestLevel(), 0};

	if (!sw_snapshot_covers_functions(query->estate))
	{
		next_finish(query);
		return;
	}
	running = &frame;
	PG_TRY();
	{
		next_finish(query);
	}
	PG_FINALLY();
	{
		running = frame.outer;
	}
	PG_END_TRY();
}

static void
on_executor_end(QueryDesc *query)
{
	next_end(query);
	sw_hold_end(0);
	sw_view_release_unused();
}

void
sw_snapshot_init(void)
{
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = on_planner;
	next_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
	next_run = ExecutorRun_hook != NULL ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = on_executor_run;
	next_finish = ExecutorFinish_hook != NULL ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = on_executor_finish;
	next_end = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = on_executor_end;
}
