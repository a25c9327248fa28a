/*
 * Plans a statement that ships whole, without running PostgreSQL's planner.
 *
 * That is a statement whose distributed tables are all pinned to shards on one worker, or an
 * UPDATE, DELETE or MERGE that each worker can do alone. whole_write.c judges the writes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"

#include "catalog.h"
#include "compat.h"
#include "deparse.h"
#include "function.h"
#include "key_list.h"
#include "merge.h"
#include "modify.h"
#include "pin.h"
#include "planner.h"
#include "prune.h"
#include "ship.h"

/* Below that of any other plan, so that the plan cache keeps a generic plan that ships whole. */
#define WHOLE_STATEMENT_COST 0.0

typedef struct Survey
{
	PlannedStmt *statement; /* collects the range table */
	bool locks_rows;
	bool needs_own_locks;
	bool picks_rows; /* which rows some part keeps can depend on their physical order */
} Survey;

/*
 * A lock on a replica would not stop a writer of the master copy, and a worker would pass over a
 * row that is moved to another of a root's partitions.
 */
static void
survey_row_marks(const Query *query, Survey *survey)
{
	ListCell *cell;

	foreach(cell, query->rowMarks)
	{
		RangeTblEntry *range = rt_fetch(lfirst_node(RowMarkClause, cell)->rti, query->rtable);

		survey->locks_rows = true;
		if (range->rtekind != RTE_RELATION)
			continue;

		const SwTable *table = sw_catalog_distributed_table(range->relid);

		survey->needs_own_locks |= table == NULL || table->is_root;
	}
}

/* The executor locks, and checks privileges on, what the range table holds: views too. */
static bool
survey_query(Node *node, Survey *survey)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, survey_query, survey);

	Query *query = (Query *) node;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *range = lfirst(cell);

		if (!OidIsValid(range->relid))
			continue;

		RangeTblEntry *copy = makeNode(RangeTblEntry);

		*copy = *range;
		copy->rtekind = RTE_RELATION;
		copy->subquery = NULL;
		if (sw_compat_permissions(query, range) != NULL)
			sw_compat_add_permissions(survey->statement, copy, sw_compat_permissions(query, range));
		survey->statement->rtable = lappend(survey->statement->rtable, copy);
		survey->statement->relationOids =
			lappend_oid(survey->statement->relationOids, range->relid);
	}
	survey_row_marks(query, survey);
	survey->picks_rows |= sw_pin_picks_rows(query);
	return query_tree_walker(query, survey_query, survey, QTW_IGNORE_JOINALIASES);
}

static List *
outputs_of(const Query *query)
{
	return query->commandType == CMD_SELECT ? query->targetList : query->returningList;
}

static bool
outputs_are_binary(const Query *query)
{
	ListCell *cell;

	foreach(cell, outputs_of(query))
	{
		TargetEntry *output = lfirst(cell);

		if (!output->resjunk && !sw_ship_type_is_binary(exprType((Node *) output->expr)))
			return false;
	}
	return true;
}

static const SwTable *
target_of(const Query *query)
{
	return sw_catalog_distributed_table(rt_fetch(query->resultRelation, query->rtable)->relid);
}

/* The shard of a pinned table, if this plan can know it; else -1. */
static int
known_shard(const SwTable *table, const FuncExpr *pruning, ParamListInfo params)
{
	if (pruning == NULL)
		return 0;

	PlannerGlobal global = {.type = T_PlannerGlobal, .boundParams = params};
	PlannerInfo root = {.type = T_PlannerInfo, .glob = &global};
	Const *value = (Const *) eval_const_expressions(&root, linitial(pruning->args));

	if (!IsA(value, Const) || global.invalItems != NIL)
		return -1;
	return value->constisnull ? 0 : sw_prune_shard_of(pruning, table, value->constvalue);
}

