/*
 * Finds and locks a replica's rows when the table has no key.
 *
 * Rows with the same contents are interchangeable, so a writer takes any that nobody has locked.
 * There are enough of those, as each writer takes only as many as it has locked on the master. But
 * if another writer committed during the search, we could miss its new rows, or follow an update
 * and lock a row that somebody else needs. So searches and commits of one table exclude each
 * other, by a lock on the coordinator. Neither waits for a row while it holds that.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/wait_event.h"

#include "replica.h"

/* Each conflicts with the other, and not with itself. */
#define SEARCH_LOCK ShareLock
#define COMMIT_LOCK RowExclusiveLock

#define RETRY_MILLISECONDS 5

/* The tables without a key that this transaction has written. */
static List *written = NIL;

/* The locks last until the workers have committed too. */
static void
on_transaction_event(XactEvent event, void *arg)
{
	List *tables = written;
	ListCell *cell;

	written = NIL;
	if (event != XACT_EVENT_PRE_COMMIT)
		return;
	list_sort(tables, list_oid_cmp);
	foreach(cell, tables)
		LockDatabaseObject(RelationRelationId, lfirst_oid(cell), 0, COMMIT_LOCK);
}

void
sw_replica_locate_init(void)
{
	/* Callbacks run newest first, so this one runs before the workers prepare. */
	RegisterXactCallback(on_transaction_event, NULL);
}

void
sw_replica_note_write(const SwReplicaShape *shape)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	written = list_append_unique_oid(written, RelationGetRelid(shape->relation));
	MemoryContextSwitchTo(caller);
}

void
sw_replica_begin_search(const SwReplicaShape *shape)
{
	LockDatabaseObject(RelationRelationId, RelationGetRelid(shape->relation), 0, SEARCH_LOCK);
}

void
sw_replica_end_search(const SwReplicaShape *shape)
{
	UnlockDatabaseObject(RelationRelationId, RelationGetRelid(shape->relation), 0, SEARCH_LOCK);
}

void
sw_replica_report_divergence(const SwReplicaShape *shape, int node_id, uint64 expected,
							 uint64 found)
{
	const SwNode *node = sw_catalog_node(node_id);

	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("the replica of table \"%s\" on %s:%d differs from its master",
					RelationGetRelationName(shape->relation), node->host, node->port),
			 errdetail("A change matched " UINT64_FORMAT " of its rows, not " UINT64_FORMAT ".",
					   found, expected),
			 errhint("Check whether the table was changed on the worker directly.")));
}

void
sw_replica_add_places(SwCommand *command, const SwPlaces *places)
{
	StringInfoData array;

	initStringInfo(&array);
	appendStringInfoChar(&array, '{');
	for (int i = 0; i < places->count; i++)
	{
		if (places->ctids[i] != NULL)
			appendStringInfo(&array, "%s\"%s\"", array.len > 1 ? "," : "", places->ctids[i]);
	}
	appendStringInfoChar(&array, '}');
	sw_replica_add_parameter(command, array.data, array.len, false);
}

static SwRequest *
start_search(const SwReplicaShape *shape, const SwRowArray *rows, const SwPlaces *places)
{
	SwCommand command = {.sql = sw_replica_locate_sql(shape, places->node_id),
						 .flags = SW_COMMAND_TEXT};

	sw_replica_add_parameter(&command, rows->data.data, rows->data.len, shape->binary);
	sw_replica_add_places(&command, places);
	return sw_remote_start(places->node_id, NULL, SW_INTENT_WRITE, &command);
}

/* Returns false if some of the rows are there, but locked. */
static bool
finish_search(const SwReplicaShape *shape, SwRequest *request, SwPlaces *places)
{
	const SwRow *row;
	int present = 0;
	bool complete = true;

	while ((row = sw_request_next(request)) != NULL)
	{
		long position = strtol(row->values[0], NULL, 10);

		if (position < 0 || position >= places->count)
			elog(ERROR, "a worker located a row that was not asked for");
		places->ctids[position] = row->values[1] != NULL ? pstrdup(row->values[1]) : NULL;
		complete &= row->values[1] != NULL;
		present++;
	}
	sw_request_finish(request);
	if (present != places->count)
		sw_replica_report_divergence(shape, places->node_id, places->count, present);
	return complete;
}

/* Returns those of the SwPlaces that still have gaps. */
static List *
search(const SwReplicaShape *shape, const SwRowArray *rows, const List *wanted)
{
	List *requests = NIL;
	List *incomplete = NIL;
	ListCell *cell;

	sw_replica_begin_search(shape);
	foreach(cell, wanted)
		requests = lappend(requests, start_search(shape, rows, lfirst(cell)));
	foreach(cell, wanted)
	{
		if (!finish_search(shape, list_nth(requests, foreach_current_index(cell)), lfirst(cell)))
			incomplete = lappend(incomplete, lfirst(cell));
	}
	sw_replica_end_search(shape);
	return incomplete;
}

List *
sw_replica_locate(const SwReplicaShape *shape, const List *node_ids, const SwRowArray *rows)
{
	List *all = NIL;
	ListCell *cell;

	foreach(cell, node_ids)
	{
		SwPlaces *places = palloc(sizeof(SwPlaces));

		*places = (SwPlaces){lfirst_int(cell), rows->count, palloc0(rows->count * sizeof(char *))};
		all = lappend(all, places);
	}

	/* A transaction that aborts lets go of the master's rows a moment before the replicas'. */
	for (List *left = search(shape, rows, all); left != NIL; left = search(shape, rows, left))
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 RETRY_MILLISECONDS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return all;
}
