/*
 * A distributed table on the coordinator: a parent without files, and a foreign partition a shard.
 *
 * The tree is derived from the catalog, so it can be stripped from the table and built again.
 */
#ifndef SW_TREE_H
#define SW_TREE_H

#include "nodes/pg_list.h"

/* tree.c */
typedef struct SwEstimate
{
	float4 rows;
	int32 pages;
} SwEstimate;

extern SwEstimate sw_tree_estimate(Oid relid);
extern void sw_tree_build(Oid relid, SwEstimate estimate); /* discards the heap's rows */
extern void sw_tree_strip(Oid relid);

/* These leave the parent as it is, so it may be in use. */
extern void sw_tree_drop_partitions(Oid relid);
extern void sw_tree_add_partitions(Oid relid);

/* Cheaper still, around a statement that only adds or drops plain columns, or the like. */
extern void sw_tree_hide(Oid relid);
extern void sw_tree_show(Oid relid, int old_column_count);
extern void sw_tree_drop_column(Oid relid, int attnum); /* from the partitions */

extern List *sw_tree_indexes(Oid relid);
extern Oid sw_tree_parent(Oid relid); /* InvalidOid unless it is one of our partitions */
extern bool sw_tree_is_changing(void);

/* tree_files.c, for tree.c. The first returns the toast table, if any, for the caller to drop. */
extern Oid sw_tree_drop_files(Oid relid, const List *index_ids, SwEstimate estimate);
extern void sw_tree_create_files(Oid relid, const List *index_ids);
extern void sw_tree_init(void);

/* storage.c: these serve an ordinary table and a distributed one alike. */
extern Oid sw_storage_access_method(Oid relid);	  /* InvalidOid for a root */
extern List *sw_storage_options(Oid relid);		  /* DefElems, with those of its toast table */
extern Datum sw_storage_toast_options(Oid relid); /* as pg_class has them */

/* storage.c, for tree_files.c: a parent has no toast table, so it keeps that one's options. */
extern Oid sw_storage_kept_access_method(Oid relid);
extern void sw_storage_keep_toast_options(Oid relid);
extern void sw_storage_create_toast_table(Oid relid);

#endif
