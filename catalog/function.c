/*
 * Works out which tables a stable function may read, from the words of its source.
 *
 * A word stands for every table, view and function of that name in any schema, because the search
 * path can differ from call to call. A wrong guess costs only time.
 */
#include "postgres.h"

#include <ctype.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "function.h"
#include "system_rows.h"

#define VERDICT_SLOTS 1024
#define OPERATOR_SYMBOLS "+-*/<>=~!@#%^&|`?"

typedef struct Verdict
{
	Oid function;
	SwReach reach;
	uint64 version;
} Verdict;

typedef struct Search
{
	List *functions; /* found so far */
	List *relations; /* whose view definition or policies must be read too */
	SwReach reach;
} Search;

bool sw_function_arguments_read_tables = false;

static Verdict verdicts[VERDICT_SLOTS];
static uint64 definition_changes = 0;

/* These are given a query or a table's name, and run it read-only. */
static bool
runs_any_query(Oid function)
{
	switch (function)
	{
		case F_QUERY_TO_XML:
		case F_QUERY_TO_XML_AND_XMLSCHEMA:
		case F_TABLE_TO_XML:
		case F_TABLE_TO_XML_AND_XMLSCHEMA:
		case F_SCHEMA_TO_XML:
		case F_SCHEMA_TO_XML_AND_XMLSCHEMA:
		case F_DATABASE_TO_XML:
		case F_DATABASE_TO_XML_AND_XMLSCHEMA:
		case F_TS_STAT_TEXT:
		case F_TS_STAT_TEXT_TEXT:
		case F_TS_REWRITE_TSQUERY_TEXT:
			return true;
		default:
			return false;
	}
}

bool
sw_function_shares_snapshot(Oid function)
{
	if (function < FirstNormalObjectId)
		return runs_any_query(function);
	return func_volatile(function) == PROVOLATILE_STABLE;
}

static void
note_function(Search *search, Oid function)
{
	if (SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(function)) &&
		sw_function_shares_snapshot(function))
		search->functions = list_append_unique_oid(search->functions, function);
}

static void
note_functions(Search *search, const char *name)
{
	CatCList *namesakes = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));

	for (int i = 0; i < namesakes->n_members; i++)
		note_function(search, ((Form_pg_proc) GETSTRUCT(&namesakes->members[i]->tuple))->oid);
	ReleaseSysCacheList(namesakes);
}

static void
note_operators(Search *search, const char *name)
{
	CatCList *namesakes = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));

	for (int i = 0; i < namesakes->n_members; i++)
		note_function(search,
					  ((Form_pg_operator) GETSTRUCT(&namesakes->members[i]->tuple))->oprcode);
	ReleaseSysCacheList(namesakes);
}

static void
note_relation(Search *search, Oid relid)
{
	char kind = relid < FirstNormalObjectId ? '\0' : get_rel_relkind(relid);

	if (kind == RELKIND_VIEW || kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE)
		search->relations = list_append_unique_oid(search->relations, relid);
	if (kind == RELKIND_PARTITIONED_TABLE && sw_catalog_distributed_table(relid) != NULL)
		search->reach = SW_REACH_WORKERS;
	else if (kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_RELATION ||
			 kind == RELKIND_MATVIEW)
		search->reach = Max(search->reach, SW_REACH_COORDINATOR);
}

static void
note_relations(Search *search, const char *name)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_class_relname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(name));

	SysScanDesc scan = systable_beginscan(classes, ClassNameNspIndexId, true, NULL, 1, &key);

	while (search->reach != SW_REACH_WORKERS && (row = systable_getnext(scan)) != NULL)
		note_relation(search, ((Form_pg_class) GETSTRUCT(row))->oid);
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
}

