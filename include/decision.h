/*
 * The names of prepared transactions, and the rows that decide them. Private to fdw/remote/.
 */
#ifndef SW_DECISION_H
#define SW_DECISION_H

#define SW_GID_SIZE 128

/* The name under which a node prepares the current transaction. */
extern void sw_decision_name(char *gid, int node_id);

/* If the current transaction commits, its prepared transactions must. */
extern void sw_decision_record(void);

#endif
