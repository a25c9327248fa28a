/*
 * Foreign keys with a distributed table at either end. The child refers to the parent.
 *
 * No worker holds them. A statement's keys are checked as sets, by queries that lock the parents
 * they find, and each action is one statement on the coordinator.
 */
#ifndef SW_FOREIGN_KEY_H
#define SW_FOREIGN_KEY_H

#include "executor/tuptable.h"
#include "nodes/parsenodes.h"
#include "utils/relcache.h"
#include "utils/reltrigger.h"

#include "key_set.h"

typedef enum SwKeyEnd
{
	SW_END_CHILD,
	SW_END_PARENT
} SwKeyEnd;

/* A row of pg_constraint. Arrays of two are by SwKeyEnd. */
typedef struct SwForeignKey
{
	Oid id;
	NameData name;
	Oid relids[2];
	Oid index_id; /* the parent's */
	int count;
	AttrNumber columns[2][INDEX_MAX_KEYS];
	Oid equals[2][INDEX_MAX_KEYS]; /* between values of one end */
	Oid parent_equals_child[INDEX_MAX_KEYS];
	char on_delete;
	char on_update;
	bool match_full;
	bool deferrable;
	int cleared_count; /* of the columns that ON DELETE SET names, if it does */
	AttrNumber cleared[INDEX_MAX_KEYS];
} SwForeignKey;

static inline char
sw_foreign_key_action(const SwForeignKey *key, CmdType command)
{
	return command == CMD_DELETE ? key->on_delete : key->on_update;
}

static inline bool
sw_foreign_key_acts(char action)
{
	return action != FKCONSTR_ACTION_NOACTION && action != FKCONSTR_ACTION_RESTRICT;
}

/* foreign_key_cache.c */
extern void sw_foreign_key_cache_init(void);
extern uint64 sw_foreign_key_generation(void); /* changes with any constraint */
extern bool sw_foreign_key_read(Oid constraint_id, SwForeignKey *key); /* false if it has gone */

/* Copy the result before anything that can take a lock. */
extern const SwForeignKey *sw_foreign_key_of(Oid constraint_id);

/* Reads a row of that end, and returns the number of nulls. */
extern int sw_foreign_key_values(const SwForeignKey *key, SwKeyEnd end, TupleTableSlot *row,
								 Datum *values, bool *nulls);

/* The child's columns that an action other than deletion sets, and their number. */
extern int sw_foreign_key_assigned(const SwForeignKey *key, CmdType command,
								   const AttrNumber **columns);

/* An empty set for values of one end. With "doubled", each key is followed by a new one. */
extern SwKeySet *sw_foreign_key_new_set(const SwForeignKey *key, SwKeyEnd end, bool doubled);

/* How values of one end find the rows of that or the other. */
extern SwKeyMatch sw_foreign_key_match(const SwForeignKey *key, SwKeyEnd values, SwKeyEnd rows);

/* Gives the next changed row. An insert has no old row, a delete no new one. */
typedef bool (*SwNextRow)(void *rows, TupleTableSlot **old_row, TupleTableSlot **new_row);

/* foreign_key_trigger.c */
extern void sw_foreign_key_init(void);

/* foreign_key.c */
extern bool sw_foreign_key_concerns(const SwForeignKey *key, SwKeyEnd end, TupleTableSlot *old_row,
									TupleTableSlot *new_row);
extern void sw_foreign_key_enforce(Oid constraint_id, SwKeyEnd end, CmdType command, SwNextRow next,
								   void *rows);

/* foreign_key_order.c. Must each row of such a write go to all keys before the next row does? */
extern bool sw_foreign_key_order_matters(Oid parent, CmdType command);

/* Has the table a key to itself with an action ON UPDATE? */
extern bool sw_foreign_key_updates_itself(Oid relid);

/* May an updated parent have taken the key that a later one gives up? */
extern bool sw_foreign_key_may_chain(const SwForeignKey *key, SwNextRow next, void *rows);

/* foreign_key_error.c. The values are the key's, of that end, as text. */
extern ErrorData *sw_foreign_key_error(const SwForeignKey *key, SwKeyEnd end, char action,
									   const char *values);
extern void sw_foreign_key_report(const SwForeignKey *key, SwKeyEnd end, char action,
								  const SwKeySet *keys, int position);
extern void sw_foreign_key_report_mixed_nulls(const SwForeignKey *key);
extern void sw_foreign_key_report_rewritten(const SwForeignKey *key);

/* foreign_key_query.c: statements that the coordinator plans, as the table's owner. */
extern void sw_foreign_key_query_init(void);
extern bool sw_foreign_key_any_child(const SwForeignKey *key, SwKeyEnd values,
									 const SwKeySet *keys);
extern void sw_foreign_key_act(const SwForeignKey *key, CmdType command, const SwKeySet *keys);
extern void sw_foreign_key_lock_parents_here(const SwForeignKey *key, SwKeyEnd values,
											 const SwKeySet *keys, bool *missing);

/*
 * foreign_key_remote.c: commands straight to workers. The first is false if it cannot serve. A
 * reference table's rows are locked on the given node, which holds shards of the child.
 */
extern bool sw_foreign_key_lock_parents_remotely(const SwForeignKey *key, SwKeyEnd values,
												 const SwKeySet *keys, int node_id, bool *missing);
extern void sw_foreign_key_await_checkers(const SwForeignKey *key, const SwKeySet *keys);
extern void sw_foreign_key_crosscheck(const SwForeignKey *key, char action, const SwKeySet *keys);

/* foreign_key_twin.c: the triggers on an end that is an ordinary table. */
extern void sw_foreign_key_twin_init(void);

#endif
