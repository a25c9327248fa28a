/*
 * Gathers rows in memory, and writes them as a segment.
 */
#ifndef SWC_BUILDER_H
#define SWC_BUILDER_H

#include "storage/format.h"

/* A segment of wide rows ends at about this much memory. */
#define SWC_SEGMENT_BYTES ((size_t) 32 * 1024 * 1024)

extern int swc_compression;

typedef struct SwcBuilder
{
	MemoryContext context;
	int rows;
	int capacity;
	size_t size; /* of the values so far */
	int column_count;
	struct BuilderColumn *columns; /* the row map, then the table's */
} SwcBuilder;

typedef union SwcEntryBuffer
{
	SwcEntry entry;
	char bytes[sizeof(SwcEntry) + SWC_MAX_PAYLOAD];
} SwcEntryBuffer;

extern SwcBuilder *swc_builder_create(TupleDesc desc, MemoryContext parent);
extern void swc_builder_free(SwcBuilder *builder);

/* Distances, from the entry's first row number, ascend. */
extern void swc_builder_add(SwcBuilder *builder, uint32 distance, const Datum *values,
							const bool *nulls);

/*
 * Writes the pages and makes the entry, less its range and its transaction. Until that is in the
 * directory the pages are garbage. The builder stays as it was, even after an error.
 */
extern void swc_builder_write(const SwcBuilder *builder, Relation rel, SwcEntryBuffer *buffer);

#endif
