/*
 * Shows pg_dump each sharded table as an ordinary table with a security label, and acts on such a
 * label when a dump is restored.
 *
 * pg_dump skips the rows of a partitioned table, so its queries on the system catalogs are changed
 * to go through the functions of sql/80_backup.sql. The labels are never stored.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_seclabel.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "backup.h"
#include "convert.h"
#include "shape.h"

#define LABEL_PROVIDER SW_EXTENSION_NAME

PG_FUNCTION_INFO_V1(sw_is_vouched);
PG_FUNCTION_INFO_V1(sw_name_group);

static planner_hook_type next_planner = NULL;

static Query *disguise_query(Query *query, const List *outer_levels);

/* By the settings that it always makes; users change its application name. */
static bool
is_pg_dump(void)
{
	return XactReadOnly && IsolationUsesXactSnapshot() && namespace_search_path[0] == '\0' &&
		   strcmp(GetConfigOption("synchronize_seqscans", false, false), "off") == 0;
}

static const char *
function_for_column(AttrNumber column)
{
	switch (column)
	{
		case Anum_pg_class_relkind:
			return "dumped_kind";
		case Anum_pg_class_relam:
			return "dumped_access_method";
		case Anum_pg_class_reloptions:
			return "dumped_options";
		default:
			return NULL;
	}
}

static Var *
sibling_column(const Var *var, AttrNumber column, Oid type)
{
	Var *sibling = copyObject(unconstify(Var *, var));

	sibling->varattno = sibling->varattnosyn = column;
	sibling->vartype = type;
	sibling->varcollid = InvalidOid;
	return sibling;
}

static Node *
disguise_class_column(Var *var)
{
	const char *function = function_for_column(var->varattno);

	if (function == NULL)
		return (Node *) var;

	List *args = list_make3(sibling_column(var, Anum_pg_class_oid, OIDOID),
							sibling_column(var, Anum_pg_class_relkind, CHAROID), var);

	return (Node *) makeFuncExpr(sw_catalog_own_function(function), var->vartype, args,
								 var->varcollid, var->varcollid, COERCE_EXPLICIT_CALL);
}

static void
replace_catalog(RangeTblEntry *range, const char *function)
{
	RangeTblFunction *source = makeNode(RangeTblFunction);
	FuncExpr *call = makeFuncExpr(sw_catalog_own_function(function), RECORDOID, NIL, InvalidOid,
								  InvalidOid, COERCE_EXPLICIT_CALL);

	call->funcretset = true;
	source->funcexpr = (Node *) call;
	source->funccolcount = list_length(range->eref->colnames);
	*range = (RangeTblEntry){.type = T_RangeTblEntry,
							 .rtekind = RTE_FUNCTION,
							 .functions = list_make1(source),
							 .eref = range->eref,
							 .inFromCl = true};
}

/* "levels" has the innermost query first. */
static Node *
disguise(Node *node, List *levels)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
	{
		Var *var = copyObject((Var *) node);
		const Query *query = list_nth(levels, (int) var->varlevelsup);

		return rt_fetch(var->varno, query->rtable)->relid == RelationRelationId
				   ? disguise_class_column(var)
				   : (Node *) var;
	}
	if (IsA(node, Query))
		return (Node *) disguise_query((Query *) node, levels);
	return expression_tree_mutator(node, disguise, levels);
}

/* pg_dump reads all of pg_depend in one arm of a union. Its other uses need the indexes. */
static bool
is_plain_union_arm(const Query *query, const List *outer_levels)
{
	return outer_levels != NIL && linitial_node(Query, outer_levels)->setOperations != NULL &&
		   list_length(query->rtable) == 1;
}

static Query *
disguise_query(Query *query, const List *outer_levels)
{
	ListCell *cell;

	query = query_tree_mutator(query, disguise, lcons(query, list_copy(outer_levels)),
							   QTW_IGNORE_JOINALIASES);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *range = lfirst(cell);

		if (range->relid == SecLabelRelationId)
			replace_catalog(range, "dumped_labels");
		else if (range->relid == DependRelationId && is_plain_union_arm(query, outer_levels))
			replace_catalog(range, "dumped_dependencies");
	}
	return query;
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo params)
{
	if (unlikely(is_pg_dump()) && query->commandType == CMD_SELECT && sw_catalog_installed())
		query = disguise_query(query, NIL);
	return (next_planner != NULL ? next_planner : standard_planner)(query, text, cursor_options,
																	params);
}

void
sw_dump_init(void)
{
	next_planner = planner_hook;
	planner_hook = plan_statement;
}

/* A dump orders functions by name, so a body may call one that comes later. */
static void
leave_bodies_unchecked(void)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	ListCell *cell;

	foreach(cell, scripts)
		appendStringInfoString(&((SwScript *) lfirst(cell))->sql,
							   "SET LOCAL check_function_bodies = off;\n");
	sw_scripts_run(scripts);
}

/* A lock for each shard of each table would soon fill the lock table. */
static void
lock_without_shards(LockStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->relations)
	{
		RangeVar *name = lfirst(cell);

		if (sw_catalog_distributed_table(RangeVarGetRelid(name, NoLock, true)) != NULL)
			name->inh = false;
	}
}

bool
sw_dump_utility(SwUtility *utility)
{
	const SecLabelStmt *statement = (SecLabelStmt *) utility->planned->utilityStmt;

	if (IsA(statement, LockStmt) && is_pg_dump())
		lock_without_shards((LockStmt *) sw_utility_edit(utility));
	if (!IsA(statement, SecLabelStmt) || statement->provider == NULL ||
		strcmp(statement->provider, LABEL_PROVIDER) != 0)
		return false;
	if (statement->label == NULL ||
		(statement->objtype != OBJECT_TABLE && statement->objtype != OBJECT_SCHEMA &&
		 statement->objtype != OBJECT_FUNCTION))
		sw_refuse("this security label is not one that pg_dump writes",
				  "Use create_distributed_table(), undistribute_table() and their kin.");

	Relation relation;
	ObjectAddress object = get_object_address(statement->objtype, statement->object, &relation,
											  AccessShareLock, false);

	if (relation != NULL)
		relation_close(relation, NoLock);
	if (statement->objtype == OBJECT_FUNCTION && !check_function_bodies)
		leave_bodies_unchecked();
	(void) OidFunctionCall3(sw_catalog_own_function("apply_label"),
							ObjectIdGetDatum(object.classId), ObjectIdGetDatum(object.objectId),
							CStringGetTextDatum(statement->label));
	return true;
}

Datum
sw_is_vouched(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(sw_catalog_is_vouched(PG_GETARG_OID(0)));
}

/* The group is the new one of a table that the caller has just restored. */
Datum
sw_name_group(PG_FUNCTION_ARGS)
{
	const SwTable *table = sw_convert_lock(PG_GETARG_OID(0), "SECURITY LABEL");

	if (table != NULL)
		sw_store_run("UPDATE shardwright.colocation SET restored_as = $2 WHERE colocation_id = $1 "
					 "AND (SELECT count(*) FROM shardwright.layout WHERE colocation_id = $1) = 1",
					 "is", table->colocation_id, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	PG_RETURN_VOID();
}
