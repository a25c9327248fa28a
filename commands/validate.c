/*
 * Validating, on the coordinator, the checks of tables and domains that workers cannot run.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "ddl.h"
#include "keys.h"
#include "system_rows.h"

static void
require_current_view(Oid relid, const SwCheck *check)
{
	sw_keys_require_all_rows(relid, psprintf("validate constraint %s", check->part.name));
}

/* As text that this session reads back exactly. Its settings could lose digits or a time zone. */
static char *
print_condition(Relation relation, Node *condition)
{
	List *context =
		deparse_context_for(RelationGetRelationName(relation), RelationGetRelid(relation));
	int nest_level = NewGUCNestLevel();

	set_config_option("datestyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
	set_config_option("extra_float_digits", "1", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);

	char *sql = deparse_expression(condition, context, false, false);

	AtEOXact_GUC(true, nest_level);
	return sql;
}

/* As the table's owner, who must see the rows that forced policies would hide. */
static bool
is_violated(Relation relation, Node *condition)
{
	char *name = RelationGetRelationName(relation);
	char *sql = psprintf(
		"SELECT FROM %s WHERE NOT (%s) LIMIT 1",
		quote_qualified_identifier(get_namespace_name(RelationGetNamespace(relation)), name),
		print_condition(relation, condition));
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(user, security | SECURITY_NOFORCE_RLS);
	SPI_connect();
	if (SPI_execute(sql, false, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not validate a check constraint");
	SetUserIdAndSecContext(user, security);

	bool violated = SPI_processed > 0;

	SPI_finish();
	return violated;
}

/* Those that are valid now, and were not before. */
static List *
newly_valid(const List *before, const List *after)
{
	List *checks = NIL;
	ListCell *cell;

	foreach(cell, after)
	{
		SwCheck *check = lfirst(cell);
		const SwCheck *old = sw_shape_find(before, check->part.id);

		if (check->validated && (old == NULL || !old->validated))
			checks = lappend(checks, check);
	}
	return checks;
}

void
sw_validate_checks(const SwShape *before, const SwShape *after)
{
	List *checks = newly_valid(before->local_checks, after->local_checks);
	Relation relation = table_open(after->table->relid, NoLock);
	ListCell *cell;

	foreach(cell, checks)
	{
		const SwCheck *check = lfirst(cell);
		char *constraint = get_constraint_name(check->part.id);

		require_current_view(after->table->relid, check);
		if (is_violated(relation, check->tree))
			ereport(ERROR,
					(errcode(ERRCODE_CHECK_VIOLATION),
					 errmsg("check constraint \"%s\" of relation \"%s\" is violated by some row",
							constraint, RelationGetRelationName(relation)),
					 errtableconstraint(relation, constraint)));
	}
	table_close(relation, NoLock);
}

static Node *
put_column(Node *node, Form_pg_attribute column)
{
	if (node == NULL)
		return NULL;
	if (!IsA(node, CoerceToDomainValue))
		return expression_tree_mutator(node, put_column, column);

	Var *var =
		makeVar(1, column->attnum, column->atttypid, column->atttypmod, column->attcollation, 0);

	return (Node *) makeRelabelType((Expr *) var, exprType(node), exprTypmod(node),
									exprCollation(node), COERCE_EXPLICIT_CAST);
}

static void
validate_column(Oid relid, AttrNumber attnum, const SwCheck *check)
{
	Relation relation = try_table_open(relid, ShareLock);

	if (relation == NULL)
		return;

	const SwTable *table = sw_catalog_distributed_table(relid);
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), attnum - 1);

	if (table != NULL && !table->is_root && !column->attisdropped)
	{
		if (!sw_owns_relation(relid, GetUserId()))
			sw_refuse(psprintf("cannot validate constraint %s for another role's table \"%s\"",
							   check->part.name, RelationGetRelationName(relation)),
					  "Run the statement as a role that owns both the domain and the table.");
		require_current_view(relid, check);
		if (is_violated(relation, put_column(check->tree, column)))
			ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
							errmsg("column \"%s\" of table \"%s\" contains values that violate the "
								   "new constraint",
								   NameStr(column->attname), RelationGetRelationName(relation)),
							errtablecol(relation, attnum)));
	}
	table_close(relation, NoLock);
}

/* PostgreSQL has refused if the domain is within an array or a composite type in some table. */
static void
validate_uses(Oid domain, const SwCheck *check)
{
	List *dependents = sw_system_dependencies(TypeRelationId, domain, true);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, dependents)
	{
		Form_pg_depend use = lfirst(cell);

		if (use->classid == TypeRelationId && get_typtype(use->objid) == TYPTYPE_DOMAIN)
			validate_uses(use->objid, check);
		else if (use->classid == RelationRelationId && use->objsubid > 0 &&
				 sw_catalog_distributed_table(use->objid) != NULL)
			validate_column(use->objid, (AttrNumber) use->objsubid, check);
	}
}

void
sw_validate_domain(const SwTypeShape *before, const SwTypeShape *after)
{
	List *checks = newly_valid(before->local_checks, after->local_checks);
	ListCell *cell;

	foreach(cell, checks)
		validate_uses(after->id, lfirst(cell));
}
