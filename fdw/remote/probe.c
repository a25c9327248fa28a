/*
 * Connections outside the pool and the transaction, for one blocking query at a time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/wait_event.h"

#include "connection.h"

void
sw_probe_close(SwProbe *probe)
{
	PQclear(probe->result);
	probe->result = NULL;
	if (probe->pg != NULL)
		sw_disconnect(probe->pg);
	probe->pg = NULL;
}

static void
close_on_reset(void *probe)
{
	sw_probe_close(probe);
}

static void
ignore_notice(void *arg, const PGresult *notice)
{
}

SwProbe *
sw_probe_open_at(SwAddress *address, int timeout_ms)
{
	SwProbe *probe = palloc0(sizeof(SwProbe));
	ErrorData *error;

	probe->address = address;
	probe->timeout_ms = timeout_ms;
	probe->on_reset = (MemoryContextCallback){.func = close_on_reset, .arg = probe};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &probe->on_reset);
	probe->pg =
		sw_connect(address, timeout_ms > 0 ? sw_deadline_in(timeout_ms) : SW_NO_DEADLINE, &error);
	if (probe->pg == NULL)
		sw_error_raise_and_free(error);
	PQsetNoticeReceiver(probe->pg, ignore_notice, NULL);
	return probe;
}

SwProbe *
sw_probe_open(const List *options, int timeout_ms)
{
	return sw_probe_open_at(sw_address_make(options), timeout_ms);
}

static void
give_up(SwProbe *probe, const char *reason)
{
	ErrorData *error = sw_error_of_loss(probe->address->label, reason);

	sw_probe_close(probe);
	sw_error_raise_and_free(error);
}

static PGresult *
next_result(SwProbe *probe, TimestampTz deadline)
{
	while (PQisBusy(probe->pg))
	{
		CHECK_FOR_INTERRUPTS();
		if (sw_deadline_passed(deadline))
			give_up(probe, "It did not answer in time.");

		int events = WL_SOCKET_READABLE | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;

		if (PQflush(probe->pg) > 0)
			events |= WL_SOCKET_WRITEABLE;
		events = WaitLatchOrSocket(MyLatch, events, PQsocket(probe->pg),
								   sw_deadline_slice(deadline), PG_WAIT_EXTENSION);
		if (events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		if ((events & WL_TIMEOUT) && deadline == SW_NO_DEADLINE)
			sw_check_client();
		if (!PQconsumeInput(probe->pg))
			give_up(probe, PQerrorMessage(probe->pg));
	}
	return PQgetResult(probe->pg);
}

List *
sw_probe_rows(const PGresult *result)
{
	List *rows = NIL;

	for (int r = 0; r < PQntuples(result); r++)
	{
		char **row = palloc(PQnfields(result) * sizeof(char *));

		for (int c = 0; c < PQnfields(result); c++)
			row[c] = PQgetisnull(result, r, c) ? NULL : pstrdup(PQgetvalue(result, r, c));
		rows = lappend(rows, row);
	}
	return rows;
}

/* Returns the error, or NULL. */
static ErrorData *
run(SwProbe *probe, const char *sql)
{
	TimestampTz deadline =
		probe->timeout_ms > 0 ? sw_deadline_in(probe->timeout_ms) : SW_NO_DEADLINE;
	PGresult *result;

	if (!PQsendQuery(probe->pg, sql))
		give_up(probe, PQerrorMessage(probe->pg));
	while ((result = next_result(probe, deadline)) != NULL)
	{
		ExecStatusType status = PQresultStatus(result);

		PQclear(probe->result);
		probe->result = result;
		if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT)
			give_up(probe, "COPY cannot be used here.");
	}
	if (PQresultStatus(probe->result) != PGRES_FATAL_ERROR)
		return NULL;
	return sw_error_of_result(probe->result, probe->address->label);
}

List *
sw_probe_query(SwProbe *probe, const char *sql)
{
	ErrorData *error = run(probe, sql);

	if (error != NULL)
		sw_error_raise_and_free(error);
	return sw_probe_rows(probe->result);
}

SwProbe *
sw_probe_open_node(int node_id, int timeout_ms)
{
	SwProbe *probe = sw_probe_open_at(sw_address_of_node(node_id), timeout_ms);
	const char *check = sw_claim_check(node_id, probe->address);
	ErrorData *error = check != NULL ? run(probe, check) : NULL;

	if (error != NULL)
	{
		(void) sw_claim_explain(&error, probe->address);
		sw_probe_close(probe);
		sw_error_raise_and_free(error);
	}
	return probe;
}

char *
sw_probe_summary(const SwProbe *probe)
{
	PGresult *result = probe->result;

	if (PQresultStatus(result) != PGRES_TUPLES_OK)
		return pstrdup(PQcmdStatus(result));
	if (PQntuples(result) > 1 || PQnfields(result) != 1)
		ereport(ERROR, (errcode(ERRCODE_CARDINALITY_VIOLATION),
						errmsg("the query must return one column and at most one row")));
	return pstrdup(PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : "");
}
