/*
 * Finds the new shard of a logged row, and the value that it has in a new global index.
 *
 * Reading a row's text runs its domains' checks, and an index can have expressions. That code is
 * the table owner's, and runs with those rights.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "executor/executor.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "transfer.h"
#include "unique.h"

typedef struct Router
{
	SwTransform transform; /* to a row of the hidden table */
	Oid relid;
	FmgrInfo reader;
	TupleTableSlot *row;

	const SwUnique *unique; /* NULL if the rows go as they are */
	EState *estate;
	TupleTableSlot *value;
} Router;

static TupleTableSlot *
make_slot(Oid relid, const TupleTableSlotOps *kind)
{
	Relation relation = table_open(relid, NoLock);
	TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(relation));

	table_close(relation, NoLock);
	return MakeSingleTupleTableSlot(columns, kind);
}

static TupleTableSlot *
value_of(SwTransform *transform, TupleTableSlot *row)
{
	const Router *router = (Router *) transform;
	TupleTableSlot *value = ExecClearTuple(router->value);
	SwIdentity before = sw_key_become_owner(router->relid);

	ResetPerTupleExprContext(router->estate);

	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(router->estate));
	bool has_value =
		sw_unique_read(router->unique, router->estate, row, value->tts_values, value->tts_isnull);

	if (has_value)
		sw_unique_add_hash(router->unique, value->tts_values, value->tts_isnull);
	MemoryContextSwitchTo(caller);
	sw_key_restore_user(before);
	return has_value ? ExecStoreVirtualTuple(value) : NULL;
}

static TupleTableSlot *
read_row(Router *router, const char *image)
{
	SwIdentity before = sw_key_become_owner(router->relid);
	Datum row = InputFunctionCall(&router->reader, unconstify(char *, image),
								  router->row->tts_tupleDescriptor->tdtypeid, -1);

	sw_key_restore_user(before);
	ExecStoreHeapTupleDatum(row, router->row);
	return router->row;
}

static int
route(const SwSink *sink, const char **image)
{
	Router *router = sink->router;
	TupleTableSlot *row = read_row(router, *image);
	bool isnull;

	if (router->unique != NULL)
	{
		if ((row = value_of(&router->transform, row)) == NULL)
			return -1;
		*image = OidOutputFunctionCall(F_RECORD_OUT, ExecFetchSlotHeapTupleDatum(row));
	}

	Datum key = slot_getattr(row, sink->layout->key, &isnull);

	return sw_catalog_shard_of_key(sink->layout, key, isnull);
}

static Router *
add_router(SwSink *sink, Oid relid)
{
	Router *router = palloc0(sizeof(Router));

	router->relid = relid;
	router->row = make_slot(relid, &TTSOpsVirtual);
	fmgr_info(F_RECORD_IN, &router->reader);
	sink->route = route;
	sink->router = router;
	return router;
}

SwSink *
sw_sink_for_rows(SwTable *layout)
{
	SwSink *sink = sw_sink_create(layout, false);

	if (layout->key != InvalidAttrNumber)
		(void) add_router(sink, layout->relid);
	return sink;
}

SwSink *
sw_sink_for_values(SwTable *values, Oid index_id)
{
	const SwUnique *unique = sw_unique_describe(index_id);
	SwSink *sink = sw_sink_create(values, !unique->nulls_equal);
	Router *router = add_router(sink, unique->relid);

	router->transform = (SwTransform){router->row->tts_tupleDescriptor, value_of};
	router->unique = unique;
	router->estate = CreateExecutorState();
	router->value = make_slot(values->relid, &TTSOpsVirtual);
	sink->transform = &router->transform;
	return sink;
}
