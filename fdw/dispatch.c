/*
 * Turns a remote query into tasks, and runs them.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "codec.h"
#include "compat.h"
#include "dispatch.h"
#include "foreign_key_beside.h"
#include "join_feed.h"
#include "planner.h"
#include "prune.h"
#include "replicate.h"
#include "write.h"

static void
init_values(SwDispatch *dispatch)
{
	bool has_plan_params = dispatch->owner->state->es_plannedstmt->paramExecTypes != NIL;
	bool may_insert =
		dispatch->query.command == CMD_INSERT || (dispatch->query.flags & SW_QUERY_WRITES_IN_WITH);
	ListCell *cell;

	dispatch->values = palloc0(list_length(dispatch->query.values) * sizeof(SwValue));
	foreach(cell, dispatch->query.values)
	{
		SwValue *value = &dispatch->values[foreach_current_index(cell)];
		Bitmapset *ids = NULL;

		value->expr = lfirst(cell);
		if (IsA(value->expr, Const))
		{
			value->known = true;
			value->datum = ((Const *) value->expr)->constvalue;
			value->isnull = ((Const *) value->expr)->constisnull;
			continue;
		}
		if (sw_join_feed_column_of(value->expr) >= 0)
			continue;
		value->state = ExecInitExpr(value->expr, dispatch->owner);
		if (has_plan_params)
			(void) sw_remote_query_find_params((Node *) value->expr, &ids);

		/* EXPLAIN must not draw from a sequence. */
		value->varies =
			ids != NULL || (may_insert && contain_volatile_functions((Node *) value->expr));
		dispatch->param_ids = bms_join(dispatch->param_ids, ids);
	}
	foreach(cell, ((CustomScan *) dispatch->owner->plan)->custom_plans)
		dispatch->param_ids =
			bms_add_members(dispatch->param_ids, ((Plan *) lfirst(cell))->extParam);
}

bool
sw_dispatch_value(int position, Datum *datum, bool *isnull, void *arg)
{
	SwDispatch *dispatch = arg;
	SwValue *value = &dispatch->values[position];

	if (!value->known)
	{
		if (dispatch->blind || (value->varies && !dispatch->running))
			return false;
		value->datum = ExecEvalExpr(value->state, dispatch->owner->ps_ExprContext, &value->isnull);
		value->known = true;
	}
	*datum = value->datum;
	*isnull = value->isnull;
	return true;
}

static void
add_shard(SwDispatch *dispatch, int shard)
{
	int node_id = dispatch->spread->shards[shard].node_id;

	dispatch->shards |= sw_shard_bit(shard);
	for (int i = 0; i < dispatch->task_count; i++)
	{
		if (dispatch->tasks[i].node_id == node_id)
		{
			dispatch->tasks[i].shard = SW_SEVERAL_SHARDS;
			dispatch->tasks[i].shard_count++;
			dispatch->tasks[i].shards |= sw_shard_bit(shard);
			return;
		}
	}
	dispatch->tasks[dispatch->task_count++] = (SwTask){node_id, shard, 1, sw_shard_bit(shard)};
}

static int
fixed_shard_of_spread(const SwDispatch *dispatch)
{
	int position = 0;

	while (dispatch->tables[position] != dispatch->spread)
		position++;
	return list_nth_int(dispatch->query.fixed_shards, position);
}

void
sw_dispatch_choose_tasks(SwDispatch *dispatch)
{
	const SwTable *table = dispatch->spread;
	Bitmapset *shards;

	dispatch->tasks = palloc(list_length(table->node_ids) * sizeof(SwTask));
	dispatch->task_count = 0;
	dispatch->shards = 0;
	dispatch->chosen = NULL;
	if (dispatch->query.fixed_shards != NIL)
		add_shard(dispatch, fixed_shard_of_spread(dispatch));
	else if (!sw_prune_evaluate(dispatch->query.pruning, table, sw_dispatch_value, dispatch,
								&shards))
	{
		for (int shard = 0; shard < table->shard_count; shard++)
			add_shard(dispatch, shard);
	}
	else if (bms_is_empty(shards))
	{
		/* No row matches, but the query may still return one. Any shard can say which. */
		add_shard(dispatch, 0);
	}
	else
	{
		dispatch->chosen = shards;
		for (int shard = -1; (shard = bms_next_member(shards, shard)) >= 0;)
			add_shard(dispatch, shard);
	}
}

