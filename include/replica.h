/*
 * Writing a master's changes to its replicas: what the files that do so share.
 */
#ifndef SW_REPLICA_H
#define SW_REPLICA_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "catalog.h"
#include "changes.h"
#include "codec.h"

/* A column that an index of the replica can search. */
typedef struct SwSearchColumn
{
	AttrNumber attnum;
	char *equals; /* the operator, in SQL */
} SwSearchColumn;

typedef struct SwReplicaShape
{
	Relation relation;
	const SwTable *table;
	List *written; /* attribute numbers */

	bool binary;	 /* do whole rows travel in binary? */
	int field_count; /* of the replica's row type */
	SwCodec *codecs; /* by position in the master */

	bool keyed;	  /* do the search columns identify a row? */
	List *search; /* of SwSearchColumn */
	Bitmapset
		*conflict; /* attribute numbers of the columns by which one row can keep another out */
} SwReplicaShape;

/* Values for an array parameter. */
typedef struct SwRowArray
{
	StringInfoData data;
	int count;
} SwRowArray;

/* Where one replica has the rows of an array. */
typedef struct SwPlaces
{
	int node_id;
	int count;
	char **ctids;
} SwPlaces;

/* Up to this many rows are cheaper with a prepared command each, all in one flight. */
#define SW_REPLICA_FEW_ROWS 16

typedef struct SwApplier
{
	SwReplicaShape shape;
	List *node_ids;
	bool in_order;
	bool may_chain;
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	MemoryContext memory; /* of the requests */
	MemoryContext set_memory;
	MemoryContext row_memory;
	List *unconfirmed;
} SwApplier;

/* replica_apply.c */
extern void sw_replica_apply(Relation relation, SwChangeLog *log);
extern void sw_replica_load_early(SwChangeLog *log); /* see sw_changes_peek_insertions */

/* replica_send.c. The first inserts a row, or changes one that has a key. */
extern void sw_replica_send_row(SwApplier *applier, const SwChange *change);

/* Takes one or more from the start of the updates or deletions, and returns how many. */
extern int sw_replica_send_some(SwApplier *applier, const SwChange *changes, int64 count);
extern void sw_replica_truncate(SwApplier *applier);

/* Waits for the answers to all that has been sent, and checks their counts. */
extern void sw_replica_confirm(SwApplier *applier);

/* replica_shape.c: a row travels as one value of the replica's row type. */
extern void sw_replica_describe(SwReplicaShape *shape, Relation relation);
extern void sw_replica_write_row(const SwReplicaShape *shape, TupleTableSlot *slot, StringInfo out);
extern void sw_replica_begin_array(const SwReplicaShape *shape, SwRowArray *array);
extern void sw_replica_add_row(const SwReplicaShape *shape, SwRowArray *array,
							   TupleTableSlot *slot);
extern void sw_replica_end_array(const SwReplicaShape *shape, SwRowArray *array);
extern void sw_replica_add_parameter(SwCommand *command, const char *value, int length,
									 bool binary);

/* replica_locate.c, for tables without a key. Every write is noted, and every search bracketed. */
extern void sw_replica_locate_init(void);
extern void sw_replica_note_write(const SwReplicaShape *shape);
extern void sw_replica_begin_search(const SwReplicaShape *shape);
extern void sw_replica_end_search(const SwReplicaShape *shape);

/* Locks a row for each one in the array, and returns each node's SwPlaces. */
extern List *sw_replica_locate(const SwReplicaShape *shape, const List *node_ids,
							   const SwRowArray *rows);
extern void sw_replica_add_places(SwCommand *command, const SwPlaces *places);
extern void sw_replica_report_divergence(const SwReplicaShape *shape, int node_id, uint64 expected,
										 uint64 found);

/*
 * replica_sql.c. The parameters are what finds the old rows, if there are any, and then the new
 * rows.
 */
typedef enum SwRowMatch
{
	SW_MATCH_ROW,	/* one row, by its old values */
	SW_MATCH_PLACE, /* one row, by its ctid */
	SW_MATCH_KEYS,	/* an array of old rows; an update keeps its keys, so its new rows serve */
	SW_MATCH_PLACES /* an array of ctids */
} SwRowMatch;

/* The old row is needed for SW_MATCH_ROW without a key, where its NULLs shape the command. */
extern char *sw_replica_write_sql(const SwReplicaShape *shape, int node_id, CmdType kind,
								  SwRowMatch match, const TupleTableSlot *old_row);

/*
 * Takes an array of rows, and one of ctids that are locked already. For each row that the replica
 * has, gives its position in the array, from 0, and the ctid that it could lock, or NULL.
 */
extern char *sw_replica_locate_sql(const SwReplicaShape *shape, int node_id);

#endif
