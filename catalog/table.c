/*
 * The cached layout of each table, and the hash that puts a key in a shard.
 *
 * Local tables are cached too, as entries without a layout, so that asking costs one hash lookup.
 */
#include "postgres.h"

#include "access/hash.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog.h"
#include "catalog_scan.h"
#include "compat.h"
#include "hierarchy.h"

typedef struct TableEntry
{
	Oid relid;
	SwTable *table; /* NULL for a local table */
	bool is_partial;

	/* Set once no snapshot of this backend's can predate them. */
	bool layout_is_old;
	bool refill_is_old;
} TableEntry;

static HTAB *entries = NULL;

static SwRemoteName
read_remote_name(const SwCatalogScan *scan)
{
	return (SwRemoteName){sw_catalog_scan_name(scan, "remote_schema"),
						  sw_catalog_scan_name(scan, "remote_name")};
}

static void
read_shards(SwTable *table)
{
	SwCatalogScan scan;
	int capacity = 1;

	table->shards = palloc(sizeof(SwShard));
	sw_catalog_scan_begin(&scan, "shard", "shard_layout_key", F_INT4EQ,
						  Int32GetDatum(table->layout_id));
	while (sw_catalog_scan_next(&scan))
	{
		if (table->shard_count == capacity)
		{
			capacity *= 2;
			table->shards = repalloc(table->shards, capacity * sizeof(SwShard));
		}

		SwShard *shard = &table->shards[table->shard_count++];

		shard->id = DatumGetInt64(sw_catalog_scan_value(&scan, "shard_id"));
		shard->index = DatumGetInt32(sw_catalog_scan_value(&scan, "shard_index"));
		shard->node_id = DatumGetInt32(sw_catalog_scan_value(&scan, "node_id"));
		shard->remote = read_remote_name(&scan);
		if (shard->node_id != SW_EVERY_NODE)
			table->node_ids = list_append_unique_int(table->node_ids, shard->node_id);
	}
	sw_catalog_scan_end(&scan);
	list_sort(table->node_ids, list_int_cmp);
}

static int
compare_shard_indexes(const void *left, const void *right)
{
	return ((const SwShard *) left)->index - ((const SwShard *) right)->index;
}

/* Routing by a layout with a hole in it would misplace rows. */
static void
order_shards(SwTable *table)
{
	qsort(table->shards, table->shard_count, sizeof(SwShard), compare_shard_indexes);
	if (table->shard_count == 0 ||
		table->shards[table->shard_count - 1].index != table->shard_count - 1)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("the catalog lacks shards of table \"%s\"", get_rel_name(table->relid))));
}

static void
describe_key(SwTable *table)
{
	get_atttypetypmodcoll(table->relid, table->key, &table->key_type, &table->key_typmod,
						  &table->key_collation);

	Oid opclass = GetDefaultOpClass(table->key_type, HASH_AM_OID);
	Oid function = InvalidOid;

	if (OidIsValid(opclass))
	{
		table->key_family = get_opclass_family(opclass);
		table->key_hash_type = get_opclass_input_type(opclass);
		function = get_opfamily_proc(table->key_family, table->key_hash_type, table->key_hash_type,
									 HASHEXTENDED_PROC);
	}
	if (!OidIsValid(function))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an extended hash function for type %s",
							   format_type_be(table->key_type))));
	fmgr_info(function, &table->key_hash);
}

static SwTable *
read_table(Oid relid)
{
	SwTable *table = NULL;
	SwCatalogScan scan;

	sw_catalog_scan_begin(&scan, "layout", "layout_relid_key", F_OIDEQ, ObjectIdGetDatum(relid));
	if (sw_catalog_scan_next(&scan))
	{
		table = palloc0(sizeof(SwTable));
		table->relid = relid;
		table->layout_id = DatumGetInt32(sw_catalog_scan_value(&scan, "layout_id"));
		table->kind = DatumGetChar(sw_catalog_scan_value(&scan, "kind"));
		table->colocation_id = DatumGetInt32(sw_catalog_scan_value(&scan, "colocation_id"));
		table->key = DatumGetInt16(sw_catalog_scan_value(&scan, "key_attnum"));
		table->family = sw_hierarchy_top(relid);
		table->is_root = DatumGetBool(sw_catalog_scan_value(&scan, "is_root"));
		table->remote = read_remote_name(&scan);
	}
	sw_catalog_scan_end(&scan);
	if (table != NULL)
		read_shards(table);
	return table;
}

