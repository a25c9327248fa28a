/*
 * What the parts of the write node share. Private to fdw/write*.c.
 */
#ifndef SW_WRITE_STATE_H
#define SW_WRITE_STATE_H

#include "lib/ilist.h"
#include "utils/tuplestore.h"

#include "load.h"
#include "modify.h"
#include "stream.h"

/* A row that has passed its checks and waits in the batch. */
typedef struct SwPendingRow
{
	int shard;
	ItemPointerData tid; /* of the row that it replaces or deletes */
	MinimalTuple row;	 /* the new row; NULL for a delete */
	MinimalTuple source; /* what the source plan returned; NULL for an insert */
	struct SwParcel *parcel;
	bool written;
} SwPendingRow;

/* The rows of a batch that go in one statement. */
typedef struct SwParcel
{
	int node_id;
	int shard; /* or SW_SEVERAL_SHARDS */
	List *rows;
	SwRequest *request;
	SwTraffic *traffic;
} SwParcel;

typedef enum SwPace
{
	SW_PACE_BATCHES,
	SW_PACE_EACH_ROW, /* a function reads the table, and must see each row before it */
	SW_PACE_HOLD	  /* a function reads the table, and must see none of them */
} SwPace;

typedef struct SwWrite
{
	CustomScanState node;
	SwModifyPlan plan;
	ResultRelInfo *target;
	Relation relation;
	const SwTable *table;
	List *columns; /* the attributes that the statement gives to workers */

	TupleTableSlot *new_row;
	TupleTableSlot *old_row;
	TupleTableSlot *stored_row; /* for reading a pending row back */
	TupleTableSlot *source_row;

	MemoryContext batch_memory;
	List *batch;
	SwPace pace;
	bool source_ended;
	bool flushing;
	bool has_sent;
	bool function_wrote; /* a function that the statement called has written to the table */
	int nest_level;
	dlist_node running;

	ProjectionInfo *returning;
	Tuplestorestate *returned;
	TupleTableSlot *returned_row;
	List *traffic;

	/* INSERT */
	SwLoader *loader;
	List *conflict_values;
	ExprState *conflict_where;
	ProjectionInfo *conflict_set;

	/* UPDATE and DELETE */
	AttrNumber tid_column;
	AttrNumber old_row_column;
	HTAB *seen; /* the rows that a join has matched already; NULL if there is no join */
	EPQState recheck;
} SwWrite;

/* write_row.c */
extern int sw_write_shard_of(const SwWrite *write, TupleTableSlot *row);
extern void sw_write_check_row(SwWrite *write, TupleTableSlot *row, CmdType command);
extern void sw_write_complete_row(SwWrite *write, TupleTableSlot *old_row, TupleTableSlot *new_row,
								  TupleTableSlot *source);

/* write_batch.c */
extern SwPendingRow *sw_write_pend(SwWrite *write, int shard, TupleTableSlot *row);
extern TupleTableSlot *sw_write_read_back(SwWrite *write, const SwPendingRow *pending);
extern List *sw_write_parcel_up(const SwWrite *write, List *rows, bool by_shard);
extern char *sw_write_remote_name(const SwWrite *write, const SwParcel *parcel);
extern const char *sw_write_column_name(const SwWrite *write, int attnum);
extern Oid sw_write_column_type(const SwWrite *write, int attnum);
extern void sw_write_bind_columns(SwWrite *write, List *rows, List *columns, SwParams *params,
								  int first);
extern void sw_write_send(SwWrite *write, SwParcel *parcel, const SwCommand *command);
extern uint64 sw_write_await(SwParcel *parcel);

/* write_insert.c */
extern void sw_insert_begin(SwWrite *write);
extern void sw_insert_add(SwWrite *write, TupleTableSlot *source);
extern void sw_insert_flush(SwWrite *write);
extern void sw_insert_explain(SwWrite *write, SwExplained *explained);

/* write_change.c */
extern List *sw_change_columns(const SwWrite *write, const List *assigned);
extern void sw_change_begin(SwWrite *write);
extern void sw_change_add(SwWrite *write, TupleTableSlot *source);
extern void sw_change_flush(SwWrite *write);
extern void sw_change_explain(SwWrite *write, SwExplained *explained);

/* Checks write->new_row as the new version of a row in the shard, and returns it as pending. */
extern SwPendingRow *sw_change_pend_update(SwWrite *write, int shard, ItemPointer tid);

/* Updates the columns of the rows, or deletes them, and marks those that were still there. */
extern void sw_change_send(SwWrite *write, List *rows, List *columns);

#endif
