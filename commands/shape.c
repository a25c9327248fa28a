/*
 * Deriving what workers should hold of a table from the coordinator's catalogs.
 *
 * Shards get all that they can enforce. A replica only has to answer queries as the master copy
 * would, so it gets no checks, and no uniqueness that may be broken for a while.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/toast_compression.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_opclass.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "shape.h"
#include "ship.h"

static SwPart
make_part(Oid id, const char *name)
{
	return (SwPart){id, quote_identifier(pstrdup(name))};
}

static char *
print_expression(Relation relation, Node *expression)
{
	List *context =
		deparse_context_for(RelationGetRelationName(relation), RelationGetRelid(relation));

	return deparse_expression(expression, context, false, false);
}

static char *
print_options(Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	StringInfoData clause;
	ListCell *cell;
	bool isnull;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relid);

	Datum stored = SysCacheGetAttr(RELOID, row, Anum_pg_class_reloptions, &isnull);
	List *options = isnull ? NIL : untransformRelOptions(stored);

	ReleaseSysCache(row);
	initStringInfo(&clause);
	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		appendStringInfo(&clause, "%s%s = %s", clause.len == 0 ? " WITH (" : ", ",
						 quote_identifier(option->defname),
						 quote_literal_cstr(defGetString(option)));
	}
	if (options != NIL)
		appendStringInfoChar(&clause, ')');
	return clause.data;
}

static SwColumn *
describe_column(Relation relation, Form_pg_attribute attribute)
{
	SwColumn *column = palloc0(sizeof(SwColumn));
	StringInfoData definition;

	initStringInfo(&definition);
	appendStringInfoString(&definition,
						   format_type_with_typemod(attribute->atttypid, attribute->atttypmod));
	if (attribute->attcompression != '\0')
		appendStringInfo(&definition, " COMPRESSION %s",
						 GetCompressionMethodName(attribute->attcompression));
	if (attribute->attcollation != get_typcollation(attribute->atttypid))
		appendStringInfo(&definition, " COLLATE %s",
						 generate_collation_name(attribute->attcollation));
	column->generated =
		attribute->attgenerated != '\0' && sw_ship_worker_generates(relation, attribute->attnum);
	if (column->generated)
		appendStringInfo(
			&definition, " GENERATED ALWAYS AS (%s) %s",
			print_expression(relation, build_column_default(relation, attribute->attnum)),
			attribute->attgenerated == ATTRIBUTE_GENERATED_STORED ? "STORED" : "VIRTUAL");
	column->part = make_part(attribute->attnum, NameStr(attribute->attname));
	column->definition = definition.data;
	column->not_null = attribute->attnotnull;
	return column;
}

static void
describe_columns(SwShape *shape, Relation relation)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), i);

		if (!attribute->attisdropped)
			shape->columns = lappend(shape->columns, describe_column(relation, attribute));
	}
}

static void
describe_checks(SwShape *shape, Relation relation)
{
	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyData condition;
	HeapTuple row;

	ScanKeyInit(&condition, Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(relation)));

	SysScanDesc scan =
		systable_beginscan(constraints, ConstraintRelidTypidNameIndexId, true, NULL, 1, &condition);

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(row);
		bool isnull;

		if (constraint->contype != CONSTRAINT_CHECK || !sw_constraint_is_enforced(constraint))
			continue;

		Node *expression = stringToNode(TextDatumGetCString(
			heap_getattr(row, Anum_pg_constraint_conbin, RelationGetDescr(constraints), &isnull)));
		SwCheck *check = palloc(sizeof(SwCheck));

		check->part = make_part(constraint->oid, NameStr(constraint->conname));
		check->expression = print_expression(relation, expression);
		check->tree = expression;
		check->validated = constraint->convalidated;
		if (sw_ship_stored_refusal(expression) == NULL)
			shape->checks = lappend(shape->checks, check);
		else
			shape->local_checks = lappend(shape->local_checks, check);
	}
	systable_endscan(scan);
	table_close(constraints, AccessShareLock);
}

/* As the user wrote it: the relcache's copy has had its functions inlined. */
static Node *
stored_index_expression(Relation index, AttrNumber column)
{
	bool isnull;
	Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &isnull);

	return isnull ? NULL : stringToNode(TextDatumGetCString(stored));
}

