/*
 * The slot of a columnar table, and fetching one row into it.
 */
#ifndef SWC_SLOT_H
#define SWC_SLOT_H

#include "storage/format.h"

extern const TupleTableSlotOps swc_slot_ops;

/* Says which row the slot holds. A slot of any kind will do. */
extern void swc_slot_identify(TupleTableSlot *slot, Relation rel, SwcRow row);

/*
 * Returns whether the snapshot sees the row, and if so stores it in the slot, unless that is NULL.
 * Its columns are decoded when they are asked for.
 */
extern bool swc_fetch(Relation rel, SwcRow row, Snapshot snapshot, TupleTableSlot *slot);

/* Gives a cleared slot a row, whose first "natts" values the function sets when they are needed. */
typedef void (*SwcSlotFiller)(void *source, TupleTableSlot *slot, int natts);
extern void swc_slot_store_lazily(TupleTableSlot *slot, SwcSlotFiller fill, void *source);

extern bool swc_slot_is_own_insertion(TupleTableSlot *slot);

#endif
