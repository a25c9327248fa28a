/*
 * Every difference between the supported PostgreSQL versions.
 */
#ifndef SW_COMPAT_H
#define SW_COMPAT_H

#include "nodes/parsenodes.h"
#include "utils/guc_tables.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "Shardwright needs PostgreSQL 15 to 18"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 160000
#define sw_owns_relation(relid, role) object_ownercheck(RelationRelationId, relid, role)
#define sw_may_use_schema(schema, role)                                                            \
	(object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE) == ACLCHECK_OK)
#define sw_parse_qualified_name(text) stringToQualifiedNameList(text, NULL)
#define sw_relation_locator(relation) ((relation)->rd_locator)
#else
#define sw_owns_relation(relid, role) pg_class_ownercheck(relid, role)
#define sw_may_use_schema(schema, role)                                                            \
	(pg_namespace_aclcheck(schema, role, ACL_USAGE) == ACLCHECK_OK)
#define sw_parse_qualified_name(text) stringToQualifiedNameList(text)
#define sw_relation_locator(relation) ((relation)->rd_node)
#define table_relation_set_new_filelocator table_relation_set_new_filenode
#define GetNewRelFileNumber GetNewRelFileNode
#define RelationAssumeNewRelfilelocator RelationAssumeNewRelfilenode
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define rd_newRelfilelocatorSubid rd_newRelfilenodeSubid
#endif

#if PG_VERSION_NUM >= 170000
#define sw_may_maintain(relid, role) (pg_class_aclcheck(relid, role, ACL_MAINTAIN) == ACLCHECK_OK)
#else
#define sw_may_maintain(relid, role) sw_owns_relation(relid, role)
#endif

#if PG_VERSION_NUM >= 170000
#define sw_may_vacuum(relid, role)                                                                 \
	(object_ownercheck(DatabaseRelationId, MyDatabaseId, role) ||                                  \
	 pg_class_aclcheck(relid, role, ACL_MAINTAIN) == ACLCHECK_OK)
#elif PG_VERSION_NUM >= 160000
#define sw_may_vacuum(relid, role)                                                                 \
	(object_ownercheck(DatabaseRelationId, MyDatabaseId, role) || sw_owns_relation(relid, role))
#else
#define sw_may_vacuum(relid, role)                                                                 \
	(pg_database_ownercheck(MyDatabaseId, role) || sw_owns_relation(relid, role))
#endif

#if PG_VERSION_NUM >= 180000
#define sw_constraint_is_enforced(form) ((form)->conenforced)
#define sw_constraint_has_period(form) ((form)->conperiod)
#define SW_COMPAT_RESTRICT_HAS_OWN_ERROR true
#define SW_COMPAT_NOT_NULL_HAS_NAME true
#else
#define sw_constraint_is_enforced(form) true
#define sw_constraint_has_period(form) false
#define SW_COMPAT_RESTRICT_HAS_OWN_ERROR false
#define SW_COMPAT_NOT_NULL_HAS_NAME false
#endif

#if PG_VERSION_NUM >= 160000
#define sw_compat_count_update(relation) pgstat_count_heap_update(relation, false, false)
#define sw_compat_changed_rows(relation) ((relation)->pgstat_info->counts.changed_tuples)
#else
#define sw_compat_count_update(relation) pgstat_count_heap_update(relation, false)
#define sw_compat_changed_rows(relation) ((relation)->pgstat_info->t_counts.t_changed_tuples)
#endif

/* As ANALYZE does it for a partitioned table. */
#if PG_VERSION_NUM >= 180000
#define sw_compat_set_row_count(relation, rows)                                                    \
	vac_update_relstats(relation, -1, rows, 0, 0, false, InvalidTransactionId, InvalidMultiXactId, \
						NULL, NULL, true)
#else
#define sw_compat_set_row_count(relation, rows)                                                    \
	vac_update_relstats(relation, -1, rows, 0, false, InvalidTransactionId, InvalidMultiXactId,    \
						NULL, NULL, true)
#endif

#if PG_VERSION_NUM >= 160000
#define sw_owns_schema(schema, role) object_ownercheck(NamespaceRelationId, schema, role)
#define sw_compat_define_index(relid, statement)                                                   \
	DefineIndex(relid, statement, InvalidOid, InvalidOid, InvalidOid, -1, false, false, false,     \
				false, true)
#else
#define sw_owns_schema(schema, role) pg_namespace_ownercheck(schema, role)
#define sw_compat_define_index(relid, statement)                                                   \
	DefineIndex(relid, statement, InvalidOid, InvalidOid, InvalidOid, false, false, false, false,  \
				true)
