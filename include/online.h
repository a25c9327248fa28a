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
	bool optional; /* left out, with no error, if the shards are no longer on the source */
} SwShardMove;

typedef enum SwTransferMode
{
	SW_TRANSFER_ONLINE,
	SW_TRANSFER_BLOCK_WRITES
} SwTransferMode;

extern void sw_online_init(void);

/* From the text of a shard_transfer_mode argument. */
extern SwTransferMode sw_online_transfer_mode(const char *name);

/*
 * Makes the SwShardMoves, of any groups and nodes, and lets those of a group share their pauses.
 * Checks that the current user owns the tables and that the shards are on their sources.
 *
 * Call it in a READ COMMITTED transaction that has written nothing. It leaves that transaction
 * open, and commits its work apart from it: when it returns, everybody sees the new placements.
 * After an error or a cancel, each move has been made whole or not at all. "command" is for
 * shardwright.progress.
 */
extern void sw_online_move_shards(const List *moves, SwTransferMode mode, const char *command);

#endif
