/*
 * Creating the user's types on workers, and following changes to their fields and checks.
 *
 * A worker's copy has no default, and of a domain's checks only those that ship and that every
 * stored value has passed. The coordinator checks all of them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_range.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "shape.h"
#include "ship.h"
#include "system_rows.h"

char *
sw_types_print(Oid type, int32 typmod, Oid collation)
{
	SwPrintState printing;

	sw_ship_print_begin(&printing);

	char *name = format_type_with_typemod(type, typmod);

	if (collation != get_typcollation(type))
		name = psprintf("%s COLLATE %s", name, generate_collation_name(collation));
	sw_ship_print_end(&printing);
	return name;
}

static Form_pg_type
form_of(Oid type)
{
	return sw_system_form(TYPEOID, type);
}

SwTypeShape *
sw_types_shape(Oid type)
{
	Form_pg_type form = form_of(type);

	/* A composite type that is being dropped has lost its relation already. */
	List *fields = get_rel_relkind(form->typrelid) != '\0' ? sw_types_fields(type) : NIL;
	List *checks = form->typtype == TYPTYPE_DOMAIN ? sw_shape_checks(InvalidOid, type) : NIL;
	SwTypeShape *shape = palloc0(sizeof(SwTypeShape));
	ListCell *cell;

	shape->id = type;
	shape->not_null = form->typnotnull;
	foreach(cell, fields)
	{
		Form_pg_attribute attribute = lfirst(cell);
		SwColumn *field = palloc0(sizeof(SwColumn));

		field->part = (SwPart){attribute->attnum, quote_identifier(NameStr(attribute->attname))};
		field->type =
			sw_types_print(attribute->atttypid, attribute->atttypmod, attribute->attcollation);
		shape->fields = lappend(shape->fields, field);
	}
	foreach(cell, checks)
	{
		SwCheck *check = lfirst(cell);

		if (check->validated && sw_ship_stored_refusal(check->tree) == NULL)
			shape->checks = lappend(shape->checks, check);
		else
			shape->local_checks = lappend(shape->local_checks, check);
	}
	return shape;
}

bool
sw_types_checks_ship(Oid type)
{
	for (; get_typtype(type) == TYPTYPE_DOMAIN; type = form_of(type)->typbasetype)
	{
		if (sw_types_shape(type)->local_checks != NIL)
			return false;
	}
	return true;
}

static void
append_enum(StringInfo sql, Oid type)
{
	Relation labels = table_open(EnumRelationId, AccessShareLock);
	Relation index = index_open(EnumTypIdSortOrderIndexId, AccessShareLock);
	const char *separator = "";
	ScanKeyData condition;
	HeapTuple row;

	ScanKeyInit(&condition, Anum_pg_enum_enumtypid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(type));

	SysScanDesc scan = systable_beginscan_ordered(labels, index, NULL, 1, &condition);

	appendStringInfoString(sql, "ENUM (");
	while (HeapTupleIsValid(row = systable_getnext_ordered(scan, ForwardScanDirection)))
	{
		appendStringInfo(sql, "%s%s", separator,
						 quote_literal_cstr(NameStr(((Form_pg_enum) GETSTRUCT(row))->enumlabel)));
		separator = ", ";
	}
	appendStringInfoChar(sql, ')');
	systable_endscan_ordered(scan);
	index_close(index, AccessShareLock);
	table_close(labels, AccessShareLock);
}

static void
append_domain(StringInfo sql, Form_pg_type form, const SwTypeShape *shape)
{
	ListCell *cell;

	appendStringInfo(sql, "%s%s",
					 sw_types_print(form->typbasetype, form->typtypmod, form->typcollation),
					 shape->not_null ? " NOT NULL" : "");
	foreach(cell, shape->checks)
	{
		const SwCheck *check = lfirst(cell);

		appendStringInfo(sql, " CONSTRAINT %s CHECK (%s)", check->part.name, check->expression);
	}
}

static void
append_composite(StringInfo sql, const SwTypeShape *shape)
{
	ListCell *cell;

	appendStringInfoChar(sql, '(');
	foreach(cell, shape->fields)
	{
		const SwColumn *field = lfirst(cell);

		appendStringInfo(sql, "%s%s %s", foreach_current_index(cell) > 0 ? ", " : "",
						 field->part.name, field->type);
	}
	appendStringInfoChar(sql, ')');
}

