/*
 * columnar_chunks(): how a table's rows are stored.
 */
#include "access/access.h"

#include "access/relation.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

PGDLLEXPORT Datum swc_chunks(PG_FUNCTION_ARGS);
PG_FUNCTION_INFO_V1(swc_chunks);

static const char *const encoding_names[] = {"null", "integer", "decimal", "plain", "dictionary"};
static const char *const compression_names[] = {"none", "lz4", "zstd"};

static void
report_batch(ReturnSetInfo *result, const SwcBatch *batch, TupleDesc desc)
{
	Datum values[] = {Int64GetDatum(batch->first), Int32GetDatum(batch->count), 0, 0, 0, 0};
	bool nulls[] = {false, false, batch->segment == NULL, false, batch->segment == NULL, false};
	ListCell *cell;

	if (batch->segment == NULL)
	{
		values[3] = CStringGetTextDatum("rows");
		foreach(cell, batch->loose)
			values[5] += sizeof(SwcEntry) + ((SwcEntry *) lfirst(cell))->size;
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		return;
	}
	for (int i = 0; i < Min(desc->natts, batch->segment->header->columns); i++)
	{
		const SwcChunkHeader *chunk = &batch->segment->chunks[i + 1];

		if (TupleDescAttr(desc, i)->attisdropped)
			continue;
		values[2] = NameGetDatum(&TupleDescAttr(desc, i)->attname);
		values[3] = CStringGetTextDatum(encoding_names[chunk->encoding % lengthof(encoding_names)]);
		values[4] = CStringGetTextDatum(
			compression_names[chunk->compression % lengthof(compression_names)]);
		values[5] = Int64GetDatum(chunk->size);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
}

static void
check_may_inspect(Relation rel)
{
	Oid relid = RelationGetRelid(rel);

	if (rel->rd_tableam != swc_access_method())
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a columnar table", RelationGetRelationName(rel)));
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
		check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(rel));
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary tables of other sessions"));
}

Datum
swc_chunks(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	SwcReader *reader;

	check_may_inspect(rel);
	InitMaterializedSRF(fcinfo, 0);
	reader = swc_reader_create(rel, RelationGetDescr(rel), GetActiveSnapshot());
	while (swc_reader_next(reader))
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->context);

		report_batch((ReturnSetInfo *) fcinfo->resultinfo, &reader->batch, reader->desc);
		MemoryContextSwitchTo(caller);
	}
	swc_reader_free(reader);
	relation_close(rel, AccessShareLock);
	return (Datum) 0;
}
