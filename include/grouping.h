/*
 * A query's grouping step, and the paths that finish it from the workers' partial results.
 */
#ifndef SW_GROUPING_H
#define SW_GROUPING_H

#include "split.h"

typedef struct SwGrouping
{
	PlannerInfo *root;
	RelOptInfo *rel;
	PathTarget *target;
	List *clauses;
	const GroupingSetsPath *sets; /* how the planner would do the query's grouping sets, or NULL */
	List *having;
	List *inputs;		  /* what the target and HAVING are computed from */
	PathTarget *combined; /* for each input, what the coordinator computes in its place */
	double groups;
	double rows; /* that pass HAVING */
} SwGrouping;

extern SwGrouping sw_grouping_make(PlannerInfo *root, RelOptInfo *rel, PathTarget *target,
								   List *clauses, List *having, double input_rows);

/* Splits every aggregate, and sets grouping->combined. NULL, or a refusal. */
extern const char *sw_grouping_split(SwGrouping *grouping, SwSplit *split);

/* How many rows a select sends when each worker groups its own. */
extern double sw_grouping_partial_rows(PlannerInfo *root, const SwSelect *select);

/* The target that the input of sw_grouping_combine must have: the groups, then the columns. */
extern PathTarget *sw_grouping_input(const SwGrouping *grouping, List *columns);

/* NULL if the groups can be neither sorted nor hashed. */
extern Path *sw_grouping_combine(const SwGrouping *grouping, const SwSplit *split, Path *input);

#endif
