/*
 * UPDATE, DELETE and MERGE through the coordinator. The first two are a MERGE with one action.
 *
 * The source plan reads rows without locking them. One that is no longer there when it is locked or
 * written has been changed by someone else: as core does, we lock its latest version, run the
 * source plan again for that row alone, and go by the result.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/rel.h"

#include "compat.h"
#include "lock.h"
#include "moves.h"
#include "write_state.h"

static bool
is_merge(const SwWrite *write)
{
	return write->plan.core->operation == CMD_MERGE;
}

static void
add_merge_action(SwWrite *write, const MergeAction *clause)
{
	PlanState *self = &write->node.ss.ps;
	TupleDesc columns = RelationGetDescr(write->relation);
	SwAction *action = palloc0(sizeof(SwAction));
	SwMatchKind kind = sw_compat_match_kind(clause);

	action->command = clause->commandType;
	action->condition = ExecInitQual((List *) clause->qual, self);
	if (action->command == CMD_INSERT)
		action->projection = ExecBuildProjectionInfo(clause->targetList, self->ps_ExprContext,
													 write->new_row, self, columns);
	else if (action->command == CMD_UPDATE)
		action->projection =
			ExecBuildUpdateProjection(clause->targetList, true, clause->updateColnos, columns,
									  self->ps_ExprContext, write->new_row, self);
	write->actions[kind] = lappend(write->actions[kind], action);
}

static void
init_actions(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	PlanState *self = &write->node.ss.ps;
	ListCell *cell;

	if (is_merge(write))
	{
		foreach(cell, (List *) linitial(core->mergeActionLists))
			add_merge_action(write, lfirst(cell));
		write->join_condition = ExecInitQual(sw_compat_merge_condition(core), self);
		return;
	}

	SwAction *action = palloc0(sizeof(SwAction));

	action->command = core->operation;
	if (core->operation == CMD_UPDATE)
		action->projection = ExecBuildUpdateProjection(
			outerPlan(self->plan)->targetlist, false, linitial(core->updateColnosLists),
			RelationGetDescr(write->relation), self->ps_ExprContext, write->new_row, self);
	write->actions[SW_MATCHED] = list_make1(action);
}

static void
init_recheck(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	PlanState *self = &write->node.ss.ps;
	Plan *source = outerPlan(self->plan);
	List *marks = NIL;
	ListCell *cell;

	foreach(cell, core->rowMarks)
	{
		const PlanRowMark *mark = lfirst(cell);

		if (!mark->isParent && sw_compat_range_is_unpruned(self->state, mark->rti))
			marks =
				lappend(marks, ExecBuildAuxRowMark(ExecFindRowMark(self->state, mark->rti, false),
												   source->targetlist));
	}
	sw_compat_init_recheck(&write->recheck, self->state, source, marks, core->epqParam,
						   core->resultRelations);
}

static void
begin_change(SwWrite *write)
{
	List *outputs = outerPlan(write->node.ss.ps.plan)->targetlist;
	ListCell *cell;

	write->tid_column = ExecFindJunkAttributeInTlist(outputs, "ctid");
	write->old_row_column = ExecFindJunkAttributeInTlist(outputs, SW_OLD_ROW_COLUMN);
	write->moves_before = sw_moves_mark(write->table->family);
	init_actions(write);
	init_recheck(write);
	if (write->plan.core->rowMarks != NIL || is_merge(write) || write->plan.shares_table)
		sw_versions_track(write);
	foreach(cell, write->commands)
		write->locks_first |=
			lfirst_int(cell) != CMD_INSERT &&
			sw_trigger_any_applies_before_row(write->relation, lfirst_int(cell), write->assigned);
	write->locked_by_scan = sw_modify_locks_in_scan(outerPlan(write->node.ss.ps.plan));
	write->row_by_row |= write->locks_first && write->plan.runs_queries;
}

/* write->old_row must hold the target row, if there is one. */
static ExprContext *
context_for(SwWrite *write, TupleTableSlot *source)
{
	ExprContext *context = write->node.ss.ps.ps_ExprContext;

	ResetExprContext(context);
	context->ecxt_scantuple = write->old_row;
	context->ecxt_innertuple = context->ecxt_outertuple = source;
	return context;
}

