/*
 * Prints a query with core's pg_get_querydef, and cuts the table names out of the text.
 *
 * That function is made for queries from before the rewriter, and prints the coordinator's names.
 * So the query is first put in a form that prints rightly, with an alias on each table that tells
 * which it is. Core's own parser then finds where the names stand.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "utils/ruleutils.h"

#include "catalog.h"
#include "compat.h"
#include "deparse.h"
#include "exact_text.h"
#include "ship.h"

#define PER_SHARD_ALIAS "per_shard"

/* A stretch of the text that becomes a gap. */
typedef struct Cut
{
	const char *start;
	const char *end;
	int gap;
} Cut;

static bool
find_tables(Node *node, List **tables)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_tables, tables);

	Query *query = (Query *) node;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *range = lfirst(cell);
		bool is_excluded = query->onConflict != NULL &&
						   query->onConflict->exclRelIndex == foreach_current_index(cell) + 1;

		if (range->rtekind == RTE_RELATION && range->relkind != RELKIND_VIEW &&
			range->relkind != RELKIND_COMPOSITE_TYPE && !is_excluded)
			*tables = lappend(*tables, range);
	}
	return query_tree_walker(query, find_tables, tables, QTW_IGNORE_JOINALIASES);
}

List *
sw_deparse_tables(Query *query)
{
	List *tables = NIL;

	(void) find_tables((Node *) query, &tables);
	return tables;
}

bool
sw_deparse_has_distributed_table(Query *query)
{
	List *tables = sw_deparse_tables(query);
	ListCell *cell;

	foreach(cell, tables)
	{
		if (sw_catalog_distributed_table(lfirst_node(RangeTblEntry, cell)->relid) != NULL)
			return true;
	}
	return false;
}

static bool
alias_other_ranges(Node *node, int *per_shard_count)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, alias_other_ranges, per_shard_count,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);

	/* No column prints with the alias of a USING list, and it could be that of a table. */
	if (IsA(node, JoinExpr))
		((JoinExpr *) node)->join_using_alias = NULL;
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, alias_other_ranges, per_shard_count);

	RangeTblEntry *range = (RangeTblEntry *) node;

	/* A reference to a WITH query looks like a table, so its alias must not. */
	if (range->rtekind == RTE_CTE)
		range->alias = makeAlias("w", range->eref->colnames);

	if (range->rtekind == RTE_SUBQUERY && sw_deparse_per_shard(range))
	{
		range->alias = makeAlias(PER_SHARD_ALIAS, NIL);
		(*per_shard_count)++;
	}

	/* What the rewriter made of a view has no alias, and needs one. */
	if (range->rtekind == RTE_SUBQUERY && range->alias == NULL)
		range->alias = range->eref;
	return false;
}

static bool settle_rule_references(Node *node, List *levels);

static bool
settle_query(Query *query, List *outer_levels)
{
	(void) query_tree_walker(query, settle_rule_references, lcons(query, list_copy(outer_levels)),
							 QTW_IGNORE_JOINALIASES);
	sw_compat_rename_returned_rows(query, SW_TABLE_ALIAS[0]);

	/* The table behind an updated view would be printed again in FROM. */
	if (query->resultRelation > 0)
		rt_fetch(query->resultRelation, query->rtable)->inFromCl = false;
	return false;
}

/*
 * A rule's action reads the tables of the statement that fired it. They must print in FROM, and
 * their columns must not print as those of NEW. "levels" has the innermost query first.
 */
static bool
settle_rule_references(Node *node, List *levels)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return settle_query((Query *) node, levels);
	if (IsA(node, RangeTblRef))
		rt_fetch(((RangeTblRef *) node)->rtindex, linitial_node(Query, levels)->rtable)->inFromCl =
			true;
	if (!IsA(node, Var))
		return expression_tree_walker(node, settle_rule_references, levels);

	Var *var = (Var *) node;
	List *ranges = list_nth_node(Query, levels, var->varlevelsup)->rtable;

	if (var->varnosyn > 0 && rt_fetch(var->varnosyn, ranges)->rtekind != RTE_JOIN)
		var->varnosyn = 0;
	return false;
}

static List *
normalize(Query *query, int *per_shard_count)
{
	List *tables = sw_deparse_tables(query);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		RangeTblEntry *range = lfirst(cell);

		range->alias = makeAlias(psprintf(SW_TABLE_ALIAS "%d", foreach_current_index(cell)), NIL);
		range->inh = true;
		relids = lappend_oid(relids, range->relid);
	}
	(void) alias_other_ranges((Node *) query, per_shard_count);
	(void) settle_query(query, NIL);
	sw_exact_text_shield_constants((Node *) query);

	/* With a single entry, columns print unqualified, and an output name could shadow them. */
	if (list_length(query->rtable) == 1)
		query->rtable = lappend(query->rtable, sw_deparse_make_unused_range());
	return relids;
}

static bool
find_names(Node *node, List **names)
{
	if (node == NULL)
		return false;
	if (!IsA(node, RangeVar))
		return raw_expression_tree_walker(node, find_names, names);

	RangeVar *name = (RangeVar *) node;

	if (name->alias != NULL && name->alias->aliasname[0] == SW_TABLE_ALIAS[0])
		*names = lappend(*names, name);
	return false;
}

