/*
 * ALTER TABLE: how strongly a statement locks, and how much of the tree must make way for it.
 *
 * Stripping serves every statement. Hiding the partitions, or leaving them alone, is cheaper, and
 * is done for the commands that are known to need no more.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ddl.h"
#include "hierarchy.h"
#include "system_rows.h"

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
		   ((Form_pg_constraint) sw_system_form(CONSTROID, dropped))->contype == CONSTRAINT_CHECK;
}

/* Of one column that is not the key, and that nothing but its default depends on. */
static bool
is_plain_drop(const SwTable *table, const AlterTableStmt *statement)
{
	const AlterTableCmd *command = linitial(statement->cmds);

	if (command->subtype != AT_DropColumn || list_length(statement->cmds) > 1)
		return false;

	AttrNumber attnum = get_attnum(table->relid, command->name);
	List *users = sw_system_dependencies(RelationRelationId, table->relid, true);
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
	List *users = sw_system_dependencies(TypeRelationId, get_rel_type_id(table->relid), true);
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
		SwTableWatch *watch = lfirst(cell);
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
	const SwTable *table = sw_alter_lock_with_ancestors(
		statement->relation, lock, coordinator_only ? lock : AccessExclusiveLock,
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
