/*
 * Distributes a table, or gives it another layout, while it is read and written.
 *
 * The new layout enters the catalog only at the switch. At the start it is rehearsed in a
 * subtransaction, which gives the shapes of the new tables and finds what would be refused.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "hierarchy.h"
#include "import.h"
#include "keys.h"
#include "partitions.h"
#include "progress.h"
#include "statistics.h"
#include "transfer.h"
#include "tree.h"
#include "unique.h"

/* Enough for a quoted schema and table name. */
#define NAME_BYTES (4 * NAMEDATALEN + 8)

typedef struct Order
{
	SwLayoutOrder layout; /* its strings only say which of those below are given */
	char function[NAMEDATALEN];
	char column[NAME_BYTES];
	char colocate_with[NAME_BYTES];
	char default_shard_count[NAMEDATALEN];
} Order;

typedef struct Change
{
	const SwLayoutOrder *order;
	SwTransfer *transfer;
	List *members; /* parents first */
	List *relids;  /* theirs */
	List *paused;  /* those and what else the switch changes */
	List *needs;
	List *taps;
} Change;

PGDLLEXPORT void sw_online_layout_main(Datum segment);

PG_FUNCTION_INFO_V1(sw_create_distributed_table_concurrently);
PG_FUNCTION_INFO_V1(sw_alter_distributed_table_concurrently);

/* Returns an SwConversion for each table and each of its partitions. */
static List *
plan_members(const SwLayoutOrder *order)
{
	List *conversions = sw_distribute_plan(order, ShareUpdateExclusiveLock);
	List *members = NIL;
	ListCell *cell;
	ListCell *relid;

	foreach(cell, conversions)
	{
		const SwConversion *conversion = lfirst(cell);
		List *relids = sw_hierarchy_members(conversion->relid, ShareUpdateExclusiveLock);

		foreach(relid, relids)
		{
			(void) sw_convert_lock_in(lfirst_oid(relid), order->function, ShareUpdateExclusiveLock);
			sw_eligible_check_table(lfirst_oid(relid), SW_TABLE_DISTRIBUTED);
			members = lappend(members, sw_partitions_pass_down(conversion, lfirst_oid(relid)));
		}
	}
	return members;
}

static ResourceOwner
begin_rehearsal(void)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	return owner;
}

static void
end_rehearsal(ResourceOwner owner)
{
	MemoryContext caller = CurrentMemoryContext;

	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
}

static void
find_members(Change *change)
{
	ResourceOwner owner = begin_rehearsal();
	List *conversions = plan_members(change->order);
	ListCell *cell;

	foreach(cell, conversions)
	{
		SwMember *member = palloc0(sizeof(SwMember));

		member->conversion = lfirst(cell);
		change->members = lappend(change->members, member);
		change->relids = lappend_oid(change->relids, member->conversion->relid);
	}
	sw_job_lock(change->relids, ShareUpdateExclusiveLock);
	end_rehearsal(owner);
}

static void
add_taps(Change *change, const SwMember *member)
{
	Oid relid = member->conversion->relid;
	const SwTable *old = sw_catalog_distributed_table(relid);

	for (int i = 0; i < (old != NULL ? old->shard_count : 1); i++)
	{
		SwTap *tap = palloc(sizeof(SwTap));

		*tap = (SwTap){relid, SW_TAP_HERE, NULL, member->sinks};
		if (old != NULL)
		{
			tap->node_id = old->shards[i].node_id;
			tap->name = sw_catalog_quoted_name(tap->node_id, &old->shards[i].remote);
		}
		change->taps = lappend(change->taps, tap);
	}
}

/* A hidden table that the new layout does not need is dropped at the switch. */
static void
pause_hidden_tables(Change *change, Oid relid)
{
	List *index_ids = sw_tree_indexes(relid);
	ListCell *cell;

	foreach(cell, index_ids)
	{
		if (OidIsValid(sw_unique_values_id(lfirst_oid(cell))))
			change->paused = lappend_oid(change->paused, sw_unique_values_id(lfirst_oid(cell)));
	}
}

