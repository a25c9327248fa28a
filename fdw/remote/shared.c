/*
 * Sets up each module's part of shared memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "shared.h"

static shmem_request_hook_type next_request;
static shmem_startup_hook_type next_startup;
static List *parts = NIL;

static size_t
size_of(const SwSharedPart *part)
{
	return add_size(part->fixed_size, mul_size(part->size_per_backend, MaxBackends));
}

static void
request_memory(void)
{
	ListCell *cell;

	if (next_request != NULL)
		next_request();
	foreach(cell, parts)
	{
		const SwSharedPart *part = lfirst(cell);

		RequestAddinShmemSpace(size_of(part));
		RequestNamedLWLockTranche(part->name, 1);
	}
}

static void
attach_memory(void)
{
	ListCell *cell;

	if (next_startup != NULL)
		next_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	foreach(cell, parts)
	{
		const SwSharedPart *part = lfirst(cell);
		bool found;

		*part->address = ShmemInitStruct(part->name, size_of(part), &found);
		if (found)
			continue;
		memset(*part->address, 0, size_of(part));
		part->create();
	}
	LWLockRelease(AddinShmemInitLock);
}

void
sw_shared_add(const SwSharedPart *part)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (parts == NIL)
	{
		next_request = shmem_request_hook;
		shmem_request_hook = request_memory;
		next_startup = shmem_startup_hook;
		shmem_startup_hook = attach_memory;
	}
	parts = lappend(parts, unconstify(SwSharedPart *, part));
	MemoryContextSwitchTo(caller);
}

int
sw_shared_backend_index(void)
{
	return (int) (MyProc - ProcGlobal->allProcs);
}
