/*
 * The values of one column or expression for a batch of rows.
 */
#ifndef SWC_VECTOR_H
#define SWC_VECTOR_H

#include "compat.h"

#include "utils/datum.h"

#include "codec/decimal.h"

#define SWC_NO_SCALE (-1)

/* No value is compressed or external. In a null's place is an integer that means nothing. */
typedef struct SwcVector
{
	int64 *values; /* Datums; with a scale, numerics times that power of ten */
	uint8 *nulls;  /* 1 for a null; NULL if there is none */
	int scale;
	bool is_bounded; /* every place, a null's too, is from min to max as a signed integer */
	int64 min;
	int64 max;
	int64 *codes; /* if not NULL, rows with one code have one value, unless they are null */
	int code_count;
} SwcVector;

typedef union SwcDecimalBuffer
{
	char bytes[SWC_DECIMAL_SIZE];
	int32 alignment;
} SwcDecimalBuffer;

/* Its values are not set. */
extern SwcVector *swc_vector_make(int count);
extern SwcVector *swc_vector_repeat(Datum value, bool isnull, int count);
extern void swc_vector_find_bounds(SwcVector *vector, int count);

/* For Datums of that type: sets the bounds of integers, and scales numerics if they all allow. */
extern void swc_vector_refine(SwcVector *vector, int count, Oid base_type, bool by_value);

/* A function may return anything in the bits above its type's width. Here they are the sign. */
static inline int64
swc_narrow_value(Datum value, int length)
{
	switch (length)
	{
		case sizeof(char):
			return (int64) CharGetDatum(DatumGetChar(value));
		case sizeof(int16):
			return DatumGetInt16(value);
		case sizeof(int32):
			return DatumGetInt32(value);
		default:
			return DatumGetInt64(value);
	}
}

/* The value itself, or a copy in CurrentMemoryContext if it was compressed or external. */
static inline Datum
swc_plain_datum(Datum value, int length)
{
	if (length == -1 && (VARATT_IS_COMPRESSED(DatumGetPointer(value)) ||
						 VARATT_IS_EXTERNAL(DatumGetPointer(value))))
		return PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	return value;
}

/* The value as a vector holds it, in CurrentMemoryContext. */
static inline Datum
swc_copy_datum(Datum value, bool by_value, int length)
{
	Datum plain =
		by_value ? (Datum) swc_narrow_value(value, length) : swc_plain_datum(value, length);

	return by_value || plain != value ? plain : datumCopy(value, false, length);
}

static inline bool
swc_decimal_from_datum(Datum numeric, int64 *value, int *scale)
{
	Pointer pointer = DatumGetPointer(numeric);

	return swc_decimal_parse(VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer), value, scale);
}

static inline Datum
swc_decimal_datum(int128 value, int scale, SwcDecimalBuffer *buffer)
{
	SET_VARSIZE(buffer, VARHDRSZ + swc_decimal_format(value, scale, buffer->bytes + VARHDRSZ));
	return PointerGetDatum(buffer);
}

static inline bool
swc_vector_is_null(const SwcVector *vector, int row)
{
	return vector->nulls != NULL && vector->nulls[row];
}

static inline bool
swc_vector_is_all_null(const SwcVector *vector, int count)
{
	return vector->nulls != NULL && memchr(vector->nulls, 0, count) == NULL;
}

/* A scaled numeric is built in the buffer. A null is 0, without an unpredictable branch. */
static inline Datum
swc_vector_get(const SwcVector *vector, int row, bool *isnull, SwcDecimalBuffer *buffer)
{
	bool is_null = swc_vector_is_null(vector, row);
	int64 value = vector->values[row];
	int scale = vector->scale;

	*isnull = is_null;
	if (scale == SWC_NO_SCALE)
		return (Datum) (value & ((int64) is_null - 1));
	return is_null ? (Datum) 0 : swc_decimal_datum(value, scale, buffer);
}

#endif
