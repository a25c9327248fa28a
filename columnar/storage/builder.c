/*
 * A value that is passed by value is stored as an integer, and any other as a string of bytes.
 * So every type works, and a chunk outlives a change of type that needs no rewrite.
 */
#include "storage/builder.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "codec/chunk.h"
#include "storage/entry.h"
#include "storage/order.h"
#include "storage/page.h"
#include "storage/vector.h"

#define INITIAL_ROWS 64

int swc_compression = SWC_ZSTD;

typedef struct BuilderColumn
{
	int16 length;
	bool by_value;
	bool is_dropped;
	SwcOrder order;
	int null_count;
	uint8 *nulls;
	int64 *integers; /* the values, or the strings' lengths */
	char *bytes;
	size_t used;
	size_t room;
} BuilderColumn;

SwcBuilder *
swc_builder_create(TupleDesc desc, MemoryContext parent)
{
	MemoryContext context =
		AllocSetContextCreate(parent, "columnar segment builder", ALLOCSET_DEFAULT_SIZES);
	SwcBuilder *builder = MemoryContextAllocZero(context, sizeof(SwcBuilder));

	builder->context = context;
	builder->capacity = INITIAL_ROWS;
	builder->column_count = desc->natts + 1;
	builder->columns = MemoryContextAllocZero(context, sizeof(BuilderColumn) * (desc->natts + 1));
	builder->columns[0] = (BuilderColumn){.length = sizeof(int64), .by_value = true};
	for (int i = 0; i < builder->column_count; i++)
	{
		BuilderColumn *column = &builder->columns[i];
		Form_pg_attribute attribute = i > 0 ? TupleDescAttr(desc, i - 1) : NULL;

		if (attribute != NULL && attribute->attisdropped)
			*column = (BuilderColumn){.is_dropped = true, .by_value = true};
		else if (attribute != NULL)
			*column = (BuilderColumn){.length = attribute->attlen,
									  .by_value = attribute->attbyval,
									  .order = swc_order_of_type(getBaseType(attribute->atttypid))};
		column->nulls = MemoryContextAlloc(context, INITIAL_ROWS);
		column->integers = MemoryContextAlloc(context, sizeof(int64) * INITIAL_ROWS);
		column->room = INITIAL_ROWS;
		column->bytes = MemoryContextAlloc(context, column->room);
	}
	return builder;
}

void
swc_builder_free(SwcBuilder *builder)
{
	MemoryContextDelete(builder->context);
}

static void
add_capacity(SwcBuilder *builder)
{
	int capacity = 2 * builder->capacity;

	for (int i = 0; i < builder->column_count; i++)
	{
		BuilderColumn *column = &builder->columns[i];

		column->nulls = repalloc(column->nulls, capacity);
		column->integers = repalloc(column->integers, sizeof(int64) * capacity);
	}
	builder->capacity = capacity;
}

/* Returns the string's length. */
static inline size_t
add_string(BuilderColumn *column, Datum value)
{
	Datum plain = swc_plain_datum(value, column->length);
	const char *bytes = DatumGetPointer(plain);
	size_t size = column->length;

	if (column->length == -1)
	{
		size = VARSIZE_ANY_EXHDR(bytes);
		bytes = VARDATA_ANY(bytes);
	}
	else if (column->length == -2)
		size = strlen(bytes);
	if (column->used + size > column->room)
	{
		column->room = Max(column->used + size, column->room + column->room / 2);
		column->bytes = repalloc_huge(column->bytes, column->room);
	}
	memcpy(column->bytes + column->used, bytes, size);
	column->used += size;
	if (plain != value)
		pfree(DatumGetPointer(plain));
	return size;
}

void
swc_builder_add(SwcBuilder *builder, uint32 distance, const Datum *values, const bool *nulls)
{
	int row = builder->rows;
	size_t size = (sizeof(int64) + 1) * builder->column_count;

	if (row == builder->capacity)
		add_capacity(builder);
	builder->columns[0].integers[row] = distance;
	for (int i = 1; i < builder->column_count; i++)
	{
		BuilderColumn *column = &builder->columns[i];

		if ((column->nulls[row] = nulls[i - 1] || column->is_dropped))
		{
			column->integers[row] = 0;
			column->null_count++;
		}
		else if (column->by_value)
			column->integers[row] = swc_narrow_value(values[i - 1], column->length);
		else
			size += column->integers[row] = add_string(column, values[i - 1]);
	}
	builder->size += size;
	builder->rows++;
}

