/*
 * Keeps views of the workers for stable functions that no running statement has called: those in
 * PL/pgSQL's simple expressions, in arguments of CALL and EXECUTE, and in a plan that is starting.
 *
 * Nothing announces the end of such an expression. So its snapshot is registered, and the hold
 * lapses once that has left the stack of active snapshots.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "snapshot.h"

typedef struct Hold
{
	Snapshot snapshot;
	SwToken token;
	CommandId command;
	int level;
} Hold;

static List *holds = NIL;

static const Hold *
find_hold(SwToken token)
{
	ListCell *cell;

	foreach(cell, holds)
	{
		const Hold *hold = lfirst(cell);

		if (hold->token == token && hold->snapshot->active_count > 0)
			return hold;
	}
	return NULL;
}

bool
sw_hold_has_token(SwToken token)
{
	return find_hold(token) != NULL;
}

/* A copy of the snapshot is covered too, unless it has moved on to a later command. */
bool
sw_hold_covers(Snapshot snapshot)
{
	const Hold *hold = find_hold(SW_TOKEN_OF(snapshot));

	return hold != NULL && hold->command == snapshot->curcid;
}

/* Ends the holds that have lapsed, have this token, or are of this nesting level or deeper. */
static void
end_holds(SwToken token, int level)
{
	ListCell *cell;

	foreach(cell, holds)
	{
		Hold *hold = lfirst(cell);

		if (hold->snapshot->active_count > 0 && hold->token != token && hold->level < level)
			continue;
		holds = foreach_delete_current(holds, cell);
		UnregisterSnapshotFromOwner(hold->snapshot, TopTransactionResourceOwner);
		pfree(hold);
	}
}

void
sw_hold_end(SwToken token)
{
	end_holds(token, INT_MAX);
}

void
sw_hold_end_level(int level)
{
	end_holds(0, level);
}

/* The pins of a hold that has lapsed would keep their locks on the workers' tables. */
void
sw_hold_sweep(void)
{
	if (likely(holds == NIL))
		return;
	sw_hold_end(0);
	sw_view_release_unused();
}

/* The snapshot must be active, and have a new token. */
void
sw_hold_take(Snapshot snapshot, bool unused)
{
	sw_hold_sweep();

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Hold *hold = palloc(sizeof(Hold));

	*hold = (Hold){RegisterSnapshotOnOwner(snapshot, TopTransactionResourceOwner),
				   SW_TOKEN_OF(snapshot), snapshot->curcid, GetCurrentTransactionNestLevel()};
	holds = lappend(holds, hold);
	MemoryContextSwitchTo(caller);
	if (IsolationUsesXactSnapshot())
	{
		sw_isolation_begin_statement(snapshot);
		sw_view_defer_all(hold->token);
	}
	else
		sw_view_take(&(SwViewRequest){.token = hold->token,
									  .level = hold->level,
									  .others_too = true,
									  .at_once = true,
									  .local = unused && !IsInParallelMode() ? snapshot : NULL});
}
