/*
 * Finds the parameters in SQL that the deparser wrote.
 *
 * That has no comments and no dollar quotes, and escapes a quote only by doubling it, even in E''.
 * A doubled quote reads as two quoted parts in a row, which comes to the same. In a server
 * encoding, no byte of a multibyte character is ASCII.
 */
#include "c.h"

#include "placeholder.h"

static bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool
continues_name(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' ||
		   c == '$' || IS_HIGHBIT_SET(c);
}

const char *
sw_placeholder_find(const char *sql)
{
	for (const char *c = sql; *c != '\0'; c++)
	{
		if (*c == '\'' || *c == '"')
		{
			c = strchr(c + 1, *c);
			if (c == NULL)
				break;
		}
		else if (*c == '$' && is_digit(c[1]) && (c == sql || !continues_name(c[-1])))
			return c;
	}
	return NULL;
}
