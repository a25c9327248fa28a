/*
 * Distributing a table that the user has partitioned, and following its partitions afterwards.
 *
 * A partition is first made as PostgreSQL makes it. Then it gets its parent's layout, and each
 * worker attaches it, which checks its rows and those of the default partition.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "convert.h"
#include "ddl.h"
#include "hierarchy.h"
#include "holding.h"
#include "partitions.h"

SwConversion *
sw_partitions_pass_down(const SwConversion *conversion, Oid relid)
{
	SwConversion *passed = palloc(sizeof(SwConversion));

	*passed = *conversion;
	passed->relid = relid;
	if (!conversion->local && conversion->key != InvalidAttrNumber)
		passed->key = get_attnum(relid, get_attname(conversion->relid, conversion->key, false));
	return passed;
}

List *
sw_partitions_expand(const List *conversions)
{
	List *expanded = NIL;
	ListCell *cell;
	ListCell *member;

	foreach(cell, conversions)
	{
		const SwConversion *conversion = lfirst(cell);
		List *members = sw_hierarchy_members(conversion->relid, ExclusiveLock);

		foreach(member, members)
		{
			Oid relid = lfirst_oid(member);

			if (get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE)
				sw_refuse(psprintf("distributed table \"%s\" cannot have foreign partition \"%s\"",
								   get_rel_name(conversion->relid), get_rel_name(relid)),
						  "Detach the foreign table.");
			if (!sw_hierarchy_is_partitioned(relid))
			{
				if (relid != conversion->relid)
					(void) sw_convert_lock(relid, "ALTER TABLE");
				expanded = lappend(expanded, sw_partitions_pass_down(conversion, relid));
			}
			else if (!conversion->local)
				sw_eligible_check_table(relid, conversion->kind);
		}
	}
	return expanded;
}

void
sw_partitions_lock_ancestors(Oid relid, LOCKMODE lock)
{
	List *ancestors = sw_hierarchy_ancestors(relid);

	for (int i = list_length(ancestors) - 1; i >= 0; i--)
	{
		LockRelationOid(list_nth_oid(ancestors, i), lock);
		sw_catalog_changed(list_nth_oid(ancestors, i));
	}
}

void
sw_partitions_note_new_rows(Oid relid)
{
	List *ancestors = sw_hierarchy_ancestors(relid);
	ListCell *cell;

	foreach(cell, ancestors)
		sw_follow_outdate_snapshots(lfirst_oid(cell));
}

void
sw_partitions_exclude_readers(const List *conversions)
{
	ListCell *cell;
	ListCell *member;

	foreach(cell, conversions)
	{
		List *members = sw_hierarchy_members(((const SwConversion *) lfirst(cell))->relid, NoLock);

		foreach(member, members)
		{
			if (sw_hierarchy_is_partitioned(lfirst_oid(member)))
				sw_convert_exclude_readers(lfirst_oid(member));
		}
	}
}

/* A leaf that has kept its tables is still attached, and must not go with the root. */
static void
drop_root(List *scripts, const SwTable *root)
{
	List *holdings = sw_holding_list(scripts, root);
	ListCell *cell;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);
		char *block = psprintf(
			"DECLARE root regclass := %s; leaf regclass; BEGIN FOR leaf IN SELECT inhrelid "
			"FROM pg_catalog.pg_inherits WHERE inhparent = root::oid LOOP EXECUTE "
			"pg_catalog.format('ALTER TABLE %%s DETACH PARTITION %%s', root, leaf); END LOOP; END",
			quote_literal_cstr(holding->root));

		appendStringInfo(holding->sql, "DO %s;\n", quote_literal_cstr(block));
	}
	sw_diff_drop(scripts, root);
	sw_store_remove_table(root->layout_id);
	sw_catalog_changed(root->relid);
}

static void
create_root(List *scripts, const SwConversion *conversion)
{
	Oid relid = conversion->relid;

	sw_store_add_root(relid, conversion->placement.colocation_id, conversion->key,
					  conversion->placement.node_ids);
	sw_objects_provide(scripts, relid);
	sw_eligible_check_parts(sw_catalog_table(relid));

	SwShape *shape = sw_shape_of(relid);

	sw_diff_create(scripts, shape);
	sw_diff_complete(scripts, shape);
}

