/*
 * The rows of a dispatch's tasks as one stream of tuples.
 */
#ifndef SW_STREAM_H
#define SW_STREAM_H

#include "lib/binaryheap.h"
#include "utils/sortsupport.h"

#include "decoder.h"
#include "dispatch.h"

/* A task's next row, while it waits for its turn in a merge. */
typedef struct SwHead
{
	TupleTableSlot *slot;
	MemoryContext memory;
} SwHead;

typedef struct SwStream
{
	SwDispatch *dispatch;
	SwDecoder decoder;
	bool in_turn; /* one task's rows after another's */
	int open_tasks;
	uint64 tag_count; /* the sum of the finished tasks' counts */
	uint64 part_rows; /* read since the last request was sent, if there is one task */

	SortSupport keys;
	SwHead *heads;	  /* one a node, made for the first merge */
	binaryheap *heap; /* of tasks; NULL unless this run merges */
} SwStream;

extern void sw_stream_init(SwStream *stream, SwDispatch *dispatch, TupleDesc shape);

extern void sw_stream_start(SwStream *stream);

/* Starts a run if none has started. The tuple lasts until the next call. False after the last. */
extern bool sw_stream_next(SwStream *stream, TupleTableSlot *slot);

/* Compares two deformed tuples by the query's merge keys. */
extern int sw_stream_compare(const SwStream *stream, TupleTableSlot *left, TupleTableSlot *right);

/* Points a virtual slot at another slot's values. */
extern void sw_stream_borrow(TupleTableSlot *slot, TupleTableSlot *source);

/* The row last returned stays valid however many more are read. */
extern void sw_stream_spare_last_row(SwStream *stream);

#endif
