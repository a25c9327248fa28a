/*
 * The splitter behind COPY's fast path.
 *
 * It may decline any line, which core's parser then reads. But on a line that it accepts, it must
 * agree with that parser about where the line and its fields end.
 */
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "copy_split.h"

/* The most by which quotes or a leading octal escape lengthen a written field. */
#define FIELD_OVERHEAD 3

static const char *
find_or_end(const char *from, const char *end, char wanted)
{
	const char *found = memchr(from, wanted, end - from);

	return found != NULL ? found : end;
}

static char
special_character(const SwCopyDialect *dialect)
{
	if (dialect->csv)
		return dialect->quote;
	return '\\';
}

void
sw_split_feed(SwSplitter *splitter, const char *data, size_t length, bool crlf)
{
	splitter->position = data;
	splitter->end = data + length;
	splitter->crlf = crlf;
	splitter->next_special =
		find_or_end(data, splitter->end, special_character(&splitter->dialect));
	splitter->next_return = find_or_end(data, splitter->end, '\r');
}

/* For a line with no quote, escape or carriage return. */
static bool
split_simple(SwSplitter *splitter, const char *line_end)
{
	const char *start = splitter->position;

	for (int i = 0; i < splitter->field_count; i++)
	{
		if (start > line_end)
			return false;

		const char *stop = find_or_end(start, line_end, splitter->dialect.delimiter);

		splitter->fields[i] = (SwRawField){start, stop - start};
		start = stop + 1;
	}
	return true;
}

/* From just after an opening quote to the closing one. NULL if the data ends first. */
static const char *
skip_quoted(const SwSplitter *splitter, const char *cursor, int *newlines)
{
	char quote = splitter->dialect.quote;
	char escape = splitter->dialect.escape;
	char counted = splitter->crlf ? '\r' : '\n';

	for (; cursor < splitter->end; cursor++)
	{
		if (*cursor == quote)
			return cursor;
		if (*cursor == counted)
			(*newlines)++;
		else if (*cursor == escape && cursor + 1 < splitter->end &&
				 (cursor[1] == quote || cursor[1] == escape))
			cursor++;
	}
	return NULL;
}

/* From just after a backslash to the character that it escapes. NULL if that needs core. */
static const char *
skip_escaped(const SwSplitter *splitter, const char *cursor)
{
	if (cursor == splitter->end || *cursor == '.' || *cursor == '\n' || *cursor == '\r')
		return NULL;
	return cursor;
}

/* For any line. Returns the first carriage return or newline that is not quoted, or NULL. */
static const char *
split_general(SwSplitter *splitter, int *newlines)
{
	char delimiter = splitter->dialect.delimiter;
	char special = special_character(&splitter->dialect);
	const char *start = splitter->position;
	int found = 0;

	for (const char *cursor = start; cursor < splitter->end; cursor++)
	{
		bool ends_line = *cursor == '\n' || *cursor == '\r';

		if (*cursor == delimiter || ends_line)
		{
			if (found < splitter->field_count)
				splitter->fields[found++] = (SwRawField){start, cursor - start};
			if (ends_line)
				return found == splitter->field_count ? cursor : NULL;
			start = cursor + 1;
		}
		else if (*cursor == special)
		{
			cursor = splitter->dialect.csv ? skip_quoted(splitter, cursor + 1, newlines)
										   : skip_escaped(splitter, cursor + 1);
			if (cursor == NULL)
				return NULL;
		}
	}
	return NULL;
}

static bool
is_line_end(const SwSplitter *splitter, const char *cursor)
{
	if (!splitter->crlf)
		return *cursor == '\n';
	return *cursor == '\r' && cursor + 1 < splitter->end && cursor[1] == '\n';
}

bool
sw_split_line(SwSplitter *splitter, SwSplitLine *line)
{
	const char *start = splitter->position;
	const char *newline = memchr(start, '\n', splitter->end - start);

	/* Before PostgreSQL 18, a CSV line that starts like this may end the data. */
	if (newline == NULL || (start[0] == '\\' && start[1] == '.'))
		return false;
	if (splitter->next_special < start)
		splitter->next_special =
			find_or_end(start, splitter->end, special_character(&splitter->dialect));
	if (splitter->next_return < start)
		splitter->next_return = find_or_end(start, splitter->end, '\r');

	const char *stop = splitter->next_return < newline ? splitter->next_return : newline;

	line->newlines = 0;
	if (splitter->next_special < stop)
		stop = split_general(splitter, &line->newlines);
	else if (!split_simple(splitter, stop))
		return false;
	if (stop == NULL || !is_line_end(splitter, stop))
		return false;
	line->start = start;
	line->length = stop - start;
	splitter->position = stop + (splitter->crlf ? 2 : 1);
	return true;
}

bool
sw_split_is_literal(const SwCopyDialect *dialect, SwRawField field)
{
	return memchr(field.start, special_character(dialect), field.length) == NULL;
}

