/*
 * The names of prepared transactions, the rows that decide them, and recovery. Private to
 * fdw/remote/.
 */
#ifndef SW_DECISION_H
#define SW_DECISION_H

#include "connection.h"
#include "gate.h"

#define SW_GID_SIZE 128

/* A crash can lose a transaction id that workers already know, so the server's run qualifies it. */
typedef struct SwTransactionName
{
	uint64 run;
	uint64 id;
} SwTransactionName;

typedef enum SwVerdict
{
	SW_VERDICT_PENDING, /* its own backend is still at work */
	SW_VERDICT_COMMIT,
	SW_VERDICT_ROLLBACK
} SwVerdict;

/* decision.c */
extern void sw_decision_init(void);

/* What the names of all of this database's prepared transactions begin with, and no others. */
extern char *sw_decision_prefix(void);

/* The name under which a node prepares the current transaction. */
extern void sw_decision_name(char *gid, const char *prefix, int node_id);
extern bool sw_decision_parse(const char *gid, const char *prefix, SwTransactionName *name);
extern int sw_decision_node(const char *gid); /* of a name that parses */

/* If the current transaction commits, its prepared transactions must. */
extern void sw_decision_record(SwNodeSet nodes);
extern SwVerdict sw_decision_verdict(SwTransactionName name);

/* Deletes the visible rows that concern only these nodes, except those for a List of names. */
extern void sw_decision_trim(Snapshot snapshot, SwNodeSet nodes, const List *kept);

/* transit.c: for a worker that the transaction adds or removes. These two do nothing for others. */
extern void sw_transit_record(const SwPool *pool, const char *gid); /* before it prepares */
extern void sw_transit_confirm(int node_id, const char *gid);		/* once it has committed */

/*
 * The names that are on record in this database, and how to reach each: NIL if it has since
 * gone.
 */
extern List *sw_transit_list(void);
extern List *sw_transit_options(const char *gid);
extern void sw_transit_forget(const char *gid, bool was_prepared);

/* recovery.c: returns NULL once the node has committed all that has been decided, or an error. */
extern ErrorData *sw_recovery_settle(SwPool *pool, TimestampTz deadline);

/* One pass over all nodes. Returns whether it left nothing to do. */
extern bool sw_recovery_run(void);

#endif
