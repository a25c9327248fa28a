#!/usr/bin/env bash
# Statements that change the same rows on several workers queue, as they would on one server.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster
sql "CREATE TABLE t (k int PRIMARY KEY, n int);
	CREATE TABLE journal (k int);
	INSERT INTO t SELECT generate_series(1, 40), 0;
	CREATE FUNCTION one() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'"
sql "SELECT create_distributed_table('t', 'k'), create_distributed_table('journal', 'k')"
mapfile -t one < <(keys_on worker1 t)
mapfile -t two < <(keys_on worker2 t)

# contend ADDED SCRIPT: a deadlock would leave the total short, because pgbench does not retry.
contend() {
	pgbench -n -c 6 -t 10 -f - <<<"$2" >"$scratch/pgbench.out"
	assert_sql $((60 * $1)) 'SELECT sum(n) FROM t'
	sql 'UPDATE t SET n = 0'
}

contend 40 'UPDATE t SET n = n + 1'
contend 2 "UPDATE t SET n = n + 1 WHERE k IN (${one[0]}, ${two[0]})"
contend 40 'UPDATE t SET n = n + one()'
contend 80 'BEGIN; UPDATE t SET n = n + 1; UPDATE t SET n = n + 1 RETURNING n; COMMIT;'

echo 'a statement that is stuck does not hold up one that wants other rows'
open_session a
open_session b
run a "BEGIN; UPDATE t SET n = 1 WHERE k = ${one[0]}"
send b "UPDATE t SET n = n + 1 WHERE k + 0 IN (${one[0]}, ${two[0]})"
wait_for_waiters 1 worker1
sql "SET statement_timeout = '20s'; UPDATE t SET n = 10 WHERE k + 0 IN (${one[1]}, ${two[1]})"

echo 'nor the transaction that it waits for'
run a "UPDATE t SET n = 100 WHERE k + 0 IN (${one[2]}, ${two[2]}); COMMIT"
assert_equal '' "$(answer b)"
assert_sql 223 'SELECT sum(n) FROM t'
