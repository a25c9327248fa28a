/*
 * The SQL that compares a set of keys with a table's columns, here or on a worker.
 *
 * The coordinator's names every operator and type in full, so it means the same under any
 * search_path. A worker's cannot, since "public" may have another name there.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "arrays.h"
#include "key_set.h"
#include "ship.h"

static char *
column_of(const SwKeyMatch *match, int column)
{
	return psprintf("%s.%s", match->alias != NULL ? match->alias : "x",
					quote_identifier(get_attname(match->relid, match->columns[column], false)));
}

static Oid
column_type(const SwKeyMatch *match, int column)
{
	return get_atttype(match->relid, match->columns[column]);
}

/* The operator's input type on one side, or the given type where it takes several. */
static Oid
input_type(Oid operator_id, bool left, Oid given)
{
	Oid types[2];

	op_input_types(operator_id, &types[0], &types[1]);

	Oid type = types[left ? 0 : 1];

	return IsPolymorphicType(type) || type == RECORDOID ? getBaseType(given) : type;
}

static Oid
operand_type(const SwKeyMatch *match, const SwKeySet *keys, int column)
{
	return input_type(match->operators[column], !match->column_first, keys->types[column]);
}

/* Only between built-in types is a cast function sure to be the same on a worker. */
static bool
converts_alike(Oid from, Oid to, bool by_function)
{
	return IsBinaryCoercible(from, to) ||
		   (by_function && getBaseType(from) < FirstGenbkiObjectId && to < FirstGenbkiObjectId);
}

bool
sw_key_match_ships(const SwKeyMatch *match, const SwKeySet *keys, bool with_casts)
{
	for (int i = 0; i < match->count; i++)
	{
		Oid operator_id = match->operators[i];
		Oid type = column_type(match, i);

		if (!sw_catalog_on_workers(OperatorRelationId, operator_id) ||
			!sw_catalog_on_workers(TypeRelationId, keys->types[i]) ||
			OidIsValid(match->collations[i]) ||
			!converts_alike(type, input_type(operator_id, match->column_first, type), with_casts) ||
			!converts_alike(keys->types[i], operand_type(match, keys, i), with_casts))
			return false;
	}
	return true;
}

char *
sw_key_value(const SwKeySet *keys, int column)
{
	return psprintf(keys->count == 1 ? "$%d" : "k.k%d", column + 1);
}

static char *
full_collation_name(Oid collation)
{
	HeapTuple row = SearchSysCacheCopy1(COLLOID, ObjectIdGetDatum(collation));
	Form_pg_collation form = (Form_pg_collation) GETSTRUCT(row);

	return quote_qualified_identifier(get_namespace_name(form->collnamespace),
									  NameStr(form->collname));
}

static void
compare_here(StringInfo sql, const SwKeyMatch *match, const SwKeySet *keys, int column)
{
	const char *operands[2] = {column_of(match, column), sw_key_value(keys, column)};
	Oid types[2] = {column_type(match, column), keys->types[column]};
	int left = match->column_first ? 0 : 1;

	generate_operator_clause(sql, operands[left], types[left], match->operators[column],
							 operands[1 - left], types[1 - left]);
	if (OidIsValid(match->collations[column]))
		appendStringInfo(sql, " COLLATE %s", full_collation_name(match->collations[column]));
}

static char *
cast_remotely(char *operand, Oid from, Oid to)
{
	return from == to ? operand : psprintf("%s::%s", operand, sw_array_type_name(to));
}

Oid
sw_key_collation(Oid relid, AttrNumber attnum)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, attnum, &type, &typmod, &collation);
	return collation;
}

void
sw_key_match_column(SwKeyMatch *match, int column, char *sql, Oid relid, AttrNumber attnum)
{
	Oid type = get_atttype(relid, attnum);
	Oid own = sw_key_collation(relid, attnum);
	Oid wanted = sw_key_collation(match->relid, match->columns[column]);
	SwPrintState print;

	match->values[column] = cast_remotely(sql, type, getBaseType(type));
	if (own == wanted || !OidIsValid(own) || !OidIsValid(wanted))
		return;
	sw_ship_print_begin(&print);
	match->values[column] =
		psprintf("(%s COLLATE %s)", match->values[column], generate_collation_name(wanted));
	sw_ship_print_end(&print);
}

char *
sw_key_remote_operator(Oid operator_id)
{
	HeapTuple row = SearchSysCacheCopy1(OPEROID, ObjectIdGetDatum(operator_id));
	Form_pg_operator form = (Form_pg_operator) GETSTRUCT(row);
	char *schema = get_namespace_name(form->oprnamespace);

	if (strcmp(schema, "public") == 0)
		return NameStr(form->oprname);
	return psprintf("OPERATOR(%s.%s)", quote_identifier(schema), NameStr(form->oprname));
}

/* Only a built-in type travels with its parameter. */
static char *
remote_value(const SwKeySet *keys, int column)
{
	Oid type = keys->types[column];

	return cast_remotely(sw_key_value(keys, column),
						 type >= FirstGenbkiObjectId ? InvalidOid : type, type);
}

static void
compare_remotely(StringInfo sql, const SwKeyMatch *match, const SwKeySet *keys, int column)
{
	Oid operator_id = match->operators[column];
	Oid type = column_type(match, column);
	char *value =
		match->values[column] != NULL ? match->values[column] : psprintf("k.k%d", column + 1);
	const char *operands[2] = {
		cast_remotely(column_of(match, column), type,
					  input_type(operator_id, match->column_first, type)),
		cast_remotely(value, keys->types[column], operand_type(match, keys, column))};
	int left = match->column_first ? 0 : 1;

	appendStringInfo(sql, "%s %s %s", operands[left], sw_key_remote_operator(operator_id),
					 operands[1 - left]);
}

static char *
print_match(const SwKeyMatch *match, const SwKeySet *keys, bool remote)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < match->count; i++)
	{
		appendStringInfoString(&sql, i > 0 ? " AND " : "");
		if (keys->nulls[i])
			appendStringInfo(&sql, "%s IS NOT DISTINCT FROM NULL", column_of(match, i));
		else if (!remote)
			compare_here(&sql, match, keys, i);
		else
			compare_remotely(&sql, match, keys, i);
	}
	return sql.data;
}

char *
sw_key_match(const SwKeyMatch *match, const SwKeySet *keys)
{
	return print_match(match, keys, false);
}

char *
sw_key_match_remotely(const SwKeyMatch *match, const SwKeySet *keys)
{
	return print_match(match, keys, true);
}

static char *
print_source(const SwKeySet *keys, bool numbered, bool remote)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < keys->width; i++)
	{
		appendStringInfoString(&sql, i == 0 ? "(SELECT " : ", ");
		if (!remote)
			appendStringInfo(&sql, "pg_catalog.unnest($%d)", i + 1);
		else if (keys->count > 1)
			sw_array_append_unnest(&sql, keys->types[i], i);
		else
			appendStringInfoString(&sql, remote_value(keys, i));
		appendStringInfo(&sql, " AS k%d", i + 1);
	}
	if (numbered)
		appendStringInfoString(
			&sql, keys->count > 1 ? ", pg_catalog.generate_subscripts($1, 1) AS n" : ", 1 AS n");
	appendStringInfoString(&sql, ") k");
	return sql.data;
}

char *
sw_key_source(const SwKeySet *keys, bool numbered)
{
	return print_source(keys, numbered, false);
}

char *
sw_key_source_remotely(const SwKeySet *keys, bool numbered)
{
	return print_source(keys, numbered, true);
}
