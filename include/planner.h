/*
 * The planner's entry points.
 */
#ifndef SW_PLANNER_H
#define SW_PLANNER_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* hook.c */
extern void sw_planner_init(void);
extern void sw_planner_refuse_system_columns(Query *query, RangeTblEntry *range);

/* whole.c: NULL unless the statement ships whole, which this cursor option forbids. */
#define SW_PLAN_NOT_WHOLE (1 << 30)
extern PlannedStmt *sw_whole_plan(Query *query, int cursor_options, ParamListInfo params);

/* The query of a write that ships whole and would miss a row moving between shards; else NULL. */
extern Query *sw_whole_exposed_query(const PlannedStmt *statement);

/*
 * The query of a write that ships whole with its foreign keys (see foreign_key_beside.h); else
 * NULL. The cursor option forbids that.
 */
#define SW_PLAN_KEYS_APART (1 << 29)
extern Query *sw_whole_query_with_keys(const PlannedStmt *statement);

/* whole_write.c. The second is NULL if something cannot ship, and else is as sw_parameterize. */
extern bool sw_whole_can_write(Query *query);
extern Query *sw_whole_parameterize(Query *query, List **values);
extern Node *sw_whole_without_length_cast(Node *assigned);
extern bool sw_whole_can_write_with_keys(const Query *query);
extern bool sw_whole_keys_can_ride(const Query *query); /* the part of that which can change */

/* bound.c: how many rows it plainly returns at most, or SW_MANY_ROWS. */
extern int sw_bound_most_rows(const Query *query);
extern bool sw_bound_finds_one_row(const Query *query); /* or none, for certain */

/* partition.c: if the entry is one of our foreign partitions, makes it a subquery on its parent. */
extern void sw_partition_expand(Query *query, RangeTblEntry *range);

/* sizes.c: makes a call of pg_table_size() or its kin count shards, and leaves others alone. */
extern void sw_sizes_init(void);
extern void sw_sizes_redirect(FuncExpr *call);
extern bool sw_sizes_is_measure(Oid function);

/* The junk column that names the row that a mark locks. */
extern TargetEntry *sw_collapse_row_id(List *targetlist, const PlanRowMark *mark);

#endif
