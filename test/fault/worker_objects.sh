#!/usr/bin/env bash
# What a worker needs beside its tables: extensions that it may lack, and what a late one is given.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off -C citus.shard_count=4
late_worker="'$PGHOST', $SW_WORKER2_PORT"
sql "SELECT citus_remove_node($late_worker)"

sql <<'END'
CREATE SCHEMA own;
CREATE COLLATION own.loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE own.mood AS ENUM ('sad', 'glad');
CREATE DOMAIN own.label AS text COLLATE own.loose;
CREATE FUNCTION own.first(int) RETURNS int IMMUTABLE RETURN 0;
SELECT create_distributed_function('own.first(int)');
CREATE FUNCTION own.rank(own.mood) RETURNS int IMMUTABLE RETURN ($1 = 'glad')::int;
SELECT create_distributed_function('own.rank(own.mood)');
CREATE OR REPLACE FUNCTION own.first(int) RETURNS int IMMUTABLE RETURN $1 + own.rank('glad');
CREATE TABLE d (k int, m own.mood, t own.label);
CREATE INDEX ON d (own.first(k), own.rank(m));
INSERT INTO d SELECT g, 'glad', 'Word' FROM generate_series(1, 20) g;
CREATE TABLE r (LIKE d INCLUDING ALL);
INSERT INTO r TABLE d;
SELECT create_distributed_table('d', 'k'), create_reference_table('r');
ALTER COLLATION own.loose RENAME TO caseless;
ALTER FUNCTION own.rank RENAME TO score;
END

echo "a late worker gets collations and functions as they now are, each after what it needs"
sql "SELECT citus_add_node($late_worker); SELECT alter_distributed_table('d', shard_count => 6)"
question="SELECT count(*) FROM d JOIN r USING (k) WHERE d.t = 'WORD' AND own.first(d.k) > own.score(r.m) + 5"
assert_sql 15 "$question"
assert_sql 't|2' "SELECT 'a' = 'A' COLLATE own.caseless, own.first(1)" worker2
assert_sql 0 'SELECT count(*) FROM shardwright.verify()'

# assert_advice EXTENSION SQL
assert_advice() {
	assert_error "could not create extension \"$1\" on worker $PGHOST:" "$2"
	assert_error 'HINT:  Install its files on that server. If the login may not create it' "$2"
}

echo "a login without the right to create the extension"
to_columnar="SELECT alter_table_set_access_method('d', 'columnar')"
sql 'CREATE EXTENSION shardwright_columnar'
sql_on worker2 "REVOKE CREATE ON DATABASE $PGDATABASE FROM $PGUSER"
assert_advice shardwright_columnar "$to_columnar"
assert_error 42501 "$to_columnar"
sql_on worker2 "GRANT CREATE ON DATABASE $PGDATABASE TO $PGUSER"

# All nodes share the stage, but the coordinator no longer needs a control file once it has the
# extension. Files that "make install" put elsewhere cannot be hidden.
extensions=$SW_CLUSTER/stage$(pg_config --sharedir)/extension
if [[ -e $extensions/shardwright_columnar.control ]]; then
	echo "workers without an extension's files"
	printf "default_version = '1'\ntrusted = true\nrelocatable = true\n" >"$extensions/absent.control"
	echo "CREATE TYPE colour AS ENUM ('red')" >"$extensions/absent--1.sql"
	sql 'CREATE EXTENSION absent SCHEMA own'
	mv "$extensions"/{absent,shardwright_columnar}.control "$scratch"
	assert_advice absent 'ALTER TABLE d ADD c own.colour'
	[[ $(sql "SELECT name FROM pg_available_extensions WHERE name = 'shardwright_columnar'") ]] ||
		assert_advice shardwright_columnar "$to_columnar"
	assert_sql 0 "SELECT count(*) FROM pg_extension WHERE extname <> 'plpgsql'" worker1
	mv "$scratch"/*.control "$extensions"
	sql "ALTER TABLE d ADD c own.colour DEFAULT 'red'"
fi

echo "an extension that a superuser has created there is enough"
sql_on worker2 "CREATE EXTENSION shardwright_columnar; REVOKE CREATE ON DATABASE $PGDATABASE FROM $PGUSER"
sql "$to_columnar"
assert_sql 15 "$question"
