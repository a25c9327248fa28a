/*
 * The settings under which SQL and values are printed for a worker.
 *
 * ISO dates, "postgres" intervals and full floats read the same under any setting.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"

#include "ship.h"

static void
pin(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

void
sw_ship_print_begin(SwPrintState *state)
{
	/*
	 * A schema on which the user has no USAGE would drop out of the search path. Printing runs no
	 * code of a user's; even so, take the weakest role that has USAGE on all.
	 */
	GetUserIdAndSecContext(&state->user, &state->security_context);
	SetUserIdAndSecContext(ROLE_PG_READ_ALL_DATA, state->security_context |
													  SECURITY_LOCAL_USERID_CHANGE |
													  SECURITY_RESTRICTED_OPERATION);

	state->nest_level = NewGUCNestLevel();
	pin("search_path", "public, pg_temp");
	if (DateStyle != USE_ISO_DATES)
		pin("datestyle", "ISO");
	if (IntervalStyle != INTSTYLE_POSTGRES)
		pin("intervalstyle", "postgres");
	if (extra_float_digits < 1)
		pin("extra_float_digits", "1");
	if (!standard_conforming_strings)
		pin("standard_conforming_strings", "on");
	if (quote_all_identifiers)
		pin("quote_all_identifiers", "off");
}

void
sw_ship_print_end(const SwPrintState *state)
{
	AtEOXact_GUC(true, state->nest_level);
	SetUserIdAndSecContext(state->user, state->security_context);
}
