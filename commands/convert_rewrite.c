/*
 * What ALTER TABLE does to each row of a table that it rewrites, for a distributed table.
 *
 * Expressions run here, as the user, so they may be anything. The rows then go wherever their new
 * keys lead.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "convert.h"

typedef struct Check
{
	char *name;
	ExprState *condition;
} Check;

typedef struct Rewriter
{
	SwTransform transform;
	Relation relation;
	EState *estate;
	TupleTableSlot *row;
	ExprState **values;	   /* by new column, over the old row; NULL for a null */
	ExprState **generated; /* likewise, over the new row */
	List *checks;
} Rewriter;

static void
evaluate(Rewriter *rewriter, ExprState **expressions, TupleTableSlot *input)
{
	ExprContext *context = GetPerTupleExprContext(rewriter->estate);
	TupleTableSlot *row = rewriter->row;

	context->ecxt_scantuple = input;
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		if (expressions[i] != NULL)
			row->tts_values[i] =
				ExecEvalExprSwitchContext(expressions[i], context, &row->tts_isnull[i]);
	}
}

/* A virtual column has no value here, and is left to the workers. */
static void
check_not_null(const Rewriter *rewriter)
{
	Relation relation = rewriter->relation;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (column->attnotnull && rewriter->row->tts_isnull[i] &&
			(!column->attgenerated || rewriter->generated[i] != NULL))
			ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
							errmsg("column \"%s\" of relation \"%s\" contains null values",
								   NameStr(column->attname), RelationGetRelationName(relation)),
							errtablecol(relation, column->attnum)));
	}
}

static void
check_conditions(const Rewriter *rewriter)
{
	ListCell *cell;

	foreach(cell, rewriter->checks)
	{
		const Check *check = lfirst(cell);

		if (!ExecCheck(check->condition, GetPerTupleExprContext(rewriter->estate)))
			ereport(ERROR,
					(errcode(ERRCODE_CHECK_VIOLATION),
					 errmsg("check constraint \"%s\" of relation \"%s\" is violated by some row",
							check->name, RelationGetRelationName(rewriter->relation)),
					 errtableconstraint(rewriter->relation, check->name)));
	}
}

static TupleTableSlot *
rewrite_row(SwTransform *transform, TupleTableSlot *old_row)
{
	Rewriter *rewriter = (Rewriter *) transform;
	TupleTableSlot *row = rewriter->row;

	ResetPerTupleExprContext(rewriter->estate);
	ExecClearTuple(row);
	memset(row->tts_isnull, true, row->tts_tupleDescriptor->natts * sizeof(bool));
	old_row->tts_tableOid = row->tts_tableOid = RelationGetRelid(rewriter->relation);
	evaluate(rewriter, rewriter->values, old_row);
	ExecStoreVirtualTuple(row);
	evaluate(rewriter, rewriter->generated, row);
	check_not_null(rewriter);
	check_conditions(rewriter);
	return row;
}

static Expr *
unchanged_value(const Rewriter *rewriter, Form_pg_attribute column)
{
	TupleDesc old_columns = rewriter->transform.old_columns;
	bool isnull;

	if (column->attnum <= old_columns->natts)
	{
		Form_pg_attribute old = TupleDescAttr(old_columns, column->attnum - 1);

		return (Expr *) makeVar(1, old->attnum, old->atttypid, old->atttypmod, old->attcollation,
								0);
	}

	Datum missing = getmissingattr(RelationGetDescr(rewriter->relation), column->attnum, &isnull);

	/* The descriptor may be rebuilt meanwhile, hence the copy. */
	return copyObject((Expr *) makeConst(column->atttypid, column->atttypmod, column->attcollation,
										 column->attlen, missing, isnull, column->attbyval));
}

static void
prepare_columns(Rewriter *rewriter, const List *new_values)
{
	Relation relation = rewriter->relation;
	int count = RelationGetNumberOfAttributes(relation);
	ListCell *cell;

	rewriter->values = palloc0(count * sizeof(ExprState *));
	rewriter->generated = palloc0(count * sizeof(ExprState *));
	foreach(cell, new_values)
	{
		const SwNewValue *value = lfirst(cell);

		if (!TupleDescAttr(RelationGetDescr(relation), value->attnum - 1)->attgenerated)
			rewriter->values[value->attnum - 1] =
				ExecPrepareExpr(value->expression, rewriter->estate);
	}
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (column->attisdropped || rewriter->values[i] != NULL)
			continue;
		if (column->attgenerated == ATTRIBUTE_GENERATED_STORED)
			rewriter->generated[i] = ExecPrepareExpr(
				(Expr *) build_column_default(relation, column->attnum), rewriter->estate);
		else if (!column->attgenerated)
			rewriter->values[i] =
				ExecPrepareExpr(unchanged_value(rewriter, column), rewriter->estate);
	}
}

/* A check on a column whose type has changed is a new constraint. */
static void
prepare_checks(Rewriter *rewriter, const SwShape *before)
{
	const SwShape *after = sw_shape_of(RelationGetRelid(rewriter->relation));
	List *old_checks = list_concat_copy(before->checks, before->local_checks);
	List *checks = list_concat_copy(after->checks, after->local_checks);
	ListCell *cell;

	foreach(cell, checks)
	{
		const SwCheck *shaped = lfirst(cell);
		const SwCheck *old = sw_shape_find(old_checks, shaped->part.id);

		if (!shaped->validated || (old != NULL && old->validated))
			continue;

		Check *check = palloc(sizeof(Check));

		check->name = get_constraint_name(shaped->part.id);
		check->condition = ExecPrepareExpr(
			(Expr *) sw_compat_expand_virtual_columns(shaped->tree, rewriter->relation),
			rewriter->estate);
		rewriter->checks = lappend(rewriter->checks, check);
	}
}

static SwPlacement
choose_placement(const SwTable *old)
{
	SwGroup group = {.shard_count = old->shard_count};

	if (old->key != InvalidAttrNumber)
		sw_convert_find_key(old->relid, get_attname(old->relid, old->key, false), &group);
	if (group.key_type == old->key_type && group.key_collation == old->key_collation)
		return sw_colocation_join(old->colocation_id);
	return sw_colocation_choose(group, "default");
}

void
sw_convert_rewrite(const SwShape *before, TupleDesc old_columns, const List *new_values)
{
	const SwTable *old = before->table;
	SwConversion conversion = {.relid = old->relid,
							   .kind = SW_TABLE_DISTRIBUTED,
							   .key = old->key,
							   .placement = choose_placement(old)};
	Rewriter rewriter = {.transform = {old_columns, rewrite_row},
						 .relation = table_open(old->relid, NoLock),
						 .estate = CreateExecutorState()};

	rewriter.row = MakeSingleTupleTableSlot(
		CreateTupleDescCopy(RelationGetDescr(rewriter.relation)), &TTSOpsVirtual);
	prepare_columns(&rewriter, new_values);
	prepare_checks(&rewriter, before);
	sw_convert_stripped(&conversion, old, &rewriter.transform);
	FreeExecutorState(rewriter.estate);
	table_close(rewriter.relation, NoLock);
}
