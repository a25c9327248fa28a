/*
 * The values that ALTER TABLE gives to existing rows, and whether workers can work them out.
 *
 * PostgreSQL ran the command on an empty table, and does not keep the expressions that it used. So
 * each USING is analyzed here beforehand, while the old columns still exist.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/heap.h"
#include "catalog/partition.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "convert.h"
#include "ddl.h"
#include "exact_text.h"
#include "ship.h"

typedef struct Retyping
{
	AttrNumber attnum;
	Node *source; /* over the old columns, before its cast to the new type */
	char *using;  /* the same as SQL, if the user gave it */
} Retyping;

static Node *
analyze_using(Relation relation, Node *raw, const char *text)
{
	ParseState *parse = make_parsestate(NULL);

	parse->p_sourcetext = text;
	addNSItemToQuery(
		parse, addRangeTableEntryForRelation(parse, relation, AccessShareLock, NULL, false, true),
		false, true, true);
	return transformExpr(parse, copyObject(raw), EXPR_KIND_ALTER_COL_TRANSFORM);
}

static void
note_retyping(SwTableWatch *watch, Relation named, const char *column, Node *using)
{
	Relation relation = table_open(watch->before->table->relid, NoLock);
	Retyping *retyping = palloc0(sizeof(Retyping));

	retyping->attnum = get_attnum(RelationGetRelid(relation), column);

	Form_pg_attribute old = TupleDescAttr(watch->old_columns, retyping->attnum - 1);

	if (using == NULL)
		retyping->source =
			(Node *) makeVar(1, old->attnum, old->atttypid, old->atttypmod, old->attcollation, 0);
	else
	{
		retyping->source =
			relation == named
				? using
				: linitial(map_partition_varattnos(list_make1(using), 1, relation, named));
		retyping->using = sw_shape_print(RelationGetRelid(relation), retyping->source);
	}
	watch->retypings = lappend(watch->retypings, retyping);
	table_close(relation, NoLock);
}

void
sw_values_note(const List *watches, const AlterTableStmt *statement, const char *text)
{
	Relation named =
		table_open(((const SwTableWatch *) linitial(watches))->before->table->relid, NoLock);
	ListCell *cell;
	ListCell *watch;

	foreach(watch, watches)
		((SwTableWatch *) lfirst(watch))->commands = (List *) copyObjectImpl(statement->cmds);
	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		/* PostgreSQL will say what is wrong with the column. */
		if (command->subtype != AT_AlterColumnType ||
			get_attnum(RelationGetRelid(named), command->name) <= 0)
			continue;

		Node *raw = castNode(ColumnDef, command->def)->raw_default;
		Node *using = raw != NULL ? analyze_using(named, raw, text) : NULL;

		foreach(watch, watches)
			note_retyping(lfirst(watch), named, command->name, using);
	}
	table_close(named, NoLock);
}

static const Retyping *
find_retyping(const SwTableWatch *watch, AttrNumber attnum)
{
	const Retyping *found = NULL;
	ListCell *cell;

	/* Of several for one column, the last counts. */
	foreach(cell, watch->retypings)
	{
		if (((const Retyping *) lfirst(cell))->attnum == attnum)
			found = lfirst(cell);
	}
	return found;
}

static Node *
cast_to_column(Node *source, Form_pg_attribute column)
{
	ParseState *parse = make_parsestate(NULL);
	Node *cast =
		coerce_to_target_type(parse, copyObject(source), exprType(source), column->atttypid,
							  column->atttypmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		elog(ERROR, "could not cast column \"%s\"", NameStr(column->attname));
	assign_expr_collations(parse, cast);
	return cast;
}

/* The ADD COLUMN, if the same statement goes on to give the column another default. */
static const ColumnDef *
overridden_definition(const SwTableWatch *watch, const char *name)
{
	const ColumnDef *definition = NULL;
	bool overridden = false;
	ListCell *cell;

	foreach(cell, watch->commands)
	{
		const AlterTableCmd *command = lfirst(cell);

		/* A second one has IF NOT EXISTS, and was skipped. */
		if (command->subtype == AT_AddColumn && definition == NULL &&
			strcmp(castNode(ColumnDef, command->def)->colname, name) == 0)
			definition = (const ColumnDef *) command->def;
		if (command->subtype == AT_ColumnDefault || command->subtype == AT_AddIdentity)
			overridden = overridden || strcmp(command->name, name) == 0;
	}
	return overridden ? definition : NULL;
}

static Node *
default_as_written(const ColumnDef *definition, Form_pg_attribute column)
{
	ListCell *cell;

	foreach(cell, definition->constraints)
	{
		const Constraint *constraint = lfirst_node(Constraint, cell);

		if (constraint->contype == CONSTR_DEFAULT)
			return cookDefault(make_parsestate(NULL), constraint->raw_expr, column->atttypid,
							   column->atttypmod, NameStr(column->attname), '\0');
	}

	/* The name of a serial type is no type's. */
	if (!OidIsValid(LookupTypeNameOid(NULL, definition->typeName, true)))
		sw_refuse(psprintf("cannot add serial column \"%s\" and change its default at once",
						   NameStr(column->attname)),
				  "Use two statements.");
	return get_typdefault(column->atttypid);
}

/* NULL for a null that no domain needs to check. */
static Node *
value_of_new_column(const SwTableWatch *watch, Relation relation, Form_pg_attribute column)
{
	const ColumnDef *definition = overridden_definition(watch, NameStr(column->attname));
	bool isnull;

	/* PostgreSQL keeps the value, unless it had to rewrite the table. */
	Datum missing = getmissingattr(RelationGetDescr(relation), column->attnum, &isnull);

	if (!isnull)
		return (Node *) makeConst(
			column->atttypid, column->atttypmod, column->attcollation, column->attlen,
			datumCopy(missing, column->attbyval, column->attlen), false, column->attbyval);

	Node *value = definition != NULL ? default_as_written(definition, column)
									 : build_column_default(relation, column->attnum);

	if (value == NULL && !sw_types_checks_ship(column->atttypid))
		value = (Node *) makeNullConst(getBaseType(column->atttypid), -1, column->attcollation);
	return value != NULL ? cast_to_column(value, column) : NULL;
}

List *
sw_values_of(const SwTableWatch *watch)
{
	Relation relation = table_open(watch->before->table->relid, NoLock);
	List *values = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
		const Retyping *retyping = find_retyping(watch, column->attnum);
		Node *expression = NULL;

		if (column->attisdropped)
			continue;
		if (retyping != NULL)
			expression = cast_to_column(retyping->source, column);
		else if (i >= watch->old_columns->natts && column->attgenerated == '\0')
			expression = value_of_new_column(watch, relation, column);
		else if (i < watch->old_columns->natts &&
				 TupleDescAttr(watch->old_columns, i)->atttypid != column->atttypid)
			sw_refuse(psprintf("cannot change a type in table \"%s\" while it is being altered",
							   RelationGetRelationName(relation)),
					  "Use a statement of its own.");
		if (expression == NULL)
			continue;

		SwNewValue *value = palloc(sizeof(SwNewValue));

		*value = (SwNewValue){column->attnum, (Expr *) expression};
		values = lappend(values, value);
	}
	table_close(relation, NoLock);
	return values;
}

