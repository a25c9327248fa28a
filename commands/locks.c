/*
 * Locks on what is not a table: the list of workers, groups, and objects on their way to workers.
 *
 * They are object locks, each with a sub-id of its own so that none meets a lock of PostgreSQL's.
 * Take the list of workers before any table, where there is a choice.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "backup.h"
#include "commands.h"

#define PATIENT_ROUNDS 20
#define SHORT_WAIT_MS 100

typedef enum LockKind
{
	LOCK_NODES = 0x5700,
	LOCK_GROUP,
	LOCK_GROUP_CREATION,
	LOCK_WORKER_OBJECT,
	LOCK_REBALANCER,
	LOCK_LAYOUT_TURN
} LockKind;

void
sw_lock_nodes(LOCKMODE mode)
{
	LockDatabaseObject(RelationRelationId, InvalidOid, LOCK_NODES, mode);
	sw_upgrade_check_idle();
}

void
sw_unlock_nodes(LOCKMODE mode)
{
	UnlockDatabaseObject(RelationRelationId, InvalidOid, LOCK_NODES, mode);
}

void
sw_lock_group(int colocation_id)
{
	LockDatabaseObject(RelationRelationId, colocation_id, LOCK_GROUP, ShareLock);
}

LOCKTAG
sw_lock_group_tag(int colocation_id)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, colocation_id, LOCK_GROUP);
	return tag;
}

bool
sw_lock_group_if_unused(int colocation_id)
{
	LOCKTAG tag = sw_lock_group_tag(colocation_id);

	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
sw_lock_group_creation(Oid key_type)
{
	LockDatabaseObject(RelationRelationId, key_type, LOCK_GROUP_CREATION, ExclusiveLock);
}

void
sw_lock_worker_object(Oid class_id, Oid object_id)
{
	LockDatabaseObject(class_id, object_id, LOCK_WORKER_OBJECT, ExclusiveLock);
}

bool
sw_lock_rebalancer(bool wait, bool for_session)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, InvalidOid, LOCK_REBALANCER);
	return LockAcquire(&tag, ExclusiveLock, for_session, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

void
sw_lock_layout_turn(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, LOCK_LAYOUT_TURN);
	(void) LockAcquire(&tag, mode, true, false);
}

/*
 * Whoever queues for a lock holds up all who come later. So this first waits, outside the queue,
 * until the transactions in its way are short ones. It queues in the end even if they never are.
 */
void
sw_lock_patiently(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	for (int round = 0; round < PATIENT_ROUNDS; round++)
	{
		TimestampTz start = GetCurrentTimestamp();

		WaitForLockers(tag, mode, false);
		if (!TimestampDifferenceExceeds(start, GetCurrentTimestamp(), SHORT_WAIT_MS))
			break;
	}
	LockRelationOid(relid, mode);
}
