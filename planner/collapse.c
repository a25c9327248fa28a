/*
 * Shows a distributed table to PostgreSQL's planner as one foreign relation.
 *
 * Its partitions are never opened, so planning takes as long for 1,024 shards as for 4.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fragment.h"
#include "parameterize.h"
#include "planner.h"
#include "root.h"

/* Until a table has been analyzed. It was worth sharding, so it is not taken to be tiny. */
#define DEFAULT_ROW_COUNT 10000

static get_relation_info_hook_type next_hook = NULL;
static FdwRoutine routine = {.type = T_FdwRoutine};

const FdwRoutine *
sw_collapse_routine(void)
{
	return &routine;
}

TargetEntry *
sw_collapse_row_id(List *targetlist, const PlanRowMark *mark)
{
	char *name = psprintf("ctid%u", mark->rowmarkId);
	ListCell *cell;

	foreach(cell, targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->resjunk && entry->resname != NULL && strcmp(entry->resname, name) == 0)
			return entry;
	}
	elog(ERROR, "could not find junk column %s", name);
}

/* A ctid names a row only together with its shard, which the key gives, or a root's whole row. */
static Expr *
make_row_id(RangeTblEntry *range, Index varno, Expr *ctid)
{
	const SwTable *table = sw_catalog_table(range->relid);
	RowExpr *id = makeNode(RowExpr);

	id->args = list_make1(ctid);
	if (table->key != InvalidAttrNumber)
		id->args = lappend(id->args, makeVar((int) varno, table->key, table->key_type,
											 table->key_typmod, table->key_collation, 0));
	if (table->is_root)
		id->args = lappend(id->args, makeWholeRowVar(range, (int) varno, 0, false));
	id->row_typeid = RECORDOID;
	id->row_format = COERCE_IMPLICIT_CAST;
	id->location = -1;
	return (Expr *) id;
}

/*
 * The planner has arranged to find marked rows by ctid in a heap. A row that is to be locked needs
 * its key as well. One that is only needed to recheck a changed row of another table is carried
 * along.
 */
static void
adapt_row_mark(PlannerInfo *root, PlanRowMark *mark, RangeTblEntry *range)
{
	if (mark->markType == ROW_MARK_COPY)
		return;
	if (mark->prti != mark->rti)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot lock rows of distributed table \"%s\" through UNION ALL",
							   get_rel_name(range->relid))));

	TargetEntry *entry = sw_collapse_row_id(root->processed_tlist, mark);

	if (mark->markType != ROW_MARK_REFERENCE)
	{
		entry->expr = make_row_id(range, mark->rti, entry->expr);
		return;
	}
	mark->markType = ROW_MARK_COPY;
	mark->allMarkTypes = 1 << ROW_MARK_COPY;
	entry->expr = (Expr *) makeWholeRowVar(range, (int) mark->rti, 0, false);
	entry->resname = psprintf("wholerow%u", mark->rowmarkId);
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

	/* The relkind does not tell: DDL makes a plain table of it, and may then query it. */
	if (sw_catalog_distributed_table(relid) == NULL)
		return;

	RangeTblEntry *range = planner_rt_fetch(rel->relid, root);
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	ListCell *cell;

	const char *refusal = sw_parameterize_refusal((Node *) range->tablesample);

	if (refusal != NULL || contain_var_clause((Node *) range->tablesample))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot sample distributed table \"%s\" in this way", get_rel_name(relid)),
			 errhint(
				 "Use BERNOULLI or SYSTEM, with arguments that are the same throughout the query.")));

	/* The planner hook does not see into an SQL function that is inlined. */
	sw_planner_refuse_system_columns(root->parse, range);
	sw_root_check_prepared(root->parse, range);
	if (mark != NULL)
		adapt_row_mark(root, mark, range);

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