static void
convert_roots(List *scripts, const SwConversion *conversion)
{
	List *members = sw_hierarchy_members(conversion->relid, NoLock);
	ListCell *cell;

	foreach(cell, members)
	{
		Oid relid = lfirst_oid(cell);

		if (!sw_hierarchy_is_partitioned(relid))
			continue;

		const SwTable *old = sw_catalog_table(relid);

		if (old != NULL)
			drop_root(scripts, old);
		if (!conversion->local)
			create_root(scripts, sw_partitions_pass_down(conversion, relid));
		if (old != NULL)
			sw_colocation_leave(old->colocation_id);
	}
	for (int i = list_length(members) - 1; i >= 0 && !conversion->local; i--)
	{
		if (get_rel_relispartition(list_nth_oid(members, i)))
			sw_diff_attach(scripts, sw_shape_of(list_nth_oid(members, i)));
	}
}

void
sw_partitions_finish(const List *conversions)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	ListCell *cell;

	foreach(cell, conversions)
		convert_roots(scripts, lfirst(cell));
	sw_scripts_run(scripts);
}

/* The conversion that gives a table the layout of another, whose columns it shares. */
static SwConversion *
conversion_like(const SwTable *model, Oid relid)
{
	SwConversion conversion = {.relid = model->relid,
							   .kind = SW_TABLE_DISTRIBUTED,
							   .key = model->key,
							   .placement = sw_colocation_join(model->colocation_id)};

	return sw_partitions_pass_down(&conversion, relid);
}

void
sw_partitions_rejoin(const SwTable *root)
{
	List *leaves = sw_hierarchy_leaves(root->relid, NoLock);
	const SwTable *model = sw_catalog_table(leaves != NIL ? linitial_oid(leaves) : root->relid);
	SwConversion *conversion = conversion_like(model, root->relid);

	if (leaves == NIL &&
		(model->key_type != root->key_type || model->key_collation != root->key_collation))
		conversion->placement = sw_colocation_choose(
			(SwGroup){root->shard_count, model->key_type, model->key_collation}, "default");
	sw_partitions_finish(list_make1(conversion));
}

/* Brings a table that has just become a partition into line with its parent. */
static void
adopt(const SwTable *parent, Oid relid, const char *command)
{
	const SwTable *table = sw_catalog_table(relid);
	SwConversion *conversion = conversion_like(parent, relid);

	if (table == NULL || table->colocation_id != parent->colocation_id ||
		table->key != conversion->key)
	{
		(void) sw_convert_lock(relid, command);
		sw_convert_tables(list_make1(conversion), command);
		return;
	}

	List *scripts = sw_scripts_for(sw_catalog_nodes());

	sw_diff_attach(scripts, sw_shape_of(relid));
	sw_scripts_run(scripts);
}

/* NULL unless the name is a root's. Either way the table is locked, so that this stays true. */
static const SwTable *
lock_root(RangeVar *name, LOCKMODE lock)
{
	const SwTable *table = sw_alter_lock_table(name, lock, lock);

	if (table != NULL && table->is_root)
		sw_partitions_lock_ancestors(table->relid, ExclusiveLock);
	if (table != NULL && !table->is_root)
		ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
						errmsg("\"%s\" is not partitioned", get_rel_name(table->relid))));
	return table;
}

/* PostgreSQL would warn that it cannot scan the default partition's shards. */
static void
create_beside_default(SwUtility *utility)
{
	const CreateStmt *statement = castNode(CreateStmt, utility->planned->utilityStmt);
	Oid fallback = get_default_partition_oid(
		RangeVarGetRelid(linitial(statement->inhRelations), NoLock, false));

	if (OidIsValid(fallback))
	{
		LockRelationOid(fallback, AccessExclusiveLock);
		(void) sw_change_watch(fallback, true);
	}
	sw_utility_run(utility);
}

