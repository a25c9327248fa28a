/*
 * The statements that name a table or type which workers may have to follow.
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
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "commands.h"
#include "shape.h"

static Oid
table_of(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	if (relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX)
		return IndexGetRelation(relid, true);
	return relid;
}

/* The table, or the index's table, if it is sharded. A local one keeps "local_lock". */
static const SwTable *
lock_table(RangeVar *name, LOCKMODE local_lock, LOCKMODE sharded_lock)
{
	Oid relid =
		RangeVarGetRelidExtended(name, NoLock, RVR_MISSING_OK, RangeVarCallbackOwnsRelation, NULL);

	if (sw_catalog_table(table_of(relid)) != NULL)
	{
		sw_lock_nodes(ShareLock);
		LockRelationOid(table_of(relid), sharded_lock);
	}
	relid = RangeVarGetRelidExtended(name, local_lock, RVR_MISSING_OK, RangeVarCallbackOwnsRelation,
									 NULL);
	relid = table_of(relid);
	if (sw_catalog_table(relid) != NULL)
		LockRelationOid(relid, sharded_lock);
	return sw_catalog_table(relid);
}

void
sw_alter_table(SwUtility *utility)
{
	AlterTableStmt *statement = castNode(AlterTableStmt, utility->planned->utilityStmt);
	LOCKMODE lock = AlterTableGetLockLevel(statement->cmds);
	bool coordinator_only = sw_refuse_concerns_coordinator_only(statement);
	const SwTable *table =
		lock_table(statement->relation, lock, coordinator_only ? lock : AccessExclusiveLock);

	if (table != NULL)
	{
		sw_refuse_alter_table(table, statement);
		if (!coordinator_only)
			sw_change_watch(table->relid, true);

		/* The partitions are not the user's children. */
		if (table->kind == SW_TABLE_DISTRIBUTED)
			castNode(AlterTableStmt, sw_utility_edit(utility))->relation->inh = !coordinator_only;
	}
	sw_utility_run(utility);
}

static bool
names_key(const IndexStmt *statement, const SwTable *table)
{
	char *key = get_attname(table->relid, table->key, false);
	ListCell *cell;

	foreach(cell, statement->indexParams)
	{
		const char *name = lfirst_node(IndexElem, cell)->name;

		if (name != NULL && strcmp(name, key) == 0)
			return true;
	}
	return false;
}

/* Stripping would lock readers out while workers build the index, so index the parent alone. */
static void
create_index_on_parent(SwUtility *utility, Oid relid)
{
	List *before = sw_tree_indexes(relid);
	ListCell *cell;

	castNode(IndexStmt, sw_utility_edit(utility))->relation->inh = false;
	sw_utility_run(utility);
	CommandCounterIncrement();

	List *created = list_difference_oid(sw_tree_indexes(relid), before);

	foreach(cell, created)
	{
		if (!get_index_isvalid(lfirst_oid(cell)))
			index_set_state_flags(lfirst_oid(cell), INDEX_CREATE_SET_VALID);
	}
}

void
sw_alter_create_index(SwUtility *utility)
{
	IndexStmt *statement = castNode(IndexStmt, utility->planned->utilityStmt);
	LOCKMODE lock = statement->concurrent ? ShareUpdateExclusiveLock : ShareLock;
	const SwTable *table =
		lock_table(statement->relation, lock, statement->concurrent ? lock : ShareRowExclusiveLock);

	if (table == NULL)
	{
		sw_utility_run(utility);
		return;
	}
	if (statement->concurrent)
		sw_refuse(psprintf("cannot create an index concurrently on sharded table \"%s\"",
						   get_rel_name(table->relid)),
				  "Leave out CONCURRENTLY.");

	bool has_key = table->key != InvalidAttrNumber;

	if (statement->unique && has_key && !names_key(statement, table))
		sw_eligible_reject_keyless_index(table, statement->idxname);

	/* PostgreSQL allows no unique index under a partition key that is an expression. */
	bool strip = table->kind == SW_TABLE_DISTRIBUTED && statement->unique && !has_key;

	if (strip)
		LockRelationOid(table->relid, AccessExclusiveLock);
	sw_change_watch(table->relid, strip);
	if (strip || table->kind == SW_TABLE_REFERENCE)
		sw_utility_run(utility);
	else
		create_index_on_parent(utility, table->relid);
}

void
sw_alter_rename(SwUtility *utility)
{
	RenameStmt *statement = castNode(RenameStmt, utility->planned->utilityStmt);

	if (statement->relation != NULL && statement->renameType != OBJECT_TRIGGER &&
		statement->renameType != OBJECT_RULE && statement->renameType != OBJECT_POLICY)
	{
		LOCKMODE lock =
			statement->renameType == OBJECT_INDEX ? ShareUpdateExclusiveLock : AccessExclusiveLock;
		const SwTable *table = lock_table(statement->relation, lock, AccessExclusiveLock);

		if (table != NULL)
			sw_change_watch(table->relid, true);
	}
	sw_utility_run(utility);
}

void
sw_alter_set_schema(SwUtility *utility)
{
	AlterObjectSchemaStmt *statement =
		castNode(AlterObjectSchemaStmt, utility->planned->utilityStmt);
	const SwTable *table =
		statement->relation != NULL
			? lock_table(statement->relation, AccessExclusiveLock, AccessExclusiveLock)
			: NULL;

	if (table != NULL)
		sw_change_watch(table->relid, false);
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
		sw_change_watch(relid, false);
	}
	sw_utility_run(utility);
}

static char *
print_enum_change(const AlterEnumStmt *statement)
{
	char *label = quote_literal_cstr(statement->newVal);

	if (statement->oldVal != NULL)
		return psprintf("RENAME VALUE %s TO %s", quote_literal_cstr(statement->oldVal), label);
	if (statement->newValNeighbor == NULL)
		return psprintf("ADD VALUE IF NOT EXISTS %s", label);
	return psprintf("ADD VALUE IF NOT EXISTS %s %s %s", label,
					statement->newValIsAfter ? "AFTER" : "BEFORE",
					quote_literal_cstr(statement->newValNeighbor));
}

void
sw_alter_enum(SwUtility *utility)
{
	AlterEnumStmt *statement = castNode(AlterEnumStmt, utility->planned->utilityStmt);
	Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(statement->typeName));
	ListCell *cell;

	sw_utility_run(utility);
	sw_lock_worker_object(TypeRelationId, type);
	if (!sw_catalog_on_workers(TypeRelationId, type))
		return;
	sw_lock_nodes(ShareLock);

	List *scripts = sw_scripts_for(sw_catalog_nodes());
	SwRemoteName name = sw_types_name(type);

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		appendStringInfo(&script->sql, "ALTER TYPE %s %s;\n",
						 sw_catalog_quoted_name(script->node_id, &name),
						 print_enum_change(statement));
	}
	sw_scripts_run(scripts);

	/* Statements that workers have prepared hold labels as text. */
	sw_catalog_changed(InvalidOid);
}
