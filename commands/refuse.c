/*
 * Statements that would not do on a sharded table what they do on a local one.
 *
 * sw_refuse_statement takes no locks. It is called before the statement, for a clear error, and
 * again after it, under the locks that PostgreSQL took, in case a table was converted in between.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "ddl.h"
#include "hierarchy.h"

void
sw_refuse(const char *message, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s", message), errhint("%s", hint)));
}

static Oid
find_relation(const RangeVar *name)
{
	return name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
}

void
sw_refuse_shard(Oid relid)
{
	Oid parent = sw_tree_parent(relid);

	if (OidIsValid(parent))
		sw_refuse(psprintf("cannot use this command on shard \"%s\"", get_rel_name(relid)),
				  psprintf("Use it on table \"%s\".", get_rel_name(parent)));
}

static void
refuse_on_distributed(Oid relid, const char *action, const char *hint)
{
	sw_refuse_shard(relid);
	if (sw_catalog_distributed_table(relid) != NULL)
		sw_refuse(psprintf("cannot %s distributed table \"%s\"", action, get_rel_name(relid)),
				  hint);
}

static void
refuse_inheritance(const RangeVar *name)
{
	Oid relid = find_relation(name);

	sw_refuse_shard(relid);
	if (sw_catalog_table(relid) != NULL)
		sw_refuse(psprintf("sharded table \"%s\" cannot take part in inheritance", name->relname),
				  "Use CREATE TABLE .. (LIKE ..) to copy its columns.");
}

static void
refuse_attachment(const RangeVar *parent, const RangeVar *name)
{
	const SwTable *table = sw_catalog_table(find_relation(name));

	sw_refuse_shard(find_relation(name));
	if (table != NULL && sw_hierarchy_is_partitioned(find_relation(parent)) &&
		(table->kind == SW_TABLE_REFERENCE || sw_catalog_table(find_relation(parent)) == NULL))
		sw_refuse(psprintf("sharded table \"%s\" cannot be a partition of table \"%s\"",
						   name->relname, parent->relname),
				  "Call undistribute_table() for it first.");
}

/* Workers have such an object as a part of something else, and cannot change it by itself. */
static void
refuse_dependent_object(ObjectAddress object)
{
	if (!creating_extension && object.objectId >= FirstNormalObjectId &&
		object.classId != NamespaceRelationId &&
		sw_catalog_on_workers(object.classId, object.objectId) &&
		!sw_store_has_object(object.classId, object.objectId))
		sw_refuse(psprintf("cannot alter %s, which workers have as a part of another object",
						   getObjectDescription(&object, false)),
				  "Alter the extension or the type that it belongs to.");
}

static void
refuse_type_change(const RangeVar *composite, List *name)
{
	refuse_dependent_object(sw_alter_find_object(OBJECT_TYPE, composite, (Node *) name));
}

static void
refuse_extension_contents(const char *name)
{
	if (!creating_extension &&
		sw_store_has_object(ExtensionRelationId, get_extension_oid(name, true)))
		sw_refuse(
			psprintf("cannot change the members of extension \"%s\", which workers have", name),
			"Keep your own objects outside it.");
}

/* A statement that gives an object another name or schema. */
static void
refuse_move(ObjectType kind, const RangeVar *relation, Node *object)
{
	sw_refuse_shard(find_relation(relation));
	refuse_dependent_object(sw_alter_find_object(kind, relation, object));
}

static void
refuse_rename(const RenameStmt *statement)
{
	if (statement->renameType == OBJECT_FDW &&
		strcmp(strVal(statement->object), SW_WRAPPER_NAME) == 0)
		sw_refuse("cannot rename the foreign data wrapper of shardwright", "Keep its name.");
	if (statement->renameType != OBJECT_SCHEMA)
	{
		refuse_move(statement->renameType, statement->relation, statement->object);
		return;
	}

	const char *name = statement->subname;

	if (strcmp(name, SW_SCHEMA) == 0 || strcmp(name, SW_PARTITION_SCHEMA) == 0)
		sw_refuse(psprintf("cannot rename schema \"%s\"", name), "Keep its name.");
}

static void
refuse_subcommands(const AlterTableStmt *statement)
{
	ListCell *cell;

	sw_refuse_shard(find_relation(statement->relation));
	refuse_type_change(statement->relation, NIL);
	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AddInherit)
			refuse_inheritance(castNode(RangeVar, command->def));
		else if (command->subtype == AT_AttachPartition)
			refuse_attachment(statement->relation, castNode(PartitionCmd, command->def)->name);
	}
}

static void
refuse_create_table(const CreateStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->inhRelations)
	{
		if (statement->partbound == NULL)
			refuse_inheritance(lfirst(cell));
		else if (IsA(statement, CreateForeignTableStmt))
			refuse_on_distributed(find_relation(lfirst(cell)), "add a foreign partition to",
								  "Use an ordinary partition.");
	}
}

void
sw_refuse_statement(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			refuse_subcommands((AlterTableStmt *) statement);
			break;
		case T_CreateStmt:
		case T_CreateForeignTableStmt:
			refuse_create_table((CreateStmt *) statement);
			break;
		case T_RuleStmt:
			sw_refuse_shard(find_relation(((RuleStmt *) statement)->relation));
			break;
		case T_AlterDomainStmt:
			/* 'T' is SET DEFAULT and DROP DEFAULT. */
			if (((AlterDomainStmt *) statement)->subtype != 'T')
				refuse_type_change(NULL, ((AlterDomainStmt *) statement)->typeName);
			break;
		default:
			break;
	}
}

/* These are checked once: afterwards their names may mean something else, or nothing. */
void
sw_refuse_statement_beforehand(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_RenameStmt:
			refuse_rename((RenameStmt *) statement);
			break;
		case T_AlterObjectSchemaStmt:
			refuse_move(((AlterObjectSchemaStmt *) statement)->objectType,
						((AlterObjectSchemaStmt *) statement)->relation,
						((AlterObjectSchemaStmt *) statement)->object);
			break;
		case T_AlterTypeStmt:
			refuse_type_change(NULL, ((AlterTypeStmt *) statement)->typeName);
			break;
		case T_AlterExtensionContentsStmt:
			refuse_extension_contents(((AlterExtensionContentsStmt *) statement)->extname);
			break;
		default:
			sw_refuse_statement(statement);
			break;
	}
}
