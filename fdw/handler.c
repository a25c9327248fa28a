/*
 * The foreign data wrapper's callbacks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "foreign/fdwapi.h"

PG_FUNCTION_INFO_V1(sw_fdw_handler);

Datum
sw_fdw_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(makeNode(FdwRoutine));
}
