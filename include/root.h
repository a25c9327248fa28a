/*
 * What the planner must know of a table that the user has partitioned.
 *
 * Whatever gives a leaf triggers or constraints locks and invalidates the tables above it. So a
 * writer of a root may look at its leaves without holding their locks, and plans may rely on them.
 */
#ifndef SW_ROOT_H
#define SW_ROOT_H

#include "catalog/pg_class.h"
#include "nodes/parsenodes.h"

/* Gives ONLY and tableoid their meaning for the roots of one query level, in place. */
extern void sw_root_prepare(Query *query);

/* Refuses those two in a distributed table that came into the query only during planning. */
extern void sw_root_check_prepared(Query *query, RangeTblEntry *range);

extern Form_pg_class sw_root_class_of(Oid partition); /* a copy */

/* These sets hold plain attribute numbers. */
extern Bitmapset *sw_root_pass_down(Oid root, Oid partition, const Bitmapset *columns);
extern bool sw_root_may_move_rows(Oid root, const Bitmapset *assigned); /* to another leaf */

#endif
