/*
 * The access method. Each file of this directory fills in its own callbacks.
 */
#ifndef SWC_ACCESS_H
#define SWC_ACCESS_H

#include "storage/reader.h"

typedef struct SwcScan
{
	TableScanDescData base;
	SwcReader *reader;
	SwcRow first; /* the range that is being scanned, with the reader's end */
	SwcRow limit; /* the table's end when the scan started */
	bool is_started;
	int index;		   /* in the batch */
	SwcRow row;		   /* the last one returned */
	BlockNumber block; /* that is being sampled */
	BlockNumber block_count;
	double sampled_share; /* of those blocks' rows */
} SwcScan;

extern const TableAmRoutine *swc_access_method(void);

extern void swc_set_scan_callbacks(TableAmRoutine *routine);
extern void swc_set_modify_callbacks(TableAmRoutine *routine);
extern void swc_set_index_callbacks(TableAmRoutine *routine);
extern void swc_set_rewrite_callbacks(TableAmRoutine *routine);
extern void swc_set_vacuum_callbacks(TableAmRoutine *routine);

/* Stores a row of the reader's batch, as swc_reader_values() gives it. */
extern void swc_scan_store(SwcReader *reader, int index, const bool *wanted, TupleTableSlot *slot);

#endif
