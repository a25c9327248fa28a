/*
 * Writing the hidden table of a global index, and making its errors those of the index.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "unique.h"

/* Without an underscore, it is no foreign partition's name. */
#define NAME_PREFIX "unique"

struct SwUniqueWriter
{
	const SwUnique *unique;
	const SwTable *table;
	MemoryContext memory; /* of the sets */
	SwKeySet *taken;
	List *released; /* a set for each pattern of NULLs */

	Relation relation; /* for the loader, which takes the place of "taken" */
	SwLoader *loader;
	TupleTableSlot *row;
};

static Oid index_being_filled = InvalidOid;

char *
sw_unique_values_name(Oid index_id)
{
	return psprintf(NAME_PREFIX "%u", index_id);
}

Oid
sw_unique_values_id(Oid index_id)
{
	return get_relname_relid(sw_unique_values_name(index_id),
							 get_namespace_oid(SW_PARTITION_SCHEMA, false));
}

const SwTable *
sw_unique_lock_values(Oid index_id, LOCKMODE mode)
{
	Oid relid = sw_unique_values_id(index_id);

	if (!OidIsValid(relid))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("unique index \"%s\" is not ready", get_rel_name(index_id))));
	LockRelationOid(relid, mode);
	if (IsolationUsesXactSnapshot() && sw_catalog_predates_layout(relid, GetTransactionSnapshot()))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access due to concurrent change of index \"%s\"",
						get_rel_name(index_id))));
	return sw_catalog_table(relid);
}

SwKeyMatch
sw_unique_match(const SwUnique *unique, const SwTable *values)
{
	SwKeyMatch match = {.relid = values->relid, .count = unique->width + 1, .column_first = true};

	for (int i = 0; i < match.count; i++)
	{
		match.columns[i] = (AttrNumber) (i + 1);
		match.operators[i] = i < unique->width ? unique->equals[i] : Int4EqualOperator;
	}
	return match;
}

List *
sw_unique_parcels(const SwTable *values, const SwKeySet *keys)
{
	int *shards = palloc(keys->count * sizeof(int));

	for (int i = 0; i < keys->count; i++)
		shards[i] = sw_catalog_shard_of_key(values, sw_key_values(keys, i)[keys->width - 1], false);
	return sw_key_parcels_by_shard(values, keys, shards);
}

char *
sw_unique_insert_sql(const SwKeyParcel *parcel)
{
	return psprintf("INSERT INTO %s SELECT * FROM %s", parcel->table,
					sw_key_source_remotely(&parcel->keys, false));
}

SwUniqueWriter *
sw_unique_begin_writing(const SwUnique *unique, bool many)
{
	SwUniqueWriter *writer = palloc0(sizeof(SwUniqueWriter));

	writer->unique = unique;
	writer->table = sw_unique_lock_values(unique->index_id, RowExclusiveLock);
	writer->memory = AllocSetContextCreate(CurrentMemoryContext, "shardwright unique values",
										   ALLOCSET_DEFAULT_SIZES);
	if (many)
	{
		writer->relation = table_open(writer->table->relid, NoLock);
		writer->loader = sw_load_begin(writer->relation);
		writer->row = MakeSingleTupleTableSlot(RelationGetDescr(writer->relation), &TTSOpsVirtual);
	}
	return writer;
}

static List *
send_released(const SwUniqueWriter *writer, const SwKeySet *keys)
{
	SwKeyMatch match = sw_unique_match(writer->unique, writer->table);
	List *parcels = sw_unique_parcels(writer->table, keys);
	ListCell *cell;

	foreach(cell, parcels)
	{
		SwKeyParcel *parcel = lfirst(cell);

		sw_key_send(parcel, SW_INTENT_WRITE,
					psprintf("DELETE FROM %s x USING %s WHERE %s", parcel->table,
							 sw_key_source_remotely(&parcel->keys, false),
							 sw_key_match_remotely(&match, &parcel->keys)));
	}
	return parcels;
}

static void
send_sets(SwUniqueWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->memory);
	List *taking = writer->taken != NULL ? sw_unique_parcels(writer->table, writer->taken) : NIL;
	List *releasing = NIL;
	ListCell *cell;

	foreach(cell, writer->released)
		releasing = list_concat(releasing, send_released(writer, lfirst(cell)));
	foreach(cell, taking)
		sw_key_send(lfirst(cell), SW_INTENT_WRITE, sw_unique_insert_sql(lfirst(cell)));
	foreach(cell, releasing)
	{
		SwKeyParcel *parcel = lfirst(cell);

		if (sw_request_finish(parcel->request) != parcel->keys.count)
			ereport(ERROR, (errcode(ERRCODE_INDEX_CORRUPTED),
							errmsg("unique index \"%s\" lacks values that its table has",
								   get_rel_name(writer->unique->index_id)),
							errhint("Drop it and create it again.")));
	}
	sw_key_await(taking);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->memory);
	writer->taken = NULL;
	writer->released = NIL;
}

