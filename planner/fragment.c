/*
 * The fragments of single tables, and where the planner's relations keep their fragments.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fragment.h"
#include "parameterize.h"
#include "prune.h"

#define OFFER_MAGIC 0x53577266

/* Other wrappers and extensions use fdw_private too. */
typedef struct Offer
{
	uint32 magic;
	SwFragment *fragment;
	SwSelect *select;
} Offer;

static const Offer *
offer_of(const RelOptInfo *rel)
{
	const Offer *offer = rel->fdw_private;

	if (offer == NULL || (rel->fdwroutine != NULL && rel->fdwroutine != sw_collapse_routine()))
		return NULL;
	return offer->magic == OFFER_MAGIC ? offer : NULL;
}

static void
set_offer(RelOptInfo *rel, SwFragment *fragment, SwSelect *select)
{
	Offer *offer = palloc(sizeof(Offer));

	*offer = (Offer){OFFER_MAGIC, fragment, select};
	rel->fdw_private = offer;
}

void
sw_fragment_offer(RelOptInfo *rel, SwFragment *fragment)
{
	set_offer(rel, fragment, NULL);
}

void
sw_fragment_offer_select(RelOptInfo *rel, SwSelect *select)
{
	set_offer(rel, NULL, select);
}

void
sw_fragment_remark(PlannerInfo *root, SwFragment *fragment, const char *what, const char *why)
{
	/* The genetic optimizer works in memory that the fragment may outlive. */
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(fragment));

	fragment->remarks =
		list_append_unique(fragment->remarks, makeString(psprintf("%s: %s", what, why)));
	MemoryContextSwitchTo(caller);
}

/* A worker may test conditions in any order, so one that could leak must wait for the policies. */
static void
sort_conditions(PlannerInfo *root, SwFragment *fragment)
{
	RelOptInfo *rel = fragment->rel;
	List *shipped = NIL;
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *condition = lfirst(cell);
		const char *refusal = restriction_is_securely_promotable(condition, rel)
								  ? sw_parameterize_refusal((Node *) condition->clause)
								  : "it is not leakproof";

		if (refusal == NULL)
		{
			fragment->conditions = lappend(fragment->conditions, condition->clause);
			shipped = lappend(shipped, condition);
			continue;
		}
		fragment->local_conditions = lappend(fragment->local_conditions, condition);
		sw_fragment_remark(root, fragment, "filter", refusal);
	}
	fragment->rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, shipped, (int) rel->relid, JOIN_INNER, NULL));
}

static SwFragment *
make_table_fragment(PlannerInfo *root, RelOptInfo *rel, const SwTable *table)
{
	SwFragment *fragment = palloc0(sizeof(SwFragment));

	fragment->kind = SW_FRAGMENT_TABLE;
	fragment->rel = rel;
	sort_conditions(root, fragment);
	fragment->cost = fragment->rows * cpu_operator_cost;
	if (table->kind == SW_TABLE_REFERENCE)
		return fragment;

	fragment->sent_rows = fragment->rows;
	fragment->spread.table = table;
	fragment->spread.pruning = sw_prune_by_conditions(
		table, rel->relid, extract_actual_clauses(rel->baserestrictinfo, false));
	if (table->key != InvalidAttrNumber)
	{
		fragment->spread.keys = list_make1(makeVar((int) rel->relid, table->key, table->key_type,
												   table->key_typmod, table->key_collation, 0));
		fragment->spread.group_keys = fragment->spread.keys;
	}
	return fragment;
}

SwFragment *
sw_fragment_of(PlannerInfo *root, RelOptInfo *rel)
{
	const Offer *offer = offer_of(rel);

	if (offer != NULL)
		return IS_DUMMY_REL(rel) ? NULL : offer->fragment;
	if (rel->reloptkind != RELOPT_BASEREL || rel->rtekind != RTE_RELATION || IS_DUMMY_REL(rel))
		return NULL;

	/* A reference table is planned as the local table that it is, and also has its replicas. */
	RangeTblEntry *range = planner_rt_fetch(rel->relid, root);
	const SwTable *table = sw_catalog_table(range->relid);

	if (table == NULL || range->inh || range->tablesample != NULL)
		return NULL;
	return make_table_fragment(root, rel, table);
}

SwSelect *
sw_fragment_select_of(PlannerInfo *root, RelOptInfo *rel)
{
	const Offer *offer = offer_of(rel);

	if (offer == NULL || IS_DUMMY_REL(rel) || !bms_is_empty(rel->lateral_relids))
		return NULL;
	if (offer->select == NULL)
		return offer->fragment->spread.table != NULL ? sw_select_make(offer->fragment) : NULL;

	SwSelect *copy = palloc(sizeof(SwSelect));

	*copy = *offer->select;
	copy->outputs = NIL;
	return copy;
}

static void
estimate_table(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	const SwTable *table = sw_catalog_distributed_table(relid);

	if (table == NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot use shard \"%s\" here", get_rel_name(relid)),
						errhint("Use the distributed table that it belongs to.")));
	set_baserel_size_estimates(root, rel);
	sw_fragment_offer(rel, make_table_fragment(root, rel, table));
}

static void
add_table_path(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	Path *path = sw_select_path(rel, sw_select_make(offer_of(rel)->fragment), rel->reltarget, NIL);

	path->rows = rel->rows;
	path->param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	add_path(rel, path);
}

void
sw_fragment_set_callbacks(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_table;
	routine->GetForeignPaths = add_table_path;
}
