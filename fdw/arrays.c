/*
 * Builds arrays in the binary form of the wire, one element at a time.
 *
 * There are no arrays of arrays, so an element that is itself one travels as text and is cast back.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "arrays.h"
#include "ship.h"

#define LENGTH_OFFSET 12
#define ELEMENTS_OFFSET 20

#define ST_SORT sort_hashes
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(left, right) (*(left) < *(right) ? -1 : *(left) > *(right))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static bool
travels_as_text(Oid base_type)
{
	return !OidIsValid(get_array_type(base_type)) || !sw_ship_type_is_binary(base_type);
}

static Oid
sent_type(const SwArray *array)
{
	return array->codec.form == SW_WIRE_TEXT ? TEXTOID : array->codec.type;
}

void
sw_array_init(SwArray *array, Oid element_type)
{
	sw_codec_init(&array->codec, element_type);
	if (travels_as_text(array->codec.type))
		array->codec.form = SW_WIRE_TEXT;
	array->count = 0;
	initStringInfo(&array->data);
	pq_sendint32(&array->data, 1); /* dimensions */
	pq_sendint32(&array->data, 0); /* flags */
	pq_sendint32(&array->data, sent_type(array));
	pq_sendint32(&array->data, 0); /* length */
	pq_sendint32(&array->data, 1); /* lower bound */
}

void
sw_array_add(SwArray *array, Datum value, bool isnull)
{
	array->count++;
	sw_codec_encode_field(&array->codec, value, isnull, &array->data);
}

bool
sw_array_may_repeat(const SwArray *array)
{
	uint64 *hashes = palloc_extended(array->count * sizeof(uint64), MCXT_ALLOC_HUGE);
	StringInfoData elements = array->data;
	bool repeats = false;

	elements.cursor = ELEMENTS_OFFSET;
	for (int i = 0; i < array->count; i++)
	{
		int length = (int) pq_getmsgint(&elements, sizeof(int32));

		length = Max(length, 0);
		hashes[i] = hash_bytes_extended((const unsigned char *) pq_getmsgbytes(&elements, length),
										length, 0);
	}
	sort_hashes(hashes, array->count);
	for (int i = 1; i < array->count; i++)
		repeats |= hashes[i] == hashes[i - 1];
	pfree(hashes);
	return repeats;
}

void
sw_array_bind(SwArray *array, SwParams *params, int index)
{
	Oid type = sent_type(array);
	uint32 count = pg_hton32(array->count);

	memcpy(array->data.data + LENGTH_OFFSET, &count, sizeof(count));
	params->types[index] = type < FirstGenbkiObjectId ? get_array_type(type) : InvalidOid;
	params->local_types[index] = get_array_type(type);
	params->values[index] = array->data.data;
	params->lengths[index] = array->data.len;
	params->formats[index] = 1;
}

char *
sw_array_type_name(Oid type)
{
	SwPrintState print;

	sw_ship_print_begin(&print);

	char *name = format_type_with_typemod(type, -1);

	sw_ship_print_end(&print);
	return name;
}

void
sw_array_append_unnest(StringInfo sql, Oid element_type, int index)
{
	Oid type = getBaseType(element_type);

	if (travels_as_text(type))
		appendStringInfo(sql, "pg_catalog.unnest($%d)::%s", index + 1, sw_array_type_name(type));
	else if (type >= FirstGenbkiObjectId)
		appendStringInfo(sql, "pg_catalog.unnest($%d::%s[])", index + 1, sw_array_type_name(type));
	else
		appendStringInfo(sql, "pg_catalog.unnest($%d)", index + 1);
}
