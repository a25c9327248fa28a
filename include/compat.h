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

#endif