/* Tables that are pinned apart can still turn out to be on one worker. */
static bool
route_to_known_shards(List *tables, List *pins, ParamListInfo params, SwRemoteQuery *remote)
{
	int node_id = SW_EVERY_NODE;
	List *shards = NIL;
	ListCell *range;
	ListCell *pin;

	forboth(range, tables, pin, pins)
	{
		const SwTable *table = sw_catalog_table(lfirst_node(RangeTblEntry, range)->relid);
		int shard = known_shard(table, lfirst(pin), params);

		if (shard < 0)
			return false;
		if (node_id == SW_EVERY_NODE)
			node_id = table->shards[shard].node_id;
		if (table->kind == SW_TABLE_DISTRIBUTED && table->shards[shard].node_id != node_id)
			return false;
		shards = lappend_int(shards, shard);
	}
	remote->fixed_shards = shards;
	return true;
}

static bool
route_to_one_worker(Query *query, List *tables, ParamListInfo params, SwRemoteQuery *remote)
{
	List *pins = sw_pin_to_values(query, tables);
	const SwTable *first = NULL;
	Node *pruning = NULL;
	ListCell *range;
	ListCell *pin;

	forboth(range, tables, pin, pins)
	{
		const SwTable *table =
			sw_catalog_distributed_table(lfirst_node(RangeTblEntry, range)->relid);

		if (table == NULL)
			continue;
		if (first == NULL)
		{
			first = table;
			pruning = lfirst(pin);
		}
		else if (table->colocation_id != first->colocation_id || !equal(lfirst(pin), pruning))
			return route_to_known_shards(tables, pins, params, remote);
	}
	remote->pruning = pruning != NULL ? pruning : (Node *) makeInteger(0);
	return first != NULL;
}

static bool
route_to_each_worker(Query *query, List *tables, SwRemoteQuery *remote)
{
	RangeTblEntry *target = rt_fetch(query->resultRelation, query->rtable);

	const SwTable *table = sw_catalog_table(target->relid);

	if (!sw_pin_to_anchor(query, tables, (SwColumn){target, table->key}, table))
		return false;
	remote->pruning = sw_prune_by_conditions(table, query->resultRelation,
											 make_ands_implicit((Expr *) query->jointree->quals));
	if (sw_prune_singles(remote->pruning) == NIL)
		remote->flags |= SW_QUERY_SIGNALS;
	return true;
}

/* Sets *signaller to the position of the table that the source rows come from, if that is needed.
 */
static bool
route_merge(Query *query, List *tables, ParamListInfo params, SwRemoteQuery *remote, int *signaller)
{
	SwMergeJoin join;

	if (!sw_merge_as_join(query, &join))
		return false;
	if (route_to_one_worker(join.query, tables, params, remote))
		return true;
	if (join.origin == NULL || !sw_pin_to_anchor(join.query, tables, join.key, target_of(query)))
		return false;
	for (*signaller = 0; list_nth(tables, *signaller) != join.origin;)
		++*signaller;
	remote->pruning = NULL;
	remote->flags |= SW_QUERY_SIGNALS;
	return true;
}

static List *
plan_values(List *values, PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, values)
	{
		List *relations;
		List *items;

		if (IsA(lfirst(cell), Const) || IsA(lfirst(cell), Param))
			continue;
		lfirst(cell) = expression_planner_with_deps(lfirst(cell), &relations, &items);
		statement->relationOids = list_concat(statement->relationOids, relations);
		statement->invalItems = list_concat(statement->invalItems, items);
	}
	return values;
}

/* The scan's columns belong to a range table entry of their own, which gives EXPLAIN their names.
 */
