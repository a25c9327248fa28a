/*
 * The access method's handler, and what it tells the planner.
 */
#include "access/access.h"

#include "catalog/pg_am.h"
#include "fmgr.h"

#include "access/slot.h"
#include "storage/directory.h"

/* With fewer pages than this, a table's density says little about how it will grow. */
#define MIN_MEASURED_PAGES 10

PGDLLEXPORT Datum swc_handler(PG_FUNCTION_ARGS);
PG_FUNCTION_INFO_V1(swc_handler);

static const TupleTableSlotOps *
slot_callbacks(Relation rel)
{
	return &swc_slot_ops;
}

/*
 * Large values are stored in their chunks, so the TOAST table stays empty. But a table that is
 * converted to heap gets one only if it had one.
 */
static bool
needs_toast_table(Relation rel)
{
	return GetHeapamTableAmRoutine()->relation_needs_toast_table(rel);
}

static Oid
toast_access_method(Relation rel)
{
	return HEAP_TABLE_AM_OID;
}

static void
estimate_size(Relation rel, int32 *widths, BlockNumber *pages, double *rows, double *all_visible)
{
	bool is_measured = rel->rd_rel->reltuples >= 0 && rel->rd_rel->relpages > 0;
	bool was_small = rel->rd_rel->relpages < MIN_MEASURED_PAGES;
	double numbered = swc_directory_meta(rel).next_row;

	table_block_relation_estimate_size(rel, widths, pages, rows, all_visible, sizeof(SwcEntry),
									   BLCKSZ - SizeOfPageHeaderData);
	if (!is_measured)
		*rows = *pages <= MIN_MEASURED_PAGES ? Max(*rows, numbered) : numbered;
	else if (was_small && *pages > 2 * MIN_MEASURED_PAGES)
		*rows = numbered;
	else
		*rows = Min(*rows, numbered);
	*all_visible = 0;
}

const TableAmRoutine *
swc_access_method(void)
{
	static TableAmRoutine routine = {.type = T_TableAmRoutine,
									 .slot_callbacks = slot_callbacks,
									 .relation_size = table_block_relation_size,
									 .relation_needs_toast_table = needs_toast_table,
									 .relation_toast_am = toast_access_method,
									 .relation_estimate_size = estimate_size};

	if (routine.scan_begin == NULL)
	{
		swc_set_scan_callbacks(&routine);
		swc_set_modify_callbacks(&routine);
		swc_set_index_callbacks(&routine);
		swc_set_rewrite_callbacks(&routine);
		swc_set_vacuum_callbacks(&routine);
	}
	return &routine;
}

Datum
swc_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(swc_access_method());
}
