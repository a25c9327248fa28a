#!/usr/bin/env bash
# The monitoring views show what is so, and verify() finds each kind of damage that is done here.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster
sql <"$root/test/lib/application.sql" &>/dev/null
sql "CREATE TABLE t AS SELECT generate_series(1, 100) k; CREATE TABLE u (k int); CREATE ROLE stranger;
	SELECT create_distributed_table('t', 'k', shard_count => 4), create_distributed_table('u', 'k')" >/dev/null
assert_sql '' "SELECT * FROM shardwright.verify()"
sql "CREATE TABLE last (k int); SELECT create_distributed_table('last', 'k', shard_count => 2)" >/dev/null

assert_sql $'t|sw\nt|sw' "SELECT success, result FROM run_command_on_workers('SELECT current_database()')"
assert_sql 't|VACUUM' "SELECT DISTINCT success, result FROM run_command_on_workers('VACUUM')"
assert_sql 'f|ERROR:  division by zero' "SELECT DISTINCT success, result FROM run_command_on_workers('SELECT 1 / 0')"
for query in "run_command_on_workers('SELECT 1')" "shardwright.run_on_worker(1, 'SELECT 1', 0)" \
	"shardwright.ask_worker(1, 'SELECT 1')" 'shardwright.verify()' shardwright.node_health shardwright.activity; do
	assert_error 42501 "SET ROLE stranger; SELECT * FROM $query"
done

assert_sql "t|$(sql "SELECT count(*) FROM pg_foreign_table")|2" "SET ROLE pg_monitor;
	SELECT bool_and(healthy AND size > 0), sum(shard_count), round(sum(skew)) FROM shardwright.node_health"
wait_for_sql t "SELECT sum(row_count) > 500 FROM shardwright.node_health"

open_session holder
open_session waiter
run holder "BEGIN; DELETE FROM t WHERE k = 1"
send waiter "DELETE FROM t WHERE k = 1"
wait_for_sql 'waiter|Lock|holder' "SELECT w.application_name, a.wait_event_type, h.application_name
	FROM shardwright.activity a JOIN pg_stat_activity w USING (pid) JOIN pg_stat_activity h ON h.pid = ANY (blocked_by)"
run holder ROLLBACK
answer waiter

# DDL in progress is no ill health. verify() waits for it with no other table locked, and lets it drop its own.
run holder "BEGIN; REINDEX TABLE accounts; DROP TABLE last"
assert_sql t "SELECT bool_and(healthy AND size > 0) FROM shardwright.node_health"
run holder "ROLLBACK; BEGIN; DROP TABLE last"
send waiter "SELECT * FROM shardwright.verify()"
wait_for_waiters 1 coordinator
sql "SET lock_timeout = '20s'; ALTER TABLE t ADD COLUMN later int"
run holder COMMIT
assert_equal '' "$(answer waiter)"

# Nor is an index damage that one worker has built and the other has not.
open_session blocker -U postgres -p "$SW_WORKER2_PORT"
run blocker "BEGIN; LOCK $(parent_on worker2 t) IN ROW EXCLUSIVE MODE"
send waiter "CREATE INDEX CONCURRENTLY halfway ON t (k)"
wait_for_sql t "SELECT count(*) > 0 FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE relname = 'halfway' AND indisvalid" worker1
assert_sql '' "SELECT * FROM shardwright.verify()"
run blocker COMMIT
assert_equal '' "$(answer waiter)"
sql "DROP INDEX halfway"

# shard_of TABLE WORKER POSITION
shard_of() {
	local port=SW_${2^^}_PORT
	sql "SELECT shard_name FROM citus_shards WHERE table_name = '$1'::regclass AND nodeport = ${!port}
		ORDER BY shardid OFFSET $3 LIMIT 1"
}

first=$(shard_of t worker1 0) second=$(shard_of t worker1 1)
sql_on worker1 "ALTER TABLE $first RENAME TO swapped; ALTER TABLE $second SET SCHEMA ${first%.*};
	ALTER TABLE ${first%.*}.swapped SET SCHEMA ${second%.*}; ALTER TABLE ${second%.*}.swapped RENAME TO t;
	CREATE SCHEMA shardwright_9999; CREATE TABLE shardwright_9999.left_over ();
	UPDATE $(shard_of plans worker1 0) SET name = 'changed' WHERE id = 1"
sql_on worker2 "DROP TABLE $(shard_of u worker2 0); ALTER TABLE $(parent_on worker2 orders) ADD COLUMN extra int"
sql_on worker2 "UPDATE $(parent_on worker2 accounts) SET name = name || '!'"
sql_on worker1 "ALTER TABLE events DETACH PARTITION events_late; CREATE TABLE heir () INHERITS ($(shard_of plans worker1 0))"
sql_on worker2 "ALTER TABLE $(parent_on worker2 'Odd "name"') ALTER at SET NOT NULL"
single=$(sql "SELECT shard_name FROM citus_shards WHERE table_name = 'single'::regclass")
sql "SELECT run_command_on_workers('ALTER TABLE $single DROP CONSTRAINT single_n_key; CREATE INDEX single_n_key ON $single (n)')" >/dev/null
sql_on worker2 "BEGIN; PREPARE TRANSACTION 'forgotten'"
assert_sql "diverged replica|plans|1
misplaced rows|t|2
missing shard|events_late|2
missing shard|u|1
schema drift|\"Odd \"\"name\"\"\"|2
schema drift|orders|2
schema drift|single|2
stale unique entries|accounts|1
stray shard||2
stuck prepared transaction||1" "SELECT problem, table_name, count(*) FROM shardwright.verify('0 s')
	GROUP BY 1, 2 ORDER BY 1, table_name::text"
assert_sql $'\nshards are missing' "SELECT problem FROM shardwright.node_health"

cluster stop worker1
assert_sql $'f|t\nf|f' "SELECT healthy, size IS NULL FROM shardwright.node_health"
