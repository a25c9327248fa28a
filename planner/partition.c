/*
 * Lets a foreign partition be read, as a view of its parent would be.
 *
 * It becomes a subquery for the parent's rows in that shard, so the parent's privileges and
 * policies apply and its own count for nothing.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "compat.h"
#include "planner.h"

static Oid
parent_of(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE || !get_rel_relispartition(relid))
		return InvalidOid;

	Oid parent = get_partition_parent(relid, true);

	return sw_catalog_distributed_table(parent) != NULL ? parent : InvalidOid;
}

static PartitionBoundSpec *
bound_of(Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool isnull = true;
	Datum bound = row ? SysCacheGetAttr(RELOID, row, Anum_pg_class_relpartbound, &isnull) : 0;

	if (isnull)
		elog(ERROR, "could not find the partition bound of relation %u", relid);

	PartitionBoundSpec *spec = stringToNode(TextDatumGetCString(bound));

	ReleaseSysCache(row);
	return spec;
}

static Const *
make_word(Oid type, Datum value)
{
	return makeConst(type, -1, InvalidOid, sizeof(int32), value, false, true);
}

static Node *
make_shard_test(const SwTable *table, const PartitionBoundSpec *bound)
{
	if (table->key == InvalidAttrNumber)
		return NULL;

	List *args = list_make4(
		make_word(OIDOID, ObjectIdGetDatum(table->relid)),
		make_word(INT4OID, Int32GetDatum(bound->modulus)),
		make_word(INT4OID, Int32GetDatum(bound->remainder)),
		makeVar(1, table->key, table->key_type, table->key_typmod, table->key_collation, 0));

	return (Node *) makeFuncExpr(F_SATISFIES_HASH_PARTITION, BOOLOID, args, InvalidOid,
								 table->key_collation, COERCE_EXPLICIT_CALL);
}

static bool
is_selected(const Bitmapset *selected, AttrNumber attnum)
{
	return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, selected);
}

/* Adds an output for each column of the partition, and returns the parent's columns in use. */
static Bitmapset *
add_outputs(Query *select, Relation partition, Oid parent, const Bitmapset *selected)
{
	TupleDesc columns = RelationGetDescr(partition);
	Bitmapset *used = NULL;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		Expr *expr = (Expr *) makeNullConst(INT4OID, -1, InvalidOid);

		if (!column->attisdropped)
		{
			AttrNumber attnum = get_attnum(parent, NameStr(column->attname));

			expr = (Expr *) makeVar(1, attnum, column->atttypid, column->atttypmod,
									column->attcollation, 0);
			if (is_selected(selected, column->attnum) || is_selected(selected, InvalidAttrNumber))
				used = bms_add_member(used, attnum - FirstLowInvalidHeapAttributeNumber);
		}
		select->targetList =
			lappend(select->targetList, makeTargetEntry(expr, column->attnum,
														pstrdup(NameStr(column->attname)), false));
	}
	return used;
}

void
sw_partition_expand(Query *query, RangeTblEntry *range)
{
	Oid parent_id = parent_of(range->relid);

	if (!OidIsValid(parent_id))
		return;

	SwCompatPermissions *wanted = sw_compat_permissions(query, range);
	int lowest = bms_next_member(wanted->selectedCols, -1);

	if (wanted->requiredPerms != ACL_SELECT ||
		(lowest >= 0 && lowest + FirstLowInvalidHeapAttributeNumber < 0))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("shard \"%s\" can only be read, and only its own columns",
							   get_rel_name(range->relid)),
						errhint("Use table \"%s\" instead.", get_rel_name(parent_id))));

	Relation partition = table_open(range->relid, NoLock);
	Relation parent = table_open(parent_id, AccessShareLock);
	ParseState *state = make_parsestate(NULL);
	Query *select = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);
	RangeTblEntry *parent_range =
		addRangeTableEntryForRelation(state, parent, AccessShareLock, NULL, true, true)->p_rte;

	reference->rtindex = 1;
	select->commandType = CMD_SELECT;
	select->canSetTag = true;
	select->rtable = state->p_rtable;
	sw_compat_take_permissions(select, state);
	select->jointree =
		makeFromExpr(list_make1(reference),
					 make_shard_test(sw_catalog_table(parent_id), bound_of(range->relid)));

	SwCompatPermissions *needed = sw_compat_permissions(select, parent_range);

	needed->checkAsUser = wanted->checkAsUser;
	needed->selectedCols = add_outputs(select, partition, parent_id, wanted->selectedCols);
	sw_compat_drop_permissions(range);
	table_close(parent, NoLock);
	table_close(partition, NoLock);

	range->rtekind = RTE_SUBQUERY;
	range->subquery = linitial(QueryRewrite(select));
	range->inh = false;
	query->hasRowSecurity |= range->subquery->hasRowSecurity;
}
