/*
 * Sends many rows as one statement's parameters: an array for each column, unnested side by side.
 */
#ifndef SW_ARRAYS_H
#define SW_ARRAYS_H

#include "codec.h"

typedef struct SwArray
{
	SwCodec codec;
	StringInfoData data;
	int count;
} SwArray;

extern void sw_array_init(SwArray *array, Oid element_type);
extern void sw_array_add(SwArray *array, Datum value, bool isnull);

/* False only if no two elements have the same bytes. */
extern bool sw_array_may_repeat(const SwArray *array);

/* Makes the array the parameter at the index. */
extern void sw_array_bind(SwArray *array, SwParams *params, int index);

/* Appends an expression that returns the elements of such an array, sent at the index. */
extern void sw_array_append_unnest(StringInfo sql, Oid element_type, int index);

/* A type's name for a worker. */
extern char *sw_array_type_name(Oid type);

#endif
