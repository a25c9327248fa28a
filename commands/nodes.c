/*
 * The SQL functions for nodes. They run the DDL that a user could, and server.c does the rest.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "postmaster/postmaster.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "commands.h"
#include "remote.h"

#define COORDINATOR_ID 0
#define ANY_GROUP (-1)

PG_FUNCTION_INFO_V1(sw_add_node);
PG_FUNCTION_INFO_V1(sw_remove_node);
PG_FUNCTION_INFO_V1(sw_update_node);
PG_FUNCTION_INFO_V1(sw_node_at);
PG_FUNCTION_INFO_V1(sw_close_if_empty);
PG_FUNCTION_INFO_V1(sw_set_node_property);
PG_FUNCTION_INFO_V1(sw_set_coordinator_host);
PG_FUNCTION_INFO_V1(sw_workers);

/* The user did not write this DDL, so it is no context for their errors. */
static void
run_ddl(const char *sql)
{
	List *statements = pg_parse_query(sql);
	ListCell *cell;

	foreach(cell, statements)
		sw_utility_run_own(lfirst(cell), sql, PROCESS_UTILITY_QUERY);
}

static const SwNode *
find_node(const char *host, int port)
{
	List *nodes = sw_catalog_nodes();
	ListCell *cell;

	foreach(cell, nodes)
	{
		const SwNode *node = lfirst(cell);

		if (node->port == port && strcmp(node->host, host) == 0)
			return node;
	}
	return NULL;
}

static char *
choose_server_name(const char *host, int port)
{
	char *name = makeObjectName(host, NULL, psprintf("%d", port));

	for (int i = 2; OidIsValid(get_foreign_server_oid(name, true)); i++)
		name = makeObjectName(host, NULL, psprintf("%d_%d", port, i));
	return name;
}

static int
add_node(const char *server_name, const char *host, int port, const char *database)
{
	const char *server = quote_identifier(server_name);

	run_ddl(psprintf("CREATE SERVER %s FOREIGN DATA WRAPPER " SW_WRAPPER_NAME
					 " OPTIONS (host %s, port '%d', dbname %s);"
					 "CREATE USER MAPPING FOR PUBLIC SERVER %s OPTIONS (user %s)",
					 server, quote_literal_cstr(host), port, quote_literal_cstr(database), server,
					 quote_literal_cstr(GetUserNameFromId(GetUserId(), false))));
	return sw_membership_node_of(get_foreign_server_oid(server_name, false))->id;
}

Datum
sw_add_node(PG_FUNCTION_ARGS)
{
	char *host = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int port = PG_GETARG_INT32(1);
	int group = PG_GETARG_INT32(2);

	sw_membership_require_administrator();
	if (group == COORDINATOR_ID)
		PG_RETURN_INT32(COORDINATOR_ID);
	if (group != ANY_GROUP)
		sw_refuse("workers cannot be put in groups", "Leave out groupid.");
	sw_lock_nodes(ExclusiveLock);

	const SwNode *node = find_node(host, port);

	if (node != NULL)
		PG_RETURN_INT32(node->id);
	PG_RETURN_INT32(
		add_node(choose_server_name(host, port), host, port, get_database_name(MyDatabaseId)));
}

const SwNode *
sw_nodes_at(const char *host, int port)
{
	const SwNode *node = find_node(host, port);

	if (node == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("there is no worker at %s:%d", host, port),
						errhint("citus_get_active_worker_nodes() lists the workers.")));
	return node;
}

/* The one that the first two arguments name. */
static const SwNode *
lock_named_node(FunctionCallInfo fcinfo)
{
	sw_membership_require_administrator();
	sw_lock_nodes(ExclusiveLock);
	return sw_nodes_at(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_INT32(1));
}

Datum
sw_remove_node(PG_FUNCTION_ARGS)
{
	const char *server = quote_identifier(lock_named_node(fcinfo)->server_name);

	run_ddl(psprintf("DROP USER MAPPING FOR PUBLIC SERVER %s; DROP SERVER %s", server, server));
	PG_RETURN_VOID();
}

static bool
has_option(const SwNode *node, const char *name)
{
	const List *options = GetForeignServer(node->server)->options;
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return true;
	}
	return false;
}

Datum
sw_update_node(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();

	const SwNode *node = sw_catalog_node(PG_GETARG_INT32(0));

	run_ddl(psprintf("ALTER SERVER %s OPTIONS (%s host %s, %s port '%d'%s)",
					 quote_identifier(node->server_name), has_option(node, "host") ? "SET" : "ADD",
					 quote_literal_cstr(text_to_cstring(PG_GETARG_TEXT_PP(1))),
					 has_option(node, "port") ? "SET" : "ADD", PG_GETARG_INT32(2),
					 has_option(node, "hostaddr") ? ", DROP hostaddr" : ""));
	PG_RETURN_VOID();
}

Datum
sw_node_at(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(sw_nodes_at(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_INT32(1))->id);
}

