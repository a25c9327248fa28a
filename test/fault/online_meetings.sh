#!/usr/bin/env bash
# Online commands that meet DDL, or each other.
# shellcheck source=test/lib/online.sh
source "$(dirname "$0")/../lib/online.sh"

start_cluster -c autovacuum=off -C client_min_messages=warning -C citus.shard_count=2 -C deadlock_timeout=1h
sql >/dev/null <<'END'
CREATE TYPE pair AS (a int, b int);
CREATE SCHEMA shop CREATE TABLE item (k int, p pair);
SELECT citus_schema_distribute('shop');
END
open_session mover
open_session other

# move_schema NAME [MODE]: the statement that moves it to the other worker.
move_schema() {
	echo "SELECT citus_schema_move('$1', host, port, '${2:-auto}') FROM shardwright.workers()
		WHERE node_id <> (SELECT node_id FROM shardwright.tenant WHERE schema_name = '$1')"
}

# meet POINT SQL: the statement waits for the mover, which then goes on from the point and succeeds.
meet() {
	send other "$2"
	wait_for_waiters 1 coordinator
	set_point "$1" off
	assert_equal '' "$(answer mover)"
}

echo "the fields of a type change while the log holds values of it"
stop_at after_capture "$(move_schema shop)"
sql "INSERT INTO shop.item VALUES (1, '(1,2)')"
meet after_capture 'ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE c int'
assert_equal '' "$(answer other)"
assert_sql '(2,)' 'SELECT p FROM shop.item'

echo "the schema gets another name"
stop_at after_capture "$(move_schema shop)"
meet after_capture 'ALTER SCHEMA shop RENAME TO store'
assert_equal '' "$(answer other)"
assert_sql 1 'SELECT count(*) FROM store.item'

for mode in auto block_writes; do
	echo "the move waits for a new table, whose transaction waits for the move: $mode"
	stop_at after_capture "$(move_schema store $mode)"
	run other 'BEGIN; CREATE TABLE store.fresh (k int)'
	meet after_capture 'ALTER TABLE store.item ADD extra int'
	assert_contains 40P01 "$(answer other)"
	run other ROLLBACK
done

echo "both ends of a foreign key are distributed at once"
sql "CREATE TABLE parent (k int PRIMARY KEY); CREATE TABLE child (k int REFERENCES parent);
	INSERT INTO parent VALUES (1), (2); INSERT INTO child TABLE parent"
stop_at after_capture "SELECT create_distributed_table_concurrently('parent', 'k')"
meet after_capture "SELECT create_distributed_table_concurrently('child', 'k')"
assert_equal '' "$(answer other)"
assert_sql 2 'SELECT count(*) FROM parent JOIN child USING (k)'

echo "the switch waits for the other end of a foreign key, whose holder waits for the job"
stop_at after_catch_up "SELECT shardwright.alter_distributed_table_concurrently('parent', shard_count => 3,
	cascade_to_colocated => false)"
run other 'BEGIN; LOCK child'
meet after_catch_up 'ALTER TABLE parent ADD extra int'
assert_contains 40P01 "$(answer other)"
run other ROLLBACK

echo "a rebalance has planned a move that somebody else makes first"
source=$(sql "SELECT nodeport FROM citus_shards WHERE citus_table_type = 'schema'")
stop_at after_capture "$(move_schema store)"
meet after_capture "SELECT citus_drain_node('$SW_WORKER_HOST', $source)"
assert_equal '' "$(answer other)"
assert_sql 0 "SELECT count(*) FROM citus_shards WHERE nodeport = $source"
assert_tidy worker1 worker2
