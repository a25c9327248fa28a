/*
 * Puts our aggregation over the scan of one table, partitioned or not, and PostgreSQL's finalizing
 * aggregation over that, with a Gather between them in the parallel plan. If repeated rows
 * make no difference to the aggregates, ours can also just remove them, under an ordinary one.
 */
#include "planner/planner.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "executor/aggregate_node.h"
#include "executor/expr.h"
#include "executor/transition.h"
#include "storage/order.h"

/* The memory that a group takes for each of its keys and aggregates. */
#define BYTES_PER_COLUMN 32

#define ROWS_PER_BUCKET 100

/* In units of cpu_operator_cost: setting a value aside on disk and reading it back. */
#define OVERFLOW_COST 0.5

typedef struct Grouping
{
	PlannerInfo *root;
	RelOptInfo *rel;
	PathTarget *partial_target;
	List *keys;
	List *having;
	bool has_states; /* else it only removes repeated rows */
} Grouping;

static create_upper_paths_hook_type previous_hook;

static Node *
refer_to_child(Node *node, List *child_tlist)
{
	TargetEntry *entry;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, refer_to_child, child_tlist);
	if ((entry = tlist_member((Expr *) node, child_tlist)) == NULL)
		elog(ERROR, "column not found below a columnar aggregation");
	return (Node *) makeVarFromTargetEntry(INDEX_VAR, entry);
}

static bool
find_parameters(Node *node, List **parameters)
{
	if (node != NULL && IsA(node, Param))
		*parameters = lappend(*parameters, node);
	return node != NULL && expression_tree_walker(node, find_parameters, parameters);
}

static Plan *
plan_aggregation(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
				 List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	List *child_tlist = ((Plan *) linitial(children))->targetlist;
	ListCell *cell;

	foreach(cell, path->path.pathtarget->exprs)
	{
		TargetEntry *key = tlist_member(lfirst(cell), child_tlist);

		scan->custom_private = lappend(scan->custom_private,
									   key != NULL ? (Node *) makeVarFromTargetEntry(INDEX_VAR, key)
												   : refer_to_child(lfirst(cell), child_tlist));
	}
	fix_opfuncids((Node *) scan->custom_private);
	/* The planner looks for the parameters that a node depends on only here. */
	find_parameters((Node *) scan->custom_private, &scan->custom_exprs);
	scan->scan.plan.targetlist = tlist;
	scan->custom_scan_tlist = make_tlist_from_pathtarget(path->path.pathtarget);
	scan->custom_plans = children;
	scan->methods = &swc_aggregate_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = "Columnar Aggregate",
											   .PlanCustomPath = plan_aggregation};

/* The cost of making rows that the path saves when it offers batches. */
static Cost
batch_saving(Path *path)
{
	Cost saving = 0;
	ListCell *cell;

	if (IsA(path, ProjectionPath) && ((ProjectionPath *) path)->dummypp)
	{
		Path *input = ((ProjectionPath *) path)->subpath;

		saving = batch_saving(input);
		return saving == 0 ? 0 : saving + (path->total_cost - input->total_cost) / 2;
	}
	if (swc_is_scan_path(path))
		return path->rows * SWC_ROW_COST_FACTOR * cpu_tuple_cost;
	if (!IsA(path, AppendPath))
		return 0;
	foreach(cell, ((AppendPath *) path)->subpaths)
	{
		/* An Append charges as much for a row as the scan does. */
		saving += 2 * batch_saving(lfirst(cell));
	}
	return Min(saving, path->rows * 2 * SWC_ROW_COST_FACTOR * cpu_tuple_cost);
}

static Path *
cheapest_source(List *paths)
{
	Path *cheapest = NULL;
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL && batch_saving(path) > 0 &&
			(cheapest == NULL || compare_path_costs(path, cheapest, TOTAL_COST) < 0))
			cheapest = path;
	}
	return cheapest;
}

/* Returns false if there is something that we cannot compute. */
static bool
add_partial_columns(Grouping *grouping, List *others, PathTarget *input)
{
	List *parts =
		pull_var_clause((Node *) others, PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
											 PVC_INCLUDE_PLACEHOLDERS);
	ListCell *cell;

	foreach(cell, parts)
	{
		Expr *part = lfirst(cell);

		if (IsA(part, Aggref))
		{
			if (!swc_transition_is_supported((Aggref *) part) ||
				!swc_expr_is_batchable((Node *) part))
				return false;
			part = copyObject(part);
			mark_partial_aggref((Aggref *) part, AGGSPLIT_INITIAL_SERIAL);
		}
		else if (!IsA(part, Var) || !list_member(input->exprs, part))
			return false;
		add_new_column_to_pathtarget(grouping->partial_target, part);
	}
	return true;
}

