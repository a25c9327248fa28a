/*
 * The SQL that changes the catalog.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog_scan.h"
#include "compat.h"
#include "store.h"

int
sw_store_add_node(const char *server_name, const char *public_schema)
{
	List *added =
		sw_store_run("INSERT INTO shardwright.node (server_name, public_schema, database_id) "
					 "VALUES ($1, $2, $3) RETURNING node_id",
					 "sso", server_name, public_schema, MyDatabaseId);

	sw_catalog_changed(InvalidOid);
	return linitial_int(added);
}

void
sw_store_rename_node(int node_id, const char *server_name)
{
	sw_store_run("UPDATE shardwright.node SET server_name = $2 WHERE node_id = $1", "is", node_id,
				 server_name);
	sw_catalog_changed(InvalidOid);
}

void
sw_store_drain_node(int node_id, bool draining)
{
	sw_store_run("UPDATE shardwright.node SET state = $2::\"char\" WHERE node_id = $1", "ii",
				 node_id, draining ? 'd' : 'a');
	sw_catalog_changed(InvalidOid);
}

void
sw_store_remove_node(int node_id)
{
	sw_store_run("DELETE FROM shardwright.node WHERE node_id = $1", "i", node_id);
	sw_catalog_changed(InvalidOid);
}

bool
sw_store_node_has_shards(int node_id)
{
	return sw_store_run("SELECT 1 FROM shardwright.shard WHERE node_id = $1 LIMIT 1", "i",
						node_id) != NIL;
}

int
sw_store_add_group(const SwGroup *group, bool is_default)
{
	return linitial_int(sw_store_run(
		"INSERT INTO shardwright.colocation (shard_count, key_type, key_collation, is_default) "
		"VALUES ($1, nullif($2, 0), nullif($3, 0)::regcollation::text, $4::bool) "
		"RETURNING colocation_id",
		"iooi", group->shard_count, group->key_type, group->key_collation, (int) is_default));
}

int
sw_store_default_group(const SwGroup *group)
{
	List *found =
		sw_store_run("SELECT colocation_id FROM shardwright.colocation c "
					 "WHERE is_default AND shard_count = $1 AND coalesce(key_type::oid, 0) = $2 "
					 "AND key_collation IS NOT DISTINCT FROM nullif($3, 0)::regcollation::text "
					 "AND EXISTS (SELECT FROM shardwright.layout l "
					 "WHERE l.colocation_id = c.colocation_id) ORDER BY 1 LIMIT 1",
					 "ioo", group->shard_count, group->key_type, group->key_collation);

	return found != NIL ? linitial_int(found) : 0;
}

bool
sw_store_group_is_default(int colocation_id)
{
	SwCatalogScan scan;

	sw_catalog_scan_begin(&scan, "colocation", "colocation_pkey", F_INT4EQ,
						  Int32GetDatum(colocation_id));

	bool is_default =
		sw_catalog_scan_next(&scan) && DatumGetBool(sw_catalog_scan_value(&scan, "is_default"));

	sw_catalog_scan_end(&scan);
	return is_default;
}

List *
sw_store_group_tables(int colocation_id)
{
	return sw_store_run("SELECT relid::oid FROM shardwright.layout "
						"WHERE colocation_id = $1 ORDER BY 1",
						"i", colocation_id);
}

void
sw_store_remove_group_if_empty(int colocation_id)
{
	sw_store_run("DELETE FROM shardwright.colocation WHERE colocation_id = $1 "
				 "AND NOT EXISTS (SELECT FROM shardwright.layout WHERE colocation_id = $1) "
				 "AND NOT EXISTS (SELECT FROM shardwright.tenant WHERE colocation_id = $1)",
				 "i", colocation_id);
}

List *
sw_store_group_placement(int colocation_id)
{
	return sw_store_run("SELECT node_id FROM shardwright.shard WHERE layout_id = "
						"(SELECT layout_id FROM shardwright.layout "
						"WHERE colocation_id = $1 LIMIT 1) ORDER BY shard_index",
						"i", colocation_id);
}

static void
add_layout(Oid relid, SwTableKind kind, int colocation_id, AttrNumber key, const List *placement,
		   bool is_root)
{
	sw_store_run(
		"WITH layout AS (INSERT INTO shardwright.layout "
		"(relid, kind, colocation_id, key_attnum, remote_schema, remote_name, is_root) "
		"VALUES ($1, $2::\"char\", $3, $4, $5, $6, $8::bool) RETURNING layout_id), "
		"shards AS MATERIALIZED (SELECT nextval('shardwright.shard_shard_id_seq') AS id, node, n "
		"FROM unnest($7) WITH ORDINALITY p(node, n)) "
		"INSERT INTO shardwright.shard "
		"(shard_id, layout_id, shard_index, node_id, remote_schema, remote_name) "
		"SELECT id, layout_id, n - 1, node, CASE WHEN $4 = 0 OR $8::bool THEN $5 "
		"ELSE '" SW_SHARD_SCHEMA_PREFIX "' || id END, $6 FROM layout, shards",
		"oiiissli", relid, (int) kind, colocation_id, (int) key,
		get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), placement,
		(int) is_root);
	sw_catalog_changed(relid);
}

void
sw_store_add_table(Oid relid, SwTableKind kind, int colocation_id, AttrNumber key,
				   const List *placement)
{
	add_layout(relid, kind, colocation_id, key, placement, false);
}

void
sw_store_add_root(Oid relid, int colocation_id, AttrNumber key, const List *placement)
{
	add_layout(relid, SW_TABLE_DISTRIBUTED, colocation_id, key, placement, true);
}

void
sw_store_rename_table(const SwTable *table, const SwRemoteName *name)
{
	bool has_shard_schemas = table->key != InvalidAttrNumber && !table->is_root;

	sw_store_run(
		"WITH layout AS (UPDATE shardwright.layout SET remote_schema = $2, remote_name = $3 "
		"WHERE layout_id = $1) "
		"UPDATE shardwright.shard SET remote_name = $3, "
		"remote_schema = CASE $4 WHEN 0 THEN $2::name ELSE remote_schema END WHERE layout_id = $1",
		"issi", table->layout_id, name->schema, name->name, (int) has_shard_schemas);
	sw_catalog_changed(table->relid);
}

void
sw_store_remove_table(int layout_id)
{
	sw_store_run("WITH layout AS (DELETE FROM shardwright.layout WHERE layout_id = $1), "
				 "imported AS (DELETE FROM shardwright.imported WHERE layout_id = $1) "
				 "DELETE FROM shardwright.shard WHERE layout_id = $1",
				 "i", layout_id);
}

List *
sw_store_tables(SwTableKind kind)
{
	return sw_store_run("SELECT relid::oid FROM shardwright.layout "
						"WHERE kind = $1::\"char\" ORDER BY 1",
						"i", (int) kind);
}

void
sw_store_regroup_table(const SwTable *table, int colocation_id)
{
	sw_store_run("UPDATE shardwright.layout SET colocation_id = $2 WHERE layout_id = $1", "ii",
				 table->layout_id, colocation_id);
	sw_catalog_changed(table->relid);
}

/* The rows of dropped tables do no harm, and go when there is occasion. */
void
sw_store_note_refill(Oid relid)
{
	sw_store_run("DELETE FROM shardwright.refill WHERE ctid = ANY (ARRAY("
				 "SELECT ctid FROM shardwright.refill WHERE relid = $1 "
				 "OR NOT EXISTS (SELECT FROM pg_class WHERE oid = relid) FOR UPDATE SKIP LOCKED))",
				 "o", relid);
	sw_store_run("INSERT INTO shardwright.refill VALUES ($1) "
				 "ON CONFLICT (relid) DO UPDATE SET relid = $1",
				 "o", relid);
	sw_catalog_changed(relid);
}

char *
sw_store_import_undo(int layout_id, int node_id)
{
	SwCatalogScan scan;
	char *undo = NULL;

	sw_catalog_scan_begin(&scan, "imported", "imported_pkey", F_INT4EQ, Int32GetDatum(layout_id));
	while (sw_catalog_scan_next(&scan))
	{
		if (DatumGetInt32(sw_catalog_scan_value(&scan, "node_id")) == node_id)
			undo = TextDatumGetCString(sw_catalog_scan_value(&scan, "undo"));
	}
	sw_catalog_scan_end(&scan);
	return undo;
}

void
sw_store_remove_partial_import(Oid relid)
{
	sw_store_run("DELETE FROM shardwright.partial_import WHERE relid = $1", "o", relid);
}
