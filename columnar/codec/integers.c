/*
 * Blocks of 64-bit integers. All arithmetic is unsigned and wraps, so any values round-trip.
 * The decoder trusts nothing in its input.
 */
#include "codec/integers.h"

#include "port/pg_bswap.h"

typedef enum Method
{
	METHOD_PACKED = 1, /* value = base + step * packed bits */
	METHOD_DELTA = 2,  /* base, then a block of the differences */
	METHOD_RUNS = 3	   /* a block of values, then a block of how often each repeats */
} Method;

typedef struct BlockHeader
{
	uint8 method;
	uint8 bits;
	uint16 unused;
	uint32 runs;
	uint64 base;
	uint64 step;
} BlockHeader;

/* How many DELTA and RUNS blocks may lie above a PACKED one. */
#define MAX_DEPTH 2

/* Wider values would not fit one unaligned load, and take 64 bits. */
#define MAX_PACKED_BITS 56

static inline uint64
little_endian(uint64 word)
{
#ifdef WORDS_BIGENDIAN
	return pg_bswap64(word);
#else
	return word;
#endif
}

static inline uint64
load_word(const char *from)
{
	uint64 word;

	memcpy(&word, from, sizeof(word));
	return little_endian(word);
}

static inline void
store_word(char *to, uint64 word)
{
	word = little_endian(word);
	memcpy(to, &word, sizeof(word));
}

static int
bits_for(uint64 largest)
{
	int bits = largest == 0 ? 0 : 64 - __builtin_clzll(largest);

	return bits > MAX_PACKED_BITS ? 64 : bits;
}

/* A spare word at the end lets the last values be loaded like the others. */
static size_t
packed_size(int count, int bits)
{
	return bits == 0 ? 0 : ((size_t) count * bits + 7) / 8 + sizeof(uint64);
}

size_t
swc_integers_bound(int count)
{
	/* Runs at most halve the count and double the blocks; there are at most seven blocks. */
	return packed_size(count, 64) + 7 * (sizeof(BlockHeader) + 2 * sizeof(uint64));
}

SWC_VECTORIZED static void
find_range(const int64 *values, int count, int64 *min, int64 *max)
{
	int64 low = values[0];
	int64 high = values[0];

	for (int i = 0; i < count; i++)
	{
		low = Min(low, values[i]);
		high = Max(high, values[i]);
	}
	*min = low;
	*max = high;
}

void
swc_integers_range(const int64 *values, int count, int64 *min, int64 *max)
{
	find_range(values, count, min, max);
}

static uint64
common_step(const int64 *values, int count, uint64 base)
{
	uint64 step = 0;

	for (int i = 0; i < count && step != 1; i++)
	{
		uint64 other = (uint64) values[i] - base;

		while (step != 0)
		{
			uint64 remainder = other % step;

			other = step;
			step = remainder;
		}
		step = other;
	}
	return Max(step, 1);
}

static BlockHeader
plan_packing(const int64 *values, int count)
{
	BlockHeader header = {.method = METHOD_PACKED};
	int64 min;
	int64 max;

	find_range(values, count, &min, &max);
	header.base = min;
	header.step = common_step(values, count, min);
	header.bits = bits_for(((uint64) max - (uint64) min) / header.step);
	return header;
}

static char *
put_header(char *output, BlockHeader header)
{
	memcpy(output, &header, sizeof(header));
	return output + sizeof(header);
}

static char *
pack(const int64 *values, int count, BlockHeader header, char *output)
{
	char *next = output = put_header(output, header);
	uint64 word = 0;
	int used = 0;

	if (header.bits == 0)
		return output;
	memset(output, 0, packed_size(count, header.bits));
	for (int i = 0; i < count; i++)
	{
		uint64 value = (uint64) values[i] - header.base;

		if (header.step != 1)
			value /= header.step;
		word |= value << used;
		used += header.bits;
		if (used >= 64)
		{
			store_word(next, word);
			next += sizeof(word);
			used -= 64;
			word = used == 0 ? 0 : value >> (header.bits - used);
		}
	}
	store_word(next, word);
	return output + packed_size(count, header.bits);
}

static char *encode_block(const int64 *values, int count, int depth, char *output);

static char *
encode_runs(const int64 *values, int count, int runs, int depth, char *output)
{
	int64 *heads = palloc0(2 * sizeof(int64) * runs);
	int64 *lengths = heads + runs;
	int run = 0;

	for (int i = 0; i < count; i++)
	{
		run += i > 0 && values[i] != values[i - 1];
		heads[run] = values[i];
		lengths[run]++;
	}
	output = put_header(output, (BlockHeader){.method = METHOD_RUNS, .runs = runs});
	output = encode_block(heads, runs, depth + 1, output);
	output = encode_block(lengths, runs, depth + 1, output);
	pfree(heads);
	return output;
}

/* Returns NULL if the differences are hardly narrower than the values. */
static char *
try_differences(const int64 *values, int count, int bits, int depth, char *output)
{
	int64 *differences = palloc(sizeof(int64) * count);
	char *end = NULL;

	for (int i = 1; i < count; i++)
		differences[i - 1] = (uint64) values[i] - (uint64) values[i - 1];
	if (plan_packing(differences, count - 1).bits + 2 <= bits)
	{
		output = put_header(output, (BlockHeader){.method = METHOD_DELTA, .base = values[0]});
		end = encode_block(differences, count - 1, depth + 1, output);
	}
	pfree(differences);
	return end;
}

