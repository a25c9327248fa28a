/*
 * Making and dropping the hidden tables of global indexes.
 *
 * Such a table belongs to the catalog's owner and depends on its index, and the trigger that keeps
 * it depends on it in turn. Its row security lets nobody else at it, whatever roles they have.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "convert.h"
#include "events.h"
#include "keys.h"
#include "system_rows.h"
#include "unique.h"

/* A hidden table that is to be made or dropped. */
typedef struct Values
{
	char *name;
	Oid index_id;
	int shard_count;
} Values;

static void
pin_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static void
run(const char *sql)
{
	SPI_connect();
	if (SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "could not run: %s", sql);
	SPI_finish();
	CommandCounterIncrement();
}

static void
as_catalog_owner(void (*work)(const Values *values), const Values *values)
{
	int nest_level = NewGUCNestLevel();
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(sw_catalog_owner(), security | SECURITY_LOCAL_USERID_CHANGE);
	pin_setting("search_path", "pg_catalog, pg_temp");
	pin_setting("default_tablespace", "");
	pin_setting(SW_ALLOW_CHANGES_SETTING, "on");

	/* Users' event triggers must not run with these rights. */
	pin_setting("session_replication_role", "replica");
	work(values);
	AtEOXact_GUC(true, nest_level);
	SetUserIdAndSecContext(user, security);
}

static char *
values_name(const Values *values)
{
	return quote_qualified_identifier(SW_PARTITION_SCHEMA, values->name);
}

static Oid
values_id(const Values *values)
{
	return get_relname_relid(values->name, get_namespace_oid(SW_PARTITION_SCHEMA, false));
}

static char *
opclass_name(Oid opclass)
{
	Form_pg_opclass form = sw_system_form(CLAOID, opclass);

	return quote_qualified_identifier(get_namespace_name(form->opcnamespace),
									  NameStr(form->opcname));
}

static char *
print_creation(const SwUnique *unique, const char *name)
{
	Oid index_id = unique->index_id;
	StringInfoData columns;
	StringInfoData keys;

	initStringInfo(&columns);
	initStringInfo(&keys);
	for (int i = 0; i < unique->width; i++)
	{
		Oid collation = unique->collations[i];

		appendStringInfo(&columns, "value%d %s%s%s, ", i + 1,
						 format_type_with_typemod(unique->types[i], -1),
						 OidIsValid(collation) ? " COLLATE " : "",
						 OidIsValid(collation) ? generate_collation_name(collation) : "");
		appendStringInfo(&keys, "value%d %s, ", i + 1,
						 opclass_name(get_index_column_opclass(index_id, i + 1)));
	}
	return psprintf("CREATE TABLE %s (%shash int4) USING heap; "
					"ALTER TABLE %s ENABLE ROW LEVEL SECURITY; "
					"CREATE UNIQUE INDEX ON %s (%shash) NULLS %sDISTINCT",
					name, columns.data, name, name, keys.data, unique->nulls_equal ? "NOT " : "");
}

/* In a group of its own, it stands in the way of no change to another. */
static void
create_table(const Values *values)
{
	SwGroup group = {.shard_count = values->shard_count};
	SwConversion conversion = {.kind = SW_TABLE_DISTRIBUTED};

	run(print_creation(sw_unique_describe(values->index_id), values_name(values)));
	conversion.relid = values_id(values);
	conversion.key = sw_convert_find_key(conversion.relid, "hash", &group);
	conversion.placement = sw_colocation_choose(group, "none");
	sw_convert_tables(list_make1(&conversion), "CREATE INDEX");
}

static void
drop_table(const Values *values)
{
	run(psprintf("DROP TABLE %s", values_name(values)));
}

void
sw_keys_drop_values(Oid relid)
{
	as_catalog_owner(drop_table, &(Values){get_rel_name(relid)});
}

Oid
sw_keys_create_values(const SwTable *layout, Oid index_id, const char *suffix)
{
	Values values = {psprintf("%s%s", sw_unique_values_name(index_id), suffix), index_id,
					 layout->shard_count};

	as_catalog_owner(create_table, &values);
	return values_id(&values);
}

