/*
 * Where a key's shard is, and how large the shards are.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "commands.h"
#include "remote.h"

#define SIZE_KINDS 3

PG_FUNCTION_INFO_V1(sw_shard_id_for_key);
PG_FUNCTION_INFO_V1(sw_shard_sizes);

static const SwTable *
lock_sharded_table(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);

	const SwTable *table = sw_catalog_table(relid);

	if (get_rel_name(relid) == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	if (table == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a distributed or reference table", get_rel_name(relid))));
	return table;
}

/* The value becomes what it would in the column; failing a cast, by way of its text. */
static int
shard_of_value(const SwTable *table, Oid type, Datum value)
{
	int16 length;
	bool by_value;
	bool isnull;

	get_typlenbyval(type, &length, &by_value);

	Node *given =
		(Node *) makeConst(type, -1, get_typcollation(type), length, value, false, by_value);
	Node *key = coerce_to_target_type(NULL, given, type, table->key_type, table->key_typmod,
									  COERCION_PLPGSQL, COERCE_IMPLICIT_CAST, -1);

	if (key == NULL)
		ereport(ERROR, (errcode(ERRCODE_CANNOT_COERCE),
						errmsg("cannot cast type %s to %s", format_type_be(type),
							   format_type_be(table->key_type))));

	EState *estate = CreateExecutorState();

	value = ExecEvalExprSwitchContext(ExecPrepareExpr((Expr *) key, estate),
									  GetPerTupleExprContext(estate), &isnull);

	int index = sw_catalog_shard_of_key(table, value, isnull);

	FreeExecutorState(estate);
	return index;
}

Datum
sw_shard_id_for_key(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();

	const SwTable *table = lock_sharded_table(PG_GETARG_OID(0));
	int index = 0;

	if (table->key != InvalidAttrNumber && !PG_ARGISNULL(1))
		index = shard_of_value(table, get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GETARG_DATUM(1));

	/* The caller may be about to move the shard, after another move that waits for this lock. */
	UnlockRelationOid(table->relid, AccessShareLock);
	PG_RETURN_INT64(table->shards[index].id);
}

typedef struct Measurement
{
	const List *tables;
	int node_id;
	List *rows; /* each an array of Datums for the result */
} Measurement;

static char *
print_size_query(const Measurement *measurement)
{
	StringInfoData shards;
	ListCell *cell;

	initStringInfo(&shards);
	foreach(cell, measurement->tables)
	{
		const SwTable *table = lfirst(cell);

		for (int i = 0; i < table->shard_count; i++)
		{
			const SwShard *shard = &table->shards[i];

			if (shard->node_id == measurement->node_id || shard->node_id == SW_EVERY_NODE)
				appendStringInfo(&shards, "%s(" INT64_FORMAT ", %s)", shards.len > 0 ? ", " : "",
								 shard->id,
								 quote_literal_cstr(
									 sw_catalog_quoted_name(measurement->node_id, &shard->remote)));
		}
	}
	if (shards.len == 0)
		return NULL;
	return psprintf("SELECT id, pg_catalog.pg_relation_size(t), pg_catalog.pg_table_size(t), "
					"pg_catalog.pg_total_relation_size(t) "
					"FROM (VALUES %s) s(id, name), pg_catalog.to_regclass(name) t",
					shards.data);
}

static void
measure(void *argument)
{
	Measurement *measurement = argument;
	SwCommand command = {.sql = print_size_query(measurement), .flags = SW_COMMAND_TEXT};
	const SwRow *row;

	if (command.sql == NULL)
		return;

	SwRequest *request = sw_remote_start(measurement->node_id, NULL, SW_INTENT_READ, &command);

	while ((row = sw_request_next(request)) != NULL)
	{
		Datum *values = palloc((2 + SIZE_KINDS) * sizeof(Datum));
		bool complete = true;

		values[0] = Int32GetDatum(measurement->node_id);
		for (int i = 0; complete && i <= SIZE_KINDS; i++)
		{
			complete = row->values[i] != NULL;
			if (complete)
				values[i + 1] = Int64GetDatum(pg_strtoint64(row->values[i]));
		}

		/* Otherwise its table has been dropped since we listed it. */
		if (complete)
			measurement->rows = lappend(measurement->rows, values);
	}
	sw_request_finish(request);
}

static List *
add_tables(List *tables, SwTableKind kind)
{
	List *relids = sw_store_tables(kind);
	ListCell *cell;

	foreach(cell, relids)
	{
		const SwTable *table = sw_catalog_table(lfirst_oid(cell));

		if (table != NULL)
			tables = lappend(tables, unconstify(SwTable *, table));
	}
	return tables;
}

/* For one table, all of its workers must answer. For all tables, any that is down is skipped. */
Datum
sw_shard_sizes(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool all = PG_ARGISNULL(0);
	List *tables = all ? add_tables(add_tables(NIL, SW_TABLE_DISTRIBUTED), SW_TABLE_REFERENCE)
					   : list_make1(unconstify(SwTable *, lock_sharded_table(PG_GETARG_OID(0))));
	List *nodes = sw_catalog_nodes();
	bool nulls[2 + SIZE_KINDS] = {false};
	ListCell *cell;
	ListCell *row;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, nodes)
	{
		Measurement measurement = {tables, ((const SwNode *) lfirst(cell))->id, NIL};

		if (!all)
			measure(&measurement);
		else if (!sw_fitness_attempt(measure, &measurement))
			continue;
		foreach(row, measurement.rows)
			tuplestore_putvalues(result->setResult, result->setDesc, lfirst(row), nulls);
	}
	return (Datum) 0;
}