static bool
is_letter(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/* A quote may be a stray one, in a string or comment, so what follows it is read as well. */
static char *
next_word(const char **text)
{
	const char *start = *text;
	int length = 0;

	while (*start != '\0' && *start != '"' && !is_letter(*start))
		start++;
	if (*start == '\0')
		return NULL;
	if (*start == '"')
	{
		char *word = pnstrdup(start + 1, strcspn(start + 1, "\""));

		truncate_identifier(word, (int) strlen(word), false);
		*text = start + 1;
		return word;
	}
	while (is_letter(start[length]))
		length++;
	*text = start + length;
	return downcase_identifier(start, length, false, true);
}

/* The signs at the end of a run of symbols can belong to the operand. */
static void
read_operators(Search *search, const char *text)
{
	while (*(text += strcspn(text, OPERATOR_SYMBOLS)) != '\0')
	{
		size_t length = strspn(text, OPERATOR_SYMBOLS);

		for (size_t kept = Min(length, NAMEDATALEN - 1); kept > 0; kept--)
		{
			note_operators(search, pnstrdup(text, kept));
			if (text[kept - 1] != '+' && text[kept - 1] != '-')
				break;
		}
		text += length;
	}
}

static void
read_text(Search *search, const char *text)
{
	bool may_name_tables = false;
	char *word;

	read_operators(search, text);
	while (search->reach != SW_REACH_WORKERS && (word = next_word(&text)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (strcmp(word, "execute") == 0)
			search->reach = SW_REACH_WORKERS;
		else if (strcmp(word, "from") == 0 || strcmp(word, "table") == 0)
			may_name_tables = true;
		else if (may_name_tables)
			note_relations(search, word);
		note_functions(search, word);
		pfree(word);
	}
}

/* For what is stored parsed. Printing that instead would lock its tables. */
static void
read_dependencies(Search *search, Oid class_id, Oid object)
{
	List *dependencies = sw_system_dependencies(class_id, object, false);
	ListCell *cell;

	foreach(cell, dependencies)
	{
		const FormData_pg_depend *dependency = lfirst(cell);

		if (dependency->refclassid == RelationRelationId)
			note_relation(search, dependency->refobjid);
		else if (dependency->refclassid == ProcedureRelationId)
			note_function(search, dependency->refobjid);
		else if (dependency->refclassid == OperatorRelationId)
			note_function(search, get_opcode(dependency->refobjid));
	}
}

static void
read_policies(Search *search, Oid relid)
{
	List *policies = sw_system_rows(PolicyRelationId, PolicyPolrelidPolnameIndexId,
									Anum_pg_policy_polrelid, relid, NULL);
	ListCell *cell;

	foreach(cell, policies)
		read_dependencies(search, PolicyRelationId,
						  ((Form_pg_policy) GETSTRUCT((HeapTuple) lfirst(cell)))->oid);
}

static void
read_relation(Search *search, Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_VIEW)
		read_policies(search, relid);
	else
		read_dependencies(search, RewriteRelationId,
						  GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid, ObjectIdGetDatum(relid),
										  CStringGetDatum(ViewSelectRuleName)));
}

static void
read_function(Search *search, Oid function)
{
	HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	bool isnull;

	if (runs_any_query(function))
		search->reach = SW_REACH_WORKERS;
	if (row == NULL)
		return;

	Oid language = ((Form_pg_proc) GETSTRUCT(row))->prolang;

	if (language == INTERNALlanguageId || language == ClanguageId)
		return;
	read_text(search,
			  TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &isnull)));
	read_dependencies(search, ProcedureRelationId, function);
}

static SwReach
search_from(Oid function)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright reach", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Search search = {.functions = list_make1_oid(function)};
	int functions_read = 0;
	int relations_read = 0;

	while (search.reach != SW_REACH_WORKERS)
	{
		if (functions_read < list_length(search.functions))
			read_function(&search, list_nth_oid(search.functions, functions_read++));
		else if (relations_read < list_length(search.relations))
			read_relation(&search, list_nth_oid(search.relations, relations_read++));
		else
			break;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return search.reach;
}

static void
on_definition_change(Datum arg, int cache_id, uint32 hash)
{
	definition_changes++;
}

/* A change of policy is announced in no other way. */
static void
on_relation_change(Datum arg, Oid relid)
{
	definition_changes++;
}

SwReach
sw_function_reach(Oid function)
{
	if (!sw_function_shares_snapshot(function) || !sw_catalog_installed())
		return SW_REACH_NOTHING;
	if (definition_changes == 0)
	{
		CacheRegisterSyscacheCallback(PROCOID, on_definition_change, 0);
		CacheRegisterSyscacheCallback(RELNAMENSP, on_definition_change, 0);
		CacheRegisterSyscacheCallback(OPERNAMENSP, on_definition_change, 0);
		CacheRegisterRelcacheCallback(on_relation_change, 0);
		definition_changes++;
	}

	Verdict *verdict = &verdicts[function % VERDICT_SLOTS];
	uint64 version = definition_changes + sw_catalog_generation();

	if (verdict->function != function || verdict->version != version)
		*verdict = (Verdict){function, search_from(function), version};
	return verdict->reach;
}

static bool
reads_tables(Oid function, void *context)
{
	return sw_function_reach(function) != SW_REACH_NOTHING;
}

static bool
find_reader(Node *node, void *context)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, find_reader, NULL, QTW_IGNORE_JOINALIASES);
	return node != NULL && (check_functions_in_node(node, reads_tables, NULL) ||
							expression_tree_walker(node, find_reader, NULL));
}

bool
sw_function_any_reads_tables(Node *tree)
{
	return sw_function_arguments_read_tables || find_reader(tree, NULL);
}

static bool
find_named_calls(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncCall))
		note_functions(search, strVal(llast(((FuncCall *) node)->funcname)));
	else if (IsA(node, A_Expr))
		note_operators(search, strVal(llast(((A_Expr *) node)->name)));
	return raw_expression_tree_walker(node, find_named_calls, search);
}

bool
sw_function_any_named_reads_tables(Node *raw)
{
	Search search = {0};
	ListCell *cell;

	(void) find_named_calls(raw, &search);
	foreach(cell, search.functions)
	{
		if (reads_tables(lfirst_oid(cell), NULL))
			return true;
	}
	return false;
}
