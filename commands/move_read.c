/*
 * Reads a layout's shards for the mover.
 *
 * A worker is usually both a source and a target, over the one connection that has the
 * transaction's writes. So a heap is read in slices of pages. Another access method's shard is read
 * whole, and what stands in the way of the writes goes to a temporary file.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "exact_text.h"
#include "move.h"
#include "progress.h"
#include "remote.h"
#include "ship.h"

#define SMALLEST_SLICE_BYTES (SW_ROUND_BYTES / 32)
#define LARGEST_SLICE_BYTES (SW_ROUND_BYTES / 2)
#define HEADER_BYTES 19 /* of binary COPY, which sends it along with the first row */
#define TRAILER_BYTES 2

/* A shard that has yet to be read to its end. */
typedef struct Piece
{
	char *name;
	SwKept kept;
	int64 bytes;	/* with the values that are stored out of line */
	int64 pages;	/* 0 if it cannot be sliced */
	int64 position; /* the next page */
} Piece;

typedef struct Slice
{
	SwKept kept;
	char *from; /* the FROM and WHERE clauses */
	double bytes;
} Slice;

typedef struct Source
{
	int node_id;
	List *pieces;
	Slice slice;  /* of this round */
	bool started; /* its request has sent the header */
} Source;

struct SwShardReader
{
	MemoryContext memory; /* of one round */
	const SwTable *table;
	const SwTable *target;
	const SwInstant *instant;
	char *column_list;
	char *select_list;
	bool reads_text;
	bool one_round;
	int count;
	Source *sources;
	SwRequest **requests; /* by source; NULL unless it has more rows in this round */
	int open;
	uint64 rows_kept;
};

static void
print_columns(SwShardReader *reader, TupleDesc columns, const List *attnums)
{
	StringInfoData names;
	StringInfoData outputs;
	ListCell *cell;

	initStringInfo(&names);
	initStringInfo(&outputs);
	foreach(cell, attnums)
	{
		Form_pg_attribute column = TupleDescAttr(columns, lfirst_int(cell) - 1);
		const char *name = quote_identifier(NameStr(column->attname));
		const char *separator = names.len > 0 ? ", " : "";
		bool binary = sw_ship_type_is_binary(column->atttypid);

		appendStringInfo(&names, "%s%s", separator, name);
		appendStringInfo(&outputs, "%s%s", separator,
						 binary ? name : sw_exact_text_print(name, column->atttypid));
		reader->reads_text |= !binary;
	}
	reader->column_list = names.data;
	reader->select_list = outputs.data;
}

/*
 * A write that was cancelled can outlive its lock on the coordinator, hence the lock. A snapshot
 * that lasts for the transaction would miss the rows committed since it was taken, but a rewrite
 * does not, and makes them this transaction's own.
 */
static void
append_lock(StringInfo sql, const char *root)
{
	if (IsolationUsesXactSnapshot())
		appendStringInfo(sql,
						 "ALTER TABLE %s ADD COLUMN shardwright_rewritten boolean "
						 "DEFAULT pg_catalog.random() < 0;\n",
						 root);
	else
		appendStringInfo(sql, "LOCK TABLE %s IN EXCLUSIVE MODE;\n", root);
}

static SwRequest *
start_survey(const SwShardReader *reader, int node_id)
{
	const SwTable *table = reader->table;
	const char *separator = "";
	StringInfoData sql;

	initStringInfo(&sql);
	if (reader->instant == NULL)
		append_lock(&sql, sw_catalog_quoted_name(node_id, &table->remote));
	appendStringInfoString(
		&sql, "SELECT n, pg_catalog.pg_table_size(c.oid), CASE a.amname WHEN 'heap' THEN "
			  "pg_catalog.pg_relation_size(c.oid) / pg_catalog.current_setting('block_size')::int "
			  "END FROM (VALUES ");
	for (int i = 0; i < table->shard_count; i++)
	{
		if (table->shards[i].node_id != node_id)
			continue;
		appendStringInfo(
			&sql, "%s(%d, %s)", separator, i,
			quote_literal_cstr(sw_catalog_quoted_name(node_id, &table->shards[i].remote)));
		separator = ", ";
	}
	appendStringInfoString(&sql, ") s(n, name) LEFT JOIN pg_catalog.pg_class c "
								 "ON c.oid = name::pg_catalog.regclass "
								 "LEFT JOIN pg_catalog.pg_am a ON a.oid = c.relam ORDER BY n");
	return sw_remote_start(node_id, NULL, SW_INTENT_WRITE,
						   &(SwCommand){.sql = sql.data, .flags = SW_COMMAND_SCRIPT});
}

