#!/usr/bin/env bash
# What a session keeps on workers is bounded and current, and what it cannot do is refused.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off
sql <<'END' >/dev/null
CREATE TABLE t (k int PRIMARY KEY, v int, s text);
INSERT INTO t SELECT i, i FROM generate_series(1, 50000) i;
SELECT create_distributed_table('t', 'k', shard_count => 2);
END
server=$(sql "SELECT srvname FROM pg_foreign_server WHERE 'port=$SW_WORKER1_PORT' = ANY (srvoptions)")
on_worker="psql -XAt -U postgres -p $SW_WORKER1_PORT -c"
sql "ALTER SERVER \"$server\" OPTIONS (ADD application_name 'first')"

# Open cursors share connections, and a changed option replaces the idle ones.
count_named() {
	echo "\\! $on_worker \"SELECT count(*) BETWEEN 1 AND 4 FROM pg_stat_activity WHERE application_name = '$1'\""
}
assert_equal $'t\n50000\nt' "$(sql <<END
BEGIN;
$(for i in {1..30}; do echo "DECLARE c$i CURSOR FOR SELECT v FROM t; MOVE 1 IN c$i;"; done)
$(count_named first)
COMMIT;
ALTER SERVER "$server" OPTIONS (SET application_name 'second');
SELECT count(*) FROM t;
$(count_named second)
END
)"

# A trigger on the worker reports how many statements its session has prepared.
sql "CREATE TABLE probe (k int, n int); SELECT create_distributed_table('probe', NULL)" >/dev/null
read -r shard port < <(sql "SELECT shard_name || ' ' || nodeport FROM citus_shards WHERE table_name = 'probe'::regclass")
sql_on "worker$((port - PGPORT))" <<END
CREATE FUNCTION public.count_prepared() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN NEW.n := count(*) FROM pg_prepared_statements; RETURN NEW; END';
CREATE TRIGGER count_prepared BEFORE INSERT ON $shard FOR EACH ROW
    EXECUTE FUNCTION public.count_prepared();
END
assert_equal $'1024\n1' "$(sql <<'SQL'
DO $$BEGIN
    FOR i IN 2..2201 LOOP
        EXECUTE format('SELECT %s k FROM probe',
            replace(replace((i / 2)::bit(11)::text, '0', 'k + '), '1', 'n + '));
    END LOOP;
END$$;
INSERT INTO probe VALUES (1);
ALTER TABLE t ADD extra int;
INSERT INTO probe VALUES (2);
SELECT n FROM probe ORDER BY k;
SQL
)"

# Far more than the sockets hold goes out while far more comes back.
assert_sql 60000000 "BEGIN; DECLARE c CURSOR FOR SELECT repeat('x', 500) || v FROM t; MOVE 1 IN c;
	CREATE FUNCTION load() RETURNS SETOF text LANGUAGE sql AS \$\$INSERT INTO t (k, s)
		SELECT i, repeat(md5(i::text), 3125) FROM generate_series(-600, -1) i RETURNING s\$\$;
	SELECT sum(length(s)) FROM load() s; ROLLBACK"

# The worker's cursor for a locking query goes with the savepoint in which it was first fetched from.
# Before 18, PostgreSQL starts the function afresh instead.
if (($(pg_major) >= 18)); then
	assert_error 'after rolling back its first fetch' "BEGIN;
		CREATE TABLE many AS SELECT 1 AS k, generate_series(1, 5) AS v; SELECT create_distributed_table('many', 'k');
		CREATE FUNCTION locked() RETURNS SETOF int LANGUAGE sql AS 'SELECT v FROM many WHERE k = 1 FOR UPDATE';
		DECLARE c CURSOR FOR SELECT locked(); SAVEPOINT s; FETCH c; ROLLBACK TO s; FETCH c"
fi

# A cursor that times out inside a savepoint stops its worker, and the transaction goes on.
active="SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE '%GROUP BY%' AND usename <> 'postgres'"
assert_equal $'57014\n0\n1' "$(psql -XqAt 2>/dev/null <<END
BEGIN;
DECLARE c CURSOR FOR SELECT a.k, count(*) FROM probe a, probe b, generate_series(1, 30000) x,
    generate_series(1, 30000) y WHERE x + y <> a.n + b.n GROUP BY a.k;
SAVEPOINT s;
SET LOCAL statement_timeout = 300;
FETCH c;
\\echo :SQLSTATE
ROLLBACK TO s;
\\! psql -XAt -U postgres -p $port -c "$active"
SELECT v FROM t WHERE k = 1;
COMMIT;
END
)"

# A snapshot that is exported at READ COMMITTED says nothing of the workers.
cat >"$scratch/import.sql" <<'END'
BEGIN;
SELECT pg_export_snapshot() AS id \gset
\setenv ID :id
\! psql -XAt -v VERBOSITY=sqlstate -c "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '$ID'; SELECT count(*) FROM t" 2>&1
END
assert_contains 0A000 "$(sql <"$scratch/import.sql")"

# A standby serves local tables and refuses distributed ones.
cluster stop coordinator
touch "$SW_CLUSTER/coordinator/standby.signal"
cluster start coordinator
assert_sql t "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_is_in_recovery(); COMMIT"
assert_error 0A000 "SELECT count(*) FROM t"
sql_on coordinator "SELECT pg_promote()" >/dev/null
assert_sql 50000 "SELECT count(*) FROM t"
