/*
 * The new tables of an online change of layout, and putting them in the place of the old.
 *
 * They are attached to each other from the start, so the switch reads no row. A global index that
 * only the new layout has gets its hidden table now, which is filled and replayed like the others.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "hierarchy.h"
#include "holding.h"
#include "keys.h"
#include "transfer.h"
#include "unique.h"

static const SwTable *
record_layout(const SwConversion *conversion)
{
	const SwTable *old = sw_catalog_table(conversion->relid);
	const SwPlacement *placement = &conversion->placement;

	if (old != NULL)
		sw_store_remove_table(old->layout_id);
	if (sw_hierarchy_is_partitioned(conversion->relid))
		sw_store_add_root(conversion->relid, placement->colocation_id, conversion->key,
						  placement->node_ids);
	else
		sw_store_add_table(conversion->relid, SW_TABLE_DISTRIBUTED, placement->colocation_id,
						   conversion->key, placement->node_ids);
	return sw_catalog_table(conversion->relid);
}

static SwRemoteName
copy_name(SwRemoteName name)
{
	return (SwRemoteName){pstrdup(name.schema), pstrdup(name.name)};
}

/* One that outlasts the transaction. */
static SwTable *
copy_layout(const SwTable *table)
{
	SwTable *copy = memcpy(palloc(sizeof(SwTable)), table, sizeof(SwTable));

	copy->remote = copy_name(table->remote);
	copy->node_ids = list_copy(table->node_ids);
	copy->shards = palloc(table->shard_count * sizeof(SwShard));
	for (int i = 0; i < table->shard_count; i++)
	{
		copy->shards[i] = table->shards[i];
		copy->shards[i].remote = copy_name(table->shards[i].remote);
	}
	if (table->key != InvalidAttrNumber)
		fmgr_info(table->key_hash.fn_oid, &copy->key_hash);
	return copy;
}

static const SwTable *
staged_layout(const List *members, Oid relid)
{
	ListCell *cell;

	foreach(cell, members)
	{
		if (((const SwMember *) lfirst(cell))->conversion->relid == relid)
			return ((const SwMember *) lfirst(cell))->shape->table;
	}
	elog(ERROR, "table %u takes no part in the transfer", relid);
}

void
sw_relayout_describe(SwTransfer *transfer, const List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		SwMember *member = lfirst(cell);
		SwTable *staged = copy_layout(record_layout(member->conversion));

		sw_eligible_check_parts(staged);
		staged->remote.schema = sw_transfer_add_schema(transfer, NULL);
		for (int i = 0; i < staged->shard_count; i++)
			staged->shards[i].remote.schema = sw_has_shard_schemas(staged)
												  ? sw_transfer_add_schema(transfer, NULL)
												  : staged->remote.schema;
		member->shape = sw_shape_of(staged->relid);
		member->shape->table = staged;
		member->shape->manifest = NULL;
		if (member->shape->parent != NULL)
			member->shape->parent = staged_layout(members, member->shape->parent->relid);
	}
}

static void
add_sinks(const SwTransfer *transfer, SwMember *member)
{
	SwTable *staged = unconstify(SwTable *, member->shape->table);
	List *index_ids = sw_keys_global_indexes(staged);
	ListCell *cell;

	member->sinks = list_make1(sw_sink_for_rows(staged));
	foreach(cell, index_ids)
	{
		Oid index_id = lfirst_oid(cell);

		if (OidIsValid(sw_unique_values_id(index_id)))
			continue;

		Oid values =
			sw_keys_create_values(staged, index_id, psprintf(SW_VALUES_SUFFIX, transfer->id));

		sw_job_lock(list_make1_oid(values), ShareUpdateExclusiveLock);
		member->index_ids = lappend_oid(member->index_ids, index_id);
		member->sinks = lappend(
			member->sinks, sw_sink_for_values(copy_layout(sw_catalog_table(values)), index_id));
	}
}

void
sw_relayout_create(const SwTransfer *transfer, const List *members, List *scripts)
{
	ListCell *cell;
	ListCell *node;

	foreach(cell, members)
	{
		const SwShape *shape = ((const SwMember *) lfirst(cell))->shape;

		foreach(node, shape->table->node_ids)
			appendStringInfo(&sw_transfer_script(scripts, lfirst_int(node))->sql,
							 "CREATE SCHEMA %s;\n", shape->table->remote.schema);
		sw_diff_create(scripts, shape);
		sw_diff_attach(scripts, shape);
	}
	sw_scripts_run(scripts);
	foreach(cell, members)
	{
		if (!((const SwMember *) lfirst(cell))->shape->table->is_root)
			add_sinks(transfer, lfirst(cell));
	}
}

