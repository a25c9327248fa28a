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

/* tree.c */
typedef struct SwEstimate
{
	float4 rows;
	int32 pages;
} SwEstimate;

extern void sw_tree_init(void);
extern SwEstimate sw_tree_estimate(Oid relid);
extern void sw_tree_build(Oid relid, SwEstimate estimate); /* discards the heap's rows */
extern void sw_tree_strip(Oid relid);

/* These leave the parent as it is, so it may be in use. */
extern void sw_tree_drop_partitions(Oid relid);
extern void sw_tree_add_partitions(Oid relid);

/* Cheaper still, around a statement that only adds or drops plain columns, or the like. */
extern void sw_tree_hide(Oid relid);
extern void sw_tree_show(Oid relid, int old_column_count);
extern void sw_tree_drop_column(Oid relid, int attnum); /* from the partitions */

extern List *sw_tree_indexes(Oid relid);
extern Oid sw_tree_parent(Oid relid); /* InvalidOid unless it is one of our partitions */
extern bool sw_tree_is_changing(void);

/* A table as it was before a statement. */
typedef struct SwWatch
{
	const SwShape *before;
	const char *schema;
	SwEstimate estimate;
	bool stripped;
	bool hidden;
	TupleDesc old_columns;
	List *commands;	 /* of the ALTER TABLE that names it or its root */
	List *duties;	 /* private to follow.c */
	List *retypings; /* private to values.c */
} SwWatch;

/* change.c */
extern void sw_change_init(void);
extern void sw_change_run(SwUtility *utility, void (*run)(SwUtility *utility));
extern void sw_change_call(void (*work)(void *argument), void *argument); /* without a statement */

/*
 * Within those, before the change. The first also takes in the user's partitions, and returns the
 * new SwWatches, parents first. A root is never stripped.
 */
extern List *sw_change_watch(Oid relid, bool strip);
extern SwWatch *sw_change_watch_only(Oid relid, bool strip);
extern void sw_change_watch_object(Oid class_id, Oid object_id);

/* follow.c */
extern SwWatch *sw_follow_begin(Oid relid);
extern void sw_follow_finish(const List *watches, bool dropped_by_name);
extern void sw_follow_outdate_snapshots(Oid relid); /* older ones then get 40001 for the table */

/* values.c */
extern void sw_values_note(const List *watches, const AlterTableStmt *statement, const char *text);
extern bool sw_values_change_key(const SwWatch *watch);
extern List *sw_values_of(const SwWatch *watch); /* SwNewValues, once the statement has run */

/* Tells the shape's columns how workers get the values. False if they cannot. */
extern bool sw_values_ship(const SwWatch *watch, const List *values, SwShape *after);

/* validate.c: the local checks that have become valid. */
extern void sw_validate_checks(const SwShape *before, const SwShape *after);
extern void sw_validate_domain(const SwTypeShape *before, const SwTypeShape *after);

/* alter.c: each runs the statement within sw_change_run. */
extern void sw_alter_table(SwUtility *utility);
extern void sw_alter_create_index(SwUtility *utility);
extern void sw_alter_rename(SwUtility *utility);
extern void sw_alter_set_schema(SwUtility *utility);
extern void sw_alter_sequence(SwUtility *utility);

/* The table, or the index's table, if it is sharded. A local one keeps "local_lock". */
extern const SwTable *sw_alter_lock_table(RangeVar *name, LOCKMODE local_lock,
										  LOCKMODE sharded_lock);
extern Oid sw_alter_table_of(Oid relid); /* itself, unless it is an index */
extern bool sw_alter_index_needs_strip(const IndexStmt *statement, const SwTable *table);

/* alter_object.c */
extern void sw_alter_object(SwUtility *utility); /* within sw_change_run */
extern void sw_alter_enum(SwUtility *utility);
extern ObjectAddress sw_alter_find_object(ObjectType kind, const RangeVar *relation, Node *name);
extern void sw_alter_watch_named(ObjectType kind, const RangeVar *relation, Node *name);
extern void sw_alter_follow_object(List *scripts, const SwObjectShape *before);

/* concurrent.c */
extern void sw_concurrent_create_index(SwUtility *utility);
extern void sw_concurrent_drop_index(SwUtility *utility);

/* Commits, and starts a transaction whose snapshots workers need not keep. */
extern void sw_concurrent_next_transaction(void);

/* rebuild.c */
extern void sw_rebuild_reindex(SwUtility *utility);
extern void sw_rebuild_cluster(SwUtility *utility);

/* trigger.c: within sw_change_run. */
extern void sw_trigger_create(SwUtility *utility);

/* maintenance.c */
extern void sw_maintenance_truncate(SwUtility *utility);
extern void sw_maintenance_vacuum(SwUtility *utility);
extern bool sw_maintenance_has_option(const List *options, const char *name);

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

/* The advisory lock that a worker holds until the transaction that adds it ends. */
#define SW_JOINING_LOCK "1398231620, 1"

/* server.c */
extern bool sw_server_utility(SwUtility *utility); /* true if it ran the statement */
extern void sw_server_check_drop(Oid class_id, Oid object_id);

/* nodes.c */
extern const SwNode *sw_nodes_at(const char *host, int port); /* an error if there is none */
extern void sw_nodes_add_local(void);

/* protect.c */
extern void sw_protect_init(void);
extern void sw_protect_check_plan(const PlannedStmt *plan);
extern void sw_protect_check_utility(const Node *statement);

/* guard.c */
extern void sw_guard_init(void);
extern void sw_guard_copy(const CopyStmt *statement);

#endif
