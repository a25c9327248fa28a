/*
 * The commands that change a replica.
 *
 * Without a key, a row is known by its image: the bytes that would be sent for it. That needs no
 * equality operator, and tells 1.0 from 1.00.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/rel.h"

#include "replica.h"
#include "ship.h"

typedef struct Writer
{
	const SwReplicaShape *shape;
	const char *table; /* also the name of its row type */
	StringInfoData sql;
} Writer;

static void
begin_writer(Writer *writer, const SwReplicaShape *shape, int node_id)
{
	writer->shape = shape;
	writer->table = sw_catalog_quoted_name(node_id, &shape->table->remote);
	initStringInfo(&writer->sql);
}

static Form_pg_attribute
column_at(const Writer *writer, int attnum)
{
	return TupleDescAttr(RelationGetDescr(writer->shape->relation), attnum - 1);
}

static const char *
column_name(const Writer *writer, int attnum)
{
	return quote_identifier(NameStr(column_at(writer, attnum)->attname));
}

static char *
row_parameter(const Writer *writer, int number)
{
	return psprintf("($%d::%s)", number, writer->table);
}

/* A list of columns of the row, or of their bare names. */
static char *
columns_of(const Writer *writer, const char *row, const List *attnums)
{
	StringInfoData list;
	ListCell *cell;

	initStringInfo(&list);
	foreach(cell, attnums)
		appendStringInfo(&list, "%s%s%s%s", list.len > 0 ? ", " : "", row, *row != '\0' ? "." : "",
						 column_name(writer, lfirst_int(cell)));
	return list.data;
}

static char *
image_of(const Writer *writer, const char *row)
{
	List *binary = NIL;
	List *textual = NIL;
	ListCell *cell;

	foreach(cell, writer->shape->written)
	{
		if (sw_ship_type_is_binary(column_at(writer, lfirst_int(cell))->atttypid))
			binary = lappend_int(binary, lfirst_int(cell));
		else
			textual = lappend_int(textual, lfirst_int(cell));
	}

	char *image = psprintf("pg_catalog.record_send(ROW(%s))", columns_of(writer, row, binary));

	if (textual == NIL)
		return image;
	return psprintf("(%s || pg_catalog.textsend(ROW(%s)::text))", image,
					columns_of(writer, row, textual));
}

/* Compares the search columns of "r" with those of the row. Each test is followed by AND. */
static char *
search_condition(const Writer *writer, const char *row, const TupleTableSlot *values)
{
	StringInfoData condition;
	ListCell *cell;

	initStringInfo(&condition);
	foreach(cell, writer->shape->search)
	{
		const SwSearchColumn *column = lfirst(cell);
		const char *name = column_name(writer, column->attnum);

		if (values != NULL && values->tts_isnull[column->attnum - 1])
			appendStringInfo(&condition, "r.%s IS NULL AND ", name);
		else
			appendStringInfo(&condition, "r.%s %s %s.%s AND ", name, column->equals, row, name);
	}
	return condition.data;
}

static void
append_row_condition(Writer *writer, const TupleTableSlot *old_row)
{
	char *row = row_parameter(writer, 1);

	if (writer->shape->keyed)
	{
		appendStringInfo(&writer->sql, " WHERE %strue", search_condition(writer, row, NULL));
		return;
	}

	appendStringInfo(
		&writer->sql,
		" WHERE ctid = (SELECT ctid FROM %s r WHERE %s%s = "
		"(SELECT %s FROM (SELECT %s AS given) s) LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)",
		writer->table, search_condition(writer, row, old_row), image_of(writer, "r"),
		image_of(writer, "(s.given)"), row);
}

/* Joins the target to the array parameters, in a table "s". */
static void
append_join(Writer *writer, CmdType kind, SwRowMatch match)
{
	StringInfo sql = &writer->sql;

	appendStringInfoString(sql, kind == CMD_UPDATE ? " FROM" : " USING");
	if (match == SW_MATCH_KEYS)
	{
		appendStringInfo(sql, " (SELECT pg_catalog.unnest($1::%s[]) AS given) s WHERE %strue",
						 writer->table, search_condition(writer, "(s.given)", NULL));
		return;
	}
	appendStringInfoString(sql, " (SELECT pg_catalog.unnest($1::tid[]) AS place");
	if (kind == CMD_UPDATE)
		appendStringInfo(sql, ", pg_catalog.unnest($2::%s[]) AS given", writer->table);
	appendStringInfoString(sql, ") s WHERE r.ctid = s.place");
}

char *
sw_replica_write_sql(const SwReplicaShape *shape, int node_id, CmdType kind, SwRowMatch match,
					 const TupleTableSlot *old_row)
{
	bool many = match == SW_MATCH_KEYS || match == SW_MATCH_PLACES;
	Writer writer;

	begin_writer(&writer, shape, node_id);
	if (kind == CMD_INSERT && shape->written == NIL)
		return psprintf("INSERT INTO %s SELECT FROM (SELECT %s) s", writer.table,
						row_parameter(&writer, 1));
	if (kind == CMD_INSERT)
		return psprintf("INSERT INTO %s (%s) VALUES (%s)", writer.table,
						columns_of(&writer, "", shape->written),
						columns_of(&writer, row_parameter(&writer, 1), shape->written));

	if (kind == CMD_DELETE)
		appendStringInfo(&writer.sql, "DELETE FROM %s r", writer.table);
	else
		appendStringInfo(
			&writer.sql, "UPDATE %s r SET (%s) = ROW(%s)", writer.table,
			columns_of(&writer, "", shape->written),
			columns_of(&writer, many ? "(s.given)" : row_parameter(&writer, 2), shape->written));

	if (many)
		append_join(&writer, kind, match);
	else if (match == SW_MATCH_PLACE)
		appendStringInfoString(&writer.sql, " WHERE ctid = $1::tid");
	else
		append_row_condition(&writer, old_row);
	return writer.sql.data;
}

/* One scan finds the candidates for all images. Of each image, only enough are locked. */
char *
sw_replica_locate_sql(const SwReplicaShape *shape, int node_id)
{
	Writer writer;

	begin_writer(&writer, shape, node_id);
	return psprintf(
		"WITH wanted AS MATERIALIZED ("
		"SELECT %s AS image, pg_catalog.array_agg(s.number) AS numbers "
		"FROM (SELECT pg_catalog.unnest($1::%s[]) AS given, "
		"pg_catalog.generate_series(0, pg_catalog.cardinality($1) - 1) AS number) s GROUP BY 1), "
		"found AS MATERIALIZED ("
		"SELECT w.image, pg_catalog.array_agg(r.ctid) AS places "
		"FROM %s r JOIN wanted w ON %s = w.image GROUP BY 1) "
		"SELECT pg_catalog.unnest(w.numbers[:pg_catalog.cardinality(f.places)]), pg_catalog.unnest(ARRAY("
		"SELECT r.ctid FROM %s r WHERE r.ctid = ANY (f.places) "
		"ORDER BY r.ctid = ANY ($2::tid[]) DESC "
		"LIMIT pg_catalog.cardinality(w.numbers) FOR NO KEY UPDATE SKIP LOCKED)) "
		"FROM wanted w JOIN found f ON f.image = w.image",
		image_of(&writer, "(s.given)"), writer.table, writer.table, image_of(&writer, "r"),
		writer.table);
}
