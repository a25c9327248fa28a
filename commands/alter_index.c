/*
 * CREATE INDEX. A distributed table's is made on the parent alone, and the workers then follow.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "ddl.h"

static bool
names_key(const IndexStmt *statement, const SwTable *table)
{
	char *key = get_attname(table->relid, table->key, false);
	ListCell *cell;

	foreach(cell, statement->indexParams)
	{
		const IndexElem *element = lfirst(cell);

		/* Another collation or operator class may have another idea of equality. */
		if (element->name != NULL && strcmp(element->name, key) == 0 && element->collation == NIL &&
			element->opclass == NIL)
			return true;
	}
	return false;
}

/* A partitioned index may not name the database's tablespace, but gets it by naming none. */
static void
omit_database_tablespace(IndexStmt *statement)
{
	const char *name = statement->tableSpace != NULL
						   ? statement->tableSpace
						   : GetConfigOption("default_tablespace", false, false);

	if (get_tablespace_oid(name, true) == MyDatabaseTableSpace)
	{
		statement->tableSpace = NULL;
		statement->reset_default_tblspc = true;
	}
}

/* Stripping would lock readers out while workers build the index, so index the parent alone. */
static void
create_index_on_parent(SwUtility *utility, Oid relid)
{
	List *before = sw_tree_indexes(relid);
	IndexStmt *statement = castNode(IndexStmt, sw_utility_edit(utility));
	ListCell *cell;

	statement->relation->inh = false;
	omit_database_tablespace(statement);
	sw_utility_run(utility);
	CommandCounterIncrement();

	List *created = list_difference_oid(sw_tree_indexes(relid), before);

	foreach(cell, created)
	{
		if (!get_index_isvalid(lfirst_oid(cell)))
			index_set_state_flags(lfirst_oid(cell), INDEX_CREATE_SET_VALID);
	}
}

/* PostgreSQL allows none above foreign tables, nor one that lacks a partition key of ours. */
bool
sw_alter_index_needs_strip(const IndexStmt *statement, const SwTable *table)
{
	return table->kind == SW_TABLE_DISTRIBUTED && statement->unique &&
		   (table->is_root || table->key == InvalidAttrNumber || !names_key(statement, table));
}

void
sw_alter_create_index(SwUtility *utility)
{
	IndexStmt *statement = castNode(IndexStmt, utility->planned->utilityStmt);
	const SwTable *table =
		sw_alter_lock_table(statement->relation, ShareLock, ShareRowExclusiveLock);
	bool strip = table != NULL && sw_alter_index_needs_strip(statement, table);

	if (strip)
		LockRelationOid(table->relid, AccessExclusiveLock);
	if (table != NULL)
		(void) sw_change_watch(table->relid, strip);
	if (table == NULL || strip || table->kind == SW_TABLE_REFERENCE || table->is_root)
		sw_utility_run(utility);
	else
		create_index_on_parent(utility, table->relid);
}
