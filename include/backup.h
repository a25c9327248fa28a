/*
 * What pg_dump, pg_restore and pg_upgrade need from the coordinator.
 */
#ifndef SW_BACKUP_H
#define SW_BACKUP_H

#include "commands.h"

/* dump.c */
extern void sw_dump_init(void);
extern bool sw_dump_utility(SwUtility *utility); /* true if it ran the statement */

/* upgrade.c */
extern void sw_upgrade_check_plan(const PlannedStmt *plan);
extern void sw_upgrade_check_utility(const Node *statement);
extern void sw_upgrade_check_idle(void); /* errors between the two upgrade functions */

#endif
