#!/usr/bin/env bash
# pg_dump writes what it would of plain tables, with a label for each layout, and that restores anywhere.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster
export PGAPPNAME=other PGOPTIONS='-c client_min_messages=warning'
cluster createdb twin --bare
sed '/-- @dist$/d' "$root/test/lib/application.sql" | PGDATABASE=twin sql
sql <"$root/test/lib/application.sql" >/dev/null
sql <<END
SELECT format('ALTER USER MAPPING FOR PUBLIC SERVER %I OPTIONS (password %L)', srvname,
	'$SW_WORKER_PASSWORD') FROM pg_foreign_server \gexec
END

# as_plain DATABASE [OPTION]...: the dump, less what only a coordinator has, and in any order of rows.
as_plain() {
	pg_dump -d "$@" | sed -E '/^(--|$|\\(un)?restrict)|shardwright|^WITH \(toast/d; s/ ON ONLY / ON /; s/;$//' | sort
}

layouts() {
	PGDATABASE=$1 sql <<-'END'
		SELECT table_name, citus_table_type, distribution_column, shard_count,
			array_agg(table_name::text) OVER (PARTITION BY colocation_id ORDER BY table_name::text)
		FROM citus_tables ORDER BY table_name::text
	END
}

# assert_dump_fails PART
assert_dump_fails() {
	local output
	if output=$(pg_dump 2>&1 >/dev/null); then
		fail "pg_dump succeeded, instead of: $1"
	fi
	assert_contains "$1" "$output"
}

# assert_restored DATABASE
assert_restored() {
	diff <(as_plain twin) <(as_plain "$1")
	assert_equal "$(layouts sw)" "$(layouts "$1")"
	PGDATABASE=$1 assert_error 23505 "INSERT INTO accounts (name, plan) VALUES ('ACCOUNT 7', 1)"
	PGDATABASE=$1 assert_error 23503 "INSERT INTO notes VALUES ('orphan', 99)"
	PGDATABASE=$1 assert_error 23503 "DELETE FROM plans"
	PGDATABASE=$1 assert_sql '' 'SELECT * FROM shardwright.verify()'
}

for options in '' --inserts --schema-only '--data-only --disable-triggers' '-t orders -t events*' '-n tenant'; do
	read -ra words <<<"$options"
	diff <(as_plain twin "${words[@]}" 2>/dev/null) <(as_plain sw "${words[@]}" 2>/dev/null)
done
for format in custom tar; do
	diff <(pg_dump | grep -v restrict | sort) <(pg_dump --format $format | pg_restore --file - | grep -v restrict | sort)
done
assert_sql 0 "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; DO \$\$BEGIN PERFORM set_config('search_path', '', false); END\$\$; SET synchronize_seqscans = off;
	LOCK public.events, public.accounts IN ACCESS SHARE MODE; COPY public.accounts TO '/dev/null';
	SELECT count(*) FROM pg_locks JOIN pg_foreign_table ON ftrelid = relation
	WHERE pid = pg_backend_pid()"
script=$(pg_dumpall)
assert_contains 'the last order' "$script"
[[ $script != *"$SW_WORKER_PASSWORD"* && $script != *'CREATE SERVER'* ]] || fail 'a worker was dumped'

cluster createdb from_script
pg_dump | PGDATABASE=from_script sql >/dev/null
assert_restored from_script
assert_contains 'toast.autovacuum_enabled' "$(pg_dump -d from_script --schema-only)"

# Without workers, the restored tables are sharded on the coordinator's own server.
cluster createdb alone --bare
pg_dump --format directory --jobs 2 --file "$scratch/dump"
pg_restore --exit-on-error --jobs 2 -d alone "$scratch/dump"
assert_restored alone
PGDATABASE=alone sql "DELETE FROM orders"
diff <(as_plain twin) <(as_plain sw)

