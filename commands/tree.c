/*
 * Turning an ordinary table into the parent of its foreign partitions, and back, in place.
 *
 * The table keeps its OID, so nothing that depends on it notices. Partitions hold no data and have
 * their parent's attribute numbers but none of its constraints. The catalog's owner owns them.
 * The caller holds AccessExclusiveLock, and all of this is undone by a rollback.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opclass.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "commands.h"
#include "compat.h"
#include "events.h"
#include "system_rows.h"
#include "tree.h"

static bool changing = false;

List *
sw_tree_indexes(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	List *index_ids = RelationGetIndexList(relation);

	CheckTableNotInUse(relation, "ALTER TABLE");
	table_close(relation, NoLock);
	return index_ids;
}

/* Column 0 is the whole relation. */
static void
drop_quietly(const List *relids, int column)
{
	ObjectAddresses *objects = new_object_addresses();
	ListCell *cell;

	foreach(cell, relids)
	{
		ObjectAddress object = {RelationRelationId, lfirst_oid(cell), column};

		add_exact_object_address(&object, objects);
	}
	changing = true;
	PG_TRY();
	{
		performMultipleDeletions(objects, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	PG_FINALLY();
	{
		changing = false;
	}
	PG_END_TRY();
	CommandCounterIncrement();
}

static void
store_key(Relation parent, const SwTable *table)
{
	bool keyless = table->key == InvalidAttrNumber;
	AttrNumber key = table->key;
	Oid opclass = GetDefaultOpClass(keyless ? INT4OID : table->key_type, HASH_AM_OID);
	Oid collation = table->key_collation;
	Const *zero = makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(0), false, true);

	StorePartitionKey(parent, PARTITION_STRATEGY_HASH, 1, &key, keyless ? list_make1(zero) : NIL,
					  &opclass, &collation);
	CommandCounterIncrement();

	/* With these, a cascade that reached the key would drop the table. We refuse it instead. */
	deleteDependencyRecordsForSpecific(RelationRelationId, table->relid, DEPENDENCY_INTERNAL,
									   RelationRelationId, table->relid);
	deleteDependencyRecordsForClass(RelationRelationId, table->relid, OperatorClassRelationId,
									DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

/* CreateForeignTable would demand USAGE on the server, which no user is given. */
static void
store_foreign_table(Oid relid, Oid server_id)
{
	Relation foreign_tables = table_open(ForeignTableRelationId, RowExclusiveLock);
	Datum values[Natts_pg_foreign_table] = {ObjectIdGetDatum(relid), ObjectIdGetDatum(server_id)};
	bool nulls[Natts_pg_foreign_table] = {[Anum_pg_foreign_table_ftoptions - 1] = true};
	ObjectAddress partition = {RelationRelationId, relid, 0};
	ObjectAddress server = {ForeignServerRelationId, server_id, 0};

	CatalogTupleInsert(foreign_tables,
					   heap_form_tuple(RelationGetDescr(foreign_tables), values, nulls));
	recordDependencyOn(&partition, &server, DEPENDENCY_NORMAL);
	table_close(foreign_tables, RowExclusiveLock);
}

static TupleDesc
inherited_columns(Relation parent)
{
	TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(parent));

	for (int i = 0; i < columns->natts; i++)
	{
		TupleDescAttr(columns, i)->attislocal = false;
		TupleDescAttr(columns, i)->attinhcount = 1;
	}
	return columns;
}

static Oid
create_partition(Relation parent, const SwTable *table, const SwShard *shard)
{
	char *name =
		makeObjectName(RelationGetRelationName(parent), NULL, psprintf(INT64_FORMAT, shard->id));
	Oid relid = heap_create_with_catalog(
		name, get_namespace_oid(SW_PARTITION_SCHEMA, false), InvalidOid, InvalidOid, InvalidOid,
		InvalidOid, sw_catalog_owner(), InvalidOid, inherited_columns(parent), NIL,
		RELKIND_FOREIGN_TABLE, RELPERSISTENCE_PERMANENT, false, false, ONCOMMIT_NOOP, (Datum) 0,
		false, false, true, InvalidOid, NULL);
	PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);

	store_foreign_table(relid, sw_catalog_node(shard->node_id)->server);
	CommandCounterIncrement();

	/* A cascade should name the parent's column alone. The tree is built again after it. */
	deleteDependencyRecordsForClass(RelationRelationId, relid, TypeRelationId, DEPENDENCY_NORMAL);
	deleteDependencyRecordsForClass(RelationRelationId, relid, CollationRelationId,
									DEPENDENCY_NORMAL);

	Relation partition = table_open(relid, AccessExclusiveLock);

	bound->strategy = PARTITION_STRATEGY_HASH;
	bound->modulus = table->shard_count;
	bound->remainder = shard->index;
	bound->location = -1;
	StorePartitionBound(partition, parent, bound);
	table_close(partition, NoLock);
	return relid;
}

SwEstimate
sw_tree_estimate(Oid relid)
{
	Form_pg_class form = sw_system_form(RELOID, relid);

	return (SwEstimate){form->reltuples, form->relpages};
}

void
sw_tree_add_partitions(Oid relid)
{
	const SwTable *table = sw_catalog_table(relid);
	ObjectAddress whole = {RelationRelationId, relid, 0};
	Relation parent = table_open(relid, NoLock);
	List *partitions = NIL;
	ListCell *cell;

	for (int i = 0; i < table->shard_count; i++)
		partitions = lappend_oid(partitions, create_partition(parent, table, &table->shards[i]));

	/* Storing a bound reads those of all attached partitions, so attach none until now. */
	foreach(cell, partitions)
	{
		ObjectAddress partition = {RelationRelationId, lfirst_oid(cell), 0};

		StoreSingleInheritance(partition.objectId, relid, 1);
		recordDependencyOn(&partition, &whole, DEPENDENCY_AUTO);
	}
	table_close(parent, NoLock);
	sw_catalog_changed(relid);
}

void
sw_tree_drop_partitions(Oid relid)
{
	drop_quietly(find_inheritance_children(relid, AccessExclusiveLock), 0);
}

void
sw_tree_build(Oid relid, SwEstimate estimate)
{
	const SwTable *table = sw_catalog_table(relid);

	sw_relay_install(relid);

	Oid toast = sw_tree_drop_files(relid, sw_tree_indexes(relid), estimate);

	if (OidIsValid(toast))
	{
		deleteDependencyRecordsFor(RelationRelationId, toast, false);
		CommandCounterIncrement();
		drop_quietly(list_make1_oid(toast), 0);
	}

	Relation parent = table_open(relid, NoLock);

	store_key(parent, table);
	table_close(parent, NoLock);
	sw_tree_add_partitions(relid);
}

/* Leaves an empty ordinary table, on which PostgreSQL allows all that it allows on any table. */
void
sw_tree_strip(Oid relid)
{
	List *index_ids = sw_tree_indexes(relid);

	sw_tree_drop_partitions(relid);
	sw_relay_remove(relid);
	RemovePartitionKeyByRelId(relid);
	sw_tree_create_files(relid, index_ids);
}

/* PostgreSQL does not look for the children of a table that is said to have none. */
void
sw_tree_hide(Oid relid)
{
	SetRelationHasSubclass(relid, false);
	CommandCounterIncrement();
}

static void
inherit_column(Relation attributes, CatalogIndexState indexes, HeapTuple of_parent, Oid partition)
{
	HeapTuple row = heap_copytuple(of_parent);
	Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(row);

	column->attrelid = partition;
	column->attislocal = column->attnotnull = column->atthasdef = false;
	column->attinhcount = 1;
	CatalogTupleInsertWithInfo(attributes, row, indexes);
}

void
sw_tree_show(Oid relid, int old_column_count)
{
	SetRelationHasSubclass(relid, true);
	CommandCounterIncrement();

	int16 count = ((Form_pg_class) sw_system_form(RELOID, relid))->relnatts;
	List *partitions =
		count > old_column_count ? find_inheritance_children(relid, AccessExclusiveLock) : NIL;
	Relation attributes = table_open(AttributeRelationId, RowExclusiveLock);
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	CatalogIndexState attribute_indexes = CatalogOpenIndexes(attributes);
	CatalogIndexState class_indexes = CatalogOpenIndexes(classes);
	ListCell *cell;

	foreach(cell, partitions)
	{
		HeapTuple row = sw_system_row(RELOID, lfirst_oid(cell));

		for (int attnum = old_column_count + 1; attnum <= count; attnum++)
			inherit_column(attributes, attribute_indexes,
						   SearchSysCacheCopyAttNum(relid, (int16) attnum), lfirst_oid(cell));
		((Form_pg_class) GETSTRUCT(row))->relnatts = count;
		CatalogTupleUpdateWithInfo(classes, &row->t_self, row, class_indexes);
	}
	CatalogCloseIndexes(class_indexes);
	CatalogCloseIndexes(attribute_indexes);
	table_close(classes, RowExclusiveLock);
	table_close(attributes, RowExclusiveLock);
	CommandCounterIncrement();
}

void
sw_tree_drop_column(Oid relid, int attnum)
{
	drop_quietly(find_inheritance_children(relid, AccessExclusiveLock), attnum);
}

Oid
sw_tree_parent(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE || !get_rel_relispartition(relid) ||
		get_rel_namespace(relid) != get_namespace_oid(SW_PARTITION_SCHEMA, true))
		return InvalidOid;
	return get_partition_parent(relid, true);
}

bool
sw_tree_is_changing(void)
{
	return changing;
}
