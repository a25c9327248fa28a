/*
 * Storing one row straight in the directory.
 */
#ifndef SWC_LOOSE_H
#define SWC_LOOSE_H

#include "storage/format.h"

typedef struct SwcInsertion
{
	TransactionId xmin;
	CommandId cmin;
	uint32 token; /* not 0 for a speculative insertion */
	int64 coming; /* how many more rows the caller knows of */
	bool continues_chain;
} SwcInsertion;

extern SwcRow swc_loose_insert(Relation rel, const SwcInsertion *insertion, Datum *values,
							   bool *nulls);
extern void swc_loose_end_speculation(Relation rel, SwcRow row, bool succeeded);

#endif
