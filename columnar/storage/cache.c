/*
 * Segments never change, and are known by their random stamps, so nothing needs invalidating.
 * The least recently used ones go when the cache is over its size.
 */
#include "storage/cache.h"

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "storage/entry.h"
#include "storage/segment.h"

int swc_cache_kb = 32 * 1024;

typedef struct CachedSegment
{
	uint64 stamp;
	dlist_node use;
	MemoryContext context;
	size_t size;
	SwcSegment *segment;
	int64 *map;
	SwcVector **columns; /* NULL until the rest is there */
} CachedSegment;

static HTAB *segments = NULL;
static dlist_head by_use = DLIST_STATIC_INIT(by_use);
static size_t total_size = 0;

static void
account_for(CachedSegment *cached)
{
	total_size -= cached->size;
	cached->size = MemoryContextMemAllocated(cached->context, false);
	total_size += cached->size;
	while (total_size > (size_t) swc_cache_kb * 1024 && dlist_has_next(&by_use, &cached->use))
	{
		CachedSegment *oldest = dlist_container(CachedSegment, use, dlist_tail_node(&by_use));

		dlist_delete(&oldest->use);
		total_size -= oldest->size;
		if (oldest->context != NULL)
			MemoryContextDelete(oldest->context);
		hash_search(segments, &oldest->stamp, HASH_REMOVE, NULL);
	}
}

static void
open_segment(CachedSegment *cached, Relation rel, const SwcEntry *entry)
{
	MemoryContext caller;

	if (cached->context == NULL)
		cached->context =
			AllocSetContextCreate(TopMemoryContext, "columnar cache", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(cached->context);
	caller = MemoryContextSwitchTo(cached->context);
	cached->segment = swc_segment_open(rel, swc_entry_copy(rel, entry), NULL);
	cached->map = swc_segment_row_map(rel, cached->segment, entry, NULL);
	cached->columns = palloc0(sizeof(SwcVector *) * cached->segment->header->columns);
	MemoryContextSwitchTo(caller);
	account_for(cached);
}

static CachedSegment *
use_segment(Relation rel, const SwcEntry *entry)
{
	const SwcSegmentHeader *header = swc_entry_payload(entry);
	CachedSegment *cached;
	bool found;

	if (segments == NULL)
	{
		HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(CachedSegment)};

		segments = hash_create("columnar cache", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	cached = hash_search(segments, &header->stamp, HASH_ENTER, &found);
	if (found)
		dlist_delete(&cached->use);
	else
		*cached = (CachedSegment){.stamp = header->stamp};
	dlist_push_head(&by_use, &cached->use);
	if (cached->columns == NULL)
		open_segment(cached, rel, entry);
	return cached;
}

int
swc_cache_row_index(Relation rel, const SwcEntry *entry, SwcRow row)
{
	int64 distance = row - entry->first;
	int rows = swc_entry_rows(entry);
	const int64 *map;
	int index;

	if (rows == entry->span)
		return distance;
	map = use_segment(rel, entry)->map;
	index = swc_row_map_search(map, rows, distance);
	return index < rows && map[index] == distance ? index : -1;
}

const SwcVector *
swc_cache_column(Relation rel, const SwcEntry *entry, TupleDesc desc, AttrNumber attnum)
{
	CachedSegment *cached = use_segment(rel, entry);

	Assert(attnum <= cached->segment->header->columns);
	if (cached->columns[attnum - 1] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(cached->context);

		cached->columns[attnum - 1] = swc_segment_column(rel, cached->segment, desc, attnum, NULL);
		MemoryContextSwitchTo(caller);
		account_for(cached);
	}
	return cached->columns[attnum - 1];
}
