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

/* What a table is to become. */
typedef struct SwConversion
{
	Oid relid;
	bool local; /* if set, the rest is ignored */
	SwTableKind kind;
	AttrNumber key;		   /* InvalidAttrNumber without one */
	SwPlacement placement; /* of a distributed table */
} SwConversion;

/*
 * Checks that the user owns the table, and keeps writers and other changes out. Readers go on.
 * Returns its layout, or NULL for a local table. Take sw_lock_nodes first.
 */
extern const SwTable *sw_convert_lock(Oid relid, const char *function);

/* Builds all of the SwConversions, whose tables are locked, then locks readers out and swaps. */
extern void sw_convert_tables(const List *conversions, const char *function);

/* A column's value for each existing row. Its Vars have the old columns' numbers and types. */
typedef struct SwNewValue
{
	AttrNumber attnum;
	Expr *expression; /* not planned yet, and of the column's new type and typmod */
} SwNewValue;

/*
 * Rewrites a distributed table that ALTER TABLE has changed, in the place of sw_diff_alter.
 *
 * The table is stripped and stays so. "before" and "old_columns", a copy, are from before the
 * statement; the workers still hold exactly that. Afterwards they hold all of sw_shape_of(), under
 * a new layout. If the key has another type or collation, the table joins that key's default group.
 *
 * A column without an SwNewValue keeps its value, or gets its missing value if it is new. Stored
 * generated columns are computed again. Not-null and valid check constraints raise ALTER TABLE's
 * errors.
 */
extern void sw_convert_rewrite(const SwShape *before, TupleDesc old_columns,
							   const List *new_values);

#endif