static SwTable *
load_table(Oid relid)
{
	for (;;)
	{
		uint64 before = sw_catalog_invalidations();
		MemoryContext memory =
			AllocSetContextCreate(CurrentMemoryContext, "shardwright table", ALLOCSET_SMALL_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(memory);
		SwTable *table = read_table(relid);

		if (table != NULL && before == sw_catalog_invalidations())
		{
			order_shards(table);
			if (table->key != InvalidAttrNumber)
				describe_key(table);
		}
		MemoryContextSwitchTo(caller);

		bool current = before == sw_catalog_invalidations();

		if (current && table != NULL)
			MemoryContextSetParent(memory, CacheMemoryContext);
		else
			MemoryContextDelete(memory);
		if (current)
			return table;
	}
}

/* The remainders that the table's import still lacks, or NULL. */
static char *
read_missing_remainders(Oid relid)
{
	char *missing = NULL;
	SwCatalogScan scan;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return NULL;
	sw_catalog_scan_begin(&scan, "partial_import", "partial_import_pkey", F_OIDEQ,
						  ObjectIdGetDatum(relid));
	if (sw_catalog_scan_next(&scan))
		missing = TextDatumGetCString(sw_catalog_scan_value(&scan, "missing"));
	sw_catalog_scan_end(&scan);
	return missing;
}

/* It lasts until the next invalidation. NULL for what cannot be sharded. */
static TableEntry *
find_entry(Oid relid)
{
	if (relid < FirstNormalObjectId || !sw_catalog_installed())
		return NULL;
	if (unlikely(entries == NULL))
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(TableEntry)};

		entries = hash_create("shardwright tables", 64, &control, HASH_ELEM | HASH_BLOBS);
	}

	TableEntry *entry = hash_search(entries, &relid, HASH_FIND, NULL);

	if (unlikely(entry == NULL))
	{
		bool is_partial = read_missing_remainders(relid) != NULL;
		SwTable *table = load_table(relid);

		entry = hash_search(entries, &relid, HASH_ENTER, NULL);
		*entry =
			(TableEntry){.relid = relid, .table = table, .is_partial = is_partial && table == NULL};
	}
	return entry;
}

const SwTable *
sw_catalog_table(Oid relid)
{
	const TableEntry *entry = find_entry(relid);

	if (entry == NULL || likely(!entry->is_partial))
		return entry != NULL ? entry->table : NULL;

	const char *missing = read_missing_remainders(relid);

	if (missing != NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" lacks %s", get_rel_name(relid), missing),
						errhint("Import it from the servers that hold those partitions.")));
	(void) sw_catalog_forget_table(relid);
	return sw_catalog_table(relid);
}

bool
sw_catalog_is_partial(Oid relid)
{
	return sw_catalog_installed() && read_missing_remainders(relid) != NULL;
}

/* Whether the snapshot misses the transaction that wrote the table's row in this catalog table. */
static bool
predates_row(Oid relid, Snapshot snapshot, const char *table, const char *index, bool *is_old)
{
	uint64 before = sw_catalog_invalidations();
	bool predates = false;
	bool old = true;
	SwCatalogScan scan;

	if (*is_old)
		return false;
	sw_catalog_scan_begin(&scan, table, index, F_OIDEQ, ObjectIdGetDatum(relid));
	while (sw_catalog_scan_next(&scan))
	{
		TransactionId writer = HeapTupleHeaderGetXmin(scan.row->t_data);

		old = old && TransactionIdPrecedes(writer, TransactionXmin);
		predates = predates || (!TransactionIdIsCurrentTransactionId(writer) &&
								XidInMVCCSnapshot(writer, snapshot));
	}
	sw_catalog_scan_end(&scan);
	if (before == sw_catalog_invalidations())
		*is_old = old;
	return predates;
}

