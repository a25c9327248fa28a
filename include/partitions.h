/*
 * Tables that the user has partitioned.
 *
 * Their leaves are distributed tables of one group. Each level above is a root: it has a layout but
 * no foreign partitions, and each worker has a table of its name, partitioned as the user's is.
 */
#ifndef SW_PARTITIONS_H
#define SW_PARTITIONS_H

#include "convert.h"

/* The conversion of a table, as that of one of its descendants. */
extern SwConversion *sw_partitions_pass_down(const SwConversion *conversion, Oid relid);

/* Takes SwConversions, and puts each partitioned table's leaves, locked, in its place. */
extern List *sw_partitions_expand(const List *conversions);
extern void sw_partitions_exclude_readers(const List *conversions); /* who lock only a root */

/* Takes the same list once those leaves have been converted, and makes the roots follow. */
extern void sw_partitions_finish(const List *conversions);

/* The same after ALTER TABLE has rewritten all leaves. Give the root's layout from before. */
extern void sw_partitions_rejoin(const SwTable *root);

/* Those who use a root do not lock all of its partitions. This also drops their plans. */
extern void sw_partitions_lock_ancestors(Oid relid, LOCKMODE lock);

/* The partition has new shards with rows, which older snapshots of its ancestors would miss. */
extern void sw_partitions_note_new_rows(Oid relid);

/* CREATE TABLE, and ALTER TABLE with ATTACH or DETACH PARTITION. Each runs the statement. */
extern void sw_partitions_create(SwUtility *utility);
extern void sw_partitions_alter(SwUtility *utility);
extern bool sw_partitions_concerns(const AlterTableStmt *statement);

#endif
