/*
 * Rows straight from one worker's COPY into another's, on connections outside the transaction.
 */
#ifndef SW_HAUL_H
#define SW_HAUL_H

#include "nodes/pg_list.h"

/* Each script has one COPY among its statements, and is a transaction of its own. */
typedef struct SwHaul
{
	int source_node;
	const char *read;
	int target_node;
	const char *write;
} SwHaul;

/* Runs a few of the SwHauls at a time. "count" is told of the rows as they pass. */
extern void sw_haul_run(const List *hauls, void (*count)(int64 rows, uint64 bytes));

#endif
