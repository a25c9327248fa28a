/*
 * Plans a statement that ships whole, without running PostgreSQL's planner.
 *
 * whole_route.c finds where it goes, and whole_write.c judges the writes.
 */
#include "postgres.h"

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
#include "whole_route.h"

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

/* The scan's columns get a range table entry of their own, which gives EXPLAIN their names. */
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
describe_remote(Query *query, const Survey *survey, const SwWholeRoute *route,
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
	if (route->signaller >= 0)
		sw_merge_add_signal(&remote->sql, route->signaller);
	remote->key_list = route->one_worker ? NULL : sw_key_list_find(shipped);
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
	SwWholeRoute route = sw_whole_route(query, has_keys, params, &remote);

	if (!route.found)
		return NULL;

	Survey survey = {.statement = make_statement(query)};

	(void) survey_query((Node *) query, &survey);

	/* A declared cursor has its view at once, but takes no lock before it is fetched from. */
	if (survey.locks_rows && (cursor_options & CURSOR_OPT_FAST_PLAN))
		return NULL;
	if (survey.needs_own_locks || (!route.one_worker && survey.picks_rows) ||
		!describe_remote(sent, &survey, &route, &remote))
		return NULL;
	if (keys_ride || route.is_exposed)
	{
		remote.flags |= keys_ride ? SW_QUERY_WITH_KEYS : SW_QUERY_EXPOSED;
		remote.original = query;
	}

	Plan *plan = (Plan *) make_scan(sent, &remote, survey.statement);

	if (sent != query)
		survey.statement->resultRelations = list_make1_int(position_of_target(query));
	survey.statement->planTree =
		cursor_options & CURSOR_OPT_SCROLL ? materialize_finished_plan(plan) : plan;
	return survey.statement;
}

static Query *
original_if(const PlannedStmt *statement, SwQueryFlag flag)
{
	return sw_whole_is_change(statement->commandType) &&
				   sw_remote_query_is_plan(statement->planTree)
			   ? sw_remote_query_original((const CustomScan *) statement->planTree, flag)
			   : NULL;
}

Query *
sw_whole_exposed_query(const PlannedStmt *statement)
{
	return original_if(statement, SW_QUERY_EXPOSED);
}

Query *
sw_whole_query_with_keys(const PlannedStmt *statement)
{
	return original_if(statement, SW_QUERY_WITH_KEYS);
}
