/*
 * A long list of keys, as in "key IN (..)", of which each shard needs only its own.
 */
#ifndef SW_KEY_LIST_H
#define SW_KEY_LIST_H

#include "nodes/parsenodes.h"

/*
 * Finds an array parameter that the query does nothing with but look for keys in it. Returns its
 * pruning (see prune.h) in the form for a plan, or NULL.
 */
extern FuncExpr *sw_key_list_find(Query *shipped);

#endif
