/*
 * Keeps a transaction that updates one row again and again from visiting all of its versions.
 */
#ifndef SWC_CHAIN_H
#define SWC_CHAIN_H

#include "storage/format.h"

/* Is it a row of this transaction's that continues a chain? */
extern bool swc_chain_continues(const SwcEntry *entry);

/* The version that an index's entry for this row stands for, or SWC_ROW_LIMIT for none. */
extern SwcRow swc_chain_resolve(Relation rel, SwcRow row, Snapshot snapshot);

/* Is it a version within a chain, whose index entries nobody can need any more? */
extern bool swc_chain_is_spent(Relation rel, SwcRow row);

#endif
