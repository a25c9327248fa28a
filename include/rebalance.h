/*
 * The rebalancer, which evens out the workers. Most of it is in sql/47_rebalance.sql.
 */
#ifndef SW_REBALANCE_H
#define SW_REBALANCE_H

extern void sw_rebalance_init(void);

#endif
