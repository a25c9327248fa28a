/*
 * WHEN conditions by which an ordinary table's triggers tell us of each row as it changes.
 */
#ifndef SW_CONDITION_H
#define SW_CONDITION_H

#include "commands/trigger.h"
#include "fmgr.h"

typedef struct SwConditionCall
{
	Oid relid;
	ItemPointerData old_row; /* invalid if there is none */
	ItemPointerData new_row;
} SwConditionCall;

/* Calls a function of ours with the table, the old and the new row's ctid or NULL, and the rest. */
extern Node *sw_condition_make(const char *function, Oid relid, bool has_old, bool has_new,
							   List *rest);
extern Node *sw_condition_oid(Oid value);

/* Everyone may execute such a function, or that of an internal trigger. These refuse users. */
extern SwConditionCall sw_condition_read_call(FunctionCallInfo fcinfo);
extern const TriggerData *sw_condition_read_event(FunctionCallInfo fcinfo);

#endif
