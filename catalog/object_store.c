/*
 * The list of the objects that were put on every worker.
 *
 * pg_upgrade keeps the OIDs of types only, so the others are listed by name. An entry starts with
 * the object's schema, which lets one statement follow a schema's new name.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog_scan.h"
#include "store.h"

#define SCHEMA_WORD "schema"

static char *
name_in_schema(Oid schema_id, const char *kind, const char *name)
{
	char *schema = get_namespace_name(schema_id);

	if (schema == NULL)
		return NULL;
	return psprintf("%s %s%s%s", quote_literal_cstr(schema), kind, name != NULL ? " " : "",
					name != NULL ? quote_literal_cstr(name) : "");
}

static char *
function_identity(Oid function_id)
{
	HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function_id));

	if (row == NULL)
		return NULL;

	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(row);
	char *identity = name_in_schema(function->pronamespace, "function", NameStr(function->proname));

	for (int i = 0; identity != NULL && i < function->pronargs; i++)
		identity = psprintf("%s %u", identity, function->proargtypes.values[i]);
	return identity;
}

static char *
collation_identity(Oid collation_id)
{
	HeapTuple row = SearchSysCacheCopy1(COLLOID, ObjectIdGetDatum(collation_id));

	if (row == NULL)
		return NULL;

	Form_pg_collation collation = (Form_pg_collation) GETSTRUCT(row);

	return name_in_schema(collation->collnamespace, "collation", NameStr(collation->collname));
}

/* NULL if the object is gone, or of a kind that is never listed. */
char *
sw_store_object_identity(Oid class_id, Oid object_id)
{
	char *name;

	switch (class_id)
	{
		case TypeRelationId:
			return psprintf("type %u", object_id);
		case ExtensionRelationId:
			name = get_extension_name(object_id);
			return name != NULL ? psprintf("extension %s", name) : NULL;
		case NamespaceRelationId:
			return name_in_schema(object_id, SCHEMA_WORD, NULL);
		case CollationRelationId:
			return collation_identity(object_id);
		case ProcedureRelationId:
			return function_identity(object_id);
		default:
			return NULL;
	}
}

/* Asked of every type that is dropped, a temporary table's too, so it plans no query. */
bool
sw_store_has_object(Oid class_id, Oid object_id)
{
	char *identity = sw_store_object_identity(class_id, object_id);
	SwCatalogScan scan;

	if (identity == NULL)
		return false;
	sw_catalog_scan_begin(&scan, "worker_object", "worker_object_pkey", F_TEXTEQ,
						  CStringGetTextDatum(identity));

	bool found = sw_catalog_scan_next(&scan);

	sw_catalog_scan_end(&scan);
	return found;
}

static void
change_list(Oid class_id, Oid object_id, const char *sql)
{
	sw_store_run(sql, "s", sw_store_object_identity(class_id, object_id));
	if (class_id != NamespaceRelationId)
		sw_catalog_changed(InvalidOid);
}

void
sw_store_add_object(Oid class_id, Oid object_id)
{
	change_list(class_id, object_id, "INSERT INTO shardwright.worker_object VALUES ($1)");
}

void
sw_store_remove_object(Oid class_id, Oid object_id)
{
	change_list(class_id, object_id, "DELETE FROM shardwright.worker_object WHERE identity = $1");
}

static char *
schema_part(const char *identity)
{
	return pnstrdup(identity, strlen(identity) - strlen(SCHEMA_WORD));
}

void
sw_store_rename_object(Oid class_id, Oid object_id, const char *old_identity)
{
	char *identity = sw_store_object_identity(class_id, object_id);

	if (class_id == NamespaceRelationId)
		sw_store_run("UPDATE shardwright.worker_object SET identity = $2 || "
					 "substr(identity, length($1) + 1) WHERE starts_with(identity, $1)",
					 "ss", schema_part(old_identity), schema_part(identity));
	else
		sw_store_run("UPDATE shardwright.worker_object SET identity = $2 WHERE identity = $1", "ss",
					 old_identity, identity);
	sw_catalog_changed(InvalidOid);
}

/* Only a worker that joins or leaves needs this, so it can afford to try each object. */
List *
sw_store_objects(Oid class_id)
{
	Relation catalog = table_open(class_id, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *object_ids = NIL;
	HeapTuple row;

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		bool isnull;
		Oid id = DatumGetObjectId(
			heap_getattr(row, get_object_attnum_oid(class_id), RelationGetDescr(catalog), &isnull));

		if ((id >= FirstNormalObjectId || class_id == NamespaceRelationId) &&
			sw_store_has_object(class_id, id))
			object_ids = lappend_oid(object_ids, id);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(object_ids, list_oid_cmp);
	return object_ids;
}