bool
sw_catalog_predates_layout(Oid relid, Snapshot snapshot)
{
	TableEntry *entry = find_entry(relid);

	return entry != NULL && entry->table != NULL &&
		   predates_row(relid, snapshot, "layout", "layout_relid_key", &entry->layout_is_old);
}

bool
sw_catalog_predates_refill(Oid relid, Snapshot snapshot)
{
	TableEntry *entry = find_entry(relid);

	return entry != NULL &&
		   predates_row(relid, snapshot, "refill", "refill_pkey", &entry->refill_is_old);
}

const SwTable *
sw_catalog_distributed_table(Oid relid)
{
	const SwTable *table = sw_catalog_table(relid);

	return table != NULL && table->kind == SW_TABLE_DISTRIBUTED ? table : NULL;
}

static bool
forget_entry(TableEntry *entry)
{
	SwTable *table = entry->table;

	if (table != NULL)
		sw_catalog_retire(GetMemoryChunkContext(table));
	hash_search(entries, &entry->relid, HASH_REMOVE, NULL);
	return table != NULL;
}

bool
sw_catalog_forget_table(Oid relid)
{
	TableEntry *entry;

	if (entries == NULL)
		return false;
	if (OidIsValid(relid))
	{
		entry = hash_search(entries, &relid, HASH_FIND, NULL);
		return entry != NULL && forget_entry(entry);
	}

	HASH_SEQ_STATUS all;

	hash_seq_init(&all, entries);
	while ((entry = hash_seq_search(&all)) != NULL)
		forget_entry(entry);
	return true;
}

static bool
has_remote_name(const SwRemoteName *remote, int node_id, const char *schema, const char *name)
{
	return strcmp(remote->name, name) == 0 &&
		   strcmp(sw_catalog_schema_on(node_id, remote->schema), schema) == 0;
}

static Oid
find_cached_remote(int node_id, const char *schema, const char *name)
{
	List *tables = NIL;
	HASH_SEQ_STATUS all;
	TableEntry *entry;
	ListCell *cell;

	if (entries == NULL)
		return InvalidOid;
	hash_seq_init(&all, entries);
	while ((entry = hash_seq_search(&all)) != NULL)
	{
		if (entry->table != NULL)
			tables = lappend(tables, entry->table);
	}
	foreach(cell, tables)
	{
		const SwTable *table = lfirst(cell);

		if (has_remote_name(&table->remote, node_id, schema, name))
			return table->relid;
		for (int i = 0; i < table->shard_count; i++)
		{
			if (has_remote_name(&table->shards[i].remote, node_id, schema, name))
				return table->relid;
		}
	}
	return InvalidOid;
}

/* A statement looks its tables up before it reaches a worker, but the cache may have lost them. */
Oid
sw_catalog_table_of_remote(int node_id, const char *schema, const char *name)
{
	Oid relid = find_cached_remote(node_id, schema, name);
	SwCatalogScan scan;

	if (OidIsValid(relid))
		return relid;
	sw_catalog_scan_begin(&scan, "layout", NULL, InvalidOid, 0);
	while (sw_catalog_scan_next(&scan))
	{
		if (strcmp(sw_catalog_scan_name(&scan, "remote_name"), name) == 0)
			(void) sw_catalog_table(DatumGetObjectId(sw_catalog_scan_value(&scan, "relid")));
	}
	sw_catalog_scan_end(&scan);
	return find_cached_remote(node_id, schema, name);
}

/* Must agree with hash partitioning, which checks each row again on the worker. */
int
sw_catalog_shard_of_hash(const SwTable *table, uint64 hash)
{
	return (int) (hash_combine64(0, hash) % table->shard_count);
}

int
sw_catalog_shard_of_key(const SwTable *table, Datum key, bool isnull)
{
	if (isnull || table->key == InvalidAttrNumber)
		return 0;

	Datum hash = FunctionCall2Coll(unconstify(FmgrInfo *, &table->key_hash), table->key_collation,
								   key, UInt64GetDatum(HASH_PARTITION_SEED));

	return sw_catalog_shard_of_hash(table, DatumGetUInt64(hash));
}
