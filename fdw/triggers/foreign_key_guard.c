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
#include "utils/memutils.h"

#include "deparse.h"
#include "foreign_key.h"
#include "global_index.h"
#include "prune.h"
#include "replicate.h"
#include "write.h"

typedef struct KnownGuard
{
	Oid constraint_id;
	SwKeyGuard guard;
} KnownGuard;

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
	return parent->kind == SW_TABLE_REFERENCE ||
		   (parent->colocation_id == child->colocation_id && joins_shard_keys(key, child, parent) &&
			!sw_index_id_is_global(key->index_id));
}

/* Leaves the SQL NULL if no worker can check the key. */
static SwKeyGuard
describe(Oid constraint_id)
{
	SwForeignKey key = *sw_foreign_key_of(constraint_id);
	Oid child = key.relids[SW_END_CHILD];
	SwKeyMatch match = sw_foreign_key_match(&key, SW_END_CHILD, SW_END_PARENT);
	SwKeySet *keys = sw_foreign_key_new_set(&key, SW_END_CHILD, false);
	StringInfoData before;
	StringInfoData values;

	if ((key.match_full && key.count > 1) || !sw_key_match_ships(&match, keys, true) ||
		!parent_is_beside(&key, sw_catalog_table(child),
						  sw_catalog_table(key.relids[SW_END_PARENT])))
		return (SwKeyGuard){0};
	initStringInfo(&before);
	initStringInfo(&values);
	for (int i = 0; i < key.count; i++)
	{
		AttrNumber attnum = key.columns[SW_END_CHILD][i];
		char *value =
			psprintf(SW_TABLE_ALIAS "0.%s", quote_identifier(get_attname(child, attnum, false)));

		keys->nulls[i] = false;
		sw_key_match_column(&match, i, value, child, attnum);
		appendStringInfo(&before, "%s IS NOT DISTINCT FROM NULL OR ", value);
		appendStringInfo(&values, ", %s", value);
	}

	return (SwKeyGuard){
		.before = psprintf("CASE WHEN %sEXISTS (SELECT FROM ", before.data),
		.after = psprintf(" x WHERE %s FOR KEY SHARE) THEN true "
						  "ELSE shardwright.reject_key('%u', pg_catalog.concat_ws(', '%s)) END",
						  sw_key_match_remotely(&match, keys), key.id, values.data)};
}

static const SwKeyGuard *
known_guard(Oid constraint_id)
{
	static MemoryContext memory = NULL;
	static HTAB *guards = NULL;
	static uint64 generation = 0;

	if (generation != sw_catalog_generation())
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(KnownGuard)};

		if (memory == NULL)
			memory = AllocSetContextCreate(CacheMemoryContext, "shardwright guards",
										   ALLOCSET_SMALL_SIZES);
		MemoryContextReset(memory);
		control.hcxt = memory;
		guards = hash_create("guards", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		generation = sw_catalog_generation();
	}

	KnownGuard *known = hash_search(guards, &constraint_id, HASH_FIND, NULL);

	if (known != NULL)
		return &known->guard;

	SwKeyGuard guard = describe(constraint_id);

	if (guard.before != NULL)
	{
		guard.before = MemoryContextStrdup(memory, guard.before);
		guard.after = MemoryContextStrdup(memory, guard.after);
	}
	known = hash_search(guards, &constraint_id, HASH_ENTER, NULL);
	known->guard = guard;
	return &known->guard;
}

SwKeyGuard *
sw_foreign_key_guard(const Trigger *trigger)
{
	Oid parent = trigger->tgconstrrelid;

	if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_FK ||
		(trigger->tgdeferrable && !sw_remote_statement_is_transaction()))
		return NULL;
	LockRelationOid(parent, RowShareLock);

	const SwKeyGuard *known = known_guard(trigger->tgconstraint);

	if (known->before == NULL || sw_replicate_is_pending(parent))
		return NULL;

	SwKeyGuard *guard = palloc(sizeof(SwKeyGuard));

	*guard = (SwKeyGuard){sw_catalog_table(parent), pstrdup(known->before), pstrdup(known->after)};
	sw_write_before_access(parent, NULL);
	return guard;
}

void
sw_foreign_key_append_guard(StringInfo sql, const SwKeyGuard *guard, int node_id, int shard)
{
	const SwTable *parent = guard->parent;
	bool one_shard = shard >= 0 && parent->kind == SW_TABLE_DISTRIBUTED;

	appendStringInfoString(sql, guard->before);
	appendStringInfoString(sql,
						   sw_catalog_quoted_name(node_id, one_shard ? &parent->shards[shard].remote
																	 : &parent->remote));
	appendStringInfoString(sql, guard->after);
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
