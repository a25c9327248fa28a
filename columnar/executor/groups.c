/*
 * An open hash table that is probed for many rows at a time, so that its cache misses overlap.
 * If the keys have few codes, only one row for each combination of them is looked up.
 */
#include "executor/groups.h"

#include "common/hashfn.h"
#include "utils/datum.h"

#define INITIAL_GROUPS 64
#define MAX_COMBINATIONS 65536
#define PREFETCH_DISTANCE 16

typedef struct Bucket
{
	uint32 hash;
	int successor; /* the group's number plus one, or 0 */
} Bucket;

void
swc_groups_init(SwcGroups *groups, List *keys, MemoryContext context)
{
	*groups = (SwcGroups){.context = context,
						  .keys = keys,
						  .capacity = INITIAL_GROUPS,
						  .width = list_length(keys) + (list_length(keys) + 63) / 64,
						  .mask = 2 * INITIAL_GROUPS - 1};
	groups->records = MemoryContextAlloc(context, sizeof(Datum) * groups->width * INITIAL_GROUPS);
	groups->buckets = MemoryContextAllocZero(context, sizeof(Bucket) * (groups->mask + 1));
}

static inline bool
is_null_key(const SwcGroups *groups, const Datum *record, int key)
{
	return record[list_length(groups->keys) + key / 64] >> (key % 64) & 1;
}

Datum
swc_groups_key(const SwcGroups *groups, int group, int key, bool *isnull)
{
	const Datum *record = groups->records + (size_t) group * groups->width;

	*isnull = is_null_key(groups, record, key);
	return record[key];
}

