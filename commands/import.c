/*
 * IMPORT FOREIGN SCHEMA: the statement, and the steps that its SQL functions cannot take alone.
 *
 * All of it is one transaction with the workers, so an error or a crash leaves them as they were.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "convert.h"
#include "import.h"
#include "keys.h"
#include "statistics.h"
#include "tree.h"

PG_FUNCTION_INFO_V1(sw_import_announce);
PG_FUNCTION_INFO_V1(sw_import_strip);
PG_FUNCTION_INFO_V1(sw_import_share);
PG_FUNCTION_INFO_V1(sw_import_join_group);
PG_FUNCTION_INFO_V1(sw_import_record);
PG_FUNCTION_INFO_V1(sw_import_own_duties);
PG_FUNCTION_INFO_V1(sw_import_adopt);
PG_FUNCTION_INFO_V1(sw_import_enforce);

static Datum
listed_names(const ImportForeignSchemaStmt *statement)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, statement->table_list)
		accumArrayResult(names, CStringGetTextDatum(lfirst_node(RangeVar, cell)->relname), false,
						 TEXTOID, CurrentMemoryContext);
	return makeArrayResult(names, CurrentMemoryContext);
}

static void
check_statement(const ImportForeignSchemaStmt *statement)
{
	if (statement->options != NIL)
		ereport(ERROR, (errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
						errmsg("invalid option \"%s\"",
							   linitial_node(DefElem, statement->options)->defname),
						errhint("IMPORT FOREIGN SCHEMA has no options. \"" SW_TAKEOVER_OPTION
								"\" is an option of CREATE SERVER.")));

	/* An older snapshot could miss rows there, and parts of the tables' definitions. */
	if (IsolationUsesXactSnapshot())
		sw_refuse("cannot import tables at this isolation level", "Use READ COMMITTED.");
	if (isAnyTempNamespace(LookupCreationNamespace(statement->local_schema)))
		sw_refuse("cannot import tables into a temporary schema", "Use another schema.");
	sw_objects_check_schema_name(statement->local_schema);
	sw_objects_check_schema_name(statement->remote_schema);
	if (strcmp(statement->local_schema, SW_PARTITION_SCHEMA) == 0 ||
		strcmp(statement->remote_schema, SW_PARTITION_SCHEMA) == 0)
		sw_refuse("cannot import tables from or into schema \"" SW_PARTITION_SCHEMA "\"",
				  "Use another schema.");
}

/* Our own functions are no context for the user, but the definition that failed is. */
static void
throw_without_frames(MemoryContext memory)
{
	MemoryContextSwitchTo(memory);

	ErrorData *error = CopyErrorData();
	char *frames = error->context != NULL ? strstr(error->context, "\nSQL statement") : NULL;

	FlushErrorState();
	if (frames != NULL && strncmp(error->context, SW_IMPORTING, strlen(SW_IMPORTING)) == 0)
		*frames = '\0';
	else
		error->context = NULL;
	ThrowErrorData(error);
}

void
sw_import_schema(const ImportForeignSchemaStmt *statement, const ForeignServer *server)
{
	const SwNode *node = sw_membership_node_of(server->serverid);

	if (node == NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("server \"%s\" is not a worker", server->servername),
						errhint("Create its user mapping FOR PUBLIC first.")));
	check_statement(statement);

	MemoryContext memory = CurrentMemoryContext;

	PG_TRY();
	{
		(void) OidFunctionCall5(sw_catalog_own_function("import_schema"), Int32GetDatum(node->id),
								CStringGetTextDatum(statement->remote_schema),
								CStringGetTextDatum(statement->local_schema),
								listed_names(statement),
								BoolGetDatum(statement->list_type == FDW_IMPORT_SCHEMA_LIMIT_TO));
	}
	PG_CATCH();
	{
		throw_without_frames(memory);
	}
	PG_END_TRY();
}

bool
sw_import_takes_over(const ForeignServer *server)
{
	ListCell *cell;

	foreach(cell, server->options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, SW_TAKEOVER_OPTION) == 0)
			return defGetBoolean(lfirst(cell));
	}
	return false;
}

void
sw_import_take_over(int node_id)
{
	(void) OidFunctionCall1(sw_catalog_own_function("take_over"), Int32GetDatum(node_id));
}

static List *
list_of(Datum array, bool oids)
{
	ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	List *list = NIL;
	Datum value;
	bool isnull;

	while (array_iterate(elements, &value, &isnull))
		list = oids ? lappend_oid(list, DatumGetObjectId(value))
					: lappend_int(list, DatumGetInt32(value));
	return list;
}

