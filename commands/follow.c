/*
 * Bringing the workers and the partition tree into line with a table that a command has changed.
 *
 * PostgreSQL ran the command on an empty heap, so what it would have done to existing rows is done
 * here: workers fill new columns and validate what they hold, and the coordinator validates the
 * rest.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "commands.h"
#include "move.h"
#include "shape.h"
#include "ship.h"

SwWatch *
sw_follow_begin(Oid relid)
{
	SwWatch *watch = palloc0(sizeof(SwWatch));

	watch->before = sw_shape_of(relid);
	watch->estimate = sw_tree_estimate(relid);
	return watch;
}

static char *
print_literal(Oid type, Datum value)
{
	SwPrintState printing;
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	sw_ship_print_begin(&printing);

	char *literal = quote_literal_cstr(OidOutputFunctionCall(output, value));

	sw_ship_print_end(&printing);
	return literal;
}

/* NULL for a null. */
static char *
evaluate_to_literal(Expr *expression)
{
	EState *estate = CreateExecutorState();
	bool isnull;
	Datum value = ExecEvalExprSwitchContext(ExecPrepareExpr(expression, estate),
											GetPerTupleExprContext(estate), &isnull);
	char *literal = isnull ? NULL : print_literal(exprType((Node *) expression), value);

	FreeExecutorState(estate);
	return literal;
}

/* False if no one value will do for all existing rows. */
static bool
compute_fill(Relation relation, SwTableKind kind, SwColumn *column)
{
	AttrNumber attnum = (AttrNumber) column->part.id;
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), attnum - 1);
	bool isnull;

	if (attribute->attidentity != '\0' || attribute->attgenerated != '\0')
		return column->generated;

	/* PostgreSQL keeps the value, unless it had to rewrite the table. */
	Datum value = getmissingattr(RelationGetDescr(relation), attnum, &isnull);
	Expr *expression = (Expr *) build_column_default(relation, attnum);

	if (!isnull)
		column->fill = print_literal(attribute->atttypid, value);
	else if (expression != NULL)
	{
		if (kind == SW_TABLE_REFERENCE || contain_volatile_functions_after_planning(expression))
			return false;
		column->fill = evaluate_to_literal(expression);
	}
	return true;
}

/* Returns a new column that workers cannot fill, if there is one. */
static const SwColumn *
compute_fills(const SwShape *before, const SwShape *after)
{
	Relation relation = table_open(after->table->relid, NoLock);
	const SwColumn *unfilled = NULL;
	ListCell *cell;

	foreach(cell, after->columns)
	{
		SwColumn *column = lfirst(cell);

		if (sw_shape_find(before->columns, column->part.id) == NULL &&
			!compute_fill(relation, after->table->kind, column))
			unfilled = column;
	}
	table_close(relation, NoLock);
	return unfilled;
}

static void
validate_here(Oid relid, const SwCheck *check)
{
	char *name = get_rel_name(relid);
	char *sql =
		psprintf("SELECT FROM %s WHERE NOT (%s) LIMIT 1",
				 quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name),
				 deparse_expression(check->tree, deparse_context_for(name, relid), false, false));
	Oid user;
	int security;

	/* The user owns the table, and must see the rows that forced policies would hide. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(user, security | SECURITY_NOFORCE_RLS);
	SPI_connect();
	if (SPI_execute(sql, false, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not validate a check constraint");
	SetUserIdAndSecContext(user, security);
	if (SPI_processed > 0)
	{
		Relation relation = table_open(relid, NoLock);
		char *constraint = get_constraint_name(check->part.id);

		ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
						errmsg("check constraint \"%s\" of relation \"%s\" is violated by some row",
							   constraint, name),
						errtableconstraint(relation, constraint)));
	}
	SPI_finish();
}

static void
validate_local_checks(List *scripts, const SwShape *before, const SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->local_checks)
	{
		const SwCheck *check = lfirst(cell);
		const SwCheck *old = sw_shape_find(before->local_checks, check->part.id);

		if (!check->validated || (old != NULL && old->validated))
			continue;

		/* The transaction's snapshot may miss rows that have been committed since. */
		if (IsolationUsesXactSnapshot())
			sw_diff_require_empty(
				scripts, after->table,
				psprintf("cannot validate constraint %s at this isolation level", check->part.name),
				"Use READ COMMITTED.");
		sw_scripts_run(scripts);
		validate_here(after->table->relid, check);
	}
}

