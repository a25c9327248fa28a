/*
 * Sending the rows that a table holds on the coordinator to workers.
 *
 * The caller holds a lock that keeps writers out. Every row that is committed or is this
 * transaction's own goes, whatever the isolation level, privileges and policies. The rows also stay
 * where they are. Both functions return their number.
 */
#ifndef SW_MOVE_H
#define SW_MOVE_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* The table still has its storage, and the catalog already lists its shards. */
extern uint64 sw_move_to_shards(Relation relation);

/* The catalog lists the table as a reference table, and these nodes have empty replicas. */
extern uint64 sw_move_to_replicas(Relation relation, List *node_ids);

#endif
