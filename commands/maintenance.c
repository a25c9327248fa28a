/*
 * TRUNCATE, VACUUM and ANALYZE.
 *
 * PostgreSQL runs them and reaches the workers through the wrapper. All that is needed here is to
 * make a distributed table count as one table, whatever its partitions.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "commands.h"
#include "compat.h"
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

/* PostgreSQL has analyzed the master, or has warned that the user may not. */
static void
analyze_replicas(const VacuumStmt *statement)
{
	ListCell *cell;

	PushActiveSnapshot(GetTransactionSnapshot());

	List *relids = statement->rels == NIL ? sw_store_tables(SW_TABLE_REFERENCE) : NIL;

	foreach(cell, statement->rels)
		relids = lappend_oid(
			relids, RangeVarGetRelid(lfirst_node(VacuumRelation, cell)->relation, NoLock, true));
	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);

		if (sw_catalog_table(relid) == NULL || sw_catalog_distributed_table(relid) != NULL ||
			!sw_owns_relation(relid, GetUserId()) ||
			!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
			continue;
		if (sw_catalog_table(relid) != NULL)
			sw_sample_analyze_workers(sw_catalog_table(relid));
	}
	PopActiveSnapshot();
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
	if (!statement->is_vacuumcmd || has_option(statement, "analyze"))
		analyze_replicas(statement);
}
