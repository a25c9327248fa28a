/*
 * Applies the logged changes to the new tables.
 *
 * All rows that have gone are deleted before any is inserted, so no unique index sees a duplicate
 * on the way. A row is matched by its whole text. An index only serves to find it: one of the
 * table's own, or else one on a hash of that text, which is built when it is first needed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "codec.h"
#include "global_index.h"
#include "holding.h"
#include "ship.h"
#include "system_rows.h"
#include "transfer.h"

#define BATCH_BYTES ((Size) 4 * 1024 * 1024)
#define ROW_OVERHEAD 32

/* New tables have no statistics to go by, and DDL will follow in the same transaction. */
#define PREAMBLE "SET LOCAL enable_seqscan = off; SET CONSTRAINTS ALL IMMEDIATE; "

/* Rows for one shard, all to be deleted or all to be inserted. */
typedef struct SwBatch
{
	SwSink *sink;
	int shard;
	ArrayBuildState *images;
	ArrayBuildState *counts;
	uint64 rows;
	SwRequest *request;
} SwBatch;

typedef struct Replay
{
	const SwTransfer *transfer;
	MemoryContext batch_memory;
	MemoryContext row_memory;
	List *batches;
	Size bytes;
	bool inserting;
	Tuplestorestate *arrivals;
	TupleDesc arrival_columns;
	uint64 changes;
} Replay;

/* The worker finds "=" by its search path. */
static bool
finds_by_equality(Relation relation, Relation index, int column, bool has_no_nulls)
{
	AttrNumber attnum = index->rd_index->indkey.values[column];

	if (attnum <= 0)
		return false;

	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), attnum - 1);
	Form_pg_operator equals = (Form_pg_operator) GETSTRUCT(
		sw_system_row(OPEROID, sw_index_operator(index, column, BTEqualStrategyNumber)));
	char *schema = get_namespace_name(equals->oprnamespace);

	return (attribute->attnotnull || has_no_nulls) &&
		   index->rd_indcollation[column] == attribute->attcollation &&
		   get_index_column_opclass(RelationGetRelid(index), column + 1) ==
			   GetDefaultOpClass(attribute->atttypid, BTREE_AM_OID) &&
		   strcmp(NameStr(equals->oprname), "=") == 0 &&
		   (strcmp(schema, "pg_catalog") == 0 || strcmp(schema, "public") == 0);
}

static char *
column_name(Relation relation, AttrNumber attnum)
{
	return pstrdup(quote_identifier(get_attname(RelationGetRelid(relation), attnum, false)));
}

static List *
key_of_index(Relation relation, Relation index, bool has_no_nulls)
{
	List *names = NIL;

	if (!index->rd_index->indisunique || !index->rd_index->indisvalid ||
		index->rd_rel->relam != BTREE_AM_OID || RelationGetIndexPredicate(index) != NIL ||
		sw_shape_index_refusal(index) != NULL)
		return NIL;
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		if (!finds_by_equality(relation, index, i, has_no_nulls))
			return NIL;
		names = lappend(names, column_name(relation, index->rd_index->indkey.values[i]));
	}
	return names;
}

SwSink *
sw_sink_create(SwTable *layout, bool has_no_nulls)
{
	SwSink *sink = palloc0(sizeof(SwSink));
	Relation relation = table_open(layout->relid, NoLock);
	TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(relation));
	List *attnums = sw_ship_written_columns(relation);
	List *index_ids = RelationGetIndexList(relation);
	ListCell *cell;

	sink->layout = layout;
	sink->batches = palloc0(layout->shard_count * sizeof(SwBatch *));
	foreach(cell, attnums)
	{
		sink->columns =
			lappend(sink->columns, column_name(relation, (AttrNumber) lfirst_int(cell)));
		sink->attributes = lappend(sink->attributes, TupleDescAttr(columns, lfirst_int(cell) - 1));
	}
	foreach(cell, index_ids)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (sink->row_key == NIL)
			sink->row_key = key_of_index(relation, index, has_no_nulls);
		index_close(index, AccessShareLock);
	}
	table_close(relation, NoLock);
	return sink;
}

static char *
print_list(const List *columns, const char *prefix)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, columns)
		appendStringInfo(&sql, "%s%s%s", sql.len > 0 ? ", " : "", prefix, (char *) lfirst(cell));
	return sql.data;
}

static char *
print_values(const SwSink *sink, const char *prefix)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, sink->attributes)
		values = lappend(values, sw_capture_print_value(prefix, lfirst(cell)));
	return print_list(values, "");
}

