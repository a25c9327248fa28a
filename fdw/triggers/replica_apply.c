/*
 * Applies a log of a master's changes to all its replicas at once.
 *
 * Replicas have the master's unique indexes, so order matters when an update changes a column of
 * one: then the changes are replayed as they were made. Otherwise each row's net change is enough,
 * and they go in sets.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "load.h"
#include "replica.h"

static void
load_rows(SwLoader *loader, Relation relation, const SwChange *changes, int64 count)
{
	TupleTableSlot *slot = table_slot_create(relation, NULL);

	for (int64 i = 0; i < count; i++)
	{
		ItemPointerData place = changes[i].new_row;

		for (int row = 0; row < changes[i].rows; row++, place.ip_posid++)
			sw_load_row(loader, sw_changes_fetch(relation, place, slot));
	}
	ExecDropSingleTupleTableSlot(slot);
}

static void
insert_rows(SwApplier *applier, const SwChange *changes, int64 count)
{
	int64 rows = 0;

	for (int64 i = 0; i < count; i++)
		rows += changes[i].rows;
	if (rows > SW_REPLICA_FEW_ROWS)
	{
		SwLoader *loader = sw_load_begin_replicas(applier->shape.relation, applier->node_ids);

		load_rows(loader, applier->shape.relation, changes, count);
		sw_load_finish(loader);
		return;
	}
	for (int64 i = 0; i < count; i++)
	{
		SwChange change = changes[i];

		for (int row = 0; row < changes[i].rows; row++, change.new_row.ip_posid++)
			sw_replica_send_row(applier, &change);
	}
}

/* The changes are all of one kind. */
static void
apply_run(SwApplier *applier, const SwChange *changes, int64 count)
{
	CmdType kind = sw_changes_kind(changes);

	if (kind == CMD_INSERT)
		insert_rows(applier, changes, count);
	else if (kind == CMD_DELETE || applier->shape.written != NIL)
	{
		MemoryContextSwitchTo(applier->set_memory);
		for (int64 done = 0; done < count; MemoryContextReset(applier->set_memory))
			done += sw_replica_send_some(applier, changes + done, count - done);
		MemoryContextSwitchTo(applier->memory);
	}
}

static bool
changes_conflict_column(SwApplier *applier, const SwChange *update)
{
	TupleTableSlot *before =
		sw_changes_fetch(applier->shape.relation, update->old_row, applier->old_row);
	TupleTableSlot *after =
		sw_changes_fetch(applier->shape.relation, update->new_row, applier->new_row);

	for (int attnum = -1; (attnum = bms_next_member(applier->shape.conflict, attnum)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(before->tts_tupleDescriptor, attnum - 1);
		bool was_null;
		bool is_null;
		Datum was = slot_getattr(before, attnum, &was_null);
		Datum is = slot_getattr(after, attnum, &is_null);

		if (was_null != is_null ||
			(!is_null && !datumIsEqual(was, is, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

static bool
needs_order(SwApplier *applier, const SwChangeLog *log)
{
	for (int64 i = 0; applier->shape.conflict != NULL && i < log->count; i++)
	{
		if (sw_changes_kind(&log->changes[i]) == CMD_UPDATE &&
			changes_conflict_column(applier, &log->changes[i]))
			return true;
	}
	return false;
}

static void
apply_log(SwApplier *applier, SwChangeLog *log)
{
	if (!applier->shape.keyed)
		sw_replica_note_write(&applier->shape);
	if (log->truncated)
		sw_replica_truncate(applier);
	if (!log->only_insertions)
	{
		sw_changes_expand(log);
		applier->in_order = needs_order(applier, log);
		if (!applier->in_order)
			sw_changes_condense(log);
		applier->may_chain = log->may_chain;
	}
	for (int64 start = 0, end = 0; start < log->count; start = end)
	{
		while (end < log->count &&
			   sw_changes_kind(&log->changes[end]) == sw_changes_kind(&log->changes[start]))
			end++;
		apply_run(applier, &log->changes[start], end - start);
	}
	sw_replica_confirm(applier);
}

static List *
all_node_ids(void)
{
	List *node_ids = NIL;
	ListCell *cell;

	foreach(cell, sw_catalog_nodes())
		node_ids = lappend_int(node_ids, ((const SwNode *) lfirst(cell))->id);
	return node_ids;
}

/* The replicas then store a bulk load while the master does. */
void
sw_replica_load_early(SwChangeLog *log)
{
	if (sw_catalog_nodes() == NIL)
		return;

	Relation relation = table_open(log->relid, NoLock);
	MemoryContext caller = MemoryContextSwitchTo(log->memory);

	if (log->loader == NULL)
		log->loader = sw_load_begin_replicas(relation, all_node_ids());
	MemoryContextSwitchTo(caller);
	load_rows(log->loader, relation, log->changes, log->count);
	sw_changes_empty(log);
	table_close(relation, NoLock);
}

void
sw_replica_apply(Relation relation, SwChangeLog *log)
{
	SwApplier applier = {.memory = CurrentMemoryContext, .node_ids = all_node_ids()};

	if (applier.node_ids == NIL)
		return;
	if (log->loader != NULL)
		sw_load_finish(log->loader);
	sw_replica_describe(&applier.shape, relation);
	applier.set_memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright replicated set",
											   ALLOCSET_DEFAULT_SIZES);
	applier.row_memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright replicated row",
											   ALLOCSET_DEFAULT_SIZES);
	applier.old_row = table_slot_create(relation, NULL);
	applier.new_row = table_slot_create(relation, NULL);
	apply_log(&applier, log);
	ExecDropSingleTupleTableSlot(applier.old_row);
	ExecDropSingleTupleTableSlot(applier.new_row);
}
