/*
 * Collects the rows of one COPY on a worker, and traces that worker's errors to the user's input.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "load_batch.h"

/* As much of a line as core shows in an error's context. */
#define SHOWN_BYTES 100

static const char binary_header[19] = "PGCOPY\n\377\r\n";

typedef struct RowMark
{
	uint64 line;
	int end;		 /* of the row in the batch's data */
	int16 shown;	 /* bytes kept of the user's line, or -1 */
	bool rewritten;	 /* they are in the batch's originals, not in its data */
	int shown_start; /* where they start */
} RowMark;

int
sw_load_batch_row_count(const SwLoadBatch *batch)
{
	return batch->marks.len / (int) sizeof(RowMark);
}

static RowMark *
row_mark(const SwLoadBatch *batch, int row)
{
	return &((RowMark *) batch->marks.data)[row];
}

/* The row that a worker calls by this line number. A CSV row has a line for each newline in it. */
static const RowMark *
find_row(const SwLoadBatch *batch, uint64 line)
{
	if (batch->binary)
		return line >= 1 && line <= sw_load_batch_row_count(batch) ? row_mark(batch, (int) line - 1)
																   : NULL;

	uint64 lines = 0;
	int position = 0;

	for (int row = 0; row < sw_load_batch_row_count(batch); row++)
	{
		const RowMark *mark = row_mark(batch, row);

		for (; position < mark->end; position++)
			lines += batch->data.data[position] == '\n';
		if (lines >= line)
			return mark;
	}
	return NULL;
}

static char *
quote_line(const SwLoadBatch *batch, const RowMark *mark)
{
	const char *text = (mark->rewritten ? batch->originals : batch->data).data + mark->shown_start;

	if (mark->shown <= SHOWN_BYTES)
		return psprintf(": \"%.*s\"", mark->shown, text);
	return psprintf(": \"%.*s...\"", pg_mbcliplen(text, mark->shown, SHOWN_BYTES), text);
}

/* One server finds these after it has buffered the row, and so cannot show the line. */
static bool
comes_from_index(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION ||
		   error->sqlerrcode == ERRCODE_EXCLUSION_VIOLATION ||
		   error->sqlerrcode == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
}

/* The last line of context is "COPY t, line 7", and maybe more. */
uint64
sw_load_batch_trace(const SwLoadBatch *batch, ErrorData *error, const char *remote_name,
					const char *table_name)
{
	char *lead = psprintf("COPY %s, ", remote_name);
	char *start = error->context != NULL ? strstr(error->context, lead) : NULL;

	if (start == NULL)
		return 0;

	char *rest = start + strlen(lead);
	uint64 line = strtou64(rest + strcspn(rest, "0123456789"), &rest, 10);
	const RowMark *mark = find_row(batch, line);
	int before = (int) (start - error->context);

	if (mark == NULL || mark->line == 0)
	{
		error->context = before > 0 ? pnstrdup(error->context, before - 1) : NULL;
		return 0;
	}
	if (*rest != ',')
		rest = *rest == '\0' || mark->shown < 0 || comes_from_index(error)
				   ? ""
				   : quote_line(batch, mark);
	error->context = psprintf("%.*sCOPY %s, line " UINT64_FORMAT "%s", before, error->context,
							  table_name, mark->line, rest);
	return mark->line;
}

/* One burst of long rows, or of rows for one worker, must not keep its memory for good. */
static void
empty_buffer(StringInfo buffer, Size usual_bytes)
{
	if (buffer->data != NULL && buffer->maxlen > 4 * usual_bytes)
	{
		pfree(buffer->data);
		buffer->data = NULL;
	}
	if (buffer->data == NULL)
		initStringInfo(buffer);
	resetStringInfo(buffer);
}

void
sw_load_batch_start(SwLoadBatch *batch, bool binary, Size usual_bytes)
{
	empty_buffer(&batch->data, usual_bytes);
	empty_buffer(&batch->marks, usual_bytes);
	empty_buffer(&batch->originals, usual_bytes);

	/* An empty header line fixes the style of line ends, on which counting lines depends. */
	if (binary)
		appendBinaryStringInfo(&batch->data, binary_header, sizeof(binary_header));
	else
		appendStringInfoChar(&batch->data, '\n');
	batch->binary = binary;
	batch->header_length = batch->data.len;
}

static int
end_of_last_row(const SwLoadBatch *batch)
{
	int rows = sw_load_batch_row_count(batch);

	return rows > 0 ? row_mark(batch, rows - 1)->end : batch->header_length;
}

Size
sw_load_batch_end_row(SwLoadBatch *batch, const SwOrigin *origin)
{
	Size bytes = sizeof(RowMark) + batch->data.len - end_of_last_row(batch);
	RowMark mark = {.line = origin->line,
					.end = batch->data.len,
					.shown = (int16) Min(origin->length, SHOWN_BYTES + 1),
					.rewritten = origin->text != NULL,
					.shown_start = batch->data.len - 1 - origin->length};

	if (mark.rewritten)
	{
		mark.shown_start = batch->originals.len;
		appendBinaryStringInfo(&batch->originals, origin->text, mark.shown);
		bytes += mark.shown;
	}
	appendBinaryStringInfo(&batch->marks, (const char *) &mark, sizeof(mark));
	return bytes;
}

void
sw_load_batch_drop_partial_row(SwLoadBatch *batch)
{
	batch->data.len = end_of_last_row(batch);
}
