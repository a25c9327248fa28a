/*
 * The plan node above the aggregation that combines the workers' results.
 *
 * Its child computes, say, a sum of counts, while the nodes above look for the query's own count.
 * This node passes the one off as the other, and applies HAVING.
 */
#include "postgres.h"

#include "nodes/extensible.h"

#include "plan_node.h"
#include "scan.h"
#include "stream.h"

static void
begin_combine(CustomScanState *node, EState *estate, int eflags)
{
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	node->custom_ps = list_make1(ExecInitNode(linitial(plan->custom_plans), estate, eflags));
}

static TupleTableSlot *
next_group(ScanState *node)
{
	TupleTableSlot *group = ExecProcNode(linitial(((CustomScanState *) node)->custom_ps));

	if (TupIsNull(group))
		return NULL;
	sw_stream_borrow(node->ss_ScanTupleSlot, group);
	return node->ss_ScanTupleSlot;
}

static TupleTableSlot *
run_combine(CustomScanState *node)
{
	return sw_plan_node_run(&node->ss, next_group);
}

static const CustomExecMethods exec_methods = {.CustomName = SW_COMBINE_NODE_NAME,
											   .BeginCustomScan = begin_combine,
											   .ExecCustomScan = run_combine,
											   .EndCustomScan = sw_plan_node_end_children,
											   .ReScanCustomScan = sw_plan_node_restart_children};

static Node *
create_combine(CustomScan *plan)
{
	CustomScanState *node = makeNode(CustomScanState);

	node->methods = &exec_methods;
	return (Node *) node;
}

static const CustomScanMethods plan_methods = {.CustomName = SW_COMBINE_NODE_NAME,
											   .CreateCustomScanState = create_combine};

void
sw_combine_init(void)
{
	RegisterCustomScanMethods(&plan_methods);
}
