/*
 * Bringing the workers and the partition trees into line with the tables that a command changed.
 *
 * PostgreSQL ran the command on empty tables, so what it would have done to existing rows is done
 * here. Workers change what they hold in place if they can. Otherwise the rows pass through the
 * coordinator into new shards or replicas.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "nodes/value.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "convert.h"
#include "ddl.h"
#include "import.h"
#include "keys.h"
#include "move.h"
#include "partitions.h"
#include "set_trigger.h"

/* A watched table that is still there. */
typedef struct Alteration
{
	const SwTableWatch *watch;
	const SwTable *table; /* as it was */
	List *values;		  /* of SwNewValue */
	SwShape *after;		  /* unless its rows are written anew */
	bool rewrites;
	bool stripped;
	bool imported;
} Alteration;

/* What keeps workers from writing to the table alone: its live triggers, and local checks. */
static List *
list_duties(Oid relid, const SwShape *shape)
{
	Relation relation = table_open(relid, NoLock);
	const TriggerDesc *triggers = relation->trigdesc;
	List *duties = NIL;
	ListCell *cell;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (!OidIsValid(sw_trigger_relayed_by(trigger)))
			duties =
				lappend(duties, makeString(psprintf("%u %c", trigger->tgoid, trigger->tgenabled)));
	}
	foreach(cell, shape->local_checks)
		duties = lappend(duties, makeInteger((int) ((const SwPart *) lfirst(cell))->id));
	table_close(relation, NoLock);
	return duties;
}

SwTableWatch *
sw_follow_begin(Oid relid)
{
	SwTableWatch *watch = palloc0(sizeof(SwTableWatch));
	Relation relation = table_open(relid, NoLock);

	watch->before = sw_shape_of(relid);
	watch->schema = get_namespace_name(RelationGetNamespace(relation));
	watch->duties = list_duties(relid, watch->before);
	watch->estimate = sw_tree_estimate(relid);
	watch->old_columns = CreateTupleDescCopyConstr(RelationGetDescr(relation));
	table_close(relation, NoLock);
	return watch;
}

static void
check_key(const Alteration *alteration)
{
	const SwTable *table = alteration->table;

	if (table->key == InvalidAttrNumber)
		return;

	const SwPart *key = sw_shape_find(alteration->watch->before->columns, table->key);

	if (!SearchSysCacheExistsAttName(table->relid, get_attname(table->relid, table->key, false)))
		sw_refuse(psprintf("cannot drop distribution column %s of table \"%s\"", key->name,
						   get_rel_name(table->relid)),
				  "Choose another with alter_distributed_table(), or call undistribute_table().");

	const char *refusal = sw_types_key_refusal(get_atttype(table->relid, table->key));

	if (refusal != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot give distribution column %s this type", key->name),
						errdetail_internal("%s", refusal),
						errhint("Choose another column with alter_distributed_table() first.")));
}

/* An imported table may be in another schema on its server, and stays there until it is moved. */
static void
record_name(const SwTableWatch *watch)
{
	const SwTable *table = watch->before->table;
	SwRemoteName name = {get_namespace_name(get_rel_namespace(table->relid)),
						 get_rel_name(table->relid)};

	if (strcmp(name.schema, watch->schema) == 0)
		name.schema = table->remote.schema;
	if (strcmp(name.schema, table->remote.schema) != 0 ||
		strcmp(name.name, table->remote.name) != 0)
	{
		sw_store_rename_table(table, &name);
		sw_import_make_way_for_rename(table->relid);
	}
}

static void
decide(List *scripts, Alteration *alteration)
{
	Oid relid = alteration->table->relid;

	if (alteration->watch->hidden)
		sw_tree_show(relid, alteration->watch->old_columns->natts);
	check_key(alteration);
	alteration->imported = sw_import_is_imported(alteration->table);
	sw_eligible_check_table(relid, alteration->table->kind);
	alteration->values = sw_values_of(alteration->watch);
	alteration->rewrites = sw_values_change_key(alteration->watch);
	if (alteration->rewrites)
		return;
	record_name(alteration->watch);
	sw_objects_provide(scripts, relid);
	sw_eligible_check_parts(sw_catalog_table(relid));
	alteration->after = sw_shape_of(relid);
	if (alteration->watch->commands == NIL &&
		list_length(alteration->after->columns) < list_length(alteration->watch->before->columns))
		sw_import_refuse_column_cascade(alteration->table);
	if (list_difference(list_duties(relid, alteration->after), alteration->watch->duties) != NIL)
		sw_partitions_lock_ancestors(relid, ExclusiveLock);
	alteration->rewrites =
		!sw_values_ship(alteration->watch, alteration->values, alteration->after);
}

/* A worker changes the columns of a whole hierarchy or of none of it. */
static const Alteration *
spread_rewrite(const List *alterations)
{
	const Alteration *root = NULL;
	bool rewrites = false;
	ListCell *cell;

	foreach(cell, alterations)
	{
		const Alteration *alteration = lfirst(cell);

		if (root == NULL && alteration->table->is_root && alteration->watch->commands != NIL)
			root = alteration;
		rewrites = rewrites || alteration->rewrites;
	}
	if (root == NULL || !rewrites)
		return NULL;
	foreach(cell, alterations)
	{
		Alteration *alteration = lfirst(cell);

		alteration->rewrites = alteration->rewrites || alteration->watch->commands != NIL;
	}
	return root;
}

void
sw_follow_outdate_snapshots(Oid relid)
{
	const SwTable *table = sw_catalog_table(relid);

	/* They are told by who last wrote the layout. */
	sw_store_rename_table(table, &table->remote);
}

