/*
 * ON CONFLICT DO UPDATE, when a worker cannot run it alone.
 *
 * As in core, we look for a conflicting row and lock it, or else insert with DO NOTHING. If that
 * inserts nothing, someone has come in between, and we look again.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "write_state.h"

static void
begin_upsert(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	PlanState *self = &write->node.ss.ps;

	write->on_conflict = (SwAction){
		.command = CMD_UPDATE,
		.condition = ExecInitQual((List *) core->onConflictWhere, self),
		.projection = ExecBuildUpdateProjection(core->onConflictSet, true, core->onConflictCols,
												RelationGetDescr(write->relation),
												self->ps_ExprContext, write->new_row, self)};
	write->locks_first = true;

	/* Such code for one row may depend on what became of the row before. */
	write->row_by_row |= write->plan.runs_queries ||
						 sw_trigger_any_applies_before_row(write->relation, CMD_INSERT, NULL);
	sw_versions_track(write);
	sw_arbiter_begin(write);
}

/* The proposed row takes the place of the source row, which nothing else needs. */
static void
add_proposal(SwWrite *write, TupleTableSlot *source)
{
	sw_stream_borrow(write->new_row, source);
	if (!sw_write_check(write, CMD_INSERT))
		return;

	SwPendingRow *row = sw_flow_add(write);

	sw_write_keep(write, row, CMD_INSERT);
	row->source = row->new_row;
}

/*
 * Row security comes first. Some minor releases then check the row against the views that it is
 * reached through. Other releases have no name for that kind of check, so it is known by being none
 * of the kinds for new rows.
 */
static void
check_conflicting_row(SwWrite *write)
{
	EState *estate = write->node.ss.ps.state;
	ListCell *cell;

	ExecWithCheckOptions(WCO_RLS_CONFLICT_CHECK, write->target, write->old_row, estate);
	foreach(cell, write->target->ri_WithCheckOptions)
	{
		WCOKind kind = lfirst_node(WithCheckOption, cell)->kind;

		if (kind != WCO_RLS_CONFLICT_CHECK && kind != WCO_RLS_INSERT_CHECK &&
			kind != WCO_RLS_UPDATE_CHECK && kind != WCO_VIEW_CHECK)
		{
			ExecWithCheckOptions(kind, write->target, write->old_row, estate);
			return;
		}
	}
}

static void
prepare_update(SwWrite *write, SwPendingRow *row)
{
	ExprContext *context = write->node.ss.ps.ps_ExprContext;

	row->command = CMD_NOTHING;

	TupleTableSlot *proposed = sw_write_load(write, row);

	ResetExprContext(context);
	check_conflicting_row(write);
	context->ecxt_innertuple = proposed;
	context->ecxt_scantuple = write->old_row;
	if (!ExecQual(write->on_conflict.condition, context))
		return;
	(void) ExecProject(write->on_conflict.projection);

	/* A subquery among the new values can run a WITH query that changes the same row. */
	if (sw_versions_find(write, row->shard, row->tid) != SW_VERSION_UNKNOWN ||
		!sw_write_check(write, CMD_UPDATE))
		return;
	write->values_unlogged |= sw_arbiter_update_takes_value(write);
	sw_write_keep(write, row, CMD_UPDATE);
}

static bool
prepare_proposal(SwWrite *write, SwPendingRow *row)
{
	if (row->old_row == NULL)
		return !write->values_unlogged;

	/* The update of an earlier row may have ended the conflict. */
	if (sw_versions_find(write, row->shard, row->tid) != SW_VERSION_UNKNOWN)
		return false;
	prepare_update(write, row);
	return true;
}

static void
report_second_time(void)
{
	ereport(ERROR, (errcode(ERRCODE_CARDINALITY_VIOLATION),
					errmsg("ON CONFLICT DO UPDATE command cannot affect row a second time"),
					errhint("Ensure that no rows proposed for insertion within the same command "
							"have duplicate constrained values.")));
}

static void
redo_proposal(SwWrite *write, SwPendingRow *row)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		write->values_unlogged = false;

		/* The row was locked, so only its own triggers can have changed it. */
		if (row->command == CMD_UPDATE)
			sw_write_report_own_change(CMD_UPDATE);

		MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);

		sw_arbiter_find_conflicts(write, list_make1(row));
		MemoryContextSwitchTo(caller);
		if (!prepare_proposal(write, row))
			report_second_time();
	} while (!sw_flow_write_alone(write, row));
}

const SwWriteMethods sw_conflict_methods = {.begin = begin_upsert,
											.add = add_proposal,
											.lock = sw_arbiter_find_conflicts,
											.prepare = prepare_proposal,
											.redo = redo_proposal};
