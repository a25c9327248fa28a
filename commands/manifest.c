/*
 * A table's entry in each worker's manifest: what its shards cannot say of it by themselves.
 *
 * Nothing reads the manifest in normal running. It is there to rebuild a lost coordinator from,
 * and has the form in which sql/90_import_read.sql describes a server's own tables.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_sequence.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "import.h"
#include "shape.h"
#include "store.h"
#include "system_rows.h"

/* Every object opens with its name, so each later field starts with a comma. */
static void
open_object(StringInfo json, const char *name)
{
	if (json->len > 0 && json->data[json->len - 1] != '[')
		appendStringInfoString(json, ", ");
	appendStringInfoString(json, "{\"name\": ");
	escape_json(json, name);
}

static void
append_field(StringInfo json, const char *field, const char *value)
{
	appendStringInfo(json, ", \"%s\": ", field);
	escape_json(json, value);
}

static void
append_number(StringInfo json, const char *field, int64 value)
{
	appendStringInfo(json, ", \"%s\": " INT64_FORMAT, field, value);
}

static void
append_flag(StringInfo json, const char *field, bool value)
{
	appendStringInfo(json, ", \"%s\": %s", field, value ? "true" : "false");
}

static void
append_letter(StringInfo json, const char *field, char value)
{
	if (value != '\0')
		appendStringInfo(json, ", \"%s\": \"%c\"", field, value);
}

static char *
print_expression(Relation relation, Node *expression)
{
	return deparse_expression(
		expression,
		deparse_context_for(RelationGetRelationName(relation), RelationGetRelid(relation)), false,
		false);
}

static char *
qualified_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

static void
append_sequence(StringInfo json, Oid sequence_id, const char *column, bool is_owned)
{
	HeapTuple row = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(sequence_id));

	if (!HeapTupleIsValid(row) || get_rel_name(sequence_id) == NULL)
		return;

	Form_pg_sequence sequence = (Form_pg_sequence) GETSTRUCT(row);

	open_object(json, get_rel_name(sequence_id));
	append_field(json, "schema", get_namespace_name(get_rel_namespace(sequence_id)));
	append_field(json, "column", column);
	append_flag(json, "owned", is_owned);
	append_field(json, "type", format_type_be(sequence->seqtypid));
	append_number(json, "start", sequence->seqstart);
	append_number(json, "increment", sequence->seqincrement);
	append_number(json, "min", sequence->seqmin);
	append_number(json, "max", sequence->seqmax);
	append_number(json, "cache", sequence->seqcache);
	append_flag(json, "cycle", sequence->seqcycle);
	appendStringInfoChar(json, '}');
}

static bool
collect_named_relations(Node *node, void *relids)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const) && ((Const *) node)->consttype == REGCLASSOID)
		*(List **) relids = list_append_unique_oid(*(List **) relids, ((Const *) node)->constvalue);
	return expression_tree_walker(node, collect_named_relations, relids);
}

/* Those that the column owns or draws from. */
static void
append_sequences(StringInfo json, Form_pg_attribute attribute, const List *owned, Node *preset)
{
	List *used = NIL;
	ListCell *cell;

	(void) collect_named_relations(preset, &used);
	foreach(cell, owned)
	{
		Oid relid;
		int32 column;

		if ((sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_AUTO, &relid, &column) ||
			 sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_INTERNAL, &relid, &column)) &&
			column == attribute->attnum)
		{
			append_sequence(json, lfirst_oid(cell), NameStr(attribute->attname), true);
			used = list_delete_oid(used, lfirst_oid(cell));
		}
	}
	foreach(cell, used)
		append_sequence(json, lfirst_oid(cell), NameStr(attribute->attname), false);
}

static void
append_columns(StringInfo json, Relation relation)
{
	List *owned = getOwnedSequences(RelationGetRelid(relation));
	StringInfoData sequences;

	initStringInfo(&sequences);
	appendStringInfoString(json, ", \"columns\": [");
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), i);
		Node *preset =
			attribute->atthasdef ? build_column_default(relation, attribute->attnum) : NULL;

		if (attribute->attisdropped)
			continue;
		open_object(json, NameStr(attribute->attname));
		append_number(json, "number", attribute->attnum);
		append_letter(json, "identity", attribute->attidentity);
		append_letter(json, "generated", attribute->attgenerated);
		if (preset != NULL)
			append_field(json, "default", print_expression(relation, preset));
		appendStringInfoChar(json, '}');
		append_sequences(&sequences, attribute, owned, preset);
	}
	appendStringInfo(json, "], \"sequences\": [%s]", sequences.data);
}

static void
append_numbers(StringInfo json, const char *field, const AttrNumber *numbers, int count)
{
	appendStringInfo(json, ", \"%s\": [", field);
	for (int i = 0; i < count; i++)
		appendStringInfo(json, "%s%d", i > 0 ? ", " : "", numbers[i]);
	appendStringInfoChar(json, ']');
}

