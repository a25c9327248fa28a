/*
 * Decides whether workers may parse a COPY's lines themselves.
 *
 * They may if each value means the same there, and they can make every check. Whatever is not known
 * to be so is parsed on the coordinator.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/copyfrom_internal.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/array.h"
#include "utils/xml.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "catalog.h"
#include "compat.h"
#include "copy_from.h"
#include "ship.h"

/* Their text depends on no setting, in either direction. */
static const Oid fixed_types[] = {INT2OID, INT4OID,	   INT8OID,	  NUMERICOID, BOOLOID,
								  TEXTOID, VARCHAROID, BPCHAROID, UUIDOID};

/* Their input depends at most on settings that workers mirror. */
static const Oid readable_types[] = {
	FLOAT4OID, FLOAT8OID,	CHAROID,	 OIDOID,	   BYTEAOID,	JSONOID,   JSONBOID,
	INETOID,   CIDROID,		MACADDROID,	 MACADDR8OID,  BITOID,		VARBITOID, INTERVALOID,
	POINTOID,  BOXOID,		POLYGONOID,	 CIRCLEOID,	   LINEOID,		LSEGOID,   PATHOID,
	PG_LSNOID, TSVECTOROID, NUMRANGEOID, INT4RANGEOID, INT8RANGEOID};

/* The same, but for words such as "now". A timetz is not here: its zone depends on today's date. */
static const Oid clock_types[] = {DATEOID, TIMEOID, TIMESTAMPOID, TIMESTAMPTZOID};

#define IS_AMONG(type, types) is_among(type, types, lengthof(types))

static bool
is_among(Oid type, const Oid *types, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (types[i] == type)
			return true;
	}
	return false;
}

bool
sw_copy_type_reads_clock(Oid type)
{
	return IS_AMONG(getBaseType(type), clock_types);
}

bool
sw_copy_workers_can_read(Oid type)
{
	if (DomainHasConstraints(type))
		return false;

	Oid base = getBaseType(type);
	Oid element = get_element_type(base);

	if (OidIsValid(element))
		return !sw_copy_type_reads_clock(element) && sw_copy_workers_can_read(element);
	return IS_AMONG(base, fixed_types) || IS_AMONG(base, clock_types) ||
		   IS_AMONG(base, readable_types) || type_is_enum(base);
}

static bool
is_volatile_user_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId && func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool
calls_user_code(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_volatile_user_function, NULL) ||
							expression_tree_walker(node, calls_user_code, NULL));
}

/* Such a default is evaluated for each row, though a worker may yet refuse an earlier one. */
static bool
is_awkward_default(Relation relation, Form_pg_attribute column)
{
	Node *expression = build_column_default(relation, column->attnum);

	return contain_volatile_functions(expression) &&
		   (calls_user_code(expression, NULL) ||
			!IS_AMONG(getBaseType(column->atttypid), fixed_types));
}

static const char *
column_refusal(CopyFromState input, Form_pg_attribute column)
{
	bool given = list_member_int(input->attnumlist, column->attnum);

	if (column->attgenerated ? DomainHasConstraints(column->atttypid)
							 : !sw_copy_workers_can_read(column->atttypid))
		return psprintf("the type of column \"%s\"", NameStr(column->attname));
	if (given && input->opts.binary &&
		column->attnum == sw_catalog_table(RelationGetRelid(input->rel))->key &&
		!sw_binary_can_read_key(column->atttypid, column->atttypmod))
		return "the type of the distribution column";
	if (!given && !column->attgenerated && is_awkward_default(input->rel, column))
		return psprintf("the default of column \"%s\"", NameStr(column->attname));
	return NULL;
}

/* With these, a line that we write or extend could be taken for an escape or an end marker. */
static bool
has_odd_punctuation(const CopyFormatOptions *options)
{
	if (strchr(options->null_print, '\\') != NULL && strcmp(options->null_print, "\\N") != 0)
		return true;
	return options->csv_mode && (options->delim[0] == '\\' || strpbrk(options->quote, "\\\r\n") ||
								 strpbrk(options->escape, "\r\n"));
}

static const char *
option_refusal(CopyFromState input)
{
	/* Binary strings are in the client's encoding. */
	if (input->opts.binary && pg_get_client_encoding() != GetDatabaseEncoding())
		return "the client's encoding";
	if (!Array_nulls || xmloption != XMLOPTION_CONTENT)
		return "array_nulls or xmloption";
	if (input->whereClause != NULL)
		return "its WHERE condition";
	if (sw_compat_copy_ignores_errors(input))
		return "ON_ERROR";
	if (sw_compat_copy_has_default_marker(input))
		return "its DEFAULT marker";
	if (input->opts.convert_selectively || input->attnumlist == NIL)
		return "its column list";
	if (has_odd_punctuation(&input->opts))
		return "its punctuation";
	return NULL;
}

const char *
sw_copy_forwarding_refusal(CopyFromState input)
{
	TupleDesc columns = RelationGetDescr(input->rel);
	const char *refusal = option_refusal(input);

	for (int i = 0; refusal == NULL && i < columns->natts; i++)
	{
		if (!TupleDescAttr(columns, i)->attisdropped)
			refusal = column_refusal(input, TupleDescAttr(columns, i));
	}
	if (refusal == NULL && !sw_ship_worker_enforces_all(input->rel))
		return "a check or generated column that the coordinator must run";
	return refusal;
}
