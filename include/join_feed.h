/*
 * The children of a remote scan: plans on the coordinator whose rows it sends along with its query.
 */
#ifndef SW_JOIN_FEED_H
#define SW_JOIN_FEED_H

#include "arrays.h"

/*
 * Runs the children. Returns an array for each of their columns, in order. Given "more", it reads
 * only the next portion of the one child's rows, and sets that if another may follow.
 */
extern SwArray *sw_join_feed_read(CustomScanState *scan, bool *more);

/* Are there such columns, and is it certain that none of them holds a value twice? */
extern bool sw_join_feed_is_distinct(const SwArray *arrays, const List *columns);

/* Which of those arrays a remote query's value stands for, or -1. */
extern int sw_join_feed_column_of(const Expr *value);

#endif
