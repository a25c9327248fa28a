/*
 * Logs the changes to shards with triggers, which need neither a key nor a special login.
 *
 * The log has the text of each row that came or went, and no order. What one snapshot sees of it
 * adds up to the difference between two states of the table, and that is all a replay needs. Since
 * the log knows no columns, one that is left behind by a crash stands in the way of no DDL.
 * A trigger whose rows do not print as they should has a query for that as its second argument.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "exact_text.h"
#include "point.h"
#include "progress.h"
#include "remote.h"
#include "ship.h"
#include "transfer.h"

#define SNAPSHOT_TIMEOUT_MS 10000

typedef struct Start
{
	SwTransfer *transfer;
	const List *taps;
	void (*copy)(void *argument);
	void *argument;
	List *keepers; /* SwProbes that hold the instant's snapshots */
	SwPause *pause;
	bool done;
} Start;

/* Under these, equal rows have equal texts, and every node reads them back exactly. */
static const struct
{
	const char *name;
	const char *value;
} settings[] = {{"datestyle", "ISO, YMD"},	 {"intervalstyle", "postgres"}, {"timezone", "UTC"},
				{"extra_float_digits", "3"}, {"bytea_output", "hex"},		{"lc_monetary", "C"}};

char *
sw_capture_print_settings(const char *opening, const char *closing)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (size_t i = 0; i < lengthof(settings); i++)
		appendStringInfo(&sql, "%s %s = '%s'%s ", opening, settings[i].name, settings[i].value,
						 closing);
	return sql.data;
}

void
sw_capture_pin_settings(GucAction action)
{
	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i].name, settings[i].value, PGC_USERSET, PGC_S_SESSION, action,
						  true, 0, false);
}

/* The index lets a replay skip the space that earlier ones have emptied. */
void
sw_capture_add_log(const SwTransfer *transfer, StringInfo sql)
{
	const char *schema = transfer->schema;

	appendStringInfo(
		sql,
		"CREATE UNLOGGED TABLE %1$s.change (tap int, surplus int, image text COLLATE "
		"\"C\") USING heap WITH (autovacuum_enabled = off);\n"
		"CREATE INDEX ON %1$s.change (tap);\n"
		"CREATE FUNCTION %1$s.log_change() RETURNS trigger LANGUAGE plpgsql %2$s"
		"AS $$DECLARE number int := TG_ARGV[0]; printed text; BEGIN "
		"IF TG_NARGS > 1 THEN "
		"IF TG_OP <> 'INSERT' THEN EXECUTE TG_ARGV[1] INTO printed USING OLD; "
		"INSERT INTO %1$s.change VALUES (number, -1, printed); END IF; "
		"IF TG_OP <> 'DELETE' THEN EXECUTE TG_ARGV[1] INTO printed USING NEW; "
		"INSERT INTO %1$s.change VALUES (number, 1, printed); END IF; "
		"ELSIF TG_OP = 'INSERT' THEN INSERT INTO %1$s.change VALUES (number, 1, NEW); "
		"ELSIF TG_OP = 'DELETE' THEN INSERT INTO %1$s.change VALUES (number, -1, OLD); "
		"ELSE INSERT INTO %1$s.change VALUES (number, -1, OLD), (number, 1, NEW); "
		"END IF; RETURN NULL; END$$;\n"
		"CREATE FUNCTION %1$s.digest(record) RETURNS int8 LANGUAGE plpgsql IMMUTABLE "
		"AS $$BEGIN RETURN pg_catalog.hashtextextended($1::pg_catalog.text, 0); END$$;\n",
		schema, sw_capture_print_settings("SET", ""));
}

/* Takes no lock on the tables. */
char *
sw_capture_print_stop(const char *schema)
{
	return psprintf("CREATE OR REPLACE FUNCTION %s.log_change() RETURNS trigger LANGUAGE plpgsql "
					"AS 'BEGIN RETURN NULL; END'",
					schema);
}

char *
sw_capture_print_value(const char *prefix, Form_pg_attribute column)
{
	char *name = psprintf("%s%s", prefix, quote_identifier(NameStr(column->attname)));

	return sw_ship_type_holds_xml(column->atttypid) ? sw_exact_text_print(name, column->atttypid)
													: name;
}

static char *
print_field(Form_pg_attribute column)
{
	return sw_capture_print_value("($1).", column);
}

static char *
print_name(Form_pg_attribute column)
{
	return quote_literal_cstr(NameStr(column->attname));
}

