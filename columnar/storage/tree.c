/*
 * Every change is one WAL record that leaves both trees whole.
 *
 * Pages have no links to their siblings: the next leaf is found from the root. Nobody remembers
 * a page without the lock, so an emptied one is free at once.
 */
#include "storage/tree.h"

#include "storage/page.h"

#define MAX_HEIGHT 12

/* The way from the root, at step 0, to a leaf. */
typedef struct Descent
{
	int leaf;
	BlockNumber blocks[MAX_HEIGHT];
	OffsetNumber downlinks[MAX_HEIGHT];
	uint64 low;	 /* the leaf's lowest possible key */
	uint64 high; /* the next leaf's, or 0 */
} Descent;

static Buffer
lock_page(SwcDirectory *directory, BlockNumber block, int mode)
{
	Buffer buffer = block == P_NEW ? InvalidBuffer : ReadBuffer(directory->rel, block);

	if (!BufferIsValid(buffer) || block == SWC_META_BLOCK)
		swc_damaged(directory->rel, "The directory refers to block %u.", block);
	LockBuffer(buffer, mode);
	if (swc_page_trailer(BufferGetPage(buffer))->kind != SWC_PAGE_TREE)
		swc_damaged(directory->rel, "Block %u is not a page of the directory.", block);
	return buffer;
}

static void *
page_item(SwcDirectory *directory, Page page, OffsetNumber offset, size_t size)
{
	ItemId id = PageGetItemId(page, offset);

	if (ItemIdGetLength(id) < size || ItemIdGetOffset(id) + ItemIdGetLength(id) > BLCKSZ ||
		ItemIdGetOffset(id) % MAXIMUM_ALIGNOF != 0)
		swc_damaged(directory->rel, "A page of the directory has an invalid line pointer.");
	return page + ItemIdGetOffset(id);
}

static void *
leaf_item(SwcDirectory *directory, SwcTreeId tree, Page page, OffsetNumber offset)
{
	SwcEntry *entry;

	if (tree == SWC_MARKS)
		return page_item(directory, page, offset, sizeof(SwcMark));
	entry = page_item(directory, page, offset, sizeof(SwcEntry));
	if (entry->span == 0 || entry->first >= directory->meta.next_row ||
		entry->span > directory->meta.next_row - entry->first)
		swc_damaged(directory->rel, "An entry of the directory has an invalid range.");
	return page_item(directory, page, offset, sizeof(SwcEntry) + entry->size);
}

static uint64
item_key(SwcDirectory *directory, Page page, OffsetNumber offset)
{
	return *(uint64 *) page_item(directory, page, offset, sizeof(uint64));
}

