/*
 * Reading a segment's columns.
 */
#ifndef SWC_SEGMENT_H
#define SWC_SEGMENT_H

#include "codec/chunk.h"
#include "storage/format.h"
#include "storage/vector.h"

typedef struct SwcSegment
{
	const SwcSegmentHeader *header;
	SwcChunkHeader *chunks; /* the row map's, then by attribute number */
} SwcSegment;

/* The entry has been checked, and outlives the segment. */
extern SwcSegment *swc_segment_open(Relation rel, const SwcEntry *entry,
									BufferAccessStrategy strategy);

/*
 * Takes the descriptor, since the relation's own is ahead of its rows while ALTER TABLE rewrites
 * them. A column that is younger than the segment has the value it was added with.
 */
extern SwcVector *swc_segment_column(Relation rel, const SwcSegment *segment, TupleDesc desc,
									 AttrNumber attnum, BufferAccessStrategy strategy);

/* Each row's distance from the entry's first number, or NULL if the range has no gaps. */
extern int64 *swc_segment_row_map(Relation rel, const SwcSegment *segment, const SwcEntry *entry,
								  BufferAccessStrategy strategy);

/* The index of the first row at that distance or beyond. */
extern int swc_row_map_search(const int64 *map, int rows, int64 distance);

#endif
