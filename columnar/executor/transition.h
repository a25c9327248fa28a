/*
 * An aggregate's states, as PostgreSQL's own transition function makes them. Works for any
 * built-in aggregate that can be computed in parts.
 */
#ifndef SWC_TRANSITION_H
#define SWC_TRANSITION_H

#include "compat.h"

#include "nodes/execnodes.h"

/* All zeros before its first use. */
typedef struct SwcState
{
	Datum value;
	bool is_initialized;
	bool isnull;
	bool has_input;
} SwcState;

typedef struct SwcTransition
{
	Oid function;
	Oid sort_operator;	   /* of min() and max() */
	FunctionCallInfo call; /* the caller sets the arguments from the second on */
	FunctionCallInfo serialize;
	AggState *host; /* what the functions take to be their caller */
	int16 length;
	bool by_value;
	Datum initial;
	bool has_initial;
} SwcTransition;

extern bool swc_transition_is_supported(const Aggref *aggregate);
extern void swc_transition_init(SwcTransition *transition, Aggref *aggregate);

/* New states are made in that context's memory for one tuple. */
extern void swc_transition_use(SwcTransition *transition, ExprContext *context);

extern void swc_transition_advance(SwcTransition *transition, SwcState *state);

/* The state in the form that a finalizing Agg node takes. */
extern Datum swc_transition_result(SwcTransition *transition, SwcState *state, bool *isnull);

#endif
