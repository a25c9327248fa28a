/*
 * A part is a tape of blocks, each with some rows of one batch, a column at a time. A block is
 * read into memory whole, and its vectors point into it. Rows that overflow again are split anew.
 */
#include "executor/overflow.h"

#include "common/hashfn.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#define PART_BITS 4
#define PART_COUNT (1 << PART_BITS)

typedef struct BlockHeader
{
	size_t size; /* of what follows */
	int64 rows;
} BlockHeader;

/* Followed by the values, any null flags, and what is passed by reference. All are aligned. */
typedef struct ColumnHeader
{
	int32 scale;
	int32 has_nulls;
	size_t referenced_size;
} ColumnHeader;

struct SwcOverflow
{
	TupleDesc columns;
	MemoryContext context;
	MemoryContext batch_context;
	LogicalTapeSet *tapes;
	LogicalTape *filling[PART_COUNT];
	List *waiting;
	LogicalTape *reading;
	uint32 pass;
	SwcVector **vectors;
};

SwcOverflow *
swc_overflow_create(TupleDesc columns)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "columnar overflow", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	SwcOverflow *overflow = palloc0(sizeof(SwcOverflow));

	overflow->columns = columns;
	overflow->context = context;
	overflow->batch_context = AllocSetContextCreate(context, "columnar block", 256 * 1024,
													256 * 1024, ALLOCSET_DEFAULT_MAXSIZE);
	overflow->tapes = LogicalTapeSetCreate(true, NULL, -1);
	MemoryContextSwitchTo(caller);
	return overflow;
}

void
swc_overflow_free(SwcOverflow *overflow)
{
	LogicalTapeSetClose(overflow->tapes);
	MemoryContextDelete(overflow->context);
}

static bool
is_by_reference(Form_pg_attribute column, int scale)
{
	return !column->attbyval && scale == SWC_NO_SCALE;
}

static size_t
value_size(const SwcVector *vector, Form_pg_attribute column, int row)
{
	if (swc_vector_is_null(vector, row))
		return 0;
	return column->attlen == -1 ? VARSIZE_ANY(DatumGetPointer(vector->values[row]))
								: datumGetSize(vector->values[row], false, column->attlen);
}

static size_t
column_size(const ColumnHeader *header, int count)
{
	return sizeof(ColumnHeader) + sizeof(int64) * count +
		   (header->has_nulls ? MAXALIGN(count) : 0) + header->referenced_size;
}

static ColumnHeader
describe_column(const SwcVector *vector, Form_pg_attribute column, const int *rows, int count)
{
	ColumnHeader header = {.scale = vector->scale, .has_nulls = vector->nulls != NULL};

	for (int i = 0; is_by_reference(column, vector->scale) && i < count; i++)
		header.referenced_size += MAXALIGN(value_size(vector, column, rows[i]));
	return header;
}

/* A value that is passed by reference becomes its distance from the column's header. */
static void
store_column(ColumnHeader *header, const SwcVector *vector, Form_pg_attribute column,
			 const int *rows, int count)
{
	int64 *values = (int64 *) (header + 1);
	uint8 *nulls = (uint8 *) (values + count);
	size_t offset = column_size(header, count) - header->referenced_size;

	for (int i = 0; i < count; i++)
		values[i] = vector->values[rows[i]];
	for (int i = 0; header->has_nulls && i < count; i++)
		nulls[i] = vector->nulls[rows[i]];
	for (int i = 0; is_by_reference(column, vector->scale) && i < count; i++)
	{
		size_t size = value_size(vector, column, rows[i]);

		if (size > 0)
			memcpy((char *) header + offset, DatumGetPointer(values[i]), size);
		values[i] = offset;
		offset += MAXALIGN(size);
	}
}

