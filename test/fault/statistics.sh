#!/usr/bin/env bash
# The planner's estimates are near the truth after ANALYZE, after loads, and after changes.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster --upkeep -c deadlock_timeout=100ms
sql <<'SQL'
CREATE FUNCTION estimates(query text, truth float8) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	plan json;
	guess float8;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
	guess = plan -> 0 -> 'Plan' ->> 'Plan Rows';
	RETURN CASE WHEN guess BETWEEN truth * 0.7 AND truth * 1.4 THEN 'near' ELSE guess::text END;
END $$;

CREATE VIEW source AS
SELECT k, k % 4 AS quarter, k % 4 AS twin, CASE WHEN k % 10 = 0 THEN 'x' END AS rare
FROM generate_series(1, 40000) k;
SQL

# assert_near ROWS QUERY [STATEMENTS BEFORE IT]
assert_near() {
	assert_sql near "${3:-} SELECT estimates(\$\$$2\$\$, $1)"
}

assert_known() {
	assert_near 40000 "SELECT * FROM $1"
	assert_near 10000 "SELECT * FROM $1 WHERE quarter = 1"
	assert_near 4000 "SELECT * FROM $1 WHERE rare IS NOT NULL"
	assert_sql '4|f' "SELECT count(*), bool_or(inherited) FROM pg_stats WHERE tablename = '$1'"
	assert_equal '4|4' "$(sql_on worker1 "SELECT min(n_distinct), max(n_distinct) FROM pg_stats
		WHERE schemaname = 'public' AND tablename = '$1' AND attname = 'quarter'")"
}

# create NAME [OPTIONS [DISTRIBUTION]]
create() {
	local by_key="create_distributed_table('$1', 'k')"
	sql "CREATE TABLE $1 (gone int, LIKE source) ${2:-}; ALTER TABLE $1 DROP gone;
		SELECT ${3:-$by_key}" >/dev/null
}
manual='WITH (autovacuum_enabled = off)'

echo "ANALYZE"
create analyzed "$manual"
sql "INSERT INTO analyzed TABLE source"
assert_sql 0 "SELECT count(*) FROM pg_stats WHERE tablename = 'analyzed'"
sql "CREATE STATISTICS twins (dependencies) ON quarter, twin FROM analyzed"
for command in "ANALYZE analyzed" "VACUUM ANALYZE" "BEGIN READ ONLY; ANALYZE analyzed; COMMIT" \
	"BEGIN; DECLARE c CURSOR FOR TABLE analyzed; MOVE c; ANALYZE analyzed; MOVE ALL c; COMMIT"; do
	sql "$command"
	assert_known analyzed
	assert_near 10000 "SELECT * FROM analyzed WHERE quarter = 1 AND twin = 1"
done
assert_near 100 "SELECT * FROM analyzed" "BEGIN; DELETE FROM analyzed WHERE k > 100; ANALYZE analyzed;"

create replicated "$manual" "create_reference_table('replicated')"
sql "INSERT INTO replicated TABLE source; ANALYZE replicated"
assert_known replicated

echo "The workers get as many messages for 256 shards as for 4"
trips() {
	create "of_$1" "$manual" "create_distributed_table('of_$1', 'k', shard_count := $1)"
	sql <<<"INSERT INTO of_$1 TABLE source; SELECT shardwright.round_trips() AS before \\gset
		ANALYZE of_$1; SELECT shardwright.round_trips() - :before"
}
assert_equal "$(trips 4)" "$(trips 256)"
assert_known of_256

echo "Values outside their domain, or too wide for a full sample"
sql "CREATE DOMAIN positive AS int; CREATE TABLE odd (k int, p positive, wide text) $manual;
	INSERT INTO odd SELECT k, -k, repeat('x', 100000) FROM generate_series(1, 500) k;
	ALTER DOMAIN positive ADD CHECK (VALUE > 0) NOT VALID; SELECT create_distributed_table('odd', 'k')" >/dev/null
assert_equal 10 "$(sql "SET maintenance_work_mem = '1MB'; ANALYZE VERBOSE odd" 2>&1 |
	sed -n 's/.*: \([0-9]*\) rows in sample.*/\1/p')"
assert_near 500 "SELECT * FROM odd"

echo "Loads, seen from inside their own transactions"
sql "CREATE TABLE converted $manual AS TABLE source; SELECT create_distributed_table('converted', 'k')" >/dev/null
assert_known converted
sql "CREATE ROLE loader; GRANT SELECT ON source TO loader"
for from in source converted; do
	create "from_$from"
	assert_near 10000 "SELECT * FROM from_$from WHERE quarter = 1" "INSERT INTO from_$from TABLE $from;"
done
create copied
sql "GRANT INSERT ON copied TO loader"
sql "COPY (TABLE source) TO STDOUT" | PGOPTIONS="-c role=loader" sql "COPY copied FROM STDIN"
assert_known copied
assert_near 2000 "SELECT * FROM copied" "TRUNCATE copied; INSERT INTO copied SELECT * FROM source LIMIT 2000;"

echo "No sample after a reload, nor after an upsert of the rows that are there"
create reloaded
sql "ALTER TABLE reloaded ADD PRIMARY KEY (k); INSERT INTO reloaded TABLE source"
assert_near 10000 "SELECT * FROM reloaded WHERE quarter = 1" "TRUNCATE reloaded;
	INSERT INTO reloaded SELECT k, 7 FROM source;
	INSERT INTO reloaded SELECT k, 8 FROM source ON CONFLICT (k) DO UPDATE SET quarter = 8;"

echo "Changes"
# An analysis forgets the changes that commit while it runs, so this is a table that has had none under way.
sql "ALTER TABLE converted RESET (autovacuum_enabled); UPDATE converted SET quarter = 7"
wait_for_sql near "SELECT estimates('SELECT * FROM converted WHERE quarter = 7', 40000)"
# One that came in the middle of the trickle would put off the next.
sql <<<"ALTER SYSTEM SET autovacuum_naptime = 1; SELECT pg_reload_conf()" >/dev/null
create trickled
seq 0 79 | sed 's|.*|INSERT INTO trickled SELECT * FROM source WHERE k % 80 = &;|' | sql
wait_for_sql near "SELECT estimates('SELECT * FROM trickled WHERE quarter = 1', 10000)"

echo "The background worker does not wait for a partition with its root locked"
sql "CREATE TABLE whole (k int) PARTITION BY RANGE (k); CREATE TABLE part PARTITION OF whole DEFAULT;
	SELECT create_distributed_table('whole', 'k', shard_count => 2)" >/dev/null
create behind
open_session locker
sql "INSERT INTO whole SELECT generate_series(1, 100)"
run locker "BEGIN; LOCK ONLY part"
sql "INSERT INTO behind SELECT * FROM source LIMIT 100"
wait_for_sql 100 "SELECT reltuples FROM pg_class WHERE oid = 'behind'::regclass"
run locker COMMIT

echo "The background worker gives way to DDL"
create slow
sql "CREATE FUNCTION crawl(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_sleep(3600); RETURN 0; END';
	CREATE STATISTICS crawling ON (crawl(k)) FROM slow; INSERT INTO slow SELECT * FROM source LIMIT 100"
wait_for_sql PgSleep "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'shardwright analyze'"
sql "SET lock_timeout = '30s'; DROP TABLE slow"
