/*
 * Statements that would not do on a sharded table what they do on a local one.
 *
 * sw_refuse_statement takes no locks. It is called before the statement, for a clear error, and
 * again after it, under the locks that PostgreSQL took, in case a table was converted in between.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "commands.h"
#include "compat.h"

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

static Oid
find_table_of_index(const RangeVar *name)
{
	return IndexGetRelation(find_relation(name), true);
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
		sw_refuse(psprintf("sharded table \"%s\" cannot take part in inheritance or partitioning",
						   name->relname),
				  "Use CREATE TABLE .. (LIKE ..) to copy its columns.");
}

static void
refuse_foreign_key(const RangeVar *table, const Node *node)
{
	static const char *const hint = "Foreign keys work between local and reference tables.";

	if (!IsA(node, Constraint) || ((const Constraint *) node)->contype != CONSTR_FOREIGN)
		return;
	refuse_on_distributed(find_relation(table), "add a foreign key to", hint);
	refuse_on_distributed(find_relation(((const Constraint *) node)->pktable),
						  "add a foreign key that references", hint);
}

/* Is it one that neither workers nor the partitions need to know of? */
static bool
is_coordinator_only(const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_ChangeOwner:
		case AT_SetStatistics:
		case AT_SetOptions:
		case AT_ResetOptions:
		case AT_DropOids:
		case AT_EnableRowSecurity:
		case AT_DisableRowSecurity:
		case AT_ForceRowSecurity:
		case AT_NoForceRowSecurity:
			return true;
		default:
			return false;
	}
}

bool
sw_refuse_concerns_coordinator_only(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		if (!is_coordinator_only(lfirst_node(AlterTableCmd, cell)))
			return false;
	}
	return true;
}

static bool
is_supported(const AlterTableCmd *command, SwTableKind kind)
{
	switch (command->subtype)
	{
		case AT_AddColumn:
		case AT_DropColumn:
		case AT_ColumnDefault:
		case AT_SetNotNull:
		case AT_DropNotNull:
		case AT_AddConstraint:
		case AT_DropConstraint:
		case AT_ValidateConstraint:
		case AT_AddIdentity:
		case AT_SetIdentity:
		case AT_DropIdentity:
		case AT_EnableRule:
		case AT_EnableAlwaysRule:
		case AT_EnableReplicaRule:
		case AT_DisableRule:
		case AT_EnableTrig:
		case AT_EnableAlwaysTrig:
		case AT_EnableReplicaTrig:
		case AT_DisableTrig:
		case AT_EnableTrigAll:
		case AT_DisableTrigAll:
		case AT_EnableTrigUser:
		case AT_DisableTrigUser:
			return true;

		/* These concern the master copy alone. */
		case AT_AlterConstraint:
		case AT_ClusterOn:
		case AT_DropCluster:
		case AT_SetRelOptions:
		case AT_ResetRelOptions:
		case AT_SetStorage:
		case AT_SetCompression:
		case AT_SetTableSpace:
		case AT_ReplicaIdentity:
			return kind == SW_TABLE_REFERENCE;
		default:
			return is_coordinator_only(command);
	}
}

static bool
adds_column(const AlterTableStmt *statement, const char *name)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AddColumn &&
			strcmp(castNode(ColumnDef, command->def)->colname, name) == 0)
			return true;
	}
	return false;
}

void
sw_refuse_alter_table(const SwTable *table, const AlterTableStmt *statement)
{
	char *name = get_rel_name(table->relid);
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (!is_supported(command, table->kind))
			sw_refuse(psprintf("this form of ALTER is not supported on %s table \"%s\"",
							   table->kind == SW_TABLE_REFERENCE ? "reference" : "distributed",
							   name),
					  "Create a table as you want it, copy the rows to it, and rename it.");

		/* Existing rows are filled from the default that the column is left with. */
		if ((command->subtype == AT_ColumnDefault || command->subtype == AT_AddIdentity) &&
			adds_column(statement, command->name))
			sw_refuse(psprintf("cannot add a column to sharded table \"%s\" and change its default "
							   "at once",
							   name),
					  "Use two statements.");
	}
}

static void
refuse_worker_object(Oid class_id, Oid object_id, const char *description)
{
	if (!OidIsValid(object_id))
		return;
	if (class_id == TypeRelationId ? !sw_catalog_on_workers(class_id, object_id)
								   : !sw_store_has_object(class_id, object_id))
		return;
	sw_refuse(psprintf("cannot alter %s, which workers have", description),
			  "Create a new one as you want it, and move the tables' data over to it.");
}

