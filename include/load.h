/*
 * The loader: many rows to a table's shards or replicas, by COPY, in bounded memory.
 *
 * It applies no default, check or trigger. Rows are sent in batches, and no connection is inside a
 * COPY when a call returns, so the caller may run queries between rows. A worker's error is raised
 * by a later call, at the latest by the next flush.
 */
#ifndef SW_LOAD_H
#define SW_LOAD_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "catalog.h"

typedef struct SwLoader SwLoader;

/* The relation must stay open. The loader lives in a child of the current memory context. */
extern SwLoader *sw_load_begin(Relation relation);
extern SwLoader *sw_load_begin_replicas(Relation relation, const List *node_ids);

/* To any layout of the table, active or not. "replicas" are node ids, for a reference table. */
extern SwLoader *sw_load_begin_layout(Relation relation, const SwTable *table,
									  const List *replicas);

/* The slot has the relation's shape, dropped columns included, and is not needed afterwards. */
extern void sw_load_row(SwLoader *loader, TupleTableSlot *slot);

/* Waits until the workers have stored every row, frees the loader, and returns their number. */
extern uint64 sw_load_finish(SwLoader *loader);

#endif
