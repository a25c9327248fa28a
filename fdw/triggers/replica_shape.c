/*
 * How a reference table's rows are found on a replica, and how they travel there.
 *
 * A row is sent as a value of the replica's row type, and many as an array of that. So the commands
 * name no other type, and columns may be arrays themselves.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "load_feed.h"
#include "replica.h"
#include "ship.h"
#include "unique.h"

/* A worker checks a type's OID in a row or an array only if it is a built-in one. */
#define ANY_TYPE FirstNormalObjectId

#define MAX_PARAMETERS 2

/* Where a binary array of one dimension has its length. */
#define ARRAY_LENGTH_OFFSET 12

/* How the text of a row or an array quotes its parts. */
static const SwCopyDialect literal_dialect = {
	.csv = true, .delimiter = ',', .quote = '"', .escape = '\\', .null_marker = ""};

/* NULL unless a plain comparison of the column can use this column of the index. */
static SwSearchColumn *
search_column(const SwReplicaShape *shape, Relation index, int position)
{
	AttrNumber attnum = index->rd_index->indkey.values[position];

	if (attnum <= 0)
		return NULL;

	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(shape->relation), attnum - 1);
	Oid type = index->rd_opcintype[position];
	Oid equals =
		get_opfamily_member(index->rd_opfamily[position], type, type, BTEqualStrategyNumber);

	/* No operator is found for a domain over an enum without a cast. */
	if (!OidIsValid(equals) || index->rd_indcollation[position] != column->attcollation ||
		(type == ANYENUMOID && !type_is_enum(column->atttypid)))
		return NULL;

	SwSearchColumn *search = palloc(sizeof(SwSearchColumn));

	*search = (SwSearchColumn){attnum, sw_key_remote_operator(equals)};
	return search;
}

static void
consider_for_search(SwReplicaShape *shape, Relation index)
{
	Form_pg_index form = index->rd_index;
	bool identifies = form->indisunique && form->indimmediate;
	List *columns = NIL;

	if (index->rd_rel->relam != BTREE_AM_OID || !form->indisvalid ||
		RelationGetIndexPredicate(index) != NIL)
		return;
	for (int i = 0; i < form->indnkeyatts; i++)
	{
		SwSearchColumn *column = search_column(shape, index, i);

		identifies &=
			column != NULL &&
			TupleDescAttr(RelationGetDescr(shape->relation), column->attnum - 1)->attnotnull;
		if (column == NULL)
			break;
		columns = lappend(columns, column);
	}
	if (identifies && (!shape->keyed || form->indisprimary))
	{
		shape->keyed = true;
		shape->search = columns;
	}
	else if (!shape->keyed)
		shape->search = list_concat(shape->search, columns);
}

static void
note_conflict_columns(SwReplicaShape *shape, Relation index)
{
	TupleDesc columns = RelationGetDescr(shape->relation);
	Bitmapset *used = sw_unique_columns(RelationGetRelid(index));
	bool whole_row = bms_is_member(InvalidAttrNumber, used);

	for (int attnum = 1; attnum <= columns->natts; attnum++)
	{
		if (!TupleDescAttr(columns, attnum - 1)->attisdropped &&
			(whole_row || bms_is_member(attnum, used)))
			shape->conflict = bms_add_member(shape->conflict, attnum);
	}
}

static void
study_indexes(SwReplicaShape *shape)
{
	List *indexes = RelationGetIndexList(shape->relation);
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		consider_for_search(shape, index);
		if (index->rd_index->indisunique || index->rd_index->indisexclusion)
			note_conflict_columns(shape, index);
		index_close(index, AccessShareLock);
	}
}

