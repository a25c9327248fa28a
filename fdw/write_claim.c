/*
 * Inserts rows that must give way in a global unique index, which their shard knows nothing of.
 *
 * Each row's value is claimed in the hidden table first, which waits for whoever else is taking it.
 * Rows go in runs that have no value twice, so that a claim can be lost only to a row that exists.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "router.h"
#include "unique.h"
#include "write_state.h"

typedef struct Claims
{
	const SwUnique *unique;
	AttrNumber *map; /* for an index of a root's leaf, with a slot for the leaf's form of a row */
	TupleTableSlot *leaf_row;

	SwKeySet *values; /* of this run, each with its hash */
	SwKeySet *hashes;
	List *rows; /* by position in the set */
	bool *won;
} Claims;

/* The rows for one table that holds rows: the write's own, or a leaf of it. */
typedef struct Target
{
	Oid relid;
	List *rows;
	List *arbiters; /* a Claims for each that is global */
	bool worker_has_arbiter;
} Target;

static void
refuse_deferrable(Relation relation, Relation index)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("ON CONFLICT does not support deferrable unique constraints/exclusion "
						   "constraints as arbiters"),
					errtableconstraint(relation, RelationGetRelationName(index))));
}

static bool
is_arbiter(const SwWrite *write, Relation index)
{
	List *named = write->plan.core->arbiterIndexes;
	Oid index_id = RelationGetRelid(index);
	List *line = index->rd_rel->relispartition ? get_partition_ancestors(index_id) : NIL;

	if (named == NIL)
		return index->rd_index->indisvalid &&
			   (index->rd_index->indisunique || index->rd_index->indisexclusion);
	return list_length(list_difference_oid(named, lappend_oid(line, index_id))) <
		   list_length(named);
}

static Claims *
make_claims(const SwWrite *write, Relation relation, Oid index_id)
{
	Claims *claims = palloc0(sizeof(Claims));

	claims->unique = sw_unique_describe(index_id);
	if (write->table->is_root)
	{
		claims->map = sw_router_map_columns(relation, write->table->relid);
		claims->leaf_row = MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(relation)),
													&TTSOpsVirtual);
	}
	return claims;
}

static Target *
make_target(const SwWrite *write, Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	List *index_ids = RelationGetIndexList(relation);
	Target *target = palloc0(sizeof(Target));
	ListCell *cell;

	target->relid = relid;
	foreach(cell, index_ids)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool arbitrates = is_arbiter(write, index);

		if (!arbitrates || !sw_index_is_global(index, sw_catalog_table(relid)))
			target->worker_has_arbiter |= arbitrates;
		else if (!index->rd_index->indimmediate)
			refuse_deferrable(relation, index);
		else
			target->arbiters =
				lappend(target->arbiters, make_claims(write, relation, lfirst_oid(cell)));
		index_close(index, NoLock);
	}
	table_close(relation, NoLock);
	return target;
}

/* Rows of different leaves never conflict. Each target keeps its rows in their order. */
static List *
find_targets(SwWrite *write, const List *rows)
{
	List *targets = NIL;
	ListCell *cell;
	ListCell *known;

	foreach(cell, rows)
	{
		Oid relid = write->table->is_root
						? sw_routed_leaf_of(write->routed, sw_write_read_back(write, lfirst(cell)))
						: write->table->relid;
		Target *target = NULL;

		foreach(known, targets)
		{
			if (((Target *) lfirst(known))->relid == relid)
				target = lfirst(known);
		}
		if (target == NULL)
		{
			target = make_target(write, relid);
			targets = lappend(targets, target);
		}
		target->rows = lappend(target->rows, lfirst(cell));
	}
	return targets;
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
	TupleTableSlot *slot = sw_write_read_back(write, row);

	if (claims->map != NULL)
		slot = sw_router_convert(claims->map, slot, claims->leaf_row);
	if (!sw_unique_read(claims->unique, write->node.ss.ps.state, slot, values, nulls))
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

static void
send_in_runs(SwWrite *write, const Target *target)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright claims", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	ListCell *cell;

	foreach(cell, target->arbiters)
		sw_unique_flush(((const Claims *) lfirst(cell))->unique->index_id);
	for (int position = 0; position < list_length(target->rows);)
	{
		CHECK_FOR_INTERRUPTS();
		position = send_next_run(write, target->arbiters, target->rows, position,
								 target->worker_has_arbiter ? write->plan.conflict_sql : NULL);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

void
sw_claim_and_insert(SwWrite *write, List *rows)
{
	bool may_claim = write->plan.conflict_sql != NULL && write->events != NULL;
	List *targets = may_claim ? find_targets(write, rows) : NIL;
	List *unclaimed = may_claim ? NIL : rows;
	ListCell *cell;

	foreach(cell, targets)
	{
		const Target *target = lfirst(cell);

		if (target->arbiters != NIL)
			send_in_runs(write, target);
		else
			unclaimed = list_concat(unclaimed, target->rows);
	}
	sw_insert_send(write, unclaimed, write->plan.conflict_sql);
}
