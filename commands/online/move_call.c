/*
 * The SQL functions that move one shard or one schema. shards.c does the work.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "transfer.h"

PG_FUNCTION_INFO_V1(sw_move_shard_placement);
PG_FUNCTION_INFO_V1(sw_schema_move);

SwTransferMode
sw_online_transfer_mode(const char *name)
{
	if (strcmp(name, "block_writes") == 0)
		return SW_TRANSFER_BLOCK_WRITES;
	if (strcmp(name, "auto") != 0 && strcmp(name, "force_logical") != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("there is no shard_transfer_mode \"%s\"", name),
						errhint("Use auto, force_logical or block_writes.")));
	return SW_TRANSFER_ONLINE;
}

static int
node_argument(FunctionCallInfo fcinfo, int position)
{
	return sw_nodes_at(text_to_cstring(PG_GETARG_TEXT_PP(position)), PG_GETARG_INT32(position + 1))
		->id;
}

/* "mode" is the position of the argument, which follows those of the target. */
static void
move_one(SwShardMove *move, FunctionCallInfo fcinfo, int mode, const char *command)
{
	const SwNode *target = sw_catalog_node(node_argument(fcinfo, mode - 2));

	sw_shards_check_owner(sw_store_group_tables(move->colocation_id));
	move->target_node = target->id;
	if (move->source_node == target->id)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot move to worker %s:%d from itself", target->host, target->port)));
	if (target->draining)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("cannot move to worker %s:%d, which is being drained", target->host,
							   target->port)));
	sw_online_move_shards(list_make1(move),
						  sw_online_transfer_mode(text_to_cstring(PG_GETARG_TEXT_PP(mode))),
						  command);
}

Datum
sw_move_shard_placement(PG_FUNCTION_ARGS)
{
	char *id = psprintf(INT64_FORMAT, PG_GETARG_INT64(0));

	sw_lock_nodes(ShareLock);

	List *found = sw_store_run("SELECT unnest(ARRAY[colocation_id, shard_index, node_id]) "
							   "FROM shardwright.shard JOIN shardwright.layout USING (layout_id) "
							   "WHERE shard_id = $1::int8",
							   "s", id);

	if (found == NIL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("there is no shard %s", id),
						errhint("citus_shards lists the shards.")));
	if (lthird_int(found) == SW_EVERY_NODE)
		sw_refuse("cannot move a replica of a reference table", "Every worker has one.");

	SwShardMove move = {linitial_int(found), lsecond_int(found), node_argument(fcinfo, 1)};

	move_one(&move, fcinfo, 5, "citus_move_shard_placement()");
	PG_RETURN_VOID();
}

Datum
sw_schema_move(PG_FUNCTION_ARGS)
{
	char *schema = get_namespace_name(PG_GETARG_OID(0));

	if (schema == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_SCHEMA),
						errmsg("schema with OID %u does not exist", PG_GETARG_OID(0))));
	if (!sw_membership_is_administrator() && !sw_owns_schema(PG_GETARG_OID(0), GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_SCHEMA, schema);
	sw_lock_nodes(ShareLock);

	SwTenant tenant = sw_store_tenant(schema);

	if (tenant.colocation_id == 0)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a distributed schema", schema),
						errhint("Use citus_schema_distribute().")));

	List *placement = sw_store_group_placement(tenant.colocation_id);
	SwShardMove move = {tenant.colocation_id, 0,
						placement != NIL ? linitial_int(placement) : tenant.node_id};

	move_one(&move, fcinfo, 3, "citus_schema_move()");
	PG_RETURN_VOID();
}
