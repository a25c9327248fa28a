/*
 * Follows the statements that make or change foreign keys, whichever table they name.
 *
 * PostgreSQL would repeat a new key on each foreign partition, and cannot. So the partitions of
 * both ends are hidden from the moment when it records the key until it has finished the statement.
 * Nor can it validate a key while an end is stripped, so its query is emptied, and we run it again
 * when all is in place.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "commands.h"
#include "keys.h"
#include "replicate.h"
#include "system_rows.h"

#define VALIDATION_QUERY_START "SELECT fk."

/* A statement with its subcommands. The lists are in TopTransactionContext. */
typedef struct Statement
{
	List *changed;	 /* OIDs of foreign keys */
	List *unchecked; /* those of them that were not valid before */
	List *hidden;	 /* rows of pg_inherits */
	bool finishing;
} Statement;

static Statement *current = NULL;

static object_access_hook_type next_access_hook = NULL;
static planner_hook_type next_planner = NULL;

void
sw_keys_require_all_rows(Oid relid, const char *action)
{
	if (!IsolationUsesXactSnapshot())
		return;

	List *scripts = sw_scripts_for(sw_catalog_nodes());

	sw_diff_require_empty(scripts, sw_catalog_table(relid),
						  psprintf("cannot %s at this isolation level", action),
						  "Use READ COMMITTED.");
	sw_scripts_run(scripts);
}

static void
sync_foreign_keys(const List *constraints)
{
	ListCell *cell;

	foreach(cell, constraints)
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));

		if (constraint->contype == CONSTRAINT_FOREIGN)
			sw_keys_sync_foreign(constraint->oid);
	}
}

void
sw_keys_sync(Oid relid, bool moved)
{
	sw_keys_sync_unique(relid, moved);
	sync_foreign_keys(sw_system_rows(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
									 Anum_pg_constraint_conrelid, relid, NULL));

	/* A table that is referred to has triggers, and this column has no index. */
	if (((Form_pg_class) sw_system_form(RELOID, relid))->relhastriggers)
		sync_foreign_keys(sw_system_rows(ConstraintRelationId, InvalidOid,
										 Anum_pg_constraint_confrelid, relid, NULL));
}

static void
hide_partitions(Oid relid)
{
	const SwTable *table = sw_catalog_distributed_table(relid);

	if (table == NULL || table->is_root)
		return;

	List *links = sw_system_rows(InheritsRelationId, InheritsParentIndexId,
								 Anum_pg_inherits_inhparent, relid, NULL);
	ListCell *cell;

	if (links == NIL)
		return;

	Relation catalog = table_open(InheritsRelationId, RowExclusiveLock);

	foreach(cell, links)
		CatalogTupleDelete(catalog, &((HeapTuple) lfirst(cell))->t_self);
	table_close(catalog, RowExclusiveLock);
	current->hidden = list_concat(current->hidden, links);
	CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

static void
show_partitions(Statement *statement)
{
	Relation catalog = table_open(InheritsRelationId, RowExclusiveLock);
	ListCell *cell;

	foreach(cell, statement->hidden)
	{
		HeapTuple link = lfirst(cell);

		CatalogTupleInsert(catalog, link);
		CacheInvalidateRelcacheByRelid(((Form_pg_inherits) GETSTRUCT(link))->inhparent);
	}
	table_close(catalog, RowExclusiveLock);
	statement->hidden = NIL;
	CommandCounterIncrement();
}

/* The command counter has not advanced, so an altered row is read as it was. NULL if none is. */
static void *
read_row(Oid catalog_id, Oid index_id, Oid object_id, bool created)
{
	List *rows = sw_system_rows(catalog_id, index_id, get_object_attnum_oid(catalog_id), object_id,
								created ? SnapshotSelf : NULL);

	return rows != NIL ? GETSTRUCT((HeapTuple) linitial(rows)) : NULL;
}

/* Returns whether it is a foreign key with a distributed end. */
static bool
note_key(Form_pg_constraint constraint, bool grows)
{
	if (constraint == NULL || constraint->contype != CONSTRAINT_FOREIGN ||
		(sw_catalog_distributed_table(constraint->conrelid) == NULL &&
		 sw_catalog_distributed_table(constraint->confrelid) == NULL))
		return false;
	current->changed = list_append_unique_oid(current->changed, constraint->oid);
	if (grows)
	{
		hide_partitions(constraint->conrelid);
		hide_partitions(constraint->confrelid);
	}
	return true;
}

static void
note_constraint(Oid constraint_id, bool created)
{
	Form_pg_constraint constraint =
		read_row(ConstraintRelationId, ConstraintOidIndexId, constraint_id, created);

	if (note_key(constraint, created) && (created || !constraint->convalidated))
		current->unchecked = lappend_oid(current->unchecked, constraint_id);
}

/* A partition that is detached keeps its key, which then gets triggers of its own. */
static void
note_trigger(Oid trigger_id, bool created)
{
	Form_pg_trigger trigger = read_row(TriggerRelationId, TriggerOidIndexId, trigger_id, created);

	if (trigger != NULL && RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE)
		(void) note_key(
			read_row(ConstraintRelationId, ConstraintOidIndexId, trigger->tgconstraint, false),
			created);
}

static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, class_id, object_id, column, argument);
	if ((class_id != ConstraintRelationId && class_id != TriggerRelationId) || current == NULL ||
		(access != OAT_POST_CREATE && access != OAT_POST_ALTER) || !sw_catalog_installed())
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (class_id == ConstraintRelationId)
		note_constraint(object_id, access == OAT_POST_CREATE);
	else
		note_trigger(object_id, access == OAT_POST_CREATE);
	MemoryContextSwitchTo(caller);
}

