/*
 * Keeping foreign keys and unique constraints enforced while tables change.
 */
#include "postgres.h"

#include "keys.h"

/* No table that workers hold can have such keys yet. */
void
sw_keys_sync(Oid relid, bool moved)
{
}
