/*
 * Lets DDL follow a write under a deferred unique or exclusion constraint.
 *
 * One server leaves an event only for a row that meets a duplicate, and refuses DDL on a table with
 * events. We cannot know that when we write, so every write leaves one. Before DDL, such a
 * constraint is therefore tried. If it holds its events are gone, and if not they stay.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "commands.h"
#include "events.h"
#include "keys.h"
#include "system_rows.h"

static void
try_constraint(void *argument)
{
	Form_pg_constraint constraint = argument;
	ConstraintsSetStmt *statement = makeNode(ConstraintsSetStmt);

	statement->constraints = list_make1(makeRangeVar(get_namespace_name(constraint->connamespace),
													 NameStr(constraint->conname), -1));
	AfterTriggerSetState(statement);
	statement->deferred = true;
	AfterTriggerSetState(statement);
}

/* SET CONSTRAINTS goes by name, and would reach those too. */
static bool
has_namesake(Form_pg_constraint constraint)
{
	List *rows = sw_system_rows(ConstraintRelationId, InvalidOid, Anum_pg_constraint_connamespace,
								constraint->connamespace, NULL);
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_constraint other = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));

		if (other->oid != constraint->oid &&
			strcmp(NameStr(other->conname), NameStr(constraint->conname)) == 0)
			return true;
	}
	return false;
}

/* The events of a write that is still running need not be deferred ones. */
static bool
may_be_written(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	bool in_use = relation->rd_refcnt > 1;

	table_close(relation, NoLock);
	return in_use || DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, 0)) > 0;
}

static bool
minds_events(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
		case T_ClusterStmt:
		case T_CreateStmt:
		case T_CreateTrigStmt:
		case T_DropOwnedStmt:
		case T_DropStmt:
		case T_IndexStmt:
		case T_ReindexStmt:
		case T_TruncateStmt:
			return true;
		default:
			return false;
	}
}

void
sw_keys_try_deferred(Node *statement)
{
	List *pending = minds_events(statement) ? sw_events_pending_constraints() : NIL;
	ListCell *cell;

	foreach(cell, pending)
	{
		Form_pg_constraint constraint = sw_system_constraint(lfirst_oid(cell));

		if (constraint == NULL || !OidIsValid(constraint->conindid) ||
			constraint->contype == CONSTRAINT_FOREIGN || may_be_written(constraint->conrelid) ||
			has_namesake(constraint))
			continue;

		ErrorData *error = sw_attempt(try_constraint, constraint);

		if (error != NULL && error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE &&
			ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
			ReThrowError(error);
	}
}
