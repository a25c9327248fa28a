/*
 * Keeps statements off the catalog and the hidden tables of global indexes.
 *
 * Privileges do not stop a superuser's tool that empties every table of every schema, and triggers
 * would not either: such tools disable them. The setting that lifts this grants nothing by itself.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "commands.h"

static bool allow_changes = false;

static void
check_relation(Oid relid)
{
	Oid schema = get_rel_namespace(relid);

	if (!OidIsValid(schema) || (schema != get_namespace_oid(SW_SCHEMA, true) &&
								schema != get_namespace_oid(SW_PARTITION_SCHEMA, true)))
		return;
	sw_refuse_shard(relid);

	/* A dump can hold a COPY of no rows into this one. */
	if (relid == sw_catalog_relid("dump_guard"))
		return;
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied: \"%s.%s\" is internal to shardwright",
					get_namespace_name(schema), get_rel_name(relid)),
			 errdetail("Changing it can lose the rows of sharded tables, or break their keys."),
			 errhint("Leave out the schemas \"%s\" and \"%s\". TRUNCATE of a sharded table empties "
					 "its shards too.",
					 SW_SCHEMA, SW_PARTITION_SCHEMA)));
}

static void
check_name(const RangeVar *name)
{
	check_relation(RangeVarGetRelid(name, NoLock, true));
}

void
sw_protect_check_plan(const PlannedStmt *plan)
{
	ListCell *cell;

	if (allow_changes || (plan->commandType == CMD_SELECT && !plan->hasModifyingCTE) ||
		!sw_catalog_installed())
		return;
	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *range = lfirst(cell);

		if (range->rtekind == RTE_RELATION && range->rellockmode == RowExclusiveLock)
			check_relation(range->relid);
	}
}

static bool
drops_tables_or_indexes(const Node *statement)
{
	const DropStmt *drop = (const DropStmt *) statement;

	return IsA(statement, DropStmt) &&
		   (drop->removeType == OBJECT_TABLE || drop->removeType == OBJECT_INDEX);
}

/* A crash would then empty the table. */
static bool
sets_unlogged(const Node *statement)
{
	ListCell *cell;

	if (!IsA(statement, AlterTableStmt))
		return false;
	foreach(cell, ((const AlterTableStmt *) statement)->cmds)
	{
		if (lfirst_node(AlterTableCmd, cell)->subtype == AT_SetUnLogged)
			return true;
	}
	return false;
}

void
sw_protect_check_utility(const Node *statement)
{
	ListCell *cell;

	if (allow_changes)
		return;
	if (IsA(statement, TruncateStmt))
	{
		foreach(cell, ((const TruncateStmt *) statement)->relations)
			check_name(lfirst(cell));
	}
	else if (drops_tables_or_indexes(statement))
	{
		foreach(cell, ((const DropStmt *) statement)->objects)
			check_name(makeRangeVarFromNameList(lfirst(cell)));
	}
	else if (IsA(statement, CopyStmt) && ((const CopyStmt *) statement)->is_from)
		check_name(((const CopyStmt *) statement)->relation);
	else if (IsA(statement, AlterSeqStmt))
		check_name(((const AlterSeqStmt *) statement)->sequence);
	else if (sets_unlogged(statement))
		check_name(((const AlterTableStmt *) statement)->relation);
}

void
sw_protect_init(void)
{
	DefineCustomBoolVariable(
		SW_ALLOW_CHANGES_SETTING, "Lets statements change the extension's own tables.", NULL,
		&allow_changes, false, PGC_USERSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}