/* The difference function is left out: it only tunes GiST indexes. */
static void
append_range(StringInfo sql, Form_pg_range range, int node_id)
{
	SwRemoteName multirange = sw_types_name(range->rngmultitypid);

	appendStringInfo(sql, "RANGE (subtype = %s, multirange_type_name = %s",
					 format_type_be(range->rngsubtype),
					 sw_catalog_quoted_name(node_id, &multirange));
	if (OidIsValid(range->rngcollation))
		appendStringInfo(sql, ", collation = %s", generate_collation_name(range->rngcollation));
	appendStringInfoChar(sql, ')');
}

void
sw_types_create(List *scripts, Oid type)
{
	Form_pg_type form = form_of(type);
	SwTypeShape *shape = sw_types_shape(type);
	SwRemoteName name = sw_types_name(type);
	SwPrintState printing;
	ListCell *cell;

	sw_ship_print_begin(&printing);
	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		appendStringInfo(&script->sql, "CREATE %s %s AS ",
						 form->typtype == TYPTYPE_DOMAIN ? "DOMAIN" : "TYPE",
						 sw_catalog_quoted_name(script->node_id, &name));
		if (form->typtype == TYPTYPE_ENUM)
			append_enum(&script->sql, type);
		else if (form->typtype == TYPTYPE_DOMAIN)
			append_domain(&script->sql, form, shape);
		else if (form->typtype == TYPTYPE_COMPOSITE)
			append_composite(&script->sql, shape);
		else
			append_range(&script->sql, (Form_pg_range) sw_system_form(RANGETYPE, type),
						 script->node_id);
		appendStringInfoString(&script->sql, ";\n");
	}
	sw_ship_print_end(&printing);
}

/* As actions of ALTER TYPE. */
static List *
change_fields(const SwTypeShape *before, const SwTypeShape *after)
{
	List *actions = NIL;
	ListCell *cell;

	foreach(cell, before->fields)
	{
		const SwPart *old = lfirst(cell);

		if (sw_shape_find(after->fields, old->id) == NULL)
			actions = lappend(actions, psprintf("DROP ATTRIBUTE %s", old->name));
	}
	foreach(cell, after->fields)
	{
		const SwColumn *field = lfirst(cell);
		const SwColumn *old = sw_shape_find(before->fields, field->part.id);
		const char *name = field->part.name;

		if (old == NULL)
			actions = lappend(actions, psprintf("ADD ATTRIBUTE %s %s", name, field->type));
		else if (strcmp(old->part.name, name) != 0)
			actions = lappend(actions, psprintf("RENAME ATTRIBUTE %s TO %s", old->part.name, name));
		else if (strcmp(old->type, field->type) != 0)
			actions = lappend(actions, psprintf("ALTER ATTRIBUTE %s TYPE %s", name, field->type));
	}
	return actions;
}

/* As actions of ALTER DOMAIN. */
static List *
change_checks(const SwTypeShape *before, const SwTypeShape *after)
{
	List *actions = NIL;
	ListCell *cell;

	if (before->not_null != after->not_null)
		actions = lappend(actions, after->not_null ? "SET NOT NULL" : "DROP NOT NULL");
	foreach(cell, before->checks)
	{
		const SwPart *old = lfirst(cell);

		if (sw_shape_find(after->checks, old->id) == NULL)
			actions = lappend(actions, psprintf("DROP CONSTRAINT %s", old->name));
	}
	foreach(cell, after->checks)
	{
		const SwCheck *check = lfirst(cell);
		const SwPart *old = sw_shape_find(before->checks, check->part.id);
		const char *name = check->part.name;

		if (old == NULL)
			actions =
				lappend(actions, psprintf("ADD CONSTRAINT %s CHECK (%s)", name, check->expression));
		else if (strcmp(old->name, name) != 0)
			actions = lappend(actions, psprintf("RENAME CONSTRAINT %s TO %s", old->name, name));
	}
	return actions;
}

void
sw_types_alter(List *scripts, const SwTypeShape *before, const SwTypeShape *after)
{
	bool is_domain = get_typtype(after->id) == TYPTYPE_DOMAIN;
	List *actions = is_domain ? change_checks(before, after) : change_fields(before, after);
	SwRemoteName name = sw_types_name(after->id);
	ListCell *cell;
	ListCell *action;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		foreach(action, actions)
			appendStringInfo(&script->sql, "ALTER %s %s %s;\n", is_domain ? "DOMAIN" : "TYPE",
							 sw_catalog_quoted_name(script->node_id, &name),
							 (const char *) lfirst(action));
	}
}
