/*
 * Turns a fragment's SELECT back into a Query, such as the parser would make, for the deparser.
 *
 * Semi and anti joins become EXISTS subqueries, so a Query has levels, each with a range table of
 * its own.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "correlated.h"
#include "deparse.h"
#include "fragment.h"

typedef struct FedColumn
{
	const Var *planned;
	const Var *here;
} FedColumn;

typedef struct Level
{
	PlannerInfo *root;
	Query *query;
	int *indexes;	   /* by the planner's range table index: the index here, or 0 */
	List *feeds;	   /* of the whole SELECT */
	List **distinct;   /* as given to sw_select_make_query */
	List *fed_columns; /* FedColumns */
	const struct Level *outer;
} Level;

static Node *add_from_item(Level *level, const SwFragment *fragment, List **where);

static Level
make_level(PlannerInfo *root, List *feeds, List **distinct, const Level *outer)
{
	return (Level){root,
				   sw_deparse_make_select(),
				   palloc0(root->simple_rel_array_size * sizeof(int)),
				   feeds,
				   distinct,
				   NIL,
				   outer};
}

/* The level's own column for one of the planner's, or NULL. */
static const Var *
find_column(const Level *level, const Var *var)
{
	ListCell *cell;

	if (level->indexes[var->varno] != 0)
		return makeVar(level->indexes[var->varno], var->varattno, var->vartype, var->vartypmod,
					   var->varcollid, 0);
	foreach(cell, level->fed_columns)
	{
		const FedColumn *column = lfirst(cell);

		if (column->planned->varno == var->varno && column->planned->varattno == var->varattno)
			return column->here;
	}
	return NULL;
}

static Node *
translate(Node *node, Level *level)
{
	if (node == NULL)
		return NULL;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, translate, level);

	const Var *var = (Var *) node;
	Index levels_up = 0;

	for (const Level *owner = level; owner != NULL; owner = owner->outer, levels_up++)
	{
		const Var *column = find_column(owner, var);

		if (column != NULL)
			return (Node *) makeVar(column->varno, column->varattno, var->vartype, var->vartypmod,
									var->varcollid, levels_up);
	}
	elog(ERROR, "a fragment refers to a column outside it");
}

static List *
translate_list(List *list, Level *level)
{
	return (List *) translate((Node *) list, level);
}

static Node *
conjunction(List *conditions)
{
	return conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL;
}

static int
add_range(Level *level, RangeTblEntry *range)
{
	range->inFromCl = true;
	level->query->rtable = lappend(level->query->rtable, range);
	return list_length(level->query->rtable);
}

static Node *
add_table(Level *level, Index planner_index)
{
	const RangeTblEntry *planned = planner_rt_fetch(planner_index, level->root);
	RangeTblEntry *range = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);

	range->rtekind = RTE_RELATION;
	range->relid = planned->relid;
	range->relkind = RELKIND_RELATION;
	range->rellockmode = AccessShareLock;
	range->eref = planned->eref;
	range->tablesample = planned->tablesample;
	reference->rtindex = level->indexes[planner_index] = add_range(level, range);
	return (Node *) reference;
}

static Node *
add_subquery(Level *level, const SwFragment *fragment)
{
	RelOptInfo *rel = fragment->rel;
	Query *subquery;

	if (fragment->subquery != NULL)
		subquery = sw_select_make_query(fragment->subroot, fragment->subquery, NULL);
	else
	{
		subquery = copyObject(planner_rt_fetch(rel->relid, level->root)->subquery);
		subquery->limitOffset = NULL;
	}

	/*
	 * The tables of a subquery reach the plan's range table, to be locked and have their privileges
	 * checked, through its scan node. It will have none, so it must count as never planned.
	 */
	rel->subroot = NULL;

	RangeTblRef *reference = sw_deparse_add_subquery(level->query, subquery);

	/* Else a worker merges its shards to sort them, and costs each lookup as one in all of them. */
	sw_deparse_per_shard(rt_fetch(reference->rtindex, level->query->rtable)) =
		fragment->subquery == NULL &&
		(subquery->hasWindowFuncs || sw_correlated_runs_per_row(subquery));
	level->indexes[rel->relid] = reference->rtindex;
	return (Node *) reference;
}

