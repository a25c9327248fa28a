/*
 * The input of one COPY on a worker, and where each of its rows came from.
 */
#ifndef SW_LOAD_BATCH_H
#define SW_LOAD_BATCH_H

#include "lib/stringinfo.h"

/* Where a row stood in the input of the user's COPY. */
typedef struct SwOrigin
{
	uint64 line;	  /* 0 for a row from anywhere else */
	const char *text; /* the line as it was; NULL if the row ends with it, or it is not known */
	int length;		  /* of the line, or -1 if it is not known */
} SwOrigin;

typedef struct SwLoadBatch
{
	bool binary;
	int header_length;
	StringInfoData data; /* the caller appends each row here */
	StringInfoData marks;
	StringInfoData originals;
} SwLoadBatch;

/* For a batch that is all zeros or has been used. Buffers far above the usual size are freed. */
extern void sw_load_batch_start(SwLoadBatch *batch, bool binary, Size usual_bytes);

/* Returns the memory that the row takes. */
extern Size sw_load_batch_end_row(SwLoadBatch *batch, const SwOrigin *origin);
extern void sw_load_batch_drop_partial_row(SwLoadBatch *batch); /* which an error may have left */
extern int sw_load_batch_row_count(const SwLoadBatch *batch);

/* Puts a worker's error about the batch in the user's terms. Returns the user's line, or 0. */
extern uint64 sw_load_batch_trace(const SwLoadBatch *batch, ErrorData *error,
								  const char *remote_name, const char *table_name);

#endif
