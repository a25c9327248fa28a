/*
 * The SQL that takes a worker from one shape of a table to another.
 *
 * Columns and checks are changed on the worker's parent, which passes them down under the same
 * names. Indexes would get new names that way, so each shard gets its own first, and the parent's
 * then adopts them.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "shape.h"

/* The tables that one worker has for a table of ours. */
typedef struct Holding
{
	StringInfo sql;
	int node_id;
	char *root;	  /* the quoted name of the parent, or of the only table */
	List *shards; /* the parent's, as SwShard; NIL without a key */
} Holding;

static List *
holdings_of(List *scripts, const SwTable *table)
{
	List *holdings = NIL;
	ListCell *cell;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		if (table->kind == SW_TABLE_DISTRIBUTED &&
			!list_member_int(table->node_ids, script->node_id))
			continue;

		Holding *holding = palloc0(sizeof(Holding));

		holding->sql = &script->sql;
		holding->node_id = script->node_id;
		holding->root = sw_catalog_quoted_name(script->node_id, &table->remote);
		for (int i = 0; table->key != InvalidAttrNumber && i < table->shard_count; i++)
		{
			if (table->shards[i].node_id == script->node_id)
				holding->shards = lappend(holding->shards, &table->shards[i]);
		}
		holdings = lappend(holdings, holding);
	}
	return holdings;
}

static char *
shard_name(const Holding *holding, const SwShard *shard)
{
	return sw_catalog_quoted_name(holding->node_id, &shard->remote);
}

static const char *
schema_name(const Holding *holding, const SwRemoteName *name)
{
	return quote_identifier(sw_catalog_schema_on(holding->node_id, name->schema));
}

/* The tables that have a copy of the index, as SwRemoteName, the parent last. */
static List *
tables_with_index(const Holding *holding, const SwTable *table, const SwIndex *index)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, holding->shards)
		names = lappend(names, &((SwShard *) lfirst(cell))->remote);
	if (index->on_parent || holding->shards == NIL)
		names = lappend(names, unconstify(SwRemoteName *, &table->remote));
	return names;
}

static void
add_index(const Holding *holding, const SwTable *table, const SwIndex *index)
{
	List *names = tables_with_index(holding, table, index);
	ListCell *cell;

	foreach(cell, names)
	{
		char *name = sw_catalog_quoted_name(holding->node_id, lfirst(cell));

		if (index->is_constraint)
			appendStringInfo(holding->sql, "ALTER TABLE %s ADD CONSTRAINT %s %s;\n", name,
							 index->part.name, index->definition);
		else
			appendStringInfo(holding->sql, "CREATE %sINDEX %s ON %s %s;\n",
							 index->unique ? "UNIQUE " : "", index->part.name, name,
							 index->definition);
	}
}

static void
drop_index(const Holding *holding, const SwTable *table, const SwIndex *index)
{
	List *names = index->on_parent ? list_make1(unconstify(SwRemoteName *, &table->remote))
								   : tables_with_index(holding, table, index);
	ListCell *cell;

	foreach(cell, names)
	{
		if (index->is_constraint)
			appendStringInfo(holding->sql, "ALTER TABLE %s DROP CONSTRAINT %s;\n",
							 sw_catalog_quoted_name(holding->node_id, lfirst(cell)),
							 index->part.name);
		else
			appendStringInfo(holding->sql, "DROP INDEX %s.%s;\n",
							 schema_name(holding, lfirst(cell)), index->part.name);
	}
}

/* This renames the index's constraint too. */
static void
rename_index(const Holding *holding, const SwTable *table, const SwIndex *index, const char *name)
{
	List *names = tables_with_index(holding, table, index);
	ListCell *cell;

	foreach(cell, names)
		appendStringInfo(holding->sql, "ALTER INDEX %s.%s RENAME TO %s;\n",
						 schema_name(holding, lfirst(cell)), index->part.name, name);
}

static void
add_check(const Holding *holding, const SwCheck *check)
{
	appendStringInfo(holding->sql, "ALTER TABLE %s ADD CONSTRAINT %s CHECK (%s)%s;\n",
					 holding->root, check->part.name, check->expression,
					 check->validated ? "" : " NOT VALID");
}

static void
add_column(const Holding *holding, const SwColumn *column)
{
	appendStringInfo(holding->sql, "ALTER TABLE %s ADD COLUMN %s %s%s", holding->root,
					 column->part.name, column->definition, column->not_null ? " NOT NULL" : "");
	if (column->fill != NULL)
		appendStringInfo(holding->sql, " DEFAULT %s;\nALTER TABLE %s ALTER COLUMN %s DROP DEFAULT",
						 column->fill, holding->root, column->part.name);
	appendStringInfoString(holding->sql, ";\n");
}