static SwIntent
intent_of(const SwRemoteQuery *query)
{
	if (query->command != CMD_SELECT || (query->flags & SW_QUERY_WRITES_IN_WITH))
		return SW_INTENT_WRITE;
	return query->flags & SW_QUERY_LOCKS_ROWS ? SW_INTENT_LOCK : SW_INTENT_READ;
}

static void
find_tables(SwDispatch *dispatch)
{
	ListCell *cell;

	dispatch->tables = palloc(list_length(dispatch->query.sql.relids) * sizeof(SwTable *));
	foreach(cell, dispatch->query.sql.relids)
	{
		const SwTable *table = sw_catalog_table(lfirst_oid(cell));

		if (table == NULL)
			elog(ERROR, "relation %u of a remote plan is not sharded", lfirst_oid(cell));
		dispatch->tables[foreach_current_index(cell)] = table;
		if (dispatch->spread == NULL && table->kind == SW_TABLE_DISTRIBUTED)
			dispatch->spread = table;
	}
}

/* A recheck runs in an executor state of its own, but is part of the same statement. */
static EState *
statement_state(EState *estate)
{
	while (estate->es_epq_active != NULL)
		estate = estate->es_epq_active->parentestate;
	return estate;
}

/* A plan that is made while replicas lag avoids them, but an older one can still be cached. */
static void
check_access(const SwTable *table, EState *estate)
{
	if (table->kind == SW_TABLE_DISTRIBUTED)
		sw_write_before_access(table->relid, estate);
	else if (sw_replicate_is_pending(table->relid))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot use a cached join with reference table \"%s\" while that table is being changed",
				 get_rel_name(table->relid)),
			 errhint("Run the query with EXECUTE, or from an AFTER trigger.")));
}

void
sw_dispatch_init(SwDispatch *dispatch, PlanState *owner, int eflags)
{
	EState *estate = statement_state(owner->state);

	sw_remote_query_read((CustomScan *) owner->plan, &dispatch->query);
	dispatch->owner = owner;
	dispatch->blind = (eflags & SW_COMPAT_EXPLAIN_GENERIC) != 0;
	dispatch->memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright tasks", ALLOCSET_DEFAULT_SIZES);
	find_tables(dispatch);
	init_values(dispatch);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	/* Its connections would not be those of the transaction. */
	if (IsParallelWorker())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot read distributed table \"%s\" in a parallel worker",
							   get_rel_name(dispatch->spread->relid)),
						errhint("Mark the function that reads it PARALLEL RESTRICTED.")));

	dispatch->snapshot = sw_snapshot_of(estate);
	if (estate != owner->state)
		return;
	for (int i = 0; i < list_length(dispatch->query.sql.relids); i++)
		check_access(dispatch->tables[i], estate);

	MemoryContext caller = MemoryContextSwitchTo(dispatch->memory);

	sw_dispatch_choose_tasks(dispatch);
	MemoryContextSwitchTo(caller);
	for (int i = 0; i < dispatch->task_count; i++)
		sw_snapshot_expect(
			dispatch->snapshot, dispatch->tasks[i].node_id, intent_of(&dispatch->query),
			!(dispatch->query.flags & SW_QUERY_ALONE) || (eflags & EXEC_FLAG_REWIND) != 0);
}

