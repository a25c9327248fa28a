/*
 * Reads a table in the order of its row numbers, a batch at a time: one segment, or loose rows.
 */
#ifndef SWC_READER_H
#define SWC_READER_H

#include "compat.h"

#include "port/atomics.h"

#include "storage/segment.h"

/* Its columns are decoded on demand. It lasts until the reader moves. */
typedef struct SwcBatch
{
	int count;
	int start;	  /* the rows before this index lie before the reader's position */
	SwcRow first; /* the batch has all that is stored from here to before "end" */
	SwcRow end;
	int64 *map;		 /* each row's distance from "first"; NULL if that is its index */
	uint8 *visible;	 /* 1 for the rows that the snapshot sees within the reader's range */
	uint8 *outdated; /* 1 for those that were updated or deleted; only if the reader asks */
	SwcSegment *segment;
	List *loose; /* the entries, if there is no segment */
	SwcVector **columns;
} SwcBatch;

typedef struct SwcReader
{
	Relation rel;
	TupleDesc desc;
	Snapshot snapshot;
	BufferAccessStrategy strategy;
	MemoryContext context; /* the batch's */
	bool wants_outdated;
	SwcRow position;
	SwcRow end;
	pg_atomic_uint64 *shared_position; /* used instead in a parallel scan */
	SwcBatch batch;
	SwcDecimalBuffer *decimals;
} SwcReader;

extern SwcReader *swc_reader_create(Relation rel, TupleDesc desc, Snapshot snapshot);
extern void swc_reader_free(SwcReader *reader);

/* Starts again, with all the rows that the table now has. */
extern void swc_reader_rewind(SwcReader *reader);

/* Loads the batch that holds the position or follows it, and moves on. Returns false at the end. */
extern bool swc_reader_next(SwcReader *reader);

/* Loads the batch with the last entry that starts before that row. */
extern bool swc_reader_previous(SwcReader *reader, SwcRow row);

extern SwcVector *swc_reader_column(SwcReader *reader, AttrNumber attnum);

/* The values last until the next call. With "wanted" not NULL, other columns are nulls. */
extern void swc_reader_values(SwcReader *reader, int index, const bool *wanted, Datum *values,
							  bool *nulls);

/* Sets only those of the listed columns, which ascend from 0, that are below "natts". */
extern void swc_reader_some_values(SwcReader *reader, int index, const int *columns, int count,
								   int natts, Datum *values, bool *nulls);

static inline SwcRow
swc_batch_row(const SwcBatch *batch, int index)
{
	return batch->first + (batch->map != NULL ? batch->map[index] : index);
}

/* The index of the first row with that number or a greater one. */
static inline int
swc_batch_search(const SwcBatch *batch, SwcRow row)
{
	return swc_row_map_search(batch->map, batch->count, (int64) (row - batch->first));
}

#endif
