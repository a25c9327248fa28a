/*
 * Foreign keys as this backend has read them from pg_constraint.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_constraint.h"
#include "nodes/parsenodes.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "foreign_key.h"

static HTAB *keys_by_id = NULL;
static uint64 generation = 0;
static uint64 keys_generation = 0;

static void
on_constraint_change(Datum arg, int cache_id, uint32 hash)
{
	generation++;
}

void
sw_foreign_key_cache_init(void)
{
	CacheRegisterSyscacheCallback(CONSTROID, on_constraint_change, 0);
}

uint64
sw_foreign_key_generation(void)
{
	return generation;
}

bool
sw_foreign_key_read(Oid constraint_id, SwForeignKey *key)
{
	HeapTuple row = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint_id));

	if (!HeapTupleIsValid(row))
		return false;

	Form_pg_constraint form = (Form_pg_constraint) GETSTRUCT(row);

	*key = (SwForeignKey){.id = constraint_id,
						  .name = form->conname,
						  .relids = {form->conrelid, form->confrelid},
						  .index_id = form->conindid,
						  .on_delete = form->confdeltype,
						  .on_update = form->confupdtype,
						  .match_full = form->confmatchtype == FKCONSTR_MATCH_FULL,
						  .deferrable = form->condeferrable};
	DeconstructFkConstraintRow(row, &key->count, key->columns[SW_END_CHILD],
							   key->columns[SW_END_PARENT], key->parent_equals_child,
							   key->equals[SW_END_PARENT], key->equals[SW_END_CHILD],
							   &key->cleared_count, key->cleared);
	ReleaseSysCache(row);
	return true;
}

const SwForeignKey *
sw_foreign_key_of(Oid constraint_id)
{
	if (unlikely(keys_generation != generation || keys_by_id == NULL))
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(SwForeignKey)};

		hash_destroy(keys_by_id);
		keys_by_id = NULL;
		keys_by_id = hash_create("shardwright foreign keys", 16, &control, HASH_ELEM | HASH_BLOBS);
		keys_generation = generation;
	}

	SwForeignKey *entry = hash_search(keys_by_id, &constraint_id, HASH_FIND, NULL);

	if (unlikely(entry == NULL))
	{
		SwForeignKey key;

		if (!sw_foreign_key_read(constraint_id, &key))
			elog(ERROR, "cache lookup failed for constraint %u", constraint_id);
		entry = hash_search(keys_by_id, &constraint_id, HASH_ENTER, NULL);
		*entry = key;
	}
	return entry;
}

int
sw_foreign_key_values(const SwForeignKey *key, SwKeyEnd end, TupleTableSlot *row, Datum *values,
					  bool *nulls)
{
	int null_count = 0;

	for (int i = 0; i < key->count; i++)
	{
		values[i] = slot_getattr(row, key->columns[end][i], &nulls[i]);
		null_count += nulls[i];
	}
	return null_count;
}

int
sw_foreign_key_assigned(const SwForeignKey *key, CmdType command, const AttrNumber **columns)
{
	bool some = command == CMD_DELETE && key->cleared_count > 0;

	*columns = some ? key->cleared : key->columns[SW_END_CHILD];
	return some ? key->cleared_count : key->count;
}

SwKeySet *
sw_foreign_key_new_set(const SwForeignKey *key, SwKeyEnd end, bool doubled)
{
	Oid types[SW_KEY_MAX_WIDTH];

	for (int i = 0; i < key->count; i++)
		types[i] = types[key->count + i] = get_atttype(key->relids[end], key->columns[end][i]);
	return sw_key_set_create(doubled ? 2 * key->count : key->count, types);
}

static Oid
collation_of(const SwForeignKey *key, SwKeyEnd end, int column)
{
	return sw_key_collation(key->relids[end], key->columns[end][column]);
}

/* Where the parent takes strings of different bytes for equal, so must a search for children. */
static Oid
imposed_collation(const SwForeignKey *key, int column)
{
	Oid collation = collation_of(key, SW_END_PARENT, column);

	if (!OidIsValid(collation) || collation == collation_of(key, SW_END_CHILD, column) ||
		get_collation_isdeterministic(collation))
		return InvalidOid;
	return collation;
}

SwKeyMatch
sw_foreign_key_match(const SwForeignKey *key, SwKeyEnd values, SwKeyEnd rows)
{
	SwKeyMatch match = {
		.relid = key->relids[rows], .count = key->count, .column_first = rows == SW_END_PARENT};

	for (int i = 0; i < key->count; i++)
	{
		match.columns[i] = key->columns[rows][i];
		match.operators[i] = values == rows ? key->equals[rows][i] : key->parent_equals_child[i];
		if (values == SW_END_PARENT && rows == SW_END_CHILD)
			match.collations[i] = imposed_collation(key, i);
	}
	return match;
}
