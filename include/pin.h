/*
 * Proves that, of each distributed table in a query, only the rows with one key matter.
 */
#ifndef SW_PIN_H
#define SW_PIN_H

#include "nodes/parsenodes.h"

#include "catalog.h"

typedef struct SwColumn
{
	const RangeTblEntry *range; /* NULL for no column */
	AttrNumber attnum;
} SwColumn;

/* The column that an expression of the query's top level is, seen through joins. */
extern SwColumn sw_pin_column_of(Query *query, Node *expr);

/* Can which rows it keeps depend on the order in which it reads them? */
extern bool sw_pin_picks_rows(const Query *query);

/* Can rows be dropped by this output before the query's other work, rather than after? */
extern bool sw_pin_filters_through(const Query *query, const TargetEntry *output);

/*
 * For each of the query's tables, given as range table entries, the pruning by the one value that
 * its key must have, or NULL if it has no key. NIL if some key can have several values.
 */
extern List *sw_pin_to_values(Query *query, List *tables);

/*
 * Does each row with a value in the anchor, a column of the query's own range table that is a key
 * like the model's, meet only rows with that key in the distributed tables, all co-located with it?
 */
extern bool sw_pin_to_anchor(Query *query, List *tables, SwColumn anchor, const SwTable *model);

#endif
