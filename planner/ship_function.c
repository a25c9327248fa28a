/*
 * Decides which functions may run on a worker.
 *
 * A function must be on the workers, open to everyone, and immutable or vetted: a vetted one reads
 * nothing but the settings that worker sessions mirror.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "ship.h"

static const char *const vetted_names[] = {"array_to_json",
										   "array_to_string",
										   "anytextcat",
										   "concat",
										   "concat_ws",
										   "date",
										   "date_add",
										   "date_part",
										   "date_subtract",
										   "date_trunc",
										   "extract",
										   "format",
										   "json_agg",
										   "json_build_array",
										   "json_build_object",
										   "json_object_agg",
										   "jsonb_agg",
										   "jsonb_build_array",
										   "jsonb_build_object",
										   "jsonb_object_agg",
										   "make_timestamptz",
										   "overlaps",
										   "textanycat",
										   "time",
										   "timestamp",
										   "timestamptz",
										   "timestamptz_mi_interval",
										   "timestamptz_pl_interval",
										   "to_char",
										   "to_date",
										   "to_json",
										   "to_jsonb",
										   "to_number",
										   "to_timestamp"};

/* Comparisons between two kinds of time, such as date_lt_timestamptz. */
static bool
compares_times(Form_pg_proc function)
{
	if (function->pronargs != 2 || function->prorettype != BOOLOID)
		return false;
	for (int i = 0; i < 2; i++)
	{
		Oid type = function->proargtypes.values[i];

		if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
			return false;
	}
	return true;
}

/* A type of the user's may have a cast to json, or an output function, that workers lack. */
bool
sw_ship_type_prints_alike(Oid type)
{
	return type < FirstGenbkiObjectId && type != RECORDOID && type != RECORDARRAYOID &&
		   type != ACLITEMOID && type != ACLITEMARRAYOID && !sw_ship_type_names_objects(type);
}

static bool
is_vetted(Form_pg_proc function, List *args)
{
	ListCell *cell;

	if (function->provolatile != PROVOLATILE_STABLE)
		return false;
	if (function->oid >= FirstGenbkiObjectId)
		return sw_ship_vet_trigram_function(function->oid, NameStr(function->proname));
	foreach(cell, args)
	{
		Node *arg = lfirst(cell);

		if (!sw_ship_type_prints_alike(
				exprType(IsA(arg, TargetEntry) ? (Node *) ((TargetEntry *) arg)->expr : arg)))
			return false;
	}
	for (size_t i = 0; i < lengthof(vetted_names); i++)
	{
		if (strcmp(NameStr(function->proname), vetted_names[i]) == 0)
			return true;
	}
	return compares_times(function);
}

/* A built-in text search configuration prints as a name that every worker knows. */
bool
sw_ship_is_builtin_search_config(Node *node)
{
	return IsA(node, Const) && ((Const *) node)->consttype == REGCONFIGOID &&
		   DatumGetObjectId(((Const *) node)->constvalue) < FirstNormalObjectId;
}

/* An OID of the coordinator's means something else to a worker. */
static bool
takes_object(Form_pg_proc function, List *args)
{
	for (int i = 0; i < function->pronargs; i++)
	{
		Oid type = function->proargtypes.values[i];

		if ((type == REGCONFIGOID || type == REGDICTIONARYOID || type == REGCLASSOID) &&
			(i >= list_length(args) || !sw_ship_is_builtin_search_config(list_nth(args, i))))
			return true;
	}
	return function->oid == F_SATISFIES_HASH_PARTITION;
}

const char *
sw_ship_function_refusal(Oid function_id, List *args, bool stored)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function_id));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for function %u", function_id);

	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(row);
	const char *problem = NULL;

	if (!sw_catalog_on_workers(ProcedureRelationId, function_id))
		problem = "is not on the workers";
	else if (function->provolatile != PROVOLATILE_IMMUTABLE &&
			 (stored || !is_vetted(function, args)))
		problem = "is not immutable";
	else if (takes_object(function, args))
		problem = "refers to an object of the coordinator";
	else if (!stored && !heap_attisnull(row, Anum_pg_proc_proacl, NULL))
		problem = "has privileges of its own";
	else if (!stored && function->pronamespace != PG_CATALOG_NAMESPACE && list_length(args) == 1 &&
			 sw_ship_is_type_name(NameStr(function->proname)))
		problem = "has the name of a type";

	const char *refusal =
		problem ? psprintf("function %s %s", NameStr(function->proname), problem) : NULL;

	ReleaseSysCache(row);
	return refusal;
}
