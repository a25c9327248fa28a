/*
 * Copies of rows of PostgreSQL's own catalogs.
 */
#ifndef SW_SYSTEM_ROWS_H
#define SW_SYSTEM_ROWS_H

#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "utils/snapshot.h"

/* From a system cache, where it must be. The second gives the row's Form_ struct. */
extern HeapTuple sw_system_row(int cache, Oid id);
extern void *sw_system_form(int cache, Oid id);

/* The rows that have this OID in the column. The index and the snapshot are optional. */
extern List *sw_system_rows(Oid catalog_id, Oid index_id, AttrNumber column, Oid value,
							Snapshot snapshot);
extern List *sw_system_triggers_of(Oid relid);
extern HeapTuple sw_system_trigger(Oid trigger_id);		/* which must exist */
extern void sw_system_store_trigger(HeapTuple trigger); /* a changed copy */

/* What the object depends on, or with "dependents" what depends on it, as Form_pg_depend. */
extern List *sw_system_dependencies(Oid class_id, Oid object_id, bool dependents);

/* NULL if there is none. */
extern Form_pg_constraint sw_system_constraint(Oid constraint_id);

#endif
