/*
 * The SQL that takes a worker from one shape of a table to another.
 *
 * It goes in three passes over the tables, because a root of the user's passes column changes down
 * to its partitions: first all lose the parts that go, then columns change, and then all gain their
 * new parts, partitions before the parents that adopt their indexes.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "holding.h"

typedef void (*Step)(const SwHolding *holding, const SwShape *before, const SwShape *after);

static bool
stays_attached(const SwShape *before, const SwShape *after)
{
	return before->parent != NULL && after->parent != NULL;
}

/* One statement changes the name or the schema, never both. */
static void
rename_tables(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	const SwRemoteName *old = &before->table->remote;
	const SwRemoteName *new = &after->table->remote;
	ListCell *cell;

	if (strcmp(old->schema, new->schema) != 0)
		appendStringInfo(holding->sql, "ALTER TABLE %s SET SCHEMA %s;\n", holding->root,
						 sw_holding_schema(holding, new));
	if (strcmp(old->name, new->name) == 0)
		return;
	appendStringInfo(holding->sql, "ALTER TABLE %s RENAME TO %s;\n", holding->root,
					 quote_identifier(new->name));
	foreach(cell, holding->shards)
		appendStringInfo(holding->sql, "ALTER TABLE %s RENAME TO %s;\n",
						 sw_holding_name(holding, &((SwShard *) lfirst(cell))->remote),
						 quote_identifier(new->name));
}

static bool
keeps_columns(const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, before->columns)
	{
		if (sw_shape_find(after->columns, ((const SwPart *) lfirst(cell))->id) == NULL)
			return false;
	}
	return true;
}

/* A replica's index stops being unique when a deferrable constraint takes it over. */
static bool
is_enforced_alike(const SwIndex *one, const SwIndex *other)
{
	return one->is_constraint == other->is_constraint && one->unique == other->unique;
}

/*
 * An index that a constraint has taken over is built again, as that constraint. A change of type
 * gives indexes new OIDs; the worker rebuilds a shard's own if it must, under the same name.
 */
static const SwIndex *
find_index(const SwShape *before, const SwShape *after, const List *indexes, const SwIndex *index)
{
	const List *siblings = indexes == before->indexes ? after->indexes : before->indexes;
	const SwIndex *found = sw_shape_find(indexes, index->part.id);
	ListCell *cell;

	if (found != NULL)
		return is_enforced_alike(found, index) ? found : NULL;
	if ((index->on_parent && after->table->kind == SW_TABLE_DISTRIBUTED) ||
		!keeps_columns(before, after))
		return NULL;
	foreach(cell, indexes)
	{
		found = lfirst(cell);

		/* One that is in both shapes has only taken over the name, or given it up. */
		if (sw_shape_find(siblings, found->part.id) != NULL)
			continue;
		if (strcmp(found->part.name, index->part.name) == 0 && found->unique == index->unique &&
			strcmp(found->definition, index->definition) == 0)
			return found;
	}
	return NULL;
}

/* A parent's index takes its partitions' with it, and an invalid one may be on only some shards. */
static void
drop_index(const SwHolding *holding, const SwIndex *index)
{
	List *names = sw_holding_indexed(holding, index);

	sw_holding_lock_parent(holding);
	for (int i = list_length(names) - 1; i >= 0; i--)
	{
		if (index->is_constraint)
			appendStringInfo(holding->sql, "ALTER TABLE %s DROP CONSTRAINT IF EXISTS %s;\n",
							 sw_holding_name(holding, list_nth(names, i)), index->part.name);
		else
			appendStringInfo(holding->sql, "DROP INDEX IF EXISTS %s.%s;\n",
							 sw_holding_schema(holding, list_nth(names, i)), index->part.name);
	}
}

static void
drop_parts(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	if (before->parent != NULL && after->parent == NULL)
		appendStringInfo(holding->sql, "ALTER TABLE %s DETACH PARTITION %s;\n",
						 sw_holding_name(holding, &before->parent->remote), holding->root);
	foreach(cell, before->indexes)
	{
		if (find_index(before, after, after->indexes, lfirst(cell)) == NULL)
			drop_index(holding, lfirst(cell));
	}
	foreach(cell, before->invalid_indexes)
	{
		const SwIndex *index = lfirst(cell);
		const SwIndex *left = sw_shape_find(after->invalid_indexes, index->part.id);

		if (left == NULL || strcmp(left->part.name, index->part.name) != 0)
			drop_index(holding, index);
	}
	foreach(cell, before->checks)
	{
		const SwPart *check = lfirst(cell);

		if (sw_shape_find(after->checks, check->id) == NULL)
			appendStringInfo(holding->sql, "ALTER TABLE %s DROP CONSTRAINT %s;\n", holding->root,
							 check->name);
	}
}

