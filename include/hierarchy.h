/*
 * Walking the partitions that a user has made, without going on into the shards.
 */
#ifndef SW_HIERARCHY_H
#define SW_HIERARCHY_H

#include "storage/lockdefs.h"

#include "catalog.h"

/* Has the user partitioned it? It need not be distributed. */
extern bool sw_hierarchy_is_partitioned(Oid relid);

/* The table and its descendants, parents first. It locks the descendants. */
extern List *sw_hierarchy_members(Oid relid, LOCKMODE lock);

/* Those of them that hold rows. */
extern List *sw_hierarchy_leaves(Oid relid, LOCKMODE lock);

/* May rows of one be rows of the other? */
extern bool sw_hierarchy_overlap(const SwTable *table, Oid other);

/* Its parent first. */
extern List *sw_hierarchy_ancestors(Oid relid);

/* The table at the top, which may be this one. */
extern Oid sw_hierarchy_top(Oid relid);

#endif
