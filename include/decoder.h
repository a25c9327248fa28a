/*
 * Turns a worker's rows into tuples.
 */
#ifndef SW_DECODER_H
#define SW_DECODER_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "codec.h"

/* Says which attribute of a tuple each column of a worker's rows is. */
typedef struct SwDecoder
{
	int count;
	AttrNumber *attnums;
	SwCodec *codecs;
} SwDecoder;

extern void sw_decoder_init(SwDecoder *decoder, TupleDesc shape, const List *attnums);

/* Fills a virtual slot from row's first columns, with values in the current memory context. */
extern void sw_decoder_store(SwDecoder *decoder, const SwRow *row, TupleTableSlot *slot);

/* A table's row as a worker stores it: the select list that reads it, and the decoder for that. */
extern void sw_stored_row_append(StringInfo sql, Relation relation, bool with_tid);
extern void sw_stored_row_decoder(SwDecoder *decoder, Relation relation);

#endif
