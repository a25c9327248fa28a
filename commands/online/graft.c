/*
 * Puts moved shards in their places: on the workers, and in the catalog.
 *
 * Attaching a shard reads it whole, but lets the parent's users go on, and they see nothing of it
 * before the commit. So that comes before the pause, which has only to rename and detach.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "system_rows.h"
#include "transfer.h"

/* An imported table has had another name, which its new worker may have given to something else. */
static SwRemoteName
name_on_target(const SwTable *table)
{
	if (table->key != InvalidAttrNumber)
		return table->remote;
	return (SwRemoteName){get_namespace_name(get_rel_namespace(table->relid)),
						  get_rel_name(table->relid)};
}

static SwTable *
table_on(const SwTable *table, int node_id)
{
	SwTable *copy = memcpy(palloc(sizeof(SwTable)), table, sizeof(SwTable));

	copy->remote = name_on_target(table);
	copy->node_ids = list_make1_int(node_id);
	return copy;
}

static SwTable *
staged_table(const SwPiece *piece)
{
	return ((SwSink *) linitial(piece->tap->sinks))->layout;
}

SwTap *
sw_graft_stage(SwTransfer *transfer, const SwShardMove *move, const SwTable *table, List *scripts)
{
	SwTable *staged = table_on(table, move->target_node);
	SwTap *tap = palloc(sizeof(SwTap));

	staged->remote.name = pstrdup(staged->remote.name);
	staged->remote.schema =
		sw_transfer_add_schema(transfer, sw_transfer_script(scripts, move->target_node));
	staged->key = InvalidAttrNumber;
	staged->shard_count = 1;
	staged->shards = palloc(sizeof(SwShard));
	staged->shards[0] = (SwShard){.node_id = move->target_node, .remote = staged->remote};
	*tap =
		(SwTap){table->relid, move->source_node,
				sw_catalog_quoted_name(move->source_node, &table->shards[move->shard_index].remote),
				list_make1(sw_sink_for_rows(staged))};
	return tap;
}

/* What a worker holds of a table above its rows. A parent without shards is much like a root. */
static SwShape *
frame_on(Oid relid, int node_id)
{
	SwShape *shape = sw_shape_of(relid);
	SwTable *table = table_on(shape->table, node_id);

	if (sw_has_shard_schemas(table))
	{
		shape->partition_key =
			psprintf("HASH (%s)", ((SwPart *) sw_shape_find(shape->columns, table->key))->name);
		shape->unlogged = false;
		table->is_root = true;
	}
	shape->table = table;
	shape->manifest = NULL;
	if (shape->parent != NULL)
		shape->parent = table_on(shape->parent, node_id);
	return shape;
}

/* A default partition is read again for each one that is attached after it. */
static int
compare_bounds(const ListCell *left, const ListCell *right)
{
	return (strcmp(((const SwShape *) lfirst(left))->bound, "DEFAULT") == 0) -
		   (strcmp(((const SwShape *) lfirst(right))->bound, "DEFAULT") == 0);
}

static bool
is_first_on_target(const List *pieces, const SwPiece *piece)
{
	ListCell *cell;

	foreach(cell, pieces)
	{
		const SwPiece *other = lfirst(cell);

		if (other->relid == piece->relid && other->move->target_node == piece->move->target_node)
			return other == piece && !list_member_int(sw_catalog_table(piece->relid)->node_ids,
													  piece->move->target_node);
	}
	return false;
}

/* An imported parent has its name on all workers, but its schema may be only on the first. */
static void
add_schema(SwScript *script, const SwTable *table)
{
	if (strcmp(table->remote.schema, get_namespace_name(get_rel_namespace(table->relid))) != 0)
		appendStringInfo(
			&script->sql, "CREATE SCHEMA IF NOT EXISTS %s;\n",
			quote_identifier(sw_catalog_schema_on(script->node_id, table->remote.schema)));
}

static void
add_frames(const List *pieces, List *scripts)
{
	List *partitions = NIL;
	ListCell *cell;

	foreach(cell, pieces)
	{
		const SwPiece *piece = lfirst(cell);

		if (!is_first_on_target(pieces, piece))
			continue;

		SwShape *frame = frame_on(piece->relid, piece->move->target_node);

		if (frame->table->is_root)
		{
			add_schema(sw_transfer_script(scripts, piece->move->target_node), frame->table);
			sw_diff_create(scripts, frame);
			sw_diff_complete(scripts, frame);
		}
		else
			frame->table = staged_table(piece);
		if (frame->parent != NULL)
			partitions = lappend(partitions, frame);
	}
	list_sort(partitions, compare_bounds);
	foreach(cell, partitions)
		sw_diff_attach(scripts, lfirst(cell));
}

