/*
 * Keeping a reference table's replicas equal to its master copy on the coordinator.
 */
#ifndef SW_REPLICATE_H
#define SW_REPLICATE_H

#include "nodes/nodes.h"

extern void sw_replicate_init(void);

/* Add and remove the triggers that do it. Both advance the command counter. */
extern void sw_replicate_install(Oid relid);
extern void sw_replicate_uninstall(Oid relid);

/*
 * True while the master has changes of this transaction that the replicas lack: from a statement's
 * first change until its AFTER triggers. Its functions and triggers must then read the master.
 */
extern bool sw_replicate_is_pending(Oid relid);

/* Could the statement keep an internal trigger from firing? */
extern bool sw_replicate_switches_triggers(const Node *node);

#endif
