/*
 * Proves that, of each distributed table in a query, only the rows with one key matter.
 */
#ifndef SW_PIN_H
#define SW_PIN_H

#include "nodes/parsenodes.h"

/*
 * For each of the query's tables, given as range table entries, the pruning by the one value that
 * its key must have, or NULL if it has no key. NIL if some key can have several values.
 */
extern List *sw_pin_to_values(Query *query, List *tables);

/*
 * Does each row of the anchor, an entry of the query's own range table, meet only rows with its key
 * in the other distributed tables, all of them co-located with it?
 */
extern bool sw_pin_to_anchor(Query *query, List *tables, const RangeTblEntry *anchor);

#endif
