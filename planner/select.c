/*
 * Paths and plans for the SELECTs that fragments send to workers.
 *
 * A scan of one table fills a tuple of that table's shape, so that whole rows, system columns and
 * rechecks work as they do for any table. Any other has a tuple of the workers' outputs.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "compat.h"
#include "fragment.h"
#include "parameterize.h"
#include "prune.h"
#include "ship.h"

#define ROUND_TRIP_COST 10.0

static Plan *make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
					   List *clauses, List *children);

static const CustomPathMethods path_methods = {.CustomName = SW_SCAN_NODE_NAME,
											   .PlanCustomPath = make_plan};

bool
sw_spread_has_key(List *keys, Node *expr)
{
	Var *var = (Var *) sw_prune_strip_relabelling(expr);
	ListCell *cell;

	foreach(cell, keys)
	{
		Var *key = lfirst(cell);

		if (IsA(var, Var) && var->varno == key->varno && var->varattno == key->varattno)
			return true;
	}
	return false;
}

SwSelect *
sw_select_make(SwFragment *from)
{
	SwSelect *select = palloc0(sizeof(SwSelect));
	ListCell *cell;

	select->from = from;
	select->rows = from->sent_rows;
	select->cost = from->cost;
	foreach(cell, from->local_conditions)
		select->local_conditions =
			lappend(select->local_conditions, lfirst_node(RestrictInfo, cell)->clause);
	return select;
}

List *
sw_select_orderings(PlannerInfo *root, List *clauses)
{
	List *orderings = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		SwOrdering *ordering = palloc(sizeof(SwOrdering));

		ordering->clause = lfirst(cell);
		ordering->expr = (Expr *) get_sortgroupclause_expr(ordering->clause, root->processed_tlist);
		orderings = lappend(orderings, ordering);
	}
	return orderings;
}

List *
sw_select_expressions(List *orderings)
{
	List *expressions = NIL;
	ListCell *cell;

	foreach(cell, orderings)
		expressions = lappend(expressions, ((const SwOrdering *) lfirst(cell))->expr);
	return expressions;
}

bool
sw_select_equal_means_identical(const Var *column)
{
	const TypeCacheEntry *type = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY);
	Oid test = get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype,
								 BTEQUALIMAGE_PROC);

	return OidIsValid(test) && (type->btree_opintype != BPCHAROID || column->vartypmod >= 0) &&
		   DatumGetBool(OidFunctionCall1Coll(test, column->varcollid,
											 ObjectIdGetDatum(type->btree_opintype)));
}

SortGroupClause *
sw_select_grouping_clause(Oid type)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	get_sort_group_operators(type, false, false, false, &clause->sortop, &clause->eqop, NULL,
							 &clause->hashable);
	return OidIsValid(clause->eqop) ? clause : NULL;
}

static const char *
output_refusal(Node *output)
{
	if (get_typtype(exprType(output)) == TYPTYPE_PSEUDO)
		return "a value of a pseudo-type cannot travel";
	if (IsA(output, Var))
		return ((Var *) output)->varattno >= 0 ||
					   ((Var *) output)->varattno == TableOidAttributeNumber
				   ? NULL
				   : "it uses a system column";
	return sw_parameterize_refusal(output);
}

const char *
sw_select_orderings_refusal(List *orderings)
{
	const char *refusal = NULL;
	bool sorts = true;
	bool hashes = true;
	ListCell *cell;

	foreach(cell, orderings)
	{
		const SwOrdering *ordering = lfirst(cell);

		sorts &= OidIsValid(ordering->clause->sortop);
		hashes &= ordering->clause->hashable;
		if (refusal == NULL)
			refusal = sw_ship_node_refusal((Node *) ordering->clause);
		if (refusal == NULL)
			refusal = sw_parameterize_refusal((Node *) ordering->expr);
		if (refusal == NULL)
			refusal = output_refusal((Node *) ordering->expr);
	}
	return sorts || hashes ? refusal : "its groups can be neither sorted nor hashed";
}

static bool
is_ordering(List *orderings, Node *expr)
{
	ListCell *cell;

	foreach(cell, orderings)
	{
		if (equal(((const SwOrdering *) lfirst(cell))->expr, expr))
			return true;
	}
	return false;
}

bool
sw_select_collect_inputs(Node *node, SwInputs *inputs)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Var) && !IsA(node, Aggref) && !IsA(node, GroupingFunc) &&
		!is_ordering(inputs->groups, node))
		return expression_tree_walker(node, sw_select_collect_inputs, inputs);
	if (!sw_parameterize_is_value(node))
		inputs->found = list_append_unique(inputs->found, node);
	return false;
}

const char *
sw_select_add_outputs(SwSelect *select, Node *expressions)
{
	SwInputs inputs = {.groups = list_concat_copy(select->groups, select->order),
					   .found = select->outputs};
	ListCell *cell;

	(void) sw_select_collect_inputs(expressions, &inputs);
	(void) sw_select_collect_inputs((Node *) select->local_conditions, &inputs);
	select->outputs = inputs.found;
	if (list_length(select->outputs) + list_length(inputs.groups) > MaxHeapAttributeNumber)
		return "it needs too many columns";
	foreach(cell, select->outputs)
	{
		const char *refusal = output_refusal(lfirst(cell));

		if (refusal != NULL)
			return refusal;
	}
	return NULL;
}

Path *
sw_select_path(RelOptInfo *rel, const SwSelect *select, PathTarget *target, List *pathkeys)
{
	CustomPath *path = makeNode(CustomPath);
	ListCell *cell;

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = target;
	path->path.pathkeys = pathkeys;
	path->path.rows = select->rows;
	path->path.startup_cost = ROUND_TRIP_COST + select->from->feed_cost + target->cost.startup;
	path->path.total_cost = path->path.startup_cost + select->cost +
							select->rows * (SW_ROW_TRANSFER_COST + target->cost.per_tuple);
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_private = list_make1(unconstify(SwSelect *, select));
	path->methods = &path_methods;
	foreach(cell, select->from->feeds)
		path->custom_paths = lappend(path->custom_paths, ((const SwFragment *) lfirst(cell))->feed);
	return &path->path;
}

const SwFragment *
sw_select_fragment_of(const Path *path)
{
	if (IsA(path, ProjectionPath))
		path = ((const ProjectionPath *) path)->subpath;
	if (!IsA(path, CustomPath) || ((const CustomPath *) path)->methods != &path_methods)
		return NULL;
	return ((const SwSelect *) linitial(((const CustomPath *) path)->custom_private))->from;
}

static Var *
make_column(Index varno, const FormData_pg_attribute *column)
{
	return makeVar((int) varno, column->attnum, column->atttypid, column->atttypmod,
				   column->attcollation, 0);
}

/* tableoid is the same for every row, so it is not fetched. */
static List *
table_columns(PlannerInfo *root, Index varno, Node *users)
{
	Relation relation = table_open(planner_rt_fetch(varno, root)->relid, NoLock);
	TupleDesc columns = RelationGetDescr(relation);
	Bitmapset *used = NULL;
	List *wanted = NIL;

	pull_varattnos(users, varno, &used);

	bool whole_row = bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, used);

	if (bms_is_member(SelfItemPointerAttributeNumber - FirstLowInvalidHeapAttributeNumber, used))
		wanted = list_make1(
			make_column(varno, SystemAttributeDefinition(SelfItemPointerAttributeNumber)));
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (!column->attisdropped &&
			(whole_row || bms_is_member(column->attnum - FirstLowInvalidHeapAttributeNumber, used)))
			wanted = lappend(wanted, make_column(varno, column));
	}
	table_close(relation, NoLock);
	return wanted;
}

