/*
 * The statements that name a table which workers may have to follow.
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
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "commands.h"
#include "hierarchy.h"
#include "scan.h"
#include "shape.h"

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
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	for (int i = list_length(ancestors) - 1; i >= 0; i--)
		LockRelationOid(list_nth_oid(ancestors, i), mode);
}

static const SwTable *
lock_table(RangeVar *name, LOCKMODE local_lock, LOCKMODE sharded_lock, LOCKMODE ancestor_lock)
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
	return lock_table(name, local_lock, sharded_lock, AccessShareLock);
}

static bool
attaches_index(const AlterTableStmt *statement)
{
	return linitial_node(AlterTableCmd, statement->cmds)->subtype == AT_AttachPartition;
}

static bool
adds_duty(const AlterTableCmd *command)
{
	AlterTableType type = command->subtype;

	if (type != AT_AddConstraint)
		return type == AT_EnableTrig || type == AT_EnableAlwaysTrig ||
			   type == AT_EnableReplicaTrig || type == AT_EnableTrigAll ||
			   type == AT_EnableTrigUser || type == AT_DisableTrig || type == AT_DisableTrigAll ||
			   type == AT_DisableTrigUser;

	const Constraint *constraint = castNode(Constraint, command->def);

	return constraint->deferrable ||
		   (constraint->contype != CONSTR_PRIMARY && constraint->contype != CONSTR_UNIQUE);
}

/*
 * A new trigger or constraint of a partition ends by locking out its ancestors' writers. It first
 * shuts out their DDL, which would hold an ancestor while waiting for the partition.
 */
static LOCKMODE
ancestor_lock_for(const AlterTableStmt *statement)
{
	ListCell *cell;

	if (attaches_index(statement))
		return AccessExclusiveLock;
	foreach(cell, statement->cmds)
	{
		if (adds_duty(lfirst(cell)))
			return ShareUpdateExclusiveLock;
	}
	return AccessShareLock;
}

/* Is it one that neither workers nor the partitions need to know of? */
static bool
is_coordinator_only(const AlterTableCmd *command, bool is_root)
{
	switch (command->subtype)
	{
		case AT_ChangeOwner:
		case AT_SetOptions:
		case AT_ResetOptions:
		case AT_DropOids:
		case AT_EnableRowSecurity:
		case AT_DisableRowSecurity:
		case AT_ForceRowSecurity:
		case AT_NoForceRowSecurity:
		case AT_ReplicaIdentity:
		case AT_SetTableSpace:
			return true;

		/* From a root it would go on into the foreign partitions, which are not the user's. */
		case AT_SetStatistics:
			return !is_root;
		default:
			return false;
	}
}

static bool
concerns_coordinator_only(const AlterTableStmt *statement)
{
	bool is_root = sw_hierarchy_is_partitioned(RangeVarGetRelid(statement->relation, NoLock, true));
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		if (!is_coordinator_only(lfirst_node(AlterTableCmd, cell), is_root))
			return false;
	}
	return true;
}

static bool
is_plain_column(const ColumnDef *column)
{
	ListCell *cell;

	foreach(cell, column->constraints)
	{
		ConstrType kind = lfirst_node(Constraint, cell)->contype;

		if (kind != CONSTR_NULL && kind != CONSTR_NOTNULL && kind != CONSTR_DEFAULT)
			return false;
	}
	return true;
}

/* The foreign partitions have no checks of their own. */
static bool
is_about_check(Oid relid, const AlterTableCmd *command)
{
	const Constraint *added = (const Constraint *) command->def;

	if (command->subtype == AT_AddConstraint)
		return added->contype == CONSTR_CHECK && !added->is_no_inherit;
	if (command->subtype != AT_DropConstraint)
		return false;

	Oid dropped = get_relation_constraint_oid(relid, command->name, true);

	return OidIsValid(dropped) &&
		   ((Form_pg_constraint) GETSTRUCT(sw_shape_copy_row(CONSTROID, dropped)))->contype ==
			   CONSTRAINT_CHECK;
}

/* Of one column that is not the key, and that nothing but its default depends on. */
static bool
is_plain_drop(const SwTable *table, const AlterTableStmt *statement)
{
	const AlterTableCmd *command = linitial(statement->cmds);

	if (command->subtype != AT_DropColumn || list_length(statement->cmds) > 1)
		return false;

	AttrNumber attnum = get_attnum(table->relid, command->name);
	List *users = sw_objects_dependencies(RelationRelationId, table->relid, true);
	ListCell *cell;

	foreach(cell, users)
	{
		const FormData_pg_depend *user = lfirst(cell);

		if (user->refobjsubid == attnum &&
			(user->classid != AttrDefaultRelationId || user->deptype != DEPENDENCY_AUTO))
			return false;
	}
	return attnum > 0 && attnum != table->key;
}

/* Does PostgreSQL treat the statement alike whether or not the table has storage? */
static bool
suits_parent(const SwTable *table, const AlterTableStmt *statement)
{
	List *users = sw_objects_dependencies(TypeRelationId, get_rel_type_id(table->relid), true);
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype != AT_ColumnDefault &&
			(table->is_root ||
			 (!is_about_check(table->relid, command) && !is_plain_drop(table, statement))) &&
			(command->subtype != AT_AddColumn ||
			 !is_plain_column(castNode(ColumnDef, command->def))))
			return false;
	}
	foreach(cell, users)
	{
		if (((Form_pg_depend) lfirst(cell))->classid == RelationRelationId)
			return false;
	}
	return table->kind == SW_TABLE_DISTRIBUTED;
}

