/*
 * Checking a foreign key within the INSERT that a worker runs, when the parent is on that worker.
 *
 * The check is an expression in RETURNING, so it costs no round trip and the statement may still be
 * its own transaction. It locks the parent as any other check does, and raises the error there.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "foreign_key.h"
#include "global_index.h"
#include "prune.h"
#include "replicate.h"
#include "write.h"

static bool
joins_shard_keys(const SwForeignKey *key, const SwTable *child, const SwTable *parent)
{
	for (int i = 0; i < key->count; i++)
	{
		if (key->columns[SW_END_CHILD][i] == child->key &&
			key->columns[SW_END_PARENT][i] == parent->key &&
			sw_prune_is_key_equality(parent, key->parent_equals_child[i], parent->key_collation))
			return true;
	}
	return child->key == InvalidAttrNumber;
}

/* A statement's subquery would not see the parents that the same statement inserts. */
static bool
parent_is_beside(const SwForeignKey *key, const SwTable *child, const SwTable *parent)
{
	if (parent == NULL || parent == child || child->is_root)
		return false;
	if (parent->kind == SW_TABLE_REFERENCE)
		return !sw_replicate_is_pending(parent->relid);
	return parent->colocation_id == child->colocation_id && joins_shard_keys(key, child, parent) &&
		   !sw_index_id_is_global(key->index_id);
}

SwKeyGuard *
sw_foreign_key_guard(const Trigger *trigger)
{
	if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_FK ||
		(trigger->tgdeferrable && !sw_remote_statement_is_transaction()))
		return NULL;
	LockRelationOid(trigger->tgconstrrelid, RowShareLock);

	SwKeyGuard *guard = palloc(sizeof(SwKeyGuard));
	const SwForeignKey *key = &guard->key;

	guard->key = *sw_foreign_key_of(trigger->tgconstraint);
	guard->parent = sw_catalog_table(key->relids[SW_END_PARENT]);
	if ((key->match_full && key->count > 1) ||
		!parent_is_beside(key, sw_catalog_table(key->relids[SW_END_CHILD]), guard->parent))
		return NULL;
	guard->match = sw_foreign_key_match(key, SW_END_CHILD, SW_END_PARENT);
	guard->keys = sw_foreign_key_new_set(key, SW_END_CHILD, false);
	memset(guard->keys->nulls, false, key->count);
	if (!sw_key_match_ships(&guard->match, guard->keys, true))
		return NULL;
	sw_write_before_access(guard->parent->relid, NULL);
	return guard;
}

void
sw_foreign_key_append_guard(StringInfo sql, const SwKeyGuard *guard, const char *alias, int node_id,
							int shard)
{
	const SwForeignKey *key = &guard->key;
	const SwTable *parent = guard->parent;
	bool one_shard = shard >= 0 && parent->kind == SW_TABLE_DISTRIBUTED;
	StringInfoData values;
	StringInfoData source;

	initStringInfo(&values);
	initStringInfo(&source);
	for (int i = 0; i < key->count; i++)
	{
		Oid child = key->relids[SW_END_CHILD];
		AttrNumber attnum = key->columns[SW_END_CHILD][i];
		char *value = psprintf("%s%s.%s", i > 0 ? ", " : "", alias,
							   quote_identifier(get_attname(child, attnum, false)));

		appendStringInfoString(&values, value);
		appendStringInfo(&source, "%s AS k%d",
						 sw_key_plain_value(value, child, attnum, guard->keys->types[i]), i + 1);
	}
	appendStringInfo(
		sql,
		"CASE WHEN pg_catalog.num_nulls(%s) = 0 AND NOT EXISTS (SELECT FROM %s x, (SELECT %s) k "
		"WHERE %s FOR KEY SHARE OF x) THEN shardwright.reject_key('%u', "
		"pg_catalog.concat_ws(', ', %s)) END",
		values.data,
		sw_catalog_quoted_name(node_id,
							   one_shard ? &parent->shards[shard].remote : &parent->remote),
		source.data, sw_key_match_remotely(&guard->match, guard->keys), key->id, values.data);
}

/* The worker's function gives the values as the message, and the constraint's OID as the hint. */
void
sw_foreign_key_translate_error(ErrorData *error, void *arg)
{
	if (error->context == error->internalquery)
		error->context = NULL;
	if (error->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION || error->hint == NULL)
		return;

	SwForeignKey key = *sw_foreign_key_of(atooid(error->hint));

	*error = *sw_foreign_key_error(&key, SW_END_CHILD, FKCONSTR_ACTION_NOACTION, error->message);
}