#endif

#if PG_VERSION_NUM >= 180000
#define sw_compat_forget_without_overlaps(statement) ((statement)->iswithoutoverlaps = false)
#define sw_compat_expand_virtual_columns(node, relation)                                           \
	expand_generated_columns_in_expr(node, relation, 1)
#else
#define sw_compat_forget_without_overlaps(statement) ((void) 0)
#define sw_compat_expand_virtual_columns(node, relation) (node)
#endif

/* Since 16 the executor makes this map when it needs it. */
#if PG_VERSION_NUM >= 160000
#define sw_compat_map_root_to_partition(target) ((void) 0)
#else
#define sw_compat_map_root_to_partition(target)                                                    \
	((target)->ri_RootToPartitionMap =                                                             \
		 convert_tuples_by_name(RelationGetDescr((target)->ri_RootResultRelInfo->ri_RelationDesc), \
								RelationGetDescr((target)->ri_RelationDesc)))
#endif

#if PG_VERSION_NUM >= 170000
#define SW_COMPAT_OWN_VIRTUAL_ID MyProc->vxid.procNumber, MyProc->vxid.lxid
#else
#define SW_COMPAT_OWN_VIRTUAL_ID MyProc->backendId, MyProc->lxid
#endif

#if PG_VERSION_NUM < 170000
#define CONSTRAINT_NOTNULL 'n'
#endif

/* The privileges that a statement needs moved out of its range table entries in 16. */
#if PG_VERSION_NUM >= 160000
#define sw_compat_permissions_of(item) ((item)->p_perminfo)
#define sw_compat_check_parsed_permissions(parse)                                                  \
	ExecCheckPermissions((parse)->p_rtable, (parse)->p_rteperminfos, true)
#else
#define sw_compat_permissions_of(item) ((item)->p_rte)
#define sw_compat_check_parsed_permissions(parse) ExecCheckRTPerms((parse)->p_rtable, true)
#endif

#if PG_VERSION_NUM >= 180000
#define sw_compat_init_parsed_range_table(estate, parse)                                           \
	ExecInitRangeTable(estate, (parse)->p_rtable, (parse)->p_rteperminfos, bms_make_singleton(1))
#elif PG_VERSION_NUM >= 160000
#define sw_compat_init_parsed_range_table(estate, parse)                                           \
	ExecInitRangeTable(estate, (parse)->p_rtable, (parse)->p_rteperminfos)
#else
#define sw_compat_init_parsed_range_table(estate, parse)                                           \
	ExecInitRangeTable(estate, (parse)->p_rtable)
#endif

/* Options of COPY FROM: DEFAULT came in 16, ON_ERROR in 17, REJECT_LIMIT and silence in 18. */
#if PG_VERSION_NUM >= 160000
#define sw_compat_copy_has_default_marker(input) ((input)->opts.default_print != NULL)
#else
#define sw_compat_copy_has_default_marker(input) false
#endif

#if PG_VERSION_NUM >= 170000
#define sw_compat_copy_ignores_errors(input) ((input)->escontext != NULL)
#define sw_compat_copy_skipped(input) ((input)->num_errors)
#define sw_compat_copy_take_soft_error(input)                                                      \
	(SOFT_ERROR_OCCURRED((input)->escontext) &&                                                    \
	 ((input)->escontext->error_occurred = false,                                                  \
	  pgstat_progress_update_param(PROGRESS_COPY_TUPLES_SKIPPED, (int64) (input)->num_errors),     \
	  true))
#else
#define sw_compat_copy_ignores_errors(input) false
#define sw_compat_copy_skipped(input) 0
#define sw_compat_copy_take_soft_error(input) false
#endif

#if PG_VERSION_NUM >= 180000
#define sw_compat_copy_reject_limit(input) ((input)->opts.reject_limit)
#define sw_compat_copy_is_silent(input) ((input)->opts.log_verbosity == COPY_LOG_VERBOSITY_SILENT)
#else
#define sw_compat_copy_reject_limit(input) 0
#define sw_compat_copy_is_silent(input) false
#endif

#if PG_VERSION_NUM >= 170000
#define sw_create_session_wait_set(events) CreateWaitEventSet(NULL, events)
#define sw_client_input_is_buffered() (pq_buffer_remaining_data() > 0)
#else
#define sw_create_session_wait_set(events) CreateWaitEventSet(TopMemoryContext, events)
#define sw_client_input_is_buffered() pq_buffer_has_data()
#endif

