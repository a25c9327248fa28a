/*
 * Counts, sums and extremes of integers and scaled numerics are kept as plain integers, and handed
 * to the aggregate's own transition function only at the end. Everything else goes through that
 * function row by row, in the table's order. A group can have a part of each kind.
 */
#include "executor/aggregate.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "executor/transition.h"
#include "storage/order.h"

typedef enum Shortcut
{
	NO_SHORTCUT,
	COUNT,
	SUM_TO_BIGINT,	/* sum() of smallint and integer */
	SUM_TO_ARRAY,	/* their avg(), whose state is the count and the sum */
	SUM_TO_PRIVATE, /* sum() and avg() of bigint and numeric */
	MINIMUM,
	MAXIMUM
} Shortcut;

typedef struct Total
{
	int128 value;
	int64 count;
} Total;

struct SwcAggregate
{
	List *arguments;
	SwcExpr *filter;
	SwcTransition transition;
	Shortcut shortcut;
	bool is_decimal;
	ExprContext *memory;

	int scale;		 /* of the totals */
	bool is_settled; /* the extremes have been moved to the states, and stay there */
	int total_count;
	Total *totals;
	int state_count;
	SwcState *states;
};

static Shortcut
choose_shortcut(const SwcTransition *transition, Oid type)
{
	SwcOrder order = swc_order_of_type(type);

	switch (transition->function)
	{
		case F_INT8INC:
		case F_INT8INC_ANY:
			return COUNT;
		case F_INT2_SUM:
		case F_INT4_SUM:
			return SUM_TO_BIGINT;
		case F_INT2_AVG_ACCUM:
		case F_INT4_AVG_ACCUM:
			return SUM_TO_ARRAY;
		case F_INT8_AVG_ACCUM:
		case F_NUMERIC_AVG_ACCUM:
			return SUM_TO_PRIVATE;
		default:
			if (!OidIsValid(transition->sort_operator) ||
				(order != SWC_ORDER_INTEGER && order != SWC_ORDER_DECIMAL))
				return NO_SHORTCUT;
			return transition->sort_operator == lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr
					   ? MINIMUM
					   : MAXIMUM;
	}
}

SwcAggregate *
swc_aggregate_create(Aggref *source, ExprContext *states)
{
	SwcAggregate *aggregate = palloc0(sizeof(SwcAggregate));
	Oid type = InvalidOid;
	ListCell *cell;

	foreach(cell, source->args)
	{
		SwcExpr *argument = swc_expr_compile(lfirst_node(TargetEntry, cell)->expr);

		aggregate->arguments = lappend(aggregate->arguments, argument);
		type = argument->type;
	}
	if (source->aggfilter != NULL)
		aggregate->filter = swc_expr_compile(source->aggfilter);
	swc_transition_init(&aggregate->transition, source);
	aggregate->shortcut = choose_shortcut(&aggregate->transition, type);
	aggregate->is_decimal = type == NUMERICOID;
	aggregate->memory = states;
	swc_aggregate_reset(aggregate);
	return aggregate;
}

void
swc_aggregate_reset(SwcAggregate *aggregate)
{
	aggregate->scale = SWC_NO_SCALE;
	aggregate->is_settled = false;
	aggregate->total_count = aggregate->state_count = 0;
}

/* Makes an array of zeroed elements hold at least that many. */
static void *
make_room(SwcAggregate *aggregate, void *array, int *count, int needed, size_t size)
{
	int old = *count;

	if (needed <= old)
		return array;
	*count = needed + needed / 2;
	array = old == 0
				? MemoryContextAllocHuge(aggregate->memory->ecxt_per_tuple_memory, size * *count)
				: repalloc_huge(array, size * *count);
	memset((char *) array + size * old, 0, size * (*count - old));
	return array;
}

static void
feed(SwcAggregate *aggregate, SwcState *state, int128 value)
{
	SwcDecimalBuffer buffer;

	aggregate->transition.call->args[1] = (NullableDatum){
		.value = aggregate->is_decimal ? swc_decimal_datum(value, aggregate->scale, &buffer)
									   : (Datum) (int64) value};
	swc_transition_advance(&aggregate->transition, state);
}

static inline int
group_of(const SwcSelection *selection, int i)
{
	return selection->groups != NULL ? selection->groups[i] : 0;
}

