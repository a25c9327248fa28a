/*
 * Every difference between the supported PostgreSQL versions.
 */
#ifndef SW_COMPAT_H
#define SW_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "Shardwright needs PostgreSQL 15 to 18"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 160000
#define sw_owns_relation(relid, role) object_ownercheck(RelationRelationId, relid, role)
#define sw_parse_qualified_name(text) stringToQualifiedNameList(text, NULL)
#define sw_relation_locator(relation) ((relation)->rd_locator)
#else
#define sw_owns_relation(relid, role) pg_class_ownercheck(relid, role)
#define sw_parse_qualified_name(text) stringToQualifiedNameList(text)
#define sw_relation_locator(relation) ((relation)->rd_node)
#define GetNewRelFileNumber GetNewRelFileNode
#define RelationAssumeNewRelfilelocator RelationAssumeNewRelfilenode
#endif

#if PG_VERSION_NUM >= 180000
#define sw_constraint_is_enforced(form) ((form)->conenforced)
#else
#define sw_constraint_is_enforced(form) true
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

#endif
