/*
 * The mover: joins a source of rows to a target.
 *
 * Rows that go from shards to shards are relayed as they came, with only the key decoded.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "decoder.h"
#include "load_feed.h"
#include "move.h"
#include "point.h"
#include "progress.h"
#include "ship.h"

/* Rows wait until the round's reads have ended. Beyond this, those reads go to a file instead. */
#define MOST_HELD_BYTES (SW_ROUND_BYTES * 3 / 2)

/* Small shards are gathered over several rounds. */
#define FEWEST_SENT_BYTES (SW_ROUND_BYTES / 2)

typedef struct Mover
{
	const SwMove *move;
	MemoryContext row_memory;
	SwLoader *loader;
	SwStorer *storer;
	uint64 rows;

	/* For rows from shards. */
	SwDecoder decoder;
	SwRow fields;
	TupleTableSlot *slot;
	int key_field; /* for relaying; -1 without a key */
} Mover;

static void
count_row(Mover *mover, uint64 bytes)
{
	mover->rows++;
	sw_progress_count(1, bytes);
}

static void
report_bad_row(const Mover *mover)
{
	ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("a worker sent a malformed row of table \"%s\"",
						   RelationGetRelationName(mover->move->relation))));
}

/* A codec wants a zero byte after each value, where the next one's length was. */
static void
split_row(Mover *mover, char *row, int length)
{
	SwRow *fields = &mover->fields;
	char *position = row + sizeof(int16);
	const char *end = row + length;

	for (int i = 0; i < fields->count; i++)
	{
		uint32 word;

		if (end - position < (int) sizeof(word))
			report_bad_row(mover);
		memcpy(&word, position, sizeof(word));
		*position = '\0';
		position += sizeof(word);
		fields->lengths[i] = (int32) pg_ntoh32(word);
		fields->values[i] = fields->lengths[i] < 0 ? NULL : position;
		if (fields->lengths[i] > end - position)
			report_bad_row(mover);
		position += Max(fields->lengths[i], 0);
	}
}

static void
store_row(Mover *mover, char *row, int length)
{
	split_row(mover, row, length);
	sw_decoder_store(&mover->decoder, &mover->fields, sw_storer_begin_row(mover->storer));
	sw_storer_end_row(mover->storer, length);
}

static void
load_slot(Mover *mover, TupleTableSlot *slot)
{
	SwTransform *transform = mover->move->transform;

	if (transform != NULL)
		slot = transform->apply(transform, slot);
	if (slot != NULL)
		sw_load_row(mover->loader, slot);
}

static void
load_row(Mover *mover, char *row, int length)
{
	MemoryContext caller = MemoryContextSwitchTo(mover->row_memory);

	split_row(mover, row, length);
	sw_decoder_store(&mover->decoder, &mover->fields, mover->slot);
	MemoryContextSwitchTo(caller);
	load_slot(mover, mover->slot);
	MemoryContextReset(mover->row_memory);
}

static int
shard_of_row(Mover *mover, char *row, int length)
{
	SwRawField field = {0};

	if (sw_split_binary_row(row, length, mover->fields.count, mover->key_field, &field) != length)
		report_bad_row(mover);
	if (field.start == NULL)
		return sw_catalog_shard_of_key(mover->move->to, 0, true);

	MemoryContext caller = MemoryContextSwitchTo(mover->row_memory);
	char *after = row + (field.start - row) + field.length;
	char overwritten = *after;

	*after = '\0';

	Datum key =
		sw_codec_decode(&mover->decoder.codecs[mover->key_field], field.start, (int) field.length);
	int shard = sw_catalog_shard_of_key(mover->move->to, key, false);

	*after = overwritten;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(mover->row_memory);
	return shard;
}

static void
relay_row(Mover *mover, char *row, int length)
{
	SwFeed *feed = sw_load_feed(mover->loader);

	appendBinaryStringInfoNT(sw_feed_begin_row(feed, shard_of_row(mover, row, length)), row,
							 length);
	sw_feed_end_row(feed, &(SwOrigin){.length = -1});
}

static List *
stored_columns(TupleDesc columns)
{
	List *attnums = NIL;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (!column->attisdropped &&
			(!column->attgenerated || column->attgenerated == ATTRIBUTE_GENERATED_STORED))
			attnums = lappend_int(attnums, column->attnum);
	}
	return attnums;
}