static CustomScan *
make_scan(const Query *query, SwRemoteQuery *remote, PlannedStmt *statement)
{
	RangeTblEntry *result = makeNode(RangeTblEntry);
	List *scanned = NIL;
	List *returned = NIL;
	ListCell *cell;

	result->rtekind = RTE_VALUES;
	result->eref = makeAlias("remote", NIL);
	statement->rtable = lappend(statement->rtable, result);
	foreach(cell, outputs_of(query))
	{
		if (lfirst_node(TargetEntry, cell)->resjunk)
			continue;

		TargetEntry *output = flatCopyTargetEntry(lfirst(cell));
		Var *column = makeVarFromTargetEntry(list_length(statement->rtable), output);

		scanned = lappend(scanned, makeTargetEntry((Expr *) column, output->resno, NULL, false));
		output->expr = (Expr *) makeVarFromTargetEntry(INDEX_VAR, output);
		returned = lappend(returned, output);
		remote->columns = lappend_int(remote->columns, output->resno);
		result->eref->colnames = lappend(
			result->eref->colnames, makeString(output->resname ? output->resname : "?column?"));
	}

	CustomScan *scan = sw_remote_query_plan(remote);

	scan->custom_scan_tlist = scanned;
	scan->scan.plan.targetlist = returned;
	scan->scan.plan.total_cost = WHOLE_STATEMENT_COST;
	return scan;
}

static PlannedStmt *
make_statement(const Query *query)
{
	PlannedStmt *statement = makeNode(PlannedStmt);

	statement->commandType = query->commandType;
	statement->queryId = query->queryId;
	statement->hasReturning = query->returningList != NIL;
	statement->canSetTag = query->canSetTag;
	statement->hasModifyingCTE = query->hasModifyingCTE;
	statement->dependsOnRole =
		query->hasRowSecurity || query->hasModifyingCTE ||
		(query->commandType != CMD_SELECT && query->commandType != CMD_DELETE);
	statement->utilityStmt = query->utilityStmt;
	statement->stmt_location = query->stmt_location;
	statement->stmt_len = query->stmt_len;
	return statement;
}

static bool
is_change(CmdType command)
{
	return command == CMD_UPDATE || command == CMD_DELETE || command == CMD_MERGE;
}

/* A row that left the one shard which the conditions allow no longer meets them anyway. */
static void
note_exposure(CustomScan *scan, Query *query, const SwRemoteQuery *remote)
{
	if (is_change(query->commandType) &&
		((remote->flags & SW_QUERY_SIGNALS) || target_of(query)->is_root))
		scan->custom_private = lappend(scan->custom_private, query);
}

/* The wrapping tells it from an exposed query, which it never is. */
static void
note_keys(CustomScan *scan, Query *query)
{
	RangeSubselect *holder = makeNode(RangeSubselect);

	holder->subquery = (Node *) query;
	scan->custom_private = lappend(scan->custom_private, holder);
}

/* The place in the plan's range table that survey_query has given to the query's target. */
static int
position_of_target(const Query *query)
{
	int position = 0;

	for (int index = 1; index <= query->resultRelation; index++)
		position += OidIsValid(rt_fetch(index, query->rtable)->relid);
	return position;
}

/* Fills in the SQL and its values. False if some part cannot ship. */
static bool
describe_remote(Query *query, const Survey *survey, bool one_worker, int signaller,
				SwRemoteQuery *remote)
{
	Query *shipped =
		outputs_are_binary(query) ? sw_whole_parameterize(query, &remote->values) : NULL;
	bool changes_or_locks =
		query->commandType != CMD_SELECT || query->hasModifyingCTE || survey->locks_rows;

	/* A worker picks the rows to change or lock under a later snapshot than a function's here. */
	if (shipped == NULL ||
		(changes_or_locks && sw_function_any_reads_tables((Node *) remote->values)))
		return false;
	if ((remote->flags & SW_QUERY_SIGNALS) && query->commandType != CMD_MERGE)
		sw_deparse_add_signal(shipped);
	if (survey->locks_rows)
		remote->flags |= SW_QUERY_LOCKS_ROWS;
	remote->most_rows = sw_bound_most_rows(query);
	if (remote->most_rows <= SW_FEW_ROWS)
		remote->flags |= SW_QUERY_FEW_ROWS;
	remote->sql = sw_deparse_cached(shipped);
	if (signaller >= 0)
		sw_merge_add_signal(&remote->sql, signaller);
	remote->key_list = one_worker ? NULL : sw_key_list_find(shipped);
	remote->param_count = list_length(remote->values);
	remote->pruning =
		remote->fixed_shards ? NULL : sw_prune_for_plan(remote->pruning, &remote->values);
	remote->values = plan_values(remote->values, survey->statement);
	return true;
}

