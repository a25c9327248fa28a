/*
 * Turns for statements that change rows of one table on several workers at once.
 */
#ifndef SW_TURN_H
#define SW_TURN_H

#include "nodes/execnodes.h"

/* A bit for each of a table's shards. Shards may share one, which only causes needless waiting. */
typedef uint64 SwShardSet;

#define SW_EVERY_SHARD PG_UINT64_MAX

static inline SwShardSet
sw_shard_bit(int index)
{
	return (SwShardSet) 1 << (index % 64);
}

extern void sw_turn_init(void);

/*
 * Waits, for a limited time, for earlier statements that change any of these shards. The turn lasts
 * as long as the executor state. Does nothing if the backend has one.
 */
extern void sw_turn_take(EState *estate, Oid relid, SwShardSet shards);

#endif
