/*
 * Collects the lookups that one Lookahead node can make: see lookahead_plan.h.
 */
#ifndef SW_LOOKUP_SEARCH_H
#define SW_LOOKUP_SEARCH_H

#include "nodes/plannodes.h"

typedef struct SwLookupSearch
{
	PlannedStmt *statement;
	bool is_volatile; /* some function in the statement is */
	List *guards;	  /* what holds for the rows that reach the expression being searched */
	List *args;		  /* for custom_exprs */
	List *targets;	  /* for custom_private */
} SwLookupSearch;

/* Adds the lookups of the expression's subplans. It is a walker, and returns false. */
extern bool sw_lookup_search_expression(Node *node, SwLookupSearch *lookups);

/* Adds those of a plan that runs with the given plan parameters set to the arguments. */
extern void sw_lookup_search_plan(SwLookupSearch *lookups, Plan *plan, List *param_ids, List *args);

/* The addresses of those children of a plan in which remote scans can be. */
extern List *sw_lookup_search_children(Plan *plan);

#endif
