#!/usr/bin/env bash
# Deadlocks that no node sees alone end in one victim, in time, and mere waits in none.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off -w 3 -c deadlock_timeout=500ms
sql "CREATE TABLE t (k int PRIMARY KEY, n int);
	CREATE TABLE late (k int);
	CREATE TABLE near (k int PRIMARY KEY, n int);
	INSERT INTO t SELECT generate_series(1, 60), 0;
	INSERT INTO near VALUES (1, 0)"
sql "SELECT create_distributed_table('t', 'k'), create_distributed_table('late', 'k')"
mapfile -t one < <(keys_on worker1 t)
mapfile -t two < <(keys_on worker2 t)
mapfile -t three < <(keys_on worker3 t)
for name in a b c; do
	open_session $name
done

bump() {
	echo "UPDATE t SET n = n + 1 WHERE k = $1"
}

# one_victim NAME...: each has been sent the end of its transaction, and the last closed the cycle.
one_victim() {
	local started name
	started=$(milliseconds)
	until grep -q ERROR "$scratch"/[abc].out; do
		assert_within 1000 "$started"
		sleep 0.01
	done
	outcomes=$(for name; do answer "$name"; done)
	assert_equal 'ERROR:  40P01: deadlock detected' "$(grep -E '^(ERROR|WARNING)' <<<"$outcomes")"
	for name; do
		: >"$scratch/$name.out"
	done
}

# expect_bumps COUNT: since the last call.
expect_bumps() {
	assert_sql "$1" 'SELECT sum(n) FROM t'
	sql 'UPDATE t SET n = 0'
}

# cross KEY KEY NODE: the second key is on that node.
cross() {
	run a "BEGIN; $(bump "$1")"
	run b "BEGIN; $(bump "$2")"
	send a "$(bump "$2"); COMMIT"
	wait_for_waiters 1 "$3"
	send b "$(bump "$1"); COMMIT"
	one_victim a b
}

detectors="SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE '%deadlock%'"
wait_for_sql 0 "$detectors"

echo 'two workers'
cross "${one[0]}" "${two[0]}" worker2
assert_contains "waits on worker $SW_WORKER_HOST:$SW_WORKER1_PORT for process" "$outcomes"
expect_bumps 2

echo 'one worker, which breaks the cycle itself'
cross "${one[0]}" "${one[1]}" worker1
assert_contains 'ShareLock on transaction' "$outcomes"
expect_bumps 2

echo 'three workers'
run a "BEGIN; $(bump "${one[0]}")"
run b "BEGIN; $(bump "${two[0]}")"
run c "BEGIN; $(bump "${three[0]}")"
send a "$(bump "${two[0]}"); COMMIT"
send b "$(bump "${three[0]}"); COMMIT"
send c "$(bump "${one[0]}"); COMMIT"
one_victim a b c
expect_bumps 4

echo 'a worker and the coordinator, where the cycle closes long after the first wait began'
run a "BEGIN; UPDATE near SET n = n + 1"
run b "BEGIN; $(bump "${one[0]}")"
send a "$(bump "${one[0]}"); COMMIT"
wait_for_sql 1 "$detectors"
send b "UPDATE near SET n = n + 1; COMMIT"
one_victim a b
assert_contains 'waits on the coordinator' "$outcomes"
expect_bumps 1

echo 'a younger transaction that only queues for one of the rows is spared'
run a "BEGIN; $(bump "${one[0]}")"
run b "BEGIN; $(bump "${two[0]}")"
send c "$(bump "${one[0]}")"
wait_for_waiters 1 worker1
send b "$(bump "${one[0]}"); COMMIT"
wait_for_waiters 2 worker1
send a "$(bump "${two[0]}"); COMMIT"
one_victim a b c
expect_bumps 3

echo 'a victim that would have committed on its worker at once'
both="k IN (${one[0]}, ${one[1]})"
mapfile -t scanned < <(sql "SELECT k FROM t WHERE $both")
run a "SET deadlock_timeout = '1h'; BEGIN; $(bump "${scanned[1]}")"
run b "SET deadlock_timeout = '1h'; BEGIN; $(bump "${two[0]}")"
send c "UPDATE t SET n = n + 100 WHERE $both"
wait_for_waiters 1 worker1
send b "$(bump "${scanned[0]}"); COMMIT"
wait_for_waiters 2 worker1
send a "$(bump "${two[0]}"); COMMIT"
one_victim a b c
expect_bumps 4
run a 'RESET deadlock_timeout'
run b 'RESET deadlock_timeout'

echo 'a prepared transaction, whose backend waits for a deferred check on another worker'
sql_on worker2 "CREATE FUNCTION public.lock_row() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM FROM t WHERE k = NEW.k FOR SHARE; RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER like_a_foreign_key AFTER INSERT ON $(parent_on worker2 late)
		INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.lock_row()"
run a "BEGIN; $(bump "${two[0]}")"
run b "BEGIN; $(bump "${one[0]}"); INSERT INTO late VALUES (${two[0]})"
send b COMMIT
wait_for_sql 1 'SELECT count(*) FROM pg_prepared_xacts' worker1
send a "$(bump "${one[0]}"); COMMIT"
one_victim a b
expect_bumps $((2 - $(sql 'SELECT count(*) FROM late')))
assert_sql 0 'SELECT count(*) FROM pg_prepared_xacts' worker1

echo 'a savepoint catches the error'
run a "BEGIN; $(bump "${one[0]}")"
run b "BEGIN; $(bump "${three[0]}"); SAVEPOINT s; $(bump "${two[0]}")"
send b "$(bump "${one[0]}"); ROLLBACK TO s; COMMIT"
wait_for_waiters 1 worker1
send a "$(bump "${two[0]}"); COMMIT"
one_victim a b
expect_bumps 3

echo 'a chain of waits through two workers is no deadlock'
run a "BEGIN; $(bump "${one[0]}")"
run b "BEGIN; $(bump "${two[0]}")"
send b "$(bump "${one[0]}"); COMMIT"
send c "$(bump "${two[0]}")"
sleep 1.2
run a COMMIT
assert_equal '' "$(answer b)$(answer c)"
expect_bumps 4

echo 'a hung worker, which all three sessions have used and one waits for'
hang worker3
send c "$(bump "${three[0]}")"
cross "${one[0]}" "${two[0]}" worker2
wake
assert_equal '' "$(answer c)"
expect_bumps 3

# crowd KEY KEY TRIES: transactions that take two rows, under a detector that hardly rests.
crowd() {
	PGOPTIONS='-c deadlock_timeout=10 -c statement_timeout=30s' pgbench -n -c 4 -t 4 --max-tries "$3" \
		--random-seed 1 -D one="${one[0]}" -D two="${two[0]}" -D three="${three[0]}" -f - \
		<<-END | grep -E 'failed|retried'
			\set r random(0, 1)
			\set first $1
			\set second $2
			BEGIN;
			$(bump :first);
			\sleep 20 ms
			$(bump :second);
			COMMIT;
		END
	expect_bumps 32
}

echo 'long queues that keep changing, with rows taken in one order: none fails'
crowd 'CASE WHEN :r = 0 THEN :one ELSE :two END' 'CASE WHEN :r = 0 THEN :two ELSE :three END' 1

echo 'and in either order: all succeed in the end'
crowd 'CASE WHEN :r = 0 THEN :one ELSE :two END' 'CASE WHEN :r = 0 THEN :two ELSE :one END' 1000

wait_for_sql 0 "$detectors"
assert_equal '' "$(cluster log | grep 'could not look for deadlocks' || true)"
