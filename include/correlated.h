/*
 * Correlated subqueries on distributed tables that PostgreSQL runs once for each outer row.
 */
#ifndef SW_CORRELATED_H
#define SW_CORRELATED_H

#include "nodes/parsenodes.h"

/* Does the query have one in its outputs or its WHERE clause? */
extern bool sw_correlated_runs_per_row(Query *query);

/*
 * For a SELECT with one in its WHERE clause, an equal query whose first range is a subquery with
 * the FROM and WHERE clauses. Otherwise NULL.
 */
extern Query *sw_correlated_separate_from(Query *query);

#endif
