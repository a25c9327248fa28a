/*
 * The COPY splitter: fixed cases, and properties of seeded random lines.
 *
 * sources: fdw/copy_split.c
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "copy_split.h"

#define MAX_FIELDS 5
#define MAX_VALUE 8
#define ROWS 4
#define ROUNDS 20000

static const SwCopyDialect text = {.delimiter = '\t', .null_marker = "\\N", .null_length = 2};
static const SwCopyDialect csv = {true, ',', '"', '"', "", 0};
static const SwCopyDialect backslash_csv = {true, ';', '\'', '\\', "NULL", 4};
static const SwCopyDialect piped_text = {.delimiter = '|', .null_marker = "", .null_length = 0};
static const SwCopyDialect *const dialects[] = {&text, &csv, &backslash_csv, &piped_text};

static SwRawField fields[MAX_FIELDS];
static uint64_t seed;

static unsigned
random_below(unsigned limit)
{
	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return (unsigned) (seed >> 33) % limit;
}

static void
random_text(char *out, unsigned length)
{
	static const char alphabet[] = "ab.N\\\\\t,;|\"\"'\n\n\r";

	for (unsigned i = 0; i < length; i++)
		out[i] = alphabet[random_below(sizeof(alphabet) - 1)];
	out[length] = '\0';
}

static SwSplitter
splitter_of(const SwCopyDialect *dialect, int field_count, const char *data, size_t length,
			bool crlf)
{
	SwSplitter splitter = {.dialect = *dialect, .field_count = field_count, .fields = fields};

	sw_split_feed(&splitter, data, length, crlf);
	return splitter;
}

static bool
accepts(const SwCopyDialect *dialect, int field_count, const char *data, bool crlf,
		SwSplitLine *line)
{
	SwSplitter splitter = splitter_of(dialect, field_count, data, strlen(data), crlf);
	bool accepted = sw_split_line(&splitter, line);

	assert_int_equal(splitter.position != data, accepted);
	return accepted;
}

static void
assert_value(const SwCopyDialect *dialect, SwRawField field, const char *expected)
{
	char value[64];

	assert_int_equal(sw_split_is_null(dialect, field), expected == NULL);
	if (expected == NULL)
		return;
	assert_true(sw_split_decode(dialect, field, value));
	assert_string_equal(value, expected);
}

static void
finds_text_fields(void **state)
{
	SwSplitLine line;

	assert_true(accepts(&text, 4, "a\\\tb\t\\N\t\t\\\\N\\n\trest\nnext", false, &line));
	assert_int_equal(line.length, 19);
	assert_value(&text, fields[0], "a\tb");
	assert_value(&text, fields[1], NULL);
	assert_value(&text, fields[2], "");
	assert_value(&text, fields[3], "\\N\n");
}

static void
finds_csv_fields(void **state)
{
	SwSplitLine line;

	assert_true(accepts(&csv, 4, "\"a,\"\"b\",,\"\",x\"\n\"y\n", false, &line));
	assert_int_equal(line.newlines, 1);
	assert_value(&csv, fields[0], "a,\"b");
	assert_value(&csv, fields[1], NULL);
	assert_value(&csv, fields[2], "");
	assert_value(&csv, fields[3], "x\ny");

	assert_true(accepts(&backslash_csv, 2, "'a\\'\\\\\\b';\\\r\n", true, &line));
	assert_value(&backslash_csv, fields[0], "a'\\\\b");
	assert_value(&backslash_csv, fields[1], "\\");
}

static void
counts_returns_as_lines_in_a_crlf_file(void **state)
{
	SwSplitLine line;

	assert_true(accepts(&csv, 1, "\"a\nb\nc\rd\"\r\n", true, &line));
	assert_int_equal(line.newlines, 1);
}

static void
declines_what_core_must_judge(void **state)
{
	SwSplitLine line;

	assert_false(accepts(&text, 1, "unfinished", false, &line));
	assert_false(accepts(&text, 1, "\\.\n", false, &line));
	assert_false(accepts(&text, 1, "a\\.\n", false, &line));
	assert_false(accepts(&text, 1, "a\\\nb\n", false, &line));
	assert_false(accepts(&text, 1, "a\rb\n", false, &line));
	assert_false(accepts(&text, 1, "a\r\n", false, &line));
	assert_false(accepts(&text, 1, "a\n", true, &line));
	assert_false(accepts(&text, 1, "a\rb\r\n", true, &line));
	assert_false(accepts(&text, 3, "a\tb\n", false, &line));
	assert_false(accepts(&csv, 1, "\\.\n", false, &line));
	assert_false(accepts(&csv, 1, "\"open\n", false, &line));
	assert_false(accepts(&csv, 2, "\"a,b\"\n", false, &line));
}

static void
leaves_byte_escapes_to_core(void **state)
{
	char value[8];

	assert_false(sw_split_decode(&text, (SwRawField){"\\101", 4}, value));
	assert_false(sw_split_decode(&text, (SwRawField){"\\x41", 4}, value));
}

static void
spots_clock_words(void **state)
{
	static const char *const words[] = {"now", " NOW ", "Today 10:00", "10:00 tomorrow",
										"yesterday"};
	static const char *const others[] = {"2020-11-01T10:00Z", "Nov 1 2020", "infinity", "no", ""};

	for (int i = 0; i < 5; i++)
	{
		assert_true(sw_split_may_read_clock(words[i], strlen(words[i])));
		assert_false(sw_split_may_read_clock(others[i], strlen(others[i])));
	}
	assert_false(sw_split_may_read_clock("now", 2));
}

static void
writes_a_value_unlike_the_null_marker(void **state)
{
	const SwCopyDialect dialect = {.delimiter = '\t', .null_marker = "nil", .null_length = 3};
	char out[16] = {0};

	assert_int_equal(sw_split_write_field(&dialect, "nil", out), 6);
	assert_string_equal(out, "\\156il");
	assert_true(sw_split_written_size(&dialect, "nil") >= 6);
}

static void
finds_binary_rows(void **state)
{
	static const char row[] = "\0\3\0\0\0\2ab\377\377\377\377\0\0\0\1z";
	SwRawField field;

	assert_int_equal(sw_split_binary_row(row, sizeof(row), 3, 2, &field), 17);
	assert_ptr_equal(field.start, row + 16);
	assert_int_equal(field.length, 1);
	assert_int_equal(sw_split_binary_row(row, sizeof(row), 3, 1, &field), 17);
	assert_null(field.start);
	for (size_t length = 0; length < 17; length++)
		assert_int_equal(sw_split_binary_row(row, length, 3, 0, &field), 0);
	assert_int_equal(sw_split_binary_row(row, sizeof(row), 2, 0, &field), 0);
	assert_int_equal(sw_split_binary_row("\377\377", 2, 1, 0, &field), 0);
	assert_int_equal(sw_split_binary_row("\0\1\377\377\377\376ab", 8, 1, 0, &field), 0);
}

static const char *
random_value(const SwCopyDialect *dialect, char *storage)
{
	random_text(storage, random_below(MAX_VALUE));
	if (!dialect->csv && strcmp(storage, dialect->null_marker) == 0)
		return NULL;
	return random_below(6) == 0 ? NULL : storage;
}

static void
reads_back_what_it_wrote(void **state)
{
	seed = 1;
	for (int round = 0; round < ROUNDS; round++)
	{
		const SwCopyDialect *dialect = dialects[random_below(4)];
		int count = 1 + (int) random_below(MAX_FIELDS);
		char storage[ROWS][MAX_FIELDS][MAX_VALUE];
		const char *values[ROWS][MAX_FIELDS];
		char data[1024];
		size_t length = 0;
		SwSplitLine line;

		for (int row = 0; row < ROWS; row++)
		{
			for (int i = 0; i < count; i++)
			{
				values[row][i] = random_value(dialect, storage[row][i]);

				size_t written = sw_split_write_field(dialect, values[row][i], data + length);

				assert_true(written <= sw_split_written_size(dialect, values[row][i]));
				length += written;
				data[length++] = dialect->delimiter;
			}
			data[length - 1] = '\n';
		}

		SwSplitter splitter = splitter_of(dialect, count, data, length, false);

		for (int row = 0; row < ROWS; row++)
		{
			assert_true(sw_split_line(&splitter, &line));
			for (int i = 0; i < count; i++)
				assert_value(dialect, fields[i], values[row][i]);
		}
		assert_ptr_equal(splitter.position, data + length);
	}
}

/*
 * Returns the bytes of the first line, or 0. The copy lets the sanitizer see a read past the
 * end.
 */