/* The switch reads the other end of every foreign key, even where it changes nothing there. */
static List *
list_needs(const List *relids)
{
	List *numbers = NIL;
	List *needs = NIL;
	ListCell *cell;

	foreach(cell, relids)
		numbers = lappend_int(numbers, (int) lfirst_oid(cell));

	List *ends = sw_store_run("SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint "
							  "WHERE contype = 'f' AND ARRAY[conrelid, confrelid] && $1::oid[] "
							  "EXCEPT SELECT unnest($1::oid[])",
							  "l", numbers);

	foreach(cell, ends)
	{
		SwLockNeed *need = palloc(sizeof(SwLockNeed));

		SET_LOCKTAG_RELATION(need->tag, MyDatabaseId, lfirst_oid(cell));
		need->mode = AccessShareLock;
		needs = lappend(needs, need);
	}
	return needs;
}

static void
stage(Change *change)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	ListCell *cell;

	change->transfer = sw_transfer_begin(sw_scripts_node_ids(scripts));
	foreach(cell, change->relids)
	{
		const SwTable *old = sw_catalog_distributed_table(lfirst_oid(cell));

		if (old != NULL)
			sw_import_check_replaceable(old);
		sw_import_make_way(lfirst_oid(cell));
		sw_objects_provide(scripts, lfirst_oid(cell));
	}

	ResourceOwner owner = begin_rehearsal();

	sw_relayout_describe(change->transfer, change->members);
	end_rehearsal(owner);
	change->paused =
		list_concat_unique_oid(sw_convert_other_ends(change->relids, SW_TO_SHARDS), change->relids);
	change->needs = list_needs(change->relids);
	sw_relayout_create(change->transfer, change->members, scripts);
	foreach(cell, change->members)
	{
		const SwMember *member = lfirst(cell);

		if (member->sinks == NIL)
			continue;
		add_taps(change, member);
		pause_hidden_tables(change, member->conversion->relid);
	}
}

static uint64
fill_sink(const Change *change, Oid relid, const SwSink *sink)
{
	SwMove move = {.relation = table_open(sink->layout->relid, NoLock),
				   .from = sw_catalog_distributed_table(relid),
				   .transform = sink->transform,
				   .instant = &change->transfer->instant,
				   .to = sink->layout};

	if (move.from == NULL)
		move.from_storage = table_open(relid, NoLock);

	uint64 rows = sw_move(&move);

	if (move.from == NULL)
		table_close(move.from_storage, NoLock);
	table_close(move.relation, NoLock);
	return rows;
}

static void
copy_rows(void *argument)
{
	const Change *change = argument;
	Snapshot snapshot = change->transfer->instant.here = RegisterSnapshot(GetLatestSnapshot());
	ListCell *cell;
	ListCell *sink;

	sw_local_empty_log(change->transfer->id, snapshot);
	foreach(cell, change->members)
	{
		SwMember *member = lfirst(cell);

		sw_progress_phase(member->conversion->relid, SW_PHASE_MOVING);
		foreach(sink, member->sinks)
			member->has_rows |= fill_sink(change, member->conversion->relid, lfirst(sink)) > 0;
	}
	UnregisterSnapshot(snapshot);
}

/* A root's index adopts those of its partitions. */
static void
complete(void *argument)
{
	const Change *change = argument;
	List *scripts = sw_transfer_scripts(change->transfer);

	for (int i = list_length(change->members) - 1; i >= 0; i--)
	{
		const SwMember *member = list_nth(change->members, i);
		Oid relid = member->conversion->relid;

		sw_progress_phase(relid, SW_PHASE_INDEXING);
		sw_diff_complete(scripts, member->shape);
		sw_scripts_run(scripts);
		if (!member->has_rows)
			continue;
		sw_progress_phase(relid, SW_PHASE_ANALYZING);
		sw_sample_analyze_workers(member->shape->table);
		if (sw_catalog_distributed_table(relid) == NULL)
			sw_statistics_gather_here(relid);
	}
}

/* The group is chosen again, and for good. One that is new takes the placement that we have. */
static void
join_group(SwMember *member, const SwConversion *now)
{
	SwConversion *conversion = member->conversion;
	List *placement = now != NULL ? sw_store_group_placement(now->placement.colocation_id) : NIL;

	if (now == NULL || now->relid != conversion->relid ||
		list_length(now->placement.node_ids) != list_length(conversion->placement.node_ids) ||
		(placement != NIL && !equal(placement, conversion->placement.node_ids)))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("the tables to be co-located with \"%s\" have changed meanwhile",
							   get_rel_name(conversion->relid)),
						errhint("Nothing is lost. Run the command again.")));
	conversion->placement.colocation_id = now->placement.colocation_id;
}

