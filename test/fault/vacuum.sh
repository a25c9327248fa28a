#!/usr/bin/env bash
# VACUUM reaches the shards and replicas of the tables that the user may vacuum.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off

# assert_vacuums TABLE COUNT: on each worker.
assert_vacuums() {
	local node
	for node in worker1 worker2; do
		wait_for_sql "$2" "SELECT max(vacuum_count) FROM pg_stat_user_tables WHERE relname = '$1'" $node
	done
}

sql <<'END'
CREATE ROLE stranger;
CREATE TABLE spread AS SELECT generate_series(1, 1000) AS k;
CREATE TABLE copied AS SELECT 1 AS k;
SELECT create_distributed_table('spread', 'k', shard_count => 4), create_reference_table('copied');
DELETE FROM spread;
VACUUM (TRUNCATE off, INDEX_CLEANUP auto, PARALLEL 0, FREEZE, ANALYZE) spread;
END
assert_vacuums spread 1
assert_vacuums copied 0
assert_sql t "SELECT citus_relation_size('spread') > 0"
sql 'VACUUM'
assert_vacuums spread 2
assert_vacuums copied 1
assert_sql 0 "SELECT citus_relation_size('spread')"

sql <<<'SET ROLE stranger; VACUUM spread, copied; VACUUM; RESET ROLE; ANALYZE spread; VACUUM copied'
assert_vacuums copied 2
assert_vacuums spread 2
