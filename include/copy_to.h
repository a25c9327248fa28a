/*
 * COPY TO STDOUT with lines that the workers have formatted.
 */
#ifndef SW_COPY_TO_H
#define SW_COPY_TO_H

#include "commands/copy.h"

/* Would the workers' lines be the coordinator's? It does not check privileges. */
extern bool sw_copy_to_can_forward(Relation relation, const CopyStmt *statement);

extern uint64 sw_copy_to_forward(ParseState *parse, Relation relation, const CopyStmt *statement);

#endif
