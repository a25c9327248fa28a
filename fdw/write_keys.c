/*
 * Makes the events of an UPDATE or DELETE that workers have run alone, from the keys they return.
 *
 * The scan's outputs are columns of the old row and then, for an UPDATE, the same of the new row.
 * The other columns are left NULL: the plan has made sure that no trigger reads them.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "events.h"
#include "write.h"

static TupleTableSlot *
make_null_row(EState *estate, Relation relation)
{
	return ExecStoreAllNullTuple(
		ExecInitExtraTupleSlot(estate, RelationGetDescr(relation), &TTSOpsVirtual));
}

static void
fill_rows(const List *outputs, const TupleTableSlot *returned, TupleTableSlot *old_row,
		  TupleTableSlot *new_row)
{
	int count = list_length(outputs);

	for (int i = 0; i < count; i++)
	{
		TupleTableSlot *row = new_row != NULL && i >= count / 2 ? new_row : old_row;
		int index = list_nth_node(TargetEntry, outputs, i)->resorigcol - 1;

		row->tts_values[index] = returned->tts_values[i];
		row->tts_isnull[index] = returned->tts_isnull[i];
	}
}

void
sw_write_follow_keys(ScanState *scan, ExecScanAccessMtd next)
{
	EState *estate = scan->ps.state;
	CmdType command = estate->es_plannedstmt->commandType;
	ResultRelInfo *target = makeNode(ResultRelInfo);

	ExecInitResultRelation(estate, target, linitial_int(estate->es_plannedstmt->resultRelations));

	TupleTableSlot *old_row = make_null_row(estate, target->ri_RelationDesc);
	TupleTableSlot *new_row =
		command == CMD_UPDATE ? make_null_row(estate, target->ri_RelationDesc) : NULL;
	SwEvents *events =
		sw_events_begin(estate, target, list_make1_int(command),
						sw_trigger_plain_columns(ExecGetUpdatedCols(target, estate)));

	for (TupleTableSlot *returned; returned = next(scan), !TupIsNull(returned);)
	{
		CHECK_FOR_INTERRUPTS();
		fill_rows(scan->ps.plan->targetlist, returned, old_row, new_row);
		if (events != NULL)
			sw_events_add(events, command, old_row, new_row);
		ResetPerTupleExprContext(estate);
		ResetExprContext(scan->ps.ps_ExprContext);
	}
	sw_events_end(events);
}
