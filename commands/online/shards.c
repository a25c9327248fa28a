/*
 * Moving shards to other workers, each with its co-located ones.
 *
 * The moves of one group share a transfer. Its tables are locked against DDL throughout, but new
 * ones may join the group, and are then taken along.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "convert.h"
#include "haul.h"
#include "import.h"
#include "point.h"
#include "progress.h"
#include "ship.h"
#include "transfer.h"

/* Each takes a millisecond or two of the pause. */
#define MOST_SHARDS_A_SWITCH 64

typedef struct Order
{
	SwTransferMode mode;
	int count;
	SwShardMove moves[FLEXIBLE_ARRAY_MEMBER];
} Order;

typedef struct Batch
{
	int colocation_id;
	List *moves;
	SwTransfer *transfer;
	List *relids;
	List *pieces;
	List *newest; /* the pieces that have yet to be copied */
} Batch;

PGDLLEXPORT void sw_online_move_main(Datum segment);

static List *
unlocked_tables(const Batch *batch)
{
	return list_difference_oid(sw_store_group_tables(batch->colocation_id), batch->relids);
}

static void
check_source(const SwShardMove *move, const SwTable *table)
{
	const SwShard *shard = &table->shards[move->shard_index];
	const SwNode *source = sw_catalog_node(move->source_node);

	if (shard->node_id != move->source_node)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("shard " INT64_FORMAT " is not on worker %s:%d", shard->id,
							   source->host, source->port),
						errhint("citus_shards says where it is.")));
}

void
sw_shards_check_owner(const List *relids)
{
	ListCell *cell;

	foreach(cell, sw_membership_is_administrator() ? NIL : relids)
		sw_convert_require_owner(lfirst_oid(cell));
}

static void
keep_writers_out(void *relids)
{
	sw_job_lock(relids, ExclusiveLock);
}

/* Returns the tables that it has added to the batch. Some may leave the group while it waits. */
static List *
lock_new_tables(Batch *batch)
{
	List *wanted = unlocked_tables(batch);

	sw_shards_check_owner(wanted);
	sw_job_lock(wanted, ShareUpdateExclusiveLock);

	List *added = list_difference_oid(wanted, list_difference_oid(wanted, unlocked_tables(batch)));

	sw_job_unlock(list_difference_oid(wanted, added), ShareUpdateExclusiveLock);
	sw_shards_check_owner(added);
	batch->relids = list_concat(batch->relids, added);
	if (!batch->transfer->blocks_writes || added == NIL)
		return added;

	SwPause *pause = sw_pause_create(added, ExclusiveLock);

	pause->insists = true;
	while (!sw_pause_try(pause, keep_writers_out, added))
		continue;
	sw_pause_end();
	return added;
}

static void
make_way(const Batch *batch, const List *relids)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, batch->moves)
		targets = lappend_int(targets, ((const SwShardMove *) lfirst(cell))->target_node);
	foreach(cell, targets != NIL ? relids : NIL)
		sw_import_make_way_on(lfirst_oid(cell), targets);
}

/* Returns the taps. */
static List *
stage(Batch *batch, const List *relids)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	List *taps = NIL;
	ListCell *relid;
	ListCell *move;

	batch->newest = NIL;
	foreach(relid, relids)
	{
		const SwTable *table = sw_catalog_table(lfirst_oid(relid));

		sw_import_check_replaceable(table);
		sw_objects_provide(scripts, table->relid);
		foreach(move, batch->moves)
		{
			SwPiece *piece = palloc(sizeof(SwPiece));

			*piece = (SwPiece){table->relid, lfirst(move)};
			check_source(piece->move, table);
			batch->pieces = lappend(batch->pieces, piece);
			if (table->is_root)
				continue;
			piece->tap = sw_graft_stage(batch->transfer, piece->move, table, scripts);
			taps = lappend(taps, piece->tap);
			batch->newest = lappend(batch->newest, piece);
		}
	}
	sw_scripts_run(scripts);
	return taps;
}

