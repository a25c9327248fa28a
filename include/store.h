/*
 * Changing the catalog, and the questions about it that are too rare to cache.
 *
 * These run as the catalog's owner and see every committed row, so callers check privileges and
 * take locks first. Each change is announced to the cache.
 */
#ifndef SW_STORE_H
#define SW_STORE_H

#include "catalog.h"

/* While this is off, commands/protect.c refuses statements that change our tables. */
#define SW_ALLOW_CHANGES_SETTING "shardwright.allow_catalog_changes"

/* What shardwright.colocation holds. */
typedef struct SwGroup
{
	int shard_count;
	Oid key_type; /* InvalidOid without a key */
	Oid key_collation;
} SwGroup;

/*
 * Runs any SQL so, and returns the one column of its result, which is of type int or oid. There is
 * a letter in "kinds" for each argument: i for an int, o for an OID, s for a string, l for a List
 * of ints.
 */
extern List *sw_store_run(const char *sql, const char *kinds, ...);

extern int sw_store_add_node(const char *server_name, const char *public_schema);
extern void sw_store_rename_node(int node_id, const char *server_name);
extern void sw_store_drain_node(int node_id, bool draining);
extern void sw_store_remove_node(int node_id);
extern bool sw_store_node_has_shards(int node_id);

extern int sw_store_add_group(const SwGroup *group, bool is_default);
extern int sw_store_default_group(const SwGroup *group); /* 0 if there is none */
extern bool sw_store_group_is_default(int colocation_id);
extern List *sw_store_group_tables(int colocation_id); /* their OIDs, ascending */
extern void sw_store_remove_group_if_empty(int colocation_id);

/* The node of each shard index. NIL if the group has lost its last table. */
extern List *sw_store_group_placement(int colocation_id);

extern void sw_store_add_table(Oid relid, SwTableKind kind, int colocation_id, AttrNumber key,
							   const List *placement);
extern void sw_store_add_root(Oid relid, int colocation_id, AttrNumber key, const List *placement);
extern void sw_store_regroup_table(const SwTable *table, int colocation_id);
extern void sw_store_rename_table(const SwTable *table, const SwRemoteName *name);
extern void sw_store_remove_table(int layout_id); /* once it has been dropped */
extern List *sw_store_tables(SwTableKind kind);	  /* their OIDs, ascending */

/* This transaction has written all of the table's rows anew on the coordinator. */
extern void sw_store_note_refill(Oid relid);

/* The script that gives a server its imported table back. NULL if it holds no such table. */
extern char *sw_store_import_undo(int layout_id, int node_id);
extern void sw_store_remove_partial_import(Oid relid);

/* object_store.c: the schemas, extensions, types, collations and functions on every worker. */
extern char *sw_store_object_identity(Oid class_id, Oid object_id); /* changes with its name */
extern bool sw_store_has_object(Oid class_id, Oid object_id);
extern void sw_store_add_object(Oid class_id, Oid object_id);
extern void sw_store_rename_object(Oid class_id, Oid object_id, const char *old_identity);
extern void sw_store_remove_object(Oid class_id, Oid object_id); /* before it is dropped */
extern List *sw_store_objects(Oid class_id);					 /* their OIDs, ascending */

/* tenant_store.c: distributed schemas */
typedef struct SwTenant
{
	int colocation_id; /* 0 for any other schema */
	int node_id;	   /* where its first table goes; that worker may be gone */
} SwTenant;

extern SwTenant sw_store_tenant(const char *schema);
extern bool sw_store_group_is_tenant(int colocation_id);
extern void sw_store_add_tenant(const char *schema);
extern void sw_store_place_tenant(int colocation_id); /* on the worker with the fewest */
extern void sw_store_rename_tenant(int colocation_id, const char *schema);
extern void sw_store_remove_tenant(int colocation_id);

#endif
