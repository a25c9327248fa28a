/*
 * The free space map is only a hint: a page is free if it says so itself. A page of zeros may be
 * somebody's new one, and is never taken. Data pages do not change while anything refers to them.
 */
#include "storage/page.h"

#include "access/generic_xlog.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/indexfsm.h"

void
swc_damaged(Relation rel, const char *format, ...)
{
	char detail[200];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("columnar table \"%s\" is damaged", RelationGetRelationName(rel)),
			errdetail_internal("%s", detail));
}

void
swc_page_init(Page page, SwcPageKind kind)
{
	PageInit(page, BLCKSZ, sizeof(SwcPageTrailer));
	swc_page_trailer(page)->kind = kind;
}

/* Returns InvalidBuffer if there is none. */
static Buffer
take_free_page(Relation rel)
{
	BlockNumber block;

	while ((block = GetFreeIndexPage(rel)) != InvalidBlockNumber)
	{
		Buffer buffer;

		if (block >= RelationGetNumberOfBlocks(rel))
			continue;
		buffer = ReadBuffer(rel, block);
		/* A stale hint may name a page that we have locked ourselves. */
		if (ConditionalLockBuffer(buffer))
		{
			if (swc_page_trailer(BufferGetPage(buffer))->kind == SWC_PAGE_FREE)
				return buffer;
			LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		}
		ReleaseBuffer(buffer);
	}
	return InvalidBuffer;
}

Buffer
swc_page_extend(Relation rel)
{
	return ReadBufferExtended(rel, MAIN_FORKNUM, P_NEW, RBM_ZERO_AND_LOCK, NULL);
}

Buffer
swc_page_allocate(Relation rel)
{
	Buffer buffer = take_free_page(rel);

	if (!BufferIsValid(buffer))
	{
		LockRelationForExtension(rel, ExclusiveLock);
		buffer = swc_page_extend(rel);
		UnlockRelationForExtension(rel, ExclusiveLock);
	}
	return buffer;
}

static void
add_to_extents(SwcSegmentHeader *header, BlockNumber block)
{
	SwcExtent *next = (SwcExtent *) (header + 1) + header->extents;

	if (header->extents > 0 && next[-1].first + next[-1].count == block)
		next[-1].count++;
	else if (header->extents++ < SWC_MAX_EXTENTS)
		*next = (SwcExtent){.first = block, .count = 1};
	else
		elog(ERROR, "too many extents in a columnar segment");
}

static void
write_data_page(Relation rel, Buffer buffer, SwcSegmentHeader *header, const char *stream,
				uint32 position)
{
	uint64 offset = (uint64) position * SWC_PAGE_CAPACITY;
	size_t size = Min(SWC_PAGE_CAPACITY, header->stream_size - offset);
	GenericXLogState *record = GenericXLogStart(rel);
	Page page = GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE);
	SwcPageTrailer *trailer = swc_page_trailer(page);

	swc_page_init(page, SWC_PAGE_DATA);
	trailer->stamp = header->stamp;
	trailer->xid = GetTopFullTransactionIdIfAny();
	trailer->position = position;
	memcpy(PageGetContents(page), stream + offset, size);
	((PageHeader) page)->pd_lower = PageGetContents(page) + size - page;
	GenericXLogFinish(record);

	add_to_extents(header, BufferGetBlockNumber(buffer));
	UnlockReleaseBuffer(buffer);
}

void
swc_stream_write(Relation rel, SwcSegmentHeader *header, const char *stream)
{
	uint32 pages = (header->stream_size + SWC_PAGE_CAPACITY - 1) / SWC_PAGE_CAPACITY;
	uint32 position = 0;
	Buffer buffer;

	header->extents = 0;
	while (position < pages && header->extents < SWC_MAX_EXTENTS - 1 &&
		   (buffer = take_free_page(rel)) != InvalidBuffer)
		write_data_page(rel, buffer, header, stream, position++);
	if (position == pages)
		return;

	/* Keeping the lock makes the rest one extent. */
	LockRelationForExtension(rel, ExclusiveLock);
	while (position < pages)
	{
		CHECK_FOR_INTERRUPTS();
		write_data_page(rel, swc_page_extend(rel), header, stream, position++);
	}
	UnlockRelationForExtension(rel, ExclusiveLock);
}

static BlockNumber
stream_block(Relation rel, const SwcSegmentHeader *header, uint32 position)
{
	const SwcExtent *extents = (const SwcExtent *) (header + 1);

	for (uint32 i = 0; i < header->extents; i++)
	{
		if (position < extents[i].count)
			return extents[i].first + position;
		position -= extents[i].count;
	}
	swc_damaged(rel, "A segment has too few pages.");
}

void
swc_stream_read(Relation rel, const SwcSegmentHeader *header, uint64 offset, size_t size,
				char *bytes, BufferAccessStrategy strategy)
{
	if (offset > header->stream_size || size > header->stream_size - offset)
		swc_damaged(rel, "A chunk lies outside its segment.");
	if (header->extents == 0)
	{
		memcpy(bytes, (const char *) (header + 1) + offset, size);
		return;
	}
	while (size > 0)
	{
		uint32 position = offset / SWC_PAGE_CAPACITY;
		size_t part = Min(size, SWC_PAGE_CAPACITY - offset % SWC_PAGE_CAPACITY);
		BlockNumber block = stream_block(rel, header, position);
		Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
		Page page = BufferGetPage(buffer);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		if (swc_page_trailer(page)->stamp != header->stamp ||
			swc_page_trailer(page)->position != position)
			swc_damaged(rel, "Block %u does not belong to the segment that refers to it.", block);
		memcpy(bytes, PageGetContents(page) + offset % SWC_PAGE_CAPACITY, part);
		UnlockReleaseBuffer(buffer);
		bytes += part;
		offset += part;
		size -= part;
	}
}

FullTransactionId
swc_widen_xid(TransactionId xid)
{
	FullTransactionId next = ReadNextFullTransactionId();

	return FullTransactionIdFromU64(U64FromFullTransactionId(next) -
									(uint32) (XidFromFullTransactionId(next) - xid));
}

/*
 * Generic records raise no conflicts, and a resource manager of our own would need preloading.
 * This record of the B-tree's does nothing but raise one, and touches no page.
 */
void
swc_log_conflict(Relation rel, FullTransactionId horizon)
{
	xl_btree_reuse_page record = ReusePageRecord(rel, horizon);

	if (!RelationNeedsWAL(rel) || !XLogStandbyInfoActive())
		return;
	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfBtreeReusePage);
	XLogInsert(RM_BTREE_ID, XLOG_BTREE_REUSE_PAGE);
}
