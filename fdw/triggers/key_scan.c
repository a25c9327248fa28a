/*
 * Reading a table's keys whoever the user is, in bounded memory.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "key_set.h"

#define ROWS_A_FETCH 10000

struct SwKeyScan
{
	Oid relid;
	Portal cursor;
	SPITupleTable *fetched;
	uint64 position;
	TupleTableSlot *row;
};

SwIdentity
sw_key_become_owner(Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	SwIdentity before;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	GetUserIdAndSecContext(&before.user, &before.security);
	SetUserIdAndSecContext(((Form_pg_class) GETSTRUCT(row))->relowner,
						   before.security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_NOFORCE_RLS);
	ReleaseSysCache(row);
	return before;
}

void
sw_key_restore_user(SwIdentity before)
{
	SetUserIdAndSecContext(before.user, before.security);
}

/* A key does not reach a table's heirs, but does reach its partitions. */
char *
sw_key_table(Oid relid)
{
	return psprintf("%s%s x", get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ",
					quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
											   get_rel_name(relid)));
}

static char *
select_columns(Relation relation, const Bitmapset *columns)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		const char *name = NameStr(TupleDescAttr(RelationGetDescr(relation), i)->attname);

		appendStringInfo(&sql, "%s%s", i == 0 ? "SELECT " : ", ",
						 bms_is_member(i + 1, columns) ? quote_identifier(name) : "NULL");
	}
	appendStringInfo(&sql, " FROM %s", sw_key_table(RelationGetRelid(relation)));
	return sql.data;
}

SwKeyScan *
sw_key_scan_begin(Relation relation, const Bitmapset *columns)
{
	MemoryContext caller = CurrentMemoryContext;
	SwKeyScan *scan = palloc0(sizeof(SwKeyScan));
	char *sql = select_columns(relation, columns);

	scan->relid = RelationGetRelid(relation);
	scan->row = MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsHeapTuple);
	SPI_connect();

	SwIdentity before = sw_key_become_owner(scan->relid);

	/* The transaction's own snapshot could miss rows committed before the caller got its lock. */
	PushActiveSnapshot(GetLatestSnapshot());
	scan->cursor =
		SPI_cursor_open_with_args(NULL, sql, 0, NULL, NULL, NULL, true, CURSOR_OPT_NO_SCROLL);
	PopActiveSnapshot();
	sw_key_restore_user(before);
	MemoryContextSwitchTo(caller);
	return scan;
}

TupleTableSlot *
sw_key_scan_next(SwKeyScan *scan)
{
	if (scan->fetched == NULL || scan->position == scan->fetched->numvals)
	{
		MemoryContext caller = CurrentMemoryContext;
		SwIdentity before = sw_key_become_owner(scan->relid);

		SPI_freetuptable(scan->fetched);
		SPI_cursor_fetch(scan->cursor, true, ROWS_A_FETCH);
		sw_key_restore_user(before);
		MemoryContextSwitchTo(caller);
		scan->fetched = SPI_tuptable;
		scan->position = 0;
		if (SPI_processed == 0)
			return NULL;
	}
	return ExecStoreHeapTuple(scan->fetched->vals[scan->position++], scan->row, false);
}

void
sw_key_scan_end(SwKeyScan *scan)
{
	MemoryContext caller = CurrentMemoryContext;

	ExecDropSingleTupleTableSlot(scan->row);
	SPI_cursor_close(scan->cursor);
	SPI_finish();
	MemoryContextSwitchTo(caller);
}