/* If one column needs text, the loader sends text. */
static bool
can_relay(const Mover *mover)
{
	for (int i = 0; i < mover->decoder.count; i++)
	{
		if (mover->decoder.codecs[i].form == SW_WIRE_TEXT)
			return false;
	}
	return mover->move->transform == NULL;
}

static SwShardReader *
begin_reading(Mover *mover)
{
	const SwMove *move = mover->move;
	TupleDesc columns =
		move->transform != NULL ? move->transform->old_columns : RelationGetDescr(move->relation);
	List *attnums = move->transform != NULL || move->to == NULL
						? stored_columns(columns)
						: sw_ship_written_columns(move->relation);

	sw_decoder_init(&mover->decoder, columns, attnums);
	mover->fields.count = list_length(attnums);
	mover->fields.values = palloc(mover->fields.count * sizeof(char *));
	mover->fields.lengths = palloc(mover->fields.count * sizeof(int));
	mover->slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(columns), &TTSOpsVirtual);
	mover->key_field = -1;
	for (int i = 0; move->to != NULL && i < mover->fields.count; i++)
	{
		if (list_nth_int(attnums, i) == move->to->key)
			mover->key_field = i;
	}
	return sw_reader_begin(move->from, columns, attnums, move->transform == NULL ? move->to : NULL,
						   move->instant);
}

static void
move_from_shards(Mover *mover)
{
	SwShardReader *reader = begin_reading(mover);
	SwFeed *feed = mover->loader != NULL ? sw_load_feed(mover->loader) : NULL;
	void (*take_row)(Mover *, char *, int) = feed == NULL		? store_row
											 : can_relay(mover) ? relay_row
																: load_row;
	Size held = 0;
	int length;

	if (feed != NULL)
		sw_feed_set_limit(feed, MOST_HELD_BYTES);
	else
		sw_reader_use_one_round(reader);
	while (sw_reader_start_round(reader))
	{
		for (char *row; (row = sw_reader_next(reader, &length)) != NULL; held += length)
		{
			CHECK_FOR_INTERRUPTS();
			take_row(mover, row, length);
			count_row(mover, length);
		}
		if (feed != NULL && held >= FEWEST_SENT_BYTES)
		{
			sw_feed_send(feed);
			held = 0;
		}
		sw_point_pass(SW_POINT_MOVING_ROWS);
	}
	mover->rows += sw_reader_rows_kept(reader);
}

static void
move_from_storage(Mover *mover)
{
	Relation storage = mover->move->from_storage;
	const SwInstant *instant = mover->move->instant;

	/* The transaction's own snapshot could miss rows committed before the caller got its lock. */
	Snapshot snapshot = RegisterSnapshot(instant != NULL ? instant->here : GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(storage, NULL);

	/* Not a synchronized scan, which may start anywhere: rows keep their order. */
	TableScanDesc scan = table_beginscan_strat(storage, snapshot, 0, NULL, true, false);

	sw_feed_keep_open(sw_load_feed(mover->loader));
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		load_slot(mover, slot);
		count_row(mover,
				  TTS_IS_BUFFERTUPLE(slot) ? ((HeapTupleTableSlot *) slot)->tuple->t_len : 0);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	sw_point_pass(SW_POINT_MOVING_ROWS);
}

uint64
sw_move(const SwMove *move)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright mover", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Mover mover = {.move = move};

	Assert(move->from != NULL || move->to != NULL);
	mover.row_memory =
		AllocSetContextCreate(memory, "shardwright moved row", ALLOCSET_DEFAULT_SIZES);
	if (move->to != NULL)
		mover.loader = sw_load_begin_layout(move->relation, move->to, move->replicas);
	else
		mover.storer = sw_storer_begin(move->to_storage);
	if (move->from != NULL)
		move_from_shards(&mover);
	else
		move_from_storage(&mover);
	if (move->to != NULL)
		sw_load_finish(mover.loader);
	else
		sw_storer_finish(mover.storer);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return mover.rows;
}

void
sw_move_to_replicas(Relation relation, List *node_ids)
{
	if (node_ids != NIL)
		sw_move(&(SwMove){.relation = relation,
						  .from_storage = relation,
						  .to = sw_catalog_table(RelationGetRelid(relation)),
						  .replicas = node_ids});
}
