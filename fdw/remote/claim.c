/*
 * Keeps a coordinator off a worker that another has taken over.
 *
 * A node's claim is a random number. The worker has a view that is named after it, and it is also
 * the key of an advisory lock there. Each connection shares that lock for as long as it lasts, and
 * then looks for the view. A takeover ends the lock's holders, takes it for itself and drops the
 * view. So a connection is either ended, or learns the outcome before it runs anything else.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "claim.h"
#include "connection.h"

#define VIEW_NAME SW_SCHEMA ".claim_" INT64_FORMAT

/* The nodes that this transaction has added. The list is in its memory. */
static FullTransactionId staked_by = {0};
static List *staked = NIL;

static List *
staked_now(void)
{
	return FullTransactionIdEquals(staked_by, GetTopFullTransactionIdIfAny()) ? staked : NIL;
}

/* The lock makes other connections wait for the commit, and shows recovery that one is in doubt. */
char *
sw_claim_stake(const SwNode *node)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	staked = lappend_int(staked_now(), node->id);
	staked_by = GetTopFullTransactionId();
	MemoryContextSwitchTo(caller);
	return psprintf("SELECT pg_catalog.pg_advisory_xact_lock(" INT64_FORMAT ");\n"
					"CREATE VIEW " VIEW_NAME " AS SELECT;\n",
					node->claim, node->claim);
}

char *
sw_claim_check(int node_id, const SwAddress *address)
{
	if (list_member_int(staked_now(), node_id))
		return NULL;
	return psprintf("SELECT pg_catalog.pg_advisory_lock_shared('" INT64_FORMAT "'), "
					"pg_catalog.regclassin('" VIEW_NAME "')",
					address->claim, address->claim);
}

char *
sw_claim_condition(const SwAddress *address)
{
	return psprintf("CASE WHEN pg_catalog.pg_try_advisory_xact_lock_shared(" INT64_FORMAT ") "
					"THEN pg_catalog.to_regclass('" VIEW_NAME "') IS NOT NULL ELSE true END",
					address->claim, address->claim);
}

/* The other coordinator may have dropped the schema since, or own it under another login. */
bool
sw_claim_explain(ErrorData **error, const SwAddress *address)
{
	int code = (*error)->sqlerrcode;

	if (code != ERRCODE_UNDEFINED_TABLE && code != ERRCODE_UNDEFINED_SCHEMA &&
		code != ERRCODE_INSUFFICIENT_PRIVILEGE)
		return false;
	FreeErrorData(*error);
	*error = sw_error_make(
		ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION,
		psprintf("worker %s no longer belongs to this coordinator", address->label),
		"Another coordinator has taken it over, or its address leads to another database.",
		"Connect to the coordinator that it belongs to now.");
	return true;
}

bool
sw_claim_holds(const SwNode *node)
{
	SwAddress *address = sw_address_of_node(node->id);
	SwProbe *probe = sw_probe_open_at(address, 0);
	bool holds =
		list_member_int(staked_now(), node->id) ||
		sw_probe_query(probe, psprintf("SELECT WHERE %s", sw_claim_condition(address))) != NIL;

	sw_probe_close(probe);
	return holds;
}