/* PostgreSQL's query joins the two ends as "fk" and "pk". */
static bool
is_validation(const Query *query, const char *text)
{
	if (current == NULL || current->finishing || current->unchecked == NIL || text == NULL ||
		strncmp(text, VALIDATION_QUERY_START, strlen(VALIDATION_QUERY_START)) != 0 ||
		list_length(query->rtable) != 3)
		return false;

	const RangeTblEntry *child = linitial(query->rtable);
	const RangeTblEntry *parent = lsecond(query->rtable);

	return strcmp(parent->eref->aliasname, "pk") == 0 &&
		   (sw_catalog_distributed_table(child->relid) != NULL ||
			sw_catalog_distributed_table(parent->relid) != NULL);
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo params)
{
	if (unlikely(is_validation(query, text)))
	{
		query = makeNode(Query);
		query->commandType = CMD_SELECT;
		query->canSetTag = true;
		query->jointree = makeFromExpr(NIL, makeBoolConst(false, false));
	}
	return next_planner(query, text, cursor_options, params);
}

/* A global index's trigger is made anew then, since it fires when the constraint is due. */
static bool
defers_index(const Node *statement)
{
	const List *commands =
		IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL;
	ListCell *cell;

	foreach(cell, commands)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AddConstraint &&
			castNode(Constraint, command->def)->indexname != NULL &&
			castNode(Constraint, command->def)->deferrable)
			return true;
	}
	return false;
}

void
sw_keys_around_core(SwUtility *utility, void (*run)(SwUtility *utility))
{
	Node *statement = utility->planned->utilityStmt;

	if (sw_replicate_switches_triggers(statement) || defers_index(statement))
		sw_keys_spare_unique((AlterTableStmt *) statement);
	run(utility);
	if (current != NULL && current->hidden != NIL)
		show_partitions(current);
}

static void
finish(Statement *statement)
{
	ListCell *cell;

	statement->finishing = true;
	if (statement->changed != NIL)
		CommandCounterIncrement();
	foreach(cell, statement->changed)
		sw_keys_sync_foreign(lfirst_oid(cell));
	foreach(cell, statement->changed)
	{
		if (list_member_oid(statement->unchecked, lfirst_oid(cell)))
			sw_keys_validate_foreign(lfirst_oid(cell));
	}
}

void
sw_keys_around_statement(SwUtility *utility, void (*run)(SwUtility *utility))
{
	Statement statement = {0};
	Statement *outer = current;

	if (utility->context != PROCESS_UTILITY_SUBCOMMAND)
		sw_keys_try_deferred(utility->planned->utilityStmt);
	if (IsA(utility->planned->utilityStmt, TruncateStmt))
		sw_keys_spread_truncate((TruncateStmt *) sw_utility_edit(utility));
	if (utility->context != PROCESS_UTILITY_SUBCOMMAND || outer == NULL)
		current = &statement;
	PG_TRY();
	{
		run(utility);
		finish(&statement);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
}

void
sw_keys_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	next_planner = planner_hook;
	planner_hook = plan_statement;
}
