/*
 * The fast path of COPY FROM in binary: whole rows go from core's buffer to the loader's feed.
 *
 * Nothing here can fail on a bad row. Whatever looks wrong, or is cut off by the end of the buffer,
 * is left for the general path, which runs in turn with this one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/copyfrom_internal.h"
#include "executor/executor.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"
#include "utils/uuid.h"

#include "catalog.h"
#include "copy_from.h"

typedef struct BinaryDefault
{
	AttrNumber attnum;
	ExprState *expression;
	SwCodec codec;
} BinaryDefault;

struct SwBinaryForwarder
{
	CopyFromState input;
	ExprContext *context;
	const SwTable *table;
	SwLoader *loader;
	int key_field; /* -1 if the key is no field */
	SwCodec key_codec;
	BinaryDefault *defaults;
};

bool
sw_binary_can_read_key(Oid type, int32 typmod)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == UUIDOID ||
		   ((type == TEXTOID || type == VARCHAROID) && typmod < 0);
}

SwBinaryForwarder *
sw_binary_begin(CopyFromState input, ExprContext *context, bool ordered)
{
	SwBinaryForwarder *forwarder = palloc0(sizeof(SwBinaryForwarder));
	List *columns = list_copy(input->attnumlist);

	forwarder->input = input;
	forwarder->context = context;
	forwarder->table = sw_catalog_table(RelationGetRelid(input->rel));
	forwarder->key_field = -1;
	for (int field = 0; field < list_length(columns); field++)
	{
		if (list_nth_int(columns, field) == forwarder->table->key)
		{
			forwarder->key_field = field;
			sw_codec_init(&forwarder->key_codec, forwarder->table->key_type);
		}
	}
	forwarder->defaults = palloc(input->num_defaults * sizeof(BinaryDefault));
	for (int i = 0; i < input->num_defaults; i++)
	{
		BinaryDefault *entry = &forwarder->defaults[i];
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(input->rel), input->defmap[i]);
		Node *expression = build_column_default(input->rel, column->attnum);

		entry->attnum = column->attnum;
		entry->expression = ExecInitExpr(expression_planner((Expr *) expression), NULL);
		sw_codec_init(&entry->codec, column->atttypid);
		columns = lappend_int(columns, column->attnum);
	}
	forwarder->loader = sw_load_begin_columns(input->rel, columns, ordered);
	return forwarder;
}

SwLoader *
sw_binary_loader(SwBinaryForwarder *forwarder)
{
	return forwarder->loader;
}

/* Returns -1 if the key is malformed. */
static int
shard_of_field(SwBinaryForwarder *forwarder, SwRawField field)
{
	SwCodec *codec = &forwarder->key_codec;
	int length = (int) field.length;

	if (field.start == NULL)
		return sw_catalog_shard_of_key(forwarder->table, 0, true);
	if (codec->form == SW_WIRE_BYTES
			? !pg_verifymbstr(field.start, length, true)
			: length != (codec->type == UUIDOID ? UUID_LEN : codec->length))
		return -1;

	Datum key = codec->type == UUIDOID ? PointerGetDatum(field.start)
									   : sw_codec_decode(codec, field.start, length);

	return sw_catalog_shard_of_key(forwarder->table, key, false);
}

/* Returns the row's shard, which a default decides if it is the key. */
static int
write_defaults(SwBinaryForwarder *forwarder, StringInfo out, int shard)
{
	for (int i = 0; i < forwarder->input->num_defaults; i++)
	{
		BinaryDefault *entry = &forwarder->defaults[i];
		bool isnull;
		Datum value = ExecEvalExpr(entry->expression, forwarder->context, &isnull);

		sw_codec_encode_field(&entry->codec, value, isnull, out);
		if (entry->attnum == forwarder->table->key)
			shard = sw_catalog_shard_of_key(forwarder->table, value, isnull);
	}
	return shard;
}

static bool
forward_row(SwBinaryForwarder *forwarder)
{
	CopyFromState input = forwarder->input;
	SwFeed *feed = sw_load_feed(forwarder->loader);
	const char *row = input->raw_buf + input->raw_buf_index;
	int fields = list_length(input->attnumlist);
	SwRawField key = {0};
	int size =
		(int) sw_split_binary_row(row, RAW_BUF_BYTES(input), fields, forwarder->key_field, &key);
	int shard = size > 0 ? shard_of_field(forwarder, key) : -1;
	StringInfoData defaults;

	if (shard < 0)
		return false;
	input->raw_buf_index += size;
	input->cur_lineno++;
	initStringInfo(&defaults);

	StringInfo out = sw_feed_begin_row(feed, write_defaults(forwarder, &defaults, shard));

	pq_sendint16(out, fields + input->num_defaults);
	appendBinaryStringInfoNT(out, row + sizeof(int16), size - (int) sizeof(int16));
	appendBinaryStringInfoNT(out, defaults.data, defaults.len);
	sw_feed_end_row(feed, &(SwOrigin){.line = input->cur_lineno, .length = -1});
	return true;
}

int
sw_binary_forward_buffered(SwBinaryForwarder *forwarder)
{
	MemoryContext caller = MemoryContextSwitchTo(forwarder->context->ecxt_per_tuple_memory);
	int rows = 0;

	for (; forward_row(forwarder); rows++)
		ResetExprContext(forwarder->context);
	MemoryContextSwitchTo(caller);
	return rows;
}
