/*
 * The value that a row takes in a global index, and its hash.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/hash.h"
#include "access/htup_details.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "set_trigger.h"
#include "unique.h"

static Oid
hash_family_of(Oid equality)
{
	CatCList *uses = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(equality));
	Oid family = InvalidOid;

	for (int i = 0; i < uses->n_members; i++)
	{
		Form_pg_amop use = (Form_pg_amop) GETSTRUCT(&uses->members[i]->tuple);

		/* The oldest, so that the choice lasts. */
		if (use->amopmethod == HASH_AM_OID && (!OidIsValid(family) || use->amopfamily < family))
			family = use->amopfamily;
	}
	ReleaseSysCacheList(uses);
	return family;
}

bool
sw_unique_hash_operand(SwUnique *unique, int column, Oid operator_id)
{
	Oid family = unique->hash_families[column];
	Oid left;
	Oid right;

	if (!OidIsValid(family))
		return true;
	op_input_types(operator_id, &left, &right);

	Oid function = get_opfamily_proc(family, right, right, HASHSTANDARD_PROC);

	if (!OidIsValid(function) || !op_in_opfamily(operator_id, family))
		return false;
	fmgr_info(function, &unique->hashers[column]);
	return true;
}

/* A polymorphic type's hash may not exist, or may depend on an OID. */
static void
describe_column(SwUnique *unique, Relation index, int column, Oid type)
{
	Oid input = index->rd_opcintype[column];

	unique->types[column] = getBaseType(type);
	unique->collations[column] = index->rd_indcollation[column];
	unique->equals[column] = sw_index_operator(index, column, BTEqualStrategyNumber);
	unique->less[column] = sw_index_operator(index, column, BTLessStrategyNumber);
	if (!IsPolymorphicType(input) && input != RECORDOID)
		unique->hash_families[column] = hash_family_of(unique->equals[column]);
	if (!sw_unique_hash_operand(unique, column, unique->equals[column]))
		unique->hash_families[column] = InvalidOid;
}

SwUnique *
sw_unique_describe(Oid index_id)
{
	Relation index = index_open(index_id, AccessShareLock);
	SwUnique *unique = palloc0(sizeof(SwUnique));
	int expression = 0;

	unique->index_id = index_id;
	unique->relid = index->rd_index->indrelid;
	unique->width = IndexRelationGetNumberOfKeyAttributes(index);
	unique->nulls_equal = index->rd_index->indnullsnotdistinct;
	unique->info = BuildIndexInfo(index);
	unique->info->ii_NumIndexAttrs = unique->width;
	for (int i = 0; i < unique->width; i++)
	{
		AttrNumber attnum = index->rd_index->indkey.values[i];

		describe_column(unique, index, i,
						attnum != InvalidAttrNumber
							? get_atttype(unique->relid, attnum)
							: exprType(list_nth(unique->info->ii_Expressions, expression++)));
	}
	unique->types[unique->width] = INT4OID;
	index_close(index, NoLock);
	return unique;
}

Bitmapset *
sw_unique_columns(Oid index_id)
{
	Relation index = index_open(index_id, AccessShareLock);
	Bitmapset *columns = NULL;
	Bitmapset *read = NULL;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		if (index->rd_index->indkey.values[i] != InvalidAttrNumber)
			columns = bms_add_member(columns, index->rd_index->indkey.values[i]);
	}
	pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &read);
	pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &read);
	columns = bms_join(columns, sw_trigger_plain_columns(read));
	index_close(index, NoLock);
	return columns;
}

/* The values last until the executor state's per-tuple memory is reset. */
bool
sw_unique_read(const SwUnique *unique, EState *estate, TupleTableSlot *row, Datum *values,
			   bool *nulls)
{
	ExprContext *context = GetPerTupleExprContext(estate);
	IndexInfo *info = unique->info;

	context->ecxt_scantuple = row;
	if (info->ii_Predicate != NIL && info->ii_PredicateState == NULL)
		info->ii_PredicateState = ExecPrepareQual(info->ii_Predicate, estate);
	if (!ExecQual(info->ii_PredicateState, context))
		return false;
	FormIndexDatum(info, row, estate, values, nulls);
	return unique->nulls_equal || memchr(nulls, true, unique->width) == NULL;
}

void
sw_unique_add_hash(const SwUnique *unique, Datum *values, bool *nulls)
{
	uint32 hash = 0;

	for (int i = 0; i < unique->width; i++)
	{
		if (!nulls[i] && OidIsValid(unique->hash_families[i]))
			hash = hash_combine(
				hash, DatumGetUInt32(FunctionCall1Coll(unconstify(FmgrInfo *, &unique->hashers[i]),
													   unique->collations[i], values[i])));
	}
	values[unique->width] = Int32GetDatum((int32) hash);
	nulls[unique->width] = false;
}
