#!/usr/bin/env bash
# Statements that are stopped, and workers that are hung, dead or out of resources.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off -c max_prepared_transactions=2
sql "CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 20), 0;
	CREATE TABLE ref (k int PRIMARY KEY); INSERT INTO ref VALUES (1)"
sql "SELECT create_distributed_table('t', 'k', shard_count => 4), create_reference_table('ref')"
one=$(keys_on worker1 t | sed -n 1p)
two=$(keys_on worker2 t | sed -n 1p)
second=$SW_WORKER_HOST:$SW_WORKER2_PORT
open_session a
open_session holder

# answers SESSION SQL PART...: in good time.
answers() {
	local started told part
	started=$(milliseconds)
	send "$1" "$2"
	told=$(answer "$1")
	assert_within 3000 "$started"
	for part in "${@:3}"; do
		assert_contains "$part" "$told"
	done
}

# Nothing runs there, and no transaction is open but the holder's.
workers_are_idle() {
	local started worker
	started=$(milliseconds)
	for worker in worker1 worker2; do
		wait_for_sql 0 "SELECT count(*) FROM pg_stat_activity WHERE usename = '$SW_WORKER_USER'
			AND state <> 'idle' AND pid <> ${holder_pid:-0}" $worker
	done
	assert_within 3000 "$started"
}

# stop_every_way SQL: which keeps worker2 busy for ever.
stop_every_way() {
	local busy="SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = '$SW_WORKER_USER'
		AND state = 'active' AND query !~ 'pg_locks|pg_prepared_xacts'"
	answers a "SET statement_timeout = 100; $1; RESET statement_timeout" 57014
	workers_are_idle

	send a "$1"
	wait_for_sql t "$busy" worker2
	sql "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'a'" >/dev/null
	assert_contains 57014 "$(answer a)"
	workers_are_idle

	send a "$1"
	wait_for_sql t "$busy" worker2
	close_session a
	workers_are_idle
	open_session a
}

echo 'cancel, time-outs and a vanished client stop the work on workers'
stop_every_way "SELECT count(*) FROM t, generate_series(1, 100000) x, generate_series(1, 100000) y
	WHERE k = $two AND x + y > n"
run holder "BEGIN; UPDATE t SET n = 0 WHERE k = $two"
holder_pid=$(sql_on worker2 "SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND state = 'idle in transaction'")
for update in 'UPDATE t SET n = 1' "UPDATE t SET n = 1 WHERE k = $two"; do
	stop_every_way "$update"
	answers a "SET lock_timeout = 100; $update; RESET lock_timeout" 55P03
	workers_are_idle
done
run holder COMMIT
assert_sql 0 'SELECT sum(n) FROM t'

echo 'a hung worker'
run a 'UPDATE t SET n = 0'
run holder "BEGIN; UPDATE t SET n = 1"
hang worker2
answers a 'SET statement_timeout = 200; SELECT sum(n) FROM t' 57014
answers a "UPDATE t SET n = 1 WHERE k = $two; RESET statement_timeout" 57014
answers holder ROLLBACK
send holder 'SELECT sum(n) FROM t'
answers a "UPDATE t SET n = 7 WHERE k = $one RETURNING n" 7
answers a "BEGIN; UPDATE t SET n = 0 WHERE k = $one; CREATE TABLE near (); COMMIT; SELECT 'ok'" ok
answers a 'SELECT k + 41 FROM ref' 42
wake
assert_equal '' "$(answer holder | grep ERROR)"
assert_sql 0 'SELECT sum(n) FROM t'

echo 'a commit whose answer never comes'
run a "BEGIN; UPDATE t SET n = 0 WHERE k = $two"
hang worker2
send a COMMIT
wait_for_sql Extension "SELECT wait_event_type FROM pg_stat_activity WHERE application_name = 'a'"
sql "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'a'" >/dev/null
assert_contains "08007: the outcome of the commit on worker $second is unknown" "$(answer a)"
wake

echo 'statement_timeout covers the commit'
run a "BEGIN; UPDATE t SET n = 0 WHERE k = $two; SET LOCAL statement_timeout = 200"
hang worker2
answers a COMMIT 08007
wake
run a "BEGIN; UPDATE t SET n = 9; SET LOCAL statement_timeout = 200"
hang worker2
answers a COMMIT '57014: canceling statement due to statement timeout'
wake
run a 'UPDATE t SET n = n'
assert_sql 0 'SELECT sum(n) FROM t'

# cancel_commit SQL: the cancellation arrives while the second phase is under way.
cancel_commit() {
	sql "SELECT shardwright.set_point('between_commits', 'wait')" >/dev/null
	send a "$1"
	wait_for_sql t "SELECT shardwright.point_arrivals('between_commits') > 0"
	sql "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'a';
		SELECT shardwright.set_point('between_commits', 'off')" >/dev/null
}

echo 'a late cancellation does not fail a commit, and still stops a procedure'
run a 'SET log_duration = on'
cancel_commit 'UPDATE t SET n = 0'
assert_equal '' "$(answer a)"
run a 'RESET log_duration'
for condition in true "k = $two"; do
	answers a "SET statement_timeout = 50;
		DO \$\$ BEGIN LOOP UPDATE t SET n = 0 WHERE $condition; COMMIT; END LOOP; END \$\$;
		RESET statement_timeout" 57014
done

echo 'a dead worker fails only what needs it'
run holder 'UPDATE t SET n = 0'
cluster crash worker2
for statement in 'SELECT sum(n) FROM t' "UPDATE t SET n = 1 WHERE k = $two" \
	'INSERT INTO ref VALUES (2)' 'CREATE INDEX ON t (n)'; do
	answers a "$statement" 'ERROR:  08' "$second"
done
answers a "UPDATE t SET n = 5 WHERE k = $one RETURNING n" 5
answers a "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT n + 37 FROM t WHERE k = $one; COMMIT" 42
answers a 'SELECT k + 41 FROM ref' 42
cluster start worker2
for name in a holder; do
	send $name 'SELECT sum(n) FROM t'
	assert_equal 5 "$(answer $name)"
done

echo 'no prepared transaction is free'
sql_on worker2 "BEGIN; PREPARE TRANSACTION 'x'; BEGIN; PREPARE TRANSACTION 'y'"
answers a 'UPDATE t SET n = 1' 53200 max_prepared_transactions "$second"
sql_on worker2 "ROLLBACK PREPARED 'x'"
assert_sql 5 'SELECT sum(n) FROM t'
assert_sql 0 'SELECT count(*) FROM pg_prepared_xacts' worker1
run a 'UPDATE t SET n = 1'

echo 'no connection is free'
sql_on worker2 "ALTER ROLE $SW_WORKER_USER CONNECTION LIMIT 0"
open_session late
answers late 'SELECT sum(n) FROM t' 'too many connections' "$second"
answers late "SELECT n + 41 FROM t WHERE k = $one" 42
sql_on worker2 "ALTER ROLE $SW_WORKER_USER CONNECTION LIMIT -1"
answers late 'SELECT sum(n) FROM t' 20
