/*
 * What a statement's changes at either end of a foreign key call for.
 *
 * A check asks whether any child with the key is left without a parent, so it needs no record of
 * what has become of a row since it was written. Writers of children lock the parent; a writer of
 * the parent has waited for those locks by the time it looks for children.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "foreign_key.h"

/* One firing of a trigger. */
typedef struct Firing
{
	SwForeignKey key;
	SwKeyEnd end;
	CmdType command;
	char action; /* on the parent's end */
	SwNextRow next;
	void *rows;
	MemoryContext row_memory;
	bool ended;
	int node_id; /* where the first child row lies, if that is on a worker */
} Firing;

static bool
keeps_key(const SwForeignKey *key, SwKeyEnd end, TupleTableSlot *row, const Datum *values)
{
	for (int i = 0; i < key->count; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(row->tts_tupleDescriptor, key->columns[end][i] - 1);
		bool isnull;
		Datum value = slot_getattr(row, key->columns[end][i], &isnull);

		if (isnull || !datum_image_eq(value, values[i], column->attbyval, column->attlen))
			return false;
	}
	return true;
}

bool
sw_foreign_key_concerns(const SwForeignKey *key, SwKeyEnd end, TupleTableSlot *old_row,
						TupleTableSlot *new_row)
{
	TupleTableSlot *other = end == SW_END_CHILD ? old_row : new_row;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	int null_count =
		sw_foreign_key_values(key, end, end == SW_END_CHILD ? new_row : old_row, values, nulls);

	if (null_count > 0)
		return end == SW_END_CHILD && key->match_full && null_count < key->count;
	return other == NULL || !keeps_key(key, end, other, values);
}

/* The keys that no parent has. Those that one has are locked. */
static SwKeySet *
without_parents(const SwForeignKey *key, SwKeyEnd values, const SwKeySet *keys, int node_id)
{
	bool *missing = palloc0(keys->count * sizeof(bool));
	SwKeySet *left = sw_key_set_create(keys->width, keys->types);

	if (!sw_foreign_key_lock_parents_remotely(key, values, keys, node_id, missing))
		sw_foreign_key_lock_parents_here(key, values, keys, missing);
	for (int i = 0; i < keys->count; i++)
	{
		if (missing[i])
			sw_key_set_append(left, sw_key_values(keys, i), sw_key_nulls(keys, i));
	}
	return left;
}

/* The position of the first key in the range that a child has, or -1. */
static int
first_with_child(const SwForeignKey *key, SwKeyEnd values, const SwKeySet *keys, int first,
				 int count)
{
	SwKeySet range = sw_key_set_slice(keys, first, count);

	if (count == 0 || !sw_foreign_key_any_child(key, values, &range))
		return -1;
	if (count == 1)
		return first;

	int found = first_with_child(key, values, keys, first, count / 2);

	return found >= 0 ? found
					  : first_with_child(key, values, keys, first + count / 2, count - count / 2);
}

/* Looking for the child could take a serializable transaction to a second node. */
static bool
child_surely_remains(const SwForeignKey *key)
{
	return IsolationIsSerializable() && !key->deferrable;
}

static void
check_children(const SwForeignKey *key, SwKeySet *keys, int node_id)
{
	SwKeySet *orphans = without_parents(key, SW_END_CHILD, keys, node_id);
	int position = orphans->count > 0 && child_surely_remains(key)
					   ? 0
					   : first_with_child(key, SW_END_CHILD, orphans, 0, orphans->count);

	if (position >= 0)
		sw_foreign_key_report(key, SW_END_CHILD, FKCONSTR_ACTION_NOACTION, orphans, position);
}

static void
check_mixed_nulls(const SwForeignKey *key, const Datum *values, const bool *nulls)
{
	SwKeySet *mixed = sw_foreign_key_new_set(key, SW_END_CHILD, false);

	sw_key_set_append(mixed, values, nulls);
	if (child_surely_remains(key) || sw_foreign_key_any_child(key, SW_END_CHILD, mixed))
		sw_foreign_key_report_mixed_nulls(key);
}

static int
node_of(Oid relid, TupleTableSlot *row)
{
	const SwTable *table = sw_catalog_distributed_table(relid);

	return table != NULL ? table->shards[sw_key_shard_of_row(table, row)].node_id : SW_EVERY_NODE;
}

/* One statement must pass on all new keys, or a child could be changed twice. */
static bool
passes_keys_on(const Firing *firing)
{
	return firing->command == CMD_UPDATE && firing->action == FKCONSTR_ACTION_CASCADE;
}

