/*
 * Has each worker run a COPY TO, and passes their lines on to the client as they come.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/backend_progress.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog.h"
#include "copy_from.h"
#include "copy_to.h"
#include "remote.h"

#define COPY_OUT_RESPONSE 'H'
#define COPY_DATA 'd'
#define COPY_DONE 'c'

static bool
is_plain_option(DefElem *option)
{
	static const char *const names[] = {"delimiter", "escape", "header", "null", "quote"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (strcmp(option->defname, names[i]) == 0)
			return true;
	}
	return strcmp(option->defname, "format") == 0 && strcmp(defGetString(option), "binary") != 0;
}

bool
sw_copy_to_can_forward(Relation relation, const CopyStmt *statement)
{
	Oid relid = RelationGetRelid(relation);
	TupleDesc columns = RelationGetDescr(relation);
	ListCell *cell;

	if (statement->filename != NULL || whereToSendOutput != DestRemote ||
		pg_get_client_encoding() != GetDatabaseEncoding() ||
		sw_catalog_distributed_table(relid) == NULL ||
		check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		return false;
	foreach(cell, statement->options)
	{
		if (!is_plain_option(lfirst(cell)))
			return false;
	}

	List *attnums = CopyGetAttnums(columns, relation, statement->attlist);

	foreach(cell, attnums)
	{
		if (!sw_copy_workers_can_read(TupleDescAttr(columns, lfirst_int(cell) - 1)->atttypid))
			return false;
	}
	return true;
}

static const SwRemoteName *
name_on(const SwTable *table, int node_id)
{
	const SwRemoteName *name = NULL;

	for (int shard = 0; shard < table->shard_count; shard++)
	{
		if (table->shards[shard].node_id == node_id)
			name = name == NULL ? &table->shards[shard].remote : &table->remote;
	}
	return name;
}

static char *
copy_command(Relation relation, const List *attnums, const CopyFormatOptions *options, int node_id,
			 bool header)
{
	const SwTable *table = sw_catalog_table(RelationGetRelid(relation));
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "COPY (SELECT");
	foreach(cell, attnums)
		appendStringInfo(
			&sql, "%s %s", foreach_current_index(cell) > 0 ? "," : "",
			quote_identifier(
				NameStr(TupleDescAttr(RelationGetDescr(relation), lfirst_int(cell) - 1)->attname)));
	appendStringInfo(&sql, " FROM %s %s) TO STDOUT (HEADER %d, DELIMITER %s, NULL %s",
					 sw_catalog_quoted_name(node_id, name_on(table, node_id)), SW_SIGNALLING_OFFSET,
					 header, quote_literal_cstr(options->delim),
					 quote_literal_cstr(options->null_print));
	if (options->csv_mode)
		appendStringInfo(&sql, ", FORMAT csv, QUOTE %s, ESCAPE %s",
						 quote_literal_cstr(options->quote), quote_literal_cstr(options->escape));
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

/* The first worker writes the header. */
static SwRequest **
start_copies(Relation relation, const List *attnums, const CopyFormatOptions *options,
			 SwSnapshot *snapshot)
{
	const List *node_ids = sw_catalog_table(RelationGetRelid(relation))->node_ids;
	SwRequest **requests = palloc(list_length(node_ids) * sizeof(SwRequest *));
	ListCell *cell;

	foreach(cell, node_ids)
		sw_snapshot_expect(snapshot, lfirst_int(cell), SW_INTENT_READ, false);
	foreach(cell, node_ids)
	{
		int position = foreach_current_index(cell);
		SwCommand command = {.sql = copy_command(relation, attnums, options, lfirst_int(cell),
												 options->header_line && position == 0),
							 .flags = SW_COMMAND_COPY | SW_COMMAND_SIGNALS};

		requests[position] = sw_remote_start(lfirst_int(cell), snapshot, SW_INTENT_READ, &command);
	}
	sw_snapshot_sent(snapshot);
	return requests;
}

static void
announce_text(int column_count)
{
	StringInfoData message;

	pq_beginmessage(&message, COPY_OUT_RESPONSE);
	pq_sendbyte(&message, 0);
	pq_sendint16(&message, column_count);
	for (int i = 0; i < column_count; i++)
		pq_sendint16(&message, 0);
	pq_endmessage(&message);
}

static uint64
forward_lines(SwRequest **requests, int count, bool header)
{
	const int counters[] = {PROGRESS_COPY_TUPLES_PROCESSED, PROGRESS_COPY_BYTES_PROCESSED};
	int64 progress[] = {header ? -1 : 0, 0};

	for (int open = count; open > 0;)
	{
		CHECK_FOR_INTERRUPTS();

		int position = progress[0] < 0 ? 0 : sw_request_wait_any(requests, count);
		const SwRow *line = sw_request_next(requests[position]);

		if (line == NULL)
		{
			(void) sw_request_finish(requests[position]);
			requests[position] = NULL;
			open--;
			continue;
		}
		(void) pq_putmessage(COPY_DATA, line->values[0], line->lengths[0]);
		progress[0]++;
		progress[1] += line->lengths[0];
		pgstat_progress_update_multi_param(lengthof(counters), counters, progress);
	}
	return progress[0];
}

uint64
sw_copy_to_forward(ParseState *parse, Relation relation, const CopyStmt *statement)
{
	List *attnums = CopyGetAttnums(RelationGetDescr(relation), relation, statement->attlist);
	int count = list_length(sw_catalog_table(RelationGetRelid(relation))->node_ids);
	CopyFormatOptions options = {0};

	ProcessCopyOptions(parse, &options, false, statement->options);

	EState *estate = CreateExecutorState();
	SwRequest **requests = start_copies(relation, attnums, &options, sw_snapshot_of(estate));

	pgstat_progress_start_command(PROGRESS_COMMAND_COPY, RelationGetRelid(relation));
	pgstat_progress_update_param(PROGRESS_COPY_COMMAND, PROGRESS_COPY_COMMAND_TO);
	pgstat_progress_update_param(PROGRESS_COPY_TYPE, PROGRESS_COPY_TYPE_PIPE);
	announce_text(list_length(attnums));

	uint64 rows = forward_lines(requests, count, options.header_line);

	pq_putemptymessage(COPY_DONE);
	pgstat_progress_end_command();
	FreeExecutorState(estate);
	return rows;
}