static void
reload_replicas(List *scripts, Oid relid)
{
	Relation relation = table_open(relid, NoLock);

	sw_scripts_run(scripts);
	if (scripts != NIL)
		sw_move_to_replicas(relation, sw_scripts_node_ids(scripts));
	table_close(relation, NoLock);
}

static void
check_key_remains(const SwShape *before)
{
	const SwTable *table = before->table;

	if (table->key != InvalidAttrNumber &&
		!SearchSysCacheExistsAttName(table->relid, get_attname(table->relid, table->key, false)))
		sw_refuse(psprintf("cannot drop distribution column %s of table \"%s\"",
						   ((SwPart *) sw_shape_find(before->columns, table->key))->name,
						   get_rel_name(table->relid)),
				  "Copy the rows to a table that is distributed by another column.");
}

static void
record_name(const SwTable *table)
{
	SwRemoteName name = {get_namespace_name(get_rel_namespace(table->relid)),
						 get_rel_name(table->relid)};

	if (strcmp(name.schema, table->remote.schema) != 0 ||
		strcmp(name.name, table->remote.name) != 0)
		sw_store_rename_table(table, &name);
}

static void
rebuild_tree(Oid relid, SwEstimate estimate)
{
	Relation relation = table_open(relid, NoLock);

	if (RelationGetNumberOfBlocks(relation) > 0)
		sw_refuse(psprintf("cannot write to table \"%s\" while it is being altered",
						   RelationGetRelationName(relation)),
				  "Write to it in a statement of its own.");
	table_close(relation, NoLock);
	sw_tree_build(relid, estimate);
}

static void
follow_alteration(List *scripts, const SwWatch *watch)
{
	const SwShape *before = watch->before;
	Oid relid = before->table->relid;
	bool is_reference = before->table->kind == SW_TABLE_REFERENCE;

	check_key_remains(before);
	sw_eligible_check_table(relid, before->table->kind);
	record_name(before->table);
	sw_objects_provide(scripts, relid);
	sw_eligible_check_parts(sw_catalog_table(relid));

	SwShape *after = sw_shape_of(relid);
	const SwColumn *unfilled = compute_fills(before, after);

	if (unfilled != NULL && is_reference)
		sw_diff_truncate(scripts, before->table);
	else if (unfilled != NULL)
		sw_diff_require_empty(
			scripts, before->table,
			psprintf("cannot compute new column %s for the rows of distributed table \"%s\"",
					 unfilled->part.name, get_rel_name(relid)),
			"Add the column without a default, then set its default and UPDATE the rows.");
	sw_diff_alter(scripts, before, after);

	bool lost_column = !is_reference && list_length(after->columns) < list_length(before->columns);

	if (lost_column && !watch->stripped)
		sw_tree_strip(relid);
	if (lost_column || watch->stripped)
		rebuild_tree(relid, watch->estimate);
	sw_catalog_changed(relid);
	if (unfilled != NULL && is_reference)
		reload_replicas(scripts, relid);
	validate_local_checks(scripts, before, after);
}

static void
follow_drop(List *scripts, const SwTable *table)
{
	sw_diff_drop(scripts, table);
	sw_store_remove_table(table->layout_id);
	if (table->kind == SW_TABLE_DISTRIBUTED)
		sw_colocation_leave(table->colocation_id);
}

void
sw_follow_finish(const List *watches)
{
	List *scripts = sw_scripts_for(sw_catalog_nodes());
	ListCell *cell;

	foreach(cell, watches)
	{
		const SwWatch *watch = lfirst(cell);
		const SwTable *table = watch->before->table;

		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(table->relid)))
			follow_alteration(scripts, watch);
		else
			follow_drop(scripts, table);
	}
	sw_scripts_run(scripts);
}
