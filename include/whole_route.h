/*
 * Where a statement that ships whole goes.
 */
#ifndef SW_WHOLE_ROUTE_H
#define SW_WHOLE_ROUTE_H

#include "nodes/params.h"

#include "remote_query.h"

typedef struct SwWholeRoute
{
	bool found;
	bool one_worker;
	bool is_exposed; /* see sw_whole_exposed_query */
	int signaller;	 /* of a MERGE on each worker: the position of its source's table; else -1 */
} SwWholeRoute;

/*
 * Sets the remote query's pruning or fixed shards, and SW_QUERY_SIGNALS if it needs that.
 * "has_keys" tells whether it is a write under foreign keys.
 */
extern SwWholeRoute sw_whole_route(Query *query, bool has_keys, ParamListInfo params,
								   SwRemoteQuery *remote);

static inline bool
sw_whole_is_change(CmdType command)
{
	return command == CMD_UPDATE || command == CMD_DELETE || command == CMD_MERGE;
}

#endif
