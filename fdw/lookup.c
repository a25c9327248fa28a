/*
 * Fetches and remembers a correlated scan's rows for many sets of values.
 *
 * An answer holds for the whole statement, which has one snapshot. Answers are forgotten when they
 * outgrow the memory of a hash table, and a set of values without one is asked for in the usual
 * way.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "arrays.h"
#include "lookup.h"

typedef struct Answer
{
	StringInfo key; /* the values that vary, encoded */
	bool complete;
	List *rows;

	/* Until it is complete: */
	NullableDatum *values; /* by parameter */
	List *node_ids;
} Answer;

struct SwLookups
{
	SwStream *stream;
	SwDispatch *dispatch;
	SwCodec *codecs; /* by parameter */
	StringInfoData key;
	TupleTableSlot *decoded;
	TupleTableSlot *stored[2];

	MemoryContext memory; /* holds what follows */
	HTAB *answers;
	List *wanted;

	bool searched; /* for the present values */
	const Answer *answer;
	int next_row;
};

static uint32
hash_key(const void *key, Size size)
{
	const StringInfoData *bytes = *(const StringInfo *) key;

	return hash_bytes((const unsigned char *) bytes->data, bytes->len);
}

static int
compare_keys(const void *left_key, const void *right_key, Size size)
{
	const StringInfoData *left = *(const StringInfo *) left_key;
	const StringInfoData *right = *(const StringInfo *) right_key;

	return left->len != right->len || memcmp(left->data, right->data, left->len) != 0;
}

