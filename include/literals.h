/*
 * Lets statements that differ only in the literals of their comparisons and limits share printed
 * SQL.
 */
#ifndef SW_LITERALS_H
#define SW_LITERALS_H

#include "nodes/parsenodes.h"

#include "remote_query.h"

/* A copy with marks in place of those literals, which *literals receives; or the query itself. */
extern Query *sw_literals_take_out(Query *query, List **literals);

/* Replaces the marks in the template, which must be the caller's own. */
extern void sw_literals_put_back(SwTemplate *template, const List *literals);

#endif
