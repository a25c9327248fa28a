/*
 * COPY to and from distributed tables.
 */
#ifndef SW_COPY_H
#define SW_COPY_H

#include "nodes/plannodes.h"
#include "tcop/cmdtag.h"
#include "utils/queryenvironment.h"

extern void sw_copy_init(void);

/* Takes a CopyStmt. Returns false, having done nothing, if core should run it. */
extern bool sw_copy_utility(PlannedStmt *planned, const char *query_string,
							QueryEnvironment *environment, QueryCompletion *completion);

#endif