const char *
sw_shape_index_refusal(Relation index)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Oid opclass = get_index_column_opclass(RelationGetRelid(index), i + 1);

		if (!sw_catalog_on_workers(OperatorClassRelationId, opclass))
			return "its operator class is not on the workers";
		if (!sw_catalog_on_workers(CollationRelationId, index->rd_indcollation[i]))
			return "its collation is not on the workers";
	}

	Node *keys = stored_index_expression(index, Anum_pg_index_indexprs);
	Node *predicate = stored_index_expression(index, Anum_pg_index_indpred);
	const char *refusal = keys != NULL ? sw_ship_stored_refusal(keys) : NULL;

	return refusal == NULL && predicate != NULL ? sw_ship_stored_refusal(predicate) : refusal;
}

/* What follows the table's name in CREATE INDEX. */
static char *
print_index(Relation relation, Relation index)
{
	char *command = TextDatumGetCString(
		DirectFunctionCall1(pg_get_indexdef, ObjectIdGetDatum(RelationGetRelid(index))));
	char *opening =
		psprintf("CREATE %sINDEX %s ON %s%s ", index->rd_index->indisunique ? "UNIQUE " : "",
				 quote_identifier(RelationGetRelationName(index)),
				 index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX ? "ONLY " : "",
				 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(relation)),
											RelationGetRelationName(relation)));

	if (strncmp(command, opening, strlen(opening)) != 0)
		elog(ERROR, "unexpected index definition: %s", command);
	return command + strlen(opening);
}

static SwIndex *
describe_index(Relation relation, Relation index, SwTableKind kind)
{
	Oid index_id = RelationGetRelid(index);
	Oid constraint = get_index_constraint(index_id);
	bool excludes = index->rd_index->indisexclusion;
	bool enforced = kind == SW_TABLE_DISTRIBUTED || (index->rd_index->indimmediate && !excludes);
	SwIndex *described = palloc(sizeof(SwIndex));

	described->part = make_part(index_id, RelationGetRelationName(index));
	described->unique = enforced && index->rd_index->indisunique;
	described->is_constraint = enforced && OidIsValid(constraint);
	described->on_parent = !excludes;
	if (described->is_constraint)
		described->definition = psprintf("%s%s",
										 TextDatumGetCString(DirectFunctionCall1(
											 pg_get_constraintdef, ObjectIdGetDatum(constraint))),
										 excludes ? "" : print_options(index_id));
	else
		described->definition = print_index(relation, index);
	return described;
}

static void
describe_indexes(SwShape *shape, Relation relation)
{
	List *index_ids = RelationGetIndexList(relation);
	ListCell *cell;

	foreach(cell, index_ids)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisvalid && sw_shape_index_refusal(index) == NULL)
			shape->indexes =
				lappend(shape->indexes, describe_index(relation, index, shape->table->kind));
		index_close(index, AccessShareLock);
	}
}

SwShape *
sw_shape_of(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	SwShape *shape = palloc0(sizeof(SwShape));
	SwPrintState printing;

	shape->table = sw_catalog_table(relid);
	sw_ship_print_begin(&printing);
	shape->options = print_options(relid);
	describe_columns(shape, relation);
	if (shape->table->kind == SW_TABLE_DISTRIBUTED)
		describe_checks(shape, relation);
	describe_indexes(shape, relation);
	shape->manifest = sw_manifest_of(relation, shape->table);
	sw_ship_print_end(&printing);
	table_close(relation, NoLock);
	return shape;
}

void *
sw_shape_find(const List *parts, Oid id)
{
	ListCell *cell;

	foreach(cell, parts)
	{
		if (((const SwPart *) lfirst(cell))->id == id)
			return lfirst(cell);
	}
	return NULL;
}
