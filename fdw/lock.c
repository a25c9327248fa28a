/*
 * Row locks by ctid, in the order of the rows, and on no more of them than one server would lock.
 *
 * After waiting for another writer, a worker rechecks the row's new version. Not every release
 * repeats a test that it used to find the row, so the ctid is also tested by a function: a lock is
 * then either on the very version asked for, or not taken, and we follow the chain of versions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "arrays.h"
#include "catalog.h"
#include "decoder.h"
#include "lock.h"
#include "moves.h"
#include "router.h"

static const char *const strengths[] = {[LockTupleExclusive] = "UPDATE",
										[LockTupleNoKeyExclusive] = "NO KEY UPDATE",
										[LockTupleShare] = "SHARE",
										[LockTupleKeyShare] = "KEY SHARE"};
static const LockTupleMode modes_of_marks[] = {[ROW_MARK_EXCLUSIVE] = LockTupleExclusive,
											   [ROW_MARK_NOKEYEXCLUSIVE] = LockTupleNoKeyExclusive,
											   [ROW_MARK_SHARE] = LockTupleShare,
											   [ROW_MARK_KEYSHARE] = LockTupleKeyShare};
static const char *const wait_policies[] = {
	[LockWaitBlock] = "", [LockWaitSkip] = " SKIP LOCKED", [LockWaitError] = " NOWAIT"};

const char *
sw_lock_strength_sql(LockTupleMode mode)
{
	return strengths[mode];
}

/* Starts a query whose parameter is the ctid. */
static SwRequest *
ask_about(const SwRowLock *lock, const char *sql, ItemPointerData tid)
{
	SwCommand command = {.sql = sql, .flags = SW_COMMAND_PREPARE};

	sw_params_init(&command.params, 1);
	sw_params_set(&command.params, 0, TIDOID, PointerGetDatum(&tid), false);
	return sw_remote_start(lock->shard->node_id, NULL, SW_INTENT_LOCK, &command);
}

static bool
lock_version(const SwRowLock *lock, const char *table, ItemPointerData tid, TupleTableSlot *slot)
{
	StringInfoData sql;
	SwDecoder decoder;

	sw_stored_row_decoder(&decoder, lock->relation);
	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT ");
	sw_stored_row_append(&sql, lock->relation, true);
	appendStringInfo(&sql, " FROM %s WHERE ctid = $1 AND pg_catalog.tideq(ctid, $1) FOR %s%s",
					 table, strengths[lock->mode], wait_policies[lock->wait]);

	SwRequest *request = ask_about(lock, sql.data, tid);
	const SwRow *row = sw_request_next(request);

	if (row != NULL)
		sw_decoder_store(&decoder, row, slot);
	(void) sw_request_finish(request);
	return row != NULL;
}

/*
 * Moves the ctid on to the row's latest version, and returns whether this transaction made that. It
 * did if the version is visible while its xmin, here widened to 64 bits, is still in progress. The
 * CASEs keep that test from old rows, whose xmin may have wrapped around.
 */
static bool
find_latest(const SwRowLock *lock, const char *table, ItemPointerData *tid)
{
	SwRequest *request = ask_about(
		lock,
		psprintf("SELECT id, CASE WHEN id = $1 THEN false ELSE EXISTS (SELECT FROM %s t, "
				 "pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot()) x(recent) "
				 "WHERE t.ctid = l.id AND CASE WHEN t.ctid = l.id THEN "
				 "pg_catalog.pg_xact_status((x.recent::pg_catalog.text::bigint + "
				 "pg_catalog.age(x.recent::pg_catalog.xid) - pg_catalog.age(t.xmin))"
				 "::pg_catalog.text::pg_catalog.xid8) = 'in progress' END) END "
				 "FROM pg_catalog.currtid2(%s, $1) l(id)",
				 table, quote_literal_cstr(table)),
		*tid);
	const SwRow *row = sw_request_next(request);
	bool is_own = row->values[1][0] != 0;
	SwCodec codec;

	sw_codec_init(&codec, TIDOID);
	*tid = *(ItemPointer) DatumGetPointer(sw_codec_decode(&codec, row->values[0], row->lengths[0]));
	(void) sw_request_finish(request);
	return is_own;
}

SwLockOutcome
sw_lock_latest_version(const SwRowLock *lock, TupleTableSlot *slot)
{
	char *table = sw_catalog_quoted_name(lock->shard->node_id, &lock->shard->remote);
	ItemPointerData tid = lock->tid;

	ExecClearTuple(slot);
	while (!lock_version(lock, table, tid, slot))
	{
		ItemPointerData missed = tid;

		CHECK_FOR_INTERRUPTS();
		if (find_latest(lock, table, &tid))
			return SW_ROW_SELF_UPDATED;
		if (ItemPointerEquals(&tid, &missed))
			return SW_ROW_GONE;
	}
	return SW_ROW_LOCKED;
}