static void
grow(SwcGroups *groups)
{
	uint32 mask = 2 * groups->mask + 1;
	Bucket *buckets = MemoryContextAllocExtended(groups->context, sizeof(Bucket) * (mask + 1),
												 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (uint32 old = 0; old <= groups->mask; old++)
	{
		uint32 place = groups->buckets[old].hash & mask;

		if (groups->buckets[old].successor == 0)
			continue;
		while (buckets[place].successor != 0)
			place = (place + 1) & mask;
		buckets[place] = groups->buckets[old];
	}
	pfree(groups->buckets);
	groups->buckets = buckets;
	groups->mask = mask;
	groups->capacity *= 2;
	groups->records =
		repalloc_huge(groups->records, sizeof(Datum) * groups->width * groups->capacity);
}

static inline const char *
key_bytes(Datum value, int length, size_t *size)
{
	Pointer pointer = DatumGetPointer(value);

	*size = length == -1 ? VARSIZE_ANY_EXHDR(pointer) : length == -2 ? strlen(pointer) : length;
	return length == -1 ? VARDATA_ANY(pointer) : pointer;
}

static inline uint32
mix(uint32 hash, uint64 value)
{
	value = (value ^ value >> 32) * UINT64CONST(0x9E3779B97F4A7C15) + hash;
	return (value ^ value >> 29) * UINT64CONST(0xBF58476D1CE4E5B9) >> 32;
}

/* Fills in one key of the rows' records, and adds it to their hashes. */
static void
gather_key(const SwcGroups *groups, int key, const SwcVector *vector, const int *rows, int count,
		   Datum *records, uint32 *hashes)
{
	const SwcExpr *expr = list_nth(groups->keys, key);
	SwcDecimalBuffer *decimals =
		vector->scale != SWC_NO_SCALE ? palloc(sizeof(SwcDecimalBuffer) * count) : NULL;

	for (int i = 0; i < count; i++, records += groups->width)
	{
		bool isnull;
		uint64 word = records[key] =
			swc_vector_get(vector, rows[i], &isnull, decimals ? &decimals[i] : NULL);

		if (isnull)
			records[list_length(groups->keys) + key / 64] |= (Datum) 1 << (key % 64);
		else if (!expr->by_value)
		{
			size_t size;
			const char *bytes = key_bytes(word, expr->length, &size);

			word = hash_bytes((const unsigned char *) bytes, size);
		}
		hashes[i] = mix(hashes[i], word);
	}
}

static inline bool
are_same(const SwcGroups *groups, const Datum *a, const Datum *b)
{
	for (int i = groups->width - 1; i >= 0; i--)
	{
		const SwcExpr *expr;
		const char *left;
		const char *right;
		size_t left_size;
		size_t right_size;

		if (a[i] == b[i])
			continue;
		/* The nulls come first, so from here on both or neither of two keys is one. */
		if (i >= list_length(groups->keys) || (expr = list_nth(groups->keys, i))->by_value)
			return false;
		left = key_bytes(a[i], expr->length, &left_size);
		right = key_bytes(b[i], expr->length, &right_size);
		if (left_size != right_size || memcmp(left, right, left_size) != 0)
			return false;
	}
	return true;
}

static int
add_group(SwcGroups *groups, const Datum *record, uint32 hash, Bucket *bucket)
{
	Datum *copy = groups->records + (size_t) groups->count * groups->width;
	MemoryContext caller = MemoryContextSwitchTo(groups->context);
	ListCell *cell;

	memcpy(copy, record, sizeof(Datum) * groups->width);
	foreach(cell, groups->keys)
	{
		const SwcExpr *expr = lfirst(cell);
		int key = foreach_current_index(cell);

		if (!expr->by_value && !is_null_key(groups, record, key))
			copy[key] = datumCopy(record[key], false, expr->length);
	}
	MemoryContextSwitchTo(caller);
	*bucket = (Bucket){.hash = hash, .successor = ++groups->count};
	if (groups->count == groups->capacity)
		grow(groups);
	return groups->count - 1;
}

static inline int
find_group(SwcGroups *groups, const Datum *record, uint32 hash)
{
	for (uint32 place = hash & groups->mask;; place = (place + 1) & groups->mask)
	{
		Bucket *bucket = &groups->buckets[place];
		size_t group = bucket->successor - 1;

		if (bucket->successor == 0)
			return groups->is_closed ? swc_absent_group(hash)
									 : add_group(groups, record, hash, bucket);
		if (bucket->hash == hash &&
			are_same(groups, groups->records + group * groups->width, record))
			return group;
	}
}

static void
look_up(SwcGroups *groups, SwcVector **keys, const int *rows, int count, int *numbers)
{
	Datum *records = palloc0(sizeof(Datum) * groups->width * count);
	uint32 *hashes = palloc0(sizeof(uint32) * (count + PREFETCH_DISTANCE));

	for (int key = 0; key < list_length(groups->keys); key++)
		gather_key(groups, key, keys[key], rows, count, records, hashes);
	for (int i = 0; i < count; i++)
	{
		__builtin_prefetch(&groups->buckets[hashes[i + PREFETCH_DISTANCE] & groups->mask]);
		numbers[i] = find_group(groups, records + (size_t) i * groups->width, hashes[i]);
	}
}

/* Sets each row's combination of codes. Returns how many there can be, or 0 for too many. */
static int
combine_codes(const SwcGroups *groups, SwcVector **keys, const int *rows, int count, int *numbers)
{
	int key_count = list_length(groups->keys);
	SwcCodes *codes = palloc(sizeof(SwcCodes) * key_count);
	int combinations = 1;

	for (int key = 0; key < key_count; key++)
	{
		if (!swc_vector_codes(keys[key], ((SwcExpr *) list_nth(groups->keys, key))->by_value,
							  Min(MAX_COMBINATIONS, 4 * count) / combinations, &codes[key]))
			return 0;
		combinations *= codes[key].count;
	}
	memset(numbers, 0, sizeof(int) * count);
	for (int key = 0; key < key_count; key++)
	{
		SwcCodes these = codes[key];

		for (int i = 0; i < count; i++)
			numbers[i] = numbers[i] * these.count + swc_code_of(&these, rows[i]);
	}
	return combinations;
}

void
swc_groups_assign(SwcGroups *groups, SwcVector **keys, const int *rows, int count, int *numbers)
{
	int combinations = combine_codes(groups, keys, rows, count, numbers);
	int *found; /* for each combination, its place among the examples plus one */
	int *examples;
	int *example_groups;
	int example_count = 0;

	if (combinations == 0)
	{
		look_up(groups, keys, rows, count, numbers);
		return;
	}
	found = palloc0(sizeof(int) * combinations);
	examples = palloc(sizeof(int) * count);
	for (int i = 0; i < count; i++)
	{
		if (unlikely(found[numbers[i]] == 0))
		{
			examples[example_count++] = rows[i];
			found[numbers[i]] = example_count;
		}
	}
	example_groups = palloc(sizeof(int) * example_count);
	look_up(groups, keys, examples, example_count, example_groups);
	for (int i = 0; i < count; i++)
		numbers[i] = example_groups[found[numbers[i]] - 1];
}
