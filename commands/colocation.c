/*
 * Choosing a new table's co-location group, and with it the worker of each shard.
 *
 * A group's placement is that of its tables, so it lasts only as long as one of them does.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "commands.h"
#include "compat.h"

#define DEFAULT_SHARD_COUNT 32

static int shard_count_setting = DEFAULT_SHARD_COUNT;

void
sw_colocation_init(void)
{
	DefineCustomIntVariable("citus.shard_count", "Sets the number of shards of a new table.", NULL,
							&shard_count_setting, DEFAULT_SHARD_COUNT, 1, SW_MAX_SHARD_COUNT,
							PGC_USERSET, 0, NULL, NULL, NULL);
}

/* Two transactions that both went on to add the first worker would deadlock. */
void
sw_colocation_lock_nodes(bool needs_worker)
{
	sw_lock_nodes(needs_worker && sw_catalog_nodes() == NIL ? ExclusiveLock : ShareLock);
}

SwPlacement
sw_colocation_join(int colocation_id)
{
	if (colocation_id == 0)
		return (SwPlacement){0, NIL};
	sw_lock_group(colocation_id);
	return (SwPlacement){colocation_id, sw_store_group_placement(colocation_id)};
}

static SwPlacement
start_group(const SwGroup *group, bool is_default)
{
	SwPlacement placement = {sw_store_add_group(group, is_default), NIL};
	List *nodes = sw_catalog_open_nodes();

	if (nodes == NIL)
		elog(ERROR, "there are no workers to place shards on");

	/* Groups of one shard take turns; all others start at the first worker. */
	int first = group->shard_count == 1 ? placement.colocation_id : 0;

	for (int i = 0; i < group->shard_count; i++)
	{
		const SwNode *node = list_nth(nodes, (first + i) % list_length(nodes));

		placement.node_ids = lappend_int(placement.node_ids, node->id);
	}
	return placement;
}

static SwPlacement
join_default_group(const SwGroup *group)
{
	SwPlacement placement = sw_colocation_join(sw_store_default_group(group));

	if (placement.node_ids != NIL)
		return placement;
	sw_lock_group_creation(group->key_type);
	placement = sw_colocation_join(sw_store_default_group(group));
	return placement.node_ids != NIL ? placement : start_group(group, true);
}

static const char *
describe_key(Oid type, Oid collation)
{
	if (!OidIsValid(type))
		return "no distribution column";
	if (collation == get_typcollation(type))
		return psprintf("a key of type %s", format_type_be(type));
	return psprintf("a key of type %s with collation \"%s\"", format_type_be(type),
					get_collation_name(collation));
}

static SwPlacement
join_table(const SwGroup *group, const char *name)
{
	/* The lock waits for a conversion of the peer, and one that cascades waits for it. */
	Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(sw_parse_qualified_name(name)),
								 RowShareLock, false);
	const SwTable *peer = sw_catalog_distributed_table(relid);

	if (peer == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot co-locate with table \"%s\"", get_rel_name(relid)),
						errdetail("It is not a distributed table.")));
	if (sw_store_group_is_tenant(peer->colocation_id))
		sw_refuse(psprintf("cannot co-locate with table \"%s\" of a distributed schema",
						   get_rel_name(relid)),
				  "Move the table into that schema.");
	if (peer->key_type != group->key_type || peer->key_collation != group->key_collation)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("cannot co-locate with table \"%s\"", get_rel_name(relid)),
						errdetail("It has %s, and this table has %s.",
								  describe_key(peer->key_type, peer->key_collation),
								  describe_key(group->key_type, group->key_collation))));
	if (group->shard_count != 0 && group->shard_count != peer->shard_count)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot co-locate with table \"%s\"", get_rel_name(relid)),
						errdetail("It has %d shards.", peer->shard_count),
						errhint("Leave out shard_count.")));
	return sw_colocation_join(peer->colocation_id);
}

/* The group's shard count is 0 if the user gave none. */
SwPlacement
sw_colocation_choose(SwGroup group, const char *colocate_with)
{
	bool is_default = pg_strcasecmp(colocate_with, "default") == 0;

	if (!is_default && pg_strcasecmp(colocate_with, "none") != 0)
		return join_table(&group, colocate_with);
	if (group.shard_count == 0)
		group.shard_count = OidIsValid(group.key_type) ? shard_count_setting : 1;
	return is_default ? join_default_group(&group) : start_group(&group, false);
}

/* A transaction that is joining the group keeps it. */
void
sw_colocation_leave(int colocation_id)
{
	if (sw_lock_group_if_unused(colocation_id))
		sw_store_remove_group_if_empty(colocation_id);
}
