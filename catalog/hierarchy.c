/*
 * Walking the partitions that a user has made, without going on into the shards.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"

#include "hierarchy.h"

bool
sw_hierarchy_is_partitioned(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return false;

	const SwTable *table = sw_catalog_table(relid);

	return table == NULL || table->is_root;
}

List *
sw_hierarchy_members(Oid relid, LOCKMODE lock)
{
	List *members = list_make1_oid(relid);
	ListCell *cell;

	foreach(cell, members)
	{
		if (sw_hierarchy_is_partitioned(lfirst_oid(cell)))
			members = list_concat(members, find_inheritance_children(lfirst_oid(cell), lock));
	}
	return members;
}

List *
sw_hierarchy_leaves(Oid relid, LOCKMODE lock)
{
	List *members = sw_hierarchy_members(relid, lock);
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, members)
	{
		if (!sw_hierarchy_is_partitioned(lfirst_oid(cell)))
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	}
	return leaves;
}

List *
sw_hierarchy_ancestors(Oid relid)
{
	return get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
}

Oid
sw_hierarchy_top(Oid relid)
{
	List *ancestors = sw_hierarchy_ancestors(relid);

	return ancestors != NIL ? llast_oid(ancestors) : relid;
}

bool
sw_hierarchy_overlap(const SwTable *table, Oid other)
{
	const SwTable *second = table->relid != other ? sw_catalog_table(other) : NULL;

	return table->relid == other || (second != NULL && second->family == table->family &&
									 (table->is_root || second->is_root));
}
