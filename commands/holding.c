/*
 * The tables that one worker has for a table of ours, and the SQL that adds parts to them.
 */
#include "postgres.h"

#include "access/toast_compression.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "compat.h"
#include "holding.h"

static SwHolding *
make_holding(SwScript *script, const SwTable *table)
{
	SwHolding *holding = palloc0(sizeof(SwHolding));

	holding->script = script;
	holding->sql = &script->sql;
	holding->node_id = script->node_id;
	holding->table = table;
	holding->root = sw_holding_name(holding, &table->remote);
	if (table->is_root)
		return holding;
	if (table->key == InvalidAttrNumber)
		holding->stores = list_make1(unconstify(SwRemoteName *, &table->remote));
	for (int i = 0; table->key != InvalidAttrNumber && i < table->shard_count; i++)
	{
		if (table->shards[i].node_id != script->node_id)
			continue;
		holding->shards = lappend(holding->shards, &table->shards[i]);
		holding->stores = lappend(holding->stores, &table->shards[i].remote);
	}
	return holding;
}

List *
sw_holding_list(List *scripts, const SwTable *table)
{
	List *holdings = NIL;
	ListCell *cell;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		if (table->kind == SW_TABLE_REFERENCE || list_member_int(table->node_ids, script->node_id))
			holdings = lappend(holdings, make_holding(script, table));
	}
	return holdings;
}

char *
sw_holding_name(const SwHolding *holding, const SwRemoteName *name)
{
	return sw_catalog_quoted_name(holding->node_id, name);
}

const char *
sw_holding_schema(const SwHolding *holding, const SwRemoteName *name)
{
	return quote_identifier(sw_catalog_schema_on(holding->node_id, name->schema));
}

/* The name that a worker would choose can be one that the user gives to another constraint. */
static char *
name_not_null(const SwHolding *holding, const SwColumn *column)
{
	return psprintf("CONSTRAINT shardwright_not_null_%d_%u", holding->table->layout_id,
					column->part.id);
}

char *
sw_holding_column(const SwHolding *holding, const SwColumn *column)
{
	char *sql = psprintf("%s %s", column->part.name, column->type);

	if (column->generation != NULL)
		sql = psprintf("%s %s", sql, column->generation);
	return column->not_null ? psprintf("%s %s NOT NULL", sql, name_not_null(holding, column)) : sql;
}

void
sw_holding_set_not_null(const SwHolding *holding, const SwColumn *column, bool may_have_it)
{
	if (SW_COMPAT_NOT_NULL_HAS_NAME && !may_have_it)
		appendStringInfo(holding->sql, "ALTER TABLE %s ADD %s NOT NULL %s;\n", holding->root,
						 name_not_null(holding, column), column->part.name);
	else
		appendStringInfo(holding->sql, "ALTER TABLE %s ALTER COLUMN %s SET NOT NULL;\n",
						 holding->root, column->part.name);
}

List *
sw_holding_indexed(const SwHolding *holding, const SwIndex *index)
{
	List *names = list_copy(holding->stores);

	if (index->on_parent && (holding->shards != NIL || holding->table->is_root))
		names = lappend(names, unconstify(SwRemoteName *, &holding->table->remote));
	return names;
}

void
sw_holding_add_errand(const SwHolding *holding, char *statement)
{
	holding->script->errands = lappend(holding->script->errands, statement);
}

void
sw_holding_lock_parent(const SwHolding *holding)
{
	if (holding->shards != NIL)
		appendStringInfo(holding->sql, "LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE;\n",
						 holding->root);
}

void
sw_holding_alter_stores(const SwHolding *holding, const char *action)
{
	ListCell *cell;

	sw_holding_lock_parent(holding);
	foreach(cell, holding->stores)
		appendStringInfo(holding->sql, "ALTER TABLE %s %s;\n",
						 sw_holding_name(holding, lfirst(cell)), action);
}

static const char *
storage_name(char storage)
{
	switch (storage)
	{
		case TYPSTORAGE_PLAIN:
			return "PLAIN";
		case TYPSTORAGE_EXTERNAL:
			return "EXTERNAL";
		case TYPSTORAGE_MAIN:
			return "MAIN";
		default:
			return "EXTENDED";
	}
}

void
sw_holding_tune_column(const SwHolding *holding, const SwColumn *old, const SwColumn *column)
{
	if (column->storage != (old != NULL ? old->storage : column->type_storage))
		sw_holding_alter_stores(holding,
								psprintf("ALTER COLUMN %s SET STORAGE %s", column->part.name,
										 storage_name(column->storage)));
	if (column->compression != (old != NULL ? old->compression : InvalidCompressionMethod))
		sw_holding_alter_stores(holding,
								psprintf("ALTER COLUMN %s SET COMPRESSION %s", column->part.name,
										 CompressionMethodIsValid(column->compression)
											 ? GetCompressionMethodName(column->compression)
											 : "DEFAULT"));
}

void
sw_holding_add_check(const SwHolding *holding, const SwCheck *check)
{
	appendStringInfo(holding->sql, "ALTER TABLE %s ADD CONSTRAINT %s CHECK (%s)%s;\n",
					 holding->root, check->part.name, check->expression,
					 check->validated ? "" : " NOT VALID");
}

char *
sw_holding_create_index(const SwIndex *index, const char *table, bool concurrently)
{
	if (index->is_constraint)
		return psprintf("ALTER TABLE %s ADD CONSTRAINT %s %s", table, index->part.name,
						index->definition);
	return psprintf("CREATE %sINDEX %s%s ON %s %s", index->unique ? "UNIQUE " : "",
					concurrently ? "CONCURRENTLY " : "", index->part.name, table,
					index->definition);
}

void
sw_holding_add_index(const SwHolding *holding, const SwIndex *index)
{
	List *names = sw_holding_indexed(holding, index);
	ListCell *cell;

	sw_holding_lock_parent(holding);
	foreach(cell, names)
		appendStringInfo(
			holding->sql, "%s;\n",
			sw_holding_create_index(index, sw_holding_name(holding, lfirst(cell)), false));
}