/* The elements of the array that the executor makes of a fed column: see SwRemoteQuery. */
static Expr *
make_unnest(const Var *column, int position)
{
	Oid type = getBaseType(column->vartype);
	Param *array = makeNode(Param);

	array->paramkind = PARAM_EXTERN;
	array->paramid = -(position + 1);
	array->paramtype = get_array_type(type);
	array->paramtypmod = -1;
	array->paramcollid = column->varcollid;

	FuncExpr *unnest = makeFuncExpr(F_UNNEST_ANYARRAY, type, list_make1(array), column->varcollid,
									column->varcollid, COERCE_EXPLICIT_CALL);

	unnest->funcretset = true;
	return (Expr *) unnest;
}

static Node *
add_feed(Level *level, const SwFragment *feed)
{
	List *columns = feed->feed->pathtarget->exprs;
	Query *rows = sw_deparse_make_select();
	int position = 0;
	ListCell *cell;

	for (int i = 0; list_nth(level->feeds, i) != feed; i++)
		position +=
			list_length(((SwFragment *) list_nth(level->feeds, i))->feed->pathtarget->exprs);
	rows->hasTargetSRFs = true;
	foreach(cell, columns)
	{
		TargetEntry *output =
			sw_deparse_add_output(rows, make_unnest(lfirst(cell), position), false);

		if (level->distinct != NULL && feed->feed_key != NULL &&
			sw_spread_has_key(list_make1(feed->feed_key), lfirst(cell)))
		{
			SortGroupClause *clause = sw_select_grouping_clause(exprType((Node *) output->expr));

			clause->tleSortGroupRef = output->ressortgroupref = 1;
			rows->distinctClause = list_make1(clause);
			rows->hasDistinctOn = list_length(columns) > 1;
			*level->distinct = lappend_int(*level->distinct, position);
		}
		position++;
	}

	RangeTblRef *reference = sw_deparse_add_subquery(level->query, rows);

	foreach(cell, rows->targetList)
	{
		FedColumn *column = palloc(sizeof(FedColumn));

		*column = (FedColumn){list_nth(columns, foreach_current_index(cell)),
							  makeVarFromTargetEntry(reference->rtindex, lfirst(cell))};
		level->fed_columns = lappend(level->fed_columns, column);
	}
	return (Node *) reference;
}

/* Nothing refers to a join's own columns, but the deparser expects to find them. */
static List *
add_join_columns(Level *level, RangeTblEntry *join, Node *side)
{
	int index =
		IsA(side, JoinExpr) ? ((JoinExpr *) side)->rtindex : ((RangeTblRef *) side)->rtindex;
	List *positions = NIL;
	List *names;
	List *columns;
	ListCell *cell;
	RangeTblEntry *range = rt_fetch(index, level->query->rtable);

	sw_compat_expand_range(range, index, &names, &columns);

	/* It adds by itself those that a view's table has gained since the view was made. */
	while (range->rtekind == RTE_RELATION && columns != NIL &&
		   llast_node(Var, columns)->varattno > list_length(range->eref->colnames))
		columns = list_delete_last(columns);
	names = list_truncate(names, list_length(columns));
	for (int i = 0; IsA(side, JoinExpr) && i < list_length(columns); i++)
		positions = lappend_int(positions, i + 1);
	foreach(cell, IsA(side, JoinExpr) ? NIL : columns)
		positions = lappend_int(positions, lfirst_node(Var, cell)->varattno);
	join->eref->colnames = list_concat(join->eref->colnames, names);
	join->joinaliasvars = list_concat(join->joinaliasvars, columns);
	return positions;
}

