/*
 * The write node: INSERT and MERGE, and the UPDATE and DELETE that cannot ship whole.
 */
#ifndef SW_WRITE_H
#define SW_WRITE_H

#include "executor/executor.h"

#include "deparse.h"

/* For an upsert's RETURNING: the new version of a row that conflicted still carries its lock. */
#define SW_ROW_CONFLICTED "(" SW_TABLE_ALIAS "0.xmax <> '0'::pg_catalog.xid)"

extern void sw_write_init(void);

/*
 * Call when a statement starts that reads or writes the table. If it runs inside a function that a
 * write to the same table has called, this sees to it that it finds the rows it would on one
 * server. Without an executor state, it is to find all that are written so far.
 */
extern void sw_write_before_access(Oid relid, EState *estate);

/* The same for a deletion that is no statement here, because it rides with that of a parent. */
extern void sw_write_before_cascade(Oid relid);

/* Runs a scan with SW_QUERY_RETURNS_KEYS to its end, and queues the events of its rows. */
extern void sw_write_follow_keys(ScanState *scan, ExecScanAccessMtd next);

/* Is it certain that sending the client its result cannot fail, once the rows are written? */
extern bool sw_write_can_return(bool returns_rows);

#endif
