/*
 * Nodes, tables and shards, as this backend has cached them.
 *
 * Whatever these functions return is read-only and lasts until the transaction ends, even if it
 * goes stale. Lock a table before you look it up, and the answer is current.
 */
#ifndef SW_CATALOG_H
#define SW_CATALOG_H

#include "access/attnum.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#define SW_EXTENSION_NAME "shardwright"
#define SW_WRAPPER_NAME "shardwright"
#define SW_SCHEMA "shardwright"
#define SW_PARTITION_SCHEMA "shardwright_shards"

/* On a worker, a shard has its table's name, in a schema of its own: this prefix and its id. */
#define SW_SHARD_SCHEMA_PREFIX "shardwright_"

/* The one option of a server that is not libpq's. */
#define SW_TAKEOVER_OPTION "takeover"

#define SW_EVERY_NODE 0

typedef struct SwNode
{
	int id;
	Oid server;
	char *server_name;
	char *host;
	int port;
	char *dbname;
	char *public_schema;
	bool draining;	/* it gets no new shards */
	int64 claim;	/* see claim.h */
	bool inherited; /* this database is a copy of the one that the worker serves */
} SwNode;

typedef enum SwTableKind
{
	SW_TABLE_DISTRIBUTED = 'd',
	SW_TABLE_REFERENCE = 'r'
} SwTableKind;

typedef struct SwRemoteName
{
	char *schema; /* "public" means each node's public_schema */
	char *name;
} SwRemoteName;

typedef struct SwShard
{
	int64 id;
	int index;
	int node_id; /* SW_EVERY_NODE for a reference table */
	SwRemoteName remote;
} SwShard;

typedef struct SwTable
{
	Oid relid;
	int layout_id;
	SwTableKind kind;
	int colocation_id;
	Oid family;	  /* the top of the user's partitioning, or else the table itself */
	bool is_root; /* the user has partitioned it, and its shards all have the name "remote" */

	/*
	 * What holds all of a worker's rows: the partitioned parent of its shards. Without a key it
	 * is the shard or replica itself.
	 */
	SwRemoteName remote;

	int shard_count;
	SwShard *shards; /* by index */
	List *node_ids;	 /* ascending, of the nodes with a shard; NIL for a reference table */

	AttrNumber key; /* InvalidAttrNumber, and the rest unset, without a key */
	Oid key_type;
	int32 key_typmod;
	Oid key_collation;
	Oid key_family;	   /* hash operator family */
	Oid key_hash_type; /* input type of the key's hash operator class */
	FmgrInfo key_hash;
} SwTable;

/* cache.c */
extern void sw_catalog_init(void);
extern bool sw_catalog_installed(void);
extern Oid sw_catalog_relid(const char *name);
extern Oid sw_catalog_owner(void);
extern const char *sw_catalog_cluster_id(void);
extern bool sw_catalog_is_upgrading(void); /* the sharded tables wait for pg_upgrade */

/* Changes whenever a sharded table, a node or what workers hold may have changed. */
extern uint64 sw_catalog_generation(void);

/*
 * Announce a change that you made to the catalog: to one table's rows, or with InvalidOid to nodes,
 * types or extensions. Both advance the command counter.
 */
extern void sw_catalog_changed(Oid relid);

/* node.c */
extern List *sw_catalog_nodes(void);	  /* of SwNode, by id */
extern List *sw_catalog_open_nodes(void); /* those that take new shards */
extern const SwNode *sw_catalog_node(int node_id);
extern const char *sw_catalog_schema_on(int node_id, const char *schema);
extern char *sw_catalog_quoted_name(int node_id, const SwRemoteName *name);

/* table.c: NULL for a local table. Neither needs the table to be partitioned yet. */
extern const SwTable *sw_catalog_table(Oid relid);
extern const SwTable *sw_catalog_distributed_table(Oid relid);

/* Is it a table whose import awaits more servers? For such a one, those two raise an error. */
extern bool sw_catalog_is_partial(Oid relid);

/* Is the snapshot older than the table's rows on the workers, or than those here? */
extern bool sw_catalog_predates_layout(Oid relid, Snapshot snapshot);
extern bool sw_catalog_predates_refill(Oid relid, Snapshot snapshot);

/* The table that a worker's schema and table name stand for, or InvalidOid. For errors: slow. */
extern Oid sw_catalog_table_of_remote(int node_id, const char *schema, const char *name);

extern int sw_catalog_shard_of_hash(const SwTable *table, uint64 hash);
extern int sw_catalog_shard_of_key(const SwTable *table, Datum key, bool isnull);

/* object.c: is this type, function, operator, collation and so on on every worker? */
extern bool sw_catalog_on_workers(Oid class_id, Oid object_id);

/* Is it a user's function that an administrator has put on the workers? */
extern bool sw_catalog_is_vouched(Oid function);

/* The extension whose script made the object, or InvalidOid. */
extern Oid sw_catalog_extension_of(Oid class_id, Oid object_id);

/* access.c: may the current user read every row and column, or every value of the index? */
extern bool sw_catalog_may_read_all(Oid relid);
extern bool sw_catalog_may_read_key(Oid relid, const char *index_name);

/* object.c: the only function of this name in the extension's schema. */
extern Oid sw_catalog_own_function(const char *name);

#endif
