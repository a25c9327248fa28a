/*
 * Finding entries and marks in a locked directory, and whom they are visible to.
 */
#ifndef SWC_ENTRY_H
#define SWC_ENTRY_H

#include "storage/tree.h"

typedef enum SwcXidState
{
	SWC_OWN,
	SWC_RUNNING,
	SWC_COMMITTED,
	SWC_ABORTED
} SwcXidState;

extern SwcXidState swc_xid_state(TransactionId xid);

/* Sets the kind, the size and the checksum, once the payload is in place. */
extern void swc_entry_seal(SwcEntry *entry, SwcEntryKind kind, size_t size);

/* Reports damage, or returns a copy. */
extern SwcEntry *swc_entry_copy(Relation rel, const SwcEntry *entry);
extern void swc_entry_check(Relation rel, const SwcEntry *entry);
extern uint32 swc_entry_rows(const SwcEntry *entry);
extern void swc_entry_deform(const SwcEntry *entry, TupleDesc desc, Datum *values, bool *nulls);

/* Copies of the last entry that starts at the row or before, and of the one that holds it. */
extern SwcEntry *swc_entry_floor(SwcDirectory *directory, SwcRow row);
extern SwcEntry *swc_entry_find(SwcDirectory *directory, SwcRow row);

/* Opens a cursor at the entry that holds the row, or else at the next. */
extern void swc_entry_seek(SwcCursor *cursor, SwcDirectory *directory, SwcRow row);

/* Copies of a row's marks, in the order of their slots. */
extern List *swc_marks_of(SwcDirectory *directory, SwcRow row);

/* Finds the row's deletion or update; SWC_ABORTED means none. Locks the directory itself. */
extern SwcXidState swc_removal_of(Relation rel, SwcRow row, SwcMark *removal);

/*
 * Whether a snapshot of any kind but a historic one sees the insertion, and whether it sees the
 * row as gone. Both report to a serializable transaction what it has missed.
 */
extern bool swc_sees_entry(Relation rel, const SwcEntry *entry, Snapshot snapshot);
extern bool swc_sees_removal(Relation rel, const SwcMark *mark, Snapshot snapshot);

/* Both together; the entry may be NULL. Sets the fields in which a dirty snapshot reports. */
extern bool swc_sees_row(SwcDirectory *directory, const SwcEntry *entry, SwcRow row,
						 Snapshot snapshot);

#endif
