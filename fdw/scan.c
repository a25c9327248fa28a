/*
 * The plan node that sends a remote query and returns its rows.
 *
 * If it is scanned again with the same values, it keeps the rows rather than ask a third time.
 * An open cursor's scans can be made to fetch all of their rows, so that workers are free to
 * rename their tables.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "hierarchy.h"
#include "join_feed.h"
#include "lock.h"
#include "lookup.h"
#include "plan_node.h"
#include "replicate.h"
#include "scan.h"
#include "ship.h"
#include "stream.h"
#include "write.h"

typedef struct RemoteScan
{
	CustomScanState node;
	SwDispatch dispatch;
	SwStream stream;
	ExprState *recheck;
	SwLookups *lookups;	   /* NULL unless a lookahead fetches its rows */
	Tuplestorestate *kept; /* this run's rows so far, or NULL */
	TupleTableSlot *kept_slot;
	List *relations; /* held open, so that DDL in this session knows that they are in use */

	dlist_node link; /* in open_scans */
	MemoryContextCallback unlink;
	ResourceOwner owner;
	Tuplestorestate *rest; /* this run's remaining rows, if they were fetched early */
	bool rest_is_whole;
} RemoteScan;

static dlist_head open_scans = DLIST_STATIC_INIT(open_scans);

static Tuplestorestate *
make_store(RemoteScan *scan)
{
	EState *estate = scan->node.ss.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Tuplestorestate *store = tuplestore_begin_heap(false, false, work_mem);

	if (scan->kept_slot == NULL)
		scan->kept_slot = ExecInitExtraTupleSlot(
			estate, scan->node.ss.ss_ScanTupleSlot->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
	return store;
}

/* A tuplestore would lose the ctid. */
static void
start_keeping(RemoteScan *scan)
{
	if (!list_member_int(scan->dispatch.query.columns, SelfItemPointerAttributeNumber))
		scan->kept = make_store(scan);
}

static void
stop_keeping(RemoteScan *scan)
{
	if (scan->kept != NULL)
		tuplestore_end(scan->kept);
	if (scan->rest != NULL)
		tuplestore_end(scan->rest);
	scan->kept = scan->rest = NULL;
}

static void
forget_scan(void *argument)
{
	dlist_delete(&((RemoteScan *) argument)->link);
}

static void
remember_scan(RemoteScan *scan, EState *estate)
{
	scan->owner = CurrentResourceOwner;
	scan->unlink = (MemoryContextCallback){.func = forget_scan, .arg = scan};
	dlist_push_tail(&open_scans, &scan->link);
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &scan->unlink);
}

static void
start_early(void *stream)
{
	sw_stream_start(stream);
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	RemoteScan *scan = (RemoteScan *) node;
	ListCell *cell;

	sw_plan_node_begin_children(node, eflags);
	sw_dispatch_init(&scan->dispatch, &node->ss.ps, eflags);
	foreach(cell, scan->dispatch.query.sql.relids)
		scan->relations = lappend(scan->relations, table_open(lfirst_oid(cell), NoLock));
	sw_stream_init(&scan->stream, &scan->dispatch, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
	if (scan->dispatch.query.lookup_slot >= 0)
		scan->lookups =
			sw_lookup_begin(&scan->stream, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
	if (estate->es_epq_active != NULL)
		scan->recheck = ExecInitQual(scan->dispatch.query.recheck, &node->ss.ps);
	if (node->ss.ss_currentRelation != NULL)
	{
		node->ss.ss_ScanTupleSlot->tts_tableOid = RelationGetRelid(node->ss.ss_currentRelation);
		sw_lock_prepare_scan(&node->ss);
	}
	if ((eflags & EXEC_FLAG_REWIND) || (scan->dispatch.query.flags & SW_QUERY_SAMPLES))
		start_keeping(scan);
	if (sw_snapshot_is_cursor() && scan->dispatch.snapshot != NULL &&
		sw_dispatch_can_start_early(&scan->dispatch))
		sw_snapshot_offer_start(scan->dispatch.snapshot, start_early, &scan->stream);
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY) && estate->es_epq_active == NULL)
		remember_scan(scan, estate);
}