static List *
finish_survey(const SwShardReader *reader, SwRequest *request)
{
	List *pieces = NIL;

	for (const SwRow *row; (row = sw_request_next(request)) != NULL;)
	{
		const SwShard *shard = &reader->table->shards[pg_strtoint32(row->values[0])];
		Piece *piece = palloc0(sizeof(Piece));

		if (row->values[1] == NULL)
			elog(ERROR, "could not find shard " INT64_FORMAT " on its worker", shard->id);
		if (row->values[2] != NULL && (piece->pages = pg_strtoint64(row->values[2])) == 0)
			continue;
		piece->name = sw_catalog_quoted_name(shard->node_id, &shard->remote);
		piece->bytes = pg_strtoint64(row->values[1]);
		if (reader->target != NULL && reader->column_list[0] != '\0')
			piece->kept = sw_keep_of_shard(reader->table, shard, reader->target);
		pieces = lappend(pieces, piece);
	}
	sw_request_finish(request);
	return pieces;
}

SwShardReader *
sw_reader_begin(const SwTable *table, TupleDesc columns, const List *attnums, const SwTable *target,
				const SwInstant *instant)
{
	SwShardReader *reader = palloc0(sizeof(SwShardReader));

	reader->memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright read round",
										   ALLOCSET_DEFAULT_SIZES);
	reader->table = table;
	reader->target = instant == NULL ? target : NULL;
	reader->instant = instant;
	print_columns(reader, columns, attnums);
	reader->count = list_length(table->node_ids);
	reader->sources = palloc0(reader->count * sizeof(Source));
	reader->requests = palloc(reader->count * sizeof(SwRequest *));
	for (int i = 0; i < reader->count; i++)
	{
		reader->sources[i].node_id = list_nth_int(table->node_ids, i);
		reader->requests[i] = start_survey(reader, reader->sources[i].node_id);
	}
	for (int i = 0; i < reader->count; i++)
	{
		reader->sources[i].pieces = finish_survey(reader, reader->requests[i]);
		reader->requests[i] = NULL;
	}
	return reader;
}

/* The first and last slices are open-ended, so a shard that fits in one is simply scanned. */
static Slice
cut_slice(const SwShardReader *reader, Source *source)
{
	Piece *piece = linitial(source->pieces);
	double wanted = (double) Max(Min(SW_ROUND_BYTES / reader->count, LARGEST_SLICE_BYTES),
								 SMALLEST_SLICE_BYTES);
	double page_bytes = (double) Max(piece->bytes, 1) / (double) Max(piece->pages, 1);
	int64 start = piece->position;
	StringInfoData from;

	piece->position = reader->one_round
						  ? piece->pages
						  : Min(start + 1 + (int64) (wanted / page_bytes), piece->pages);
	initStringInfo(&from);
	appendStringInfo(&from, "FROM %s WHERE true", piece->name);
	if (start > 0)
		appendStringInfo(&from, " AND ctid >= '(" INT64_FORMAT ",0)'", start);
	if (piece->position < piece->pages)
		appendStringInfo(&from, " AND ctid < '(" INT64_FORMAT ",0)'", piece->position);
	else
		source->pieces = list_delete_first(source->pieces);
	return (Slice){piece->kept, from.data, page_bytes * (double) Max(piece->position - start, 1)};
}

static SwRequest *
start_keeping(const SwShardReader *reader, const Source *source)
{
	const Slice *slice = &source->slice;
	SwCommand command = {
		.sql = psprintf("INSERT INTO %s (%s) SELECT %s %s AND (%s)",
						sw_catalog_quoted_name(source->node_id, &reader->target->remote),
						reader->column_list, reader->column_list, slice->from,
						slice->kept.condition != NULL ? slice->kept.condition : "true")};

	return sw_remote_start(source->node_id, NULL, SW_INTENT_WRITE, &command);
}

