/*
 * What the planner must know of a table that the user has partitioned.
 *
 * Workers have the root too, so it is planned as any distributed table is, and they do the pruning.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "hierarchy.h"
#include "root.h"

/* The field means something only for a reference to a WITH query, and copies keep it. */
#define IS_PREPARED(range) ((range)->self_reference)

typedef struct Replacement
{
	int varno;
	Index levels_up;
	Oid row_type;
} Replacement;

static Node *
replace_tableoid(Node *node, Replacement *replacement)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Replacement inner = *replacement;

		inner.levels_up++;
		return (Node *) query_tree_mutator((Query *) node, replace_tableoid, &inner, 0);
	}

	Var *var = (Var *) node;

	if (!IsA(node, Var) || var->varno != replacement->varno ||
		var->varlevelsup != replacement->levels_up || var->varattno != TableOidAttributeNumber)
		return expression_tree_mutator(node, replace_tableoid, replacement);

	Var *row = copyObject(var);

	row->varattno = row->varattnosyn = InvalidAttrNumber;
	row->vartype = replacement->row_type;
	return (Node *) makeFuncExpr(sw_catalog_own_function("partition_of"), OIDOID, list_make1(row),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static bool
uses_tableoid(Query *query, RangeTblEntry *range)
{
	const SwCompatPermissions *used = sw_compat_permissions(query, range);

	return used != NULL &&
		   bms_is_member(TableOidAttributeNumber - FirstLowInvalidHeapAttributeNumber,
						 used->selectedCols);
}

void
sw_root_prepare(Query *query)
{
	for (int varno = 1; varno <= list_length(query->rtable); varno++)
	{
		RangeTblEntry *range = list_nth(query->rtable, varno - 1);

		if (range->rtekind != RTE_RELATION || range->relkind != RELKIND_PARTITIONED_TABLE)
			continue;

		const SwTable *table = sw_catalog_table(range->relid);

		if (table == NULL || !table->is_root)
			continue;

		IS_PREPARED(range) = true;

		/* With ONLY it has no rows. */
		if (!range->inh && !(query->commandType == CMD_INSERT && query->resultRelation == varno))
			range->securityQuals = lcons(makeBoolConst(false, false), range->securityQuals);
		if (uses_tableoid(query, range))
		{
			Replacement replacement = {varno, 0, get_rel_type_id(range->relid)};

			(void) query_tree_mutator(query, replace_tableoid, &replacement, QTW_DONT_COPY_QUERY);
		}
	}
}

void
sw_root_check_prepared(Query *query, RangeTblEntry *range)
{
	if (sw_catalog_table(range->relid)->is_root && !IS_PREPARED(range) &&
		(!range->inh || uses_tableoid(query, range)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot use ONLY or tableoid on partitioned table \"%s\" in an "
							   "inlined SQL function",
							   get_rel_name(range->relid)),
						errhint("Declare the function VOLATILE, or write it in PL/pgSQL.")));
}

Form_pg_class
sw_root_class_of(Oid partition)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));

	/* It may be on its way out, in which case it counts as having nothing. */
	return row != NULL ? (Form_pg_class) GETSTRUCT(row) : palloc0(sizeof(FormData_pg_class));
}

Bitmapset *
sw_root_pass_down(Oid root, Oid partition, const Bitmapset *columns)
{
	Bitmapset *passed = NULL;

	for (int attnum = 0; (attnum = bms_next_member(columns, attnum)) > 0;)
		passed = bms_add_member(
			passed, get_attnum(partition, get_attname(root, (AttrNumber) attnum, false)));
	return passed;
}

bool
sw_root_may_move_rows(Oid root, const Bitmapset *assigned)
{
	List *members = sw_hierarchy_members(root, NoLock);
	bool moves = false;
	ListCell *cell;

	foreach(cell, members)
	{
		if (moves || !sw_hierarchy_is_partitioned(lfirst_oid(cell)))
			continue;

		Relation level = table_open(lfirst_oid(cell), AccessShareLock);
		Bitmapset *columns = sw_root_pass_down(root, lfirst_oid(cell), assigned);

		for (int attnum = 0; !moves && (attnum = bms_next_member(columns, attnum)) > 0;)
			moves = has_partition_attrs(
				level, bms_make_singleton(attnum - FirstLowInvalidHeapAttributeNumber), NULL);
		table_close(level, NoLock);
	}
	return moves;
}
