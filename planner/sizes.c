/*
 * Points calls of pg_table_size() and its kin at a function that also measures shards. Otherwise
 * psql's \dt+ and every monitoring tool would show a distributed table as empty.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "planner.h"

#define STORED_CALL ":funcid "

static const struct
{
	Oid function;
	const char *name;
} measures[] = {{F_PG_RELATION_SIZE_REGCLASS, "pg_relation_size"},
				{F_PG_RELATION_SIZE_REGCLASS_TEXT, "pg_relation_size"},
				{F_PG_TABLE_SIZE, "pg_table_size"},
				{F_PG_INDEXES_SIZE, "pg_indexes_size"},
				{F_PG_TOTAL_RELATION_SIZE, "pg_total_relation_size"}};

static needs_fmgr_hook_type next_hook = NULL;

bool
sw_sizes_is_measure(Oid function)
{
	for (size_t i = 0; i < lengthof(measures); i++)
	{
		if (measures[i].function == function)
			return true;
	}
	return false;
}

void
sw_sizes_redirect(FuncExpr *call)
{
	if (!sw_sizes_is_measure(call->funcid))
		return;
	call->args = lcons(
		makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(call->funcid), false, true),
		call->args);
	if (call->funcid != F_PG_RELATION_SIZE_REGCLASS_TEXT)
		call->args = lappend(call->args, makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
												   CStringGetTextDatum(""), false, false));
	call->funcid = sw_catalog_own_function("size_with_shards");
}

static bool
source_measures(Datum source)
{
	char *words = TextDatumGetCString(source);
	bool found = false;

	for (char *letter = words; *letter != '\0'; letter++)
		*letter = (char) pg_ascii_tolower((unsigned char) *letter);
	for (size_t i = 0; i < lengthof(measures) && !found; i++)
		found = strstr(words, measures[i].name) != NULL;
	pfree(words);
	return found;
}

static bool
stored_body_measures(Datum body)
{
	char *tree = TextDatumGetCString(body);
	const char *call = strstr(tree, STORED_CALL);

	while (call != NULL && !sw_sizes_is_measure(atooid(call + strlen(STORED_CALL))))
		call = strstr(call + 1, STORED_CALL);

	bool found = call != NULL;

	pfree(tree);
	return found;
}

static bool
function_measures(Oid function)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool found = false;
	bool isnull;

	if (!HeapTupleIsValid(row))
		return false;
	if (((Form_pg_proc) GETSTRUCT(row))->prolang == SQLlanguageId)
	{
		Datum body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &isnull);

		if (!isnull)
			found = stored_body_measures(body);
		else
			found = source_measures(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &isnull));
	}
	ReleaseSysCache(row);
	return found;
}

/* PostgreSQL does not inline a function that needs this hook, so its body is planned by itself. */
static bool
needs_hook(Oid function)
{
	return (next_hook != NULL && next_hook(function)) ||
		   (function >= FirstNormalObjectId && function_measures(function));
}

void
sw_sizes_init(void)
{
	next_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_hook;
}
