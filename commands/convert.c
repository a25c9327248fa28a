/*
 * Converting tables between local, reference and distributed, and between two distributed layouts.
 *
 * The new layout replaces the old one in the catalog at the start, where no other transaction can
 * see it, so readers go on with the old until the swap. Workers get the bare tables, then the rows,
 * then the indexes. While they also hold the old table, the new one is in a schema of its own.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "convert.h"
#include "events.h"
#include "hierarchy.h"
#include "import.h"
#include "keys.h"
#include "partitions.h"
#include "point.h"
#include "progress.h"
#include "replicate.h"
#include "statistics.h"
#include "tree.h"

/* No group has this id: replicas are on every worker, beside every group. */
#define REFERENCE_COLOCATION_ID 0

#define STAGING_SCHEMA_PREFIX SW_SHARD_SCHEMA_PREFIX "new_"

typedef struct Job
{
	const SwConversion *target;
	Oid relid;
	const SwTable *old;		/* NULL for a local table */
	SwTransform *transform; /* only for a stripped table */
	SwHome *home;			/* if the rows come to the coordinator */
	SwShape *staged;		/* if the workers hold the new table under another name */
	bool only_regroups;
} Job;

void
sw_convert_require_owner(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	if (!sw_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)), name);
}

const SwTable *
sw_convert_lock(Oid relid, const char *function)
{
	return sw_convert_lock_in(relid, function, ExclusiveLock);
}

const SwTable *
sw_convert_lock_in(Oid relid, const char *function, LOCKMODE mode)
{
	PreventCommandIfReadOnly(function);
	sw_convert_require_owner(relid);
	LockRelationOid(relid, mode);
	sw_convert_require_owner(relid);
	sw_refuse_shard(relid);

	char relkind = get_rel_relkind(relid);

	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a table", get_rel_name(relid))));

	Relation relation = table_open(relid, NoLock);

	CheckTableNotInUse(relation, function);
	table_close(relation, NoLock);
	return sw_catalog_table(relid);
}

AttrNumber
sw_convert_find_key(Oid relid, const char *column, SwGroup *group)
{
	AttrNumber key = get_attnum(relid, column);
	int32 typmod;

	if (key <= 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" of relation \"%s\" does not exist", column,
							   get_rel_name(relid))));
	get_atttypetypmodcoll(relid, key, &group->key_type, &typmod, &group->key_collation);

	const char *refusal = get_attgenerated(relid, key) != '\0'
							  ? "It is a generated column."
							  : sw_types_key_refusal(group->key_type);

	if (refusal != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot distribute by column \"%s\"", column),
						errdetail_internal("%s", refusal),
						errhint("Choose a plain column of a type such as bigint, text or uuid.")));
	return key;
}

static bool
was(const Job *job, SwTableKind kind)
{
	return job->old != NULL && job->old->kind == kind;
}

static bool
becomes(const Job *job, SwTableKind kind)
{
	return !job->target->local && job->target->kind == kind;
}

static bool
rows_are_in_place(const Job *job)
{
	const List *node_ids = job->target->placement.node_ids;

	if (!was(job, SW_TABLE_DISTRIBUTED) || !becomes(job, SW_TABLE_DISTRIBUTED) ||
		job->old->key != job->target->key || job->old->shard_count != list_length(node_ids))
		return false;
	for (int i = 0; i < job->old->shard_count; i++)
	{
		if (job->old->shards[i].node_id != list_nth_int(node_ids, i))
			return false;
	}
	return true;
}

static void
add_for_staging_schema(List *scripts, const char *command, const SwTable *staged)
{
	ListCell *cell;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		if (staged->kind == SW_TABLE_REFERENCE ||
			list_member_int(staged->node_ids, script->node_id))
			appendStringInfo(&script->sql, "%s SCHEMA %s;\n", command, staged->remote.schema);
	}
}

