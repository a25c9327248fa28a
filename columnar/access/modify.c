/*
 * The callbacks that take one row: insert, fetch, lock, delete and update. An update is always a
 * new row under a new number, with new index entries.
 */
#include "access/access.h"

#include "access/parallel.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_publication.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "access/claim.h"
#include "access/slot.h"
#include "storage/entry.h"
#include "storage/writer.h"

/* Logical decoding skips our WAL, so a subscriber would silently miss the change. */
static void
check_not_published(Relation rel, CmdType command)
{
	PublicationDesc published;

	if (!XLogLogicalInfoActive() || !RelationNeedsWAL(rel))
		return;
	RelationBuildPublicationDesc(rel, &published);
	if (command == CMD_INSERT	? published.pubactions.pubinsert
		: command == CMD_UPDATE ? published.pubactions.pubupdate
								: published.pubactions.pubdelete)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change columnar table \"%s\" because it is published",
					   RelationGetRelationName(rel)),
				errdetail("Logical replication does not carry changes to columnar tables."),
				errhint("Leave the table out of the publication, or use the access method heap."));
}

static SwcRow
insert_slot(Relation rel, TupleTableSlot *slot, int options, SwcInsertion insertion)
{
	SwcRow row;

	if (IsParallelWorker())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot insert tuples in a parallel worker"));
	/* Even a frozen row needs an XID, which keeps VACUUM off its pages until they are in use. */
	insertion.xmin = GetCurrentTransactionId();
	if (options & TABLE_INSERT_FROZEN)
		insertion.xmin = FrozenTransactionId;
	slot_getallattrs(slot);
	row = swc_writer_insert(rel, &insertion, slot->tts_values, slot->tts_isnull);
	swc_slot_identify(slot, rel, row);
	/* Afterwards, so that a reader which comes too late for this finds the row. */
	CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
	return row;
}

static void
insert_new_row(Relation rel, TupleTableSlot *slot, int options, SwcInsertion insertion)
{
	check_not_published(rel, CMD_INSERT);
	insert_slot(rel, slot, options, insertion);
	pgstat_count_heap_insert(rel, 1);
}

static void
insert_one(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
		   struct BulkInsertStateData *bulk)
{
	bool is_rewrite = OidIsValid(rel->rd_rel->relrewrite);

	insert_new_row(rel, slot, options,
				   (SwcInsertion){.cmin = cid, .coming = is_rewrite ? SWC_MANY_ROWS : 0});
}

static void
insert_many(Relation rel, TupleTableSlot **slots, int count, CommandId cid, int options,
			struct BulkInsertStateData *bulk)
{
	for (int i = 0; i < count; i++)
		insert_new_row(rel, slots[i], options,
					   (SwcInsertion){.cmin = cid, .coming = count - i - 1});
}

static void
insert_speculative(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
				   struct BulkInsertStateData *bulk, uint32 token)
{
	insert_new_row(rel, slot, options, (SwcInsertion){.cmin = cid, .token = token});
}

static void
complete_speculative(Relation rel, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	swc_loose_end_speculation(rel, swc_row_from_tid(&slot->tts_tid), succeeded);
	if (!succeeded)
		pgstat_count_heap_delete(rel);
}

/* COPY calls this whenever it drops a partition's own small buffer, long before the end. */
static void
finish_bulk_insert(Relation rel, int options)
{
	if (!rel->rd_rel->relispartition)
		swc_writer_flush(rel);
}

static bool
fetch_version(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	return swc_fetch(rel, swc_row_from_tid(tid), snapshot, slot);
}

static bool
satisfies_snapshot(Relation rel, TupleTableSlot *slot, Snapshot snapshot)
{
	return swc_fetch(rel, swc_row_from_tid(&slot->tts_tid), snapshot, NULL);
}

static void
get_latest_tid(TableScanDesc scan, ItemPointer tid)
{
	SwcMark step = {.kind = SWC_MARK_UPDATED, .successor = swc_row_from_tid(tid)};

	while (step.kind == SWC_MARK_UPDATED)
	{
		CHECK_FOR_INTERRUPTS();
		if (swc_fetch(scan->rs_rd, step.successor, scan->rs_snapshot, NULL))
			swc_row_to_tid(step.successor, tid);
		swc_removal_of(scan->rs_rd, step.successor, &step);
	}
}

static TM_Result
claim_for_change(SwcClaim *claim, const char *action, TM_FailureData *failure)
{
	TM_Result result;

	if (IsInParallelMode())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot %s tuples during a parallel operation", action));
	claim->is_change = true;
	result = swc_claim(claim, failure);
	if (result == TM_Invisible)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("attempted to %s invisible tuple", action));
	return result;
}

static TM_Result
delete_row(Relation rel, ItemPointer tid, CommandId cid, Snapshot snapshot, Snapshot crosscheck,
		   bool wait, TM_FailureData *failure, bool changes_partition)
{
	SwcClaim claim = {.rel = rel,
					  .row = swc_row_from_tid(tid),
					  .cid = cid,
					  .kind = changes_partition ? SWC_MARK_MOVED : SWC_MARK_DELETED,
					  .mode = LockTupleExclusive,
					  .wait_policy = wait ? LockWaitBlock : LockWaitSkip,
					  .crosscheck = crosscheck};
	TM_Result result;

	check_not_published(rel, CMD_DELETE);
	result = claim_for_change(&claim, "delete", failure);
	if (result == TM_Ok)
		pgstat_count_heap_delete(rel);
	return result;
}

