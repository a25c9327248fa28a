/*
 * Compiles expressions, and evaluates those that kernels cannot. None is volatile, so it may be
 * evaluated once for all the rows that have the same inputs.
 */
#include "executor/kernels.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

void
swc_evaluator_init(SwcEvaluator *evaluator, PlanState *parent, TupleDesc desc)
{
	*evaluator = (SwcEvaluator){
		.parent = parent,
		.context = CreateExprContext(parent->state),
		.slot = ExecAllocTableSlot(&parent->state->es_tupleTable, desc, &TTSOpsVirtual),
		.decimals = palloc(sizeof(SwcDecimalBuffer) * desc->natts),
		.generation = 1};
	evaluator->context->ecxt_scantuple = ExecStoreAllNullTuple(evaluator->slot);
}

static bool
needs_whole_rows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_MULTIEXPR;
	return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) || IsA(node, SubLink) ||
		   IsA(node, PlaceHolderVar) || IsA(node, CurrentOfExpr) ||
		   expression_tree_walker(node, needs_whole_rows, context);
}

bool
swc_expr_is_batchable(Node *node)
{
	return !needs_whole_rows(node, NULL) && !contain_volatile_functions(node);
}

static bool
find_columns(Node *node, List **columns)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		*columns = list_append_unique_int(*columns, ((Var *) node)->varattno);
	return expression_tree_walker(node, find_columns, columns);
}

static ExprState *
expr_state(SwcEvaluator *evaluator, SwcExpr *expr)
{
	if (expr->state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(evaluator->context->ecxt_per_query_memory);

		expr->state = ExecInitExpr(expr->source, evaluator->parent);
		MemoryContextSwitchTo(caller);
	}
	return expr->state;
}

/* The result is a plain copy in CurrentMemoryContext. */
static Datum
evaluate_slot(SwcEvaluator *evaluator, SwcExpr *expr, bool *isnull)
{
	Datum value =
		ExecEvalExprSwitchContext(expr_state(evaluator, expr), evaluator->context, isnull);

	value = *isnull ? (Datum) 0 : swc_copy_datum(value, expr->by_value, expr->length);
	ResetExprContext(evaluator->context);
	return value;
}

Datum
swc_expr_constant(SwcEvaluator *evaluator, SwcExpr *expr, bool *isnull)
{
	const Const *constant = (const Const *) expr->source;

	/* It is read afresh each time, so its owner may change it between batches. */
	if (IsA(constant, Const))
	{
		if ((*isnull = constant->constisnull))
			return (Datum) 0;
		expr->value = expr->by_value ? (Datum) swc_narrow_value(constant->constvalue, expr->length)
									 : swc_plain_datum(constant->constvalue, expr->length);
		return expr->value;
	}
	if (expr->generation != evaluator->generation)
	{
		MemoryContext caller = MemoryContextSwitchTo(evaluator->context->ecxt_per_query_memory);
		Datum old = expr->value;

		expr->value = evaluate_slot(evaluator, expr, &expr->isnull);
		expr->generation = evaluator->generation;
		if (!expr->by_value && old != (Datum) 0)
			pfree(DatumGetPointer(old));
		MemoryContextSwitchTo(caller);
	}
	*isnull = expr->isnull;
	return expr->value;
}

static SwcVector *
constant_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	bool isnull;
	Datum value = swc_expr_constant(evaluator, expr, &isnull);
	int64 scaled = 0;
	int scale = 0;
	SwcVector *vector;

	if (expr->type != NUMERICOID || (!isnull && !swc_decimal_from_datum(value, &scaled, &scale)))
		return swc_vector_repeat(value, isnull, evaluator->count);
	vector = swc_vector_repeat((Datum) scaled, isnull, evaluator->count);
	vector->scale = scale;
	return vector;
}

static SwcVector *
column_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	SwcVector *vector = evaluator->column(evaluator->source, linitial_int(expr->columns));

	swc_vector_refine(vector, evaluator->count, expr->type, expr->by_value);
	return vector;
}

void
swc_compile_arguments(SwcExpr *expr, List *arguments)
{
	ListCell *cell;

	foreach(cell, arguments)
		expr->arguments = lappend(expr->arguments, swc_expr_compile(lfirst(cell)));
}

SwcExpr *
swc_expr_compile(Expr *source)
{
	SwcExpr *expr = palloc0(sizeof(SwcExpr));

	check_stack_depth();
	expr->type = getBaseType(exprType((Node *) source));
	get_typlenbyval(expr->type, &expr->length, &expr->by_value);
	while (IsA(source, RelabelType))
		source = ((RelabelType *) source)->arg;
	expr->source = source;
	find_columns((Node *) source, &expr->columns);
	if (swc_expr_is_constant(expr))
		expr->kernel = constant_kernel;
	else if (IsA(source, Var))
		expr->kernel = column_kernel;
	else
		(void) (swc_compile_comparison(expr) || swc_compile_arithmetic(expr) ||
				swc_compile_logic(expr) || swc_compile_pattern(expr) || swc_compile_time(expr));
	return expr;
}

