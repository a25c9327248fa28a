/*
 * COLLATE clauses that make a worker's parser choose the collations that ours did.
 */
#ifndef SW_COLLATE_H
#define SW_COLLATE_H

#include "nodes/primnodes.h"

extern Node *sw_collate_with(Node *node, Oid collation);

/* Gives the node's own operands the clauses that they need. It changes the node, and returns it. */
extern Node *sw_collate_restate(Node *node);

#endif
