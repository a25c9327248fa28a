/*
 * A table's entry in each worker's manifest: what its shards cannot say of it by themselves.
 *
 * Nothing reads the manifest in normal running. It is there to rebuild a lost coordinator from.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_sequence.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "shape.h"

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
append_sequence(StringInfo json, Oid sequence_id)
{
	HeapTuple row = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence_id));

	if (!HeapTupleIsValid(row))
		return;

	Form_pg_sequence sequence = (Form_pg_sequence) GETSTRUCT(row);

	open_object(json, get_rel_name(sequence_id));
	append_field(json, "schema", get_namespace_name(get_rel_namespace(sequence_id)));
	append_field(json, "type", format_type_be(sequence->seqtypid));
	appendStringInfo(json,
					 ", \"start\": " INT64_FORMAT ", \"increment\": " INT64_FORMAT
					 ", \"min\": " INT64_FORMAT ", \"max\": " INT64_FORMAT
					 ", \"cache\": " INT64_FORMAT ", \"cycle\": %s}",
					 sequence->seqstart, sequence->seqincrement, sequence->seqmin, sequence->seqmax,
					 sequence->seqcache, sequence->seqcycle ? "true" : "false");
	ReleaseSysCache(row);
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

static void
append_column(StringInfo json, Relation relation, Form_pg_attribute attribute, List **sequences)
{
	open_object(json, NameStr(attribute->attname));
	if (attribute->attidentity != '\0')
		append_field(json, "identity",
					 attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS ? "always" : "by default");
	else
	{
		Node *expression = build_column_default(relation, attribute->attnum);
		List *context =
			deparse_context_for(RelationGetRelationName(relation), RelationGetRelid(relation));

		append_field(json, attribute->attgenerated != '\0' ? "generated" : "default",
					 deparse_expression(expression, context, false, false));
		collect_named_relations(expression, sequences);
	}
	appendStringInfoChar(json, '}');
}

char *
sw_manifest_of(Relation relation, const SwTable *table)
{
	List *sequences = getOwnedSequences(table->relid);
	StringInfoData json;
	ListCell *cell;

	initStringInfo(&json);
	open_object(&json, table->remote.name);
	append_field(&json, "schema", table->remote.schema);
	append_field(&json, "kind", table->kind == SW_TABLE_REFERENCE ? "reference" : "distributed");
	if (table->key != InvalidAttrNumber)
		append_field(&json, "key", get_attname(table->relid, table->key, false));
	appendStringInfo(&json, ", \"colocation_id\": %d, \"shard_count\": %d, \"columns\": [",
					 table->colocation_id, table->shard_count);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), i);

		if (!attribute->attisdropped && (attribute->atthasdef || attribute->attidentity != '\0'))
			append_column(&json, relation, attribute, &sequences);
	}
	appendStringInfoString(&json, "], \"sequences\": [");
	foreach(cell, sequences)
		append_sequence(&json, lfirst_oid(cell));
	appendStringInfoString(&json, "]}");
	return json.data;
}
