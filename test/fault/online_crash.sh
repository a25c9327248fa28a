#!/usr/bin/env bash
# Online commands that are cut short at each step by an error, a cancel or a crash.
# shellcheck source=test/lib/online.sh
source "$(dirname "$0")/../lib/online.sh"

start_cluster -c autovacuum=off -C client_min_messages=warning
sql "CREATE TABLE t (k int PRIMARY KEY, j int NOT NULL, changes int NOT NULL DEFAULT 0);
	INSERT INTO t SELECT g, -g FROM generate_series(1, 100) g"
changes=0

change() {
	sql 'UPDATE t SET changes = changes + 1'
	changes=$((changes + 1))
}

# Writes go on working before the clean-up, too.
assert_whole() {
	change
	assert_sql "100|$changes|$changes" 'SELECT count(*), min(changes), max(changes) FROM t'
}

layout() {
	sql "SELECT shardid, nodeport FROM citus_shards WHERE table_name = 't'::regclass"
}

# crash_at POINT NODE OUTCOME SQL: the outcome is "undone" or "done".
crash_at() {
	local before
	echo "$2 crashes at $1: $4"
	before=$(layout)
	# The clean-up after an earlier crash comes to the same late points, and could be there first.
	[[ $3 == undone ]] || wait_for_sql 0 'SELECT count(*) FROM shardwright.transfer'
	open_session mover
	stop_at after_capture "$4"
	change
	case $1 in
	after_capture) ;;
	moving_rows | after_catch_up | before_swap) go_on after_capture "$1" ;;
	# The switch is not the only commit on the way.
	*) go_on after_capture before_swap && go_on before_swap "$1" ;;
	esac
	cluster crash "$2"
	cluster start "$2"
	set_point "$1" off
	[[ $2 == coordinator || $3 == 'done' ]] || assert_contains 'ERROR:  08' "$(answer mover)"
	answer mover >/dev/null
	close_session mover
	assert_whole
	[[ $(layout) == "$before" ]] && outcome=undone || outcome='done'
	assert_equal "$3" "$outcome"
}

distribute="SELECT create_distributed_table_concurrently('t', 'j', shard_count => 2)"
rekey="SELECT shardwright.alter_distributed_table_concurrently('t', 'k', 3)"
across="SELECT citus_move_shard_placement(shardid, nodename, nodeport, nodename,
	$SW_WORKER1_PORT + $SW_WORKER2_PORT - nodeport) FROM citus_shards
	WHERE shardid = get_shard_id_for_distribution_column('t', 1)"

crash_at moving_rows coordinator undone "$distribute"
crash_at in_switch worker1 undone "$distribute"
crash_at after_decision coordinator 'done' "$distribute"
assert_tidy worker1 worker2
assert_error 23505 'INSERT INTO t VALUES (1, 1)'

crash_at after_capture worker1 undone "$across"
crash_at moving_rows worker2 undone "$across"
crash_at after_catch_up worker1 undone "$across"
crash_at after_catch_up worker2 undone "$across"
crash_at before_swap coordinator undone "$across"
crash_at after_prepare coordinator undone "$across"
crash_at after_decision worker2 'done' "$across"
crash_at between_commits coordinator 'done' "$across"
crash_at after_switch worker1 'done' "$across"
crash_at in_cleanup coordinator 'done' "$across"
crash_at after_catch_up worker2 undone "$rekey"
assert_tidy worker1 worker2

echo "errors and cancels"
before=$(layout)
for point in moving_rows in_switch; do
	set_point $point error
	assert_error 'error at point' "$across"
	assert_error 'error at point' "$rekey"
	set_point $point off
done
open_session mover
for victim in "application_name = 'mover'" "backend_type = 'shardwright mover'"; do
	stop_at before_swap "$across"
	sql "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE $victim" >/dev/null
	assert_contains 57014 "$(answer mover)"
	assert_sql 0 'SELECT count(*) FROM shardwright.progress'
	set_point before_swap off
done

echo "what a dead job has left is in the way of no DDL"
set_point in_cleanup wait
stop_at after_catch_up "$across"
sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'mover'" >/dev/null
sql 'ALTER TABLE t ADD extra int; ALTER TABLE t ALTER changes TYPE bigint'
assert_whole
set_point in_cleanup off
assert_equal "$before" "$(layout)"
assert_tidy worker1 worker2
