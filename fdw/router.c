/*
 * Finding the leaf of a user's partitioned table that a row belongs in.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "executor/executor.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "hierarchy.h"
#include "router.h"

/* How much of each value an error shows, as in core. */
#define SHOWN_BYTES 64

/* A partition that has been met, or the root. */
typedef struct Level
{
	Oid relid;
	bool is_leaf;
	AttrNumber *map;
	TupleTableSlot *row;
	List *expressions; /* of its partition key */
} Level;

struct SwRouter
{
	Oid root;
	LOCKMODE lock;
	EState *estate;
	HTAB *levels;
	TupleTableSlot *value;
};

PG_FUNCTION_INFO_V1(sw_partition_of);

SwRouter *
sw_router_create(Oid root, LOCKMODE lock)
{
	SwRouter *router = palloc0(sizeof(SwRouter));
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Level), .hcxt = CurrentMemoryContext};

	router->root = root;
	router->lock = lock;
	router->estate = CreateExecutorState();
	router->levels =
		hash_create("shardwright router", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return router;
}

AttrNumber *
sw_router_map_columns(Relation partition, Oid root)
{
	TupleDesc columns = RelationGetDescr(partition);
	AttrNumber *map = palloc0((columns->natts + 1) * sizeof(AttrNumber));

	for (int i = 0; i < columns->natts; i++)
	{
		if (!TupleDescAttr(columns, i)->attisdropped)
			map[i] = get_attnum(root, NameStr(TupleDescAttr(columns, i)->attname));
	}
	return map;
}

TupleTableSlot *
sw_router_convert(const AttrNumber *map, TupleTableSlot *row, TupleTableSlot *converted)
{
	slot_getallattrs(row);
	ExecClearTuple(converted);
	for (int i = 0; i < converted->tts_tupleDescriptor->natts; i++)
	{
		converted->tts_isnull[i] = map[i] == InvalidAttrNumber || row->tts_isnull[map[i] - 1];
		converted->tts_values[i] = converted->tts_isnull[i] ? 0 : row->tts_values[map[i] - 1];
	}
	return ExecStoreVirtualTuple(converted);
}

/* The descriptor is a copy, because nobody would release a pin. */
static TupleTableSlot *
make_slot(Relation relation)
{
	return MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(RelationGetDescr(relation)),
									&TTSOpsVirtual);
}

static const Level *
level_of(SwRouter *router, Oid relid)
{
	const Level *known = hash_search(router->levels, &relid, HASH_FIND, NULL);

	if (known != NULL)
		return known;

	MemoryContext caller = MemoryContextSwitchTo(router->estate->es_query_cxt);
	Relation relation = table_open(relid, router->lock);
	Level level = {.relid = relid, .is_leaf = !sw_hierarchy_is_partitioned(relid)};

	if (!level.is_leaf)
	{
		level.map = sw_router_map_columns(relation, router->root);
		level.row = make_slot(relation);
		level.expressions =
			ExecPrepareExprList(RelationGetPartitionKey(relation)->partexprs, router->estate);
	}
	table_close(relation, NoLock);
	MemoryContextSwitchTo(caller);
	return memcpy(hash_search(router->levels, &relid, HASH_ENTER, NULL), &level, sizeof(Level));
}

/* A position among the partitions, or -1. */
static int
search_bounds(PartitionKey key, PartitionBoundInfo bounds, Datum *values, bool *nulls)
{
	bool equal = false;
	int found = -1;

	if (key->strategy == PARTITION_STRATEGY_HASH)
		return bounds->indexes[compute_partition_hash_value(key->partnatts, key->partsupfunc,
															key->partcollation, values, nulls) %
							   bounds->nindexes];
	if (memchr(nulls, true, key->partnatts) != NULL)
		found = key->strategy == PARTITION_STRATEGY_LIST ? bounds->null_index : -1;
	else if (key->strategy == PARTITION_STRATEGY_RANGE)
		found = bounds->indexes[1 + partition_range_datum_bsearch(key->partsupfunc,
																  key->partcollation, bounds,
																  key->partnatts, values, &equal)];
	else
	{
		int bound =
			partition_list_bsearch(key->partsupfunc, key->partcollation, bounds, values[0], &equal);

		found = bound >= 0 && equal ? bounds->indexes[bound] : -1;
	}
	return found >= 0 ? found : bounds->default_index;
}

