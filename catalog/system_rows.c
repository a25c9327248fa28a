/*
 * Copies of rows of PostgreSQL's own catalogs, read without locking what they describe.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "system_rows.h"

HeapTuple
sw_system_row(int cache, Oid id)
{
	HeapTuple row = SearchSysCacheCopy1(cache, ObjectIdGetDatum(id));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for object %u", id);
	return row;
}

void *
sw_system_form(int cache, Oid id)
{
	return GETSTRUCT(sw_system_row(cache, id));
}

List *
sw_system_rows(Oid catalog_id, Oid index_id, AttrNumber column, Oid value, Snapshot snapshot)
{
	Relation catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyData condition;
	List *rows = NIL;
	HeapTuple row;

	ScanKeyInit(&condition, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));

	SysScanDesc scan =
		systable_beginscan(catalog, index_id, OidIsValid(index_id), snapshot, 1, &condition);

	while (HeapTupleIsValid(row = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(row));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return rows;
}

List *
sw_system_dependencies(Oid class_id, Oid object_id, bool dependents)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	ScanKeyData conditions[2];
	List *found = NIL;
	HeapTuple row;

	ScanKeyInit(&conditions[0], dependents ? Anum_pg_depend_refclassid : Anum_pg_depend_classid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(class_id));
	ScanKeyInit(&conditions[1], dependents ? Anum_pg_depend_refobjid : Anum_pg_depend_objid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object_id));

	SysScanDesc scan = systable_beginscan(
		dependencies, dependents ? DependReferenceIndexId : DependDependerIndexId, true, NULL, 2,
		conditions);

	while (HeapTupleIsValid(row = systable_getnext(scan)))
		found = lappend(found, GETSTRUCT(heap_copytuple(row)));
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return found;
}

List *
sw_system_triggers_of(Oid relid)
{
	return sw_system_rows(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
						  relid, NULL);
}

HeapTuple
sw_system_trigger(Oid trigger_id)
{
	return linitial(sw_system_rows(TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_oid,
								   trigger_id, NULL));
}

void
sw_system_store_trigger(HeapTuple trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);

	CatalogTupleUpdate(catalog, &trigger->t_self, trigger);
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(((Form_pg_trigger) GETSTRUCT(trigger))->tgrelid);
}

Form_pg_constraint
sw_system_constraint(Oid constraint_id)
{
	HeapTuple row = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint_id));

	return HeapTupleIsValid(row) ? (Form_pg_constraint) GETSTRUCT(row) : NULL;
}
