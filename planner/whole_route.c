/*
 * Finds where a statement that ships whole goes: to one worker, if all of its distributed tables
 * are pinned to shards there, or to each, if it is an UPDATE, DELETE or MERGE that they can do
 * alone.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "catalog.h"
#include "deparse.h"
#include "merge.h"
#include "pin.h"
#include "planner.h"
#include "prune.h"
#include "whole_route.h"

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

SwWholeRoute
sw_whole_route(Query *query, bool has_keys, ParamListInfo params, SwRemoteQuery *remote)
{
	List *tables = sw_deparse_tables(query);
	SwWholeRoute route = {.signaller = -1};

	if (query->commandType == CMD_MERGE)
	{
		route.found = route_merge(query, tables, params, remote, &route.signaller);
		route.one_worker = route.signaller < 0;
	}
	else if (route_to_one_worker(query, tables, params, remote))
		route.found = route.one_worker = true;
	else if (sw_whole_is_change(query->commandType) && !query->hasModifyingCTE)
	{
		/* If it is looked for first, one row makes only its own worker take part in the commit. */
		route.found = !(has_keys && sw_bound_finds_one_row(query)) &&
					  route_to_each_worker(query, tables, remote);
	}

	/* A row that left the one shard which the conditions allow no longer meets them anyway. */
	route.is_exposed = route.found && sw_whole_is_change(query->commandType) &&
					   ((remote->flags & SW_QUERY_SIGNALS) || target_of(query)->is_root);
	return route;
}
