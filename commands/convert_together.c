/*
 * Locking the tables of a conversion together with the other ends of their foreign keys.
 *
 * Writers go from either end of a key to the other, so no order of locking is free of deadlocks.
 * Instead, this waits only briefly for one table while it holds another. Then it lets go of all,
 * and starts again with the table that it could not get.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_constraint.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "convert.h"
#include "system_rows.h"

#define BRIEF_ROUNDS 20

typedef struct Locking
{
	const List *converted;
	List *order; /* those and the other ends */
	Oid awaited;
	bool briefly;
} Locking;

/* A distributed end keeps its triggers whatever the other end is. */
static List *
add_other_ends(List *ends, Oid relid, Oid index_id, AttrNumber column)
{
	List *constraints = sw_system_rows(ConstraintRelationId, index_id, column, relid, NULL);
	ListCell *cell;

	foreach(cell, constraints)
	{
		Form_pg_constraint key = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));
		Oid other = key->conrelid == relid ? key->confrelid : key->conrelid;

		if (key->contype == CONSTRAINT_FOREIGN && sw_catalog_distributed_table(other) == NULL)
			ends = list_append_unique_oid(ends, other);
	}
	return ends;
}

static bool
has_triggers(Oid relid)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return HeapTupleIsValid(row) && ((Form_pg_class) GETSTRUCT(row))->relhastriggers;
}

static void
take_locks(void *argument)
{
	Locking *locking = argument;
	int nest_level = NewGUCNestLevel();
	ListCell *cell;

	foreach(cell, locking->order)
	{
		if (foreach_current_index(cell) == 1 && locking->briefly)
			set_config_option("lock_timeout", psprintf("%d", Min(DeadlockTimeout / 4 + 1, 250)),
							  PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
		locking->awaited = lfirst_oid(cell);
		LockRelationOid(locking->awaited, list_member_oid(locking->converted, locking->awaited)
											  ? ExclusiveLock
											  : ShareRowExclusiveLock);

		/* The timeout may have come just as the lock did. */
		CHECK_FOR_INTERRUPTS();
	}
	AtEOXact_GUC(true, nest_level);
}

List *
sw_convert_other_ends(const List *relids, SwDestination destination)
{
	List *ends = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);
		bool is_distributed = sw_catalog_distributed_table(relid) != NULL;

		sw_convert_require_owner(relid);
		if (is_distributed == (destination == SW_TO_SHARDS) || !has_triggers(relid))
			continue;
		ends = add_other_ends(ends, relid, ConstraintRelidTypidNameIndexId,
							  Anum_pg_constraint_conrelid);
		ends = add_other_ends(ends, relid, InvalidOid, Anum_pg_constraint_confrelid);
	}
	return ends;
}

void
sw_convert_lock_together(const List *relids, SwDestination destination)
{
	Locking locking = {relids,
					   list_concat_unique_oid(sw_convert_other_ends(relids, destination), relids)};

	for (int round = 0; list_length(locking.order) > 1; round++)
	{
		locking.briefly = round < BRIEF_ROUNDS;

		ErrorData *error = sw_attempt(take_locks, &locking);

		if (error == NULL)
			return;
		if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE || !locking.briefly ||
			locking.awaited == linitial_oid(locking.order))
			ReThrowError(error);
		locking.order = lcons_oid(locking.awaited, list_delete_oid(locking.order, locking.awaited));
	}
}
