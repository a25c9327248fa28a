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
	SW_FRAGMENT_JOIN,
	SW_FRAGMENT_SUBQUERY,
	SW_FRAGMENT_FEED /* rows that the coordinator sends to every worker with the query */
} SwFragmentKind;

/* A FROM clause with its conditions. */
typedef struct SwFragment
{
	SwFragmentKind kind;
	RelOptInfo *rel;
	SwSpread spread;

	/* A subquery is sent as the planner has taken it apart, or else as it was written. */
	PlannerInfo *subroot;
	const struct SwSelect *subquery;

	Path *feed;	   /* makes the rows of a feed */
	Var *feed_key; /* a column of it that the join tests and that seems to be unique, or NULL */
	List *feeds;   /* the feeds at or below this fragment */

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
	Cost feed_cost;	  /* of making and sending the feeds */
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
	bool partial; /* the coordinator combines its groups, of which any may come in several parts */
	List *groups; /* SwOrderings */
	List *having;
	List *order; /* SwOrderings */
	Node *limit;
	bool with_ties;
	bool settled; /* the workers would do its FROM clause in any case */
	List *local_conditions;
	double rows;
	Cost cost;
} SwSelect;

/* One way of making a join relation from two others. */
typedef struct SwJoinCase
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RelOptInfo *outer;
	RelOptInfo *inner;
	JoinType type;
	SpecialJoinInfo *special;
	List *restrictions;
} SwJoinCase;

/* The cost of moving one row between the coordinator and a worker. */
#define SW_ROW_TRANSFER_COST 0.03

/* offer.c: what each of the planner's relations can be on the workers. */
extern List *sw_offer_fragments(PlannerInfo *root, RelOptInfo *rel);
extern bool sw_offer_add_fragment(RelOptInfo *rel, SwFragment *fragment);
extern List *sw_offer_selects(PlannerInfo *root, RelOptInfo *rel); /* copies, without outputs */
extern const SwSelect *sw_offer_select(const RelOptInfo *rel);
extern void sw_offer_add_select(RelOptInfo *rel, SwSelect *select);

/* Ways of making the whole FROM clause on the coordinator, with a fragment as inner side. */
extern void sw_offer_add_last_join(const SwJoinCase *join);
extern List *sw_offer_last_joins(const RelOptInfo *rel);

/* fragment.c */
extern void sw_fragment_init(void);
extern void sw_fragment_set_callbacks(FdwRoutine *routine);
extern SwFragment *sw_fragment_make(PlannerInfo *root, RelOptInfo *rel); /* of a base relation */
extern void sw_fragment_remark(SwFragment *fragment, const char *what, const char *why);

/* collapse.c */
extern void sw_collapse_init(void);
extern const FdwRoutine *sw_collapse_routine(void);

/* join.c: NULL, with a refusal, unless workers can do the join. */
extern SwFragment *sw_join_make(PlannerInfo *root, RelOptInfo *rel, JoinType type,
								SwFragment *outer, SwFragment *inner, List *restrictions,
								const char **refusal);

/* join_paths.c */
extern void sw_join_init(void);

/* A copy of the relation without paths, for rows that only one particular join may use. */
extern RelOptInfo *sw_join_stand_in(const RelOptInfo *rel);

/* upper.c */
extern void sw_upper_init(void);
extern bool sw_upper_complete(PlannerInfo *root, SwSelect *select, List *outputs);
extern void sw_upper_add_path(RelOptInfo *rel, const SwSelect *select, Path *path);

/* aggregate.c: for GROUP BY, and for DISTINCT as grouping by every output. */
extern void sw_aggregate_add_paths(PlannerInfo *root, SwSelect *select, RelOptInfo *grouped,
								   PathTarget *target, List *clauses, List *having);

/* aggregate_join.c */
extern void sw_aggregate_join_add_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
										List *having);

/* shardwise.c: fences in the subqueries that workers can run as written. May return a copy. */
extern Query *sw_shardwise_prepare(Query *query);

/* How the rows of a subquery that has been fenced in are spread, as a relation at the index. */
extern bool sw_shardwise_spread(Query *subquery, Index varno, SwSpread *spread);

/* insert_select.c */
extern void sw_insert_select_add_path(PlannerInfo *root, SwSelect *select, RelOptInfo *final);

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
extern List *sw_select_expressions(List *orderings);
extern bool sw_select_equal_means_identical(const Var *column); /* unlike 1.0 and 1.00 */
extern SortGroupClause *sw_select_grouping_clause(Oid type);	/* NULL without an equality */
extern const char *sw_select_orderings_refusal(List *orderings);

/* Adds the outputs from which the coordinator can compute the expressions. NULL, or a refusal. */
extern const char *sw_select_add_outputs(SwSelect *select, Node *expressions);
extern Path *sw_select_path(RelOptInfo *rel, const SwSelect *select, PathTarget *target,
							List *pathkeys);

/* What the path has workers do, if it does nothing else but project; otherwise NULL. */
extern const SwFragment *sw_select_fragment_of(const Path *path);

/*
 * select_query.c. If "distinct" is not NULL, feeds get DISTINCT ON their keys, and it receives the
 * positions of those.
 */
extern Query *sw_select_make_query(PlannerInfo *root, const SwSelect *select, List **distinct);

/* select_remote.c: fills in what the query sends, and with which values. */
extern void sw_select_build_query(PlannerInfo *root, const SwSelect *select, SwRemoteQuery *remote);

#endif