static void
prepare(void *argument)
{
	const Change *change = argument;
	List *conversions = plan_members(change->order);
	ListCell *cell;

	foreach(cell, change->members)
		join_group(lfirst(cell), list_length(conversions) == list_length(change->members)
									 ? list_nth(conversions, foreach_current_index(cell))
									 : NULL);
	sw_relayout_lock(change->transfer, change->members);
}

static void
swap(void *argument)
{
	const Change *change = argument;

	sw_local_untap(change->transfer->id);
	sw_relayout_swap(change->transfer, change->members);
}

static void
add_first_worker(void *order)
{
	if (sw_catalog_nodes() == NIL)
	{
		const SwConversion *conversion =
			linitial(sw_distribute_plan(order, ShareUpdateExclusiveLock));

		sw_colocation_leave(conversion->placement.colocation_id);
	}
}

/*
 * The switch locks the other ends of foreign keys, so two jobs on the ends of one key would
 * deadlock after all their work. The second waits before it has locked any table.
 */
static void
await_turn(Oid relid)
{
	ListCell *cell;

	sw_job_begin();

	List *members = sw_hierarchy_members(relid, AccessShareLock);
	List *relids = list_concat_unique_oid(sw_convert_other_ends(members, SW_TO_SHARDS), members);

	sw_job_commit();
	list_sort(relids, list_oid_cmp);
	sw_job_begin();
	foreach(cell, relids)
		sw_lock_layout_turn(lfirst_oid(cell),
							list_member_oid(members, lfirst_oid(cell)) ? ExclusiveLock : ShareLock);
	sw_job_commit();
}

static void
change_layout(void *argument)
{
	Order *order = argument;
	Change change = {&order->layout};

	order->layout.function = order->function;
	order->layout.column = order->layout.column != NULL ? order->column : NULL;
	order->layout.colocate_with = order->layout.colocate_with != NULL ? order->colocate_with : NULL;
	SetConfigOption("citus.shard_count", order->default_shard_count, PGC_USERSET, PGC_S_SESSION);
	sw_progress_phase(order->layout.relid, SW_PHASE_CREATING);
	await_turn(order->layout.relid);
	sw_job_step(add_first_worker, &order->layout);
	sw_job_begin();
	find_members(&change);
	if (change.members != NIL)
		stage(&change);
	sw_job_commit();
	if (change.members == NIL)
		return;
	if (change.taps != NIL)
		sw_capture_and_copy(change.transfer, change.relids, change.taps, copy_rows, &change);
	sw_job_step(complete, &change);
	(void) sw_switch_run(
		&(SwSwitch){change.transfer, change.paused, &change, prepare, swap, .needs = change.needs});
	sw_job_unlock(change.relids, ShareUpdateExclusiveLock);
	sw_transfer_end(change.transfer);
}

void
sw_online_layout_main(Datum segment)
{
	sw_job_main(segment, change_layout);
}

/* The job has another search path. */
static const char *
qualify_peer(const char *name)
{
	if (pg_strcasecmp(name, "default") == 0 || pg_strcasecmp(name, "none") == 0)
		return name;

	Oid relid =
		RangeVarGetRelid(makeRangeVarFromNameList(sw_parse_qualified_name(name)), NoLock, false);

	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

static void
run_order(SwLayoutOrder layout)
{
	Order order = {layout};

	sw_job_check_caller(layout.function);
	sw_lock_nodes(ShareLock);

	/* The job would not see the caller's own scans of the table. */
	(void) sw_convert_lock_in(layout.relid, layout.function, AccessShareLock);
	UnlockRelationOid(layout.relid, AccessShareLock);
	strlcpy(order.function, layout.function, sizeof(order.function));
	if (layout.column != NULL)
		strlcpy(order.column, layout.column, sizeof(order.column));
	if (layout.colocate_with != NULL)
		strlcpy(order.colocate_with, qualify_peer(layout.colocate_with),
				sizeof(order.colocate_with));
	strlcpy(order.default_shard_count, GetConfigOption("citus.shard_count", false, false),
			sizeof(order.default_shard_count));
	sw_job_run("sw_online_layout_main", layout.function, &order, sizeof(order));
}

Datum
sw_create_distributed_table_concurrently(PG_FUNCTION_ARGS)
{
	run_order(sw_distribute_read_creation(fcinfo, "create_distributed_table_concurrently()"));
	PG_RETURN_VOID();
}

Datum
sw_alter_distributed_table_concurrently(PG_FUNCTION_ARGS)
{
	run_order(sw_distribute_read_alteration(fcinfo, "alter_distributed_table_concurrently()"));
	PG_RETURN_VOID();
}
