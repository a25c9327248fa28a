/*
 * The layout of a chunk before compression, where a block is one of integers.c:
 *
 *   with nulls, first:   a block of 0 and 1
 *   INTEGERS, DECIMALS:  a block of the values
 *   STRINGS:             a block of the lengths; the bytes
 *   DICTIONARY:          a block of the codes; a block of the lengths of entries 0 to the highest
 *                        code; their bytes
 */
#include "codec/chunk.h"

#include <lz4.h>
#include <zstd.h>

#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "port/pg_crc32c.h"

#include "codec/integers.h"

#define ZSTD_LEVEL 1
#define MIN_COMPRESSED_INPUT 128

/* The largest value of PostgreSQL with a full segment before it is well below this. */
#define MAX_ENCODED_SIZE ((uint32) 3 << 29)

uint32
swc_checksum(const void *bytes, size_t size)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, size);
	FIN_CRC32C(crc);
	return crc;
}

static size_t
total_length(const SwcChunk *chunk)
{
	size_t total = 0;

	for (int i = 0; i < chunk->string_count; i++)
		total += chunk->lengths[i];
	return total;
}

static char *
encode_nulls(const SwcChunk *chunk, char *output)
{
	int64 *flags = palloc(sizeof(int64) * chunk->count);

	for (int i = 0; i < chunk->count; i++)
		flags[i] = chunk->nulls[i];
	output = swc_integers_encode(flags, chunk->count, output);
	pfree(flags);
	return output;
}

typedef struct Dictionary
{
	int count;
	int limit;
	const char **strings;
	int64 *lengths;
	uint32 mask;
	int *slots; /* a code plus one, or 0 */
} Dictionary;

/* Returns -1 if the dictionary is full. */
static int
dictionary_code(Dictionary *dictionary, const char *string, int64 length)
{
	uint32 slot = hash_bytes((const unsigned char *) string, length) & dictionary->mask;

	for (; dictionary->slots[slot] != 0; slot = (slot + 1) & dictionary->mask)
	{
		int code = dictionary->slots[slot] - 1;

		if (dictionary->lengths[code] == length &&
			memcmp(dictionary->strings[code], string, length) == 0)
			return code;
	}
	if (dictionary->count == dictionary->limit)
		return -1;
	dictionary->strings[dictionary->count] = string;
	dictionary->lengths[dictionary->count] = length;
	dictionary->slots[slot] = ++dictionary->count;
	return dictionary->count - 1;
}

/* Returns NULL if more than half of the strings are distinct. */
static char *
try_dictionary(const SwcChunk *chunk, char *output)
{
	Dictionary dictionary = {.limit = chunk->count / 2};
	int64 *codes = palloc(sizeof(int64) * chunk->count);
	const char *string = chunk->bytes;
	int row = 0;

	dictionary.mask = pg_nextpower2_32(chunk->count + 1) - 1;
	dictionary.slots = palloc0(sizeof(int) * (dictionary.mask + 1));
	dictionary.strings = palloc(sizeof(char *) * chunk->count);
	dictionary.lengths = palloc(sizeof(int64) * chunk->count);
	while (row < chunk->count &&
		   (codes[row] = dictionary_code(&dictionary, string, chunk->lengths[row])) >= 0)
		string += chunk->lengths[row++];

	if (row < chunk->count)
		output = NULL;
	else
	{
		output = swc_integers_encode(codes, chunk->count, output);
		output = swc_integers_encode(dictionary.lengths, dictionary.count, output);
		for (int code = 0; code < dictionary.count; code++)
		{
			memcpy(output, dictionary.strings[code], dictionary.lengths[code]);
			output += dictionary.lengths[code];
		}
	}
	pfree(dictionary.lengths);
	pfree(dictionary.strings);
	pfree(dictionary.slots);
	pfree(codes);
	return output;
}

static char *
encode_values(const SwcChunk *chunk, SwcChunkHeader *header, char *output)
{
	char *end;

	if (header->encoding != SWC_STRINGS)
		return swc_integers_encode(chunk->integers, chunk->count, output);
	if ((end = try_dictionary(chunk, output)) != NULL)
	{
		header->encoding = SWC_DICTIONARY;
		return end;
	}
	output = swc_integers_encode(chunk->lengths, chunk->count, output);
	memcpy(output, chunk->bytes, total_length(chunk));
	return output + total_length(chunk);
}

/* Returns 0 if the result does not fit. The contexts are kept, since they are slow to make. */
static size_t
compress(SwcCompression compression, const char *from, size_t size, char *to, size_t room)
{
	static ZSTD_CCtx *context = NULL;
	size_t result;

	if (compression == SWC_LZ4)
		return LZ4_compress_default(from, to, size, room);
	if (context == NULL && (context = ZSTD_createCCtx()) == NULL)
		return 0;
	result = ZSTD_compressCCtx(context, to, room, from, size, ZSTD_LEVEL);
	return ZSTD_isError(result) ? 0 : result;
}

