/*
 * Writes a task as a UNION ALL of its statement for each shard.
 *
 * Its rows are then those that would come if every shard had a worker to itself, which any plan
 * allows for.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "dispatch.h"
#include "ship.h"

typedef struct Union
{
	const SwDispatch *dispatch;
	const SwTemplate *template;
	List *shards;
	SwBranchEdit edit;
	void *edit_arg;
	StringInfoData sql;
} Union;

static Oid
column_type(const SwDispatch *dispatch, int attnum)
{
	TupleDesc shape = ((ScanState *) dispatch->owner)->ss_ScanTupleSlot->tts_tupleDescriptor;

	return TupleDescAttr(shape, attnum - 1)->atttypid;
}

/* NULL unless a union's column can be sorted that way by its position. */
static const char *
direction_of(const SwDispatch *dispatch, const SwMergeKey *key)
{
	Oid type = column_type(dispatch, key->column);
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (!sw_ship_type_is_binary(type))
		return NULL;
	if (key->sort_operator == entry->lt_opr)
		return "ASC";
	return key->sort_operator == entry->gt_opr ? "DESC" : NULL;
}

bool
sw_task_union_is_possible(const SwDispatch *dispatch)
{
	const SwRemoteQuery *query = &dispatch->query;
	ListCell *cell;

	if (query->command != CMD_SELECT || (query->flags & (SW_QUERY_LOCKS_ROWS | SW_QUERY_SIGNALS)))
		return false;

	/* A root's shards are all one table. */
	for (int i = 0; i < list_length(query->sql.relids); i++)
	{
		if (dispatch->tables[i]->is_root)
			return false;
	}

	/* The whole rows of two shards differ in type. */
	foreach(cell, query->columns)
	{
		if (lfirst_int(cell) > 0 && type_is_rowtype(column_type(dispatch, lfirst_int(cell))))
			return false;
	}
	foreach(cell, query->merge_keys)
	{
		if (direction_of(dispatch, lfirst(cell)) == NULL)
			return false;
	}
	return true;
}

/* The shards from the first to before the last. Halving keeps the worker's parse tree shallow. */
static void
append_branches(Union *whole, int first, int last)
{
	appendStringInfoChar(&whole->sql, '(');
	if (last - first > 1)
	{
		append_branches(whole, first, (first + last) / 2);
		appendStringInfoString(&whole->sql, " UNION ALL ");
		append_branches(whole, (first + last) / 2, last);
	}
	else
	{
		int shard = list_nth_int(whole->shards, first);
		SwTask alone = {.node_id = whole->dispatch->spread->shards[shard].node_id, .shard = shard};
		char *sql = sw_dispatch_sql(whole->dispatch, whole->template, &alone);

		appendStringInfoString(&whole->sql, whole->edit != NULL
												? whole->edit(sql, shard, first, whole->edit_arg)
												: sql);
	}
	appendStringInfoChar(&whole->sql, ')');
}

static void
append_order(Union *whole)
{
	const SwRemoteQuery *query = &whole->dispatch->query;
	ListCell *cell;

	foreach(cell, query->merge_keys)
	{
		const SwMergeKey *key = lfirst(cell);
		int position = 0;

		while (list_nth_int(query->columns, position) != key->column)
			position++;
		appendStringInfo(&whole->sql, "%s %d %s NULLS %s",
						 foreach_current_index(cell) == 0 ? " ORDER BY" : ",", position + 1,
						 direction_of(whole->dispatch, key), key->nulls_first ? "FIRST" : "LAST");
	}
}

char *
sw_task_union_sql(const SwDispatch *dispatch, const SwTemplate *template, const SwTask *task,
				  SwBranchEdit edit, void *edit_arg)
{
	Union whole = {dispatch, template, NIL, edit, edit_arg};

	for (int shard = 0; shard < dispatch->spread->shard_count; shard++)
	{
		if (dispatch->spread->shards[shard].node_id == task->node_id &&
			(dispatch->chosen == NULL || bms_is_member(shard, dispatch->chosen)))
			whole.shards = lappend_int(whole.shards, shard);
	}
	initStringInfo(&whole.sql);
	append_branches(&whole, 0, list_length(whole.shards));
	append_order(&whole);
	return whole.sql.data;
}
