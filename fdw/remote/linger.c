/*
 * Lets the COMMIT of a view that nobody read travel with the connection's next request.
 *
 * A REPEATABLE READ transaction of one tenant wakes every other worker twice, for its snapshot and
 * to end it, and the waking is most of the cost. An idle backend can send nothing, but its kernel
 * can: a corked socket keeps its data until it is uncorked, or for about 200 ms. The worker holds
 * no table lock meanwhile. Where sockets cannot be corked, the COMMIT goes at once.
 */
#include "postgres.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "utils/timestamp.h"

#include "connection.h"

/* Views that end further apart are unlikely to be followed by one in time. */
#define CLOSE_TOGETHER_MS 50

static bool
set_cork(const SwConnection *connection, int on)
{
#ifdef TCP_CORK
	return setsockopt(PQsocket(connection->pg), IPPROTO_TCP, TCP_CORK, &on, sizeof(on)) == 0;
#else
	return false;
#endif
}

void
sw_linger_consider(SwConnection *connection)
{
	TimestampTz before = connection->unread_view_ended;

	connection->unread_view_ended = GetCurrentTimestamp();
	connection->lingers =
		!TimestampDifferenceExceeds(before, connection->unread_view_ended, CLOSE_TOGETHER_MS) &&
		set_cork(connection, true);
}

void
sw_linger_end(SwConnection *connection)
{
	if (likely(!connection->lingers))
		return;
	connection->lingers = false;
	(void) set_cork(connection, false);
}