static SwKeySet *
set_for(SwUniqueWriter *writer, const bool *nulls, bool takes)
{
	const SwUnique *unique = writer->unique;
	ListCell *cell;

	if (takes && writer->taken == NULL)
		writer->taken = sw_key_set_create(unique->width + 1, unique->types);
	if (takes)
		return writer->taken;
	foreach(cell, writer->released)
	{
		if (memcmp(((SwKeySet *) lfirst(cell))->nulls, nulls, unique->width) == 0)
			return lfirst(cell);
	}
	writer->released =
		lappend(writer->released, sw_key_set_create(unique->width + 1, unique->types));
	return llast(writer->released);
}

static void
load_value(SwUniqueWriter *writer, const Datum *values, const bool *nulls)
{
	int width = writer->unique->width + 1;

	ExecClearTuple(writer->row);
	memcpy(writer->row->tts_values, values, width * sizeof(Datum));
	memcpy(writer->row->tts_isnull, nulls, width * sizeof(bool));
	sw_load_row(writer->loader, ExecStoreVirtualTuple(writer->row));
}

void
sw_unique_write(SwUniqueWriter *writer, Datum *values, bool *nulls, bool takes)
{
	sw_unique_add_hash(writer->unique, values, nulls);
	if (takes && writer->loader != NULL)
	{
		load_value(writer, values, nulls);
		return;
	}

	MemoryContext caller = MemoryContextSwitchTo(writer->memory);
	SwKeySet *keys = set_for(writer, nulls, takes);

	sw_key_set_append(keys, values, nulls);
	MemoryContextSwitchTo(caller);
	if (sw_key_set_is_full(keys) || list_length(writer->released) > INDEX_MAX_KEYS)
		send_sets(writer);
}

void
sw_unique_end_writing(SwUniqueWriter *writer)
{
	if (writer->loader != NULL)
	{
		(void) sw_load_finish(writer->loader);
		ExecDropSingleTupleTableSlot(writer->row);
		table_close(writer->relation, NoLock);
	}
	send_sets(writer);
	MemoryContextDelete(writer->memory);
}

static void
fill(const SwUnique *unique)
{
	Relation relation = table_open(unique->relid, NoLock);
	EState *estate = CreateExecutorState();
	SwUniqueWriter *writer = sw_unique_begin_writing(unique, true);
	SwKeyScan *scan = sw_key_scan_begin(relation, sw_unique_columns(unique->index_id));
	Datum values[INDEX_MAX_KEYS + 1];
	bool nulls[INDEX_MAX_KEYS + 1];
	TupleTableSlot *row;

	while ((row = sw_key_scan_next(scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(estate);
		if (sw_unique_read(unique, estate, row, values, nulls))
			sw_unique_write(writer, values, nulls, true);
	}
	sw_key_scan_end(scan);
	sw_unique_end_writing(writer);
	FreeExecutorState(estate);
	table_close(relation, NoLock);
}

void
sw_unique_fill(Oid index_id)
{
	index_being_filled = index_id;
	PG_TRY();
	{
		fill(sw_unique_describe(index_id));
	}
	PG_FINALLY();
	{
		index_being_filled = InvalidOid;
	}
	PG_END_TRY();
}

static void
truncate_values(const SwTable *values)
{
	List *scripts = NIL;
	ListCell *cell;

	foreach(cell, values->node_ids)
		scripts =
			lappend(scripts, psprintf("TRUNCATE %s",
									  sw_catalog_quoted_name(lfirst_int(cell), &values->remote)));
	sw_remote_run_scripts(values->node_ids, scripts);
}

void
sw_unique_truncate(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	List *index_ids = RelationGetIndexList(relation);
	ListCell *cell;

	foreach(cell, index_ids)
	{
		if (OidIsValid(sw_unique_values_id(lfirst_oid(cell))))
			truncate_values(sw_unique_lock_values(lfirst_oid(cell), AccessExclusiveLock));
	}
	table_close(relation, NoLock);
}

/* In any language the worker's detail has "(names)=(values, hash)". */
static char *
values_in(const char *detail)
{
	const char *start = detail != NULL ? strstr(detail, ")=(") : NULL;
	const char *end = start != NULL ? strrchr(start, ')') : NULL;

	while (end != NULL && end > start && *end != ',')
		end--;
	return end > start ? pnstrdup(start + 3, end - start - 3) : NULL;
}

bool
sw_unique_translate_error(ErrorData *error, Oid relid)
{
	if (error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION || !OidIsValid(relid) ||
		get_rel_namespace(relid) != get_namespace_oid(SW_PARTITION_SCHEMA, false))
		return false;

	Oid index_id = atooid(get_rel_name(relid) + strlen(NAME_PREFIX));
	Oid table = IndexGetRelation(index_id, false);
	bool building = index_id == index_being_filled;
	char *values = values_in(error->detail);

	error->schema_name = get_namespace_name(get_rel_namespace(table));
	error->table_name = get_rel_name(table);
	error->constraint_name = get_rel_name(index_id);
	error->message = psprintf(building ? "could not create unique index \"%s\""
									   : "duplicate key value violates unique constraint \"%s\"",
							  error->constraint_name);
	if (values != NULL && sw_catalog_may_read_key(table, error->constraint_name))
		error->detail = psprintf("Key (%s)=(%s) %s.", pg_get_indexdef_columns(index_id, true),
								 values, building ? "is duplicated" : "already exists");
	else
		error->detail = building ? "Duplicate keys exist." : NULL;
	return true;
}