char *
sw_sink_print_columns(const SwSink *sink)
{
	return sink->columns != NIL ? psprintf("(%s)", print_list(sink->columns, "")) : "";
}

char *
sw_sink_print_source(const SwSink *sink, const char *table)
{
	char *values = print_values(sink, "");

	if (strcmp(values, print_list(sink->columns, "")) == 0)
		return psprintf("%s %s", table, sw_sink_print_columns(sink));
	return psprintf("(SELECT %s FROM ONLY %s)", values, table);
}

void
sw_sink_finish(const SwTransfer *transfer, const SwSink *sink, List *scripts)
{
	for (int i = 0; sink->row_key == NIL && i < sink->layout->shard_count; i++)
	{
		const SwShard *shard = &sink->layout->shards[i];

		appendStringInfo(&sw_transfer_script(scripts, shard->node_id)->sql,
						 "DROP INDEX IF EXISTS %s.%s;\n", shard->remote.schema, transfer->schema);
	}
}

static char *
print_search(const SwTransfer *transfer, const SwSink *sink)
{
	if (sink->row_key != NIL)
		return psprintf("ROW(%s) = ROW(%s)", print_list(sink->row_key, "t."),
						print_list(sink->row_key, "(c.r)."));
	return psprintf("%s.digest(ROW(%s)) = %s.digest(ROW(%s))", transfer->schema,
					print_list(sink->columns, "t."), transfer->schema,
					print_list(sink->columns, "(c.r)."));
}

static char *
print_statement(const Replay *replay, const SwSink *sink, const char *table)
{
	char *changes = psprintf("(SELECT image::%s AS r, n FROM ROWS FROM (pg_catalog.unnest($1), "
							 "pg_catalog.unnest($2)) u (image, n) OFFSET 0) c",
							 table);

	if (replay->inserting)
		return psprintf("INSERT INTO %s %s SELECT %s FROM %s, pg_catalog.generate_series(1, c.n)",
						table, sw_sink_print_columns(sink), print_list(sink->columns, "(c.r)."),
						changes);
	return psprintf(
		"DELETE FROM %s WHERE ctid = ANY (ARRAY(SELECT f.ctid FROM %s, LATERAL "
		"(SELECT t.ctid FROM %s t WHERE %s AND ROW(%s)::pg_catalog.text COLLATE \"C\" = "
		"ROW(%s)::pg_catalog.text LIMIT c.n) f))",
		table, changes, table, print_search(replay->transfer, sink), print_values(sink, "t."),
		print_values(sink, "(c.r)."));
}

static void
index_digests(const Replay *replay)
{
	const char *schema = replay->transfer->schema;
	List *scripts = sw_transfer_scripts(replay->transfer);
	ListCell *cell;

	foreach(cell, replay->batches)
	{
		const SwBatch *batch = lfirst(cell);
		const SwShard *shard = &batch->sink->layout->shards[batch->shard];

		if (batch->sink->row_key == NIL)
			appendStringInfo(&sw_transfer_script(scripts, shard->node_id)->sql,
							 "CREATE INDEX IF NOT EXISTS %s ON %s (%s.digest(ROW(%s)));\n", schema,
							 sw_catalog_quoted_name(shard->node_id, &shard->remote), schema,
							 print_list(batch->sink->columns, ""));
	}
	sw_scripts_run(scripts);
}

static void
send_batch(const Replay *replay, SwBatch *batch)
{
	const SwShard *shard = &batch->sink->layout->shards[batch->shard];
	SwCommand command = {
		.sql = print_statement(replay, batch->sink,
							   sw_catalog_quoted_name(shard->node_id, &shard->remote))};

	sw_params_init(&command.params, 2);
	sw_params_set(&command.params, 0, TEXTARRAYOID,
				  makeArrayResult(batch->images, CurrentMemoryContext), false);
	sw_params_set(&command.params, 1, INT8ARRAYOID,
				  makeArrayResult(batch->counts, CurrentMemoryContext), false);
	batch->request = sw_remote_start(shard->node_id, NULL, SW_INTENT_WRITE, &command);
}

/* The batches also go when an error ends the replay. */
static void
forget_batch(void *slot)
{
	*(SwBatch **) slot = NULL;
}

