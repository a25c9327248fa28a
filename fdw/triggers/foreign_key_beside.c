/*
 * The SQL by which a worker enforces a foreign key alone, when each child lies beside its parent.
 * The row that is being written has the alias of a statement's first table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "arrays.h"
#include "compat.h"
#include "deparse.h"
#include "foreign_key_beside.h"
#include "global_index.h"
#include "hierarchy.h"
#include "prune.h"

#define WRITTEN SW_TABLE_ALIAS "0"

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

static bool
parent_is_beside(const SwForeignKey *key)
{
	const SwTable *child = sw_catalog_distributed_table(key->relids[SW_END_CHILD]);
	const SwTable *parent = sw_catalog_table(key->relids[SW_END_PARENT]);

	if (child == NULL || parent == NULL || child->is_root ||
		(parent != child && sw_hierarchy_overlap(child, parent->relid)))
		return false;
	return parent->kind == SW_TABLE_REFERENCE ||
		   (parent->colocation_id == child->colocation_id && joins_shard_keys(key, child, parent) &&
			!sw_index_id_is_global(key->index_id));
}

static char *
written_column(Oid relid, AttrNumber attnum)
{
	return psprintf(WRITTEN ".%s", quote_identifier(get_attname(relid, attnum, false)));
}

/* One key without nulls, of the types of those columns. */
static SwKeySet *
any_key(Oid relid, const AttrNumber *columns, int count)
{
	Oid types[INDEX_MAX_KEYS];

	for (int i = 0; i < count; i++)
		types[i] = get_atttype(relid, columns[i]);

	SwKeySet *keys = sw_key_set_create(count, types);

	memset(keys->nulls, false, count);
	return keys;
}

/* Compares the match's table with those columns of the written row. NULL if no worker can. */
static char *
match_written(SwKeyMatch match, Oid relid, const AttrNumber *columns)
{
	SwKeySet *keys = any_key(relid, columns, match.count);

	if (!sw_key_match_ships(&match, keys, true))
		return NULL;
	for (int i = 0; i < match.count; i++)
		sw_key_match_column(&match, i, written_column(relid, columns[i]), relid, columns[i]);
	return sw_key_match_remotely(&match, keys);
}

/* The worker's function gives the values as the message, and the constraint's OID as the hint. */
static char *
rejection(const SwForeignKey *key, const char *values)
{
	return psprintf("shardwright.reject_key('%u', pg_catalog.concat_ws(', '%s))", key->id, values);
}

static void
describe_check(const SwForeignKey *key, SwKeyBeside *beside)
{
	Oid child = key->relids[SW_END_CHILD];
	const AttrNumber *columns = key->columns[SW_END_CHILD];
	char *nulls = "";
	char *values = "";

	if (key->match_full && key->count > 1)
		return;
	for (int i = 0; i < key->count; i++)
	{
		nulls = psprintf("%s%s IS NOT DISTINCT FROM NULL OR ", nulls,
						 written_column(child, columns[i]));
		values = psprintf("%s, %s", values, written_column(child, columns[i]));
	}
	beside->has_null = nulls;
	beside->is_parent =
		match_written(sw_foreign_key_match(key, SW_END_CHILD, SW_END_PARENT), child, columns);
	beside->reject_child = rejection(key, values);
}

static char *
match_old_key(const SwForeignKey *key, const char *alias)
{
	SwKeyMatch match = sw_foreign_key_match(key, SW_END_CHILD, SW_END_CHILD);

	match.alias = alias;
	return match_written(match, match.relid, key->columns[SW_END_CHILD]);
}

/*
 * A subquery still sees the version that its statement has replaced, unless somebody else replaced
 * that first. Then the key counts as changed.
 */
