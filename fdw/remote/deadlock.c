/*
 * The deadlock detector: a background worker that runs while some backend of its database has been
 * stalled for deadlock_timeout, reads the lock waits of the nodes, and joins them into one graph.
 *
 * A session holds its locks until its backend goes on, so they count as the backend's, and so do
 * those of a transaction that it has prepared. A session's wait counts as its backend's only while
 * that is stalled: until then it may yet give the request up.
 *
 * It is a process of its own because recovery may wait for a hung worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/pmsignal.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "background.h"
#include "catalog.h"
#include "deadlock.h"
#include "deadlock_graph.h"
#include "decision.h"

/* A cycle shows in the first reading after it closes, and is confirmed by the second. */
#define READINGS_PER_TIMEOUT 5
#define SHORTEST_INTERVAL_MS 10
#define LONGEST_INTERVAL_MS 1000
#define LONGEST_SLEEP_MS 50

/* Well within the five seconds that DROP DATABASE gives other sessions. */
#define LINGER_MS 1000

/*
 * Needs no privilege: an ordinary login sees all locks, and the state of its own sessions. Looking
 * at those first spares a node the reading of its lock table while statements are merely slow.
 */
#define WAITS_SQL                                                                                  \
	"SET LOCAL search_path = pg_catalog, pg_temp;"                                                 \
	"SELECT l.pid, holder, (extract(epoch FROM l.waitstart) * 1000000)::bigint, "                  \
	"l.locktype = 'tuple', p.gid FROM pg_locks l "                                                 \
	"LEFT JOIN pg_prepared_xacts p ON p.transaction = l.transactionid, "                           \
	"unnest(pg_blocking_pids(l.pid)) holder "                                                      \
	"WHERE NOT l.granted AND l.waitstart IS NOT NULL "                                             \
	"AND EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock')"

enum
{
	COLUMN_WAITER,
	COLUMN_HOLDER,
	COLUMN_BEGAN,
	COLUMN_QUEUED,
	COLUMN_GID,
	COLUMN_COUNT
};

/* A node's latest reading. */
typedef struct Source
{
	int node_id;
	SwWatch *watch; /* NULL for the coordinator */
	SwWait *waits;
	int count;
} Source;

/* From a worker's session to its backend's pid, or from that pid to its stall. */
typedef struct Link
{
	SwParty key;
	int backend_pid;
	const SwStall *stall;
} Link;

/* What backends have announced, as of one moment. */
typedef struct Backends
{
	List *stalls;
	List *sessions;
	HTAB *links;
} Backends;

PGDLLEXPORT void sw_deadlock_main(Datum database);

static List *sources = NIL;
static uint64 clock_ticks = 0;

static Link *
find_link(const Backends *backends, SwParty key, HASHACTION action)
{
	return hash_search(backends->links, &key, action, NULL);
}