/* The keys, the columns that depend on them, and the aggregates' states. */
static bool
make_partial_target(Grouping *grouping, PathTarget *input)
{
	PathTarget *final = grouping->rel->reltarget;
	List *others = list_copy(grouping->having);
	ListCell *cell;

	grouping->partial_target = create_empty_pathtarget();
	foreach(cell, final->exprs)
	{
		Index reference = get_pathtarget_sortgroupref(final, foreach_current_index(cell));

		if (reference == 0 ||
			get_sortgroupref_clause_noerr(reference, QueryGroupClause(grouping->root)) == NULL)
			others = lappend(others, lfirst(cell));
		else if (!list_member(input->exprs, lfirst(cell)) || !swc_expr_is_batchable(lfirst(cell)))
			return false;
		else
		{
			add_column_to_pathtarget(grouping->partial_target, lfirst(cell), reference);
			grouping->keys = lappend(grouping->keys, lfirst(cell));
		}
	}
	if (!add_partial_columns(grouping, others, input))
		return false;
	set_pathtarget_cost_width(grouping->root, grouping->partial_target);
	return true;
}

/* The planner takes an expression to have as many values as its columns, which buckets do not. */
static double
count_groups(const Grouping *grouping, double rows)
{
	double groups = estimate_num_groups(grouping->root, grouping->keys, rows, NULL, NULL);
	ListCell *cell;

	foreach(cell, grouping->keys)
	{
		if (!IsA(lfirst(cell), Var) && !IsA(lfirst(cell), RelabelType))
			return clamp_row_est(Min(groups, rows / ROWS_PER_BUCKET));
	}
	return groups;
}

static Path *
make_partial_path(const Grouping *grouping, Path *source)
{
	CustomPath *path = makeNode(CustomPath);
	int columns = list_length(grouping->partial_target->exprs);
	double groups = count_groups(grouping, source->rows);
	double fitting = (double) get_hash_memory_limit() / (BYTES_PER_COLUMN * (columns + 1));
	AggClauseCosts costs = {0};

	if (grouping->has_states)
		get_agg_clause_costs(grouping->root, AGGSPLIT_INITIAL_SERIAL, &costs);
	/* This takes over what else a path has, such as how many of its nodes are disabled. */
	path->path = *source;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.parent = grouping->rel;
	path->path.pathtarget = grouping->partial_target;
	path->path.parallel_aware = false;
	path->path.parallel_safe = source->parallel_safe && grouping->rel->consider_parallel;
	path->path.pathkeys = NIL;
	path->path.rows = groups;
	path->path.startup_cost =
		Max(source->total_cost - batch_saving(source), source->startup_cost) +
		SWC_BATCH_COST_FACTOR * source->rows *
			(costs.transCost.per_tuple + cpu_operator_cost * list_length(grouping->keys)) +
		OVERFLOW_COST * cpu_operator_cost * columns * source->rows * Max(1 - fitting / groups, 0);
	path->path.total_cost =
		path->path.startup_cost + path->path.rows * (cpu_operator_cost + costs.finalCost.per_tuple);
	path->custom_paths = list_make1(source);
	path->methods = &path_methods;
	return &path->path;
}

static Path *
make_gathered_path(const Grouping *grouping, Path *source)
{
	Path *partial = make_partial_path(grouping, source);
	double rows = partial->rows * partial->parallel_workers;

	return (Path *) create_gather_path(grouping->root, grouping->rel, partial, partial->pathtarget,
									   NULL, &rows);
}

static bool
equal_values_are_identical(Node *key)
{
	Oid type = exprType(key);
	Oid collation = exprCollation(key);

	switch (swc_order_of_type(type))
	{
		case SWC_ORDER_INTEGER:
			return true;
		case SWC_ORDER_PREFIX:
			return !OidIsValid(collation) || get_collation_isdeterministic(collation);
		case SWC_ORDER_PADDED_PREFIX:
			return IsA(key, Var) && exprTypmod(key) >= 0 &&
				   get_collation_isdeterministic(collation);
		default:
			return type_is_enum(type);
	}
}

/* One process returns each key once, so groups need not be looked for: each row is one. */
static AggStrategy
strategy_after_one_process(const Grouping *grouping)
{
	ListCell *cell;

	foreach(cell, QueryGroupClause(grouping->root))
	{
		if (lfirst_node(SortGroupClause, cell)->eqop >= FirstUnpinnedObjectId)
			return AGG_HASHED;
	}
	/* We also tell rows apart by the columns of a key that the planner has found redundant. */
	foreach(cell, grouping->partial_target->exprs)
	{
		if (!IsA(lfirst(cell), Aggref) && (!list_member(grouping->keys, lfirst(cell)) ||
										   !equal_values_are_identical(lfirst(cell))))
			return AGG_HASHED;
	}
	return AGG_SORTED;
}

