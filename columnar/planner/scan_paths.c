/*
 * Replaces sequential scans of columnar tables, and makes index scans pay for decoding.
 */
#include "planner/planner.h"

#include <math.h>

#include "access/amapi.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "access/access.h"
#include "executor/scan_node.h"
#include "executor/top.h"
#include "storage/cache.h"
#include "storage/order.h"

/* In units of cpu_operator_cost: decoding one byte of values, and one lookup in the directory. */
#define BYTE_COST 0.01
#define LOOKUP_COST 10

#define SORTED_CORRELATION 0.99

#define MOST_TOP_ROWS 10000

bool swc_enable_batches = true;

static set_rel_pathlist_hook_type previous_hook;

/* The column of the relation that an expression of the query is, or NULL. */
static Var *
column_in(PlannerInfo *root, Index relid, Node *expression)
{
	AppendRelInfo *parent = root->append_rel_array != NULL ? root->append_rel_array[relid] : NULL;
	Var *column =
		parent != NULL ? column_in(root, parent->parent_relid, expression) : (Var *) expression;

	if (column != NULL && parent != NULL)
		column = list_nth(parent->translated_vars, column->varattno - 1);
	return column != NULL && IsA(column, Var) && column->varno == relid && column->varattno > 0
			   ? column
			   : NULL;
}

static bool
is_constant(const Node *limit)
{
	return limit == NULL || IsA(limit, Const);
}

/* NIL unless the query returns just the first of this table's rows, in the order of a number. */
static List *
describe_top(PlannerInfo *root, RelOptInfo *rel)
{
	Query *query = root->parse;
	SortGroupClause *order;
	SwcOrder kind;
	Var *column;

	if (root->limit_tuples < 1 || root->limit_tuples > MOST_TOP_ROWS || query->sortClause == NIL ||
		!is_constant(query->limitCount) || !is_constant(query->limitOffset) ||
		query->rowMarks != NIL || bms_membership(root->all_baserels) != BMS_SINGLETON ||
		contain_volatile_functions((Node *) query->targetList))
		return NIL;
	order = linitial(query->sortClause);
	column = column_in(root, rel->relid, get_sortgroupclause_expr(order, query->targetList));
	kind = column != NULL ? swc_order_of_type(column->vartype) : SWC_ORDER_NONE;
	if (kind == SWC_ORDER_NONE || kind >= SWC_ORDER_PREFIX ||
		order->sortop >= FirstUnpinnedObjectId)
		return NIL;
	return swc_top_describe((Expr *) column, order, (int) root->limit_tuples);
}

/* Conditions keep their order, so none is checked on batches after one that cannot be. */
static Plan *
plan_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	List *conditions = extract_actual_clauses(clauses, false);

	while (conditions != NIL && swc_expr_is_batchable(linitial(conditions)))
	{
		scan->custom_exprs = lappend(scan->custom_exprs, linitial(conditions));
		conditions = list_delete_first(conditions);
	}
	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = conditions;
	scan->custom_private = conditions == NIL ? describe_top(root, rel) : NIL;
	scan->scan.scanrelid = rel->relid;
	scan->flags = path->flags;
	scan->methods = &swc_scan_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = "Columnar Scan",
											   .PlanCustomPath = plan_scan};

bool
swc_is_scan_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &path_methods;
}

/* Returns -1 if the query needs what only a sequential scan or a TID scan gives. */
static int
count_columns(RelOptInfo *rel)
{
	Bitmapset *used = NULL;
	int count = 0;
	ListCell *cell;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	foreach(cell, rel->baserestrictinfo)
	{
		Node *clause = (Node *) lfirst_node(RestrictInfo, cell)->clause;

		if (IsA(clause, CurrentOfExpr))
			return -1;
		pull_varattnos(clause, rel->relid, &used);
	}
	for (int member = -1; (member = bms_next_member(used, member)) >= 0;)
	{
		AttrNumber attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum < 0 && attnum != SelfItemPointerAttributeNumber &&
			attnum != TableOidAttributeNumber)
			return -1;
		count += attnum == InvalidAttrNumber ? rel->max_attr : attnum > 0;
	}
	return Min(count, rel->max_attr);
}

static double
correlation_of(PlannerInfo *root, Node *column)
{
	VariableStatData statistics;
	AttStatsSlot slot;
	double correlation = 0;

	examine_variable(root, column, 0, &statistics);
	if (HeapTupleIsValid(statistics.statsTuple) &&
		get_attstatsslot(&slot, statistics.statsTuple, STATISTIC_KIND_CORRELATION, InvalidOid,
						 ATTSTATSSLOT_NUMBERS))
	{
		correlation = slot.numbers[0];
		free_attstatsslot(&slot);
	}
	ReleaseVariableStats(statistics);
	return correlation;
}

