/*
 * Prints a query as SQL for workers.
 */
#ifndef SW_DEPARSE_H
#define SW_DEPARSE_H

#include "nodes/parsenodes.h"

#include "remote_query.h"

/* In the SQL, the nth table of a query has this alias, followed by n. */
#define SW_TABLE_ALIAS "t"

extern void sw_deparse_init(void);

/* The range table entries of the tables that a query names, at any depth, in SwTemplate's order. */
extern List *sw_deparse_tables(Query *query);
extern bool sw_deparse_has_distributed_table(Query *query);

/* The query must have been through sw_parameterize. It is not changed. */
extern SwTemplate sw_deparse(Query *query);

/* The same, through a cache. */
extern SwTemplate sw_deparse_cached(Query *query);

extern Query *sw_deparse_make_select(void);
extern RangeTblEntry *sw_deparse_make_unused_range(void);
extern TargetEntry *sw_deparse_add_output(Query *query, Expr *expr, bool junk);

/* Names the subquery's outputs, and adds it to the range table but not to FROM. */
extern RangeTblRef *sw_deparse_add_subquery(Query *query, Query *subquery);

/* Asks for SW_GAP_PER_SHARD gaps round a subquery, with a field that only WITH queries use. */
#define sw_deparse_per_shard(range) ((range)->self_reference)

/* CASE WHEN condition THEN value END */
extern Expr *sw_deparse_only_when(Expr *condition, Expr *value);

/* Has the worker tell the coordinator when it has taken the query's snapshot. */
extern void sw_deparse_add_signal(Query *query);

/* What a worker must compute to send this expression's value in the form that the codec expects. */
extern Expr *sw_deparse_output(Expr *expr);

#endif