static SwKeySet *
gather(Firing *firing)
{
	const SwForeignKey *key = &firing->key;
	SwKeySet *keys = sw_foreign_key_new_set(key, firing->end, passes_keys_on(firing));
	Datum values[SW_KEY_MAX_WIDTH];
	bool nulls[SW_KEY_MAX_WIDTH];
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	while (passes_keys_on(firing) || !sw_key_set_is_full(keys))
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(firing->row_memory);
		firing->ended = !firing->next(firing->rows, &old_row, &new_row);
		MemoryContextSwitchTo(keys->memory);
		if (firing->ended)
			break;
		if (firing->end == SW_END_CHILD && keys->count == 0)
			firing->node_id = node_of(key->relids[SW_END_CHILD], new_row);
		if (passes_keys_on(firing))
			(void) sw_foreign_key_values(key, SW_END_PARENT, new_row, values + key->count,
										 nulls + key->count);
		if (sw_foreign_key_values(key, firing->end, firing->end == SW_END_CHILD ? new_row : old_row,
								  values, nulls) > 0)
			check_mixed_nulls(key, values, nulls);
		else
			(void) sw_key_set_add(keys, values, nulls);
	}
	return keys;
}

/* Returns the keys that must have no children, as another parent may have taken some over. */
static const SwKeySet *
refuse_children(const SwForeignKey *key, char action, const SwKeySet *keys)
{
	bool may_substitute = action != FKCONSTR_ACTION_RESTRICT;

	/* Commonly there are no children, which one query shows. */
	if (!IsolationUsesXactSnapshot() && may_substitute &&
		!sw_foreign_key_any_child(key, SW_END_PARENT, keys))
		return keys;
	if (may_substitute)
		keys = without_parents(key, SW_END_PARENT, keys, SW_EVERY_NODE);

	int position = first_with_child(key, SW_END_PARENT, keys, 0, keys->count);

	if (position >= 0)
		sw_foreign_key_report(key, SW_END_PARENT, action, keys, position);
	return keys;
}

static bool
is_local_partition(Oid relid)
{
	return get_rel_relispartition(relid) && sw_catalog_distributed_table(relid) == NULL;
}

static void
follow_parents(const Firing *firing, const SwKeySet *keys)
{
	const SwForeignKey *key = &firing->key;
	char action = firing->action;
	bool acts = sw_foreign_key_acts(action);

	/* There PostgreSQL's own triggers do the rest: only they can tell a move from a deletion. */
	if (is_local_partition(key->relids[SW_END_PARENT]))
	{
		if (IsolationUsesXactSnapshot())
			sw_foreign_key_crosscheck(key, FKCONSTR_ACTION_CASCADE, keys);
		return;
	}
	sw_foreign_key_await_checkers(key, keys);
	if (acts)
		sw_foreign_key_act(key, firing->command, keys);

	/* The default may be the very key that has gone. */
	if (!acts || action == FKCONSTR_ACTION_SETDEFAULT)
		keys = refuse_children(key, action, keys);
	if (IsolationUsesXactSnapshot() && keys->count > 0)
		sw_foreign_key_crosscheck(key, action, keys);
}

/* A snapshot that is older than a shard's move would miss its rows. */
static void
lock_other_end(Oid relid)
{
	LockRelationOid(relid, RowShareLock);
	if (IsolationUsesXactSnapshot() && sw_catalog_distributed_table(relid) != NULL &&
		sw_catalog_predates_layout(relid, GetTransactionSnapshot()))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent move of table \"%s\"",
							   get_rel_name(relid)),
						errhint("Retry the transaction.")));
}

void
sw_foreign_key_enforce(Oid constraint_id, SwKeyEnd end, CmdType command, SwNextRow next, void *rows)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright keys", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Firing firing = {.key = *sw_foreign_key_of(constraint_id),
					 .end = end,
					 .command = command,
					 .next = next,
					 .rows = rows,
					 .row_memory = caller};

	lock_other_end(firing.key.relids[end == SW_END_CHILD ? SW_END_PARENT : SW_END_CHILD]);
	if (end == SW_END_PARENT)
		firing.action = sw_foreign_key_action(&firing.key, command);
	while (!firing.ended)
	{
		SwKeySet *keys = gather(&firing);

		if (keys->count > 0 && end == SW_END_CHILD)
			check_children(&firing.key, keys, firing.node_id);
		else if (keys->count > 0)
			follow_parents(&firing, keys);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
