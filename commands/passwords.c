/*
 * Keeps the passwords of user mappings out of the server's log.
 */
#include "postgres.h"

#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "commands.h"

static emit_log_hook_type next_log_hook = NULL;

/*
 * The text may not even parse, so go by its words. Others than superusers could put those in a
 * comment, to keep any statement out of the log.
 */
static bool
sets_mapping_password(const char *text)
{
	return text != NULL && strcasestr(text, "mapping") && strcasestr(text, "server") &&
		   strcasestr(text, "options") && strcasestr(text, "password") &&
		   strcmp(GetConfigOption("is_superuser", false, false), "on") == 0;
}

static void
hide_passwords(ErrorData *report)
{
	if (sets_mapping_password(debug_query_string) || sets_mapping_password(report->context))
	{
		report->hide_stmt = true;
		report->hide_ctx = true;
		report->internalquery = NULL;
	}
	if (report->elevel == LOG && sets_mapping_password(report->message))
		report->message = pstrdup("statement not logged, as it holds a user mapping's password");
	if (next_log_hook != NULL)
		next_log_hook(report);
}

void
sw_passwords_init(void)
{
	next_log_hook = emit_log_hook;
	emit_log_hook = hide_passwords;
}