PlannedStmt *
sw_whole_plan(Query *query, int cursor_options, ParamListInfo params)
{
	if (cursor_options & SW_PLAN_NOT_WHOLE)
		return NULL;

	bool writes = query->commandType != CMD_SELECT || query->hasModifyingCTE;
	bool has_keys = writes && !sw_whole_can_write(query);
	bool keys_ride =
		has_keys && !(cursor_options & SW_PLAN_KEYS_APART) && sw_whole_can_write_with_keys(query);
	Query *sent = has_keys && !keys_ride ? sw_whole_return_keys(query) : query;

	if (sent == NULL)
		return NULL;

	SwRemoteQuery remote = {.command = query->commandType,
							.flags = SW_QUERY_WHOLE | SW_QUERY_ALONE |
									 (query->hasModifyingCTE ? SW_QUERY_WRITES_IN_WITH : 0) |
									 (sent != query ? SW_QUERY_RETURNS_KEYS : 0)};
	List *tables = sw_deparse_tables(query);
	bool merges = query->commandType == CMD_MERGE;
	int signaller = -1;
	bool routed = merges ? route_merge(query, tables, params, &remote, &signaller)
						 : route_to_one_worker(query, tables, params, &remote);
	bool one_worker = routed && signaller < 0;

	/* If it is looked for first, one row makes only its own worker take part in the commit. */
	if (!routed && has_keys && sw_bound_finds_one_row(query))
		return NULL;
	if (!routed && (merges || !is_change(query->commandType) || query->hasModifyingCTE ||
					!route_to_each_worker(query, tables, &remote)))
		return NULL;

	Survey survey = {.statement = make_statement(query)};

	(void) survey_query((Node *) query, &survey);
	/* A declared cursor has its view at once, but takes no lock before it is fetched from. */
	if (survey.locks_rows && (cursor_options & CURSOR_OPT_FAST_PLAN))
		return NULL;
	if (survey.needs_own_locks || (!one_worker && survey.picks_rows) ||
		!describe_remote(sent, &survey, one_worker, signaller, &remote))
		return NULL;

	Plan *plan = (Plan *) make_scan(sent, &remote, survey.statement);

	note_exposure((CustomScan *) plan, query, &remote);
	if (keys_ride)
		note_keys((CustomScan *) plan, query);
	if (sent != query)
		survey.statement->resultRelations = list_make1_int(position_of_target(query));
	survey.statement->planTree =
		cursor_options & CURSOR_OPT_SCROLL ? materialize_finished_plan(plan) : plan;
	return survey.statement;
}

static Node *
last_field(const PlannedStmt *statement, NodeTag kind)
{
	if (!is_change(statement->commandType) || !sw_remote_query_is_plan(statement->planTree))
		return NULL;

	Node *last = llast(((const CustomScan *) statement->planTree)->custom_private);

	return last != NULL && nodeTag(last) == kind ? last : NULL;
}

Query *
sw_whole_exposed_query(const PlannedStmt *statement)
{
	return (Query *) last_field(statement, T_Query);
}

Query *
sw_whole_query_with_keys(const PlannedStmt *statement)
{
	const RangeSubselect *holder = (RangeSubselect *) last_field(statement, T_RangeSubselect);

	return holder != NULL ? (Query *) holder->subquery : NULL;
}
