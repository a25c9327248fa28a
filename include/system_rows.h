/*
 * Copies of rows of PostgreSQL's own catalogs.
 */
#ifndef SW_SYSTEM_ROWS_H
#define SW_SYSTEM_ROWS_H

#include "catalog/pg_constraint.h"
#include "utils/snapshot.h"

/* The rows that have this OID in the column. The index and the snapshot are optional. */
extern List *sw_system_rows(Oid catalog_id, Oid index_id, AttrNumber column, Oid value,
							Snapshot snapshot);
extern List *sw_system_triggers_of(Oid relid);
extern HeapTuple sw_system_trigger(Oid trigger_id);		/* which must exist */
extern void sw_system_store_trigger(HeapTuple trigger); /* a changed copy */

/* NULL if there is none. */
extern Form_pg_constraint sw_system_constraint(Oid constraint_id);

#endif
