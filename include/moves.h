/*
 * Keeps a row that another transaction moves to a different shard from being taken for deleted.
 */
#ifndef SW_MOVES_H
#define SW_MOVES_H

extern void sw_moves_init(void);

/* Call before this transaction moves a row of the table. */
extern void sw_moves_begin(Oid relid);

/*
 * Take a mark before reading rows. If one proves to be gone, the check raises 40001 in case it
 * moved.
 */
extern uint64 sw_moves_mark(Oid relid);
extern void sw_moves_check(Oid relid, uint64 mark);

#endif