/* What a row mark needs, beside what stands in for its table. */
typedef struct MarkState
{
	Relation table;
	MemoryContext memory; /* of the row that was locked last */
	uint64 moves_before;
	SwRouter *router; /* for a root */

	List *expected; /* of the rows that come next, if those are known */
	int next;		/* the position in it of the next row */
	int tried;		/* the rows before this position have been asked for together with others */
	int64 taken;
} MarkState;

typedef struct Expected
{
	SwRowLock lock;
	bool locked; /* in the version that was read */
} Expected;

static SwRowLock
describe_lock(const ExecRowMark *mark, Datum row_id)
{
	const MarkState *state = mark->ermExtra;
	const SwTable *table = sw_catalog_table(mark->relid);
	HeapTupleHeader id = DatumGetHeapTupleHeader(row_id);
	SwRowLock lock = {
		.relation = state->table, .mode = modes_of_marks[mark->markType], .wait = mark->waitPolicy};
	bool isnull;

	lock.tid = *(ItemPointer) DatumGetPointer(GetAttributeByNum(id, 1, &isnull));
	if (table->is_root)
		table = sw_catalog_table(sw_router_find_value(
			state->router, GetAttributeByNum(id, HeapTupleHeaderGetNatts(id), &isnull), false));

	Datum key = table->key != InvalidAttrNumber ? GetAttributeByNum(id, 2, &isnull) : 0;

	lock.shard = &table->shards[sw_catalog_shard_of_key(table, key, isnull)];
	return lock;
}

void
sw_lock_expect(ExecRowMark *mark, Datum row_id)
{
	MarkState *state = mark->ermExtra;

	if (state->next == list_length(state->expected))
	{
		list_free_deep(state->expected);
		state->expected = NIL;
		state->next = state->tried = 0;
	}
	MemoryContextReset(state->memory);

	MemoryContext caller = MemoryContextSwitchTo(state->memory);
	Expected row = {describe_lock(mark, row_id)};

	MemoryContextSwitchTo(GetMemoryChunkContext(state));
	state->expected = lappend(state->expected, memcpy(palloc(sizeof(row)), &row, sizeof(row)));
	MemoryContextSwitchTo(caller);
}

int64
sw_lock_count_taken(const ExecRowMark *mark)
{
	return ((const MarkState *) mark->ermExtra)->taken;
}

/* The rows are of one shard. Between head and tail stands what locks the row at run.n. */
static SwRequest *
start_locking(const List *rows, const char *head, const char *tail)
{
	const SwRowLock *first = &((const Expected *) linitial(rows))->lock;
	const SwShard *shard = first->shard;
	SwCommand command = {.sql =
							 psprintf("%s, LATERAL (SELECT FROM %s t WHERE t.ctid = $1[run.n] "
									  "AND pg_catalog.tideq(t.ctid, $1[run.n]) FOR %s%s) locked%s",
									  head, sw_catalog_quoted_name(shard->node_id, &shard->remote),
									  strengths[first->mode], wait_policies[first->wait], tail),
						 .flags = SW_COMMAND_PREPARE};
	SwArray tids;
	ListCell *cell;

	sw_array_init(&tids, TIDOID);
	foreach(cell, rows)
		sw_array_add(&tids, PointerGetDatum(&((Expected *) lfirst(cell))->lock.tid), false);
	sw_params_init(&command.params, 1);
	sw_array_bind(&tids, &command.params, 0);
	return sw_remote_start(shard->node_id, NULL, SW_INTENT_LOCK, &command);
}

static const SwShard *
shard_of(const List *rows, int position)
{
	return ((const Expected *) list_nth(rows, position))->lock.shard;
}

static List *
run_from(const List *rows, int first)
{
	List *run = NIL;

	for (int i = first; i < list_length(rows) && shard_of(rows, i) == shard_of(rows, first); i++)
		run = lappend(run, list_nth(rows, i));
	return run;
}

/*
 * Locks the expected rows that follow each other in one shard. The recursion keeps their order, and
 * ends at the first that has changed: to lock that one after the rest could deadlock with a
 * statement that goes through the same rows.
 */
static void
lock_run(MarkState *state)
{
	List *run = run_from(state->expected, state->next);

	if (list_length(run) == 1)
		return;

	int count = (int) sw_request_finish(
		start_locking(run, "WITH RECURSIVE run(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM run",
					  ") SELECT FROM run OFFSET 1"));

	for (int i = 0; i < count; i++)
		((Expected *) list_nth(run, i))->locked = true;
	state->tried = state->next + count;
}

