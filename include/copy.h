/*
 * COPY to and from distributed tables.
 */
#ifndef SW_COPY_H
#define SW_COPY_H

#include "nodes/plannodes.h"
#include "tcop/cmdtag.h"
#include "utils/queryenvironment.h"

/* Sends the rows that a running COPY to the table has read so far. */
extern void sw_copy_before_access(Oid relid);

/* Takes a CopyStmt. Returns false, having done nothing, if core should run it. */
extern bool sw_copy_utility(PlannedStmt *planned, const char *query_string,
							QueryEnvironment *environment, QueryCompletion *completion);

#endif
