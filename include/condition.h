/*
 * WHEN conditions by which an ordinary table's triggers tell us of each row as it changes.
 */
#ifndef SW_CONDITION_H
#define SW_CONDITION_H

#include "fmgr.h"
#include "nodes/pg_list.h"

/* Calls a function of ours with the table, the old and the new row's ctid or NULL, and the rest. */
extern Node *sw_condition_make(const char *function, Oid relid, bool has_old, bool has_new,
							   List *rest);
extern Node *sw_condition_oid(Oid value);

/* Everyone may execute such a function, so it must refuse any other call. */
extern bool sw_condition_is_trusted(FunctionCallInfo fcinfo);

#endif
