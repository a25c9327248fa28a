/*
 * Deriving what workers should hold of a table from the coordinator's catalogs.
 *
 * Shards get all that they can enforce. A replica only has to answer queries as the master copy
 * would, so it gets no checks, and no uniqueness that may be broken for a while.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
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
#include "exact_text.h"
#include "global_index.h"
#include "shape.h"
#include "ship.h"
#include "system_rows.h"
#include "tree.h"

static SwPart
make_part(Oid id, const char *name)
{
	return (SwPart){id, quote_identifier(pstrdup(name))};
}

char *
sw_shape_print(Oid relid, Node *expression)
{
	Node *shielded = copyObject(expression);
	SwPrintState printing;

	sw_exact_text_shield_constants(shielded);
	sw_ship_print_begin(&printing);

	List *context = OidIsValid(relid) ? deparse_context_for(get_rel_name(relid), relid) : NIL;
	char *sql = deparse_expression(shielded, context, false, false);

	sw_ship_print_end(&printing);
	return sql;
}

static List *
describe_options(Oid relid)
{
	List *stored = sw_storage_options(relid);
	List *options = NIL;
	ListCell *cell;

	foreach(cell, stored)
	{
		DefElem *element = lfirst_node(DefElem, cell);
		SwOption *option = palloc(sizeof(SwOption));

		option->name = quote_qualified_identifier(element->defnamespace, element->defname);
		option->value = quote_literal_cstr(defGetString(element));
		options = lappend(options, option);
	}
	return options;
}

char *
sw_shape_with_clause(const List *options)
{
	StringInfoData clause;
	ListCell *cell;

	initStringInfo(&clause);
	foreach(cell, options)
	{
		const SwOption *option = lfirst(cell);

		appendStringInfo(&clause, "%s%s = %s", clause.len == 0 ? " WITH (" : ", ", option->name,
						 option->value);
	}
	if (options != NIL)
		appendStringInfoChar(&clause, ')');
	return clause.data;
}

static SwColumn *
describe_column(Relation relation, Form_pg_attribute attribute)
{
	SwColumn *column = palloc0(sizeof(SwColumn));

	column->part = make_part(attribute->attnum, NameStr(attribute->attname));
	column->type =
		sw_types_print(attribute->atttypid, attribute->atttypmod, attribute->attcollation);
	column->not_null = attribute->attnotnull;
	column->storage = attribute->attstorage;
	column->type_storage = get_typstorage(attribute->atttypid);
	column->compression = attribute->attcompression;
	if (attribute->atthasdef && attribute->attgenerated == '\0')
		column->default_id = GetAttrDefaultOid(RelationGetRelid(relation), attribute->attnum);
	if (attribute->attgenerated == '\0')
		return column;
	column->formula = build_column_default(relation, attribute->attnum);
	if (sw_ship_worker_generates(relation, attribute->attnum))
		column->generation =
			psprintf("GENERATED ALWAYS AS (%s) %s",
					 sw_shape_print(RelationGetRelid(relation), column->formula),
					 attribute->attgenerated == ATTRIBUTE_GENERATED_STORED ? "STORED" : "VIRTUAL");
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

List *
sw_shape_checks(Oid relid, Oid domain)
{
	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyData conditions[2];
	List *checks = NIL;
	HeapTuple row;

	ScanKeyInit(&conditions[0], Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&conditions[1], Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(domain));

	SysScanDesc scan =
		systable_beginscan(constraints, ConstraintRelidTypidNameIndexId, true, NULL, 2, conditions);

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(row);
		bool isnull;

		if (constraint->contype != CONSTRAINT_CHECK || !sw_constraint_is_enforced(constraint))
			continue;

		SwCheck *check = palloc(sizeof(SwCheck));

		check->part = make_part(constraint->oid, NameStr(constraint->conname));
		check->tree = stringToNode(TextDatumGetCString(
			heap_getattr(row, Anum_pg_constraint_conbin, RelationGetDescr(constraints), &isnull)));
		check->expression = sw_shape_print(relid, check->tree);
		check->validated = constraint->convalidated;
		checks = lappend(checks, check);
	}
	systable_endscan(scan);
	table_close(constraints, AccessShareLock);
	return checks;
}

static void
describe_checks(SwShape *shape, Oid relid)
{
	List *checks = sw_shape_checks(relid, InvalidOid);
	ListCell *cell;

	foreach(cell, checks)
	{
		SwCheck *check = lfirst(cell);

		if (sw_ship_stored_refusal(check->tree) == NULL)
			shape->checks = lappend(shape->checks, check);
		else
			shape->local_checks = lappend(shape->local_checks, check);
	}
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
	const char *refusal = keys != NULL ? sw_ship_index_refusal(keys) : NULL;

	return refusal == NULL && predicate != NULL ? sw_ship_index_refusal(predicate) : refusal;
}

char *
sw_shape_print_index(Relation relation, Relation index)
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

/*
 * PostgreSQL prints an exclusion constraint's options, but not a key's. A deferrable one waits on
 * the workers until the coordinator asks.
 */
