#!/usr/bin/env bash
# With no workers, the first distribution makes one of a new database on the coordinator's server.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -w 0
distribute="SELECT create_distributed_table('t', 'k', shard_count => 4)"
sql 'CREATE TABLE t AS SELECT generate_series(1, 100) AS k'

sql "BEGIN; $distribute; ROLLBACK"
assert_sql 0 'SELECT count(*) FROM citus_get_active_worker_nodes()'
assert_contains 'there were no workers' "$(sql "$distribute" 2>&1)"
assert_sql 1 "SELECT count(*) FROM pg_database WHERE datname LIKE 'sw\_shards\_%'"
assert_sql "$PGPORT" 'SELECT node_port FROM citus_get_active_worker_nodes()'
sql 'INSERT INTO t VALUES (101)'
assert_sql 5151 'SELECT sum(k) FROM t'
assert_sql f "SELECT has_database_privilege('public', oid, 'CONNECT') FROM pg_database WHERE datname LIKE 'sw_shards%'"
