/*
 * Which indexes of a distributed table a shard can enforce by itself.
 */
#include "postgres.h"

#include "access/genam.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "global_index.h"

Oid
sw_index_operator(Relation index, int column, int16 strategy)
{
	Oid type = index->rd_opcintype[column];

	return get_opfamily_member(index->rd_opfamily[column], type, type, strategy);
}

/* Do rows that conflict in this index always have equal keys, and so share a shard? */
bool
sw_index_holds_key(Relation index, const SwTable *table)
{
	Oid *operators = NULL;
	Oid *functions;
	uint16 *strategies;

	if (table->key == InvalidAttrNumber)
		return true;
	if (index->rd_index->indisexclusion)
		RelationGetExclusionInfo(index, &operators, &functions, &strategies);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		if (index->rd_index->indkey.values[i] == table->key &&
			index->rd_indcollation[i] == table->key_collation &&
			op_in_opfamily(operators != NULL ? operators[i]
											 : sw_index_operator(index, i, BTEqualStrategyNumber),
						   table->key_family))
			return true;
	}
	return false;
}

bool
sw_index_is_global(Relation index, const SwTable *table)
{
	return index->rd_index->indisunique && !index->rd_index->indisexclusion &&
		   !sw_index_holds_key(index, table);
}

bool
sw_index_id_is_global(Oid index_id)
{
	Relation index = index_open(index_id, AccessShareLock);
	const SwTable *table = sw_catalog_distributed_table(index->rd_index->indrelid);
	bool global = table != NULL && sw_index_is_global(index, table);

	index_close(index, NoLock);
	return global;
}

bool
sw_index_any_is_global(Relation relation)
{
	List *index_ids = RelationGetIndexList(relation);
	ListCell *cell;

	foreach(cell, index_ids)
	{
		if (sw_index_id_is_global(lfirst_oid(cell)))
			return true;
	}
	return false;
}
