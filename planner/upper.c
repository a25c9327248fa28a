/*
 * Offers the steps above the joins to the workers: grouping, DISTINCT, sorting and LIMIT.
 *
 * Each worker sorts its own rows and stops after LIMIT plus OFFSET of them. The scan merges their
 * streams, and the coordinator's own Limit node still applies both clauses.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "fragment.h"
#include "parameterize.h"

static create_upper_paths_hook_type next_hook = NULL;

static Node *
make_bigint(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

static Node *
make_bigint_call(Oid function, Node *left, Node *right)
{
	return (Node *) makeFuncExpr(function, INT8OID, list_make2(left, right), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/* No table has half as many rows as a bigint can count, so two such numbers can be added. */
static Node *
halve_range(Node *count)
{
	return make_bigint_call(F_INT8SMALLER, count, make_bigint(PG_INT64_MAX / 2));
}

/* How many rows the query can need from one worker, or NULL if that is not known beforehand. */
static Node *
limit_for_workers(PlannerInfo *root)
{
	const Query *query = root->parse;

	if (query->limitCount == NULL || !sw_parameterize_is_value(query->limitCount))
		return NULL;

	/* The parser takes WITH TIES only after a plain number. */
	if (query->limitOption == LIMIT_OPTION_WITH_TIES &&
		(!IsA(query->limitCount, Const) || ((Const *) query->limitCount)->constisnull ||
		 (query->limitOffset != NULL && !IsA(query->limitOffset, Const))))
		return NULL;
	if (query->limitOffset == NULL)
		return sw_parameterize_refusal(query->limitCount) == NULL ? query->limitCount : NULL;
	if (!sw_parameterize_is_value(query->limitOffset))
		return NULL;

	CoalesceExpr *offset = makeNode(CoalesceExpr);

	offset->coalescetype = INT8OID;
	offset->args = list_make2(halve_range(query->limitOffset), make_bigint(0));

	Node *limit = make_bigint_call(F_INT8PL, halve_range(query->limitCount), (Node *) offset);

	return sw_parameterize_refusal(limit) == NULL ? eval_const_expressions(root, limit) : NULL;
}

static void
apply_limit(PlannerInfo *root, SwSelect *select)
{
	select->limit = limit_for_workers(root);
	if (select->limit == NULL)
		return;

	select->with_ties = root->parse->limitOption == LIMIT_OPTION_WITH_TIES;

	double wanted = root->limit_tuples > 0 ? root->limit_tuples : select->rows * 0.1;
	double sent = clamp_row_est(wanted * list_length(select->from->spread.table->node_ids));

	if (sent < select->rows)
	{
		select->cost *= sent / select->rows;
		select->rows = sent;
	}
}

/* A path for all of the query but its LIMIT, or NULL. */
static Path *
make_final_path(PlannerInfo *root, SwSelect *select, RelOptInfo *output)
{
	PathTarget *target = root->upper_targets[UPPERREL_FINAL];

	select->order = sw_select_orderings(root, root->parse->sortClause);

	const char *refusal = select->local_conditions != NIL
							  ? "a filter must come before it"
							  : sw_select_orderings_refusal(select->order);

	if (refusal == NULL)
		refusal = sw_select_add_outputs(select, (Node *) target->exprs);
	if (refusal != NULL)
	{
		sw_fragment_remark(select->from, select->order != NIL ? "sort" : "limit", refusal);
		return NULL;
	}
	apply_limit(root, select);
	return sw_select_path(output, select, target, root->sort_pathkeys);
}

/* Gives the select the query's own outputs. False unless that leaves nothing to do here. */
bool
sw_upper_complete(PlannerInfo *root, SwSelect *select, List *outputs)
{
	select->outputs = outputs;
	return select->local_conditions == NIL && select->from->feeds == NIL &&
		   root->init_plans == NIL && sw_parameterize_refusal((Node *) outputs) == NULL;
}

static void
add_final_paths(PlannerInfo *root, SwSelect *select, RelOptInfo *final,
				const FinalPathExtraData *extra)
{
	const Query *query = root->parse;

	if (query->commandType == CMD_INSERT)
		sw_insert_select_add_path(root, select, final);
	if (query->commandType != CMD_SELECT || query->sortClause != NIL)
		return;
	if (!extra->limit_needed)
	{
		if (root->parent_root != NULL &&
			sw_upper_complete(root, select, get_tlist_exprs(root->processed_tlist, false)))
			sw_offer_add_select(final, select);
		return;
	}

	Path *path = make_final_path(root, select, final);

	if (path != NULL)
		sw_upper_add_path(final, select,
						  (Path *) create_limit_path(root, final, path, query->limitOffset,
													 query->limitCount, query->limitOption,
													 extra->offset_est, extra->count_est));
}

static void
add_stage_paths(PlannerInfo *root, UpperRelationKind stage, SwSelect *select, RelOptInfo *output,
				void *extra)
{
	const Query *query = root->parse;

	if (stage == UPPERREL_GROUP_AGG)
		sw_aggregate_add_paths(root, select, output, output->reltarget, query->groupClause,
							   (List *) ((GroupPathExtraData *) extra)->havingQual);
	else if (stage == UPPERREL_DISTINCT && !query->hasDistinctOn && !select->aggregates)
		sw_aggregate_add_paths(root, select, output, root->upper_targets[UPPERREL_DISTINCT],
							   query->distinctClause, NIL);
	else if (stage == UPPERREL_FINAL)
		add_final_paths(root, select, output, extra);
	else if (stage == UPPERREL_ORDERED)
	{
		Path *path = make_final_path(root, select, output);

		if (path != NULL)
			sw_upper_add_path(output, select, path);
	}
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
				void *extra)
{
	if (next_hook != NULL)
		next_hook(root, stage, input, output, extra);
	if (input == NULL || (input->fdw_private == NULL && input->subroot == NULL) ||
		root->parse->hasTargetSRFs || root->rowMarks != NIL)
		return;

	List *selects = sw_offer_selects(root, input);
	ListCell *cell;

	foreach(cell, selects)
	{
		SwSelect *select = lfirst(cell);

		select->settled = select->from->feeds == NIL ||
						  select->from == sw_select_fragment_of(input->cheapest_total_path);
		add_stage_paths(root, stage, select, output, extra);
	}
	if (stage == UPPERREL_GROUP_AGG && root->parse->groupingSets == NIL)
		sw_aggregate_join_add_paths(root, input, output,
									(List *) ((GroupPathExtraData *) extra)->havingQual);
}

/*
 * Work that the workers can do on their own rows goes to them: they share it, and it sends no more
 * rows. The other paths are then dropped, because a rough estimate must not bring a table to the
 * coordinator. Whether to send them rows for a join is left to the costs.
 */
void
sw_upper_add_path(RelOptInfo *rel, const SwSelect *select, Path *path)
{
	if (select->settled)
		rel->pathlist = rel->partial_pathlist = NIL;
	add_path(rel, path);
}

void
sw_upper_init(void)
{
	next_hook = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
}
