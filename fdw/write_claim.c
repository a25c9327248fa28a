/*
 * Inserts rows that must give way in a global unique index, which their shard knows nothing of.
 *
 * Each row's value is claimed in the hidden table first, which waits for whoever else is taking it.
 * Rows go in runs that have no value twice, so that a claim can be lost only to a row that exists.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "unique.h"
#include "write_state.h"

typedef struct Claims
{
	const SwUnique *unique;
	SwKeySet *values; /* of this run, each with its hash */
	SwKeySet *hashes;
	List *rows; /* by position in the set */
	bool *won;
} Claims;

static void
refuse_deferrable(const SwWrite *write, Relation index)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("ON CONFLICT does not support deferrable unique constraints/exclusion "
						   "constraints as arbiters"),
					errtableconstraint(write->relation, RelationGetRelationName(index))));
}

/* A Claims for each global arbiter. */
static List *
find_arbiters(const SwWrite *write, bool *worker_has_arbiter)
{
	List *named = write->plan.core->arbiterIndexes;
	List *index_ids = named != NIL ? named : RelationGetIndexList(write->relation);
	List *arbiters = NIL;
	ListCell *cell;

	foreach(cell, index_ids)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!sw_index_is_global(index, write->table))
			*worker_has_arbiter |= index->rd_index->indisunique || index->rd_index->indisexclusion;
		else if (!index->rd_index->indimmediate)
			refuse_deferrable(write, index);
		else if (index->rd_index->indisvalid)
		{
			arbiters = lappend(arbiters, palloc0(sizeof(Claims)));
			((Claims *) llast(arbiters))->unique = sw_unique_describe(lfirst_oid(cell));
		}
		index_close(index, NoLock);
	}
	return arbiters;
}

static void
begin_run(const List *arbiters)
{
	const Oid hash_type = INT4OID;
	ListCell *cell;

	foreach(cell, arbiters)
	{
		Claims *claims = lfirst(cell);

		claims->values = sw_key_set_create(claims->unique->width + 1, claims->unique->types);
		claims->hashes = sw_key_set_create(1, &hash_type);
		claims->rows = NIL;
	}
}

static bool
read_value(SwWrite *write, const Claims *claims, const SwPendingRow *row, Datum *values,
		   bool *nulls)
{
	if (!sw_unique_read(claims->unique, write->node.ss.ps.state, sw_write_read_back(write, row),
						values, nulls))
		return false;
	sw_unique_add_hash(claims->unique, values, nulls);
	return true;
}

typedef enum Admission
{
	ADMITTED,
	NEXT_RUN,
	DUPLICATE /* of an earlier row, which will either be inserted or meet what this would meet */
} Admission;

static Admission
admit(SwWrite *write, const List *arbiters, SwPendingRow *row, bool one_arbiter)
{
	Datum values[INDEX_MAX_KEYS + 1];
	bool nulls[INDEX_MAX_KEYS + 1];
	ListCell *cell;

	foreach(cell, arbiters)
	{
		const Claims *claims = lfirst(cell);
		int last = claims->unique->width;

		if (read_value(write, claims, row, values, nulls) &&
			!sw_key_set_add(claims->hashes, &values[last], &nulls[last]))
			return one_arbiter && sw_key_set_find(claims->values, values, nulls) >= 0 ? DUPLICATE
																					  : NEXT_RUN;
	}
	foreach(cell, arbiters)
	{
		Claims *claims = lfirst(cell);

		if (read_value(write, claims, row, values, nulls) &&
			sw_key_set_add(claims->values, values, nulls))
			claims->rows = lappend(claims->rows, row);
	}
	return ADMITTED;
}

