/*
 * A write to a root, as far as it concerns the leaves.
 *
 * As in core, a row that leaves its partition is deleted there and inserted in another, with the
 * triggers of both.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "utils/rel.h"

#include "compat.h"
#include "routed.h"
#include "router.h"

typedef struct Leaf
{
	Oid relid;
	const SwTable *table;
	int first_shard; /* among those of the write */
	ResultRelInfo *target;
	SwEvents *events;
	AttrNumber *map;
	TupleTableSlot *checked; /* may hold the values of the root's new row */
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;
} Leaf;

struct SwRouted
{
	EState *estate;
	ResultRelInfo *root;
	List *commands;
	const Bitmapset *assigned;
	SwEvents **events;
	SwRouter *router;
	HTAB *leaves;
	SwTable table;
	int shard_capacity;
};

static int
add_shards(SwRouted *routed, const SwTable *table)
{
	int first = routed->table.shard_count;

	routed->table.shard_count += table->shard_count;
	if (routed->table.shard_count > routed->shard_capacity)
	{
		routed->shard_capacity = 2 * routed->table.shard_count;
		routed->table.shards =
			repalloc(routed->table.shards, routed->shard_capacity * sizeof(SwShard));
	}
	memcpy(&routed->table.shards[first], table->shards, table->shard_count * sizeof(SwShard));
	return first;
}

SwRouted *
sw_routed_begin(EState *estate, ResultRelInfo *root, const List *commands,
				const Bitmapset *assigned, SwEvents **events)
{
	const SwTable *table = sw_catalog_table(RelationGetRelid(root->ri_RelationDesc));
	SwRouted *routed = palloc(sizeof(SwRouted));
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Leaf), .hcxt = CurrentMemoryContext};

	*routed = (SwRouted){estate, root, list_copy(commands), assigned, events, .table = *table};
	routed->router = sw_router_create(table->relid, RowExclusiveLock);
	routed->leaves =
		hash_create("shardwright leaves", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	routed->table.shard_count = 0;
	routed->table.shards = palloc(sizeof(SwShard));
	(void) add_shards(routed, table);

	/* For the rows that an update moves. */
	if (list_member_int(commands, CMD_UPDATE))
		routed->commands =
			list_concat_unique_int(routed->commands, list_make2_int(CMD_INSERT, CMD_DELETE));
	return routed;
}

const SwTable *
sw_routed_table(const SwRouted *routed)
{
	return &routed->table;
}

static TupleTableSlot *
make_slot(const SwRouted *routed, Relation relation)
{
	TupleTableSlot *slot =
		ExecInitExtraTupleSlot(routed->estate, RelationGetDescr(relation), &TTSOpsVirtual);

	slot->tts_tableOid = RelationGetRelid(relation);
	return slot;
}

static Leaf
open_leaf(SwRouted *routed, Oid relid)
{
	EState *estate = routed->estate;
	Relation relation = table_open(relid, NoLock);
	Leaf leaf = {relid, sw_catalog_table(relid), .target = makeNode(ResultRelInfo)};
	Bitmapset *assigned = NULL;

	/* The executor closes these. */
	InitResultRelInfo(leaf.target, relation, 0, routed->root, estate->es_instrument);
	estate->es_trig_target_relations = lappend(estate->es_trig_target_relations, leaf.target);
	sw_compat_map_root_to_partition(leaf.target);

	leaf.first_shard = add_shards(routed, leaf.table);
	leaf.map = sw_router_map_columns(relation, routed->table.relid);
	leaf.checked = make_slot(routed, relation);
	leaf.old_row = make_slot(routed, relation);
	leaf.new_row = make_slot(routed, relation);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		if (bms_is_member(leaf.map[i], routed->assigned))
			assigned = bms_add_member(assigned, i + 1);
	}
	leaf.events =
		sw_events_begin_leaf(routed->events, estate, leaf.target, routed->commands, assigned);
	return leaf;
}

static Leaf *
leaf_of(SwRouted *routed, TupleTableSlot *row)
{
	Oid relid = sw_router_find(routed->router, row, false);
	Leaf *known = hash_search(routed->leaves, &relid, HASH_FIND, NULL);

	if (known != NULL)
		return known;

	MemoryContext caller = MemoryContextSwitchTo(routed->estate->es_query_cxt);
	Leaf leaf = open_leaf(routed, relid);

	MemoryContextSwitchTo(caller);
	return memcpy(hash_search(routed->leaves, &relid, HASH_ENTER, NULL), &leaf, sizeof(Leaf));
}

int
sw_routed_shard_of(SwRouted *routed, TupleTableSlot *row, Datum key, bool isnull)
{
	const Leaf *leaf = leaf_of(routed, row);

	return leaf->first_shard + sw_catalog_shard_of_key(leaf->table, key, isnull);
}

Oid
sw_routed_leaf_of(SwRouted *routed, TupleTableSlot *row)
{
	return leaf_of(routed, row)->relid;
}

/* The root's row keeps its memory, into which the leaf's may still point. */
static void
pass_back(const Leaf *leaf, TupleTableSlot *row)
{
	slot_getallattrs(leaf->checked);
	for (int i = 0; i < leaf->checked->tts_tupleDescriptor->natts; i++)
	{
		if (leaf->map[i] == InvalidAttrNumber)
			continue;
		row->tts_values[leaf->map[i] - 1] = leaf->checked->tts_values[i];
		row->tts_isnull[leaf->map[i] - 1] = leaf->checked->tts_isnull[i];
	}
}

