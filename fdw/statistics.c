/*
 * Stores a distributed table's statistics as those of an ordinary table.
 *
 * ANALYZE files what it finds for a partitioned table under "inherited". The planner sees the table
 * without its partitions, and would look in vain. So the rows of pg_statistic and of extended
 * statistics are refiled before the transaction ends, and PostgreSQL's own rules then decide who
 * may use them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_statistic_ext_data.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/attoptcache.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "statistics.h"

/* In the transaction's memory. */
static List *unsettled = NIL;

/* Puts the changed copy of a row in the place of the outdated row, if there is one. */
static void
refile(Oid catalog_id, HeapTuple changed, HeapTuple outdated)
{
	Relation catalog = table_open(catalog_id, RowExclusiveLock);

	if (outdated != NULL)
		CatalogTupleDelete(catalog, &outdated->t_self);
	CatalogTupleUpdate(catalog, &changed->t_self, changed);
	table_close(catalog, RowExclusiveLock);
}

static HeapTuple
copy_column_row(Oid relid, AttrNumber attnum, bool inherited)
{
	return SearchSysCacheCopy3(STATRELATTINH, ObjectIdGetDatum(relid), Int16GetDatum(attnum),
							   BoolGetDatum(inherited));
}

static void
refile_column(Oid relid, AttrNumber attnum)
{
	HeapTuple row = copy_column_row(relid, attnum, true);

	if (row == NULL)
		return;

	Form_pg_statistic form = (Form_pg_statistic) GETSTRUCT(row);
	const AttributeOpts *options = get_attribute_options(relid, attnum);

	form->stainherit = false;
	if (options != NULL && options->n_distinct != 0)
		form->stadistinct = (float4) options->n_distinct;
	refile(StatisticRelationId, row, copy_column_row(relid, attnum, false));
}

static HeapTuple
copy_extended_row(Oid object, bool inherited)
{
	return SearchSysCacheCopy2(STATEXTDATASTXOID, ObjectIdGetDatum(object),
							   BoolGetDatum(inherited));
}

static void
refile_extended(Oid object)
{
	HeapTuple row = copy_extended_row(object, true);

	if (row == NULL)
		return;
	((Form_pg_statistic_ext_data) GETSTRUCT(row))->stxdinherit = false;
	refile(StatisticExtDataRelationId, row, copy_extended_row(object, false));
}

static void
refile_table(Oid relid)
{
	Relation relation = try_table_open(relid, AccessShareLock);
	ListCell *cell;

	/* A subtransaction that created the table may have been rolled back. */
	if (relation == NULL)
		return;

	List *objects = RelationGetStatExtList(relation);

	for (int i = 1; i <= RelationGetNumberOfAttributes(relation); i++)
		refile_column(relid, (AttrNumber) i);
	foreach(cell, objects)
		refile_extended(lfirst_oid(cell));
	CacheInvalidateRelcache(relation);
	table_close(relation, NoLock);
}

void
sw_statistics_expect(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	unsettled = list_append_unique_oid(unsettled, relid);
	MemoryContextSwitchTo(caller);
}

void
sw_statistics_settle(void)
{
	ListCell *cell;

	if (unsettled == NIL)
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, unsettled)
		refile_table(lfirst_oid(cell));
	PopActiveSnapshot();
	CommandCounterIncrement();
	unsettled = NIL;
}

/* ANALYZE of several tables commits after each. */
static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		sw_statistics_settle();
	else
		unsettled = NIL;
}

void
sw_statistics_gather_here(Oid relid)
{
	VacuumParams params = {.options = VACOPT_ANALYZE, .log_min_duration = -1};
	Relation relation = table_open(relid, NoLock);
	Oid user;
	int security_context;

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(relation->rd_rel->relowner,
						   security_context | SECURITY_RESTRICTED_OPERATION);
	table_close(relation, NoLock);

	analyze_rel(relid, NULL, &params, NIL, true, GetAccessStrategy(BAS_VACUUM));
	SetUserIdAndSecContext(user, security_context);
	CommandCounterIncrement();
	sw_statistics_settle();
}

/* Sampling a distributed table analyzes its shards too. */
void
sw_statistics_gather(Oid relid)
{
	sw_statistics_gather_here(relid);
	if (get_rel_relkind(relid) == RELKIND_RELATION)
		sw_sample_analyze_workers(sw_catalog_table(relid));
}

void
sw_statistics_forget_size(Oid relid)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	((Form_pg_class) GETSTRUCT(row))->reltuples = -1;
	CatalogTupleUpdate(catalog, &row->t_self, row);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

void
sw_statistics_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
}
