/*
 * The write node's life: it reads its source plan to the end, writing in batches, and then returns
 * the rows of RETURNING.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "utils/rel.h"

#include "write.h"
#include "write_state.h"

#define MEGABYTE ((Size) 1024 * 1024)
#define BATCH_BYTES (2 * MEGABYTE)
#define HELD_BATCH_BYTES (64 * MEGABYTE)

/* Only within one statement can a worker tell that DO UPDATE meets a row twice. */
#define UPSERT_MEGABYTES 512

/* The writes of this backend that are reading their sources. */
static dlist_head running_writes = DLIST_STATIC_INIT(running_writes);

bool
sw_write_can_return(bool returns_rows)
{
	return !returns_rows || pg_get_client_encoding() == GetDatabaseEncoding();
}

static void
flush(SwWrite *write)
{
	MemoryContext caller = MemoryContextSwitchTo(write->batch_memory);

	write->flushing = true;
	if (write->plan.core->operation == CMD_INSERT)
		sw_insert_flush(write);
	else
		sw_change_flush(write);
	write->flushing = false;
	write->batch = NIL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(write->batch_memory);
}

static void
refuse_access(const SwWrite *write)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("function cannot use distributed table \"%s\" at this point of a write "
						   "to it",
						   RelationGetRelationName(write->relation)),
					errdetail("The function would not see the rows that it would on one server."),
					errhint("Compute the rows into a temporary table first.")));
}

void
sw_write_before_access(Oid relid, EState *estate)
{
	dlist_iter each;

	dlist_foreach(each, &running_writes)
	{
		SwWrite *write = dlist_container(SwWrite, running, each.cur);
		bool sees_writes = estate->es_snapshot->curcid > write->node.ss.ps.state->es_output_cid;
		bool has_pending = !write->flushing && (write->batch != NIL || write->loader != NULL);

		if (write->table->relid != relid)
			continue;
		write->pace = sees_writes ? SW_PACE_EACH_ROW : SW_PACE_HOLD;
		write->function_wrote |= estate->es_plannedstmt->commandType != CMD_SELECT;

		/* The rest of the batch has been written too early. */
		if (write->flushing && list_length(write->batch) > 1)
			refuse_access(write);

		/* Rows sent inside the function's subtransaction would be lost with it. */
		if (sees_writes ? has_pending && write->nest_level != GetCurrentTransactionNestLevel()
						: write->has_sent)
			refuse_access(write);
		if (sees_writes && has_pending)
			flush(write);
	}
}

static bool
batch_is_full(const SwWrite *write)
{
	Size size = MemoryContextMemAllocated(write->batch_memory, false);

	if (write->pace == SW_PACE_EACH_ROW)
		return true;
	if (write->plan.core->onConflictAction != ONCONFLICT_UPDATE)
		return size > (write->pace == SW_PACE_HOLD ? HELD_BATCH_BYTES : BATCH_BYTES);
	if (size > UPSERT_MEGABYTES * MEGABYTE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("ON CONFLICT DO UPDATE on a distributed table is limited to %d MB of "
						"rows",
						UPSERT_MEGABYTES),
				 errhint("Split the input among several statements.")));
	return false;
}

static void
write_all(SwWrite *write)
{
	PlanState *self = &write->node.ss.ps;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(self->state);

		TupleTableSlot *source = ExecProcNode(outerPlanState(self));

		if (TupIsNull(source))
			break;
		if (write->plan.core->operation == CMD_INSERT)
			sw_insert_add(write, source);
		else
			sw_change_add(write, source);
		if (batch_is_full(write))
			flush(write);
	}
	write->source_ended = true;
	flush(write);
}

static TupleTableSlot *
run_write(CustomScanState *node)
{
	SwWrite *write = (SwWrite *) node;

	if (!write->source_ended)
	{
		write->nest_level = GetCurrentTransactionNestLevel();
		dlist_push_head(&running_writes, &write->running);
		PG_TRY();
		{
			write_all(write);
		}
		PG_FINALLY();
		{
			dlist_delete(&write->running);
		}
		PG_END_TRY();
	}
	if (write->returned == NULL ||
		!tuplestore_gettupleslot(write->returned, true, false, write->returned_row))
		return NULL;
	return write->returned_row;
}

static void
init_checks_and_returning(SwWrite *write)
{
	const ModifyTable *core = write->plan.core;
	PlanState *self = &write->node.ss.ps;
	TupleTableSlot *returned = write->node.ss.ss_ScanTupleSlot;
	ListCell *cell;

	if (core->withCheckOptionLists != NIL)
		write->target->ri_WithCheckOptions = linitial(core->withCheckOptionLists);
	foreach(cell, write->target->ri_WithCheckOptions)
		write->target->ri_WithCheckOptionExprs =
			lappend(write->target->ri_WithCheckOptionExprs,
					ExecInitQual((List *) lfirst_node(WithCheckOption, cell)->qual, self));
	if (core->returningLists == NIL)
		return;
	write->returning = ExecBuildProjectionInfo(linitial(core->returningLists), self->ps_ExprContext,
											   returned, self, RelationGetDescr(write->relation));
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
begin_write(CustomScanState *node, EState *estate, int eflags)
{
	SwWrite *write = (SwWrite *) node;
	PlanState *self = &node->ss.ps;

	sw_modify_read((CustomScan *) self->plan, &write->plan);
	write->target = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, write->target, linitial_int(write->plan.core->resultRelations));
	write->relation = write->target->ri_RelationDesc;
	write->table = sw_catalog_table(RelationGetRelid(write->relation));
	if (write->relation->trigdesc != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot fire triggers on distributed table \"%s\"",
							   RelationGetRelationName(write->relation))));
	sw_write_before_access(write->table->relid, estate);
	outerPlanState(self) = ExecInitNode(outerPlan(self->plan), estate, eflags);

	/* Expressions here read our own slots, whose kinds are not those of the scan or the source. */
	self->scanopsset = self->outeropsset = true;
	self->scanopsfixed = self->outeropsfixed = false;

	write->new_row = make_row_slot(write, &TTSOpsVirtual);
	write->old_row = make_row_slot(write, &TTSOpsVirtual);
	write->stored_row = make_row_slot(write, &TTSOpsMinimalTuple);
	write->batch_memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright batch", ALLOCSET_DEFAULT_SIZES);
	init_checks_and_returning(write);
	if (write->plan.core->operation == CMD_INSERT)
		sw_insert_begin(write);
	else
		sw_change_begin(write);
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
		sw_change_explain(write, &explained);
	ExplainPropertyText(command == CMD_INSERT	? "Insert Into"
						: command == CMD_UPDATE ? "Update Of"
												: "Delete From",
						RelationGetRelationName(write->relation), explain);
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
}
