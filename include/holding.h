/*
 * The tables that one worker has for a table of ours, and SQL that applies to them.
 *
 * Columns and checks are changed on the worker's parent, which passes them down under the same
 * names. Indexes would get new names that way, so each shard gets its own first, and the parent's
 * then adopts them.
 */
#ifndef SW_HOLDING_H
#define SW_HOLDING_H

#include "shape.h"

typedef struct SwHolding
{
	SwScript *script;
	StringInfo sql; /* the script's */
	int node_id;
	const SwTable *table;
	char *root;	  /* the quoted name of the parent, or of the only table */
	List *shards; /* the parent's, as SwShard; NIL without a key, and for a root */
	List *stores; /* the tables with rows, as SwRemoteName */
} SwHolding;

/* One for each of the scripts' workers that holds anything of the table. */
extern List *sw_holding_list(List *scripts, const SwTable *table);

extern char *sw_holding_name(const SwHolding *holding, const SwRemoteName *name);
extern const char *sw_holding_schema(const SwHolding *holding, const SwRemoteName *name);
extern char *sw_holding_column(const SwHolding *holding, const SwColumn *column);
extern void sw_holding_set_not_null(const SwHolding *holding, const SwColumn *column,
									bool may_have_it); /* as in CREATE TABLE */

/* The tables that have a copy of the index, as SwRemoteName, the parent last. */
extern List *sw_holding_indexed(const SwHolding *holding, const SwIndex *index);

extern void sw_holding_add_errand(const SwHolding *holding, char *statement);

/* Before changing shards one by one: a worker's own ANALYZE locks the parent first. */
extern void sw_holding_lock_parent(const SwHolding *holding);

/* Adds an ALTER TABLE with this action for each table with rows. */
extern void sw_holding_alter_stores(const SwHolding *holding, const char *action);

/* Sets a column's storage and compression. Without "old", they are its type's so far. */
extern void sw_holding_tune_column(const SwHolding *holding, const SwColumn *old,
								   const SwColumn *column);
extern void sw_holding_add_check(const SwHolding *holding, const SwCheck *check);
extern void sw_holding_add_index(const SwHolding *holding, const SwIndex *index);
extern char *sw_holding_create_index(const SwIndex *index, const char *table, bool concurrently);

#endif