static void
set_draining(int node_id, bool draining)
{
	sw_store_drain_node(node_id, draining);
	sw_membership_require_open_node();
}

/* The lock waits for the tables that are getting shards there. It is kept only with success. */
Datum
sw_close_if_empty(PG_FUNCTION_ARGS)
{
	int node_id = PG_GETARG_INT32(0);

	sw_membership_require_administrator();
	sw_lock_nodes(ExclusiveLock);
	if (sw_store_node_has_shards(node_id))
	{
		sw_unlock_nodes(ExclusiveLock);
		PG_RETURN_BOOL(false);
	}
	set_draining(node_id, true);
	PG_RETURN_BOOL(true);
}

Datum
sw_set_node_property(PG_FUNCTION_ARGS)
{
	if (strcmp(text_to_cstring(PG_GETARG_TEXT_PP(2)), "shouldhaveshards") != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the only property of a worker is \"shouldhaveshards\"")));
	set_draining(lock_named_node(fcinfo)->id, !PG_GETARG_BOOL(3));
	PG_RETURN_VOID();
}

/* Workers never connect to the coordinator, so there is no use for its address. */
Datum
sw_set_coordinator_host(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();
	PG_RETURN_VOID();
}

Datum
sw_workers(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *nodes = sw_catalog_nodes();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, nodes)
	{
		const SwNode *node = lfirst(cell);
		Datum values[] = {Int32GetDatum(node->id), CStringGetTextDatum(node->host),
						  Int32GetDatum(node->port), CStringGetTextDatum(node->public_schema)};
		bool nulls[lengthof(values)] = {false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static char *
own_host(void)
{
	List *directories = NIL;

	if (SplitDirectoriesString(pstrdup(Unix_socket_directories), ',', &directories) &&
		directories != NIL)
		return linitial(directories);
	return "localhost";
}

static DefElem *
make_option(char *name, char *value)
{
	return makeDefElem(name, (Node *) makeString(value), -1);
}

static void
hint_at_local_worker(void *argument)
{
	errcontext("while making a worker on this server, because none has been added");
}

/* CREATE DATABASE cannot be part of a transaction. One that is left over is used next time. */
static void
create_database(char *host, const char *name)
{
	static const char *const command_query =
		"SELECT format('CREATE DATABASE %%I TEMPLATE template0 ENCODING %%L LC_COLLATE %%L "
		"LC_CTYPE %%L LOCALE_PROVIDER ', %s, getdatabaseencoding(), datcollate, datctype) || "
		"CASE datlocprovider WHEN 'c' THEN 'libc' WHEN 'i' THEN 'icu ICU_LOCALE ' "
		"ELSE 'builtin BUILTIN_LOCALE ' END || "
		"concat(quote_literal(coalesce(j ->> 'datlocale', j ->> 'daticulocale')), "
		"' ICU_RULES ' || quote_literal(j ->> 'daticurules')) "
		"FROM pg_database d, to_jsonb(d) j WHERE datname = current_database()";

	if (OidIsValid(get_database_oid(name, true)))
		return;

	SwProbe *probe = sw_probe_open(
		list_make4(make_option("host", host), make_option("port", psprintf("%d", PostPortNumber)),
				   make_option("dbname", get_database_name(MyDatabaseId)),
				   make_option("user", GetUserNameFromId(GetUserId(), false))),
		0);
	char **command =
		linitial(sw_probe_query(probe, psprintf(command_query, quote_literal_cstr(name))));

	sw_probe_query(probe, command[0]);
	sw_probe_query(probe,
				   psprintf("REVOKE ALL ON DATABASE %s FROM PUBLIC", quote_identifier(name)));
	sw_probe_close(probe);
}

void
sw_nodes_add_local(void)
{
	ErrorContextCallback context = {error_context_stack, hint_at_local_worker, NULL};

	if (!sw_membership_is_administrator())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("there are no workers"),
				 errhint("Ask an administrator to add one with citus_add_node(), or to "
						 "distribute the first table.")));
	if (max_prepared_xacts == 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("there are no workers, and this server's "
						"max_prepared_transactions is 0"),
				 errhint("Add a worker with citus_add_node(). To shard on this server, set "
						 "max_prepared_transactions as high as max_connections and restart.")));
	sw_lock_nodes(ExclusiveLock);
	if (sw_catalog_nodes() != NIL)
		return;

	char *host = own_host();
	char *database = makeObjectName(get_database_name(MyDatabaseId), NULL,
									psprintf("shards_%.8s", sw_catalog_cluster_id()));

	error_context_stack = &context;
	create_database(host, database);
	add_node(choose_server_name("local", PostPortNumber), host, PostPortNumber, database);
	error_context_stack = context.previous;
	ereport(NOTICE, (errmsg("there were no workers, so a database on this server is now the first"),
					 errdetail("Its name is \"%s\".", database)));
}