/* Returns false if some value is not known. */
static bool
make_params(SwDispatch *dispatch, SwCommand *command)
{
	CustomScanState *owner = (CustomScanState *) dispatch->owner;

	if (owner->custom_ps != NIL && !dispatch->running)
		return false;

	bool in_portions =
		(dispatch->query.flags & SW_QUERY_PORTIONS) && !(dispatch->query.flags & SW_QUERY_SAMPLES);
	SwArray *fed = sw_join_feed_read(owner, in_portions ? &dispatch->more_to_feed : NULL);

	dispatch->sql = sw_join_feed_is_distinct(fed, dispatch->query.distinct_columns)
						? &dispatch->query.distinct_sql
						: &dispatch->query.sql;
	sw_params_init(&command->params, dispatch->query.param_count);
	for (int i = 0; i < dispatch->query.param_count; i++)
	{
		Oid type = exprType((Node *) dispatch->values[i].expr);
		int column = sw_join_feed_column_of(dispatch->values[i].expr);
		Datum datum;
		bool isnull;

		if (column >= 0)
			sw_array_bind(&fed[column], &command->params, i);
		else if (sw_dispatch_value(i, &datum, &isnull, dispatch))
			sw_params_set(&command->params, i, type, datum, isnull);
		else
			return false;
		if (command->params.lengths[i] > SW_LONG_ARRAY_BYTES && type_is_array(type))
			command->flags &= ~SW_COMMAND_PREPARE;
	}
	return true;
}

static int
command_flags(const SwDispatch *dispatch)
{
	const SwRemoteQuery *query = &dispatch->query;
	int flags = SW_COMMAND_PREPARE;

	if ((query->command == CMD_SELECT || query->columns != NIL) &&
		!(query->flags & SW_QUERY_FEW_ROWS))
		flags |= SW_COMMAND_STREAM;
	if (query->flags & SW_QUERY_SIGNALS)
		flags |= SW_COMMAND_SIGNALS;
	if ((query->flags & SW_QUERY_WHOLE) && dispatch->task_count == 1 &&
		!(query->flags & SW_QUERY_RETURNS_KEYS) && sw_write_can_return(query->columns != NIL))
		flags |= SW_COMMAND_SOLE;
	return flags;
}

/* Would it lock rows that its caller may never fetch, or may change before it does? */
static bool
locks_ahead(const SwDispatch *dispatch)
{
	return (dispatch->query.flags & SW_QUERY_WHOLE) &&
		   intent_of(&dispatch->query) == SW_INTENT_LOCK &&
		   sw_snapshot_rows_wanted(dispatch->owner->state) < (uint64) dispatch->query.most_rows;
}

static SwRequest *
fetch_part(const SwDispatch *dispatch)
{
	MemoryContext caller = MemoryContextSwitchTo(dispatch->memory);
	SwRequest *request =
		sw_lock_cursor_fetch(dispatch->cursor, sw_snapshot_rows_wanted(dispatch->owner->state));

	MemoryContextSwitchTo(caller);
	return request;
}

static SwRequest *
start_task(SwDispatch *dispatch, SwTask *task, SwCommand command, const SwTaskKeys *keys)
{
	command.sql = sw_dispatch_sql(dispatch, dispatch->sql, task);
	command.flags |= sw_dispatch_shard_flags(dispatch, task);
	if (keys != NULL)
		sw_task_keys_narrow(keys, task, &command);
	task->traffic = sw_traffic_start(&dispatch->traffic, dispatch->owner, task->node_id);

	const Query *with_keys = sw_whole_query_with_keys(dispatch->owner->state->es_plannedstmt);

	if (with_keys != NULL)
		return sw_foreign_key_start_riding(with_keys, task->node_id, task->shard,
										   dispatch->snapshot, command);
	if (locks_ahead(dispatch))
	{
		dispatch->cursor = sw_lock_cursor_open(task->node_id, dispatch->snapshot, command);
		return fetch_part(dispatch);
	}
	return sw_remote_start(task->node_id, dispatch->snapshot, intent_of(&dispatch->query),
						   &command);
}

bool
sw_dispatch_can_start_early(const SwDispatch *dispatch)
{
	return (dispatch->query.flags & SW_QUERY_ALONE) &&
		   intent_of(&dispatch->query) == SW_INTENT_READ && dispatch->param_ids == NULL &&
		   !contain_mutable_functions((Node *) dispatch->query.values);
}

