/*
 * The SQL that creates, changes and drops a schema, extension, collation or function on workers,
 * and that renames and drops a type.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "shape.h"
#include "ship.h"
#include "store.h"
#include "system_rows.h"

/* NULL for a null, and for a column that this version of PostgreSQL lacks. */
static char *
read_column(const SwObjectShape *shape, const char *column)
{
	Relation catalog = table_open(shape->class_id, AccessShareLock);
	HeapTuple row =
		get_catalog_object_by_oid(catalog, get_object_attnum_oid(shape->class_id), shape->id);
	int number = SPI_fnumber(RelationGetDescr(catalog), column);

	if (row == NULL)
		elog(ERROR, "could not find object %u", shape->id);

	char *value = number > 0 ? SPI_getvalue(row, RelationGetDescr(catalog), number) : NULL;

	table_close(catalog, AccessShareLock);
	return value;
}

static SwRemoteName
read_name(const SwObjectShape *shape, const char *schema_column, const char *name_column)
{
	return (SwRemoteName){get_namespace_name(atooid(read_column(shape, schema_column))),
						  read_column(shape, name_column)};
}

static void
describe_collation(SwObjectShape *shape)
{
	static const char *const settings[][2] = {{"collcollate", "lc_collate"},
											  {"collctype", "lc_ctype"},
											  {"colliculocale", "locale"},
											  {"colllocale", "locale"},
											  {"collicurules", "rules"}};
	char provider = read_column(shape, "collprovider")[0];
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, " (provider = %s, deterministic = %s",
					 provider == COLLPROVIDER_ICU	 ? "icu"
					 : provider == COLLPROVIDER_LIBC ? "libc"
													 : "builtin",
					 get_collation_isdeterministic(shape->id) ? "true" : "false");
	for (size_t i = 0; i < lengthof(settings); i++)
	{
		char *value = read_column(shape, settings[i][0]);

		if (value != NULL)
			appendStringInfo(&sql, ", %s = %s", settings[i][1], quote_literal_cstr(value));
	}
	appendStringInfoChar(&sql, ')');
	shape->kind = "COLLATION";
	shape->name = read_name(shape, "collnamespace", "collname");
	shape->definition = sql.data;
}

static void
describe_function(SwObjectShape *shape)
{
	Datum id = ObjectIdGetDatum(shape->id);
	Form_pg_proc form = sw_system_form(PROCOID, shape->id);
	char *command = TextDatumGetCString(DirectFunctionCall1(pg_get_functiondef, id));

	shape->kind = "FUNCTION";
	shape->name = (SwRemoteName){get_namespace_name(form->pronamespace), NameStr(form->proname)};
	shape->arguments = psprintf(
		"(%s)", TextDatumGetCString(DirectFunctionCall1(pg_get_function_identity_arguments, id)));

	char *opening = psprintf("CREATE OR REPLACE FUNCTION %s",
							 quote_qualified_identifier(shape->name.schema, shape->name.name));

	if (strncmp(command, opening, strlen(opening)) != 0)
		elog(ERROR, "unexpected function definition: %s", command);
	shape->definition = command + strlen(opening);
}

SwObjectShape *
sw_object_shape_of(Oid class_id, Oid object_id)
{
	SwObjectShape *shape = palloc(sizeof(SwObjectShape));
	SwPrintState printing;

	*shape = (SwObjectShape){class_id, object_id, sw_store_object_identity(class_id, object_id),
							 .arguments = ""};
	sw_ship_print_begin(&printing);
	if (class_id == CollationRelationId)
		describe_collation(shape);
	else if (class_id == ProcedureRelationId)
		describe_function(shape);
	else if (class_id == TypeRelationId)
	{
		shape->kind = "TYPE";
		shape->name = sw_types_name(object_id);
		shape->type = sw_types_shape(object_id);
	}
	else if (class_id == ExtensionRelationId)
	{
		shape->kind = "EXTENSION";
		shape->name = read_name(shape, "extnamespace", "extname");
		shape->definition = quote_literal_cstr(read_column(shape, "extversion"));
	}
	else
	{
		shape->kind = "SCHEMA";
		shape->name.name = get_namespace_name(object_id);
	}
	sw_ship_print_end(&printing);
	return shape;
}

