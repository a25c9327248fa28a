/*
 * What the parts of COPY FROM share.
 */
#ifndef SW_COPY_FROM_H
#define SW_COPY_FROM_H

#include "commands/copy.h"

#include "load_feed.h"

/* copy_from.c: the parse state holds the relation, as its one range table entry. */
extern uint64 sw_copy_from(ParseState *parse, Relation relation, const CopyStmt *statement,
						   List *condition);

/* copy_vet.c: NULL if workers would make the same rows and errors of the lines; else the reason. */
extern const char *sw_copy_forwarding_refusal(CopyFromState input);
extern bool sw_copy_type_reads_clock(Oid type);

/* Is the text of its values the same on a worker? */
extern bool sw_copy_workers_can_read(Oid type);

/* copy_forward.c: the fast path, on which the workers parse the lines. */
typedef struct SwForwarder SwForwarder;

extern SwForwarder *sw_forward_begin(CopyFromState input, ExprContext *context, bool ordered);
extern SwFeed *sw_forward_feed(SwForwarder *forwarder);
extern uint64 sw_forward_all(SwForwarder *forwarder);

/* Puts the line in hand where core's error context looks for it. */
extern void sw_forward_expose_line(SwForwarder *forwarder);

/* After a bad value, sends its line on: a column to the left of it may be bad too. */
extern void sw_forward_failed_line(SwForwarder *forwarder);

/* copy_binary.c: the same for the binary format, between the rows that the loader is given. */
typedef struct SwBinaryForwarder SwBinaryForwarder;

extern bool sw_binary_can_read_key(Oid type, int32 typmod);
extern SwBinaryForwarder *sw_binary_begin(CopyFromState input, ExprContext *context, bool ordered);
extern SwLoader *sw_binary_loader(SwBinaryForwarder *forwarder);
extern int sw_binary_forward_buffered(SwBinaryForwarder *forwarder);

#endif
