/*
 * Sends the keys of a one-row UPDATE or DELETE along with it.
 *
 * An UPDATE gets guards. A DELETE cannot look for children itself, since it may have waited for
 * somebody who added one after its snapshot. So it leaves the parent's key in settings that are
 * local to the transaction, and a statement for each key follows it in the same flight.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "foreign_key_beside.h"
#include "planner.h"
#include "set_trigger.h"
#include "write.h"

/* What the plan counted on can change without its being invalidated. */
void
sw_foreign_key_replan_unless_riding(QueryDesc *statement)
{
	const Query *query = sw_whole_query_with_keys(statement->plannedstmt);

	if (query != NULL && !sw_whole_keys_can_ride(query))
		statement->plannedstmt = planner(copyObjectImpl(query), statement->sourceText,
										 SW_PLAN_NOT_WHOLE, statement->params);
}

/* In the order of their triggers. */
static List *
keys_of(const Query *query)
{
	Relation relation = table_open(rt_fetch(query->resultRelation, query->rtable)->relid, NoLock);
	Bitmapset *assigned = sw_trigger_assigned_by(query);
	List *keys = NIL;

	for (int i = 0; i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = sw_trigger_copy(relation, i);

		if (!sw_trigger_applies(relation, trigger, query->commandType, assigned))
			continue;

		const SwKeyBeside *beside = sw_foreign_key_beside(trigger->tgconstraint);

		keys = lappend(keys, unconstify(SwKeyBeside *, beside));
		if (query->commandType == CMD_DELETE && beside->key.on_delete == FKCONSTR_ACTION_CASCADE)
			sw_write_before_cascade(trigger->tgconstrrelid);
		else
			sw_write_before_access(trigger->tgconstrrelid, NULL);
	}
	table_close(relation, NoLock);
	return keys;
}

static char *
removal_sql(const SwKeyBeside *beside, int node_id, int shard)
{
	const SwTable *table = sw_catalog_table(beside->key.relids[SW_END_CHILD]);
	char *child = sw_catalog_quoted_name(node_id, &table->shards[shard].remote);

	if (beside->key.on_delete == FKCONSTR_ACTION_CASCADE)
		return psprintf("DELETE FROM %s x WHERE %s", child, beside->is_orphan);
	return psprintf("SELECT %s FROM (SELECT FROM %s x WHERE %s LIMIT 1 FOR KEY SHARE) x",
					beside->reject_parent, child, beside->is_orphan);
}

static char *
note_columns(const List *keys, bool clear)
{
	Bitmapset *noted = NULL;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, keys)
	{
		const SwForeignKey *key = &((const SwKeyBeside *) lfirst(cell))->key;

		for (int i = 0; i < key->count; i++)
		{
			AttrNumber attnum = key->columns[SW_END_PARENT][i];

			if (!bms_is_member(attnum, noted))
				appendStringInfo(
					&sql, "%s%s", noted != NULL ? ", " : "",
					sw_foreign_key_note_removed(key->relids[SW_END_PARENT], attnum, clear));
			noted = bms_add_member(noted, attnum);
		}
	}
	return sql.data;
}

SwRequest *
sw_foreign_key_start_riding(const Query *query, int node_id, int shard, SwSnapshot *snapshot,
							SwCommand command)
{
	List *keys = keys_of(query);
	bool deletes = query->commandType == CMD_DELETE;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, command.sql);
	appendStringInfoString(&sql, query->returningList != NIL ? ", " : " RETURNING ");
	foreach(cell, keys)
	{
		if (deletes)
			command.sequels = lappend(command.sequels, removal_sql(lfirst(cell), node_id, shard));
		else
		{
			appendStringInfoString(&sql, foreach_current_index(cell) > 0 ? ", " : "");
			sw_foreign_key_append_guard(&sql, lfirst(cell), SW_GUARD_UPDATE, node_id, shard);
		}
	}
	if (deletes)
		appendStringInfoString(&sql, note_columns(keys, false));

	/* A later DELETE that finds no row must find no key either. */
	if (deletes && !sw_remote_statement_is_transaction())
		command.sequels = lappend(command.sequels, psprintf("SELECT %s", note_columns(keys, true)));
	command.sql = sql.data;

	SwRequest *request = sw_remote_start(node_id, snapshot, SW_INTENT_WRITE, &command);

	sw_foreign_key_watch(request, deletes ? SW_END_PARENT : SW_END_CHILD);
	return request;
}
