/*
 * A chunk's minimum and maximum are integers, to which values are mapped so as to keep their order.
 */
#ifndef SWC_ORDER_H
#define SWC_ORDER_H

#include "compat.h"

/* These are stored, because a column's type can change without a rewrite. */
typedef enum SwcOrder
{
	SWC_ORDER_NONE = 0,
	SWC_ORDER_INTEGER = 1,
	SWC_ORDER_DECIMAL = 2, /* at the chunk's scale */
	SWC_ORDER_FLOAT4 = 3,
	SWC_ORDER_FLOAT8 = 4,
	SWC_ORDER_PREFIX = 5,		/* the first eight bytes */
	SWC_ORDER_PADDED_PREFIX = 6 /* likewise, less trailing spaces */
} SwcOrder;

extern SwcOrder swc_order_of_type(Oid base_type);
extern int64 swc_order_of_value(SwcOrder order, Datum value);
extern int64 swc_order_of_bytes(SwcOrder order, const char *bytes, size_t size);

static inline size_t
swc_unpadded_size(const char *bytes, size_t size)
{
	while (size > 0 && bytes[size - 1] == ' ')
		size--;
	return size;
}

#endif