void
sw_partitions_create(SwUtility *utility)
{
	CreateStmt *statement = castNode(CreateStmt, utility->planned->utilityStmt);
	const SwTable *parent = lock_root(linitial(statement->inhRelations), AccessExclusiveLock);

	if (parent == NULL)
	{
		sw_utility_run(utility);
		return;
	}

	Oid schema = RangeVarGetCreationNamespace(statement->relation);
	bool existed = OidIsValid(get_relname_relid(statement->relation->relname, schema));

	sw_change_run(utility, create_beside_default);
	CommandCounterIncrement();
	if (!existed)
		adopt(parent, get_relname_relid(statement->relation->relname, schema), "CREATE TABLE");
}

bool
sw_partitions_concerns(const AlterTableStmt *statement)
{
	AlterTableType type = linitial_node(AlterTableCmd, statement->cmds)->subtype;

	return statement->objtype != OBJECT_INDEX &&
		   (type == AT_AttachPartition || type == AT_DetachPartition);
}

static AlterTableCmd *
command_of(Node *statement)
{
	return linitial_node(AlterTableCmd, castNode(AlterTableStmt, statement)->cmds);
}

/* InvalidOid if there is no such table, which PostgreSQL will say. */
static Oid
lock_partition(const AlterTableCmd *command)
{
	/* Whoever owns the parent may detach. */
	return RangeVarGetRelidExtended(
		castNode(PartitionCmd, command->def)->name, AccessExclusiveLock, RVR_MISSING_OK,
		command->subtype == AT_AttachPartition ? RangeVarCallbackOwnsRelation : NULL, NULL);
}

static void
alter_with_stripped_partition(SwUtility *utility)
{
	(void) sw_change_watch(lock_partition(command_of(utility->planned->utilityStmt)), true);
	sw_utility_run(utility);
}

static void
attach(SwUtility *utility, RangeVar *name)
{
	const SwTable *parent = lock_root(name, ShareUpdateExclusiveLock);
	Oid relid =
		parent != NULL ? lock_partition(command_of(utility->planned->utilityStmt)) : InvalidOid;

	if (!OidIsValid(relid) || list_member_oid(sw_hierarchy_members(relid, NoLock), parent->relid))
	{
		sw_utility_run(utility);
		return;
	}

	/* A writer that did not know of the partition could not tell where its rows are. */
	LockRelationOid(parent->relid, ExclusiveLock);
	sw_change_run(utility, alter_with_stripped_partition);
	CommandCounterIncrement();
	adopt(parent, relid, "ALTER TABLE");
	sw_partitions_note_new_rows(relid);
}

static void
detach(SwUtility *utility, RangeVar *name)
{
	const SwTable *parent = lock_root(name, ShareUpdateExclusiveLock);
	PartitionCmd *command = castNode(PartitionCmd, command_of(sw_utility_edit(utility))->def);
	Oid relid = parent != NULL ? RangeVarGetRelid(command->name, NoLock, true) : InvalidOid;

	if (!OidIsValid(relid) || !get_rel_relispartition(relid) ||
		get_partition_parent(relid, true) != parent->relid ||
		(command->concurrent && OidIsValid(get_default_partition_oid(parent->relid))))
	{
		sw_utility_run(utility);
		return;
	}

	/* No row is read, so it is enough to wait for the lock without holding others up. */
	if (command->concurrent)
	{
		PreventInTransactionBlock(utility->context == PROCESS_UTILITY_TOPLEVEL,
								  "ALTER TABLE ... DETACH CONCURRENTLY");
		sw_lock_patiently(parent->relid, AccessExclusiveLock);
		command->concurrent = false;
	}
	LockRelationOid(parent->relid, AccessExclusiveLock);
	sw_change_run(utility, alter_with_stripped_partition);
}

void
sw_partitions_alter(SwUtility *utility)
{
	AlterTableStmt *statement = castNode(AlterTableStmt, utility->planned->utilityStmt);

	if (command_of((Node *) statement)->subtype == AT_AttachPartition)
		attach(utility, statement->relation);
	else
		detach(utility, statement->relation);
}
