/*
 * What a plan that has started does besides asking workers.
 */
#include "postgres.h"

#include "catalog/catalog.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "snapshot.h"

static Relation
relation_of(PlanState *state)
{
	switch (nodeTag(state))
	{
		case T_SeqScanState:
		case T_SampleScanState:
		case T_IndexScanState:
		case T_IndexOnlyScanState:
		case T_BitmapHeapScanState:
		case T_TidScanState:
		case T_TidRangeScanState:
		case T_CustomScanState:
			return ((ScanState *) state)->ss_currentRelation;
		case T_ModifyTableState:
			return ((ModifyTableState *) state)->resultRelInfo->ri_RelationDesc;
		default:
			return NULL;
	}
}

/* Of those that other sessions can write together with distributed ones. */
static bool
uses_local_table(PlanState *state, void *context)
{
	Relation relation = relation_of(state);

	/* An INSERT has only the root of a partitioned table in its plan. */
	if (relation != NULL &&
		(RELKIND_HAS_STORAGE(relation->rd_rel->relkind) || IsA(state, ModifyTableState)) &&
		!IsCatalogRelation(relation) && !RelationUsesLocalBuffers(relation))
		return true;
	return planstate_tree_walker(state, uses_local_table, context);
}

bool
sw_plan_is_one_node(const QueryDesc *query)
{
	const PlanState *top = query->planstate;

	return IsA(top, CustomScanState) && top->lefttree == NULL &&
		   ((const CustomScanState *) top)->custom_ps == NIL &&
		   query->estate->es_subplanstates == NIL;
}

bool
sw_plan_uses_local_table(const QueryDesc *query)
{
	ListCell *cell;

	/* A data-modifying CTE that nothing refers to hangs from no plan node. */
	foreach(cell, query->estate->es_auxmodifytables)
	{
		if (uses_local_table(lfirst(cell), NULL))
			return true;
	}
	return uses_local_table(query->planstate, NULL);
}
