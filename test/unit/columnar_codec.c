/*
 * The columnar codecs: seeded round trips through each encoding and compression, and a short fuzz
 * of the decoder with checksums that match, so that the damage gets past them.
 */
#define FRONTEND 1

#include "codec/chunk.c"
#include "codec/decimal.c"
#include "codec/integers.c"

#include <setjmp.h>

#include <cmocka.h>

#include "common/pg_prng.h"

#define ROUNDS 1500
#define MUTATIONS 40
#define MAX_ROWS 3000
#define MAX_LENGTH 24

static pg_prng_state dice;

static int64 integers[MAX_ROWS];
static int64 lengths[MAX_ROWS];
static uint8 nulls[MAX_ROWS];
static char bytes[MAX_ROWS * MAX_LENGTH];

static uint64
below(uint64 limit)
{
	return pg_prng_uint64_range(&dice, 0, limit - 1);
}

static uint64
of_bits(int bits)
{
	return bits == 0 ? 0 : pg_prng_uint64(&dice) >> (64 - bits);
}

/* Scattered, ascending, in runs or both; of any width, step and base. */
static void
make_integers(int count)
{
	int bits = below(65);
	uint64 base = below(2) ? 0 : pg_prng_uint64(&dice);
	uint64 step = below(2) ? 1 : 1 + below(1000);
	uint64 run = below(2) ? 1 : 1 + below(50);
	bool ascends = below(2);
	uint64 value = base;

	for (int i = 0; i < count; i++)
	{
		if (below(run) == 0)
			value = (ascends ? value : base) + step * of_bits(bits);
		integers[i] = value;
	}
}

static void
make_strings(int count)
{
	uint64 distinct = below(2) ? 1 + below(20) : PG_UINT32_MAX;
	char *next = bytes;

	for (int i = 0; i < count; next += lengths[i++])
	{
		uint64 word = below(distinct);

		lengths[i] = word % MAX_LENGTH;
		for (int j = 0; j < lengths[i]; j++)
			next[j] = (char) (word >> (j % 4 * 8));
	}
}

static SwcChunk
make_chunk(SwcChunkHeader *header)
{
	SwcChunk chunk = {.count = 1 + below(below(2) ? 20 : MAX_ROWS)};

	*header = (SwcChunkHeader){.encoding = below(2) ? SWC_INTEGERS : SWC_STRINGS};
	if (header->encoding == SWC_INTEGERS)
	{
		make_integers(chunk.count);
		chunk.integers = integers;
	}
	else
	{
		make_strings(chunk.count);
		chunk.string_count = chunk.count;
		chunk.lengths = lengths;
		chunk.bytes = bytes;
	}
	if (below(2))
	{
		uint64 rarity = 1 + below(100);

		for (int i = 0; i < chunk.count; i++)
			nulls[i] = below(rarity) == 0;
		chunk.nulls = nulls;
	}
	return chunk;
}

static void
free_chunk(SwcChunk *chunk)
{
	free(chunk->integers);
	free(chunk->lengths);
	free(chunk->nulls);
	free(chunk->buffer);
}

static void
assert_same_strings(const SwcChunk *decoded, bool has_codes)
{
	static const char *starts[MAX_ROWS];
	const char *next = decoded->bytes;

	for (int i = 0; i < decoded->string_count; next += decoded->lengths[i++])
		starts[i] = next;
	next = bytes;
	for (int row = 0; row < decoded->count; next += lengths[row++])
	{
		int64 index = has_codes ? decoded->integers[row] : row;

		assert_true(decoded->lengths[index] == lengths[row] &&
					memcmp(starts[index], next, lengths[row]) == 0);
	}
}

static void
chunks_round_trip(void **state)
{
	int methods[METHOD_RUNS + 1] = {0};
	int encodings[SWC_DICTIONARY + 1] = {0};
	int compressions[SWC_ZSTD + 1] = {0};

	pg_prng_seed(&dice, 1);
	for (int round = 0; round < ROUNDS; round++)
	{
		SwcChunkHeader header;
		SwcChunk chunk = make_chunk(&header);
		char *stored = swc_chunk_encode(&chunk, below(3), &header);
		SwcChunk decoded;

		assert_true(swc_chunk_decode(&header, stored, chunk.count, &decoded));
		assert_int_equal(decoded.nulls != NULL, chunk.nulls != NULL);
		if (chunk.nulls != NULL)
			assert_memory_equal(decoded.nulls, nulls, chunk.count);
		if (header.encoding == SWC_INTEGERS)
			assert_memory_equal(decoded.integers, integers, sizeof(int64) * chunk.count);
		else
			assert_same_strings(&decoded, header.encoding == SWC_DICTIONARY);
		encodings[header.encoding]++;
		compressions[header.compression]++;
		if (header.compression == SWC_UNCOMPRESSED)
			methods[(uint8) stored[0]]++;
		free_chunk(&decoded);
		free(stored);
	}
	assert_true(methods[METHOD_PACKED] && methods[METHOD_DELTA] && methods[METHOD_RUNS]);
	assert_true(encodings[SWC_STRINGS] && encodings[SWC_DICTIONARY]);
	assert_true(compressions[SWC_LZ4] && compressions[SWC_ZSTD]);
}

