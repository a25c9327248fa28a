/*
 * The SQL functions that distribute, reshape and undistribute tables: what each table is to become.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "convert.h"
#include "hierarchy.h"

PG_FUNCTION_INFO_V1(sw_create_distributed_table);
PG_FUNCTION_INFO_V1(sw_create_reference_table);
PG_FUNCTION_INFO_V1(sw_alter_distributed_table);
PG_FUNCTION_INFO_V1(sw_undistribute_table);

static Oid
table_argument(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("table_name must not be null")));
	return PG_GETARG_OID(0);
}

static const char *
text_argument(FunctionCallInfo fcinfo, int position, const char *fallback)
{
	return PG_ARGISNULL(position) ? fallback : text_to_cstring(PG_GETARG_TEXT_PP(position));
}

static int
shard_count_argument(FunctionCallInfo fcinfo, int position)
{
	if (PG_ARGISNULL(position))
		return 0;

	int count = PG_GETARG_INT32(position);

	if (count < 1 || count > SW_MAX_SHARD_COUNT)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("shard_count must be between 1 and %d", SW_MAX_SHARD_COUNT)));
	return count;
}

static void
check_keyless_count(int shard_count)
{
	if (shard_count > 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("a table without a distribution column has one shard"),
						errhint("Leave out shard_count.")));
}

/* Some tables have their layout from what they belong to. */
static const SwTable *
lock_free_table(Oid relid, const char *function, LOCKMODE mode)
{
	const SwTable *table = sw_convert_lock_in(relid, function, mode);
	char *name = get_rel_name(relid);

	sw_tenant_refuse(relid, psprintf("call %s on", function));
	if (get_rel_namespace(relid) == get_namespace_oid(SW_PARTITION_SCHEMA, false))
		sw_refuse(psprintf("cannot call %s on internal table \"%s\"", function, name),
				  "Call it on your own table.");
	if (get_rel_relispartition(relid))
		sw_refuse(psprintf("cannot call %s on partition \"%s\"", function, name),
				  psprintf("Call it on table \"%s\".", get_rel_name(sw_hierarchy_top(relid))));
	return table;
}

/* What "list" gives can change until all of it is locked. */
static List *
lock_related_tables(Oid relid, List *(*list)(Oid relid), SwDestination destination,
					const char *function, LOCKMODE mode)
{
	List *locked = NIL;
	ListCell *cell;

	for (;;)
	{
		List *related = list_append_unique_oid(list(relid), relid);
		List *unlocked = list_difference_oid(related, locked);

		if (unlocked == NIL)
			return related;
		list_sort(unlocked, list_oid_cmp);
		if (mode == ExclusiveLock)
			sw_convert_lock_together(unlocked, destination);
		foreach(cell, unlocked)
			lock_free_table(lfirst_oid(cell), function, mode);
		locked = list_concat(locked, unlocked);
	}
}

static void
lock_for_new_kind(Oid relid, SwTableKind kind, const char *function, LOCKMODE mode)
{
	sw_colocation_lock_nodes(kind == SW_TABLE_DISTRIBUTED);
	if (mode == ExclusiveLock)
		sw_convert_lock_together(list_make1_oid(relid),
								 kind == SW_TABLE_DISTRIBUTED ? SW_TO_SHARDS : SW_TO_COORDINATOR);

	const SwTable *table = lock_free_table(relid, function, mode);

	if (table != NULL && table->kind == kind)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
						errmsg("table \"%s\" is already a %s table", get_rel_name(relid),
							   kind == SW_TABLE_REFERENCE ? "reference" : "distributed"),
						kind == SW_TABLE_DISTRIBUTED
							? errhint("Use alter_distributed_table() to change its layout.")
							: 0));
}

SwLayoutOrder
sw_distribute_read_creation(FunctionCallInfo fcinfo, const char *function)
{
	SwLayoutOrder order = {.function = function,
						   .relid = table_argument(fcinfo),
						   .creates = true,
						   .column = text_argument(fcinfo, 1, NULL),
						   .shard_count = shard_count_argument(fcinfo, 4),
						   .colocate_with = text_argument(fcinfo, 3, "default")};
	const char *method = text_argument(fcinfo, 2, "hash");

	if (order.column == NULL)
		check_keyless_count(order.shard_count);
	if (strcmp(method, "hash") != 0)
		sw_refuse(psprintf("distribution type \"%s\" is not supported", method),
				  "Tables are distributed by hash.");
	return order;
}

