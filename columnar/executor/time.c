/*
 * Time buckets: date_trunc(), date_bin(), extract() and casts to date. Their results change only at
 * regular steps, so PostgreSQL's own function is called once for each step that a batch touches.
 */
#include "executor/kernels.h"

#include "parser/scansup.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#define MAX_STEPS 65536
#define MAX_ZONE_CHANGES 64

#define UNIX_EPOCH_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* The result is the same for all times with the same floor((time - origin) / length). */
typedef struct Steps
{
	int64 length;
	int64 origin;
} Steps;

static int64
common_divisor(int64 a, int64 b)
{
	return b == 0 ? a : common_divisor(b, llabs(a % b));
}

/* Returns 0 for the units that depend on the second, or that are not known here. */
static int64
length_of_unit(Datum unit)
{
	static const char *const days[] = {"day",	  "week", "month",	"quarter", "year",
									   "isoyear", "dow",  "isodow", "doy"};
	char *name = TextDatumGetCString(unit);

	if (pg_strcasecmp(name, "minute") == 0)
		return USECS_PER_MINUTE;
	if (pg_strcasecmp(name, "hour") == 0)
		return USECS_PER_HOUR;
	for (size_t i = 0; i < lengthof(days); i++)
	{
		if (pg_strcasecmp(name, days[i]) == 0)
			return USECS_PER_DAY;
	}
	return 0;
}

/* Shifts and shortens the steps so that they fit local time, and each change of its offset. */
static bool
fit_to_zone(Steps *steps, int64 min, int64 max)
{
	pg_time_t time = min / USECS_PER_SEC - 1 + UNIX_EPOCH_SECONDS;

	for (int change = 0; change < MAX_ZONE_CHANGES; change++)
	{
		long offset;
		long next_offset;
		int is_summer;
		pg_time_t boundary;
		int found = pg_next_dst_boundary(&time, &offset, &is_summer, &boundary, &next_offset,
										 &is_summer, session_timezone);

		if (found < 0)
			return false;
		if (change == 0)
			steps->origin = -offset * USECS_PER_SEC;
		if (found == 0 || boundary - UNIX_EPOCH_SECONDS > max / USECS_PER_SEC + 1)
			return true;
		steps->length = common_divisor(
			steps->length, llabs((boundary - UNIX_EPOCH_SECONDS) * USECS_PER_SEC - steps->origin));
		steps->length =
			common_divisor(steps->length, llabs(next_offset * USECS_PER_SEC + steps->origin));
		time = boundary;
	}
	return false;
}

/* Times this near our epoch can be added and subtracted without overflow. */
static bool
is_moderate(int64 time)
{
	return time > -(PG_INT64_MAX / 8) && time < PG_INT64_MAX / 8;
}

static bool
number_steps(const SwcVector *times, int count, Steps steps, SwcCodes *codes)
{
	int64 into_first = (times->min - steps.origin) % steps.length;
	int64 start = times->min - (into_first < 0 ? into_first + steps.length : into_first);
	int64 *numbers;

	if ((times->max - start) / steps.length >= MAX_STEPS)
		return false;
	numbers = palloc(sizeof(int64) * count);
	for (int i = 0; i < count; i++)
		numbers[i] = (uint64) (times->values[i] - start) / steps.length;
	*codes = (SwcCodes){
		.codes = numbers, .nulls = times->nulls, .count = (times->max - start) / steps.length + 2};
	return true;
}

static bool
steps_of_bins(SwcEvaluator *evaluator, SwcExpr *expr, Steps *steps)
{
	bool lacks_stride;
	bool lacks_origin;
	Datum datum = swc_expr_constant(evaluator, linitial(expr->arguments), &lacks_stride);
	Interval *stride = DatumGetIntervalP(datum);

	steps->origin = swc_expr_constant(evaluator, lthird(expr->arguments), &lacks_origin);
	if (lacks_stride || lacks_origin || stride->month != 0 || stride->day < 0 ||
		stride->day > 100000 || !is_moderate(stride->time) || !is_moderate(steps->origin))
		return false;
	steps->length = stride->day * USECS_PER_DAY + stride->time;
	return steps->length > 0;
}

/* The time is the only argument of a cast, and otherwise the second. */
static SwcExpr *
time_argument(const SwcExpr *expr)
{
	return list_nth(expr->arguments, list_length(expr->arguments) > 1);
}

static bool
find_steps(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask, SwcCodes *codes)
{
	SwcVector *times = swc_expr_evaluate(evaluator, time_argument(expr), mask);
	Steps steps = {.length = USECS_PER_DAY};
	bool isnull = false;

	if (!is_moderate(times->min) || !is_moderate(times->max))
		return false;
	if (list_length(expr->arguments) == 3)
		return steps_of_bins(evaluator, expr, &steps) &&
			   number_steps(times, evaluator->count, steps, codes);
	if (list_length(expr->arguments) == 2)
	{
		Datum unit = swc_expr_constant(evaluator, linitial(expr->arguments), &isnull);

		if (isnull || (steps.length = length_of_unit(unit)) == 0)
			return false;
	}
	return (time_argument(expr)->type != TIMESTAMPTZOID ||
			fit_to_zone(&steps, times->min, times->max)) &&
		   number_steps(times, evaluator->count, steps, codes);
}

static bool
is_stepwise(Oid function)
{
	switch (function)
	{
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			return true;
		default:
			return false;
	}
}

bool
swc_compile_time(SwcExpr *expr)
{
	ListCell *cell;

	if (!IsA(expr->source, FuncExpr) || !is_stepwise(((FuncExpr *) expr->source)->funcid))
		return false;
	swc_compile_arguments(expr, ((FuncExpr *) expr->source)->args);
	foreach(cell, expr->arguments)
	{
		if (lfirst(cell) != time_argument(expr) && !swc_expr_is_constant(lfirst(cell)))
			return false;
	}
	expr->find_codes = find_steps;
	return true;
}
