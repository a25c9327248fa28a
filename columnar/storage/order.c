/*
 * Values that compare as equal map to one integer. Only prefixes map unequal values to one.
 */
#include "storage/order.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "port/pg_bswap.h"

SwcOrder
swc_order_of_type(Oid base_type)
{
	switch (base_type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case MONEYOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return SWC_ORDER_INTEGER;
		case NUMERICOID:
			return SWC_ORDER_DECIMAL;
		case FLOAT4OID:
			return SWC_ORDER_FLOAT4;
		case FLOAT8OID:
			return SWC_ORDER_FLOAT8;
		case TEXTOID:
		case VARCHAROID:
		case BYTEAOID:
		case UUIDOID:
			return SWC_ORDER_PREFIX;
		case BPCHAROID:
			return SWC_ORDER_PADDED_PREFIX;
		default:
			return SWC_ORDER_NONE;
	}
}

/* In SQL, NaN is the greatest value and the two zeros are equal. */
static int64
order_of_float(double value)
{
	int64 bits;

	if (isnan(value))
		return PG_INT64_MAX;
	memcpy(&bits, &value, sizeof(bits));
	return bits < 0 ? -(bits & PG_INT64_MAX) : bits;
}

int64
swc_order_of_value(SwcOrder order, Datum value)
{
	if (order == SWC_ORDER_FLOAT4)
		return order_of_float(DatumGetFloat4(value));
	if (order == SWC_ORDER_FLOAT8)
		return order_of_float(DatumGetFloat8(value));
	return (int64) value;
}

int64
swc_order_of_bytes(SwcOrder order, const char *bytes, size_t size)
{
	uint64 prefix = 0;

	if (order == SWC_ORDER_PADDED_PREFIX)
		size = swc_unpadded_size(bytes, size);
	if (size >= sizeof(prefix))
		memcpy(&prefix, bytes, sizeof(prefix));
	else
		memcpy(&prefix, bytes, size);
	return (int64) (pg_ntoh64(prefix) ^ (uint64) PG_INT64_MIN);
}