static char *
print_constraint(Oid constraint, const List *options)
{
	char *definition = TextDatumGetCString(
		DirectFunctionCall1(pg_get_constraintdef, ObjectIdGetDatum(constraint)));
	char *timing = strstr(strrchr(definition, ')'), " DEFERRABLE");
	int length = (int) (timing != NULL ? timing - definition : strlen(definition));

	return psprintf("%.*s%s%s", length, definition, sw_shape_with_clause(options),
					timing != NULL ? " DEFERRABLE INITIALLY DEFERRED" : "");
}

static SwIndex *
describe_index(Relation relation, Relation index, const SwTable *table)
{
	Oid index_id = RelationGetRelid(index);
	Oid constraint = get_index_constraint(index_id);
	bool excludes = index->rd_index->indisexclusion;
	bool enforced = table->kind == SW_TABLE_DISTRIBUTED
						? !sw_index_is_global(index, table)
						: index->rd_index->indimmediate && !excludes;
	SwIndex *described = palloc(sizeof(SwIndex));

	described->part = make_part(index_id, RelationGetRelationName(index));
	described->unique = enforced && index->rd_index->indisunique;
	described->is_constraint = enforced && OidIsValid(constraint);
	described->on_parent = described->unique && !excludes;
	described->options = describe_options(index_id);
	described->definition = described->is_constraint
								? print_constraint(constraint, excludes ? NIL : described->options)
								: sw_shape_print_index(relation, index);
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

		if (sw_shape_index_refusal(index) == NULL)
		{
			SwIndex *described = describe_index(relation, index, shape->table);
			List **list = index->rd_index->indisvalid ? &shape->indexes : &shape->invalid_indexes;

			/* A root's leaves have their own. */
			if (described->on_parent || !shape->table->is_root)
				*list = lappend(*list, described);
		}
		index_close(index, AccessShareLock);
	}
}

static void
describe_partitioning(SwShape *shape, Oid relid)
{
	if (shape->table->is_root)
		shape->partition_key =
			TextDatumGetCString(DirectFunctionCall1(pg_get_partkeydef, ObjectIdGetDatum(relid)));
	if (!get_rel_relispartition(relid))
		return;

	List *ancestors = get_partition_ancestors(relid);
	HeapTuple row = sw_system_row(RELOID, relid);
	bool isnull;
	Datum bound = SysCacheGetAttr(RELOID, row, Anum_pg_class_relpartbound, &isnull);

	if (ancestors == NIL || isnull)
		return;
	shape->depth = list_length(ancestors);
	shape->parent = sw_catalog_table(linitial_oid(ancestors));
	shape->bound = sw_shape_print(relid, stringToNode(TextDatumGetCString(bound)));
}

static void
describe_storage(SwShape *shape, Relation relation)
{
	Oid relid = RelationGetRelid(relation);

	shape->options = describe_options(relid);
	shape->access_method = quote_identifier(get_am_name(sw_storage_access_method(relid)));
	shape->unlogged = relation->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED;
}

SwShape *
sw_shape_of(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	SwShape *shape = palloc0(sizeof(SwShape));
	SwPrintState printing;

	shape->table = sw_catalog_table(relid);
	sw_ship_print_begin(&printing);
	if (!shape->table->is_root)
		describe_storage(shape, relation);
	describe_partitioning(shape, relid);
	describe_columns(shape, relation);
	if (shape->table->kind == SW_TABLE_DISTRIBUTED && !shape->table->is_root)
		describe_checks(shape, relid);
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
