/*
 * Keeping a worker's error, and raising it as the client would have had it from one server.
 *
 * Positions and context refer to SQL that the client never wrote, so they are left out.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "connection.h"

#define BUILD_FAILURE "could not create "

bool (*sw_remote_translate_error)(ErrorData *error, Oid relid) = NULL;

static char *
keep(const char *text)
{
	return text == NULL ? NULL : MemoryContextStrdup(sw_remote_memory, text);
}

ErrorData *
sw_error_make(int sqlstate, const char *message, const char *detail, const char *hint)
{
	ErrorData *error = MemoryContextAllocZero(sw_remote_memory, sizeof(ErrorData));

	error->elevel = ERROR;
	error->sqlerrcode = sqlstate;
	error->message = keep(message);
	error->detail = keep(detail);
	error->hint = keep(hint);
	return error;
}

ErrorData *
sw_error_of_loss(const char *label, const char *reason)
{
	return sw_error_make(ERRCODE_CONNECTION_FAILURE,
						 psprintf("lost the connection to worker %s", label), pchomp(reason), NULL);
}

/* Is it about the server, rather than the statement? */
static bool
concerns_server(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
			/* The exception is what a short field gives in binary COPY. */
			return sqlstate != ERRCODE_PROTOCOL_VIOLATION;
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return true;
		default:
			return sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE ||
				   sqlstate == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
	}
}

/* PL/pgSQL cannot raise an error again without giving it every field that it might have had. */
static const char *
optional_field(const PGresult *result, int code)
{
	const char *text = PQresultErrorField(result, code);

	return text != NULL && *text != '\0' ? text : NULL;
}

/* The worker's own context waits in internalquery, for a filter that wants it. */
ErrorData *
sw_error_of_result(const PGresult *result, const char *label)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	/* With a FATAL error's own code, the client would think that its session had ended. */
	if (state == NULL || strlen(state) != 5 || severity == NULL || strcmp(severity, "ERROR") != 0)
		return sw_error_of_loss(label, message != NULL ? message : PQresultErrorMessage(result));

	ErrorData *error =
		sw_error_make(MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]), message,
					  optional_field(result, PG_DIAG_MESSAGE_DETAIL),
					  optional_field(result, PG_DIAG_MESSAGE_HINT));

	error->schema_name = keep(PQresultErrorField(result, PG_DIAG_SCHEMA_NAME));
	error->table_name = keep(PQresultErrorField(result, PG_DIAG_TABLE_NAME));
	error->column_name = keep(PQresultErrorField(result, PG_DIAG_COLUMN_NAME));
	error->datatype_name = keep(PQresultErrorField(result, PG_DIAG_DATATYPE_NAME));
	error->constraint_name = keep(PQresultErrorField(result, PG_DIAG_CONSTRAINT_NAME));
	error->internalquery = keep(PQresultErrorField(result, PG_DIAG_CONTEXT));
	if (concerns_server(error->sqlerrcode))
		error->context = keep(psprintf("on worker %s", label));
	return error;
}

static ErrorData *
copy_into(MemoryContext memory, const ErrorData *error)
{
	ErrorData *copy = MemoryContextAlloc(memory, sizeof(ErrorData));
	char **texts[] = {&copy->message,		  &copy->detail,	  &copy->hint,
					  &copy->context,		  &copy->schema_name, &copy->table_name,
					  &copy->constraint_name, &copy->column_name, &copy->datatype_name,
					  &copy->internalquery};

	*copy = *error;
	for (size_t i = 0; i < lengthof(texts); i++)
	{
		if (*texts[i] != NULL)
			*texts[i] = MemoryContextStrdup(memory, *texts[i]);
	}
	return copy;
}

ErrorData *
sw_error_copy(const ErrorData *error)
{
	return copy_into(sw_remote_memory, error);
}

void
sw_error_clear(ErrorData **error)
{
	if (*error != NULL)
		FreeErrorData(*error);
	*error = NULL;
}

/*
 * The worker's login may see every row, so its details show values that the client may not. A user
 * who may see part of a failing row gets that from the coordinator's own checks, which come first.
 */
static char *
visible_detail(const ErrorData *error, Oid relid)
{
	bool excludes = error->sqlerrcode == ERRCODE_EXCLUSION_VIOLATION;

	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		return error->detail;
	if (!OidIsValid(relid))
		return NULL;
	if (error->constraint_name == NULL ||
		(!excludes && error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION))
		return sw_catalog_may_read_all(relid) ? error->detail : NULL;
	if (sw_catalog_may_read_key(relid, error->constraint_name))
		return error->detail;

	/* Only its wording tells that the index was being built. */
	if (strncmp(error->message, BUILD_FAILURE, strlen(BUILD_FAILURE)) == 0)
		return pstrdup(excludes ? "Key conflicts exist." : "Duplicate keys exist.");
	return excludes ? pstrdup("Key conflicts with existing key.") : NULL;
}

static void
name_users_table(ErrorData *error, int node_id)
{
	Oid relid = IsTransactionState()
					? sw_catalog_table_of_remote(node_id, error->schema_name, error->table_name)
					: InvalidOid;

	if (sw_remote_translate_error(error, relid))
		return;
	error->detail = visible_detail(error, relid);
	if (!OidIsValid(relid))
		return;
	error->schema_name = get_namespace_name(get_rel_namespace(relid));
	error->table_name = get_rel_name(relid);
}

static void
throw_error(ErrorData *error)
{
	error->internalquery = NULL;
	error->filename = __FILE__;
	error->lineno = __LINE__;
	error->funcname = __func__;
	ThrowErrorData(error);
}

void
sw_error_raise(const ErrorData *error, int node_id, SwErrorFilter filter, void *arg)
{
	ErrorData *copy = copy_into(CurrentMemoryContext, error);

	if (copy->schema_name != NULL && copy->table_name != NULL)
		name_users_table(copy, node_id);
	if (filter != NULL)
	{
		if (copy->context == NULL)
			copy->context = copy->internalquery;
		filter(copy, arg);
	}
	throw_error(copy);
}

void
sw_error_raise_and_free(ErrorData *error)
{
	ErrorData *copy = copy_into(CurrentMemoryContext, error);

	FreeErrorData(error);
	throw_error(copy);
}

void
sw_error_outcome_unknown(const SwPool *pool, const ErrorData *cause)
{
	ereport(ERROR,
			(errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
			 errmsg("the outcome of the commit on worker %s is unknown", pool->address->label),
			 errdetail_internal("%s", cause->detail != NULL ? cause->detail : cause->message),
			 errhint("The transaction has either committed whole or not at all. Find out "
					 "which before you repeat it.")));
}
