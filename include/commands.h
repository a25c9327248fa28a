/*
 * The SQL functions and DDL.
 */
#ifndef SW_COMMANDS_H
#define SW_COMMANDS_H

#include "catalog/objectaddress.h"
#include "foreign/foreign.h"
#include "nodes/parsenodes.h"
#include "storage/lock.h"
#include "tcop/utility.h"
#include "utils/relcache.h"

#include "shape.h"
#include "store.h"

/* Creating a table holds a few locks for each shard, here and on the workers. */
#define SW_MAX_SHARD_COUNT 4096

/* A utility statement on its way through the hook. */
typedef struct SwUtility
{
	PlannedStmt *planned;
	const char *text;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion;
} SwUtility;

/* utility.c */
extern void sw_commands_init(void);
extern void sw_utility_dispatch(SwUtility *utility); /* hands it to its handler */
extern void sw_utility_run(SwUtility *utility);		 /* hands it to PostgreSQL */
extern Node *sw_utility_edit(SwUtility *utility);	 /* a statement that may be changed */

/* Runs a statement of our own making, which "sql" holds, through every hook. */
extern void sw_utility_run_own(const RawStmt *raw, const char *sql, ProcessUtilityContext context);

/* refuse.c */
extern void sw_refuse(const char *message, const char *hint);
extern void sw_refuse_shard(Oid relid);
extern void sw_refuse_statement_beforehand(Node *statement);
extern void sw_refuse_statement(Node *statement);

/* eligible.c: errors unless the table, as it now is, can be of its kind. */
extern void sw_eligible_check_table(Oid relid, SwTableKind kind);
extern void sw_eligible_check_parts(const SwTable *table); /* after sw_objects_provide */
extern void sw_eligible_check_replication(Oid relid);	   /* of a distributed table */

/* locks.c: they last until the transaction ends. */
extern void sw_lock_nodes(LOCKMODE mode); /* ShareLock keeps the list, ExclusiveLock changes it */
extern void sw_unlock_nodes(LOCKMODE mode);
extern void sw_lock_group(int colocation_id);
extern bool sw_lock_group_if_unused(int colocation_id);
extern LOCKTAG sw_lock_group_tag(int colocation_id);
extern void sw_lock_layout_turn(Oid relid, LOCKMODE mode); /* until the process ends */
extern void sw_lock_group_creation(Oid key_type);
extern void sw_lock_worker_object(Oid class_id, Oid object_id);
extern void sw_lock_patiently(Oid relid, LOCKMODE mode);
extern bool sw_lock_rebalancer(bool wait, bool for_session); /* whether it got the lock */

/* colocation.c */
typedef struct SwPlacement
{
	int colocation_id;
	List *node_ids; /* by shard index */
} SwPlacement;

extern void sw_colocation_init(void);
extern void sw_colocation_lock_nodes(bool needs_worker);
extern SwPlacement sw_colocation_choose(SwGroup group, const char *colocate_with);
extern SwPlacement sw_colocation_join(int colocation_id); /* no nodes if it has no table */
extern void sw_colocation_leave(int colocation_id);

/* attempt.c: does the work in a subtransaction. Returns the error that undid it, or NULL. */
extern ErrorData *sw_attempt(void (*work)(void *argument), void *argument);

/* membership.c */
extern bool sw_membership_is_administrator(void);
extern void sw_membership_require_administrator(void);
extern void sw_membership_require_open_node(void);		/* an error if all workers are draining */
extern const SwNode *sw_membership_node_of(Oid server); /* NULL if it is no worker */
extern void sw_membership_join(const ForeignServer *server);
extern void sw_membership_leave(const SwNode *node);

/* fitness.c */
extern const char *sw_fitness_check(const ForeignServer *server); /* returns its public schema */
extern void sw_fitness_check_identity(const SwNode *node);
extern bool sw_fitness_is_reachable(const SwNode *node);

/* Does the work in a subtransaction. False if a worker could not be reached. */
extern bool sw_fitness_attempt(void (*work)(void *argument), void *argument);

/* The advisory lock that a worker holds until the transaction that adds or removes it ends. */
#define SW_JOINING_LOCK "1398231620, 1"

/* server.c */
extern bool sw_server_utility(SwUtility *utility); /* true if it ran the statement */
extern void sw_server_check_drop(Oid class_id, Oid object_id);

/* nodes.c */
extern const SwNode *sw_nodes_at(const char *host, int port); /* an error if there is none */
extern void sw_nodes_add_local(void);

/* passwords.c */
extern void sw_passwords_init(void);

/* protect.c */
extern void sw_protect_init(void);
extern void sw_protect_check_plan(const PlannedStmt *plan);
extern void sw_protect_check_utility(const Node *statement);

/* guard.c */
extern void sw_guard_init(void);
extern void sw_guard_copy(const CopyStmt *statement);

#endif
