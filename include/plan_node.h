/*
 * What our plan nodes have in common.
 */
#ifndef SW_PLAN_NODE_H
#define SW_PLAN_NODE_H

#include "executor/executor.h"

/* For the plans in custom_plans. */
extern void sw_plan_node_begin_children(CustomScanState *node, int eflags);
extern void sw_plan_node_restart_children(CustomScanState *node);
extern void sw_plan_node_end_children(CustomScanState *node);

/* ExecScan for a node that scans no table: it runs as usual while a changed row is rechecked. */
extern TupleTableSlot *sw_plan_node_run(ScanState *node, ExecScanAccessMtd next);

#endif