static bool
changes_any(Relation rel, IndexAttrBitmapKind kind, TupleTableSlot *old, TupleTableSlot *new)
{
	Bitmapset *columns = RelationGetIndexAttrBitmap(rel, kind);
	bool changed = false;

	for (int column = -1; !changed && (column = bms_next_member(columns, column)) >= 0;)
	{
		AttrNumber attnum = column + FirstLowInvalidHeapAttributeNumber;

		if (attnum <= 0)
		{
			changed = true;
			break;
		}

		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		bool was_null;
		bool is_null;
		Datum before = slot_getattr(old, attnum, &was_null);
		Datum after = slot_getattr(new, attnum, &is_null);

		changed =
			was_null != is_null ||
			(!is_null && !datum_image_eq(before, after, attribute->attbyval, attribute->attlen));
	}
	bms_free(columns);
	return changed;
}

/* The lock is exclusive if a column changes that a foreign key could refer to. */
static LockTupleMode
judge_update(Relation rel, SwcRow row, TupleTableSlot *new, bool *continues_chain)
{
	TupleTableSlot *old;
	bool changes_key = true;

	*continues_chain = false;
	if (!rel->rd_rel->relhasindex)
		return LockTupleNoKeyExclusive;
	old = table_slot_create(rel, NULL);
	if (swc_fetch(rel, row, SnapshotAny, old))
	{
		changes_key = changes_any(rel, INDEX_ATTR_BITMAP_KEY, old, new);
		*continues_chain = !changes_key && swc_slot_is_own_insertion(old) &&
						   !changes_any(rel, INDEX_ATTR_BITMAP_HOT_BLOCKING, old, new);
	}
	ExecDropSingleTupleTableSlot(old);
	return changes_key ? LockTupleExclusive : LockTupleNoKeyExclusive;
}

static TM_Result
update_row(Relation rel, ItemPointer tid, TupleTableSlot *slot, CommandId cid, Snapshot snapshot,
		   Snapshot crosscheck, bool wait, TM_FailureData *failure, LockTupleMode *mode,
		   TU_UpdateIndexes *update_indexes)
{
	SwcClaim claim = {.rel = rel,
					  .row = swc_row_from_tid(tid),
					  .cid = cid,
					  .kind = SWC_MARK_LOCKED,
					  .wait_policy = wait ? LockWaitBlock : LockWaitSkip,
					  .crosscheck = crosscheck};
	SwcInsertion insertion = {.cmin = cid};
	TM_Result result;

	check_not_published(rel, CMD_UPDATE);
	claim.mode = *mode = judge_update(rel, claim.row, slot, &insertion.continues_chain);
	result = claim_for_change(&claim, "update", failure);
	*update_indexes = result == TM_Ok ? TU_All : TU_None;
	if (result != TM_Ok)
		return result;
	swc_claim_link(&claim, insert_slot(rel, slot, 0, insertion));
	pgstat_count_heap_update(rel, false, true);
	return TM_Ok;
}

/* The executor wants to know which of our commands made the last version, if there is one. */
static TM_Result
follow_own_updates(const SwcClaim *claim, TM_FailureData *failure)
{
	SwcMark step = {.successor = claim->row};

	while (swc_removal_of(claim->rel, step.successor, &step) != SWC_ABORTED)
	{
		if (step.kind != SWC_MARK_UPDATED)
			return TM_Deleted;
		failure->cmax = step.cid;
	}
	return TM_SelfModified;
}

/* Follows committed updates, and locks the version at their end. */
static TM_Result
lock_last_version(SwcClaim *claim, TM_FailureData *failure)
{
	TM_Result result;

	failure->traversed = true;
	do
	{
		if (claim->obstacle == SWC_MARK_MOVED)
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg(
					"tuple to be locked was already moved to another partition due to concurrent update"));
		claim->row = swc_row_from_tid(&failure->ctid);
		result = swc_claim(claim, failure);
	} while (result == TM_Updated);

	if (result == TM_SelfModified)
		return follow_own_updates(claim, failure);
	return result == TM_Invisible ? TM_Deleted : result;
}

static TM_Result
lock_row(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot, CommandId cid,
		 LockTupleMode mode, LockWaitPolicy wait_policy, uint8 flags, TM_FailureData *failure)
{
	SwcClaim claim = {.rel = rel,
					  .row = swc_row_from_tid(tid),
					  .cid = cid,
					  .kind = SWC_MARK_LOCKED,
					  .mode = mode,
					  .wait_policy = wait_policy};
	TM_Result result = swc_claim(&claim, failure);

	failure->traversed = false;
	if (result == TM_Updated && (flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION))
	{
		result = lock_last_version(&claim, failure);
		swc_row_to_tid(claim.row, tid);
	}
	/* Callers look at the row after some failures too. */
	if (!swc_fetch(rel, claim.row, SnapshotAny, slot) && result == TM_Ok)
		elog(ERROR, "could not fetch the locked row of \"%s\"", RelationGetRelationName(rel));
	return result;
}

void
swc_set_modify_callbacks(TableAmRoutine *routine)
{
	routine->tuple_insert = insert_one;
	routine->multi_insert = insert_many;
	routine->tuple_insert_speculative = insert_speculative;
	routine->tuple_complete_speculative = complete_speculative;
	routine->finish_bulk_insert = finish_bulk_insert;
	routine->tuple_fetch_row_version = fetch_version;
	routine->tuple_satisfies_snapshot = satisfies_snapshot;
	routine->tuple_get_latest_tid = get_latest_tid;
	routine->tuple_delete = delete_row;
	routine->tuple_update = update_row;
	routine->tuple_lock = lock_row;
}
