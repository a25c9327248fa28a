/*
 * Imported tables afterwards: their servers must lose nothing as a side effect, and their names
 * there must not stand in the way of other tables.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "commands.h"
#include "hierarchy.h"
#include "holding.h"
#include "import.h"

static List *
find_origins(const SwTable *table)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, table->node_ids)
	{
		if (sw_store_import_undo(table->layout_id, lfirst_int(cell)) != NULL)
			nodes = lappend(nodes, unconstify(SwNode *, sw_catalog_node(lfirst_int(cell))));
	}
	return nodes;
}

/* Partitions are dropped before their parent, so its row is still there. */
static bool
is_released(const SwTable *parent, int node_id)
{
	return get_rel_name(parent->relid) == NULL &&
		   sw_store_import_undo(parent->layout_id, node_id) != NULL;
}

bool
sw_import_is_imported(const SwTable *table)
{
	return find_origins(table) != NIL;
}

/* It counts as imported from now on, with nothing to undo. */
static void
mark(const SwTable *table)
{
	sw_store_run(
		"INSERT INTO shardwright.imported SELECT $1, unnest($2), '' ON CONFLICT DO NOTHING", "il",
		table->layout_id, table->node_ids);
}

void
sw_import_carry_over(List *scripts, Oid relid)
{
	mark(sw_catalog_table(relid));
	sw_diff_manifest(scripts, sw_shape_of(relid));
}

void
sw_import_follow_parent(const SwShape *shape)
{
	if (shape->parent != NULL && get_rel_name(shape->parent->relid) == NULL &&
		sw_import_is_imported(shape->parent))
		mark(shape->table);
}

/*
 * Whoever is used to foreign tables drops their schema to import it afresh, and expects the server
 * to lose nothing. So only a statement that names an imported table drops it there.
 */
bool
sw_import_release(List *scripts, const SwShape *shape)
{
	const SwTable *table = shape->table;
	List *holdings = sw_holding_list(scripts, table);
	bool kept = false;
	ListCell *cell;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);
		char *undo = sw_store_import_undo(table->layout_id, holding->node_id);

		if (undo == NULL)
			continue;
		kept = true;
		if (shape->parent != NULL && !is_released(shape->parent, holding->node_id))
			appendStringInfo(holding->sql, "ALTER TABLE %s DETACH PARTITION %s;\n",
							 sw_holding_name(holding, &shape->parent->remote), holding->root);
		appendStringInfoString(holding->sql, undo);
	}
	if (!kept)
		return false;
	sw_diff_forget(scripts, table);
	ereport(NOTICE, (errmsg("imported table \"%s\" stays on its server", table->remote.name),
					 errhint("Drop it there, or import it again.")));
	return true;
}

/* Its types are in the schema that they had there, and so may be among another import's. */
void
sw_import_refuse_column_cascade(const SwTable *table)
{
	if (sw_import_is_imported(table))
		sw_refuse(
			psprintf("a cascade cannot drop a column of imported table \"%s\"", table->remote.name),
			"Drop the column or the table by name, or drop its schema in the same statement.");
}

void
sw_import_check_replaceable(const SwTable *table)
{
	List *scripts = sw_scripts_for(find_origins(table));
	List *holdings = sw_holding_list(scripts, table);
	ListCell *cell;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);
		char *block = psprintf(
			"DECLARE name name := (SELECT min(conname::text) FROM pg_catalog.pg_constraint "
			"WHERE contype = 'f' AND %s::regclass::oid IN (conrelid, confrelid)); "
			"BEGIN IF name IS NOT NULL THEN RAISE dependent_objects_still_exist USING MESSAGE = "
			"pg_catalog.format('table \"%%s\" has foreign key \"%%s\" on its server', %s, name), "
			"HINT = 'Import the key''s other table, or drop the key there.'; END IF; END",
			quote_literal_cstr(holding->root), quote_literal_cstr(table->remote.name));

		appendStringInfo(holding->sql, "DO %s;\n", quote_literal_cstr(block));
	}
	sw_scripts_run(scripts);
}