static bool
decompress(const SwcChunkHeader *header, const char *from, char *to)
{
	static ZSTD_DCtx *context = NULL;

	if (header->compression == SWC_LZ4)
		return LZ4_decompress_safe(from, to, header->size, header->encoded_size) ==
			   (int) header->encoded_size;
	if (context == NULL && (context = ZSTD_createDCtx()) == NULL)
		return ZSTD_decompress(to, header->encoded_size, from, header->size) ==
			   header->encoded_size;
	return ZSTD_decompressDCtx(context, to, header->encoded_size, from, header->size) ==
		   header->encoded_size;
}

/* Every scan pays for compression, so it has to save a quarter. */
static char *
compress_if_worthwhile(char *encoded, SwcCompression compression, SwcChunkHeader *header)
{
	size_t room = header->encoded_size - header->encoded_size / 4;
	char *compressed;
	size_t size;

	header->compression = SWC_UNCOMPRESSED;
	header->size = header->encoded_size;
	if (compression == SWC_UNCOMPRESSED || header->encoded_size < MIN_COMPRESSED_INPUT)
		return encoded;
	compressed = swc_allocate(room);
	size = compress(compression, encoded, header->encoded_size, compressed, room);
	if (size == 0)
	{
		pfree(compressed);
		return encoded;
	}
	pfree(encoded);
	header->compression = compression;
	header->size = size;
	return compressed;
}

char *
swc_chunk_encode(const SwcChunk *chunk, SwcCompression compression, SwcChunkHeader *header)
{
	char *bytes = swc_allocate(3 * swc_integers_bound(chunk->count) + total_length(chunk));
	char *end = bytes;

	header->has_nulls = chunk->nulls != NULL;
	if (header->encoding != SWC_ALL_NULL)
		end = encode_values(chunk, header, header->has_nulls ? encode_nulls(chunk, end) : end);
	header->encoded_size = end - bytes;
	bytes = compress_if_worthwhile(bytes, compression, header);
	header->crc = swc_checksum(bytes, header->size);
	return bytes;
}

static bool
decode_nulls(SwcInput *input, SwcChunk *chunk)
{
	int64 *restrict flags = chunk->integers;
	uint8 *restrict nulls = chunk->nulls = palloc(chunk->count);
	int count = chunk->count;

	if (!swc_integers_decode(input, count, flags))
		return false;
	for (int i = 0; i < count; i++)
		nulls[i] = flags[i] & 1;
	return true;
}

static bool
decode_strings(SwcInput *input, int count, SwcChunk *chunk)
{
	int64 min;
	int64 max;

	chunk->string_count = count;
	chunk->lengths = palloc(sizeof(int64) * count);
	if (!swc_integers_decode(input, count, chunk->lengths))
		return false;
	swc_integers_range(chunk->lengths, count, &min, &max);
	if (min < 0 || max > input->end - input->next)
		return false;
	chunk->bytes = swc_input_take(input, total_length(chunk));
	return chunk->bytes != NULL;
}

static bool
decode_values(SwcInput *input, SwcEncoding encoding, SwcChunk *chunk)
{
	int64 min;
	int64 max;

	if (encoding == SWC_STRINGS)
		return decode_strings(input, chunk->count, chunk);
	if (!swc_integers_decode(input, chunk->count, chunk->integers))
		return false;
	if (encoding != SWC_DICTIONARY)
		return true;
	swc_integers_range(chunk->integers, chunk->count, &min, &max);
	return min >= 0 && max < chunk->count && decode_strings(input, max + 1, chunk);
}

static bool
is_plausible(const SwcChunkHeader *header)
{
	return header->encoding <= SWC_DICTIONARY && header->compression <= SWC_ZSTD &&
		   header->encoded_size <= MAX_ENCODED_SIZE && header->size <= header->encoded_size &&
		   (header->compression != SWC_UNCOMPRESSED || header->size == header->encoded_size);
}

bool
swc_chunk_decode(const SwcChunkHeader *header, const char *stored, int count, SwcChunk *chunk)
{
	SwcInput input = {.next = stored};

	*chunk = (SwcChunk){.count = count, .integers = palloc(sizeof(int64) * count)};
	if (!is_plausible(header) || swc_checksum(stored, header->size) != header->crc)
		return false;
	if (header->encoding == SWC_ALL_NULL)
	{
		chunk->nulls = memset(palloc(count), 1, count);
		memset(chunk->integers, 0, sizeof(int64) * count);
		return header->size == 0;
	}
	if (header->compression != SWC_UNCOMPRESSED)
	{
		input.next = chunk->buffer = swc_allocate(header->encoded_size);
		if (!decompress(header, stored, chunk->buffer))
			return false;
	}
	input.end = input.next + header->encoded_size;
	return (!header->has_nulls || decode_nulls(&input, chunk)) &&
		   decode_values(&input, header->encoding, chunk) && input.next == input.end;
}