static SwMatchKind
match_of_target(SwWrite *write, TupleTableSlot *source)
{
	return ExecQual(write->join_condition, context_for(write, source)) ? SW_MATCHED
																	   : SW_NOT_MATCHED_BY_SOURCE;
}

/* NULL if nothing is to be done. */
static const SwAction *
choose_action(SwWrite *write, SwMatchKind kind, TupleTableSlot *source)
{
	ListCell *cell;

	foreach(cell, write->actions[kind])
	{
		const SwAction *action = lfirst(cell);

		if (!ExecQual(action->condition, context_for(write, source)))
			continue;
		if (action->command == CMD_NOTHING)
			return NULL;
		if (is_merge(write) && action->command != CMD_INSERT)
			ExecWithCheckOptions(action->command == CMD_UPDATE ? WCO_RLS_MERGE_UPDATE_CHECK
															   : WCO_RLS_MERGE_DELETE_CHECK,
								 write->target, write->old_row, write->node.ss.ps.state);
		return action;
	}
	return NULL;
}

static bool
is_repeated(const SwWrite *write, const SwPendingRow *row)
{
	return row->action->command != CMD_INSERT &&
		   sw_versions_find(write, row->shard, row->tid) != SW_VERSION_UNKNOWN;
}

/* The other commands pass over such a row. */
static void
check_repetition(const SwWrite *write)
{
	if (is_merge(write))
		ereport(ERROR,
				(errcode(ERRCODE_CARDINALITY_VIOLATION),
				 errmsg("MERGE command cannot affect row a second time"),
				 errhint("Ensure that not more than one source row matches any one target row.")));
}

/* A subquery among the new values can run a WITH query that changes the same row. */
static void
prepare_action(SwWrite *write, SwPendingRow *row, TupleTableSlot *source)
{
	(void) context_for(write, source);
	if (row->action->projection != NULL)
		(void) ExecProject(row->action->projection);
	if (write->plan.shares_table && is_repeated(write, row))
		check_repetition(write);
	else if (sw_write_check(write, row->action->command))
		sw_write_keep(write, row, row->action->command);
}

static MinimalTuple
copy_for_batch(SwWrite *write, TupleTableSlot *source)
{
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);
	MinimalTuple copy = ExecCopySlotMinimalTuple(source);

	MemoryContextSwitchTo(caller);
	return copy;
}

static void
add_change(SwWrite *write, TupleTableSlot *source)
{
	bool unmatched;
	Datum tid = slot_getattr(source, write->tid_column, &unmatched);

	if (!unmatched)
		sw_write_read_old_row(write, source);

	const SwAction *action = choose_action(
		write, unmatched ? SW_NOT_MATCHED_BY_TARGET : match_of_target(write, source), source);

	if (action == NULL)
		return;

	SwPendingRow *row = sw_flow_add(write);

	row->action = action;
	row->locked = write->locked_by_scan;
	row->source = copy_for_batch(write, source);
	if (!unmatched)
	{
		row->tid = *(ItemPointer) DatumGetPointer(tid);
		row->shard = sw_write_shard_of(write, write->old_row);
	}
	if (write->locks_first)
		return;
	row->repeated = is_repeated(write, row);
	if (!row->repeated)
		prepare_action(write, row, source);
}

static bool
prepare_change(SwWrite *write, SwPendingRow *row)
{
	if (is_repeated(write, row))
		check_repetition(write);
	else
		prepare_action(write, row, sw_write_load(write, row));
	return true;
}

/* The row is locked, so only its own triggers can have changed it. */
static void
act_alone(SwWrite *write, SwPendingRow *row, const SwAction *action)
{
	row->command = CMD_NOTHING;
	if (action == NULL)
		return;
	row->action = action;
	prepare_action(write, row, sw_write_load(write, row));
	if (!sw_flow_write_alone(write, row))
		sw_write_report_own_change(write->plan.core->operation);
}