static void
write_manifest(const Holding *holding, const SwShape *shape)
{
	appendStringInfo(holding->sql,
					 "INSERT INTO shardwright.manifest VALUES (%d, %s) ON CONFLICT (layout_id) "
					 "DO UPDATE SET definition = excluded.definition;\n",
					 shape->table->layout_id, quote_literal_cstr(shape->manifest));
}

/* With the checks here, their names are taken before the worker names its not-null constraints. */
static void
append_elements(StringInfo sql, const SwShape *shape)
{
	int start = sql->len;
	ListCell *cell;

	foreach(cell, shape->columns)
	{
		const SwColumn *column = lfirst(cell);

		appendStringInfo(sql, "%s%s %s%s", sql->len > start ? ", " : "", column->part.name,
						 column->definition, column->not_null ? " NOT NULL" : "");
	}
	foreach(cell, shape->checks)
	{
		const SwCheck *check = lfirst(cell);

		if (check->validated)
			appendStringInfo(sql, "%sCONSTRAINT %s CHECK (%s)", sql->len > start ? ", " : "",
							 check->part.name, check->expression);
	}
}

static void
create_tables(const Holding *holding, const SwShape *shape)
{
	const SwTable *table = shape->table;
	ListCell *cell;

	appendStringInfo(holding->sql, "CREATE TABLE %s (", holding->root);
	append_elements(holding->sql, shape);
	if (table->key == InvalidAttrNumber)
		appendStringInfo(holding->sql, ")%s;\n", shape->options);
	else
		appendStringInfo(holding->sql, ") PARTITION BY HASH (%s);\n",
						 ((SwPart *) sw_shape_find(shape->columns, table->key))->name);

	foreach(cell, holding->shards)
	{
		const SwShard *shard = lfirst(cell);

		appendStringInfo(holding->sql,
						 "CREATE SCHEMA %s;\nCREATE TABLE %s PARTITION OF %s "
						 "FOR VALUES WITH (MODULUS %d, REMAINDER %d)%s;\n",
						 schema_name(holding, &shard->remote), shard_name(holding, shard),
						 holding->root, table->shard_count, shard->index, shape->options);
	}
}

void
sw_diff_create(List *scripts, const SwShape *shape)
{
	List *holdings = holdings_of(scripts, shape->table);
	ListCell *cell;

	foreach(cell, holdings)
		create_tables(lfirst(cell), shape);
}

void
sw_diff_complete(List *scripts, const SwShape *shape)
{
	List *holdings = holdings_of(scripts, shape->table);
	ListCell *cell;
	ListCell *part;

	foreach(cell, holdings)
	{
		/* Rows that were there before such a check need not pass it. */
		foreach(part, shape->checks)
		{
			if (!((const SwCheck *) lfirst(part))->validated)
				add_check(lfirst(cell), lfirst(part));
		}
		foreach(part, shape->indexes)
			add_index(lfirst(cell), shape->table, lfirst(part));
		write_manifest(lfirst(cell), shape);
	}
}

/* An index that a constraint has taken over is built again, as that constraint. */
static const SwIndex *
find_index(const SwShape *shape, const SwIndex *index)
{
	const SwIndex *found = sw_shape_find(shape->indexes, index->part.id);

	return found != NULL && found->is_constraint == index->is_constraint ? found : NULL;
}

static void
drop_columns(const Holding *holding, const SwShape *before, const SwShape *after, bool generated)
{
	ListCell *cell;

	foreach(cell, before->columns)
	{
		const SwColumn *column = lfirst(cell);

		if (column->generated == generated && !sw_shape_find(after->columns, column->part.id))
			appendStringInfo(holding->sql, "ALTER TABLE %s DROP COLUMN %s;\n", holding->root,
							 column->part.name);
	}
}

/* Whatever depends on a column goes before it. */
static void
drop_parts(const Holding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, before->indexes)
	{
		if (find_index(after, lfirst(cell)) == NULL)
			drop_index(holding, after->table, lfirst(cell));
	}
	foreach(cell, before->checks)
	{
		const SwPart *check = lfirst(cell);

		if (sw_shape_find(after->checks, check->id) == NULL)
			appendStringInfo(holding->sql, "ALTER TABLE %s DROP CONSTRAINT %s;\n", holding->root,
							 check->name);
	}
	drop_columns(holding, before, after, true);
	drop_columns(holding, before, after, false);
}

