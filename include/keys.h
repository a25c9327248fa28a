/*
 * Keeping foreign keys and unique constraints enforced while tables change.
 */
#ifndef SW_KEYS_H
#define SW_KEYS_H

#include "nodes/parsenodes.h"

#include "catalog.h"

#include "commands.h"

/* keys.c */
extern void sw_keys_init(void);

/* The first wraps all that we do for a utility statement, the second PostgreSQL's part. */
extern void sw_keys_around_statement(SwUtility *utility, void (*run)(SwUtility *utility));
extern void sw_keys_around_core(SwUtility *utility, void (*run)(SwUtility *utility));

/*
 * Brings the enforcement of a table's keys, in both directions, into line with its definition and
 * layout. Call it last, when the tree and the workers are up to date, whatever kind the table now
 * is. "moved" says that this transaction has just written all of its rows.
 */
extern void sw_keys_sync(Oid relid, bool moved);

/* Errors if the transaction's snapshot could miss rows of the table, which it must read whole. */
extern void sw_keys_require_all_rows(Oid relid, const char *action);

/* keys_foreign.c */
extern void sw_keys_sync_foreign(Oid constraint_id);
extern void sw_keys_validate_foreign(Oid constraint_id);

/* keys_unique.c */

/* All that a table which keeps its kind needs. It locks none of the tables that its keys name. */
extern void sw_keys_sync_unique(Oid relid, bool moved);
extern List *sw_keys_global_indexes(const SwTable *layout); /* which need not be the active one */

/* A hidden table can be made ahead, with a suffix to its name, and be adopted once it is full. */
extern Oid sw_keys_create_values(const SwTable *layout, Oid index_id, const char *suffix);
extern void sw_keys_adopt_values(const SwTable *table, Oid index_id, Oid relid);
extern void sw_keys_drop_values(Oid relid);

/* DISABLE TRIGGER does not stop an index. So its trigger goes, until the table is next synced. */
extern void sw_keys_spare_unique(const AlterTableStmt *statement);

/* keys_deferred.c: call before any utility statement. */
extern void sw_keys_try_deferred(Node *statement);

/* keys_truncate.c: names the tables that CASCADE will reach, if one is distributed. */
extern void sw_keys_spread_truncate(TruncateStmt *statement);

#endif
