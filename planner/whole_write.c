/*
 * Which writes a worker can do alone, and the form in which they print rightly.
 *
 * The rewriter has sorted an INSERT's columns and added its defaults, but left its source as it was
 * written. So the source is made again, with one output for each column.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog.h"
#include "compat.h"
#include "deparse.h"
#include "merge.h"
#include "modify.h"
#include "parameterize.h"
#include "planner.h"
#include "root.h"
#include "set_trigger.h"
#include "ship.h"

/* A worker has no defaults, and lacks some of a domain's checks. */
static bool
omits_domain_column(Relation relation, List *values)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (!column->attisdropped && get_tle_by_resno(values, column->attnum) == NULL &&
			get_typtype(column->atttypid) == TYPTYPE_DOMAIN)
			return true;
	}
	return false;
}

/* The command is the query's, or that of one of its actions, and so are the values. */
static bool
worker_can_store(const Query *query, Relation relation, CmdType command, List *values)
{
	const SwTable *table = sw_catalog_table(RelationGetRelid(relation));
	Bitmapset *assigned = sw_trigger_assigned_by(query);

	if (command == CMD_INSERT && (table->is_root || omits_domain_column(relation, values)))
		return false;
	if (command == CMD_UPDATE &&
		(bms_is_member(table->key, assigned) ||
		 (table->is_root && sw_root_may_move_rows(table->relid, assigned))))
		return false;
	return command == CMD_DELETE || sw_ship_worker_enforces_all(relation);
}

bool
sw_whole_worker_can_store(const Query *query, Relation relation)
{
	return worker_can_store(query, relation, query->commandType, query->targetList);
}

static bool
worker_can_do(const Query *query, Relation relation, CmdType command, List *values)
{
	return !sw_trigger_any_applies(relation, command, sw_trigger_assigned_by(query)) &&
		   worker_can_store(query, relation, command, values);
}

bool
sw_whole_keys_can_ride(const Query *query)
{
	Relation relation = table_open(rt_fetch(query->resultRelation, query->rtable)->relid, NoLock);
	Bitmapset *assigned = sw_trigger_assigned_by(query);
	bool can = sw_trigger_any_applies(relation, query->commandType, assigned) &&
			   sw_trigger_all_ride(relation, query->commandType, assigned, true);

	table_close(relation, NoLock);
	return can;
}

/* For more rows, sets of keys cost less. */
bool
sw_whole_can_write_with_keys(const Query *query)
{
	if ((query->commandType != CMD_UPDATE && query->commandType != CMD_DELETE) ||
		query->cteList != NIL || query->hasSubLinks || sw_compat_renames_old_row(query) ||
		!sw_bound_finds_one_row(query))
		return false;

	const SwTable *table =
		sw_catalog_distributed_table(rt_fetch(query->resultRelation, query->rtable)->relid);

	if (table == NULL)
		return false;

	Relation relation = table_open(table->relid, NoLock);
	bool can = sw_whole_worker_can_store(query, relation);

	table_close(relation, NoLock);
	return can && sw_whole_keys_can_ride(query);
}

static bool
worker_can_write(const Query *query, const SwTable *table)
{
	Relation relation = table_open(table->relid, NoLock);
	bool can = query->commandType == CMD_MERGE ||
			   worker_can_do(query, relation, query->commandType, query->targetList);
	ListCell *cell;

	if (query->onConflict != NULL && query->onConflict->action == ONCONFLICT_UPDATE)
		can = can && worker_can_do(query, relation, CMD_UPDATE, query->onConflict->onConflictSet);
	foreach(cell, query->mergeActionList)
	{
		const MergeAction *action = lfirst(cell);

		can = can && (action->commandType == CMD_NOTHING ||
					  worker_can_do(query, relation, action->commandType, action->targetList));
	}
	table_close(relation, NoLock);
	return can;
}

/* NULL for one row of values. */
static RangeTblEntry *
source_of(const Query *insert)
{
	List *from = insert->jointree->fromlist;

	return from != NIL ? rt_fetch(linitial_node(RangeTblRef, from)->rtindex, insert->rtable) : NULL;
}

