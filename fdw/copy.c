/*
 * The COPY statement on a distributed table: which ones are ours, and what is checked first.
 *
 * COPY TO runs as a query, unless workers can write its lines. A COPY FROM that is bound to be
 * refused is left to core, which has each version's words for that.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog.h"
#include "compat.h"
#include "copy.h"
#include "copy_from.h"
#include "copy_to.h"
#include "hierarchy.h"

static bool
is_shard(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE && get_rel_relispartition(relid) &&
		   sw_catalog_distributed_table(get_partition_parent(relid, true)) != NULL;
}

static bool
may_use_file(const CopyStmt *statement)
{
	if (statement->filename == NULL)
		return true;
	if (statement->is_program)
		return has_privs_of_role(GetUserId(), ROLE_PG_EXECUTE_SERVER_PROGRAM);
	return has_privs_of_role(GetUserId(), statement->is_from ? ROLE_PG_READ_SERVER_FILES
															 : ROLE_PG_WRITE_SERVER_FILES);
}

static void
check_privileges(ParseState *parse, ParseNamespaceItem *item, Relation relation,
				 const CopyStmt *statement)
{
	List *attnums = CopyGetAttnums(RelationGetDescr(relation), relation, statement->attlist);
	SwCompatPermissions *needed = sw_compat_permissions_of(item);
	Bitmapset **columns = statement->is_from ? &needed->insertedCols : &needed->selectedCols;
	ListCell *cell;

	needed->requiredPerms = statement->is_from ? ACL_INSERT : ACL_SELECT;
	foreach(cell, attnums)
		*columns = bms_add_member(*columns, lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber);
	sw_compat_check_parsed_permissions(parse);
}

/* A query would not know the table's other columns. */
static void
check_force_quote(ParseState *parse, Relation relation, const List *attnums, List *option_list)
{
	TupleDesc columns = RelationGetDescr(relation);
	CopyFormatOptions options = {0};

	ProcessCopyOptions(parse, &options, false, option_list);
	if (options.force_quote == NIL)
		return;

	List *absent =
		list_difference_int(CopyGetAttnums(columns, relation, options.force_quote), attnums);

	if (absent != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				 errmsg("FORCE_QUOTE column \"%s\" not referenced by COPY",
						NameStr(TupleDescAttr(columns, linitial_int(absent) - 1)->attname))));
}

static uint64
copy_as_query(ParseState *parse, Relation relation, const PlannedStmt *planned)
{
	CopyStmt *statement = copyObject(castNode(CopyStmt, planned->utilityStmt));
	SelectStmt *select = makeNode(SelectStmt);
	TupleDesc columns = RelationGetDescr(relation);
	List *attnums = CopyGetAttnums(columns, relation, statement->attlist);
	ListCell *cell;
	uint64 rows;

	check_force_quote(parse, relation, attnums, statement->options);
	foreach(cell, attnums)
	{
		ColumnRef *column = makeNode(ColumnRef);
		ResTarget *target = makeNode(ResTarget);

		column->fields = list_make1(
			makeString(pstrdup(NameStr(TupleDescAttr(columns, lfirst_int(cell) - 1)->attname))));
		column->location = target->location = -1;
		target->val = (Node *) column;
		select->targetList = lappend(select->targetList, target);
	}
	select->fromClause = list_make1(makeRangeVar(get_namespace_name(RelationGetNamespace(relation)),
												 pstrdup(RelationGetRelationName(relation)), -1));
	statement->query = (Node *) select;
	statement->relation = NULL;
	statement->attlist = NIL;
	DoCopy(parse, statement, planned->stmt_location, planned->stmt_len, &rows);
	return rows;
}

static uint64
copy_to(ParseState *parse, Relation relation, const PlannedStmt *planned)
{
	const CopyStmt *statement = castNode(CopyStmt, planned->utilityStmt);

	if (!sw_copy_to_can_forward(relation, statement))
		return copy_as_query(parse, relation, planned);
	check_privileges(
		parse, addRangeTableEntryForRelation(parse, relation, AccessShareLock, NULL, false, false),
		relation, statement);
	return sw_copy_to_forward(parse, relation, statement);
}

/* The condition is judged before generated columns have their values. */
static void
refuse_generated_columns(Relation relation, Node *condition)
{
	TupleDesc columns = RelationGetDescr(relation);
	Bitmapset *used = NULL;

	pull_varattnos(condition, 1, &used);

	bool whole_row = bms_is_member(-FirstLowInvalidHeapAttributeNumber, used);

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attgenerated &&
			(whole_row || bms_is_member(column->attnum - FirstLowInvalidHeapAttributeNumber, used)))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					 errmsg("generated columns are not supported in COPY FROM WHERE conditions"),
					 errdetail("Column \"%s\" is a generated column.", NameStr(column->attname))));
	}
}

static List *
analyze_condition(ParseState *parse, ParseNamespaceItem *item, Relation relation, Node *raw)
{
	if (raw == NULL)
		return NIL;
	addNSItemToQuery(parse, item, false, true, true);

	Node *condition = transformWhereClause(parse, copyObject(raw), EXPR_KIND_COPY_WHERE, "WHERE");

	assign_expr_collations(parse, condition);
	refuse_generated_columns(relation, condition);
	return make_ands_implicit(canonicalize_qual(expression_planner((Expr *) condition), false));
}

static uint64
copy_from(ParseState *parse, Relation relation, const CopyStmt *statement)
{
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(parse, relation, RowExclusiveLock, NULL, false, false);
	List *condition = analyze_condition(parse, item, relation, statement->whereClause);

	check_privileges(parse, item, relation, statement);
	return sw_copy_from(parse, relation, statement, condition);
}

static bool
is_ours(const CopyStmt *statement, Oid relid)
{
	if (!statement->is_from && sw_hierarchy_is_partitioned(relid))
		return false;
	if (sw_catalog_distributed_table(relid) != NULL)
		return !statement->is_from || check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
	if (!is_shard(relid))
		return false;
	if (statement->is_from)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot copy to shard \"%s\"", get_rel_name(relid)),
						errhint("Copy to table \"%s\" instead.",
								get_rel_name(get_partition_parent(relid, true)))));
	return true;
}

bool
sw_copy_utility(PlannedStmt *planned, const char *query_string, QueryEnvironment *environment,
				QueryCompletion *completion)
{
	const CopyStmt *statement = castNode(CopyStmt, planned->utilityStmt);

	if (statement->relation == NULL || !sw_catalog_installed() || !may_use_file(statement) ||
		(statement->is_from && (XactReadOnly || IsInParallelMode())))
		return false;

	Oid relid = RangeVarGetRelid(statement->relation,
								 statement->is_from ? RowExclusiveLock : AccessShareLock, false);

	if (!is_ours(statement, relid))
		return false;

	Relation relation = table_open(relid, NoLock);
	ParseState *parse = make_parsestate(NULL);

	parse->p_sourcetext = query_string;
	parse->p_queryEnv = environment;

	uint64 rows = statement->is_from ? copy_from(parse, relation, statement)
									 : copy_to(parse, relation, planned);

	free_parsestate(parse);
	table_close(relation, NoLock);
	if (completion != NULL)
		SetQueryCompletion(completion, CMDTAG_COPY, rows);
	CommandCounterIncrement();
	return true;
}