/* A printed name, qualified or not, has no space outside quotes, and its alias follows one. */
static const char *
skip_name(const char *sql)
{
	bool quoted = false;

	for (; *sql != '\0' && (quoted || *sql != ' '); sql++)
		quoted ^= *sql == '"';
	return sql;
}

/* Core indents its SQL. One line is shorter to send and to read in EXPLAIN. */
static char *
join_lines(const char *sql)
{
	char *line = palloc(strlen(sql) + 1);
	char *end = line;
	char quote = '\0';

	for (; *sql != '\0'; sql++)
	{
		bool is_space = quote == '\0' && (*sql == ' ' || *sql == '\n');

		if (*sql == quote)
			quote = '\0';
		else if (quote == '\0' && (*sql == '\'' || *sql == '"'))
			quote = *sql;
		if (!is_space)
			*end++ = *sql;
		else if (end > line && end[-1] != ' ')
			*end++ = ' ';
	}
	*end = '\0';
	return line;
}

/* With one argument and no exact match, as in count(x), a worker would take the call for a cast. */
static bool
find_shadowed_calls(Node *node, List **locations)
{
	if (node == NULL)
		return false;

	FuncCall *call = (FuncCall *) node;

	if (IsA(node, FuncCall) && list_length(call->funcname) == 1 && list_length(call->args) == 1 &&
		sw_ship_is_type_name(strVal(linitial(call->funcname))))
		*locations = lappend_int(*locations, call->location);
	return raw_expression_tree_walker(node, find_shadowed_calls, locations);
}

/* Qualifies the shadowed calls in *sql, which are all to built-in functions, and parses it. */
static Node *
parse_safely(char **sql)
{
	Node *statement = linitial_node(RawStmt, raw_parser(*sql, RAW_PARSE_DEFAULT))->stmt;
	List *locations = NIL;
	StringInfoData safe;
	ListCell *cell;
	int copied = 0;

	(void) find_shadowed_calls(statement, &locations);
	if (locations == NIL)
		return statement;
	list_sort(locations, list_int_cmp);
	initStringInfo(&safe);
	foreach(cell, locations)
	{
		appendBinaryStringInfo(&safe, *sql + copied, lfirst_int(cell) - copied);
		appendStringInfoString(&safe, "pg_catalog.");
		copied = lfirst_int(cell);
	}
	appendStringInfoString(&safe, *sql + copied);
	*sql = safe.data;
	return linitial_node(RawStmt, raw_parser(*sql, RAW_PARSE_DEFAULT))->stmt;
}

static List *
add_cut(List *cuts, const char *start, const char *end, int gap)
{
	Cut *cut = palloc(sizeof(Cut));

	*cut = (Cut){start, end, gap};
	return lappend(cuts, cut);
}

static int
compare_cuts(const ListCell *left, const ListCell *right)
{
	return (int) (((const Cut *) lfirst(left))->start - ((const Cut *) lfirst(right))->start);
}

/* The parser does not say where a subquery stands, so parentheses are matched here. */
static List *
cut_round_per_shard_subqueries(const char *sql)
{
	List *open = NIL;
	List *cuts = NIL;

	for (const char *c = sql; *c != '\0'; c++)
	{
		if (*c == '\'' || *c == '"')
			c = strchr(c + 1, *c);
		else if (*c == '(')
			open = lappend(open, unconstify(char *, c + 1));
		else if (*c == ')')
		{
			if (strncmp(c + 1, " " PER_SHARD_ALIAS, sizeof(PER_SHARD_ALIAS)) == 0)
				cuts = add_cut(add_cut(cuts, llast(open), llast(open), SW_GAP_PER_SHARD_START), c,
							   c, SW_GAP_PER_SHARD_END);
			open = list_delete_last(open);
		}
	}
	return cuts;
}

SwTemplate
sw_deparse(Query *query)
{
	Query *copy = copyObject(query);
	int per_shard_count = 0;
	SwTemplate template = {.relids = normalize(copy, &per_shard_count)};
	SwPrintState print;
	List *names = NIL;
	ListCell *cell;

	/* The body of a SQL function, "RETURN (SELECT ..)", has to be printed as a SELECT. */
	copy->isReturn = false;
	sw_ship_print_begin(&print);

	char *sql = join_lines(pg_get_querydef(copy, false));

	(void) find_names(parse_safely(&sql), &names);
	sw_ship_print_end(&print);

	List *cuts = per_shard_count > 0 ? cut_round_per_shard_subqueries(sql) : NIL;
	const char *rest = sql;

	/* The user has chosen that alias too. The query is as right without these gaps. */
	if (list_length(cuts) != 2 * per_shard_count)
		cuts = NIL;
	foreach(cell, names)
	{
		const RangeVar *name = lfirst(cell);

		cuts = add_cut(cuts, sql + name->location, skip_name(sql + name->location),
					   (int) strtol(name->alias->aliasname + 1, NULL, 10));
	}
	list_sort(cuts, compare_cuts);
	foreach(cell, cuts)
	{
		const Cut *cut = lfirst(cell);

		template.pieces = lappend(template.pieces, makeString(pnstrdup(rest, cut->start - rest)));
		template.gaps = lappend_int(template.gaps, cut->gap);
		rest = cut->end;
	}
	template.pieces = lappend(template.pieces, makeString(pstrdup(rest)));
	return template;
}
