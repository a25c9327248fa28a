/*
 * What our plan nodes have in common.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "plan_node.h"

void
sw_plan_node_begin_children(CustomScanState *node, int eflags)
{
	ListCell *cell;

	foreach(cell, ((CustomScan *) node->ss.ps.plan)->custom_plans)
		node->custom_ps = lappend(node->custom_ps, ExecInitNode(lfirst(cell), node->ss.ps.state,
																eflags & ~EXEC_FLAG_REWIND));
}

void
sw_plan_node_restart_children(CustomScanState *node)
{
	ListCell *cell;

	foreach(cell, node->custom_ps)
	{
		PlanState *child = lfirst(cell);

		if (node->ss.ps.chgParam != NULL)
			UpdateChangedParamSet(child, node->ss.ps.chgParam);
		if (child->chgParam == NULL)
			ExecReScan(child);
	}
}

void
sw_plan_node_end_children(CustomScanState *node)
{
	ListCell *cell;

	foreach(cell, node->custom_ps)
		ExecEndNode(lfirst(cell));
}

TupleTableSlot *
sw_plan_node_run(ScanState *node, ExecScanAccessMtd next)
{
	ExprContext *context = node->ps.ps_ExprContext;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		context->ecxt_scantuple = next(node);
		if (TupIsNull(context->ecxt_scantuple))
			return NULL;
		if (ExecQual(node->ps.qual, context))
			return node->ps.ps_ProjInfo ? ExecProject(node->ps.ps_ProjInfo)
										: context->ecxt_scantuple;
		InstrCountFiltered1(node, 1);
	}
}