static void
refuse_worker_type(Oid type)
{
	if (type >= FirstNormalObjectId)
		refuse_worker_object(TypeRelationId, type, psprintf("type %s", format_type_be(type)));
}

static void
refuse_type_name(List *name)
{
	refuse_worker_type(LookupTypeNameOid(NULL, makeTypeNameFromNameList(name), true));
}

static void
refuse_composite_type(const RangeVar *name)
{
	Oid relid = find_relation(name);

	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		refuse_worker_type(get_rel_type_id(relid));
}

static void
refuse_extension(const char *name)
{
	refuse_worker_object(ExtensionRelationId, get_extension_oid(name, true),
						 psprintf("extension \"%s\"", name));
}

static void
refuse_extension_member(ObjectType kind, Node *name)
{
	Relation relation;
	ObjectAddress object = get_object_address(kind, name, &relation, AccessShareLock, true);
	Oid extension = sw_catalog_extension_of(object.classId, object.objectId);

	if (OidIsValid(extension))
		refuse_extension(get_extension_name(extension));
}

/* A statement that gives an object another name or schema. */
static void
refuse_move(ObjectType kind, const RangeVar *relation, Node *object)
{
	sw_refuse_shard(find_relation(relation));
	refuse_composite_type(relation);
	if (kind == OBJECT_TYPE || kind == OBJECT_DOMAIN || kind == OBJECT_DOMCONSTRAINT)
		refuse_type_name(castNode(List, object));
	else if (kind == OBJECT_EXTENSION)
		refuse_extension(strVal(object));
	else if (kind == OBJECT_FUNCTION || kind == OBJECT_ROUTINE || kind == OBJECT_AGGREGATE ||
			 kind == OBJECT_COLLATION || kind == OBJECT_OPERATOR || kind == OBJECT_OPCLASS)
		refuse_extension_member(kind, object);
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
	refuse_worker_object(NamespaceRelationId, get_namespace_oid(name, true),
						 psprintf("schema \"%s\"", name));
}

static void
refuse_subcommands(const AlterTableStmt *statement)
{
	ListCell *cell;
	ListCell *constraint;

	sw_refuse_shard(find_relation(statement->relation));
	if (!sw_refuse_concerns_coordinator_only(statement))
		refuse_composite_type(statement->relation);
	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AddInherit)
			refuse_inheritance(castNode(RangeVar, command->def));
		else if (command->subtype == AT_AttachPartition)
			refuse_inheritance(castNode(PartitionCmd, command->def)->name);
		else if (command->subtype == AT_AddConstraint)
			refuse_foreign_key(statement->relation, command->def);
		else if (command->subtype == AT_AddColumn)
		{
			foreach(constraint, castNode(ColumnDef, command->def)->constraints)
				refuse_foreign_key(statement->relation, lfirst(constraint));
		}
	}
}

/* A new table's foreign keys arrive afterwards, as an ALTER TABLE. */
static void
refuse_create_table(const CreateStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->inhRelations)
		refuse_inheritance(lfirst(cell));
}

static void
refuse_drop(const DropStmt *statement)
{
	if (!statement->concurrent || statement->removeType != OBJECT_INDEX)
		return;

	Oid relid = find_table_of_index(makeRangeVarFromNameList(linitial(statement->objects)));

	if (sw_catalog_table(relid) != NULL)
		sw_refuse(psprintf("cannot drop an index concurrently on sharded table \"%s\"",
						   get_rel_name(relid)),
				  "Leave out CONCURRENTLY.");
}

static void
refuse_reindex(const ReindexStmt *statement)
{
	refuse_on_distributed(statement->kind == REINDEX_OBJECT_INDEX
							  ? find_table_of_index(statement->relation)
							  : find_relation(statement->relation),
						  "reindex", "Run REINDEX on each worker.");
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
				refuse_type_name(((AlterDomainStmt *) statement)->typeName);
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
			refuse_type_name(((AlterTypeStmt *) statement)->typeName);
			break;
		case T_AlterExtensionStmt:
			refuse_extension(((AlterExtensionStmt *) statement)->extname);
			break;
		case T_AlterExtensionContentsStmt:
			refuse_extension(((AlterExtensionContentsStmt *) statement)->extname);
			break;
		case T_DropStmt:
			refuse_drop((DropStmt *) statement);
			break;
		case T_ReindexStmt:
			refuse_reindex((ReindexStmt *) statement);
			break;
		case T_ClusterStmt:
			refuse_on_distributed(find_relation(((ClusterStmt *) statement)->relation), "cluster",
								  "Run CLUSTER on each worker.");
			break;
		default:
			sw_refuse_statement(statement);
			break;
	}
}
