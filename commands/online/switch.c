/*
 * Catches up with the log, and switches over to the new tables.
 *
 * Slow steps that others need not wait for come first in the transaction that switches. That
 * transaction holds back VACUUM on the workers, so if no pause can be had soon it is rolled back,
 * and the waiting goes on in short ones.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "point.h"
#include "progress.h"
#include "transfer.h"

#define SHORT_ROUND_MS 100
#define FIRST_ALLOWANCE_MS 300
#define MOST_LONG_ROUNDS 20
#define CHANGES_BETWEEN_VACUUMS 10000
#define ROUNDS_BETWEEN_VACUUMS 50
#define SHORTEST_STAY_MS 2000

typedef struct Switching
{
	const SwSwitch *plan;
	SwPause *pause;
	int allowance_ms; /* for the replay within the pause */
	int long_rounds;  /* in a row */
	int rounds;		  /* these two since the last VACUUM */
	uint64 changes;
	bool near;
	bool leaving;
	bool incomplete;
	bool done;
} Switching;

static void
show_phase(const SwSwitch *plan, SwPhase phase)
{
	sw_progress_phase(plan->relids != NIL ? linitial_oid(plan->relids) : InvalidOid, phase);
}

static void
replay(void *argument)
{
	Switching *switching = argument;

	switching->changes += sw_replay(switching->plan->transfer);
}

/*
 * Workers' logs are not read at one instant, so a value that has passed from one to another can
 * show up twice. The next round has both changes.
 */
static void
catch_up(void *argument)
{
	Switching *switching = argument;
	TimestampTz start = GetCurrentTimestamp();
	ErrorData *error = sw_attempt(replay, switching);
	bool is_long = TimestampDifferenceExceeds(start, GetCurrentTimestamp(), SHORT_ROUND_MS);

	if (error != NULL && (switching->long_rounds > 2 * MOST_LONG_ROUNDS ||
						  (error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION &&
						   error->sqlerrcode != ERRCODE_EXCLUSION_VIOLATION)))
		ReThrowError(error);
	switching->rounds++;
	switching->long_rounds = error != NULL || is_long ? switching->long_rounds + 1 : 0;
	switching->near = false;
	if (error != NULL || (is_long && switching->long_rounds < MOST_LONG_ROUNDS))
		return;
	switching->long_rounds = Min(switching->long_rounds, MOST_LONG_ROUNDS);
	switching->near = sw_pause_is_near(switching->pause);
	if (!switching->near)
		show_phase(switching->plan, SW_PHASE_AWAITING_PAUSE);
}

/* If writers are too fast for it, only a longer pause can end the transfer. */
static void
switch_in_pause(void *argument)
{
	Switching *switching = argument;
	int allowance_ms = switching->allowance_ms;

	switching->allowance_ms += Min(allowance_ms / 4, 1000);
	sw_pause_limit(allowance_ms, replay, switching);
	show_phase(switching->plan, SW_PHASE_SWAPPING);
	switching->plan->swap(switching->plan->argument);
	sw_point_pass(SW_POINT_IN_SWITCH);
}

static void
leave(Switching *switching)
{
	switching->leaving = true;
	sw_pause_give_up();
}

static void
prepare_and_switch(void *argument)
{
	Switching *switching = argument;
	const SwSwitch *plan = switching->plan;
	List *scripts = sw_transfer_scripts(plan->transfer);
	TimestampTz start = GetCurrentTimestamp();

	sw_transfer_check_nodes(plan->transfer, "");
	plan->prepare(plan->argument);
	sw_capture_lock_taps(plan->transfer->taps, scripts);
	sw_scripts_run(scripts);

	TimestampTz ready = GetCurrentTimestamp();
	TimestampTz limit = TimestampTzPlusMilliseconds(ready + 4 * (ready - start), SHORTEST_STAY_MS);

	sw_point_pass(SW_POINT_BEFORE_SWAP);
	for (;;)
	{
		catch_up(switching);
		switching->incomplete = plan->is_complete != NULL && !plan->is_complete(plan->argument);
		if (switching->incomplete)
			leave(switching);
		if (switching->near && sw_pause_try(switching->pause, switch_in_pause, switching))
			return;
		if (switching->long_rounds == 0 && GetCurrentTimestamp() > limit)
			leave(switching);
	}
}

static void
try_to_switch(void *argument)
{
	Switching *switching = argument;

	switching->leaving = false;

	ErrorData *error = sw_attempt(prepare_and_switch, switching);

	if (error != NULL && !switching->leaving)
		ReThrowError(error);
	switching->done = error == NULL;
}

static bool
taps_coordinator(const SwTransfer *transfer)
{
	ListCell *cell;

	foreach(cell, transfer->taps)
	{
		if (((const SwTap *) lfirst(cell))->node_id == SW_TAP_HERE)
			return true;
	}
	return false;
}

bool
sw_switch_run(const SwSwitch *plan)
{
	Switching switching = {plan, .allowance_ms = FIRST_ALLOWANCE_MS};

	sw_job_begin();
	switching.pause = sw_pause_create(plan->relids, AccessExclusiveLock);
	sw_pause_add_placement_lock(switching.pause, taps_coordinator(plan->transfer));
	switching.pause->insists = plan->transfer->blocks_writes;
	switching.pause->needs = plan->needs;
	sw_job_commit();
	show_phase(plan, SW_PHASE_CATCHING_UP);
	while (!switching.done && !switching.incomplete)
	{
		sw_job_step(catch_up, &switching);
		sw_point_pass(SW_POINT_AFTER_CATCH_UP);
		if (switching.changes > CHANGES_BETWEEN_VACUUMS ||
			switching.rounds > ROUNDS_BETWEEN_VACUUMS)
		{
			sw_job_step(sw_capture_vacuum, plan->transfer);
			switching.changes = switching.rounds = 0;
		}
		if (switching.near)
			sw_job_step(try_to_switch, &switching);
	}
	sw_pause_end();
	if (switching.done)
		sw_point_pass(SW_POINT_AFTER_SWITCH);
	return switching.done;
}
