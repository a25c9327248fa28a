/*
 * The metapage. Each WAL record that changes the directory names it first, so that replay on a
 * standby takes the directory's lock as a writer does here.
 */
#include "storage/directory.h"

#include "access/xlog.h"

#include "storage/page.h"

static const SwcMeta empty_meta = {.magic = SWC_MAGIC,
								   .version = SWC_FORMAT_VERSION,
								   .roots = {InvalidBlockNumber, InvalidBlockNumber}};

static SwcMeta *
page_meta(Page page)
{
	return (SwcMeta *) PageGetContents(page);
}

/* The target block, which is reset by truncation, remembers that the file is not empty. */
bool
swc_directory_exists(Relation rel)
{
	if (RelationGetTargetBlock(rel) == InvalidBlockNumber && RelationGetNumberOfBlocks(rel) > 0)
		RelationSetTargetBlock(rel, SWC_META_BLOCK);
	return RelationGetTargetBlock(rel) != InvalidBlockNumber;
}

static void
initialize_metapage(SwcDirectory *directory)
{
	GenericXLogState *record = GenericXLogStart(directory->rel);
	Page page = GenericXLogRegisterBuffer(record, directory->buffer, GENERIC_XLOG_FULL_IMAGE);

	swc_page_init(page, SWC_PAGE_META);
	*page_meta(page) = empty_meta;
	((PageHeader) page)->pd_lower = (char *) (page_meta(page) + 1) - page;
	/* Then no crash leaves other pages behind a blank metapage, which can count as damage. */
	XLogFlush(GenericXLogFinish(record));
}

static void
check_meta(Relation rel, const SwcMeta *meta)
{
	if (meta->magic != SWC_MAGIC)
		swc_damaged(rel, "The metapage is not one of shardwright_columnar.");
	if (meta->version != SWC_FORMAT_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("columnar table \"%s\" has format version %u, but this library reads %d",
					   RelationGetRelationName(rel), meta->version, SWC_FORMAT_VERSION),
				errhint("Install the version of shardwright_columnar that wrote the table."));
}

void
swc_directory_lock(SwcDirectory *directory, Relation rel, int mode)
{
	Page page;

	*directory = (SwcDirectory){.rel = rel, .buffer = InvalidBuffer, .meta = empty_meta};
	if (!swc_directory_exists(rel))
	{
		if (mode == BUFFER_LOCK_SHARE)
			return;
		LockRelationForExtension(rel, ExclusiveLock);
		if (!swc_directory_exists(rel))
			UnlockReleaseBuffer(swc_page_extend(rel));
		UnlockRelationForExtension(rel, ExclusiveLock);
	}
	directory->buffer = ReadBuffer(rel, SWC_META_BLOCK);
	LockBuffer(directory->buffer, mode);
	page = BufferGetPage(directory->buffer);
	if (!PageIsNew(page) || RelationGetNumberOfBlocks(rel) > 1)
		directory->meta = *page_meta(page);
	else if (mode == BUFFER_LOCK_EXCLUSIVE)
		initialize_metapage(directory);
	check_meta(rel, &directory->meta);
}

void
swc_directory_unlock(SwcDirectory *directory)
{
	if (BufferIsValid(directory->buffer))
		UnlockReleaseBuffer(directory->buffer);
	directory->buffer = InvalidBuffer;
}

SwcMeta
swc_directory_meta(Relation rel)
{
	SwcDirectory directory;

	swc_directory_lock(&directory, rel, BUFFER_LOCK_SHARE);
	swc_directory_unlock(&directory);
	return directory.meta;
}

GenericXLogState *
swc_directory_start_record(SwcDirectory *directory, SwcMeta **meta)
{
	GenericXLogState *record = GenericXLogStart(directory->rel);

	*meta = page_meta(GenericXLogRegisterBuffer(record, directory->buffer, 0));
	return record;
}

void
swc_directory_save(SwcDirectory *directory)
{
	SwcMeta *meta;
	GenericXLogState *record = swc_directory_start_record(directory, &meta);

	*meta = directory->meta;
	GenericXLogFinish(record);
}

SwcRow
swc_directory_take_numbers(SwcDirectory *directory, uint32 count)
{
	if (directory->meta.next_row + count > SWC_ROW_LIMIT)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("columnar table \"%s\" has run out of row numbers",
					   RelationGetRelationName(directory->rel)),
				errhint("VACUUM FULL numbers the rows afresh."));
	directory->meta.next_row += count;
	return directory->meta.next_row - count;
}