static List *
plan_creation(const SwLayoutOrder *order, LOCKMODE mode)
{
	SwConversion *conversion = palloc(sizeof(SwConversion));
	SwGroup group = {.shard_count = order->shard_count};

	*conversion = (SwConversion){.relid = order->relid, .kind = SW_TABLE_DISTRIBUTED};
	lock_for_new_kind(order->relid, SW_TABLE_DISTRIBUTED, order->function, mode);
	if (order->column != NULL)
		conversion->key = sw_convert_find_key(order->relid, order->column, &group);
	if (sw_catalog_nodes() == NIL)
	{
		/* The worker's database would outlast the refusal. */
		sw_eligible_check_table(order->relid, SW_TABLE_DISTRIBUTED);
		sw_nodes_add_local();
	}
	conversion->placement = sw_colocation_choose(group, order->colocate_with);
	return list_make1(conversion);
}

Datum
sw_create_distributed_table(PG_FUNCTION_ARGS)
{
	SwLayoutOrder order = sw_distribute_read_creation(fcinfo, "create_distributed_table()");

	sw_convert_tables(plan_creation(&order, ExclusiveLock), order.function);
	PG_RETURN_VOID();
}

Datum
sw_create_reference_table(PG_FUNCTION_ARGS)
{
	const char *function = "create_reference_table()";
	SwConversion conversion = {.relid = PG_GETARG_OID(0), .kind = SW_TABLE_REFERENCE};

	lock_for_new_kind(conversion.relid, SW_TABLE_REFERENCE, function, ExclusiveLock);
	sw_convert_tables(list_make1(&conversion), function);
	PG_RETURN_VOID();
}

static List *
colocated_tables(Oid relid)
{
	const SwTable *table = sw_catalog_distributed_table(relid);
	List *relids = table != NULL ? sw_store_group_tables(table->colocation_id) : NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		if (get_rel_relispartition(lfirst_oid(cell)) || lfirst_oid(cell) == relid)
			relids = foreach_delete_current(relids, cell);
	}
	return relids;
}

static SwGroup
group_of(const SwTable *table, int shard_count)
{
	return (SwGroup){shard_count, table->key_type, table->key_collation};
}

static bool
same_key_type(const SwGroup *group, const SwTable *table)
{
	return group->key_type == table->key_type && group->key_collation == table->key_collation;
}

/* Without "colocate_with", a table keeps its group if it can, and otherwise its kind of group. */
static SwPlacement
place(const SwTable *table, SwGroup group, const char *colocate_with)
{
	bool wants_none = colocate_with != NULL && pg_strcasecmp(colocate_with, "none") == 0;
	bool names_table =
		colocate_with != NULL && !wants_none && pg_strcasecmp(colocate_with, "default") != 0;
	bool gains_key = table->key == InvalidAttrNumber && OidIsValid(group.key_type);

	if (group.shard_count == 0 && !names_table && !gains_key)
		group.shard_count = table->shard_count;

	bool fits = same_key_type(&group, table) && group.shard_count == table->shard_count;

	if (colocate_with == NULL && fits)
		return sw_colocation_join(table->colocation_id);
	if (colocate_with == NULL)
		colocate_with =
			gains_key || sw_store_group_is_default(table->colocation_id) ? "default" : "none";

	SwPlacement placement = sw_colocation_choose(group, colocate_with);

	/* No row need move for the table to be alone. */
	if (wants_none && fits)
		placement.node_ids = sw_store_group_placement(table->colocation_id);
	return placement;
}

static List *
add_if_changed(List *conversions, const SwTable *table, AttrNumber key, SwPlacement placement)
{
	if (key == table->key && placement.colocation_id == table->colocation_id)
		return conversions;

	SwConversion *conversion = palloc(sizeof(SwConversion));

	*conversion = (SwConversion){
		.relid = table->relid, .kind = SW_TABLE_DISTRIBUTED, .key = key, .placement = placement};
	return lappend(conversions, conversion);
}

static void
check_cascade_is_decided(const SwTable *table, const SwLayoutOrder *alteration, AttrNumber key)
{
	if (alteration->cascade_given || alteration->colocate_with != NULL || key != table->key ||
		alteration->shard_count == 0 || alteration->shard_count == table->shard_count)
		return;

	List *peers = colocated_tables(table->relid);

	if (peers != NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cascade_to_colocated must be given to change the shard count of "
							   "table \"%s\"",
							   get_rel_name(table->relid)),
						errdetail("It is co-located with table \"%s\".",
								  get_rel_name(linitial_oid(peers))),
						errhint("Pass true to change its co-located tables too, or false to part "
								"it from them.")));
}

