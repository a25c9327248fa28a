/*
 * The plan nodes that return workers' rows.
 */
#ifndef SW_SCAN_H
#define SW_SCAN_H

#include "executor/executor.h"

extern void sw_scan_init(void);
extern void sw_combine_init(void);
extern void sw_lookahead_init(void);

/* ExecScan for a node that scans no table: it runs as usual while a changed row is rechecked. */
extern TupleTableSlot *sw_scan_without_table(ScanState *node, ExecScanAccessMtd next);

#endif
