/*
 * The graph of waits: fixed cases, and seeded random graphs compared with a transitive closure.
 */
#include "postgres_fe.h"

#include <setjmp.h>

#include <cmocka.h>

#include "common/pg_prng.h"

/* The frontend's library has all that the graph needs. */
#define POSTGRES_H
#include "fdw/remote/deadlock_graph.c"

#define PARTIES 7
#define MOST_WAITS 12
#define MOMENTS 5
#define ROUNDS 20000

static pg_prng_state generator;
static SwWait cycle[MOST_WAITS];

static int
random_below(int limit)
{
	return (int) pg_prng_uint64_range(&generator, 0, limit - 1);
}

/* A confirmed wait of a stalled backend. The higher its number, the younger its transaction. */
static SwWait
waits_on(int node_id, int waiter, int holder)
{
	return (SwWait){.node_id = node_id,
					.waiter_pid = waiter,
					.holder_pid = holder,
					.waiter = waiter,
					.holder = holder,
					.stall = node_id == SW_COORDINATOR_NODE ? 0 : 100 + waiter,
					.due = true,
					.transaction_start = waiter,
					.since = 1,
					.until = 2};
}

static int
victim_of(const SwWait *waits, int count)
{
	return sw_graph_find_deadlock(waits, count, cycle) > 0 ? (int) cycle[0].waiter : NONE;
}

static void
chooses_the_youngest_that_is_due(void **state)
{
	SwWait waits[] = {waits_on(1, 1, 2), waits_on(2, 2, 1), waits_on(1, 9, 1)};

	assert_int_equal(victim_of(waits, 3), 2);
	waits[1].due = false;
	assert_int_equal(victim_of(waits, 3), 1);
	waits[0].due = false;
	assert_int_equal(victim_of(waits, 3), NONE);
}

static void
chooses_only_a_stalled_backend(void **state)
{
	SwWait waits[] = {waits_on(1, 1, 2), waits_on(SW_COORDINATOR_NODE, 2, 1)};

	assert_int_equal(victim_of(waits, 2), 1);
}

static void
spares_one_that_only_queues(void **state)
{
	SwWait waits[] = {waits_on(1, 9, 1), waits_on(1, 2, 9), waits_on(2, 1, 2)};

	waits[1].queued = true;
	assert_int_equal(victim_of(waits, 3), 2);
}

static void
breaks_two_cycles_where_they_meet(void **state)
{
	SwWait waits[] = {waits_on(1, 1, 2), waits_on(1, 1, 3), waits_on(2, 2, 1), waits_on(2, 3, 1)};

	assert_int_equal(victim_of(waits, 4), 1);
}

static void
tells_a_nodes_own_cycle_from_a_backends_two_sessions(void **state)
{
	SwWait waits[] = {waits_on(1, 1, 2), waits_on(1, 2, 1), waits_on(1, 3, 3)};

	waits[2].holder_pid = 4;
	assert_int_equal(sw_graph_drop_local_cycles(waits, 3), 1);
	assert_int_equal(victim_of(waits, 1), 3);
}

/* Reads each of two nodes twice. The second node's wait may have been replaced in between. */
static int
victim_after_readings(const uint64 moments[8], int64 began_again)
{
	SwWait first[] = {waits_on(1, 1, 2), waits_on(2, 2, 1)};
	SwWait second[] = {waits_on(1, 1, 2), waits_on(2, 2, 1)};

	second[1].began = began_again;
	sw_graph_date(&first[0], 1, NULL, 0, moments[0], moments[1]);
	sw_graph_date(&first[1], 1, NULL, 0, moments[4], moments[5]);
	assert_int_equal(victim_of(first, 2), NONE);
	sw_graph_date(&second[0], 1, &first[0], 1, moments[2], moments[3]);
	sw_graph_date(&second[1], 1, &first[1], 1, moments[6], moments[7]);
	return victim_of(second, 2);
}

