/*
 * Pages: finding a free one, and the byte streams that segments keep in them.
 */
#ifndef SWC_PAGE_H
#define SWC_PAGE_H

#include "storage/format.h"

/* Allows for scattered free pages, and fits an entry. */
#define SWC_MAX_EXTENTS ((SWC_MAX_PAYLOAD - sizeof(SwcSegmentHeader)) / sizeof(SwcExtent))

extern void swc_damaged(Relation rel, const char *format, ...) pg_attribute_printf(2, 3)
	__attribute__((noreturn));

static inline SwcPageTrailer *
swc_page_trailer(Page page)
{
	return (SwcPageTrailer *) (page + BLCKSZ - sizeof(SwcPageTrailer));
}

extern void swc_page_init(Page page, SwcPageKind kind);

/* Returns a page that nothing refers to, locked exclusively. */
extern Buffer swc_page_allocate(Relation rel);

/* Adds a page, locked exclusively. The caller holds the extension lock. */
extern Buffer swc_page_extend(Relation rel);

/* Sets header->extents, and the extents that follow the header. */
extern void swc_stream_write(Relation rel, SwcSegmentHeader *header, const char *stream);

extern void swc_stream_read(Relation rel, const SwcSegmentHeader *header, uint64 offset,
							size_t size, char *bytes, BufferAccessStrategy strategy);

extern FullTransactionId swc_widen_xid(TransactionId xid);

/* Makes a standby end the queries whose snapshots may take this transaction to be running. */
extern void swc_log_conflict(Relation rel, FullTransactionId horizon);

#endif
