/*
 * Finding the catalog, and keeping this backend's cache of it current.
 *
 * A change to a table's rows in the catalog is announced as an invalidation of that table, and any
 * other change as an invalidation of shardwright.node.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "catalog_scan.h"

#define CLUSTER_ID_SIZE 33

static bool presence_known = false;
static Oid schema_id = InvalidOid; /* invalid when the extension is not installed */
static Oid node_table_id = InvalidOid;
static char cluster_id[CLUSTER_ID_SIZE]; /* empty until the cluster's row is read */
static bool upgrading;

static uint64 generation = 1;
static uint64 invalidations = 0;
static MemoryContext retired = NULL;

static void
forget_everything(void)
{
	presence_known = false;
	cluster_id[0] = '\0';
	sw_catalog_forget_table(InvalidOid);
	sw_catalog_forget_nodes();
	sw_catalog_forget_objects();
	generation++;
}

static void
on_relation_change(Datum arg, Oid relid)
{
	invalidations++;

	/* A plan's SQL may name what workers now lack, or a function that a new type has shadowed. */
	if (OidIsValid(relid) && relid == node_table_id)
		ResetPlanCache();
	if (!OidIsValid(relid) || relid == node_table_id)
		forget_everything();
	else if (sw_catalog_forget_table(relid))
		generation++;
}

/* Creating or dropping the extension creates or drops its wrapper. */
static void
on_wrapper_change(Datum arg, int cache_id, uint32 hash)
{
	invalidations++;
	forget_everything();
}

static void
on_server_change(Datum arg, int cache_id, uint32 hash)
{
	invalidations++;
	sw_catalog_forget_nodes();
}

static void
on_transaction_end(XactEvent event, void *arg)
{
	if (retired->firstchild != NULL &&
		(event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE))
		MemoryContextDeleteChildren(retired);
}

void
sw_catalog_init(void)
{
	retired = AllocSetContextCreate(TopMemoryContext, "shardwright retired", ALLOCSET_SMALL_SIZES);
	CacheRegisterRelcacheCallback(on_relation_change, 0);
	CacheRegisterSyscacheCallback(FOREIGNDATAWRAPPEROID, on_wrapper_change, 0);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_server_change, 0);

	/* Callbacks run newest first, so those of modules that start later can still use the cache. */
	RegisterXactCallback(on_transaction_end, NULL);
}

/* False while the install script runs, and under pg_upgrade, when the catalog is incomplete. */
bool
sw_catalog_installed(void)
{
	if (likely(presence_known))
		return OidIsValid(schema_id);
	if (!IsTransactionState() || !OidIsValid(MyDatabaseId) || IsBinaryUpgrade)
		return false;

	uint64 before = invalidations;
	Oid extension = get_extension_oid(SW_EXTENSION_NAME, true);

	if (creating_extension && CurrentExtensionObject == extension)
		return false;
	schema_id = OidIsValid(extension) ? get_namespace_oid(SW_SCHEMA, true) : InvalidOid;
	node_table_id = OidIsValid(schema_id) ? get_relname_relid("node", schema_id) : InvalidOid;
	if (!OidIsValid(node_table_id))
		schema_id = InvalidOid;
	presence_known = before == invalidations;
	return OidIsValid(schema_id);
}

Oid
sw_catalog_relid(const char *name)
{
	Oid relid = sw_catalog_installed() ? get_relname_relid(name, schema_id) : InvalidOid;

	if (!OidIsValid(relid))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("catalog relation \"%s.%s\" does not exist", SW_SCHEMA, name)));
	return relid;
}

Oid
sw_catalog_owner(void)
{
	Oid relid = sw_catalog_relid("node");
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relid);

	Oid owner = ((Form_pg_class) GETSTRUCT(row))->relowner;

	ReleaseSysCache(row);
	return owner;
}

/* An invalidation during the scan may be of a newer row. */
static void
read_cluster(void)
{
	while (cluster_id[0] == '\0')
	{
		uint64 before = invalidations;
		SwCatalogScan scan;

		sw_catalog_scan_begin(&scan, "cluster", NULL, InvalidOid, 0);
		if (!sw_catalog_scan_next(&scan))
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("catalog table \"cluster\" is empty")));

		char *id = TextDatumGetCString(sw_catalog_scan_value(&scan, "cluster_id"));

		upgrading = DatumGetBool(sw_catalog_scan_value(&scan, "upgrading"));
		sw_catalog_scan_end(&scan);
		if (before == invalidations)
			strlcpy(cluster_id, id, sizeof(cluster_id));
	}
}

const char *
sw_catalog_cluster_id(void)
{
	read_cluster();
	return pstrdup(cluster_id);
}

bool
sw_catalog_is_upgrading(void)
{
	if (!sw_catalog_installed())
		return false;
	read_cluster();
	return upgrading;
}

uint64
sw_catalog_generation(void)
{
	return generation;
}

uint64
sw_catalog_invalidations(void)
{
	return invalidations;
}

void
sw_catalog_changed(Oid relid)
{
	CacheInvalidateRelcacheByRelid(OidIsValid(relid) ? relid : sw_catalog_relid("node"));
	CommandCounterIncrement();
}

void
sw_catalog_retire(MemoryContext memory)
{
	MemoryContextSetParent(memory, retired);
}
