/*
 * A unique index is global if it does not compare its distributed table's key. Shards have it as a
 * plain index; unique.h says what enforces it.
 */
#ifndef SW_GLOBAL_INDEX_H
#define SW_GLOBAL_INDEX_H

#include "utils/relcache.h"

#include "catalog.h"

extern Oid sw_index_operator(Relation index, int column, int16 strategy);
extern bool sw_index_holds_key(Relation index, const SwTable *table);
extern bool sw_index_is_global(Relation index, const SwTable *table);
extern bool sw_index_id_is_global(Oid index_id);
extern bool sw_index_any_is_global(Relation relation);

#endif
