/*
 * VACUUM's work on segments. The caller's lock keeps out any other VACUUM.
 */
#ifndef SWC_COMPACT_H
#define SWC_COMPACT_H

#include "storage/format.h"

typedef struct SwcCensus
{
	double live;
	double recently_dead;
	int merges;
} SwcCensus;

/* Must come before any mark is newly called unindexed. */
extern void swc_compact_resume(Relation rel);

/* Counts the rows and, if asked, merges frozen entries and leaves their dead rows out. */
extern SwcCensus swc_compact(Relation rel, bool merge);

#endif
