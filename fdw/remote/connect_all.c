/*
 * Opens connections to several workers side by side.
 *
 * It only saves time. Whatever fails or stalls is dropped, and left for sw_connect to try again and
 * to report.
 */
#include "postgres.h"

#include <poll.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "connection.h"

#define SILENCE_MS 500
#define SLICE_MS 50

/* Returns whether the handshake goes on. */
static bool
step(PGconn **pg, struct pollfd *socket)
{
	PostgresPollingStatusType status =
		PQstatus(*pg) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PQconnectPoll(*pg);

	if (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING)
	{
		*socket =
			(struct pollfd){PQsocket(*pg), status == PGRES_POLLING_READING ? POLLIN : POLLOUT};
		return true;
	}
	socket->fd = -1;
	if (status != PGRES_POLLING_OK || PQsetnonblocking(*pg, 1) != 0)
	{
		sw_disconnect(*pg);
		*pg = NULL;
	}
	return false;
}

static void
shake_hands(PGconn **connections, struct pollfd *sockets, int count, int open)
{
	TimestampTz deadline = sw_deadline_in(SILENCE_MS);

	while (open > 0 && !sw_deadline_passed(deadline) && !InterruptPending)
	{
		pgstat_report_wait_start(PG_WAIT_EXTENSION);

		int ready = poll(sockets, count, SLICE_MS);

		pgstat_report_wait_end();
		for (int i = 0; ready > 0 && i < count; i++)
		{
			if (sockets[i].revents != 0 && !step(&connections[i], &sockets[i]))
				open--;
		}
		if (ready > 0)
			deadline = sw_deadline_in(SILENCE_MS);
	}
}

/* Gives a connection or NULL for each pool. An interrupt only ends it early, so none can leak. */
PGconn **
sw_connect_all(const List *pools)
{
	int count = list_length(pools);
	PGconn **connections = palloc0(count * sizeof(PGconn *));
	struct pollfd *sockets = palloc(count * sizeof(struct pollfd));
	int open = 0;
	int spare = 0;

	for (int i = 0; i < count; i++)
	{
		const SwAddress *address = ((const SwPool *) list_nth(pools, i))->address;

		/* The second descriptor holds a place for the connection's event set. */
		if (sw_connect_reserve())
		{
			spare += AcquireExternalFD();
			connections[i] = PQconnectStartParams(address->keywords, address->values, false);
			if (connections[i] == NULL)
				ReleaseExternalFD();
		}
		sockets[i] = (struct pollfd){PQsocket(connections[i]), POLLOUT};
		open += sockets[i].fd >= 0;
	}
	shake_hands(connections, sockets, count, open);
	for (int i = 0; i < count; i++)
	{
		if (connections[i] != NULL &&
			(sockets[i].fd >= 0 || PQstatus(connections[i]) != CONNECTION_OK))
		{
			sw_disconnect(connections[i]);
			connections[i] = NULL;
		}
	}
	while (spare-- > 0)
		ReleaseExternalFD();
	return connections;
}