static const SwTable *
record_layout(const Job *job, List *scripts)
{
	const SwConversion *target = job->target;

	if (job->old != NULL)
		sw_store_remove_table(job->old->layout_id);
	if (target->kind == SW_TABLE_REFERENCE)
		sw_store_add_table(job->relid, SW_TABLE_REFERENCE, REFERENCE_COLOCATION_ID,
						   InvalidAttrNumber, list_make1_int(SW_EVERY_NODE));
	else
		sw_store_add_table(job->relid, SW_TABLE_DISTRIBUTED, target->placement.colocation_id,
						   target->key, target->placement.node_ids);

	const SwTable *table = sw_catalog_table(job->relid);

	if (job->old == NULL)
		return table;
	sw_store_rename_table(table,
						  &(SwRemoteName){psprintf(STAGING_SCHEMA_PREFIX "%d", table->layout_id),
										  table->remote.name});
	table = sw_catalog_table(job->relid);
	add_for_staging_schema(scripts, "CREATE", table);
	return table;
}

/* Returns the number of rows. */
static uint64
fill_workers(const Job *job, const SwTable *table, List *scripts)
{
	SwMove move = {.relation = table_open(job->relid, NoLock),
				   .transform = job->transform,
				   .to = table,
				   .replicas = sw_scripts_node_ids(scripts)};

	if (was(job, SW_TABLE_DISTRIBUTED) && job->home == NULL)
		move.from = job->old;
	else
		move.from_storage = table_open(job->home != NULL ? job->home->twin : job->relid, NoLock);

	bool has_rows = move.from != NULL || RelationGetNumberOfBlocks(move.from_storage) > 0;
	uint64 rows = 0;

	if (has_rows && scripts != NIL)
	{
		sw_scripts_run(scripts);
		sw_progress_phase(job->relid, SW_PHASE_MOVING);
		rows = sw_move(&move);
	}
	if (move.from_storage != NULL)
		table_close(move.from_storage, NoLock);
	table_close(move.relation, NoLock);
	return rows;
}

static void
build_on_workers(Job *job)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());

	sw_progress_phase(job->relid, SW_PHASE_CREATING);

	const SwTable *table = record_layout(job, scripts);

	sw_objects_provide(scripts, job->relid);
	sw_eligible_check_parts(table);

	SwShape *shape = sw_shape_of(job->relid);

	sw_diff_create(scripts, shape);

	uint64 rows = fill_workers(job, table, scripts);

	sw_progress_phase(job->relid, SW_PHASE_INDEXING);
	sw_diff_complete(scripts, shape);
	sw_scripts_run(scripts);
	sw_progress_phase(job->relid, SW_PHASE_ANALYZING);
	if (rows > 0)
		sw_refresh_after_move(table, rows, !was(job, SW_TABLE_DISTRIBUTED));
	job->staged = job->old != NULL ? shape : NULL;
}

static void
build(Job *job)
{
	if (job->only_regroups)
		return;

	/* The mover then has the workers rewrite the old shards, which their readers would wait for. */
	if (was(job, SW_TABLE_DISTRIBUTED) && IsolationUsesXactSnapshot())
		sw_convert_exclude_readers(job->relid);
	if (was(job, SW_TABLE_DISTRIBUTED) && !becomes(job, SW_TABLE_DISTRIBUTED))
		job->home = sw_home_build(job->old);
	if (!job->target->local)
		build_on_workers(job);
}

static void
regroup(const Job *job, List *scripts)
{
	SwShape *before = sw_shape_of(job->relid);

	sw_store_regroup_table(job->old, job->target->placement.colocation_id);
	sw_diff_alter(scripts, before, sw_shape_of(job->relid));
}

static void
swap_on_workers(const Job *job, List *scripts)
{
	if (job->only_regroups)
		regroup(job, scripts);
	else if (job->old != NULL)
		sw_diff_drop(scripts, job->old);
	if (job->staged == NULL)
		return;
	sw_store_rename_table(job->staged->table,
						  &(SwRemoteName){get_namespace_name(get_rel_namespace(job->relid)),
										  job->staged->table->remote.name});
	sw_diff_alter(scripts, job->staged, sw_shape_of(job->relid));
	add_for_staging_schema(scripts, "DROP", job->staged->table);
}

