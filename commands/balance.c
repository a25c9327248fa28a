/*
 * Spreads loads over workers, moving few. The largest go first, each to the lightest worker.
 *
 * Every move but those that empty a worker narrows the gap between its two ends, so it ends.
 */
#include "postgres.h"

#include <math.h>

#include "balance.h"

/* A load above this part of the gap would do little more than turn the gap round. */
#define LARGEST_PART_OF_GAP 0.8

/* As a part of the threshold. Going well below that keeps the next run from starting at all. */
#define SMALLEST_GAP 0.2

typedef struct Scales
{
	const SwBalance *balance;
	double *of_pool; /* by worker */
	double *of_all;	 /* breaks ties, so that every pool does not favour the same worker */
	double mean;	 /* of the pool */
} Scales;

static double
weight_of(const SwLoad *load)
{
	return (double) load->size + SW_BALANCE_TARE;
}

static int
lightest_worker(const Scales *scales)
{
	int best = -1;

	for (int i = 0; i < scales->balance->worker_count; i++)
	{
		if (scales->balance->accepts[i] &&
			(best < 0 || scales->of_pool[i] < scales->of_pool[best] ||
			 (scales->of_pool[i] == scales->of_pool[best] &&
			  scales->of_all[i] < scales->of_all[best])))
			best = i;
	}
	return best;
}

static void
move_load(Scales *scales, SwLoad *load, int target)
{
	scales->of_pool[load->worker] -= weight_of(load);
	scales->of_all[load->worker] -= weight_of(load);
	scales->of_pool[target] += weight_of(load);
	scales->of_all[target] += weight_of(load);
	load->worker = target;
}

static void
weigh_pool(Scales *scales, const SwLoad *loads, int count)
{
	int accepting = 0;
	double sum = 0;

	for (int i = 0; i < scales->balance->worker_count; i++)
	{
		scales->of_pool[i] = 0;
		accepting += scales->balance->accepts[i];
	}
	for (int i = 0; i < count; i++)
	{
		scales->of_pool[loads[i].worker] += weight_of(&loads[i]);
		if (loads[i].movable || scales->balance->accepts[loads[i].worker])
			sum += weight_of(&loads[i]);
	}
	scales->mean = sum / Max(accepting, 1);
}

static bool
is_even(const Scales *scales)
{
	for (int i = 0; i < scales->balance->worker_count; i++)
	{
		if (scales->balance->accepts[i] &&
			fabs(scales->of_pool[i] - scales->mean) > scales->balance->threshold * scales->mean)
			return false;
	}
	return true;
}

/* With "from_surplus", no worker gives so much that it would have to be refilled. */
static bool
narrow_gaps(Scales *scales, SwLoad *loads, int count, bool from_surplus)
{
	double smallest_gap = SMALLEST_GAP * scales->balance->threshold * scales->mean;
	bool moved = false;

	for (SwLoad *load = loads; load < loads + count; load++)
	{
		int target = lightest_worker(scales);
		double source = scales->of_pool[load->worker];
		double gap = source - scales->of_pool[target];

		if (!load->movable || gap <= smallest_gap || weight_of(load) > LARGEST_PART_OF_GAP * gap ||
			(from_surplus && source - weight_of(load) / 2 < scales->mean))
			continue;
		move_load(scales, load, target);
		moved = true;
	}
	return moved;
}

static void
balance_pool(Scales *scales, SwLoad *loads, int count)
{
	weigh_pool(scales, loads, count);
	for (SwLoad *load = loads; load < loads + count; load++)
	{
		if (load->movable && !scales->balance->accepts[load->worker])
			move_load(scales, load, lightest_worker(scales));
	}

	bool moved = !is_even(scales);

	while (moved)
		moved = narrow_gaps(scales, loads, count, true) ||
				(!is_even(scales) && narrow_gaps(scales, loads, count, false));
}

void
sw_balance(const SwBalance *balance, SwLoad *loads, int count)
{
	Scales scales = {.balance = balance,
					 .of_pool = palloc0(balance->worker_count * sizeof(double)),
					 .of_all = palloc0(balance->worker_count * sizeof(double))};

	for (int i = 0; i < count; i++)
		scales.of_all[loads[i].worker] += weight_of(&loads[i]);
	for (int first = 0, end = 0; first < count; first = end)
	{
		while (end < count && loads[end].pool == loads[first].pool)
			end++;
		balance_pool(&scales, loads + first, end - first);
	}
	pfree(scales.of_pool);
	pfree(scales.of_all);
}