static Backends
read_backends(void)
{
	HASHCTL control = {
		.keysize = sizeof(SwParty), .entrysize = sizeof(Link), .hcxt = CurrentMemoryContext};
	Backends backends = {
		.stalls = sw_stall_list(),
		.sessions = sw_directory_sessions(),
		.links = hash_create("backends", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	ListCell *cell;

	foreach(cell, backends.stalls)
	{
		const SwStall *stall = lfirst(cell);

		find_link(&backends, sw_party_of(SW_COORDINATOR_NODE, stall->pid), HASH_ENTER)->stall =
			stall;
	}
	foreach(cell, backends.sessions)
	{
		const SwSession *session = lfirst(cell);

		find_link(&backends, sw_party_of(session->node_id, session->worker_pid), HASH_ENTER)
			->backend_pid = session->backend_pid;
	}
	return backends;
}

static SwParty
owner_of(const Backends *backends, int node_id, int pid)
{
	SwParty process = sw_party_of(node_id, pid);
	const Link *link =
		node_id == SW_COORDINATOR_NODE ? NULL : find_link(backends, process, HASH_FIND);

	return link != NULL ? sw_party_of(SW_COORDINATOR_NODE, link->backend_pid) : process;
}

static const SwStall *
stall_of(const Backends *backends, SwParty party)
{
	const Link *link = party == sw_party_of(SW_COORDINATOR_NODE, sw_party_pid(party))
						   ? find_link(backends, party, HASH_FIND)
						   : NULL;

	return link != NULL ? link->stall : NULL;
}

/* A backend that has prepared on one worker can be stalled by a deferred check on another. */
static SwParty
preparer_of(const Backends *backends, int node_id, const char *gid)
{
	SwTransactionName name;
	ListCell *cell;

	if (gid == NULL || !sw_decision_parse(gid, sw_decision_prefix(), &name))
		return sw_party_of(node_id, 0);
	foreach(cell, backends->stalls)
	{
		const SwStall *stall = lfirst(cell);

		if (U64FromFullTransactionId(stall->transaction_id) == name.id &&
			sw_decision_verdict(name) == SW_VERDICT_PENDING)
			return sw_party_of(SW_COORDINATOR_NODE, stall->pid);
	}
	return sw_party_of(node_id, 0);
}

static SwWait
wait_of_row(const Backends *backends, int node_id, char **row)
{
	SwWait wait = {.node_id = node_id,
				   .waiter_pid = pg_strtoint32(row[COLUMN_WAITER]),
				   .holder_pid = pg_strtoint32(row[COLUMN_HOLDER]),
				   .began = pg_strtoint64(row[COLUMN_BEGAN]),
				   .queued = row[COLUMN_QUEUED][0] == 't'};
	SwParty backend = owner_of(backends, node_id, wait.waiter_pid);
	const SwStall *stall = node_id == SW_COORDINATOR_NODE ? NULL : stall_of(backends, backend);

	wait.waiter = stall != NULL ? backend : sw_party_of(node_id, wait.waiter_pid);
	wait.stall = stall != NULL ? stall->number : 0;
	wait.holder = wait.holder_pid != 0 ? owner_of(backends, node_id, wait.holder_pid)
									   : preparer_of(backends, node_id, row[COLUMN_GID]);
	return wait;
}

static void
take_reading(Source *source, const List *rows, uint64 asked_at, const Backends *backends)
{
	SwWait *waits = MemoryContextAlloc(TopMemoryContext, list_length(rows) * sizeof(SwWait));
	int count = 0;
	ListCell *cell;

	foreach(cell, rows)
		waits[count++] = wait_of_row(backends, source->node_id, lfirst(cell));
	count = sw_graph_drop_local_cycles(waits, count);
	sw_graph_date(waits, count, source->waits, source->count, asked_at, ++clock_ticks);
	if (source->waits != NULL)
		pfree(source->waits);
	source->waits = waits;
	source->count = count;
}

static Source *
source_of(int node_id)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		if (((Source *) lfirst(cell))->node_id == node_id)
			return lfirst(cell);
	}

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Source *source = palloc0(sizeof(Source));

	source->node_id = node_id;
	if (node_id != SW_COORDINATOR_NODE)
		source->watch = sw_watch_create(node_id, WAITS_SQL);
	sources = lappend(sources, source);
	MemoryContextSwitchTo(caller);
	return source;
}

static void
read_coordinator(const Backends *backends)
{
	uint64 asked_at = ++clock_ticks;
	List *rows = NIL;

	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (SPI_execute(WAITS_SQL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read the coordinator's lock waits");
	for (uint64 r = 0; r < SPI_processed; r++)
	{
		char **row = palloc(COLUMN_COUNT * sizeof(char *));

		for (int c = 0; c < COLUMN_COUNT; c++)
			row[c] = SPI_getvalue(SPI_tuptable->vals[r], SPI_tuptable->tupdesc, c + 1);
		rows = lappend(rows, row);
	}
	take_reading(source_of(SW_COORDINATOR_NODE), rows, asked_at, backends);
	SPI_finish();
	PopActiveSnapshot();
}

/* A cycle can enter a worker only through a stalled backend's session there. */
static void
ask_workers(const Backends *backends)
{
	Bitmapset *node_ids = NULL;
	ListCell *cell;

	foreach(cell, backends->sessions)
	{
		const SwSession *session = lfirst(cell);

		if (stall_of(backends, sw_party_of(SW_COORDINATOR_NODE, session->backend_pid)) != NULL)
			node_ids = bms_add_member(node_ids, session->node_id);
	}
	foreach(cell, sw_catalog_nodes())
	{
		const SwNode *node = lfirst(cell);

		if (bms_is_member(node->id, node_ids))
			sw_watch_ask(source_of(node->id)->watch, clock_ticks);
	}
}

/* Leaves out the waits of stalls that have ended since they were read. */
static int
collect_waits(const Backends *backends, SwWait *waits)
{
	TimestampTz now = GetCurrentTimestamp();
	int count = 0;
	ListCell *cell;

	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);

		for (int i = 0; i < source->count; i++)
		{
			SwWait wait = source->waits[i];
			const SwStall *stall = stall_of(backends, wait.waiter);

			if (wait.stall != 0 && (stall == NULL || stall->number != wait.stall))
				continue;
			if (wait.stall != 0)
			{
				wait.due = stall->due_at <= now;
				wait.transaction_start = stall->transaction_start;
			}
			waits[count++] = wait;
		}
	}
	return count;
}

