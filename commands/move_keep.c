/*
 * Finds the rows that a new layout leaves on their worker, which stores them at half the cost of
 * sending them round by the coordinator.
 *
 * A row's shard is its key's hash modulo the shard count. So under the same key, old shard i feeds
 * only the new shards that equal i modulo the greatest common divisor of the two counts.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "move.h"

/* Picking rows out takes a second scan, and each test hashes the key again. */
#define SMALLEST_SHARE 0.25
#define MOST_TESTS 3

static int
greatest_common_divisor(int left, int right)
{
	while (right != 0)
	{
		int remainder = left % right;

		left = right;
		right = remainder;
	}
	return left;
}

static bool
repeats_every(const SwTable *table, int node_id, int period)
{
	if (table->shard_count % period != 0)
		return false;
	for (int i = period; i < table->shard_count; i++)
	{
		if ((table->shards[i].node_id == node_id) != (table->shards[i - period].node_id == node_id))
			return false;
	}
	return true;
}

/* Shards are mostly dealt out in turn, and then one remainder stands for all of a worker's. */
static char *
print_condition(const SwTable *table, int node_id)
{
	StringInfoData sql;
	int period = 1;
	int tests = 0;

	while (!repeats_every(table, node_id, period))
		period++;
	initStringInfo(&sql);
	for (int i = 0; i < period; i++)
	{
		if (table->shards[i].node_id != node_id)
			continue;
		if (++tests > MOST_TESTS)
			return NULL;
		appendStringInfo(
			&sql, "%spg_catalog.satisfies_hash_partition(%s::pg_catalog.regclass, %d, %d, %s)",
			tests > 1 ? " OR " : "",
			quote_literal_cstr(sw_catalog_quoted_name(node_id, &table->remote)), period, i,
			quote_identifier(get_attname(table->relid, table->key, false)));
	}
	return sql.data;
}

SwKept
sw_keep_of_shard(const SwTable *from, const SwShard *shard, const SwTable *to)
{
	int step =
		from->key == to->key ? greatest_common_divisor(from->shard_count, to->shard_count) : 1;
	int fed = 0;
	int here = 0;

	for (int i = shard->index % step; i < to->shard_count; i += step)
	{
		fed++;
		here += to->shards[i].node_id == shard->node_id;
	}
	if (here == fed)
		return (SwKept){1, NULL};

	double share = (double) here / fed;
	char *condition = share >= SMALLEST_SHARE ? print_condition(to, shard->node_id) : NULL;

	return (SwKept){condition != NULL ? share : 0, condition};
}
