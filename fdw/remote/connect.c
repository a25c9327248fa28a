/*
 * Opening a libpq connection without blocking the backend, and the deadlines that bound each wait.
 *
 * The worker session's fixed settings travel in the start-up packet, where they override whatever
 * the worker's role or database sets.
 */
#include "postgres.h"

#include <ctype.h>

#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "libpq/libpq.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/fd.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog.h"
#include "connection.h"

#define DEFAULT_CONNECT_TIMEOUT_MS 10000
#define LONGEST_SLEEP_MS 1000

/*
 * Time-outs are the coordinator's to enforce. JIT compilation would repeat on every execution of a
 * prepared statement. The connection check stops work whose connection we have closed.
 */
#define SESSION_OPTIONS                                                                            \
	"-c standard_conforming_strings=on -c default_transaction_isolation=read\\ committed "         \
	"-c statement_timeout=0 -c idle_in_transaction_session_timeout=0 -c jit=off "                  \
	"-c array_nulls=on -c xmloption=content "                                                      \
	"-c transform_null_equals=off -c client_min_messages=error "                                   \
	"-c cursor_tuple_fraction=1 -c client_connection_check_interval=500"

/* Each parallel process must first open all of the worker's shards. A server can override it. */
#define DEFAULT_OPTIONS "-c parallel_setup_cost=10000"

/* Users create objects in "public", here and on workers. Only a node's address adds that. */
#define SAFE_SEARCH_PATH "-c search_path=pg_catalog"

static List *
add_option(List *options, const char *keyword, const char *value)
{
	return lappend(options, makeDefElem(pstrdup(keyword), (Node *) makeString(pstrdup(value)), -1));
}

/* As in libpq, the last one counts. */
static const char *
find_option(const List *options, const char *keyword, const char *fallback)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, keyword) == 0)
			fallback = defGetString(option);
	}
	return fallback;
}

static List *
complete_options(const List *given)
{
	List *options = NIL;
	ListCell *cell;

	options = add_option(options, "fallback_application_name", SW_EXTENSION_NAME);
	options = add_option(options, "keepalives_idle", "30");
	options = add_option(options, "keepalives_interval", "10");
	options = add_option(options, "keepalives_count", "3");
	foreach(cell, given)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, SW_TAKEOVER_OPTION) != 0)
			options = lappend(options, lfirst(cell));
	}
	options = add_option(options, "client_encoding", GetDatabaseEncodingName());
	return add_option(options, "options",
					  psprintf(SAFE_SEARCH_PATH " " DEFAULT_OPTIONS " %s %s",
							   find_option(given, "options", ""), SESSION_OPTIONS));
}

/* The address belongs to the current memory context. */
SwAddress *
sw_address_make(const List *options)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright address", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	List *all = complete_options(options);
	SwAddress *address = palloc0(sizeof(SwAddress));
	long seconds = strtol(find_option(all, "connect_timeout", "0"), NULL, 10);
	ListCell *cell;

	address->memory = memory;
	address->keywords = palloc0((list_length(all) + 1) * sizeof(char *));
	address->values = palloc0((list_length(all) + 1) * sizeof(char *));
	foreach(cell, all)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		address->keywords[foreach_current_index(cell)] = pstrdup(option->defname);
		address->values[foreach_current_index(cell)] = pstrdup(defGetString(option));
	}
	address->label =
		psprintf("%s:%s", find_option(all, "host", find_option(all, "hostaddr", "localhost")),
				 find_option(all, "port", DEF_PGPORT_STR));
	address->timeout_ms =
		seconds > 0 ? (int) Min(seconds, INT_MAX / 1000) * 1000 : DEFAULT_CONNECT_TIMEOUT_MS;
	MemoryContextSwitchTo(caller);
	return address;
}

static char *
with_search_path(const char *session_options, const char *public_schema)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%s -c search_path=", session_options);
	for (const char *c = quote_identifier(public_schema); *c != '\0'; c++)
	{
		if (*c == '\\' || isspace((unsigned char) *c))
			appendStringInfoChar(&text, '\\');
		appendStringInfoChar(&text, *c);
	}
	appendStringInfoString(&text, ",public");
	return text.data;
}

