/*
 * Shared memory, of which each module asks for its own part at start-up.
 */
#ifndef SW_SHARED_H
#define SW_SHARED_H

#include "port/atomics.h"

/* A part starts as zeros, and "create" then runs once. */
typedef struct SwSharedPart
{
	const char *name;
	size_t fixed_size;
	size_t size_per_backend;
	void **address;
	void (*create)(void);
} SwSharedPart;

/* The part also gets a lock: GetNamedLWLockTranche() finds it by the part's name. */
extern void sw_shared_add(const SwSharedPart *part);

/* This process's position among those for which a part has room. */
extern int sw_shared_backend_index(void);

#endif