static void
depend_only_on(Oid class_id, Oid object_id, Oid relid)
{
	ObjectAddress dependent = {class_id, object_id, 0};
	ObjectAddress referenced = {RelationRelationId, relid, 0};

	deleteDependencyRecordsFor(class_id, object_id, false);
	recordDependencyOn(&dependent, &referenced, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* PostgreSQL records an index only for the trigger of a constraint, and there may be none. */
static void
link_to_index(Oid trigger_id, Oid index_id)
{
	HeapTuple row = sw_system_trigger(trigger_id);

	((Form_pg_trigger) GETSTRUCT(row))->tgconstrindid = index_id;
	sw_system_store_trigger(row);
}

static void
create_trigger(Oid relid, Oid index_id)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	Form_pg_constraint form = sw_system_constraint(get_index_constraint(index_id));

	statement->trigname = SW_UNIQUE_TRIGGER_NAME;
	statement->row = true;
	statement->timing = TRIGGER_TYPE_AFTER;
	statement->events = TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
	statement->deferrable = form != NULL && form->condeferrable;
	statement->initdeferred = form != NULL && form->condeferred;

	ObjectAddress trigger = CreateTriggerFiringOn(
		statement, NULL, relid, InvalidOid, statement->deferrable ? form->oid : InvalidOid,
		InvalidOid, sw_catalog_own_function("keep_unique"), InvalidOid, NULL, true, false,
		TRIGGER_FIRES_ALWAYS);

	CommandCounterIncrement();
	link_to_index(trigger.objectId, index_id);
	depend_only_on(TriggerRelationId, trigger.objectId, sw_unique_values_id(index_id));
}

static void
check_possible(Relation relation, Relation index)
{
	if (relation->rd_rel->relpersistence != RELPERSISTENCE_PERMANENT)
		sw_refuse(psprintf("unique index \"%s\" of an unlogged table must have its distribution "
						   "column",
						   RelationGetRelationName(index)),
				  "Add that column to the index, or make the table logged.");
	if (IndexRelationGetNumberOfKeyAttributes(index) == INDEX_MAX_KEYS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("cannot use more than %d columns in a unique index without the "
							   "distribution column",
							   INDEX_MAX_KEYS - 1)));
}

static void
announce(const SwTable *table, Oid index_id)
{
	char *name = get_rel_name(index_id);

	ereport(
		NOTICE,
		(errmsg("unique index \"%s\" is enforced across all workers", name),
		 errdetail("It lacks distribution column \"%s\", so its values are also kept in a hidden "
				   "table. A write that changes them takes one more round trip, and usually a "
				   "two-phase commit.",
				   get_attname(table->relid, table->key, false)),
		 errhint("Add that column to the index if values need to be unique only within it.")));
}

static void
create_values(const SwTable *table, Oid index_id, bool moved)
{
	LockRelationOid(table->relid, ShareRowExclusiveLock);
	if (!moved)
		sw_keys_require_all_rows(table->relid,
								 psprintf("build unique index \"%s\"", get_rel_name(index_id)));
	depend_only_on(RelationRelationId, sw_keys_create_values(table, index_id, ""), index_id);
	sw_unique_fill(index_id);
	announce(table, index_id);
}

/* On the workers it keeps its name. */
void
sw_keys_adopt_values(const SwTable *table, Oid index_id, Oid relid)
{
	RenameRelationInternal(relid, sw_unique_values_name(index_id), true, false);
	depend_only_on(RelationRelationId, relid, index_id);
	announce(table, index_id);
}

/* The indexes that have their trigger. With "drop", they have it no longer. */
static List *
visit_triggers(Oid relid, bool drop)
{
	List *triggers = sw_system_triggers_of(relid);
	Oid function = sw_catalog_own_function("keep_unique");
	List *index_ids = NIL;
	ListCell *cell;

	foreach(cell, triggers)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));
		ObjectAddress object = {TriggerRelationId, trigger->oid, 0};

		if (trigger->tgfoid != function)
			continue;
		index_ids = lappend_oid(index_ids, trigger->tgconstrindid);
		if (drop)
			performDeletion(&object, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	return index_ids;
}

void
sw_keys_spare_unique(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	List *family = sw_catalog_distributed_table(relid) != NULL
					   ? find_all_inheritors(relid, NoLock, NULL)
					   : NIL;
	ListCell *cell;

	foreach(cell, family)
		(void) visit_triggers(lfirst_oid(cell), true);
	CommandCounterIncrement();
}

static List *
global_indexes(Relation relation, const SwTable *table, const List *index_ids)
{
	List *global = NIL;
	ListCell *cell;

	foreach(cell, table != NULL && !table->is_root ? index_ids : NIL)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisvalid && sw_index_is_global(index, table))
		{
			check_possible(relation, index);
			global = lappend_oid(global, lfirst_oid(cell));
		}
		index_close(index, AccessShareLock);
	}
	return global;
}

List *
sw_keys_global_indexes(const SwTable *layout)
{
	Relation relation = table_open(layout->relid, NoLock);
	List *global = global_indexes(relation, layout, RelationGetIndexList(relation));

	table_close(relation, NoLock);
	return global;
}

void
sw_keys_sync_unique(Oid relid, bool moved)
{
	CommandCounterIncrement();

	const SwTable *table = sw_catalog_distributed_table(relid);
	Relation relation = table_open(relid, NoLock);
	List *index_ids = RelationGetIndexList(relation);
	List *global = global_indexes(relation, table, index_ids);
	ListCell *cell;

	table_close(relation, NoLock);
	foreach(cell, index_ids)
	{
		bool exists = OidIsValid(sw_unique_values_id(lfirst_oid(cell)));

		if (exists && !list_member_oid(global, lfirst_oid(cell)))
			sw_keys_drop_values(sw_unique_values_id(lfirst_oid(cell)));
		else if (!exists && list_member_oid(global, lfirst_oid(cell)))
			create_values(table, lfirst_oid(cell), moved);
	}

	List *unkept = global != NIL ? list_difference_oid(global, visit_triggers(relid, false)) : NIL;

	foreach(cell, unkept)
		create_trigger(relid, lfirst_oid(cell));
	if (table != NULL)
		sw_relay_install(relid);
}
