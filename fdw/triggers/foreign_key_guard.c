/*
 * Which keys can ride with a write, and the check of a new child within the statement that writes
 * it.
 *
 * That check is an expression in RETURNING. It locks the parent as any other check does, and raises
 * the error there.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "deparse.h"
#include "foreign_key_beside.h"
#include "replicate.h"
#include "set_trigger.h"
#include "write.h"

/* A subquery would not see the other parents that the same statement writes. */
static bool
check_can_ride(const SwKeyBeside *beside, CmdType command, const Bitmapset *changed, bool one_row)
{
	Oid parent = beside->key.relids[SW_END_PARENT];

	if (beside->is_parent == NULL || sw_replicate_is_pending(parent) ||
		(parent == beside->key.relids[SW_END_CHILD] && !one_row))
		return false;
	return command == CMD_INSERT ||
		   (beside->had_same_key != NULL && !bms_overlap(beside->identity, changed));
}

/* An old snapshot would miss children, and only the coordinator can pass a cascade on. */
static bool
removal_can_ride(const SwKeyBeside *beside)
{
	if (beside->is_orphan == NULL || IsolationUsesXactSnapshot())
		return false;
	if (beside->key.on_delete != FKCONSTR_ACTION_CASCADE)
		return !sw_foreign_key_acts(beside->key.on_delete);

	Relation child = table_open(beside->key.relids[SW_END_CHILD], RowExclusiveLock);
	bool is_plain = child->rd_rules == NULL && !sw_trigger_any_applies(child, CMD_DELETE, NULL);

	table_close(child, NoLock);
	return is_plain;
}

bool
sw_foreign_key_can_ride(const Trigger *trigger, CmdType command, const Bitmapset *changed,
						bool one_row)
{
	int end = RI_FKey_trigger_type(trigger->tgfoid);

	if (end != (command == CMD_DELETE ? RI_TRIGGER_PK : RI_TRIGGER_FK))
		return false;
	LockRelationOid(trigger->tgconstrrelid, RowShareLock);

	const SwKeyBeside *beside = sw_foreign_key_beside(trigger->tgconstraint);

	return command == CMD_DELETE ? removal_can_ride(beside)
								 : check_can_ride(beside, command, changed, one_row);
}

static void
append_exists(StringInfo sql, Oid relid, int node_id, int shard, const char *condition)
{
	const SwTable *table = sw_catalog_table(relid);
	bool one_shard = shard >= 0 && table->kind == SW_TABLE_DISTRIBUTED;

	appendStringInfoString(sql, "EXISTS (SELECT FROM ");
	appendStringInfoString(
		sql,
		sw_catalog_quoted_name(node_id, one_shard ? &table->shards[shard].remote : &table->remote));
	appendStringInfoString(sql, " x WHERE ");
	appendStringInfoString(sql, condition);
}

/* As on one server, a row that keeps its key neither waits for its parent nor needs one. */
void
sw_foreign_key_append_guard(StringInfo sql, const SwKeyBeside *beside, SwGuarded guarded,
							int node_id, int shard)
{
	const Oid *ends = beside->key.relids;

	appendStringInfoString(sql, "CASE WHEN ");
	if (guarded == SW_GUARD_UPSERT_INSERT)
		appendStringInfoString(sql, SW_ROW_CONFLICTED " OR ");
	else if (guarded == SW_GUARD_UPSERT_UPDATE)
		appendStringInfoString(sql, "NOT " SW_ROW_CONFLICTED " OR ");
	appendStringInfoString(sql, beside->has_null);
	if (guarded == SW_GUARD_UPDATE || guarded == SW_GUARD_UPSERT_UPDATE)
	{
		if (beside->identity != NULL)
			append_exists(sql, ends[SW_END_CHILD], node_id, shard, beside->had_same_key);
		else
			appendStringInfo(sql, "(%s", beside->had_same_key);
		appendStringInfoString(sql, ") OR ");
	}
	if (ends[SW_END_CHILD] == ends[SW_END_PARENT])
		appendStringInfo(sql, "EXISTS (SELECT FROM (SELECT " SW_TABLE_ALIAS "0.*) x WHERE %s) OR ",
						 beside->is_parent);
	append_exists(sql, ends[SW_END_PARENT], node_id, shard, beside->is_parent);
	appendStringInfoString(sql, " FOR KEY SHARE) THEN true ELSE ");
	appendStringInfoString(sql, beside->reject_child);
	appendStringInfoString(sql, " END");
}

static void
translate_error(ErrorData *error, void *arg)
{
	SwKeyEnd end = *(const SwKeyEnd *) arg;

	if (error->context == error->internalquery)
		error->context = NULL;
	if (error->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION || error->hint == NULL)
		return;

	SwForeignKey key = *sw_foreign_key_of(atooid(error->hint));

	*error = *sw_foreign_key_error(
		&key, end, end == SW_END_CHILD ? FKCONSTR_ACTION_NOACTION : key.on_delete, error->message);
}

void
sw_foreign_key_watch(SwRequest *request, SwKeyEnd end)
{
	static SwKeyEnd ends[] = {SW_END_CHILD, SW_END_PARENT};

	sw_request_filter_errors(request, translate_error, &ends[end]);
}
