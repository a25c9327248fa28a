/*
 * The write node's batch: sorting its rows into statements, and sending those.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/rel.h"

#include "arrays.h"
#include "key_set.h"
#include "write_state.h"

TupleTableSlot *
sw_write_read_back(SwWrite *write, const SwPendingRow *pending)
{
	ExecStoreMinimalTuple(pending->new_row, write->stored_row, false);
	slot_getallattrs(write->stored_row);
	return write->stored_row;
}

static SwParcel *
parcel_on_node(List *parcels, int node_id)
{
	ListCell *cell;

	foreach(cell, parcels)
	{
		if (((SwParcel *) lfirst(cell))->node_id == node_id)
			return lfirst(cell);
	}
	return NULL;
}

/* A parcel for each node, or for each shard. Each keeps its rows in their order. */
List *
sw_write_parcel_up(const SwWrite *write, List *rows, SwGrouping grouping)
{
	bool by_shard = grouping != SW_BY_NEW_NODE;
	SwParcel **of_shard = by_shard ? palloc0(write->table->shard_count * sizeof(SwParcel *)) : NULL;
	List *parcels = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		SwPendingRow *row = lfirst(cell);
		int shard = grouping == SW_BY_OLD_SHARD ? row->shard : row->new_shard;
		int node_id = write->table->shards[shard].node_id;
		SwParcel *parcel = by_shard ? of_shard[shard] : parcel_on_node(parcels, node_id);

		if (parcel == NULL)
		{
			parcel = palloc(sizeof(SwParcel));
			*parcel = (SwParcel){.node_id = node_id, .shard = shard};
			parcels = lappend(parcels, parcel);
			if (by_shard)
				of_shard[shard] = parcel;
		}
		if (parcel->shard != shard)
			parcel->shard = SW_SEVERAL_SHARDS;
		parcel->rows = lappend(parcel->rows, row);
		row->parcel = parcel;
	}
	return parcels;
}

char *
sw_write_remote_name(const SwWrite *write, const SwParcel *parcel)
{
	return sw_catalog_quoted_name(parcel->node_id,
								  parcel->shard == SW_SEVERAL_SHARDS
									  ? &write->table->remote
									  : &write->table->shards[parcel->shard].remote);
}

static Form_pg_attribute
column_of(const SwWrite *write, int attnum)
{
	return TupleDescAttr(RelationGetDescr(write->relation), attnum - 1);
}

const char *
sw_write_column_name(const SwWrite *write, int attnum)
{
	return quote_identifier(NameStr(column_of(write, attnum)->attname));
}

Oid
sw_write_column_type(const SwWrite *write, int attnum)
{
	return column_of(write, attnum)->atttypid;
}

/* Makes an array of each column a parameter, from index "first" on. */
void
sw_write_bind_columns(SwWrite *write, List *rows, List *columns, SwParams *params, int first)
{
	int count = list_length(columns);
	SwArray *arrays = palloc(count * sizeof(SwArray));
	ListCell *cell;

	for (int i = 0; i < count; i++)
		sw_array_init(&arrays[i], sw_write_column_type(write, list_nth_int(columns, i)));
	foreach(cell, rows)
	{
		const TupleTableSlot *row = sw_write_read_back(write, lfirst(cell));

		for (int i = 0; i < count; i++)
		{
			int index = list_nth_int(columns, i) - 1;

			sw_array_add(&arrays[i], row->tts_values[index], row->tts_isnull[index]);
		}
	}
	for (int i = 0; i < count; i++)
		sw_array_bind(&arrays[i], params, first + i);
}

void
sw_write_start(SwWrite *write, SwParcel *parcel, SwIntent intent, const SwCommand *command)
{
	write->has_sent |= intent == SW_INTENT_WRITE;
	parcel->traffic = sw_traffic_start(&write->traffic, &write->node.ss.ps, parcel->node_id);
	for (int i = 0; parcel->traffic != NULL && i < command->params.count; i++)
		parcel->traffic->bytes += command->params.lengths[i];
	parcel->request = sw_remote_start(parcel->node_id, NULL, intent, command);
}

/* The row of the parcel whose position is in that column of a worker's answer. */
SwPendingRow *
sw_write_row_at(const SwParcel *parcel, const SwRow *answer, int column)
{
	return list_nth(parcel->rows, sw_key_int(answer->values[column]));
}

uint64
sw_write_await(SwParcel *parcel)
{
	uint64 count = sw_request_finish(parcel->request);

	sw_traffic_stop(parcel->traffic, count);
	return count;
}
