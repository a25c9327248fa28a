/*
 * Relays COPY data between workers, which never connect to each other.
 *
 * A lane is a pair of connections that takes one haul after another. It reads only while its target
 * keeps up, so memory is bounded. Closing a connection is what stops its worker after an error.
 */
#include "postgres.h"

#include <poll.h>

#include "miscadmin.h"
#include "storage/pmsignal.h"
#include "utils/wait_event.h"

#include "connection.h"
#include "haul.h"

#define LANES 4
#define CHUNK_BYTES (256 * 1024)
#define POLL_MS 100

typedef struct End
{
	int node_id;
	SwProbe *probe; /* NULL while it has no connection */
	bool busy;
	bool copying;
	bool binary; /* the data then ends in a trailer, which is no row */
} End;

typedef struct Lane
{
	End source;
	End target;
	bool unsent; /* the target has yet to take some data */
} Lane;

typedef struct Hauler
{
	List *waiting;
	void (*count)(int64 rows, uint64 bytes);
	Lane lanes[LANES];
	StringInfoData chunk;
} Hauler;

static void
require(const End *end, bool holds)
{
	if (!holds)
		sw_error_raise_and_free(
			sw_error_of_loss(end->probe->address->label, PQerrorMessage(end->probe->pg)));
}

static void
close_end(End *end)
{
	if (end->probe != NULL)
		sw_probe_close(end->probe);
	end->probe = NULL;
}

static void
start_script(End *end, int node_id, const char *sql)
{
	if (end->probe == NULL || end->node_id != node_id)
	{
		close_end(end);
		end->node_id = node_id;
		end->probe = sw_probe_open_node(node_id, 0);
	}
	require(end, PQsendQuery(end->probe->pg, sql));
	end->busy = true;
}

/* Prefers a haul for which the lane has its connections. */
static void
start_next(Hauler *hauler, Lane *lane)
{
	SwHaul *chosen = linitial(hauler->waiting);
	ListCell *cell;

	foreach(cell, hauler->waiting)
	{
		SwHaul *haul = lfirst(cell);

		if (haul->source_node == lane->source.node_id && haul->target_node == lane->target.node_id)
		{
			chosen = haul;
			break;
		}
	}
	hauler->waiting = list_delete_ptr(hauler->waiting, chosen);
	start_script(&lane->source, chosen->source_node, chosen->read);
	start_script(&lane->target, chosen->target_node, chosen->write);
}

/* As far as the script's COPY, or its end. */
static void
take_results(End *end)
{
	while (end->busy && !end->copying && !PQisBusy(end->probe->pg))
	{
		PGresult *result = PQgetResult(end->probe->pg);
		ExecStatusType status = PQresultStatus(result);
		ErrorData *error = result != NULL && status == PGRES_FATAL_ERROR
							   ? sw_error_of_result(result, end->probe->address->label)
							   : NULL;

		end->busy = result != NULL;
		end->copying = status == PGRES_COPY_IN || status == PGRES_COPY_OUT;
		end->binary = PQbinaryTuples(result);
		PQclear(result);
		if (error != NULL)
			sw_error_raise_and_free(error);
	}
}

/* Returns whether the source may have more at hand. */
static bool
relay_chunk(Hauler *hauler, Lane *lane)
{
	StringInfo chunk = &hauler->chunk;
	int64 rows = 0;
	int length = 0;
	char *row;

	resetStringInfo(chunk);
	while (chunk->len < CHUNK_BYTES &&
		   (length = PQgetCopyData(lane->source.probe->pg, &row, true)) > 0)
	{
		appendBinaryStringInfoNT(chunk, row, length);
		PQfreemem(row);
		rows++;
	}
	require(&lane->source, length >= -1);
	if (chunk->len > 0)
		require(&lane->target, PQputCopyData(lane->target.probe->pg, chunk->data, chunk->len) == 1);
	lane->source.copying = length != -1;
	hauler->count(rows - (length == -1 && lane->source.binary), chunk->len);
	return length > 0;
}

static bool
flush(const End *end)
{
	int unsent = PQflush(end->probe->pg);

	require(end, unsent >= 0);
	return unsent > 0;
}

/* The target commits only once the source is known to have sent everything. */
static void
advance(Hauler *hauler, Lane *lane)
{
	bool more = true;

	take_results(&lane->source);
	take_results(&lane->target);
	while (!(lane->unsent = flush(&lane->target)) && more && lane->source.copying &&
		   lane->target.copying)
		more = relay_chunk(hauler, lane);
	take_results(&lane->source);
	if (!lane->source.busy && lane->target.copying)
	{
		require(&lane->target, PQputCopyEnd(lane->target.probe->pg, NULL) == 1);
		lane->target.copying = false;
		lane->unsent = flush(&lane->target);
		take_results(&lane->target);
	}
}

static bool
is_idle(const Lane *lane)
{
	return !lane->source.busy && !lane->target.busy;
}

static struct pollfd
watch(const End *end, bool reads)
{
	if (!end->busy || !reads)
		return (struct pollfd){.fd = -1};
	return (struct pollfd){.fd = PQsocket(end->probe->pg),
						   .events = flush(end) ? POLLOUT | POLLIN : POLLIN};
}

static void
await_lanes(Hauler *hauler)
{
	struct pollfd sockets[2 * LANES];

	for (int i = 0; i < LANES; i++)
	{
		const Lane *lane = &hauler->lanes[i];

		sockets[i] =
			watch(&lane->source, !lane->source.copying || (lane->target.copying && !lane->unsent));
		sockets[LANES + i] = watch(&lane->target, true);
		if (lane->unsent)
			sockets[LANES + i].events |= POLLOUT;
	}
	pgstat_report_wait_start(PG_WAIT_EXTENSION);

	int ready = poll(sockets, lengthof(sockets), POLL_MS);

	pgstat_report_wait_end();
	if (ready == 0 && !PostmasterIsAlive())
		ereport(FATAL, (errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the postmaster has exited")));
	for (int i = 0; ready > 0 && i < LANES; i++)
	{
		const End *ends[] = {&hauler->lanes[i].source, &hauler->lanes[i].target};

		for (size_t e = 0; e < lengthof(ends); e++)
		{
			if (sockets[e * LANES + i].revents & ~POLLOUT)
				require(ends[e], PQconsumeInput(ends[e]->probe->pg));
		}
	}
}

static void
run_lanes(Hauler *hauler)
{
	for (;;)
	{
		bool busy = false;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < LANES; i++)
		{
			Lane *lane = &hauler->lanes[i];

			if (!is_idle(lane))
				advance(hauler, lane);
			if (is_idle(lane) && hauler->waiting != NIL)
				start_next(hauler, lane);
			busy = busy || !is_idle(lane);
		}
		if (!busy)
			return;
		await_lanes(hauler);
	}
}

void
sw_haul_run(const List *hauls, void (*count)(int64 rows, uint64 bytes))
{
	Hauler *hauler = palloc0(sizeof(Hauler));

	hauler->waiting = list_copy(hauls);
	hauler->count = count;
	initStringInfo(&hauler->chunk);
	PG_TRY();
	{
		run_lanes(hauler);
	}
	PG_FINALLY();
	{
		for (int i = 0; i < LANES; i++)
		{
			close_end(&hauler->lanes[i].source);
			close_end(&hauler->lanes[i].target);
		}
	}
	PG_END_TRY();
}
