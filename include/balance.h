/*
 * Decides which shards should go to which workers. Needs no backend.
 */
#ifndef SW_BALANCE_H
#define SW_BALANCE_H

/* Each load weighs this many bytes beyond its size, so that empty shards spread by their number. */
#define SW_BALANCE_TARE 1048576.0

/* Shards that move together. Each pool of loads is spread over the workers by itself. */
typedef struct SwLoad
{
	int pool;
	int64 size;
	bool movable;
	int worker; /* an index into SwBalance's "accepts" */
} SwLoad;

typedef struct SwBalance
{
	int worker_count;
	const bool *accepts; /* false for one that is to be emptied; one at least is true */

	/* A pool stays as it is while every worker is within this fraction of the mean. */
	double threshold;
} SwBalance;

/* Changes the workers of the loads, which come sorted by pool and then by falling size. */
extern void sw_balance(const SwBalance *balance, SwLoad *loads, int count);

#endif
