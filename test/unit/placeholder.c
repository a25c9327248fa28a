/*
 * Finding parameters in deparsed SQL: fixed cases, and seeded random mixes of tokens.
 *
 * sources: planner/placeholder.c
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "placeholder.h"

#define ROUNDS 5000
#define TOKENS 12

static const char *const decoys[] = {"'$1'", "'it''s $2'", "E'\\\\'", "\"$3\"", "\"a\"\"$4'\"",
									 "a$5",	 "\xc3\xa9$6", "'\"'",	  "''",		"$"};

static void
finds_one_at_either_end(void **state)
{
	assert_string_equal(sw_placeholder_find("$1 + 1"), "$1 + 1");
	assert_string_equal(sw_placeholder_find("(k=$12"), "$12");
	assert_null(sw_placeholder_find(""));
	assert_null(sw_placeholder_find("'never closed $1"));
}

static void
finds_exactly_those_outside_quotes_and_names(void **state)
{
	const size_t decoy_count = sizeof(decoys) / sizeof(decoys[0]);
	uint64_t seed = 1;

	for (int round = 0; round < ROUNDS; round++)
	{
		char sql[TOKENS * 16] = "";
		const char *expected[TOKENS];
		const char *rest = sql;
		size_t length = 0;
		int count = 0;

		for (int i = 0; i < TOKENS; i++)
		{
			seed = seed * 6364136223846793005U + 1442695040888963407U;

			size_t choice = (seed >> 33) % (decoy_count + 3);
			const char *token = choice < decoy_count ? decoys[choice] : "$7";

			if (choice >= decoy_count)
				expected[count++] = sql + length;
			memcpy(sql + length, token, strlen(token) + 1);
			length += strlen(token);
			sql[length++] = ',';
		}
		for (int i = 0; i < count; i++)
		{
			assert_ptr_equal(sw_placeholder_find(rest), expected[i]);
			rest = expected[i] + 2;
		}
		assert_null(sw_placeholder_find(rest));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_one_at_either_end),
		cmocka_unit_test(finds_exactly_those_outside_quotes_and_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
