/*
 * VACUUM's work on pages. The caller's lock keeps out any other VACUUM.
 */
#ifndef SWC_SWEEP_H
#define SWC_SWEEP_H

#include "storage/format.h"

/* Frees the pages that no segment refers to. No transaction before oldest_xmin is running. */
extern void swc_sweep(Relation rel, TransactionId oldest_xmin, bool may_lock,
					  BufferAccessStrategy strategy);

#endif
