/*
 * Plans that batch correlated lookups.
 *
 * A remote scan below a subplan, or on the inner side of a nested loop, would send its query once
 * for each outer row. A Lookahead node reads those rows early, and the scan asks for all at once.
 */
#ifndef SW_LOOKAHEAD_PLAN_H
#define SW_LOOKAHEAD_PLAN_H

#include "nodes/parsenodes.h"

#include "remote_query.h"

/*
 * Puts Lookahead nodes in a finished plan. Each has its input as outer child and scan tuple, and
 * for each lookup an element of custom_exprs and one of custom_private. The first lists a test for
 * whether a row needs the lookup, then the values of some plan parameters for that row. The second
 * holds a list of those parameters' ids and a list of the scans' lookup slots. Below LockRows, they
 * are instead a list of the row's id and any LIMIT and OFFSET, and the Integer index of its table.
 *
 * "is_volatile" tells whether the statement calls a volatile function.
 */
extern void sw_lookahead_plan_add(PlannedStmt *statement, bool is_volatile);
extern void sw_lookahead_plan_add_to_cursor(PlannedStmt *statement, bool is_volatile);

#endif
