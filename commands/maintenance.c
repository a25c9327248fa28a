/*
 * TRUNCATE, VACUUM and ANALYZE.
 *
 * PostgreSQL runs them, with a distributed table counting as one table whatever its partitions.
 * TRUNCATE and ANALYZE reach the workers through the wrapper. VACUUM has no such callback and
 * cannot run in a transaction, so it goes to them afterwards.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_database.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "ddl.h"
#include "hierarchy.h"
#include "holding.h"
#include "statistics.h"
#include "store.h"

/* InvalidOid unless the name is a distributed table's. */
static Oid
find_distributed(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	sw_refuse_shard(relid);
	return sw_catalog_distributed_table(relid) != NULL ? relid : InvalidOid;
}

void
sw_maintenance_truncate(SwUtility *utility)
{
	ListCell *cell;

	foreach(cell, castNode(TruncateStmt, sw_utility_edit(utility))->relations)
	{
		RangeVar *name = lfirst_node(RangeVar, cell);
		Oid relid = find_distributed(name);

		if (OidIsValid(relid) && !sw_hierarchy_is_partitioned(relid))
			name->inh = true;
	}
	sw_utility_run(utility);
}

/* Of several, the last counts. */
bool
sw_maintenance_has_option(const List *options, const char *name)
{
	bool is_set = false;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, name) == 0)
			is_set = defGetBoolean(option);
	}
	return is_set;
}

static bool
has_option(const VacuumStmt *statement, const char *name)
{
	return sw_maintenance_has_option(statement->options, name);
}

/* PostgreSQL has checked the options, and has analyzed the shards if it was asked to. */
static char *
print_vacuum(const VacuumStmt *statement)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "VACUUM (ANALYZE false");
	foreach(cell, statement->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, "analyze") == 0)
			continue;
		appendStringInfo(&sql, ", %s", quote_identifier(option->defname));
		if (option->arg != NULL)
			appendStringInfo(&sql, " %s",
							 IsA(option->arg, Integer) ? defGetString(option)
													   : quote_literal_cstr(defGetString(option)));
	}
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

/* PostgreSQL has warned of the tables that the user may not vacuum. */
static void
vacuum_on_workers(const VacuumStmt *statement, Oid relid)
{
	LOCKMODE lock = has_option(statement, "full") ? AccessExclusiveLock : ShareUpdateExclusiveLock;

	if (sw_catalog_table(relid) == NULL || !sw_may_vacuum(relid, GetUserId()))
		return;
	if (!has_option(statement, "skip_locked"))
		LockRelationOid(relid, lock);
	else if (!ConditionalLockRelationOid(relid, lock))
		return;

	const SwTable *table = sw_catalog_table(relid);
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	List *holdings = table != NULL && !table->is_root ? sw_holding_list(scripts, table) : NIL;
	ListCell *cell;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		sw_holding_add_errand(holding, psprintf("%s %s", print_vacuum(statement), holding->root));
	}
	sw_scripts_run_errands(scripts);
	UnlockRelationOid(relid, lock);
}

/* ANALYZE has reached the workers through the wrapper only for tables with foreign partitions. */
static void
analyze_on_workers(Oid relid)
{
	const SwTable *table = sw_catalog_table(relid);

	if (table != NULL && (table->kind == SW_TABLE_REFERENCE || table->is_root) &&
		sw_may_vacuum(relid, GetUserId()) &&
		ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock) &&
		sw_catalog_table(relid) != NULL)
		sw_sample_analyze_workers(sw_catalog_table(relid));
}

/* VACUUM goes first, or it would wait for the locks of our own ANALYZE. */
static void
reach_workers(const VacuumStmt *statement)
{
	List *relids = NIL;
	ListCell *cell;

	if (statement->is_vacuumcmd)
		sw_concurrent_next_transaction();
	if (statement->rels == NIL)
		relids =
			list_concat(sw_store_tables(SW_TABLE_DISTRIBUTED), sw_store_tables(SW_TABLE_REFERENCE));
	foreach(cell, statement->rels)
	{
		const VacuumRelation *target = lfirst(cell);

		relids = lappend_oid(relids, OidIsValid(target->oid)
										 ? target->oid
										 : RangeVarGetRelid(target->relation, NoLock, true));
	}
	if (statement->is_vacuumcmd)
	{
		foreach(cell, relids)
			vacuum_on_workers(statement, lfirst_oid(cell));
	}
	if (!statement->is_vacuumcmd || has_option(statement, "analyze"))
	{
		foreach(cell, relids)
			analyze_on_workers(lfirst_oid(cell));
	}
}

/* Given an OID, PostgreSQL does not go on to visit each partition by itself. */
static List *
expand_target(VacuumRelation *target)
{
	target->oid = find_distributed(target->relation);

	List *members = OidIsValid(target->oid) && target->relation->inh
						? sw_hierarchy_members(target->oid, NoLock)
						: NIL;
	List *targets = list_make1(target);
	ListCell *cell;

	/* A root's sample is divided by the sizes of its leaves, so those go first. */
	for_each_from(cell, members, 1)
		targets = lcons(makeVacuumRelation(NULL, lfirst_oid(cell), target->va_cols), targets);
	return targets;
}

void
sw_maintenance_vacuum(SwUtility *utility)
{
	VacuumStmt *statement = castNode(VacuumStmt, sw_utility_edit(utility));
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, statement->rels)
		targets = list_concat(targets, expand_target(lfirst_node(VacuumRelation, cell)));
	statement->rels = targets;
	sw_utility_run(utility);
	sw_statistics_settle();
	if (!has_option(statement, "only_database_stats"))
		reach_workers(statement);
}