static void
swap_here(const Job *job)
{
	SwEstimate estimate = sw_tree_estimate(job->relid);

	if (job->only_regroups)
		return;
	if (was(job, SW_TABLE_REFERENCE))
		sw_replicate_uninstall(job->relid);
	if (was(job, SW_TABLE_DISTRIBUTED))
		sw_tree_strip(job->relid);
	if (job->target->local)
	{
		sw_store_remove_table(job->old->layout_id);
		sw_catalog_changed(job->relid);
	}
	if (job->home != NULL)
		sw_home_swap(job->home);
	if (becomes(job, SW_TABLE_DISTRIBUTED))
		sw_tree_build(job->relid, estimate);
	if (becomes(job, SW_TABLE_REFERENCE))
		sw_replicate_install(job->relid);
}

void
sw_convert_swap_here(const SwConversion *conversion, const SwTable *old)
{
	swap_here(&(Job){.target = conversion, .relid = conversion->relid, .old = old});
}

static void
leave_old_group(const Job *job)
{
	if (was(job, SW_TABLE_DISTRIBUTED))
		sw_colocation_leave(job->old->colocation_id);
}

static void
swap(const List *jobs)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	ListCell *cell;

	sw_point_pass(SW_POINT_BEFORE_SWAP);
	foreach(cell, jobs)
	{
		const Job *job = lfirst(cell);

		sw_progress_phase(job->relid, SW_PHASE_WAITING);
		sw_convert_exclude_readers(job->relid);
	}
	foreach(cell, jobs)
	{
		const Job *job = lfirst(cell);

		sw_progress_phase(job->relid, SW_PHASE_SWAPPING);
		swap_on_workers(job, scripts);
		swap_here(job);
		leave_old_group(job);
	}
	sw_scripts_run(scripts);
}

static Job *
plan_job(const SwConversion *conversion)
{
	Job *job = palloc0(sizeof(Job));

	job->target = conversion;
	job->relid = conversion->relid;
	job->old = sw_catalog_table(job->relid);
	job->only_regroups = rows_are_in_place(job);
	if (was(job, SW_TABLE_DISTRIBUTED) && !job->only_regroups)
		sw_import_check_replaceable(job->old);
	if (!conversion->local)
		sw_eligible_check_table(job->relid, conversion->kind);
	return job;
}

/* A key that names a partitioned table has triggers at its other end, which no leaf's key has. */
static void
sync_keys_of_roots(const SwConversion *conversion)
{
	List *members = sw_hierarchy_members(conversion->relid, NoLock);
	ListCell *cell;

	foreach(cell, members)
	{
		if (!sw_hierarchy_is_partitioned(lfirst_oid(cell)))
			continue;
		if (conversion->local)
			sw_relay_remove(lfirst_oid(cell));
		sw_keys_sync(lfirst_oid(cell), false);
	}
}

static void
convert_tables(void *argument)
{
	const List *conversions = argument;
	List *leaves = sw_partitions_expand(conversions);
	List *jobs = NIL;
	ListCell *cell;

	foreach(cell, conversions)
	{
		if (!((const SwConversion *) lfirst(cell))->local)
			sw_import_make_way(((const SwConversion *) lfirst(cell))->relid);
	}
	foreach(cell, leaves)
		jobs = lappend(jobs, plan_job(lfirst(cell)));
	foreach(cell, jobs)
		build(lfirst(cell));
	sw_partitions_exclude_readers(conversions);
	swap(jobs);
	sw_partitions_finish(conversions);
	foreach(cell, jobs)
	{
		const Job *job = lfirst(cell);

		sw_keys_sync(job->relid, !job->only_regroups);
	}
	foreach(cell, conversions)
		sync_keys_of_roots(lfirst(cell));
}

void
sw_convert_tables(const List *conversions, const char *function)
{
	sw_progress_run(function, convert_tables, unconstify(List *, conversions));
}

static void
replace_shards(void *argument)
{
	Job *job = argument;
	List *scripts = sw_scripts_for(sw_catalog_nodes());

	build_on_workers(job);
	sw_progress_phase(job->relid, SW_PHASE_SWAPPING);
	swap_on_workers(job, scripts);
	sw_scripts_run(scripts);
	leave_old_group(job);
}

void
sw_convert_stripped(const SwConversion *conversion, const SwTable *old, SwTransform *transform)
{
	Job job = {.target = conversion, .relid = old->relid, .old = old, .transform = transform};

	sw_eligible_check_table(job.relid, SW_TABLE_DISTRIBUTED);
	sw_import_check_replaceable(old);
	sw_progress_run("ALTER TABLE", replace_shards, &job);
}
