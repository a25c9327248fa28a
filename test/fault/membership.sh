#!/usr/bin/env bash
# Workers get exactly what they should hold when they join, and keep nothing when they leave.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster --bare
add_first="SELECT citus_add_node('$SW_WORKER_HOST', $SW_WORKER1_PORT)"
add_second="SELECT citus_add_node('$SW_WORKER_HOST', $SW_WORKER2_PORT)"
remove_first="SELECT citus_remove_node('$SW_WORKER_HOST', $SW_WORKER1_PORT)"
remove_second="SELECT citus_remove_node('$SW_WORKER_HOST', $SW_WORKER2_PORT)"
leftovers="SELECT (SELECT count(*) FROM pg_class WHERE oid >= 16384) +
	(SELECT count(*) FROM pg_type WHERE oid >= 16384) +
	(SELECT count(*) FROM pg_namespace WHERE oid >= 16384)"

sql <<END
CREATE EXTENSION shardwright;
CREATE SCHEMA shop;
CREATE TYPE color AS ENUM ('red');
CREATE TYPE shop.paint AS (c color);
CREATE TABLE goods (id serial PRIMARY KEY, p shop.paint DEFAULT '(red)');
INSERT INTO goods DEFAULT VALUES;
SELECT create_reference_table('goods');
$add_first;
CREATE TABLE shop.sale (k bigint, id serial);
SELECT create_distributed_table('shop.sale', 'k', shard_count => 4);
END
assert_sql 1 "$add_first"
assert_sql 0 "SELECT citus_add_node('$SW_WORKER_HOST', $PGPORT, groupid => 0)"
assert_sql 1 'SELECT count(*) FROM citus_get_active_worker_nodes()'
assert_sql 'k|id|sale_id_seq' "SELECT definition ->> 'key', definition #>> '{sequences,0,column}',
	definition #>> '{sequences,0,name}' FROM shardwright.manifest WHERE definition ->> 'name' = 'sale'" \
	worker1
sql 'ALTER SEQUENCE shop.sale_id_seq INCREMENT 5'
assert_sql 5 "SELECT definition #>> '{sequences,0,increment}' FROM shardwright.manifest
	WHERE definition ->> 'name' = 'sale'" worker1

# add_second_during SQL: in a transaction that commits once the worker's addition waits for it.
add_second_during() {
	open_session writer
	run writer "BEGIN; $1"
	sql "$add_second" &
	wait_for_waiters 1 coordinator
	run writer COMMIT
	wait $!
	close_session writer
}

# A write that is under way when the worker joins reaches its replica.
add_second_during 'INSERT INTO goods DEFAULT VALUES'
sql 'INSERT INTO goods DEFAULT VALUES'
assert_sql 3 'SELECT count(*) FROM goods' worker1
assert_sql 3 "SELECT count(*) FROM shardwright_public.goods WHERE (p).c = 'red'" worker2

sql <<'END'
CREATE TABLE near (k bigint);
CREATE TABLE apart (k bigint);
INSERT INTO apart SELECT generate_series(1, 100);
SELECT create_distributed_table('near', 'k', shard_count => 4);
SELECT create_distributed_table('apart', 'k', colocate_with => 'none', shard_count => 4);
END
assert_sql $'apart|distributed|k|2|4\ngoods|reference|<none>|0|1\nnear|distributed|k|1|4\nshop.sale|distributed|k|1|4' \
	'SELECT table_name, citus_table_type, distribution_column, colocation_id, shard_count FROM citus_tables'
assert_sql $'apart|2\ngoods|2\nnear|1\nshop.sale|1' \
	'SELECT table_name::text, count(DISTINCT nodeport) FROM citus_shards GROUP BY 1 ORDER BY 1'
assert_sql t "SELECT citus_total_relation_size('apart') = sum(shard_size) AND
	citus_table_size('apart') >= 4 * 8192 FROM citus_shards WHERE table_name = 'apart'::regclass"
for key in 7 "'8'" 9.0 "'10'::text"; do
	IFS='|' read -r port shard < <(sql "SELECT nodeport, shard_name FROM citus_shards
		WHERE shardid = get_shard_id_for_distribution_column('apart', $key)")
	assert_equal 1 "$(psql -XAt -p "$port" -c "SELECT count(*) FROM $shard WHERE k = $key::bigint")"
done

cluster stop worker2
assert_sql $'apart|t\ngoods|t\nnear|f\nshop.sale|f' 'SELECT table_name, table_size IS NULL FROM citus_tables'
cluster start worker2

# A copy of the database keeps off the original's workers.
PGDATABASE=postgres sql 'CREATE DATABASE twin TEMPLATE sw'
PGDATABASE=twin assert_error 'was copied from' 'DROP TABLE apart'
PGDATABASE=postgres sql 'DROP DATABASE twin'

assert_error 'holds shards' "$remove_second"
sql 'DROP TABLE apart'
sql "BEGIN; $remove_second; ROLLBACK"
assert_error 'an open transaction is adding or removing it' "$remove_second; $add_second"
assert_sql 3 'SELECT count(*) FROM shardwright_public.goods' worker2
sql "$remove_second"
assert_sql 0 "$leftovers" worker2

# A reference table that is being created when the worker joins gets its replica.
add_second_during "CREATE TABLE late AS SELECT 1 AS k; SELECT create_reference_table('late')"
assert_sql 1 'SELECT k FROM shardwright_public.late' worker2
sql 'DROP TABLE late'

# A worker that is gone for good can be removed too.
cluster stop worker2
assert_contains unreachable "$(sql "$remove_second" 2>&1)"
sql 'INSERT INTO goods DEFAULT VALUES'

sql 'DROP TABLE near; DROP SCHEMA shop CASCADE'
assert_sql 0 "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^(shop|shardwright_)'" worker1
assert_sql '0|1' 'SELECT (SELECT count(*) FROM shardwright.colocation), count(*) FROM shardwright.shard'
sql "$remove_first"
assert_sql 0 "$leftovers" worker1
sql 'DROP EXTENSION shardwright CASCADE; INSERT INTO goods DEFAULT VALUES'
assert_sql 5 'SELECT count(*) FROM goods'
