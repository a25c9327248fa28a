/*
 * A set of key values in memory. Callers work through longer streams one full set at a time.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "key_set.h"

#define FULL_BYTES ((Size) 8 * 1024 * 1024)
#define FIRST_CAPACITY 4

typedef struct Seen
{
	int position;
	uint32 hash;
	char status;
} Seen;

static uint32
hash_key(const SwKeySet *keys, int position)
{
	const Datum *values = sw_key_values(keys, position);
	const bool *nulls = sw_key_nulls(keys, position);
	uint32 hash = 0;

	for (int i = 0; i < keys->width; i++)
	{
		if (!nulls[i])
			hash = hash_combine(hash,
								datum_image_hash(values[i], keys->by_value[i], keys->lengths[i]));
	}
	return hash;
}

static bool
same_key(const SwKeySet *keys, int left, int right)
{
	for (int i = 0; i < keys->width; i++)
	{
		bool isnull = sw_key_nulls(keys, left)[i];

		if (isnull != sw_key_nulls(keys, right)[i] ||
			(!isnull && !datum_image_eq(sw_key_values(keys, left)[i], sw_key_values(keys, right)[i],
										keys->by_value[i], keys->lengths[i])))
			return false;
	}
	return true;
}

#define SH_PREFIX seen
#define SH_ELEMENT_TYPE Seen
#define SH_KEY_TYPE int
#define SH_KEY position
#define SH_HASH_KEY(table, position) hash_key((table)->private_data, position)
#define SH_EQUAL(table, left, right) same_key((table)->private_data, left, right)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

SwKeySet *
sw_key_set_create(int width, const Oid *types)
{
	SwKeySet *keys = palloc0(sizeof(SwKeySet));

	keys->width = width;
	keys->memory = CurrentMemoryContext;
	keys->capacity = FIRST_CAPACITY;
	keys->values = palloc(sizeof(Datum) * FIRST_CAPACITY * width);
	keys->nulls = palloc(sizeof(bool) * FIRST_CAPACITY * width);
	for (int i = 0; i < width; i++)
	{
		keys->types[i] = getBaseType(types[i]);
		get_typlenbyval(keys->types[i], &keys->lengths[i], &keys->by_value[i]);
	}
	return keys;
}

/* Puts the key after the last one, still pointing to the caller's values. */
static void
stage(SwKeySet *keys, const Datum *values, const bool *nulls)
{
	if (keys->count == keys->capacity)
	{
		keys->capacity *= 2;
		keys->values = repalloc(keys->values, sizeof(Datum) * keys->capacity * keys->width);
		keys->nulls = repalloc(keys->nulls, sizeof(bool) * keys->capacity * keys->width);
	}
	memcpy(sw_key_values(keys, keys->count), values, sizeof(Datum) * keys->width);
	memcpy(sw_key_nulls(keys, keys->count), nulls, sizeof(bool) * keys->width);
}

static void
keep_staged(SwKeySet *keys)
{
	MemoryContext caller = MemoryContextSwitchTo(keys->memory);
	Datum *values = sw_key_values(keys, keys->count);

	keys->bytes += sizeof(Seen) + keys->width * (sizeof(Datum) + sizeof(bool));
	for (int i = 0; i < keys->width; i++)
	{
		if (keys->by_value[i] || sw_key_nulls(keys, keys->count)[i])
			continue;
		values[i] = keys->lengths[i] == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(values[i]))
										   : datumCopy(values[i], false, keys->lengths[i]);
		keys->bytes += datumGetSize(values[i], false, keys->lengths[i]);
	}
	keys->count++;
	MemoryContextSwitchTo(caller);
}

void
sw_key_set_append(SwKeySet *keys, const Datum *values, const bool *nulls)
{
	stage(keys, values, nulls);
	keep_staged(keys);
}

bool
sw_key_set_add(SwKeySet *keys, const Datum *values, const bool *nulls)
{
	bool found;

	if (keys->seen == NULL)
		keys->seen = seen_create(keys->memory, FIRST_CAPACITY, keys);
	stage(keys, values, nulls);
	(void) seen_insert(keys->seen, keys->count, &found);
	if (!found)
		keep_staged(keys);
	return !found;
}

int
sw_key_set_find(SwKeySet *keys, const Datum *values, const bool *nulls)
{
	if (keys->seen == NULL)
		return -1;
	stage(keys, values, nulls);

	const Seen *found = seen_lookup(keys->seen, keys->count);

	return found != NULL ? found->position : -1;
}

bool
sw_key_set_is_full(const SwKeySet *keys)
{
	return keys->bytes >= FULL_BYTES;
}

SwKeySet
sw_key_set_slice(const SwKeySet *keys, int first, int count)
{
	SwKeySet slice = *keys;

	slice.values = sw_key_values(keys, first);
	slice.nulls = sw_key_nulls(keys, first);
	slice.count = count;
	return slice;
}