static void
needs_overlapping_confirmations(void **state)
{
	const uint64 together[] = {1, 2, 4, 5, 1, 3, 4, 6};
	const uint64 in_turn[] = {1, 2, 3, 4, 5, 6, 7, 8};

	assert_int_equal(victim_after_readings(together, 0), 2);
	assert_int_equal(victim_after_readings(together, 1), NONE);
	assert_int_equal(victim_after_readings(in_turn, 0), NONE);
}

static int
random_waits(SwWait *waits)
{
	int count = random_below(MOST_WAITS + 1);

	for (int i = 0; i < count; i++)
	{
		waits[i] = waits_on(1, random_below(PARTIES), random_below(PARTIES));
		waits[i].began = i;
		waits[i].queued = random_below(3) == 0;
		waits[i].since = 1 + random_below(MOMENTS - 2);
		waits[i].until = 2 + random_below(MOMENTS - 1);
	}
	return count;
}

/* Moment 0 stands for any. */
static void
find_paths(const SwWait *waits, int count, uint64 moment, bool reaches[PARTIES][PARTIES])
{
	memset(reaches, 0, sizeof(bool[PARTIES][PARTIES]));
	for (int i = 0; i < count; i++)
		reaches[waits[i].waiter][waits[i].holder] |=
			moment == 0 || (waits[i].since <= moment && moment <= waits[i].until);
	for (int via = 0; via < PARTIES; via++)
		for (int from = 0; from < PARTIES; from++)
			for (int to = 0; to < PARTIES; to++)
				reaches[from][to] |= reaches[from][via] && reaches[via][to];
}

static bool
ever_had_cycle(const SwWait *waits, int count)
{
	bool reaches[PARTIES][PARTIES];
	bool found = false;

	for (uint64 moment = 1; moment <= MOMENTS; moment++)
	{
		find_paths(waits, count, moment, reaches);
		for (int party = 0; party < PARTIES; party++)
			found |= reaches[party][party];
	}
	return found;
}

static void
finds_exactly_the_cycles_that_existed(void **state)
{
	int found = 0;

	pg_prng_seed(&generator, 1);
	for (int round = 0; round < ROUNDS; round++)
	{
		SwWait waits[MOST_WAITS];
		int count = random_waits(waits);
		int length = sw_graph_find_deadlock(waits, count, cycle);

		assert_int_equal(length > 0, ever_had_cycle(waits, count));
		assert_int_equal(length > 0, ever_had_cycle(cycle, length));
		for (int i = 0; i < length; i++)
		{
			assert_int_equal(cycle[i].holder, cycle[(i + 1) % length].waiter);
			assert_int_equal(cycle[i].holder, waits[cycle[i].began].holder);
			assert_int_equal(cycle[i].waiter, waits[cycle[i].began].waiter);
		}
		found += length > 0;
	}
	assert_in_range(found, ROUNDS / 5, ROUNDS - ROUNDS / 5);
}

static void
drops_exactly_the_waits_on_local_cycles(void **state)
{
	pg_prng_seed(&generator, 2);
	for (int round = 0; round < ROUNDS; round++)
	{
		SwWait waits[MOST_WAITS];
		SwWait kept[MOST_WAITS];
		bool reaches[PARTIES][PARTIES];
		int count = random_waits(waits);
		int expected = 0;

		find_paths(waits, count, 0, reaches);
		memcpy(kept, waits, count * sizeof(SwWait));

		int kept_count = sw_graph_drop_local_cycles(kept, count);

		for (int i = 0; i < count; i++)
		{
			if (!reaches[waits[i].holder][waits[i].waiter])
				assert_int_equal(kept[expected++].began, i);
		}
		assert_int_equal(kept_count, expected);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chooses_the_youngest_that_is_due),
		cmocka_unit_test(chooses_only_a_stalled_backend),
		cmocka_unit_test(spares_one_that_only_queues),
		cmocka_unit_test(breaks_two_cycles_where_they_meet),
		cmocka_unit_test(tells_a_nodes_own_cycle_from_a_backends_two_sessions),
		cmocka_unit_test(needs_overlapping_confirmations),
		cmocka_unit_test(finds_exactly_the_cycles_that_existed),
		cmocka_unit_test(drops_exactly_the_waits_on_local_cycles),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
