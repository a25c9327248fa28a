/*
 * Marks one consistent point in the WAL of every node.
 *
 * No commit passes the gate meanwhile. The coordinator's point comes first, so the decision of any
 * transaction that a worker has yet to finish is there, even if recovery deletes it a moment later.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog.h"
#include "gate.h"
#include "remote.h"

#define TIMEOUT_MS 5000
#define PATIENCE_DOUBLINGS 7 /* commits wait for about 13 s at most */

PG_FUNCTION_INFO_V1(sw_create_restore_point);

/* A name that some nodes have and others lack is spoilt, so what can fail is tried beforehand. */
static SwProbe *
open_checked(const SwNode *node)
{
	SwProbe *probe = sw_probe_open_node(node->id, TIMEOUT_MS);
	char **facts = linitial(sw_probe_query(
		probe, "SELECT has_function_privilege('pg_create_restore_point(text)', 'EXECUTE'), "
			   "current_setting('wal_level') <> 'minimal'"));

	if (facts[0][0] != 't')
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("the login of worker %s:%d may not create restore points",
							   node->host, node->port),
						errhint("Grant it EXECUTE on function pg_create_restore_point there.")));
	if (facts[1][0] != 't')
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("worker %s:%d has wal_level \"minimal\"", node->host, node->port),
						errhint("Set it to \"replica\".")));
	return probe;
}

Datum
sw_create_restore_point(PG_FUNCTION_ARGS)
{
	char *sql = psprintf("SELECT pg_create_restore_point(%s)",
						 quote_literal_cstr(text_to_cstring(PG_GETARG_TEXT_PP(0))));
	List *probes = NIL;
	ListCell *cell;

	foreach(cell, sw_catalog_nodes())
		probes = lappend(probes, open_checked(lfirst(cell)));
	sw_gate_enter_snapshot(~(SwNodeSet) 0, PATIENCE_DOUBLINGS);

	Datum position = DirectFunctionCall1(pg_create_restore_point, PG_GETARG_DATUM(0));

	foreach(cell, probes)
		(void) sw_probe_query(lfirst(cell), sql);
	if (!sw_gate_leave())
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("commits could wait no longer for the restore point"),
						errhint("Do not recover to that name. Try again with another.")));
	foreach(cell, probes)
		sw_probe_close(lfirst(cell));
	PG_RETURN_DATUM(position);
}
