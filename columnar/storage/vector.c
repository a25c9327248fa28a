/*
 * Making vectors. Their memory belongs to the current context, and is never freed piecemeal.
 */
#include "storage/vector.h"

#include "catalog/pg_type.h"

#include "codec/integers.h"

SwcVector *
swc_vector_make(int count)
{
	SwcVector *vector = palloc0(sizeof(SwcVector));

	vector->values = palloc(sizeof(int64) * count);
	vector->scale = SWC_NO_SCALE;
	return vector;
}

SwcVector *
swc_vector_repeat(Datum value, bool isnull, int count)
{
	SwcVector *vector = swc_vector_make(count);
	int64 *values = vector->values;

	vector->min = vector->max = isnull ? 0 : (int64) value;
	vector->is_bounded = true;
	for (int i = 0; i < count; i++)
		values[i] = isnull ? 0 : (int64) value;
	if (isnull)
		vector->nulls = memset(palloc(count), 1, count);
	return vector;
}

void
swc_vector_find_bounds(SwcVector *vector, int count)
{
	swc_integers_range(vector->values, count, &vector->min, &vector->max);
	vector->is_bounded = true;
}

static bool
scale_numerics(SwcVector *vector, int count)
{
	int64 *scaled = palloc0(sizeof(int64) * count);
	int common_scale = SWC_NO_SCALE;

	for (int i = 0; i < count; i++)
	{
		int scale;

		if (swc_vector_is_null(vector, i))
			continue;
		if (!swc_decimal_from_datum(vector->values[i], &scaled[i], &scale) ||
			(common_scale != SWC_NO_SCALE && scale != common_scale))
			return false;
		common_scale = scale;
	}
	vector->values = scaled;
	vector->scale = Max(common_scale, 0);
	return true;
}

void
swc_vector_refine(SwcVector *vector, int count, Oid base_type, bool by_value)
{
	if (base_type == NUMERICOID && vector->scale == SWC_NO_SCALE && scale_numerics(vector, count))
		vector->is_bounded = false;
	if (!vector->is_bounded && (by_value || vector->scale != SWC_NO_SCALE))
		swc_vector_find_bounds(vector, count);
}
