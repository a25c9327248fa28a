/*
 * Every difference between PostgreSQL 15 to 18 that shardwright_columnar meets.
 */
#ifndef SWC_COMPAT_H
#define SWC_COMPAT_H

#include "postgres.h"

#include "access/genam.h"
#include "access/nbtxlog.h"
#include "access/tableam.h"
#include "commands/explain.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "shardwright_columnar needs PostgreSQL 15 to 18"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"

#define SINCE_16(...) __VA_ARGS__
#define RelationLocator(rel) ((rel)->rd_locator)
#define QueryGroupClause(root) ((root)->processed_groupClause)
#define TuplesReturned(status) ((status)->counts.tuples_returned)
#define ReusePageRecord(rel, horizon)                                                              \
	((xl_btree_reuse_page){.locator = (rel)->rd_locator, .snapshotConflictHorizon = (horizon)})
#else
/* Marks what the server looks up, since everything else is hidden. */
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))

#define SINCE_16(...)
#define RelFileLocator RelFileNode
#define RelFileLocatorEquals RelFileNodeEquals
#define RelationLocator(rel) ((rel)->rd_node)
#define relation_set_new_filelocator relation_set_new_filenode
#define INDEX_ATTR_BITMAP_HOT_BLOCKING INDEX_ATTR_BITMAP_ALL
#define TU_UpdateIndexes bool
#define TU_None false
#define TU_All true
#define QueryGroupClause(root) ((root)->parse->groupClause)
#define TuplesReturned(status) ((status)->t_counts.t_tuples_returned)
#define ReusePageRecord(rel, horizon)                                                              \
	((xl_btree_reuse_page){.node = (rel)->rd_node, .latestRemovedFullXid = (horizon)})
#define pgstat_count_heap_update(rel, hot, newpage) pgstat_count_heap_update(rel, hot)
#define tuplesort_getdatum(state, forward, copy, value, isnull, abbreviation)                      \
	tuplesort_getdatum(state, forward, value, isnull, abbreviation)
#endif

#if PG_VERSION_NUM >= 170000
#include "storage/read_stream.h"

#define SINCE_17(...) __VA_ARGS__
#define ANALYZE_BLOCK_PARAMETERS ReadStream *stream
#define AnalyzeBlock() take_stream_block(stream)

static inline BlockNumber
take_stream_block(ReadStream *stream)
{
	Buffer buffer = read_stream_next_buffer(stream, NULL);
	BlockNumber block;

	if (!BufferIsValid(buffer))
		return InvalidBlockNumber;
	block = BufferGetBlockNumber(buffer);
	ReleaseBuffer(buffer);
	return block;
}
#else
#define SINCE_17(...)
#define ANALYZE_BLOCK_PARAMETERS BlockNumber sampled_block, BufferAccessStrategy strategy
#define AnalyzeBlock() sampled_block
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"

#define SINCE_18(...) __VA_ARGS__
#else
#define SINCE_18(...)
#define ConditionalLockTuple(rel, tid, mode, log) ConditionalLockTuple(rel, tid, mode)
#define ConditionalXactLockTableWait(xid, log) ConditionalXactLockTableWait(xid)
#define index_beginscan(table, index, snapshot, instrument, keys, orderbys)                        \
	index_beginscan(table, index, snapshot, keys, orderbys)
#define pgstat_report_vacuum(relid, shared, live, dead, start)                                     \
	((void) (start), pgstat_report_vacuum(relid, shared, live, dead))
#define vacuum_delay_point(is_analyze) vacuum_delay_point()
#define vac_update_relstats(rel, pages, tuples, visible, frozen, ...)                              \
	vac_update_relstats(rel, pages, tuples, visible, __VA_ARGS__)
#endif

#endif
