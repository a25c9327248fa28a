/*
 * Giving tables another layout, rows and all.
 *
 * The new tables are built beside the old ones in the caller's transaction, so a failure anywhere
 * leaves nothing of them. A table keeps its OID.
 */
#ifndef SW_CONVERT_H
#define SW_CONVERT_H

#include "access/tupdesc.h"
#include "nodes/primnodes.h"

#include "commands.h"
#include "move.h"

/* What a table is to become. */
typedef struct SwConversion
{
	Oid relid;
	bool local; /* if set, the rest is ignored */
	SwTableKind kind;
	AttrNumber key;		   /* InvalidAttrNumber without one */
	SwPlacement placement; /* of a distributed table */
} SwConversion;

/* A call that distributes a table or alters its layout. What was left out is NULL, 0 or false. */
typedef struct SwLayoutOrder
{
	const char *function;
	Oid relid;
	bool creates;
	const char *column;
	int shard_count;
	const char *colocate_with;
	bool cascade;
	bool cascade_given;
} SwLayoutOrder;

/* distribute.c */
extern SwLayoutOrder sw_distribute_read_creation(FunctionCallInfo fcinfo, const char *function);
extern SwLayoutOrder sw_distribute_read_alteration(FunctionCallInfo fcinfo, const char *function);

/* Locks the tables and returns their SwConversions; NIL, with a notice, if nothing would change. */
extern List *sw_distribute_plan(const SwLayoutOrder *order, LOCKMODE mode);

/*
 * convert.c. Checks that the user owns the table, and keeps writers and other changes out. Readers
 * go on. Returns its layout, or NULL for a local table. Take sw_lock_nodes first.
 */
extern const SwTable *sw_convert_lock(Oid relid, const char *function);
extern const SwTable *sw_convert_lock_in(Oid relid, const char *function, LOCKMODE mode);
extern void sw_convert_require_owner(Oid relid);

/* Builds all of the SwConversions, whose tables are locked, then locks readers out and swaps. */
extern void sw_convert_tables(const List *conversions, const char *function);

/* The coordinator's part of the swap, for a table whose new layout is in the catalog. */
extern void sw_convert_swap_here(const SwConversion *conversion, const SwTable *old);

/* Replaces the shards of a stripped table, and leaves it stripped. */
extern void sw_convert_stripped(const SwConversion *conversion, const SwTable *old,
								SwTransform *transform);

/* Puts the key's type and collation in the group. Errors unless the column can be a key. */
extern AttrNumber sw_convert_find_key(Oid relid, const char *column, SwGroup *group);

/* A column's value for each existing row. Its Vars have the old columns' numbers and types. */
typedef struct SwNewValue
{
	AttrNumber attnum;
	Expr *expression; /* not planned yet, and of the column's new type and typmod */
} SwNewValue;

/*
 * convert_rewrite.c: rewrites a distributed table that ALTER TABLE has changed, in the place of
 * sw_diff_alter.
 *
 * The table is stripped and stays so. "before" and "old_columns", a copy, are from before the
 * statement; the workers still hold exactly that. Afterwards they hold all of sw_shape_of(), under
 * a new layout. If the key has another type or collation, the table joins that key's default group.
 *
 * A column without an SwNewValue keeps its value, or gets its missing value if it is new. Stored
 * generated columns are computed again. Not-null and new check constraints raise ALTER TABLE's
 * errors.
 */
extern void sw_convert_rewrite(const SwShape *before, TupleDesc old_columns,
							   const List *new_values);

/* convert_home.c: a twin on the coordinator that takes a distributed table's rows and indexes. */
typedef struct SwHome
{
	Oid relid;
	Oid twin;
	List *indexes; /* the table's */
	List *twin_indexes;
} SwHome;

extern SwHome *sw_home_build(const SwTable *table);
extern void sw_home_swap(const SwHome *home); /* once the table is stripped; drops the twin */

/* convert_lock.c: takes AccessExclusiveLock on a table that the caller has locked for writing. */
extern void sw_convert_exclude_readers(Oid relid);

/* Gives 40P01 to those who hold a lock on the table and wait for us. Returns whether any did. */
extern bool sw_convert_fail_waiting_readers(Oid relid);
extern bool sw_convert_fail_waiting_holders(LOCKTAG held); /* of any lock */

typedef enum SwDestination
{
	SW_TO_SHARDS,
	SW_TO_COORDINATOR /* as local or reference tables */
} SwDestination;

/*
 * convert_together.c. Call it before sw_convert_lock, so that writers who follow foreign keys
 * between these tables, or to those whose triggers will change, do not deadlock with the caller.
 */
extern void sw_convert_lock_together(const List *relids, SwDestination destination);
extern List *sw_convert_other_ends(const List *relids, SwDestination destination); /* those */

/* tenant.c: distributed schemas */
extern void sw_tenant_init(void);
extern void sw_tenant_utility(SwUtility *utility);			 /* runs any statement */
extern void sw_tenant_refuse(Oid relid, const char *action); /* if it is in one */

#endif
