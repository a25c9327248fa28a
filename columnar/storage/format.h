/*
 * What a columnar table stores; docs/columnar.md explains it. Any change here or in codec/ that an
 * older library would misread needs a new SWC_FORMAT_VERSION.
 */
#ifndef SWC_FORMAT_H
#define SWC_FORMAT_H

#include "compat.h"

#include "access/htup_details.h"
#include "access/transam.h"

#define SWC_MAGIC 0x4C435753
#define SWC_FORMAT_VERSION 1
#define SWC_META_BLOCK 0

/* A row keeps its number until the table is rewritten, and no number is used twice. */
typedef uint64 SwcRow;

/* Indexes know a row by a TID that is computed from its number, and names no page. */
#define SWC_ROWS_PER_BLOCK (BLCKSZ / 32)
#define SWC_ROW_LIMIT ((SwcRow) MaxBlockNumber * SWC_ROWS_PER_BLOCK)

#define SWC_SEGMENT_ROWS 16384

typedef enum SwcPageKind
{
	SWC_PAGE_META = 1,
	SWC_PAGE_TREE = 2,
	SWC_PAGE_DATA = 3,
	SWC_PAGE_RETIRED = 4, /* data that only scans which are already running may still read */
	SWC_PAGE_FREE = 5
} SwcPageKind;

/* The special space of every page. */
typedef struct SwcPageTrailer
{
	uint64 stamp;		   /* data: the segment's */
	FullTransactionId xid; /* data: the writer, or none for VACUUM; retired: the next XID then */
	uint32 position;	   /* data: the page's place in the stream; tree: its height */
	uint32 kind;
} SwcPageTrailer;

#define SWC_PAGE_CAPACITY (BLCKSZ - MAXALIGN(SizeOfPageHeaderData) - sizeof(SwcPageTrailer))

typedef enum SwcTreeId
{
	SWC_ENTRIES,
	SWC_MARKS,
	SWC_TREE_COUNT
} SwcTreeId;

typedef struct SwcMeta
{
	uint32 magic;
	uint32 version;
	BlockNumber roots[SWC_TREE_COUNT];
	SwcRow next_row;

	/* The entry at merged_first stands for all up to merged_end, which are still to be removed. */
	SwcRow merged_first;
	SwcRow merged_end;
} SwcMeta;

/* An item of an inner tree page. The first item's key counts as zero. */
typedef struct SwcDownlink
{
	uint64 key;
	BlockNumber child;
	uint32 unused;
} SwcDownlink;

typedef enum SwcEntryKind
{
	SWC_ENTRY_ROW = 1,		  /* the payload is a heap tuple */
	SWC_ENTRY_SEGMENT = 2,	  /* the payload is an SwcSegmentHeader */
	SWC_ENTRY_RESERVATION = 3 /* the rows are still in the memory of their writer */
} SwcEntryKind;

/* The rows that one command inserted under a range of numbers. Ranges do not overlap. */
typedef struct SwcEntry
{
	SwcRow first;
	uint32 span;
	TransactionId xmin; /* invalid if the rows are dead */
	CommandId cmin;
	uint32 token; /* of a speculative insertion in progress */
	uint32 crc;	  /* of the payload */
	uint16 size;  /* of the payload, which follows */
	uint16 kind;
} SwcEntry;

/* In a loose row's t_infomask2. It means something only to the row's inserter: access/chain.c. */
#define SWC_CONTINUES_CHAIN HEAP_ONLY_TUPLE

#define SWC_MAX_PAYLOAD (BLCKSZ / 4 - 64)

typedef struct SwcExtent
{
	BlockNumber first;
	uint32 count;
} SwcExtent;

/*
 * A segment's stream is an SwcChunkHeader for the row map and each column, then the chunks. The
 * row map holds each row's distance from the entry's first number. After this header come the
 * extents that hold the stream or, if there are none, the stream itself.
 */
typedef struct SwcSegmentHeader
{
	uint64 stamp; /* random */
	uint64 stream_size;
	uint64 raw_size;	/* the memory that building it took */
	uint32 headers_crc; /* of the chunk headers */
	uint32 rows;
	uint32 columns;
	uint32 extents;
} SwcSegmentHeader;

typedef enum SwcMarkKind
{
	SWC_MARK_LOCKED = 1,
	SWC_MARK_DELETED = 2,
	SWC_MARK_UPDATED = 3,
	SWC_MARK_MOVED = 4 /* updated, but the new version cannot be reached from here */
} SwcMarkKind;

/* What one transaction did to one row. A row can have several marks, told apart by a slot. */
typedef struct SwcMark
{
	uint64 key; /* the row, shifted left, and the slot */
	SwcRow successor;
	TransactionId xid;
	CommandId cid;
	uint8 kind;
	uint8 mode;		 /* a LockTupleMode */
	uint8 unindexed; /* the row is dead, and has been removed from the indexes */
	uint8 unused[5];
} SwcMark;

#define SWC_SLOT_BITS 20

static inline uint64
swc_mark_key(SwcRow row)
{
	return row << SWC_SLOT_BITS;
}

static inline SwcRow
swc_mark_row(const SwcMark *mark)
{
	return mark->key >> SWC_SLOT_BITS;
}

static inline SwcRow
swc_entry_end(const SwcEntry *entry)
{
	return entry->first + entry->span;
}

static inline void *
swc_entry_payload(const SwcEntry *entry)
{
	return (void *) (entry + 1);
}

static inline void
swc_row_to_tid(SwcRow row, ItemPointer tid)
{
	ItemPointerSet(tid, row / SWC_ROWS_PER_BLOCK, row % SWC_ROWS_PER_BLOCK + FirstOffsetNumber);
}

/* A TID that no row can have gives SWC_ROW_LIMIT or more. */
static inline SwcRow
swc_row_from_tid(const ItemPointerData *tid)
{
	uint32 offset = ItemPointerGetOffsetNumberNoCheck(tid) - FirstOffsetNumber;

	if (offset >= SWC_ROWS_PER_BLOCK)
		return SWC_ROW_LIMIT;
	return (SwcRow) ItemPointerGetBlockNumberNoCheck(tid) * SWC_ROWS_PER_BLOCK + offset;
}

#endif