static void
rename_part(const SwHolding *holding, const char *kind, const SwPart *old, const SwPart *new)
{
	if (strcmp(old->name, new->name) != 0)
		appendStringInfo(holding->sql, "ALTER TABLE %s RENAME %s %s TO %s;\n", holding->root, kind,
						 old->name, new->name);
}

static List *
drop_columns(const SwShape *before, const SwShape *after, bool generated)
{
	List *actions = NIL;
	ListCell *cell;

	foreach(cell, before->columns)
	{
		const SwColumn *column = lfirst(cell);

		if ((column->generation != NULL) == generated &&
			sw_shape_find(after->columns, column->part.id) == NULL)
			actions = lappend(actions, psprintf("DROP COLUMN %s", column->part.name));
	}
	return actions;
}

static void
alter_at_once(const SwHolding *holding, const List *actions)
{
	ListCell *cell;

	if (actions == NIL)
		return;
	appendStringInfo(holding->sql, "ALTER TABLE %s", holding->root);
	foreach(cell, actions)
		appendStringInfo(holding->sql, " %s%s", (const char *) lfirst(cell),
						 lnext(actions, cell) != NULL ? "," : ";\n");
}

/* In one statement the rows are rewritten once, and each USING reads the old row. */
static void
change_columns(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	List *actions =
		list_concat(drop_columns(before, after, true), drop_columns(before, after, false));
	List *afterwards = NIL;
	ListCell *cell;

	foreach(cell, after->columns)
	{
		const SwColumn *column = lfirst(cell);
		const SwColumn *old = sw_shape_find(before->columns, column->part.id);
		const char *name = column->part.name;

		if (old != NULL)
			rename_part(holding, "COLUMN", &old->part, &column->part);
		if (old == NULL && column->fill == NULL)
			actions =
				lappend(actions, psprintf("ADD COLUMN %s", sw_holding_column(holding, column)));
		else if (old == NULL)
		{
			actions = lappend(actions, psprintf("ADD COLUMN %s DEFAULT %s",
												sw_holding_column(holding, column), column->fill));
			afterwards = lappend(afterwards, psprintf("ALTER COLUMN %s DROP DEFAULT", name));
		}
		else if (column->retyped)
			actions = lappend(actions, psprintf("ALTER COLUMN %s TYPE %s%s%s", name, column->type,
												column->conversion ? " USING " : "",
												column->conversion ? column->conversion : ""));
	}
	alter_at_once(holding, actions);
	alter_at_once(holding, afterwards);
}

/* What is loosened goes before a rewrite that may rely on it. A root has done it for its leaves. */
static void
alter_columns(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->columns)
	{
		const SwColumn *column = lfirst(cell);
		const SwColumn *old = sw_shape_find(before->columns, column->part.id);

		if (old != NULL && old->not_null && !column->not_null)
			appendStringInfo(holding->sql, "ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL;\n",
							 holding->root, column->part.name);
		if (old != NULL && OidIsValid(old->default_id) && old->default_id != column->default_id)
			appendStringInfo(holding->sql, "ALTER TABLE ONLY %s ALTER COLUMN %s DROP DEFAULT;\n",
							 holding->root, column->part.name);
		if (old != NULL && old->generation != NULL && column->generation == NULL &&
			!stays_attached(before, after))
			appendStringInfo(holding->sql, "ALTER TABLE %s ALTER COLUMN %s DROP EXPRESSION;\n",
							 holding->root, column->part.name);
	}
	if (!stays_attached(before, after))
		change_columns(holding, before, after);
}

static void
tighten_columns(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->columns)
	{
		const SwColumn *column = lfirst(cell);
		const SwColumn *old = sw_shape_find(before->columns, column->part.id);

		if (column->not_null && (old != NULL ? !old->not_null : stays_attached(before, after)))
			sw_holding_set_not_null(holding, column, old == NULL);
		sw_holding_tune_column(holding, column->retyped ? NULL : old, column);
	}
}