static char *
list_columns(Oid relid, char *(*print)(Form_pg_attribute column))
{
	Relation relation = table_open(relid, NoLock);
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (!column->attisdropped)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", print(column));
	}
	table_close(relation, NoLock);
	return names.data;
}

/*
 * A table that was imported can have objects of the worker's own that would be dropped with it, and
 * its columns in another order.
 */
static SwRequest *
start_inspection(const SwTap *tap)
{
	SwCommand command = {
		.sql = psprintf(
			"SELECT (SELECT pg_describe_object(classid, objid, 0) FROM pg_depend d WHERE deptype = 'n' "
			"AND (refclassid, refobjid) IN (('pg_class'::regclass, c.oid), ('pg_type'::regclass, "
			"reltype)) AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refclassid, "
			"refobjid) = (d.classid, d.objid, 'pg_class'::regclass, c.oid) AND deptype IN ('a', 'i')) "
			"LIMIT 1), ARRAY[%s]::name[] = ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = "
			"c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) "
			"FROM pg_class c WHERE oid = %s::regclass",
			list_columns(tap->relid, print_name), quote_literal_cstr(tap->name)),
		.flags = SW_COMMAND_TEXT};

	return sw_remote_start(tap->node_id, NULL, SW_INTENT_READ, &command);
}

static void
finish_inspection(SwTap *tap, SwRequest *request)
{
	const SwRow *row = sw_request_next(request);

	if (row->values[0] != NULL)
		ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
						errmsg("cannot move the rows of table \"%s\"", get_rel_name(tap->relid)),
						errdetail("On its worker, %s depends on it.", row->values[0]),
						errhint("Drop that object there.")));

	Relation relation = table_open(tap->relid, NoLock);

	if (row->values[1][0] == 'f' || sw_ship_type_holds_xml(relation->rd_rel->reltype))
		tap->printing =
			psprintf("SELECT ROW(%s)::pg_catalog.text", list_columns(tap->relid, print_field));
	table_close(relation, NoLock);
	sw_request_finish(request);
}

/* Autovacuum takes a second to give way, which must not be part of a pause. */
void
sw_capture_lock_taps(const List *taps, List *scripts)
{
	ListCell *cell;

	foreach(cell, taps)
	{
		const SwTap *tap = lfirst(cell);

		if (tap->node_id == SW_TAP_HERE)
			continue;
		appendStringInfo(
			&sw_transfer_script(scripts, tap->node_id)->sql,
			"LOCK ONLY %s, ONLY %s IN SHARE UPDATE EXCLUSIVE MODE;\n",
			sw_catalog_quoted_name(tap->node_id, &sw_catalog_table(tap->relid)->remote), tap->name);
	}
}

/* A write that was cancelled can outlive its lock on the coordinator, but not the trigger's. */
static void
create_triggers(const Start *start)
{
	const SwTransfer *transfer = start->transfer;
	List *scripts = sw_transfer_scripts(transfer);
	ListCell *cell;

	foreach(cell, start->taps)
	{
		const SwTap *tap = lfirst(cell);
		int number = list_length(transfer->taps) + foreach_current_index(cell);

		if (tap->node_id == SW_TAP_HERE)
			sw_local_tap(transfer, tap->relid, number);
		else
			appendStringInfo(
				&sw_transfer_script(scripts, tap->node_id)->sql,
				"CREATE TRIGGER %s AFTER INSERT OR UPDATE OR DELETE ON %s "
				"FOR EACH ROW EXECUTE FUNCTION %s.log_change(%d%s);\n",
				transfer->schema, tap->name, transfer->schema, number,
				tap->printing != NULL ? psprintf(", %s", quote_literal_cstr(tap->printing)) : "");
	}
	sw_scripts_run(scripts);
}

