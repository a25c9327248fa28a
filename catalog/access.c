/*
 * What the current user may be shown of a table.
 *
 * The workers' login can read everything, so what they report of their own accord, in an error or
 * a plan, is held against these before a client sees it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/index.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "catalog.h"

static bool
has_hidden_rows(Oid relid)
{
	return check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED;
}

static bool
may_select(Oid relid)
{
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

bool
sw_catalog_may_read_all(Oid relid)
{
	return may_select(relid) && !has_hidden_rows(relid);
}

/* The rule by which PostgreSQL decides whether an error shows an index's values. */
bool
sw_catalog_may_read_key(Oid relid, const char *index_name)
{
	if (has_hidden_rows(relid))
		return false;
	if (may_select(relid))
		return true;

	Oid index_id = get_relname_relid(index_name, get_rel_namespace(relid));
	HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index_id));

	if (!HeapTupleIsValid(row))
		return false;

	Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
	bool may_read = index->indrelid == relid;

	for (int i = 0; may_read && i < index->indnkeyatts; i++)
		may_read = index->indkey.values[i] != InvalidAttrNumber &&
				   pg_attribute_aclcheck(relid, index->indkey.values[i], GetUserId(), ACL_SELECT) ==
					   ACLCHECK_OK;
	return may_read;
}