static size_t
first_line_size(const SwCopyDialect *dialect, const char *data, size_t length, bool crlf)
{
	char *copy = malloc(length);
	SwSplitLine line;

	assert_non_null(copy);
	memcpy(copy, data, length);

	SwSplitter splitter = splitter_of(dialect, 1, copy, length, crlf);
	size_t size = sw_split_line(&splitter, &line) ? splitter.position - copy : 0;

	free(copy);
	return size;
}

static void
does_not_depend_on_where_the_buffer_ends(void **state)
{
	seed = 2;
	for (int round = 0; round < ROUNDS; round++)
	{
		const SwCopyDialect *dialect = dialects[random_below(4)];
		bool crlf = random_below(2);
		char data[17];

		random_text(data, 16);

		size_t whole = first_line_size(dialect, data, 16, crlf);

		for (size_t length = 1; length < 16; length++)
			assert_int_equal(first_line_size(dialect, data, length, crlf),
							 length < whole ? 0 : whole);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_text_fields),
		cmocka_unit_test(finds_csv_fields),
		cmocka_unit_test(counts_returns_as_lines_in_a_crlf_file),
		cmocka_unit_test(declines_what_core_must_judge),
		cmocka_unit_test(leaves_byte_escapes_to_core),
		cmocka_unit_test(spots_clock_words),
		cmocka_unit_test(writes_a_value_unlike_the_null_marker),
		cmocka_unit_test(finds_binary_rows),
		cmocka_unit_test(reads_back_what_it_wrote),
		cmocka_unit_test(does_not_depend_on_where_the_buffer_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
