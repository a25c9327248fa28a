/*
 * Taking the files from a table and its indexes, which makes them partitioned, and giving them new
 * and empty ones.
 *
 * PostgreSQL never changes a relation's kind so. What its relcache and statistics remember of a
 * file must therefore be corrected here, also when the transaction rolls back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/multixact.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/catalog.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/storage.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "system_rows.h"
#include "tree.h"

static List *stripped_indexes = NIL; /* by this transaction, in its memory */
static List *lost_files = NIL;		 /* likewise, those whose lost file may have skipped WAL */

/*
 * An index's pending counters point back at its relcache entry. Opening it as a partitioned index
 * would drop only the pointer to them, and they would later write to a freed entry.
 */
static void
unlink_counters(Oid index_id)
{
	const PgStat_TableStatus *counters = find_tabstat_entry(index_id);

	if (counters != NULL && counters->relation != NULL)
		pgstat_unlink_relation(counters->relation);
}

/* A rollback makes stripped indexes partitioned again. */
static void
unlink_stripped_counters(void)
{
	ListCell *cell;

	foreach(cell, stripped_indexes)
		unlink_counters(lfirst_oid(cell));
}

/* The relation no longer has a new file that skips WAL, and no rollback can bring that back. */
static void
forget_new_file(Relation relation)
{
	relation->rd_firstRelfilelocatorSubid = relation->rd_newRelfilelocatorSubid =
		InvalidSubTransactionId;
}

static void
forget_lost_files(void)
{
	ListCell *cell;

	foreach(cell, lost_files)
	{
		Relation relation = try_relation_open(lfirst_oid(cell), AccessShareLock);

		if (relation == NULL)
			continue;
		if (!RELKIND_HAS_STORAGE(relation->rd_rel->relkind))
			forget_new_file(relation);
		relation_close(relation, NoLock);
	}
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		forget_lost_files();
	if (event == XACT_EVENT_ABORT)
		unlink_stripped_counters();
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		stripped_indexes = lost_files = NIL;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		unlink_stripped_counters();
}

void
sw_tree_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

static void
update_class_row(HeapTuple row)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);

	CatalogTupleUpdate(classes, &row->t_self, row);
	table_close(classes, RowExclusiveLock);
}

/* Returns the row of pg_class, for the caller to finish and store. */
static HeapTuple
drop_storage(Oid relid, char relkind)
{
	Relation relation = relation_open(relid, AccessExclusiveLock);

	RelationDropStorage(relation);
	if (relation->rd_firstRelfilelocatorSubid == GetCurrentSubTransactionId())
		forget_new_file(relation);
	else if (!XLogIsNeeded())
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		lost_files = lappend_oid(lost_files, relid);
		MemoryContextSwitchTo(caller);
	}
	relation_close(relation, NoLock);

	HeapTuple row = sw_system_row(RELOID, relid);
	Form_pg_class form = (Form_pg_class) GETSTRUCT(row);

	form->relkind = relkind;
	form->relfilenode = InvalidOid;
	return row;
}

/* The entry of an index with a new file is reloaded in place, and would still name that file. */
static void
forget_locators(const List *index_ids)
{
	ListCell *cell;

	foreach(cell, index_ids)
	{
		Relation index = relation_open(lfirst_oid(cell), NoLock);

		memset(&sw_relation_locator(index), 0, sizeof(sw_relation_locator(index)));
		relation_close(index, NoLock);
	}
}

Oid
sw_tree_drop_files(Oid relid, const List *index_ids, SwEstimate estimate)
{
	ListCell *cell;

	sw_storage_keep_toast_options(relid);
	foreach(cell, index_ids)
	{
		update_class_row(drop_storage(lfirst_oid(cell), RELKIND_PARTITIONED_INDEX));
		unlink_counters(lfirst_oid(cell));
	}

	HeapTuple row = drop_storage(relid, RELKIND_PARTITIONED_TABLE);
	Form_pg_class form = (Form_pg_class) GETSTRUCT(row);
	Oid toast = form->reltoastrelid;

	form->relam = InvalidOid;
	form->reltoastrelid = InvalidOid;
	form->relfrozenxid = InvalidTransactionId;
	form->relminmxid = InvalidMultiXactId;
	form->relhassubclass = true;
	form->reltuples = estimate.rows;
	form->relpages = estimate.pages;
	form->relallvisible = 0;
	update_class_row(row);
	CommandCounterIncrement();
	if (!XLogIsNeeded())
		forget_locators(index_ids);
	return toast;
}

static void
assign_storage(Oid relid, char relkind)
{
	HeapTuple row = sw_system_row(RELOID, relid);
	Form_pg_class form = (Form_pg_class) GETSTRUCT(row);

	form->relkind = relkind;
	form->relfilenode = GetNewRelFileNumber(form->reltablespace, NULL, form->relpersistence);
	if (relkind == RELKIND_RELATION)
	{
		form->relam = sw_storage_kept_access_method(relid);
		form->relfrozenxid = RecentXmin;
		form->relminmxid = GetOldestMultiXactId();
		form->relhassubclass = false;
	}
	update_class_row(row);
}

static Relation
create_storage(Oid relid)
{
	Relation relation = relation_open(relid, AccessExclusiveLock);
	char persistence = relation->rd_rel->relpersistence;
	TransactionId frozen_xid;
	MultiXactId oldest_multi;

	if (relation->rd_tableam != NULL)
		table_relation_set_new_filelocator(relation, &sw_relation_locator(relation), persistence,
										   &frozen_xid, &oldest_multi);
	else
		smgrclose(RelationCreateStorage(sw_relation_locator(relation), persistence, true));
	RelationAssumeNewRelfilelocator(relation);
	return relation;
}

void
sw_tree_create_files(Oid relid, const List *index_ids)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ListCell *cell;

	stripped_indexes = list_concat_unique_oid(stripped_indexes, index_ids);
	MemoryContextSwitchTo(caller);
	assign_storage(relid, RELKIND_RELATION);
	foreach(cell, index_ids)
		assign_storage(lfirst_oid(cell), RELKIND_INDEX);
	CommandCounterIncrement();

	Relation heap = create_storage(relid);

	foreach(cell, index_ids)
	{
		Relation index = create_storage(lfirst_oid(cell));

		index_build(heap, index, BuildIndexInfo(index), true, false);
		relation_close(index, NoLock);
	}
	relation_close(heap, NoLock);
	sw_storage_create_toast_table(relid);
}
