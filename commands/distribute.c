/*
 * create_distributed_table and create_reference_table.
 *
 * Workers get the bare tables, then the rows, then the indexes. An empty table takes one script.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "commands.h"
#include "statistics.h"
#include "compat.h"
#include "move.h"
#include "replicate.h"
#include "shape.h"

/* No group has this id: replicas are on every worker, beside every group. */
#define REFERENCE_COLOCATION_ID 0

PG_FUNCTION_INFO_V1(sw_create_distributed_table);
PG_FUNCTION_INFO_V1(sw_create_reference_table);

static void
require_owner(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	if (!sw_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)), name);
}

static void
lock_local_table(Oid relid, SwTableKind kind, const char *function)
{
	PreventCommandIfReadOnly(function);
	require_owner(relid);

	/* Two transactions that both went on to add the first worker would deadlock. */
	bool adds_worker = kind == SW_TABLE_DISTRIBUTED && sw_catalog_nodes() == NIL;

	sw_lock_nodes(adds_worker ? ExclusiveLock : ShareLock);
	LockRelationOid(relid, AccessExclusiveLock);
	require_owner(relid);

	const SwTable *table = sw_catalog_table(relid);
	char *name = get_rel_name(relid);

	if (table != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
						errmsg("table \"%s\" is already a %s table", name,
							   table->kind == SW_TABLE_REFERENCE ? "reference" : "distributed")));
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		sw_refuse(psprintf("cannot distribute partitioned table \"%s\"", name),
				  "Copy its rows to a table without partitions.");
	if (get_rel_relkind(relid) != RELKIND_RELATION)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a table", name)));

	Relation relation = table_open(relid, NoLock);

	CheckTableNotInUse(relation, function);
	table_close(relation, NoLock);
	sw_eligible_check_table(relid, kind);
}

static AttrNumber
find_key(Oid relid, const char *column, SwGroup *group)
{
	AttrNumber key = get_attnum(relid, column);
	int32 typmod;

	if (key <= 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" of relation \"%s\" does not exist", column,
							   get_rel_name(relid))));
	get_atttypetypmodcoll(relid, key, &group->key_type, &typmod, &group->key_collation);

	const char *refusal = get_attgenerated(relid, key) != '\0'
							  ? "It is a generated column."
							  : sw_types_key_refusal(group->key_type);

	if (refusal != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot distribute by column \"%s\"", column),
						errdetail_internal("%s", refusal),
						errhint("Choose a plain column of a type such as bigint, text or uuid.")));
	return key;
}

/* Returns whether the table may have had rows. */
static bool
fill_workers(const SwTable *table)
{
	Oid relid = table->relid;
	List *scripts = sw_scripts_for(sw_catalog_nodes());

	sw_objects_provide(scripts, relid);
	sw_eligible_check_parts(table);

	SwShape *shape = sw_shape_of(relid);
	Relation relation = table_open(relid, NoLock);
	bool has_rows = RelationGetNumberOfBlocks(relation) > 0;

	sw_diff_create(scripts, shape);
	if (has_rows && scripts != NIL)
	{
		sw_scripts_run(scripts);
		if (table->kind == SW_TABLE_DISTRIBUTED)
			sw_move_to_shards(relation);
		else
			sw_move_to_replicas(relation, sw_scripts_node_ids(scripts));
	}
	table_close(relation, NoLock);
	sw_diff_complete(scripts, shape);
	sw_scripts_run(scripts);
	return has_rows;
}

static const char *
text_argument(FunctionCallInfo fcinfo, int position, const char *fallback)
{
	return PG_ARGISNULL(position) ? fallback : text_to_cstring(PG_GETARG_TEXT_PP(position));
}

static int
shard_count_argument(FunctionCallInfo fcinfo, int position, bool has_key)
{
	if (PG_ARGISNULL(position))
		return 0;

	int count = PG_GETARG_INT32(position);

	if (count < 1 || count > SW_MAX_SHARD_COUNT)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("shard_count must be between 1 and %d", SW_MAX_SHARD_COUNT)));
	if (!has_key && count != 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("a table without a distribution column has one shard"),
						errhint("Leave out shard_count.")));
	return count;
}

Datum
sw_create_distributed_table(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("table_name must not be null")));

	Oid relid = PG_GETARG_OID(0);
	const char *column = text_argument(fcinfo, 1, NULL);
	const char *method = text_argument(fcinfo, 2, "hash");
	SwGroup group = {.shard_count = shard_count_argument(fcinfo, 4, column != NULL)};

	if (strcmp(method, "hash") != 0)
		sw_refuse(psprintf("distribution type \"%s\" is not supported", method),
				  "Tables are distributed by hash.");
	lock_local_table(relid, SW_TABLE_DISTRIBUTED, "create_distributed_table()");

	AttrNumber key = column != NULL ? find_key(relid, column, &group) : InvalidAttrNumber;

	if (sw_catalog_nodes() == NIL)
		sw_nodes_add_local();

	SwPlacement placement = sw_colocation_choose(group, text_argument(fcinfo, 3, "default"));

	sw_store_add_table(relid, SW_TABLE_DISTRIBUTED, placement.colocation_id, key,
					   placement.node_ids);

	/* Sampling is cheapest while the rows are still here. */
	if (fill_workers(sw_catalog_table(relid)))
		sw_statistics_gather(relid);
	sw_tree_build(relid, sw_tree_estimate(relid));
	PG_RETURN_VOID();
}

Datum
sw_create_reference_table(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	lock_local_table(relid, SW_TABLE_REFERENCE, "create_reference_table()");
	sw_store_add_table(relid, SW_TABLE_REFERENCE, REFERENCE_COLOCATION_ID, InvalidAttrNumber,
					   list_make1_int(SW_EVERY_NODE));
	if (fill_workers(sw_catalog_table(relid)))
		sw_statistics_gather(relid);
	sw_replicate_install(relid);
	PG_RETURN_VOID();
}
