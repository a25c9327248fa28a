/*
 * Sends rows to workers in rounds: one COPY a worker, to the parent of its shards.
 *
 * While the workers store one round, the next is collected. A round is kept until they confirm it,
 * so that an error's line number on a worker can be traced to the user's input. Each worker gets
 * its rows in their original order.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog.h"
#include "load_feed.h"
#include "remote.h"

/* Fits in the buffers of a TCP connection, so a worker has work while we collect the next round. */
#define BATCH_BYTES (1024 * 1024)
#define MAX_ROUND_BYTES (8 * BATCH_BYTES)

/* Workers are served in turn, this much at a time, so that a slow one does not starve the rest. */
#define PIECE_BYTES (128 * 1024)

/* A worker's error is seen only when its COPY ends. */
#define OPEN_COPY_ROUNDS 64

#define NO_LINE PG_UINT64_MAX

/* The rows for one worker, or for all replicas. */
typedef struct Lane
{
	SwLoadBatch filling;
	SwLoadBatch sent;
} Lane;

typedef struct Target
{
	SwFeed *feed;
	Lane *lane;
	int node_id;
	char *sql;
	bool due;			/* has yet to confirm lane->sent */
	SwRequest *request; /* NULL until it starts on that */
	int written;
	uint64 earlier_rows; /* of the rounds before this one in the same COPY */
} Target;

struct SwFeed
{
	MemoryContext memory;
	const char *table_name;
	const char *remote_name;
	bool binary;

	int lane_count;
	Lane *lanes;
	Lane **lane_of_shard;
	int target_count;
	Target *targets;

	Lane *current; /* between the beginning and the end of a row */
	Size collected;
	Size round_bytes;
	int64 bytes_to_order; /* no more than the first round: it costs workers a quarter more time */
	bool round_is_ordered;

	bool keeps_open;
	int open_rounds; /* sent so far in the COPY that is open */
	bool held;
	bool sending;
	bool failed;
	uint64 failed_line; /* of the latest error from a worker */
};

static void
trace_error(ErrorData *error, void *arg)
{
	Target *target = arg;
	SwFeed *feed = target->feed;
	uint64 line =
		sw_load_batch_trace(&target->lane->sent, error, feed->remote_name, feed->table_name);

	target->due = false;
	feed->failed = true;
	feed->failed_line = line != 0 ? line : NO_LINE;
}

static void
start_batch(const SwFeed *feed, SwLoadBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(feed->memory);

	sw_load_batch_start(batch, feed->binary, feed->round_bytes / feed->lane_count);
	MemoryContextSwitchTo(caller);
}

static char *
copy_command(Relation relation, const char *name, const SwFeedFormat *format)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "COPY %s", name);
	foreach(cell, format->columns)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), lfirst_int(cell) - 1);

		appendStringInfoString(&sql, foreach_current_index(cell) == 0 ? " (" : ", ");
		appendStringInfoString(&sql, quote_identifier(NameStr(column->attname)));
	}
	appendStringInfo(&sql, "%s FROM STDIN (%s%s)", format->columns != NIL ? ")" : "",
					 format->binary ? "FORMAT binary" : "HEADER", format->options);
	return sql.data;
}

SwFeed *
sw_feed_begin(Relation relation, const List *replicas, const SwFeedFormat *format)
{
	const SwTable *table =
		format->table != NULL ? format->table : sw_catalog_table(RelationGetRelid(relation));
	bool replicated = table->kind == SW_TABLE_REFERENCE;
	const List *node_ids = replicated ? replicas : table->node_ids;
	SwFeed *feed = palloc0(sizeof(SwFeed));

	feed->memory = CurrentMemoryContext;
	feed->table_name = pstrdup(RelationGetRelationName(relation));
	feed->remote_name = table->remote.name;
	feed->binary = format->binary;
	feed->target_count = list_length(node_ids);
	feed->targets = palloc0(feed->target_count * sizeof(Target));
	feed->lane_count = replicated ? 1 : feed->target_count;
	feed->lanes = palloc0(feed->lane_count * sizeof(Lane));
	feed->lane_of_shard = palloc(table->shard_count * sizeof(Lane *));
	feed->round_bytes = Min((Size) feed->lane_count * BATCH_BYTES, (Size) MAX_ROUND_BYTES);
	feed->bytes_to_order = format->ordered ? (int64) feed->round_bytes : 0;

	for (int i = 0; i < feed->lane_count; i++)
		start_batch(feed, &feed->lanes[i].filling);
	feed->lane_of_shard[0] = &feed->lanes[0];
	for (int i = 0; i < feed->target_count; i++)
	{
		Target *target = &feed->targets[i];

		target->feed = feed;
		target->lane = &feed->lanes[replicated ? 0 : i];
		target->node_id = list_nth_int(node_ids, i);
		target->sql =
			copy_command(relation, sw_catalog_quoted_name(target->node_id, &table->remote), format);
		for (int shard = 0; shard < table->shard_count; shard++)
		{
			if (table->shards[shard].node_id == target->node_id)
				feed->lane_of_shard[shard] = target->lane;
		}
	}
	return feed;
}

static void
start_request(Target *target)
{
	if (!target->due || target->request != NULL)
		return;

	MemoryContext caller = MemoryContextSwitchTo(target->feed->memory);
	SwCommand command = {.sql = target->sql, .flags = SW_COMMAND_COPY};

	/* A volatile condition stops the worker from holding rows back in a buffer for each shard. */
	if (target->feed->round_is_ordered)
		command.sql = psprintf("%s WHERE pg_catalog.random() >= 0", target->sql);

	target->request = sw_remote_start(target->node_id, NULL, SW_INTENT_WRITE, &command);
	sw_request_filter_errors(target->request, trace_error, target);
	MemoryContextSwitchTo(caller);
}