static bool
next_stored(RemoteScan *scan, Tuplestorestate *store, TupleTableSlot *slot)
{
	if (!tuplestore_gettupleslot(store, true, false, scan->kept_slot))
		return false;
	sw_stream_borrow(slot, scan->kept_slot);
	return true;
}

static bool
next_of_rest(RemoteScan *scan, TupleTableSlot *slot)
{
	if (!scan->rest_is_whole)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("cursor cannot be run, because fetching its rows has failed")));
	return next_stored(scan, scan->rest, slot);
}

static bool
next_of_workers(RemoteScan *scan, TupleTableSlot *slot)
{
	MemoryContext caller =
		MemoryContextSwitchTo(scan->node.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
	bool found = sw_stream_next(&scan->stream, slot);

	MemoryContextSwitchTo(caller);
	return found;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	RemoteScan *scan = (RemoteScan *) node;
	TupleTableSlot *slot = node->ss_ScanTupleSlot;

	if (scan->lookups != NULL && sw_lookup_has_answer(scan->lookups))
		return sw_lookup_next(scan->lookups, slot);
	if (scan->kept != NULL && !tuplestore_ateof(scan->kept) && next_stored(scan, scan->kept, slot))
		return slot;

	bool found = scan->rest != NULL ? next_of_rest(scan, slot) : next_of_workers(scan, slot);

	if (scan->dispatch.query.command != CMD_SELECT && node->ps.state->es_plannedstmt->canSetTag)
		node->ps.state->es_processed = scan->dispatch.query.columns != NIL
										   ? node->ps.state->es_processed + found
										   : scan->stream.tag_count;
	if (!found)
		return ExecClearTuple(slot);
	if (scan->kept != NULL)
		tuplestore_puttupleslot(scan->kept, slot);
	return slot;
}

static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	ExprContext *context = node->ps.ps_ExprContext;

	slot->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
	context->ecxt_scantuple = slot;
	return ExecQual(((RemoteScan *) node)->recheck, context);
}

static TupleTableSlot *
run_scan(CustomScanState *node)
{
	if (((RemoteScan *) node)->dispatch.query.flags & SW_QUERY_RETURNS_KEYS)
	{
		sw_write_follow_keys(&node->ss, next_row);
		return NULL;
	}
	if (node->ss.ss_currentRelation == NULL)
		return sw_plan_node_run(&node->ss, next_row);
	return ExecScan(&node->ss, next_row, recheck_row);
}

static void
restart_scan(CustomScanState *node)
{
	RemoteScan *scan = (RemoteScan *) node;
	bool same_rows = !bms_overlap(node->ss.ps.chgParam, scan->dispatch.param_ids);
	bool has_run = scan->dispatch.requests != NULL;

	if (node->ss.ss_currentRelation != NULL)
		ExecScanReScan(&node->ss);
	if (!same_rows || (has_run && scan->kept == NULL))
		sw_plan_node_restart_children(node);
	if (scan->lookups != NULL)
		sw_lookup_restart(scan->lookups);
	if (same_rows && scan->kept != NULL)
		tuplestore_rescan(scan->kept);
	else if (has_run || scan->lookups != NULL)
	{
		stop_keeping(scan);
		sw_dispatch_stop(&scan->dispatch);
		if (same_rows)
			start_keeping(scan);
	}
}

static void
end_scan(CustomScanState *node)
{
	RemoteScan *scan = (RemoteScan *) node;
	ListCell *cell;

	stop_keeping(scan);
	sw_dispatch_stop(&scan->dispatch);
	sw_plan_node_end_children(node);
	foreach(cell, scan->relations)
		table_close(lfirst(cell), NoLock);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	sw_dispatch_explain(&((RemoteScan *) node)->dispatch, explain);
}

