/*
 * The fragments of base relations: distributed tables, reference tables and subqueries.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fragment.h"
#include "parameterize.h"
#include "prune.h"
#include "ship.h"

static set_rel_pathlist_hook_type next_hook = NULL;

void
sw_fragment_remark(SwFragment *fragment, const char *what, const char *why)
{
	/* The genetic optimizer works in memory that the fragment may outlive. */
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(fragment));

	fragment->remarks =
		list_append_unique(fragment->remarks, makeString(psprintf("%s: %s", what, why)));
	MemoryContextSwitchTo(caller);
}

/* A worker may test conditions in any order, so one that could leak must wait for the policies. */
static void
sort_conditions(PlannerInfo *root, SwFragment *fragment)
{
	RelOptInfo *rel = fragment->rel;
	List *shipped = NIL;
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *condition = lfirst(cell);
		const char *refusal = restriction_is_securely_promotable(condition, rel)
								  ? sw_parameterize_refusal((Node *) condition->clause)
								  : "it is not leakproof";

		if (refusal == NULL)
		{
			fragment->conditions = lappend(fragment->conditions, condition->clause);
			shipped = lappend(shipped, condition);
			continue;
		}
		fragment->local_conditions = lappend(fragment->local_conditions, condition);
		sw_fragment_remark(fragment, "filter", refusal);
	}
	fragment->rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, shipped, (int) rel->relid, JOIN_INNER, NULL));
}

/* The planner has moved any condition without columns to a gate above the scan. */
static List *
pruning_conditions(const PlannerInfo *root, const RelOptInfo *rel)
{
	List *conditions = extract_actual_clauses(rel->baserestrictinfo, false);
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (root->hasPseudoConstantQuals && !sw_prune_cannot_fail(lfirst(cell)))
			conditions = foreach_delete_current(conditions, cell);
	}
	return conditions;
}

static SwFragment *
make_table_fragment(PlannerInfo *root, RelOptInfo *rel, const SwTable *table)
{
	SwFragment *fragment = palloc0(sizeof(SwFragment));

	fragment->kind = SW_FRAGMENT_TABLE;
	fragment->rel = rel;
	sort_conditions(root, fragment);
	fragment->cost = fragment->rows * cpu_operator_cost;
	if (table->kind == SW_TABLE_REFERENCE)
		return fragment;

	fragment->sent_rows = fragment->rows;
	fragment->spread.table = table;
	fragment->spread.pruning =
		sw_prune_by_conditions(table, rel->relid, pruning_conditions(root, rel));
	if (table->key != InvalidAttrNumber)
	{
		fragment->spread.keys = list_make1(makeVar((int) rel->relid, table->key, table->key_type,
												   table->key_typmod, table->key_collation, 0));
		fragment->spread.group_keys = fragment->spread.keys;
	}
	return fragment;
}

/* The subquery's outputs that are among the keys, as columns of the relation that it is. */
static List *
exported_keys(const RelOptInfo *rel, const SwSelect *select, List *keys)
{
	List *exported = NIL;
	ListCell *cell;

	foreach(cell, select->outputs)
	{
		Node *output = lfirst(cell);

		if (sw_spread_has_key(keys, output))
			exported = lappend(
				exported, makeVar((int) rel->relid, (AttrNumber) (foreach_current_index(cell) + 1),
								  exprType(output), exprTypmod(output), exprCollation(output), 0));
	}
	return exported;
}

static SwFragment *
make_subquery_fragment(PlannerInfo *root, RelOptInfo *rel)
{
	const SwSelect *select = sw_offer_select(fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL));

	if (select == NULL || rel->subplan_params != NIL || rel->subroot->qual_security_level > 0)
		return NULL;

	const SwSpread *inside = &select->from->spread;
	SwFragment *fragment = palloc0(sizeof(SwFragment));
	List *singles = sw_prune_singles(inside->pruning);

	fragment->kind = SW_FRAGMENT_SUBQUERY;
	fragment->rel = rel;
	fragment->subroot = rel->subroot;
	fragment->subquery = select;
	sort_conditions(root, fragment);
	fragment->sent_rows = fragment->rows;
	fragment->cost = select->cost;

	/* An aggregate has a row even where nothing matches, so its shard must be the very one. */
	fragment->spread = (SwSpread){.table = inside->table,
								  .keys = exported_keys(rel, select, inside->keys),
								  .group_keys = exported_keys(rel, select, inside->group_keys),
								  .pruning = singles != NIL ? linitial(singles) : inside->pruning};
	return fragment;
}

