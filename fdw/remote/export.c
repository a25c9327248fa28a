/*
 * Makes an exported snapshot cover the workers, which a parallel pg_dump needs.
 *
 * When a REPEATABLE READ transaction is about to export its snapshot, each worker exports its own.
 * Their names go in a file beside PostgreSQL's, where an importer finds them by the exporter's
 * virtual transaction id, with which the name of any snapshot of that transaction begins.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "storage/fd.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "catalog.h"
#include "compat.h"
#include "snapshot.h"

#define PATH_FORMAT "pg_snapshots/%.17s.workers"
#define NAME_SIZE 64

typedef struct Export
{
	int node_id;
	char name[NAME_SIZE];
} Export;

static object_access_hook_type next_access = NULL;
static char own_path[MAXPGPATH] = ""; /* of the file that this transaction has written */
static List *importing = NIL;		  /* Exports, while the workers' transactions are begun */

static void
ask_worker(StringInfo exports, int node_id)
{
	SwCommand command = {.sql = "SELECT pg_catalog.pg_export_snapshot()", .flags = SW_COMMAND_TEXT};
	SwRequest *request = sw_remote_start(node_id, NULL, SW_INTENT_READ, &command);
	Export export = {.node_id = node_id};

	strlcpy(export.name, sw_request_next(request)->values[0], NAME_SIZE);
	(void) sw_request_finish(request);
	appendBinaryStringInfo(exports, (const char *) &export, sizeof(export));
}

static void
export_workers(void)
{
	StringInfoData exports;
	ListCell *cell;

	initStringInfo(&exports);
	foreach(cell, sw_catalog_nodes())
	{
		const SwNode *node = lfirst(cell);

		if (!node->inherited && !sw_pool_of(node->id)->view_missed)
			ask_worker(&exports, node->id);
	}
	snprintf(own_path, sizeof(own_path), PATH_FORMAT,
			 psprintf("%08X-%08X", SW_COMPAT_OWN_VIRTUAL_ID));

	FILE *file = AllocateFile(own_path, PG_BINARY_W);

	if (file == NULL || fwrite(exports.data, 1, exports.len, file) != exports.len || FreeFile(file))
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not write \"%s\": %m", own_path)));
}

static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id, void *arg)
{
	if (next_access != NULL)
		next_access(access, class_id, object_id, sub_id, arg);
	if (access == OAT_FUNCTION_EXECUTE && object_id == F_PG_EXPORT_SNAPSHOT &&
		own_path[0] == '\0' && !IsSubTransaction() && sw_isolation_has_view())
		export_workers();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	importing = NIL;
	if (own_path[0] == '\0' || (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT))
		return;
	(void) unlink(own_path);
	own_path[0] = '\0';
}

void
sw_export_init(void)
{
	next_access = object_access_hook;
	object_access_hook = on_object_access;
	RegisterXactCallback(on_transaction_event, NULL);
}

const char *
sw_export_import_command(int node_id)
{
	ListCell *cell;

	foreach(cell, importing)
	{
		const Export *export = lfirst(cell);

		if (export->node_id == node_id)
			return psprintf("SET TRANSACTION SNAPSHOT %s", quote_literal_cstr(export->name));
	}
	return NULL;
}

/* Each is imported at once, since the exporter may end its transaction as soon as we answer. */
static void
begin_on_workers(void)
{
	List *requests = NIL;
	ListCell *cell;

	foreach(cell, sw_catalog_nodes())
	{
		const SwNode *node = lfirst(cell);

		if (sw_export_import_command(node->id) != NULL)
			requests = lappend(requests, sw_remote_start(node->id, NULL, SW_INTENT_READ,
														 &(SwCommand){.sql = "SELECT"}));
		else if (!node->inherited)
		{
			sw_transaction_use(sw_pool_of(node->id));
			sw_pool_of(node->id)->view_missed = true;
		}
	}
	foreach(cell, requests)
		(void) sw_request_finish(lfirst(cell));
}

/* PostgreSQL has accepted the name. Without the file, the workers stay out of reach. */
void
sw_export_import(const char *name)
{
	FILE *file = XactIsoLevel == XACT_REPEATABLE_READ
					 ? AllocateFile(psprintf(PATH_FORMAT, name), PG_BINARY_R)
					 : NULL;

	sw_isolation_note_import(file != NULL);
	if (file == NULL)
		return;
	for (Export export; fread(&export, sizeof(export), 1, file) == 1;)
		importing = lappend(importing, memcpy(palloc(sizeof(export)), &export, sizeof(export)));
	FreeFile(file);
	begin_on_workers();
	importing = NIL;
}
