/*
 * Bringing a distributed table's rows to the coordinator while it is still being read.
 *
 * The rows and indexes are built in a twin. At the swap the stripped table and its indexes trade
 * their empty files for the twin's, and its toast table for the one that the rows point to.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/toasting.h"
#include "commands/cluster.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "parser/parse_utilcmd.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "convert.h"
#include "progress.h"
#include "tree.h"

/* The twin has no constraints: an index's file is the same without its own. */
static Oid
build_twin_index(Relation twin, Oid index_id)
{
	Relation index = index_open(index_id, AccessShareLock);
	AttrMap *same_columns = make_attrmap(RelationGetNumberOfAttributes(twin));

	for (int i = 0; i < same_columns->maplen; i++)
		same_columns->attnums[i] = (AttrNumber) (i + 1);

	IndexStmt *statement = generateClonedIndexStmt(NULL, index, same_columns, NULL);

	statement->unique &= index->rd_index->indisvalid && !index->rd_index->indisexclusion;
	statement->isconstraint = statement->primary = false;
	statement->deferrable = statement->initdeferred = false;
	statement->excludeOpNames = NIL;
	statement->reset_default_tblspc = true;
	sw_compat_forget_without_overlaps(statement);
	index_close(index, NoLock);

	Oid built = sw_compat_define_index(RelationGetRelid(twin), statement).objectId;

	CommandCounterIncrement();
	return built;
}

SwHome *
sw_home_build(const SwTable *table)
{
	SwHome *home = palloc0(sizeof(SwHome));
	Relation relation = table_open(table->relid, NoLock);
	ListCell *cell;

	sw_progress_phase(table->relid, SW_PHASE_CREATING);
	home->relid = table->relid;
	home->indexes = RelationGetIndexList(relation);
	home->twin = make_new_heap(table->relid, relation->rd_rel->reltablespace,
							   sw_storage_access_method(table->relid),
							   relation->rd_rel->relpersistence, ExclusiveLock);
	NewRelationCreateToastTable(home->twin, sw_storage_toast_options(table->relid));

	Relation twin = table_open(home->twin, AccessExclusiveLock);

	sw_progress_phase(table->relid, SW_PHASE_MOVING);
	sw_move(&(SwMove){.relation = relation, .from = table, .to_storage = twin});
	sw_progress_phase(table->relid, SW_PHASE_INDEXING);
	foreach(cell, home->indexes)
		home->twin_indexes =
			lappend_oid(home->twin_indexes, build_twin_index(twin, lfirst_oid(cell)));
	table_close(twin, NoLock);
	table_close(relation, NoLock);
	return home;
}

static Form_pg_class
fields_of(HeapTuple row)
{
	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for a relation whose files are swapped");
	return (Form_pg_class) GETSTRUCT(row);
}

static void
take_storage(Form_pg_class taker, const FormData_pg_class *giver)
{
	taker->relfilenode = giver->relfilenode;
	taker->reltablespace = giver->reltablespace;
	taker->reltoastrelid = giver->reltoastrelid;
	taker->relfrozenxid = giver->relfrozenxid;
	taker->relminmxid = giver->relminmxid;

	/* Only an index build has counted the twin's rows. */
	if (giver->reltuples < 0)
		return;
	taker->reltuples = giver->reltuples;
	taker->relpages = giver->relpages;
	taker->relallvisible = giver->relallvisible;
}

static void
pass_toast_table(Oid toast, Oid from, Oid to)
{
	if (OidIsValid(toast) &&
		changeDependencyFor(RelationRelationId, toast, RelationRelationId, from, to) != 1)
		elog(ERROR, "could not pass on toast table %u", toast);
}

/* Both files are new in this transaction, so each is synced or removed with it as it should be. */
static void
trade_storage(Oid relid, Oid twin)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple own_row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	HeapTuple twin_row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(twin));
	FormData_pg_class own = *fields_of(own_row);
	FormData_pg_class twins = *fields_of(twin_row);

	if (own.relam != twins.relam || own.relpersistence != twins.relpersistence)
		elog(ERROR, "relation %u and its twin are stored differently", relid);
	take_storage(fields_of(own_row), &twins);
	take_storage(fields_of(twin_row), &own);
	CatalogTupleUpdate(classes, &own_row->t_self, own_row);
	CatalogTupleUpdate(classes, &twin_row->t_self, twin_row);
	table_close(classes, RowExclusiveLock);
	pass_toast_table(own.reltoastrelid, relid, twin);
	pass_toast_table(twins.reltoastrelid, twin, relid);
}

static void
name_toast_table(Oid relid)
{
	Oid toast = fields_of(SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid)))->reltoastrelid;

	if (!OidIsValid(toast))
		return;
	RenameRelationInternal(toast_get_valid_index(toast, AccessExclusiveLock),
						   psprintf("pg_toast_%u_index", relid), true, true);
	RenameRelationInternal(toast, psprintf("pg_toast_%u", relid), true, false);
}

void
sw_home_swap(const SwHome *home)
{
	ListCell *index;
	ListCell *twin_index;

	CommandCounterIncrement();
	trade_storage(home->relid, home->twin);
	forboth(index, home->indexes, twin_index, home->twin_indexes)
		trade_storage(lfirst_oid(index), lfirst_oid(twin_index));
	CommandCounterIncrement();
	performDeletion(&(ObjectAddress){RelationRelationId, home->twin, 0}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	name_toast_table(home->relid);
	sw_store_note_refill(home->relid);
}