/* A rule's action can be joined to the statement that fired it. */
static bool
has_plain_source(const Query *insert)
{
	List *from = insert->jointree->fromlist;
	ListCell *cell;

	if (insert->jointree->quals != NULL || list_length(from) > 1 ||
		(from != NIL && (!IsA(linitial(from), RangeTblRef) || insert->targetList == NIL ||
						 checkExprHasSubLink((Node *) insert->targetList))))
		return false;
	foreach(cell, insert->rtable)
	{
		const RangeTblEntry *range = lfirst(cell);

		if (range == source_of(insert)
				? range->rtekind != RTE_SUBQUERY && range->rtekind != RTE_VALUES
				: range->rtekind != RTE_RELATION)
			return false;
	}
	return true;
}

/* "in_company" says that the statement has a write in WITH. */
static bool
can_ship(Query *write, bool in_company, bool is_top)
{
	const SwTable *table =
		sw_catalog_distributed_table(rt_fetch(write->resultRelation, write->rtable)->relid);
	SwMergeJoin join;

	if (table == NULL || (in_company && table->is_root))
		return false;
	if (write->commandType == CMD_INSERT && (table->shard_count > 1 || !has_plain_source(write)))
		return false;
	if (write->commandType == CMD_MERGE && in_company &&
		(is_top || table->shard_count > 1 || !sw_merge_as_join(write, &join)))
		return false;
	return worker_can_write(write, table);
}

static List *
writes_of(Query *query)
{
	List *writes = NIL;
	ListCell *cell;

	foreach(cell, query->hasModifyingCTE ? query->cteList : NIL)
	{
		Query *part = (Query *) lfirst_node(CommonTableExpr, cell)->ctequery;

		if (part->commandType != CMD_SELECT)
			writes = lappend(writes, part);
	}
	return query->commandType != CMD_SELECT ? lappend(writes, query) : writes;
}

/* The write node needs one round trip for those too, and can add the checks of foreign keys. */
static bool
inserts_only_values(const Query *query)
{
	return query->commandType == CMD_INSERT && query->cteList == NIL && !query->hasSubLinks &&
		   (!has_plain_source(query) || source_of(query) == NULL ||
			source_of(query)->rtekind == RTE_VALUES);
}

bool
sw_whole_can_write(Query *query)
{
	ListCell *cell;

	if (query->commandType == CMD_UTILITY || inserts_only_values(query))
		return false;

	List *writes = writes_of(query);

	foreach(cell, writes)
	{
		if (!can_ship(lfirst(cell), query->hasModifyingCTE, lfirst(cell) == query))
			return false;
	}
	return true;
}

/* Printed, an assignment's cast would be an explicit one, which truncates where it should fail. */
Node *
sw_whole_without_length_cast(Node *value)
{
	if (IsA(value, FuncExpr) && exprIsLengthCoercion(value, NULL) &&
		((FuncExpr *) value)->funcformat == COERCE_IMPLICIT_CAST)
		return linitial(((FuncExpr *) value)->args);
	if (IsA(value, ArrayCoerceExpr) &&
		((ArrayCoerceExpr *) value)->coerceformat == COERCE_IMPLICIT_CAST)
		return (Node *) ((ArrayCoerceExpr *) value)->arg;
	return value;
}

static RangeTblEntry *
make_subquery_range(Query *subquery)
{
	RangeTblEntry *range = makeNode(RangeTblEntry);

	range->rtekind = RTE_SUBQUERY;
	range->subquery = subquery;
	range->eref = makeAlias("source", NIL);
	for (int i = 0; i < list_length(subquery->targetList); i++)
		range->eref->colnames = lappend(range->eref->colnames, makeString("?column?"));
	return range;
}

