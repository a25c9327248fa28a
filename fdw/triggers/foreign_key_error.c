/*
 * A violated foreign key's errors, with the words and fields that one server gives them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "foreign_key.h"

static bool
may_see_key(const SwForeignKey *key, SwKeyEnd end)
{
	Oid relid = key->relids[end];

	if (sw_catalog_may_read_all(relid))
		return true;
	for (int i = 0; i < key->count; i++)
	{
		if (pg_attribute_aclcheck(relid, key->columns[end][i], GetUserId(), ACL_SELECT) !=
			ACLCHECK_OK)
			return false;
	}
	return check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

/* What follows the word "Key". */
static char *
describe_key(const SwForeignKey *key, SwKeyEnd end, const char *values)
{
	StringInfoData text;

	initStringInfo(&text);
	if (values == NULL || !may_see_key(key, end))
		return text.data;
	for (int i = 0; i < key->count; i++)
		appendStringInfo(&text, "%s%s", i == 0 ? " (" : ", ",
						 get_attname(key->relids[end], key->columns[end][i], false));
	appendStringInfo(&text, ")=(%s)", values);
	return text.data;
}

ErrorData *
sw_foreign_key_error(const SwForeignKey *key, SwKeyEnd end, char action, const char *values)
{
	ErrorData *error = palloc0(sizeof(ErrorData));
	char *child = get_rel_name(key->relids[SW_END_CHILD]);
	char *parent = get_rel_name(key->relids[SW_END_PARENT]);
	char *shown = describe_key(key, end, values);
	bool restricts = SW_COMPAT_RESTRICT_HAS_OWN_ERROR && action == FKCONSTR_ACTION_RESTRICT;

	error->elevel = ERROR;
	error->sqlerrcode = restricts ? ERRCODE_RESTRICT_VIOLATION : ERRCODE_FOREIGN_KEY_VIOLATION;
	error->schema_name = get_namespace_name(get_rel_namespace(key->relids[SW_END_CHILD]));
	error->table_name = child;
	error->constraint_name = pstrdup(NameStr(key->name));
	error->filename = __FILE__;
	error->lineno = __LINE__;
	error->funcname = __func__;
	if (end == SW_END_CHILD)
	{
		error->message =
			psprintf("insert or update on table \"%s\" violates foreign key constraint \"%s\"",
					 child, error->constraint_name);
		error->detail = psprintf("Key%s is not present in table \"%s\".", shown, parent);
		return error;
	}
	error->message = psprintf(
		"update or delete on table \"%s\" violates %sforeign key constraint \"%s\" on table \"%s\"",
		parent, restricts ? "RESTRICT setting of " : "", error->constraint_name, child);
	error->detail = psprintf("Key%s is %sreferenced from table \"%s\".", shown,
							 restricts ? "" : "still ", child);
	return error;
}

void
sw_foreign_key_report(const SwForeignKey *key, SwKeyEnd end, char action, const SwKeySet *keys,
					  int position)
{
	StringInfoData values;

	initStringInfo(&values);
	for (int i = 0; i < key->count; i++)
	{
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(keys->types[i], &output, &is_varlena);
		appendStringInfo(&values, "%s%s", i > 0 ? ", " : "",
						 OidOutputFunctionCall(output, sw_key_values(keys, position)[i]));
	}
	ThrowErrorData(sw_foreign_key_error(key, end, action, values.data));
}

void
sw_foreign_key_report_mixed_nulls(const SwForeignKey *key)
{
	ErrorData *error = sw_foreign_key_error(key, SW_END_CHILD, FKCONSTR_ACTION_NOACTION, NULL);

	error->detail = "MATCH FULL does not allow mixing of null and nonnull key values.";
	ThrowErrorData(error);
}

/* A rule has taken the place of an action, which would leave the children behind. */
void
sw_foreign_key_report_rewritten(const SwForeignKey *key)
{
	ereport(ERROR, (errcode(ERRCODE_INTERNAL_ERROR),
					errmsg("referential integrity query on \"%s\" from constraint \"%s\" on \"%s\" "
						   "gave unexpected result",
						   get_rel_name(key->relids[SW_END_PARENT]), NameStr(key->name),
						   get_rel_name(key->relids[SW_END_CHILD])),
					errhint("This is most likely due to a rule having rewritten the query.")));
}
