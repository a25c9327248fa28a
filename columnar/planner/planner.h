/*
 * Offers the planner our scan and our aggregation.
 */
#ifndef SWC_PLANNER_H
#define SWC_PLANNER_H

#include "compat.h"

#include "nodes/pathnodes.h"

/* The part of cpu_tuple_cost that making a row of a batch takes. */
#define SWC_ROW_COST_FACTOR 0.5

/* The part of an operator's cost that it takes in a batch. */
#define SWC_BATCH_COST_FACTOR 0.1

extern bool swc_enable_batches;

extern void swc_scan_paths_install(void);
extern void swc_aggregate_paths_install(void);

extern bool swc_is_scan_path(const Path *path);

#endif
