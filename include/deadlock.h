/*
 * Breaking deadlocks that no single node can see. Private to fdw/remote/.
 */
#ifndef SW_DEADLOCK_H
#define SW_DEADLOCK_H

#include <poll.h>

#include "access/transam.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* A backend is stalled while it waits, with no deadline, for workers that say nothing. */
typedef struct SwStall
{
	uint64 number; /* never the same twice while the server runs */
	int pid;
	int timeout_ms; /* the backend's deadlock_timeout */
	TimestampTz due_at;
	TimestampTz transaction_start;
	FullTransactionId transaction_id; /* may be invalid */
} SwStall;

/* deadlock_stall.c, for backends. */
extern void sw_stall_init(void);

/* After each sleep in which no worker spoke. Raises 40P01 in a victim that may be cancelled. */
extern void sw_stall_continue(void);

/* When a worker speaks. */
extern void sw_stall_end(void);

/* For a wait that cannot be cancelled: whether to stop it, and the error to raise afterwards. */
extern bool sw_stall_is_victim(void);
extern void sw_stall_raise_if_victim(void);

/* deadlock_stall.c, for the detector. Returns false if the database has another. */
extern bool sw_stall_claim_detector(void);

/* This database's SwStalls, less the victims. */
extern List *sw_stall_list(void);

/* Does nothing, and returns false, if that stall has ended. */
extern bool sw_stall_choose_victim(uint64 number, const char *detail);

/*
 * deadlock_watch.c: asks a worker one query again and again, over a connection of its own. Nothing
 * waits, and trouble is only logged.
 */
typedef struct SwWatch SwWatch;

extern SwWatch *sw_watch_create(int node_id, const char *sql);

/* Does nothing while an answer is owed. Needs a transaction. */
extern void sw_watch_ask(SwWatch *watch, uint64 now);

extern struct pollfd sw_watch_socket(const SwWatch *watch);

/* When the socket is ready. Returns true with an answer: a List of arrays of strings. */
extern bool sw_watch_advance(SwWatch *watch, List **rows, uint64 *asked_at);

#endif
