/*
 * DDL on sharded tables and on the objects that workers have.
 *
 * A handler locks and watches what its statement names. PostgreSQL then runs the statement, and the
 * workers and trees follow the difference.
 */
#ifndef SW_DDL_H
#define SW_DDL_H

#include "commands.h"
#include "tree.h"

/* A table as it was before a statement. */
typedef struct SwTableWatch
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
} SwTableWatch;

/* change.c */
extern void sw_change_init(void);
extern void sw_change_run(SwUtility *utility, void (*run)(SwUtility *utility));
extern void sw_change_call(void (*work)(void *argument), void *argument); /* without a statement */

/*
 * Within those, before the change. The first also takes in the user's partitions, and returns the
 * new SwTableWatches, parents first. A root is never stripped.
 */
extern List *sw_change_watch(Oid relid, bool strip);
extern SwTableWatch *sw_change_watch_only(Oid relid, bool strip);
extern void sw_change_watch_object(Oid class_id, Oid object_id);

/* follow.c */
extern SwTableWatch *sw_follow_begin(Oid relid);
extern void sw_follow_finish(const List *watches, bool dropped_by_name);
extern void sw_follow_outdate_snapshots(Oid relid); /* older ones then get 40001 for the table */

/* values.c */
extern void sw_values_note(const List *watches, const AlterTableStmt *statement, const char *text);
extern bool sw_values_change_key(const SwTableWatch *watch);
extern List *sw_values_of(const SwTableWatch *watch); /* SwNewValues, once the statement has run */

/* Tells the shape's columns how workers get the values. False if they cannot. */
extern bool sw_values_ship(const SwTableWatch *watch, const List *values, SwShape *after);

/* validate.c: the local checks that have become valid. */
extern void sw_validate_checks(const SwShape *before, const SwShape *after);
extern void sw_validate_domain(const SwTypeShape *before, const SwTypeShape *after);

/* alter.c: each runs the statement within sw_change_run. */
extern void sw_alter_rename(SwUtility *utility);
extern void sw_alter_set_schema(SwUtility *utility);
extern void sw_alter_sequence(SwUtility *utility);

/* The table, or the index's table, if it is sharded. A local one keeps "local_lock". */
extern const SwTable *sw_alter_lock_table(RangeVar *name, LOCKMODE local_lock,
										  LOCKMODE sharded_lock);
extern const SwTable *sw_alter_lock_with_ancestors(RangeVar *name, LOCKMODE local_lock,
												   LOCKMODE sharded_lock, LOCKMODE ancestor_lock);
extern Oid sw_alter_table_of(Oid relid); /* itself, unless it is an index */

/* alter_table.c: within sw_change_run. */
extern void sw_alter_table(SwUtility *utility);

/* alter_index.c */
extern void sw_alter_create_index(SwUtility *utility); /* within sw_change_run */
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

#endif
