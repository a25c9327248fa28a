/*
 * The list of distributed schemas. It holds names, because pg_upgrade changes a schema's OID.
 *
 * Every new table asks about its schema, so lookups plan no query.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog_scan.h"
#include "store.h"

/* Schemas are still being dropped when our catalog has gone, if the extension goes with them. */
static bool
can_be_read(void)
{
	return sw_catalog_installed() &&
		   OidIsValid(get_relname_relid("tenant_pkey", get_namespace_oid(SW_SCHEMA, true)));
}

SwTenant
sw_store_tenant(const char *schema)
{
	SwTenant tenant = {0};
	SwCatalogScan scan;
	NameData name;

	if (schema == NULL || !can_be_read())
		return tenant;
	namestrcpy(&name, schema);
	sw_catalog_scan_begin(&scan, "tenant", "tenant_pkey", F_NAMEEQ, NameGetDatum(&name));
	if (sw_catalog_scan_next(&scan))
		tenant = (SwTenant){DatumGetInt32(sw_catalog_scan_value(&scan, "colocation_id")),
							DatumGetInt32(sw_catalog_scan_value(&scan, "node_id"))};
	sw_catalog_scan_end(&scan);
	return tenant;
}

bool
sw_store_group_is_tenant(int colocation_id)
{
	SwCatalogScan scan;

	sw_catalog_scan_begin(&scan, "tenant", "tenant_colocation_key", F_INT4EQ,
						  Int32GetDatum(colocation_id));

	bool found = sw_catalog_scan_next(&scan);

	sw_catalog_scan_end(&scan);
	return found;
}

/* Transactions cannot count each other's new schemas, so their groups' ids break ties. */
static int
emptiest_node(int colocation_id)
{
	List *found = sw_store_run(
		"SELECT node_id FROM shardwright.node LEFT JOIN "
		"(SELECT node_id, count(*) FROM shardwright.tenant GROUP BY 1) t USING (node_id) "
		"WHERE state = 'a' ORDER BY coalesce(count, 0), "
		"(row_number() OVER (ORDER BY node_id) + $1) % count(*) OVER () LIMIT 1",
		"i", colocation_id);

	return found != NIL ? linitial_int(found) : 0;
}

void
sw_store_add_tenant(const char *schema)
{
	int colocation_id = sw_store_add_group(&(SwGroup){.shard_count = 1}, false);

	sw_store_run("INSERT INTO shardwright.tenant VALUES ($1, $2, $3)", "sii", schema, colocation_id,
				 emptiest_node(colocation_id));
}

void
sw_store_place_tenant(int colocation_id)
{
	sw_store_run("UPDATE shardwright.tenant SET node_id = $2 WHERE colocation_id = $1", "ii",
				 colocation_id, emptiest_node(colocation_id));
}

void
sw_store_rename_tenant(int colocation_id, const char *schema)
{
	sw_store_run("UPDATE shardwright.tenant SET schema_name = $2 WHERE colocation_id = $1", "is",
				 colocation_id, schema);
}

void
sw_store_remove_tenant(int colocation_id)
{
	sw_store_run("DELETE FROM shardwright.tenant WHERE colocation_id = $1", "i", colocation_id);
}