static void
rename_part(const Holding *holding, const char *kind, const SwPart *old, const SwPart *new)
{
	if (strcmp(old->name, new->name) != 0)
		appendStringInfo(holding->sql, "ALTER TABLE %s RENAME %s %s TO %s;\n", holding->root, kind,
						 old->name, new->name);
}

static void
alter_columns(const Holding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->columns)
	{
		const SwColumn *column = lfirst(cell);
		const SwColumn *old = sw_shape_find(before->columns, column->part.id);

		if (old == NULL)
		{
			add_column(holding, column);
			continue;
		}
		rename_part(holding, "COLUMN", &old->part, &column->part);
		if (old->not_null != column->not_null)
			appendStringInfo(holding->sql, "ALTER TABLE %s ALTER COLUMN %s %s NOT NULL;\n",
							 holding->root, column->part.name, column->not_null ? "SET" : "DROP");
	}
}

static void
alter_checks(const Holding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->checks)
	{
		const SwCheck *check = lfirst(cell);
		const SwCheck *old = sw_shape_find(before->checks, check->part.id);

		if (old == NULL)
		{
			add_check(holding, check);
			continue;
		}
		rename_part(holding, "CONSTRAINT", &old->part, &check->part);
		if (check->validated && !old->validated)
			appendStringInfo(holding->sql, "ALTER TABLE %s VALIDATE CONSTRAINT %s;\n",
							 holding->root, check->part.name);
	}
}

static void
alter_indexes(const Holding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->indexes)
	{
		const SwIndex *index = lfirst(cell);
		const SwIndex *old = find_index(before, index);

		if (old == NULL)
			add_index(holding, after->table, index);
		else if (strcmp(old->part.name, index->part.name) != 0)
			rename_index(holding, after->table, old, index->part.name);
	}
}

/* One statement changes the name or the schema, never both. */
static void
rename_tables(const Holding *holding, const SwRemoteName *old, const SwRemoteName *new)
{
	ListCell *cell;

	if (strcmp(old->schema, new->schema) != 0)
		appendStringInfo(holding->sql, "ALTER TABLE %s SET SCHEMA %s;\n", holding->root,
						 schema_name(holding, new));
	if (strcmp(old->name, new->name) == 0)
		return;
	appendStringInfo(holding->sql, "ALTER TABLE %s RENAME TO %s;\n", holding->root,
					 quote_identifier(new->name));
	foreach(cell, holding->shards)
		appendStringInfo(holding->sql, "ALTER TABLE %s RENAME TO %s;\n",
						 shard_name(holding, lfirst(cell)), quote_identifier(new->name));
}

void
sw_diff_alter(List *scripts, const SwShape *before, const SwShape *after)
{
	List *holdings = holdings_of(scripts, before->table);
	ListCell *cell;

	foreach(cell, holdings)
		rename_tables(lfirst(cell), &before->table->remote, &after->table->remote);
	holdings = holdings_of(scripts, after->table);
	foreach(cell, holdings)
	{
		const Holding *holding = lfirst(cell);

		drop_parts(holding, before, after);
		alter_columns(holding, before, after);
		alter_checks(holding, before, after);
		alter_indexes(holding, before, after);
		if (strcmp(before->manifest, after->manifest) != 0)
			write_manifest(holding, after);
	}
}

void
sw_diff_truncate(List *scripts, const SwTable *table)
{
	List *holdings = holdings_of(scripts, table);
	ListCell *cell;

	foreach(cell, holdings)
	{
		const Holding *holding = lfirst(cell);

		appendStringInfo(holding->sql, "TRUNCATE %s;\n", holding->root);
	}
}

void
sw_diff_drop(List *scripts, const SwTable *table)
{
	List *holdings = holdings_of(scripts, table);
	ListCell *cell;
	ListCell *shard;

	foreach(cell, holdings)
	{
		const Holding *holding = lfirst(cell);

		appendStringInfo(holding->sql, "DROP TABLE IF EXISTS %s;\n", holding->root);
		foreach(shard, holding->shards)
			appendStringInfo(holding->sql, "DROP SCHEMA IF EXISTS %s;\n",
							 schema_name(holding, &((SwShard *) lfirst(shard))->remote));
		appendStringInfo(holding->sql, "DELETE FROM shardwright.manifest WHERE layout_id = %d;\n",
						 table->layout_id);
	}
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