static void
add_final_path(const Grouping *grouping, Path *input, AggStrategy strategy, double groups)
{
	List *clause = QueryGroupClause(grouping->root);
	AggSplit split = grouping->has_states ? AGGSPLIT_FINAL_DESERIAL : AGGSPLIT_SIMPLE;
	AggClauseCosts costs = {0};

	get_agg_clause_costs(grouping->root, split, &costs);
	add_path(grouping->rel,
			 (Path *) create_agg_path(grouping->root, grouping->rel, input,
									  grouping->rel->reltarget, clause ? strategy : AGG_PLAIN,
									  split, clause, grouping->having, &costs, groups));
}

static bool
counts_repeats(Node *node, void *context)
{
	if (node != NULL && IsA(node, Aggref))
		return ((Aggref *) node)->aggdistinct == NIL || contain_volatile_functions(node) ||
			   contain_subplans(node);
	return node != NULL && expression_tree_walker(node, counts_repeats, NULL);
}

static void
add_sorted_final_path(const Grouping *grouping, Path *input, double groups)
{
	PlannerInfo *root = grouping->root;

	if (root->group_pathkeys != NIL)
		input = (Path *) create_sort_path(root, grouping->rel, input, root->group_pathkeys, -1);
	add_final_path(grouping, input, AGG_SORTED, groups);
}

static void
add_distinct_paths(Grouping *grouping, RelOptInfo *input, Path *serial, Path *parallel)
{
	PlannerInfo *root = grouping->root;
	double groups;

	grouping->keys = get_sortgrouplist_exprs(QueryGroupClause(root), root->processed_tlist);
	groups = count_groups(grouping, input->cheapest_total_path->rows);
	grouping->partial_target = input->reltarget;
	grouping->keys = input->reltarget->exprs;
	if (grouping->keys == NIL || !swc_expr_is_batchable((Node *) grouping->keys))
		return;
	if (serial != NULL)
		add_sorted_final_path(grouping, make_partial_path(grouping, serial), groups);
	if (parallel != NULL)
		add_sorted_final_path(grouping, make_gathered_path(grouping, parallel), groups);
}

static void
add_partial_paths(Grouping *grouping, RelOptInfo *input, Path *serial, Path *parallel)
{
	double groups;

	grouping->has_states = true;
	if (!make_partial_target(grouping, input->reltarget))
		return;
	groups = count_groups(grouping, input->cheapest_total_path->rows);
	if (serial != NULL)
		add_final_path(grouping, make_partial_path(grouping, serial),
					   strategy_after_one_process(grouping), groups);
	if (parallel != NULL)
		add_final_path(grouping, make_gathered_path(grouping, parallel), AGG_HASHED, groups);
}

static void
add_grouping_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output,
				   GroupPathExtraData *extra)
{
	Grouping grouping = {.root = root, .rel = output, .having = (List *) extra->havingQual};
	Path *serial = cheapest_source(input->pathlist);
	Path *parallel = output->consider_parallel ? cheapest_source(input->partial_pathlist) : NULL;
	bool has_keys = root->parse->groupClause != NIL;

	/* If GROUP BY has only constant keys, a plain Agg would return a row for no input. */
	if ((serial == NULL && parallel == NULL) || root->parse->groupingSets != NIL ||
		(has_keys && QueryGroupClause(root) == NIL))
		return;
	if (extra->flags & GROUPING_CAN_PARTIAL_AGG)
	{
		if (!has_keys || (extra->flags & GROUPING_CAN_USE_HASH))
			add_partial_paths(&grouping, input, serial, parallel);
	}
	else if ((extra->flags & GROUPING_CAN_USE_SORT) && !IS_OTHER_REL(input) &&
			 !counts_repeats((Node *) list_make2(output->reltarget->exprs, grouping.having), NULL))
		add_distinct_paths(&grouping, input, serial, parallel);
}

static void
create_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				   RelOptInfo *output, void *extra)
{
	if (stage == UPPERREL_GROUP_AGG && IS_SIMPLE_REL(input))
		add_grouping_paths(root, input, output, extra);
	if (previous_hook != NULL)
		previous_hook(root, stage, input, output, extra);
}

void
swc_aggregate_paths_install(void)
{
	RegisterCustomScanMethods(&swc_aggregate_methods);
	previous_hook = create_upper_paths_hook;
	create_upper_paths_hook = create_upper_paths;
}
