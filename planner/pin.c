/*
 * Follows equalities through a query, to find the one key that matters in each table.
 *
 * A column is pinned when dropping the rows in which it has another value, before anything reads
 * them, leaves the query's result as it is. A strict equality pins a column if the rows that fail
 * it are dropped anyway: in WHERE, in an inner join, or on the nullable side of an outer join. Once
 * a column is pinned it is as good as its value, so it can pin others.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "catalog.h"
#include "compat.h"
#include "parameterize.h"
#include "pin.h"
#include "prune.h"

/* The search is cubic in the number of equalities. */
#define MAX_RULES 500

typedef struct Scope
{
	Query *query;
	const struct Scope *outer;
} Scope;

/* Pins the target to a value, or to whatever the source is pinned to. */
typedef struct Rule
{
	SwColumn target;
	SwColumn source;
	Node *pruning;
} Rule;

typedef struct Search
{
	const SwTable *model; /* whose kind of equality counts */
	const Scope *scope;
	List *rules;
} Search;

static bool visit(Node *node, Search *search);

static SwColumn
column_of(Node *node, const Scope *scope)
{
	for (;;)
	{
		Var *var = (Var *) sw_prune_strip_relabelling(node);

		if (var == NULL || !IsA(var, Var) || var->varattno <= 0)
			return (SwColumn){0};
		for (Index level = 0; level < var->varlevelsup; level++)
			scope = scope->outer;

		RangeTblEntry *range = rt_fetch(var->varno, scope->query->rtable);
		List *aliased =
			range->rtekind == RTE_JOIN ? range->joinaliasvars : sw_compat_group_exprs(range);

		if (aliased == NIL)
			return (SwColumn){range, var->varattno};
		node = list_nth(aliased, var->varattno - 1);
	}
}

SwColumn
sw_pin_column_of(Query *query, Node *expr)
{
	Scope scope = {query, NULL};

	return column_of(expr, &scope);
}

static void
add_rule(Search *search, SwColumn target, SwColumn source, Node *pruning)
{
	if (target.range == NULL || (source.range == NULL && pruning == NULL) ||
		list_length(search->rules) >= MAX_RULES)
		return;

	Rule *rule = palloc(sizeof(Rule));

	*rule = (Rule){target, source, pruning};
	search->rules = lappend(search->rules, rule);
}

static bool
is_among(const TargetEntry *output, List *clauses)
{
	return output->ressortgroupref != 0 &&
		   get_sortgroupref_clause_noerr(output->ressortgroupref, clauses) != NULL;
}

/* The same column can be an output twice, and only one of the two be named by a clause. */
static bool
is_grouped_by(const Query *query, const TargetEntry *output, List *clauses)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		if (is_among(lfirst(cell), clauses) &&
			equal(lfirst_node(TargetEntry, cell)->expr, output->expr))
			return true;
	}
	return false;
}

bool
sw_pin_picks_rows(const Query *query)
{
	return query->limitCount != NULL || query->limitOffset != NULL || query->hasDistinctOn ||
		   query->hasWindowFuncs;
}

bool
sw_pin_filters_through(const Query *query, const TargetEntry *output)
{
	const Const *offset = (Const *) query->limitOffset;
	ListCell *cell;

	if (query->limitCount != NULL || query->groupingSets != NIL ||
		(offset != NULL && (!IsA(offset, Const) || offset->constvalue != Int64GetDatum(0))) ||
		(query->distinctClause != NIL && !is_grouped_by(query, output, query->distinctClause)))
		return false;
	foreach(cell, query->windowClause)
	{
		if (!is_grouped_by(query, output, lfirst_node(WindowClause, cell)->partitionClause))
			return false;
	}
	return (!query->hasAggs && query->groupClause == NIL && query->havingQual == NULL) ||
		   is_grouped_by(query, output, query->groupClause);
}

/* Ties an output of a subquery to a column outside that it is, or is compared with. */
static void
link_output(Search *search, Query *subquery, const TargetEntry *output, SwColumn outside,
			bool pins_outside)
{
	if (subquery->setOperations != NULL || subquery->commandType != CMD_SELECT ||
		exprCollation((Node *) output->expr) != search->model->key_collation)
		return;

	Scope scope = {subquery, search->scope};
	SwColumn inside = column_of((Node *) output->expr, &scope);

	if (pins_outside)
		add_rule(search, outside, inside, NULL);
	if (list_member_ptr(subquery->rtable, inside.range) && sw_pin_filters_through(subquery, output))
		add_rule(search, inside, outside, NULL);
}

static bool
is_equality(const Search *search, Node *node)
{
	OpExpr *test = (OpExpr *) node;

	return node != NULL && IsA(node, OpExpr) && list_length(test->args) == 2 &&
		   test->inputcollid == search->model->key_collation &&
		   sw_prune_is_key_equality(search->model, test->opno, test->inputcollid);
}

static void
read_equality(Search *search, const OpExpr *test, List *filtered)
{
	for (int side = 0; side < 2; side++)
	{
		SwColumn target = column_of(list_nth(test->args, side), search->scope);
		Node *other = list_nth(test->args, 1 - side);

		if (!list_member_ptr(filtered, target.range))
			continue;
		add_rule(search, target, column_of(other, search->scope),
				 sw_parameterize_is_value(other)
					 ? sw_prune_by_value(search->model, test->opno, 1 - side, other)
					 : NULL);
	}
}

