/*
 * Keeps a server from losing, as a side effect, what was its own before a table was imported.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "commands.h"
#include "holding.h"
#include "import.h"

/*
 * Whoever is used to foreign tables drops their schema to import it afresh, and expects the server
 * to lose nothing. So only a statement that names an imported table drops it there.
 */
bool
sw_import_release(List *scripts, const SwTable *table)
{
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
		appendStringInfoString(holding->sql, undo);
	}
	if (!kept)
		return false;
	sw_diff_forget(scripts, table);
	ereport(NOTICE, (errmsg("imported table \"%s\" stays on its server", table->remote.name),
					 errhint("Drop it there, or import it again.")));
	return true;
}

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

/* Its types are in the schema that they had there, and so may be among another import's. */
void
sw_import_refuse_column_cascade(const SwTable *table)
{
	if (find_origins(table) != NIL)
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
