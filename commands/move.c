/*
 * Moves the rows of a table on the coordinator to its shards or replicas.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "load.h"
#include "move.h"

static uint64
move_rows(Relation relation, SwLoader *loader)
{
	/* The transaction's own snapshot could miss rows committed before the caller got its lock. */
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(relation, NULL);

	/* Not a synchronized scan, which may start anywhere: rows keep their order. */
	TableScanDesc scan = table_beginscan_strat(relation, snapshot, 0, NULL, true, false);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		sw_load_row(loader, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return sw_load_finish(loader);
}

uint64
sw_move_to_shards(Relation relation)
{
	return move_rows(relation, sw_load_begin(relation));
}

uint64
sw_move_to_replicas(Relation relation, List *node_ids)
{
	return node_ids == NIL ? 0 : move_rows(relation, sw_load_begin_replicas(relation, node_ids));
}
