/*
 * A loose row is a heap tuple in an entry of its own, and so others can read it at once.
 */
#include "storage/loose.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "storage/builder.h"
#include "storage/entry.h"
#include "storage/vector.h"

/* A row that does not fit an entry becomes a segment of its own. */
static void
make_loose_entry(Relation rel, Datum *values, bool *nulls, uint16 flags, SwcEntryBuffer *buffer)
{
	TupleDesc desc = RelationGetDescr(rel);
	Datum *plain = palloc(sizeof(Datum) * desc->natts);
	bool *absent = palloc(sizeof(bool) * desc->natts);
	HeapTuple tuple = NULL;

	for (int i = 0; i < desc->natts; i++)
	{
		absent[i] = nulls[i] || TupleDescAttr(desc, i)->attisdropped;
		plain[i] = absent[i] ? 0 : swc_plain_datum(values[i], TupleDescAttr(desc, i)->attlen);
	}
	if (heap_compute_data_size(desc, plain, absent) <= SWC_MAX_PAYLOAD)
		tuple = heap_form_tuple(desc, plain, absent);
	if (tuple != NULL && tuple->t_len <= SWC_MAX_PAYLOAD)
	{
		/* The header was made for a value of the row type, and would be taken for one. */
		memset(tuple->t_data, 0, offsetof(HeapTupleHeaderData, t_infomask2));
		tuple->t_data->t_infomask &= ~HEAP_XACT_MASK;
		tuple->t_data->t_infomask2 |= flags;
		memcpy(swc_entry_payload(&buffer->entry), tuple->t_data, tuple->t_len);
		swc_entry_seal(&buffer->entry, SWC_ENTRY_ROW, tuple->t_len);
	}
	else
	{
		SwcBuilder *builder = swc_builder_create(desc, CurrentMemoryContext);
		SwcDirectory directory;

		/* The metapage has to be the file's first. */
		swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
		swc_directory_unlock(&directory);
		swc_builder_add(builder, 0, plain, absent);
		swc_builder_write(builder, rel, buffer);
	}
}

SwcRow
swc_loose_insert(Relation rel, const SwcInsertion *insertion, Datum *values, bool *nulls)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "columnar row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	SwcEntryBuffer buffer;
	SwcDirectory directory;

	buffer.entry = (SwcEntry){
		.span = 1, .xmin = insertion->xmin, .cmin = insertion->cmin, .token = insertion->token};
	make_loose_entry(rel, values, nulls, insertion->continues_chain ? SWC_CONTINUES_CHAIN : 0,
					 &buffer);
	swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
	buffer.entry.first = swc_directory_take_numbers(&directory, 1);
	swc_tree_put(&directory, SWC_ENTRIES, &buffer.entry, sizeof(SwcEntry) + buffer.entry.size);
	swc_directory_unlock(&directory);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return buffer.entry.first;
}

void
swc_loose_end_speculation(Relation rel, SwcRow row, bool succeeded)
{
	SwcDirectory directory;
	SwcEntry *entry;

	swc_directory_lock(&directory, rel, BUFFER_LOCK_EXCLUSIVE);
	entry = swc_entry_find(&directory, row);
	if (entry == NULL || entry->token == 0 || !TransactionIdIsCurrentTransactionId(entry->xmin))
		elog(ERROR, "row " UINT64_FORMAT " is not a speculative insertion of ours", row);
	entry->token = 0;
	if (!succeeded)
		entry->xmin = InvalidTransactionId;
	swc_tree_put(&directory, SWC_ENTRIES, entry, sizeof(SwcEntry) + entry->size);
	swc_directory_unlock(&directory);
	pfree(entry);
}
