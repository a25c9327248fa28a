/*
 * Gives each task only its own part of a long list of keys.
 *
 * A worker estimates, sorts or hashes a list anew for every shard that it scans. So a plain read
 * goes further, and names each shard with the keys for that shard. Its rows are those that it would
 * return if every shard had a worker to itself.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "codec.h"
#include "dispatch.h"
#include "placeholder.h"
#include "prune.h"

/* A longer statement costs more to parse for each shard than its keys do to pass over. */
#define MAX_REPEATED_BYTES 8192
#define MAX_PARAMETERS 65535

struct SwTaskKeys
{
	const SwDispatch *dispatch;
	int position; /* of the parameter */
	Oid element_type;
	int16 length;
	bool by_value;
	char align;
	Datum *elements;
	bool *nulls;
	int null_element; /* or -1 */
	List **by_shard;  /* positions in elements */
};

SwTaskKeys *
sw_task_keys_sort(const SwDispatch *dispatch, const SwParams *params)
{
	const FuncExpr *pruning = dispatch->query.key_list;
	int position = pruning != NULL ? intVal(linitial(pruning->args)) : -1;

	if (position < 0 || params->lengths[position] <= SW_LONG_ARRAY_BYTES ||
		dispatch->query.fixed_shards != NIL)
		return NULL;

	ArrayType *array = DatumGetArrayTypeP(dispatch->values[position].datum);
	SwTaskKeys *keys = palloc(sizeof(SwTaskKeys));
	int count;

	*keys = (SwTaskKeys){dispatch, position, ARR_ELEMTYPE(array), .null_element = -1};
	get_typlenbyvalalign(keys->element_type, &keys->length, &keys->by_value, &keys->align);
	deconstruct_array(array, keys->element_type, keys->length, keys->by_value, keys->align,
					  &keys->elements, &keys->nulls, &count);
	keys->by_shard = palloc0(dispatch->spread->shard_count * sizeof(List *));
	for (int i = 0; i < count; i++)
	{
		int shard =
			keys->nulls[i] ? -1 : sw_prune_shard_of(pruning, dispatch->spread, keys->elements[i]);

		if (shard < 0)
			keys->null_element = i;
		else
			keys->by_shard[shard] = lappend_int(keys->by_shard[shard], i);
	}
	return keys;
}

/* Whether a miss gives false or NULL depends on whether the list is empty, and on its NULLs. */
static void
bind_part(const SwTaskKeys *keys, List *part, SwParams *params, int index)
{
	if (keys->null_element >= 0 || part == NIL)
		part = lappend_int(list_copy(part), Max(keys->null_element, 0));

	int count = list_length(part);
	int lower_bound = 1;
	Datum *elements = palloc(count * sizeof(Datum));
	bool *nulls = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
	{
		elements[i] = keys->elements[list_nth_int(part, i)];
		nulls[i] = keys->nulls[list_nth_int(part, i)];
	}

	ArrayType *array =
		construct_md_array(elements, nulls, 1, &count, &lower_bound, keys->element_type,
						   keys->length, keys->by_value, keys->align);

	sw_params_set(params, index, exprType((Node *) keys->dispatch->values[keys->position].expr),
				  PointerGetDatum(array), false);
}

static void
copy_params(SwParams *params, int more)
{
	SwParams old = *params;

	sw_params_init(params, old.count + more);
	for (int i = 0; i < old.count; i++)
	{
		params->types[i] = old.types[i];
		params->local_types[i] = old.local_types[i];
		params->values[i] = old.values[i];
		params->lengths[i] = old.lengths[i];
		params->formats[i] = old.formats[i];
	}
}

/* Nothing in it may be the same for all shards, as that would be done again for each. */
static bool
can_repeat(const SwDispatch *dispatch, const SwCommand *command, int times)
{
	const SwRemoteQuery *query = &dispatch->query;

	for (int i = 0; i < list_length(query->sql.relids); i++)
	{
		if (dispatch->tables[i]->kind != SW_TABLE_DISTRIBUTED || dispatch->tables[i]->is_root)
			return false;
	}
	return query->command == CMD_SELECT && query->merge_keys == NIL &&
		   !(query->flags & (SW_QUERY_LOCKS_ROWS | SW_QUERY_SIGNALS)) &&
		   ((CustomScanState *) dispatch->owner)->custom_ps == NIL &&
		   strlen(command->sql) <= MAX_REPEATED_BYTES &&
		   command->params.count + times <= MAX_PARAMETERS;
}

static void
append_renumbered(StringInfo sql, const char *rest, int from, int to)
{
	for (const char *found; (found = sw_placeholder_find(rest)) != NULL;)
	{
		char *end;
		int index = (int) strtol(found + 1, &end, 10) - 1;

		appendBinaryStringInfo(sql, rest, (int) (found - rest));
		appendStringInfo(sql, "$%d", (index == from ? to : index) + 1);
		rest = end;
	}
	appendStringInfoString(sql, rest);
}

/* The shards from the first to before the last. Halving keeps the worker's parse tree shallow. */
static void
append_union(StringInfo sql, const SwTaskKeys *keys, const List *shards, int first, int last,
			 SwParams *params)
{
	appendStringInfoChar(sql, '(');
	if (last - first > 1)
	{
		append_union(sql, keys, shards, first, (first + last) / 2, params);
		appendStringInfoString(sql, " UNION ALL ");
		append_union(sql, keys, shards, (first + last) / 2, last, params);
	}
	else
	{
		const SwDispatch *dispatch = keys->dispatch;
		int shard = list_nth_int(shards, first);
		int index = first == 0 ? keys->position : dispatch->query.param_count + first - 1;
		SwTask alone = {.node_id = dispatch->spread->shards[shard].node_id, .shard = shard};

		append_renumbered(sql, sw_dispatch_sql(dispatch, dispatch->sql, &alone), keys->position,
						  index);
		bind_part(keys, keys->by_shard[shard], params, index);
	}
	appendStringInfoChar(sql, ')');
}

void
sw_task_keys_narrow(const SwTaskKeys *keys, const SwTask *task, SwCommand *command)
{
	const SwDispatch *dispatch = keys->dispatch;
	List *shards = NIL;
	List *part = NIL;

	for (int shard = 0; shard < dispatch->spread->shard_count; shard++)
	{
		if (dispatch->spread->shards[shard].node_id != task->node_id)
			continue;
		part = list_concat(part, keys->by_shard[shard]);
		if (dispatch->chosen == NULL || bms_is_member(shard, dispatch->chosen))
			shards = lappend_int(shards, shard);
	}
	if (task->shard != SW_SEVERAL_SHARDS || !can_repeat(dispatch, command, list_length(shards)))
	{
		copy_params(&command->params, 0);
		bind_part(keys, part, &command->params, keys->position);
		return;
	}

	StringInfoData sql;

	initStringInfo(&sql);
	copy_params(&command->params, list_length(shards) - 1);
	append_union(&sql, keys, shards, 0, list_length(shards), &command->params);
	command->sql = sql.data;
}