static const CustomExecMethods exec_methods = {.CustomName = SW_SCAN_NODE_NAME,
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = run_scan,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = restart_scan,
											   .ExplainCustomScan = explain_scan};

int
sw_scan_count_shards(PlanState *node, int *node_id, int *shard)
{
	RemoteScan *scan = (RemoteScan *) node;

	if (!sw_remote_query_is_plan(node->plan) || scan->node.ss.ss_currentRelation == NULL)
		return 0;

	int count = sw_dispatch_count_shards(&scan->dispatch);

	*node_id = scan->dispatch.tasks[0].node_id;
	*shard = scan->dispatch.tasks[0].shard;
	return count;
}

/* The rows are the cursor's, so they outlast a savepoint that is current now. */
static void
fetch_rest(RemoteScan *scan)
{
	EState *estate = scan->node.ss.ps.state;
	ResourceOwner caller_owner = CurrentResourceOwner;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	CurrentResourceOwner = scan->owner;

	TupleTableSlot *slot = ExecInitExtraTupleSlot(
		estate, scan->node.ss.ss_ScanTupleSlot->tts_tupleDescriptor, &TTSOpsVirtual);
	ExprContext *row = CreateExprContext(estate);

	if (scan->dispatch.requests == NULL && scan->kept == NULL)
		start_keeping(scan);
	scan->rest = make_store(scan);
	scan->rest_is_whole = false;
	sw_stream_spare_last_row(&scan->stream);
	PushActiveSnapshot(estate->es_snapshot);
	MemoryContextSwitchTo(row->ecxt_per_tuple_memory);
	while (sw_stream_next(&scan->stream, slot))
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_puttupleslot(scan->rest, slot);
		ResetExprContext(row);
	}
	scan->rest_is_whole = true;
	PopActiveSnapshot();
	CurrentResourceOwner = caller_owner;
	MemoryContextSwitchTo(caller);
}

static bool
reads_table(const RemoteScan *scan, Oid relid)
{
	for (int i = 0; i < list_length(scan->dispatch.query.sql.relids); i++)
	{
		if (sw_hierarchy_overlap(scan->dispatch.tables[i], relid))
			return true;
	}
	return false;
}

/* Not if it asks again for each outer row, or its rows are to be locked. */
static bool
can_fetch_rest(const RemoteScan *scan)
{
	const SwRemoteQuery *query = &scan->dispatch.query;

	return scan->dispatch.param_ids == NULL && !(query->flags & SW_QUERY_LOCKS_ROWS) &&
		   !list_member_int(query->columns, SelfItemPointerAttributeNumber);
}

void
sw_scan_release_table(Oid relid)
{
	dlist_iter each;

	dlist_foreach(each, &open_scans)
	{
		RemoteScan *scan = dlist_container(RemoteScan, link, each.cur);

		if (scan->rest != NULL || !reads_table(scan, relid))
			continue;
		if (!can_fetch_rest(scan))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
							errmsg("cannot ALTER TABLE \"%s\" because it is being used by active "
								   "queries in this session",
								   get_rel_name(relid)),
							errhint("Close the cursors that read it.")));
		fetch_rest(scan);
	}
}

static Node *
create_scan(CustomScan *plan)
{
	RemoteScan *scan = (RemoteScan *) newNode(sizeof(RemoteScan), T_CustomScanState);

	scan->node.methods = &exec_methods;
	return (Node *) scan;
}

static const CustomScanMethods plan_methods = {.CustomName = SW_SCAN_NODE_NAME,
											   .CreateCustomScanState = create_scan};

void
sw_scan_init(void)
{
	sw_ship_replica_is_stale = sw_replicate_is_pending;
	RegisterCustomScanMethods(&plan_methods);
}