/* With writers locked out, the snapshots are of one instant, and the log has all that follows. */
static void
start_in_pause(void *argument)
{
	const Start *start = argument;
	SwTransfer *transfer = start->transfer;
	ListCell *cell;

	create_triggers(start);

	MemoryContext caller = MemoryContextSwitchTo(transfer->memory);

	foreach(cell, start->keepers)
	{
		char **exported = linitial(sw_probe_query(
			lfirst(cell), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()"));

		transfer->instant.openings = lappend(
			transfer->instant.openings,
			psprintf("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
					 "SET TRANSACTION SNAPSHOT %s; %s",
					 quote_literal_cstr(exported[0]), sw_capture_print_settings("SET LOCAL", ";")));
	}
	MemoryContextSwitchTo(caller);
}

static void
try_to_start(void *argument)
{
	Start *start = argument;
	List *scripts = sw_transfer_scripts(start->transfer);

	if (!sw_pause_is_near(start->pause))
		return;
	sw_capture_lock_taps(start->taps, scripts);
	sw_scripts_run(scripts);
	start->done = sw_pause_try(start->pause, start_in_pause, start);
}

static void
get_ready(Start *start)
{
	SwInstant *instant = &start->transfer->instant;
	List *requests = NIL;
	ListCell *cell;
	ListCell *request;

	*instant = (SwInstant){0};
	foreach(cell, start->taps)
	{
		const SwTap *tap = lfirst(cell);

		requests = lappend(requests, tap->node_id != SW_TAP_HERE ? start_inspection(tap) : NULL);
		if (tap->node_id != SW_TAP_HERE)
			instant->node_ids = list_append_unique_int(instant->node_ids, tap->node_id);
	}
	forboth(cell, start->taps, request, requests)
	{
		if (lfirst(request) != NULL)
			finish_inspection(lfirst(cell), lfirst(request));
	}
	foreach(cell, instant->node_ids)
		start->keepers =
			lappend(start->keepers, sw_probe_open_node(lfirst_int(cell), SNAPSHOT_TIMEOUT_MS));
}

/* A worker that has restarted only says that it knows no such snapshot. Its keeper says why. */
static void
copy_at_instant(void *argument)
{
	const Start *start = argument;
	ErrorData *error = sw_attempt(start->copy, start->argument);
	ListCell *cell;

	foreach(cell, start->keepers)
	{
		if (error != NULL && error->sqlerrcode != ERRCODE_QUERY_CANCELED)
			(void) sw_probe_query(lfirst(cell), "SELECT");
		sw_probe_close(lfirst(cell));
	}
	if (error != NULL)
		ReThrowError(error);
}

void
sw_capture_and_copy(SwTransfer *transfer, const List *relids, const List *taps,
					void (*copy)(void *argument), void *argument)
{
	Start start = {transfer, taps, copy, argument};

	sw_job_begin();
	get_ready(&start);
	start.pause = sw_pause_create(relids, ShareRowExclusiveLock);
	sw_job_commit();
	sw_progress_phase(linitial_oid(relids), SW_PHASE_AWAITING_PAUSE);
	while (!start.done)
		sw_job_step(try_to_start, &start);
	sw_pause_end();
	transfer->taps = list_concat(transfer->taps, taps);
	sw_point_pass(SW_POINT_AFTER_CAPTURE);
	sw_job_step(copy_at_instant, &start);
}

static List *
tapped_nodes(const SwTransfer *transfer)
{
	List *node_ids = NIL;
	ListCell *cell;

	foreach(cell, transfer->taps)
		node_ids = list_append_unique_int(node_ids, ((const SwTap *) lfirst(cell))->node_id);
	return node_ids;
}

char *
sw_capture_print_drain(const char *schema, const char *condition)
{
	return psprintf("WITH taken AS (DELETE FROM %s.change WHERE %s RETURNING *) "
					"SELECT tap, pg_catalog.sum(surplus), image FROM taken GROUP BY tap, image "
					"HAVING pg_catalog.sum(surplus) <> 0",
					schema, condition);
}

void
sw_capture_drain(const SwTransfer *transfer, SwChangeTaker take, void *argument)
{
	SwCommand command = {.sql = sw_capture_print_drain(transfer->schema, "tap >= 0"),
						 .flags = SW_COMMAND_TEXT | SW_COMMAND_STREAM};
	List *node_ids = tapped_nodes(transfer);
	List *requests = NIL;
	ListCell *cell;

	foreach(cell, node_ids)
	{
		if (lfirst_int(cell) == SW_TAP_HERE)
			sw_local_drain(transfer, take, argument);
		else
			requests = lappend(requests,
							   sw_remote_start(lfirst_int(cell), NULL, SW_INTENT_WRITE, &command));
	}
	foreach(cell, requests)
	{
		for (const SwRow *row; (row = sw_request_next(lfirst(cell))) != NULL;)
			take(argument, pg_strtoint32(row->values[0]), pg_strtoint64(row->values[1]),
				 row->values[2]);
		sw_request_finish(lfirst(cell));
	}
}

void
sw_capture_vacuum(void *argument)
{
	const SwTransfer *transfer = argument;
	List *scripts = sw_transfer_scripts(transfer);
	ListCell *cell;

	foreach(cell, scripts)
		((SwScript *) lfirst(cell))->errands =
			list_make1(psprintf("VACUUM (TRUNCATE off) %s.change", transfer->schema));
	sw_scripts_run_errands(scripts);
}
