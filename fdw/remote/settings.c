/*
 * Keeping worker sessions in step with those of the client's settings that shape results.
 *
 * The check runs for every request, so it reads the server's variables rather than their text.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgtime.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/pg_locale.h"
#include "utils/xml.h"

#include "connection.h"
#include "ship.h"

static const char *const mirrored[] = {
	"TimeZone",		"DateStyle", "IntervalStyle",		   "extra_float_digits",
	"bytea_output", "xmlbinary", "lock_timeout",		   "lc_monetary",
	"lc_numeric",	"lc_time",	 "timezone_abbreviations", "quote_all_identifiers"};

/*
 * A scan of many shards allocates enough that glibc hands the memory back to the kernel after each
 * statement, and faults it in again for the next. It stops once it has seen a large block freed.
 * That takes a millisecond, so a connection that makes only one such scan is spared it.
 */
#define WARMING_SCAN 2
#define FREE_A_LARGE_BLOCK                                                                         \
	"SELECT pg_catalog.octet_length(pg_catalog.repeat(pg_catalog.repeat(' ', 1024), 1024))"

#define PLAN_APART(value)                                                                          \
	"SELECT pg_catalog.set_config('enable_partitionwise_join', '" value "', false), "              \
	"pg_catalog.set_config('enable_partitionwise_aggregate', '" value "', false)"

static uint64 version = 1;
static char *assignments = NULL; /* set this version's values; NULL until they are needed */

static void
changed(void)
{
	version++;
	if (assignments != NULL)
		pfree(assignments);
	assignments = NULL;
}

static void
check_text(char **known, const char *current)
{
	if (likely(*known != NULL && strcmp(*known, current) == 0))
		return;

	char *copy = MemoryContextStrdup(sw_remote_memory, current);

	if (*known != NULL)
		pfree(*known);
	*known = copy;
	changed();
}

static void
check_thresholds(void)
{
	static const double *known_places[SW_THRESHOLD_COUNT];
	static double known[SW_THRESHOLD_COUNT];

	for (int i = 0; i < SW_THRESHOLD_COUNT; i++)
	{
		const double *value = sw_ship_thresholds[i].value;

		if (likely(value == NULL) || (value == known_places[i] && *value == known[i]))
			continue;
		known_places[i] = value;
		known[i] = *value;
		changed();
	}
}

static void
check_all(void)
{
	const int numbers[] = {DateStyle,	 DateOrder, IntervalStyle, extra_float_digits,
						   bytea_output, xmlbinary, LockTimeout,   quote_all_identifiers};
	static int known_numbers[lengthof(numbers)];
	static char *known_texts[5];

	if (memcmp(numbers, known_numbers, sizeof(numbers)) != 0)
	{
		memcpy(known_numbers, numbers, sizeof(numbers));
		changed();
	}
	check_text(&known_texts[0], pg_get_timezone_name(session_timezone));
	check_text(&known_texts[1], locale_monetary);
	check_text(&known_texts[2], locale_numeric);
	check_text(&known_texts[3], locale_time);
	check_text(&known_texts[4], GetConfigOption("timezone_abbreviations", false, false));
	check_thresholds();
}

static bool
is_planned_otherwise(const SwConnection *connection, int command_flags)
{
	return command_flags &
		   (connection->plans_together ? SW_COMMAND_SHARDS_APART : SW_COMMAND_SHARDS_TOGETHER);
}

static bool
counts_for_warming(const SwConnection *connection, int command_flags)
{
	return connection->wide_scans < WARMING_SCAN &&
		   (command_flags & (SW_COMMAND_SHARDS_APART | SW_COMMAND_SHARDS_TOGETHER));
}

bool
sw_settings_differ(const SwConnection *connection, int command_flags)
{
	check_all();
	return connection->settings_version != version ||
		   is_planned_otherwise(connection, command_flags) ||
		   counts_for_warming(connection, command_flags);
}

static char *
build_assignments(void)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (size_t i = 0; i < lengthof(mirrored); i++)
		appendStringInfo(&sql, ", pg_catalog.set_config('%s', %s, false)", mirrored[i],
						 quote_literal_cstr(GetConfigOption(mirrored[i], false, false)));
	for (int i = 0; i < SW_THRESHOLD_COUNT; i++)
	{
		if (sw_ship_thresholds[i].value != NULL)
			appendStringInfo(&sql, ", pg_catalog.set_config('%s', '%.17g', false)",
							 sw_ship_thresholds[i].name, *sw_ship_thresholds[i].value);
	}
	return MemoryContextStrdup(sw_remote_memory, sql.data);
}

/* Sends what sw_settings_differ last saw. */
void
sw_settings_send(SwConnection *connection, int command_flags)
{
	bool outdated = connection->settings_version != version;
	bool switches = is_planned_otherwise(connection, command_flags);

	if (assignments == NULL)
		assignments = build_assignments();
	if (counts_for_warming(connection, command_flags) && ++connection->wide_scans == WARMING_SCAN)
		sw_pipeline_control(connection, FREE_A_LARGE_BLOCK);
	connection->plans_together ^= switches;
	if (outdated || switches)
		sw_pipeline_control(
			connection,
			psprintf("%s%s", connection->plans_together ? PLAN_APART("off") : PLAN_APART("on"),
					 outdated ? assignments : ""));
	connection->settings_version = version;
	connection->settings_uncommitted = true;
}

/* Something on this connection has been or will be rolled back, perhaps with a SET. */
void
sw_settings_rolled_back(SwConnection *connection)
{
	if (connection->settings_uncommitted)
		connection->settings_version = 0;
}
