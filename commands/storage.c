/*
 * How a table is stored, which a distributed table's parent must remember for its shards.
 *
 * A partitioned table has no access method, but the parent keeps its dependency on one. It also
 * keeps its storage parameters, and those of the toast table that it has lost.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "catalog/toasting.h"
#include "commands/defrem.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "commands.h"
#include "system_rows.h"
#include "tree.h"

#define TOAST_NAMESPACE "toast"
#define TOAST_PREFIX TOAST_NAMESPACE "."

PG_FUNCTION_INFO_V1(sw_access_method);

Oid
sw_storage_access_method(Oid relid)
{
	const SwTable *table = sw_catalog_table(relid);
	Form_pg_class form = sw_system_form(RELOID, relid);

	if (table != NULL && table->is_root)
		return InvalidOid;
	return form->relkind == RELKIND_PARTITIONED_TABLE && table != NULL
			   ? sw_storage_kept_access_method(relid)
			   : form->relam;
}

Oid
sw_storage_kept_access_method(Oid relid)
{
	List *dependencies = sw_system_dependencies(RelationRelationId, relid, false);
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->refclassid == AccessMethodRelationId)
			return dependency->refobjid;
	}
	return HEAP_TABLE_AM_OID;
}

Datum
sw_access_method(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	char *name = SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid))
					 ? get_am_name(sw_storage_access_method(relid))
					 : NULL;

	if (name == NULL)
		PG_RETURN_NULL();
	return DirectFunctionCall1(namein, CStringGetDatum(name));
}

static List *
stored_options(Oid relid)
{
	bool isnull;
	Datum stored =
		SysCacheGetAttr(RELOID, sw_system_row(RELOID, relid), Anum_pg_class_reloptions, &isnull);

	return isnull ? NIL : untransformRelOptions(stored);
}

List *
sw_storage_options(Oid relid)
{
	Oid toast = ((Form_pg_class) sw_system_form(RELOID, relid))->reltoastrelid;
	List *options = stored_options(relid);
	ListCell *cell;

	/* A table that is being dropped may have lost it already. */
	List *of_toast =
		SearchSysCacheExists1(RELOID, ObjectIdGetDatum(toast)) ? stored_options(toast) : NIL;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (strncmp(option->defname, TOAST_PREFIX, strlen(TOAST_PREFIX)) != 0)
			continue;
		option->defnamespace = TOAST_NAMESPACE;
		option->defname += strlen(TOAST_PREFIX);
	}
	foreach(cell, of_toast)
		lfirst_node(DefElem, cell)->defnamespace = TOAST_NAMESPACE;
	return list_concat(options, of_toast);
}

/* As pg_class has them: those of one namespace, or NULL for those of none. */
static Datum
encode_options(List *options, const char *namespace)
{
	static char *namespaces[] = {TOAST_NAMESPACE, NULL};

	return transformRelOptions((Datum) 0, options, namespace, (void *) namespaces, false, false);
}

Datum
sw_storage_toast_options(Oid relid)
{
	return encode_options(sw_storage_options(relid), TOAST_NAMESPACE);
}

static void
store_options(Oid relid, Datum options)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	int column = Anum_pg_class_reloptions;
	bool isnull = options == (Datum) 0;
	HeapTuple row = heap_modify_tuple_by_cols(
		sw_system_row(RELOID, relid), RelationGetDescr(classes), 1, &column, &options, &isnull);

	CatalogTupleUpdate(classes, &row->t_self, row);
	table_close(classes, RowExclusiveLock);
	CommandCounterIncrement();
}

void
sw_storage_keep_toast_options(Oid relid)
{
	List *options = sw_storage_options(relid);
	ListCell *cell;

	if (encode_options(options, TOAST_NAMESPACE) == (Datum) 0)
		return;
	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (option->defnamespace != NULL)
			option->defname = psprintf(TOAST_PREFIX "%s", option->defname);
		option->defnamespace = NULL;
	}
	store_options(relid, encode_options(options, NULL));
}

void
sw_storage_create_toast_table(Oid relid)
{
	List *options = sw_storage_options(relid);
	Datum of_toast = encode_options(options, TOAST_NAMESPACE);

	if (of_toast != (Datum) 0)
		store_options(relid, encode_options(options, NULL));
	NewRelationCreateToastTable(relid, of_toast);
}
