/*
 * Runs a locking query that ships whole as a cursor on its worker, when its caller fetches only
 * some of its rows at a time.
 */
#ifndef SW_LOCK_CURSOR_H
#define SW_LOCK_CURSOR_H

#include "remote.h"

typedef struct SwLockCursor SwLockCursor;

extern void sw_lock_cursor_init(void);

/* It lasts as long as the current memory context. Fetch from it at once. */
extern SwLockCursor *sw_lock_cursor_open(int node_id, SwSnapshot *snapshot, SwCommand query);

/* The count is as sw_snapshot_rows_wanted gives it. */
extern SwRequest *sw_lock_cursor_fetch(SwLockCursor *cursor, uint64 count);

/* Can there be more, if the last fetch has returned so many rows? */
extern bool sw_lock_cursor_has_more(const SwLockCursor *cursor, uint64 returned);
extern void sw_lock_cursor_close(SwLockCursor *cursor);

#endif
