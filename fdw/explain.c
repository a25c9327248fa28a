/*
 * Measures and explains remote plan nodes.
 *
 * The worker is asked for its plan only, never to run it, so EXPLAIN ANALYZE runs a statement once.
 * Its plan and the traffic tell of rows and values that the statement never returns, so they are
 * only for a user who may read those anyway.
 */
#include "postgres.h"

#include "catalog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "compat.h"
#include "explain.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

SwTraffic *
sw_traffic_start(List **all, const PlanState *owner, int node_id)
{
	SwTraffic *traffic = NULL;
	ListCell *cell;

	if (likely(owner->instrument == NULL))
		return NULL;
	foreach(cell, *all)
	{
		if (((SwTraffic *) lfirst(cell))->node_id == node_id)
			traffic = lfirst(cell);
	}
	if (traffic == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(owner->state->es_query_cxt);

		traffic = palloc0(sizeof(SwTraffic));
		traffic->node_id = node_id;
		*all = lappend(*all, traffic);
		MemoryContextSwitchTo(caller);
	}
	traffic->statements++;
	if (traffic->open_statements++ == 0)
		INSTR_TIME_SET_CURRENT(traffic->since);
	return traffic;
}

void
sw_traffic_count(SwTraffic *traffic, const SwRow *row)
{
	if (traffic == NULL)
		return;
	traffic->rows++;
	for (int i = 0; i < row->count; i++)
		traffic->bytes += row->values[i] != NULL ? row->lengths[i] : 0;
}

static instr_time
busy_time(const SwTraffic *traffic)
{
	instr_time busy = traffic->busy;
	instr_time now;

	if (traffic->open_statements > 0)
	{
		INSTR_TIME_SET_CURRENT(now);
		INSTR_TIME_ACCUM_DIFF(busy, now, traffic->since);
	}
	return busy;
}

void
sw_traffic_stop(SwTraffic *traffic, uint64 written_rows)
{
	if (traffic == NULL)
		return;
	traffic->rows += (int64) written_rows;
	if (traffic->open_statements == 1)
		traffic->busy = busy_time(traffic);
	traffic->open_statements--;
}

static char *
describe_node(int node_id)
{
	const SwNode *node = sw_catalog_node(node_id);

	return psprintf("host=%s port=%d dbname=%s", node->host, node->port, node->dbname);
}

static void
add_line(ExplainState *explain, int extra_indent, const char *line)
{
	appendStringInfoSpaces(explain->str, (explain->indent + extra_indent) * 2);
	appendStringInfo(explain->str, "%s\n", line);
}

static void
explain_worker_plan(const SwExplained *explained, ExplainState *explain)
{
	SwCommand command = {.sql = psprintf("EXPLAIN (COSTS %s, VERBOSE %s) %s",
										 explain->costs ? "on" : "off",
										 explain->verbose ? "on" : "off", explained->sql),
						 .flags = SW_COMMAND_TEXT | explained->shard_flags,
						 .params = *explained->params};
	SwRequest *request = sw_remote_start(explained->node_id, NULL, SW_INTENT_READ, &command);
	List *lines = NIL;
	ListCell *cell;

	for (const SwRow *row; (row = sw_request_next(request)) != NULL;)
		lines = lappend(lines, pstrdup(row->values[0]));
	(void) sw_request_finish(request);
	if (explain->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyList("Remote Plan", lines, explain);
		return;
	}
	foreach(cell, lines)
		add_line(explain, 1, lfirst(cell));
}

static void
explain_traffic(const SwTraffic *traffic, ExplainState *explain)
{
	instr_time busy = busy_time(traffic);

	if (explain->format == EXPLAIN_FORMAT_TEXT)
	{
		add_line(explain, 0,
				 psprintf("Worker %s: rows=" INT64_FORMAT " bytes=" INT64_FORMAT "%s",
						  describe_node(traffic->node_id), traffic->rows, traffic->bytes,
						  explain->timing ? psprintf(" time=%.3f ms", INSTR_TIME_GET_MILLISEC(busy))
										  : ""));
		return;
	}
	ExplainOpenGroup("Worker", NULL, true, explain);
	ExplainPropertyText("Node", describe_node(traffic->node_id), explain);
	ExplainPropertyInteger("Rows", NULL, traffic->rows, explain);
	ExplainPropertyInteger("Bytes", NULL, traffic->bytes, explain);
	if (explain->timing)
		ExplainPropertyFloat("Time", "ms", INSTR_TIME_GET_MILLISEC(busy), 3, explain);
	ExplainCloseGroup("Worker", NULL, true, explain);
}

static bool
is_out_of_reach(Oid function, void *context)
{
	return !sw_may_use_schema(get_func_namespace(function), GetUserId());
}

/* A view or policy can call a function that the user cannot name. */
static bool
has_private_value(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_out_of_reach, NULL) ||
							expression_tree_walker(node, has_private_value, NULL));
}

static bool
hides_nothing(const SwExplained *explained, const ExplainState *explain)
{
	ListCell *cell;

	foreach(cell, explain->rtable)
	{
		const RangeTblEntry *range = lfirst(cell);

		if (range->rtekind == RTE_RELATION && range->relkind != RELKIND_VIEW &&
			!sw_catalog_may_read_all(range->relid))
			return false;
	}
	return !has_private_value((Node *) explained->values, NULL);
}

void
sw_explain(const SwExplained *explained, ExplainState *explain)
{
	bool is_open = hides_nothing(explained, explain);
	int64 sent = 0;
	List *remarks = NIL;
	ListCell *cell;

	foreach(cell, explained->traffic)
		sent += ((const SwTraffic *) lfirst(cell))->statements;
	ExplainPropertyInteger("Task Count", NULL, sent > 0 ? sent : explained->task_count, explain);
	ExplainPropertyInteger("Shard Count", NULL, explained->shard_count, explain);

	foreach(cell, explained->remarks)
		remarks = lappend(remarks, strVal(lfirst(cell)));
	if (explain->verbose && remarks != NIL)
		ExplainPropertyList("Kept on Coordinator", remarks, explain);
	if (explain->verbose)
		ExplainPropertyText("Remote SQL", explained->sql, explain);

	if (explain->analyze && is_open)
	{
		ExplainOpenGroup("Worker Traffic", "Worker Traffic", false, explain);
		foreach(cell, explained->traffic)
			explain_traffic(lfirst(cell), explain);
		ExplainCloseGroup("Worker Traffic", "Worker Traffic", false, explain);
	}
	ExplainPropertyText("Node", describe_node(explained->node_id), explain);
	if (explained->params != NULL && is_open)
		explain_worker_plan(explained, explain);
}
