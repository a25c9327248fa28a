#!/usr/bin/env bash
# A coordinator that crashes while it adds or removes a worker leaves nothing prepared there.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster --bare -w 1
add="SELECT citus_add_node('$SW_WORKER_HOST', $SW_WORKER1_PORT)"
remove="SELECT citus_remove_node('$SW_WORKER_HOST', $SW_WORKER1_PORT)"
prepared='SELECT count(*) FROM pg_prepared_xacts'
replicas="SELECT count(*) FROM pg_class WHERE relname = 'copied'"
workers='SELECT count(*) FROM citus_get_active_worker_nodes()'
records="SELECT count(*) FROM pg_ls_dir('pg_shardwright')"

# crash_at POINT SQL: the worker is down when the coordinator comes back.
crash_at() {
	sql "SELECT shardwright.set_point('$1', 'wait')"
	sql "$2" &>/dev/null &
	wait_for_sql 1 "SELECT shardwright.point_arrivals('$1')"
	assert_sql 1 "$prepared" worker1
	cluster crash coordinator
	wait $! || true
	cluster stop worker1
	cluster start coordinator
	assert_sql 1 "$records"
	cluster start worker1
	wait_for_sql 0 "$prepared" worker1
	wait_for_sql 0 "$records"
}

sql "CREATE EXTENSION shardwright; CREATE TABLE copied AS SELECT 1 AS k;
	SELECT create_reference_table('copied')"

crash_at after_prepare "$add"
assert_sql 0 "$workers"
assert_sql 0 "$replicas" worker1

crash_at after_decision "$add"
assert_sql 1 "$workers"
assert_sql 1 'SELECT k FROM copied' worker1

crash_at after_prepare "$remove"
assert_sql 1 "$workers"
assert_sql 1 'SELECT k FROM copied' worker1

crash_at after_decision "$remove"
assert_sql 0 "$workers"
assert_sql 0 "$replicas" worker1
wait_for_sql 0 'SELECT count(*) FROM shardwright.decision'

# Without a crash, the address is off the disk by the time the command returns.
sql "$add"
assert_sql 0 "$records"
sql "$remove"
assert_sql 0 "$records"