/* By numbers, since the other end can be renamed without this entry being written again. */
static void
append_foreign_key(StringInfo json, HeapTuple row)
{
	Form_pg_constraint key = (Form_pg_constraint) GETSTRUCT(row);
	AttrNumber columns[INDEX_MAX_KEYS];
	AttrNumber target_columns[INDEX_MAX_KEYS];
	AttrNumber set_columns[INDEX_MAX_KEYS];
	int count;
	int set_count;

	if (OidIsValid(key->conparentid) || get_rel_name(key->confrelid) == NULL)
		return;
	DeconstructFkConstraintRow(row, &count, columns, target_columns, NULL, NULL, NULL, &set_count,
							   set_columns);
	open_object(json, NameStr(key->conname));
	append_numbers(json, "conkey", columns, count);
	append_number(json, "confrelid", key->confrelid);
	append_field(json, "target", qualified_name(key->confrelid));
	append_numbers(json, "confkey", target_columns, count);
	append_numbers(json, "confdelsetcols", set_columns, set_count);
	append_letter(json, "confmatchtype", key->confmatchtype);
	append_letter(json, "confupdtype", key->confupdtype);
	append_letter(json, "confdeltype", key->confdeltype);
	append_flag(json, "condeferrable", key->condeferrable);
	append_flag(json, "condeferred", key->condeferred);
	append_flag(json, "convalidated", key->convalidated);
	append_flag(json, "conenforced", sw_constraint_is_enforced(key));
	appendStringInfoChar(json, '}');
}

static void
append_constraint(StringInfo json, Form_pg_constraint constraint)
{
	Datum definition = DirectFunctionCall1(pg_get_constraintdef, ObjectIdGetDatum(constraint->oid));

	open_object(json, NameStr(constraint->conname));
	append_field(json, "definition", TextDatumGetCString(definition));
	appendStringInfoChar(json, '}');
}

static void
append_constraints(StringInfo json, Oid relid)
{
	List *rows = sw_system_rows(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
								Anum_pg_constraint_conrelid, relid, NULL);
	StringInfoData foreign_keys;
	StringInfoData not_nulls;
	ListCell *cell;

	initStringInfo(&foreign_keys);
	initStringInfo(&not_nulls);
	appendStringInfoString(json, ", \"constraints\": [");
	foreach(cell, rows)
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));

		if (constraint->contype == CONSTRAINT_FOREIGN)
			append_foreign_key(&foreign_keys, lfirst(cell));
		else if (constraint->contype != CONSTRAINT_TRIGGER)
			append_constraint(constraint->contype == CONSTRAINT_NOTNULL ? &not_nulls : json,
							  constraint);
	}
	appendStringInfo(json, "], \"foreign_keys\": [%s], \"not_nulls\": [%s]", foreign_keys.data,
					 not_nulls.data);
}

static void
append_indexes(StringInfo json, Relation relation)
{
	List *index_ids = RelationGetIndexList(relation);
	ListCell *cell;

	appendStringInfoString(json, ", \"indexes\": [");
	foreach(cell, index_ids)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisvalid && !OidIsValid(get_index_constraint(lfirst_oid(cell))))
		{
			open_object(json, RelationGetRelationName(index));
			append_flag(json, "unique", index->rd_index->indisunique);
			append_field(json, "definition", sw_shape_print_index(relation, index));
			appendStringInfoChar(json, '}');
		}
		index_close(index, AccessShareLock);
	}
	appendStringInfoChar(json, ']');
}

static void
append_layout(StringInfo json, const SwTable *table)
{
	append_field(json, "remote_schema", table->remote.schema);
	append_field(json, "kind", table->kind == SW_TABLE_REFERENCE ? "reference" : "distributed");
	if (table->key != InvalidAttrNumber)
		append_field(json, "key", get_attname(table->relid, table->key, false));
	append_flag(json, "is_imported", sw_import_is_imported(table));
	append_flag(json, "is_root", table->is_root);
	append_number(json, "shard_count", table->shard_count);
	append_number(json, "colocation_id", table->colocation_id);
	append_flag(json, "is_default", sw_store_group_is_default(table->colocation_id));
	append_flag(json, "is_tenant", sw_store_group_is_tenant(table->colocation_id));
}

char *
sw_manifest_of(Relation relation, const SwTable *table)
{
	int nest_level = NewGUCNestLevel();
	StringInfoData json;

	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	initStringInfo(&json);
	open_object(&json, table->remote.name);
	append_field(&json, "schema", get_namespace_name(RelationGetNamespace(relation)));
	append_number(&json, "id", table->relid);
	append_layout(&json, table);
	append_columns(&json, relation);
	append_constraints(&json, table->relid);
	append_indexes(&json, relation);
	appendStringInfoChar(&json, '}');
	AtEOXact_GUC(true, nest_level);
	return json.data;
}
