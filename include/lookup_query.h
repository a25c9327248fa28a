/*
 * The form of a remote query that takes many sets of values at once.
 */
#ifndef SW_LOOKUP_QUERY_H
#define SW_LOOKUP_QUERY_H

#include "nodes/parsenodes.h"

#include "remote_query.h"

/* Sets remote->lookup_sql, if there can be one. "query" is what remote->sql was made from. */
extern void sw_lookup_query_add(Query *query, SwRemoteQuery *remote);

#endif