bool
sw_values_change_key(const SwTableWatch *watch)
{
	return find_retyping(watch, watch->before->table->key) != NULL;
}

/* NULL for a null. */
static char *
evaluate_to_literal(Expr *expression)
{
	EState *estate = CreateExecutorState();
	char *literal = NULL;
	bool isnull;
	Datum value = ExecEvalExprSwitchContext(ExecPrepareExpr(expression, estate),
											GetPerTupleExprContext(estate), &isnull);

	if (!isnull)
	{
		SwPrintState printing;
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(exprType((Node *) expression), &output, &is_varlena);
		value = sw_exact_text_shield(value, exprType((Node *) expression));
		sw_ship_print_begin(&printing);
		literal = quote_literal_cstr(OidOutputFunctionCall(output, value));
		sw_ship_print_end(&printing);
	}
	FreeExecutorState(estate);
	return literal;
}

static bool
ship_fill(SwColumn *column, Expr *value, SwTableKind kind)
{
	/* The master copy has its values already, and replicas must get the very same. */
	if (kind == SW_TABLE_REFERENCE && !IsA(value, Const))
		return false;

	/* The one everyday volatile default that is as good on any node. */
	if (IsA(value, FuncExpr) && ((FuncExpr *) value)->funcid == F_GEN_RANDOM_UUID)
		column->fill = "pg_catalog.gen_random_uuid()";
	else if (contain_volatile_functions_after_planning(value))
		return false;
	else
		column->fill = evaluate_to_literal(value);
	return true;
}

static bool
ship_conversion(SwColumn *column, Node *value, const Retyping *retyping, Oid relid)
{
	Node *unchecked = value;

	while (IsA(unchecked, CoerceToDomain) && sw_types_checks_ship(exprType(unchecked)))
		unchecked = (Node *) ((CoerceToDomain *) unchecked)->arg;
	if (sw_ship_refusal(unchecked) != NULL)
		return false;

	/* A bare literal, such as 'now', has been read once and for all. */
	column->conversion = contain_var_clause(value) ? retyping->using : sw_shape_print(relid, value);
	column->retyped = true;
	return true;
}

/* Workers can go on computing a column, or stop, or start with a new one. */
static bool
keeps_formula(const SwColumn *old, const SwColumn *column)
{
	if (column->formula == NULL)
		return true;
	if (old == NULL)
		return column->generation != NULL;
	return (old->generation != NULL) == (column->generation != NULL) &&
		   equal(strip_implicit_coercions(old->formula), strip_implicit_coercions(column->formula));
}

bool
sw_values_ship(const SwTableWatch *watch, const List *values, SwShape *after)
{
	ListCell *cell;

	foreach(cell, after->columns)
	{
		const SwColumn *column = lfirst(cell);

		if (!keeps_formula(sw_shape_find(watch->before->columns, column->part.id), column))
			return false;
	}
	foreach(cell, values)
	{
		const SwNewValue *value = lfirst(cell);
		const Retyping *retyping = find_retyping(watch, value->attnum);
		SwColumn *column = sw_shape_find(after->columns, value->attnum);

		if (retyping != NULL ? !ship_conversion(column, (Node *) value->expression, retyping,
												after->table->relid)
							 : !ship_fill(column, value->expression, after->table->kind))
			return false;
	}
	return true;
}