static const SwOption *
find_option(const List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(((const SwOption *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* As actions of ALTER TABLE or ALTER INDEX. */
static List *
change_options(const List *before, const List *after)
{
	List *actions = NIL;
	ListCell *cell;

	foreach(cell, before)
	{
		const SwOption *old = lfirst(cell);

		if (find_option(after, old->name) == NULL)
			actions = lappend(actions, psprintf("RESET (%s)", old->name));
	}
	foreach(cell, after)
	{
		const SwOption *option = lfirst(cell);
		const SwOption *old = find_option(before, option->name);

		if (old == NULL || strcmp(old->value, option->value) != 0)
			actions = lappend(actions, psprintf("SET (%s = %s)", option->name, option->value));
	}
	return actions;
}

static void
alter_storage(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	List *actions = change_options(before->options, after->options);
	ListCell *cell;

	if (after->access_method != NULL && strcmp(before->access_method, after->access_method) != 0)
		actions = lappend(actions, psprintf("SET ACCESS METHOD %s", after->access_method));
	if (before->unlogged != after->unlogged)
		actions = lappend(actions, after->unlogged ? "SET UNLOGGED" : "SET LOGGED");
	foreach(cell, actions)
		sw_holding_alter_stores(holding, lfirst(cell));
}

static void
alter_checks(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->checks)
	{
		const SwCheck *check = lfirst(cell);
		const SwCheck *old = sw_shape_find(before->checks, check->part.id);

		if (old == NULL)
		{
			sw_holding_add_check(holding, check);
			continue;
		}
		rename_part(holding, "CONSTRAINT", &old->part, &check->part);
		if (check->validated && !old->validated)
			appendStringInfo(holding->sql, "ALTER TABLE %s VALIDATE CONSTRAINT %s;\n",
							 holding->root, check->part.name);
	}
}

/* A replica lacks an index whose function reached the workers only later. */
static void
alter_index(const SwHolding *holding, const List *tables, const SwIndex *index, const char *action)
{
	ListCell *cell;

	sw_holding_lock_parent(holding);
	foreach(cell, tables)
		appendStringInfo(holding->sql, "ALTER INDEX IF EXISTS %s.%s %s;\n",
						 sw_holding_schema(holding, lfirst(cell)), index->part.name, action);
}

static void
alter_indexes(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	ListCell *cell;
	ListCell *action;

	foreach(cell, after->indexes)
	{
		const SwIndex *index = lfirst(cell);
		const SwIndex *old = find_index(before, after, before->indexes, index);

		if (old == NULL)
		{
			sw_holding_add_index(holding, index);
			continue;
		}

		List *actions = change_options(old->options, index->options);

		/* This renames the index's constraint too. */
		if (strcmp(old->part.name, index->part.name) != 0)
			alter_index(holding, sw_holding_indexed(holding, index), old,
						psprintf("RENAME TO %s", index->part.name));
		foreach(action, actions)
			alter_index(holding, holding->stores, index, lfirst(action));
	}
}

static void
add_parts(const SwHolding *holding, const SwShape *before, const SwShape *after)
{
	tighten_columns(holding, before, after);
	alter_storage(holding, before, after);
	alter_checks(holding, before, after);
	alter_indexes(holding, before, after);
}

static void
take_step(List *scripts, const SwTable *table, Step step, const SwShape *before,
		  const SwShape *after)
{
	List *holdings = sw_holding_list(scripts, table);
	ListCell *cell;

	foreach(cell, holdings)
		step(lfirst(cell), before, after);
}

void
sw_diff_alter_all(List *scripts, const List *befores, const List *afters)
{
	ListCell *old;
	ListCell *new;

	forboth(old, befores, new, afters)
	{
		const SwShape *before = lfirst(old);
		const SwShape *after = lfirst(new);

		take_step(scripts, before->table, rename_tables, before, after);
		take_step(scripts, after->table, drop_parts, before, after);
	}
	forboth(old, befores, new, afters)
		take_step(scripts, ((const SwShape *) lfirst(new))->table, alter_columns, lfirst(old),
				  lfirst(new));
	for (int i = list_length(afters) - 1; i >= 0; i--)
	{
		const SwShape *before = list_nth(befores, i);
		const SwShape *after = list_nth(afters, i);

		take_step(scripts, after->table, add_parts, before, after);
		if (strcmp(before->manifest, after->manifest) != 0)
			sw_diff_manifest(scripts, after);
	}
}

void
sw_diff_alter(List *scripts, const SwShape *before, const SwShape *after)
{
	sw_diff_alter_all(scripts, list_make1(unconstify(SwShape *, before)),
					  list_make1(unconstify(SwShape *, after)));
}
