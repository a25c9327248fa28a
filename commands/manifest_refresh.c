/*
 * Keeping manifests current when something that they mention changes, and their tables do not.
 *
 * An entry holds defaults, checks and indexes as text, with the names and labels of its time.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "ddl.h"
#include "shape.h"

static ObjectAddress
find_object(ObjectType kind, const RangeVar *relation, Node *name)
{
	Oid relid = relation != NULL ? RangeVarGetRelid(relation, NoLock, true) : InvalidOid;

	if (get_rel_relkind(relid) == RELKIND_SEQUENCE)
		return (ObjectAddress){RelationRelationId, relid, 0};
	return sw_alter_find_object(kind, relation, name);
}

static bool
only_restarts(const AlterSeqStmt *statement)
{
	return list_length(statement->options) == 1 &&
		   strcmp(linitial_node(DefElem, statement->options)->defname, "restart") == 0;
}

ObjectAddress
sw_manifest_subject(const Node *statement)
{
	if (IsA(statement, RenameStmt))
	{
		const RenameStmt *rename = (const RenameStmt *) statement;

		return find_object(rename->renameType, rename->relation,
						   rename->renameType == OBJECT_SCHEMA
							   ? (Node *) makeString(rename->subname)
							   : rename->object);
	}
	if (IsA(statement, AlterObjectSchemaStmt))
	{
		const AlterObjectSchemaStmt *move = (const AlterObjectSchemaStmt *) statement;

		return find_object(move->objectType, move->relation, move->object);
	}
	if (IsA(statement, AlterSeqStmt) && !only_restarts((const AlterSeqStmt *) statement))
		return find_object(OBJECT_SEQUENCE, ((const AlterSeqStmt *) statement)->sequence, NULL);
	return InvalidObjectAddress;
}

/* The tables with a part that depends on the object, directly or not, and a sequence's owner. */
static const char *const mentions_query =
	"WITH RECURSIVE part (class, id) AS (SELECT $1, $2 UNION "
	"SELECT classid, objid FROM part JOIN pg_depend ON (refclassid, refobjid) = (class, id) "
	"WHERE class <> 'pg_class'::regclass OR EXISTS (SELECT FROM pg_sequence WHERE seqrelid = id)) "
	"SELECT DISTINCT relid::oid FROM part, LATERAL ("
	"SELECT id WHERE class = 'pg_class'::regclass UNION ALL "
	"SELECT refobjid FROM pg_depend WHERE (classid, objid) = (class, id) "
	"AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')) whole (table_id) "
	"JOIN shardwright.layout ON relid = table_id ORDER BY 1";

void
sw_manifest_refresh(ObjectAddress object)
{
	if (!OidIsValid(object.objectId))
		return;
	CommandCounterIncrement();

	List *relids = sw_store_run(mentions_query, "oo", object.classId, object.objectId);
	ListCell *cell;

	if (relids == NIL)
		return;
	sw_lock_nodes(ShareLock);

	List *scripts = sw_scripts_for(sw_catalog_nodes());

	foreach(cell, relids)
	{
		/* This keeps out other DDL, whose entry could overtake ours, but no writer. */
		LockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
		if (sw_catalog_table(lfirst_oid(cell)) != NULL)
			sw_diff_manifest(scripts, sw_shape_of(lfirst_oid(cell)));
	}
	sw_scripts_run(scripts);
}
