/*
 * CREATE TRIGGER. PostgreSQL would copy a row trigger to a distributed table's partitions, or
 * refuse it because they are foreign, so the statement runs without them.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "ddl.h"
#include "partitions.h"

/* The privilege comes first, so that nobody without it can lock readers out. */
static void
lock_if_distributed(const RangeVar *name, Oid relid, Oid previous, void *argument)
{
	if (sw_catalog_distributed_table(relid) == NULL)
		return;
	if (pg_class_aclcheck(relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, name->relname);
	sw_lock_nodes(ShareLock);
	sw_partitions_lock_ancestors(relid, ShareUpdateExclusiveLock);
	LockRelationOid(relid, AccessExclusiveLock);
}

void
sw_trigger_create(SwUtility *utility)
{
	const CreateTrigStmt *statement = castNode(CreateTrigStmt, utility->planned->utilityStmt);
	Oid relid = RangeVarGetRelidExtended(statement->relation, ShareRowExclusiveLock, 0,
										 statement->row ? lock_if_distributed : NULL, NULL);

	sw_refuse_shard(relid);
	if (statement->row && sw_catalog_distributed_table(relid) != NULL)
		(void) sw_change_watch(relid, true);
	sw_utility_run(utility);
}
