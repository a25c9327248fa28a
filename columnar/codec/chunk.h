/*
 * A chunk: the values of one column in one segment, encoded, compressed and checksummed.
 * This level knows integers and byte strings, and nothing of SQL's types.
 */
#ifndef SWC_CODEC_CHUNK_H
#define SWC_CODEC_CHUNK_H

#include "codec/base.h"

/* The numbers in these enums are stored. */
typedef enum SwcEncoding
{
	SWC_ALL_NULL = 0,
	SWC_INTEGERS = 1,
	SWC_DECIMALS = 2, /* integers that stand for numerics of one scale */
	SWC_STRINGS = 3,
	SWC_DICTIONARY = 4
} SwcEncoding;

typedef enum SwcCompression
{
	SWC_UNCOMPRESSED = 0,
	SWC_LZ4 = 1,
	SWC_ZSTD = 2
} SwcCompression;

typedef struct SwcChunkHeader
{
	uint64 offset; /* in the segment's stream */
	uint32 size;
	uint32 encoded_size; /* before compression */
	uint32 crc;			 /* of the stored bytes */
	uint8 encoding;
	uint8 compression;
	uint8 has_nulls;
	uint8 scale;
	int64 min; /* of the values that are not null, mapped to integers as "order" says */
	int64 max;
	uint8 order;
	uint8 unused[7];
} SwcChunkHeader;

/* A null has a place among the values too: any integer, or an empty string. */
typedef struct SwcChunk
{
	int count;
	uint8 *nulls;	 /* 1 for a null; NULL if there is none */
	int64 *integers; /* the values, or a dictionary's codes */
	int string_count;
	int64 *lengths;
	const char *bytes; /* the strings, end to end */
	char *buffer;	   /* holds the bytes of a decoded chunk that was compressed */
} SwcChunk;

/*
 * The caller sets header->encoding; SWC_STRINGS may become SWC_DICTIONARY. Sets the sizes, the
 * checksum, has_nulls and the compression that proved worthwhile, and returns the bytes to store.
 */
extern char *swc_chunk_encode(const SwcChunk *chunk, SwcCompression compression,
							  SwcChunkHeader *header);

/*
 * Returns false if the bytes are damaged. Either way the chunk's arrays are allocated or NULL.
 * Its strings may point into the stored bytes.
 */
extern bool swc_chunk_decode(const SwcChunkHeader *header, const char *stored, int count,
							 SwcChunk *chunk);

extern uint32 swc_checksum(const void *bytes, size_t size);

#endif
