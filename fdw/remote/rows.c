/*
 * The rows that a request has received and its reader has not.
 *
 * A request holds one of libpq's results. Rows that arrive before the reader has finished with it
 * are spilled to a tuplestore, each packed into one bytea: a length and a zero-ended value a
 * column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "compat.h"
#include "connection.h"

static dlist_head spilled_requests = DLIST_STATIC_INIT(spilled_requests);
static TupleDesc packed_row = NULL;

static void
size_row(SwRequest *request, int count)
{
	SwRow *row = &request->row;

	if (count > request->row_capacity)
	{
		int capacity = Max(count, 2 * request->row_capacity);
		const char **values =
			MemoryContextAlloc(sw_remote_memory, capacity * (sizeof(char *) + sizeof(int)));
		int *lengths = (int *) (values + capacity);

		if (row->values != NULL)
			pfree(row->values);
		row->values = values;
		row->lengths = lengths;
		request->row_capacity = capacity;
	}
	row->count = count;
}

/* A cursor's rows outlive the subtransaction that made them spill. */
static void
begin_spill(SwRequest *request)
{
	MemoryContext caller = MemoryContextSwitchTo(sw_remote_memory);
	ResourceOwner owner = CurrentResourceOwner;

	if (packed_row == NULL)
	{
		TupleDesc descriptor = CreateTemplateTupleDesc(1);

		TupleDescInitBuiltinEntry(descriptor, 1, "row", TEXTOID, -1, 0);
		packed_row = descriptor;
	}
	request->spill_slot = MakeSingleTupleTableSlot(packed_row, &TTSOpsMinimalTuple);
	CurrentResourceOwner = TopTransactionResourceOwner;
	request->spill = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;
	tuplestore_set_eflags(request->spill, 0);
	dlist_push_head(&spilled_requests, &request->in_spilled);
	MemoryContextSwitchTo(caller);
}

static void
pack_number(StringInfo packed, int number)
{
	appendBinaryStringInfo(packed, (const char *) &number, sizeof(number));
}

static void
begin_packing(StringInfo packed, int count)
{
	initStringInfo(packed);
	appendStringInfoSpaces(packed, VARHDRSZ);
	pack_number(packed, count);
}

static void
pack_value(StringInfo packed, const char *value, int length)
{
	pack_number(packed, value == NULL ? -1 : length);
	if (value != NULL)
		appendBinaryStringInfo(packed, value, length + 1);
}

static void
spill_packed(SwRequest *request, StringInfo packed)
{
	Datum value = PointerGetDatum(packed->data);
	bool isnull = false;

	if (request->spill == NULL)
		begin_spill(request);
	SET_VARSIZE(packed->data, packed->len);
	tuplestore_putvalues(request->spill, packed_row, &value, &isnull);
	request->spilled_rows++;
	pfree(packed->data);
}

