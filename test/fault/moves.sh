#!/usr/bin/env bash
# While rows move between shards, no writer or reader misses one or meets it twice.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c deadlock_timeout=100ms
sql "CREATE TABLE t (k int, id int, v int);
	INSERT INTO t SELECT i, i, 0 FROM generate_series(1, 8) i;
	CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN \$1; END';
	SELECT create_distributed_table('t', 'k', shard_count := 4)" >/dev/null

# Each script adds 1 to one row. \gset fails unless it gets exactly one.
scripts=()
add_script() {
	scripts+=(-f "$SW_CLUSTER/script${#scripts[@]}")
	printf '%s\n' '\set id random(1, 8)' '\set k random(1, 100)' "$@" >"${scripts[-1]}"
}

add_script 'UPDATE t SET k = :k, v = v + 1 WHERE id = :id RETURNING v \gset'
add_script 'UPDATE t SET v = v + 1 WHERE id = :id RETURNING v \gset'
add_script 'UPDATE t SET v = same(v) + 1 WHERE id = :id RETURNING v \gset'
add_script 'BEGIN;' 'SELECT k AS found, v FROM t WHERE id = :id FOR UPDATE \gset' \
	'UPDATE t SET k = :k, v = :v + 1 WHERE k = :found AND id = :id RETURNING v \gset' \
	'SELECT 1 / (count(*) = 8)::int FROM t;' 'COMMIT;'
add_script 'MERGE INTO t USING (SELECT :id::int) s (id) ON t.id = s.id
	WHEN MATCHED THEN UPDATE SET v = v + 1 WHEN NOT MATCHED THEN INSERT VALUES (0, s.id, 0);'

report=$(pgbench -n -M prepared -c 4 -t 150 --max-tries=1000 --random-seed=1 "${scripts[@]}")
grep -q '^number of failed transactions: 0 ' <<<"$report"
assert_sql '8|8|600' 'SELECT count(*), count(DISTINCT id), sum(v) FROM t'
