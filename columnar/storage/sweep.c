/*
 * Finds the data pages that no segment refers to: those of merged and dead segments, and those
 * that a crash or an error left behind. A scan that began earlier may still read them, so they
 * are retired first, and freed by a VACUUM that finds every such scan has ended.
 */
#include "storage/sweep.h"

#include "access/generic_xlog.h"
#include "catalog/storage.h"
#include "storage/freespace.h"
#include "storage/indexfsm.h"
#include "utils/snapmgr.h"

#include "storage/entry.h"
#include "storage/page.h"

typedef struct Sweep
{
	Relation rel;
	BufferAccessStrategy strategy;
	BlockNumber blocks;
	uint8 *in_use; /* a bit for each block */
	FullTransactionId oldest_writer;
	bool may_lock;
	bool is_unread; /* every scan that began before the segments were listed has ended */
	BlockNumber last_used;
} Sweep;

static SwcVerdict
note_pages(SwcDirectory *directory, void *item, void *argument)
{
	Sweep *sweep = argument;
	const SwcEntry *entry = item;
	const SwcSegmentHeader *header = swc_entry_payload(entry);
	const SwcExtent *extents = (const SwcExtent *) (header + 1);

	swc_entry_check(sweep->rel, entry);
	for (uint32 i = 0; entry->kind == SWC_ENTRY_SEGMENT && i < header->extents; i++)
	{
		uint64 end = Min((uint64) extents[i].first + extents[i].count, sweep->blocks);

		for (uint64 block = extents[i].first; block < end; block++)
			sweep->in_use[block / 8] |= 1 << (block % 8);
	}
	return SWC_KEEP;
}

/* Getting the table's strongest lock, if only for a moment, shows that nobody is reading. */
static bool
is_unread(Sweep *sweep)
{
	if (sweep->may_lock && ConditionalLockRelation(sweep->rel, AccessExclusiveLock))
	{
		UnlockRelation(sweep->rel, AccessExclusiveLock);
		sweep->is_unread = true;
	}
	sweep->may_lock = false;
	return sweep->is_unread;
}

static Buffer
lock_block(const Sweep *sweep, BlockNumber block, int mode)
{
	Buffer buffer =
		ReadBufferExtended(sweep->rel, MAIN_FORKNUM, block, RBM_NORMAL, sweep->strategy);

	LockBuffer(buffer, mode);
	return buffer;
}

static SwcPageTrailer
read_trailer(const Sweep *sweep, BlockNumber block)
{
	Buffer buffer = lock_block(sweep, block, BUFFER_LOCK_SHARE);
	SwcPageTrailer trailer = *swc_page_trailer(BufferGetPage(buffer));

	UnlockReleaseBuffer(buffer);
	return trailer;
}

/* Nobody but VACUUM changes a page that is neither free nor part of a tree. */
static void
relabel(const Sweep *sweep, BlockNumber block, SwcPageKind kind)
{
	Buffer buffer = lock_block(sweep, block, BUFFER_LOCK_EXCLUSIVE);
	FullTransactionId next_xid = ReadNextFullTransactionId();
	GenericXLogState *record = GenericXLogStart(sweep->rel);
	Page page = GenericXLogRegisterBuffer(record, buffer,
										  kind == SWC_PAGE_FREE ? GENERIC_XLOG_FULL_IMAGE : 0);

	if (kind == SWC_PAGE_FREE)
		swc_page_init(page, kind);
	else
		swc_page_trailer(page)->xid = next_xid;
	swc_page_trailer(page)->kind = kind;
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
}

/* Returns whether the page is free now. */
static bool
sweep_page(Sweep *sweep, BlockNumber block)
{
	SwcPageTrailer trailer = read_trailer(sweep, block);

	switch (trailer.kind)
	{
		case SWC_PAGE_FREE:
			return true;
		case SWC_PAGE_DATA:
			if (!FullTransactionIdPrecedes(trailer.xid, sweep->oldest_writer))
				return false;
			if (is_unread(sweep))
				break;
			relabel(sweep, block, SWC_PAGE_RETIRED);
			return false;
		case SWC_PAGE_RETIRED:
			if (GlobalVisCheckRemovableFullXid(sweep->rel, trailer.xid))
				swc_log_conflict(sweep->rel, trailer.xid);
			else if (!is_unread(sweep))
				return false;
			break;
		/* A crash came between extending the file and writing the page. */
		case 0:
			break;
		default:
			return false;
	}
	relabel(sweep, block, SWC_PAGE_FREE);
	return true;
}

static void
truncate_free_pages(const Sweep *sweep)
{
	BlockNumber blocks;

	if (!ConditionalLockRelation(sweep->rel, AccessExclusiveLock))
		return;
	blocks = RelationGetNumberOfBlocks(sweep->rel);
	while (blocks > sweep->last_used + 1 && read_trailer(sweep, blocks - 1).kind == SWC_PAGE_FREE &&
		   (blocks % 256 != 0 || !LockHasWaitersRelation(sweep->rel, AccessExclusiveLock)))
		blocks--;
	if (blocks < RelationGetNumberOfBlocks(sweep->rel))
		RelationTruncate(sweep->rel, blocks);
	UnlockRelation(sweep->rel, AccessExclusiveLock);
}

void
swc_sweep(Relation rel, TransactionId oldest_xmin, bool may_lock, BufferAccessStrategy strategy)
{
	Sweep sweep = {.rel = rel,
				   .strategy = strategy,
				   .oldest_writer = swc_widen_xid(oldest_xmin),
				   .may_lock = may_lock};

	/* Whoever adds a page locks it before giving up this lock, so no blank page is in use. */
	LockRelationForExtension(rel, ExclusiveLock);
	sweep.blocks = RelationGetNumberOfBlocks(rel);
	UnlockRelationForExtension(rel, ExclusiveLock);
	if (sweep.blocks <= 1)
		return;
	sweep.in_use = palloc0(sweep.blocks / 8 + 1);
	swc_tree_revise(rel, SWC_ENTRIES, 0, SWC_ROW_LIMIT, note_pages, &sweep);

	for (BlockNumber block = SWC_META_BLOCK + 1; block < sweep.blocks; block++)
	{
		vacuum_delay_point(false);
		if ((sweep.in_use[block / 8] >> (block % 8) & 1) == 0 && sweep_page(&sweep, block))
			RecordFreeIndexPage(rel, block);
		else
			sweep.last_used = block;
	}
	IndexFreeSpaceMapVacuum(rel);
	if (may_lock && sweep.last_used + 1 < sweep.blocks)
		truncate_free_pages(&sweep);
	pfree(sweep.in_use);
}