static void
read_in_subquery(Search *search, const SubLink *link, List *filtered)
{
	if (link->subLinkType != ANY_SUBLINK || !is_equality(search, link->testexpr))
		return;

	List *args = ((OpExpr *) link->testexpr)->args;
	SwColumn outside = column_of(linitial(args), search->scope);
	Query *subquery = (Query *) link->subselect;

	if (IsA(sw_prune_strip_relabelling(lsecond(args)), Param))
		link_output(search, subquery, linitial(subquery->targetList), outside,
					list_member_ptr(filtered, outside.range));
}

/* "filtered" holds the range table entries whose rows do not matter if they fail the condition. */
static void
read_condition(Search *search, Node *condition, List *filtered)
{
	ListCell *cell;

	if (is_andclause(condition))
	{
		bool guarded = false;

		foreach(cell, ((BoolExpr *) condition)->args)
		{
			if (!guarded || sw_prune_cannot_fail(lfirst(cell)))
				read_condition(search, lfirst(cell), filtered);
			guarded = guarded || sw_parameterize_is_guard(lfirst(cell));
		}
	}
	else if (is_equality(search, condition))
		read_equality(search, (OpExpr *) condition, filtered);
	else if (condition != NULL && IsA(condition, SubLink))
		read_in_subquery(search, (SubLink *) condition, filtered);
}

/* Returns the range table entries below the node. */
static List *
read_join_tree(Search *search, Node *node)
{
	if (IsA(node, RangeTblRef))
		return list_make1(rt_fetch(((RangeTblRef *) node)->rtindex, search->scope->query->rtable));
	if (IsA(node, FromExpr))
	{
		List *all = NIL;
		ListCell *cell;

		foreach(cell, ((FromExpr *) node)->fromlist)
			all = list_concat(all, read_join_tree(search, lfirst(cell)));
		read_condition(search, ((FromExpr *) node)->quals, all);
		return all;
	}

	JoinExpr *join = castNode(JoinExpr, node);
	List *left = read_join_tree(search, join->larg);
	List *right = read_join_tree(search, join->rarg);
	List *both = list_concat_copy(left, right);

	if (join->jointype == JOIN_INNER)
		read_condition(search, join->quals, both);
	else if (join->jointype != JOIN_FULL)
		read_condition(search, join->quals, join->jointype == JOIN_LEFT ? right : left);
	return both;
}

static void
read_subquery_range(Search *search, const RangeTblEntry *range)
{
	ListCell *cell;

	foreach(cell, range->subquery->targetList)
	{
		TargetEntry *output = lfirst(cell);

		if (!output->resjunk)
			link_output(search, range->subquery, output, (SwColumn){range, output->resno}, true);
	}
}

static bool
visit(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, visit, search);

	Scope scope = {(Query *) node, search->scope};
	ListCell *cell;

	search->scope = &scope;
	(void) read_join_tree(search, (Node *) scope.query->jointree);
	foreach(cell, scope.query->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			read_subquery_range(search, lfirst(cell));
	}
	(void) query_tree_walker(scope.query, visit, search, QTW_IGNORE_JOINALIASES);
	search->scope = scope.outer;
	return false;
}

static const Rule *
find_pin(List *pins, SwColumn column)
{
	ListCell *cell;

	foreach(cell, pins)
	{
		const Rule *pin = lfirst(cell);

		if (pin->target.range == column.range && pin->target.attnum == column.attnum)
			return pin;
	}
	return NULL;
}

/* Applies the rules until none pins a new column. A rule that has fired is its target's pin. */
static List *
apply_rules(List *rules, List *pins, bool use_values)
{
	int before;
	ListCell *cell;

	do
	{
		before = list_length(pins);
		foreach(cell, rules)
		{
			Rule *rule = lfirst(cell);
			const Rule *source = find_pin(pins, rule->source);

			if ((source == NULL && !(use_values && rule->pruning != NULL)) ||
				find_pin(pins, rule->target) != NULL)
				continue;
			if (source != NULL)
				rule->pruning = source->pruning;
			pins = lappend(pins, rule);
		}
	} while (list_length(pins) > before);
	return pins;
}

static List *
find_rules(Query *query, const SwTable *model)
{
	Search search = {.model = model};

	(void) visit((Node *) query, &search);
	return search.rules;
}

List *
sw_pin_to_values(Query *query, List *tables)
{
	const SwTable *model = NULL;
	List *pins = NIL;
	List *prunings = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		const RangeTblEntry *range = lfirst(cell);
		const SwTable *table = sw_catalog_table(range->relid);

		if (table == NULL)
			return NIL;
		if (table->shard_count == 1)
		{
			prunings = lappend(prunings, NULL);
			continue;
		}
		if (model == NULL || model->key_family != table->key_family ||
			model->key_collation != table->key_collation)
		{
			model = table;
			pins = apply_rules(find_rules(query, model), NIL, true);
		}

		const Rule *pin = find_pin(pins, (SwColumn){range, table->key});

		if (pin == NULL)
			return NIL;
		prunings = lappend(prunings, pin->pruning);
	}
	return prunings;
}

bool
sw_pin_to_anchor(Query *query, List *tables, SwColumn anchor, const SwTable *model)
{
	Rule seed = {.target = anchor};
	List *pins = apply_rules(find_rules(query, model), list_make1(&seed), false);
	ListCell *cell;

	foreach(cell, tables)
	{
		const RangeTblEntry *range = lfirst(cell);
		const SwTable *table = sw_catalog_table(range->relid);

		if (table == NULL || (table->kind == SW_TABLE_DISTRIBUTED &&
							  (table->colocation_id != model->colocation_id ||
							   find_pin(pins, (SwColumn){range, table->key}) == NULL)))
			return false;
	}
	return true;
}
