/*
 * The end of a foreign key that is an ordinary table, when the other end is distributed.
 *
 * PostgreSQL's triggers there would ask the workers about each row. They stay, because much of its
 * DDL looks for them, but their WHEN is false. Each has a twin, whose WHEN notes the place of each
 * row that matters, and is true for a statement's first. That one event takes them all. Where
 * keys must take turns, each row has an event.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "changes.h"
#include "condition.h"
#include "foreign_key.h"

PG_FUNCTION_INFO_V1(sw_foreign_key_note_row);
PG_FUNCTION_INFO_V1(sw_foreign_key_fire_twin);

/* A statement's rows are known by its first, since that is all that its event tells. */
typedef struct RowsId
{
	Oid constraint_id;
	ItemPointerData old_row; /* invalid for an insertion */
	ItemPointerData new_row; /* invalid for a deletion */
} RowsId;

typedef struct NotedRows
{
	RowsId id;
	int64 count;
	int64 capacity;
	ItemPointerData (*places)[2];
} NotedRows;

typedef struct Reader
{
	Relation relation;
	const NotedRows *rows;
	int64 position;
	TupleTableSlot *slots[2];
} Reader;

/* What one statement's WHEN keeps between rows. */
typedef struct Noting
{
	bool each_row;
	NotedRows *rows;
	TupleTableSlot *slots[2];
} Noting;

static HTAB *noted = NULL; /* in TopTransactionContext */

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		noted = NULL;
}

void
sw_foreign_key_twin_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
}

/* A twin's two ends are never the same table. */
static SwKeyEnd
end_of(const SwForeignKey *key, Oid relid)
{
	return key->relids[SW_END_CHILD] == relid ? SW_END_CHILD : SW_END_PARENT;
}

static Noting *
begin_noting(FmgrInfo *call, Relation relation, const RowsId *id)
{
	MemoryContext caller = MemoryContextSwitchTo(call->fn_mcxt);
	Noting *noting = palloc0(sizeof(Noting));

	/* Nobody drops these slots, so they must not pin the relation's descriptor. */
	TupleDesc columns = CreateTupleDescCopyConstr(RelationGetDescr(relation));

	for (int i = 0; i < 2; i++)
		noting->slots[i] = MakeSingleTupleTableSlot(columns, table_slot_callbacks(relation));
	MemoryContextSwitchTo(caller);
	noting->each_row =
		end_of(sw_foreign_key_of(id->constraint_id), RelationGetRelid(relation)) == SW_END_PARENT &&
		sw_foreign_key_order_matters(RelationGetRelid(relation),
									 ItemPointerIsValid(&id->new_row) ? CMD_UPDATE : CMD_DELETE);
	return noting;
}

/* An entry that is there already belongs to a statement that has been rolled back. */
static NotedRows *
begin_rows(const RowsId *id)
{
	HASHCTL control = {
		.keysize = sizeof(RowsId), .entrysize = sizeof(NotedRows), .hcxt = TopTransactionContext};

	if (noted == NULL)
		noted = hash_create("shardwright noted rows", 16, &control,
							HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	NotedRows *rows = hash_search(noted, id, HASH_ENTER, NULL);

	rows->count = 0;
	rows->capacity = 1;
	rows->places = MemoryContextAlloc(CurTransactionContext, sizeof(rows->places[0]));
	return rows;
}

static void
note(NotedRows *rows, const RowsId *id)
{
	if (rows->count == rows->capacity)
	{
		rows->capacity *= 2;
		rows->places = repalloc_huge(rows->places, rows->capacity * sizeof(rows->places[0]));
	}
	rows->places[rows->count][0] = id->old_row;
	rows->places[rows->count++][1] = id->new_row;
}

Datum
sw_foreign_key_note_row(PG_FUNCTION_ARGS)
{
	SwConditionCall call = sw_condition_read_call(fcinfo);
	Relation relation = table_open(call.relid, NoLock);
	RowsId id = {PG_GETARG_OID(3), call.old_row, call.new_row};

	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = begin_noting(fcinfo->flinfo, relation, &id);

	Noting *noting = fcinfo->flinfo->fn_extra;
	TupleTableSlot *old_row = sw_changes_fetch(relation, id.old_row, noting->slots[0]);
	TupleTableSlot *new_row = sw_changes_fetch(relation, id.new_row, noting->slots[1]);
	const SwForeignKey *key = sw_foreign_key_of(id.constraint_id);
	bool matters =
		sw_foreign_key_concerns(key, end_of(key, RelationGetRelid(relation)), old_row, new_row);
	bool first = matters && (noting->rows == NULL || noting->each_row);

	ExecClearTuple(noting->slots[0]);
	ExecClearTuple(noting->slots[1]);
	table_close(relation, NoLock);
	if (first)
		noting->rows = begin_rows(&id);
	if (matters)
		note(noting->rows, &id);
	PG_RETURN_BOOL(first);
}

static bool
next_row(void *argument, TupleTableSlot **old_row, TupleTableSlot **new_row)
{
	Reader *reader = argument;

	if (reader->position == reader->rows->count)
		return false;

	ItemPointer places = reader->rows->places[reader->position++];

	*old_row = sw_changes_fetch(reader->relation, places[0], reader->slots[0]);
	*new_row = sw_changes_fetch(reader->relation, places[1], reader->slots[1]);
	return true;
}

static ItemPointerData
place_or_none(const ItemPointerData *place)
{
	ItemPointerData none;

	ItemPointerSetInvalid(&none);
	return place != NULL ? *place : none;
}

static NotedRows *
rows_of(const TriggerData *event)
{
	const ItemPointerData *row = &event->tg_trigslot->tts_tid;
	bool inserts = TRIGGER_FIRED_BY_INSERT(event->tg_event);
	bool updates = TRIGGER_FIRED_BY_UPDATE(event->tg_event);
	RowsId id = {event->tg_trigger->tgconstraint, place_or_none(inserts ? NULL : row),
				 place_or_none(inserts	 ? row
							   : updates ? &event->tg_newslot->tts_tid
										 : NULL)};
	NotedRows *rows = noted != NULL ? hash_search(noted, &id, HASH_FIND, NULL) : NULL;

	if (rows == NULL)
		elog(ERROR, "the rows of trigger \"%s\" are lost", event->tg_trigger->tgname);
	return rows;
}

Datum
sw_foreign_key_fire_twin(PG_FUNCTION_ARGS)
{
	const TriggerData *event = sw_condition_read_event(fcinfo);
	Relation relation = event->tg_relation;
	NotedRows *rows = rows_of(event);
	Reader reader = {
		.relation = relation,
		.rows = rows,
		.slots = {table_slot_create(relation, NULL), table_slot_create(relation, NULL)}};
	SwKeyEnd end = end_of(sw_foreign_key_of(rows->id.constraint_id), RelationGetRelid(relation));

	sw_foreign_key_enforce(rows->id.constraint_id, end,
						   TRIGGER_FIRED_BY_INSERT(event->tg_event)	  ? CMD_INSERT
						   : TRIGGER_FIRED_BY_UPDATE(event->tg_event) ? CMD_UPDATE
																	  : CMD_DELETE,
						   next_row, &reader);
	ExecDropSingleTupleTableSlot(reader.slots[0]);
	ExecDropSingleTupleTableSlot(reader.slots[1]);

	/* A deferred event fires again if the subtransaction in which it did is rolled back. */
	if (!event->tg_trigger->tgdeferrable || !IsSubTransaction())
	{
		pfree(rows->places);
		hash_search(noted, &rows->id, HASH_REMOVE, NULL);
	}
	PG_RETURN_POINTER(NULL);
}