static void
add_rows(SwcAggregate *aggregate, SwcVector **inputs, SwcEvaluator *evaluator,
		 const SwcSelection *selection)
{
	FunctionCallInfo call = aggregate->transition.call;
	SwcDecimalBuffer *decimals = palloc(sizeof(SwcDecimalBuffer) * call->nargs);
	MemoryContext caller = MemoryContextSwitchTo(evaluator->context->ecxt_per_tuple_memory);

	for (int i = 0; i < selection->count; i++)
	{
		for (int argument = 1; argument < call->nargs; argument++)
			call->args[argument].value =
				swc_vector_get(inputs[argument - 1], selection->rows[i],
							   &call->args[argument].isnull, &decimals[argument]);
		swc_transition_advance(&aggregate->transition, &aggregate->states[group_of(selection, i)]);
		if (i % 256 == 255)
			ResetExprContext(evaluator->context);
	}
	MemoryContextSwitchTo(caller);
	ResetExprContext(evaluator->context);
}

static void
add_counts(Total *totals, const SwcSelection *selection)
{
	if (selection->groups == NULL)
		totals->count += selection->count;
	else if (selection->tallies != NULL)
		for (int group = 0; group < selection->group_count; group++)
			totals[group].count += selection->tallies[group];
	else
		for (int i = 0; i < selection->count; i++)
			totals[selection->groups[i]].count++;
}

static void
add_sums(Total *restrict totals, const int64 *restrict values, const SwcSelection *selection)
{
	const int *restrict rows = selection->rows;
	const int *restrict groups = selection->groups;
	int count = selection->count;
	int128 sum = 0;

	if (groups != NULL)
	{
		for (int i = 0; i < count; i++)
			totals[groups[i]].value += values[rows[i]];
		return;
	}
	for (int i = 0; i < count; i++)
		sum += values[rows[i]];
	totals->value += sum;
}

static void
add_extremes(Total *totals, const int64 *values, const SwcSelection *selection, bool is_minimum)
{
	for (int i = 0; i < selection->count; i++)
	{
		Total *total = &totals[group_of(selection, i)];
		int64 value = values[selection->rows[i]];

		if (total->count == 0 ||
			(is_minimum ? value < (int64) total->value : value > (int64) total->value))
			*total = (Total){.value = value, .count = 1};
	}
}

static SwcSelection
narrow(const SwcSelection *selection, const uint8 *mask)
{
	SwcSelection result = {.mask = mask, .group_count = selection->group_count};
	int *rows = palloc(sizeof(int) * selection->count);
	int *groups = palloc(sizeof(int) * selection->count);

	for (int i = 0; i < selection->count; i++)
	{
		rows[result.count] = selection->rows[i];
		groups[result.count] = group_of(selection, i);
		result.count += mask[selection->rows[i]];
	}
	result.rows = rows;
	result.groups = selection->groups != NULL ? groups : NULL;
	return result;
}

static void
add_to_totals(SwcAggregate *aggregate, const SwcVector *input, int batch_count,
			  SwcSelection selection)
{
	aggregate->totals = make_room(aggregate, aggregate->totals, &aggregate->total_count,
								  selection.group_count, sizeof(Total));
	if (input != NULL && input->nulls != NULL)
	{
		uint8 *present = palloc(batch_count);

		for (int row = 0; row < batch_count; row++)
			present[row] = selection.mask[row] & !input->nulls[row];
		selection = narrow(&selection, present);
	}
	if (aggregate->shortcut < MINIMUM)
		add_counts(aggregate->totals, &selection);
	if (input == NULL || aggregate->shortcut == COUNT)
		return;
	if (aggregate->shortcut < MINIMUM)
		add_sums(aggregate->totals, input->values, &selection);
	else
		add_extremes(aggregate->totals, input->values, &selection, aggregate->shortcut == MINIMUM);
}

/* Of equal numerics with different scales the last one wins, so the order has to be kept. */
static void
settle_extremes(SwcAggregate *aggregate)
{
	for (int group = 0; group < Min(aggregate->total_count, aggregate->state_count); group++)
	{
		if (aggregate->totals[group].count > 0)
			feed(aggregate, &aggregate->states[group], aggregate->totals[group].value);
		aggregate->totals[group].count = 0;
	}
	aggregate->is_settled = true;
}

