/*
 * Shows a distributed table to PostgreSQL's planner as one foreign relation.
 *
 * Its partitions are never opened, so planning takes as long for 1,024 shards as for 4.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "optimizer/plancat.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fragment.h"

/* Until a table has been analyzed. It was worth sharding, so it is not taken to be tiny. */
#define DEFAULT_ROW_COUNT 10000

static get_relation_info_hook_type next_hook = NULL;
static FdwRoutine routine = {.type = T_FdwRoutine};

const FdwRoutine *
sw_collapse_routine(void)
{
	return &routine;
}

/*
 * To recheck a changed row of another table, the executor needs the row of ours that it was joined
 * to. The planner has arranged to fetch that by ctid from a heap; have it carry a copy instead.
 */
static void
carry_rows_for_recheck(PlannerInfo *root, PlanRowMark *mark, RangeTblEntry *range)
{
	char *ctid_name = psprintf("ctid%u", mark->rowmarkId);
	ListCell *cell;

	if (mark->markType == ROW_MARK_COPY)
		return;
	if (mark->markType != ROW_MARK_REFERENCE)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot lock rows of distributed table \"%s\" in this statement",
						get_rel_name(range->relid)),
				 errhint("Row locks need a statement that one shard can run whole: compare the "
						 "distribution column with one value.")));

	mark->markType = ROW_MARK_COPY;
	mark->allMarkTypes = 1 << ROW_MARK_COPY;
	foreach(cell, root->processed_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->resjunk && entry->resname != NULL && strcmp(entry->resname, ctid_name) == 0)
		{
			entry->expr = (Expr *) makeWholeRowVar(range, (int) mark->rti, 0, false);
			entry->resname = psprintf("wholerow%u", mark->rowmarkId);
		}
	}
}

static void
estimate_size(RelOptInfo *rel, Oid relid)
{
	Relation relation = table_open(relid, NoLock);

	rel->tuples = relation->rd_rel->reltuples > 0 ? relation->rd_rel->reltuples : DEFAULT_ROW_COUNT;
	rel->pages = 0;
	table_close(relation, NoLock);
}

static void
collapse(PlannerInfo *root, Oid relid, bool inhparent, RelOptInfo *rel)
{
	if (next_hook != NULL)
		next_hook(root, relid, inhparent, rel);
	if (sw_catalog_distributed_table(relid) == NULL)
		return;

	RangeTblEntry *range = planner_rt_fetch(rel->relid, root);
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	ListCell *cell;

	if (range->tablesample != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot sample distributed table \"%s\"", get_rel_name(relid)),
						errhint("Use a condition such as random() < 0.01 instead.")));
	if (mark != NULL)
		carry_rows_for_recheck(root, mark, range);

	range->inh = false;
	range->relkind = RELKIND_FOREIGN_TABLE;
	rel->fdwroutine = &routine;
	rel->part_scheme = NULL;
	rel->nparts = -1;
	rel->boundinfo = NULL;
	estimate_size(rel, relid);

	/* The indexes still prove uniqueness, but there is nothing in them to read for an estimate. */
	foreach(cell, rel->indexlist)
		lfirst_node(IndexOptInfo, cell)->hypothetical = true;
}

void
sw_collapse_init(void)
{
	sw_fragment_set_callbacks(&routine);
	next_hook = get_relation_info_hook;
	get_relation_info_hook = collapse;
}