static const char *
describe_node(int node_id)
{
	ListCell *cell;

	foreach(cell, sw_catalog_nodes())
	{
		const SwNode *node = lfirst(cell);

		if (node->id == node_id)
			return psprintf("worker %s:%d", node->host, node->port);
	}
	return node_id == SW_COORDINATOR_NODE ? "the coordinator" : "a former worker";
}

static char *
describe_cycle(const SwWait *cycle, int length)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < length; i++)
		appendStringInfo(&text, "%sProcess %d waits on %s for process %d.", i > 0 ? "\n" : "",
						 sw_party_pid(cycle[i].waiter), describe_node(cycle[i].node_id),
						 sw_party_pid(cycle[i].holder));
	return text.data;
}

/* Returns whether there may be another. */
static bool
break_one_deadlock(void)
{
	size_t room = 0;
	ListCell *cell;

	foreach(cell, sources)
		room += ((const Source *) lfirst(cell))->count;
	if (room == 0)
		return false;

	Backends backends = read_backends();
	SwWait *waits = palloc(room * sizeof(SwWait));
	SwWait *cycle = palloc(room * sizeof(SwWait));
	int length = sw_graph_find_deadlock(waits, collect_waits(&backends, waits), cycle);

	if (length > 0)
		sw_stall_choose_victim(cycle[0].stall, describe_cycle(cycle, length));
	pfree(waits);
	pfree(cycle);
	return length > 0;
}

static void
take_answer(Source *source)
{
	List *rows;
	uint64 asked_at;

	if (!sw_watch_advance(source->watch, &rows, &asked_at))
		return;

	Backends backends = read_backends();

	take_reading(source, rows, asked_at, &backends);
}

/* Sleeps outside any transaction. poll() cannot watch the latch, hence the short sleeps. */
static void
await_answers(TimestampTz deadline)
{
	int count = list_length(sources);
	struct pollfd *sockets = palloc(count * sizeof(struct pollfd));

	for (int i = 0; i < count; i++)
	{
		const SwWatch *watch = ((Source *) list_nth(sources, i))->watch;

		sockets[i] = watch != NULL ? sw_watch_socket(watch) : (struct pollfd){.fd = -1};
	}
	pgstat_report_wait_start(PG_WAIT_EXTENSION);

	int ready = poll(sockets, count, (int) Min(sw_deadline_slice(deadline), LONGEST_SLEEP_MS));

	pgstat_report_wait_end();
	CHECK_FOR_INTERRUPTS();
	if (ready > 0)
	{
		StartTransactionCommand();
		for (int i = 0; i < count; i++)
		{
			if (sockets[i].revents != 0)
				take_answer(list_nth(sources, i));
		}
		while (break_one_deadlock())
			CHECK_FOR_INTERRUPTS();
		CommitTransactionCommand();
	}
	pfree(sockets);
}

/* The time between readings, or 0 if no stall is due. */
static int
choose_interval(void)
{
	TimestampTz now = GetCurrentTimestamp();
	List *stalls = sw_stall_list();
	int interval = LONGEST_INTERVAL_MS;
	bool due = false;
	ListCell *cell;

	foreach(cell, stalls)
	{
		const SwStall *stall = lfirst(cell);

		due |= stall->due_at <= now;
		interval = Min(interval, stall->timeout_ms / READINGS_PER_TIMEOUT);
	}
	list_free_deep(stalls);
	return due ? Max(interval, SHORTEST_INTERVAL_MS) : 0;
}

static void
start_readings(void)
{
	StartTransactionCommand();

	Backends backends = read_backends();

	read_coordinator(&backends);
	ask_workers(&backends);
	CommitTransactionCommand();
}

/* An error ends the process, and a stalled backend then starts another. */
void
sw_deadlock_main(Datum database)
{
	sw_background_connect(DatumGetObjectId(database), false);
	if (!sw_stall_claim_detector())
		return;

	TimestampTz next_reading = GetCurrentTimestamp();
	TimestampTz leave_at = sw_deadline_in(LINGER_MS);

	while (!sw_deadline_passed(leave_at) && PostmasterIsAlive())
	{
		int interval = choose_interval();

		if (interval > 0)
			leave_at = sw_deadline_in(LINGER_MS);
		if (interval > 0 && sw_deadline_passed(next_reading))
		{
			start_readings();
			next_reading = sw_deadline_in(interval);
		}
		await_answers(interval > 0 ? next_reading : leave_at);
	}
}
