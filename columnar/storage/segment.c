/*
 * Turns chunks into vectors. Whatever does not fit the column's type is reported as damage.
 */
#include "storage/segment.h"

#include "utils/memutils.h"

#include "storage/page.h"

SwcSegment *
swc_segment_open(Relation rel, const SwcEntry *entry, BufferAccessStrategy strategy)
{
	SwcSegment *segment = palloc(sizeof(SwcSegment));
	const SwcSegmentHeader *header = segment->header = swc_entry_payload(entry);
	size_t size = sizeof(SwcChunkHeader) * (header->columns + 1);

	segment->chunks = palloc(size);
	swc_stream_read(rel, header, 0, size, (char *) segment->chunks, strategy);
	if (swc_checksum(segment->chunks, size) != header->headers_crc)
		swc_damaged(rel, "The chunk headers at row " UINT64_FORMAT " fail their checksum.",
					entry->first);
	return segment;
}

/* Returns the stored bytes, which the chunk may point into. */
static char *
read_chunk(Relation rel, const SwcSegment *segment, AttrNumber attnum,
		   BufferAccessStrategy strategy, SwcChunk *chunk)
{
	const SwcChunkHeader *header = &segment->chunks[attnum];
	char *stored = swc_allocate(header->size);

	swc_stream_read(rel, segment->header, header->offset, header->size, stored, strategy);
	if (!swc_chunk_decode(header, stored, segment->header->rows, chunk))
		swc_damaged(rel, "A chunk of column %d fails its checksum or cannot be decoded.", attnum);
	return stored;
}

/* Every string gets room for a header or a terminator, or the size of its fixed-length type. */
static size_t
datum_room(int length, int64 size)
{
	return length > 0 ? length : VARHDRSZ + size;
}

/* Returns false if a string cannot be a value of the type. */
static bool
build_datums(const SwcChunk *chunk, Form_pg_attribute attribute, int64 *datums)
{
	size_t alignment = attribute->attalign == TYPALIGN_DOUBLE ? ALIGNOF_DOUBLE : ALIGNOF_INT;
	const char *from = chunk->bytes;
	int length = attribute->attlen;
	size_t total = 0;
	char *to;

	for (int i = 0; i < chunk->string_count; i++)
	{
		int64 size = chunk->lengths[i];

		if (length > 0 ? size != length && size != 0 : !AllocSizeIsValid(VARHDRSZ + size))
			return false;
		total += TYPEALIGN(alignment, datum_room(length, size));
	}
	to = swc_allocate(total);
	if (length != -1)
		memset(to, 0, total);
	for (int i = 0; i < chunk->string_count; i++)
	{
		int64 size = chunk->lengths[i];

		datums[i] = (int64) PointerGetDatum(to);
		if (length == -1)
			SET_VARSIZE(to, VARHDRSZ + size);
		memcpy(length == -1 ? VARDATA(to) : to, from, size);
		from += size;
		to += TYPEALIGN(alignment, datum_room(length, size));
	}
	return true;
}

static bool
expand_dictionary(const SwcChunk *chunk, Form_pg_attribute attribute, SwcVector *vector)
{
	int64 *restrict entries = palloc(sizeof(int64) * chunk->string_count);
	int64 *restrict values = vector->values = palloc(sizeof(int64) * chunk->count);
	int64 *restrict codes = vector->codes = chunk->integers;
	int count = chunk->count;

	if (!build_datums(chunk, attribute, entries))
		return false;
	for (int row = 0; row < count; row++)
		values[row] = entries[codes[row]];
	vector->code_count = chunk->string_count;
	pfree(entries);
	return true;
}

static bool
fill_vector(const SwcChunkHeader *header, const SwcChunk *chunk, Form_pg_attribute attribute,
			SwcVector *vector)
{
	*vector = (SwcVector){.values = chunk->integers, .nulls = chunk->nulls, .scale = SWC_NO_SCALE};
	switch ((SwcEncoding) header->encoding)
	{
		case SWC_ALL_NULL:
			return true;
		case SWC_INTEGERS:
			return attribute->attbyval;
		case SWC_DECIMALS:
			vector->scale = header->scale;
			return attribute->attlen == -1 && header->scale <= SWC_MAX_POWER;
		case SWC_STRINGS:
			return !attribute->attbyval && build_datums(chunk, attribute, vector->values);
		case SWC_DICTIONARY:
			return !attribute->attbyval && expand_dictionary(chunk, attribute, vector);
	}
	return false;
}

static SwcVector *
absent_column(TupleDesc desc, AttrNumber attnum, int rows)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, attnum - 1);
	bool isnull = true;
	Datum value = attribute->attisdropped ? (Datum) 0 : getmissingattr(desc, attnum, &isnull);

	if (!isnull)
		value = swc_copy_datum(value, attribute->attbyval, attribute->attlen);
	return swc_vector_repeat(value, isnull, rows);
}

SwcVector *
swc_segment_column(Relation rel, const SwcSegment *segment, TupleDesc desc, AttrNumber attnum,
				   BufferAccessStrategy strategy)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, attnum - 1);
	SwcVector *vector;
	SwcChunk chunk;
	char *stored;

	if (attnum > segment->header->columns || attribute->attisdropped)
		return absent_column(desc, attnum, segment->header->rows);
	stored = read_chunk(rel, segment, attnum, strategy, &chunk);
	vector = palloc(sizeof(SwcVector));
	if (!fill_vector(&segment->chunks[attnum], &chunk, attribute, vector))
		swc_damaged(rel, "A chunk of column %d does not suit the column's type.", attnum);
	if (chunk.lengths != NULL)
		pfree(chunk.lengths);
	if (chunk.buffer != NULL)
		pfree(chunk.buffer);
	pfree(stored);
	return vector;
}

int64 *
swc_segment_row_map(Relation rel, const SwcSegment *segment, const SwcEntry *entry,
					BufferAccessStrategy strategy)
{
	SwcChunk chunk;
	int64 previous = -1;

	if (segment->header->rows == entry->span)
		return NULL;
	pfree(read_chunk(rel, segment, 0, strategy, &chunk));
	for (int i = 0; i < chunk.count; previous = chunk.integers[i++])
	{
		if (segment->chunks[0].encoding != SWC_INTEGERS || chunk.integers[i] <= previous ||
			chunk.integers[i] >= entry->span)
			swc_damaged(rel, "The row map at row " UINT64_FORMAT " is invalid.", entry->first);
	}
	return chunk.integers;
}

int
swc_row_map_search(const int64 *map, int rows, int64 distance)
{
	int low = 0;

	if (map == NULL)
		return Min(Max(distance, 0), rows);
	while (low < rows)
	{
		int middle = (low + rows) / 2;

		if (map[middle] < distance)
			low = middle + 1;
		else
			rows = middle;
	}
	return low;
}
