/*
 * The wrapper's options, and DDL on its servers and user mappings.
 *
 * A server is a worker for as long as it has its mapping for PUBLIC. Each server is made a member
 * of the extension, which keeps it and its password out of dumps.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "ddl.h"
#include "import.h"

#define MAX_PORT 65535

PG_FUNCTION_INFO_V1(sw_fdw_validator);

static bool
is_one_of(const char *name, const char *const *names)
{
	while (*names != NULL && strcmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

/* Anyone can read a server's options, so whatever libpq calls a secret belongs to the mapping. */
static bool
is_allowed_option(const char *name, Oid catalog)
{
	static const char *const reserved[] = {"client_encoding", "replication", "service", NULL};
	static const char *const of_login[] = {"user", "passfile", "sslcert", "sslkey", NULL};
	PQconninfoOption *known = PQconndefaults();
	bool allowed = catalog == ForeignServerRelationId && strcmp(name, SW_TAKEOVER_OPTION) == 0;

	if (known == NULL)
		ereport(ERROR, (errcode(ERRCODE_FDW_OUT_OF_MEMORY),
						errmsg("could not get the connection options of libpq")));
	for (const PQconninfoOption *option = known; option->keyword != NULL; option++)
	{
		if (strcmp(option->keyword, name) != 0 || strchr(option->dispchar, 'D') != NULL)
			continue;

		bool secret = strchr(option->dispchar, '*') != NULL;

		if (catalog == UserMappingRelationId)
			allowed = secret || is_one_of(name, of_login);
		else if (catalog == ForeignServerRelationId)
			allowed = !secret && strcmp(name, "user") != 0 && !is_one_of(name, reserved);
	}
	PQconninfoFree(known);
	return allowed;
}

static void
check_option_value(DefElem *option)
{
	const char *name = option->defname;
	const char *value = defGetString(option);
	char *end;

	if (strcmp(name, SW_TAKEOVER_OPTION) == 0)
		(void) defGetBoolean(option);
	if (strcmp(name, "port") == 0)
	{
		long port = strtol(value, &end, 10);

		if (*end != '\0' || port < 1 || port > MAX_PORT)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("a port must be a number between 1 and %d", MAX_PORT)));
	}
	if ((strcmp(name, "host") == 0 || strcmp(name, "hostaddr") == 0) &&
		(value[0] == '\0' || strchr(value, ',') != NULL))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"%s\" must name one host", name)));
}

Datum
sw_fdw_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (!is_allowed_option(option->defname, PG_GETARG_OID(1)))
			ereport(ERROR, (errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
							errmsg("invalid option \"%s\"", option->defname),
							errhint("A server takes libpq's connection options, and its user "
									"mapping takes the user and the password.")));
		check_option_value(option);
	}
	PG_RETURN_VOID();
}

/* NULL unless it is a server of our wrapper. */
static ForeignServer *
find_server(const char *name)
{
	ForeignServer *server = GetForeignServerByName(name, true);

	if (server == NULL || server->fdwid != get_foreign_data_wrapper_oid(SW_WRAPPER_NAME, false))
		return NULL;
	return server;
}

/* The same, once the caller is free to change it. */
static ForeignServer *
lock_server(const char *name)
{
	if (find_server(name) == NULL)
		return NULL;
	sw_membership_require_administrator();
	PreventCommandIfReadOnly("a change of workers");
	sw_lock_nodes(ExclusiveLock);
	return find_server(name);
}

static const SwNode *
lock_node(const char *server_name)
{
	ForeignServer *server = lock_server(server_name);

	return server != NULL ? sw_membership_node_of(server->serverid) : NULL;
}

static void
create_server(SwUtility *utility, const CreateForeignServerStmt *statement)
{
	bool ours = strcmp(statement->fdwname, SW_WRAPPER_NAME) == 0;
	bool is_new = !OidIsValid(get_foreign_server_oid(statement->servername, true));

	if (ours)
		sw_membership_require_administrator();
	sw_utility_run(utility);
	if (!ours || !is_new)
		return;
	CommandCounterIncrement();

	ObjectAddress server = {ForeignServerRelationId,
							get_foreign_server_oid(statement->servername, false), 0};
	ObjectAddress extension = {ExtensionRelationId, get_extension_oid(SW_EXTENSION_NAME, false), 0};

	recordDependencyOn(&server, &extension, DEPENDENCY_EXTENSION);
}

static void
create_mapping(SwUtility *utility, const CreateUserMappingStmt *statement)
{
	ForeignServer *server = lock_server(statement->servername);

	if (server != NULL && statement->user->roletype != ROLESPEC_PUBLIC)
		sw_refuse("a worker has one login, for all users", "Create the user mapping FOR PUBLIC.");
	sw_utility_run(utility);
	CommandCounterIncrement();
	if (server != NULL && sw_membership_node_of(server->serverid) == NULL)
		sw_membership_join(server);
}

