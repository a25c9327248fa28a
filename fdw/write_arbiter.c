/*
 * Finds and locks the rows that an upsert's proposed rows conflict with, by its arbiter indexes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "arrays.h"
#include "lock.h"
#include "ship.h"
#include "unique.h"
#include "write_state.h"

/* An index expression names the table if it uses the whole row, so the table has no alias. */
#define PROPOSED "\"proposed rows\""

typedef struct Arbiter
{
	IndexInfo *index;
	bool global;		/* the row that it conflicts with can be in any shard */
	Bitmapset *columns; /* that it reads, if so */
	ExprState *predicate;
	List *types;		   /* of its key columns */
	StringInfoData clause; /* true of a stored row that conflicts with a proposed one */
} Arbiter;

static void
append_comparison(Arbiter *arbiter, Relation index, int position, const char *stored)
{
	Oid collation = index->rd_indcollation[position];

	appendStringInfo(
		&arbiter->clause, "%s((%s) %s " PROPOSED ".k%d", position > 0 ? " AND " : "", stored,
		sw_key_remote_operator(sw_index_operator(index, position, BTEqualStrategyNumber)),
		position);
	if (OidIsValid(collation))
		appendStringInfo(&arbiter->clause, " COLLATE %s", generate_collation_name(collation));
	if (arbiter->index->ii_NullsNotDistinct)
		appendStringInfo(&arbiter->clause,
						 " OR (%s) IS NOT DISTINCT FROM NULL AND " PROPOSED
						 ".k%d IS NOT DISTINCT FROM NULL",
						 stored, position);
	appendStringInfoChar(&arbiter->clause, ')');
}

static void
describe_index(Arbiter *arbiter, Relation relation, Relation index)
{
	List *names =
		deparse_context_for(RelationGetRelationName(relation), RelationGetRelid(relation));
	int expressions = 0;

	initStringInfo(&arbiter->clause);
	for (int i = 0; i < arbiter->index->ii_NumIndexKeyAttrs; i++)
	{
		AttrNumber attnum = arbiter->index->ii_IndexAttrNumbers[i];
		Node *value =
			attnum != InvalidAttrNumber
				? (Node *) makeVar(1, attnum, attnumTypeId(relation, attnum), -1, InvalidOid, 0)
				: list_nth(arbiter->index->ii_Expressions, expressions++);

		arbiter->types = lappend_oid(arbiter->types, exprType(value));
		append_comparison(arbiter, index, i, deparse_expression(value, names, false, false));
	}
	if (arbiter->index->ii_Predicate != NIL)
		appendStringInfo(
			&arbiter->clause, " AND (%s)",
			deparse_expression((Node *) make_ands_explicit(arbiter->index->ii_Predicate), names,
							   false, false));
}

void
sw_arbiter_begin(SwWrite *write)
{
	ListCell *cell;

	foreach(cell, write->plan.core->arbiterIndexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Arbiter *arbiter = palloc0(sizeof(Arbiter));
		SwPrintState print;

		if (index->rd_index->indisexclusion)
			ereport(ERROR,
					(errcode(ERRCODE_WRONG_OBJECT_TYPE),
					 errmsg("ON CONFLICT DO UPDATE not supported with exclusion constraints")));
		arbiter->index = BuildIndexInfo(index);
		arbiter->global = sw_index_is_global(index, write->table);
		arbiter->columns = arbiter->global ? sw_unique_columns(lfirst_oid(cell)) : NULL;
		arbiter->predicate = ExecPrepareQual(arbiter->index->ii_Predicate, write->node.ss.ps.state);
		sw_ship_print_begin(&print);
		describe_index(arbiter, write->relation, index);
		sw_ship_print_end(&print);
		index_close(index, NoLock);
		write->arbiters = lappend(write->arbiters, arbiter);
	}
}

bool
sw_arbiter_update_takes_value(const SwWrite *write)
{
	ListCell *cell;

	foreach(cell, write->arbiters)
	{
		const Bitmapset *columns = ((const Arbiter *) lfirst(cell))->columns;

		for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
		{
			if (!sw_write_keeps_value(write, attnum))
				return true;
		}
	}
	return false;
}