static void
hide_trees(const List *watches)
{
	ListCell *cell;

	foreach(cell, watches)
	{
		SwWatch *watch = lfirst(cell);
		const SwTable *table = watch->before->table;

		LockRelationOid(table->relid, AccessExclusiveLock);
		watch->hidden = !table->is_root;
		if (watch->hidden)
			sw_tree_hide(table->relid);
	}
}

static void
watch_alteration(const SwTable *table, const AlterTableStmt *statement, const char *text)
{
	/* Attaching an index can make those above it valid. */
	if (attaches_index(statement))
	{
		(void) sw_change_watch(sw_hierarchy_top(table->relid), false);
		return;
	}

	bool strip = !suits_parent(table, statement);
	List *watches = sw_change_watch(table->relid, strip);

	if (!strip)
		hide_trees(watches);
	if (watches != NIL)
		sw_values_note(watches, statement, text);
}

/* Rows that are being moved hold a composite value as text, where its fields go by position. */
static void
await_moves_of_type(RangeVar *name)
{
	Oid relid =
		RangeVarGetRelidExtended(name, NoLock, RVR_MISSING_OK, RangeVarCallbackOwnsRelation, NULL);

	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE &&
		sw_catalog_on_workers(TypeRelationId, get_rel_type_id(relid)))
		sw_lock_nodes(ExclusiveLock);
}

void
sw_alter_table(SwUtility *utility)
{
	AlterTableStmt *statement = castNode(AlterTableStmt, utility->planned->utilityStmt);

	if (statement->objtype == OBJECT_TYPE)
		await_moves_of_type(statement->relation);

	LOCKMODE lock = AlterTableGetLockLevel(statement->cmds);
	bool coordinator_only = concerns_coordinator_only(statement);
	const SwTable *table =
		lock_table(statement->relation, lock, coordinator_only ? lock : AccessExclusiveLock,
				   ancestor_lock_for(statement));

	if (table == NULL)
		sw_alter_watch_named(statement->objtype, statement->relation, NULL);
	else if (!coordinator_only)
		watch_alteration(table, statement, utility->text);

	/* The foreign partitions are not the user's children. */
	if (table != NULL && table->kind == SW_TABLE_DISTRIBUTED && !table->is_root)
		castNode(AlterTableStmt, sw_utility_edit(utility))->relation->inh = !coordinator_only;
	sw_utility_run(utility);
}

static bool
names_key(const IndexStmt *statement, const SwTable *table)
{
	char *key = get_attname(table->relid, table->key, false);
	ListCell *cell;

	foreach(cell, statement->indexParams)
	{
		const IndexElem *element = lfirst(cell);

		/* Another collation or operator class may have another idea of equality. */
		if (element->name != NULL && strcmp(element->name, key) == 0 && element->collation == NIL &&
			element->opclass == NIL)
			return true;
	}
	return false;
}

/* A partitioned index may not ask for the database's tablespace, which it gets by asking for none.
 */
static void
omit_database_tablespace(IndexStmt *statement)
{
	const char *name = statement->tableSpace != NULL
						   ? statement->tableSpace
						   : GetConfigOption("default_tablespace", false, false);

	if (get_tablespace_oid(name, true) == MyDatabaseTableSpace)
	{
		statement->tableSpace = NULL;
		statement->reset_default_tblspc = true;
	}
}

/* Stripping would lock readers out while workers build the index, so index the parent alone. */
static void
create_index_on_parent(SwUtility *utility, Oid relid)
{
	List *before = sw_tree_indexes(relid);
	IndexStmt *statement = castNode(IndexStmt, sw_utility_edit(utility));
	ListCell *cell;

	statement->relation->inh = false;
	omit_database_tablespace(statement);
	sw_utility_run(utility);
	CommandCounterIncrement();

	List *created = list_difference_oid(sw_tree_indexes(relid), before);

	foreach(cell, created)
	{
		if (!get_index_isvalid(lfirst_oid(cell)))
			index_set_state_flags(lfirst_oid(cell), INDEX_CREATE_SET_VALID);
	}
}

/* PostgreSQL allows none above foreign tables, nor one that lacks a partition key of ours. */
bool
sw_alter_index_needs_strip(const IndexStmt *statement, const SwTable *table)
{
	return table->kind == SW_TABLE_DISTRIBUTED && statement->unique &&
		   (table->is_root || table->key == InvalidAttrNumber || !names_key(statement, table));
}

void
sw_alter_create_index(SwUtility *utility)
{
	IndexStmt *statement = castNode(IndexStmt, utility->planned->utilityStmt);
	const SwTable *table =
		sw_alter_lock_table(statement->relation, ShareLock, ShareRowExclusiveLock);
	bool strip = table != NULL && sw_alter_index_needs_strip(statement, table);

	if (strip)
		LockRelationOid(table->relid, AccessExclusiveLock);
	if (table != NULL)
		(void) sw_change_watch(table->relid, strip);
	if (table == NULL || strip || table->kind == SW_TABLE_REFERENCE || table->is_root)
		sw_utility_run(utility);
	else
		create_index_on_parent(utility, table->relid);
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
		const SwWatch *watch = sw_change_watch_only(lfirst_oid(cell), false);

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
