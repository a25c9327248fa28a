/*
 * LIKE, for patterns whose only wildcard is the percent sign. It can then be a search for bytes.
 */
#include "executor/kernels.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

typedef struct Piece
{
	const char *bytes;
	size_t size;
} Piece;

/* The pattern's text between its percent signs. The first and last pieces are anchored. */
typedef struct Pattern
{
	int count;
	Piece *pieces;
	bool is_negated;
} Pattern;

SwcVector *
swc_test_strings(const SwcVector *strings, const uint8 *mask, int count, SwcStringTest test,
				 const void *argument)
{
	SwcVector *result = swc_truth_vector(count, strings->nulls);
	const int64 *codes = strings->codes;
	int8 *known = codes ? memset(palloc(strings->code_count), -1, strings->code_count) : NULL;
	int *rows = palloc(sizeof(int) * count);
	int selected = swc_mask_rows(mask, count, rows);

	memset(result->values, 0, sizeof(int64) * count);
	for (int i = 0; i < selected; i++)
	{
		int row = rows[i];
		Pointer string = DatumGetPointer(strings->values[row]);

		if (swc_vector_is_null(strings, row))
			continue;
		if (codes != NULL && known[codes[row]] >= 0)
			result->values[row] = (uint8) known[codes[row]];
		else
		{
			result->values[row] = test(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string), argument);
			if (codes != NULL)
				known[codes[row]] = (int8) result->values[row];
		}
	}
	return result;
}

/* For short strings this is much faster than memmem(), which prepares a table on each call. */
static const char *
find_piece(const char *from, const char *end, Piece piece)
{
	while (piece.size > 0 && (size_t) (end - from) >= piece.size &&
		   (from = memchr(from, piece.bytes[0], end - from - piece.size + 1)) != NULL)
	{
		if (from[piece.size - 1] == piece.bytes[piece.size - 1] &&
			memcmp(from, piece.bytes, piece.size) == 0)
			return from;
		from++;
	}
	return piece.size == 0 ? from : NULL;
}

static bool
matches(const char *bytes, size_t size, const Pattern *pattern)
{
	Piece first = pattern->pieces[0];
	Piece last = pattern->pieces[pattern->count - 1];
	const char *end;

	if (pattern->count == 1)
		return size == first.size && memcmp(bytes, first.bytes, size) == 0;
	if (size < first.size + last.size)
		return false;
	end = bytes + size - last.size;
	if ((first.size > 0 && memcmp(bytes, first.bytes, first.size) != 0) ||
		(last.size > 0 && memcmp(end, last.bytes, last.size) != 0))
		return false;
	bytes += first.size;
	for (int i = 1; i < pattern->count - 1; i++)
	{
		if ((bytes = find_piece(bytes, end, pattern->pieces[i])) == NULL)
			return false;
		bytes += pattern->pieces[i].size;
	}
	return true;
}

static bool
passes(const char *bytes, size_t size, const void *pattern)
{
	return matches(bytes, size, pattern) != ((const Pattern *) pattern)->is_negated;
}

static void
split_pattern(const char *source, Pattern *pattern)
{
	pattern->pieces = palloc(sizeof(Piece) * (strlen(source) + 1));
	for (;;)
	{
		size_t size = strcspn(source, "%");

		pattern->pieces[pattern->count++] = (Piece){source, size};
		if (source[size] == '\0')
			return;
		source += size + 1;
	}
}

static SwcVector *
like_kernel(SwcEvaluator *evaluator, SwcExpr *expr, const uint8 *mask)
{
	Oid function = ((OpExpr *) expr->source)->opfuncid;
	Pattern pattern = {.is_negated = function == F_TEXTNLIKE || function == F_BPCHARNLIKE};
	bool isnull;
	Datum constant = swc_expr_constant(evaluator, lsecond(expr->arguments), &isnull);
	char *source = isnull ? NULL : TextDatumGetCString(constant);
	SwcVector *strings;

	if (source == NULL || strpbrk(source, "_\\") != NULL ||
		(strings = swc_expr_evaluate(evaluator, linitial(expr->arguments), mask)) == NULL)
		return NULL;
	split_pattern(source, &pattern);
	return swc_test_strings(strings, mask, evaluator->count, passes, &pattern);
}

bool
swc_compile_pattern(SwcExpr *expr)
{
	OpExpr *call = (OpExpr *) expr->source;

	if (!IsA(call, OpExpr) || (call->opfuncid != F_TEXTLIKE && call->opfuncid != F_TEXTNLIKE &&
							   call->opfuncid != F_BPCHARLIKE && call->opfuncid != F_BPCHARNLIKE))
		return false;
	/* In other encodings, a character's bytes can turn up inside other characters. */
	if ((GetDatabaseEncoding() != PG_UTF8 && pg_database_encoding_max_length() > 1) ||
		!OidIsValid(call->inputcollid) || !get_collation_isdeterministic(call->inputcollid))
		return false;
	swc_compile_arguments(expr, call->args);
	if (swc_expr_is_constant(lsecond(expr->arguments)))
		expr->kernel = like_kernel;
	return true;
}
