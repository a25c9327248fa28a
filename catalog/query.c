/*
 * Running SQL on the catalog.
 *
 * It runs as the catalog's owner under a fixed search_path. It takes the latest snapshot whatever
 * the isolation level, as PostgreSQL does for its own catalogs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "store.h"

#define MAX_ARGUMENTS 8

typedef struct Arguments
{
	int count;
	Oid types[MAX_ARGUMENTS];
	Datum values[MAX_ARGUMENTS];
} Arguments;

static void
add_argument(Arguments *arguments, Oid type, Datum value)
{
	Assert(arguments->count < MAX_ARGUMENTS);
	arguments->types[arguments->count] = type;
	arguments->values[arguments->count++] = value;
}

static Datum
integer_array(const List *integers)
{
	ArrayBuildState *array = initArrayResult(INT4OID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, integers)
		accumArrayResult(array, Int32GetDatum(lfirst_int(cell)), false, INT4OID,
						 CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

static List *
execute(const char *sql, Arguments *arguments)
{
	MemoryContext caller = CurrentMemoryContext;
	List *column = NIL;

	SPI_connect();

	SPIPlanPtr plan = SPI_prepare(sql, arguments->count, arguments->types);

	if (plan == NULL || SPI_execute_snapshot(plan, arguments->values, NULL, GetLatestSnapshot(),
											 InvalidSnapshot, false, true, 0) < 0)
		elog(ERROR, "could not run catalog query: %s", sql);
	for (uint64 i = 0; SPI_tuptable != NULL && i < SPI_processed; i++)
	{
		bool isnull;
		Datum value = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);
		MemoryContext spi = MemoryContextSwitchTo(caller);

		column = SPI_gettypeid(SPI_tuptable->tupdesc, 1) == OIDOID
					 ? lappend_oid(column, DatumGetObjectId(value))
					 : lappend_int(column, DatumGetInt32(value));
		MemoryContextSwitchTo(spi);
	}
	SPI_finish();
	return column;
}

List *
sw_store_run(const char *sql, const char *kinds, ...)
{
	Arguments arguments = {0};
	va_list given;

	va_start(given, kinds);
	for (const char *kind = kinds; *kind != '\0'; kind++)
	{
		if (*kind == 'i')
			add_argument(&arguments, INT4OID, Int32GetDatum(va_arg(given, int)));
		else if (*kind == 'o')
			add_argument(&arguments, OIDOID, ObjectIdGetDatum(va_arg(given, Oid)));
		else if (*kind == 's')
			add_argument(&arguments, TEXTOID, CStringGetTextDatum(va_arg(given, const char *)));
		else
			add_argument(&arguments, INT4ARRAYOID, integer_array(va_arg(given, const List *)));
	}
	va_end(given);

	Oid user;
	int security;
	int nest_level = NewGUCNestLevel();

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(sw_catalog_owner(),
						   security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	set_config_option(SW_ALLOW_CHANGES_SETTING, "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);

	List *column = execute(sql, &arguments);

	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security);
	CommandCounterIncrement();
	return column;
}
