/*
 * TRUNCATE, VACUUM and ANALYZE.
 *
 * PostgreSQL runs them, with a distributed table counting as one table whatever its partitions.
 * TRUNCATE and ANALYZE reach the workers through the wrapper. VACUUM has no such callback and
 * cannot run in a transaction, so it goes to them afterwards, on connections of its own.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_database.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "commands.h"
#include "compat.h"
#include "remote.h"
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

		if (OidIsValid(find_distributed(name)))
			name->inh = true;
	}
	sw_utility_run(utility);
}

static bool
has_option(const VacuumStmt *statement, const char *name)
{
	ListCell *cell;

	foreach(cell, statement->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, name) == 0 && defGetBoolean(option))
			return true;
	}
	return false;
}

/* PostgreSQL has checked the options, and has analyzed the shards if it was asked to. */
static char *
print_vacuum(const VacuumStmt *statement)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "VACUUM (FULL false");
	foreach(cell, statement->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, "full") == 0 || strcmp(option->defname, "analyze") == 0)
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
	if (sw_catalog_table(relid) == NULL || !sw_may_vacuum(relid, GetUserId()))
		return;
	if (!has_option(statement, "skip_locked"))
		LockRelationOid(relid, ShareUpdateExclusiveLock);
	else if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
		return;

	const SwTable *table = sw_catalog_table(relid);
	List *nodes = table != NULL ? sw_catalog_nodes() : NIL;
	ListCell *cell;

	foreach(cell, nodes)
	{
		int node_id = ((const SwNode *) lfirst(cell))->id;

		if (table->kind == SW_TABLE_DISTRIBUTED && !list_member_int(table->node_ids, node_id))
			continue;

		SwProbe *probe = sw_probe_open_node(node_id, 0);

		(void) sw_probe_query(probe, psprintf("%s %s", print_vacuum(statement),
											  sw_catalog_quoted_name(node_id, &table->remote)));
		sw_probe_close(probe);
	}
	UnlockRelationOid(relid, ShareUpdateExclusiveLock);
}

static void
analyze_replicas(Oid relid)
{
	if (sw_catalog_table(relid) != NULL && sw_catalog_distributed_table(relid) == NULL &&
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

	PushActiveSnapshot(GetTransactionSnapshot());
	if (statement->rels == NIL)
		relids =
			list_concat(sw_store_tables(SW_TABLE_DISTRIBUTED), sw_store_tables(SW_TABLE_REFERENCE));
	PopActiveSnapshot();
	foreach(cell, statement->rels)
		relids = lappend_oid(
			relids, RangeVarGetRelid(lfirst_node(VacuumRelation, cell)->relation, NoLock, true));
	if (statement->is_vacuumcmd)
	{
		foreach(cell, relids)
			vacuum_on_workers(statement, lfirst_oid(cell));
	}
	if (!statement->is_vacuumcmd || has_option(statement, "analyze"))
	{
		foreach(cell, relids)
			analyze_replicas(lfirst_oid(cell));
	}
}

void
sw_maintenance_vacuum(SwUtility *utility)
{
	VacuumStmt *statement = castNode(VacuumStmt, sw_utility_edit(utility));
	ListCell *cell;

	foreach(cell, statement->rels)
	{
		VacuumRelation *target = lfirst_node(VacuumRelation, cell);

		/* Given an OID, PostgreSQL does not go on to visit each partition by itself. */
		target->oid = find_distributed(target->relation);
		if (OidIsValid(target->oid) && has_option(statement, "full"))
			sw_refuse(psprintf("cannot run VACUUM FULL on distributed table \"%s\"",
							   get_rel_name(target->oid)),
					  "Run it on each worker.");
	}
	sw_utility_run(utility);
	sw_statistics_settle();
	if (!has_option(statement, "only_database_stats"))
		reach_workers(statement);
}
