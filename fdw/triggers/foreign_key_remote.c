/*
 * A foreign key's commands that go straight to the workers: one round trip for a set of keys.
 *
 * A parent is locked where that is cheapest: in its shard, in the hidden table of a global index,
 * or in a replica beside the child. Whoever removes it must get past all of these.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "codec.h"
#include "foreign_key.h"
#include "replicate.h"
#include "unique.h"
#include "write.h"

static void
lock_matches(const List *parcels, const SwKeyMatch *match, bool *missing)
{
	ListCell *cell;

	foreach(cell, parcels)
	{
		SwKeyParcel *parcel = lfirst(cell);

		sw_key_send(parcel, SW_INTENT_LOCK,
					psprintf("SELECT k.n FROM %s WHERE NOT EXISTS "
							 "(SELECT FROM %s x WHERE %s FOR KEY SHARE)",
							 sw_key_source_remotely(&parcel->keys, true), parcel->table,
							 sw_key_match_remotely(match, &parcel->keys)));
	}
	foreach(cell, parcels)
	{
		const SwKeyParcel *parcel = lfirst(cell);
		const SwRow *row;

		while ((row = sw_request_next(parcel->request)) != NULL)
			missing[sw_key_position(parcel, row->values[0])] = true;
	}
	sw_key_await(parcels);
}

/* The keys with their columns in the index's order, and then their hash. */
static SwKeySet *
as_index_values(const SwUnique *unique, const SwKeySet *keys, const int *order)
{
	Oid types[INDEX_MAX_KEYS + 1];
	Datum values[INDEX_MAX_KEYS + 1];
	bool nulls[INDEX_MAX_KEYS + 1] = {0};

	for (int i = 0; i <= unique->width; i++)
		types[i] = i < unique->width ? keys->types[order[i]] : INT4OID;

	SwKeySet *converted = sw_key_set_create(unique->width + 1, types);

	for (int position = 0; position < keys->count; position++)
	{
		for (int i = 0; i < unique->width; i++)
			values[i] = sw_key_values(keys, position)[order[i]];
		sw_unique_add_hash(unique, values, nulls);
		sw_key_set_append(converted, values, nulls);
	}
	return converted;
}

static bool
lock_index_values(Oid index_id, const SwKeyMatch *of_parent, const SwKeySet *keys, bool *missing)
{
	SwUnique *unique = sw_unique_describe(index_id);
	const SwTable *values = sw_unique_lock_values(index_id, RowShareLock);
	SwKeyMatch match = sw_unique_match(unique, values);
	int order[INDEX_MAX_KEYS] = {0};

	for (int i = 0; i < unique->width; i++)
	{
		while (of_parent->columns[order[i]] != unique->info->ii_IndexAttrNumbers[i])
			order[i]++;
		match.operators[i] = of_parent->operators[order[i]];
		if (!sw_unique_hash_operand(unique, i, match.operators[i]))
			return false;
	}
	sw_unique_flush(index_id);
	lock_matches(sw_unique_parcels(values, as_index_values(unique, keys, order)), &match, missing);
	return true;
}

bool
sw_foreign_key_lock_parents_remotely(const SwForeignKey *key, SwKeyEnd values, const SwKeySet *keys,
									 int node_id, bool *missing)
{
	const SwTable *parent = sw_catalog_table(key->relids[SW_END_PARENT]);
	SwKeyMatch match = sw_foreign_key_match(key, values, SW_END_PARENT);

	if (parent == NULL || !sw_key_match_ships(&match, keys, parent->kind == SW_TABLE_REFERENCE))
		return false;
	if (parent->kind == SW_TABLE_REFERENCE)
	{
		if (node_id == SW_EVERY_NODE || sw_replicate_is_pending(parent->relid))
			return false;
		lock_matches(sw_key_parcels_for_nodes(parent, keys, list_make1_int(node_id)), &match,
					 missing);
		return true;
	}

	int *shards = sw_index_id_is_global(key->index_id) ? NULL : sw_key_shards(parent, &match, keys);

	sw_write_before_access(parent->relid, NULL);
	if (shards == NULL)
		return OidIsValid(sw_unique_values_id(key->index_id)) &&
			   lock_index_values(key->index_id, &match, keys, missing);
	lock_matches(sw_key_parcels_by_shard(parent, keys, shards), &match, missing);
	return true;
}

/* The parent's own rows have been changed. This waits for those who have locked a copy of them. */
void
sw_foreign_key_await_checkers(const SwForeignKey *key, const SwKeySet *keys)
{
	const SwTable *parent = sw_catalog_table(key->relids[SW_END_PARENT]);
	const SwTable *child = sw_catalog_distributed_table(key->relids[SW_END_CHILD]);
	SwKeyMatch match = sw_foreign_key_match(key, SW_END_PARENT, SW_END_PARENT);
	ListCell *cell;

	sw_unique_flush(key->index_id);
	if (parent == NULL || parent->kind != SW_TABLE_REFERENCE || child == NULL ||
		!sw_replicate_is_pending(parent->relid) || !sw_key_match_ships(&match, keys, true))
		return;

	List *parcels = sw_key_parcels_for_nodes(parent, keys, child->node_ids);

	foreach(cell, parcels)
	{
		SwKeyParcel *parcel = lfirst(cell);

		sw_key_send(parcel, SW_INTENT_LOCK,
					psprintf("SELECT pg_catalog.count(*) FROM "
							 "(SELECT FROM %s x, %s WHERE %s FOR UPDATE OF x) locked",
							 parcel->table, sw_key_source_remotely(keys, false),
							 sw_key_match_remotely(&match, keys)));
	}
	sw_key_await(parcels);
}