static void
report_no_partition(Relation relation, const Datum *values, const bool *nulls)
{
	PartitionKey key = RelationGetPartitionKey(relation);
	Oid relid = RelationGetRelid(relation);
	StringInfoData shown;

	initStringInfo(&shown);
	for (int i = 0; i < key->partnatts; i++)
	{
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(key->parttypid[i], &output, &is_varlena);

		const char *text = nulls[i] ? "null" : OidOutputFunctionCall(output, values[i]);
		int length = pg_mbcliplen(text, (int) strlen(text), SHOWN_BYTES);

		appendStringInfo(&shown, "%s%.*s%s", i > 0 ? ", " : "", length, text,
						 text[length] != '\0' ? "..." : "");
	}
	ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("no partition of relation \"%s\" found for row",
						   RelationGetRelationName(relation)),
					sw_catalog_may_read_all(relid)
						? errdetail("Partition key of the failing row contains (%s) = (%s).",
									pg_get_partkeydef_columns(relid, true), shown.data)
						: 0,
					errtable(relation)));
}

static Oid
find_child(SwRouter *router, const Level *level, TupleTableSlot *row, bool missing_ok)
{
	Relation relation = table_open(level->relid, NoLock);
	PartitionKey key = RelationGetPartitionKey(relation);
	ExprContext *context = GetPerTupleExprContext(router->estate);
	Datum values[PARTITION_MAX_KEYS] = {0};
	bool nulls[PARTITION_MAX_KEYS] = {false};
	int expressions = 0;

	context->ecxt_scantuple = sw_router_convert(level->map, row, level->row);
	for (int i = 0; i < key->partnatts; i++)
		values[i] =
			key->partattrs[i] != InvalidAttrNumber
				? slot_getattr(level->row, key->partattrs[i], &nulls[i])
				: ExecEvalExpr(list_nth(level->expressions, expressions++), context, &nulls[i]);

	PartitionDesc partitions = RelationGetPartitionDesc(relation, true);
	int position =
		partitions->nparts > 0 ? search_bounds(key, partitions->boundinfo, values, nulls) : -1;
	Oid child = position >= 0 ? partitions->oids[position] : InvalidOid;

	if (position < 0 && !missing_ok)
		report_no_partition(relation, values, nulls);
	table_close(relation, NoLock);
	return child;
}

Oid
sw_router_find(SwRouter *router, TupleTableSlot *row, bool missing_ok)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(router->estate));
	Oid relid = router->root;

	for (const Level *level; OidIsValid(relid) && !(level = level_of(router, relid))->is_leaf;)
		relid = find_child(router, level, row, missing_ok);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(router->estate);
	return relid;
}

Oid
sw_router_find_value(SwRouter *router, Datum row, bool missing_ok)
{
	if (router->value == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(router->estate->es_query_cxt);
		Relation root = table_open(router->root, router->lock);

		router->value = make_slot(root);
		table_close(root, NoLock);
		MemoryContextSwitchTo(caller);
	}
	ExecStoreHeapTupleDatum(row, router->value);
	return sw_router_find(router, router->value, missing_ok);
}

/* What tableoid means for a root: workers know nothing of our OIDs, but the row tells. */
Datum
sw_partition_of(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(0);
	Oid root = get_typ_typrelid(HeapTupleHeaderGetTypeId(row));
	SwRouter *router = fcinfo->flinfo->fn_extra;

	if (!sw_hierarchy_is_partitioned(root))
		PG_RETURN_NULL();
	if (router == NULL || router->root != root)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		router = fcinfo->flinfo->fn_extra = sw_router_create(root, AccessShareLock);
		MemoryContextSwitchTo(caller);
	}

	Oid leaf = sw_router_find_value(router, PointerGetDatum(row), true);

	if (!OidIsValid(leaf))
		PG_RETURN_NULL();
	PG_RETURN_OID(leaf);
}