static void
look_up_old_version(const SwForeignKey *key, Oid primary_key, SwKeyBeside *beside)
{
	Oid child = key->relids[SW_END_CHILD];
	Relation index = index_open(primary_key, AccessShareLock);
	bool is_unique = index->rd_index->indimmediate && !sw_index_id_is_global(primary_key);
	SwKeyMatch identity = {.relid = child, .count = IndexRelationGetNumberOfKeyAttributes(index)};

	for (int i = 0; i < identity.count; i++)
	{
		identity.columns[i] = index->rd_index->indkey.values[i];
		identity.operators[i] = sw_index_operator(index, i, BTEqualStrategyNumber);
		beside->identity = bms_add_member(beside->identity, identity.columns[i]);
	}
	index_close(index, AccessShareLock);

	char *same_row = match_written(identity, child, identity.columns);
	char *same_key = match_old_key(key, "x");

	if (same_row != NULL && same_key != NULL && is_unique)
		beside->had_same_key =
			psprintf("%s AND %s AND x.xmax = " WRITTEN ".xmin", same_row, same_key);
}

char *
sw_foreign_key_note_removed(Oid relid, AttrNumber attnum, bool clear)
{
	/* The first character tells an empty string from no value. */
	return psprintf("pg_catalog.set_config('" SW_REMOVED_SETTING "', %s, true) IS NULL", attnum,
					clear ? "''"
						  : psprintf("'v' || %s::pg_catalog.text", written_column(relid, attnum)));
}

static bool
survives_as_text(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID ||
		   type == TEXTOID || type == VARCHAROID || type == UUIDOID;
}

static void
describe_removal(const SwForeignKey *key, SwKeyBeside *beside)
{
	const AttrNumber *columns = key->columns[SW_END_PARENT];
	SwKeyMatch match = sw_foreign_key_match(key, SW_END_PARENT, SW_END_CHILD);
	SwKeySet *keys = any_key(key->relids[SW_END_PARENT], columns, key->count);
	char *present = "";
	char *values = "";

	if (!sw_key_match_ships(&match, keys, true))
		return;
	for (int i = 0; i < key->count; i++)
	{
		char *setting =
			psprintf("pg_catalog.current_setting('" SW_REMOVED_SETTING "', true)", columns[i]);
		char *value = psprintf("pg_catalog.substr(NULLIF(%s, ''), 2)", setting);

		if (!survives_as_text(keys->types[i]))
			return;
		match.values[i] = psprintf("(SELECT %s::%s)", value, sw_array_type_name(keys->types[i]));
		present = psprintf("%s%s <> '' AND ", present, setting);
		values = psprintf("%s, %s", values, value);
	}
	beside->is_orphan = psprintf("%s%s", present, sw_key_match_remotely(&match, keys));
	beside->reject_parent = rejection(key, values);
}

static SwKeyBeside
describe(Oid constraint_id)
{
	SwKeyBeside beside = {.key = *sw_foreign_key_of(constraint_id)};

	if (!parent_is_beside(&beside.key))
		return beside;

	Relation child = table_open(beside.key.relids[SW_END_CHILD], NoLock);

	describe_check(&beside.key, &beside);
	describe_removal(&beside.key, &beside);
	list_free(RelationGetIndexList(child));
	if (SW_COMPAT_RETURNS_OLD_ROW)
		beside.had_same_key = match_old_key(&beside.key, "old");
	else if (OidIsValid(child->rd_pkindex))
		look_up_old_version(&beside.key, child->rd_pkindex, &beside);
	table_close(child, NoLock);
	return beside;
}

const SwKeyBeside *
sw_foreign_key_beside(Oid constraint_id)
{
	static MemoryContext memory = NULL;
	static HTAB *known = NULL;
	static uint64 generation = 0;

	if (known == NULL || generation != sw_catalog_generation())
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(SwKeyBeside)};

		known = NULL;
		if (memory != NULL)
			MemoryContextSetParent(memory, TopTransactionContext);
		memory = NULL;
		memory = control.hcxt = AllocSetContextCreate(CacheMemoryContext, "shardwright keys beside",
													  ALLOCSET_SMALL_SIZES);
		known = hash_create("keys", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		generation = sw_catalog_generation();
	}

	SwKeyBeside *entry = hash_search(known, &constraint_id, HASH_FIND, NULL);

	if (entry != NULL)
		return entry;

	MemoryContext caller = MemoryContextSwitchTo(memory);
	SwKeyBeside beside = describe(constraint_id);

	MemoryContextSwitchTo(caller);
	entry = hash_search(known, &constraint_id, HASH_ENTER, NULL);
	*entry = beside;
	return entry;
}
