/*
 * What sql/47_rebalance.sql needs from C: the balancer, the mover, a lock and a background worker.
 *
 * The worker holds the rebalancer's lock for as long as it lives. A job that has no worker gets
 * one from recovery, so it goes on after a crash.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "background.h"
#include "balance.h"
#include "commands.h"
#include "online.h"
#include "rebalance.h"

#define WORKER_NAME "shardwright rebalance"

PG_FUNCTION_INFO_V1(sw_balance_loads);
PG_FUNCTION_INFO_V1(sw_make_moves);
PG_FUNCTION_INFO_V1(sw_take_rebalancer);
PG_FUNCTION_INFO_V1(sw_launch_rebalancer);

PGDLLEXPORT void sw_rebalance_main(Datum database);

static Datum
field_of(Datum row, const char *name)
{
	bool isnull;
	Datum value = GetAttributeByName(DatumGetHeapTupleHeader(row), name, &isnull);

	if (isnull)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("\"%s\" must not be null", name)));
	return value;
}

/* A null among them is an error. */
static Datum *
rows_of(ArrayType *array, int *count)
{
	Datum *rows;

	deconstruct_array(array, ARR_ELEMTYPE(array), -1, false, TYPALIGN_DOUBLE, &rows, NULL, count);
	return rows;
}

static bool *
accepting_workers(const List *nodes, int leaving_id)
{
	bool *accepts = palloc(list_length(nodes) * sizeof(bool));
	bool any = false;
	ListCell *cell;

	foreach(cell, nodes)
	{
		const SwNode *node = lfirst(cell);

		accepts[foreach_current_index(cell)] = !node->draining && node->id != leaving_id;
		any = any || accepts[foreach_current_index(cell)];
	}
	if (!any)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("no worker is left to take the shards"),
						errhint("Add one with citus_add_node().")));
	return accepts;
}

static int
position_of(const List *nodes, int node_id)
{
	ListCell *cell;

	foreach(cell, nodes)
	{
		if (((const SwNode *) lfirst(cell))->id == node_id)
			return foreach_current_index(cell);
	}
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("node %d does not exist", node_id)));
}

/* Returns each load's new node. */
Datum
sw_balance_loads(PG_FUNCTION_ARGS)
{
	int count;
	Datum *rows = rows_of(PG_GETARG_ARRAYTYPE_P(0), &count);
	const List *nodes = sw_catalog_nodes();
	SwBalance balance = {.worker_count = list_length(nodes),
						 .accepts = accepting_workers(nodes, PG_GETARG_INT32(2)),
						 .threshold = PG_GETARG_FLOAT4(1)};
	SwLoad *loads = palloc(count * sizeof(SwLoad));

	for (int i = 0; i < count; i++)
		loads[i] =
			(SwLoad){.pool = DatumGetInt32(field_of(rows[i], "pool")),
					 .size = Max(DatumGetInt64(field_of(rows[i], "size")), 0),
					 .movable = DatumGetBool(field_of(rows[i], "movable")),
					 .worker = position_of(nodes, DatumGetInt32(field_of(rows[i], "node_id")))};
	sw_balance(&balance, loads, count);
	for (int i = 0; i < count; i++)
		rows[i] = Int32GetDatum(((const SwNode *) list_nth(nodes, loads[i].worker))->id);
	PG_RETURN_ARRAYTYPE_P(construct_array(rows, count, INT4OID, sizeof(int32), true, TYPALIGN_INT));
}

Datum
sw_make_moves(PG_FUNCTION_ARGS)
{
	int count;
	Datum *rows = rows_of(PG_GETARG_ARRAYTYPE_P(0), &count);
	SwTransferMode mode = sw_online_transfer_mode(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	SwShardMove *moves = palloc(count * sizeof(SwShardMove));
	List *list = NIL;

	for (int i = 0; i < count; i++)
	{
		moves[i] = (SwShardMove){.colocation_id = DatumGetInt32(field_of(rows[i], "colocation_id")),
								 .shard_index = DatumGetInt32(field_of(rows[i], "shard_index")),
								 .source_node = DatumGetInt32(field_of(rows[i], "source_node")),
								 .target_node = DatumGetInt32(field_of(rows[i], "target_node")),
								 .optional = true};
		list = lappend(list, &moves[i]);
	}
	if (list != NIL)
		sw_online_move_shards(list, mode, text_to_cstring(PG_GETARG_TEXT_PP(2)));
	PG_RETURN_VOID();
}

Datum
sw_take_rebalancer(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();
	PG_RETURN_BOOL(sw_lock_rebalancer(PG_GETARG_BOOL(0), false));
}

/* If no slot is free, recovery tries again. */
static void
launch_rebalancer(void)
{
	(void) sw_background_launch(WORKER_NAME, "sw_rebalance_main", ObjectIdGetDatum(MyDatabaseId), 0,
								NULL);
}

Datum
sw_launch_rebalancer(PG_FUNCTION_ARGS)
{
	launch_rebalancer();
	sw_launcher_request();
	PG_RETURN_VOID();
}

static bool
keep_job_going(void)
{
	if (sw_store_run("SELECT 1 WHERE shardwright.has_rebalance_job()", "") == NIL)
		return false;
	if (sw_lock_rebalancer(false, false))
		launch_rebalancer();
	return true;
}

void
sw_rebalance_init(void)
{
	sw_background_add_duty(keep_job_going);
}

static void
begin_step(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit_step(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
}

static bool
take_step(void)
{
	begin_step();

	bool more = DatumGetBool(OidFunctionCall0(sw_catalog_own_function("continue_rebalance")));

	commit_step();
	return more;
}

static void
record_failure(MemoryContext memory)
{
	MemoryContextSwitchTo(memory);

	ErrorData *error = CopyErrorData();

	HOLD_INTERRUPTS();
	EmitErrorReport();
	AbortOutOfAnyTransaction();
	FlushErrorState();
	RESUME_INTERRUPTS();
	begin_step();
	(void) OidFunctionCall2(sw_catalog_own_function("fail_rebalance"),
							CStringGetTextDatum(unpack_sql_state(error->sqlerrcode)),
							CStringGetTextDatum(error->message));
	commit_step();
}

void
sw_rebalance_main(Datum database)
{
	MemoryContext memory = CurrentMemoryContext;

	sw_background_connect(DatumGetObjectId(database), true);
	begin_step();
	(void) sw_lock_rebalancer(true, true);
	commit_step();
	PG_TRY();
	{
		while (take_step())
			CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		record_failure(memory);
	}
	PG_END_TRY();
}
