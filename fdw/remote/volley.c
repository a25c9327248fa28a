/*
 * Sends one statement's commands to several workers so that all take their snapshots at one
 * instant.
 *
 * They go inside the gate, which is held until each worker has signalled that its command has a
 * snapshot. The signal comes ahead of the rows, so it costs no round trip. If a commit gave up
 * waiting for us, the commands are taken back and sent again; nobody has seen their rows yet.
 *
 * For a short read the signal is a good part of the work. So one that was quick the last time goes
 * without, and its answer serves instead.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/timestamp.h"

#include "gate.h"
#include "point.h"
#include "snapshot.h"

#define SIGNALLING_QUERY "SELECT * FROM (%s) q " SW_SIGNALLING_OFFSET

#define QUICK_MS 5
#define QUICK_SLOTS 256

/* Hashes of the reads that were quick. */
static uint32 quick_reads[QUICK_SLOTS];

typedef struct Shot
{
	SwRequest *request;
	SwIntent intent;
	SwCommand command;
	SwRoute route;
} Shot;

static void *
copy_bytes(const void *bytes, size_t size)
{
	return bytes == NULL ? NULL : memcpy(palloc(size), bytes, size);
}

static void
copy_params(SwParams *params)
{
	size_t count = params->count;

	params->types = copy_bytes(params->types, count * sizeof(Oid));
	params->values = copy_bytes(params->values, count * sizeof(char *));
	params->lengths = copy_bytes(params->lengths, count * sizeof(int));
	params->formats = copy_bytes(params->formats, count * sizeof(int));
	params->local_types = NULL;
	for (size_t i = 0; i < count; i++)
	{
		if (params->values[i] == NULL)
			continue;
		if (params->formats != NULL && params->formats[i] != 0)
			params->values[i] = copy_bytes(params->values[i], params->lengths[i]);
		else
			params->values[i] = pstrdup(params->values[i]);
	}
}

void
sw_volley_add(SwSnapshot *snapshot, SwRequest *request, SwIntent intent, const SwCommand *command)
{
	Shot *shot = palloc(sizeof(Shot));

	*shot = (Shot){.request = request, .intent = intent, .command = *command};
	shot->command.sql = pstrdup(command->sql);
	copy_params(&shot->command.params);
	request->held = true;
	snapshot->volley = lappend(snapshot->volley, shot);
}

static void
connect_to_new_workers(const List *shots)
{
	List *pools = NIL;
	ListCell *cell;

	foreach(cell, shots)
	{
		SwPool *pool = ((Shot *) lfirst(cell))->request->pool;

		if (unlikely(dlist_is_empty(&pool->connections)))
			pools = lappend(pools, pool);
	}
	if (list_length(pools) > 1)
		sw_pool_connect_all(pools);
}

/* Does all that can take long, which is better done outside the gate. */
static SwNodeSet
get_ready(const SwSnapshot *snapshot, const List *shots)
{
	SwNodeSet nodes = 0;
	ListCell *cell;

	connect_to_new_workers(shots);
	foreach(cell, shots)
	{
		Shot *shot = lfirst(cell);
		SwPool *pool = shot->request->pool;

		sw_route_settle(pool);
		shot->route = sw_route_choose(pool, snapshot, shot->intent, shot->command.flags);

		/* A write may have to be taken back, too. */
		shot->route.guarded = shot->route.transaction;
		sw_transaction_make_way(&shot->route);
		nodes |= sw_node_bit(pool->node_id);
	}
	return nodes;
}

static void
await_signal(SwRequest *request)
{
	while (!request->signalled && request->error == NULL)
	{
		/* A notice is received as a side effect, even when there is nothing to advance to. */
		if (!sw_pipeline_advance(request->connection) && !request->signalled)
			sw_pipeline_await(request->connection, SW_NO_DEADLINE);
	}
}

static SwCommand
command_of(const Shot *shot, bool quick)
{
	SwCommand command = shot->command;

	if (!quick && !(command.flags & SW_COMMAND_SIGNALS))
		command.sql = psprintf(SIGNALLING_QUERY, command.sql);
	return command;
}