/* The first offset from "low" on whose key is not less, or the one after the last. */
static OffsetNumber
search_page(SwcDirectory *directory, Page page, OffsetNumber low, uint64 key)
{
	OffsetNumber high = PageGetMaxOffsetNumber(page) + 1;

	while (low < high)
	{
		OffsetNumber middle = (low + high) / 2;

		if (item_key(directory, page, middle) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns the leaf where the key belongs, locked. The tree has a root. */
static Buffer
descend(SwcDirectory *directory, SwcTreeId tree, uint64 key, int mode, Descent *descent)
{
	BlockNumber block = directory->meta.roots[tree];

	descent->low = descent->high = 0;
	for (int step = 0; step < MAX_HEIGHT; step++)
	{
		Buffer buffer = lock_page(directory, block, mode);
		Page page = BufferGetPage(buffer);
		OffsetNumber offset;
		SwcDownlink *downlink;

		descent->leaf = step;
		descent->blocks[step] = block;
		if (swc_page_trailer(page)->position == 0)
			return buffer;
		offset = search_page(directory, page, FirstOffsetNumber + 1, key + 1) - 1;
		downlink = page_item(directory, page, offset, sizeof(SwcDownlink));
		descent->downlinks[step] = offset;
		if (offset > FirstOffsetNumber)
			descent->low = downlink->key;
		if (offset < PageGetMaxOffsetNumber(page))
			descent->high = item_key(directory, page, offset + 1);
		block = downlink->child;
		UnlockReleaseBuffer(buffer);
	}
	swc_damaged(directory->rel, "The directory has a cycle.");
}

static uint64
position_cursor(SwcCursor *cursor, uint64 leaf_key, uint64 key)
{
	Descent descent;

	cursor->buffer =
		descend(cursor->directory, cursor->tree, leaf_key, BUFFER_LOCK_SHARE, &descent);
	cursor->offset =
		search_page(cursor->directory, BufferGetPage(cursor->buffer), FirstOffsetNumber, key);
	cursor->next_leaf = descent.high;
	return descent.low;
}

void
swc_cursor_open(SwcCursor *cursor, SwcDirectory *directory, SwcTreeId tree, uint64 key)
{
	*cursor = (SwcCursor){.directory = directory, .tree = tree, .buffer = InvalidBuffer};
	if (directory->meta.roots[tree] != InvalidBlockNumber)
		position_cursor(cursor, key, key);
}

bool
swc_cursor_open_at_floor(SwcCursor *cursor, SwcDirectory *directory, SwcTreeId tree, uint64 key)
{
	*cursor = (SwcCursor){.directory = directory, .tree = tree, .buffer = InvalidBuffer};
	while (directory->meta.roots[tree] != InvalidBlockNumber)
	{
		uint64 low = position_cursor(cursor, key, key + 1);

		if (--cursor->offset >= FirstOffsetNumber)
			return true;
		swc_cursor_close(cursor);
		if (low == 0)
			break;
		key = low - 1;
	}
	return false;
}

const void *
swc_cursor_next(SwcCursor *cursor, uint64 end)
{
	while (BufferIsValid(cursor->buffer))
	{
		Page page = BufferGetPage(cursor->buffer);

		if (cursor->offset <= PageGetMaxOffsetNumber(page))
		{
			const uint64 *item = leaf_item(cursor->directory, cursor->tree, page, cursor->offset++);

			return *item < end ? item : NULL;
		}
		swc_cursor_close(cursor);
		if (cursor->next_leaf != 0 && cursor->next_leaf < end)
			position_cursor(cursor, cursor->next_leaf, cursor->next_leaf);
	}
	return NULL;
}

void
swc_cursor_close(SwcCursor *cursor)
{
	if (BufferIsValid(cursor->buffer))
		UnlockReleaseBuffer(cursor->buffer);
	cursor->buffer = InvalidBuffer;
}

static void
add_item(Page page, OffsetNumber offset, const void *item, size_t size)
{
	if (PageAddItem(page, (Item) item, size, offset, false, false) == InvalidOffsetNumber)
		elog(ERROR, "could not add an item to a columnar directory page");
}

static Page
register_new_page(GenericXLogState *record, Buffer buffer, uint32 height)
{
	Page page = GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE);

	swc_page_init(page, SWC_PAGE_TREE);
	swc_page_trailer(page)->position = height;
	return page;
}

/* Puts a new root above the old one, if there is one. */
static void
grow(SwcDirectory *directory, SwcTreeId tree, uint32 height)
{
	SwcDownlink downlink = {.child = directory->meta.roots[tree]};
	Buffer buffer = swc_page_allocate(directory->rel);
	SwcMeta *meta;
	GenericXLogState *record = swc_directory_start_record(directory, &meta);
	Page page = register_new_page(record, buffer, height);

	if (height > 0)
		add_item(page, FirstOffsetNumber, &downlink, sizeof(downlink));
	meta->roots[tree] = directory->meta.roots[tree] = BufferGetBlockNumber(buffer);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
}

/* Returns the lowest key of the right page. A leaf that is being appended to stays full. */
static uint64
divide(SwcDirectory *directory, Page left, Page right, uint64 key, bool is_last_leaf)
{
	OffsetNumber last = PageGetMaxOffsetNumber(left);
	OffsetNumber moved[MaxOffsetNumber];
	int count = 0;

	if (is_last_leaf && key > item_key(directory, left, last))
		return key;
	for (OffsetNumber offset = last / 2 + 1; offset <= last; offset++)
	{
		add_item(right, InvalidOffsetNumber, page_item(directory, left, offset, 0),
				 ItemIdGetLength(PageGetItemId(left, offset)));
		moved[count++] = offset;
	}
	PageIndexMultiDelete(left, moved, count);
	return item_key(directory, right, FirstOffsetNumber);
}

/* Splits the page at that step or, if its parent is full, makes room above. The caller retries. */
static void
split(SwcDirectory *directory, SwcTreeId tree, const Descent *descent, int step, uint64 key)
{
	Buffer parent;
	Buffer left;
	Buffer right;
	GenericXLogState *record;
	SwcMeta *meta;
	SwcDownlink downlink = {0};

	if (step == 0)
	{
		grow(directory, tree, descent->leaf + 1);
		return;
	}
	parent = lock_page(directory, descent->blocks[step - 1], BUFFER_LOCK_EXCLUSIVE);
	if (PageGetFreeSpace(BufferGetPage(parent)) < sizeof(downlink))
	{
		UnlockReleaseBuffer(parent);
		split(directory, tree, descent, step - 1, key);
		return;
	}
	left = lock_page(directory, descent->blocks[step], BUFFER_LOCK_EXCLUSIVE);
	right = swc_page_allocate(directory->rel);
	record = swc_directory_start_record(directory, &meta);
	downlink.child = BufferGetBlockNumber(right);
	downlink.key = divide(directory, GenericXLogRegisterBuffer(record, left, 0),
						  register_new_page(record, right, descent->leaf - step), key,
						  step == descent->leaf && descent->high == 0);
	add_item(GenericXLogRegisterBuffer(record, parent, 0), descent->downlinks[step - 1] + 1,
			 &downlink, sizeof(downlink));
	GenericXLogFinish(record);
	UnlockReleaseBuffer(right);
	UnlockReleaseBuffer(left);
	UnlockReleaseBuffer(parent);
}

static bool
put_in_leaf(SwcDirectory *directory, Buffer buffer, const void *item, size_t size)
{
	uint64 key = *(const uint64 *) item;
	Page page = BufferGetPage(buffer);
	OffsetNumber offset = search_page(directory, page, FirstOffsetNumber, key);
	bool replaces =
		offset <= PageGetMaxOffsetNumber(page) && item_key(directory, page, offset) == key;
	size_t room = replaces ? PageGetExactFreeSpace(page) +
								 MAXALIGN(ItemIdGetLength(PageGetItemId(page, offset)))
						   : PageGetFreeSpace(page);
	GenericXLogState *record;
	SwcMeta *meta;

	if (room < MAXALIGN(size))
		return false;
	record = swc_directory_start_record(directory, &meta);
	*meta = directory->meta;
	page = GenericXLogRegisterBuffer(record, buffer, 0);
	if (!replaces)
		add_item(page, offset, item, size);
	else if (!PageIndexTupleOverwrite(page, offset, (Item) item, size))
		elog(ERROR, "could not replace an item of a columnar directory page");
	GenericXLogFinish(record);
	return true;
}

void
swc_tree_put(SwcDirectory *directory, SwcTreeId tree, const void *item, size_t size)
{
	uint64 key = *(const uint64 *) item;

	if (directory->meta.roots[tree] == InvalidBlockNumber)
		grow(directory, tree, 0);
	for (;;)
	{
		Descent descent;
		Buffer buffer = descend(directory, tree, key, BUFFER_LOCK_EXCLUSIVE, &descent);
		bool done = put_in_leaf(directory, buffer, item, size);

		UnlockReleaseBuffer(buffer);
		if (done)
			return;
		split(directory, tree, &descent, descent.leaf, key);
	}
}

/* Frees an empty leaf, with the ancestors that lead to nothing else. */
static void
prune(SwcDirectory *directory, SwcTreeId tree, const Descent *descent)
{
	Buffer parent = InvalidBuffer;
	int top = descent->leaf;

	for (; top > 0; top--)
	{
		parent = lock_page(directory, descent->blocks[top - 1], BUFFER_LOCK_EXCLUSIVE);
		if (PageGetMaxOffsetNumber(BufferGetPage(parent)) > FirstOffsetNumber)
			break;
		UnlockReleaseBuffer(parent);
	}
	/* The first record cuts the branch off, so a crash among the others only wastes pages. */
	for (int step = top; step <= descent->leaf; step++)
	{
		Buffer buffer = lock_page(directory, descent->blocks[step], BUFFER_LOCK_EXCLUSIVE);
		SwcMeta *meta;
		GenericXLogState *record = swc_directory_start_record(directory, &meta);

		if (step == 0)
			meta->roots[tree] = directory->meta.roots[tree] = InvalidBlockNumber;
		else if (step == top)
			PageIndexTupleDelete(GenericXLogRegisterBuffer(record, parent, 0),
								 descent->downlinks[top - 1]);
		swc_page_init(GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE),
					  SWC_PAGE_FREE);
		GenericXLogFinish(record);
		UnlockReleaseBuffer(buffer);
	}
	if (top > 0)
		UnlockReleaseBuffer(parent);
}

/* Returns the lowest key of the next leaf, or 0. */
static uint64
revise_leaf(SwcDirectory *directory, SwcTreeId tree, uint64 first, uint64 end, SwcReviser revise,
			void *argument)
{
	Descent descent;
	Buffer buffer = descend(directory, tree, first, BUFFER_LOCK_EXCLUSIVE, &descent);
	SwcMeta *meta;
	GenericXLogState *record = swc_directory_start_record(directory, &meta);
	Page page = GenericXLogRegisterBuffer(record, buffer, 0);
	OffsetNumber stop = search_page(directory, page, FirstOffsetNumber, end);
	OffsetNumber removed[MaxOffsetNumber];
	int count = 0;
	bool changed = false;
	bool is_empty;

	for (OffsetNumber offset = search_page(directory, page, FirstOffsetNumber, first);
		 offset < stop; offset++)
	{
		SwcVerdict verdict = revise(directory, leaf_item(directory, tree, page, offset), argument);

		changed |= verdict != SWC_KEEP;
		if (verdict == SWC_REMOVE)
			removed[count++] = offset;
	}
	PageIndexMultiDelete(page, removed, count);
	is_empty = PageGetMaxOffsetNumber(page) == 0;
	if (TransactionIdIsValid(directory->conflict))
		swc_log_conflict(directory->rel, swc_widen_xid(directory->conflict));
	if (changed)
		GenericXLogFinish(record);
	else
		GenericXLogAbort(record);
	UnlockReleaseBuffer(buffer);
	if (is_empty)
		prune(directory, tree, &descent);
	return descent.high;
}

void
swc_tree_revise(Relation rel, SwcTreeId tree, uint64 first, uint64 end, SwcReviser revise,
				void *argument)
{
	if (!swc_directory_exists(rel))
		return;
	do
	{
		SwcDirectory directory;

		vacuum_delay_point(false);
		swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
		first = directory.meta.roots[tree] == InvalidBlockNumber
					? 0
					: revise_leaf(&directory, tree, first, end, revise, argument);
		swc_directory_unlock(&directory);
	} while (first != 0 && first < end);
}