static void
generate(const SwRouted *routed, const Leaf *leaf, CmdType command)
{
	const TupleConstr *constraints = leaf->checked->tts_tupleDescriptor->constr;

	leaf->checked->tts_tableOid = leaf->relid;
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(leaf->target, routed->estate, leaf->checked, command);
}

static void
check_constraints(const SwRouted *routed, const Leaf *leaf, TupleTableSlot *row, WCOKind policies)
{
	pass_back(leaf, row);
	if (routed->root->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(policies, routed->root, row, routed->estate);
	if (leaf->checked->tts_tupleDescriptor->constr != NULL)
		ExecConstraints(leaf->target, leaf->checked, routed->estate);
}

static bool
check_insert(SwRouted *routed, TupleTableSlot *row, WCOKind policies)
{
	if (routed->root->ri_RelationDesc->rd_rel->relispartition)
		(void) ExecPartitionCheck(routed->root, row, routed->estate, true);

	const Leaf *leaf = leaf_of(routed, row);
	bool fires = leaf->events != NULL && leaf->target->ri_TrigDesc->trig_insert_before_row;

	sw_router_convert(leaf->map, row, leaf->checked);
	if (fires && !ExecBRInsertTriggers(routed->estate, leaf->target, leaf->checked))
		return false;
	generate(routed, leaf, CMD_INSERT);
	check_constraints(routed, leaf, row, policies);
	if (fires)
		(void) ExecPartitionCheck(leaf->target, leaf->checked, routed->estate, true);
	return true;
}

static HeapTuple
old_tuple(const SwRouted *routed, const Leaf *leaf, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(routed->estate));
	HeapTuple tuple = ExecCopySlotHeapTuple(sw_router_convert(leaf->map, row, leaf->old_row));

	MemoryContextSwitchTo(caller);
	tuple->t_tableOid = leaf->relid;
	return tuple;
}

static bool
check_delete(const SwRouted *routed, const Leaf *leaf, TupleTableSlot *row)
{
	return leaf->events == NULL || !leaf->target->ri_TrigDesc->trig_delete_before_row ||
		   sw_compat_before_row_delete(routed->estate, leaf->target, old_tuple(routed, leaf, row));
}

bool
sw_routed_check(SwRouted *routed, TupleTableSlot *old_row, TupleTableSlot *new_row, bool may_move)
{
	if (old_row == NULL)
		return check_insert(routed, new_row, WCO_RLS_INSERT_CHECK);

	const Leaf *leaf = leaf_of(routed, old_row);

	if (new_row == NULL)
		return check_delete(routed, leaf, old_row);
	sw_router_convert(leaf->map, new_row, leaf->checked);
	if (leaf->events != NULL && leaf->target->ri_TrigDesc->trig_update_before_row &&
		!sw_compat_before_row_update(routed->estate, leaf->target, old_tuple(routed, leaf, old_row),
									 leaf->checked))
		return false;
	generate(routed, leaf, CMD_UPDATE);
	pass_back(leaf, new_row);
	if (sw_router_find(routed->router, new_row, true) == leaf->relid &&
		(!routed->root->ri_RelationDesc->rd_rel->relispartition ||
		 ExecPartitionCheck(routed->root, new_row, routed->estate, false)))
	{
		check_constraints(routed, leaf, new_row, WCO_RLS_UPDATE_CHECK);
		return true;
	}
	if (!may_move)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("invalid ON UPDATE specification"),
				 errdetail("The result tuple would appear in a different partition than the "
						   "original tuple.")));
	if (!check_delete(routed, leaf, old_row))
		return false;
	if (!check_insert(routed, new_row, WCO_RLS_UPDATE_CHECK))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("a trigger cannot skip a row that is moving into a partition of "
							   "distributed table \"%s\"",
							   RelationGetRelationName(routed->root->ri_RelationDesc)),
						errhint("Skip the row in a BEFORE UPDATE trigger, or delete it.")));
	return true;
}

static TupleTableSlot *
show(const Leaf *leaf, TupleTableSlot *row, TupleTableSlot *slot)
{
	return row != NULL ? sw_router_convert(leaf->map, row, slot) : NULL;
}

void
sw_routed_add_events(SwRouted *routed, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	const Leaf *leaf = leaf_of(routed, old_row != NULL ? old_row : new_row);
	const Leaf *to = old_row != NULL && new_row != NULL ? leaf_of(routed, new_row) : leaf;
	CmdType command = old_row == NULL ? CMD_INSERT : new_row == NULL ? CMD_DELETE : CMD_UPDATE;

	if (leaf->events == NULL && to->events == NULL)
		return;

	TupleTableSlot *old = show(leaf, old_row, leaf->old_row);
	TupleTableSlot *new = show(leaf, new_row, leaf->new_row);

	if (to != leaf)
		sw_events_add_move(leaf->events, old, new, to->events, show(to, new_row, to->new_row));
	else
		sw_events_add(leaf->events, command, old, new);
}
