/*
 * Blocks of 64-bit integers: bit packing, differences and run lengths, nested as suits the values.
 */
#ifndef SWC_CODEC_INTEGERS_H
#define SWC_CODEC_INTEGERS_H

#include "codec/base.h"

typedef struct SwcInput
{
	const char *next;
	const char *end;
} SwcInput;

/* Returns NULL if fewer bytes are left. */
static inline const char *
swc_input_take(SwcInput *input, size_t size)
{
	if (size > (size_t) (input->end - input->next))
		return NULL;
	input->next += size;
	return input->next - size;
}

/* The most bytes that a block of this many values takes. */
extern size_t swc_integers_bound(int count);

/* Returns the end of the block. The count is positive, and is not stored. */
extern char *swc_integers_encode(const int64 *values, int count, char *output);

/* Returns false if the input is not such a block. */
extern bool swc_integers_decode(SwcInput *input, int count, int64 *values);

extern void swc_integers_range(const int64 *values, int count, int64 *min, int64 *max);

#endif
