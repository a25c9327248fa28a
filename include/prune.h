/*
 * Finds the shards that a condition can be true in.
 *
 * A pruning is a tree that plans can store. NULL means every shard, an Integer that shard, and a
 * BoolExpr the intersection or union of its arguments. A FuncExpr means the shard of a value, or
 * with funcvariadic those of an array's elements: its function is the hash function for that type,
 * and its argument is the value or, in a plan, the Integer position of the value among the plan's.
 */
#ifndef SW_PRUNE_H
#define SW_PRUNE_H

#include "nodes/primnodes.h"

#include "catalog.h"

/* Sets *value and *isnull and returns true, unless the value is not known yet. */
typedef bool (*SwPruneValue)(int position, Datum *value, bool *isnull, void *arg);

extern Node *sw_prune_strip_relabelling(Node *node);

/* Is it an equality under which equal keys of this table are in the same shard? */
extern bool sw_prune_is_key_equality(const SwTable *table, Oid operator_id, Oid collation);

/* The pruning for a key that equals the value, which is the given argument of the operator. */
extern Node *sw_prune_by_value(const SwTable *table, Oid operator_id, int argument, Node *value);

/* The pruning for a list of conditions on the table at varno. */
extern Node *sw_prune_by_conditions(const SwTable *table, Index varno, List *conditions);

extern Node *sw_prune_intersect(Node *left, Node *right);

/* The parts of it that each leave one shard at most, whatever their values are. */
extern List *sw_prune_singles(Node *pruning);

/* A copy for a plan, with its values moved to *values. */
extern Node *sw_prune_for_plan(Node *pruning, List **values);

/* Returns false for every shard. Otherwise *shards holds their indexes, and may be empty. */
extern bool sw_prune_evaluate(Node *pruning, const SwTable *table, SwPruneValue get, void *arg,
							  Bitmapset **shards);

/* The shard of a pruning by one value. */
extern int sw_prune_shard_of(const FuncExpr *pruning, const SwTable *table, Datum value);

/* Shards are chosen before any guard is tested, so only such a condition may follow one. */
extern bool sw_prune_cannot_fail(Node *condition);

#endif
