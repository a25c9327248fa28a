/*
 * What the client's transaction is doing on the coordinator, as far as commit needs to know.
 *
 * A transaction id does not show that anything was written here, because nextval() assigns one.
 * Every real write uses a command id, though. So do statements that write only on workers: if those
 * account for all that were used, there is no local write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "libpq/libpq.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "compat.h"
#include "snapshot.h"

#define SYNC_MESSAGE 'S'

static ExecutorStart_hook_type next_start;
static ProcessUtility_hook_type next_utility;

static int statements_started;
static CommandId remote_command_ids; /* all below this were used only for writes on workers */
static bool notified;				 /* the commit fails if the queue of notifications is full */

static bool
writes_only_remotely(const PlannedStmt *statement)
{
	/* Writes in WITH have no plans of their own when the statement ships whole. */
	if (statement->hasModifyingCTE)
		return statement->subplans == NIL;
	return statement->commandType != CMD_SELECT && statement->rowMarks == NIL &&
		   !IsA(statement->planTree, ModifyTable);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	statements_started++;
	if (writes_only_remotely(query->plannedstmt) &&
		GetCurrentCommandId(false) == remote_command_ids)
		remote_command_ids++;
	(next_start != NULL ? next_start : standard_ExecutorStart)(query, flags);
}

static void
note_serializable_tables(const List *names)
{
	ListCell *cell;

	foreach(cell, names)
	{
		const RangeVar *name = lfirst(cell);
		Oid relid = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

		if (OidIsValid(relid) && sw_catalog_distributed_table(relid) == NULL &&
			get_rel_persistence(relid) != RELPERSISTENCE_TEMP)
			sw_isolation_use_coordinator();
	}
}

static const char *
imported_snapshot(const Node *statement)
{
	const VariableSetStmt *set = (const VariableSetStmt *) statement;

	if (!IsA(statement, VariableSetStmt) || set->kind != VAR_SET_MULTI ||
		strcmp(set->name, "TRANSACTION SNAPSHOT") != 0)
		return NULL;
	return strVal(&linitial_node(A_Const, set->args)->val);
}

/* These use the transaction's snapshot without the executor. */
static void
note_isolated_utility(const Node *statement)
{
	if (imported_snapshot(statement) == NULL && !IsA(statement, TransactionStmt) &&
		IsTransactionState())
		sw_isolation_begin_statement(NULL);
	if (IsolationIsSerializable() && IsA(statement, CopyStmt))
		note_serializable_tables(list_make1(((const CopyStmt *) statement)->relation));
	else if (IsolationIsSerializable() && IsA(statement, TruncateStmt))
		note_serializable_tables(((const TruncateStmt *) statement)->relations);
}

static void
on_utility(PlannedStmt *statement, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
		   QueryCompletion *completion)
{
	const char *imports = imported_snapshot(statement->utilityStmt);

	statements_started++;
	if (IsA(statement->utilityStmt, NotifyStmt))
		notified = true;
	if (IsolationUsesXactSnapshot())
		note_isolated_utility(statement->utilityStmt);
	(next_utility != NULL ? next_utility : standard_ProcessUtility)(
		statement, text, read_only, context, params, environment, destination, completion);
	if (imports != NULL)
		sw_export_import(imports);
}

void
sw_activity_init(void)
{
	sw_export_init();
	next_start = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
	next_utility = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}

void
sw_activity_reset(void)
{
	statements_started = 0;
	remote_command_ids = FirstCommandId;
	notified = false;
}

void
sw_activity_note_notify(void)
{
	notified = true;
}

static bool
sync_follows(void)
{
	if (!sw_client_input_is_buffered())
		return false;
	pq_startmsgread();

	int next = pq_peekbyte();

	pq_endmsgread();
	return next == SYNC_MESSAGE;
}

/* Is the running statement certain to be all of its transaction? */
bool
sw_activity_statement_is_transaction(void)
{
	/* Only the client can make the unnamed portal. A nested statement adds to the count. */
	if (statements_started != 1 || notified || IsTransactionBlock() || ActivePortal == NULL ||
		ActivePortal->name[0] != '\0' || ActivePortal->status != PORTAL_ACTIVE ||
		list_length(ActivePortal->stmts) != 1 || whereToSendOutput != DestRemote ||
		(MyXactFlags & XACT_FLAGS_PIPELINING) || GetCurrentCommandId(false) != FirstCommandId ||
		linitial_node(PlannedStmt, ActivePortal->stmts)->commandType == CMD_UTILITY)
		return false;

	/* The simple protocol hides its portal. */
	return !ActivePortal->visible || sync_follows();
}

/* Has the transaction written here, or could its commit here still fail? */
bool
sw_activity_local_commit_matters(void)
{
	if (notified || (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE))
		return true;
	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return false;
	CommandCounterIncrement();
	return GetCurrentCommandId(false) != remote_command_ids;
}
