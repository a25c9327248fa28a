/*
 * A correlated scan's rows, fetched ahead for many sets of values.
 */
#ifndef SW_LOOKUP_H
#define SW_LOOKUP_H

#include "stream.h"

typedef struct SwLookups SwLookups;

/* For the scan. Leaves the result in the query's lookup slot. */
extern SwLookups *sw_lookup_begin(SwStream *stream, TupleDesc shape);
extern void sw_lookup_restart(SwLookups *lookups);

/*
 * Are the rows for the scan's present values at hand? Then the next call returns them, one by
 * one.
 */
extern bool sw_lookup_has_answer(SwLookups *lookups);
extern TupleTableSlot *sw_lookup_next(SwLookups *lookups, TupleTableSlot *slot);

/*
 * For the Lookahead node: call the first with the plan parameters set for each row, then the
 * second. That returns false, having kept nothing, if the rows would not fit in memory.
 */
extern void sw_lookup_want(SwLookups *lookups);
extern bool sw_lookup_fetch(SwLookups *lookups);

#endif
