/*
 * Numbers the groups of an aggregation. Keys are compared by their bytes, which works for every
 * type. Equal keys that differ in their bytes are brought together by PostgreSQL's node above.
 */
#ifndef SWC_GROUPS_H
#define SWC_GROUPS_H

#include "executor/expr.h"

typedef struct SwcGroups
{
	MemoryContext context;
	List *keys; /* their SwcExprs */
	int count;
	int capacity;
	int width;		/* of a group's record, in words */
	Datum *records; /* each has the keys, then a bit for each that is null */
	uint32 mask;
	struct Bucket *buckets;
	bool is_closed; /* to new groups */
} SwcGroups;

/* Starts afresh, in a context that the caller resets. */
extern void swc_groups_init(SwcGroups *groups, List *keys, MemoryContext context);

/* What stands for a group that a closed table lacks: a negative number, with its hash. */
static inline int
swc_absent_group(uint32 hash)
{
	return -1 - (int) (hash >> 1);
}

/* Finds or adds the group of each of the listed rows. */
extern void swc_groups_assign(SwcGroups *groups, SwcVector **keys, const int *rows, int count,
							  int *numbers);

extern Datum swc_groups_key(const SwcGroups *groups, int group, int key, bool *isnull);

#endif
