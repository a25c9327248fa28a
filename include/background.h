/*
 * The background worker of each database that uses workers, and what backends tell it.
 */
#ifndef SW_BACKGROUND_H
#define SW_BACKGROUND_H

#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"

/* launcher.c */
extern void sw_launcher_init(void);

/* Makes sure that this database's background worker runs soon. */
extern void sw_launcher_request(void);

/* Is some database waiting for a background worker's slot? */
extern bool sw_launcher_is_crowded(void);

/* background.c: exits if a command such as DROP DATABASE is waiting for our sessions to end. */
extern void sw_background_make_way(void);

/*
 * How a background worker of ours starts. With "as_session" its connections to workers count as a
 * client's do: the deadlock detector and shardwright.activity see them, and recovery stays for
 * them.
 */
extern void sw_background_connect(Oid database, bool as_session);

/*
 * Starts "function" in a process of its own. False if no slot is free. "notify_pid", unless 0, is
 * signalled when it starts and ends. "handle" may be NULL.
 */
extern bool sw_background_launch(const char *name, const char *function, Datum argument,
								 int notify_pid, BackgroundWorkerHandle **handle);

/*
 * At start-up: each pass of recovery is to call this, in a transaction of its own. The background
 * worker stays for as long as it returns true.
 */
extern void sw_background_add_duty(bool (*duty)(void));

/* directory.c: which worker sessions serve which of the coordinator's. */
typedef struct SwSession
{
	int backend_pid;
	int node_id;
	int worker_pid;
} SwSession;

extern void sw_directory_init(void);

/* This process's connections are not to be listed. */
extern void sw_directory_keep_out(void);

extern void sw_directory_add(int node_id, int worker_pid);
extern void sw_directory_remove(int node_id, int worker_pid);

/* The SwSessions of this database's backends, idle ones too, but not of those that keep out. */
extern List *sw_directory_sessions(void);

#endif