SwAddress *
sw_address_of_node(int node_id)
{
	const SwNode *node = sw_catalog_node(node_id);

	if (node->inherited)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("worker %s:%d belongs to the database that this one was copied from",
							   node->host, node->port),
						errhint("Use as a template only a database without workers.")));
	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid),
							   ObjectIdGetDatum(node->server)))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("worker %s:%d has no user mapping", node->host, node->port),
				 errhint("Create a user mapping for PUBLIC on server \"%s\".", node->server_name)));

	List *options = add_option(NIL, "dbname", node->dbname);

	options = list_concat(options, GetForeignServer(node->server)->options);
	options = list_concat(options, GetUserMapping(InvalidOid, node->server)->options);
	options =
		add_option(options, "options",
				   with_search_path(find_option(options, "options", ""), node->public_schema));

	SwAddress *address = sw_address_make(options);

	address->claim = node->claim;
	return address;
}

bool
sw_address_equal(const SwAddress *left, const SwAddress *right)
{
	int i = 0;

	for (; left->keywords[i] != NULL && right->keywords[i] != NULL; i++)
	{
		if (strcmp(left->keywords[i], right->keywords[i]) != 0 ||
			strcmp(left->values[i], right->values[i]) != 0)
			return false;
	}
	return left->keywords[i] == right->keywords[i] && left->claim == right->claim;
}

TimestampTz
sw_deadline_in(int milliseconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

bool
sw_deadline_passed(TimestampTz deadline)
{
	return deadline != SW_NO_DEADLINE && GetCurrentTimestamp() >= deadline;
}

/* How many milliseconds to sleep before looking round again. */
long
sw_deadline_slice(TimestampTz deadline)
{
	if (deadline == SW_NO_DEADLINE)
		return LONGEST_SLEEP_MS;

	long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

	return Min(left, LONGEST_SLEEP_MS);
}

/* Lets the next interrupt check end the session if the client has gone. */
void
sw_check_client(void)
{
	if (MyProcPort != NULL && whereToSendOutput == DestRemote && WaitEventSetCanReportClosed() &&
		!pq_check_connection())
	{
		ClientConnectionLost = true;
		InterruptPending = true;
	}
}

static bool
complete_handshake(PGconn *pg, TimestampTz deadline)
{
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;

	while (status != PGRES_POLLING_OK)
	{
		CHECK_FOR_INTERRUPTS();
		if (PQstatus(pg) == CONNECTION_BAD || sw_deadline_passed(deadline))
			return false;

		int wanted = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
		int events =
			WaitLatchOrSocket(MyLatch, wanted | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							  PQsocket(pg), sw_deadline_slice(deadline), PG_WAIT_EXTENSION);

		if (events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		if (events & wanted)
			status = PQconnectPoll(pg);
	}
	return PQsetnonblocking(pg, 1) == 0;
}

/* A connection needs a descriptor for its socket, and one more to wait on it. */
bool
sw_connect_reserve(void)
{
	if (!AcquireExternalFD())
		return false;

	bool room_to_wait = AcquireExternalFD();

	ReleaseExternalFD();
	return room_to_wait;
}

static ErrorData *
connect_error(const SwAddress *address, const char *reason, const char *hint)
{
	return sw_error_make(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
						 psprintf("could not connect to worker %s", address->label), reason, hint);
}

/* Returns NULL and an error if it fails. Only an interrupt is raised. */
PGconn *
sw_connect(const SwAddress *address, TimestampTz deadline, ErrorData **error)
{
	TimestampTz limit = sw_deadline_in(address->timeout_ms);

	if (!sw_connect_reserve())
	{
		*error = connect_error(address, "There are too many open files on the coordinator.",
							   "Raise max_files_per_process.");
		return NULL;
	}

	PGconn *pg = PQconnectStartParams(address->keywords, address->values, false);

	PG_TRY();
	{
		*error = NULL;
		if (!complete_handshake(pg, deadline == SW_NO_DEADLINE ? limit : Min(deadline, limit)))
			*error = connect_error(address,
								   PQstatus(pg) == CONNECTION_BAD ? pchomp(PQerrorMessage(pg))
																  : "It did not answer in time.",
								   NULL);
	}
	PG_CATCH();
	{
		sw_disconnect(pg);
		PG_RE_THROW();
	}
	PG_END_TRY();

	if (*error == NULL)
		return pg;
	sw_disconnect(pg);
	return NULL;
}

void
sw_disconnect(PGconn *pg)
{
	PQfinish(pg);
	ReleaseExternalFD();
}
