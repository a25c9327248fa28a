/*
 * The rows that one write has for one AFTER ROW trigger. Private to fdw/triggers/.
 */
#ifndef SW_SPOOL_H
#define SW_SPOOL_H

#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "utils/tuplestore.h"

#include "events.h"

struct SwEventRows
{
	uint64 id;
	dlist_node in_transaction;
	CmdType command;
	Bitmapset *updated_columns;
	Oid deferrable; /* its constraint, if it is */
	bool each_row;	/* has an event; else one is for them all */
	SubTransactionId made_in;
	SubTransactionId read_in; /* invalid until the first event fires */

	List *chunks;
	StringInfoData filling;
	int64 count; /* of the rows that fire the trigger */

	int next_chunk;
	StringInfoData reading;
	char *loaded; /* what "reading" points to, if that came from the file */
	int64 position;
	int64 end;	 /* of the rows of the event that is firing */
	int64 fired; /* events */

	/* Whoever reads provides heap tuple slots, and the transition tables. */
	HeapTupleData tuples[2];
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;
	Tuplestorestate *old_table;
	Tuplestorestate *new_table;
};

/* A row that does not fire the trigger is there for its transition tables. */
extern SwEventRows *sw_spool_create(const Trigger *trigger, CmdType command, bool each_row,
									const Bitmapset *updated_columns);
extern void sw_spool_add(SwEventRows *rows, HeapTuple old_row, HeapTuple new_row, bool fires);
extern void sw_spool_close(SwEventRows *rows);

/* Core's events have no argument but their updated columns, so the name is spelt in those. */
extern Bitmapset *sw_spool_name(const SwEventRows *rows);
extern SwEventRows *sw_spool_find(const Bitmapset *name);

/* Puts the next row in the slots, whether it fires the trigger or not. */
extern bool sw_spool_read(SwEventRows *rows, bool *fires);
extern void sw_spool_rewind(SwEventRows *rows);

extern bool sw_spool_has_fired(const SwEventRows *rows);

/* Call when all of the events have fired. */
extern void sw_spool_release(SwEventRows *rows);

/* relay_queue.c */
typedef struct SwRelayQueue SwRelayQueue;

extern Trigger *sw_relay_find(ResultRelInfo *target, const Trigger *trigger);
extern SwRelayQueue *sw_relay_queue_begin(Relation relation);
extern void sw_relay_queue_add(SwRelayQueue *queue, Trigger *relay, Bitmapset *rows_name);
extern void sw_relay_queue_end(SwRelayQueue *queue);

#endif