static char *
make_sql(SwWrite *write, const Arbiter *arbiter, const SwParcel *parcel)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT found.*, " PROPOSED ".n FROM (SELECT "
								 "pg_catalog.generate_series(0, pg_catalog.cardinality($1) - 1) n");
	foreach(cell, arbiter->types)
	{
		appendStringInfoString(&sql, ", ");
		sw_array_append_unnest(&sql, lfirst_oid(cell), foreach_current_index(cell) + 1);
		appendStringInfo(&sql, " k%d", foreach_current_index(cell));
	}
	appendStringInfoString(&sql, ") " PROPOSED ", LATERAL (SELECT ");
	sw_stored_row_append(&sql, write->relation, true);
	appendStringInfo(&sql, " FROM %s WHERE %s FOR %s) found", sw_write_remote_name(write, parcel),
					 arbiter->clause.data,
					 sw_lock_strength_sql(sw_write_lock_mode(write, CMD_UPDATE)));
	return sql.data;
}

/* Makes the proposed row the one that index expressions read. */
static ExprContext *
context_for(SwWrite *write, const SwPendingRow *row)
{
	ExprContext *context = GetPerTupleExprContext(write->node.ss.ps.state);

	ResetExprContext(context);
	context->ecxt_scantuple = sw_write_read_back(write, row);
	return context;
}

/* The first array is there for its length. */
static void
start_search(SwWrite *write, const Arbiter *arbiter, SwParcel *parcel)
{
	int count = list_length(arbiter->types);
	SwCommand command = {
		.sql = make_sql(write, arbiter, parcel),
		.flags = list_length(parcel->rows) <= SW_MAX_PREPARED_ROWS ? SW_COMMAND_PREPARE : 0};
	SwArray *arrays = palloc((count + 1) * sizeof(SwArray));
	ListCell *cell;

	for (int i = 0; i <= count; i++)
		sw_array_init(&arrays[i], i == 0 ? BOOLOID : list_nth_oid(arbiter->types, i - 1));
	foreach(cell, parcel->rows)
	{
		TupleTableSlot *proposed = context_for(write, lfirst(cell))->ecxt_scantuple;
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		FormIndexDatum(arbiter->index, proposed, write->node.ss.ps.state, values, nulls);
		for (int i = 0; i <= count; i++)
			sw_array_add(&arrays[i], i > 0 ? values[i - 1] : 0, i == 0 || nulls[i - 1]);
	}
	sw_params_init(&command.params, count + 1);
	for (int i = 0; i <= count; i++)
		sw_array_bind(&arrays[i], &command.params, i);
	sw_write_start(write, parcel, SW_INTENT_LOCK, &command);
}

static void
await_search(SwWrite *write, SwDecoder *decoder, SwParcel *parcel)
{
	for (const SwRow *answer; (answer = sw_request_next(parcel->request)) != NULL;)
	{
		SwPendingRow *row = sw_write_row_at(parcel, answer, answer->count - 1);

		sw_decoder_store(decoder, answer, write->old_row);
		row->old_row = ExecCopySlotHeapTuple(write->old_row);
		row->tid = write->old_row->tts_tid;
		row->shard = parcel->shard != SW_SEVERAL_SHARDS ? parcel->shard
														: sw_write_shard_of(write, write->old_row);
	}
	(void) sw_write_await(parcel);
}

static List *
parcels_for_all_nodes(const SwWrite *write, List *rows)
{
	List *parcels = NIL;
	ListCell *cell;

	foreach(cell, rows != NIL ? write->table->node_ids : NIL)
	{
		SwParcel *parcel = palloc(sizeof(SwParcel));

		*parcel = (SwParcel){.node_id = lfirst_int(cell), .shard = SW_SEVERAL_SHARDS, .rows = rows};
		parcels = lappend(parcels, parcel);
	}
	return parcels;
}

static void
search(SwWrite *write, const Arbiter *arbiter, List *rows)
{
	List *open = NIL;
	SwDecoder decoder;
	ListCell *cell;

	foreach(cell, rows)
	{
		SwPendingRow *row = lfirst(cell);

		if (row->old_row == NULL && ExecQual(arbiter->predicate, context_for(write, row)))
			open = lappend(open, row);
	}

	List *parcels = arbiter->global ? parcels_for_all_nodes(write, open)
									: sw_write_parcel_up(write, open, SW_BY_NEW_SHARD);

	sw_stored_row_decoder(&decoder, write->relation);
	foreach(cell, parcels)
		start_search(write, arbiter, lfirst(cell));
	foreach(cell, parcels)
		await_search(write, &decoder, lfirst(cell));
}

void
sw_arbiter_find_conflicts(SwWrite *write, List *rows)
{
	ListCell *cell;

	foreach(cell, rows)
	{
		SwPendingRow *row = lfirst(cell);

		row->locked = true;
		row->old_row = NULL;
		ItemPointerSetInvalid(&row->tid);
	}
	foreach(cell, write->arbiters)
		search(write, lfirst(cell), rows);
}
