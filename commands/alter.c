/*
 * Locking the table that a statement names, and the statements that need little more than that.
 *
 * Each takes the lock that PostgreSQL would, after the same ownership check, so that the table's
 * kind is settled. A sharded table gets at least ShareRowExclusiveLock: two changes at once would
 * each take the other's work for their own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "ddl.h"
#include "hierarchy.h"
#include "scan.h"

Oid
sw_alter_table_of(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	if (relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX)
		return IndexGetRelation(relid, true);
	return relid;
}

/* A partition's shape is read with its ancestors', and whoever changes those locks from the top. */
static void
lock_ancestors(Oid relid, LOCKMODE mode)
{
	List *ancestors = sw_hierarchy_ancestors(relid);

	for (int i = list_length(ancestors) - 1; i >= 0; i--)
		LockRelationOid(list_nth_oid(ancestors, i), mode);
}

const SwTable *
sw_alter_lock_with_ancestors(RangeVar *name, LOCKMODE local_lock, LOCKMODE sharded_lock,
							 LOCKMODE ancestor_lock)
{
	Oid relid =
		RangeVarGetRelidExtended(name, NoLock, RVR_MISSING_OK, RangeVarCallbackOwnsRelation, NULL);

	if (sw_catalog_table(sw_alter_table_of(relid)) != NULL)
	{
		sw_lock_nodes(ShareLock);
		lock_ancestors(sw_alter_table_of(relid), ancestor_lock);
		LockRelationOid(sw_alter_table_of(relid), sharded_lock);
	}
	relid = RangeVarGetRelidExtended(name, local_lock, RVR_MISSING_OK, RangeVarCallbackOwnsRelation,
									 NULL);
	relid = sw_alter_table_of(relid);
	if (sw_catalog_table(relid) != NULL)
		LockRelationOid(relid, sharded_lock);
	return sw_catalog_table(relid);
}

const SwTable *
sw_alter_lock_table(RangeVar *name, LOCKMODE local_lock, LOCKMODE sharded_lock)
{
	return sw_alter_lock_with_ancestors(name, local_lock, sharded_lock, AccessShareLock);
}

/* Returns the tables whose foreign partitions it has dropped, since those have the old names. */
static List *
watch_renaming(const RenameStmt *statement)
{
	ObjectType kind = statement->renameType;
	LOCKMODE lock = kind == OBJECT_INDEX ? ShareUpdateExclusiveLock : AccessExclusiveLock;
	const SwTable *table = sw_alter_lock_table(statement->relation, lock, AccessExclusiveLock);
	List *bare = NIL;
	ListCell *cell;

	if (table == NULL)
		return NIL;
	sw_scan_release_table(table->relid);

	List *members =
		kind == OBJECT_COLUMN || kind == OBJECT_ATTRIBUTE || kind == OBJECT_TABCONSTRAINT
			? sw_hierarchy_members(table->relid, AccessExclusiveLock)
			: list_make1_oid(table->relid);

	foreach(cell, members)
	{
		const SwTableWatch *watch = sw_change_watch_only(lfirst_oid(cell), false);

		if (watch != NULL && table->kind == SW_TABLE_DISTRIBUTED && !watch->before->table->is_root)
			bare = lappend_oid(bare, lfirst_oid(cell));
	}
	foreach(cell, bare)
		sw_tree_drop_partitions(lfirst_oid(cell));
	return bare;
}

void
sw_alter_rename(SwUtility *utility)
{
	RenameStmt *statement = castNode(RenameStmt, utility->planned->utilityStmt);
	ObjectType kind = statement->renameType;
	List *bare = NIL;
	ListCell *cell;

	if (statement->relation != NULL && kind != OBJECT_TRIGGER && kind != OBJECT_RULE &&
		kind != OBJECT_POLICY)
		bare = watch_renaming(statement);
	sw_alter_watch_named(kind, statement->relation,
						 kind == OBJECT_SCHEMA ? (Node *) makeString(statement->subname)
											   : statement->object);
	sw_utility_run(utility);
	CommandCounterIncrement();
	foreach(cell, bare)
		sw_tree_add_partitions(lfirst_oid(cell));
}

void
sw_alter_set_schema(SwUtility *utility)
{
	AlterObjectSchemaStmt *statement =
		castNode(AlterObjectSchemaStmt, utility->planned->utilityStmt);
	const SwTable *table =
		statement->relation != NULL
			? sw_alter_lock_table(statement->relation, AccessExclusiveLock, AccessExclusiveLock)
			: NULL;

	if (table != NULL)
	{
		sw_scan_release_table(table->relid);
		(void) sw_change_watch_only(table->relid, false);
	}
	sw_alter_watch_named(statement->objectType, statement->relation, statement->object);
	sw_utility_run(utility);
}

/* Only the manifest of the table that owns the sequence can change. */
void
sw_alter_sequence(SwUtility *utility)
{
	AlterSeqStmt *statement = castNode(AlterSeqStmt, utility->planned->utilityStmt);
	Oid sequence = RangeVarGetRelidExtended(statement->sequence, NoLock, RVR_MISSING_OK,
											RangeVarCallbackOwnsRelation, NULL);
	Oid relid;
	int32 column;

	if (utility->context != PROCESS_UTILITY_SUBCOMMAND &&
		get_rel_relkind(sequence) == RELKIND_SEQUENCE &&
		sequenceIsOwned(sequence, DEPENDENCY_AUTO, &relid, &column) &&
		sw_catalog_table(relid) != NULL)
	{
		sw_lock_nodes(ShareLock);
		LockRelationOid(relid, ShareUpdateExclusiveLock);
		(void) sw_change_watch_only(relid, false);
	}
	sw_utility_run(utility);
}
