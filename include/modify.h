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

/* Which of a MERGE's WHEN clauses a row is for. */
typedef enum SwMatchKind
{
	SW_MATCHED,
	SW_NOT_MATCHED_BY_SOURCE,
	SW_NOT_MATCHED_BY_TARGET,
	SW_MATCH_KINDS
} SwMatchKind;

typedef struct SwModifyPlan
{
	ModifyTable *core;

	/* Does the statement, or its RETURNING, call a volatile function that could run a query? */
	bool runs_queries;
	bool returning_runs_queries;
	bool shares_table; /* with another write of the statement */

	/* For ON CONFLICT: the clause as SQL, with its parameters. */
	const char *conflict_sql;
	List *conflict_values;

	/* The SQL says DO NOTHING, and the coordinator does the update. */
	bool resolves_conflicts;
} SwModifyPlan;

extern void sw_modify_init(void);

/* Before PostgreSQL's planner runs. Returns what sw_modify_finish needs to know. */
extern List *sw_modify_prepare(Query *query);

/* After it. Converts the plans that write distributed tables, those of WITH queries too. */
extern void sw_modify_finish(PlannedStmt *statement, List *prepared);

/* The query's ON CONFLICT clause, if a worker can run it alone and without parameters; or NULL. */
extern const char *sw_modify_plain_conflict_sql(const Query *query, Relation relation);

/* lock_source.c: call the first before sw_modify_finish, the second with a write's source. */
extern void sw_modify_lock_in_scan(PlannedStmt *statement);
extern bool sw_modify_locks_in_scan(const Plan *source);

/* whole_write.c. Could a worker run this UPDATE or DELETE, if it fired no trigger? */
extern bool sw_whole_worker_can_store(const Query *query, Relation relation);

/* whole_keys.c: a copy of the write that returns all that its triggers read, or NULL. */
extern Query *sw_whole_return_keys(Query *query);

extern void sw_modify_read(const CustomScan *plan, SwModifyPlan *modify);

#endif