static SwLockOutcome
lock_latest(SwWrite *write, const SwPendingRow *row, TupleTableSlot *latest)
{
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);
	SwRowLock lock = {.relation = write->relation,
					  .shard = &write->table->shards[row->shard],
					  .tid = row->tid,
					  .mode = sw_write_lock_mode(write, row->action->command),
					  .wait = LockWaitBlock};
	SwLockOutcome outcome = sw_lock_latest_version(&lock, latest);

	/*
	 * A worker cannot say who deleted a row, so a function that wrote to the table gets the blame.
	 * Core speaks of an update whenever it is locking the row for a trigger.
	 */
	if (write->function_writes > 0 && outcome != SW_ROW_LOCKED)
		sw_write_report_own_change(write->locks_first && row->command == CMD_NOTHING
									   ? CMD_UPDATE
									   : write->plan.core->operation);
	if (outcome == SW_ROW_SELF_UPDATED)
		check_repetition(write);
	if (outcome == SW_ROW_GONE)
		sw_moves_check(write->table->family, write->moves_before);
	latest->tts_tableOid = RelationGetRelid(write->relation);
	MemoryContextSwitchTo(caller);
	return outcome;
}

/* Puts the latest version in the row's place. False if it no longer goes with the source row. */
static bool
recheck(SwWrite *write, SwPendingRow *row, TupleTableSlot *latest, bool had_source)
{
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);
	bool unmatched;

	row->tid = latest->tts_tid;
	row->old_row = ExecCopySlotHeapTuple(latest);
	MemoryContextSwitchTo(caller);
	if (!had_source)
		return false;
	EvalPlanQualSetSlot(&write->recheck, sw_write_load(write, row));

	TupleTableSlot *source =
		EvalPlanQual(&write->recheck, write->relation, write->target->ri_RangeTableIndex, latest);

	if (TupIsNull(source))
		return false;
	(void) slot_getattr(source, write->tid_column, &unmatched);
	if (!is_merge(write))
		row->source = copy_for_batch(write, source);
	return !unmatched && match_of_target(write, sw_write_load(write, row)) == SW_MATCHED;
}

/* Returns false if the source row is left without a target row. */
static bool
change_latest_version(SwWrite *write, SwPendingRow *row)
{
	TupleTableSlot *latest =
		EvalPlanQualSlot(&write->recheck, write->relation, write->target->ri_RangeTableIndex);
	bool had_source = match_of_target(write, sw_write_load(write, row)) == SW_MATCHED;
	ItemPointerData read = row->tid;
	const SwAction *action = row->action;
	bool matched = had_source;

	if (lock_latest(write, row, latest) != SW_ROW_LOCKED)
		return !had_source;
	if (!ItemPointerEquals(&latest->tts_tid, &read))
	{
		matched = recheck(write, row, latest, had_source);
		action = choose_action(write, matched ? SW_MATCHED : SW_NOT_MATCHED_BY_SOURCE,
							   sw_write_load(write, row));
	}
	act_alone(write, row, action);
	if (row->command != CMD_NOTHING)
		sw_versions_set(write, row->shard, read, SW_VERSION_REPLACED);
	return matched || !had_source;
}

static void
redo_change(SwWrite *write, SwPendingRow *row)
{
	if (row->action->command == CMD_INSERT)
	{
		act_alone(write, row, row->action);
		return;
	}
	if (row->command != CMD_NOTHING)
		sw_versions_set(write, row->shard, row->tid, SW_VERSION_UNKNOWN);
	if (is_repeated(write, row))
		check_repetition(write);
	else if (!change_latest_version(write, row) && is_merge(write))
	{
		SwPendingRow alone = {.source = row->source};

		act_alone(write, &alone,
				  choose_action(write, SW_NOT_MATCHED_BY_TARGET, sw_write_load(write, &alone)));
	}
}

const SwWriteMethods sw_change_methods = {.begin = begin_change,
										  .add = add_change,
										  .lock = sw_send_locks,
										  .prepare = prepare_change,
										  .redo = redo_change};
