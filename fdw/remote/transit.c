/*
 * Remembers where a worker is while a transaction that adds or removes it is prepared there.
 *
 * If that transaction is cut short, the catalog may not list the worker, and recovery could not
 * find it. So its address is written to a file, named as the prepared transaction is, before
 * PREPARE TRANSACTION is sent. The file holds the password, as pg_user_mapping's own file does.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "storage/fd.h"

#include "connection.h"
#include "decision.h"
#include "gate.h"

#define DIRECTORY "pg_shardwright"

/* A PREPARE TRANSACTION can reach its worker after the session that sent it has gone. */
#define STRAGGLER_SECONDS 10

static TransactionId marked_by = InvalidTransactionId;
static SwNodeSet marked = 0;

static char *
path_of(const char *gid)
{
	return psprintf(DIRECTORY "/%s", gid);
}

static void
report_file_error(const char *action, const char *path)
{
	ereport(ERROR, (errcode_for_file_access(), errmsg("could not %s \"%s\": %m", action, path)));
}

void
sw_remote_mark_transit(int node_id)
{
	if (marked_by != GetTopTransactionId())
		marked = 0;
	marked_by = GetTopTransactionId();
	marked |= sw_node_bit(node_id);
}

static bool
is_marked(int node_id)
{
	return (marked & sw_node_bit(node_id)) != 0 && marked_by == GetTopTransactionIdIfAny();
}

/* Each keyword and each value ends with a zero byte. */
void
sw_transit_record(const SwPool *pool, const char *gid)
{
	if (likely(!is_marked(pool->node_id)))
		return;
	if (MakePGDirectory(DIRECTORY) < 0 && errno != EEXIST)
		report_file_error("create directory", DIRECTORY);

	const SwAddress *address = pool->address;
	char *draft = psprintf("%s.tmp", path_of(gid));
	FILE *file = AllocateFile(draft, PG_BINARY_W);

	if (file == NULL)
		report_file_error("create file", draft);
	for (int i = 0; address->keywords[i] != NULL; i++)
		fprintf(file, "%s%c%s%c", address->keywords[i], '\0', address->values[i], '\0');
	if (ferror(file) || FreeFile(file) != 0)
		report_file_error("write file", draft);
	(void) durable_rename(draft, path_of(gid), ERROR);
	fsync_fname(".", true);
}

/* Raises no error: the transaction has committed. Recovery removes a file that stays. */
void
sw_transit_confirm(int node_id, const char *gid)
{
	if (unlikely(is_marked(node_id)))
		(void) unlink(path_of(gid));
}

List *
sw_transit_list(void)
{
	DIR *directory = AllocateDir(DIRECTORY);
	List *gids = NIL;

	if (directory == NULL && errno == ENOENT)
		return NIL;

	char *prefix = sw_decision_prefix();
	SwTransactionName name;

	for (struct dirent *entry; (entry = ReadDir(directory, DIRECTORY)) != NULL;)
	{
		if (sw_decision_parse(entry->d_name, prefix, &name))
			gids = lappend(gids, pstrdup(entry->d_name));
	}
	FreeDir(directory);
	return gids;
}

List *
sw_transit_options(const char *gid)
{
	FILE *file = AllocateFile(path_of(gid), PG_BINARY_R);
	List *options = NIL;
	StringInfoData text;

	if (file == NULL && errno == ENOENT)
		return NIL;
	if (file == NULL)
		report_file_error("open file", path_of(gid));
	initStringInfo(&text);
	for (int byte; (byte = fgetc(file)) != EOF;)
		appendStringInfoChar(&text, (char) byte);
	FreeFile(file);
	appendStringInfoChar(&text, '\0');
	for (char *keyword = text.data; keyword < text.data + text.len - 1;)
	{
		char *value = keyword + strlen(keyword) + 1;

		options = lappend(options, makeDefElem(keyword, (Node *) makeString(value), -1));
		keyword = value + strlen(value) + 1;
	}
	return options;
}

void
sw_transit_forget(const char *gid, bool was_prepared)
{
	struct stat status;

	if (stat(path_of(gid), &status) == 0 &&
		(was_prepared || time(NULL) - status.st_mtime >= STRAGGLER_SECONDS))
		(void) durable_unlink(path_of(gid), ERROR);
}
