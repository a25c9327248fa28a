/*
 * What the write node does to each row, with core's own code and against the user's table, so that
 * errors are PostgreSQL's to the letter.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "utils/rel.h"

#include "compat.h"
#include "write_state.h"

int
sw_write_shard_of(const SwWrite *write, TupleTableSlot *row)
{
	if (write->table->key == InvalidAttrNumber)
		return 0;

	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(write->node.ss.ps.state));
	bool isnull;
	Datum key = slot_getattr(row, write->table->key, &isnull);
	int shard = sw_catalog_shard_of_key(write->table, key, isnull);

	MemoryContextSwitchTo(caller);
	return shard;
}

void
sw_write_check_row(SwWrite *write, TupleTableSlot *row, CmdType command)
{
	EState *estate = write->node.ss.ps.state;
	const TupleConstr *constraints = RelationGetDescr(write->relation)->constr;

	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(write->target, estate, row, command);
	if (write->target->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(command == CMD_INSERT ? WCO_RLS_INSERT_CHECK : WCO_RLS_UPDATE_CHECK,
							 write->target, row, estate);
	if (constraints != NULL)
		ExecConstraints(write->target, row, estate);
}

/* For a row that is written, or certain to be. An insert has no old row, a delete no new one. */
void
sw_write_complete_row(SwWrite *write, TupleTableSlot *old_row, TupleTableSlot *new_row,
					  TupleTableSlot *source)
{
	EState *estate = write->node.ss.ps.state;
	ExprContext *context = write->node.ss.ps.ps_ExprContext;

	if (write->plan.core->canSetTag)
		estate->es_processed++;
	if (new_row != NULL && write->target->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_VIEW_CHECK, write->target, new_row, estate);
	if (write->returning == NULL)
		return;

	ResetExprContext(context);
	context->ecxt_scantuple = new_row != NULL ? new_row : old_row;
	context->ecxt_outertuple = source;
	sw_compat_set_returned_rows(write->returning, old_row, new_row,
								ExecGetAllNullSlot(estate, write->target));
	tuplestore_puttupleslot(write->returned, ExecProject(write->returning));
}
