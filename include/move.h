/*
 * The one mover of rows: from the coordinator or from shards, to shards, replicas or the
 * coordinator, in memory that does not grow with the table.
 *
 * The caller holds a lock that keeps writers out. Every row that is committed or is this
 * transaction's own goes, whatever the isolation level, privileges and policies. The rows also stay
 * where they are.
 */
#ifndef SW_MOVE_H
#define SW_MOVE_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "catalog.h"

/* Turns an old row into a new one, which lasts until the next call, or into none. */
typedef struct SwTransform
{
	TupleDesc old_columns;
	TupleTableSlot *(*apply)(struct SwTransform *transform, TupleTableSlot *old_row);
} SwTransform;

/* The rows as they were at one moment. To move those, nobody need be locked out. */
typedef struct SwInstant
{
	Snapshot here;
	List *node_ids;
	List *openings; /* for each of those, the statements that give a transaction its snapshot */
} SwInstant;

extern const char *sw_instant_opening(const SwInstant *instant, int node_id);

/* Each end is a layout, which need not be the active one, or else storage on the coordinator. */
typedef struct SwMove
{
	Relation relation; /* whose columns the new rows have */

	const SwTable *from;
	Relation from_storage;
	SwTransform *transform;	  /* optional */
	const SwInstant *instant; /* optional */

	const SwTable *to;
	const List *replicas; /* the node ids, if "to" is a reference table's */
	Relation to_storage; /* made in this subtransaction, and without indexes; its rows are frozen */
} SwMove;

extern uint64 sw_move(const SwMove *move); /* returns the number of rows */

/* The catalog lists the table as a reference table, and these nodes have empty replicas. */
extern void sw_move_to_replicas(Relation relation, List *node_ids);

/*
 * move_read.c: a layout's rows in COPY's binary format. They come in rounds of a few megabytes a
 * worker, between which the connections are free to carry them to their new places.
 */
typedef struct SwShardReader SwShardReader;

#define SW_ROUND_BYTES ((Size) 16 * 1024 * 1024) /* of all workers together, roughly */

/*
 * Without an instant, also locks writers out on the workers; with a target that has the same
 * columns, a worker may then put rows into its own new shards instead of sending them. A type
 * without a binary form comes as text.
 */
extern SwShardReader *sw_reader_begin(const SwTable *table, TupleDesc columns, const List *attnums,
									  const SwTable *target, const SwInstant *instant);
extern uint64 sw_reader_rows_kept(const SwShardReader *reader);

/* For a caller that sends nothing to the workers: no worker then waits for a round to end. */
extern void sw_reader_use_one_round(SwShardReader *reader);

/* False if there is nothing left to read. */
extern bool sw_reader_start_round(SwShardReader *reader);

/* NULL at the end of the round. The caller may write on the row and the byte after it. */
extern char *sw_reader_next(SwShardReader *reader, int *length);

/* move_keep.c: which of an old shard's rows belong on the same worker in a new layout. */
typedef struct SwKept
{
	double share;		   /* 0 if none do, or they are not worth picking out */
	const char *condition; /* for the worker; NULL if it is all or none */
} SwKept;

extern SwKept sw_keep_of_shard(const SwTable *from, const SwShard *shard, const SwTable *to);

/* move_store.c: rows into new storage, in batches. */
typedef struct SwStorer SwStorer;

extern SwStorer *sw_storer_begin(Relation storage);

/* The slot to fill next, with values in the memory context that this makes current. */
extern TupleTableSlot *sw_storer_begin_row(SwStorer *storer);
extern void sw_storer_end_row(SwStorer *storer, int bytes);
extern void sw_storer_finish(SwStorer *storer);

#endif