static void
add_lock(List *scripts, const SwTable *table)
{
	List *holdings = sw_holding_list(scripts, table);
	ListCell *cell;

	foreach(cell, holdings)
		appendStringInfo(((SwHolding *) lfirst(cell))->sql,
						 "LOCK %s IN SHARE UPDATE EXCLUSIVE MODE;\n",
						 ((SwHolding *) lfirst(cell))->root);
}

/* As for the taps, this gets autovacuum out of the way before the pause. */
void
sw_relayout_lock(const SwTransfer *transfer, const List *members)
{
	List *scripts = sw_transfer_scripts(transfer);
	ListCell *cell;
	ListCell *sink;

	foreach(cell, members)
	{
		const SwMember *member = lfirst(cell);
		const SwTable *old = sw_catalog_table(member->conversion->relid);

		if (old != NULL)
			add_lock(scripts, old);
		foreach(sink, member->sinks)
			add_lock(scripts, ((const SwSink *) lfirst(sink))->layout);
	}
	sw_scripts_run(scripts);
}

static void
retire_old(SwTransfer *transfer, const SwTable *old, List *scripts)
{
	List *holdings = sw_holding_list(scripts, old);
	ListCell *cell;
	ListCell *shard;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		foreach(shard, holding->shards)
			sw_transfer_retire(transfer, holding->script, lfirst(shard));
		sw_transfer_retire(transfer, holding->script, &(SwShard){.remote = old->remote});
	}
	sw_diff_drop(scripts, old);
}

static void
name_new(const SwTable *staged, const SwTable *table, List *scripts)
{
	List *holdings = sw_holding_list(scripts, table);
	ListCell *cell;
	ListCell *shard;

	foreach(cell, holdings)
	{
		const SwHolding *holding = lfirst(cell);

		foreach(shard, holding->shards)
			appendStringInfo(
				holding->sql, "ALTER SCHEMA %s RENAME TO %s;\n",
				staged->shards[((const SwShard *) lfirst(shard))->index].remote.schema,
				sw_holding_schema(holding, &((const SwShard *) lfirst(shard))->remote));
		appendStringInfo(holding->sql, "ALTER TABLE %s SET SCHEMA %s;\n",
						 sw_holding_name(holding, &staged->remote),
						 sw_holding_schema(holding, &table->remote));
	}
}

static void
swap_member(SwTransfer *transfer, const SwMember *member, List *scripts)
{
	const SwTable *old = sw_catalog_table(member->conversion->relid);
	ListCell *cell;

	if (old != NULL)
		retire_old(transfer, old, scripts);

	const SwTable *table = record_layout(member->conversion);

	foreach(cell, member->sinks)
		sw_sink_finish(transfer, lfirst(cell), scripts);
	name_new(member->shape->table, table, scripts);
	if (!table->is_root)
		sw_convert_swap_here(member->conversion, old);
	if (old != NULL && old->kind == SW_TABLE_DISTRIBUTED)
		sw_colocation_leave(old->colocation_id);
	foreach(cell, member->index_ids)
	{
		const SwSink *sink = list_nth(member->sinks, foreach_current_index(cell) + 1);

		sw_keys_adopt_values(table, lfirst_oid(cell), sink->layout->relid);
	}
}

void
sw_relayout_swap(SwTransfer *transfer, const List *members)
{
	List *scripts = sw_transfer_scripts(transfer);
	ListCell *cell;

	foreach(cell, members)
		swap_member(transfer, lfirst(cell), scripts);
	foreach(cell, members)
		sw_diff_manifest(scripts,
						 sw_shape_of(((const SwMember *) lfirst(cell))->conversion->relid));
	sw_scripts_run(scripts);
	for (int i = list_length(members) - 1; i >= 0; i--)
	{
		const SwTable *table = ((const SwMember *) list_nth(members, i))->shape->table;

		sw_keys_sync(table->relid, !table->is_root);
	}
}
