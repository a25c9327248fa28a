/*
 * Keeping foreign keys and unique constraints enforced while tables change.
 */
#ifndef SW_KEYS_H
#define SW_KEYS_H

/*
 * Brings the enforcement of a table's keys, in both directions, into line with its definition and
 * layout. Call it last, when the tree and the workers are up to date, whatever kind the table now
 * is. "moved" says that this transaction has just written all of its rows.
 */
extern void sw_keys_sync(Oid relid, bool moved);

#endif