static void
alter_options(SwUtility *utility, const char *server_name)
{
	const SwNode *node = lock_node(server_name);

	sw_utility_run(utility);
	if (node == NULL)
		return;
	sw_catalog_changed(InvalidOid);
	sw_fitness_check_identity(node);
}

static void
rename_server(SwUtility *utility, const RenameStmt *statement)
{
	const SwNode *node = lock_node(strVal(statement->object));

	sw_utility_run(utility);
	if (node != NULL)
		sw_store_rename_node(node->id, statement->newname);
}

static void
drop_mapping(SwUtility *utility, const DropUserMappingStmt *statement)
{
	const SwNode *node = lock_node(statement->servername);

	if (node != NULL && statement->user->roletype == ROLESPEC_PUBLIC)
		sw_membership_leave(node);
	sw_utility_run(utility);
}

static void
drop_servers(SwUtility *utility, const DropStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->objects)
	{
		ForeignServer *server = lock_server(strVal(lfirst(cell)));
		const SwNode *node = server != NULL ? sw_membership_node_of(server->serverid) : NULL;

		if (node != NULL)
			sw_membership_leave(node);
		if (server != NULL)
			deleteDependencyRecordsForClass(ForeignServerRelationId, server->serverid,
											ExtensionRelationId, DEPENDENCY_EXTENSION);
		CommandCounterIncrement();
	}
	sw_change_run(utility, sw_utility_run);
}

static void
import_schema(SwUtility *utility, const ImportForeignSchemaStmt *statement)
{
	ForeignServer *server = lock_server(statement->server_name);

	if (server != NULL)
		sw_import_schema(statement, server);
	else
		sw_utility_run(utility);
}

static void
refuse_foreign_tables(const char *server_name)
{
	if (find_server(server_name) != NULL)
		sw_refuse(psprintf("cannot create foreign tables on server \"%s\"", server_name),
				  "Use create_distributed_table() to put a table on the workers.");
}

bool
sw_server_utility(SwUtility *utility)
{
	Node *statement = utility->planned->utilityStmt;

	if (IsA(statement, CreateForeignTableStmt))
		refuse_foreign_tables(((CreateForeignTableStmt *) statement)->servername);
	else if (IsA(statement, AlterFdwStmt) &&
			 strcmp(((AlterFdwStmt *) statement)->fdwname, SW_WRAPPER_NAME) == 0)
		sw_refuse("cannot alter the foreign data wrapper of shardwright",
				  "Options belong to its servers and user mappings.");

	if (IsA(statement, CreateForeignServerStmt))
		create_server(utility, (CreateForeignServerStmt *) statement);
	else if (IsA(statement, CreateUserMappingStmt))
		create_mapping(utility, (CreateUserMappingStmt *) statement);
	else if (IsA(statement, ImportForeignSchemaStmt))
		import_schema(utility, (ImportForeignSchemaStmt *) statement);
	else if (IsA(statement, AlterForeignServerStmt))
		alter_options(utility, ((AlterForeignServerStmt *) statement)->servername);
	else if (IsA(statement, AlterUserMappingStmt))
		alter_options(utility, ((AlterUserMappingStmt *) statement)->servername);
	else if (IsA(statement, DropUserMappingStmt))
		drop_mapping(utility, (DropUserMappingStmt *) statement);
	else if (IsA(statement, RenameStmt) &&
			 ((RenameStmt *) statement)->renameType == OBJECT_FOREIGN_SERVER)
		rename_server(utility, (RenameStmt *) statement);
	else if (IsA(statement, DropStmt) &&
			 ((DropStmt *) statement)->removeType == OBJECT_FOREIGN_SERVER)
		drop_servers(utility, (DropStmt *) statement);
	else
		return false;
	return true;
}

/* The statements above have removed the node by now. A cascade from elsewhere has not. */
void
sw_server_check_drop(Oid class_id, Oid object_id)
{
	Oid server = object_id;

	if (class_id == UserMappingRelationId)
	{
		HeapTuple row = SearchSysCacheCopy1(USERMAPPINGOID, ObjectIdGetDatum(object_id));

		server =
			HeapTupleIsValid(row) ? ((Form_pg_user_mapping) GETSTRUCT(row))->umserver : InvalidOid;
	}

	const SwNode *node = sw_membership_node_of(server);

	if (node != NULL)
		ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
						errmsg("cannot drop server \"%s\" while it is a worker", node->server_name),
						errhint("Drop the distributed tables, then call citus_remove_node().")));
}
