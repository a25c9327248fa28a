/*
 * The SQL that creates a table on a worker from its shape, and that drops it.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "holding.h"

static void
append_elements(const SwHolding *holding, const SwShape *shape)
{
	StringInfo sql = holding->sql;
	int start = sql->len;
	ListCell *cell;

	foreach(cell, shape->columns)
		appendStringInfo(sql, "%s%s", sql->len > start ? ", " : "",
						 sw_holding_column(holding, lfirst(cell)));
	foreach(cell, shape->checks)
	{
		const SwCheck *check = lfirst(cell);

		if (check->validated)
			appendStringInfo(sql, "%sCONSTRAINT %s CHECK (%s)", sql->len > start ? ", " : "",
							 check->part.name, check->expression);
	}
}

static void
create_tables(const SwHolding *holding, const SwShape *shape)
{
	const SwTable *table = shape->table;
	const char *persistence = shape->unlogged ? "UNLOGGED " : "";
	char *storage = table->is_root ? NULL
								   : psprintf("USING %s%s", shape->access_method,
											  sw_shape_with_clause(shape->options));
	ListCell *cell;

	appendStringInfo(holding->sql, "CREATE %sTABLE %s (", holding->shards == NIL ? persistence : "",
					 holding->root);
	append_elements(holding, shape);
	if (table->is_root)
		appendStringInfo(holding->sql, ") PARTITION BY %s;\n", shape->partition_key);
	else if (table->key == InvalidAttrNumber)
		appendStringInfo(holding->sql, ") %s;\n", storage);
	else
		appendStringInfo(holding->sql, ") PARTITION BY HASH (%s);\n",
						 ((SwPart *) sw_shape_find(shape->columns, table->key))->name);

	foreach(cell, holding->shards)
	{
		const SwShard *shard = lfirst(cell);

		appendStringInfo(holding->sql,
						 "CREATE SCHEMA %s;\nCREATE %sTABLE %s PARTITION OF %s "
						 "FOR VALUES WITH (MODULUS %d, REMAINDER %d) %s;\n",
						 sw_holding_schema(holding, &shard->remote), persistence,
						 sw_holding_name(holding, &shard->remote), holding->root,
						 table->shard_count, shard->index, storage);
	}
	foreach(cell, shape->columns)
		sw_holding_tune_column(holding, NULL, lfirst(cell));
}

void
sw_diff_create(List *scripts, const SwShape *shape)
{
	List *holdings = sw_holding_list(scripts, shape->table);
	ListCell *cell;

	foreach(cell, holdings)
		create_tables(lfirst(cell), shape);
}

void
sw_diff_complete(List *scripts, const SwShape *shape)
{
	List *holdings = sw_holding_list(scripts, shape->table);
	ListCell *cell;
	ListCell *part;

	foreach(cell, holdings)
	{
		/* Rows that were there before such a check need not pass it. */
		foreach(part, shape->checks)
		{
			if (!((const SwCheck *) lfirst(part))->validated)
				sw_holding_add_check(lfirst(cell), lfirst(part));
		}
		foreach(part, shape->indexes)
			sw_holding_add_index(lfirst(cell), lfirst(part));
	}
	if (shape->manifest != NULL)
		sw_diff_manifest(scripts, shape);
}

void
sw_diff_attach(List *scripts, const SwShape *shape)
{
	List *holdings = shape->parent != NULL ? sw_holding_list(scripts, shape->table) : NIL;
	ListCell *cell;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		appendStringInfo(holding->sql, "ALTER TABLE %s ATTACH PARTITION %s %s;\n",
						 sw_holding_name(holding, &shape->parent->remote), holding->root,
						 shape->bound);
	}
}

void
sw_diff_manifest(List *scripts, const SwShape *shape)
{
	List *holdings = sw_holding_list(scripts, shape->table);
	ListCell *cell;

	foreach(cell, holdings)
		appendStringInfo(((const SwHolding *) lfirst(cell))->sql,
						 "INSERT INTO shardwright.manifest VALUES (%d, %s) ON CONFLICT (layout_id) "
						 "DO UPDATE SET definition = excluded.definition;\n",
						 shape->table->layout_id, quote_literal_cstr(shape->manifest));
}

void
sw_diff_forget(List *scripts, const SwTable *table)
{
	List *holdings = sw_holding_list(scripts, table);
	ListCell *cell;

	foreach(cell, holdings)
		appendStringInfo(((const SwHolding *) lfirst(cell))->sql,
						 "DELETE FROM shardwright.manifest WHERE layout_id = %d;\n",
						 table->layout_id);
}

void
sw_diff_drop(List *scripts, const SwTable *table)
{
	List *holdings = sw_holding_list(scripts, table);
	ListCell *cell;
	ListCell *shard;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		appendStringInfo(holding->sql, "DROP TABLE IF EXISTS %s;\n", holding->root);
		foreach(shard, holding->shards)
			appendStringInfo(holding->sql, "DROP SCHEMA IF EXISTS %s;\n",
							 sw_holding_schema(holding, &((SwShard *) lfirst(shard))->remote));
	}
	sw_diff_forget(scripts, table);
}

/* A query would miss rows newer than the transaction's snapshot; validating a check does not. */
void
sw_diff_require_empty(List *scripts, const SwTable *table, const char *message, const char *hint)
{
	char *handler = psprintf("RAISE feature_not_supported USING MESSAGE = %s, HINT = %s",
							 quote_literal_cstr(message), quote_literal_cstr(hint));
	ListCell *cell;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);
		char *root = sw_catalog_quoted_name(script->node_id, &table->remote);

		if (list_member_int(table->node_ids, script->node_id))
			sw_scripts_add_guarded(
				script,
				psprintf("ALTER TABLE %s ADD CONSTRAINT shardwright_empty CHECK (false); "
						 "ALTER TABLE %s DROP CONSTRAINT shardwright_empty",
						 root, root),
				"check_violation", handler);
	}
}