/* Clears "written" of the rows that lose. */
static void
claim(Claims *claims)
{
	const SwKeySet *values = claims->values;
	const SwTable *table = sw_unique_lock_values(claims->unique->index_id, RowExclusiveLock);
	List *parcels = sw_unique_parcels(table, values);
	SwKeySet *taken = sw_key_set_create(1, claims->hashes->types);
	const bool not_null = false;
	ListCell *cell;

	foreach(cell, parcels)
		sw_key_send(lfirst(cell), SW_INTENT_WRITE,
					psprintf("%s ON CONFLICT DO NOTHING RETURNING hash",
							 sw_unique_insert_sql(lfirst(cell))));
	foreach(cell, parcels)
	{
		for (const SwRow *answer;
			 (answer = sw_request_next(((SwKeyParcel *) lfirst(cell))->request)) != NULL;)
		{
			Datum hash = Int32GetDatum(sw_key_int(answer->values[0]));

			(void) sw_key_set_add(taken, &hash, &not_null);
		}
	}
	sw_key_await(parcels);
	claims->won = palloc(values->count * sizeof(bool));
	for (int i = 0; i < values->count; i++)
	{
		claims->won[i] =
			sw_key_set_find(taken, &sw_key_values(values, i)[values->width - 1], &not_null) >= 0;
		((SwPendingRow *) list_nth(claims->rows, i))->written &= claims->won[i];
	}
}

/* A row that is written will be logged as taking its value, which it has done already. */
static void
settle(const Claims *claims)
{
	SwUniqueWriter *unused = sw_unique_begin_writing(claims->unique, false);
	SwUniqueLog *log = sw_unique_log_of(claims->unique->index_id);

	for (int i = 0; i < claims->values->count; i++)
	{
		Datum *values = sw_key_values(claims->values, i);
		bool *nulls = sw_key_nulls(claims->values, i);

		if (((const SwPendingRow *) list_nth(claims->rows, i))->written)
			sw_unique_log_value(log, values, nulls, false);
		else if (claims->won[i])
			sw_unique_write(unused, values, nulls, false);
	}
	sw_unique_end_writing(unused);
}

static void
send_run(SwWrite *write, const List *arbiters, const List *run, const char *conflict_sql)
{
	List *winners = NIL;
	ListCell *cell;

	foreach(cell, run)
		((SwPendingRow *) lfirst(cell))->written = true;
	foreach(cell, arbiters)
		claim(lfirst(cell));
	foreach(cell, run)
	{
		SwPendingRow *row = lfirst(cell);

		if (row->written)
			winners = lappend(winners, row);
		row->written = false;
	}
	sw_insert_send(write, winners, conflict_sql);
	foreach(cell, arbiters)
		settle(lfirst(cell));
}

/* Returns the position of the first row that it has left for the next run. */
static int
send_next_run(SwWrite *write, const List *arbiters, const List *rows, int position,
			  const char *conflict_sql)
{
	bool one_arbiter = conflict_sql == NULL && list_length(arbiters) == 1;
	List *run = NIL;

	begin_run(arbiters);
	for (; position < list_length(rows); position++)
	{
		Admission admission = admit(write, arbiters, list_nth(rows, position), one_arbiter);

		if (admission == NEXT_RUN)
			break;
		if (admission == ADMITTED)
			run = lappend(run, list_nth(rows, position));
	}
	send_run(write, arbiters, run, conflict_sql);
	return position;
}

void
sw_claim_and_insert(SwWrite *write, List *rows)
{
	bool worker_has_arbiter = false;
	List *arbiters = rows != NIL && write->plan.conflict_sql != NULL && write->events != NULL
						 ? find_arbiters(write, &worker_has_arbiter)
						 : NIL;
	ListCell *cell;

	if (arbiters == NIL)
	{
		sw_insert_send(write, rows, write->plan.conflict_sql);
		return;
	}

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright claims", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	foreach(cell, arbiters)
		sw_unique_flush(((const Claims *) lfirst(cell))->unique->index_id);
	for (int position = 0; position < list_length(rows);)
	{
		CHECK_FOR_INTERRUPTS();
		position = send_next_run(write, arbiters, rows, position,
								 worker_has_arbiter ? write->plan.conflict_sql : NULL);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
