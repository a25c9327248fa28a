/*
 * Publishes each backend's connections to workers in shared memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"

#include "background.h"
#include "remote.h"
#include "shared.h"

#define DIRECTORY_NAME "shardwright directory"

/* The main connection, two for views and one to cancel work. */
#define SESSIONS_PER_BACKEND (4 * SW_MAX_WORKERS)

typedef struct Entry
{
	Oid database;
	int count;
	SwSession sessions[SESSIONS_PER_BACKEND];
} Entry;

typedef struct Directory
{
	LWLock *lock;
	Entry entries[FLEXIBLE_ARRAY_MEMBER];
} Directory;

static Directory *directory;
static Entry *mine = NULL;
static bool kept_out = false;

static void
create_directory(void)
{
	directory->lock = &GetNamedLWLockTranche(DIRECTORY_NAME)->lock;
}

void
sw_directory_init(void)
{
	static const SwSharedPart part = {DIRECTORY_NAME, offsetof(Directory, entries), sizeof(Entry),
									  (void **) &directory, create_directory};

	sw_shared_add(&part);
}

static void
withdraw(int code, Datum arg)
{
	LWLockAcquire(directory->lock, LW_EXCLUSIVE);
	mine->count = 0;
	LWLockRelease(directory->lock);
}

void
sw_directory_keep_out(void)
{
	kept_out = true;
}

void
sw_directory_add(int node_id, int worker_pid)
{
	if (kept_out)
		return;
	if (mine == NULL)
	{
		mine = &directory->entries[sw_shared_backend_index()];
		on_shmem_exit(withdraw, 0);
	}
	LWLockAcquire(directory->lock, LW_EXCLUSIVE);
	mine->database = MyDatabaseId;
	if (mine->count < SESSIONS_PER_BACKEND)
		mine->sessions[mine->count++] = (SwSession){MyProcPid, node_id, worker_pid};
	LWLockRelease(directory->lock);
	sw_launcher_request();
}

void
sw_directory_remove(int node_id, int worker_pid)
{
	if (mine == NULL)
		return;
	LWLockAcquire(directory->lock, LW_EXCLUSIVE);
	for (int i = 0; i < mine->count; i++)
	{
		if (mine->sessions[i].node_id == node_id && mine->sessions[i].worker_pid == worker_pid)
		{
			mine->sessions[i] = mine->sessions[--mine->count];
			break;
		}
	}
	LWLockRelease(directory->lock);
}

List *
sw_directory_sessions(void)
{
	List *sessions = NIL;

	LWLockAcquire(directory->lock, LW_SHARED);
	for (int backend = 0; backend < MaxBackends; backend++)
	{
		const Entry *entry = &directory->entries[backend];

		for (int i = 0; entry->database == MyDatabaseId && i < entry->count; i++)
			sessions = lappend(sessions, memcpy(palloc(sizeof(SwSession)), &entry->sessions[i],
												sizeof(SwSession)));
	}
	LWLockRelease(directory->lock);
	return sessions;
}
