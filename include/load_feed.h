/*
 * Rows in one of COPY's formats on their way to workers: what the loader and COPY FROM share.
 */
#ifndef SW_LOAD_FEED_H
#define SW_LOAD_FEED_H

#include "lib/stringinfo.h"

#include "codec.h"
#include "copy_split.h"
#include "load.h"
#include "load_batch.h"

typedef struct SwFeed SwFeed;

typedef struct SwFeedFormat
{
	const SwTable *table; /* NULL for the relation's active layout */
	List *columns;		  /* attribute numbers */
	bool binary; /* otherwise each row ends in a newline, and none is escaped by a backslash */
	const char *options; /* further options of COPY, each after a comma */
	bool ordered;		 /* of several early rows that break a unique index, the first must fail */
} SwFeedFormat;

/* load_feed.c. Rows go to their shard's node, or to each of the replicas if there are any. */
extern SwFeed *sw_feed_begin(Relation relation, const List *replicas, const SwFeedFormat *format);

/* Append one row to the buffer, then end it, which may send a batch. */
extern StringInfo sw_feed_begin_row(SwFeed *feed, int shard);
extern void sw_feed_end_row(SwFeed *feed, const SwOrigin *origin);
extern void sw_feed_flush(SwFeed *feed);

/* For a caller that chooses when: sends without waiting; lets that many bytes collect unsent. */
extern void sw_feed_send(SwFeed *feed);
extern void sw_feed_set_limit(SwFeed *feed, Size bytes);

/*
 * Until the next flush, nothing else uses the workers and no row has a line. Many rounds then share
 * one COPY, which a partitioned table is slow to start.
 */
extern void sw_feed_keep_open(SwFeed *feed);

/* From now on, ending a row sends nothing. */
extern void sw_feed_hold(SwFeed *feed);

/* Is an error raised now about an earlier row than the one that the caller has in hand? */
extern bool sw_feed_owns_errors(const SwFeed *feed);

/*
 * Given a bad row's error, lets the workers judge the rows before it, and returns the error of the
 * first bad row. The caller must raise it.
 */
extern ErrorData *sw_feed_first_error(SwFeed *feed, ErrorData *error);

/* load.c, for COPY FROM. */
extern SwLoader *sw_load_begin_columns(Relation relation, List *columns, bool ordered);
extern void sw_load_line(SwLoader *loader, TupleTableSlot *slot, uint64 line);
extern SwFeed *sw_load_feed(SwLoader *loader);

/* Values as text that reads the same under any settings. */
extern void sw_load_init_text_codec(SwCodec *codec, Oid type);
extern char *sw_load_text(SwCodec *codec, Datum value);

/* Appends a value, or NULL, and the delimiter or newline that ends it. */
extern void sw_load_append_field(StringInfo out, const SwCopyDialect *dialect, const char *value,
								 char end);

#endif
