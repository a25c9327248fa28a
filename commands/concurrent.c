/*
 * CREATE INDEX and DROP INDEX with CONCURRENTLY.
 *
 * A new index is committed here first, invalid unless it is a master copy's. Then workers build
 * theirs concurrently, outside any transaction. If that fails the index is dropped everywhere, and
 * if even that cannot be done, a later DROP INDEX finds whatever is left. The steps that do need a
 * strong lock read no rows, and wait for it patiently.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ddl.h"
#include "holding.h"
#include "keys.h"

typedef struct Build
{
	SwUtility *utility;
	Oid relid;
	Oid index; /* invalid if it existed already */
	bool may_wait;
} Build;

void
sw_concurrent_next_transaction(void)
{
	if (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	XactIsoLevel = XACT_READ_COMMITTED;
}

static void
run_and_find_index(Build *build, void (*run)(SwUtility *utility))
{
	MemoryContext caller = MemoryContextSwitchTo(PortalContext);
	List *before = sw_tree_indexes(build->relid);

	MemoryContextSwitchTo(caller);
	run(build->utility);
	CommandCounterIncrement();

	List *created = list_difference_oid(sw_tree_indexes(build->relid), before);

	build->index = created != NIL ? linitial_oid(created) : InvalidOid;
}

static void
create_invalid_index(void *argument)
{
	Build *build = argument;

	castNode(IndexStmt, sw_utility_edit(build->utility))->concurrent = false;
	run_and_find_index(build, sw_alter_create_index);
	if (OidIsValid(build->index))
		index_set_state_flags(build->index, INDEX_DROP_CLEAR_VALID);
}

static void
create_master_index(Build *build)
{
	run_and_find_index(build, sw_utility_run);
	PushActiveSnapshot(GetTransactionSnapshot());

	List *scripts = sw_scripts_for(sw_catalog_nodes());

	sw_objects_provide(scripts, build->relid);
	sw_scripts_run(scripts);
}

/* The worker's parent adopts the shards' indexes. */
static void
make_valid(const Build *build, List *scripts, const SwIndex *index)
{
	List *holdings = sw_holding_list(scripts, sw_catalog_table(build->relid));
	ListCell *cell;

	if (index->on_parent)
		sw_lock_patiently(build->relid, ShareLock);
	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		if (index->on_parent && holding->shards != NIL)
			appendStringInfo(holding->sql, "%s;\n",
							 sw_holding_create_index(index, holding->root, false));
	}
	sw_scripts_run(scripts);
	PushActiveSnapshot(GetTransactionSnapshot());
	index_set_state_flags(build->index, INDEX_CREATE_SET_VALID);
	sw_catalog_changed(build->relid);
	sw_keys_sync_unique(build->relid, false);
	PopActiveSnapshot();
}

static void
build_on_workers(void *argument)
{
	const Build *build = argument;
	const SwShape *shape = sw_shape_of(build->relid);
	bool is_valid = get_index_isvalid(build->index);
	const SwIndex *index =
		sw_shape_find(is_valid ? shape->indexes : shape->invalid_indexes, build->index);
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	List *holdings = index != NULL ? sw_holding_list(scripts, shape->table) : NIL;
	ListCell *cell;
	ListCell *store;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		foreach(store, holding->stores)
			sw_holding_add_errand(
				holding,
				sw_holding_create_index(index, sw_holding_name(holding, lfirst(store)), true));
	}
	sw_scripts_run_errands(scripts);
	if (!is_valid && index != NULL)
		make_valid(build, scripts, index);
}

static void
drop_index(void *argument)
{
	ObjectAddress index = {RelationRelationId, ((const Build *) argument)->index, 0};

	performDeletion(&index, DROP_RESTRICT, 0);
}

static void
clean_up(void *argument)
{
	const Build *build = argument;

	if (build->may_wait)
		sw_lock_patiently(build->relid, AccessExclusiveLock);
	else if (!ConditionalLockRelationOid(build->relid, AccessExclusiveLock))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	sw_change_call(drop_index, argument);
	PopActiveSnapshot();
}

static void
finish_build(Build *build)
{
	/* The error must outlast the commit of the clean-up. */
	MemoryContext caller = MemoryContextSwitchTo(PortalContext);
	ErrorData *error = sw_attempt(build_on_workers, build);

	if (error == NULL)
	{
		MemoryContextSwitchTo(caller);
		return;
	}

	/* A user who has stopped waiting is not made to wait again. */
	build->may_wait = error->sqlerrcode != ERRCODE_QUERY_CANCELED &&
					  error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE;
	(void) sw_attempt(clean_up, build);
	sw_concurrent_next_transaction();
	ReThrowError(error);
}

void
sw_concurrent_create_index(SwUtility *utility)
{
	IndexStmt *statement = castNode(IndexStmt, utility->planned->utilityStmt);

	PreventInTransactionBlock(utility->context == PROCESS_UTILITY_TOPLEVEL,
							  "CREATE INDEX CONCURRENTLY");

	const SwTable *table = sw_alter_lock_table(statement->relation, ShareUpdateExclusiveLock,
											   ShareUpdateExclusiveLock);

	if (table == NULL || table->is_root)
	{
		sw_utility_run(utility);
		return;
	}

	Build build = {utility, table->relid};
	LockRelId lock = {table->relid, MyDatabaseId};

	LockRelationIdForSession(&lock, ShareUpdateExclusiveLock);
	if (table->kind == SW_TABLE_REFERENCE)
		create_master_index(&build);
	else
	{
		sw_lock_patiently(table->relid, sw_alter_index_needs_strip(statement, table)
											? AccessExclusiveLock
											: ShareRowExclusiveLock);
		sw_change_call(create_invalid_index, &build);
	}
	sw_concurrent_next_transaction();
	LockRelationOid(build.relid, ShareUpdateExclusiveLock);
	UnlockRelationIdForSession(&lock, ShareUpdateExclusiveLock);
	if (OidIsValid(build.index))
		finish_build(&build);
}

/* Dropping reads no rows, so it is enough to wait for the lock without holding others up. */
void
sw_concurrent_drop_index(SwUtility *utility)
{
	DropStmt *statement = castNode(DropStmt, sw_utility_edit(utility));
	RangeVar *name = makeRangeVarFromNameList(linitial(statement->objects));
	Oid index = RangeVarGetRelid(name, NoLock, true);

	PreventInTransactionBlock(utility->context == PROCESS_UTILITY_TOPLEVEL,
							  "DROP INDEX CONCURRENTLY");

	/* PostgreSQL refuses several indexes, CASCADE, and a root's index. */
	bool is_ours = list_length(statement->objects) == 1 && statement->behavior != DROP_CASCADE &&
				   sw_alter_table_of(index) != index;
	const SwTable *table =
		is_ours ? sw_alter_lock_table(name, NoLock, ShareUpdateExclusiveLock) : NULL;

	/* It must not be converted while PostgreSQL is at work. */
	if (is_ours && table == NULL)
	{
		LockRelationOid(sw_alter_table_of(index), ShareUpdateExclusiveLock);
		table = sw_catalog_table(sw_alter_table_of(index));
	}
	if (table == NULL || table->is_root)
	{
		sw_utility_run(utility);
		return;
	}
	sw_lock_patiently(table->relid, AccessExclusiveLock);
	statement->concurrent = false;
	sw_change_run(utility, sw_utility_run);
}
