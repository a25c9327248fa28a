/*
 * Decoded chunks that this process keeps for fetching single rows.
 */
#ifndef SWC_CACHE_H
#define SWC_CACHE_H

#include "storage/format.h"
#include "storage/vector.h"

extern int swc_cache_kb;

/* The row's index in the segment, or -1 if VACUUM has removed it. */
extern int swc_cache_row_index(Relation rel, const SwcEntry *entry, SwcRow row);

/* The vector lasts until the next call. */
extern const SwcVector *swc_cache_column(Relation rel, const SwcEntry *entry, TupleDesc desc,
										 AttrNumber attnum);

#endif
