/*
 * Foreign keys that ride with a write: the worker that runs it enforces them, in the same round
 * trip, so that the statement may still be its own transaction.
 */
#ifndef SW_FOREIGN_KEY_BESIDE_H
#define SW_FOREIGN_KEY_BESIDE_H

#include "executor/execdesc.h"

#include "foreign_key.h"

/* A worker's settings hold a deleted parent's columns, by number, for the next statements. */
#define SW_REMOVED_SETTING "shardwright_removed.c%d"

/* Pieces of SQL, in which "x" is the row looked for. A condition is NULL if it cannot ship. */
typedef struct SwKeyBeside
{
	SwForeignKey key;

	char *has_null; /* ends with OR */
	char *is_parent;
	char *reject_child;

	/* With "identity", x must be found as the old version, by those columns. */
	char *had_same_key;
	Bitmapset *identity;

	char *is_orphan; /* of the parent in the settings */
	char *reject_parent;
} SwKeyBeside;

/* foreign_key_beside.c. Both ends must be locked. The result lasts as long as the transaction. */
extern const SwKeyBeside *sw_foreign_key_beside(Oid constraint_id);
extern char *sw_foreign_key_note_removed(Oid relid, AttrNumber attnum, bool clear);

/* The part of a write for which a guard checks a key. */
typedef enum SwGuarded
{
	SW_GUARD_INSERT,
	SW_GUARD_UPDATE,
	SW_GUARD_UPSERT_INSERT,
	SW_GUARD_UPSERT_UPDATE
} SwGuarded;

/* foreign_key_guard.c. Can a worker do this trigger's work now, if it is not deferred? */
extern bool sw_foreign_key_can_ride(const Trigger *trigger, CmdType command,
									const Bitmapset *changed, bool one_row);

/* An expression for RETURNING. The shard is negative for several, which only an INSERT may have. */
extern void sw_foreign_key_append_guard(StringInfo sql, const SwKeyBeside *beside,
										SwGuarded guarded, int node_id, int shard);
extern void sw_foreign_key_watch(SwRequest *request, SwKeyEnd end);

/* foreign_key_ride.c, for a one-row UPDATE or DELETE that ships whole with its keys. */
extern void sw_foreign_key_replan_unless_riding(QueryDesc *statement);
extern SwRequest *sw_foreign_key_start_riding(const Query *query, int node_id, int shard,
											  SwSnapshot *snapshot, SwCommand command);

#endif
