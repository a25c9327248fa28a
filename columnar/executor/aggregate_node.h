/*
 * The plan node that aggregates batches. It returns partial states for an Agg node to finalize.
 * Its custom_private has, for each output column, a Var or an Aggref over its child's columns.
 */
#ifndef SWC_AGGREGATE_NODE_H
#define SWC_AGGREGATE_NODE_H

#include "compat.h"

#include "nodes/extensible.h"

extern const CustomScanMethods swc_aggregate_methods;

#endif
