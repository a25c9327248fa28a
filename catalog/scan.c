/*
 * Scans of the catalog's tables.
 *
 * They use a catalog snapshot, so they see every committed change at any isolation level, and they
 * check no privileges.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "executor/spi.h"
#include "utils/rel.h"

#include "catalog.h"
#include "catalog_scan.h"

void
sw_catalog_scan_begin(SwCatalogScan *scan, const char *table, const char *index, Oid equal,
					  Datum key)
{
	scan->relation = table_open(sw_catalog_relid(table), AccessShareLock);
	scan->row = NULL;
	if (index == NULL)
	{
		scan->scan = systable_beginscan(scan->relation, InvalidOid, false, NULL, 0, NULL);
		return;
	}

	Oid index_id = sw_catalog_relid(index);
	Relation index_relation = index_open(index_id, AccessShareLock);
	ScanKeyData condition;

	ScanKeyInit(&condition, index_relation->rd_index->indkey.values[0], BTEqualStrategyNumber,
				equal, key);
	scan->scan = systable_beginscan(scan->relation, index_id, true, NULL, 1, &condition);
	index_close(index_relation, AccessShareLock);
}

bool
sw_catalog_scan_next(SwCatalogScan *scan)
{
	scan->row = systable_getnext(scan->scan);
	return HeapTupleIsValid(scan->row);
}

Datum
sw_catalog_scan_value(const SwCatalogScan *scan, const char *column)
{
	TupleDesc columns = RelationGetDescr(scan->relation);
	int attnum = SPI_fnumber(columns, column);
	bool isnull = true;
	Datum value = attnum > 0 ? heap_getattr(scan->row, attnum, columns, &isnull) : (Datum) 0;

	if (isnull)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("catalog table \"%s\" has no value for \"%s\"",
							   RelationGetRelationName(scan->relation), column)));
	return value;
}

char *
sw_catalog_scan_name(const SwCatalogScan *scan, const char *column)
{
	return pstrdup(NameStr(*DatumGetName(sw_catalog_scan_value(scan, column))));
}

void
sw_catalog_scan_end(SwCatalogScan *scan)
{
	systable_endscan(scan->scan);
	table_close(scan->relation, AccessShareLock);
}