void
sw_dispatch_start(SwDispatch *dispatch)
{
	MemoryContext caller = MemoryContextSwitchTo(dispatch->memory);

	dispatch->running = true;
	if (dispatch->tasks == NULL || dispatch->param_ids != NULL)
		sw_dispatch_choose_tasks(dispatch);

	SwCommand command = {.flags = command_flags(dispatch)};

	(void) make_params(dispatch, &command);
	if (dispatch->task_count > 1 && dispatch->query.command != CMD_SELECT &&
		dispatch->query.command != CMD_INSERT)
		sw_turn_take(dispatch->owner->state, dispatch->spread->family, dispatch->shards);
	dispatch->requests = palloc0(dispatch->task_count * sizeof(SwRequest *));

	const SwTaskKeys *keys = sw_task_keys_sort(dispatch, &command.params);

	for (int i = 0; i < dispatch->task_count; i++)
		dispatch->requests[i] = start_task(dispatch, &dispatch->tasks[i], command, keys);
	sw_snapshot_sent(dispatch->snapshot);
	MemoryContextSwitchTo(caller);
}

uint64
sw_dispatch_finish(SwDispatch *dispatch, int task)
{
	SwRequest *request = dispatch->requests[task];

	dispatch->requests[task] = NULL;

	uint64 count = sw_request_finish(request);

	sw_traffic_stop(dispatch->tasks[task].traffic, dispatch->query.columns == NIL ? count : 0);
	return count;
}

bool
sw_dispatch_fetch_more(SwDispatch *dispatch, uint64 count)
{
	if (dispatch->cursor == NULL || !sw_lock_cursor_has_more(dispatch->cursor, count))
		return false;
	dispatch->requests[0] = fetch_part(dispatch);
	return true;
}

void
sw_dispatch_stop(SwDispatch *dispatch)
{
	for (int i = 0; dispatch->requests != NULL && i < dispatch->task_count; i++)
	{
		if (dispatch->requests[i] == NULL)
			continue;
		if (intent_of(&dispatch->query) != SW_INTENT_READ)
			(void) sw_dispatch_finish(dispatch, i);
		else
		{
			sw_request_abandon(dispatch->requests[i]);
			sw_traffic_stop(dispatch->tasks[i].traffic, 0);
		}
	}
	if (dispatch->cursor != NULL)
		sw_lock_cursor_close(dispatch->cursor);
	dispatch->cursor = NULL;
	for (int i = 0; i < list_length(dispatch->query.values); i++)
		dispatch->values[i].known = IsA(dispatch->values[i].expr, Const);
	dispatch->running = dispatch->more_to_feed = false;
	dispatch->requests = NULL;
	dispatch->tasks = NULL;
	MemoryContextReset(dispatch->memory);
}

int
sw_dispatch_count_shards(SwDispatch *dispatch)
{
	int count = 0;

	/* Past the run, a value that varies can no longer be worked out. */
	dispatch->running = false;
	if (dispatch->tasks == NULL)
		sw_dispatch_choose_tasks(dispatch);
	for (int i = 0; i < dispatch->task_count; i++)
		count += dispatch->tasks[i].shard_count;
	return count;
}

void
sw_dispatch_explain(SwDispatch *dispatch, ExplainState *explain)
{
	SwCommand command = {0};
	SwExplained explained = {.remarks = dispatch->query.remarks, .traffic = dispatch->traffic};

	explained.shard_count = sw_dispatch_count_shards(dispatch);
	explained.task_count = dispatch->task_count;
	explained.node_id = dispatch->tasks[0].node_id;
	explained.sql = sw_dispatch_sql(dispatch, &dispatch->query.sql, &dispatch->tasks[0]);
	explained.shard_flags = sw_dispatch_shard_flags(dispatch, &dispatch->tasks[0]);
	explained.values = dispatch->query.values;
	explained.params = make_params(dispatch, &command) ? &command.params : NULL;
	sw_explain(&explained, explain);
}