/*
 * Finds children that the transaction's snapshot misses. It runs outside the transaction, so it
 * also sees the children that this has changed, and must leave those out. A row that has been
 * committed since the snapshot has an xmin no older than "horizon", even if it is a
 * subtransaction's. The extra parameters are the snapshot and the transaction's id.
 */
static char *
crosscheck_sql(const SwKeyParcel *parcel, const SwKeyMatch *match, int first_extra)
{
	const SwKeySet *keys = &parcel->keys;
	char *snapshot = psprintf("$%d::pg_catalog.pg_snapshot", first_extra + 1);
	char *horizon =
		psprintf("SELECT pg_catalog.age(LEAST(pg_catalog.min(id), pg_catalog.pg_snapshot_xmax(%s))"
				 "::pg_catalog.xid) FROM pg_catalog.pg_snapshot_xip(%s) id "
				 "WHERE pg_catalog.pg_xact_status(id) = 'committed'",
				 snapshot, snapshot);
	char *newer = psprintf("pg_catalog.age(x.xmin) <= (%s) AND x.xmax IS DISTINCT FROM "
						   "$%d::pg_catalog.xid8::pg_catalog.xid",
						   horizon, first_extra + 2);

	if (keys->width == 0)
		return psprintf("SELECT 1, false FROM %s x WHERE %s LIMIT 1", parcel->table, newer);
	return psprintf("SELECT k.n, x.xmax = '0' FROM %s x, %s WHERE %s AND %s ORDER BY 1 LIMIT 1",
					parcel->table, sw_key_source_remotely(keys, true),
					sw_key_match_remotely(match, keys), newer);
}

static void
start_crosscheck(SwKeyParcel *parcel, const SwKeyMatch *match)
{
	int width = parcel->keys.width;
	SwCommand command = sw_key_command(crosscheck_sql(parcel, match, width), &parcel->keys, 2);
	const SwRow *own = sw_request_next(parcel->request);

	for (int i = 0; i < 2; i++)
		sw_params_set(&command.params, width + i, TEXTOID,
					  own->values[i] != NULL ? CStringGetTextDatum(own->values[i]) : 0,
					  own->values[i] == NULL);
	(void) sw_request_finish(parcel->request);
	parcel->request = sw_remote_start_aside(parcel->node_id, &command);
}

/* Outside the transaction, a worker would wait for its own lock on the table. */
static bool
others_can_see(Oid relid)
{
	Relation relation = table_open(relid, AccessShareLock);
	bool is_new = relation->rd_createSubid != InvalidSubTransactionId;

	if (!is_new && CheckRelationLockedByMe(relation, AccessExclusiveLock, false))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot remove keys that table \"%s\" refers to at this isolation level, "
						"in a transaction that has locked it exclusively",
						RelationGetRelationName(relation)),
				 errhint("Use READ COMMITTED, or a transaction of its own.")));

	/* It reads a root's leaves too. */
	List *partitions = !is_new && sw_catalog_table(relid)->is_root
						   ? find_inheritance_children(relid, AccessShareLock)
						   : NIL;
	ListCell *cell;

	foreach(cell, partitions)
	{
		if (sw_catalog_distributed_table(lfirst_oid(cell)) != NULL)
			(void) others_can_see(lfirst_oid(cell));
	}
	table_close(relation, NoLock);
	return !is_new;
}

static List *
crosscheck_parcels(const SwTable *child, const SwKeyMatch *match, const SwKeySet *keys)
{
	int *shards = sw_key_shards(child, match, keys);
	SwKeySet none = {.count = 1};

	/* If workers cannot compare the keys, any new child counts. */
	if (!sw_key_match_ships(match, keys, true))
		return sw_key_parcels_for_nodes(child, &none, child->node_ids);
	return shards != NULL ? sw_key_parcels_by_shard(child, keys, shards)
						  : sw_key_parcels_for_nodes(child, keys, child->node_ids);
}

void
sw_foreign_key_crosscheck(const SwForeignKey *key, char action, const SwKeySet *keys)
{
	static const SwCommand ask = {.sql = "SELECT pg_catalog.pg_current_snapshot(), "
										 "pg_catalog.pg_current_xact_id_if_assigned()",
								  .flags = SW_COMMAND_PREPARE | SW_COMMAND_TEXT};
	const SwTable *child = sw_catalog_distributed_table(key->relids[SW_END_CHILD]);
	SwKeyMatch match = sw_foreign_key_match(key, SW_END_PARENT, SW_END_CHILD);
	bool refuses = !sw_foreign_key_acts(action);
	List *parcels = child != NULL && others_can_see(child->relid)
						? crosscheck_parcels(child, &match, keys)
						: NIL;
	ListCell *cell;

	foreach(cell, parcels)
		((SwKeyParcel *) lfirst(cell))->request =
			sw_remote_start(((SwKeyParcel *) lfirst(cell))->node_id, NULL, SW_INTENT_READ, &ask);
	foreach(cell, parcels)
		start_crosscheck(lfirst(cell), &match);
	foreach(cell, parcels)
	{
		const SwKeyParcel *parcel = lfirst(cell);
		const SwRow *found = sw_request_next(parcel->request);

		if (found != NULL && refuses && found->values[1][0] != 0)
			sw_foreign_key_report(key, SW_END_PARENT, action, keys,
								  sw_key_position(parcel, found->values[0]));
		if (found != NULL)
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("could not serialize access due to concurrent update")));
	}
	sw_key_await(parcels);
}
