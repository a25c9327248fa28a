/*
 * The planner hook: tries to ship a statement whole, and otherwise readies it for PostgreSQL's
 * planner. A statement on local tables costs one walk over its tree.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/heap.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "compat.h"
#include "deparse.h"
#include "fragment.h"
#include "lookahead_plan.h"
#include "modify.h"
#include "planner.h"
#include "root.h"

/* Deciding which subqueries can go to the workers takes the cube of their depth. */
#define MAX_NESTING 128

typedef struct Survey
{
	Query *top;
	bool distributed;
	int depth;
	int deepest;
} Survey;

static planner_hook_type next_hook = NULL;

/* Each shard numbers its own rows and each worker its own transactions, so these would mislead. */
void
sw_planner_refuse_system_columns(Query *query, RangeTblEntry *range)
{
	const SwCompatPermissions *used = sw_compat_permissions(query, range);

	for (int bit = -1; used != NULL && (bit = bms_next_member(used->selectedCols, bit)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (bit + FirstLowInvalidHeapAttributeNumber);

		if (attnum >= 0)
			break;
		if (attnum != TableOidAttributeNumber)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("distributed table \"%s\" has no system column \"%s\"",
								   get_rel_name(range->relid),
								   NameStr(SystemAttributeDefinition(attnum)->attname)),
							errhint("Identify rows by a key, and versions by a column.")));
	}
}

static bool
has_current_of(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, CurrentOfExpr) || expression_tree_walker(node, has_current_of, NULL);
}

static void
check_target(const Query *query, const RangeTblEntry *range)
{
	if (has_current_of(query->jointree->quals, NULL))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot use WHERE CURRENT OF on distributed table \"%s\"",
							   get_rel_name(range->relid)),
						errhint("Identify the row by a key.")));
}

static void
survey_table(Query *query, RangeTblEntry *range, bool is_target, Survey *survey)
{
	if (range->relkind == RELKIND_FOREIGN_TABLE)
		sw_partition_expand(query, range);
	else if (range->relkind == RELKIND_PARTITIONED_TABLE &&
			 sw_catalog_distributed_table(range->relid) != NULL)
	{
		survey->distributed = true;
		range->inh = false;
		sw_planner_refuse_system_columns(query, range);
		if (is_target)
			check_target(query, range);
	}
}

static bool survey_node(Node *node, Survey *survey);

static void
survey_query(Query *query, Survey *survey)
{
	ListCell *cell;

	check_stack_depth();
	survey->depth++;
	survey->deepest = Max(survey->deepest, survey->depth);
	sw_root_prepare(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *range = lfirst(cell);

		if (range->rtekind == RTE_RELATION)
			survey_table(query, range, foreach_current_index(cell) + 1 == query->resultRelation,
						 survey);
	}
	survey->top->hasRowSecurity |= query->hasRowSecurity;
	(void) query_tree_walker(query, survey_node, survey, QTW_IGNORE_JOINALIASES);
	survey->depth--;
}

static bool
survey_node(Node *node, Survey *survey)
{
	/* Most nodes are these leaves, and the walker would check the stack's depth for each. */
	if (node != NULL && IsA(node, TargetEntry))
		node = (Node *) ((TargetEntry *) node)->expr;
	if (node == NULL || IsA(node, Var) || IsA(node, Const) || IsA(node, Param) ||
		IsA(node, RangeTblRef))
		return false;
	if (IsA(node, Query))
	{
		survey_query((Query *) node, survey);
		return false;
	}
	if (IsA(node, FuncExpr))
		sw_sizes_redirect((FuncExpr *) node);
	return expression_tree_walker(node, survey_node, survey);
}

static void
check_nesting(const Survey *survey)
{
	if (survey->deepest > MAX_NESTING)
		ereport(ERROR,
				(errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				 errmsg("a statement across shards cannot nest more than %d queries", MAX_NESTING),
				 errdetail("This one nests %d, counting its views.", survey->deepest),
				 errhint("Store an inner part in a temporary table.")));
}

/* Finds a plan's remote scan if it is the only one, and nothing can run before it starts. */
static void
mark_lone_scan(PlannedStmt *statement)
{
	Plan *plan = statement->planTree;

	if (statement->commandType != CMD_SELECT || statement->subplans != NIL ||
		statement->rowMarks != NIL)
		return;
	while (plan != NULL && plan->righttree == NULL && !sw_remote_query_is_plan(plan))
	{
		List *children = IsA(plan, CustomScan) ? ((CustomScan *) plan)->custom_plans : NIL;

		plan = list_length(children) == 1 ? linitial(children) : plan->lefttree;
	}
	if (plan != NULL && sw_remote_query_is_plan(plan) && ((CustomScan *) plan)->custom_plans == NIL)
		sw_remote_query_set_alone((CustomScan *) plan);
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo params)
{
	planner_hook_type plan = next_hook != NULL ? next_hook : standard_planner;

	if (!sw_catalog_installed())
		return plan(query, text, cursor_options, params);

	Survey survey = {.top = query};

	survey_query(query, &survey);
	if (!survey.distributed)
		return plan(query, text, cursor_options, params);

	PlannedStmt *statement = sw_whole_plan(query, cursor_options, params);

	if (statement != NULL)
		return statement;
	check_nesting(&survey);

	/* The plan cache knows neither a foreign partition's policies, nor who may check new rows. */
	bool depends_on_role =
		query->hasRowSecurity || query->commandType == CMD_INSERT || query->hasModifyingCTE;
	bool is_volatile = contain_volatile_functions((Node *) query);
	List *prepared = sw_modify_prepare(query);

	statement = plan(sw_shardwise_prepare(query), text, cursor_options, params);
	statement->dependsOnRole |= depends_on_role;

	if (cursor_options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL))
		sw_lookahead_plan_add_to_cursor(statement, is_volatile);
	else
		sw_lookahead_plan_add(statement, is_volatile);
	sw_modify_lock_in_scan(statement);
	sw_modify_finish(statement, prepared);
	mark_lone_scan(statement);
	return statement;
}

void
sw_planner_init(void)
{
	next_hook = planner_hook;
	planner_hook = plan_statement;
	sw_sizes_init();
	sw_deparse_init();
	sw_collapse_init();
	sw_fragment_init();
	sw_join_init();
	sw_upper_init();
	sw_modify_init();
}
