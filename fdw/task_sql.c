/*
 * Fills a template's gaps with the names that one task needs.
 *
 * A task names its shard if it has only one, which spares the worker pruning and locking the rest.
 * Otherwise it names the worker's parent, and the query's own conditions pick the shards there.
 */
#include "postgres.h"

#include "dispatch.h"

/* A worker plans each shard apart in a fraction of a millisecond, but not hundreds of them. */
#define MAX_SHARDS_PLANNED_APART 64

/*
 * Its time to plan a join of parents shard by shard grows about fourfold with each table. With 16
 * shards, that is three times what their own joins take at three tables, and ten times at five.
 */
#define SEVERAL_TABLES 3
#define MANY_TABLES 5

/* Beside more work than this, the planning of several tables does not count. */
#define CHEAP_COST 10000

typedef struct Filling
{
	const SwDispatch *dispatch;
	const SwTemplate *template;
	const SwTask *task;
	StringInfoData sql;
} Filling;

/* A root's shards are all one table, which the worker would then read once for each. */
static bool
plans_apart(const SwDispatch *dispatch)
{
	const SwTable *table = dispatch->spread;

	for (int i = 0; i < list_length(dispatch->query.sql.relids); i++)
	{
		if (dispatch->tables[i]->is_root)
			return false;
	}
	return table->shard_count <= MAX_SHARDS_PLANNED_APART * list_length(table->node_ids);
}

int
sw_dispatch_count_distributed(const SwDispatch *dispatch)
{
	int count = 0;

	for (int i = 0; i < list_length(dispatch->query.sql.relids); i++)
		count += dispatch->tables[i]->kind == SW_TABLE_DISTRIBUTED;
	return count;
}

bool
sw_dispatch_repeats_join(const SwDispatch *dispatch)
{
	int tables = sw_dispatch_count_distributed(dispatch);

	return tables >=
			   (dispatch->owner->plan->total_cost < CHEAP_COST ? SEVERAL_TABLES : MANY_TABLES) &&
		   plans_apart(dispatch) && sw_task_union_is_possible(dispatch);
}

static void
append_name(Filling *filling, int position, int shard)
{
	const SwTable *table = filling->dispatch->tables[position];
	const List *fixed_shards = filling->dispatch->query.fixed_shards;

	if (fixed_shards != NIL)
		shard = list_nth_int(fixed_shards, position);

	const SwRemoteName *name = table->kind == SW_TABLE_REFERENCE || shard == SW_SEVERAL_SHARDS
								   ? &table->remote
								   : &table->shards[shard].remote;

	appendStringInfoString(&filling->sql, sw_catalog_quoted_name(filling->task->node_id, name));
}

/* Appends pieces from the first on, as far as a gap that is no table's. Returns the last piece. */
static int
append_stretch(Filling *filling, int first, int shard)
{
	const SwTemplate *template = filling->template;

	for (int piece = first;; piece++)
	{
		appendStringInfoString(&filling->sql, strVal(list_nth(template->pieces, piece)));
		if (piece == list_length(template->gaps) || list_nth_int(template->gaps, piece) < 0)
			return piece;
		append_name(filling, list_nth_int(template->gaps, piece), shard);
	}
}

static int
append_for_each_shard(Filling *filling, int first)
{
	const SwTable *table = filling->dispatch->spread;
	int last = -1;

	for (int shard = 0; shard < table->shard_count; shard++)
	{
		if (table->shards[shard].node_id != filling->task->node_id ||
			!(filling->task->shards & sw_shard_bit(shard)))
			continue;
		appendStringInfoString(&filling->sql, last < 0 ? "(" : " UNION ALL (");
		last = append_stretch(filling, first, shard);
		appendStringInfoChar(&filling->sql, ')');
	}
	return last;
}

int
sw_dispatch_shard_flags(const SwDispatch *dispatch, const SwTask *task)
{
	if (task->shard != SW_SEVERAL_SHARDS)
		return 0;
	if (sw_dispatch_count_distributed(dispatch) > MANY_TABLES &&
		!sw_dispatch_repeats_join(dispatch))
		return SW_COMMAND_SHARDS_TOGETHER;
	return plans_apart(dispatch) ? SW_COMMAND_SHARDS_APART : SW_COMMAND_SHARDS_TOGETHER;
}

char *
sw_dispatch_sql(const SwDispatch *dispatch, const SwTemplate *template, const SwTask *task)
{
	Filling filling = {dispatch, template, task};
	bool apart = task->shard == SW_SEVERAL_SHARDS && plans_apart(dispatch);

	if (apart && template != &dispatch->query.lookup_sql && sw_dispatch_repeats_join(dispatch))
		return sw_task_union_sql(dispatch, template, task, NULL, NULL);
	initStringInfo(&filling.sql);

	int last = append_stretch(&filling, 0, task->shard);

	while (last < list_length(template->gaps))
	{
		if (apart && list_nth_int(template->gaps, last) == SW_GAP_PER_SHARD_START)
			last = append_for_each_shard(&filling, last + 1);
		else
			last = append_stretch(&filling, last + 1, task->shard);
	}
	return filling.sql.data;
}