static bool
has_bare_name(const SwObjectShape *shape)
{
	return shape->class_id == NamespaceRelationId || shape->class_id == ExtensionRelationId;
}

static bool
is_public_schema(const SwObjectShape *shape)
{
	return shape->class_id == NamespaceRelationId && strcmp(shape->name.name, "public") == 0;
}

static const char *
name_on(const SwScript *script, const SwObjectShape *shape)
{
	return has_bare_name(shape) ? quote_identifier(shape->name.name)
								: sw_catalog_quoted_name(script->node_id, &shape->name);
}

static const char *
schema_on(const SwScript *script, const SwObjectShape *shape)
{
	return quote_identifier(sw_catalog_schema_on(script->node_id, shape->name.schema));
}

static void
create_extension(SwScript *script, const SwObjectShape *shape)
{
	const SwNode *node = sw_catalog_node(script->node_id);
	char *message = psprintf("could not create extension \"%s\" on worker %s:%d", shape->name.name,
							 node->host, node->port);

	sw_scripts_add_guarded(
		script,
		psprintf("CREATE EXTENSION IF NOT EXISTS %s SCHEMA %s VERSION %s", name_on(script, shape),
				 schema_on(script, shape), shape->definition),
		"undefined_file OR feature_not_supported OR invalid_parameter_value OR "
		"insufficient_privilege",
		psprintf("RAISE USING ERRCODE = SQLSTATE, MESSAGE = %s, DETAIL = SQLERRM, HINT = %s",
				 quote_literal_cstr(message),
				 "'Install its files on that server. If the login may not create it, have a "
				 "superuser create it in that database.'"));
}

void
sw_object_create(List *scripts, const SwObjectShape *shape)
{
	ListCell *cell;

	/* Collations there were imported from the system, or else are a superuser's business. */
	if (is_public_schema(shape) ||
		(shape->class_id == CollationRelationId && strcmp(shape->name.schema, "pg_catalog") == 0))
		return;
	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		if (shape->class_id == ExtensionRelationId)
			create_extension(script, shape);
		else if (shape->class_id == NamespaceRelationId)
			appendStringInfo(&script->sql, "CREATE SCHEMA IF NOT EXISTS %s;\n",
							 name_on(script, shape));
		else
			appendStringInfo(&script->sql, "CREATE %s%s %s%s;\n",
							 shape->class_id == ProcedureRelationId ? "OR REPLACE " : "",
							 shape->kind, name_on(script, shape), shape->definition);
	}
}

static bool
differ(const char *left, const char *right)
{
	return left != NULL && strcmp(left, right) != 0;
}

/* One statement changes the name or the schema, never both. */
void
sw_object_alter(List *scripts, const SwObjectShape *before, const SwObjectShape *after)
{
	bool redefined = differ(before->definition, after->definition);
	ListCell *cell;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);
		char *alter =
			psprintf("ALTER %s %s%s", before->kind, name_on(script, before), before->arguments);

		if (differ(before->name.name, after->name.name))
			appendStringInfo(&script->sql, "%s RENAME TO %s;\n", alter,
							 quote_identifier(after->name.name));
		if (differ(before->name.schema, after->name.schema))
			appendStringInfo(&script->sql, "%s SET SCHEMA %s;\n", alter, schema_on(script, after));
		if (redefined && after->class_id == ExtensionRelationId)
			appendStringInfo(&script->sql, "%s UPDATE TO %s;\n", alter, after->definition);
	}
	if (redefined && after->class_id == ProcedureRelationId)
		sw_object_create(scripts, after);
	if (after->type != NULL)
		sw_types_alter(scripts, before->type, after->type);
}

void
sw_object_drop(List *scripts, const SwObjectShape *shape)
{
	ListCell *cell;

	if (is_public_schema(shape))
		return;
	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);
		char *drop = psprintf("DROP %s IF EXISTS %s%s", shape->kind, name_on(script, shape),
							  shape->arguments);

		/* It may have been there before we were, and be in use by others. */
		sw_scripts_add_guarded(script, drop,
							   "dependent_objects_still_exist OR insufficient_privilege", "NULL");
	}
}
