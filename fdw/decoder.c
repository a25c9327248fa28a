/*
 * Fills slots from workers' rows. Columns that were not fetched are NULL.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "decoder.h"
#include "exact_text.h"
#include "ship.h"

void
sw_decoder_init(SwDecoder *decoder, TupleDesc shape, const List *attnums)
{
	decoder->count = list_length(attnums);
	decoder->attnums = palloc(decoder->count * sizeof(AttrNumber));
	decoder->codecs = palloc(decoder->count * sizeof(SwCodec));
	for (int i = 0; i < decoder->count; i++)
	{
		AttrNumber attnum = (AttrNumber) list_nth_int(attnums, i);

		decoder->attnums[i] = attnum;
		sw_codec_init(&decoder->codecs[i], attnum == SelfItemPointerAttributeNumber
											   ? TIDOID
											   : TupleDescAttr(shape, attnum - 1)->atttypid);
	}
}

void
sw_decoder_store(SwDecoder *decoder, const SwRow *row, TupleTableSlot *slot)
{
	if (unlikely(row->count < decoder->count))
		ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
						errmsg("a worker sent %d columns where %d were expected", row->count,
							   decoder->count)));

	ExecClearTuple(slot);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts * sizeof(bool));
	for (int i = 0; i < decoder->count; i++)
	{
		if (row->values[i] == NULL)
			continue;

		AttrNumber attnum = decoder->attnums[i];
		Datum value = sw_codec_decode(&decoder->codecs[i], row->values[i], row->lengths[i]);

		if (attnum == SelfItemPointerAttributeNumber)
			slot->tts_tid = *(ItemPointer) DatumGetPointer(value);
		else
		{
			slot->tts_values[attnum - 1] = value;
			slot->tts_isnull[attnum - 1] = false;
		}
	}
	ExecStoreVirtualTuple(slot);
}

static List *
stored_columns(Relation relation)
{
	TupleDesc shape = RelationGetDescr(relation);
	List *attnums = NIL;

	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(shape, i);

		if (!column->attisdropped &&
			(!column->attgenerated || column->attgenerated == ATTRIBUTE_GENERATED_STORED))
			attnums = lappend_int(attnums, column->attnum);
	}
	return attnums;
}

void
sw_stored_row_append(StringInfo sql, Relation relation, bool with_tid)
{
	List *attnums = stored_columns(relation);
	ListCell *cell;

	appendStringInfoString(sql, with_tid ? "ctid" : "NULL::pg_catalog.tid");
	foreach(cell, attnums)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), lfirst_int(cell) - 1);
		const char *name = quote_identifier(NameStr(column->attname));

		appendStringInfo(sql, ", %s",
						 sw_ship_type_is_binary(column->atttypid)
							 ? name
							 : sw_exact_text_print(name, column->atttypid));
	}
}

void
sw_stored_row_decoder(SwDecoder *decoder, Relation relation)
{
	sw_decoder_init(decoder, RelationGetDescr(relation),
					lcons_int(SelfItemPointerAttributeNumber, stored_columns(relation)));
}
