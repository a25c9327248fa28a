/*
 * What EXPLAIN shows of a remote plan node.
 */
#ifndef SW_EXPLAIN_H
#define SW_EXPLAIN_H

#include "commands/explain.h"
#include "portability/instr_time.h"

#include "compat.h"
#include "remote.h"

/* What passed between a plan node and one worker. */
typedef struct SwTraffic
{
	int node_id;
	int64 statements;
	int64 rows;
	int64 bytes;
	int open_statements;
	instr_time since; /* when open_statements left zero */
	instr_time busy;
} SwTraffic;

/* These do nothing, and the first returns NULL, unless the plan node is being measured. */
extern SwTraffic *sw_traffic_start(List **all, const PlanState *owner, int node_id);
extern void sw_traffic_count(SwTraffic *traffic, const SwRow *row);
extern void sw_traffic_stop(SwTraffic *traffic, uint64 written_rows);

typedef struct SwExplained
{
	int task_count;
	int shard_count;

	/* One of the tasks. Without parameters, its plan is not asked for. */
	int node_id;
	int shard_flags; /* of its SwCommand */
	const char *sql;
	const SwParams *params;
	List *values; /* the expressions that those come from */

	List *remarks;
	List *traffic;
} SwExplained;

extern void sw_explain(const SwExplained *explained, ExplainState *explain);

#endif
