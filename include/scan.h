/*
 * The plan nodes that return workers' rows.
 */
#ifndef SW_SCAN_H
#define SW_SCAN_H

#include "executor/executor.h"

extern void sw_scan_init(void);
extern void sw_combine_init(void);
extern void sw_lookahead_init(void);

/* For EXPLAIN: how many shards the node reads, and the first. 0 unless it is a scan of one table.
 */
extern int sw_scan_count_shards(PlanState *node, int *node_id, int *shard);

/* Before workers rename the table or a part of it: this session's scans of it get all their rows.
 */
extern void sw_scan_release_table(Oid relid);

/* ExecScan for a node that scans no table: it runs as usual while a changed row is rechecked. */
extern TupleTableSlot *sw_scan_without_table(ScanState *node, ExecScanAccessMtd next);

#endif