/* Returns NULL unless all the numerics are scaled integers of one scale. */
static int64 *
parse_decimals(const BuilderColumn *column, int rows, SwcChunkHeader *header)
{
	int64 *values = palloc(sizeof(int64) * rows);
	const char *bytes = column->bytes;
	int common_scale = SWC_NO_SCALE;

	for (int row = 0; row < rows; bytes += column->integers[row++])
	{
		int scale;

		if (column->nulls[row])
			continue;
		if (!swc_decimal_parse(bytes, column->integers[row], &values[row], &scale) ||
			(common_scale != SWC_NO_SCALE && scale != common_scale))
			return NULL;
		common_scale = scale;
	}
	header->scale = common_scale;
	return values;
}

/* A null takes its neighbour's value, which widens no range and breaks no run. */
static int64 *
fill_nulls(const int64 *values, const uint8 *nulls, int rows)
{
	int64 *filled = palloc(sizeof(int64) * rows);
	int source = (const uint8 *) memchr(nulls, 0, rows) - nulls;

	for (int row = 0; row < rows; row++)
	{
		source = nulls[row] ? source : row;
		filled[row] = values[source];
	}
	return filled;
}

static void
find_extremes(const SwcChunk *chunk, SwcOrder order, SwcChunkHeader *header)
{
	const char *bytes = chunk->bytes;

	header->order = order;
	header->min = PG_INT64_MAX;
	header->max = PG_INT64_MIN;
	for (int row = 0; row < chunk->count && order != SWC_ORDER_NONE; row++)
	{
		int64 key;

		if (chunk->nulls != NULL && chunk->nulls[row])
			continue;
		if (header->encoding != SWC_STRINGS)
			key = swc_order_of_value(order, chunk->integers[row]);
		else
		{
			key = swc_order_of_bytes(order, bytes, chunk->lengths[row]);
			bytes += chunk->lengths[row];
		}
		header->min = Min(header->min, key);
		header->max = Max(header->max, key);
	}
}

static char *
encode_column(const BuilderColumn *column, int rows, SwcChunkHeader *header)
{
	SwcChunk chunk = {.count = rows, .nulls = column->null_count > 0 ? column->nulls : NULL};
	SwcOrder order = column->order;

	if (column->null_count == rows)
	{
		header->encoding = SWC_ALL_NULL;
		return swc_chunk_encode(&chunk, swc_compression, header);
	}
	if (column->by_value)
	{
		header->encoding = SWC_INTEGERS;
		chunk.integers = column->integers;
	}
	else if (order == SWC_ORDER_DECIMAL && (chunk.integers = parse_decimals(column, rows, header)))
		header->encoding = SWC_DECIMALS;
	else
	{
		header->encoding = SWC_STRINGS;
		chunk.string_count = rows;
		chunk.lengths = column->integers;
		chunk.bytes = column->bytes;
		order = order == SWC_ORDER_DECIMAL ? SWC_ORDER_NONE : order;
	}
	if (header->encoding != SWC_STRINGS && chunk.nulls != NULL)
		chunk.integers = fill_nulls(chunk.integers, chunk.nulls, rows);
	find_extremes(&chunk, order, header);
	return swc_chunk_encode(&chunk, swc_compression, header);
}

static char *
encode_stream(const SwcBuilder *builder, SwcSegmentHeader *segment)
{
	size_t headers_size = sizeof(SwcChunkHeader) * builder->column_count;
	SwcChunkHeader *headers = palloc0(headers_size);
	char **chunks = palloc(sizeof(char *) * builder->column_count);
	char *stream;

	segment->stream_size = headers_size;
	for (int i = 0; i < builder->column_count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		chunks[i] = encode_column(&builder->columns[i], builder->rows, &headers[i]);
		headers[i].offset = segment->stream_size;
		segment->stream_size += headers[i].size;
	}
	segment->headers_crc = swc_checksum(headers, headers_size);

	stream = swc_allocate(segment->stream_size);
	memcpy(stream, headers, headers_size);
	for (int i = 0; i < builder->column_count; i++)
		memcpy(stream + headers[i].offset, chunks[i], headers[i].size);
	return stream;
}

void
swc_builder_write(const SwcBuilder *builder, Relation rel, SwcEntryBuffer *buffer)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "columnar encoding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	SwcSegmentHeader *segment = swc_entry_payload(&buffer->entry);
	size_t size = sizeof(SwcSegmentHeader);
	char *stream;

	*segment = (SwcSegmentHeader){
		.raw_size = builder->size, .rows = builder->rows, .columns = builder->column_count - 1};
	if (!pg_strong_random(&segment->stamp, sizeof(segment->stamp)))
		elog(ERROR, "could not generate a random stamp");
	stream = encode_stream(builder, segment);
	if (size + segment->stream_size <= SWC_MAX_PAYLOAD)
	{
		memcpy(segment + 1, stream, segment->stream_size);
		size += segment->stream_size;
	}
	else
	{
		swc_stream_write(rel, segment, stream);
		size += segment->extents * sizeof(SwcExtent);
	}
	swc_entry_seal(&buffer->entry, SWC_ENTRY_SEGMENT, size);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
