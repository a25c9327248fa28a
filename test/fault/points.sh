#!/usr/bin/env bash
# Crashes the coordinator, and then a worker, at each named point of commit and recovery.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off
sql "CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 20), 0"
sql "SELECT create_distributed_table('t', 'k', shard_count => 4)"
one=$(keys_on worker1 t | sed -n 1p)
two=$(keys_on worker2 t | sed -n 1p)
on_both="BEGIN; UPDATE t SET n = 1 WHERE k = $one; UPDATE t SET n = 1 WHERE k = $two; COMMIT"

set_point() {
	sql "SELECT shardwright.set_point('$1', '$2')" >/dev/null
}

# crash_at POINT NODE SQL [PRELUDE]: leaves what the client was told in "told". The prelude ends before
# the crash, though the background worker may come to the point at any time.
crash_at() {
	echo "$2 at $1"
	set_point "$1" wait
	[[ ! ${4:-} ]] || sql <<<"$4"
	open_session client
	send client "$3"
	wait_for_sql t "SELECT shardwright.point_arrivals('$1') > 0"
	cluster crash "$2"
	[[ $2 == coordinator ]] || set_point "$1" off
	told=$(answer client)
	close_session client
	cluster start "$2"
}

# expect ROWS: changed rows, as the very first statement after the restart must see them.
expect() {
	local back worker
	back=$(milliseconds)
	assert_sql "$1" 'SELECT sum(n) FROM t'
	for worker in worker1 worker2; do
		wait_for_sql 0 'SELECT count(*) FROM pg_prepared_xacts' $worker
	done
	assert_within 10000 "$back"
	sql 'UPDATE t SET n = 0'
}

# commit_case POINT SQL ROWS ROWS MESSAGE: for the coordinator's crash, and then for the worker's.
commit_case() {
	crash_at "$1" coordinator "$2"
	expect "$3"
	crash_at "$1" worker2 "$2"
	assert_contains "$5" "$told"
	assert_contains "$SW_WORKER_HOST:$SW_WORKER2_PORT" "$told"
	(($4 == 0)) || assert_equal '' "$(grep ERROR <<<"$told")"
	expect "$4"
}

commit_case before_one_phase "BEGIN; UPDATE t SET n = 1 WHERE k = $two; COMMIT" 0 0 'ERROR:  08'
commit_case before_prepare "$on_both" 0 0 'ERROR:  08006'
commit_case after_prepare "$on_both" 0 2 'has not confirmed the commit'
commit_case after_decision "$on_both" 2 2 'has not confirmed the commit'
commit_case between_commits "$on_both" 2 2 'has not confirmed the commit'

# The commit leaves both workers prepared, and the read that follows it starts recovery.
for point in recovery_listed recovery_ended_one recovery_before_trim; do
	for node in coordinator worker2; do
		set_point after_decision error
		crash_at $point $node 'SELECT sum(n) FROM t' "$on_both; SELECT shardwright.set_point('after_decision', 'off')"
		expect 2
	done
done
wait_for_sql 0 'SELECT count(*) FROM shardwright.decision'
