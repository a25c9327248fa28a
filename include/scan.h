/*
 * The plan nodes that return workers' rows.
 */
#ifndef SW_SCAN_H
#define SW_SCAN_H

#include "executor/executor.h"

extern void sw_scan_init(void);
extern void sw_combine_init(void);
extern void sw_lookahead_init(void);

/* For EXPLAIN: how many shards the node reads, and the first. 0 unless it scans one table. */
extern int sw_scan_count_shards(PlanState *node, int *node_id, int *shard);

/* Before workers rename the table or a part of it: our open scans of it get all their rows. */
extern void sw_scan_release_table(Oid relid);

#endif
