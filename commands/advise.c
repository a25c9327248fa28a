/*
 * What shardwright.advise() cannot read in the catalogs: whether a conversion would be refused.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "convert.h"

PG_FUNCTION_INFO_V1(sw_advise_obstacle);

typedef struct Question
{
	Oid relid;
	SwTableKind kind;
} Question;

static void
check_table(void *argument)
{
	const Question *question = argument;
	Relation relation = table_open(question->relid, AccessShareLock);

	sw_eligible_check_table(question->relid, question->kind);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (!column->attisdropped && sw_types_refusal(column->atttypid) != NULL)
			sw_refuse(psprintf("workers cannot hold column \"%s\"", NameStr(column->attname)),
					  "Give it another type.");
	}
	table_close(relation, AccessShareLock);
}

/* The message of the refusal, or NULL. */
Datum
sw_advise_obstacle(PG_FUNCTION_ARGS)
{
	Question question = {PG_GETARG_OID(0),
						 PG_GETARG_BOOL(1) ? SW_TABLE_REFERENCE : SW_TABLE_DISTRIBUTED};

	sw_convert_require_owner(question.relid);

	ErrorData *error = sw_attempt(check_table, &question);

	if (error == NULL)
		PG_RETURN_NULL();
	if (error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED)
		ReThrowError(error);
	PG_RETURN_TEXT_P(cstring_to_text(error->message));
}
