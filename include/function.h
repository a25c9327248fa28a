/*
 * Which tables a function may read under its caller's snapshot.
 */
#ifndef SW_FUNCTION_H
#define SW_FUNCTION_H

#include "nodes/nodes.h"

/* Each includes those before it. */
typedef enum SwReach
{
	SW_REACH_NOTHING,
	SW_REACH_COORDINATOR,
	SW_REACH_WORKERS
} SwReach;

/* Would its queries, if it runs any, share its caller's snapshot? */
extern bool sw_function_shares_snapshot(Oid function);

/* A guess from its source, which errs towards more. It cannot see into C or casts. */
extern SwReach sw_function_reach(Oid function);

/* Of those that an expression or query calls, or that have computed its parameters. */
extern bool sw_function_any_reads_tables(Node *tree);
extern bool sw_function_arguments_read_tables;

/* The same, for expressions that have only been parsed. */
extern bool sw_function_any_named_reads_tables(Node *raw);

#endif