/* Returns false when there was nothing left to send. */
static bool
send_piece(Target *target)
{
	StringInfo data = &target->lane->sent.data;

	if (!target->due || target->written == data->len)
		return false;

	int length = Min(data->len - target->written, PIECE_BYTES);

	sw_request_copy_send(target->request, data->data + target->written, length);
	target->written += length;
	if (target->written == data->len && target->feed->open_rounds == 0)
		sw_request_copy_end(target->request);
	return true;
}

/* Takes a target from wherever it is in a round to the end. */
static void
settle(Target *target)
{
	if (!target->due)
		return;
	start_request(target);
	while (send_piece(target))
		;

	uint64 sent = target->earlier_rows + sw_load_batch_row_count(&target->lane->sent);
	uint64 stored = sw_request_finish(target->request);

	target->request = NULL;
	target->due = false;
	target->earlier_rows = 0;
	if (stored != sent)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("node %d stored " UINT64_FORMAT " of " UINT64_FORMAT
							   " rows of table \"%s\"",
							   target->node_id, stored, sent, target->feed->table_name)));
}

/* Every target has settled. What was collected becomes the round to send. */
static void
turn_round(SwFeed *feed)
{
	for (int i = 0; i < feed->lane_count; i++)
	{
		Lane *lane = &feed->lanes[i];
		SwLoadBatch full = lane->filling;

		sw_load_batch_drop_partial_row(&full);
		lane->filling = lane->sent;
		lane->sent = full;
		start_batch(feed, &lane->filling);
	}
	for (int i = 0; i < feed->target_count; i++)
	{
		feed->targets[i].due = sw_load_batch_row_count(&feed->targets[i].lane->sent) > 0;
		feed->targets[i].written = 0;
	}
	feed->round_is_ordered = feed->bytes_to_order > 0;
	feed->bytes_to_order -= (int64) feed->collected;
	feed->collected = 0;
}

/* Every target goes on with its COPY, past the header of the new round. */
static void
continue_copy(SwFeed *feed)
{
	for (int i = 0; i < feed->target_count; i++)
		feed->targets[i].earlier_rows += sw_load_batch_row_count(&feed->targets[i].lane->sent);
	turn_round(feed);
	for (int i = 0; i < feed->target_count; i++)
	{
		Target *target = &feed->targets[i];

		if (target->request == NULL)
			continue;
		target->due = true;
		target->written = target->lane->sent.header_length;
		if (feed->open_rounds == 0 && sw_load_batch_row_count(&target->lane->sent) == 0)
			sw_request_copy_end(target->request);
	}
}

static void
send_round(SwFeed *feed)
{
	bool continues = feed->open_rounds > 0;

	feed->sending = true;
	for (int i = 0; !continues && i < feed->target_count; i++)
		settle(&feed->targets[i]);
	feed->open_rounds = feed->keeps_open ? (feed->open_rounds + 1) % OPEN_COPY_ROUNDS : 0;
	if (continues)
		continue_copy(feed);
	else
		turn_round(feed);
	for (int i = 0; i < feed->target_count; i++)
		start_request(&feed->targets[i]);
	for (bool more = true; more;)
	{
		more = false;
		for (int i = 0; i < feed->target_count; i++)
			more |= send_piece(&feed->targets[i]);
	}
	feed->sending = false;
}

StringInfo
sw_feed_begin_row(SwFeed *feed, int shard)
{
	feed->current = feed->lane_of_shard[shard];
	return &feed->current->filling.data;
}

void
sw_feed_end_row(SwFeed *feed, const SwOrigin *origin)
{
	feed->collected += sw_load_batch_end_row(&feed->current->filling, origin);
	if (feed->collected >= feed->round_bytes && !feed->held)
		send_round(feed);
}

void
sw_feed_flush(SwFeed *feed)
{
	feed->keeps_open = false;
	send_round(feed);

	/* An empty round, which waits for the one before it. */
	send_round(feed);
}

void
sw_feed_send(SwFeed *feed)
{
	send_round(feed);
}

void
sw_feed_set_limit(SwFeed *feed, Size bytes)
{
	feed->round_bytes = bytes;
}

void
sw_feed_keep_open(SwFeed *feed)
{
	feed->keeps_open = true;
}

void
sw_feed_hold(SwFeed *feed)
{
	feed->held = true;
}

bool
sw_feed_owns_errors(const SwFeed *feed)
{
	return feed->sending || feed->failed;
}

/* Returns the error that stopped the target, if any. */
static ErrorData *
try_to_settle(Target *target)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	target->feed->failed_line = NO_LINE;
	PG_TRY();
	{
		settle(target);
	}
	PG_CATCH();
	{
		if (geterrcode() == ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	return error;
}

static ErrorData *
first_error_of_round(SwFeed *feed, ErrorData *first)
{
	uint64 first_line = feed->failed ? feed->failed_line : NO_LINE;

	for (int i = 0; i < feed->target_count; i++)
	{
		ErrorData *error = try_to_settle(&feed->targets[i]);

		feed->failed |= error != NULL;
		if (error != NULL && feed->failed_line < first_line)
		{
			first = error;
			first_line = feed->failed_line;
		}
	}
	return first;
}

ErrorData *
sw_feed_first_error(SwFeed *feed, ErrorData *error)
{
	feed->sending = true;
	error = first_error_of_round(feed, error);
	if (feed->failed)
		return error;
	turn_round(feed);
	return first_error_of_round(feed, error);
}