static const char *
copy_format(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	bool binary = true;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		binary = binary && (column->attisdropped || sw_ship_type_is_binary(column->atttypid));
	}
	table_close(relation, NoLock);
	return binary ? "binary" : "text";
}

/* One transaction makes the table and fills it, so its rows are frozen and need no VACUUM. */
static SwHaul *
plan_haul(const SwTransfer *transfer, const SwTap *tap)
{
	const SwSink *sink = linitial(tap->sinks);
	int target = sink->layout->shards[0].node_id;
	char *name = sw_catalog_quoted_name(target, &sink->layout->remote);
	const char *format = copy_format(tap->relid);
	List *scripts = sw_transfer_scripts(transfer);
	StringInfo sql = &sw_transfer_script(scripts, target)->sql;
	SwShape *shape = sw_shape_of(tap->relid);
	SwHaul *haul = palloc(sizeof(SwHaul));

	shape->table = sink->layout;
	shape->manifest = NULL;
	appendStringInfoString(sql, sw_capture_print_settings("SET LOCAL", ";"));
	sw_diff_create(scripts, shape);
	appendStringInfo(sql, "COPY %s %s FROM STDIN (FORMAT %s, FREEZE);\n", name,
					 sw_sink_print_columns(sink), format);
	sw_diff_complete(scripts, shape);
	appendStringInfo(sql, "ANALYZE %s", name);
	*haul = (SwHaul){tap->node_id,
					 psprintf("%sCOPY %s TO STDOUT (FORMAT %s)",
							  sw_instant_opening(&transfer->instant, tap->node_id),
							  sw_sink_print_source(sink, tap->name), format),
					 target, sql->data};
	return haul;
}

static void
count_rows(int64 rows, uint64 bytes)
{
	sw_progress_count(rows, bytes);
	if (rows > 0)
		sw_point_pass(SW_POINT_MOVING_ROWS);
}

static void
copy_rows(void *argument)
{
	const Batch *batch = argument;
	List *hauls = NIL;
	ListCell *cell;

	foreach(cell, batch->newest)
		hauls = lappend(hauls, plan_haul(batch->transfer, ((const SwPiece *) lfirst(cell))->tap));
	sw_progress_phase(linitial_oid(batch->relids), SW_PHASE_MOVING);
	sw_haul_run(hauls, count_rows);
}

/* Only the locks on the tables settle where their shards are. */
static void
drop_outdated_moves(Batch *batch)
{
	List *placement = sw_store_group_placement(batch->colocation_id);
	ListCell *cell;

	foreach(cell, placement != NIL ? batch->moves : NIL)
	{
		const SwShardMove *move = lfirst(cell);

		if (move->optional && list_nth_int(placement, move->shard_index) != move->source_node)
			batch->moves = foreach_delete_current(batch->moves, cell);
	}
}

/* Returns whether anything is left to move. */
static bool
take_in_new_tables(Batch *batch)
{
	sw_job_begin();

	List *relids = lock_new_tables(batch);

	drop_outdated_moves(batch);
	make_way(batch, relids);

	List *taps = stage(batch, relids);

	sw_job_commit();
	if (taps != NIL)
		sw_capture_and_copy(batch->transfer, relids, taps, copy_rows, batch);
	return batch->moves != NIL;
}

static void
attach(void *argument)
{
	const Batch *batch = argument;

	sw_graft_attach(batch->transfer, batch->pieces);
}

static bool
has_all_tables(void *batch)
{
	return unlocked_tables(batch) == NIL;
}

/* The group's lock is held by those who are adding a table, with the old placement. */
static void
swap(void *argument)
{
	const Batch *batch = argument;

	if (!sw_lock_group_if_unused(batch->colocation_id) || !has_all_tables(argument))
		sw_pause_give_up();
	sw_graft_swap(batch->transfer, batch->pieces);
	sw_store_run("UPDATE shardwright.tenant SET node_id = $2 WHERE colocation_id = $1", "ii",
				 batch->colocation_id, ((const SwShardMove *) linitial(batch->moves))->target_node);
}