static void
send_batches(Replay *replay)
{
	MemoryContext caller = MemoryContextSwitchTo(replay->batch_memory);
	ListCell *cell;

	if (!replay->inserting)
		index_digests(replay);
	foreach(cell, replay->batches)
		send_batch(replay, lfirst(cell));
	foreach(cell, replay->batches)
	{
		const SwBatch *batch = lfirst(cell);

		if (sw_request_finish(batch->request) != batch->rows)
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("the new copy of table \"%s\" lacks rows that have changed",
								   get_rel_name(batch->sink->layout->relid)),
							errdetail("The old copy stays in use.")));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(replay->batch_memory);
	replay->batches = NIL;
	replay->bytes = 0;
}

static void
add_to_batch(Replay *replay, SwSink *sink, int shard, const char *image, int64 count)
{
	MemoryContext memory = replay->batch_memory;
	MemoryContext caller = MemoryContextSwitchTo(memory);
	SwBatch *batch = sink->batches[shard];

	if (batch == NULL)
	{
		MemoryContextCallback *on_reset = palloc(sizeof(MemoryContextCallback));

		batch = sink->batches[shard] = palloc(sizeof(SwBatch));
		*batch = (SwBatch){sink, shard, initArrayResult(TEXTOID, memory, false),
						   initArrayResult(INT8OID, memory, false)};
		*on_reset = (MemoryContextCallback){.func = forget_batch, .arg = &sink->batches[shard]};
		MemoryContextRegisterResetCallback(memory, on_reset);
		replay->batches = lappend(replay->batches, batch);
	}
	MemoryContextSwitchTo(caller);
	accumArrayResult(batch->images, CStringGetTextDatum(image), false, TEXTOID, memory);
	accumArrayResult(batch->counts, Int64GetDatum(count), false, INT8OID, memory);
	batch->rows += count;
	replay->bytes += strlen(image) + ROW_OVERHEAD;
}

static void
pass_on(Replay *replay, int tap, int64 count, const char *image)
{
	MemoryContext caller = MemoryContextSwitchTo(replay->row_memory);
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, ((const SwTap *) list_nth(replay->transfer->taps, tap))->sinks)
	{
		SwSink *sink = lfirst(cell);
		const char *routed = image;
		int shard = sink->route != NULL ? sink->route(sink, &routed) : 0;

		if (shard >= 0)
			add_to_batch(replay, sink, shard, routed, count);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(replay->row_memory);
	if (replay->bytes >= BATCH_BYTES)
		send_batches(replay);
}

static void
take_change(void *argument, int tap, int64 surplus, const char *image)
{
	Replay *replay = argument;

	replay->changes++;
	if (surplus < 0)
	{
		pass_on(replay, tap, -surplus, image);
		return;
	}

	Datum values[] = {Int32GetDatum(tap), Int64GetDatum(surplus), CStringGetTextDatum(image)};

	tuplestore_putvalues(replay->arrivals, replay->arrival_columns, values,
						 (bool[lengthof(values)]){false});
	pfree(DatumGetPointer(values[2]));
}

static void
insert_arrivals(Replay *replay)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(replay->arrival_columns, &TTSOpsMinimalTuple);

	replay->inserting = true;
	while (tuplestore_gettupleslot(replay->arrivals, true, false, slot))
	{
		slot_getallattrs(slot);

		char *image = TextDatumGetCString(slot->tts_values[2]);

		pass_on(replay, DatumGetInt32(slot->tts_values[0]), DatumGetInt64(slot->tts_values[1]),
				image);
		pfree(image);
	}
	send_batches(replay);
	ExecDropSingleTupleTableSlot(slot);
}

uint64
sw_replay(const SwTransfer *transfer)
{
	MemoryContext memory =
		AllocSetContextCreate(CurTransactionContext, "shardwright replay", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Replay replay = {transfer,
					 AllocSetContextCreate(memory, "shardwright batches", ALLOCSET_DEFAULT_SIZES),
					 AllocSetContextCreate(memory, "shardwright change", ALLOCSET_DEFAULT_SIZES),
					 .arrivals = tuplestore_begin_heap(false, false, work_mem),
					 .arrival_columns = CreateTemplateTupleDesc(3)};

	TupleDescInitEntry(replay.arrival_columns, 1, NULL, INT4OID, -1, 0);
	TupleDescInitEntry(replay.arrival_columns, 2, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(replay.arrival_columns, 3, NULL, TEXTOID, -1, 0);
	sw_transfer_check_nodes(transfer, PREAMBLE);
	sw_capture_drain(transfer, take_change, &replay);
	send_batches(&replay);
	insert_arrivals(&replay);
	tuplestore_end(replay.arrivals);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return replay.changes;
}
