/*
 * TRUNCATE .. CASCADE.
 *
 * PostgreSQL finds a partitioned table's partitions by their own foreign keys, which shards lack.
 * So the tables that it would reach are named in the statement instead.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "keys.h"

/* Once it is locked, no new key can refer to it. Without the privilege the statement will fail. */
static bool
lock_if_allowed(Oid relid)
{
	bool missing = false;

	if (pg_class_aclcheck_ext(relid, GetUserId(), ACL_TRUNCATE, &missing) != ACLCHECK_OK)
		return false;
	LockRelationOid(relid, AccessExclusiveLock);
	return get_rel_name(relid) != NULL;
}

/* NIL if PostgreSQL is going to refuse one of them. */
static List *
named_tables(const TruncateStmt *statement)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, statement->relations)
	{
		RangeVar *name = lfirst_node(RangeVar, cell);
		Oid relid = RangeVarGetRelid(name, NoLock, true);

		if (!OidIsValid(relid) || !lock_if_allowed(relid))
			return NIL;
		relids =
			list_concat(relids, name->inh ? find_all_inheritors(relid, AccessExclusiveLock, NULL)
										  : list_make1_oid(relid));
	}
	return relids;
}

static List *
reached_tables(List *relids)
{
	List *reached = NIL;
	List *found;
	ListCell *cell;

	while (relids != NIL && (found = heap_truncate_find_FKs(relids)) != NIL)
	{
		foreach(cell, found)
			(void) lock_if_allowed(lfirst_oid(cell));
		reached = list_concat(reached, found);
		relids = list_concat(relids, found);
	}
	return reached;
}

void
sw_keys_spread_truncate(TruncateStmt *statement)
{
	List *reached =
		statement->behavior == DROP_CASCADE ? reached_tables(named_tables(statement)) : NIL;
	bool any_distributed = false;
	ListCell *cell;

	foreach(cell, reached)
		any_distributed |= sw_catalog_distributed_table(lfirst_oid(cell)) != NULL;
	foreach(cell, any_distributed ? reached : NIL)
	{
		Oid relid = lfirst_oid(cell);
		char *table = get_rel_name(relid);

		if (table == NULL)
			continue;

		RangeVar *name = makeRangeVar(get_namespace_name(get_rel_namespace(relid)), table, -1);

		ereport(NOTICE, (errmsg("truncate cascades to table \"%s\"", table)));
		name->inh = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
		statement->relations = lappend(statement->relations, name);
	}
}