#if PG_VERSION_NUM >= 170000
#define sw_set_streaming_mode(pg) PQsetChunkedRowsMode(pg, 32)
#else
#define sw_set_streaming_mode(pg) PQsetSingleRowMode(pg)
#endif

/*
 * Planning: privileges have their own list since 16, and 18 added GROUP entries and RETURNING
 * OLD.
 */
#if PG_VERSION_NUM >= 160000
#define SwCompatPermissions RTEPermissionInfo
#define sw_compat_permissions(query, range)                                                        \
	((range)->perminfoindex > 0 ? getRTEPermissionInfo((query)->rteperminfos, range) : NULL)
#define sw_compat_drop_permissions(range) ((range)->perminfoindex = 0)
#define sw_compat_take_permissions(query, parse) ((query)->rteperminfos = (parse)->p_rteperminfos)
#define sw_compat_add_permissions(statement, range, permissions)                                   \
	((statement)->permInfos = lappend((statement)->permInfos, permissions),                        \
	 (range)->perminfoindex = list_length((statement)->permInfos))
#define sw_compat_forget_presorting(aggregate) ((aggregate)->aggpresorted = false)
#define sw_compat_init_recheck EvalPlanQualInit
#define SW_COMPAT_EXPLAIN_GENERIC EXEC_FLAG_EXPLAIN_GENERIC
#else
#define SwCompatPermissions RangeTblEntry
#define sw_compat_permissions(query, range) (range)
#define sw_compat_drop_permissions(range) ((range)->requiredPerms = 0)
#define sw_compat_take_permissions(query, parse) ((void) 0)
#define sw_compat_add_permissions(statement, range, permissions) ((void) 0)
#define sw_compat_forget_presorting(aggregate) ((void) 0)
#define sw_compat_init_recheck EvalPlanQualInitExt
#define SW_COMPAT_EXPLAIN_GENERIC 0
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#define sw_compat_before_grouping(root, node)                                                      \
	((root)->group_rtindex > 0                                                                     \
		 ? remove_nulling_relids(node, bms_make_singleton((root)->group_rtindex), NULL)            \
		 : (node))
#define sw_compat_expand_range(range, index, names, columns)                                       \
	expandRTE(range, index, 0, VAR_RETURNING_DEFAULT, -1, false, names, columns)
#define sw_compat_is_old_row(var) ((var)->varreturningtype == VAR_RETURNING_OLD)
#define sw_compat_return_old(query, var)                                                           \
	((query)->returningOldAlias = "old", (var)->varreturningtype = VAR_RETURNING_OLD)
#define sw_compat_set_returned_rows(projection, old_row, new_row, null_row)                        \
	do                                                                                             \
	{                                                                                              \
		(projection)->pi_exprContext->ecxt_oldtuple = (old_row) ? (old_row) : (null_row);          \
		(projection)->pi_exprContext->ecxt_newtuple = (new_row) ? (new_row) : (null_row);          \
		(projection)->pi_state.flags &= ~(EEO_FLAG_OLD_IS_NULL | EEO_FLAG_NEW_IS_NULL);            \
		(projection)->pi_state.flags |=                                                            \
			((old_row) ? 0 : EEO_FLAG_OLD_IS_NULL) | ((new_row) ? 0 : EEO_FLAG_NEW_IS_NULL);       \
	} while (0)
#define sw_compat_range_is_unpruned(estate, index)                                                 \
	(exec_rt_fetch(index, estate)->rtekind != RTE_RELATION ||                                      \
	 bms_is_member((int) (index), (estate)->es_unpruned_relids))
#define sw_compat_is_old_expression(node)                                                          \
	(IsA(node, ReturningExpr) || (IsA(node, Var) && sw_compat_is_old_row((Var *) (node))))
#else
#define sw_compat_before_grouping(root, node) (node)
#define sw_compat_expand_range(range, index, names, columns)                                       \
	expandRTE(range, index, 0, -1, false, names, columns)
#define sw_compat_set_returned_rows(projection, old_row, new_row, null_row) ((void) 0)
#define sw_compat_range_is_unpruned(estate, index) true
#define sw_compat_is_old_expression(node) false
#define sw_compat_return_old(query, var) pg_unreachable()
#endif