static void
move_batch(Batch *batch, SwTransferMode mode)
{
	SwLockNeed group = {sw_lock_group_tag(batch->colocation_id), ExclusiveLock};
	SwSwitch plan = {.argument = batch,
					 .prepare = attach,
					 .swap = swap,
					 .is_complete = has_all_tables,
					 .needs = list_make1(&group)};
	List *node_ids = NIL;
	ListCell *cell;

	sw_progress_phase(InvalidOid, SW_PHASE_CREATING);
	sw_job_begin();
	foreach(cell, batch->moves)
	{
		const SwShardMove *move = lfirst(cell);

		/* The worker of a schema without tables may be gone. */
		if (sw_store_node_has_shards(move->source_node))
			node_ids = list_append_unique_int(node_ids, move->source_node);
		node_ids = list_append_unique_int(node_ids, move->target_node);
	}
	plan.transfer = batch->transfer = sw_transfer_begin(node_ids);
	batch->transfer->blocks_writes = mode == SW_TRANSFER_BLOCK_WRITES;
	sw_job_commit();
	while (take_in_new_tables(batch))
	{
		plan.relids = batch->relids;
		if (sw_switch_run(&plan))
			break;
	}
	sw_job_begin();
	if (batch->transfer->blocks_writes)
		sw_job_unlock(batch->relids, ExclusiveLock);
	sw_job_unlock(batch->relids, ShareUpdateExclusiveLock);
	sw_job_commit();
	sw_transfer_end(batch->transfer);
}

static bool
moves_shard(const List *moves, int shard_index)
{
	ListCell *cell;

	foreach(cell, moves)
	{
		if (((const SwShardMove *) lfirst(cell))->shard_index == shard_index)
			return true;
	}
	return false;
}

/* Takes moves of the first one's group out of the list. A shard's second move has to wait. */
static List *
take_batch(List **waiting)
{
	int colocation_id = ((const SwShardMove *) linitial(*waiting))->colocation_id;
	List *moves = NIL;
	ListCell *cell;

	sw_job_begin();

	int tables = list_length(sw_store_group_tables(colocation_id));

	sw_job_commit();
	foreach(cell, *waiting)
	{
		SwShardMove *move = lfirst(cell);

		if (move->colocation_id != colocation_id)
			continue;
		if (moves_shard(moves, move->shard_index) ||
			(moves != NIL && (list_length(moves) + 1) * tables > MOST_SHARDS_A_SWITCH))
			break;
		moves = lappend(moves, move);
		*waiting = foreach_delete_current(*waiting, cell);
	}
	return moves;
}

static void
move_all(void *argument)
{
	Order *order = argument;
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright moves", ALLOCSET_DEFAULT_SIZES);
	List *waiting = NIL;

	for (int i = 0; i < order->count; i++)
		waiting = lappend(waiting, &order->moves[i]);
	MemoryContextSwitchTo(memory);
	while (waiting != NIL)
	{
		Batch batch = {.moves = take_batch(&waiting)};

		batch.colocation_id = ((const SwShardMove *) linitial(batch.moves))->colocation_id;
		move_batch(&batch, order->mode);
		MemoryContextReset(memory);
	}
}

void
sw_online_move_main(Datum segment)
{
	sw_job_main(segment, move_all);
}

void
sw_online_move_shards(const List *moves, SwTransferMode mode, const char *command)
{
	Size size = offsetof(Order, moves) + list_length(moves) * sizeof(SwShardMove);
	Order *order = palloc(size);
	ListCell *cell;

	sw_job_check_caller(command);
	sw_lock_nodes(ShareLock);
	order->mode = mode;
	order->count = 0;
	foreach(cell, moves)
	{
		const SwShardMove *move = lfirst(cell);

		if (move->source_node != move->target_node)
			order->moves[order->count++] = *move;
	}
	if (order->count > 0)
		sw_job_run("sw_online_move_main", command, order, size);
}
