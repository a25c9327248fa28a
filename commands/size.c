/*
 * What pg_table_size() and its kin give for a distributed table, or an index of one: their sum over
 * the shards. planner/sizes.c sends their calls here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "planner.h"
#include "remote.h"

PG_FUNCTION_INFO_V1(sw_size_with_shards);

typedef struct SizeCall
{
	Oid function;
	Oid relid;	/* a table or an index */
	text *fork; /* or NULL */
} SizeCall;

static char *
print_query(const SizeCall *call, const SwTable *table, int node_id)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < table->shard_count; i++)
	{
		SwRemoteName name = table->shards[i].remote;

		if (table->shards[i].node_id != node_id)
			continue;
		if (call->relid != table->relid)
			name.name = get_rel_name(call->relid);
		appendStringInfo(&names, "%s(%s)", names.len > 0 ? ", " : "",
						 quote_literal_cstr(sw_catalog_quoted_name(node_id, &name)));
	}
	return psprintf("SELECT pg_catalog.sum(pg_catalog.%s(pg_catalog.to_regclass(name)%s%s)) "
					"FROM (VALUES %s) s(name)",
					get_func_name(call->function), call->fork != NULL ? ", " : "",
					call->fork != NULL ? quote_literal_cstr(text_to_cstring(call->fork)) : "",
					names.data);
}

static int64
measure_shards(const SizeCall *call, const SwTable *table)
{
	/* Sizes are no part of a snapshot, so they leave a SERIALIZABLE transaction its one node. */
	bool aside = IsolationIsSerializable() && !sw_remote_has_open_writes();
	List *requests = NIL;
	int64 size = 0;
	ListCell *cell;

	foreach(cell, table->node_ids)
	{
		int node_id = lfirst_int(cell);
		SwCommand command = {.sql = print_query(call, table, node_id), .flags = SW_COMMAND_TEXT};

		requests =
			lappend(requests, aside ? sw_remote_start_aside(node_id, &command)
									: sw_remote_start(node_id, NULL, SW_INTENT_READ, &command));
	}
	foreach(cell, requests)
	{
		const SwRow *row = sw_request_next(lfirst(cell));

		if (row->values[0] != NULL)
			size += pg_strtoint64(row->values[0]);
		sw_request_finish(lfirst(cell));
	}
	return size;
}

static void
check_may_call(Oid function)
{
	if (!DatumGetBool(DirectFunctionCall2(has_function_privilege_id, ObjectIdGetDatum(function),
										  CStringGetTextDatum("EXECUTE"))))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(function));
}

/* NULL if the relation is gone. */
static NullableDatum
measure_here(const SizeCall *call)
{
	LOCAL_FCINFO(arguments, 2);
	FmgrInfo function;

	fmgr_info(call->function, &function);
	InitFunctionCallInfoData(*arguments, &function, function.fn_nargs, InvalidOid, NULL, NULL);
	arguments->args[0] = (NullableDatum){ObjectIdGetDatum(call->relid), false};
	arguments->args[1] = (NullableDatum){PointerGetDatum(call->fork), false};

	Datum size = FunctionCallInvoke(arguments);

	return (NullableDatum){size, arguments->isnull};
}

Datum
sw_size_with_shards(PG_FUNCTION_ARGS)
{
	SizeCall call = {PG_GETARG_OID(0), PG_GETARG_OID(1), PG_GETARG_TEXT_PP(2)};

	if (!sw_sizes_is_measure(call.function))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("function %u does not measure relations", call.function)));
	check_may_call(call.function);
	if (get_func_nargs(call.function) == 1)
		call.fork = NULL;

	NullableDatum size = measure_here(&call);
	char kind = get_rel_relkind(call.relid);

	if (kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_PARTITIONED_INDEX)
	{
		Oid table_id =
			kind == RELKIND_PARTITIONED_INDEX ? IndexGetRelation(call.relid, true) : call.relid;

		/* Like PostgreSQL's functions, this keeps no lock: one query may measure every table. */
		LockRelationOid(table_id, AccessShareLock);

		const SwTable *table = sw_catalog_distributed_table(table_id);

		if (table != NULL && !table->is_root)
		{
			size.isnull |= RecoveryInProgress() || get_rel_name(call.relid) == NULL;
			if (!size.isnull)
				size.value = Int64GetDatum(measure_shards(&call, table));
		}
		UnlockRelationOid(table_id, AccessShareLock);
	}
	fcinfo->isnull = size.isnull;
	return size.value;
}
