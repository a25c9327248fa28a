/*
 * Anchors: running a query on a worker under a snapshot taken earlier in the same transaction.
 *
 * An anchor is an endless cursor over a stable function. Each step of it makes the function open
 * another cursor, which inherits the anchor's snapshot and command id. The function finds the
 * query's text in a setting. It cannot pass on parameters of any number and type, so they become
 * literals.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "codec.h"
#include "placeholder.h"
#include "snapshot.h"

/* An error would ruin the anchor for later queries, so the new cursor is left to raise it. */
const char *
sw_anchor_worker_sql(void)
{
	return "CREATE OR REPLACE FUNCTION shardwright.raise_error(text, text, text, text) RETURNS void "
		   "LANGUAGE plpgsql AS $$BEGIN "
		   "RAISE USING ERRCODE = $1, MESSAGE = $2, DETAIL = $3, HINT = $4; END$$;\n"
		   "CREATE OR REPLACE FUNCTION shardwright.open_query() RETURNS refcursor "
		   "LANGUAGE plpgsql STABLE AS $$DECLARE opened refcursor := 'anchored'; "
		   "detail text; hint text; BEGIN "
		   "OPEN opened NO SCROLL FOR EXECUTE pg_catalog.current_setting('shardwright.query'); "
		   "RETURN opened; EXCEPTION WHEN OTHERS OR query_canceled THEN "
		   "GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT; "
		   "OPEN opened NO SCROLL FOR SELECT shardwright.raise_error(SQLSTATE, SQLERRM, detail, hint); "
		   "RETURN opened; END$$";
}

void
sw_anchor_send_declare(SwConnection *connection, uint64 anchor)
{
	char sql[200];

	snprintf(sql, sizeof(sql),
			 "DECLARE anchor" UINT64_FORMAT " NO SCROLL CURSOR FOR SELECT shardwright.open_query() "
			 "FROM (SELECT pg_catalog.generate_series(1, 9000000000000000000)) steps",
			 anchor);
	sw_pipeline_control(connection, sql);
}

void
sw_anchor_send_close(SwConnection *connection, uint64 anchor)
{
	char sql[48];

	snprintf(sql, sizeof(sql), "CLOSE anchor" UINT64_FORMAT, anchor);
	sw_pipeline_control(connection, sql);
}

static const char *
text_of(const SwParams *params, int index)
{
	SwCodec codec;
	StringInfoData text;

	if (params->formats[index] == 0)
		return params->values[index];
	sw_codec_init(&codec, params->local_types[index]);

	Datum value = sw_codec_decode(&codec, params->values[index], params->lengths[index]);

	initStringInfo(&text);
	codec.form = SW_WIRE_TEXT;
	sw_codec_encode(&codec, value, &text);
	return text.data;
}

static void
append_literal(StringInfo sql, const SwParams *params, long index)
{
	if (index < 0 || index >= params->count)
		elog(ERROR, "a remote query has no parameter %ld", index + 1);

	const char *literal =
		params->values[index] == NULL ? "NULL" : quote_literal_cstr(text_of(params, (int) index));

	if (OidIsValid(params->types[index]))
		appendStringInfo(sql, "(%s::%s)", literal,
						 format_type_with_typemod(params->types[index], -1));
	else
		appendStringInfo(sql, "(%s)", literal);
}

static char *
with_literals(const SwCommand *command)
{
	const char *rest = command->sql;
	const char *placeholder;
	StringInfoData sql;

	initStringInfo(&sql);
	while ((placeholder = sw_placeholder_find(rest)) != NULL)
	{
		char *end;

		appendBinaryStringInfo(&sql, rest, (int) (placeholder - rest));
		append_literal(&sql, &command->params, strtol(placeholder + 1, &end, 10) - 1);
		rest = end;
	}
	appendStringInfoString(&sql, rest);
	return sql.data;
}

/* Returns the command that gets the rows. Rolling back the guard will close their cursor. */
const SwCommand *
sw_anchor_send_open(SwConnection *connection, uint64 anchor, const SwCommand *command)
{
	static SwCommand fetch = {.sql = "FETCH ALL FROM anchored"};
	const char *query = with_literals(command);
	char sql[48];

	sw_pipeline_push(
		connection, SW_STEP_CONTROL,
		PQsendQueryParams(connection->pg,
						  "SELECT pg_catalog.set_config('shardwright.query', $1, true) IS NULL", 1,
						  NULL, &query, NULL, NULL, 0));
	snprintf(sql, sizeof(sql), "MOVE anchor" UINT64_FORMAT, anchor);
	sw_pipeline_control(connection, sql);
	connection->guard = SW_GUARD_DIRTY;
	fetch.flags = command->flags & SW_COMMAND_TEXT;
	return &fetch;
}