bool
swc_vector_codes(const SwcVector *vector, bool by_value, int limit, SwcCodes *codes)
{
	*codes = (SwcCodes){.nulls = vector->nulls};
	if (vector->codes != NULL)
	{
		codes->codes = vector->codes;
		codes->count = vector->code_count + 1;
		return codes->count <= limit;
	}
	if (!vector->is_bounded || (!by_value && vector->scale == SWC_NO_SCALE) ||
		(uint64) vector->max - (uint64) vector->min >= (uint64) Max(limit - 1, 0))
		return false;
	codes->codes = vector->values;
	codes->base = vector->min;
	codes->count = vector->max - vector->min + 2;
	return true;
}

static bool
find_input_codes(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask, SwcCodes *codes)
{
	AttrNumber attnum = linitial_int(expr->columns);
	bool by_value = TupleDescAttr(evaluator->slot->tts_tupleDescriptor, attnum - 1)->attbyval;
	SwcVector *column = evaluator->column(evaluator->source, attnum);

	if (expr->find_codes != NULL && expr->find_codes(evaluator, expr, mask, codes))
		return true;
	if (list_length(expr->columns) > 1)
		return false;
	swc_vector_refine(column, evaluator->count, InvalidOid, by_value);
	return swc_vector_codes(column, by_value, evaluator->count, codes);
}

static void
evaluate_row(SwcEvaluator *evaluator, SwcExpr *expr, SwcVector **inputs, int row, SwcVector *result)
{
	Datum *values = evaluator->slot->tts_values;
	bool *nulls = evaluator->slot->tts_isnull;
	SwcDecimalBuffer *decimals = evaluator->decimals;
	const ListCell *columns = list_head(expr->columns);
	int count = list_length(expr->columns);
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	for (int n = 0; n < count; n++)
	{
		int i = lfirst_int(&columns[n]) - 1;

		values[i] = swc_vector_get(inputs[n], row, &nulls[i], &decimals[i]);
	}
	result->values[row] = (int64) evaluate_slot(evaluator, expr, &isnull);
	result->nulls[row] = isnull;
}

/* Rows outside the mask must neither widen the bounds nor be taken for pointers. */
static void
finish_rows(SwcVector *result, const SwcExpr *expr, const uint8 *mask, int count, const int *rows)
{
	int64 filler = result->values[rows[0]];
	uint8 has_nulls = 0;

	for (int row = 0; row < count; row++)
	{
		result->values[row] = mask[row] ? result->values[row] : filler;
		result->nulls[row] = mask[row] ? result->nulls[row] : result->nulls[rows[0]];
		has_nulls |= result->nulls[row];
	}
	if (!has_nulls)
		result->nulls = NULL;
	swc_vector_refine(result, count, expr->type, expr->by_value);
}

static SwcVector *
evaluate_rows(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	int count = evaluator->count;
	SwcVector **inputs = palloc(sizeof(SwcVector *) * list_length(expr->columns));
	SwcVector *result = swc_vector_make(count);
	int *rows = palloc(sizeof(int) * count);
	int selected = swc_mask_rows(mask, count, rows);
	int *first_rows = NULL;
	SwcCodes codes;
	ListCell *cell;

	foreach(cell, expr->columns)
		inputs[foreach_current_index(cell)] =
			evaluator->column(evaluator->source, lfirst_int(cell));
	result->nulls = palloc0(count);
	if (find_input_codes(evaluator, expr, mask, &codes))
	{
		first_rows = memset(palloc(sizeof(int) * codes.count), -1, sizeof(int) * codes.count);
		result->codes = palloc0(sizeof(int64) * count);
	}
	for (int i = 0; i < selected; i++)
	{
		int row = rows[i];
		int *first = first_rows != NULL ? &first_rows[swc_code_of(&codes, row)] : NULL;

		if (first != NULL && *first >= 0)
		{
			result->values[row] = result->values[*first];
			result->nulls[row] = result->nulls[*first];
			result->codes[row] = result->codes[*first];
			continue;
		}
		evaluate_row(evaluator, expr, inputs, row, result);
		if (first != NULL)
		{
			*first = row;
			result->codes[row] = result->code_count++;
		}
	}
	finish_rows(result, expr, mask, count, rows);
	return result;
}

SwcVector *
swc_expr_evaluate(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	SwcVector *result;

	check_stack_depth();
	result = expr->kernel != NULL ? expr->kernel(evaluator, expr, mask) : NULL;
	return result == NULL && evaluator->may_raise ? evaluate_rows(evaluator, expr, mask) : result;
}