static bool
can_skip_by(PlannerInfo *root, Expr *clause)
{
	List *arguments = is_opclause(clause) ? ((OpExpr *) clause)->args : NIL;
	SwcOrder order;

	if (list_length(arguments) != 2 || !IsA(linitial(arguments), Var) ||
		contain_var_clause(lsecond(arguments)))
		return false;
	order = swc_order_of_type(((Var *) linitial(arguments))->vartype);
	return order != SWC_ORDER_NONE && order < SWC_ORDER_PREFIX &&
		   fabs(correlation_of(root, linitial(arguments))) >= SORTED_CORRELATION;
}

/* The part of the table that is left after skipping by the columns that it is sorted on. */
static double
part_read(PlannerInfo *root, RelOptInfo *rel)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		if (can_skip_by(root, lfirst_node(RestrictInfo, cell)->clause))
			clauses = lappend(clauses, lfirst(cell));
	}
	return Min(1, clauselist_selectivity(root, clauses, 0, JOIN_INNER, NULL) +
					  2.0 * SWC_SEGMENT_ROWS / Max(rel->tuples, 1));
}

/* Starts from a sequential scan, which has the rows, the start-up cost and enable_seqscan. */
static Path *
make_scan_path(PlannerInfo *root, RelOptInfo *rel, int columns, int workers)
{
	CustomPath *path = makeNode(CustomPath);
	double processes = workers + (parallel_leader_participation ? Max(1 - 0.3 * workers, 0) : 0);
	Cost per_stored = SWC_BATCH_COST_FACTOR *
					  (cpu_operator_cost * (columns + 1) + rel->baserestrictcost.per_tuple);
	Cost reading = seq_page_cost * rel->pages * columns / Max(rel->max_attr, 1);

	path->path = *create_seqscan_path(root, rel, rel->lateral_relids, workers);
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.total_cost =
		path->path.startup_cost +
		part_read(root, rel) * (reading + per_stored * rel->tuples) / Max(processes, 1) +
		path->path.rows * (SWC_ROW_COST_FACTOR * cpu_tuple_cost + rel->reltarget->cost.per_tuple);
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION | CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	path->methods = &path_methods;
	return &path->path;
}

/* Unless the cache holds the whole table, rows in a random order each decode their segment. */
static void
charge_for_fetching(PlannerInfo *root, IndexPath *path, double width)
{
	RelOptInfo *rel = path->path.parent;
	double fetched = clamp_row_est(path->indexselectivity * rel->tuples);
	double decoded = fetched;
	Cost ignored_cost;
	Selectivity selectivity;
	double correlation;
	double pages;

	if (rel->tuples * width > swc_cache_kb * 1024.0)
	{
		((amcostestimate_function) path->indexinfo->amcostestimate)(
			root, path, 1, &ignored_cost, &ignored_cost, &selectivity, &correlation, &pages);
		decoded += SWC_SEGMENT_ROWS * (1 + (fetched - 1) * (1 - correlation * correlation));
	}
	if (path->path.pathtype == T_IndexOnlyScan)
		decoded = 0;
	path->path.total_cost +=
		cpu_operator_cost * (LOOKUP_COST * fetched + BYTE_COST * width * decoded);
}

/* The changed costs need a new order, and may make some paths useless. */
static void
revise_paths(PlannerInfo *root, RelOptInfo *rel, List **list, void (*add)(RelOptInfo *, Path *),
			 double width, bool replaces_seqscan)
{
	List *paths = *list;
	ListCell *cell;

	*list = NIL;
	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if (IsA(path, IndexPath))
			charge_for_fetching(root, (IndexPath *) path, width);
		if (path->pathtype != T_SeqScan || !replaces_seqscan)
			add(rel, path);
	}
}

static void
add_columnar_paths(PlannerInfo *root, RelOptInfo *rel, double width)
{
	int columns = swc_enable_batches ? count_columns(rel) : -1;
	int workers;

	revise_paths(root, rel, &rel->pathlist, add_path, width, columns >= 0);
	revise_paths(root, rel, &rel->partial_pathlist, add_partial_path, width, columns >= 0);
	if (columns < 0)
		return;
	add_path(rel, make_scan_path(root, rel, columns, 0));
	if (!rel->consider_parallel || rel->lateral_relids != NULL)
		return;
	/* The work depends on the rows, not on how well they are compressed. */
	workers = compute_parallel_worker(rel, Max(rel->pages, rel->tuples * width / BLCKSZ), -1,
									  max_parallel_workers_per_gather);
	if (workers > 0)
		add_partial_path(rel, make_scan_path(root, rel, columns, workers));
}

static void
set_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	if (entry->rtekind == RTE_RELATION && !entry->inh && entry->tablesample == NULL &&
		!IS_DUMMY_REL(rel))
	{
		Relation table = table_open(entry->relid, NoLock);

		if (table->rd_tableam == swc_access_method())
			add_columnar_paths(root, rel, get_rel_data_width(table, NULL));
		table_close(table, NoLock);
	}
	if (previous_hook != NULL)
		previous_hook(root, rel, index, entry);
}

void
swc_scan_paths_install(void)
{
	RegisterCustomScanMethods(&swc_scan_methods);
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_paths;
}
