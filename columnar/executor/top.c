/*
 * A heap keeps the best values of the first sort key, and the worst of them is the constant of an
 * ordinary condition. Rows that tie with it pass, and so do nulls if they sort first.
 */
#include "executor/top.h"

#include "lib/binaryheap.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/sortsupport.h"

struct SwcTop
{
	SwcExpr *column;
	SwcExpr *condition;
	Const *worst;
	int count;
	SortSupportData order;
	binaryheap *heap;
};

List *
swc_top_describe(Expr *column, const SortGroupClause *order, int count)
{
	return list_make3(column, copyObject(unconstify(SortGroupClause *, order)), makeInteger(count));
}

static int
compare(Datum a, Datum b, void *top)
{
	return ApplySortComparator(a, false, b, false, &((SwcTop *) top)->order);
}

static Expr *
make_condition(Expr *column, const SortGroupClause *order, Const *worst)
{
	Expr *test = make_opclause(get_commutator(get_negator(order->sortop)), BOOLOID, false, column,
							   (Expr *) worst, InvalidOid, InvalidOid);
	NullTest *is_null = makeNode(NullTest);

	set_opfuncid((OpExpr *) test);
	is_null->arg = column;
	is_null->nulltesttype = IS_NULL;
	return order->nulls_first ? make_orclause(list_make2(is_null, test)) : test;
}

SwcTop *
swc_top_create(const List *description)
{
	Expr *column = linitial(description);
	const SortGroupClause *order = lsecond(description);
	SwcTop *top = palloc0(sizeof(SwcTop));

	top->column = swc_expr_compile(column);
	top->count = intVal(lthird(description));
	top->worst = makeNullConst(top->column->type, -1, InvalidOid);
	top->condition = swc_expr_compile(make_condition(column, order, top->worst));
	top->order.ssup_cxt = CurrentMemoryContext;
	PrepareSortSupportFromOrderingOp(order->sortop, &top->order);
	top->heap = binaryheap_allocate(top->count, compare, top);
	return top;
}

static void
free_value(const SwcTop *top, Datum value)
{
	if (!top->column->by_value)
		pfree(DatumGetPointer(value));
}

void
swc_top_reset(SwcTop *top)
{
	while (!binaryheap_empty(top->heap))
		free_value(top, binaryheap_remove_first(top->heap));
	top->worst->constisnull = true;
}

int
swc_top_count(const SwcTop *top)
{
	return top->count;
}

SwcExpr *
swc_top_condition(const SwcTop *top)
{
	return top->worst->constisnull ? NULL : top->condition;
}

static void
offer(SwcTop *top, Datum value)
{
	bool is_full = top->heap->bh_size == top->count;
	Datum worst = is_full ? binaryheap_first(top->heap) : 0;
	MemoryContext caller;

	if (is_full && compare(value, worst, top) >= 0)
		return;
	caller = MemoryContextSwitchTo(top->order.ssup_cxt);
	value = datumCopy(value, top->column->by_value, top->column->length);
	MemoryContextSwitchTo(caller);
	if (!is_full)
	{
		binaryheap_add(top->heap, value);
		return;
	}
	binaryheap_replace_first(top->heap, value);
	free_value(top, worst);
}

/* If the rows are sorted, starting at their better end spares the heap all the others. */
static bool
ends_better(SwcTop *top, const SwcVector *values, int first_row, int last_row)
{
	SwcDecimalBuffer buffers[2];
	bool nulls[2];
	Datum first = swc_vector_get(values, first_row, &nulls[0], &buffers[0]);
	Datum last = swc_vector_get(values, last_row, &nulls[1], &buffers[1]);

	return !nulls[0] && !nulls[1] && compare(last, first, top) < 0;
}

void
swc_top_add(SwcTop *top, SwcEvaluator *evaluator, const uint8 *mask)
{
	const SwcVector *values = swc_expr_evaluate(evaluator, top->column, mask);
	int *rows = palloc(sizeof(int) * evaluator->count);
	int count = swc_mask_rows(mask, evaluator->count, rows);
	bool backward = ends_better(top, values, rows[0], rows[count - 1]);

	for (int i = 0; i < count; i++)
	{
		SwcDecimalBuffer buffer;
		bool isnull;
		Datum value = swc_vector_get(values, rows[backward ? count - 1 - i : i], &isnull, &buffer);

		if (!isnull)
			offer(top, value);
	}
	if (top->heap->bh_size < top->count)
		return;
	top->worst->constvalue = binaryheap_first(top->heap);
	top->worst->constisnull = false;
}
