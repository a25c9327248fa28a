/*
 * Named points for tests. They are set for the whole server, until it restarts.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

#include "point.h"
#include "shared.h"

typedef enum Action
{
	ACTION_OFF,
	ACTION_WAIT,
	ACTION_ERROR
} Action;

typedef struct Point
{
	pg_atomic_uint32 action;
	pg_atomic_uint32 arrivals; /* since it was set */
} Point;

static const char *const action_names[] = {"off", "wait", "error"};
static const char *const point_names[SW_POINT_COUNT] = {
	[SW_POINT_BEFORE_ONE_PHASE] = "before_one_phase",
	[SW_POINT_BEFORE_PREPARE] = "before_prepare",
	[SW_POINT_AFTER_PREPARE] = "after_prepare",
	[SW_POINT_AFTER_DECISION] = "after_decision",
	[SW_POINT_BETWEEN_COMMITS] = "between_commits",
	[SW_POINT_RECOVERY_LISTED] = "recovery_listed",
	[SW_POINT_RECOVERY_ENDED_ONE] = "recovery_ended_one",
	[SW_POINT_RECOVERY_BEFORE_TRIM] = "recovery_before_trim",
	[SW_POINT_BETWEEN_SNAPSHOTS] = "between_snapshots",
	[SW_POINT_MOVING_ROWS] = "moving_rows",
	[SW_POINT_BEFORE_SWAP] = "before_swap",
	[SW_POINT_AFTER_CAPTURE] = "after_capture",
	[SW_POINT_AFTER_CATCH_UP] = "after_catch_up",
	[SW_POINT_IN_SWITCH] = "in_switch",
	[SW_POINT_AFTER_SWITCH] = "after_switch",
	[SW_POINT_IN_CLEANUP] = "in_cleanup",
};

static Point *points;

static void
create_points(void)
{
	for (int i = 0; i < SW_POINT_COUNT; i++)
	{
		pg_atomic_init_u32(&points[i].action, ACTION_OFF);
		pg_atomic_init_u32(&points[i].arrivals, 0);
	}
}

void
sw_point_init(void)
{
	static const SwSharedPart part = {"shardwright points", SW_POINT_COUNT * sizeof(Point), 0,
									  (void **) &points, create_points};

	sw_shared_add(&part);
}

bool
sw_point_fails(SwPoint point)
{
	pg_atomic_uint32 *action = &points[point].action;

	if (likely(pg_atomic_read_u32(action) == ACTION_OFF))
		return false;
	pg_atomic_fetch_add_u32(&points[point].arrivals, 1);
	while (pg_atomic_read_u32(action) == ACTION_WAIT && !ProcDiePending)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 10,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return pg_atomic_read_u32(action) == ACTION_ERROR;
}

void
sw_point_pass(SwPoint point)
{
	if (sw_point_fails(point))
		ereport(ERROR, (errcode(ERRCODE_RAISE_EXCEPTION),
						errmsg("error at point \"%s\"", point_names[point])));
}

static int
position_of(const text *argument, const char *const *names, int count, const char *kind)
{
	char *name = text_to_cstring(argument);

	for (int i = 0; i < count; i++)
	{
		if (strcmp(names[i], name) == 0)
			return i;
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("there is no %s \"%s\"", kind, name)));
}

static Point *
point_named(const text *name)
{
	return &points[position_of(name, point_names, SW_POINT_COUNT, "point")];
}

PG_FUNCTION_INFO_V1(sw_point_set);

Datum
sw_point_set(PG_FUNCTION_ARGS)
{
	Point *point = point_named(PG_GETARG_TEXT_PP(0));
	int action = position_of(PG_GETARG_TEXT_PP(1), action_names, lengthof(action_names), "action");

	pg_atomic_write_u32(&point->arrivals, 0);
	pg_atomic_exchange_u32(&point->action, action);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(sw_point_arrivals);

Datum
sw_point_arrivals(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(pg_atomic_read_u32(&point_named(PG_GETARG_TEXT_PP(0))->arrivals));
}
