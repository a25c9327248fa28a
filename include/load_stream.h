/*
 * Rows in one of COPY's formats on their way to workers: what the loader and COPY FROM share.
 */
#ifndef SW_LOAD_STREAM_H
#define SW_LOAD_STREAM_H

#include "lib/stringinfo.h"

#include "codec.h"
#include "copy_split.h"
#include "load.h"

typedef struct SwStream SwStream;

typedef struct SwStreamFormat
{
	List *columns; /* attribute numbers */
	bool binary;   /* otherwise each row ends in a newline, and none is escaped by a backslash */
	const char *options; /* further options of COPY, each after a comma */
	bool ordered;		 /* of several rows that break a unique index, the first must fail */
} SwStreamFormat;

/* Where a row stood in the input of the user's COPY. */
typedef struct SwOrigin
{
	uint64 line;	  /* 0 for a row from anywhere else */
	const char *text; /* the line as it was; NULL if the row ends with it, or it is not known */
	int length;		  /* of the line, or -1 if it is not known */
} SwOrigin;

/* load_stream.c. Rows go to their shard's node, or to each of the replicas if there are any. */
extern SwStream *sw_stream_begin(Relation relation, const List *replicas,
								 const SwStreamFormat *format);

/* Append one row to the buffer, then end it, which may send a batch. */
extern StringInfo sw_stream_begin_row(SwStream *stream, int shard);
extern void sw_stream_end_row(SwStream *stream, const SwOrigin *origin);
extern void sw_stream_flush(SwStream *stream);

/* From now on, ending a row sends nothing. */
extern void sw_stream_hold(SwStream *stream);

/* True when an error raised now is about an earlier row than the one that the caller has in hand.
 */
extern bool sw_stream_owns_errors(const SwStream *stream);

/*
 * Given a bad row's error, lets the workers judge the rows before it, and returns the error of the
 * first bad row. The caller must raise it.
 */
extern ErrorData *sw_stream_first_error(SwStream *stream, ErrorData *error);

/* load.c, for COPY FROM. */
extern SwLoader *sw_load_begin_ordered(Relation relation);
extern void sw_load_line(SwLoader *loader, TupleTableSlot *slot, uint64 line);
extern SwStream *sw_load_stream(SwLoader *loader);

/* Values as text that reads the same under any settings. */
extern void sw_load_init_text_codec(SwCodec *codec, Oid type);
extern char *sw_load_text(SwCodec *codec, Datum value);

/* Appends a length, or -1 for NULL, and the value. */
extern void sw_load_append_binary(StringInfo out, SwCodec *codec, Datum value, bool isnull);

/* Appends a value, or NULL, and the delimiter or newline that ends it. */
extern void sw_load_append_field(StringInfo out, const SwCopyDialect *dialect, const char *value,
								 char end);

#endif
