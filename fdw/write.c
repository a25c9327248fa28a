/*
 * The write node's life: it reads its source plan to the end, writing in batches, and then returns
 * the rows of RETURNING.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "compat.h"
#include "moves.h"
#include "ship.h"
#include "write.h"
#include "write_state.h"

static const char *const command_names[] = {
	[CMD_INSERT] = "INSERT", [CMD_UPDATE] = "UPDATE", [CMD_DELETE] = "DELETE"};
static const char *const explain_labels[] = {[CMD_INSERT] = "Insert Into",
											 [CMD_UPDATE] = "Update Of",
											 [CMD_DELETE] = "Delete From",
											 [CMD_MERGE] = "Merge Into"};

bool
sw_write_can_return(bool returns_rows)
{
	return !returns_rows || pg_get_client_encoding() == GetDatabaseEncoding();
}

static TupleTableSlot *
run_write(CustomScanState *node)
{
	SwWrite *write = (SwWrite *) node;

	if (!write->source_ended)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);

		sw_flow_run(write);
		MemoryContextSwitchTo(caller);
	}
	if (write->returned == NULL ||
		!tuplestore_gettupleslot(write->returned, true, false, write->returned_row))
		return NULL;
	return write->returned_row;
}

static bool
can_carry_out(const ModifyTable *core, CmdType command)
{
	ListCell *cell;

	foreach(cell, core->operation == CMD_MERGE ? (List *) linitial(core->mergeActionLists) : NIL)
	{
		if (lfirst_node(MergeAction, cell)->commandType == command)
			return true;
	}
	return core->operation == command ||
		   (command == CMD_UPDATE && core->onConflictAction == ONCONFLICT_UPDATE);
}

static void
find_commands(SwWrite *write)
{
	static const CmdType commands[] = {CMD_INSERT, CMD_UPDATE, CMD_DELETE};

	for (int i = 0; i < lengthof(commands); i++)
	{
		if (can_carry_out(write->plan.core, commands[i]))
			write->commands = lappend_int(write->commands, commands[i]);
	}
	write->assigned =
		sw_trigger_plain_columns(ExecGetUpdatedCols(write->target, write->node.ss.ps.state));
	write->changed = bms_copy(write->assigned);
}

static void
init_checks(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	ListCell *cell;

	if (core->withCheckOptionLists != NIL)
		write->target->ri_WithCheckOptions = linitial(core->withCheckOptionLists);
	foreach(cell, write->target->ri_WithCheckOptions)
		write->target->ri_WithCheckOptionExprs = lappend(
			write->target->ri_WithCheckOptionExprs,
			ExecInitQual((List *) lfirst_node(WithCheckOption, cell)->qual, &write->node.ss.ps));
}

/* Core evaluates merge_action() only under its own node. */
static Node *
name_merge_action(Node *node, const CmdType *command)
{
	if (node != NULL && sw_compat_is_merge_action_call(node))
		return (Node *) makeConst(exprType(node), -1, exprCollation(node), -1,
								  CStringGetTextDatum(command_names[*command]), false, false);
	return expression_tree_mutator(node, name_merge_action, unconstify(CmdType *, command));
}

static void
init_returning(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	PlanState *self = &write->node.ss.ps;
	TupleTableSlot *returned = write->node.ss.ss_ScanTupleSlot;
	ProjectionInfo *projection = NULL;
	ListCell *cell;

	foreach(cell, write->commands)
	{
		CmdType command = lfirst_int(cell);
		Node *outputs = linitial(core->returningLists);

		if (core->operation == CMD_MERGE)
			outputs = name_merge_action(outputs, &command);
		if (core->operation == CMD_MERGE || projection == NULL)
			projection = ExecBuildProjectionInfo((List *) outputs, self->ps_ExprContext, returned,
												 self, RelationGetDescr(write->relation));
		write->returning[command] = projection;
	}
	write->returned = tuplestore_begin_heap(false, false, work_mem);
	write->returned_row =
		ExecInitExtraTupleSlot(self->state, returned->tts_tupleDescriptor, &TTSOpsMinimalTuple);
}

static TupleTableSlot *
make_row_slot(SwWrite *write, const TupleTableSlotOps *kind)
{
	TupleTableSlot *slot =
		ExecInitExtraTupleSlot(write->node.ss.ps.state, RelationGetDescr(write->relation), kind);

	slot->tts_tableOid = RelationGetRelid(write->relation);
	return slot;
}

