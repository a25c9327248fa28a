/*
 * Text from which another node reads back the very same value.
 */
#ifndef SW_EXACT_TEXT_H
#define SW_EXACT_TEXT_H

#include "nodes/nodes.h"

/* What to give the type's output function in place of the value. */
extern Datum sw_exact_text_shield(Datum value, Oid type);

/* Does that to each constant of a query or expression that is about to be printed, in place. */
extern void sw_exact_text_shield_constants(Node *node);

/* The function that a worker must call for the type, or InvalidOid if a cast to text will do. */
extern Oid sw_exact_text_function(Oid type);

/* Wraps the SQL of a column in that call or cast. */
extern char *sw_exact_text_print(const char *column, Oid type);

/* Creates the function on a worker. */
extern char *sw_exact_text_worker_sql(void);

#endif
