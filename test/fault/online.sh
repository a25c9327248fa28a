#!/usr/bin/env bash
# Every online command, with writes at each of its steps. A local twin says what the rows must be.
# shellcheck source=test/lib/online.sh
source "$(dirname "$0")/../lib/online.sh"

start_cluster -w 3 -c autovacuum=off -C client_min_messages=warning
workers=(worker1 worker2 worker3)
sql "CREATE EXTENSION shardwright_columnar; CREATE TYPE mood AS ENUM ('glad'); CREATE TYPE pair AS (a int, b text);
	SELECT citus_remove_node('$SW_WORKER_HOST', $SW_WORKER3_PORT)" >/dev/null
for schema in twin live; do
	sql <<<"CREATE SCHEMA $schema; SET search_path = $schema; \\i $root/test/lib/zoo.sql"
done
tables=(owner '"odd ""row"" $$"' event click scratch)
round=0

# Each round has other settings, none of which may reach the log.
churn() {
	local settings=('' "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -3;"
		"SET IntervalStyle = sql_standard; SET bytea_output = escape;")
	sql "${settings[round % 3]} CALL twin.churn($round); CALL live.churn($round)"
	round=$((round + 1))
}

assert_same_rows() {
	local table differences=''
	for table in "${tables[@]}"; do
		differences+="(SELECT t::text FROM live.$table t EXCEPT ALL SELECT t::text FROM twin.$table t) UNION ALL
			(SELECT t::text FROM twin.$table t EXCEPT ALL SELECT t::text FROM live.$table t) UNION ALL "
	done
	assert_sql '' "$differences (SELECT (id, team, page::text)::text FROM live.scratch
		EXCEPT ALL SELECT (id, team, page::text)::text FROM twin.scratch) LIMIT 3"
}

# step_through SQL [verified]: then with verify() in flight, and a look for leftovers afterwards.
step_through() {
	local point next
	echo "$1"
	stop_at after_capture "$1"
	point=after_capture
	for next in after_catch_up before_swap; do
		churn
		go_on $point $next
		point=$next
	done
	churn
	assert_sql 't|t' 'SELECT rows_moved > 0, table_name IS NOT NULL FROM shardwright.progress'
	[[ ! ${2:-} ]] || assert_sql '' 'SELECT * FROM shardwright.verify()'
	set_point before_swap off
	assert_equal '' "$(answer mover)"
	assert_same_rows
	[[ ! ${2:-} ]] || assert_tidy "${workers[@]}"
}

open_session mover
run mover 'SET search_path = live; SET citus.shard_count = 2'
churn
sql "SELECT create_reference_table('live.kind')" >/dev/null
step_through "SELECT create_distributed_table_concurrently('owner', 'id')"
step_through "SELECT create_distributed_table_concurrently('event', 'id', colocate_with => 'owner')"
for table in "${tables[1]}" click scratch; do
	run mover "SELECT create_distributed_table_concurrently('$table', 'id')"
done
assert_sql 1 "SELECT count(DISTINCT colocation_id) FROM citus_tables WHERE citus_table_type = 'distributed'"
assert_error 23505 "INSERT INTO live.owner SELECT 9999, min(email), 0 FROM live.owner"

echo "onto a worker without the tables, then to one with them, which empties the source"
sql "SELECT citus_add_node('$SW_WORKER_HOST', $SW_WORKER3_PORT)" >/dev/null
step_through "$(move owner 1 worker3)" verified
step_through "$(move owner 1 worker2)"
assert_sql "$SW_WORKER2_PORT" "SELECT DISTINCT nodeport FROM citus_shards WHERE citus_table_type = 'distributed'"
assert_sql '' "SELECT relname FROM pg_class WHERE relname ~ '^(owner|event)'" worker3

echo "a table that joins the group meanwhile goes along"
stop_at after_catch_up "$(move owner 1 worker1)"
sql "CREATE TABLE late AS SELECT generate_series(1, 10) id;
	SELECT create_distributed_table('late', 'id', colocate_with => 'live.owner')" >/dev/null
set_point after_catch_up off
assert_equal '' "$(answer mover)"
assert_sql "10|2" "SELECT count(*), (SELECT count(DISTINCT nodeport) FROM citus_shards WHERE table_name = 'late'::regclass) FROM late"

echo "a hidden table's shard"
hidden=$(sql "SELECT oid::regclass FROM pg_class WHERE relname ~ '^unique[0-9]+$' LIMIT 1")
step_through "$(move "$hidden" 1 worker3)"

step_through "SELECT shardwright.alter_distributed_table_concurrently('owner', 'team', 3)" verified
assert_error 23505 "INSERT INTO live.owner SELECT min(id), 'new', 99 FROM live.owner"
step_through "SELECT shardwright.alter_distributed_table_concurrently('event', shard_count => 3, cascade_to_colocated => true)"
step_through "SELECT shardwright.alter_distributed_table_concurrently('owner', 'id', colocate_with => 'event')"

echo "moved tables take DDL, and a schema moves"
for schema in twin live; do
	sql "SET search_path = $schema; ALTER TABLE owner DROP CONSTRAINT owner_id_check, ADD extra int DEFAULT 7;
		ALTER TABLE event DROP CONSTRAINT event_pkey; ALTER TABLE event ALTER id DROP NOT NULL; CREATE INDEX ON event (note)"
done
sql "DROP TABLE late; SELECT undistribute_table('live.kind')" >/dev/null
for table in "${tables[@]}"; do
	sql "SELECT undistribute_table('live.$table')" >/dev/null
done
sql "CREATE TABLE live.nothing (); INSERT INTO live.nothing DEFAULT VALUES; SELECT citus_schema_distribute('live')" >/dev/null
elsewhere="(SELECT min(node_port)::int FROM citus_get_active_worker_nodes() WHERE node_port NOT IN (SELECT nodeport FROM citus_shards))"
step_through "SELECT citus_schema_move('live', '$SW_WORKER_HOST', $elsewhere)"
run mover "SELECT citus_schema_move('live', '$SW_WORKER_HOST', $elsewhere, 'block_writes')"
churn
assert_same_rows
assert_sql '1|1' 'SELECT count(*), (SELECT count(DISTINCT node_id) FROM (SELECT node_id FROM shardwright.tenant
	UNION SELECT node_id FROM shardwright.shard) n) FROM live.nothing'
assert_tidy "${workers[@]}"
