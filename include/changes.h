/*
 * The changes to an ordinary table that have yet to be passed on, in the order they were made.
 */
#ifndef SW_CHANGES_H
#define SW_CHANGES_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"

/* Row versions stay readable until the transaction ends, so their places are all that is kept. */
typedef struct SwChange
{
	ItemPointerData old_row; /* invalid for an insertion */
	ItemPointerData new_row; /* invalid for a deletion */
	uint16 rows;			 /* more than 1 for insertions of neighbours on one page */
} SwChange;

typedef struct SwChangeLog
{
	Oid relid;
	bool truncated; /* before the changes */
	bool only_insertions;
	bool may_chain; /* could a row have been changed twice? */
	int64 count;
	SwChange *changes;

	int64 inserted_rows;	 /* since it was last emptied, whether rolled back or not */
	struct SwLoader *loader; /* has been given the insertions before these changes, or NULL */

	MemoryContext memory;
	int64 capacity;
	CommandId first_command;
	List *savepoints;
} SwChangeLog;

extern void sw_changes_init(void);

/* A truncation has neither row. True if this begins a log, which somebody must then take. */
extern bool sw_changes_add(Oid relid, ItemPointerData old_row, ItemPointerData new_row);
extern bool sw_changes_exist(Oid relid);

/*
 * The table's log, if it has so many insertions and nothing else, and only the end of the current
 * subtransaction can undo them. The caller may then pass them on early, and empty the log.
 */
extern SwChangeLog *sw_changes_peek_insertions(Oid relid, int64 rows);
extern void sw_changes_empty(SwChangeLog *log);

/* Moves the log, if any, to the current memory context. For the subtransaction that began it. */
extern SwChangeLog *sw_changes_take(Oid relid);

/* Gives each inserted row a change of its own. */
extern void sw_changes_expand(SwChangeLog *log);

/* Of an expanded log: one change for each row's net effect; deletions, updates, then insertions. */
extern void sw_changes_condense(SwChangeLog *log);

extern CmdType sw_changes_kind(const SwChange *change);

/* Reads a row version, visible or not. NULL if the place is invalid. */
extern TupleTableSlot *sw_changes_fetch(Relation relation, ItemPointerData place,
										TupleTableSlot *slot);

#endif
