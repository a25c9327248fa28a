/*
 * The directory's two B-trees, whose items start with a 64-bit key.
 */
#ifndef SWC_TREE_H
#define SWC_TREE_H

#include "storage/directory.h"

/* Reads items in key order. The directory stays locked while it is open. */
typedef struct SwcCursor
{
	SwcDirectory *directory;
	SwcTreeId tree;
	Buffer buffer;
	OffsetNumber offset;
	uint64 next_leaf; /* its lowest key, or 0 if there is none */
} SwcCursor;

typedef enum SwcVerdict
{
	SWC_KEEP,
	SWC_CHANGED,
	SWC_REMOVE
} SwcVerdict;

/* May change an item, but not its key or its size. */
typedef SwcVerdict (*SwcReviser)(SwcDirectory *directory, void *item, void *argument);

extern void swc_cursor_open(SwcCursor *cursor, SwcDirectory *directory, SwcTreeId tree, uint64 key);

/* Opens it at the last item whose key is not greater. Returns false, closed, if there is none. */
extern bool swc_cursor_open_at_floor(SwcCursor *cursor, SwcDirectory *directory, SwcTreeId tree,
									 uint64 key);

/* The item lasts until the next call. Returns NULL if its key would be "end" or more. */
extern const void *swc_cursor_next(SwcCursor *cursor, uint64 end);
extern void swc_cursor_close(SwcCursor *cursor);

/* Adds an item, or replaces the one with its key. */
extern void swc_tree_put(SwcDirectory *directory, SwcTreeId tree, const void *item, size_t size);

/* Revises the items from "first" to before "end". Locks the directory, for one page at a time. */
extern void swc_tree_revise(Relation rel, SwcTreeId tree, uint64 first, uint64 end,
							SwcReviser revise, void *argument);

#endif
