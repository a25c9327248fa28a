/*
 * The names of prepared transactions, and the rows that decide them.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"

#include "catalog.h"
#include "decision.h"

void
sw_decision_name(char *gid, int node_id)
{
	snprintf(gid, SW_GID_SIZE, "shardwright_%s_%u_" UINT64_FORMAT "_%d", sw_catalog_cluster_id(),
			 MyDatabaseId, U64FromFullTransactionId(GetTopFullTransactionId()), node_id);
}

void
sw_decision_record(void)
{
	Relation relation = table_open(sw_catalog_relid("decision"), RowExclusiveLock);
	Datum values[] = {0, UInt64GetDatum(U64FromFullTransactionId(GetTopFullTransactionId())), 0};
	bool nulls[lengthof(values)] = {false};

	simple_heap_insert(relation, heap_form_tuple(RelationGetDescr(relation), values, nulls));
	table_close(relation, NoLock);
	ForceSyncCommit();
}