static int
compare_shards(const ListCell *left, const ListCell *right)
{
	uintptr_t one = (uintptr_t) ((const Expected *) lfirst(left))->lock.shard;
	uintptr_t other = (uintptr_t) ((const Expected *) lfirst(right))->lock.shard;

	return (one > other) - (one < other);
}

/* Locks that never wait cannot deadlock, so their order does not matter. */
static void
lock_all(MarkState *state)
{
	List *rows = list_copy_tail(state->expected, state->next);
	List *runs = NIL;
	List *requests = NIL;
	ListCell *run;
	ListCell *request;
	SwCodec position;

	list_sort(rows, compare_shards);
	for (int first = 0; first < list_length(rows); first += list_length(llast(runs)))
	{
		runs = lappend(runs, run_from(rows, first));
		requests = lappend(
			requests,
			start_locking(llast(runs),
						  "SELECT run.n FROM pg_catalog.generate_subscripts($1, 1) run(n)", ""));
	}
	sw_codec_init(&position, INT4OID);
	forboth(run, runs, request, requests)
	{
		for (const SwRow *row; (row = sw_request_next(lfirst(request))) != NULL;)
		{
			int n = DatumGetInt32(sw_codec_decode(&position, row->values[0], row->lengths[0]));

			((Expected *) list_nth(lfirst(run), n - 1))->locked = true;
		}
		(void) sw_request_finish(lfirst(request));
	}
	state->tried = list_length(state->expected);
}

/* Is the next row now locked, in the version that was read? */
static bool
lock_as_expected(MarkState *state)
{
	if (state->next == list_length(state->expected))
		return false;

	const Expected *row = list_nth(state->expected, state->next);

	if (state->next >= state->tried && row->lock.wait == LockWaitBlock)
		lock_run(state);
	else if (state->next >= state->tried)
		lock_all(state);
	state->next++;
	return row->locked;
}

static void
lock_marked_row(EState *estate, ExecRowMark *mark, Datum row_id, TupleTableSlot *slot,
				bool *updated)
{
	MarkState *state = mark->ermExtra;

	MemoryContextReset(state->memory);

	MemoryContext caller = MemoryContextSwitchTo(state->memory);

	/* No other table is being locked, so nothing will recheck this row and read the slot. */
	if (lock_as_expected(state))
	{
		state->taken++;
		*updated = false;
		ExecStoreAllNullTuple(slot);
		MemoryContextSwitchTo(caller);
		return;
	}

	SwRowLock lock = describe_lock(mark, row_id);
	SwLockOutcome outcome = sw_lock_latest_version(&lock, slot);
	bool found = outcome == SW_ROW_LOCKED;

	/* SKIP LOCKED could as well have met the row while it was being moved. */
	if (outcome == SW_ROW_GONE && lock.wait != LockWaitSkip)
		sw_moves_check(sw_catalog_table(mark->relid)->family, state->moves_before);
	state->taken += found;
	*updated = found && !ItemPointerEquals(&slot->tts_tid, &lock.tid);
	MemoryContextSwitchTo(caller);
}

void
sw_lock_set_callbacks(FdwRoutine *routine)
{
	routine->RefetchForeignRow = lock_marked_row;
}

/* LockRows calls a wrapper only for a foreign table, so it is shown one with the same columns. */
static Relation
make_stand_in(Relation table)
{
	Relation stand_in = palloc0(sizeof(RelationData));

	stand_in->rd_id = RelationGetRelid(table);
	stand_in->rd_att = CreateTupleDescCopy(RelationGetDescr(table));
	stand_in->rd_rel = memcpy(palloc(sizeof(FormData_pg_class)), table->rd_rel, CLASS_TUPLE_SIZE);
	stand_in->rd_rel->relkind = RELKIND_FOREIGN_TABLE;
	stand_in->rd_fdwroutine = makeNode(FdwRoutine);
	sw_lock_set_callbacks(stand_in->rd_fdwroutine);
	return stand_in;
}

void
sw_lock_prepare_scan(ScanState *scan)
{
	EState *estate = scan->ps.state;
	ExecRowMark *mark = ExecFindRowMark(estate, ((Scan *) scan->ps.plan)->scanrelid, true);

	if (mark == NULL || !RowMarkRequiresRowShareLock(mark->markType) || mark->ermExtra != NULL)
		return;

	MarkState *state = palloc0(sizeof(MarkState));

	state->table = mark->relation;
	state->moves_before = sw_moves_mark(sw_catalog_table(mark->relid)->family);
	if (sw_catalog_table(mark->relid)->is_root)
		state->router = sw_router_create(mark->relid, RowShareLock);
	state->memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright lock", ALLOCSET_DEFAULT_SIZES);
	mark->ermExtra = state;
	mark->relation = make_stand_in(state->table);
}
