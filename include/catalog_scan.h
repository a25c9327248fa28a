/*
 * Reading the catalog's tables, and the hooks between the parts of its cache. Private to catalog/.
 */
#ifndef SW_CATALOG_SCAN_H
#define SW_CATALOG_SCAN_H

#include "access/genam.h"
#include "utils/relcache.h"

typedef struct SwCatalogScan
{
	Relation relation;
	SysScanDesc scan;
	HeapTuple row;
} SwCatalogScan;

/* With an index, finds the rows whose first index column equals key by the function "equal". */
extern void sw_catalog_scan_begin(SwCatalogScan *scan, const char *table, const char *index,
								  Oid equal, Datum key);
extern bool sw_catalog_scan_next(SwCatalogScan *scan);
extern Datum sw_catalog_scan_value(const SwCatalogScan *scan, const char *column);
extern char *sw_catalog_scan_name(const SwCatalogScan *scan, const char *column);
extern void sw_catalog_scan_end(SwCatalogScan *scan);

/* Counts invalidations: a load that saw the count change may have read stale rows. */
extern uint64 sw_catalog_invalidations(void);

/* Frees a cache entry's memory once the transaction, which may still point into it, has ended. */
extern void sw_catalog_retire(MemoryContext memory);

/* Returns whether a sharded table was forgotten. InvalidOid forgets all. */
extern bool sw_catalog_forget_table(Oid relid);
extern void sw_catalog_forget_nodes(void);
extern void sw_catalog_forget_objects(void);

#endif