static SwFragment *
make_written_subquery_fragment(PlannerInfo *root, RelOptInfo *rel, Query *subquery)
{
	SwFragment *fragment = palloc0(sizeof(SwFragment));
	ListCell *cell;

	if (!sw_shardwise_spread(subquery, rel->relid, &fragment->spread))
		return NULL;
	fragment->kind = SW_FRAGMENT_SUBQUERY;
	fragment->rel = rel;
	sort_conditions(root, fragment);
	fragment->sent_rows = fragment->rows;
	fragment->cost = rel->tuples * cpu_operator_cost;

	SwTable as_table = *fragment->spread.table;

	foreach(cell, fragment->spread.keys)
	{
		as_table.key = lfirst_node(Var, cell)->varattno;
		fragment->spread.pruning =
			sw_prune_intersect(fragment->spread.pruning,
							   sw_prune_by_conditions(&as_table, rel->relid, fragment->conditions));
	}
	return fragment;
}

SwFragment *
sw_fragment_make(PlannerInfo *root, RelOptInfo *rel)
{
	RangeTblEntry *range = planner_rt_fetch(rel->relid, root);

	if (range->inh)
		return NULL;
	if (range->rtekind == RTE_SUBQUERY && rel->subroot != NULL && !range->security_barrier)
		return range->subquery->limitOffset != NULL
				   ? make_written_subquery_fragment(root, rel, range->subquery)
				   : make_subquery_fragment(root, rel);

	/* A reference table is planned as the local table that it is, and also has its replicas. */
	const SwTable *table = range->rtekind == RTE_RELATION ? sw_catalog_table(range->relid) : NULL;

	if (table == NULL || range->tablesample != NULL || sw_ship_replica_is_stale(range->relid))
		return NULL;
	return make_table_fragment(root, rel, table);
}

static void
estimate_table(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	const SwTable *table = sw_catalog_distributed_table(relid);

	if (table == NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot use shard \"%s\" here", get_rel_name(relid)),
						errhint("Use the distributed table that it belongs to.")));
	set_baserel_size_estimates(root, rel);
	(void) sw_offer_add_fragment(rel, make_table_fragment(root, rel, table));
}

/* The query's ORDER BY, if that is by columns of this table alone; else NIL. */
static List *
order_by_own_columns(PlannerInfo *root, const RelOptInfo *rel)
{
	List *order = sw_select_orderings(root, root->parse->sortClause);
	ListCell *cell;

	foreach(cell, order)
	{
		const Var *column = (Var *) ((const SwOrdering *) lfirst(cell))->expr;

		if (!IsA(column, Var) || (Index) column->varno != rel->relid || column->varattno <= 0)
			return NIL;
	}
	return sw_select_orderings_refusal(order) == NULL ? order : NIL;
}

static void
add_scan_path(PlannerInfo *root, RelOptInfo *rel, const SwSelect *select, List *pathkeys)
{
	Path *path = sw_select_path(rel, select, rel->reltarget, pathkeys);

	path->rows = rel->rows;
	path->param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	add_path(rel, path);
}

/* Sorted rows let the coordinator stop at a LIMIT that it has to apply itself. */
static void
add_table_path(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	SwFragment *fragment = linitial(sw_offer_fragments(root, rel));

	add_scan_path(root, rel, sw_select_make(fragment), NIL);
	if (root->sort_pathkeys == NIL || root->query_pathkeys != root->sort_pathkeys)
		return;

	/* PostgreSQL's LIMIT 1 for min or max inherits the query's WITH TIES, and returns many rows. */
	if (root->parse->limitOption == LIMIT_OPTION_WITH_TIES)
		return;

	SwSelect *sorted = sw_select_make(fragment);

	sorted->order = order_by_own_columns(root, rel);
	sorted->cost += sorted->rows * 4 * cpu_operator_cost;
	if (sorted->order != NIL)
		add_scan_path(root, rel, sorted, root->sort_pathkeys);
}

void
sw_fragment_set_callbacks(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_table;
	routine->GetForeignPaths = add_table_path;
}

/* The planner's own paths for a subquery that is sent as written would do its work here. */
static void
add_subquery_path(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *range)
{
	if (next_hook != NULL)
		next_hook(root, rel, index, range);
	if (range->rtekind != RTE_SUBQUERY || range->subquery == NULL ||
		range->subquery->limitOffset == NULL)
		return;

	List *selects = sw_offer_selects(root, rel);

	if (selects == NIL ||
		sw_select_add_outputs(linitial(selects), (Node *) rel->reltarget->exprs) != NULL)
		return;
	rel->pathlist = rel->partial_pathlist = NIL;
	add_scan_path(root, rel, linitial(selects), NIL);
}

void
sw_fragment_init(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_subquery_path;
}
