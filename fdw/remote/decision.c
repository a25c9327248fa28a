/*
 * The names of prepared transactions, and the rows that decide them.
 *
 * A name holds the database as well as the cluster, because a copy of the database has the same
 * cluster id and none of the later decisions. The table has no index: commit only appends to it,
 * and it holds a few seconds' worth of rows.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "catalog.h"
#include "decision.h"
#include "shared.h"

enum
{
	COLUMN_RUN,
	COLUMN_TRANSACTION_ID,
	COLUMN_NODES,
	COLUMN_COUNT
};

static uint64 *run;

static void
create_run(void)
{
	if (!pg_strong_random(run, sizeof(*run)))
		ereport(FATAL, (errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not get random numbers")));
	*run &= PG_INT64_MAX;
}

void
sw_decision_init(void)
{
	static const SwSharedPart part = {"shardwright run", sizeof(*run), 0, (void **) &run,
									  create_run};

	sw_shared_add(&part);
}

char *
sw_decision_prefix(void)
{
	return psprintf("shardwright_%s_%u_", sw_catalog_cluster_id(), MyDatabaseId);
}

/* Two nodes may be databases of one server, where names must differ. */
static void
format_name(char *gid, const char *prefix, SwTransactionName name, int node_id)
{
	snprintf(gid, SW_GID_SIZE, "%s" UINT64_FORMAT "_" UINT64_FORMAT "_%d", prefix, name.run,
			 name.id, node_id);
}

static SwTransactionName
current_name(void)
{
	return (SwTransactionName){*run, U64FromFullTransactionId(GetTopFullTransactionId())};
}

void
sw_decision_name(char *gid, const char *prefix, int node_id)
{
	format_name(gid, prefix, current_name(), node_id);
}

/* Accepts only what sw_decision_name could have written. */
bool
sw_decision_parse(const char *gid, const char *prefix, SwTransactionName *name)
{
	char again[SW_GID_SIZE];
	char *end;

	if (strncmp(gid, prefix, strlen(prefix)) != 0)
		return false;
	name->run = strtou64(gid + strlen(prefix), &end, 10);
	if (*end != '_')
		return false;
	name->id = strtou64(end + 1, &end, 10);
	if (*end != '_')
		return false;
	format_name(again, prefix, *name, (int) strtol(end + 1, NULL, 10));
	return strcmp(again, gid) == 0;
}

int
sw_decision_node(const char *gid)
{
	return (int) strtol(strrchr(gid, '_') + 1, NULL, 10);
}

void
sw_decision_record(SwNodeSet nodes)
{
	Relation relation = table_open(sw_catalog_relid("decision"), RowExclusiveLock);
	SwTransactionName name = current_name();
	Datum values[COLUMN_COUNT] = {UInt64GetDatum(name.run), UInt64GetDatum(name.id),
								  UInt64GetDatum(nodes)};
	bool nulls[COLUMN_COUNT] = {false};

	simple_heap_insert(relation, heap_form_tuple(RelationGetDescr(relation), values, nulls));
	table_close(relation, NoLock);
	ForceSyncCommit();
}

static uint64
column_of(TableScanDesc scan, HeapTuple row, int column)
{
	bool isnull;

	return DatumGetUInt64(heap_getattr(row, column + 1, RelationGetDescr(scan->rs_rd), &isnull));
}

static bool
row_is_for(TableScanDesc scan, HeapTuple row, const SwTransactionName *name)
{
	return column_of(scan, row, COLUMN_TRANSACTION_ID) == name->id &&
		   column_of(scan, row, COLUMN_RUN) == name->run;
}

/* The order matters: a transaction enters the gate before it ends, and ends before we look. */
SwVerdict
sw_decision_verdict(SwTransactionName name)
{
	TransactionId xid = XidFromFullTransactionId(FullTransactionIdFromU64(name.id));

	if (name.run == *run && (TransactionIdIsInProgress(xid) || sw_gate_is_committing(xid)))
		return SW_VERDICT_PENDING;

	Relation relation = table_open(sw_catalog_relid("decision"), AccessShareLock);
	TableScanDesc scan = table_beginscan_strat(relation, SnapshotSelf, 0, NULL, true, false);
	HeapTuple row;

	do
		row = heap_getnext(scan, ForwardScanDirection);
	while (row != NULL && !row_is_for(scan, row, &name));
	table_endscan(scan);
	table_close(relation, AccessShareLock);
	return row != NULL ? SW_VERDICT_COMMIT : SW_VERDICT_ROLLBACK;
}

void
sw_decision_trim(Snapshot snapshot, SwNodeSet nodes, const List *kept)
{
	Relation relation = table_open(sw_catalog_relid("decision"), RowExclusiveLock);
	TableScanDesc scan = table_beginscan_strat(relation, snapshot, 0, NULL, true, false);
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		bool needed = (column_of(scan, row, COLUMN_NODES) & ~nodes) != 0;
		ListCell *cell;

		foreach(cell, kept)
			needed |= row_is_for(scan, row, lfirst(cell));
		if (!needed)
			simple_heap_delete(relation, &row->t_self);
	}
	table_endscan(scan);
	table_close(relation, NoLock);
}