static void
await_snapshot(SwRequest *request, bool quick)
{
	if (quick)
		sw_request_await_answer(request);
	else
		await_signal(request);
}

static bool
attempt(const SwSnapshot *snapshot, const List *shots, int number, bool quick)
{
	ListCell *cell;

	sw_gate_enter_snapshot(get_ready(snapshot, shots), number);
	foreach(cell, shots)
	{
		Shot *shot = lfirst(cell);
		SwCommand command = command_of(shot, quick);

		sw_route_settle(shot->request->pool);
		sw_request_send(shot->request, &shot->route, &command);
		if (foreach_current_index(cell) == 0)
			sw_point_pass(SW_POINT_BETWEEN_SNAPSHOTS);
	}
	foreach(cell, shots)
	{
		SwRequest *request = ((Shot *) lfirst(cell))->request;

		await_snapshot(request, quick);

		/* It would be no use waiting for the others. A cursor's error belongs to its fetch. */
		if (request->error != NULL && !request->signalled && !sw_rows_available(request) &&
			!snapshot->started_early)
			sw_request_check(request);
	}
	return sw_gate_leave();
}

static void
take_back(Shot *shot)
{
	SwRequest *request = shot->request;
	SwConnection *connection = shot->route.connection;

	sw_pipeline_detach(connection, request);
	sw_cancel_and_drain(connection, SW_NO_DEADLINE);
	if (shot->route.guarded)
		connection->guard = SW_GUARD_DIRTY;
	sw_rows_discard(request);
	sw_error_clear(&request->error);
	request->signalled = false;
}

/* From here on it is an ordinary write, whose failure is the transaction's. */
static void
keep_write(const Shot *shot)
{
	SwConnection *connection = shot->route.connection;

	sw_request_check(shot->request);
	for (int i = 0; i < connection->step_count; i++)
		sw_pipeline_step(connection, i)->contained = false;
	connection->guard = SW_GUARD_KEPT;
	connection->last_cancellable = false;
	connection->intent = Max(connection->intent, shot->intent);
}

/* Starts to time the read, and returns whether it was quick before. */
static bool
start_timing(SwSnapshot *snapshot, const Shot *shot)
{
	const char *sql = shot->command.sql;

	if (shot->intent != SW_INTENT_READ)
		return false;
	snapshot->volley_hash = Max(hash_bytes((const unsigned char *) sql, (int) strlen(sql)), 1);
	snapshot->volley_sent = GetCurrentTimestamp();
	return quick_reads[snapshot->volley_hash % QUICK_SLOTS] == snapshot->volley_hash;
}

void
sw_volley_end(const SwSnapshot *snapshot)
{
	if (snapshot->volley_hash == 0)
		return;

	bool slow = TimestampDifferenceExceeds(snapshot->volley_sent, GetCurrentTimestamp(), QUICK_MS);

	quick_reads[snapshot->volley_hash % QUICK_SLOTS] = slow ? 0 : snapshot->volley_hash;
}

/* One worker needs no gate, but a cursor must have its snapshot before it counts as open. */
static void
send_only_shot(SwSnapshot *snapshot, const Shot *shot)
{
	bool quick = !snapshot->started_early || start_timing(snapshot, shot);
	SwCommand command = command_of(shot, quick);

	sw_route_send(shot->request, snapshot, shot->intent, &command);
	if (snapshot->started_early)
		await_snapshot(shot->request, quick);
}

void
sw_snapshot_sent(SwSnapshot *snapshot)
{
	List *shots = snapshot->volley;
	ListCell *cell;

	if (shots == NIL)
		return;
	snapshot->volley = NIL;
	foreach(cell, shots)
		((Shot *) lfirst(cell))->request->held = false;
	if (list_length(shots) == 1)
	{
		send_only_shot(snapshot, linitial(shots));
		return;
	}

	bool quick = start_timing(snapshot, linitial(shots));

	for (int number = 0; !attempt(snapshot, shots, number, quick && number == 0); number++)
	{
		foreach(cell, shots)
			take_back(lfirst(cell));
	}
	foreach(cell, shots)
	{
		if (((Shot *) lfirst(cell))->intent != SW_INTENT_READ)
			keep_write(lfirst(cell));
	}
}