static void
finish_keeping(SwShardReader *reader, SwRequest *request, const Slice *slice)
{
	uint64 rows = sw_request_finish(request);

	reader->rows_kept += rows;
	sw_progress_count(rows, (uint64) (slice->bytes * slice->kept.share));
}

const char *
sw_instant_opening(const SwInstant *instant, int node_id)
{
	int position = 0;

	while (list_nth_int(instant->node_ids, position) != node_id)
		position++;
	return list_nth(instant->openings, position);
}

/* The transaction's own connection cannot go back to an earlier snapshot. */
static SwRequest *
start_at_instant(const SwInstant *instant, int node_id, SwCommand command)
{
	command.sql = psprintf("%s%s", sw_instant_opening(instant, node_id), command.sql);
	return sw_remote_start_aside(node_id, &command);
}

static SwRequest *
start_sending(const SwShardReader *reader, Source *source)
{
	const Slice *slice = &source->slice;
	SwCommand command = {
		.sql = psprintf("COPY (SELECT %s %s AND NOT (%s)) TO STDOUT (FORMAT binary)",
						reader->select_list, slice->from,
						slice->kept.condition != NULL ? slice->kept.condition : "false"),
		.flags = SW_COMMAND_COPY};
	SwPrintState printing;

	/* Workers follow our settings, under which text could lose digits or its time zone. */
	if (reader->reads_text)
		sw_ship_print_begin(&printing);

	SwRequest *request = reader->instant != NULL
							 ? start_at_instant(reader->instant, source->node_id, command)
							 : sw_remote_start(source->node_id, NULL, SW_INTENT_READ, &command);

	if (reader->reads_text)
		sw_ship_print_end(&printing);
	source->started = false;
	return request;
}

bool
sw_reader_start_round(SwShardReader *reader)
{
	bool any = false;

	MemoryContextReset(reader->memory);

	MemoryContext caller = MemoryContextSwitchTo(reader->memory);

	for (int i = 0; i < reader->count; i++)
	{
		Source *source = &reader->sources[i];

		source->slice = source->pieces != NIL ? cut_slice(reader, source) : (Slice){0};
		if (source->slice.kept.share > 0)
			reader->requests[i] = start_keeping(reader, source);
		any = any || source->slice.from != NULL;
	}
	for (int i = 0; i < reader->count; i++)
	{
		const Slice *slice = &reader->sources[i].slice;

		if (reader->requests[i] != NULL)
			finish_keeping(reader, reader->requests[i], slice);
		reader->requests[i] = slice->from != NULL && slice->kept.share < 1
								  ? start_sending(reader, &reader->sources[i])
								  : NULL;
		reader->open += reader->requests[i] != NULL;
	}
	MemoryContextSwitchTo(caller);
	return any;
}

uint64
sw_reader_rows_kept(const SwShardReader *reader)
{
	return reader->rows_kept;
}

void
sw_reader_use_one_round(SwShardReader *reader)
{
	Assert(reader->target == NULL);
	reader->one_round = true;
}

static void
end_slice(SwShardReader *reader, int position)
{
	Source *source = &reader->sources[position];

	sw_request_finish(reader->requests[position]);
	reader->requests[position] = NULL;
	if (reader->one_round && source->pieces != NIL)
	{
		source->slice = cut_slice(reader, source);
		reader->requests[position] = start_sending(reader, source);
	}
	else
		reader->open--;
}

char *
sw_reader_next(SwShardReader *reader, int *length)
{
	while (reader->open > 0)
	{
		int ready = sw_request_wait_any(reader->requests, reader->count);
		const SwRow *row = sw_request_next(reader->requests[ready]);

		if (row == NULL)
		{
			end_slice(reader, ready);
			continue;
		}

		int skipped = reader->sources[ready].started ? 0 : HEADER_BYTES;
		char *data = unconstify(char *, row->values[0]) + skipped;

		reader->sources[ready].started = true;
		*length = row->lengths[0] - skipped;

		/* A row without columns has the trailer's size, but not its -1. */
		if (*length != TRAILER_BYTES || data[0] == 0)
			return data;
	}
	return NULL;
}
