/*
 * Finding the leaf of a user's partitioned table that a row belongs in.
 *
 * Core's routing cannot serve, because it would go on into the foreign partitions.
 */
#ifndef SW_ROUTER_H
#define SW_ROUTER_H

#include "executor/tuptable.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

typedef struct SwRouter SwRouter;

/* It lives in the current memory context, and locks each partition that it meets. */
extern SwRouter *sw_router_create(Oid root, LOCKMODE lock);

/* The row has the root's columns. Without a leaf for it: an error, or InvalidOid. */
extern Oid sw_router_find(SwRouter *router, TupleTableSlot *row, bool missing_ok);

/* The same for a composite value. */
extern Oid sw_router_find_value(SwRouter *router, Datum row, bool missing_ok);

/* For each column of the partition, the root's attribute number, or 0 for a dropped one. */
extern AttrNumber *sw_router_map_columns(Relation partition, Oid root);

/* Fills a virtual slot of the partition with the values of the root's row, without copying them. */
extern TupleTableSlot *sw_router_convert(const AttrNumber *map, TupleTableSlot *row,
										 TupleTableSlot *converted);

#endif
