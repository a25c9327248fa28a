/*
 * What a plan says about the statement that it sends to workers.
 *
 * A plan holds no placements. Its SQL has a gap for each table, which the executor fills with the
 * name of a shard, or of a worker's parent, once it has chosen them.
 */
#ifndef SW_REMOTE_QUERY_H
#define SW_REMOTE_QUERY_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#define SW_SCAN_NODE_NAME "Shardwright Scan"
#define SW_WRITE_NODE_NAME "Shardwright Write"
#define SW_LOOKAHEAD_NODE_NAME "Shardwright Lookahead"
#define SW_COMBINE_NODE_NAME "Shardwright Combine"

/* Between these two gaps stands a subquery that is best run once for each shard. */
#define SW_GAP_PER_SHARD_START (-1)
#define SW_GAP_PER_SHARD_END (-2)

typedef struct SwTemplate
{
	List *pieces; /* Strings: the text before, between and after the gaps */
	List *gaps;	  /* for each gap, a position in relids or a SW_GAP value */
	List *relids;
} SwTemplate;

typedef struct SwMergeKey
{
	AttrNumber column;
	Oid sort_operator;
	Oid collation;
	bool nulls_first;
} SwMergeKey;

typedef enum SwQueryFlag
{
	SW_QUERY_LOCKS_ROWS = 1 << 0,
	SW_QUERY_WHOLE = 1 << 1, /* it is the client's whole statement */
	SW_QUERY_ALONE = 1 << 2, /* it is the plan's only remote node, and the first fetch starts it */
	SW_QUERY_SIGNALS = 1 << 3,	/* it calls shardwright.snapshot_taken() */
	SW_QUERY_FEW_ROWS = 1 << 4, /* it returns SW_FEW_ROWS at most */
	SW_QUERY_SAMPLES = 1 << 5,	/* sent again, it would return other rows */
	SW_QUERY_PORTIONS = 1 << 6, /* it may be sent once for each portion of its fed rows */
	SW_QUERY_WRITES_IN_WITH = 1 << 7,
	SW_QUERY_RETURNS_KEYS = 1 << 8, /* its rows are for its foreign keys, not for the client */
	SW_QUERY_EXPOSED = 1 << 9,		/* see sw_whole_exposed_query */
	SW_QUERY_WITH_KEYS = 1 << 10	/* see sw_whole_query_with_keys */
} SwQueryFlag;

#define SW_FEW_ROWS 20
#define SW_MANY_ROWS PG_INT32_MAX

typedef struct SwRemoteQuery
{
	CmdType command;
	int flags;
	int most_rows; /* that a whole statement can return, or SW_MANY_ROWS */
	SwTemplate sql;

	/*
	 * The same query for many sets of values at once, or no pieces. Each parameter that varies is
	 * an array, and each row ends with the position of its set, from 1.
	 */
	SwTemplate lookup_sql;
	int lookup_slot; /* the plan parameter in which the scan leaves its SwLookups, or -1 */

	/*
	 * The same query with DISTINCT ON some fed columns, for when they prove to hold no value twice.
	 * Without that a worker takes any array for one of 200 values, and hashes its own table
	 * instead.
	 */
	SwTemplate distinct_sql;
	List *distinct_columns;

	/* Either the shard of each of sql.relids, or NIL and a way to find them: see prune.h. */
	List *fixed_shards;
	Node *pruning;
	FuncExpr *key_list; /* see key_list.h */

	/*
	 * Expressions for the coordinator. The first param_count are the parameters of the SQL. A Param
	 * with the id -n stands for an array of the nth column of the plan's children, taken together.
	 */
	List *values;
	int param_count;

	List *columns;	  /* for each column that workers send, its attribute in the scan's tuple */
	List *merge_keys; /* SwMergeKeys: the order in which each worker sends its rows */
	List *recheck;	  /* the conditions that shipped, for rechecking a changed row */
	List *remarks;	  /* Strings for EXPLAIN: why something stayed on the coordinator */
	Query *original;  /* as it came to the planner, with SW_QUERY_EXPOSED or SW_QUERY_WITH_KEYS */
} SwRemoteQuery;

extern CustomScan *sw_remote_query_plan(const SwRemoteQuery *query);
extern void sw_remote_query_read(const CustomScan *plan, SwRemoteQuery *query);
extern int sw_remote_query_most_rows(const Node *limit); /* up to SW_MANY_ROWS */
extern bool sw_remote_query_is_plan(const Plan *plan);
extern Query *sw_remote_query_original(const CustomScan *plan, SwQueryFlag flag); /* if it is set */
extern void sw_remote_query_set_alone(CustomScan *plan);
extern void sw_remote_query_set_lookup_slot(CustomScan *plan, int slot);

/* Adds the ids of the plan parameters that an expression reads. */
extern bool sw_remote_query_find_params(Node *node, Bitmapset **ids);

#endif
