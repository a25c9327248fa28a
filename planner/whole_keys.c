/*
 * Lets an UPDATE or DELETE ship whole although it has foreign keys to enforce.
 *
 * Workers return the keys of the rows that they have written, and the coordinator makes the same
 * events of those as the write node makes of whole rows (see fdw/write_keys.c).
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "catalog.h"
#include "compat.h"
#include "modify.h"
#include "set_trigger.h"

static void
return_columns(Query *query, Relation relation, const Bitmapset *columns, bool replaced)
{
	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), attnum - 1);
		Var *value = makeVar(query->resultRelation, column->attnum, column->atttypid,
							 column->atttypmod, column->attcollation, 0);
		TargetEntry *output =
			makeTargetEntry((Expr *) value, (AttrNumber) (list_length(query->returningList) + 1),
							pstrdup(NameStr(column->attname)), false);

		if (replaced)
			sw_compat_return_old(query, value);
		output->resorigcol = column->attnum;
		query->returningList = lappend(query->returningList, output);
	}
}

/* Without its old key, an updated row would lock a parent that one server leaves alone. */
static bool
can_return_keys(const Query *query)
{
	return (query->commandType == CMD_DELETE ||
			(query->commandType == CMD_UPDATE && SW_COMPAT_RETURNS_OLD_ROW)) &&
		   query->returningList == NIL && !query->hasModifyingCTE;
}

Query *
sw_whole_return_keys(Query *query)
{
	const SwTable *table =
		can_return_keys(query)
			? sw_catalog_distributed_table(rt_fetch(query->resultRelation, query->rtable)->relid)
			: NULL;

	if (table == NULL || table->is_root)
		return NULL;

	Relation relation = table_open(table->relid, NoLock);
	Bitmapset *columns =
		sw_trigger_columns_read(relation, query->commandType, sw_trigger_assigned_by(query));
	Query *returning = NULL;

	if (columns != NULL && sw_whole_worker_can_store(query, relation))
	{
		returning = memcpy(makeNode(Query), query, sizeof(Query));
		if (table->key != InvalidAttrNumber)
			columns = bms_add_member(columns, table->key);
		if (query->commandType == CMD_UPDATE)
			return_columns(returning, relation, columns, true);
		return_columns(returning, relation, columns, false);
	}
	table_close(relation, NoLock);
	return returning;
}
