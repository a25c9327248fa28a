/*
 * Plans for the write node.
 *
 * PostgreSQL plans the statement as if the table were ordinary. Its ModifyTable node is then
 * swapped for ours, which keeps the source plan as its outer child.
 */
#ifndef SW_MODIFY_H
#define SW_MODIFY_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "remote_query.h"

/* The source plan's junk column with the row that is to be updated or deleted. */
#define SW_OLD_ROW_COLUMN "shardwright_old"

typedef struct SwModifyPlan
{
	ModifyTable *core;

	/* For ON CONFLICT: the clause as SQL, with its parameters. */
	const char *conflict_sql;
	List *conflict_values;

	/* The SQL only finds and locks the conflicting rows, and the coordinator does the update. */
	bool resolves_conflicts;
} SwModifyPlan;

/* Before PostgreSQL's planner runs. Returns what sw_modify_finish needs to know. */
extern List *sw_modify_prepare(Query *query);

/* After it. Returns the plan as it is, unless it writes a distributed table. */
extern Plan *sw_modify_finish(Plan *plan, PlannedStmt *statement, List *prepared);

/* The query's ON CONFLICT clause, if a worker can run it alone and it needs no parameter; else
 * NULL. */
extern const char *sw_modify_plain_conflict_sql(const Query *query, Relation relation);

extern void sw_modify_read(const CustomScan *plan, SwModifyPlan *modify);

#endif