# All jobs of a dump share one view of the workers, though it has moved on by the time they read.
open_session exporter
send exporter "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()"
snapshot=$(answer exporter)
sql "DELETE FROM orders; UPDATE accounts SET name = name || ' later'"
pg_dump --format directory --jobs 2 --snapshot "$snapshot" --file "$scratch/earlier"
close_session exporter
cluster dropdb from_script
cluster createdb from_script
pg_restore --exit-on-error --single-transaction -d from_script "$scratch/earlier"
assert_restored from_script

# Whatever the order of names: a label may sort before the extension, and a caller before its callee.
cluster createdb ordered
cluster createdb empty --bare
cluster createdb furnished
PGDATABASE=ordered sql >/dev/null <<'END'
CREATE SCHEMA acme;
CREATE TABLE acme.items AS SELECT 1 AS id;
CREATE SCHEMA lib;
CREATE FUNCTION lib.callee() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION lib.a_caller() RETURNS int LANGUAGE sql AS 'SELECT lib.callee()';
SELECT citus_schema_distribute('acme'), create_distributed_function('lib.callee()'),
	create_distributed_function('lib.a_caller()');
END
for target in empty furnished; do
	pg_dump ordered | PGDATABASE=$target sql >/dev/null
	assert_equal "$(layouts ordered)" "$(layouts $target)"
	assert_equal 4 "$(pg_dump $target | grep -c '^SECURITY LABEL')"
done

# A copy of the database keeps off the original's workers.
PGDATABASE=postgres sql "CREATE DATABASE clone TEMPLATE sw"
PGDATABASE=clone assert_error 55000 "DELETE FROM accounts"
assert_sql 50 "SELECT count(*) FROM accounts"

assert_error 22023 "SECURITY LABEL FOR shardwright ON TABLE notes IS '{\"kind\":\"schema\"}'"
sql "CREATE ROLE stranger"
assert_error 42501 "SET ROLE stranger; SECURITY LABEL FOR shardwright ON TABLE notes IS '{\"kind\":\"reference\"}'"

# A parallel restore adds one partition's key while it attaches another's. Both lock from the top.
sql "CREATE INDEX by_account ON ONLY events (account); CREATE INDEX late_by_account ON events_late (account)"
open_session builder
open_session attacher
run builder "BEGIN; ALTER TABLE events_early OWNER TO CURRENT_USER"
send attacher "ALTER INDEX by_account ATTACH PARTITION late_by_account"
wait_for_waiters 1 coordinator
run builder "ALTER TABLE events_early ADD UNIQUE (day, account); COMMIT"
assert_equal '' "$(answer attacher)"

# Nor may a partition's new trigger or key wait for the root with the partition locked.
for statement in 'CREATE TRIGGER early AFTER DELETE ON events_early FOR EACH ROW EXECUTE FUNCTION log_order()' \
	'ALTER TABLE events_early ADD FOREIGN KEY (day) REFERENCES plans NOT VALID'; do
	run builder "BEGIN; LOCK ONLY events IN SHARE ROW EXCLUSIVE MODE"
	send attacher "$statement"
	wait_for_waiters 1 coordinator
	run builder "CREATE INDEX ON ONLY events (day, account); COMMIT"
	assert_equal '' "$(answer attacher)"
done

# It also counts on a statement to lock no table but those that it names.
run builder "BEGIN; LOCK accounts"
sql "SET lock_timeout = '20s'; CREATE INDEX ON orders (size); ALTER TABLE orders ADD UNIQUE (id, note);
	CREATE TRIGGER again AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION log_order()"
run builder "COMMIT"

cluster stop worker2
assert_dump_fails "worker $SW_WORKER_HOST:$SW_WORKER2_PORT"

# A server that has not loaded the library cannot read the rows, and must not give a dump without them.
[[ $script != *dump_guard* ]] || fail 'the guard was dumped'
sql "ALTER SYSTEM SET shared_preload_libraries = plpgsql"
cluster restart coordinator
assert_dump_fails 'would lack the rows'
