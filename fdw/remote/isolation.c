/*
 * What REPEATABLE READ and SERIALIZABLE mean across nodes.
 *
 * A REPEATABLE READ transaction takes its view of every worker before its first statement reads
 * anything, since it cannot go back for one later. No node sees another's read-write conflicts, so
 * a SERIALIZABLE transaction may use only one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "catalog.h"
#include "snapshot.h"

static bool view_taken = false;
static bool imported = false;
static bool used_coordinator = false;
static const SwPool *used_worker = NULL;

void
sw_isolation_reset(void)
{
	view_taken = imported = used_coordinator = false;
	used_worker = NULL;
}

void
sw_isolation_note_import(bool covers_workers)
{
	view_taken = covers_workers;
	imported = !covers_workers;
}

/* The statement's snapshot is a copy of the transaction's, or NULL. */
void
sw_isolation_begin_statement(Snapshot snapshot)
{
	if (view_taken || imported || XactIsoLevel != XACT_REPEATABLE_READ || !FirstSnapshotSet)
		return;

	/* Only a client's session is known to have an ordinary snapshot, which it has not used. */
	if (MyBackendType != B_BACKEND || RecoveryInProgress())
	{
		imported = true;
		return;
	}
	if (sw_catalog_nodes() != NIL)
	{
		Snapshot local = GetTransactionSnapshot();

		sw_view_take(&(SwViewRequest){
			.level = GetCurrentTransactionNestLevel(), .others_too = true, .local = local});
		if (snapshot != NULL)
			sw_view_overwrite_local(snapshot, local);
		if (ActiveSnapshotSet())
			sw_view_overwrite_local(GetActiveSnapshot(), local);
	}
	view_taken = true;
}

bool
sw_isolation_has_view(void)
{
	if (sw_catalog_installed())
		sw_isolation_begin_statement(NULL);
	return view_taken && sw_catalog_installed();
}

static void
refuse_second_node(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("a SERIALIZABLE transaction cannot use more than one node"),
			 errdetail("Local and reference tables count as the coordinator's."),
			 errhint("Keep to one value of the distribution column, or use REPEATABLE READ.")));
}

void
sw_isolation_use_coordinator(void)
{
	if (used_worker != NULL)
		refuse_second_node();
	used_coordinator = true;
}

void
sw_isolation_use_worker(SwPool *pool)
{
	if (IsolationIsSerializable())
	{
		if (used_coordinator || (used_worker != NULL && used_worker != pool))
			refuse_second_node();
		used_worker = pool;
	}
	else
		sw_isolation_begin_statement(NULL);
	if (imported)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot use workers in a transaction whose snapshot was imported"),
			 errdetail(
				 "Only a snapshot that is exported and imported at REPEATABLE READ covers them."),
			 errhint("Run the statement in the transaction that exported it.")));
	if (pool->view_missed)
		sw_view_missed(pool);
}
