/*
 * Planner statistics of sharded tables, on the coordinator and on the workers.
 */
#ifndef SW_STATISTICS_H
#define SW_STATISTICS_H

#include "foreign/fdwapi.h"

#include "catalog.h"

/* sample.c: the wrapper's AnalyzeForeignTable, for the table's first shard. */
extern void sw_sample_prepare(const SwTable *table, AcquireSampleRowsFunc *sample,
							  BlockNumber *pages);

/* Analyzes a table's shards and parents, or its replicas. Does nothing if read-only. */
extern void sw_sample_analyze_workers(const SwTable *table);

/* statistics.c */
extern void sw_statistics_init(void);

/* Notes that ANALYZE is at work on the table. sw_statistics_settle, or else commit, finishes it. */
extern void sw_statistics_expect(Oid relid);
extern void sw_statistics_settle(void);

/* Analyzes a table on all nodes, as its owner. The caller holds ShareUpdateExclusiveLock. */
extern void sw_statistics_gather(Oid relid);
extern void sw_statistics_gather_here(Oid relid); /* not the workers of an ordinary table */

/* For TRUNCATE. */
extern void sw_statistics_forget_size(Oid relid);

/* refresh.c */
extern void sw_refresh_init(void);

/* For any table, after a statement that changed its rows has ended. */
extern void sw_refresh_after_write(Oid relid, CmdType command, uint64 rows);

/* Analyzes new shards or replicas, which have just been given that many rows. */
extern void sw_refresh_after_move(const SwTable *table, uint64 rows, bool from_here);

/* For the database's background worker, outside a transaction. It does not wait. */
extern void sw_refresh_launch(void);

#endif
