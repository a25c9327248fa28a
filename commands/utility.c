/*
 * The ProcessUtility hook: which part of this module handles which statement.
 *
 * From the outside in, a statement passes tenant.c, keys.c, its own handler, and PostgreSQL.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "backup.h"
#include "convert.h"
#include "copy.h"
#include "ddl.h"
#include "keys.h"
#include "partitions.h"
#include "statistics.h"

static ProcessUtility_hook_type next_utility_hook = NULL;

static void
run_next_hook(SwUtility *utility)
{
	ProcessUtility_hook_type next = next_utility_hook ? next_utility_hook : standard_ProcessUtility;

	next(utility->planned, utility->text, utility->read_only_tree, utility->context,
		 utility->params, utility->environment, utility->destination, utility->completion);
}

void
sw_utility_run(SwUtility *utility)
{
	sw_keys_around_core(utility, run_next_hook);
}

void
sw_utility_run_own(const RawStmt *raw, const char *sql, ProcessUtilityContext context)
{
	PlannedStmt *planned = makeNode(PlannedStmt);

	planned->commandType = CMD_UTILITY;
	planned->utilityStmt = raw->stmt;
	planned->stmt_location = raw->stmt_location;
	planned->stmt_len = raw->stmt_len;
	ProcessUtility(planned, sql, false, context, NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
}

Node *
sw_utility_edit(SwUtility *utility)
{
	if (utility->read_only_tree)
		utility->planned = (PlannedStmt *) copyObjectImpl(utility->planned);
	utility->read_only_tree = false;
	return utility->planned->utilityStmt;
}

static void
check_replication(void)
{
	List *relids = sw_store_tables(SW_TABLE_DISTRIBUTED);
	ListCell *cell;

	foreach(cell, relids)
		sw_eligible_check_replication(lfirst_oid(cell));
}

/* The lock waits for the conversions under way, which could not see this statement's work. */
static void
run_replication_statement(SwUtility *utility)
{
	sw_utility_run(utility);
	sw_lock_nodes(ExclusiveLock);
	CommandCounterIncrement();
	check_replication();
}

/* Cached plans ship a function only because everyone may execute it. */
static void
run_grant(SwUtility *utility, const GrantStmt *statement)
{
	sw_utility_run(utility);
	if (!statement->is_grant &&
		(statement->objtype == OBJECT_FUNCTION || statement->objtype == OBJECT_ROUTINE))
		sw_catalog_changed(InvalidOid);
}

static void
run_copy(SwUtility *utility, CopyStmt *statement)
{
	sw_guard_copy(statement);
	if (!sw_copy_utility(utility->planned, utility->text, utility->environment,
						 utility->completion))
		sw_utility_run(utility);
	if (statement->is_from && utility->completion != NULL)
		sw_refresh_after_write(RangeVarGetRelid(statement->relation, NoLock, true), CMD_INSERT,
							   utility->completion->nprocessed);
}

/* A subcommand is part of a table's own change, which writes its manifest. */
static void
run_mentioned_change(SwUtility *utility, void (*run)(SwUtility *utility))
{
	ObjectAddress subject = sw_manifest_subject(utility->planned->utilityStmt);

	sw_change_run(utility, run);
	if (utility->context != PROCESS_UTILITY_SUBCOMMAND)
		sw_manifest_refresh(subject);
}

static void
dispatch(SwUtility *utility)
{
	Node *statement = utility->planned->utilityStmt;

	switch (nodeTag(statement))
	{
		case T_CopyStmt:
			run_copy(utility, (CopyStmt *) statement);
			break;
		case T_TruncateStmt:
			sw_maintenance_truncate(utility);
			break;
		case T_VacuumStmt:
			sw_maintenance_vacuum(utility);
			break;
		case T_AlterTableStmt:
			if (sw_partitions_concerns((AlterTableStmt *) statement))
				sw_partitions_alter(utility);
			else
				sw_change_run(utility, sw_alter_table);
			sw_refuse_statement(statement);
			break;
		case T_IndexStmt:
			if (((IndexStmt *) statement)->concurrent)
				sw_concurrent_create_index(utility);
			else
				sw_change_run(utility, sw_alter_create_index);
			break;
		case T_ReindexStmt:
			sw_rebuild_reindex(utility);
			break;
		case T_ClusterStmt:
			sw_rebuild_cluster(utility);
			break;
		case T_AlterDomainStmt:
		case T_AlterExtensionStmt:
		case T_AlterFunctionStmt:
			sw_change_run(utility, sw_alter_object);
			break;
		case T_CreateTrigStmt:
			sw_change_run(utility, sw_trigger_create);
			break;
		case T_RenameStmt:
			run_mentioned_change(utility, sw_alter_rename);
			break;
		case T_AlterObjectSchemaStmt:
			run_mentioned_change(utility, sw_alter_set_schema);
			break;
		case T_AlterSeqStmt:
			run_mentioned_change(utility, sw_alter_sequence);
			break;
		case T_AlterEnumStmt:
			sw_alter_enum(utility);
			break;
		case T_GrantStmt:
			run_grant(utility, (GrantStmt *) statement);
			break;
		case T_DropStmt:
			if (((DropStmt *) statement)->concurrent)
				sw_concurrent_drop_index(utility);
			else
				sw_change_run(utility, sw_utility_run);
			break;
		case T_DropOwnedStmt:
		case T_CreateFunctionStmt:
			sw_change_run(utility, sw_utility_run);
			break;
		case T_CreatePublicationStmt:
		case T_AlterPublicationStmt:
		case T_CreateSubscriptionStmt:
		case T_AlterSubscriptionStmt:
			run_replication_statement(utility);
			break;
		case T_CreateStmt:
			if (((CreateStmt *) statement)->partbound != NULL)
				sw_partitions_create(utility);
			else
				sw_utility_run(utility);
			sw_refuse_statement(statement);
			break;
		case T_CreateForeignTableStmt:
		case T_RuleStmt:
			sw_utility_run(utility);
			sw_refuse_statement(statement);
			break;
		default:
			sw_utility_run(utility);
			break;
	}
}

static void
check_and_dispatch(SwUtility *utility)
{
	sw_protect_check_utility(utility->planned->utilityStmt);
	sw_refuse_statement_beforehand(utility->planned->utilityStmt);
	if (!sw_server_utility(utility) && !sw_dump_utility(utility))
		dispatch(utility);
}

void
sw_utility_dispatch(SwUtility *utility)
{
	sw_keys_around_statement(utility, check_and_dispatch);
}

static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *destination, QueryCompletion *completion)
{
	SwUtility utility = {planned, text,		   read_only_tree, context,
						 params,  environment, destination,	   completion};
	Node *statement = planned->utilityStmt;

	sw_upgrade_check_utility(statement);

	/* These may run in a failed transaction, or must not take a snapshot. */
	if (IsA(statement, TransactionStmt) || IsA(statement, VariableSetStmt) ||
		!sw_catalog_installed())
		run_next_hook(&utility);
	else
		sw_tenant_utility(&utility);
}

void
sw_commands_init(void)
{
	sw_colocation_init();
	sw_tree_init();
	sw_change_init();
	sw_guard_init();
	sw_passwords_init();
	sw_protect_init();
	sw_dump_init();
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}
