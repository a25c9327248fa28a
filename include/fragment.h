/*
 * The parts of a query that workers can run, as PostgreSQL's planner finds them.
 *
 * Expressions here are the planner's own, with its range table indexes.
 */
#ifndef SW_FRAGMENT_H
#define SW_FRAGMENT_H

#include "foreign/fdwapi.h"
#include "nodes/pathnodes.h"

#include "catalog.h"
#include "remote_query.h"

/* How a fragment's rows lie on the workers. This alone decides what may be done with them there. */
typedef struct SwSpread
{
	const SwTable *table; /* one of its co-location group; NULL if every worker has every row */
	List *keys;			  /* columns that, unless NULL, say which shard a row is in */
	List *group_keys;	  /* those of them that say so when NULL too */
	Node *pruning;		  /* the shards that can hold rows */
} SwSpread;

typedef enum SwFragmentKind
{
	SW_FRAGMENT_TABLE,
	SW_FRAGMENT_JOIN
} SwFragmentKind;

/* A FROM clause with its conditions. */
typedef struct SwFragment
{
	SwFragmentKind kind;
	RelOptInfo *rel;
	SwSpread spread;

	JoinType join_type;
	struct SwFragment *outer;
	struct SwFragment *inner;
	List *join_conditions;

	List *conditions;		/* for the workers */
	List *local_conditions; /* for the coordinator, on the rows that arrive */
	List *remarks;

	double rows;	  /* that the workers produce */
	double sent_rows; /* to charge for sending */
	Cost cost;		  /* of the workers' work */
} SwFragment;

typedef struct SwOrdering
{
	Expr *expr;
	SortGroupClause *clause;
} SwOrdering;

/* A SELECT for the workers: what one path sends. */
typedef struct SwSelect
{
	SwFragment *from;
	List *outputs;
	bool aggregates;
	List *groups; /* SwOrderings */
	List *having;
	List *order; /* SwOrderings */
	Node *limit;
	List *local_conditions;
	double rows;
	Cost cost;
} SwSelect;

/* fragment.c */
extern void sw_fragment_set_callbacks(FdwRoutine *routine);
extern SwFragment *sw_fragment_of(PlannerInfo *root, RelOptInfo *rel);
extern void sw_fragment_offer(RelOptInfo *rel, SwFragment *fragment);
extern SwSelect *sw_fragment_select_of(PlannerInfo *root, RelOptInfo *rel);
extern void sw_fragment_offer_select(RelOptInfo *rel, SwSelect *select);
extern void sw_fragment_remark(PlannerInfo *root, SwFragment *fragment, const char *what,
							   const char *why);

/* collapse.c */
extern void sw_collapse_init(void);
extern const FdwRoutine *sw_collapse_routine(void);

/* join.c, upper.c, aggregate.c */
extern void sw_join_init(void);
extern void sw_upper_init(void);
extern void sw_upper_replace_paths(RelOptInfo *rel, Path *path);
extern void sw_aggregate_add_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
								   const GroupPathExtraData *extra);

/* What expressions are computed from: columns, aggregates and the given grouping expressions. */
typedef struct SwInputs
{
	List *groups; /* SwOrderings */
	List *found;
} SwInputs;

/* select.c */
extern bool sw_spread_has_key(List *keys, Node *expr);
extern bool sw_select_collect_inputs(Node *node, SwInputs *inputs);
extern SwSelect *sw_select_make(SwFragment *from);
extern List *sw_select_orderings(PlannerInfo *root, List *clauses);
extern SortGroupClause *sw_select_grouping_clause(Oid type); /* NULL without an equality */
extern const char *sw_select_orderings_refusal(List *orderings);

/* Adds the outputs from which the coordinator can compute the expressions. NULL, or a refusal. */
extern const char *sw_select_add_outputs(SwSelect *select, Node *expressions);
extern Path *sw_select_path(RelOptInfo *rel, const SwSelect *select, PathTarget *target,
							List *pathkeys);

/* select_query.c: fills in what the query sends, and with which values. */
extern void sw_select_build_query(PlannerInfo *root, const SwSelect *select, SwRemoteQuery *remote);

#endif