static void
write_block(SwcOverflow *overflow, int part, SwcVector **vectors, const int *rows, int count)
{
	int natts = overflow->columns->natts;
	ColumnHeader *headers = palloc(sizeof(ColumnHeader) * natts);
	BlockHeader block = {.rows = count};
	MemoryContext caller;
	char *bytes;
	char *next;

	for (int i = 0; i < natts; i++)
	{
		headers[i] = describe_column(vectors[i], TupleDescAttr(overflow->columns, i), rows, count);
		block.size += column_size(&headers[i], count);
	}
	next = bytes = palloc_extended(block.size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (int i = 0; i < natts; next += column_size(&headers[i++], count))
	{
		*(ColumnHeader *) next = headers[i];
		store_column((ColumnHeader *) next, vectors[i], TupleDescAttr(overflow->columns, i), rows,
					 count);
	}
	caller = MemoryContextSwitchTo(overflow->context);
	if (overflow->filling[part] == NULL)
		overflow->filling[part] = LogicalTapeCreate(overflow->tapes);
	LogicalTapeWrite(overflow->filling[part], &block, sizeof(block));
	LogicalTapeWrite(overflow->filling[part], bytes, block.size);
	MemoryContextSwitchTo(caller);
	pfree(bytes);
}

static inline int
part_of(const SwcOverflow *overflow, uint32 hash)
{
	return murmurhash32(hash + overflow->pass) >> (32 - PART_BITS);
}

void
swc_overflow_add(SwcOverflow *overflow, const SwcOffer *batch, const int *rows,
				 const uint32 *hashes, int count)
{
	SwcVector **vectors = palloc(sizeof(SwcVector *) * overflow->columns->natts);
	int *sorted = palloc(sizeof(int) * count);
	int starts[PART_COUNT + 1] = {0};
	int ends[PART_COUNT];

	for (int i = 0; i < overflow->columns->natts; i++)
		vectors[i] = batch->column(batch->source, i + 1);
	for (int i = 0; i < count; i++)
		starts[part_of(overflow, hashes[i]) + 1]++;
	for (int part = 0; part < PART_COUNT; part++)
		starts[part + 1] += ends[part] = starts[part];
	for (int i = 0; i < count; i++)
		sorted[ends[part_of(overflow, hashes[i])]++] = rows[i];
	for (int part = 0; part < PART_COUNT; part++)
	{
		if (ends[part] > starts[part])
			write_block(overflow, part, vectors, sorted + starts[part], ends[part] - starts[part]);
	}
}

bool
swc_overflow_next_part(SwcOverflow *overflow)
{
	MemoryContext caller = MemoryContextSwitchTo(overflow->context);

	if (overflow->reading != NULL)
		LogicalTapeClose(overflow->reading);
	for (int part = 0; part < PART_COUNT; part++)
	{
		if (overflow->filling[part] == NULL)
			continue;
		LogicalTapeRewindForRead(overflow->filling[part], BLCKSZ);
		overflow->waiting = lappend(overflow->waiting, overflow->filling[part]);
		overflow->filling[part] = NULL;
	}
	overflow->reading = overflow->waiting != NIL ? llast(overflow->waiting) : NULL;
	overflow->waiting = list_delete_last(overflow->waiting);
	overflow->pass++;
	MemoryContextSwitchTo(caller);
	return overflow->reading != NULL;
}

static SwcVector *
load_column(ColumnHeader *header, Form_pg_attribute column, int count)
{
	SwcVector *vector = palloc(sizeof(SwcVector));
	int64 *values = (int64 *) (header + 1);

	*vector = (SwcVector){.values = values,
						  .nulls = header->has_nulls ? (uint8 *) (values + count) : NULL,
						  .scale = header->scale};
	for (int i = 0; is_by_reference(column, header->scale) && i < count; i++)
		values[i] = (int64) PointerGetDatum((char *) header + values[i]);
	return vector;
}

static SwcVector *
loaded_column(void *source, AttrNumber attnum)
{
	return ((SwcOverflow *) source)->vectors[attnum - 1];
}

/* Returns NULL at the end of the part. */
static char *
read_block(SwcOverflow *overflow, BlockHeader *block)
{
	MemoryContext caller = MemoryContextSwitchTo(overflow->context);
	size_t got = LogicalTapeRead(overflow->reading, block, sizeof(*block));
	char *bytes = NULL;

	if (got == sizeof(*block))
		bytes = MemoryContextAllocHuge(overflow->batch_context, block->size);
	if (got != 0 &&
		(bytes == NULL || LogicalTapeRead(overflow->reading, bytes, block->size) != block->size))
		elog(ERROR, "a temporary file of a columnar aggregation ends too early");
	MemoryContextSwitchTo(caller);
	return bytes;
}

bool
swc_overflow_read(SwcOverflow *overflow, SwcOffer *batch)
{
	MemoryContext caller;
	BlockHeader block;
	char *next;

	MemoryContextReset(overflow->batch_context);
	if ((next = read_block(overflow, &block)) == NULL)
		return false;
	caller = MemoryContextSwitchTo(overflow->batch_context);
	overflow->vectors = palloc(sizeof(SwcVector *) * overflow->columns->natts);
	for (int i = 0; i < overflow->columns->natts; i++)
	{
		overflow->vectors[i] =
			load_column((ColumnHeader *) next, TupleDescAttr(overflow->columns, i), block.rows);
		next += column_size((ColumnHeader *) next, block.rows);
	}
	*batch = (SwcOffer){.count = block.rows,
						.mask = memset(palloc(block.rows), 1, block.rows),
						.selected = block.rows,
						.context = overflow->batch_context,
						.column = loaded_column,
						.source = overflow};
	MemoryContextSwitchTo(caller);
	return true;
}
