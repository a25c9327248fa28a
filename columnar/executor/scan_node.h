/*
 * The plan node that scans a columnar table. Its custom_exprs are the conditions that it checks on
 * batches; the plan's qual has the rest.
 */
#ifndef SWC_SCAN_NODE_H
#define SWC_SCAN_NODE_H

#include "executor/expr.h"

#include "nodes/extensible.h"

#include "storage/reader.h"

extern const CustomScanMethods swc_scan_methods;

/* Rows of a node's target list. It lasts until the node is called again. */
typedef struct SwcOffer
{
	int count;
	const uint8 *mask;
	int selected;
	MemoryContext context;
	SwcVector *(*column)(void *source, AttrNumber attnum);
	void *source;
} SwcOffer;

/*
 * Asks the columnar scans at this node, or below it through Appends, for whole batches. Such a
 * scan fills in the offer, and returns a row of nulls in place of the batch.
 */
extern void swc_scan_request_batches(PlanState *node, SwcOffer *offer);

#endif
