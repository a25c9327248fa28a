/*
 * Finding rows and chosen fields in COPY's formats, and writing fields in text and CSV.
 * Needs no backend.
 */
#ifndef SW_COPY_SPLIT_H
#define SW_COPY_SPLIT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct SwCopyDialect
{
	bool csv;
	char delimiter;
	char quote; /* this and the escape are for CSV only */
	char escape;
	const char *null_marker; /* in text, either \N or free of backslashes */
	size_t null_length;
} SwCopyDialect;

/* A field as it stands in the input, with its quotes and escapes. */
typedef struct SwRawField
{
	const char *start;
	size_t length;
} SwRawField;

typedef struct SwSplitter
{
	SwCopyDialect dialect;
	int field_count;	/* how many of a line's first fields to find */
	SwRawField *fields; /* the caller's array, which each line overwrites */

	/* Set by sw_split_feed. */
	const char *position;
	const char *end;
	bool crlf;
	const char *next_special; /* the next quote in CSV, or backslash in text, or the end */
	const char *next_return;
} SwSplitter;

typedef struct SwSplitLine
{
	const char *start;
	size_t length; /* without the line end */
	int newlines;  /* inside quotes, as far as COPY counts them as lines */
} SwSplitLine;

/* The data starts at the start of a line. Its encoding has ASCII bytes only as ASCII characters. */
extern void sw_split_feed(SwSplitter *splitter, const char *data, size_t length, bool crlf);

/*
 * Steps over a line that means the same to COPY wherever it stands. Returns false, and stays, at
 * one that is incomplete, is short of fields, might hold the end marker or has a stray line end.
 */
extern bool sw_split_line(SwSplitter *splitter, SwSplitLine *line);

/* True if the field has no quote or escape, so that it is either its own value or NULL. */
extern bool sw_split_is_literal(const SwCopyDialect *dialect, SwRawField field);
extern bool sw_split_is_null(const SwCopyDialect *dialect, SwRawField field);

/*
 * Writes the value and a zero byte, at most one byte more than the field. Returns false for a field
 * with an escape that stands for an arbitrary byte, which only COPY can judge.
 */
extern bool sw_split_decode(const SwCopyDialect *dialect, SwRawField field, char *value);

/* Might this date or time be "now", "today", "tomorrow" or "yesterday"? */
extern bool sw_split_may_read_clock(const char *value, size_t length);

/* Writes a value, or NULL, on one line unless it is CSV. The first gives the room that it needs. */
extern size_t sw_split_written_size(const SwCopyDialect *dialect, const char *value);
extern size_t sw_split_write_field(const SwCopyDialect *dialect, const char *value, char *out);

/*
 * The size of the row in binary format at the start of the data, or 0 unless it is whole and has
 * that many fields. The wanted field, if there is one, has no start if it is NULL.
 */
extern size_t sw_split_binary_row(const char *data, size_t length, int field_count, int wanted,
								  SwRawField *field);

#endif
