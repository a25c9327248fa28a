/*
 * What the monitoring views, verify() and imports need from C to ask workers and list connections.
 */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "utils/builtins.h"

#include "background.h"
#include "commands.h"
#include "remote.h"

PG_FUNCTION_INFO_V1(sw_run_on_worker);
PG_FUNCTION_INFO_V1(sw_ask_worker);
PG_FUNCTION_INFO_V1(sw_tell_worker);
PG_FUNCTION_INFO_V1(sw_hold_table);
PG_FUNCTION_INFO_V1(sw_worker_sessions);

/* On a connection of its own, so the command commits by itself. */
Datum
sw_run_on_worker(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();

	SwProbe *probe = sw_probe_open_node(PG_GETARG_INT32(0), PG_GETARG_INT32(2));

	(void) sw_probe_query(probe, text_to_cstring(PG_GETARG_TEXT_PP(1)));

	text *answer = cstring_to_text(sw_probe_summary(probe));

	sw_probe_close(probe);
	PG_RETURN_TEXT_P(answer);
}

static void
return_first_column(FunctionCallInfo fcinfo, SwRequest *request)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	for (const SwRow *row; (row = sw_request_next(request)) != NULL;)
	{
		bool isnull = row->count == 0 || row->values[0] == NULL;
		Datum value = isnull ? (Datum) 0 : CStringGetTextDatum(row->values[0]);

		tuplestore_putvalues(result->setResult, result->setDesc, &value, &isnull);
	}
	(void) sw_request_finish(request);
}

/* As part of the transaction. */
Datum
sw_ask_worker(PG_FUNCTION_ARGS)
{
	SwCommand command = {.sql = text_to_cstring(PG_GETARG_TEXT_PP(1)), .flags = SW_COMMAND_TEXT};

	sw_membership_require_administrator();
	return_first_column(fcinfo,
						sw_remote_start(PG_GETARG_INT32(0), NULL, SW_INTENT_READ, &command));
	return (Datum) 0;
}

static SwRequest *
start_script(int node_id, const char *sql)
{
	return sw_remote_start(node_id, NULL, SW_INTENT_WRITE,
						   &(SwCommand){.sql = sql, .flags = SW_COMMAND_SCRIPT});
}

/* Every name in the answer is qualified, and no user of the worker can stand in for a built-in. */
Datum
sw_tell_worker(PG_FUNCTION_ARGS)
{
	int node_id = PG_GETARG_INT32(0);
	char *sql = psprintf("SET LOCAL search_path = pg_catalog, pg_temp;\n%s",
						 text_to_cstring(PG_GETARG_TEXT_PP(1)));

	sw_membership_require_administrator();
	return_first_column(fcinfo, start_script(node_id, sql));
	(void) sw_request_finish(start_script(node_id, "SET LOCAL search_path TO DEFAULT"));
	return (Datum) 0;
}

/* LOCK goes by name, and fails if the table is renamed or dropped meanwhile. Is it still there? */
Datum
sw_hold_table(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();

	Relation relation = try_relation_open(PG_GETARG_OID(0), AccessShareLock);

	if (relation != NULL)
		relation_close(relation, NoLock);
	PG_RETURN_BOOL(relation != NULL);
}

Datum
sw_worker_sessions(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *sessions = sw_directory_sessions();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, sessions)
	{
		const SwSession *session = lfirst(cell);
		Datum values[] = {Int32GetDatum(session->backend_pid), Int32GetDatum(session->node_id),
						  Int32GetDatum(session->worker_pid)};
		bool nulls[lengthof(values)] = {false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
