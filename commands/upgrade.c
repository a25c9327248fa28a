/*
 * Carrying a cluster through pg_upgrade.
 *
 * pg_upgrade copies our catalog, but could not make a parent with its keys, or any internal
 * trigger. So each parent is first stripped to an empty table, and the trees and triggers are made
 * again in the new version. In between, the sharded tables would mislead, and nothing may use them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "backup.h"
#include "keys.h"
#include "replicate.h"
#include "tree.h"

#define PREPARE_FUNCTION "citus_prepare_pg_upgrade()"
#define FINISH_FUNCTION "citus_finish_pg_upgrade()"

PG_FUNCTION_INFO_V1(sw_prepare_upgrade);
PG_FUNCTION_INFO_V1(sw_finish_upgrade);

void
sw_upgrade_check_idle(void)
{
	if (sw_catalog_is_upgrading())
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("this database has been prepared for pg_upgrade"),
						errhint("Call " FINISH_FUNCTION ", after the upgrade or in its stead.")));
}

static void
report_unprepared(void)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("a database with extension \"" SW_EXTENSION_NAME
						   "\" has not been prepared for pg_upgrade"),
					errhint("Start the old server, and call " PREPARE_FUNCTION " in each.")));
}

/* pg_upgrade queries each old database, even with --check. In a new one the table is empty. */
static void
check_prepared(void)
{
	static bool checked = false;
	Oid schema = get_namespace_oid(SW_SCHEMA, true);

	if (checked || !OidIsValid(schema) || !OidIsValid(get_relname_relid("cluster", schema)))
		return;
	checked = true;
	SPI_connect();
	SPI_execute("SELECT FROM shardwright.cluster WHERE NOT upgrading", true, 1);
	if (SPI_processed > 0)
		report_unprepared();
	SPI_finish();
}

void
sw_upgrade_check_plan(const PlannedStmt *plan)
{
	ListCell *cell;

	if (unlikely(IsBinaryUpgrade))
		check_prepared();
	foreach(cell, sw_catalog_is_upgrading() ? plan->relationOids : NIL)
	{
		if (sw_catalog_table(lfirst_oid(cell)) != NULL)
			sw_upgrade_check_idle();
	}
}

void
sw_upgrade_check_utility(const Node *statement)
{
	if (!IsBinaryUpgrade)
	{
		if (!IsA(statement, TransactionStmt) && !IsA(statement, VariableSetStmt) &&
			!IsA(statement, VariableShowStmt) && !IsA(statement, CheckPointStmt) &&
			!IsA(statement, DiscardStmt))
			sw_upgrade_check_idle();
		return;
	}

	/* Three of our views are in pg_catalog. */
	allowSystemTableMods = true;

	/* The old server has run without this library. */
	const RangeVar *name = IsA(statement, CreateForeignTableStmt)
							   ? ((const CreateForeignTableStmt *) statement)->base.relation
							   : NULL;

	if (name != NULL && name->schemaname != NULL &&
		strcmp(name->schemaname, SW_PARTITION_SCHEMA) == 0)
		report_unprepared();
}

static void
set_upgrading(bool upgrading)
{
	sw_store_run("UPDATE shardwright.cluster SET upgrading = $1::boolean", "i", (int) upgrading);
	sw_catalog_changed(InvalidOid);
}

static List *
lock_tables(SwTableKind kind)
{
	List *relids = sw_store_tables(kind);
	ListCell *cell;

	foreach(cell, relids)
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
	return relids;
}

/* The hidden tables of unique indexes would lose their dependencies, so they are built anew. */
static void
drop_hidden_tables(void)
{
	List *relids = sw_store_tables(SW_TABLE_DISTRIBUTED);
	ListCell *cell;

	foreach(cell, relids)
	{
		if (get_rel_namespace(lfirst_oid(cell)) == get_namespace_oid(SW_PARTITION_SCHEMA, false))
			sw_keys_drop_values(lfirst_oid(cell));
	}
}

Datum
sw_prepare_upgrade(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	sw_membership_require_administrator();
	PreventCommandIfReadOnly(PREPARE_FUNCTION);
	if (sw_catalog_is_upgrading())
		PG_RETURN_VOID();
	sw_lock_nodes(ExclusiveLock);
	(void) lock_tables(SW_TABLE_REFERENCE);
	drop_hidden_tables();

	List *relids = lock_tables(SW_TABLE_DISTRIBUTED);

	foreach(cell, relids)
	{
		if (!sw_catalog_table(lfirst_oid(cell))->is_root)
			sw_tree_strip(lfirst_oid(cell));
	}
	set_upgrading(true);
	PG_RETURN_VOID();
}

Datum
sw_finish_upgrade(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	sw_membership_require_administrator();
	PreventCommandIfReadOnly(FINISH_FUNCTION);

	/* A second caller waits here, and then finds nothing to do. */
	LockRelationOid(sw_catalog_relid("cluster"), ExclusiveLock);
	if (!sw_catalog_is_upgrading())
		PG_RETURN_VOID();
	set_upgrading(false);
	sw_lock_nodes(ExclusiveLock);
	foreach(cell, sw_catalog_nodes())
		sw_fitness_check_identity(lfirst(cell));

	List *references = lock_tables(SW_TABLE_REFERENCE);
	List *relids = lock_tables(SW_TABLE_DISTRIBUTED);

	foreach(cell, references)
	{
		sw_replicate_uninstall(lfirst_oid(cell));
		sw_replicate_install(lfirst_oid(cell));
	}
	foreach(cell, relids)
	{
		if (!sw_catalog_table(lfirst_oid(cell))->is_root)
			sw_tree_build(lfirst_oid(cell), (SwEstimate){.rows = -1});
	}
	foreach(cell, relids)
		sw_keys_sync(lfirst_oid(cell), false);
	PG_RETURN_VOID();
}
