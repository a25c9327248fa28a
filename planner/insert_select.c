/*
 * Lets workers run an INSERT .. SELECT alone, when each new row belongs where its source row is.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "deparse.h"
#include "fragment.h"
#include "function.h"
#include "modify.h"
#include "planner.h"
#include "prune.h"
#include "set_trigger.h"
#include "ship.h"

typedef struct Insert
{
	const SwSelect *select;
	Oid relid;
	char *columns;
	const char *conflict;
} Insert;

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	const Insert *insert = linitial(path->custom_private);
	SwRemoteQuery remote = {.command = CMD_INSERT, .flags = SW_QUERY_WHOLE | SW_QUERY_ALONE};
	SwTemplate *sql = &remote.sql;

	if (sw_prune_singles(insert->select->from->spread.pruning) == NIL)
		remote.flags |= SW_QUERY_SIGNALS;
	sw_select_build_query(root, insert->select, &remote);
	llast(sql->pieces) = makeString(psprintf("%s%s", strVal(llast(sql->pieces)), insert->conflict));
	linitial(sql->pieces) = makeString(psprintf(" AS " SW_TABLE_ALIAS "0 (%s) %s", insert->columns,
												strVal(linitial(sql->pieces))));
	sql->pieces = lcons(makeString("INSERT INTO "), sql->pieces);
	sql->gaps = lcons_int(list_length(sql->relids), sql->gaps);
	sql->relids = lappend_oid(sql->relids, insert->relid);

	Plan *plan = (Plan *) sw_remote_query_plan(&remote);

	plan->targetlist = tlist;
	return plan;
}

static const CustomPathMethods path_methods = {.CustomName = SW_SCAN_NODE_NAME,
											   .PlanCustomPath = make_plan};

static Node *
value_of(PlannerInfo *root, int attnum)
{
	return (Node *) get_tle_by_resno(root->processed_tlist, (AttrNumber) attnum)->expr;
}

static Insert *
make_insert(PlannerInfo *root, SwSelect *select, Relation relation)
{
	List *written = sw_ship_written_columns(relation);
	Insert *insert = palloc(sizeof(Insert));
	List *outputs = NIL;
	StringInfoData columns;
	ListCell *cell;

	initStringInfo(&columns);
	foreach(cell, written)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), lfirst_int(cell) - 1);

		appendStringInfo(&columns, "%s%s", outputs != NIL ? ", " : "",
						 quote_identifier(NameStr(column->attname)));
		outputs = lappend(outputs, sw_whole_without_length_cast(value_of(root, column->attnum)));
	}
	*insert = (Insert){select, RelationGetRelid(relation), columns.data, ""};
	if (root->parse->onConflict != NULL)
		insert->conflict = sw_modify_plain_conflict_sql(root->parse, relation);
	return insert->conflict != NULL && sw_upper_complete(root, select, outputs) ? insert : NULL;
}

/* The triggers of DO UPDATE are looked at with that clause. */
void
sw_insert_select_add_path(PlannerInfo *root, SwSelect *select, RelOptInfo *final)
{
	const Query *query = root->parse;
	const SwSpread *spread = &select->from->spread;
	const SwTable *table =
		sw_catalog_distributed_table(rt_fetch(query->resultRelation, query->rtable)->relid);

	if (table == NULL || table->colocation_id != spread->table->colocation_id ||
		query->returningList != NIL || query->withCheckOptions != NIL ||
		root->glob->subplans != NIL || root->parent_root != NULL ||
		(table->key != InvalidAttrNumber &&
		 !sw_spread_has_key(spread->group_keys, value_of(root, table->key))))
		return;

	/* A worker reads under a later snapshot than a function's here. */
	if (sw_function_any_reads_tables((Node *) root->parse))
		return;

	Relation relation = table_open(table->relid, NoLock);
	Insert *insert =
		!sw_trigger_any_applies(relation, CMD_INSERT, NULL) && sw_ship_worker_enforces_all(relation)
			? make_insert(root, select, relation)
			: NULL;

	table_close(relation, NoLock);
	if (insert == NULL)
		return;

	/* Nothing is returned, but the planner expects a column for each of the query's. */
	PathTarget *unused = create_empty_pathtarget();

	for (int i = 0; i < list_length(root->processed_tlist); i++)
		add_column_to_pathtarget(unused, (Expr *) makeBoolConst(false, true), 0);

	CustomPath *path = (CustomPath *) sw_select_path(final, select, unused, NIL);

	path->flags = 0;
	path->custom_private = list_make1(insert);
	path->methods = &path_methods;
	sw_upper_add_path(final, select, &path->path);
}
