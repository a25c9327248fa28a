/*
 * The wrapper's callbacks for TRUNCATE and ANALYZE.
 */
#ifndef SW_UPKEEP_H
#define SW_UPKEEP_H

#include "foreign/fdwapi.h"

extern void sw_upkeep_set_callbacks(FdwRoutine *routine);

#endif
