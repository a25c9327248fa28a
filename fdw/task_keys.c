/*
 * Gives each task only its own part of a long list of keys.
 *
 * A worker estimates, sorts or hashes a list anew for every shard that it scans. So a plain read
 * goes further, and names each shard with the keys for that shard.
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

typedef struct Division
{
	const SwTaskKeys *keys;
	SwParams *params;
} Division;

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
is_worth_repeating(const SwDispatch *dispatch, const SwCommand *command)
{
	return sw_dispatch_count_distributed(dispatch) == list_length(dispatch->query.sql.relids) &&
		   ((CustomScanState *) dispatch->owner)->custom_ps == NIL &&
		   strlen(command->sql) <= MAX_REPEATED_BYTES;
}

/* The first branch keeps the list's own parameter, whose type would otherwise be unknown. */
static char *
give_branch_its_keys(char *rest, int shard, int branch, void *arg)
{
	const Division *division = arg;
	const SwTaskKeys *keys = division->keys;
	int own = branch == 0 ? keys->position : keys->dispatch->query.param_count + branch - 1;
	StringInfoData sql;

	initStringInfo(&sql);
	for (const char *found; (found = sw_placeholder_find(rest)) != NULL;)
	{
		appendBinaryStringInfo(&sql, rest, (int) (found - rest));

		int index = (int) strtol(found + 1, &rest, 10) - 1;

		appendStringInfo(&sql, "$%d", (index == keys->position ? own : index) + 1);
	}
	appendStringInfoString(&sql, rest);
	bind_part(keys, keys->by_shard[shard], division->params, own);
	return sql.data;
}

void
sw_task_keys_narrow(const SwTaskKeys *keys, const SwTask *task, SwCommand *command)
{
	const SwDispatch *dispatch = keys->dispatch;
	List *part = NIL;

	if (task->shard == SW_SEVERAL_SHARDS && sw_task_union_is_possible(dispatch) &&
		(is_worth_repeating(dispatch, command) || sw_dispatch_repeats_join(dispatch)) &&
		command->params.count + task->shard_count <= MAX_PARAMETERS)
	{
		copy_params(&command->params, task->shard_count - 1);
		command->sql = sw_task_union_sql(dispatch, dispatch->sql, task, give_branch_its_keys,
										 &(Division){keys, &command->params});
		return;
	}
	for (int shard = 0; shard < dispatch->spread->shard_count; shard++)
	{
		if (dispatch->spread->shards[shard].node_id == task->node_id)
			part = list_concat(part, keys->by_shard[shard]);
	}
	copy_params(&command->params, 0);
	bind_part(keys, part, &command->params, keys->position);
}
