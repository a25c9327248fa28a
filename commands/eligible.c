/*
 * What a distributed or reference table may have.
 *
 * The same checks run when a table is converted and after each change to it, so a feature is
 * refused alike whichever comes first. The index check needs the table's objects on the workers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/heap.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_subscription_rel.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "commands.h"
#include "compat.h"
#include "global_index.h"
#include "hierarchy.h"
#include "shape.h"
#include "ship.h"
#include "system_rows.h"

typedef struct Candidate
{
	Oid relid;
	SwTableKind kind;
} Candidate;

static void
reject(Candidate candidate, const char *feature, const char *detail, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s table \"%s\" cannot %s",
						   candidate.kind == SW_TABLE_REFERENCE ? "reference" : "distributed",
						   get_rel_name(candidate.relid), feature),
					detail != NULL ? errdetail_internal("%s", detail) : 0, errhint("%s", hint)));
}

static void
check_storage(Candidate candidate, Relation relation)
{
	Form_pg_class form = relation->rd_rel;

	if (IsSystemRelation(relation))
		reject(candidate, "be a system catalog", NULL, "Copy its rows to a table of your own.");
	if (form->relpersistence == RELPERSISTENCE_TEMP)
		reject(candidate, "be temporary", NULL, "Use a permanent table.");
	if (form->relpersistence == RELPERSISTENCE_UNLOGGED && candidate.kind == SW_TABLE_REFERENCE)
		reject(candidate, "be unlogged", "A crash would empty some of its copies only.",
			   "Use ALTER TABLE .. SET LOGGED first.");
	if (OidIsValid(form->reloftype))
		reject(candidate, "be a typed table", NULL, "Use ALTER TABLE .. NOT OF first.");
	if (form->relam >= FirstNormalObjectId &&
		!OidIsValid(sw_catalog_extension_of(AccessMethodRelationId, form->relam)))
		reject(candidate, "have an access method that belongs to no extension", NULL,
			   "Use ALTER TABLE .. SET ACCESS METHOD heap first.");
	if ((has_superclass(candidate.relid) && !form->relispartition) ||
		(form->relkind == RELKIND_RELATION &&
		 find_inheritance_children(candidate.relid, NoLock) != NIL))
		reject(candidate, "take part in inheritance", NULL,
			   "Detach it from its parent and its children first.");
	if (candidate.kind == SW_TABLE_REFERENCE &&
		(form->relispartition || sw_hierarchy_is_partitioned(candidate.relid)))
		reject(candidate, "take part in partitioning", NULL, "Distribute it instead.");
}

static void
check_columns(Candidate candidate, Relation relation)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (column->attisdropped)
			continue;

		char *feature = psprintf("have column \"%s\"", NameStr(column->attname));
		const char *refusal = sw_types_refusal(column->atttypid);

		if (refusal != NULL)
			reject(candidate, feature, refusal, "Give the column another type, such as text.");
		if (!sw_catalog_on_workers(CollationRelationId, column->attcollation))
			reject(candidate, feature, "Its collation is not on the workers.",
				   "Give the column another collation.");
		if (column->attgenerated == '\0' || !sw_ship_worker_generates(relation, column->attnum))
			continue;
		refusal = sw_ship_stored_refusal(build_column_default(relation, column->attnum));
		if (refusal != NULL)
			reject(candidate, feature, psprintf("Workers cannot compute it: %s.", refusal),
				   "Make it a stored generated column.");
	}
}

static bool
has_unvalidated_not_null(Oid relid)
{
	List *rows = sw_system_rows(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
								Anum_pg_constraint_conrelid, relid, NULL);
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));

		if (constraint->contype == CONSTRAINT_NOTNULL && !constraint->convalidated)
			return true;
	}
	return false;
}

static void
check_index(Candidate candidate, Relation index, const SwTable *table)
{
	const char *refusal = sw_shape_index_refusal(index);
	char *name = RelationGetRelationName(index);

	if (refusal != NULL)
		reject(candidate, psprintf("have index \"%s\"", name),
			   psprintf("Workers cannot keep it: %s.", refusal),
			   "Have an administrator call create_distributed_function(), or index a stored "
			   "generated column that holds the value.");
	if (index->rd_index->indisexclusion && !sw_index_holds_key(index, table))
		reject(candidate, "have an exclusion constraint without its distribution column",
			   psprintf("Constraint \"%s\" does not compare that column for equality.", name),
			   psprintf("Add \"%s WITH =\" to the constraint, or make the table a reference table.",
						get_attname(table->relid, table->key, false)));
}

void
sw_eligible_check_replication(Oid relid)
{
	Candidate candidate = {relid, SW_TABLE_DISTRIBUTED};

	if (sw_system_rows(SubscriptionRelRelationId, SubscriptionRelSrrelidSrsubidIndexId,
					   Anum_pg_subscription_rel_srrelid, relid, NULL) != NIL)
		reject(candidate, "be the target of a subscription",
			   "The rows would not reach the workers.",
			   "Subscribe with a local or reference table.");
	if (GetRelationPublications(relid) != NIL || GetAllTablesPublications() != NIL ||
		GetSchemaPublications(get_rel_namespace(relid)) != NIL)
		reject(candidate, "be in a publication",
			   "Its rows are written on the workers, so subscribers would miss them.",
			   "Publish local and reference tables by name.");
}

void
sw_eligible_check_table(Oid relid, SwTableKind kind)
{
	Candidate candidate = {relid, kind};
	Relation relation = table_open(relid, NoLock);

	check_storage(candidate, relation);
	if (has_unvalidated_not_null(relid))
		reject(candidate, "have a not-null constraint that is not valid", NULL,
			   "Validate the constraint, or use a check constraint.");
	if (kind == SW_TABLE_DISTRIBUTED)
		sw_eligible_check_replication(relid);
	table_close(relation, NoLock);
}

static const char *
partition_key_refusal(Relation root)
{
	PartitionKey key = RelationGetPartitionKey(root);
	HeapTuple row = sw_system_row(PARTRELID, RelationGetRelid(root));
	bool isnull;
	const oidvector *classes = (oidvector *) DatumGetPointer(
		SysCacheGetAttr(PARTRELID, row, Anum_pg_partitioned_table_partclass, &isnull));
	Datum expressions =
		SysCacheGetAttr(PARTRELID, row, Anum_pg_partitioned_table_partexprs, &isnull);
	const char *refusal =
		isnull ? NULL : sw_ship_index_refusal(stringToNode(TextDatumGetCString(expressions)));

	if (refusal != NULL)
		return psprintf("Workers cannot compute it: %s.", refusal);
	for (int i = 0; refusal == NULL && i < key->partnatts; i++)
	{
		if (!sw_catalog_on_workers(OperatorClassRelationId, classes->values[i]))
			return "Its operator class is not on the workers.";
		refusal = key->strategy == PARTITION_STRATEGY_HASH ? sw_types_key_refusal(key->parttypid[i])
														   : sw_types_refusal(key->parttypid[i]);
	}
	return refusal;
}

/* Rows are written through a root with one list of columns for all of its leaves. */
static void
check_generation(Candidate candidate, Relation relation)
{
	Relation parent = table_open(get_partition_parent(candidate.relid, true), AccessShareLock);

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
		char *name = NameStr(column->attname);

		if (!column->attisdropped &&
			sw_ship_worker_generates(relation, column->attnum) !=
				sw_ship_worker_generates(parent, get_attnum(RelationGetRelid(parent), name)))
			reject(candidate, psprintf("generate column \"%s\" unlike its parent", name),
				   "Workers could compute only one of the two.", "Give both the same expression.");
	}
	table_close(parent, NoLock);
}

void
sw_eligible_check_parts(const SwTable *table)
{
	Candidate candidate = {table->relid, table->kind};
	Relation relation = table_open(table->relid, NoLock);
	List *index_ids = table->kind == SW_TABLE_DISTRIBUTED ? RelationGetIndexList(relation) : NIL;
	ListCell *cell;

	check_columns(candidate, relation);
	if (relation->rd_rel->relispartition)
		check_generation(candidate, relation);

	const char *refusal = table->is_root ? partition_key_refusal(relation) : NULL;

	if (refusal != NULL)
		reject(candidate, "have this partition key", refusal,
			   "Partition it by a column of a built-in type.");
	foreach(cell, index_ids)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		check_index(candidate, index, table);
		index_close(index, AccessShareLock);
	}
	table_close(relation, NoLock);
}