/* COPY allows no quote in a CSV null marker, so a quoted field never matches. */
bool
sw_split_is_null(const SwCopyDialect *dialect, SwRawField field)
{
	return field.length == dialect->null_length &&
		   memcmp(field.start, dialect->null_marker, field.length) == 0;
}

static void
decode_csv(const SwCopyDialect *dialect, const char *cursor, const char *end, char *value)
{
	bool quoted = false;

	for (; cursor < end; cursor++)
	{
		if (quoted && *cursor == dialect->escape && cursor + 1 < end &&
			(cursor[1] == dialect->quote || cursor[1] == dialect->escape))
			*value++ = *++cursor;
		else if (*cursor == dialect->quote)
			quoted = !quoted;
		else
			*value++ = *cursor;
	}
	*value = '\0';
}

static bool
decode_text(const char *cursor, const char *end, char *value)
{
	static const char letters[] = "bfnrtv";
	static const char controls[] = "\b\f\n\r\t\v";

	for (; cursor < end; cursor++)
	{
		char character = *cursor;

		if (character == '\\')
		{
			character = *++cursor;
			if (character == 'x' || (character >= '0' && character <= '7'))
				return false;

			const char *letter = strchr(letters, character);

			if (letter != NULL)
				character = controls[letter - letters];
		}
		*value++ = character;
	}
	*value = '\0';
	return true;
}

bool
sw_split_decode(const SwCopyDialect *dialect, SwRawField field, char *value)
{
	if (!dialect->csv)
		return decode_text(field.start, field.start + field.length, value);
	decode_csv(dialect, field.start, field.start + field.length, value);
	return true;
}

static bool
starts_with(const char *value, size_t length, const char *word)
{
	return length >= strlen(word) && strncasecmp(value, word, strlen(word)) == 0;
}

bool
sw_split_may_read_clock(const char *value, size_t length)
{
	for (size_t i = 0; i < length; i++)
	{
		/* Most values are digits and punctuation, which come before the letters. */
		if (value[i] < 'N')
			continue;
		if (starts_with(value + i, length - i, "now") ||
			starts_with(value + i, length - i, "today") ||
			starts_with(value + i, length - i, "tomorrow") ||
			starts_with(value + i, length - i, "yesterday"))
			return true;
	}
	return false;
}

size_t
sw_split_written_size(const SwCopyDialect *dialect, const char *value)
{
	if (value == NULL)
		return dialect->null_length;

	const char csv_escaped[] = {dialect->quote, dialect->escape, '\0'};
	const char text_escaped[] = {'\\', '\n', '\r', dialect->delimiter, '\0'};
	const char *escaped = dialect->csv ? csv_escaped : text_escaped;
	size_t size = strlen(value) + FIELD_OVERHEAD;

	for (const char *next = strpbrk(value, escaped); next != NULL;
		 next = strpbrk(next + 1, escaped))
		size++;
	return size;
}

static char *
write_csv(const SwCopyDialect *dialect, const char *value, char *out)
{
	*out++ = dialect->quote;
	for (; *value != '\0'; value++)
	{
		if (*value == dialect->quote || *value == dialect->escape)
			*out++ = dialect->escape;
		*out++ = *value;
	}
	*out++ = dialect->quote;
	return out;
}

static char *
write_text(const SwCopyDialect *dialect, const char *value, char *out)
{
	/* A value that looks like the null marker gets its first byte in octal. */
	if (*value != '\0' && strcmp(value, dialect->null_marker) == 0)
	{
		unsigned char first = *value++;

		*out++ = '\\';
		for (int shift = 6; shift >= 0; shift -= 3)
			*out++ = (char) ('0' + ((first >> shift) & 7));
	}
	for (; *value != '\0'; value++)
	{
		char character = *value;

		if (character == '\n' || character == '\r' || character == '\\' ||
			character == dialect->delimiter)
			*out++ = '\\';
		if (character == '\n')
			character = 'n';
		else if (character == '\r')
			character = 'r';
		*out++ = character;
	}
	return out;
}

size_t
sw_split_write_field(const SwCopyDialect *dialect, const char *value, char *out)
{
	if (value == NULL)
	{
		memcpy(out, dialect->null_marker, dialect->null_length);
		return dialect->null_length;
	}
	return (dialect->csv ? write_csv(dialect, value, out) : write_text(dialect, value, out)) - out;
}

static uint32_t
read_big_endian(const char *data, size_t size)
{
	uint32_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | (unsigned char) data[i];
	return value;
}

size_t
sw_split_binary_row(const char *data, size_t length, int field_count, int wanted, SwRawField *field)
{
	size_t position = sizeof(uint16_t);

	if (length < position || read_big_endian(data, position) != field_count)
		return 0;
	for (int i = 0; i < field_count; i++)
	{
		if (length - position < sizeof(uint32_t))
			return 0;

		uint32_t size = read_big_endian(data + position, sizeof(uint32_t));
		SwRawField found = {0};

		position += sizeof(uint32_t);
		if (size != UINT32_MAX)
			found = (SwRawField){data + position, size};
		if (found.length > length - position)
			return 0;
		if (i == wanted)
			*field = found;
		position += found.length;
	}
	return position;
}
