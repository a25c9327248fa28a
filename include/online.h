/*
 * Moving shards between workers while they are read and written.
 */
#ifndef SW_ONLINE_H
#define SW_ONLINE_H

#include "nodes/pg_list.h"

/* The shards with one index of all tables in a group. A distributed schema's index is 0. */
typedef struct SwShardMove
{
	int colocation_id;
	int shard_index;
	int source_node;
	int target_node;
} SwShardMove;

typedef enum SwTransferMode
{
	SW_TRANSFER_ONLINE,
	SW_TRANSFER_BLOCK_WRITES
} SwTransferMode;

/* From the text of a shard_transfer_mode argument. */
extern SwTransferMode sw_online_transfer_mode(const char *name);

/*
 * Makes the SwShardMoves, of any groups and nodes, with one copy and one switch for each group.
 * Checks that the current user owns the tables and that the shards are on their sources.
 *
 * Call it in a transaction that has written nothing and holds no lock on the tables, nor one of
 * sw_lock_nodes beyond ShareLock. It leaves that transaction open, and commits its work apart from
 * it: when it returns, everybody sees the new placements. After an error or a cancel, each group
 * has made all of its moves or none. "command" is for shardwright.progress.
 */
extern void sw_online_move_shards(const List *moves, SwTransferMode mode, const char *command);

#endif
