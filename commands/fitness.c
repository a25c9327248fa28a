/*
 * Whether a server can be a worker. Each refusal gives its cause and its fix.
 *
 * The questions go over a connection of their own, so they see only what has been committed there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/resowner.h"

#include "commands.h"
#include "import.h"
#include "remote.h"

#define PRIVATE_PUBLIC_SCHEMA SW_SHARD_SCHEMA_PREFIX "public"

/* Asked of both sides. The row goes through JSON because its columns vary with the version. */
static const char *const database_query =
	"SELECT pg_catalog.current_setting('server_version_num')::int / 10000, "
	"pg_catalog.getdatabaseencoding(), "
	"pg_catalog.concat_ws(' ', 'LC_COLLATE', datcollate, 'LC_CTYPE', datctype, "
	"'provider', j ->> 'datlocprovider', j ->> 'daticulocale', j ->> 'datlocale', "
	"j ->> 'daticurules'), "
	"pg_catalog.concat(oid, ' ', pg_catalog.current_setting('port'), ' ', "
	"extract(epoch FROM pg_catalog.pg_postmaster_start_time())) "
	"FROM pg_catalog.pg_database d, pg_catalog.to_jsonb(d) j "
	"WHERE datname = pg_catalog.current_database()";

typedef enum DatabaseFact
{
	FACT_VERSION,
	FACT_ENCODING,
	FACT_LOCALE,
	FACT_IDENTITY,
	FACT_COUNT
} DatabaseFact;

typedef struct Interview
{
	const ForeignServer *server;
	SwProbe *probe;
} Interview;

static void
refuse(const Interview *interview, const char *cause, const char *fix)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("server \"%s\" cannot be a worker: %s", interview->server->servername, cause),
			 errhint("%s", fix)));
}

static void
hint_at_connection(void *argument)
{
	if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_CONNECTION_EXCEPTION)
		errhint("Check that the server is running, that the database exists there, and that "
				"pg_hba.conf and the password admit the login.");
}

static Interview
begin_interview(const ForeignServer *server)
{
	ErrorContextCallback context = {error_context_stack, hint_at_connection, NULL};

	/* Of two values for a keyword, libpq takes the later. */
	List *options =
		list_make1(makeDefElem("dbname", (Node *) makeString(get_database_name(MyDatabaseId)), -1));

	options = list_concat(options, server->options);
	options = list_concat(options, GetUserMapping(InvalidOid, server->serverid)->options);
	error_context_stack = &context;

	Interview interview = {server, sw_probe_open(options, 0)};

	error_context_stack = context.previous;
	return interview;
}

static char **
ask(const Interview *interview, const char *sql)
{
	List *rows = sw_probe_query(interview->probe, sql);

	if (list_length(rows) != 1)
		refuse(interview, "it gave an unexpected answer", "Use a database of a PostgreSQL server.");
	return linitial(rows);
}

static bool
holds(const Interview *interview, const char *condition)
{
	return strcmp(ask(interview, psprintf("SELECT (%s) IS TRUE", condition))[0], "t") == 0;
}

static void
read_own_facts(char **facts)
{
	MemoryContext caller = CurrentMemoryContext;
	int nest_level = NewGUCNestLevel();

	/* Otherwise a user's operator could fit better than the built-in one, and run as the caller. */
	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();
	if (SPI_execute(database_query, true, 0) != SPI_OK_SELECT || SPI_processed != 1)
		elog(ERROR, "could not describe the current database");
	for (int i = 0; i < FACT_COUNT; i++)
		facts[i] = MemoryContextStrdup(
			caller, SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, i + 1));
	SPI_finish();
	AtEOXact_GUC(true, nest_level);
}

static void
check_database(const Interview *interview)
{
	char **theirs = ask(interview, database_query);
	char *ours[FACT_COUNT];

	read_own_facts(ours);
	if (strcmp(theirs[FACT_VERSION], ours[FACT_VERSION]) != 0)
		refuse(interview, psprintf("it runs PostgreSQL %s", theirs[FACT_VERSION]),
			   psprintf("Use a server of version %s, like the coordinator.", ours[FACT_VERSION]));
	if (strcmp(theirs[FACT_IDENTITY], ours[FACT_IDENTITY]) == 0)
		refuse(interview, "it is the coordinator's own database",
			   "Use another server, or another database of this one.");
	if (strcmp(theirs[FACT_ENCODING], ours[FACT_ENCODING]) != 0)
		refuse(interview, psprintf("its database has encoding %s", theirs[FACT_ENCODING]),
			   psprintf("Create the database with the coordinator's encoding, %s.",
						ours[FACT_ENCODING]));
	if (strcmp(theirs[FACT_LOCALE], ours[FACT_LOCALE]) != 0)
		refuse(
			interview, psprintf("its database has another collation (%s)", theirs[FACT_LOCALE]),
			psprintf("Create the database with the coordinator's locale (%s).", ours[FACT_LOCALE]));
}