static void
forget_answers(SwLookups *lookups)
{
	HASHCTL control = {.keysize = sizeof(StringInfo),
					   .entrysize = sizeof(Answer),
					   .hash = hash_key,
					   .match = compare_keys,
					   .hcxt = lookups->memory};

	MemoryContextReset(lookups->memory);
	lookups->wanted = NIL;
	lookups->answers = hash_create("shardwright answers", 256, &control,
								   HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
}

static bool
outgrows(const SwLookups *lookups, Size limit)
{
	return MemoryContextMemAllocated(lookups->memory, true) > limit;
}

static Oid
type_of(const SwLookups *lookups, int position)
{
	return exprType((Node *) lookups->dispatch->values[position].expr);
}

SwLookups *
sw_lookup_begin(SwStream *stream, TupleDesc shape)
{
	SwLookups *lookups = palloc0(sizeof(SwLookups));
	SwDispatch *dispatch = stream->dispatch;
	EState *estate = dispatch->owner->state;

	lookups->stream = stream;
	lookups->dispatch = dispatch;
	lookups->codecs = palloc(dispatch->query.param_count * sizeof(SwCodec));
	for (int i = 0; i < dispatch->query.param_count; i++)
		sw_codec_init(&lookups->codecs[i], type_of(lookups, i));
	initStringInfo(&lookups->key);
	lookups->decoded = ExecInitExtraTupleSlot(estate, shape, &TTSOpsVirtual);
	for (size_t i = 0; i < lengthof(lookups->stored); i++)
		lookups->stored[i] = ExecInitExtraTupleSlot(estate, shape, &TTSOpsMinimalTuple);
	lookups->memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright lookups", ALLOCSET_DEFAULT_SIZES);
	forget_answers(lookups);
	estate->es_param_exec_vals[dispatch->query.lookup_slot].value = PointerGetDatum(lookups);
	return lookups;
}

/* Evaluates the scan's values, in the memory of its run, and finds the answer for them. */
static Answer *
find_answer(SwLookups *lookups)
{
	SwDispatch *dispatch = lookups->dispatch;
	MemoryContext caller = MemoryContextSwitchTo(dispatch->memory);
	StringInfo key = &lookups->key;

	dispatch->running = true;
	resetStringInfo(key);
	for (int i = 0; i < dispatch->query.param_count; i++)
	{
		int start = key->len;
		Datum value;
		bool isnull;

		if (!dispatch->values[i].varies)
			continue;
		(void) sw_dispatch_value(i, &value, &isnull, dispatch);
		if (!isnull)
			sw_codec_encode(&lookups->codecs[i], value, key);
		pq_sendint32(key, isnull ? -1 : key->len - start);
	}
	MemoryContextSwitchTo(caller);
	return hash_search(lookups->answers, &key, HASH_FIND, NULL);
}

void
sw_lookup_restart(SwLookups *lookups)
{
	lookups->searched = false;
}

bool
sw_lookup_has_answer(SwLookups *lookups)
{
	if (!lookups->searched)
	{
		lookups->answer = find_answer(lookups);
		lookups->searched = true;
		lookups->next_row = 0;
	}
	return lookups->answer != NULL && lookups->answer->complete;
}

static TupleTableSlot *
read_back(SwLookups *lookups, int slot, MinimalTuple row)
{
	slot_getallattrs(ExecStoreMinimalTuple(row, lookups->stored[slot], false));
	return lookups->stored[slot];
}

TupleTableSlot *
sw_lookup_next(SwLookups *lookups, TupleTableSlot *slot)
{
	if (lookups->next_row == list_length(lookups->answer->rows))
		return ExecClearTuple(slot);
	sw_stream_borrow(slot,
					 read_back(lookups, 0, list_nth(lookups->answer->rows, lookups->next_row++)));
	return slot;
}

static void
add_wanted(SwLookups *lookups)
{
	SwDispatch *dispatch = lookups->dispatch;
	MemoryContext caller = MemoryContextSwitchTo(dispatch->memory);

	sw_dispatch_choose_tasks(dispatch);
	MemoryContextSwitchTo(lookups->memory);

	StringInfo key = palloc0(sizeof(StringInfoData));

	key->len = lookups->key.len;
	key->data = memcpy(palloc(key->len), lookups->key.data, key->len);

	Answer *answer = hash_search(lookups->answers, &key, HASH_ENTER, NULL);

	*answer = (Answer){.key = key,
					   .values = palloc0(dispatch->query.param_count * sizeof(NullableDatum))};
	for (int i = 0; i < dispatch->query.param_count; i++)
	{
		const SwValue *value = &dispatch->values[i];
		int16 length;
		bool by_value;

		answer->values[i].isnull = !value->varies || value->isnull;
		get_typlenbyval(type_of(lookups, i), &length, &by_value);
		if (!answer->values[i].isnull)
			answer->values[i].value = datumCopy(value->datum, by_value, length);
	}
	for (int i = 0; i < dispatch->task_count; i++)
		answer->node_ids = lappend_int(answer->node_ids, dispatch->tasks[i].node_id);
	lookups->wanted = lappend(lookups->wanted, answer);
	MemoryContextSwitchTo(caller);
}

/* The scan is between two outer rows, and will be restarted before it is read again. */
void
sw_lookup_want(SwLookups *lookups)
{
	lookups->searched = false;
	if (lookups->wanted == NIL && outgrows(lookups, get_hash_memory_limit() / 2))
		forget_answers(lookups);
	sw_dispatch_stop(lookups->dispatch);
	if (find_answer(lookups) == NULL)
		add_wanted(lookups);
	sw_dispatch_stop(lookups->dispatch);
}

typedef struct Inquiry
{
	List *answers;
	SwRequest *request;
	SwTraffic *traffic;
} Inquiry;

static void
bind_value(SwLookups *lookups, List *answers, SwParams *params, int position)
{
	SwArray array;
	ListCell *cell;

	if (!lookups->dispatch->values[position].varies)
	{
		Datum value;
		bool isnull;

		(void) sw_dispatch_value(position, &value, &isnull, lookups->dispatch);
		sw_params_set(params, position, type_of(lookups, position), value, isnull);
		return;
	}
	sw_array_init(&array, type_of(lookups, position));
	foreach(cell, answers)
	{
		const NullableDatum *value = &((Answer *) lfirst(cell))->values[position];

		sw_array_add(&array, value->value, value->isnull);
	}
	sw_array_bind(&array, params, position);
}

static Inquiry
inquire(SwLookups *lookups, int node_id)
{
	SwDispatch *dispatch = lookups->dispatch;
	SwTask task = {.node_id = node_id, .shard = SW_SEVERAL_SHARDS, .shards = ~(SwShardSet) 0};
	Inquiry inquiry = {0};
	ListCell *cell;

	foreach(cell, lookups->wanted)
	{
		if (list_member_int(((Answer *) lfirst(cell))->node_ids, node_id))
			inquiry.answers = lappend(inquiry.answers, lfirst(cell));
	}
	if (inquiry.answers == NIL)
		return inquiry;

	SwCommand command = {.sql = sw_dispatch_sql(dispatch, &dispatch->query.lookup_sql, &task),
						 .flags = SW_COMMAND_STREAM | sw_dispatch_shard_flags(dispatch, &task)};

	sw_params_init(&command.params, dispatch->query.param_count);
	for (int i = 0; i < dispatch->query.param_count; i++)
		bind_value(lookups, inquiry.answers, &command.params, i);
	inquiry.traffic = sw_traffic_start(&dispatch->traffic, dispatch->owner, node_id);
	inquiry.request = sw_remote_start(node_id, dispatch->snapshot, SW_INTENT_READ, &command);
	return inquiry;
}

/* False if the rows outgrow the memory that they may have. */
static bool
collect(SwLookups *lookups, const Inquiry *inquiry, MemoryContext row_memory)
{
	SwCodec position;

	sw_codec_init(&position, INT4OID);
	for (const SwRow *row; (row = sw_request_next(inquiry->request)) != NULL;)
	{
		int last = row->count - 1;
		Answer *answer = list_nth(
			inquiry->answers,
			DatumGetInt32(sw_codec_decode(&position, row->values[last], row->lengths[last])) - 1);
		MemoryContext caller = MemoryContextSwitchTo(row_memory);

		sw_traffic_count(inquiry->traffic, row);
		sw_decoder_store(&lookups->stream->decoder, row, lookups->decoded);
		MemoryContextSwitchTo(lookups->memory);
		answer->rows = lappend(answer->rows, ExecCopySlotMinimalTuple(lookups->decoded));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_memory);
		if (outgrows(lookups, get_hash_memory_limit()))
			return false;
	}
	(void) sw_request_finish(inquiry->request);
	return true;
}