static void
select_each_column(Query *insert)
{
	int position = linitial_node(RangeTblRef, insert->jointree->fromlist)->rtindex;
	Query *select = makeNode(Query);
	ListCell *cell;

	select->commandType = CMD_SELECT;
	select->jointree = copyObject(insert->jointree);
	for (int i = 1; i < position; i++)
		select->rtable = lappend(select->rtable, sw_deparse_make_unused_range());
	select->rtable = lappend(select->rtable, source_of(insert));
	IncrementVarSublevelsUp_rtable(select->rtable, 1, 0);
	foreach(cell, insert->targetList)
	{
		TargetEntry *column = lfirst(cell);
		TargetEntry *output =
			makeTargetEntry((Expr *) sw_whole_without_length_cast((Node *) column->expr),
							(AttrNumber) (foreach_current_index(cell) + 1), NULL, false);

		select->targetList = lappend(select->targetList, output);
		column->expr = (Expr *) makeVarFromTargetEntry(position, output);
	}
	lfirst(list_nth_cell(insert->rtable, position - 1)) = make_subquery_range(select);
}

static Node *
fill_in_row(Node *node, List *row)
{
	if (node != NULL && IsA(node, Var))
		return list_nth(row, ((Var *) node)->varattno - 1);
	return expression_tree_mutator(node, fill_in_row, row);
}

/* Nothing that it does can depend on the statement's writes, nor they on it. */
static bool
can_compute_first(Node *value)
{
	const FuncExpr *call = (const FuncExpr *) value;

	if (IsA(value, FuncExpr) && call->args == NIL && call->funcid < FirstGenbkiObjectId &&
		call->funcid != F_LASTVAL)
		return true;
	return !checkExprHasSubLink(value) && !contain_volatile_functions_not_nextval(value);
}

/* A listed value is computed exactly once, so the coordinator can do it, sequences and all. */
static Expr *
hold_back(Node *value, List **held)
{
	if (!can_compute_first(value))
		return (Expr *) value;

	Param *stand_in = makeNode(Param);

	*stand_in = (Param){.xpr.type = T_Param,
						.paramkind = PARAM_EXEC,
						.paramid = list_length(*held),
						.paramtype = exprType(value),
						.paramtypmod = -1,
						.paramcollid = get_typcollation(exprType(value)),
						.location = -1};
	*held = lappend(*held, value);
	return (Expr *) stand_in;
}

static void
list_each_column(Query *insert, List **held)
{
	RangeTblEntry *values = source_of(insert);
	ListCell *row;
	ListCell *cell;

	foreach(row, values->values_lists)
	{
		List *complete = NIL;

		foreach(cell, insert->targetList)
		{
			Node *value = fill_in_row((Node *) lfirst_node(TargetEntry, cell)->expr, lfirst(row));

			complete = lappend(complete, hold_back(value, held));
		}
		lfirst(row) = complete;
	}

	/* Only the names of the columns print, with any subscripts that these had. */
	foreach(cell, insert->targetList)
		lfirst_node(TargetEntry, cell)->expr = (Expr *) makeNullConst(BOOLOID, -1, InvalidOid);
}

static void
restate_insert(Query *insert, List **held)
{
	const RangeTblEntry *source = source_of(insert);
	ListCell *cell;

	insert->override = OVERRIDING_NOT_SET;
	if (insert->onConflict != NULL)
		insert->onConflict->exclRelTlist = NIL;
	if (source != NULL && source->rtekind == RTE_SUBQUERY)
		select_each_column(insert);
	else if (source != NULL)
		list_each_column(insert, held);
	foreach(cell, source == NULL ? insert->targetList : NIL)
	{
		TargetEntry *column = lfirst(cell);

		column->expr = hold_back((Node *) column->expr, held);
	}
}

static Node *
put_back(Node *node, List *held)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		return list_nth(held, ((Param *) node)->paramid);
	return expression_tree_mutator(node, put_back, held);
}

Query *
sw_whole_parameterize(Query *query, List **values)
{
	const char *refusal;
	List *held = NIL;
	ListCell *cell;

	if (query->commandType == CMD_INSERT || query->hasModifyingCTE)
	{
		query = copyObject(query);

		List *writes = writes_of(query);

		foreach(cell, writes)
		{
			if (lfirst_node(Query, cell)->commandType == CMD_INSERT)
				restate_insert(lfirst(cell), &held);
		}
		query->hasModifyingCTE = false;
	}

	Query *shipped = (Query *) sw_parameterize((Node *) query, values, &refusal);

	if (held != NIL)
		*values = (List *) put_back((Node *) *values, held);
	return refusal == NULL ? shipped : NULL;
}