static void
add_merge_key(SwRemoteQuery *remote, const SwOrdering *ordering, AttrNumber column)
{
	SwMergeKey *key = palloc(sizeof(SwMergeKey));

	*key = (SwMergeKey){column, ordering->clause->sortop, exprCollation((Node *) ordering->expr),
						ordering->clause->nulls_first};
	remote->merge_keys = lappend(remote->merge_keys, key);
}

static CustomScan *
plan_table_scan(PlannerInfo *root, RelOptInfo *rel, const SwSelect *path_select, List *clauses,
				SwRemoteQuery *remote)
{
	SwSelect select = *path_select;

	/* The table may be thinned out by a semi join with the keys that it is about to meet. */
	const SwFragment *table =
		select.from->kind == SW_FRAGMENT_JOIN ? select.from->outer : select.from;
	List *local = list_difference_ptr(extract_actual_clauses(clauses, false), table->conditions);
	List *users = list_concat_copy(rel->reltarget->exprs, local);
	ListCell *cell;

	/* The copy of a changed row that is rechecked has all of its columns. */
	if (root->rowMarks != NIL || rel->relid == (Index) root->parse->resultRelation)
		remote->recheck = table->conditions;
	foreach(cell, select.order)
	{
		const SwOrdering *ordering = lfirst(cell);

		users = lappend(users, ordering->expr);
		add_merge_key(remote, ordering, castNode(Var, ordering->expr)->varattno);
	}
	select.outputs = table_columns(root, rel->relid, (Node *) users);
	foreach(cell, select.outputs)
		remote->columns = lappend_int(remote->columns, lfirst_node(Var, cell)->varattno);
	sw_select_build_query(root, &select, remote);

	CustomScan *scan = sw_remote_query_plan(remote);

	scan->scan.scanrelid = rel->relid;
	scan->scan.plan.qual = local;
	return scan;
}

