#!/usr/bin/env bash
# Rebalancing in the foreground and as a job, draining, and a worker's new address.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -w 3
export PGOPTIONS='-c client_min_messages=warning'
first="'$SW_WORKER_HOST', $SW_WORKER1_PORT"
second="'$SW_WORKER_HOST', $SW_WORKER2_PORT"
third="'$SW_WORKER_HOST', $SW_WORKER3_PORT"

sql "SELECT citus_remove_node($third)" >/dev/null
sql >/dev/null <<'END'
CREATE TABLE t (k int PRIMARY KEY, v int);
CREATE TABLE child (k int REFERENCES t, note text);
INSERT INTO t SELECT g, g FROM generate_series(1, 600) g;
INSERT INTO child SELECT k, 'note' FROM t;
SELECT create_distributed_table('t', 'k', shard_count := 6), create_distributed_table('child', 'k', colocate_with := 't');
SET citus.enable_schema_based_sharding = on;
SELECT format('CREATE SCHEMA s%s CREATE TABLE item (n int)', g), format('INSERT INTO s%s.item VALUES (1)', g)
FROM generate_series(1, 6) g \gexec
CREATE SCHEMA bare1;
CREATE SCHEMA bare2;
END
sql "SELECT citus_add_node($third)" >/dev/null

# assert_spread SHARDS SCHEMAS: the counts on each worker that has any.
assert_spread() {
	local counts="SELECT string_agg(n::text, ' ' ORDER BY nodeport) FROM (SELECT nodeport, count(*) n FROM citus_shards"
	assert_sql "$1" "$counts WHERE table_name = 't'::regclass GROUP BY 1) s"
	assert_sql "$2" "$counts WHERE citus_table_type = 'schema' GROUP BY 1) s"
	assert_sql '600|180300' 'SELECT count(*), sum(v) FROM t JOIN child USING (k)'
	assert_sql 6 "SELECT sum(n) FROM (TABLE s1.item $(printf 'UNION ALL TABLE s%d.item ' 2 3 4 5 6)) s"
}

job_state="SELECT state, details -> 'task_state_counts' ->> 'left' FROM citus_rebalance_status()"
plan='SELECT count(*) FROM get_rebalance_table_shards_plan'

# The plan is what then happens: two shards of two tables, and two schemas.
assert_sql 6 "$plan()"
assert_sql 4 "$plan('child')"
assert_sql 2 "$plan(max_shard_moves := 1)"
assert_sql 0 "$plan(drain_only := true)"
assert_sql 2 "$plan(excluded_shard_list := ARRAY(SELECT shardid FROM citus_shards WHERE table_name = 't'::regclass))"
planned=$(sql 'SELECT shardid FROM get_rebalance_table_shards_plan() ORDER BY 1')
sql "SELECT rebalance_table_shards('t')" >/dev/null
assert_spread '2 2 2' '3 3'
sql 'SELECT rebalance_table_shards()' >/dev/null
assert_spread '2 2 2' '2 2 2'
assert_sql "$planned" "SELECT shardid FROM citus_shards WHERE nodeport = $SW_WORKER3_PORT ORDER BY 1"
assert_sql 0 "$plan()"
assert_sql '' 'SELECT citus_rebalance_start()'

# A drained worker gets nothing new, not even the first table of a schema that was meant for it.
assert_error 2BP01 "SELECT citus_remove_node($first)"
sql "SELECT citus_drain_node($first)" >/dev/null
assert_spread '3 3' '3 3'
assert_sql 0 "BEGIN; CREATE TABLE bare1.item (n int); CREATE TABLE bare2.item (n int); CREATE TABLE fresh (k int);
	DO 'BEGIN PERFORM create_distributed_table(''fresh'', ''k'', shard_count := 5); END';
	SELECT count(*) FROM citus_shards WHERE nodeport = $SW_WORKER1_PORT; ROLLBACK"
assert_sql 0 "$plan()"
assert_error 55000 "SELECT citus_set_node_property($second, 'shouldhaveshards', false), citus_drain_node($third)"
sql "SELECT citus_set_node_property($first, 'shouldhaveshards', true)" >/dev/null

# A job that waits for a transaction can be stopped, and outlives a crash of either kind of node.
open_session writer
run writer 'BEGIN; UPDATE t SET v = v'
sql 'SELECT citus_rebalance_start()' >/dev/null
wait_for_sql 'running|4' "$job_state"
assert_error 55006 'SELECT citus_rebalance_start()'
assert_error 55006 'SELECT rebalance_table_shards()'
sql 'SELECT citus_rebalance_stop()' >/dev/null
assert_sql 'cancelled|4' "$job_state"
assert_spread '3 3' '3 3'
assert_error 25001 'SELECT citus_rebalance_start(); SELECT citus_rebalance_wait()'
sql 'SELECT citus_rebalance_start()' >/dev/null
wait_for_sql 'running|4' "$job_state"
cluster crash worker1
cluster crash coordinator
cluster start coordinator
wait_for_sql t "SELECT details ? 'last_error' FROM citus_rebalance_status()"
assert_error 08001 "$plan()"
cluster start worker1
sql 'SELECT citus_rebalance_wait()' >/dev/null
assert_sql 'finished|0' "$job_state"
assert_spread '2 2 2' '2 2 2'
wait_for_sql '' 'SELECT * FROM shardwright.verify()'

sql "SELECT citus_drain_node($third, 'block_writes'); SELECT citus_remove_node($third)" >/dev/null
assert_spread '3 3' '3 3'

node=$(sql "SELECT node_id FROM shardwright.workers() WHERE port = $SW_WORKER1_PORT")
assert_error 'without its shards' "SELECT citus_update_node($node, $second)"
sql "SELECT citus_update_node($node, 'localhost', $SW_WORKER1_PORT)" >/dev/null
assert_sql 1 "SELECT count(*) FROM citus_get_active_worker_nodes() WHERE node_name = 'localhost'"
assert_spread '3 3' '3 3'

assert_error 22023 "SELECT rebalance_table_shards('pg_class')"
assert_error 22023 "SELECT rebalance_table_shards(shard_transfer_mode := 'teleport')"
assert_error 22023 "$plan(threshold := 2)"
assert_error 42704 "SELECT citus_drain_node($third)"
sql 'CREATE ROLE stranger'
for call in 'rebalance_table_shards()' 'citus_rebalance_start()' 'citus_rebalance_stop()' \
	'get_rebalance_table_shards_plan()' "citus_drain_node($second)" "citus_update_node($node, $first)" \
	"citus_set_node_property($second, 'shouldhaveshards', false)"; do
	assert_error 42501 "SET ROLE stranger; SELECT $call"
done