static bool
takes_shortcut(SwcAggregate *aggregate, const SwcVector *input)
{
	if (aggregate->shortcut == NO_SHORTCUT || aggregate->is_settled)
		return false;
	if (aggregate->shortcut == COUNT || !aggregate->is_decimal)
		return true;
	if (aggregate->scale == SWC_NO_SCALE)
		aggregate->scale = input->scale;
	return input->scale != SWC_NO_SCALE && input->scale == aggregate->scale;
}

void
swc_aggregate_add(SwcAggregate *aggregate, SwcEvaluator *evaluator, const SwcSelection *all)
{
	SwcVector **inputs = palloc0(sizeof(SwcVector *) * (list_length(aggregate->arguments) + 1));
	SwcSelection selection = *all;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (aggregate->filter != NULL)
	{
		uint8 *mask = palloc(evaluator->count);

		if (swc_mask_where(all->mask, swc_expr_evaluate(evaluator, aggregate->filter, all->mask),
						   evaluator->count, mask) == 0)
			return;
		selection = narrow(all, mask);
	}
	foreach(cell, aggregate->arguments)
		inputs[foreach_current_index(cell)] =
			swc_expr_evaluate(evaluator, lfirst(cell), selection.mask);
	if (aggregate->shortcut != NO_SHORTCUT && inputs[0] != NULL &&
		swc_vector_is_all_null(inputs[0], evaluator->count))
		return;
	if (takes_shortcut(aggregate, inputs[0]))
	{
		add_to_totals(aggregate, inputs[0], evaluator->count, selection);
		return;
	}
	aggregate->states = make_room(aggregate, aggregate->states, &aggregate->state_count,
								  selection.group_count, sizeof(SwcState));
	swc_transition_use(&aggregate->transition, aggregate->memory);
	if (aggregate->shortcut >= MINIMUM && !aggregate->is_settled)
		settle_extremes(aggregate);
	add_rows(aggregate, inputs, evaluator, &selection);
}

/*
 * Feeds the sum as one input, or as few as bigint allows, and then corrects the number of inputs.
 * That is the first field of the serialized state, in network byte order.
 */
static Datum
private_sum(SwcAggregate *aggregate, SwcState *state, Total total, bool *isnull)
{
	bool was_empty = !state->is_initialized;
	int64 fed = 0;
	Datum result;
	uint64 count;

	do
	{
		int128 part =
			aggregate->is_decimal ? total.value : Min(Max(total.value, PG_INT64_MIN), PG_INT64_MAX);

		feed(aggregate, state, part);
		total.value -= part;
		fed++;
	} while (total.value != 0);
	result = swc_transition_result(&aggregate->transition, state, isnull);
	memcpy(&count, VARDATA(DatumGetPointer(result)), sizeof(count));
	if (was_empty && pg_ntoh64(count) != (uint64) fed)
		elog(ERROR, "unexpected form of a serialized sum");
	count = pg_hton64(pg_ntoh64(count) + total.count - fed);
	memcpy(VARDATA(DatumGetPointer(result)), &count, sizeof(count));
	return result;
}

Datum
swc_aggregate_result(SwcAggregate *aggregate, int group, ExprContext *scratch, bool *isnull)
{
	SwcState state = group < aggregate->state_count ? aggregate->states[group] : (SwcState){0};
	Total total = group < aggregate->total_count ? aggregate->totals[group] : (Total){0};
	Datum pair[] = {Int64GetDatum(total.count), Int64GetDatum((int64) total.value)};

	swc_transition_use(&aggregate->transition, scratch);
	*isnull = false;
	switch (total.count > 0 ? aggregate->shortcut : NO_SHORTCUT)
	{
		case COUNT:
			return pair[0];
		case SUM_TO_BIGINT:
			return pair[1];
		case SUM_TO_ARRAY:
			return PointerGetDatum(
				construct_array(pair, 2, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE));
		case SUM_TO_PRIVATE:
			return private_sum(aggregate, &state, total, isnull);
		case MINIMUM:
		case MAXIMUM:
			feed(aggregate, &state, total.value);
			break;
		case NO_SHORTCUT:
			break;
	}
	return swc_transition_result(&aggregate->transition, &state, isnull);
}