static CustomScan *
plan_output_scan(PlannerInfo *root, const SwSelect *path_select, SwRemoteQuery *remote)
{
	SwSelect select = *path_select;
	List *scanned = add_to_flat_tlist(NIL, select.outputs);
	ListCell *cell;

	select.outputs = list_copy(select.outputs);
	foreach(cell, select.order)
	{
		const SwOrdering *ordering = lfirst(cell);

		if (sw_parameterize_is_value((Node *) ordering->expr))
			continue;
		select.outputs = list_append_unique(select.outputs, ordering->expr);
		scanned = add_to_flat_tlist(scanned, list_make1(ordering->expr));
		add_merge_key(remote, ordering, tlist_member(ordering->expr, scanned)->resno);
	}
	for (int column = 1; column <= list_length(scanned); column++)
		remote->columns = lappend_int(remote->columns, column);
	if ((select.aggregates && select.groups == NIL) ||
		(!select.with_ties && sw_remote_query_most_rows(select.limit) <= SW_FEW_ROWS))
		remote->flags |= SW_QUERY_FEW_ROWS;
	sw_select_build_query(root, &select, remote);

	CustomScan *scan = sw_remote_query_plan(remote);

	scan->custom_scan_tlist = scanned;
	scan->scan.plan.qual = select.local_conditions;
	return scan;
}

/* A part's first remark is about its own filter, if it has one. Its others were overcome. */
static List *
filter_remarks(const SwFragment *fragment)
{
	if (fragment->kind != SW_FRAGMENT_JOIN)
		return fragment->local_conditions != NIL ? list_make1(linitial(fragment->remarks)) : NIL;
	return list_concat(filter_remarks(fragment->outer), filter_remarks(fragment->inner));
}

/* Does each of its rows come from one fed row, whatever else is fed? */
static bool
follows_fed_rows(const SwFragment *from)
{
	if (from->kind != SW_FRAGMENT_JOIN)
		return from->kind == SW_FRAGMENT_FEED;
	if (from->outer->feeds != NIL)
		return from->join_type != JOIN_FULL && follows_fed_rows(from->outer);
	return from->join_type == JOIN_INNER && follows_fed_rows(from->inner);
}

static bool
takes_portions(const SwSelect *select)
{
	return list_length(select->from->feeds) == 1 && follows_fed_rows(select->from) &&
		   select->order == NIL && (!select->aggregates || select->partial);
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	const SwSelect *select = linitial(path->custom_private);
	SwRemoteQuery remote = {.command = CMD_SELECT,
							.flags = takes_portions(select) ? SW_QUERY_PORTIONS : 0,
							.remarks =
								list_union(select->from->remarks, filter_remarks(select->from))};
	CustomScan *scan = IS_SIMPLE_REL(rel) && rel->rtekind == RTE_RELATION && !select->aggregates
						   ? plan_table_scan(root, rel, select, clauses, &remote)
						   : plan_output_scan(root, select, &remote);

	scan->scan.plan.targetlist = tlist;
	scan->custom_plans = children;
	scan->flags = path->flags;
	return &scan->scan.plan;
}
