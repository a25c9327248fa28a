/*
 * Has the scan of a one-shard UPDATE or DELETE lock its rows as it reads them.
 *
 * The worker then rechecks changed rows itself, the write node need not lock them for its triggers,
 * and no snapshot has to be kept. A row that has moved out of the shard no longer qualifies.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog.h"
#include "modify.h"
#include "prune.h"

static bool
is_users_mutable_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

/* It would read tables under an earlier snapshot than the scan's. */
static bool
calls_users_mutable_function(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_users_mutable_function, NULL) ||
							expression_tree_walker(node, calls_users_mutable_function, NULL));
}

/* The scan would see what such a trigger wrote. */
static bool
has_before_statement_trigger(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	const TriggerDesc *triggers = relation->trigdesc;
	bool found = triggers != NULL &&
				 (triggers->trig_update_before_statement || triggers->trig_delete_before_statement);

	table_close(relation, NoLock);
	return found;
}

/* The scan of the target, if the source is that alone and every condition ships. */
static CustomScan *
lone_scan(Plan *source, Index target)
{
	if (source == NULL || source->qual != NIL ||
		calls_users_mutable_function((Node *) source->targetlist, NULL))
		return NULL;
	if (IsA(source, Result))
		return ((Result *) source)->resconstantqual == NULL ? lone_scan(source->lefttree, target)
															: NULL;

	CustomScan *scan = (CustomScan *) source;

	return sw_remote_query_is_plan(source) && scan->scan.scanrelid == target &&
				   scan->custom_plans == NIL
			   ? scan
			   : NULL;
}

void
sw_modify_lock_in_scan(PlannedStmt *statement)
{
	if ((statement->commandType != CMD_UPDATE && statement->commandType != CMD_DELETE) ||
		!IsA(statement->planTree, ModifyTable) || statement->subplans != NIL)
		return;

	Index target = linitial_int(((ModifyTable *) statement->planTree)->resultRelations);
	const SwTable *table = sw_catalog_distributed_table(rt_fetch(target, statement->rtable)->relid);
	CustomScan *scan = lone_scan(statement->planTree->lefttree, target);
	SwRemoteQuery query;

	if (table == NULL || table->is_root || scan == NULL ||
		has_before_statement_trigger(table->relid))
		return;
	sw_remote_query_read(scan, &query);
	if ((table->shard_count > 1 && sw_prune_singles(query.pruning) == NIL) ||
		calls_users_mutable_function((Node *) query.values, NULL))
		return;
	query.flags |= SW_QUERY_LOCKS_ROWS;
	query.sql.pieces = list_copy(query.sql.pieces);
	llast(query.sql.pieces) =
		makeString(psprintf("%s FOR %s", strVal(llast(query.sql.pieces)),
							statement->commandType == CMD_UPDATE ? "NO KEY UPDATE" : "UPDATE"));
	scan->custom_private = sw_remote_query_plan(&query)->custom_private;
}

bool
sw_modify_locks_in_scan(const Plan *source)
{
	SwRemoteQuery query;

	while (IsA(source, Result) && source->lefttree != NULL)
		source = source->lefttree;
	if (!sw_remote_query_is_plan(source))
		return false;
	sw_remote_query_read((const CustomScan *) source, &query);
	return (query.flags & SW_QUERY_LOCKS_ROWS) != 0;
}
