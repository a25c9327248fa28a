/*
 * What lets a MERGE ship whole.
 */
#ifndef SW_MERGE_H
#define SW_MERGE_H

#include "pin.h"
#include "remote_query.h"

typedef struct SwMergeJoin
{
	Query *query; /* shares the MERGE's range table, and joins its source to its target */

	/* Set if each source row comes from a row of this distributed table, and shows its key. */
	const RangeTblEntry *origin;
	SwColumn key;
} SwMergeJoin;

/* False unless each row that the MERGE inserts has the key that its source row was looked up by. */
extern bool sw_merge_as_join(Query *merge, SwMergeJoin *join);

/* Has a worker say that it has its snapshot, when it starts on the table at this position. */
extern void sw_merge_add_signal(SwTemplate *sql, int position);

#endif