void
sw_graft_attach(const SwTransfer *transfer, const List *pieces)
{
	List *scripts = sw_transfer_scripts(transfer);
	ListCell *cell;

	add_frames(pieces, scripts);
	foreach(cell, pieces)
	{
		const SwPiece *piece = lfirst(cell);
		const SwTable *table = sw_catalog_table(piece->relid);
		int target = piece->move->target_node;

		if (sw_has_shard_schemas(table))
			appendStringInfo(
				&sw_transfer_script(scripts, target)->sql,
				"ALTER TABLE %s ATTACH PARTITION %s FOR VALUES WITH (MODULUS %d, REMAINDER %d);\n",
				sw_catalog_quoted_name(target, &table->remote),
				sw_catalog_quoted_name(target, &staged_table(piece)->remote), table->shard_count,
				piece->move->shard_index);
	}
	sw_scripts_run(scripts);
}

static void
retire_source(SwTransfer *transfer, const SwPiece *piece, SwScript *script)
{
	const SwTable *table = sw_catalog_table(piece->relid);
	const SwTable *above = sw_has_shard_schemas(table) ? table : NULL;

	if (above == NULL && get_rel_relispartition(piece->relid))
		above = sw_catalog_table(get_partition_parent(piece->relid, false));
	if (above != NULL)
		appendStringInfo(&script->sql, "ALTER TABLE %s DETACH PARTITION %s;\n",
						 sw_catalog_quoted_name(script->node_id, &above->remote), piece->tap->name);
	sw_transfer_retire(transfer, script, &table->shards[piece->move->shard_index]);
}

static void
name_target(const SwPiece *piece, SwScript *script)
{
	const SwTable *table = sw_catalog_table(piece->relid);
	const SwRemoteName *staged = &staged_table(piece)->remote;

	if (sw_has_shard_schemas(table))
		appendStringInfo(&script->sql, "ALTER SCHEMA %s RENAME TO %s;\n", staged->schema,
						 quote_identifier(table->shards[piece->move->shard_index].remote.schema));
	else
		appendStringInfo(
			&script->sql, "ALTER TABLE %s SET SCHEMA %s;\n",
			sw_catalog_quoted_name(script->node_id, staged),
			quote_identifier(sw_catalog_schema_on(script->node_id, name_on_target(table).schema)));
}

static void
point_partition(const SwPiece *piece)
{
	Relation parent = table_open(piece->relid, NoLock);
	Oid partition = RelationGetPartitionDesc(parent, true)->oids[piece->move->shard_index];
	Relation foreign_tables = table_open(ForeignTableRelationId, RowExclusiveLock);
	HeapTuple row = sw_system_row(FOREIGNTABLEREL, partition);
	Form_pg_foreign_table form = (Form_pg_foreign_table) GETSTRUCT(row);
	Oid server = sw_catalog_node(piece->move->target_node)->server;

	changeDependencyFor(RelationRelationId, partition, ForeignServerRelationId, form->ftserver,
						server);
	form->ftserver = server;
	CatalogTupleUpdate(foreign_tables, &row->t_self, row);
	table_close(foreign_tables, RowExclusiveLock);
	table_close(parent, NoLock);
}

/* Writing the layout's row is also what tells older snapshots that they would miss the rows. */
static void
record_table(const SwTable *old, const List *pieces, List *scripts)
{
	SwRemoteName name = name_on_target(old);
	List *indexes = NIL;
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, pieces)
	{
		const SwPiece *piece = lfirst(cell);

		if (piece->relid != old->relid)
			continue;
		indexes = lappend_int(indexes, piece->move->shard_index);
		targets = lappend_int(targets, piece->move->target_node);
		if (!old->is_root)
			point_partition(piece);
	}
	sw_store_run("UPDATE shardwright.shard SET node_id = target "
				 "FROM unnest($2, $3) m (index, target) "
				 "WHERE layout_id = $1 AND shard_index = index",
				 "ill", old->layout_id, indexes, targets);
	sw_store_run("DELETE FROM shardwright.imported WHERE layout_id = $1", "i", old->layout_id);
	sw_store_rename_table(old, &name);
	foreach(cell, scripts)
	{
		if (!list_member_int(sw_catalog_table(old->relid)->node_ids,
							 ((SwScript *) lfirst(cell))->node_id))
			sw_diff_drop(list_make1(lfirst(cell)), old);
	}
}

void
sw_graft_swap(SwTransfer *transfer, const List *pieces)
{
	List *scripts = sw_transfer_scripts(transfer);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, pieces)
	{
		const SwPiece *piece = lfirst(cell);

		relids = list_append_unique_oid(relids, piece->relid);
		if (piece->tap == NULL)
			continue;
		retire_source(transfer, piece, sw_transfer_script(scripts, piece->move->source_node));
		sw_sink_finish(transfer, linitial(piece->tap->sinks), scripts);
		name_target(piece, sw_transfer_script(scripts, piece->move->target_node));
	}
	foreach(cell, relids)
		record_table(sw_catalog_table(lfirst_oid(cell)), pieces, scripts);
	foreach(cell, relids)
		sw_diff_manifest(scripts, sw_shape_of(lfirst_oid(cell)));
	sw_scripts_run(scripts);
}
