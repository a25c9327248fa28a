/*
 * The deadlock detector's connection to one worker.
 *
 * It never waits, not even to connect, so a hung worker delays only its own answers.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "connection.h"
#include "deadlock.h"

#define RETRY_MS 500

struct SwWatch
{
	int node_id;
	const char *sql;
	SwAddress *address;
	PGconn *pg;		   /* NULL if there is no connection */
	bool connecting;   /* the query goes when that is done */
	short events;	   /* 0 if no answer is owed */
	PGresult *result;  /* of an answer that has not ended yet */
	uint64 asked_at;   /* the caller's clock */
	TimestampTz limit; /* for the answer, or without a connection for leaving the worker alone */
	bool reported;
};

SwWatch *
sw_watch_create(int node_id, const char *sql)
{
	SwWatch *watch = MemoryContextAllocZero(TopMemoryContext, sizeof(SwWatch));

	watch->node_id = node_id;
	watch->sql = sql;
	return watch;
}

static void
give_up(SwWatch *watch, const char *reason)
{
	if (!watch->reported)
		ereport(LOG, (errcode(ERRCODE_CONNECTION_FAILURE),
					  errmsg("could not look for deadlocks on worker %s", watch->address->label),
					  errdetail_internal("%s", pchomp(reason))));
	PQclear(watch->result);
	PQfinish(watch->pg);
	MemoryContextDelete(watch->address->memory);
	*watch = (SwWatch){.node_id = watch->node_id,
					   .sql = watch->sql,
					   .limit = sw_deadline_in(RETRY_MS),
					   .reported = true};
}

static void
flush(SwWatch *watch)
{
	int unsent = PQflush(watch->pg);

	watch->events = unsent == 0 ? POLLIN : POLLIN | POLLOUT;
	if (unsent < 0)
		give_up(watch, PQerrorMessage(watch->pg));
}

static void
send_query(SwWatch *watch)
{
	watch->connecting = false;
	if (PQsetnonblocking(watch->pg, 1) == 0 && PQsendQuery(watch->pg, watch->sql))
		flush(watch);
	else
		give_up(watch, PQerrorMessage(watch->pg));
}

static void
start_connecting(SwWatch *watch)
{
	watch->address = sw_address_of_node(watch->node_id);
	MemoryContextSetParent(watch->address->memory, TopMemoryContext);
	watch->pg = PQconnectStartParams(watch->address->keywords, watch->address->values, false);
	watch->connecting = true;
	watch->events = POLLOUT;
	if (PQstatus(watch->pg) == CONNECTION_BAD)
		give_up(watch, PQerrorMessage(watch->pg));
}

void
sw_watch_ask(SwWatch *watch, uint64 now)
{
	if (watch->events != 0)
	{
		if (sw_deadline_passed(watch->limit))
			give_up(watch, "It did not answer in time.");
		return;
	}
	if (watch->pg != NULL)
		send_query(watch);
	else if (watch->limit == SW_NO_DEADLINE || sw_deadline_passed(watch->limit))
		start_connecting(watch);
	watch->asked_at = now;
	if (watch->pg != NULL)
		watch->limit = sw_deadline_in(watch->address->timeout_ms);
}

struct pollfd
sw_watch_socket(const SwWatch *watch)
{
	return (struct pollfd){.fd = watch->events != 0 ? PQsocket(watch->pg) : -1,
						   .events = watch->events};
}

static void
advance_handshake(SwWatch *watch)
{
	PostgresPollingStatusType status = PQconnectPoll(watch->pg);

	if (status == PGRES_POLLING_OK)
		send_query(watch);
	else if (status == PGRES_POLLING_FAILED)
		give_up(watch, PQerrorMessage(watch->pg));
	else
		watch->events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
}

/* Returns whether the whole answer is in. */
static bool
receive(SwWatch *watch)
{
	if (!PQconsumeInput(watch->pg))
	{
		give_up(watch, PQerrorMessage(watch->pg));
		return false;
	}
	while (!PQisBusy(watch->pg))
	{
		PGresult *result = PQgetResult(watch->pg);

		if (result == NULL)
			return true;
		PQclear(watch->result);
		watch->result = result;
	}
	flush(watch);
	return false;
}

bool
sw_watch_advance(SwWatch *watch, List **rows, uint64 *asked_at)
{
	if (watch->connecting)
	{
		advance_handshake(watch);
		return false;
	}
	if (!receive(watch))
		return false;
	if (PQresultStatus(watch->result) != PGRES_TUPLES_OK)
	{
		give_up(watch, PQerrorMessage(watch->pg));
		return false;
	}
	*rows = sw_probe_rows(watch->result);
	*asked_at = watch->asked_at;
	PQclear(watch->result);
	watch->result = NULL;
	watch->events = 0;
	watch->reported = false;
	return true;
}
