/*
 * The foreign data wrapper's callbacks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "foreign/fdwapi.h"

#include "fragment.h"
#include "lock.h"
#include "upkeep.h"

PG_FUNCTION_INFO_V1(sw_fdw_handler);

Datum
sw_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	sw_fragment_set_callbacks(routine);
	sw_lock_set_callbacks(routine);
	sw_upkeep_set_callbacks(routine);
	PG_RETURN_POINTER(routine);
}