void
sw_replica_describe(SwReplicaShape *shape, Relation relation)
{
	TupleDesc columns = RelationGetDescr(relation);

	*shape = (SwReplicaShape){.relation = relation,
							  .table = sw_catalog_table(RelationGetRelid(relation)),
							  .written = sw_ship_written_columns(relation),
							  .binary = true,
							  .codecs = palloc(columns->natts * sizeof(SwCodec))};
	if (shape->table == NULL)
		elog(ERROR, "table \"%s\" is not a reference table", RelationGetRelationName(relation));
	for (int i = 0; i < columns->natts; i++)
	{
		if (TupleDescAttr(columns, i)->attisdropped)
			continue;
		sw_codec_init(&shape->codecs[i], TupleDescAttr(columns, i)->atttypid);
		shape->binary &= shape->codecs[i].form != SW_WIRE_TEXT;
		shape->field_count++;
	}
	for (int i = 0; !shape->binary && i < columns->natts; i++)
	{
		if (!TupleDescAttr(columns, i)->attisdropped)
			sw_load_init_text_codec(&shape->codecs[i], shape->codecs[i].type);
	}
	study_indexes(shape);
}

static void
write_binary_row(const SwReplicaShape *shape, const TupleTableSlot *slot, StringInfo out)
{
	pq_sendint32(out, shape->field_count);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		if (TupleDescAttr(slot->tts_tupleDescriptor, i)->attisdropped)
			continue;
		pq_sendint32(out, ANY_TYPE);
		sw_codec_encode_field(&shape->codecs[i], slot->tts_values[i], slot->tts_isnull[i], out);
	}
}

static void
write_text_row(const SwReplicaShape *shape, const TupleTableSlot *slot, StringInfo out)
{
	appendStringInfoChar(out, '(');
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		if (!TupleDescAttr(slot->tts_tupleDescriptor, i)->attisdropped)
			sw_load_append_field(
				out, &literal_dialect,
				slot->tts_isnull[i] ? NULL : sw_load_text(&shape->codecs[i], slot->tts_values[i]),
				',');
	}
	out->data[out->len - 1] = ')';
}

void
sw_replica_write_row(const SwReplicaShape *shape, TupleTableSlot *slot, StringInfo out)
{
	slot_getallattrs(slot);
	if (shape->binary)
		write_binary_row(shape, slot, out);
	else
		write_text_row(shape, slot, out);
}

void
sw_replica_begin_array(const SwReplicaShape *shape, SwRowArray *array)
{
	initStringInfo(&array->data);
	array->count = 0;
	if (!shape->binary)
	{
		appendStringInfoChar(&array->data, '{');
		return;
	}
	pq_sendint32(&array->data, 1); /* dimensions */
	pq_sendint32(&array->data, 0); /* flags */
	pq_sendint32(&array->data, ANY_TYPE);
	pq_sendint32(&array->data, 0); /* length */
	pq_sendint32(&array->data, 1); /* lower bound */
}

void
sw_replica_add_row(const SwReplicaShape *shape, SwRowArray *array, TupleTableSlot *slot)
{
	StringInfoData row;

	initStringInfo(&row);
	sw_replica_write_row(shape, slot, &row);
	array->count++;
	if (shape->binary)
	{
		pq_sendint32(&array->data, row.len);
		appendBinaryStringInfo(&array->data, row.data, row.len);
	}
	else
		sw_load_append_field(&array->data, &literal_dialect, row.data, ',');
}

/* The array is not empty. */
void
sw_replica_end_array(const SwReplicaShape *shape, SwRowArray *array)
{
	uint32 length = pg_hton32(array->count);

	if (shape->binary)
		memcpy(array->data.data + ARRAY_LENGTH_OFFSET, &length, sizeof(length));
	else
		array->data.data[array->data.len - 1] = '}';
}

/* The command's SQL gives the type. */
void
sw_replica_add_parameter(SwCommand *command, const char *value, int length, bool binary)
{
	SwParams *params = &command->params;

	if (params->count == 0)
	{
		sw_params_init(params, MAX_PARAMETERS);
		params->count = 0;
	}
	params->types[params->count] = InvalidOid;
	params->values[params->count] = value;
	params->lengths[params->count] = length;
	params->formats[params->count] = binary;
	params->count++;
}
