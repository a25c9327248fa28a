#!/usr/bin/env bash
# Nodes that recover to a restore point, or standbys that take over, hold whole transactions only.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

nodes=(coordinator worker1 worker2)
start_cluster -c wal_keep_size=1GB
sql "CREATE TABLE t AS SELECT k, 0 AS v FROM generate_series(1, 20) k; CREATE TABLE here AS SELECT 0 AS v;
	SELECT create_distributed_table('t', 'k', shard_count => 2)" >/dev/null
add_one="BEGIN; UPDATE t SET v = v + 1; UPDATE here SET v = v + 1; COMMIT"
versions="SELECT DISTINCT v FROM (SELECT v FROM t UNION ALL TABLE here) every"

# back_up NODE: a copy of a stopped node serves as its base backup.
back_up() {
	cluster stop "$1"
	rm -rf "$scratch/$1.base"
	cp -a "$SW_CLUSTER/$1" "$scratch/$1.base"
	cluster start "$1"
}

# replace NODE SIGNAL_FILE [SETTING]...: with its backup, which gets all the WAL written since.
replace() {
	local data=$SW_CLUSTER/$1
	sql_on "$1" "SELECT pg_switch_wal()" >/dev/null
	cluster crash "$1"
	cp -a "$data"/pg_wal/0* "$scratch/$1.base/pg_wal"
	rm -r "$data"
	mv "$scratch/$1.base" "$data"
	touch "$data/$2"
	printf '%s\n' "${@:3}" >>"$data/postgresql.auto.conf"
}

assert_error 42501 "SELECT citus_create_restore_point('refused')"
for node in "${nodes[@]}"; do
	sql_on "$node" 'GRANT EXECUTE ON FUNCTION pg_create_restore_point TO sw_user'
	back_up "$node"
done

# The point waits for a commit that has reached one worker, and leaves out one that is only prepared.
open_session writer
open_session marker
sql "SELECT shardwright.set_point('between_commits', 'wait')"
send writer "$add_one"
wait_for_sql 1 "SELECT shardwright.point_arrivals('between_commits')"
send marker "SELECT citus_create_restore_point('whole') IS NOT NULL"
wait_for_sql Extension "SELECT wait_event_type FROM pg_stat_activity WHERE application_name = 'marker'"
sql "SELECT shardwright.set_point('between_commits', 'off')"
assert_equal t "$(answer marker)"
answer writer
sql "SELECT shardwright.set_point('after_prepare', 'wait')"
send writer "$add_one"
wait_for_sql 1 "SELECT shardwright.point_arrivals('after_prepare')"
sql "SELECT citus_create_restore_point('prepared'), shardwright.set_point('after_prepare', 'off')" >/dev/null
answer writer
assert_sql 2 "$versions"

for node in "${nodes[@]}"; do
	replace "$node" recovery.signal "restore_command = 'false'" "recovery_target_name = 'prepared'" \
		"recovery_target_action = promote"
done
for node in worker1 worker2 coordinator; do
	cluster start "$node"
	wait_for_sql f 'SELECT pg_is_in_recovery()' "$node"
	sql_on "$node" 'ALTER SYSTEM RESET ALL'
done
assert_sql 1 "$versions"
wait_for_sql 0 'SELECT count(*) FROM pg_prepared_xacts' worker1

# Standbys of the coordinator and of a worker finish a commit that was decided and never sent.
back_up coordinator
back_up worker2
close_session writer
open_session writer
sql "SELECT shardwright.set_point('after_decision', 'wait')"
send writer "$add_one"
wait_for_sql 1 "SELECT shardwright.point_arrivals('after_decision')"
for node in coordinator worker2; do
	replace "$node" standby.signal
done
for node in worker2 coordinator; do
	cluster start "$node"
	[[ $node != coordinator ]] || assert_error 0A000 "$versions"
	sql_on "$node" 'SELECT pg_promote()' >/dev/null
done
assert_sql 2 "$versions"
sql "$add_one"
assert_sql 3 "$versions"