static void
init_slots(SwWrite *write)
{
	PlanState *self = &write->node.ss.ps;

	/* Expressions here read our own slots, whose kinds are not those of the scan or the source. */
	self->scanopsset = self->outeropsset = true;
	self->scanopsfixed = self->outeropsfixed = false;

	write->new_row = make_row_slot(write, &TTSOpsVirtual);
	write->old_row = make_row_slot(write, &TTSOpsVirtual);
	write->stored_row = make_row_slot(write, &TTSOpsMinimalTuple);
	if (write->plan.resolves_conflicts)
		write->source_row = make_row_slot(write, &TTSOpsMinimalTuple);
	else if (write->plan.core->operation != CMD_INSERT)
		write->source_row = ExecInitExtraTupleSlot(
			self->state, ExecGetResultType(outerPlanState(self)), &TTSOpsMinimalTuple);
}

static void
begin_write(CustomScanState *node, EState *estate, int eflags)
{
	SwWrite *write = (SwWrite *) node;
	PlanState *self = &node->ss.ps;

	sw_modify_read((CustomScan *) self->plan, &write->plan);
	write->target = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, write->target, linitial_int(write->plan.core->resultRelations));
	write->relation = write->target->ri_RelationDesc;
	write->table = sw_catalog_table(RelationGetRelid(write->relation));

	/* A recheck sets up every WITH query again, but runs none. */
	if (estate->es_epq_active == NULL)
		sw_write_before_access(write->table->relid, estate);
	outerPlanState(self) = ExecInitNode(outerPlan(self->plan), estate, eflags);
	write->batch_memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright batch", ALLOCSET_DEFAULT_SIZES);
	init_slots(write);
	find_commands(write);
	if (write->table->is_root)
	{
		write->routed = sw_routed_begin(estate, write->target, write->commands, write->assigned,
										&write->events);
		write->table = sw_routed_table(write->routed);
	}
	sw_events_announce(write->relation);
	init_checks(write);
	if (write->plan.core->returningLists != NIL)
		init_returning(write);
	write->conflict_values = ExecInitExprList(write->plan.conflict_values, self);
	write->columns = sw_ship_written_columns(write->relation);
	write->methods = write->plan.core->operation != CMD_INSERT ? &sw_change_methods
					 : write->plan.resolves_conflicts		   ? &sw_conflict_methods
															   : &sw_insert_methods;
	write->methods->begin(write);

	/* Such a function must not see the rows after its own as written. */
	write->row_by_row |= write->plan.returning_runs_queries && !write->completes_early;

	/* The executor then runs it to the end, even if nothing reads its rows. */
	if (!write->plan.core->canSetTag)
		estate->es_auxmodifytables = lcons(node, estate->es_auxmodifytables);
}

static void
end_write(CustomScanState *node)
{
	SwWrite *write = (SwWrite *) node;

	if (write->plan.core->operation != CMD_INSERT)
		EvalPlanQualEnd(&write->recheck);
	if (write->returned != NULL)
		tuplestore_end(write->returned);
	ExecEndNode(outerPlanState(node));
}

static void
restart_write(CustomScanState *node)
{
	elog(ERROR, "a write cannot be scanned again");
}

static void
explain_write(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	SwWrite *write = (SwWrite *) node;
	CmdType command = write->plan.core->operation;
	SwExplained explained = {.task_count = list_length(write->table->node_ids),
							 .shard_count = write->table->shard_count,
							 .node_id = write->table->shards[0].node_id,
							 .traffic = write->traffic};

	if (command == CMD_INSERT)
		sw_insert_explain(write, &explained);
	else
		sw_send_explain(write, &explained);
	ExplainPropertyText(explain_labels[command], RelationGetRelationName(write->relation), explain);
	sw_explain(&explained, explain);
}

static const CustomExecMethods exec_methods = {.CustomName = SW_WRITE_NODE_NAME,
											   .BeginCustomScan = begin_write,
											   .ExecCustomScan = run_write,
											   .EndCustomScan = end_write,
											   .ReScanCustomScan = restart_write,
											   .ExplainCustomScan = explain_write};

static Node *
create_write(CustomScan *plan)
{
	SwWrite *write = (SwWrite *) newNode(sizeof(SwWrite), T_CustomScanState);

	write->node.methods = &exec_methods;
	return (Node *) write;
}

static const CustomScanMethods plan_methods = {.CustomName = SW_WRITE_NODE_NAME,
											   .CreateCustomScanState = create_write};

void
sw_write_init(void)
{
	RegisterCustomScanMethods(&plan_methods);
	sw_flow_init();
	sw_events_init();
	sw_moves_init();
}