/* The peers keep their keys. If the table's new key has another type, they take only its count. */
static List *
plan_alteration(const SwTable *table, const List *peers, const SwLayoutOrder *alteration)
{
	SwGroup group = group_of(table, alteration->shard_count);
	AttrNumber key = table->key;
	ListCell *cell;

	if (alteration->column != NULL)
		key = sw_convert_find_key(table->relid, alteration->column, &group);
	if (key == InvalidAttrNumber)
		check_keyless_count(group.shard_count);
	check_cascade_is_decided(table, alteration, key);

	SwPlacement placement = place(table, group, alteration->colocate_with);
	List *conversions = add_if_changed(NIL, table, key, placement);

	if (peers != NIL && !same_key_type(&group, table))
	{
		int count = table->key != InvalidAttrNumber ? list_length(placement.node_ids) : 1;

		placement = place(table, group_of(table, count), NULL);
	}
	foreach(cell, peers)
	{
		const SwTable *peer = sw_catalog_table(lfirst_oid(cell));

		conversions = add_if_changed(conversions, peer, peer->key, placement);
	}
	return conversions;
}

SwLayoutOrder
sw_distribute_read_alteration(FunctionCallInfo fcinfo, const char *function)
{
	return (SwLayoutOrder){.function = function,
						   .relid = table_argument(fcinfo),
						   .column = text_argument(fcinfo, 1, NULL),
						   .shard_count = shard_count_argument(fcinfo, 2),
						   .colocate_with = text_argument(fcinfo, 3, NULL),
						   .cascade = !PG_ARGISNULL(4) && PG_GETARG_BOOL(4),
						   .cascade_given = !PG_ARGISNULL(4)};
}

List *
sw_distribute_plan(const SwLayoutOrder *order, LOCKMODE mode)
{
	Oid relid = order->relid;
	List *peers = NIL;

	if (order->creates)
		return plan_creation(order, mode);
	sw_lock_nodes(ShareLock);
	if (order->cascade)
		peers = list_delete_oid(
			lock_related_tables(relid, colocated_tables, SW_TO_SHARDS, order->function, mode),
			relid);

	const SwTable *table = lock_free_table(relid, order->function, mode);

	if (table == NULL || table->kind != SW_TABLE_DISTRIBUTED)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a distributed table", get_rel_name(relid)),
						errhint("Use create_distributed_table().")));

	List *conversions = plan_alteration(table, peers, order);

	if (conversions == NIL)
		ereport(NOTICE, (errmsg("table \"%s\" already has this layout", get_rel_name(relid))));
	return conversions;
}

Datum
sw_alter_distributed_table(PG_FUNCTION_ARGS)
{
	SwLayoutOrder order = sw_distribute_read_alteration(fcinfo, "alter_distributed_table()");
	List *conversions = sw_distribute_plan(&order, ExclusiveLock);

	if (conversions != NIL)
		sw_convert_tables(conversions, order.function);
	PG_RETURN_VOID();
}

/* The sharded tables that foreign keys lead to in either direction, with roots for partitions. */
static List *
linked_tables(Oid relid)
{
	return sw_store_run(
		"WITH RECURSIVE link AS MATERIALIZED (SELECT "
		"coalesce((SELECT a.relid FROM pg_partition_ancestors(ends[1]) a JOIN pg_class c "
		"ON c.oid = a.relid WHERE NOT c.relispartition), ends[1]) AS near, "
		"coalesce((SELECT a.relid FROM pg_partition_ancestors(ends[2]) a JOIN pg_class c "
		"ON c.oid = a.relid WHERE NOT c.relispartition), ends[2]) AS far "
		"FROM pg_constraint, LATERAL (VALUES (ARRAY[conrelid, confrelid]), "
		"(ARRAY[confrelid, conrelid])) e(ends) WHERE contype = 'f'), "
		"reached(relid) AS (SELECT $1 UNION SELECT far::oid FROM reached JOIN link ON near = relid "
		"WHERE far IN (SELECT relid FROM shardwright.layout)) SELECT relid FROM reached ORDER BY 1",
		"o", relid);
}

Datum
sw_undistribute_table(PG_FUNCTION_ARGS)
{
	const char *function = "undistribute_table()";
	Oid relid = table_argument(fcinfo);
	List *relids = list_make1_oid(relid);
	List *conversions = NIL;
	ListCell *cell;

	sw_lock_nodes(ShareLock);
	if (!PG_ARGISNULL(1) && PG_GETARG_BOOL(1))
		relids =
			lock_related_tables(relid, linked_tables, SW_TO_COORDINATOR, function, ExclusiveLock);
	else
		sw_convert_lock_together(relids, SW_TO_COORDINATOR);
	if (lock_free_table(relid, function, ExclusiveLock) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a distributed or reference table", get_rel_name(relid))));
	foreach(cell, relids)
	{
		SwConversion *conversion = palloc(sizeof(SwConversion));

		*conversion = (SwConversion){.relid = lfirst_oid(cell), .local = true};
		conversions = lappend(conversions, conversion);
	}
	sw_convert_tables(conversions, function);
	PG_RETURN_VOID();
}
