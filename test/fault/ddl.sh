#!/usr/bin/env bash
# What DDL leaves on the workers, which no query of the user's shows.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off -C citus.shard_count=4

# on_workers EXPECTED SQL
on_workers() {
	assert_sql "$1" "$2" worker1
	assert_sql "$1" "$2" worker2
}

files() {
	sql_on worker1 "SELECT string_agg(relfilenode::text, ' ' ORDER BY oid) FROM pg_class WHERE relname = '$1'"
}

# assert_rebuilds RELATION STATEMENT
assert_rebuilds() {
	local before
	before=$(files "$1")
	sql "$2"
	[[ $(files "$1") != "$before" ]] || fail "$2 left the files of $1 alone"
}

sql <<'END'
CREATE TABLE d (k int PRIMARY KEY, v int, t varchar(10));
CREATE INDEX d_t ON d (t);
INSERT INTO d SELECT g, g % 2, 't' FROM generate_series(1, 100) g;
CREATE TABLE r AS TABLE d;
SELECT create_distributed_table('d', 'k'), create_reference_table('r');
END

# Storage settings reach the shards, and outlast a new layout.
sql "ALTER TABLE d SET (fillfactor = 60, toast.autovacuum_enabled = off), SET UNLOGGED,
	ALTER t TYPE text, ALTER t SET STORAGE EXTERNAL, ALTER t SET COMPRESSION pglz"
sql "ALTER TABLE d SET (toast.autovacuum_enabled = off); ALTER INDEX d_t SET (fillfactor = 50)"
for count in 4 6; do
	sql "SELECT alter_distributed_table('d', shard_count => $count)"
	on_workers $((count / 2)) "SELECT count(*) FROM pg_class c JOIN pg_class toast ON toast.oid = c.reltoastrelid
		JOIN pg_attribute ON attrelid = c.oid AND attname = 't' WHERE c.relname = 'd' AND c.relpersistence = 'u'
		AND c.reloptions = '{fillfactor=60}' AND toast.reloptions = '{autovacuum_enabled=off}'
		AND attstorage = 'e' AND attcompression = 'p'"
	on_workers $((count / 2)) "SELECT count(*) FROM pg_class WHERE relname = 'd_t' AND reloptions = '{fillfactor=50}'"
done
sql "ALTER TABLE d SET LOGGED"

# A change that needs no rewrite on one server needs none here.
before="$(files d) $(files d_t)"
sql "ALTER TABLE d ALTER t TYPE varchar, ADD COLUMN w int DEFAULT 1"
assert_equal "$before" "$(files d) $(files d_t)"

assert_rebuilds d 'VACUUM FULL d'
assert_rebuilds r 'VACUUM FULL r'
assert_rebuilds d 'CLUSTER d USING d_t'
assert_rebuilds d 'CLUSTER'
assert_rebuilds d_t 'REINDEX INDEX d_t'
assert_rebuilds d_pkey 'REINDEX TABLE CONCURRENTLY d'
assert_rebuilds d_t 'REINDEX SCHEMA public'

# A concurrent build waits for a writer without holding up the next.
for table in d r; do
	open_session writer
	open_session builder
	run writer "BEGIN; UPDATE $table SET v = v WHERE k = 1;"
	send builder "CREATE UNIQUE INDEX CONCURRENTLY ${table}_kv ON $table (k, v);"
	wait_for_waiters 1 coordinator
	sql "SET lock_timeout = '30s'; UPDATE $table SET v = v WHERE k = 2"
	run writer 'COMMIT;'
	assert_equal '' "$(answer builder)"
	close_session writer
	close_session builder
done
on_workers 5 "SELECT count(*) FROM pg_index WHERE indexrelid::regclass::text ~ '_kv' AND indisvalid"

# One that fails leaves nothing.
assert_error 22012 'CREATE INDEX CONCURRENTLY broken ON d ((1 / (k - 50)))'
assert_error 23505 'CREATE UNIQUE INDEX CONCURRENTLY broken ON d (v)'
assert_sql 0 "SELECT count(*) FROM pg_class WHERE relname = 'broken'"
on_workers 0 "SELECT count(*) FROM pg_class WHERE relname = 'broken'"

# Without a worker it cannot clean up, but DROP INDEX can later.
cluster stop worker2
assert_error 'worker' 'CREATE INDEX CONCURRENTLY broken ON d (v)'
cluster start worker2
assert_sql f "SELECT indisvalid FROM pg_index WHERE indexrelid = 'broken'::regclass"
sql 'DROP INDEX CONCURRENTLY broken'
on_workers 0 "SELECT count(*) FROM pg_class WHERE relname = 'broken'"

# Only an administrator chooses the code that runs on workers.
sql <<'END'
CREATE ROLE author;
CREATE SCHEMA own AUTHORIZATION author;
SET ROLE author;
CREATE FUNCTION own.f(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
END
assert_error 0A000 'CREATE INDEX ON d (own.f(v))'
assert_error 42501 "SET ROLE author; SELECT create_distributed_function('own.f(int)')"
sql "SELECT create_distributed_function('own.f(int)'); CREATE INDEX ON d (own.f(v))"
assert_error 42501 'SET ROLE author; CREATE OR REPLACE FUNCTION own.f(int) RETURNS int IMMUTABLE RETURN 0'
assert_error 42501 'SET ROLE author; ALTER FUNCTION own.f SET search_path = own'
assert_contains 'own.f(t0.v)' "$(sql 'EXPLAIN (VERBOSE) SELECT k FROM d WHERE own.f(v) = 1')"

# A cascade leaves no shard, and nothing else either.
sql <<'END'
SET ROLE author;
CREATE TYPE own.mood AS ENUM ('sad');
CREATE COLLATION own.bytes FROM "C";
CREATE TABLE own.p (k int, m own.mood, t text COLLATE own.bytes) PARTITION BY LIST (m);
SELECT create_distributed_table('own.p', 'k');
CREATE TABLE own.p1 PARTITION OF own.p DEFAULT;
RESET ROLE;
SET client_min_messages = warning;
DROP OWNED BY author CASCADE;
DROP TABLE d, r;
END
on_workers 0 "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^(own|shardwright_[0-9]+)$'"
on_workers 0 'SELECT count(*) FROM shardwright.manifest'
