/*
 * alter_table_set_access_method: ALTER TABLE .. SET ACCESS METHOD on whatever holds a table's rows.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "convert.h"
#include "hierarchy.h"

PG_FUNCTION_INFO_V1(sw_set_access_method);

static void
execute(const char *sql)
{
	if (SPI_execute(sql, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run: %s", sql);
}

Datum
sw_set_access_method(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	char *method = text_to_cstring(PG_GETARG_TEXT_PP(1));
	ListCell *cell;

	PreventCommandIfReadOnly("alter_table_set_access_method()");
	sw_convert_require_owner(relid);
	sw_lock_nodes(ShareLock);
	LockRelationOid(relid, AccessExclusiveLock);
	sw_convert_require_owner(relid);

	List *leaves = sw_hierarchy_leaves(relid, AccessExclusiveLock);

	SPI_connect();
	if (strcmp(method, "columnar") == 0 && !OidIsValid(get_table_am_oid(method, true)))
		execute("CREATE EXTENSION shardwright_columnar");

	/* A table without partitions would let a wrong name pass. */
	(void) get_table_am_oid(method, false);
	foreach(cell, leaves)
	{
		Oid leaf = lfirst_oid(cell);

		execute(psprintf("ALTER TABLE %s SET ACCESS METHOD %s",
						 quote_qualified_identifier(get_namespace_name(get_rel_namespace(leaf)),
													get_rel_name(leaf)),
						 quote_identifier(method)));
	}
	SPI_finish();
	PG_RETURN_VOID();
}
