/*
 * A table's directory: the metapage and two B-trees. The metapage's lock guards all of it, so
 * whoever holds that sees one state of both trees.
 */
#ifndef SWC_DIRECTORY_H
#define SWC_DIRECTORY_H

#include "storage/format.h"

#include "access/generic_xlog.h"

typedef struct SwcDirectory
{
	Relation rel;
	Buffer buffer;			/* invalid if the table has no pages */
	SwcMeta meta;			/* a copy; swc_tree_put() and swc_directory_save() store it */
	TransactionId conflict; /* the newest XID that the revision in progress has removed */
} SwcDirectory;

extern bool swc_directory_exists(Relation rel);
extern void swc_directory_lock(SwcDirectory *directory, Relation rel, int mode);
extern void swc_directory_unlock(SwcDirectory *directory);
extern void swc_directory_save(SwcDirectory *directory);
extern SwcMeta swc_directory_meta(Relation rel);

/* Returns the first of that many unused row numbers. It changes only the copy. */
extern SwcRow swc_directory_take_numbers(SwcDirectory *directory, uint32 count);

/* Starts a WAL record, in which *meta is the metapage's content. */
extern GenericXLogState *swc_directory_start_record(SwcDirectory *directory, SwcMeta **meta);

#endif
