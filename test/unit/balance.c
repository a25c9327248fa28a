/*
 * The balancer: fixed cases, and the properties of its plans for seeded random clusters.
 */
#include "postgres_fe.h"

#include <setjmp.h>

#include <cmocka.h>

#include "common/pg_prng.h"

/* The frontend's library has all that the balancer needs. */
#define POSTGRES_H
#include "commands/balance.c"

#define MOST_WORKERS 9
#define MOST_LOADS 200
#define ROUNDS 3000
#define THRESHOLD 0.1
#define GIGABYTE INT64CONST(1000000000)

static pg_prng_state generator;
static bool accepts[MOST_WORKERS];
static SwLoad before[MOST_LOADS];
static SwLoad after[MOST_LOADS];

static int
random_below(int limit)
{
	return (int) pg_prng_uint64_range(&generator, 0, limit - 1);
}

/* Returns the number of moves. */
static int
plan(int workers, int count)
{
	int moves = 0;

	memcpy(after, before, sizeof(before));
	sw_balance(&(SwBalance){workers, accepts, THRESHOLD}, after, count);
	for (int i = 0; i < count; i++)
		moves += before[i].worker != after[i].worker;
	return moves;
}

static void
deal(int count, int workers, int per_pool, int64 size)
{
	memset(accepts, true, sizeof(accepts));
	for (int i = 0; i < count; i++)
		before[i] = (SwLoad){i / per_pool, size, true, i % workers};
}

static int
count_on(int worker, int count)
{
	int found = 0;

	for (int i = 0; i < count; i++)
		found += after[i].worker == worker;
	return found;
}

static void
fills_a_new_worker_with_the_fewest_moves(void **state)
{
	deal(32, 2, 32, 0);
	assert_int_equal(plan(2, 32), 0);
	assert_int_equal(plan(3, 32), 10);
	assert_int_equal(count_on(2, 32), 10);
	for (int i = 0; i < 32; i++)
		before[i].worker = i / 16;
	assert_int_equal(plan(3, 32), 10);
	deal(14, 7, 14, GIGABYTE);
	assert_int_equal(plan(8, 14), 1);
}

static void
leaves_a_giant_alone_on_its_worker(void **state)
{
	deal(12, 3, 12, GIGABYTE);
	before[0].size = 100 * GIGABYTE;
	assert_int_equal(plan(3, 12), 3);
	assert_int_equal(count_on(0, 12), 1);
}

static void
takes_turns_between_pools(void **state)
{
	deal(24, 3, 3, GIGABYTE);
	accepts[2] = false;
	assert_int_equal(plan(3, 24), 8);
	assert_int_equal(count_on(0, 24), 12);
}

static double
weight_on(const SwLoad *loads, int count, int pool, int worker)
{
	double sum = 0;

	for (int i = 0; i < count; i++)
		sum += loads[i].pool == pool && loads[i].worker == worker ? weight_of(&loads[i]) : 0;
	return sum;
}

static int
compare_loads(const void *left, const void *right)
{
	const SwLoad *a = left;
	const SwLoad *b = right;

	return a->pool != b->pool ? a->pool - b->pool : (a->size < b->size) - (a->size > b->size);
}

static void
make_up(int workers, int count, bool pinned)
{
	int used = 1 + random_below(workers);
	int spread = 1 + random_below(36);

	for (int i = 0; i < workers; i++)
		accepts[i] = random_below(5) > 0;
	accepts[random_below(workers)] = true;
	for (int i = 0; i < count; i++)
		before[i] = (SwLoad){random_below(3), INT64CONST(1) << random_below(spread),
							 !pinned || random_below(3) > 0, random_below(used)};
	qsort(before, count, sizeof(SwLoad), compare_loads);
}

/* Either the threshold holds, or the workers are as close as the pool's largest load allows. */
static void
check_spread(int workers, int count, int pool)
{
	double lightest = INFINITY;
	double heaviest = 0;
	double largest = 0;

	for (int i = 0; i < workers; i++)
	{
		if (accepts[i])
		{
			lightest = fmin(lightest, weight_on(after, count, pool, i));
			heaviest = fmax(heaviest, weight_on(after, count, pool, i));
		}
	}
	for (int i = 0; i < count; i++)
		largest = fmax(largest, after[i].pool == pool ? weight_of(&after[i]) : 0);
	assert_true(heaviest * (1 - THRESHOLD) <= lightest * (1 + THRESHOLD) * (1 + 1e-9) ||
				heaviest - lightest <= largest / LARGEST_PART_OF_GAP);
}

static void
random_plans_are_sound_and_final(void **state)
{
	pg_prng_seed(&generator, 7);
	for (int round = 0; round < ROUNDS; round++)
	{
		int workers = 1 + random_below(MOST_WORKERS);
		int count = random_below(MOST_LOADS + 1);
		bool pinned = round % 2 == 0;

		make_up(workers, count, pinned);
		(void) plan(workers, count);
		for (int i = 0; i < count; i++)
			assert_true(before[i].movable ? accepts[after[i].worker]
										  : after[i].worker == before[i].worker);
		for (int pool = 0; !pinned && pool < 3; pool++)
			check_spread(workers, count, pool);
		memcpy(before, after, sizeof(before));
		assert_int_equal(plan(workers, count), 0);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fills_a_new_worker_with_the_fewest_moves),
		cmocka_unit_test(leaves_a_giant_alone_on_its_worker),
		cmocka_unit_test(takes_turns_between_pools),
		cmocka_unit_test(random_plans_are_sound_and_final),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
