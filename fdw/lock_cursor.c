/*
 * A locking query as a cursor in the transaction on its worker.
 *
 * The worker then does what one server does: it locks only the rows that are fetched, and passes
 * over those that the transaction has changed between two fetches.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"

#include "lock_cursor.h"

struct SwLockCursor
{
	int node_id;
	char *name;
	SwRequest *declaring; /* until the first fetch has been sent */
	uint64 asked;		  /* by the last fetch */

	SubTransactionId declared_in; /* invalid once that has been rolled back */
	dlist_node link;
	MemoryContextCallback unlink;
};

static dlist_head open_cursors = DLIST_STATIC_INIT(open_cursors);

static void
forget_cursor(void *cursor)
{
	dlist_delete(&((SwLockCursor *) cursor)->link);
}

SwLockCursor *
sw_lock_cursor_open(int node_id, SwSnapshot *snapshot, SwCommand query)
{
	static uint64 opened = 0;
	SwLockCursor *cursor = palloc(sizeof(SwLockCursor));

	*cursor = (SwLockCursor){.node_id = node_id,
							 .name = psprintf("shardwright_locks_" UINT64_FORMAT, ++opened),
							 .declared_in = GetCurrentSubTransactionId(),
							 .unlink = {.func = forget_cursor, .arg = cursor}};
	dlist_push_head(&open_cursors, &cursor->link);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &cursor->unlink);
	query.sql = psprintf("DECLARE %s NO SCROLL CURSOR FOR %s", cursor->name, query.sql);
	query.flags = 0;
	cursor->declaring = sw_remote_start(node_id, snapshot, SW_INTENT_LOCK, &query);
	return cursor;
}

SwRequest *
sw_lock_cursor_fetch(SwLockCursor *cursor, uint64 count)
{
	if (cursor->declared_in == InvalidSubTransactionId)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot continue a query that locks rows after rolling back its first fetch"),
			 errhint("Fetch the first row before the savepoint, or use DECLARE.")));
	cursor->asked = Min(count, PG_INT32_MAX);

	char *sql = psprintf("FETCH " UINT64_FORMAT " FROM %s", cursor->asked, cursor->name);
	SwRequest *request = sw_remote_start(cursor->node_id, NULL, SW_INTENT_LOCK,
										 &(SwCommand){.sql = sql, .flags = SW_COMMAND_STREAM});

	pfree(sql);
	if (cursor->declaring != NULL)
		(void) sw_request_finish(cursor->declaring);
	cursor->declaring = NULL;
	return request;
}

bool
sw_lock_cursor_has_more(const SwLockCursor *cursor, uint64 returned)
{
	return returned == cursor->asked;
}

/* A client can close its portal in a failed savepoint. The transaction's end then does this. */
void
sw_lock_cursor_close(SwLockCursor *cursor)
{
	SwCommand command = {.sql = psprintf("CLOSE %s", cursor->name)};

	if (cursor->declared_in != InvalidSubTransactionId && IsTransactionState())
		sw_request_abandon(sw_remote_start(cursor->node_id, NULL, SW_INTENT_LOCK, &command));
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
						void *arg)
{
	dlist_iter each;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach(each, &open_cursors)
	{
		SwLockCursor *cursor = dlist_container(SwLockCursor, link, each.cur);

		if (cursor->declared_in >= ended)
			cursor->declared_in = InvalidSubTransactionId;
	}
}

void
sw_lock_cursor_init(void)
{
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
