/*
 * Sets of key values, and the SQL and parameters that compare them with a table's columns.
 *
 * The parameters are one key's values, or an array for each column of several keys. In the SQL the
 * table has the alias "x", and the keys are the rows of "k". The coordinator's SQL for one key has
 * no "k", so that the planner can pin it to a shard.
 */
#ifndef SW_KEY_SET_H
#define SW_KEY_SET_H

#include "catalog.h"
#include "remote.h"

/* Room for an old key and a new one. */
#define SW_KEY_MAX_WIDTH (2 * INDEX_MAX_KEYS)

typedef struct SwKeySet
{
	int width;
	int count;
	Datum *values; /* a key after a key */
	bool *nulls;
	Oid types[SW_KEY_MAX_WIDTH]; /* never domains */
	int16 lengths[SW_KEY_MAX_WIDTH];
	bool by_value[SW_KEY_MAX_WIDTH];

	MemoryContext memory;
	int capacity;
	Size bytes;
	struct seen_hash *seen;
} SwKeySet;

/* key_set.c. A set lives in the current memory context, and keeps the order of its keys. */
extern SwKeySet *sw_key_set_create(int width, const Oid *types);
extern void sw_key_set_append(SwKeySet *keys, const Datum *values, const bool *nulls);

/* Appends unless it has added a key of the same bytes before, and returns whether it did. */
extern bool sw_key_set_add(SwKeySet *keys, const Datum *values, const bool *nulls);

/* The position of a key of the same bytes that was so added, or -1. */
extern int sw_key_set_find(SwKeySet *keys, const Datum *values, const bool *nulls);

/* Is it enough for one round trip? */
extern bool sw_key_set_is_full(const SwKeySet *keys);

/* A read-only view of a range of keys. */
extern SwKeySet sw_key_set_slice(const SwKeySet *keys, int first, int count);

static inline Datum *
sw_key_values(const SwKeySet *keys, int position)
{
	return keys->values + (Size) position * keys->width;
}

static inline bool *
sw_key_nulls(const SwKeySet *keys, int position)
{
	return keys->nulls + (Size) position * keys->width;
}

/* How the first columns of a set are compared with a table's. */
typedef struct SwKeyMatch
{
	Oid relid;
	const char *alias; /* NULL for "x" */
	int count;
	bool column_first; /* the table's column is each operator's left operand */
	AttrNumber columns[INDEX_MAX_KEYS + 1];
	Oid operators[INDEX_MAX_KEYS + 1];
	Oid collations[INDEX_MAX_KEYS + 1]; /* InvalidOid for the column's own */
	char *values[INDEX_MAX_KEYS + 1];	/* see sw_key_match_column */
} SwKeyMatch;

/* key_sql.c. Where the first key is null all must be, and the column is tested for that. */
extern char *sw_key_value(const SwKeySet *keys, int column);
extern char *sw_key_match(const SwKeyMatch *match, const SwKeySet *keys);
extern char *sw_key_match_remotely(const SwKeyMatch *match, const SwKeySet *keys);

/* Could a worker make the comparison? Without casts, values also hash as their matches do. */
extern bool sw_key_match_ships(const SwKeyMatch *match, const SwKeySet *keys, bool with_casts);

/* Has a worker take a value from another table's column, given as SQL, instead of from "k". */
extern void sw_key_match_column(SwKeyMatch *match, int column, char *sql, Oid relid,
								AttrNumber attnum);
extern Oid sw_key_collation(Oid relid, AttrNumber attnum);
extern char *sw_key_remote_operator(Oid operator_id);

/* "k" as an item of FROM. With "numbered", k.n counts them from 1. */
extern char *sw_key_source(const SwKeySet *keys, bool numbered);
extern char *sw_key_source_remotely(const SwKeySet *keys, bool numbered);

/* The keys that go to one worker. */
typedef struct SwKeyParcel
{
	int node_id;
	char *table; /* the quoted name of their shard, or of what holds all of the worker's rows */
	SwKeySet keys;
	int *positions; /* in the whole set; NULL if this is all of it */
	SwRequest *request;
} SwKeyParcel;

/* key_send.c. Each key goes to the worker of its shard. */
extern List *sw_key_parcels_by_shard(const SwTable *table, const SwKeySet *keys, const int *shards);
extern List *sw_key_parcels_for_nodes(const SwTable *table, const SwKeySet *keys,
									  const List *node_ids);

/* The shard in which each key would find its match, or NULL if that could be any. */
extern int *sw_key_shards(const SwTable *table, const SwKeyMatch *match, const SwKeySet *keys);
extern int sw_key_shard_of_row(const SwTable *table, TupleTableSlot *row);

/* A command whose parameters are the keys, and "extra" more for the caller to set. */
extern SwCommand sw_key_command(const char *sql, const SwKeySet *keys, int extra);
extern void sw_key_send(SwKeyParcel *parcel, SwIntent intent, const char *sql);
extern void sw_key_await(const List *parcels);

extern int32 sw_key_int(const char *binary);

/* The set's position of the key whose k.n a worker has sent. */
extern int sw_key_position(const SwKeyParcel *parcel, const char *number);

/* key_scan.c. A table's keys are read and changed as its owner, past its row security. */
typedef struct SwIdentity
{
	Oid user;
	int security;
} SwIdentity;

extern SwIdentity sw_key_become_owner(Oid relid);
extern void sw_key_restore_user(SwIdentity before);
extern char *sw_key_table(Oid relid); /* "x" as an item of the coordinator's FROM */

/* Gives each row of a table in turn, with NULL in all but the given columns. Then gives NULL. */
typedef struct SwKeyScan SwKeyScan;

extern SwKeyScan *sw_key_scan_begin(Relation relation, const Bitmapset *columns);
extern TupleTableSlot *sw_key_scan_next(SwKeyScan *scan);
extern void sw_key_scan_end(SwKeyScan *scan);

#endif