static int
compare_rows(const void *left, const void *right, void *arg)
{
	SwLookups *lookups = arg;

	return sw_stream_compare(lookups->stream,
							 read_back(lookups, 0, lfirst((const ListCell *) left)),
							 read_back(lookups, 1, lfirst((const ListCell *) right)));
}

static void
complete_wanted(SwLookups *lookups)
{
	ListCell *cell;

	foreach(cell, lookups->wanted)
	{
		Answer *answer = lfirst(cell);

		answer->complete = true;
		if (answer->rows != NIL && lookups->dispatch->query.merge_keys != NIL)
			qsort_arg(answer->rows->elements, list_length(answer->rows), sizeof(ListCell),
					  compare_rows, lookups);
	}
	lookups->wanted = NIL;
}

bool
sw_lookup_fetch(SwLookups *lookups)
{
	SwDispatch *dispatch = lookups->dispatch;
	List *nodes = dispatch->spread->node_ids;

	/* The prepared statement is quicker for one. */
	if (list_length(lookups->wanted) == 1)
		(void) hash_search(lookups->answers, &((Answer *) linitial(lookups->wanted))->key,
						   HASH_REMOVE, NULL);
	if (list_length(lookups->wanted) <= 1)
	{
		lookups->wanted = NIL;
		return true;
	}

	MemoryContext caller = MemoryContextSwitchTo(dispatch->memory);
	MemoryContext row_memory =
		AllocSetContextCreate(dispatch->memory, "shardwright row", ALLOCSET_DEFAULT_SIZES);
	Inquiry *inquiries = palloc(list_length(nodes) * sizeof(Inquiry));
	bool fits = true;

	for (int i = 0; i < list_length(nodes); i++)
		inquiries[i] = inquire(lookups, list_nth_int(nodes, i));
	sw_snapshot_sent(dispatch->snapshot);
	for (int i = 0; i < list_length(nodes); i++)
	{
		if (inquiries[i].request == NULL)
			continue;
		fits = fits && collect(lookups, &inquiries[i], row_memory);
		if (!fits)
			sw_request_abandon(inquiries[i].request);
		sw_traffic_stop(inquiries[i].traffic, 0);
	}
	if (fits)
		complete_wanted(lookups);
	else
		forget_answers(lookups);
	MemoryContextSwitchTo(caller);
	sw_dispatch_stop(dispatch);
	return fits;
}
