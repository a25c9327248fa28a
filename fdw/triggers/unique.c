/*
 * The triggers of unique and exclusion constraints on a distributed table.
 *
 * A global index has one of ours, which is deferred with its constraint. Any other deferrable
 * constraint is always deferred on the workers, and is checked there when PostgreSQL's own trigger
 * for it falls due.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "events.h"
#include "set_trigger.h"
#include "unique.h"

PG_FUNCTION_INFO_V1(sw_unique_trigger);

/* The write node takes the trigger's rows as a set, and never calls this. */
Datum
sw_unique_trigger(PG_FUNCTION_ARGS)
{
	ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
					errmsg("this function serves only the unique indexes of distributed tables")));
	PG_RETURN_NULL();
}

static bool
changes_index(Relation relation, const Trigger *trigger, CmdType command, const Bitmapset *changed)
{
	if (command != CMD_UPDATE)
		return true;

	Bitmapset *read = sw_unique_columns(trigger->tgconstrindid);

	return bms_is_member(InvalidAttrNumber, read) || bms_overlap(read, changed);
}

static bool
claims_global(const Trigger *trigger)
{
	return trigger->tgisinternal && OidIsValid(trigger->tgconstrindid) &&
		   strncmp(trigger->tgname, SW_UNIQUE_TRIGGER_NAME, strlen(SW_UNIQUE_TRIGGER_NAME)) == 0;
}

static bool
log_row(Relation relation, const Trigger *trigger, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	return sw_unique_log_row(sw_unique_log_of(trigger->tgconstrindid), old_row, new_row);
}

static void
flush_log(Relation relation, const Trigger *trigger, CmdType command, SwEventRows *rows)
{
	sw_unique_flush(trigger->tgconstrindid);
}

static bool
claims_recheck(const Trigger *trigger)
{
	return trigger->tgisinternal && trigger->tgfoid == F_UNIQUE_KEY_RECHECK;
}

static bool
recheck_needs_rows(Relation relation, const Trigger *trigger, CmdType command,
				   const Bitmapset *changed)
{
	return !sw_index_id_is_global(trigger->tgconstrindid) &&
		   changes_index(relation, trigger, command, changed);
}

static Bitmapset *
shards_of(const SwTable *table, SwEventRows *rows)
{
	Bitmapset *shards = NULL;
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	while (bms_num_members(shards) < table->shard_count && sw_events_next(rows, &old_row, &new_row))
		shards = bms_add_member(shards, sw_key_shard_of_row(table, new_row));
	return shards;
}

/* NULL if none of the shards is on the node. */
static char *
recheck_sql(const SwTable *table, const Bitmapset *shards, int node_id, const char *constraint)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = -1; (i = bms_next_member(shards, i)) >= 0;)
	{
		SwRemoteName name = {table->shards[i].remote.schema, unconstify(char *, constraint)};

		if (table->shards[i].node_id == node_id)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
							 sw_catalog_quoted_name(node_id, &name));
	}
	if (names.len == 0)
		return NULL;
	return psprintf("SET CONSTRAINTS %s IMMEDIATE; SET CONSTRAINTS %s DEFERRED", names.data,
					names.data);
}

static void
recheck(Relation relation, const Trigger *trigger, CmdType command, SwEventRows *rows)
{
	const SwTable *table = sw_catalog_table(RelationGetRelid(relation));
	Bitmapset *shards = shards_of(table, rows);
	char *constraint = get_constraint_name(trigger->tgconstraint);
	List *scripts = NIL;
	ListCell *cell;

	foreach(cell, table->node_ids)
		scripts = lappend(scripts, recheck_sql(table, shards, lfirst_int(cell), constraint));
	sw_remote_run_scripts(table->node_ids, scripts);
}

void
sw_unique_init(void)
{
	static const SwSetTrigger global = {.claims = claims_global,
										.needs_rows = changes_index,
										.needs_row = log_row,
										.fire = flush_log};
	static const SwSetTrigger deferrable = {
		.claims = claims_recheck, .needs_rows = recheck_needs_rows, .fire = recheck};

	sw_unique_log_init();
	sw_trigger_register(&global);
	sw_trigger_register(&deferrable);
	sw_remote_translate_error = sw_unique_translate_error;
}