static void
check_abilities(const Interview *interview)
{
	if (holds(interview, "pg_is_in_recovery() OR current_setting('transaction_read_only')::bool"))
		refuse(interview, "it is read-only", "Use the primary server, and a login that may write.");
	if (holds(interview, "current_setting('max_prepared_transactions')::int = 0"))
		refuse(interview, "its max_prepared_transactions is 0",
			   "Set max_prepared_transactions there as high as max_connections, and restart it.");
	if (!holds(interview, "has_database_privilege(current_database(), 'CREATE')"))
		refuse(interview, "the login lacks CREATE on its database",
			   psprintf("Run this there: %s",
						ask(interview, "SELECT format('GRANT CREATE ON DATABASE %I TO %I', "
									   "current_database(), current_user)")[0]));
}

/* The id under which it is one of our nodes, or 0 if it is free or may be taken over. */
static int
read_membership(const Interview *interview, bool takes_over)
{
	if (holds(interview,
			  "EXISTS (SELECT FROM pg_extension WHERE extname = '" SW_EXTENSION_NAME "')"))
		refuse(interview, "it is a coordinator", "Use a database without the extension.");
	if (holds(interview, "to_regnamespace('shardwright') IS NULL"))
		return 0;

	List *rows = holds(interview, "has_schema_privilege('shardwright', 'USAGE')")
					 ? sw_probe_query(interview->probe,
									  "SELECT cluster_id, node_id FROM shardwright.membership")
					 : NIL;

	if (rows != NIL && strcmp(((char **) linitial(rows))[0], sw_catalog_cluster_id()) == 0)
		return pg_strtoint32(((char **) linitial(rows))[1]);
	if (rows == NIL || !takes_over)
		refuse(interview, "it is a worker of another cluster or login",
			   "Call citus_remove_node() on its coordinator first, or use a new database. If that "
			   "coordinator is lost, use its login and the server option " SW_TAKEOVER_OPTION
			   " 'true'.");
	return 0;
}

static void
check_unclaimed(const Interview *interview)
{
	if (!holds(interview, "pg_try_advisory_xact_lock(" SW_JOINING_LOCK ")"))
		refuse(interview, "an open transaction is adding or removing it",
			   "Commit its removal first. Add each database once, to one cluster.");

	bool takes_over = sw_import_takes_over(interview->server);
	int node_id = read_membership(interview, takes_over);
	List *nodes = sw_catalog_nodes();
	ListCell *cell;

	foreach(cell, nodes)
	{
		const SwNode *node = lfirst(cell);

		if (node->id == node_id)
			refuse(interview,
				   psprintf("it is already a worker, as server \"%s\"", node->server_name),
				   "Use ALTER SERVER to change a worker's address.");
	}
	if (node_id != 0 && !takes_over)
		refuse(interview, "it still holds tables from before it was removed",
			   "Use a new database.");
}

const char *
sw_fitness_check(const ForeignServer *server)
{
	Interview interview = begin_interview(server);

	check_database(&interview);
	check_abilities(&interview);
	check_unclaimed(&interview);
	if (holds(&interview, "current_setting('is_superuser')::bool"))
		ereport(NOTICE, (errmsg("the login for server \"%s\" is a superuser", server->servername),
						 errhint("It needs only CREATE on the database.")));

	bool may_use_public =
		holds(&interview, "has_schema_privilege(to_regnamespace('public')::oid, 'CREATE') AND "
						  "has_schema_privilege(to_regnamespace('public')::oid, 'USAGE')");

	sw_probe_close(interview.probe);
	return may_use_public ? "public" : PRIVATE_PUBLIC_SCHEMA;
}

void
sw_fitness_check_identity(const SwNode *node)
{
	Interview interview = begin_interview(GetForeignServer(node->server));

	check_database(&interview);
	check_abilities(&interview);
	if (read_membership(&interview, false) != node->id)
		refuse(&interview, "these options lead to a database without its shards",
			   "Give the address of the same worker, or of its promoted standby.");
	sw_probe_close(interview.probe);
}

static void
try_connection(void *node)
{
	sw_probe_close(begin_interview(GetForeignServer(((const SwNode *) node)->server)).probe);
}

bool
sw_fitness_is_reachable(const SwNode *node)
{
	return sw_fitness_attempt(try_connection, unconstify(SwNode *, node));
}

bool
sw_fitness_attempt(void (*work)(void *argument), void *argument)
{
	ErrorData *error = sw_attempt(work, argument);

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_CONNECTION_EXCEPTION)
		ReThrowError(error);
	return error == NULL;
}
