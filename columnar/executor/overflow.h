/*
 * Rows that an aggregation has no room for yet, on disk in parts by the hash of their keys.
 */
#ifndef SWC_OVERFLOW_H
#define SWC_OVERFLOW_H

#include "executor/scan_node.h"

typedef struct SwcOverflow SwcOverflow;

extern SwcOverflow *swc_overflow_create(TupleDesc columns);
extern void swc_overflow_free(SwcOverflow *overflow);

/* Sets aside the listed rows of a batch. */
extern void swc_overflow_add(SwcOverflow *overflow, const SwcOffer *batch, const int *rows,
							 const uint32 *hashes, int count);

/* Turns to the next part, which has all the remaining rows of its groups. False at the end. */
extern bool swc_overflow_next_part(SwcOverflow *overflow);

/* The part's rows, in the order in which they came. A batch lasts until the next call. */
extern bool swc_overflow_read(SwcOverflow *overflow, SwcOffer *batch);

#endif
