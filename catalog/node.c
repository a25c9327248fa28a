/*
 * The cached list of workers. Addresses come from each worker's foreign server.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog.h"
#include "catalog_scan.h"

static MemoryContext nodes_memory = NULL; /* NULL when nothing is cached */
static List *nodes = NIL;

static char *
server_option(const ForeignServer *server, const char *name, char *fallback)
{
	ListCell *cell;

	foreach(cell, server->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, name) == 0)
			return defGetString(option);
	}
	return fallback;
}

static int
compare_node_ids(const ListCell *left, const ListCell *right)
{
	return ((const SwNode *) lfirst(left))->id - ((const SwNode *) lfirst(right))->id;
}

static List *
read_nodes(void)
{
	List *found = NIL;
	SwCatalogScan scan;

	sw_catalog_scan_begin(&scan, "node", NULL, InvalidOid, 0);
	while (sw_catalog_scan_next(&scan))
	{
		char *server_name = sw_catalog_scan_name(&scan, "server_name");
		ForeignServer *server = GetForeignServerByName(server_name, true);

		/* The command that is dropping or renaming the server has yet to update our row. */
		if (server == NULL)
			continue;

		SwNode *node = palloc(sizeof(SwNode));

		node->id = DatumGetInt32(sw_catalog_scan_value(&scan, "node_id"));
		node->server = server->serverid;
		node->server_name = server_name;
		node->host = server_option(server, "host", server_option(server, "hostaddr", "localhost"));
		node->port = (int) strtol(server_option(server, "port", DEF_PGPORT_STR), NULL, 10);
		node->dbname = server_option(server, "dbname", get_database_name(MyDatabaseId));
		node->public_schema = sw_catalog_scan_name(&scan, "public_schema");
		node->draining = DatumGetChar(sw_catalog_scan_value(&scan, "state")) == 'd';
		node->claim = DatumGetInt64(sw_catalog_scan_value(&scan, "claim"));
		node->inherited =
			DatumGetObjectId(sw_catalog_scan_value(&scan, "database_id")) != MyDatabaseId;
		found = lappend(found, node);
	}
	sw_catalog_scan_end(&scan);
	list_sort(found, compare_node_ids);
	return found;
}

List *
sw_catalog_nodes(void)
{
	while (unlikely(nodes_memory == NULL))
	{
		if (!sw_catalog_installed())
			return NIL;

		uint64 before = sw_catalog_invalidations();
		MemoryContext memory =
			AllocSetContextCreate(CurrentMemoryContext, "shardwright nodes", ALLOCSET_SMALL_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(memory);
		List *found = read_nodes();

		MemoryContextSwitchTo(caller);
		if (before != sw_catalog_invalidations())
		{
			MemoryContextDelete(memory);
			continue;
		}
		MemoryContextSetParent(memory, CacheMemoryContext);
		nodes_memory = memory;
		nodes = found;
	}
	return nodes;
}

List *
sw_catalog_open_nodes(void)
{
	List *all = sw_catalog_nodes();
	List *open = NIL;
	ListCell *cell;

	foreach(cell, all)
	{
		if (!((const SwNode *) lfirst(cell))->draining)
			open = lappend(open, lfirst(cell));
	}
	return open;
}

const SwNode *
sw_catalog_node(int node_id)
{
	List *all = sw_catalog_nodes();
	ListCell *cell;

	foreach(cell, all)
	{
		const SwNode *node = lfirst(cell);

		if (node->id == node_id)
			return node;
	}
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("node %d does not exist", node_id)));
}

const char *
sw_catalog_schema_on(int node_id, const char *schema)
{
	return strcmp(schema, "public") == 0 ? sw_catalog_node(node_id)->public_schema : schema;
}

char *
sw_catalog_quoted_name(int node_id, const SwRemoteName *name)
{
	return quote_qualified_identifier(sw_catalog_schema_on(node_id, name->schema), name->name);
}

void
sw_catalog_forget_nodes(void)
{
	if (nodes_memory != NULL)
		sw_catalog_retire(nodes_memory);
	nodes_memory = NULL;
	nodes = NIL;
}
