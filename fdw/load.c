/*
 * Routes rows and writes them in COPY's binary format, or as text if a column's type needs that.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog.h"
#include "codec.h"
#include "copy_split.h"
#include "load_feed.h"
#include "ship.h"

typedef struct LoadedColumn
{
	int position; /* in a slot */
	SwCodec codec;
} LoadedColumn;

struct SwLoader
{
	MemoryContext memory;
	MemoryContext row_memory;
	const SwTable *table;
	SwFeed *feed;
	bool binary;
	int column_count;
	LoadedColumn *columns;
	uint64 rows;
};

static const SwCopyDialect text_dialect = {
	.delimiter = '\t', .null_marker = "\\N", .null_length = 2};

void
sw_load_init_text_codec(SwCodec *codec, Oid type)
{
	sw_codec_init(codec, type);
	codec->form = SW_WIRE_TEXT;
}

static void
choose_codecs(SwLoader *loader, Relation relation, const List *attnums)
{
	loader->binary = true;
	loader->column_count = list_length(attnums);
	loader->columns = palloc(loader->column_count * sizeof(LoadedColumn));
	for (int i = 0; i < loader->column_count; i++)
	{
		LoadedColumn *column = &loader->columns[i];

		column->position = list_nth_int(attnums, i) - 1;
		sw_codec_init(&column->codec,
					  TupleDescAttr(RelationGetDescr(relation), column->position)->atttypid);
		if (column->codec.form == SW_WIRE_TEXT)
			loader->binary = false;
	}
	for (int i = 0; !loader->binary && i < loader->column_count; i++)
		sw_load_init_text_codec(&loader->columns[i].codec, loader->columns[i].codec.type);
}

static SwLoader *
begin(Relation relation, const SwTable *table, const List *replicas, List *columns, bool ordered)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright loader", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	SwLoader *loader = palloc0(sizeof(SwLoader));
	SwFeedFormat format = {.table = table, .columns = columns, .options = "", .ordered = ordered};

	loader->memory = memory;
	loader->row_memory =
		AllocSetContextCreate(memory, "shardwright loaded row", ALLOCSET_DEFAULT_SIZES);
	loader->table = table != NULL ? table : sw_catalog_table(RelationGetRelid(relation));
	if (loader->table == NULL)
		elog(ERROR, "table \"%s\" has no shards to load", RelationGetRelationName(relation));
	choose_codecs(loader, relation, format.columns);
	format.binary = loader->binary;
	loader->feed = sw_feed_begin(relation, replicas, &format);
	MemoryContextSwitchTo(caller);
	return loader;
}

SwLoader *
sw_load_begin(Relation relation)
{
	return begin(relation, NULL, NIL, sw_ship_written_columns(relation), false);
}

SwLoader *
sw_load_begin_columns(Relation relation, List *columns, bool ordered)
{
	return begin(relation, NULL, NIL, columns, ordered);
}

SwLoader *
sw_load_begin_replicas(Relation relation, const List *node_ids)
{
	return begin(relation, NULL, node_ids, sw_ship_written_columns(relation), false);
}

SwLoader *
sw_load_begin_layout(Relation relation, const SwTable *table, const List *replicas)
{
	return begin(relation, table, replicas, sw_ship_written_columns(relation), false);
}

static void
write_binary(SwLoader *loader, const TupleTableSlot *slot, StringInfo out)
{
	pq_sendint16(out, loader->column_count);
	for (int i = 0; i < loader->column_count; i++)
	{
		LoadedColumn *column = &loader->columns[i];

		sw_codec_encode_field(&column->codec, slot->tts_values[column->position],
							  slot->tts_isnull[column->position], out);
	}
}

char *
sw_load_text(SwCodec *codec, Datum value)
{
	StringInfoData text;

	initStringInfo(&text);
	sw_codec_encode(codec, value, &text);
	return text.data;
}

static void
write_text(SwLoader *loader, const TupleTableSlot *slot, StringInfo out)
{
	for (int i = 0; i < loader->column_count; i++)
	{
		LoadedColumn *column = &loader->columns[i];
		char *text = NULL;

		if (!slot->tts_isnull[column->position])
			text = sw_load_text(&column->codec, slot->tts_values[column->position]);
		sw_load_append_field(out, &text_dialect, text,
							 i == loader->column_count - 1 ? '\n' : text_dialect.delimiter);
	}
}

void
sw_load_append_field(StringInfo out, const SwCopyDialect *dialect, const char *value, char end)
{
	enlargeStringInfo(out, (int) Min(sw_split_written_size(dialect, value), MaxAllocSize));
	out->len += (int) sw_split_write_field(dialect, value, out->data + out->len);
	appendStringInfoChar(out, end);
}

void
sw_load_line(SwLoader *loader, TupleTableSlot *slot, uint64 line)
{
	MemoryContext caller = MemoryContextSwitchTo(loader->row_memory);
	AttrNumber key = loader->table->key;
	int shard = 0;

	slot_getallattrs(slot);
	if (key != InvalidAttrNumber)
		shard = sw_catalog_shard_of_key(loader->table, slot->tts_values[key - 1],
										slot->tts_isnull[key - 1]);

	StringInfo out = sw_feed_begin_row(loader->feed, shard);

	if (loader->binary)
		write_binary(loader, slot, out);
	else
		write_text(loader, slot, out);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(loader->row_memory);
	loader->rows++;
	sw_feed_end_row(loader->feed, &(SwOrigin){.line = line, .length = -1});
}

void
sw_load_row(SwLoader *loader, TupleTableSlot *slot)
{
	sw_load_line(loader, slot, 0);
}

SwFeed *
sw_load_feed(SwLoader *loader)
{
	return loader->feed;
}

uint64
sw_load_finish(SwLoader *loader)
{
	uint64 rows = loader->rows;

	sw_feed_flush(loader->feed);
	MemoryContextDelete(loader->memory);
	return rows;
}