static void
integers_stay_within_their_bound(void **state)
{
	pg_prng_seed(&dice, 2);
	for (int round = 0; round < ROUNDS; round++)
	{
		int count = 1 + below(300);
		char *block = malloc(swc_integers_bound(count));

		make_integers(count);
		assert_in_range(swc_integers_encode(integers, count, block) - block, sizeof(BlockHeader),
						swc_integers_bound(count));
		free(block);
	}
}

/* What the decoder accepts must be safe to use. The sanitizers watch the reads. */
static void
use_if_accepted(const SwcChunkHeader *header, const char *stored, int count)
{
	SwcChunk chunk;

	if (swc_chunk_decode(header, stored, count, &chunk) && chunk.lengths != NULL)
	{
		size_t total = total_length(&chunk);

		assert_in_range(total, 0, header->encoded_size);
		free(memcpy(malloc(total + 1), chunk.bytes, total));
		for (int row = 0; header->encoding == SWC_DICTIONARY && row < count; row++)
			assert_true(chunk.integers[row] >= 0 && chunk.integers[row] < chunk.string_count);
	}
	free_chunk(&chunk);
}

static void
mutate_and_decode(SwcChunkHeader header, const char *stored, int count)
{
	size_t size = below(8) == 0 ? 1 + below(header.size) : header.size;
	char *damaged = memcpy(malloc(size), stored, size);
	SwcChunk chunk;

	/* Most of what steers the decoder is near the start. */
	damaged[below(below(2) ? Min(size, 80) : size)] ^= (char) (1 + below(255));
	header.encoded_size -= header.compression == SWC_UNCOMPRESSED ? header.size - size : 0;
	header.size = size;
	assert_false(swc_chunk_decode(&header, damaged, count, &chunk));
	free_chunk(&chunk);

	header.crc = swc_checksum(damaged, size);
	if (below(8) == 0)
		header.encoding = below(6);
	if (below(8) == 0)
		header.has_nulls ^= 1;
	if (below(16) == 0)
		header.compression = below(4);
	use_if_accepted(&header, damaged, below(8) == 0 ? 1 + below(MAX_ROWS) : count);
	free(damaged);
}

static void
damage_is_caught_or_harmless(void **state)
{
	pg_prng_seed(&dice, 3);
	for (int round = 0; round < ROUNDS / 3; round++)
	{
		SwcChunkHeader header;
		SwcChunk chunk = make_chunk(&header);
		char *stored = swc_chunk_encode(&chunk, below(2) ? SWC_UNCOMPRESSED : below(3), &header);

		for (int i = 0; i < MUTATIONS; i++)
			mutate_and_decode(header, stored, chunk.count);
		free(stored);
	}
}

static void
decimals_round_trip(void **state)
{
	/* -12345.60 is 1, 2345, 6000 with weight 1. */
	static const uint16 known[] = {0xA101, 1, 2345, 6000};
	static const uint16 not_a_number = 0xC000;
	char numeric[SWC_DECIMAL_SIZE];
	int64 parsed;
	int parsed_scale;

	assert_int_equal(swc_decimal_format(-1234560, 2, numeric), sizeof(known));
	assert_memory_equal(numeric, known, sizeof(known));
	assert_false(swc_decimal_parse((const char *) &not_a_number, 2, &parsed, &parsed_scale));
	pg_prng_seed(&dice, 4);
	for (int round = 0; round < 100 * ROUNDS; round++)
	{
		int128 magnitude = (int128) of_bits(below(64)) * swc_power_of_ten[below(2) ? 0 : below(19)];
		int128 value = below(2) ? magnitude : -magnitude;
		int scale = below(SWC_MAX_SCALE + 1);
		int size = swc_decimal_format(value, scale, numeric);
		bool fits = magnitude < swc_power_of_ten[SWC_MAX_POWER] && scale <= SWC_MAX_POWER;

		assert_in_range(size, 2, SWC_DECIMAL_SIZE - 4);
		assert_int_equal(swc_decimal_parse(numeric, size, &parsed, &parsed_scale), fits);
		assert_true(!fits || (parsed == value && parsed_scale == scale));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chunks_round_trip), cmocka_unit_test(integers_stay_within_their_bound),
		cmocka_unit_test(damage_is_caught_or_harmless), cmocka_unit_test(decimals_round_trip)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