static void
reload_replicas(List *scripts, const Alteration *alteration)
{
	Relation relation = table_open(alteration->table->relid, NoLock);
	SwShape *shape = sw_shape_of(alteration->table->relid);

	sw_diff_drop(scripts, alteration->table);
	sw_diff_create(scripts, shape);
	sw_scripts_run(scripts);
	sw_move_to_replicas(relation, sw_scripts_node_ids(scripts));
	sw_diff_complete(scripts, shape);
	table_close(relation, NoLock);

	/* Older snapshots would find the new replicas empty. */
	sw_follow_outdate_snapshots(alteration->table->relid);
}

static void
rewrite(List *scripts, Alteration *alteration, bool with_root)
{
	const SwTableWatch *watch = alteration->watch;
	Oid relid = alteration->table->relid;

	if (alteration->table->kind == SW_TABLE_REFERENCE)
	{
		reload_replicas(scripts, alteration);
		return;
	}

	sw_partitions_lock_ancestors(relid, AccessExclusiveLock);
	if (!alteration->stripped)
		sw_tree_strip(relid);
	alteration->stripped = true;
	sw_scripts_run(scripts);
	sw_convert_rewrite(watch->before, watch->old_columns, alteration->values);
	if (with_root)
		return;
	sw_diff_attach(scripts, sw_shape_of(relid));
	sw_partitions_note_new_rows(relid);
}

static void
change_rows(List *scripts, const List *alterations)
{
	const Alteration *root = spread_rewrite(alterations);
	List *befores = NIL;
	List *afters = NIL;
	ListCell *cell;

	foreach(cell, alterations)
	{
		Alteration *alteration = lfirst(cell);

		if (!alteration->rewrites)
		{
			befores = lappend(befores, unconstify(SwShape *, alteration->watch->before));
			afters = lappend(afters, alteration->after);
		}
		else if (!alteration->table->is_root)
			rewrite(scripts, alteration, root != NULL);
	}
	if (root != NULL)
	{
		sw_scripts_run(scripts);
		sw_partitions_rejoin(root->table);
	}
	sw_diff_alter_all(scripts, befores, afters);
}

static void
require_no_rows(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	TableScanDesc scan = table_beginscan(relation, snapshot, 0, NULL);

	if (table_scan_getnextslot(scan, ForwardScanDirection, slot))
		sw_refuse(psprintf("cannot write to table \"%s\" while it is being altered",
						   RelationGetRelationName(relation)),
				  "Write to it in a statement of its own.");
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(relation, NoLock);
}

/* A cascade drops a column from the parent alone, as does a statement that sees no partitions. */
static void
drop_columns_of_partitions(const Alteration *alteration)
{
	ListCell *cell;

	foreach(cell, alteration->watch->before->columns)
	{
		const SwPart *column = lfirst(cell);

		if (sw_shape_find(alteration->after->columns, column->id) == NULL)
			sw_tree_drop_column(alteration->table->relid, (int) column->id);
	}
}

static void
rebuild_tree(const Alteration *alteration)
{
	const SwTable *table = alteration->table;

	if (alteration->stripped)
	{
		require_no_rows(table->relid);
		sw_tree_build(table->relid, alteration->watch->estimate);
	}
	else if (table->kind == SW_TABLE_DISTRIBUTED && !table->is_root)
		drop_columns_of_partitions(alteration);
	sw_catalog_changed(table->relid);
}

static void
follow_drop(List *scripts, const SwShape *shape, bool by_name)
{
	const SwTable *table = shape->table;

	if (by_name || !sw_import_release(scripts, shape))
		sw_diff_drop(scripts, table);
	sw_store_remove_table(table->layout_id);
	if (table->kind == SW_TABLE_DISTRIBUTED)
		sw_colocation_leave(table->colocation_id);
}

static int
compare_depths(const ListCell *left, const ListCell *right)
{
	return ((const Alteration *) lfirst(left))->watch->before->depth -
		   ((const Alteration *) lfirst(right))->watch->before->depth;
}

static void
follow_drops(List *scripts, List *dropped, bool by_name)
{
	ListCell *cell;

	list_sort(dropped, compare_depths);
	foreach(cell, dropped)
		sw_import_follow_parent(((const Alteration *) lfirst(cell))->watch->before);

	/* Partitions first: an imported one may outlive its parent on the server. */
	for (int i = list_length(dropped) - 1; i >= 0; i--)
		follow_drop(scripts, ((const Alteration *) list_nth(dropped, i))->watch->before, by_name);
}

void
sw_follow_finish(const List *watches, bool dropped_by_name)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	List *alterations = NIL;
	List *dropped = NIL;
	ListCell *cell;

	foreach(cell, watches)
	{
		Alteration *alteration = palloc0(sizeof(Alteration));

		alteration->watch = lfirst(cell);
		alteration->table = alteration->watch->before->table;
		alteration->stripped = alteration->watch->stripped;
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(alteration->table->relid)))
			alterations = lappend(alterations, alteration);
		else
			dropped = lappend(dropped, alteration);
	}

	follow_drops(scripts, dropped, dropped_by_name);
	list_sort(alterations, compare_depths);
	foreach(cell, alterations)
		decide(scripts, lfirst(cell));
	change_rows(scripts, alterations);
	foreach(cell, alterations)
	{
		const Alteration *alteration = lfirst(cell);

		rebuild_tree(alteration);
		if (alteration->rewrites && alteration->imported)
			sw_import_carry_over(scripts, alteration->table->relid);
	}
	sw_scripts_run(scripts);
	foreach(cell, alterations)
	{
		const Alteration *alteration = lfirst(cell);

		if (!alteration->rewrites)
			sw_validate_checks(alteration->watch->before, alteration->after);
		sw_keys_sync_unique(alteration->table->relid, alteration->rewrites);
	}
}