List *
sw_import_shared_objects(int node_id, Oid class_id)
{
	List *object_ids = sw_store_objects(class_id);
	ArrayBuildState *wanted = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	if (object_ids == NIL)
		return NIL;
	foreach(cell, object_ids)
		accumArrayResult(wanted, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID,
						 CurrentMemoryContext);
	return list_of(OidFunctionCall3(sw_catalog_own_function("shared_objects"),
									Int32GetDatum(node_id), ObjectIdGetDatum(class_id),
									makeArrayResult(wanted, CurrentMemoryContext)),
				   true);
}

Datum
sw_import_announce(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();
	sw_catalog_changed(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

Datum
sw_import_strip(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();
	LockRelationOid(PG_GETARG_OID(0), AccessExclusiveLock);
	sw_tree_strip(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

/* Counts the object as being on every worker, and creates it on the given ones. */
Datum
sw_import_share(PG_FUNCTION_ARGS)
{
	List *node_ids = list_of(PG_GETARG_DATUM(2), false);
	List *nodes = NIL;
	ListCell *cell;

	sw_membership_require_administrator();
	foreach(cell, node_ids)
		nodes = lappend(nodes, unconstify(SwNode *, sw_catalog_node(lfirst_int(cell))));

	List *everywhere = sw_scripts_for(sw_catalog_nodes());
	List *lacking = sw_scripts_for(nodes);

	if (PG_GETARG_OID(0) != NamespaceRelationId)
		sw_objects_provide_for(everywhere, PG_GETARG_OID(0), PG_GETARG_OID(1));
	sw_scripts_run(everywhere);
	sw_objects_provide_one(lacking, PG_GETARG_OID(0), PG_GETARG_OID(1));
	sw_scripts_run(lacking);
	PG_RETURN_VOID();
}

/* Can a table with this placement be in the group? The answer holds until the transaction ends. */
Datum
sw_import_join_group(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();

	List *node_ids = sw_colocation_join(PG_GETARG_INT32(0)).node_ids;

	PG_RETURN_BOOL(node_ids == NIL || equal(node_ids, list_of(PG_GETARG_DATUM(1), false)));
}

/* Gives a table its layout: the table, group, key, placement, and its schema on the workers. */
Datum
sw_import_record(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	char *key_name = text_to_cstring(PG_GETARG_TEXT_PP(2));
	List *placement = list_of(PG_GETARG_DATUM(3), false);
	AttrNumber key = InvalidAttrNumber;
	SwGroup group;

	sw_membership_require_administrator();
	sw_eligible_check_table(relid, SW_TABLE_DISTRIBUTED);
	if (key_name[0] != '\0')
		key = sw_convert_find_key(relid, key_name, &group);
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		sw_store_add_root(relid, PG_GETARG_INT32(1), key, placement);
	else
		sw_store_add_table(relid, SW_TABLE_DISTRIBUTED, PG_GETARG_INT32(1), key, placement);
	sw_store_rename_table(
		sw_catalog_table(relid),
		&(SwRemoteName){text_to_cstring(PG_GETARG_TEXT_PP(4)), get_rel_name(relid)});
	PG_RETURN_VOID();
}

/* The table's checks, or its generated columns, that only the coordinator computes. Quoted. */
Datum
sw_import_own_duties(PG_FUNCTION_ARGS)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	bool of_columns = PG_GETARG_BOOL(1);
	ListCell *cell;

	sw_membership_require_administrator();

	const SwShape *shape = sw_shape_of(PG_GETARG_OID(0));

	foreach(cell, of_columns ? shape->columns : shape->local_checks)
	{
		const SwPart *part = lfirst(cell);
		const SwColumn *column = (const SwColumn *) part;

		if (!of_columns || (column->formula != NULL && column->generation == NULL))
			accumArrayResult(names, CStringGetTextDatum(part->name), false, TEXTOID,
							 CurrentMemoryContext);
	}
	return makeArrayResult(names, CurrentMemoryContext);
}

/* The workers hold the table under the names that its layout has. */
Datum
sw_import_adopt(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	List *scripts = sw_scripts_for(sw_catalog_nodes());

	sw_membership_require_administrator();
	sw_objects_provide(scripts, relid);
	sw_eligible_check_parts(sw_catalog_table(relid));

	SwShape *shape = sw_shape_of(relid);

	sw_diff_manifest(scripts, shape);
	sw_scripts_run(scripts);
	if (!shape->table->is_root)
		sw_tree_build(relid, sw_tree_estimate(relid));
	PG_RETURN_VOID();
}

/* Once all of the tables have been adopted. */
Datum
sw_import_enforce(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	sw_membership_require_administrator();
	if (!get_rel_relispartition(relid))
		sw_statistics_gather(relid);
	sw_keys_sync(relid, true);
	PG_RETURN_VOID();
}