static const char *
value_of(const PGresult *result, int row, int column)
{
	return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

static void
spill_result(SwRequest *request, const PGresult *result)
{
	for (int r = 0; r < PQntuples(result); r++)
	{
		StringInfoData packed;

		begin_packing(&packed, PQnfields(result));
		for (int c = 0; c < PQnfields(result); c++)
			pack_value(&packed, value_of(result, r, c), PQgetlength(result, r, c));
		spill_packed(request, &packed);
	}
}

static bool
holds_nothing(const SwRequest *request)
{
	return request->result == NULL && request->copy_data == NULL && request->spilled_rows == 0;
}

/* Spills one or the other. Should that fail, the reader must not take the gap for the end. */
static void
spill(SwRequest *request, PGresult *result, char *data, int length)
{
	PG_TRY();
	{
		StringInfoData packed;

		if (result != NULL)
			spill_result(request, result);
		else
		{
			begin_packing(&packed, 1);
			pack_value(&packed, data, length);
			spill_packed(request, &packed);
		}
	}
	PG_CATCH();
	{
		PQclear(result);
		PQfreemem(data);
		if (request->error == NULL)
			request->error = sw_error_make(ERRCODE_INSUFFICIENT_RESOURCES,
										   "could not keep a worker's rows", NULL, NULL);
		PG_RE_THROW();
	}
	PG_END_TRY();
	PQclear(result);
	PQfreemem(data);
}

/* Takes over the result. */
void
sw_rows_add_result(SwRequest *request, PGresult *result)
{
	if (request->flags & SW_COMMAND_SCRIPT)
		sw_rows_discard(request);
	if (PQntuples(result) == 0)
		PQclear(result);
	else if (holds_nothing(request))
	{
		request->result = result;
		request->next_row = 0;
	}
	else
		spill(request, result, NULL, 0);
}

/* Takes over the data. */
void
sw_rows_add_copy_data(SwRequest *request, char *data, int length)
{
	if (holds_nothing(request))
	{
		request->copy_data = data;
		request->copy_length = length;
		request->next_row = 0;
	}
	else
		spill(request, NULL, data, length);
}

static int
rows_in_hand(const SwRequest *request)
{
	return request->copy_data != NULL ? 1 : PQntuples(request->result);
}

static void
empty_hand(SwRequest *request)
{
	PQclear(request->result);
	PQfreemem(request->copy_data);
	request->result = NULL;
	request->copy_data = NULL;
	request->next_row = 0;
}

bool
sw_rows_available(const SwRequest *request)
{
	return request->next_row < rows_in_hand(request) || request->spilled_rows > 0;
}

static int
unpack_number(const char **position)
{
	int number;

	memcpy(&number, *position, sizeof(number));
	*position += sizeof(number);
	return number;
}

static void
read_spilled(SwRequest *request)
{
	MemoryContext caller = MemoryContextSwitchTo(sw_remote_memory);
	bool isnull;

	if (!tuplestore_gettupleslot(request->spill, true, true, request->spill_slot))
		elog(ERROR, "a spilled row is missing");
	MemoryContextSwitchTo(caller);
	request->spilled_rows--;

	const char *position =
		VARDATA_ANY(DatumGetPointer(slot_getattr(request->spill_slot, 1, &isnull)));

	size_row(request, unpack_number(&position));
	for (int c = 0; c < request->row.count; c++)
	{
		int length = unpack_number(&position);

		request->row.values[c] = length < 0 ? NULL : position;
		request->row.lengths[c] = Max(length, 0);
		position += length + 1;
	}
}

/* NULL if no row has arrived. */
const SwRow *
sw_rows_next(SwRequest *request)
{
	SwRow *row = &request->row;

	if (request->next_row == rows_in_hand(request))
	{
		empty_hand(request);
		if (request->spilled_rows == 0)
			return NULL;
		read_spilled(request);
		return row;
	}
	if (request->copy_data != NULL)
	{
		size_row(request, 1);
		row->values[0] = request->copy_data;
		row->lengths[0] = request->copy_length;
	}
	else
	{
		size_row(request, PQnfields(request->result));
		for (int c = 0; c < row->count; c++)
		{
			row->values[c] = value_of(request->result, request->next_row, c);
			row->lengths[c] = PQgetlength(request->result, request->next_row, c);
		}
	}
	request->next_row++;
	return row;
}

void
sw_rows_discard(SwRequest *request)
{
	Tuplestorestate *store = request->spill;

	empty_hand(request);
	if (store == NULL)
		return;
	request->spill = NULL;
	request->spilled_rows = 0;
	dlist_delete(&request->in_spilled);
	ExecDropSingleTupleTableSlot(request->spill_slot);
	tuplestore_end(store);
}

/* The transaction is ending, and its temporary files with it. */
void
sw_rows_discard_spills(void)
{
	while (!dlist_is_empty(&spilled_requests))
		sw_rows_discard(dlist_head_element(SwRequest, in_spilled, &spilled_requests));
}