#if PG_VERSION_NUM >= 180000
#define SW_EXECUTOR_RUN_PARAMETERS
#define SW_EXECUTOR_RUN_ARGUMENTS
#else
#define SW_EXECUTOR_RUN_PARAMETERS , bool once
#define SW_EXECUTOR_RUN_ARGUMENTS , once
#endif

/* Row triggers, for an old row that is given rather than fetched. */
#if PG_VERSION_NUM >= 180000
#define sw_compat_before_row_update(estate, target, old_row, new_row)                              \
	ExecBRUpdateTriggers(estate, NULL, target, NULL, old_row, new_row, NULL, NULL, false)
#define sw_compat_before_row_delete(estate, target, old_row)                                       \
	ExecBRDeleteTriggers(estate, NULL, target, NULL, old_row, NULL, NULL, NULL, false)
#define sw_compat_expand_virtual expand_generated_columns_in_expr
#elif PG_VERSION_NUM >= 160000
#define sw_compat_before_row_update(estate, target, old_row, new_row)                              \
	ExecBRUpdateTriggers(estate, NULL, target, NULL, old_row, new_row, NULL, NULL)
#define sw_compat_before_row_delete(estate, target, old_row)                                       \
	ExecBRDeleteTriggers(estate, NULL, target, NULL, old_row, NULL, NULL, NULL)
#define sw_compat_expand_virtual(node, relation, index) (node)
#else
#define sw_compat_before_row_update(estate, target, old_row, new_row)                              \
	ExecBRUpdateTriggers(estate, NULL, target, NULL, old_row, new_row, NULL)
#define sw_compat_before_row_delete(estate, target, old_row)                                       \
	ExecBRDeleteTriggers(estate, NULL, target, NULL, old_row, NULL)
#define sw_compat_expand_virtual(node, relation, index) (node)
#endif

/* MERGE gained NOT MATCHED BY SOURCE and RETURNING in 17. */
#if PG_VERSION_NUM >= 170000
#define sw_compat_match_kind(action)                                                               \
	((action)->matchKind == MERGE_WHEN_MATCHED				   ? SW_MATCHED                        \
	 : (action)->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE ? SW_NOT_MATCHED_BY_SOURCE          \
															   : SW_NOT_MATCHED_BY_TARGET)
#define sw_compat_merge_condition(plan) ((List *) linitial((plan)->mergeJoinConditions))
#define sw_compat_merge_on(query) ((query)->mergeJoinCondition)
#define sw_compat_is_merge_action_call(node) IsA(node, MergeSupportFunc)
#else
#define sw_compat_match_kind(action) ((action)->matched ? SW_MATCHED : SW_NOT_MATCHED_BY_TARGET)
#define sw_compat_merge_condition(plan) NIL
#define sw_compat_merge_on(query) ((query)->jointree->quals)
#define sw_compat_is_merge_action_call(node) false
#endif

/* The variable behind a floating-point setting, whose text has only six digits; or NULL. */
static inline const double *
sw_compat_real_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
	int count;
	struct config_generic **settings = get_guc_variables(&count);
#else
	int count = GetNumConfigOptions();
	struct config_generic **settings = get_guc_variables();
#endif

	for (int i = 0; i < count; i++)
	{
		if (settings[i]->vartype == PGC_REAL && strcmp(settings[i]->name, name) == 0)
			return ((struct config_real *) settings[i])->variable;
	}
	return NULL;
}

/* NIL unless the range stands for its query's grouping expressions. */
static inline List *
sw_compat_group_exprs(const RangeTblEntry *range)
{
#if PG_VERSION_NUM >= 180000
	return range->groupexprs;
#else
	return NIL;
#endif
}

/* Gives RETURNING's OLD and NEW other names, if theirs start with this letter. */
static inline void
sw_compat_rename_returned_rows(Query *query, char initial)
{
#if PG_VERSION_NUM >= 180000
	if (query->returningOldAlias != NULL && query->returningOldAlias[0] == initial)
		query->returningOldAlias = "returned old";
	if (query->returningNewAlias != NULL && query->returningNewAlias[0] == initial)
		query->returningNewAlias = "returned new";
#endif
}

#define SW_COMPAT_RETURNS_OLD_ROW (PG_VERSION_NUM >= 180000)

/* Has the query a RETURNING in which "old" is not the old row? */
static inline bool
sw_compat_renames_old_row(const Query *query)
{
#if PG_VERSION_NUM >= 180000
	return query->returningList != NIL &&
		   (query->returningOldAlias == NULL || strcmp(query->returningOldAlias, "old") != 0);
#else
	return false;
#endif
}

#endif
