/*
 * TRUNCATE, VACUUM and ANALYZE.
 *
 * PostgreSQL runs them and reaches the workers through the wrapper. All that is needed here is to
 * make a distributed table count as one table, whatever its partitions.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"

#include "commands.h"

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
is_full(const VacuumStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, "full") == 0 && defGetBoolean(option))
			return true;
	}
	return false;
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
		if (OidIsValid(target->oid) && is_full(statement))
			sw_refuse(psprintf("cannot run VACUUM FULL on distributed table \"%s\"",
							   get_rel_name(target->oid)),
					  "Run it on each worker.");
	}
	sw_utility_run(utility);
}
