/*
 * Keeps what a server says of its tables from becoming a way to run code on the coordinator.
 *
 * Whoever could create a table there has written its defaults and checks, and here they would run
 * with the rights of the importer and of each later writer. So a statement that holds such text
 * must be the one definition that we meant, and may call only harmless functions: both while it
 * runs, since PostgreSQL folds constants, and in what it stores.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "commands.h"
#include "import.h"
#include "system_rows.h"

PG_FUNCTION_INFO_V1(sw_import_define);
PG_FUNCTION_INFO_V1(sw_import_vet);
PG_FUNCTION_INFO_V1(sw_import_vet_function);

static object_access_hook_type next_access_hook = NULL;

/* These change nothing but a sequence or a random generator. */
static bool
is_harmless_volatile(const char *name)
{
	static const char *const prefixes[] = {"nextval",		  "currval",   "random",
										   "clock_timestamp", "timeofday", "gen_random_",
										   "uuid_generate_",  "uuidv",	   "gen_salt"};

	for (size_t i = 0; i < lengthof(prefixes); i++)
	{
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return false;
}

/* Stable, but they read any table or session that their caller may. */
static bool
reads_for_caller(const char *name)
{
	return strstr(name, "_to_xml") != NULL || strncmp(name, "pg_stat_", strlen("pg_stat_")) == 0;
}

static bool
is_executable_by_all(HeapTuple row)
{
	bool is_default;
	Datum privileges = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_proacl, &is_default);

	return is_default ||
		   aclmask(DatumGetAclP(privileges), ACL_ID_PUBLIC,
				   ((Form_pg_proc) GETSTRUCT(row))->proowner, ACL_EXECUTE, ACLMASK_ANY) != 0;
}

static const char *
function_refusal(Oid function)
{
	HeapTuple row = sw_system_row(PROCOID, function);
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(row);

	if (!is_executable_by_all(row))
		return "Not everyone may execute it.";
	if (function >= FirstNormalObjectId &&
		!OidIsValid(sw_catalog_extension_of(ProcedureRelationId, function)))
		return superuser_arg(form->proowner) || form->proowner == GetUserId()
				   ? NULL
				   : "It belongs neither to you nor to a superuser.";
	if (reads_for_caller(NameStr(form->proname)) || (form->provolatile == PROVOLATILE_VOLATILE &&
													 !is_harmless_volatile(NameStr(form->proname))))
		return "It would act with the rights of whoever writes to the table.";
	return NULL;
}

static bool
vet_function(Oid function, void *context)
{
	const char *refusal = function_refusal(function);

	if (refusal != NULL)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("an imported definition cannot call %s", format_procedure(function)),
						errdetail_internal("%s", refusal),
						errhint("Remove the call on the server. You can add it here afterwards.")));
	return false;
}

static bool
vet_expression(Node *node, void *context)
{
	if (node == NULL)
		return false;
	(void) check_functions_in_node(node, vet_function, NULL);
	return expression_tree_walker(node, vet_expression, NULL);
}

Datum
sw_import_vet(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();
	(void) vet_expression(stringToNode(text_to_cstring(PG_GETARG_TEXT_PP(0))), NULL);
	PG_RETURN_VOID();
}

Datum
sw_import_vet_function(PG_FUNCTION_ARGS)
{
	sw_membership_require_administrator();
	(void) vet_function(PG_GETARG_OID(0), NULL);
	PG_RETURN_VOID();
}

static bool
has_no_foreign_key(const List *constraints)
{
	ListCell *cell;

	foreach(cell, constraints)
	{
		if (lfirst_node(Constraint, cell)->contype == CONSTR_FOREIGN)
			return false;
	}
	return true;
}

static bool
has_only_columns(const CreateStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->tableElts)
	{
		if (!IsA(lfirst(cell), ColumnDef) ||
			!has_no_foreign_key(lfirst_node(ColumnDef, cell)->constraints))
			return false;
	}
	return statement->inhRelations == NIL;
}

/* We wrote the start of the first action, so a second one is the server's. */
static bool
is_one_action(const AlterTableStmt *statement)
{
	const AlterTableCmd *command = linitial(statement->cmds);

	return list_length(statement->cmds) == 1 &&
		   (command->subtype != AT_AddConstraint || has_no_foreign_key(list_make1(command->def)));
}

/* Its difference function is not called yet, and is vetted once the type is there. */
static bool
is_plain_range(const CreateRangeStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->params)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		if (strcmp(name, "subtype") != 0 && strcmp(name, "collation") != 0 &&
			strcmp(name, "multirange_type_name") != 0 && strcmp(name, "subtype_diff") != 0)
			return false;
	}
	return true;
}

static bool
is_plain_definition(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreateStmt:
			return has_only_columns((const CreateStmt *) statement);
		case T_AlterTableStmt:
			return is_one_action((const AlterTableStmt *) statement);
		case T_CreateRangeStmt:
			return is_plain_range((const CreateRangeStmt *) statement);
		case T_DefineStmt:
			return ((const DefineStmt *) statement)->kind == OBJECT_COLLATION;
		case T_IndexStmt:
		case T_CreateEnumStmt:
		case T_CompositeTypeStmt:
		case T_CreateDomainStmt:
			return true;
		default:
			return false;
	}
}

static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, class_id, object_id, column, argument);
	if (access == OAT_FUNCTION_EXECUTE)
		(void) vet_function(object_id, NULL);
}

static void
show_definition(void *sql)
{
	int position = geterrposition();

	if (position > 0)
		errposition(0);
	errcontext(SW_IMPORTING "%s", (const char *) sql);
}

/* As a subcommand it fires no event trigger, whose functions would be vetted too. */
static void
run_guarded(const RawStmt *raw, const char *sql)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	PG_TRY();
	{
		sw_utility_run_own(raw, sql, PROCESS_UTILITY_SUBCOMMAND);
	}
	PG_FINALLY();
	{
		object_access_hook = next_access_hook;
	}
	PG_END_TRY();
}

Datum
sw_import_define(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback context = {error_context_stack, show_definition, sql};

	sw_membership_require_administrator();
	error_context_stack = &context;

	List *statements = pg_parse_query(sql);

	if (object_access_hook == on_object_access || list_length(statements) != 1 ||
		!is_plain_definition(linitial_node(RawStmt, statements)->stmt))
		ereport(ERROR,
				(errcode(ERRCODE_FDW_ERROR),
				 errmsg("the server's text is more than the definition that was asked for")));
	run_guarded(linitial(statements), sql);
	error_context_stack = context.previous;
	PG_RETURN_VOID();
}
