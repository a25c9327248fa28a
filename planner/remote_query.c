/*
 * Stores a remote query in a plan node, as lists that PostgreSQL can copy, and reads it back.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "remote_query.h"

enum PrivateField
{
	FIELD_NUMBERS,
	FIELD_PIECES,
	FIELD_GAPS,
	FIELD_LOOKUP_PIECES,
	FIELD_LOOKUP_GAPS,
	FIELD_DISTINCT_PIECES,
	FIELD_DISTINCT_COLUMNS,
	FIELD_RELIDS,
	FIELD_FIXED_SHARDS,
	FIELD_PRUNING,
	FIELD_KEY_LIST,
	FIELD_COLUMNS,
	FIELD_MERGE_KEYS,
	FIELD_REMARKS,
	FIELD_ORIGINAL,
	FIELD_COUNT
};

enum Number
{
	NUMBER_COMMAND,
	NUMBER_FLAGS,
	NUMBER_PARAM_COUNT,
	NUMBER_LOOKUP_SLOT,
	NUMBER_MOST_ROWS
};

static const CustomScanMethods *
scan_methods(void)
{
	static const CustomScanMethods *methods = NULL;

	if (methods == NULL)
		methods = GetCustomScanMethods(SW_SCAN_NODE_NAME, false);
	return methods;
}

CustomScan *
sw_remote_query_plan(const SwRemoteQuery *query)
{
	CustomScan *plan = makeNode(CustomScan);
	List *numbers =
		list_make5_int(query->command, query->flags, query->param_count, -1, query->most_rows);
	List *merge_keys = NIL;
	ListCell *cell;

	foreach(cell, query->merge_keys)
	{
		const SwMergeKey *key = lfirst(cell);

		merge_keys = lappend(merge_keys, list_make4_oid(key->column, key->sort_operator,
														key->collation, key->nulls_first));
	}

	void *fields[FIELD_COUNT] = {[FIELD_NUMBERS] = numbers,
								 [FIELD_PIECES] = query->sql.pieces,
								 [FIELD_GAPS] = query->sql.gaps,
								 [FIELD_LOOKUP_PIECES] = query->lookup_sql.pieces,
								 [FIELD_LOOKUP_GAPS] = query->lookup_sql.gaps,
								 [FIELD_DISTINCT_PIECES] = query->distinct_sql.pieces,
								 [FIELD_DISTINCT_COLUMNS] = query->distinct_columns,
								 [FIELD_RELIDS] = query->sql.relids,
								 [FIELD_FIXED_SHARDS] = query->fixed_shards,
								 [FIELD_PRUNING] = query->pruning,
								 [FIELD_KEY_LIST] = query->key_list,
								 [FIELD_COLUMNS] = query->columns,
								 [FIELD_MERGE_KEYS] = merge_keys,
								 [FIELD_REMARKS] = query->remarks,
								 [FIELD_ORIGINAL] = query->original};

	for (int i = 0; i < FIELD_COUNT; i++)
		plan->custom_private = lappend(plan->custom_private, fields[i]);
	plan->custom_exprs = list_make2(query->values, query->recheck);
	plan->methods = scan_methods();
	return plan;
}

void
sw_remote_query_read(const CustomScan *plan, SwRemoteQuery *query)
{
	List *fields = plan->custom_private;
	List *numbers = list_nth(fields, FIELD_NUMBERS);
	ListCell *cell;

	*query = (SwRemoteQuery){.command = list_nth_int(numbers, NUMBER_COMMAND),
							 .flags = list_nth_int(numbers, NUMBER_FLAGS),
							 .param_count = list_nth_int(numbers, NUMBER_PARAM_COUNT),
							 .most_rows = list_nth_int(numbers, NUMBER_MOST_ROWS),
							 .sql.pieces = list_nth(fields, FIELD_PIECES),
							 .sql.gaps = list_nth(fields, FIELD_GAPS),
							 .lookup_slot = list_nth_int(numbers, NUMBER_LOOKUP_SLOT),
							 .lookup_sql.pieces = list_nth(fields, FIELD_LOOKUP_PIECES),
							 .lookup_sql.gaps = list_nth(fields, FIELD_LOOKUP_GAPS),
							 .distinct_sql.pieces = list_nth(fields, FIELD_DISTINCT_PIECES),
							 .distinct_sql.gaps = list_nth(fields, FIELD_GAPS),
							 .distinct_columns = list_nth(fields, FIELD_DISTINCT_COLUMNS),
							 .sql.relids = list_nth(fields, FIELD_RELIDS),
							 .fixed_shards = list_nth(fields, FIELD_FIXED_SHARDS),
							 .pruning = list_nth(fields, FIELD_PRUNING),
							 .key_list = list_nth(fields, FIELD_KEY_LIST),
							 .columns = list_nth(fields, FIELD_COLUMNS),
							 .remarks = list_nth(fields, FIELD_REMARKS),
							 .original = list_nth(fields, FIELD_ORIGINAL),
							 .values = linitial(plan->custom_exprs),
							 .recheck = lsecond(plan->custom_exprs)};
	foreach(cell, (List *) list_nth(fields, FIELD_MERGE_KEYS))
	{
		List *parts = lfirst(cell);
		SwMergeKey *key = palloc(sizeof(SwMergeKey));

		*key = (SwMergeKey){(AttrNumber) linitial_oid(parts), lsecond_oid(parts), lthird_oid(parts),
							lfourth_oid(parts) != 0};
		query->merge_keys = lappend(query->merge_keys, key);
	}
}

int
sw_remote_query_most_rows(const Node *limit)
{
	bool widened =
		limit != NULL && IsA(limit, FuncExpr) && ((const FuncExpr *) limit)->funcid == F_INT8_INT4;
	const Const *count =
		widened ? linitial(((const FuncExpr *) limit)->args) : (const Const *) limit;

	if (count == NULL || !IsA(count, Const) || count->constisnull)
		return SW_MANY_ROWS;

	int64 rows = widened ? DatumGetInt32(count->constvalue) : DatumGetInt64(count->constvalue);

	return (int) Min(Max(rows, 0), SW_MANY_ROWS);
}

bool
sw_remote_query_is_plan(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == scan_methods();
}

Query *
sw_remote_query_original(const CustomScan *plan, SwQueryFlag flag)
{
	int flags = list_nth_int(list_nth(plan->custom_private, FIELD_NUMBERS), NUMBER_FLAGS);

	return flags & flag ? list_nth(plan->custom_private, FIELD_ORIGINAL) : NULL;
}

void
sw_remote_query_set_alone(CustomScan *plan)
{
	lfirst_int(list_nth_cell(list_nth(plan->custom_private, FIELD_NUMBERS), NUMBER_FLAGS)) |=
		SW_QUERY_ALONE;
}

void
sw_remote_query_set_lookup_slot(CustomScan *plan, int slot)
{
	lfirst_int(list_nth_cell(list_nth(plan->custom_private, FIELD_NUMBERS), NUMBER_LOOKUP_SLOT)) =
		slot;
}

bool
sw_remote_query_find_params(Node *node, Bitmapset **ids)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		*ids = bms_add_member(*ids, ((Param *) node)->paramid);
	return expression_tree_walker(node, sw_remote_query_find_params, ids);
}