static Node *
add_join(Level *level, const SwFragment *fragment, List **where)
{
	JoinExpr *join = makeNode(JoinExpr);
	RangeTblEntry *range = makeNode(RangeTblEntry);
	List *on = NIL;

	join->jointype = fragment->join_type;
	join->larg = add_from_item(level, fragment->outer, where);
	join->rarg = add_from_item(level, fragment->inner, join->jointype == JOIN_INNER ? where : &on);
	on = list_concat(on, translate_list(fragment->join_conditions, level));
	join->quals = (Node *) make_ands_explicit(on);

	range->rtekind = RTE_JOIN;
	range->jointype = join->jointype;
	range->eref = makeAlias("unnamed_join", NIL);
	range->joinleftcols = add_join_columns(level, range, join->larg);
	range->joinrightcols = add_join_columns(level, range, join->rarg);
	join->rtindex = add_range(level, range);
	return (Node *) join;
}

static void
set_from_clause(Level *level, const SwFragment *fragment, List *more_conditions)
{
	List *where = NIL;
	Node *item = add_from_item(level, fragment, &where);

	where = list_concat(where, translate_list(more_conditions, level));
	level->query->jointree = makeFromExpr(list_make1(item), conjunction(where));
}

static Expr *
make_existence_test(Level *level, const SwFragment *fragment)
{
	Level inner = make_level(level->root, level->feeds, level->distinct, level);
	SubLink *link = makeNode(SubLink);

	set_from_clause(&inner, fragment->inner, fragment->join_conditions);
	link->subLinkType = EXISTS_SUBLINK;
	link->subselect = (Node *) inner.query;
	level->query->hasSubLinks = true;
	return fragment->join_type == JOIN_ANTI ? make_notclause((Expr *) link) : (Expr *) link;
}

/* Appends to *where the conditions that the caller must apply to the item's rows. */
static Node *
add_from_item(Level *level, const SwFragment *fragment, List **where)
{
	Node *item;

	check_stack_depth();
	if (fragment->kind == SW_FRAGMENT_TABLE)
		item = add_table(level, fragment->rel->relid);
	else if (fragment->kind == SW_FRAGMENT_FEED)
		item = add_feed(level, fragment);
	else if (fragment->kind == SW_FRAGMENT_SUBQUERY)
		item = add_subquery(level, fragment);
	else if (fragment->join_type == JOIN_SEMI || fragment->join_type == JOIN_ANTI)
	{
		item = add_from_item(level, fragment->outer, where);
		*where = lappend(*where, make_existence_test(level, fragment));
	}
	else
		item = add_join(level, fragment, where);
	*where = list_concat(*where, translate_list(fragment->conditions, level));
	return item;
}

static List *
add_orderings(Level *level, List *orderings)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, orderings)
	{
		const SwOrdering *ordering = lfirst(cell);
		SortGroupClause *clause = copyObject(ordering->clause);
		TargetEntry *entry = sw_deparse_add_output(
			level->query, (Expr *) translate((Node *) ordering->expr, level), true);

		clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
		clauses = lappend(clauses, clause);
	}
	return clauses;
}

Query *
sw_select_make_query(PlannerInfo *root, const SwSelect *select, List **distinct)
{
	Level level = make_level(root, select->from->feeds, distinct, NULL);
	Query *query = level.query;
	ListCell *cell;

	set_from_clause(&level, select->from, NIL);
	foreach(cell, select->outputs)
		(void) sw_deparse_add_output(query, (Expr *) translate(lfirst(cell), &level), false);
	query->hasAggs = select->aggregates;
	query->groupClause = add_orderings(&level, select->groups);
	query->havingQual = conjunction(translate_list(select->having, &level));
	query->sortClause = add_orderings(&level, select->order);
	query->limitCount = select->limit;
	query->limitOption = select->with_ties ? LIMIT_OPTION_WITH_TIES : LIMIT_OPTION_COUNT;
	return query;
}
