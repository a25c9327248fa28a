/*
 * Splits aggregates into parts that stock workers compute and the coordinator combines.
 */
#ifndef SW_SPLIT_H
#define SW_SPLIT_H

#include "fragment.h"

typedef struct SwSplit
{
	PlannerInfo *root;
	Relids nullable; /* what the workers aggregate, if an outer join comes after them */
	const SwSpread *spread;
	bool regroups;		/* some aggregate of the query is known to need extra_groups */
	List *partials;		/* aggregates for the workers */
	List *extra_groups; /* SwOrderings by which workers must group as well */
	int combiners;		/* the number of aggregates that the coordinator runs */
	bool counts_keys;	/* a partial relies on seeing all the rows of a key at once */
	bool needs_sort;	/* one of those has DISTINCT, which hash aggregation cannot do */
} SwSplit;

/*
 * An expression that gives the aggregate's value, by aggregating over the workers' rows. It refers
 * to their columns by the expressions in "partials" and "extra_groups". NULL if there is none.
 */
extern Expr *sw_split_aggregate(SwSplit *split, const Aggref *aggregate);

/* Is it array_agg or a JSON aggregate? Those keep nulls, and fail on some values. */
extern bool sw_split_collects_values(const Aggref *aggregate);

/* Does the expression, compared as the clause says, tell which shard a row is in? */
extern bool sw_split_is_key(const SwSpread *spread, Node *expr, const SortGroupClause *clause);

#endif
