/*
 * Module start-up.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "catalog.h"
#include "remote.h"
#include "commands.h"
#include "convert.h"
#include "foreign_key.h"
#include "keys.h"
#include "online.h"
#include "lock_cursor.h"
#include "planner.h"
#include "progress.h"
#include "rebalance.h"
#include "replicate.h"
#include "scan.h"
#include "statistics.h"
#include "unique.h"
#include "write.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	/* A backend without our hooks would take a sharded table for an empty one. */
	if (!process_shared_preload_libraries_in_progress)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("shardwright must be loaded when the server starts"),
						errhint("Add shardwright to shared_preload_libraries and restart.")));

	sw_catalog_init();
	sw_remote_init();
	sw_planner_init();
	sw_scan_init();
	sw_combine_init();
	sw_lookahead_init();
	sw_lock_cursor_init();
	sw_write_init();
	sw_foreign_key_init();
	sw_unique_init();
	sw_commands_init();
	sw_keys_init();
	sw_progress_init();
	sw_rebalance_init();
	sw_online_init();
	sw_tenant_init();
	sw_replicate_init();
	sw_statistics_init();
	sw_refresh_init();
}
