/*
 * Sending a set of keys to the workers that could hold their matches.
 */
#include "postgres.h"

#include "access/hash.h"
#include "catalog/partition.h"
#include "port/pg_bswap.h"
#include "utils/lsyscache.h"

#include "arrays.h"
#include "key_set.h"
#include "prune.h"

static SwKeyParcel *
make_parcel(int node_id, const SwRemoteName *name, const SwKeySet *keys)
{
	SwKeyParcel *parcel = palloc(sizeof(SwKeyParcel));

	*parcel = (SwKeyParcel){
		.node_id = node_id, .table = sw_catalog_quoted_name(node_id, name), .keys = *keys};
	return parcel;
}

static void
narrow(SwKeyParcel *parcel, int *positions, int count)
{
	SwKeySet whole = parcel->keys;
	SwKeySet *part = &parcel->keys;

	parcel->positions = positions;
	part->count = count;
	part->values = palloc(sizeof(Datum) * count * whole.width);
	part->nulls = palloc(sizeof(bool) * count * whole.width);
	for (int i = 0; i < count; i++)
	{
		memcpy(sw_key_values(part, i), sw_key_values(&whole, positions[i]),
			   sizeof(Datum) * whole.width);
		memcpy(sw_key_nulls(part, i), sw_key_nulls(&whole, positions[i]),
			   sizeof(bool) * whole.width);
	}
}

List *
sw_key_parcels_by_shard(const SwTable *table, const SwKeySet *keys, const int *shards)
{
	int *positions = palloc(keys->count * sizeof(int));
	List *parcels = NIL;
	ListCell *cell;

	foreach(cell, table->node_ids)
	{
		bool one_shard = true;
		int count = 0;

		for (int i = 0; i < keys->count; i++)
		{
			if (table->shards[shards[i]].node_id != lfirst_int(cell))
				continue;
			positions[count++] = i;
			one_shard = one_shard && shards[i] == shards[positions[0]];
		}
		if (count == 0)
			continue;

		SwKeyParcel *parcel = make_parcel(
			lfirst_int(cell),
			one_shard ? &table->shards[shards[positions[0]]].remote : &table->remote, keys);

		if (count < keys->count)
			narrow(parcel, positions, count);
		positions += count;
		parcels = lappend(parcels, parcel);
	}
	return parcels;
}

List *
sw_key_parcels_for_nodes(const SwTable *table, const SwKeySet *keys, const List *node_ids)
{
	List *parcels = NIL;
	ListCell *cell;

	foreach(cell, node_ids)
		parcels = lappend(parcels, make_parcel(lfirst_int(cell), &table->remote, keys));
	return parcels;
}

/* The function that hashes a column of the keys as the table hashes its own, or InvalidOid. */
static Oid
hash_function(const SwTable *table, const SwKeyMatch *match, const SwKeySet *keys, int column)
{
	Oid types[2];

	if (match->columns[column] != table->key || keys->nulls[column] ||
		!sw_prune_is_key_equality(table, match->operators[column], table->key_collation))
		return InvalidOid;
	op_input_types(match->operators[column], &types[0], &types[1]);

	Oid type = types[match->column_first ? 1 : 0];

	return get_opfamily_proc(table->key_family, type, type, HASHEXTENDED_PROC);
}

int *
sw_key_shards(const SwTable *table, const SwKeyMatch *match, const SwKeySet *keys)
{
	if (table->key == InvalidAttrNumber)
		return palloc0(keys->count * sizeof(int));
	if (!sw_key_match_ships(match, keys, false))
		return NULL;
	for (int column = 0; column < match->count; column++)
	{
		Oid function = hash_function(table, match, keys, column);
		FmgrInfo hash;

		if (!OidIsValid(function))
			continue;
		fmgr_info(function, &hash);

		int *shards = palloc(keys->count * sizeof(int));

		for (int i = 0; i < keys->count; i++)
			shards[i] = sw_catalog_shard_of_hash(
				table, DatumGetUInt64(FunctionCall2Coll(&hash, table->key_collation,
														sw_key_values(keys, i)[column],
														UInt64GetDatum(HASH_PARTITION_SEED))));
		return shards;
	}
	return NULL;
}

int
sw_key_shard_of_row(const SwTable *table, TupleTableSlot *row)
{
	bool isnull = true;
	Datum value = table->key != InvalidAttrNumber ? slot_getattr(row, table->key, &isnull) : 0;

	return sw_catalog_shard_of_key(table, value, isnull);
}

SwCommand
sw_key_command(const char *sql, const SwKeySet *keys, int extra)
{
	SwCommand command = {.sql = sql, .flags = SW_COMMAND_PREPARE};

	sw_params_init(&command.params, keys->width + extra);
	for (int column = 0; column < keys->width; column++)
	{
		SwArray array;

		if (keys->count == 1)
		{
			sw_params_set(&command.params, column, keys->types[column], keys->values[column],
						  keys->nulls[column]);
			continue;
		}
		sw_array_init(&array, keys->types[column]);
		for (int i = 0; i < keys->count; i++)
			sw_array_add(&array, sw_key_values(keys, i)[column], sw_key_nulls(keys, i)[column]);
		sw_array_bind(&array, &command.params, column);
	}
	return command;
}

void
sw_key_send(SwKeyParcel *parcel, SwIntent intent, const char *sql)
{
	SwCommand command = sw_key_command(sql, &parcel->keys, 0);

	parcel->request = sw_remote_start(parcel->node_id, NULL, intent, &command);
}

void
sw_key_await(const List *parcels)
{
	ListCell *cell;

	foreach(cell, parcels)
		(void) sw_request_finish(((SwKeyParcel *) lfirst(cell))->request);
}

int32
sw_key_int(const char *binary)
{
	uint32 bytes;

	memcpy(&bytes, binary, sizeof(bytes));
	return (int32) pg_ntoh32(bytes);
}

int
sw_key_position(const SwKeyParcel *parcel, const char *number)
{
	uint32 position = (uint32) sw_key_int(number) - 1;

	if (position >= (uint32) parcel->keys.count)
		elog(ERROR, "a worker answered for a key that it was not sent");
	return parcel->positions != NULL ? parcel->positions[position] : (int) position;
}
