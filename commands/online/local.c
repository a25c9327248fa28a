/*
 * Logs the changes to a table of the coordinator's that is being distributed, as capture.c
 * does on workers. The triggers are internal, so pg_dump leaves them out, and fire under any
 * replication role.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "exact_text.h"
#include "transfer.h"

#define TRIGGER_NAME SW_TRANSFER_SCHEMA_PREFIX "%d"
#define FETCH_ROWS 100

PG_FUNCTION_INFO_V1(sw_local_log_change);

static void
log_row(Relation log, const Trigger *trigger, TupleTableSlot *row, int surplus)
{
	char *image = OidOutputFunctionCall(
		F_RECORD_OUT,
		sw_exact_text_shield(ExecFetchSlotHeapTupleDatum(row), row->tts_tupleDescriptor->tdtypeid));
	Datum values[] = {Int32GetDatum(pg_strtoint32(trigger->tgargs[0])),
					  Int32GetDatum(pg_strtoint32(trigger->tgargs[1])), Int32GetDatum(surplus),
					  CStringGetTextDatum(image),
					  FullTransactionIdGetDatum(GetTopFullTransactionId())};

	CatalogTupleInsert(
		log, heap_form_tuple(RelationGetDescr(log), values, (bool[lengthof(values)]){false}));
}

Datum
sw_local_log_change(PG_FUNCTION_ARGS)
{
	const TriggerData *event = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !event->tg_trigger->tgisinternal)
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("only an internal trigger can call this function")));
	if (!sw_transfer_is_running(pg_strtoint32(event->tg_trigger->tgargs[0])))
		PG_RETURN_POINTER(NULL);

	Relation log = table_open(sw_catalog_relid("change"), RowExclusiveLock);
	int nest_level = NewGUCNestLevel();

	sw_capture_pin_settings(GUC_ACTION_SAVE);
	log_row(log, event->tg_trigger, event->tg_trigslot,
			TRIGGER_FIRED_BY_INSERT(event->tg_event) ? 1 : -1);
	if (TRIGGER_FIRED_BY_UPDATE(event->tg_event))
		log_row(log, event->tg_trigger, event->tg_newslot, 1);
	AtEOXact_GUC(true, nest_level);
	table_close(log, NoLock);
	PG_RETURN_POINTER(NULL);
}

void
sw_local_tap(const SwTransfer *transfer, Oid relid, int tap)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);

	statement->trigname = psprintf(TRIGGER_NAME, transfer->id);
	statement->row = true;
	statement->timing = TRIGGER_TYPE_AFTER;
	statement->events = TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
	statement->args =
		list_make2(makeString(psprintf("%d", transfer->id)), makeString(psprintf("%d", tap)));
	CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
						  sw_catalog_own_function("log_change"), InvalidOid, NULL, true, false,
						  TRIGGER_FIRES_ALWAYS);
	CommandCounterIncrement();
}

/*
 * The caller's snapshot keeps VACUUM from removing the rows that earlier replays have deleted, so
 * the index skips them. The first fetch does all of the work, and later ones need no rights.
 */
static Portal
open_drain(const SwTransfer *transfer)
{
	char *condition = psprintf("transfer_id = %1$d AND writer >= (SELECT horizon "
							   "FROM shardwright.transfer WHERE transfer_id = %1$d)",
							   transfer->id);
	int nest_level = NewGUCNestLevel();
	Oid user;
	int security;

	sw_store_run("UPDATE shardwright.transfer SET horizon = next_horizon, "
				 "next_horizon = pg_snapshot_xmin(pg_current_snapshot()) WHERE transfer_id = $1",
				 "i", transfer->id);
	set_config_option("enable_seqscan", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
	set_config_option(SW_ALLOW_CHANGES_SETTING, "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(sw_catalog_owner(), security);

	Portal portal = SPI_cursor_open_with_args(NULL, sw_capture_print_drain(SW_SCHEMA, condition), 0,
											  NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);

	SPI_cursor_fetch(portal, true, FETCH_ROWS);
	SetUserIdAndSecContext(user, security);
	AtEOXact_GUC(true, nest_level);
	return portal;
}

void
sw_local_drain(const SwTransfer *transfer, SwChangeTaker take, void *argument)
{
	SPI_connect();

	Portal portal = open_drain(transfer);

	for (; SPI_processed > 0; SPI_cursor_fetch(portal, true, FETCH_ROWS))
	{
		SPITupleTable *rows = SPI_tuptable;

		for (uint64 i = 0; i < rows->numvals; i++)
		{
			bool isnull;
			char *image = SPI_getvalue(rows->vals[i], rows->tupdesc, 3);

			take(argument, DatumGetInt32(SPI_getbinval(rows->vals[i], rows->tupdesc, 1, &isnull)),
				 DatumGetInt64(SPI_getbinval(rows->vals[i], rows->tupdesc, 2, &isnull)), image);
			pfree(image);
		}
		SPI_freetuptable(rows);
	}
	SPI_cursor_close(portal);
	SPI_finish();
}

/* Of the changes that the snapshot sees. */
void
sw_local_empty_log(int transfer_id, Snapshot snapshot)
{
	Relation log = table_open(sw_catalog_relid("change"), RowExclusiveLock);
	ScanKeyData condition;
	HeapTuple row;

	ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(transfer_id));

	SysScanDesc scan = systable_beginscan(log, InvalidOid, false, snapshot, 1, &condition);

	while ((row = systable_getnext(scan)) != NULL)
		simple_heap_delete(log, &row->t_self);
	systable_endscan(scan);
	table_close(log, NoLock);
	CommandCounterIncrement();
}

void
sw_local_untap(int transfer_id)
{
	List *triggers = sw_store_run(
		"SELECT oid FROM pg_trigger WHERE tgisinternal AND starts_with(tgname, $1 || '_')", "s",
		psprintf(TRIGGER_NAME, transfer_id));
	ListCell *cell;

	foreach(cell, triggers)
		performDeletion(&(ObjectAddress){TriggerRelationId, lfirst_oid(cell), 0}, DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}
