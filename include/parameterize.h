/*
 * Makes an expression or query fit to ship, by turning the parts that the coordinator can evaluate
 * beforehand into parameters.
 */
#ifndef SW_PARAMETERIZE_H
#define SW_PARAMETERIZE_H

#include "nodes/parsenodes.h"

/*
 * Returns a copy in which parameter n stands for the nth of *values, to which it appends. If the
 * copy still cannot ship, *refusal says why.
 */
extern Node *sw_parameterize(Node *node, List **values, const char **refusal);

/* What sw_parameterize would refuse it for, or NULL. */
extern const char *sw_parameterize_refusal(Node *node);

/* Has it one value throughout a scan, which the coordinator can work out without a row? */
extern bool sw_parameterize_is_value(Node *node);

/* Is it a condition of that kind, whose outcome is not known yet? */
extern bool sw_parameterize_is_guard(Node *condition);

/* The position of an equal expression in *values, which gains it if there is none. */
extern int sw_parameterize_position(List **values, Node *value);

#endif
