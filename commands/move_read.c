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

#include "move.h"
#include "remote.h"
#include "ship.h"

#define SLICE_BYTES (2 * 1024 * 1024)
#define HEADER_BYTES 19 /* of binary COPY, which sends it along with the first row */
#define TRAILER_BYTES 2

typedef struct Piece
{
	char *name;
	int64 pages;	   /* 0 if it cannot be sliced */
	int64 slice_pages; /* allowing for the values that are stored out of line */
} Piece;

typedef struct Source
{
	int node_id;
	List *pieces;	/* those that are left */
	int64 position; /* the next page of the first */
	bool started;	/* its request has sent the header */
} Source;

struct SwShardReader
{
	MemoryContext memory;
	char *select_list;
	bool reads_text;
	int count;
	Source *sources;
	SwRequest **requests; /* by source; NULL unless it has more rows in this round */
	int open;
};

static void
print_select_list(SwShardReader *reader, TupleDesc columns, const List *attnums)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, attnums)
	{
		Form_pg_attribute column = TupleDescAttr(columns, lfirst_int(cell) - 1);
		bool binary = sw_ship_type_is_binary(column->atttypid);

		appendStringInfo(&sql, "%s%s%s", sql.len > 0 ? ", " : "",
						 quote_identifier(NameStr(column->attname)),
						 binary ? "" : "::pg_catalog.text");
		reader->reads_text |= !binary;
	}
	reader->select_list = sql.data;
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
start_survey(const SwTable *table, int node_id)
{
	const char *separator = "";
	StringInfoData sql;

	initStringInfo(&sql);
	append_lock(&sql, sw_catalog_quoted_name(node_id, &table->remote));
	appendStringInfoString(
		&sql, "SELECT name, pg_catalog.pg_table_size(c.oid), CASE a.amname WHEN 'heap' THEN "
			  "pg_catalog.pg_relation_size(c.oid) / pg_catalog.current_setting('block_size')::int "
			  "END FROM (VALUES ");
	for (int i = 0; i < table->shard_count; i++)
	{
		if (table->shards[i].node_id != node_id)
			continue;
		appendStringInfo(
			&sql, "%s(%s)", separator,
			quote_literal_cstr(sw_catalog_quoted_name(node_id, &table->shards[i].remote)));
		separator = ", ";
	}
	appendStringInfoString(&sql, ") s(name) LEFT JOIN pg_catalog.pg_class c "
								 "ON c.oid = name::pg_catalog.regclass "
								 "LEFT JOIN pg_catalog.pg_am a ON a.oid = c.relam");
	return sw_remote_start(node_id, NULL, SW_INTENT_WRITE,
						   &(SwCommand){.sql = sql.data, .flags = SW_COMMAND_SCRIPT});
}

static List *
finish_survey(SwRequest *request)
{
	List *pieces = NIL;

	for (const SwRow *row; (row = sw_request_next(request)) != NULL;)
	{
		Piece *piece = palloc0(sizeof(Piece));

		piece->name = pstrdup(row->values[0]);
		if (row->values[2] != NULL)
		{
			piece->pages = pg_strtoint64(row->values[2]);
			if (piece->pages == 0)
				continue;
			piece->slice_pages = 1 + piece->pages * SLICE_BYTES / pg_strtoint64(row->values[1]);
		}
		pieces = lappend(pieces, piece);
	}
	sw_request_finish(request);
	return pieces;
}

SwShardReader *
sw_reader_begin(const SwTable *table, TupleDesc columns, const List *attnums)
{
	SwShardReader *reader = palloc0(sizeof(SwShardReader));

	reader->memory = CurrentMemoryContext;
	print_select_list(reader, columns, attnums);
	reader->count = list_length(table->node_ids);
	reader->sources = palloc0(reader->count * sizeof(Source));
	reader->requests = palloc(reader->count * sizeof(SwRequest *));
	for (int i = 0; i < reader->count; i++)
	{
		reader->sources[i].node_id = list_nth_int(table->node_ids, i);
		reader->requests[i] = start_survey(table, reader->sources[i].node_id);
	}
	for (int i = 0; i < reader->count; i++)
	{
		reader->sources[i].pieces = finish_survey(reader->requests[i]);
		reader->requests[i] = NULL;
	}
	return reader;
}

/* The first and last slices are open-ended, so a shard that fits in one is simply scanned. */
static char *
print_next_slice(const SwShardReader *reader, Source *source)
{
	const Piece *piece = linitial(source->pieces);
	int64 end = source->position + piece->slice_pages;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "COPY (SELECT %s FROM %s WHERE true", reader->select_list, piece->name);
	if (source->position > 0)
		appendStringInfo(&sql, " AND ctid >= '(" INT64_FORMAT ",0)'", source->position);
	if (end < piece->pages)
		appendStringInfo(&sql, " AND ctid < '(" INT64_FORMAT ",0)'", end);
	else
		source->pieces = list_delete_first(source->pieces);
	source->position = end < piece->pages ? end : 0;
	appendStringInfoString(&sql, ") TO STDOUT (FORMAT binary)");
	return sql.data;
}

static SwRequest *
start_slice(const SwShardReader *reader, Source *source)
{
	char *sql = print_next_slice(reader, source);
	SwPrintState printing;

	/* Workers follow our settings, under which text could lose digits or its time zone. */
	if (reader->reads_text)
		sw_ship_print_begin(&printing);

	SwRequest *request = sw_remote_start(source->node_id, NULL, SW_INTENT_READ,
										 &(SwCommand){.sql = sql, .flags = SW_COMMAND_COPY});

	if (reader->reads_text)
		sw_ship_print_end(&printing);
	pfree(sql);
	source->started = false;
	return request;
}

bool
sw_reader_start_round(SwShardReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->memory);

	for (int i = 0; i < reader->count; i++)
	{
		if (reader->sources[i].pieces == NIL)
			continue;
		reader->requests[i] = start_slice(reader, &reader->sources[i]);
		reader->open++;
	}
	MemoryContextSwitchTo(caller);
	return reader->open > 0;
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
			sw_request_finish(reader->requests[ready]);
			reader->requests[ready] = NULL;
			reader->open--;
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
