/*
 * Learns which of the users' stable functions query workers.
 *
 * Such a query runs under its caller's snapshot, so the caller needs views of all workers from its
 * start. Taking them for every stable function would send purely local statements to the workers.
 * So a function counts if its source leads to a distributed table, or once it is caught reaching
 * one in some other way, and is then remembered for all sessions.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/objectaccess.h"
#include "commands/prepare.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "shared.h"
#include "snapshot.h"

#define KNOWN_SLOTS 8192
#define RECENT_CALLS 64

static object_access_hook_type next_access;
static pg_atomic_uint64 *known; /* by hash: a function that loses its slot is learnt again */

static needs_fmgr_hook_type next_needs_call_hook;
static fmgr_hook_type next_call_hook;
static ProcessUtility_hook_type next_utility;

/* Has the transaction set up an expression that may go on to workers after reading local tables? */
static bool expects_workers = false;

static Oid recent_calls[RECENT_CALLS];
static uint64 call_count = 0;

static void
create_known(void)
{
	for (int i = 0; i < KNOWN_SLOTS; i++)
		pg_atomic_init_u64(&known[i], 0);
}

static uint64
key_of(Oid function)
{
	return (uint64) MyDatabaseId << 32 | function;
}

static pg_atomic_uint64 *
slot_of(Oid function)
{
	return &known[(murmurhash32(MyDatabaseId) + function) % KNOWN_SLOTS];
}

static SwReach
reach_of(Oid function)
{
	/* A standby has no workers to keep in step with. */
	if (RecoveryInProgress())
		return SW_REACH_NOTHING;
	if (pg_atomic_read_u64(slot_of(function)) == key_of(function))
		return SW_REACH_WORKERS;
	return sw_function_reach(function);
}

/* The executor announces each function as it sets up a call to it. */
static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int part, void *arg)
{
	if (next_access != NULL)
		next_access(access, class_id, object_id, part, arg);
	if (access != OAT_FUNCTION_EXECUTE)
		return;
	if (object_id == F_PG_NOTIFY)
		sw_activity_note_notify();
	else if (sw_function_shares_snapshot(object_id))
	{
		recent_calls[call_count++ % RECENT_CALLS] = object_id;

		/* Its tables must not be distributed online before it gets to lock them. */
		if (reach_of(object_id) == SW_REACH_COORDINATOR)
			LockRelationOid(sw_catalog_relid(SW_PLACEMENT_LOCK), RowShareLock);
		expects_workers = expects_workers || reach_of(object_id) == SW_REACH_WORKERS;
	}
}

/* A function that returns a set is always called by a statement, and must stay inlinable. */
static bool
reads_tables_in_expression(Oid function)
{
	return sw_function_shares_snapshot(function) && !get_func_retset(function) &&
		   reach_of(function) != SW_REACH_NOTHING;
}

static bool
needs_call_hook(Oid function)
{
	return (next_needs_call_hook != NULL && next_needs_call_hook(function)) ||
		   reads_tables_in_expression(function);
}

/* Every SECURITY DEFINER function comes here too. */
static void
on_call(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	if (event == FHET_START && reads_tables_in_expression(function->fn_oid))
		sw_snapshot_before_call(expects_workers ? SW_REACH_WORKERS : reach_of(function->fn_oid));
	if (next_call_hook != NULL)
		next_call_hook(event, function, arg);
}

static const ExecuteStmt *
find_execute(const Node *statement)
{
	if (IsA(statement, Query) && ((const Query *) statement)->utilityStmt != NULL)
		return find_execute(((const Query *) statement)->utilityStmt);
	if (IsA(statement, ExplainStmt))
		return find_execute(((const ExplainStmt *) statement)->query);
	if (IsA(statement, CreateTableAsStmt))
		return find_execute(((const CreateTableAsStmt *) statement)->query);
	return IsA(statement, ExecuteStmt) ? (const ExecuteStmt *) statement : NULL;
}

/*
 * The arguments of EXECUTE are evaluated under the statement's snapshot, before it starts. If they
 * read tables, the cached plan may be one that could not share their view.
 */
static void
on_utility(PlannedStmt *statement, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
		   QueryCompletion *completion)
{
	const ExecuteStmt *execute = find_execute(statement->utilityStmt);
	const PreparedStatement *prepared =
		execute != NULL ? FetchPreparedStatement(execute->name, false) : NULL;
	bool uses_workers =
		prepared != NULL && sw_stable_names_workers(prepared->plansource->relationOids);

	expects_workers = expects_workers || uses_workers;
	if (!uses_workers || !sw_function_any_named_reads_tables((Node *) execute->params))
	{
		next_utility(statement, text, read_only, context, params, environment, destination,
					 completion);
		return;
	}

	int nest_level = NewGUCNestLevel();
	bool outer_read_tables = sw_function_arguments_read_tables;

	(void) set_config_option("plan_cache_mode", "force_custom_plan", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	sw_function_arguments_read_tables = true;
	PG_TRY();
	{
		next_utility(statement, text, read_only, context, params, environment, destination,
					 completion);
	}
	PG_FINALLY();
	{
		sw_function_arguments_read_tables = outer_read_tables;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, nest_level);
}

void
sw_stable_init(void)
{
	static const SwSharedPart part = {"shardwright functions", KNOWN_SLOTS * sizeof(*known), 0,
									  (void **) &known, create_known};

	sw_shared_add(&part);
	next_access = object_access_hook;
	object_access_hook = on_object_access;
	next_needs_call_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_call_hook;
	next_call_hook = fmgr_hook;
	fmgr_hook = on_call;
	next_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}

uint64
sw_stable_call_count(void)
{
	return call_count;
}

List *
sw_stable_calls_since(uint64 count)
{
	List *functions = NIL;

	if (call_count - count > RECENT_CALLS)
		count = call_count - RECENT_CALLS;
	for (; count < call_count; count++)
		functions = list_append_unique_oid(functions, recent_calls[count % RECENT_CALLS]);
	return functions;
}

SwReach
sw_stable_reach(const List *functions)
{
	SwReach reach = SW_REACH_NOTHING;
	ListCell *cell;

	foreach(cell, functions)
	{
		SwReach own = reach_of(lfirst_oid(cell));

		reach = Max(reach, own);
	}
	return reach;
}

bool
sw_stable_names_workers(const List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		if (sw_catalog_distributed_table(lfirst_oid(cell)) != NULL)
			return true;
	}
	return false;
}

void
sw_stable_reset(void)
{
	expects_workers = false;
}

/* One of them has queried a worker. Unless that is explained already, all are suspects. */
void
sw_stable_learn(const List *functions)
{
	ListCell *cell;

	if (sw_stable_reach(functions) == SW_REACH_WORKERS)
		return;
	foreach(cell, functions)
		pg_atomic_write_u64(slot_of(lfirst_oid(cell)), key_of(lfirst_oid(cell)));
}