static char *
encode_block(const int64 *values, int count, int depth, char *output)
{
	BlockHeader packing = plan_packing(values, count);
	int runs = 1;
	char *end;

	if (depth == MAX_DEPTH || packed_size(count, packing.bits) <= 4 * sizeof(BlockHeader))
		return pack(values, count, packing, output);

	for (int i = 1; i < count; i++)
		runs += values[i] != values[i - 1];
	/* Runs are slower to decode, so they have to halve the size, at a guess of 5 bits a length. */
	if ((int64) runs * (packing.bits + 5) * 2 <= (int64) count * packing.bits)
		return encode_runs(values, count, runs, depth, output);
	end = try_differences(values, count, packing.bits, depth, output);
	return end != NULL ? end : pack(values, count, packing, output);
}

char *
swc_integers_encode(const int64 *values, int count, char *output)
{
	return encode_block(values, count, 0, output);
}

/* Eight values fill whole bytes, so with a constant width every shift is a constant. */
static pg_attribute_always_inline void
unpack_width(const char *restrict packed, int count, int bits, uint64 base, uint64 step,
			 int64 *restrict values)
{
	uint64 mask = bits == 64 ? PG_UINT64_MAX : (UINT64CONST(1) << bits) - 1;
	int i = 0;

	for (; i + 8 <= count; i += 8, packed += bits)
	{
#pragma GCC unroll 8
		for (int j = 0; j < 8; j++)
			values[i + j] =
				base + step * ((load_word(packed + j * bits / 8) >> (j * bits % 8)) & mask);
	}
	for (int j = 0; i + j < count; j++)
		values[i + j] = base + step * ((load_word(packed + j * bits / 8) >> (j * bits % 8)) & mask);
}

#define UNPACK_CASE(bits)                                                                          \
	case (bits):                                                                                   \
		unpack_width(packed, count, (bits), header->base, header->step, values);                   \
		break

#define UNPACK_CASES(bits)                                                                         \
	UNPACK_CASE((bits) + 1);                                                                       \
	UNPACK_CASE((bits) + 2);                                                                       \
	UNPACK_CASE((bits) + 3);                                                                       \
	UNPACK_CASE((bits) + 4)

static bool
decode_packed(SwcInput *input, const BlockHeader *header, int count, int64 *values)
{
	const char *packed = swc_input_take(input, packed_size(count, header->bits));

	if (packed == NULL || (header->bits > MAX_PACKED_BITS && header->bits != 64))
		return false;
	switch (header->bits)
	{
		case 0:
			for (int i = 0; i < count; i++)
				values[i] = header->base;
			break;
			UNPACK_CASES(0);
			UNPACK_CASES(4);
			UNPACK_CASES(8);
			UNPACK_CASES(12);
			UNPACK_CASES(16);
			UNPACK_CASES(20);
		default:
			unpack_width(packed, count, header->bits, header->base, header->step, values);
	}
	return true;
}

static bool decode_block(SwcInput *input, int count, int depth, int64 *values);

static bool
decode_differences(SwcInput *input, uint64 base, int count, int depth, int64 *values)
{
	if (count < 2 || !decode_block(input, count - 1, depth + 1, values + 1))
		return false;
	values[0] = base;
	for (int i = 1; i < count; i++)
		values[i] = base += values[i];
	return true;
}

static bool
expand_runs(const int64 *heads, const int64 *lengths, int runs, int count, int64 *values)
{
	int filled = 0;

	for (int run = 0; run < runs; run++)
	{
		if (lengths[run] < 1 || lengths[run] > count - filled)
			return false;
		for (int i = 0; i < lengths[run]; i++)
			values[filled + i] = heads[run];
		filled += lengths[run];
	}
	return filled == count;
}

static bool
decode_runs(SwcInput *input, uint32 runs, int count, int depth, int64 *values)
{
	int64 *heads;
	bool valid;

	if (runs < 1 || runs > (uint32) count)
		return false;
	heads = palloc(2 * sizeof(int64) * runs);
	valid = decode_block(input, runs, depth + 1, heads) &&
			decode_block(input, runs, depth + 1, heads + runs) &&
			expand_runs(heads, heads + runs, runs, count, values);
	pfree(heads);
	return valid;
}

static bool
decode_block(SwcInput *input, int count, int depth, int64 *values)
{
	const char *bytes = swc_input_take(input, sizeof(BlockHeader));
	BlockHeader header;

	if (bytes == NULL || depth > MAX_DEPTH)
		return false;
	memcpy(&header, bytes, sizeof(header));
	switch (header.method)
	{
		case METHOD_PACKED:
			return decode_packed(input, &header, count, values);
		case METHOD_DELTA:
			return decode_differences(input, header.base, count, depth, values);
		case METHOD_RUNS:
			return decode_runs(input, header.runs, count, depth, values);
		default:
			return false;
	}
}

bool
swc_integers_decode(SwcInput *input, int count, int64 *values)
{
	return decode_block(input, count, 0, values);
}
