/*
 * Enforcing global indexes.
 *
 * A hidden distributed table holds the values that are taken: the index's columns, then their hash,
 * by which it is sharded. Its own unique index does the enforcing. It says nothing of where rows
 * lie, so it outlasts any move of theirs.
 */
#ifndef SW_UNIQUE_H
#define SW_UNIQUE_H

#include "nodes/execnodes.h"
#include "storage/lockdefs.h"

#include "global_index.h"
#include "key_set.h"
#include "load.h"

/* Sorts before users' triggers, so that a duplicate fails before they fire. */
#define SW_UNIQUE_TRIGGER_NAME "!shardwright_unique"

typedef struct SwUnique
{
	Oid index_id;
	Oid relid;
	int width;
	bool nulls_equal;
	Oid types[INDEX_MAX_KEYS + 1]; /* of the hidden table's columns */
	Oid collations[INDEX_MAX_KEYS];
	Oid equals[INDEX_MAX_KEYS];
	Oid less[INDEX_MAX_KEYS];
	Oid hash_families[INDEX_MAX_KEYS]; /* InvalidOid for a column that is left out of the hash */
	FmgrInfo hashers[INDEX_MAX_KEYS];
	IndexInfo *info;
} SwUnique;

/* unique_index.c */
extern SwUnique *sw_unique_describe(Oid index_id);
extern Bitmapset *sw_unique_columns(Oid index_id); /* the table's that it reads */

/* False if the row takes no value: it is outside the predicate, or has a NULL that is distinct. */
extern bool sw_unique_read(const SwUnique *unique, EState *estate, TupleTableSlot *row,
						   Datum *values, bool *nulls);

/* Puts the hash after the values. */
extern void sw_unique_add_hash(const SwUnique *unique, Datum *values, bool *nulls);

/* Makes it hash what the operator takes on its right, instead of the column. False if it cannot. */
extern bool sw_unique_hash_operand(SwUnique *unique, int column, Oid operator_id);

/* unique_values.c: the hidden table. */
extern char *sw_unique_values_name(Oid index_id);
extern Oid sw_unique_values_id(Oid index_id); /* InvalidOid if there is none */
extern const SwTable *sw_unique_lock_values(Oid index_id, LOCKMODE mode);
extern SwKeyMatch sw_unique_match(const SwUnique *unique, const SwTable *values);
extern List *sw_unique_parcels(const SwTable *values, const SwKeySet *keys);
extern char *sw_unique_insert_sql(const SwKeyParcel *parcel);
extern void sw_unique_fill(Oid index_id);
extern void sw_unique_truncate(Oid relid);
extern bool sw_unique_translate_error(ErrorData *error, Oid relid);

/* No value may be both taken and released through one writer. Arrays have room for the hash. */
typedef struct SwUniqueWriter SwUniqueWriter;

extern SwUniqueWriter *sw_unique_begin_writing(const SwUnique *unique, bool many);
extern void sw_unique_write(SwUniqueWriter *writer, Datum *values, bool *nulls, bool takes);
extern void sw_unique_end_writing(SwUniqueWriter *writer);

/* unique_log.c: the values that the transaction has taken or released, and has yet to write. */
typedef struct SwUniqueLog SwUniqueLog;

extern void sw_unique_log_init(void);
extern SwUniqueLog *sw_unique_log_of(Oid index_id);
extern void sw_unique_log_value(SwUniqueLog *log, Datum *values, bool *nulls, bool takes);

/* Returns true if somebody must see to it that the log is flushed. */
extern bool sw_unique_log_row(SwUniqueLog *log, TupleTableSlot *old_row, TupleTableSlot *new_row);
extern void sw_unique_flush(Oid index_id);

/* unique.c: the triggers. */
extern void sw_unique_init(void);

#endif