/* The tables, other than the cluster's, with a column that holds the type at any depth. */
#define OWN_USERS_QUERY                                                                            \
	"WITH RECURSIVE holder (id) AS (SELECT %s::pg_catalog.regtype::pg_catalog.oid UNION "          \
	"SELECT coalesce(c.reltype, objid) FROM holder JOIN pg_catalog.pg_depend "                     \
	"ON (refclassid, refobjid) = ('pg_catalog.pg_type'::pg_catalog.regclass, id) "                 \
	"LEFT JOIN pg_catalog.pg_class c ON (c.tableoid, c.oid) = (classid, objid) "                   \
	"WHERE classid = refclassid OR objsubid > 0) "                                                 \
	"SELECT min(c.oid::pg_catalog.regclass::text) FROM holder "                                    \
	"JOIN pg_catalog.pg_class c ON reltype = id AND relkind IN ('r', 'm') "                        \
	"JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "                                      \
	"WHERE nspname !~ '^" SW_SHARD_SCHEMA_PREFIX "(?!lost_)' AND NOT EXISTS ("                     \
	"SELECT FROM shardwright.manifest "                                                            \
	"WHERE (definition ->> 'remote_schema', definition ->> 'name') = (nspname, relname))"

void
sw_import_protect_fields(List *scripts, Oid type)
{
	SwRemoteName name = sw_types_name(type);
	ListCell *cell;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);
		char *literal = quote_literal_cstr(sw_catalog_quoted_name(script->node_id, &name));
		char *block = psprintf(
			"DECLARE own text := (" OWN_USERS_QUERY "); "
			"BEGIN IF own IS NOT NULL THEN RAISE dependent_objects_still_exist USING MESSAGE = "
			"pg_catalog.format('cannot drop a field of type %%s, which table %%s on server \"%%s\" "
			"uses', %s, own, %s), HINT = 'Import that table, or give it another type there.'; "
			"END IF; END",
			literal, literal, quote_literal_cstr(sw_catalog_node(script->node_id)->server_name));

		appendStringInfo(&script->sql, "DO %s;\n", quote_literal_cstr(block));
	}
}

static SwRemoteName
own_name(Oid relid)
{
	return (SwRemoteName){get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid)};
}

static bool
has_own_name(const SwTable *table)
{
	return strcmp(table->remote.schema, own_name(table->relid).schema) == 0;
}

/* The other tables that have the name on one of those workers. */
static List *
find_holders(Oid relid, SwRemoteName name, const List *node_ids)
{
	return sw_store_run("SELECT DISTINCT relid::oid FROM shardwright.layout l "
						"JOIN shardwright.shard USING (layout_id) WHERE relid <> $1 "
						"AND (l.remote_schema, l.remote_name) = ($2::name, $3::name) "
						"AND node_id = ANY ($4 || 0) ORDER BY 1",
						"ossl", relid, name.schema, name.name, node_ids);
}

static void give_own_name(Oid relid, Oid first);

/* A holder's own name can be held in turn. Such a chain can only lead back to its first table. */
static void
free_own_name(Oid relid, const List *node_ids, Oid first)
{
	List *holders = list_delete_oid(find_holders(relid, own_name(relid), node_ids), first);
	ListCell *cell;

	foreach(cell, holders)
		give_own_name(lfirst_oid(cell), first);
}

static void
give_own_name(Oid relid, Oid first)
{
	check_stack_depth();
	sw_lock_patiently(relid, AccessExclusiveLock);

	const SwTable *table = sw_catalog_table(relid);

	if (table == NULL || has_own_name(table))
		return;
	free_own_name(relid, table->node_ids, first);

	List *scripts = sw_scripts_for(sw_catalog_nodes());
	const SwShape *before = sw_shape_of(relid);
	SwRemoteName name = own_name(relid);

	ereport(NOTICE,
			(errmsg("imported table \"%s\" moves from schema \"%s\" to \"%s\" on its server",
					name.name, before->table->remote.schema, name.schema),
			 errdetail("Another table needs its name there.")));
	sw_store_rename_table(before->table, &name);
	sw_diff_alter(scripts, before, sw_shape_of(relid));
	sw_scripts_run(scripts);
}

static List *
all_nodes(void)
{
	return sw_scripts_node_ids(sw_scripts_for(sw_catalog_nodes()));
}

void
sw_import_make_way(Oid relid)
{
	List *members = sw_hierarchy_members(relid, NoLock);
	ListCell *cell;

	foreach(cell, members)
		free_own_name(lfirst_oid(cell), all_nodes(), lfirst_oid(cell));
}

void
sw_import_make_way_for_rename(Oid relid)
{
	if (has_own_name(sw_catalog_table(relid)))
		free_own_name(relid, all_nodes(), relid);
}

/* A table with a key has one name on all of its workers. One without arrives under its own. */
void
sw_import_make_way_on(Oid relid, const List *targets)
{
	const SwTable *table = sw_catalog_table(relid);

	if (table->key != InvalidAttrNumber && !has_own_name(table))
	{
		if (find_holders(relid, table->remote, targets) == NIL)
			return;
		give_own_name(relid, relid);
	}
	free_own_name(relid, targets, relid);
}
